"""A saved model: a card, and the estimator in a format that runs no code on loading, where there is one."""

import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any

import skops.io
from pydantic import ValidationError

from tasks.deploy.card import FORMAT_VERSION, Card, Format
from tasks.errors import InputError
from tasks.fitting.imports import import_class, search_also
from tasks.fitting.learners import BUILT_IN, Learner
from tasks.store.files import write_text

FILE_NAMES: dict[Format, str] = {
    "xgboost": "model.ubj",
    "catboost": "model.cbm",
    "skops": "model.skops",
    "pickle": "model.pickle",
}
BOOSTERS: tuple[Format, ...] = ("xgboost", "catboost")
TRUSTED = [BUILT_IN["best_column"].path, "sklearn.tree._tree.Tree"]  # both hold numbers only


def format_for(learner: Learner, estimator: Any) -> Format:
    for booster in BOOSTERS:
        if learner.path == BUILT_IN[booster].path:
            return booster
    try:
        foreign = set(skops.io.get_untrusted_types(data=skops.io.dumps(estimator))) - set(TRUSTED)
    except Exception:  # skops cannot describe every object, and says so in many ways
        return "pickle"
    return "pickle" if foreign else "skops"


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.card_path = self.path / "card.json"

    def refuse_to_overwrite(self, force: bool) -> None:
        if not self.path.exists():
            return
        ours = {self.card_path.name, *FILE_NAMES.values()}
        if not self.path.is_dir() or any(path.name not in ours for path in self.path.iterdir()):
            raise InputError(f"{self.path} exists and is not a saved model. Give --out a new name.")
        if self.card_path.exists() and not force:
            raise InputError(f"{self.path} already holds a model. Give --out a new name, or pass --force.")

    def save(self, card: Card, estimator: Any) -> None:
        """The folder is swapped whole, so that a card never stands beside another model's estimator."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".") as scratch:
            fresh = Path(scratch, "new")
            write_text(fresh / self.card_path.name, card.model_dump_json(indent=2))
            _save_estimator(estimator, card.model_format, fresh / FILE_NAMES[card.model_format])
            if self.path.exists():
                shutil.move(self.path, Path(scratch, "old"))
            fresh.rename(self.path)

    def read_card(self) -> Card:
        if not self.card_path.is_file():
            raise InputError(f"{self.path} is not a saved model. Make one: threshgrid fit DIR --out MODEL")
        try:
            card = Card.model_validate_json(self.card_path.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{self.card_path} is damaged, or from a newer threshgrid: {error.errors()[0]['msg']}."
            ) from None
        if card.format_version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer threshgrid. Upgrade to open it.")
        return card

    def load_estimator(self, card: Card, *, trust: bool) -> Any:
        if card.model_format == "pickle":
            if not trust:
                raise InputError(
                    f"{self.path} holds a Python pickle, and loading one can run any code. "
                    "If you trust where it came from, pass --trust."
                )
            search_also(Path.cwd())
        path = self.path / FILE_NAMES[card.model_format]
        try:
            return _load_estimator(card.model_format, path)
        except Exception as error:  # each format has its own
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot load {path}: {reason} Check that the file is whole, and that the libraries in "
                f"{self.card_path.name} are installed."
            ) from None


def _save_estimator(estimator: Any, model_format: Format, path: Path) -> None:
    if model_format in BOOSTERS:
        estimator.save_model(str(path))
    else:
        path.write_bytes(skops.io.dumps(estimator) if model_format == "skops" else pickle.dumps(estimator))


def _load_estimator(model_format: Format, path: Path) -> Any:
    if model_format in BOOSTERS:
        estimator = import_class(BUILT_IN[model_format].path)()
        estimator.load_model(str(path))
        return estimator
    return (
        skops.io.load(path, trusted=TRUSTED) if model_format == "skops" else pickle.loads(path.read_bytes())
    )
