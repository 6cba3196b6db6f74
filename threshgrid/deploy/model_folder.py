"""A saved model: its card, its estimator as bytes, and the check that it still scores as it did."""

import hashlib
import io
import json
import pickle
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from math import isnan, nan
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from pydantic import TypeAdapter, ValidationError

from threshgrid.deploy.card import FORMAT_VERSION, Card, EstimatorFormat, Member, Probe, takes_frame
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.blend import Blend, Weights
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.imports import (
    import_class,
    import_without_sklearn,
    pickle_with_own_code,
    search_also,
)
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.terms import Terms
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.store.files import OWNER_ONLY, atomic, copy_access, partial_beside
from threshgrid.tasks.store.layout import ANOTHER_NAME, Protected, check_destination
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.study.learners import BUILT_IN, BY_NATIVE_FORMAT, Learner
from threshgrid.tasks.words import listed
from threshgrid.threshold import parse

FILE_NAMES = {"skops": "model.skops", "pickle": "model.pickle", BLEND: "model.zip"} | {
    form.name: form.file_name for learner in BUILT_IN.values() if (form := learner.native_format)
}
TRUSTED = [BUILT_IN["best_column"].path, "sklearn.tree._tree.Tree"]  # both hold numbers only
ENCODERS: TypeAdapter[Encoder | Terms] = TypeAdapter(Encoder | Terms)

ROWS = 32
TOLERANCE = 1e-4  # another processor may round otherwise

# The parts of a card that tell of levels and values, and so stay out of card.json
DETAILS = {"data", "columns", "encoder", "profile", "linear", "probe"}
LOG = "history.npy"
REMEDY = "Restore the whole folder, or fit the model again into a new one."
RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)  # while `save` swaps the folder, it is absent for an instant


def format_for(learner: Learner, estimator: Any) -> EstimatorFormat:
    """The safest format that can hold the estimator."""
    if isinstance(estimator, Blend):
        return BLEND
    for name, built_in in BY_NATIVE_FORMAT.items():
        # XGBoost's own file does not keep a `missing` that the user set.
        if learner.path == built_in.path and isnan(getattr(estimator, "missing", nan)):
            return name
    import skops.io  # it imports all of scikit-learn, which takes seconds

    try:
        foreign = set(skops.io.get_untrusted_types(data=skops.io.dumps(estimator))) - set(TRUSTED)
    except Exception:  # skops cannot describe every object, and says so in many ways
        return "pickle"
    return "pickle" if foreign else "skops"


def learner_of(saved: Card | Member) -> Learner:
    """What it takes to score rows with a saved estimator."""
    learner = BY_NATIVE_FORMAT.get(saved.model_format) or Learner(saved.classifier)
    return replace(learner, dtype=np.dtype(saved.precision).type)


def model_of(card: Card, estimator: Any) -> FittedModel:
    return FittedModel(learner_of(card), card.encoder, estimator, card.prior)


def may_hold_rows(card: Card, estimator: Any) -> bool:
    """Whether the model may keep training rows or levels, as nearest neighbours and a history do."""
    built_in = {learner.path.rpartition(".")[2] for learner in BUILT_IN.values()}
    models = estimator.members if card.members else [model_of(card, estimator)]
    is_own = any(type(one.estimator).__name__ not in built_in or takes_frame(one.encoder) for one in models)
    return is_own or bool(card.log)


def to_bytes(estimator: Any, saved: Card | Member) -> bytes:
    if isinstance(saved, Card) and saved.members:
        return _blend_to_bytes(estimator, saved)
    if saved.model_format == "pickle":
        return pickle_with_own_code(estimator)
    if saved.model_format == "skops":
        import skops.io

        return bytes(skops.io.dumps(estimator))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE_NAMES[saved.model_format])
        estimator.save_model(str(path))
        return path.read_bytes()


def from_bytes(content: bytes, saved: Card | Member) -> Any:
    """The estimator, read in the format that the card names and in no other."""
    if isinstance(saved, Card) and saved.members:
        return _blend_from_bytes(content, saved)
    if saved.model_format == "pickle":
        return pickle.loads(content)
    if saved.model_format == "skops":
        import skops.io

        return skops.io.loads(content, trusted=TRUSTED)
    learner = BY_NATIVE_FORMAT[saved.model_format]
    assert learner.native_format
    return learner.native_format.load(import_class(learner.path)(), content)


def _blend_to_bytes(blend: Blend, card: Card) -> bytes:
    """A zip file with the intercept, and a folder for each member. The card has their weights."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("intercept.json", json.dumps(blend.weights.intercept))
        for place, (model, member) in enumerate(zip(blend.members, card.members, strict=True)):
            archive.writestr(f"{place}/encoder.json", ENCODERS.dump_json(model.encoder))
            archive.writestr(f"{place}/{FILE_NAMES[member.model_format]}", to_bytes(model.estimator, member))
    return buffer.getvalue()


def _blend_from_bytes(content: bytes, card: Card) -> Blend:
    with ZipFile(io.BytesIO(content)) as archive:
        models = tuple(
            FittedModel(
                learner_of(member),
                ENCODERS.validate_json(archive.read(f"{place}/encoder.json")),
                from_bytes(archive.read(f"{place}/{FILE_NAMES[member.model_format]}"), member),
                card.prior,
            )
            for place, member in enumerate(card.members)
        )
        intercept = float(archive.read("intercept.json"))
    return Blend(models, Weights(tuple(member.weight for member in card.members), intercept, card.prior))


def probe_of(card: Card, estimator: Any) -> Probe | None:
    """Rows of typical values, each drawn apart. None if the estimator cannot score them twice alike."""
    if card.profile is None:
        return None
    random = np.random.RandomState(0)
    drawn = (
        [one.typical[at] for at in random.randint(len(one.typical), size=ROWS)]
        for one in card.profile.spreads
    )
    rows = tuple(zip(*drawn, strict=True))
    with suppress(Exception):  # the user's own estimator may refuse such rows in any way
        probe = Probe(features=rows, scores=_scores(card, estimator, rows).tolist())
        if _is_met(probe, card, estimator):
            return probe
    return None


def refuse_unsound(path: Path, card: Card, estimator: Any) -> None:
    """Refuses a model whose scores have changed, or whose threshold they can never cross."""
    if card.probe and not _is_met(card.probe, card, estimator):
        present = library_versions()
        saved = [f"{name} {was}" for name, was in card.versions.items() if present.get(name) != was]
        remedy = f"It was saved with {listed(saved)}. Use those, or fit" if saved else "Fit"
        raise InputError(
            f"{path} does not give the scores that it gave when it was saved. {remedy} it again."
        )
    cuts_probabilities = hasattr(estimator, "predict_proba") and parse(card.technique).cuts_scores
    if cuts_probabilities and card.flags == "some rows" and not 0 <= card.threshold <= 1:
        raise InputError(
            f"The card of {path} has the threshold {card.threshold:g}, but the scores lie from 0 to 1. "
            "Restore the card, or fit the model again."
        )


def _is_met(probe: Probe, card: Card, estimator: Any) -> bool:
    with suppress(Exception):  # another version of a library may fail in any way
        return np.allclose(_scores(card, estimator, probe.features), probe.scores, TOLERANCE, TOLERANCE**2)
    return False


def _scores(card: Card, estimator: Any, rows: Any) -> Floats:
    return model_of(card, estimator).score(np.array(rows, np.float64), np.arange(len(rows)))


class ModelFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.card_path = self.path / "card.json"
        self.details_path = self.path / "details.json"
        self.log_path = self.path / LOG

    def check_destination(self, *, force: bool) -> Path:
        """The folder to save in, with links resolved. `force` allows a saved model there, and no more."""

        def objection(_: Path) -> str | None:
            try:
                card, _content = self._read()
            except InputError:
                return f"exists and is not a saved model, or is an incomplete one. {ANOTHER_NAME}"
            if others := set(self.path.iterdir()) - set(self._paths(card)):
                return f"holds {min(others).name}, which is not part of the saved model. {ANOTHER_NAME}"
            return None if force else "already holds a model. Give --out another name, or pass --force."

        return check_destination(self.path, Protected(), objection, is_folder=True, is_swapped=True)

    def save(self, card: Card, estimator: Any, *, force: bool = False) -> None:
        """Writes the model. One that may hold training rows is for its owner alone, as they are.

        The folder is swapped whole, so that a card never stands beside another model's estimator.
        """
        files, target = _files_of(card, estimator), self.check_destination(force=force)
        fresh, old = partial_beside(target), partial_beside(target)
        try:
            fresh.mkdir(OWNER_ONLY if may_hold_rows(card, estimator) else 0o777, parents=True)
            copy_access(target, fresh)
            for name, content in files.items():
                with atomic(fresh / name, durable=True) as file:
                    copy_access(target / self.card_path.name, Path(file.name))
                    file.write(content)
            if target.exists():
                target.rename(old)
            fresh.rename(target)
        finally:
            if old.exists() and not target.exists():  # it was interrupted between the two
                old.rename(target)
            for scratch in (fresh, old):
                shutil.rmtree(scratch, ignore_errors=True)

    def load(self, *, trust: bool = False, hastens: bool = False) -> tuple[Card, Any]:
        """The card and the estimator of one model, even while another is saved in its place.

        Only a process that runs no other code `hastens`, by leaving out imports that scoring does not need.
        """
        card, content = self._read_patiently()
        if "pickle" in card.formats:
            if not trust:
                raise InputError(
                    f"{self.path} holds a Python pickle, and loading one can run any code. "
                    "If you trust where it came from, pass --trust."
                )
            search_also(Path.cwd())
        try:
            if card.format_version < FORMAT_VERSION:
                from threshgrid.tasks.store.upgrade import upgraded_estimator  # slow to import

                content = upgraded_estimator(content, card.model_format, card.format_version)
            if hastens and "lightgbm" in card.formats and "pickle" not in card.formats:
                import_without_sklearn("lightgbm")
            estimator = from_bytes(content, card)
        except MemoryError:
            raise
        except Exception as error:  # each format has its own
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot load {self._estimator_path(card)}: {reason} Check that the file is whole, and that "
                f"the libraries in {self.card_path.name} are installed."
            ) from None
        refuse_unsound(self.path, card, estimator)
        return card, estimator

    def protected(self, card: Card, *inputs: Path) -> Protected:
        """What a command that uses this model must not replace, with its other `inputs`."""
        return Protected(
            inputs=(*inputs, *self._paths(card)),
            training_hashes=[card.data.file_sha256] if card.data.file_sha256 else (),
            training_places=card.data.places,
        )

    def read_card(self) -> Card:
        try:
            content = json.loads(self.card_path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer threshgrid. Upgrade to open it.")
            if sha256 := content.get("details_sha256"):
                content |= json.loads(_read_part(self.details_path, sha256))
            if sha256 := content.get("log_sha256"):
                content["log"] = _read_part(self.log_path, sha256)
            return Card.model_validate(content)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise InputError(
                f"{self.path} is not a saved model. To make one: threshgrid fit DIR --out MODEL"
            ) from None
        except InputError:
            raise
        except ValidationError as error:
            first = error.errors()[0]
            fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            fault = fault.removeprefix("Value error, ").rstrip(".")
            raise InputError(f"{self.card_path} is damaged ({fault}). {REMEDY}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.card_path} is damaged, or is no model's card. {REMEDY}") from None

    def _read_patiently(self) -> tuple[Card, bytes]:
        for seconds in RETRY_SECONDS:
            try:
                return self._read()
            except InputError:
                time.sleep(seconds)
        return self._read()

    def _read(self) -> tuple[Card, bytes]:
        card = self.read_card()
        path = self._estimator_path(card)
        content = _read_part(path, card.estimator_sha256)
        # Without a hash, all that can be known is that no swap came between.
        if not card.estimator_sha256 and self.read_card() != card:
            raise InputError(f"{self.path} was replaced while it was read. Try again.")
        return card, content

    def _paths(self, card: Card) -> tuple[Path, ...]:
        return self.card_path, self.details_path, self.log_path, self._estimator_path(card)

    def _estimator_path(self, card: Card) -> Path:
        return self.path / FILE_NAMES[card.model_format]


def _read_part(path: Path, sha256: str | None) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {REMEDY}") from None
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(
            f"{path} is damaged, or is not the file that was saved with this card.json. {REMEDY}"
        )
    return content


def _files_of(card: Card, estimator: Any) -> dict[str, bytes]:
    """What a model's folder holds, by name."""
    content = to_bytes(estimator, card)
    card = card.model_copy(update={"probe": probe_of(card, estimator), "format_version": FORMAT_VERSION})
    details = card.model_dump_json(include=DETAILS).encode()
    shared = card.model_dump(mode="json", exclude=DETAILS) | {
        "estimator_sha256": hashlib.sha256(content).hexdigest(),
        "details_sha256": hashlib.sha256(details).hexdigest(),
        "log_sha256": hashlib.sha256(card.log).hexdigest() if card.log else None,
        "data": card.data.model_dump(mode="json", exclude={"marked_rows"}),
        "columns": card.columns.outline().model_dump(mode="json", exclude_defaults=True),
    }
    return {
        "card.json": json.dumps(shared, indent=2, ensure_ascii=False).encode(),
        "details.json": details,
        FILE_NAMES[card.model_format]: content,
    } | ({LOG: card.log} if card.log else {})
