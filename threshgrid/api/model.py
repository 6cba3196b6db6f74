"""A fitted classifier with its threshold."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from threshgrid.api.classes import as_classes, class_values
from threshgrid.deploy.card import Card
from threshgrid.deploy.model_folder import ModelFolder
from threshgrid.deploy.predict import Prediction, Predictor
from threshgrid.tasks.data.formats.building import unnamed
from threshgrid.tasks.data.formats.files import frame_table, read_table
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.words import printable
from threshgrid.terminal.model import model_lines
from threshgrid.terminal.terms import errors_in_callers_terms


class Model:
    """A fitted classifier with its threshold, from `Run.fit` or `load_model`.

    Attributes:
        card: All that `card.json` holds, such as `threshold` and `expected`.
        estimator: The fitted classifier, which takes encoded rows.
    """

    def __init__(self, card: Card, estimator: Any, sources: Sequence[Path]) -> None:
        self.card, self.estimator = card, estimator
        self._sources = sources  # whoever may not read these may not read the saved model
        self._predictor = Predictor(card, estimator)
        self._classes = list(class_values(card.columns).values())

    def __repr__(self) -> str:
        card = self.card
        title = f"{card.classifier} at ratio {card.ratio}, with `{card.technique}`."
        return printable("\n".join([title, *(line.text for line in model_lines(card))]))

    @property
    def threshold(self) -> float:
        """A row is flagged when its score is at least this."""
        return self.card.threshold

    @errors_in_callers_terms()
    def save(self, out: str | Path, *, force: bool = False) -> None:
        """Writes the folder that `load_model` and `threshgrid predict` read. `force` replaces a model."""
        ModelFolder(out).save(self.card, self.estimator, self._sources, force=force)

    @errors_in_callers_terms()
    def predict(
        self, rows: object, *, allow: str | Sequence[str] = (), skip_bad_rows: bool = False, **settings: Any
    ) -> pd.DataFrame:
        """A `score` and a `decision` for each row, in order. Both are null for a row that cannot have them.

        Args:
            rows: A pandas frame, whose index is kept; a polars frame or an Arrow table; one record as a dict,
                or a list of them; or the path of a file, whose id columns come first.
            allow: Columns that may be absent, empty or on another scale.
            skip_bad_rows: Give no decision for a row with a cell that cannot be read, and go on.
            settings: The file settings, such as `decimal` and `date_format`.
        """
        if isinstance(rows, Mapping) and not settings and (plain := self._predictor.predict_plain(rows)):
            score, is_flagged, notices = plain
            _warn(notices)
            return pd.DataFrame({"score": [score], "decision": [self._classes[int(is_flagged)]]})

        how = FileSettings.from_table({"header": self.card.file.header} | settings, "predict")
        allowed = [allow] if isinstance(allow, str) else allow
        if isinstance(rows, str | Path):
            prediction = self.predict_file(Path(rows), how, allow=allowed, skip_bad_rows=skip_bad_rows)
            scored = prediction.rows.drop(columns="row")
        else:
            frame: Any = _as_frame(rows)
            table = frame_table(frame, how)
            prediction = self._predictor.predict(table, allow=allowed, skip_bad_rows=skip_bad_rows)
            # A table leaves out the rows that are wholly blank.
            scored = prediction.rows[["score", "decision"]].set_axis(table.rows).reindex(range(len(frame)))
            scored.index = frame.index if isinstance(frame, pd.DataFrame) else scored.index
        _warn(prediction.notices)
        return scored.assign(decision=as_classes(scored["decision"], self.card.columns).array)

    def predict_file(
        self,
        path: Path,
        settings: FileSettings,
        ids: Sequence[str] = (),
        allow: Sequence[str] = (),
        *,
        skip_bad_rows: bool = False,
    ) -> Prediction:
        """The rows that `threshgrid predict` writes, with the classes as text, and its notices."""
        schema = self.card.columns
        expected = [*(column.name for column in schema.columns), *{unnamed(0)}.intersection(schema.ids)]
        table = read_table(path, settings, expected)
        return self._predictor.predict(table, ids, allow, skip_bad_rows=skip_bad_rows)


@errors_in_callers_terms()
def load_model(path: str | Path, *, trust: bool = False) -> Model:
    """The model that `fit` saved there. One that is a pickle can run any code, and needs `trust`."""
    folder = ModelFolder(path)
    card, estimator = folder.load(trust=trust)
    return Model(card, estimator, [folder.card_path])


def _as_frame(rows: object) -> object:
    if isinstance(rows, Mapping) and all(map(pd.api.types.is_list_like, rows.values())):
        return pd.DataFrame(dict(rows))
    if isinstance(rows, Mapping | pd.Series):
        rows = [dict(rows)]
    return pd.DataFrame(rows) if isinstance(rows, list) else rows


def _warn(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(printable(notice), stacklevel=4)
