"""A saved model: a folder with a card and an estimator."""

import hashlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threshgrid.deploy.bare import stand_in
from threshgrid.deploy.card import FORMAT_VERSION, Card
from threshgrid.deploy.estimator_file import FILE_NAMES, from_bytes, to_bytes
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import search_also
from threshgrid.tasks.store.access import copy_access
from threshgrid.tasks.store.destination import ANOTHER_NAME, Protected, check_destination
from threshgrid.tasks.store.files import atomic, partial_beside

RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5)  # while `save` swaps the folder, it is absent for an instant


class ModelFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.card_path = self.path / "card.json"

    def check_destination(self, *, force: bool) -> Path:
        """The folder to save in, with links resolved. `force` allows a saved model there, and no more."""

        def objection(_: Path) -> str | None:
            try:
                card, _content = self._read()
            except InputError:
                return f"exists and is not a saved model, or is an incomplete one. {ANOTHER_NAME}"
            if others := set(self.path.iterdir()) - {self.card_path, self._estimator_path(card)}:
                return f"holds {min(others).name}, which is not part of the saved model. {ANOTHER_NAME}"
            return None if force else "already holds a model. Give --out another name, or pass --force."

        return check_destination(self.path, Protected(), objection, is_folder=True, is_swapped=True)

    def save(self, card: Card, estimator: Any, sources: Sequence[Path], *, force: bool = False) -> None:
        """Writes the model, for no more readers than `sources` have.

        The folder is swapped whole, so that a card never stands beside another model's estimator.
        """
        content = to_bytes(estimator, card)
        card = card.model_copy(
            update={"estimator_sha256": hashlib.sha256(content).hexdigest(), "format_version": FORMAT_VERSION}
        )
        target = self.check_destination(force=force)
        fresh, old = partial_beside(target), partial_beside(target)
        old_estimator = next(target.glob("model.*"), None)
        try:
            fresh.mkdir(parents=True)
            if target.exists():
                copy_access(target.stat(), fresh)
            for name, written, replacing in (
                (self.card_path.name, card.model_dump_json(indent=2).encode(), self.card_path),
                (FILE_NAMES[card.model_format], content, old_estimator),
            ):
                with atomic(fresh / name, sources, durable=True, replacing=replacing) as file:
                    file.write(written)
            if target.exists():
                target.rename(old)
            fresh.rename(target)
        finally:
            if old.exists() and not target.exists():  # it was interrupted between the two
                old.rename(target)
            for scratch in (fresh, old):
                shutil.rmtree(scratch, ignore_errors=True)

    def load(self, *, trust: bool = False, only_to_score: bool = False) -> tuple[Card, Any]:
        """The card and the estimator of one model, even while another is saved in its place.

        A process that needs it `only_to_score` may get a stand-in, which is quicker to load.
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
            if only_to_score and (bare := stand_in(card, content)):
                return card, bare
            return card, from_bytes(content, card)
        except MemoryError:
            raise
        except Exception as error:  # each format has its own
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot load {self._estimator_path(card)}: {reason} Check that the file is whole, and that "
                f"the libraries in {self.card_path.name} are installed."
            ) from None

    def protected(self, card: Card, *inputs: Path) -> Protected:
        """What a command that uses this model must not replace, with its other `inputs`."""
        return Protected(
            inputs=(*inputs, self.card_path, self._estimator_path(card)),
            training_hashes=[card.data.file_sha256] if card.data.file_sha256 else (),
            training_places=card.data.places,
        )

    def read_card(self) -> Card:
        try:
            card = Card.model_validate_json(self.card_path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise InputError(
                f"{self.path} is not a saved model. To make one: threshgrid fit DIR --out MODEL"
            ) from None
        except ValidationError as error:
            raise InputError(
                f"{self.card_path} is damaged, or comes from a newer threshgrid: {error.errors()[0]['msg']}."
            ) from None
        if card.format_version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer threshgrid. Upgrade to open it.")
        return card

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
        remedy = "Restore the whole folder, or fit the model again into a new one."
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise InputError(f"{path} is missing. {remedy}") from None
        if card.estimator_sha256 is None:  # then all that can be known is that no swap came between
            belongs = self.read_card().model_dump_json() == card.model_dump_json()
        else:
            belongs = hashlib.sha256(content).hexdigest() == card.estimator_sha256
        if not belongs:
            raise InputError(
                f"{path} is damaged, or is not the file that was saved with this card.json. {remedy}"
            )
        return card, content

    def _estimator_path(self, card: Card) -> Path:
        return self.path / FILE_NAMES[card.model_format]
