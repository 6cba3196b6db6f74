"""A saved model: a folder with a card and an estimator."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threshgrid.deploy.card import FORMAT_VERSION, Card
from threshgrid.deploy.estimator_file import FILE_NAMES, from_bytes, to_bytes
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import search_also
from threshgrid.tasks.store.files import write_text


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
            (fresh / FILE_NAMES[card.model_format]).write_bytes(to_bytes(estimator, card.model_format))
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
            return from_bytes(path.read_bytes(), card.model_format, card.format_version)
        except Exception as error:  # each format has its own
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"Cannot load {path}: {reason} Check that the file is whole, and that the libraries in "
                f"{self.card_path.name} are installed."
            ) from None
