"""A fitted classifier with its threshold."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, cast

import pandas as pd

from threshgrid.api.classes import as_classes
from threshgrid.deploy.card import Card
from threshgrid.deploy.check import Check, check
from threshgrid.deploy.model_folder import ModelFolder
from threshgrid.deploy.outcomes import read_outcomes
from threshgrid.deploy.predict import Batch, Predictor
from threshgrid.deploy.queue import decided_rows
from threshgrid.deploy.retune import retune
from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.words import printable
from threshgrid.terminal.model import check_lines, model_lines
from threshgrid.terminal.terms import errors_in_callers_terms, in_callers_terms


class Model:
    """A fitted classifier with its threshold, from `Run.fit` or `load_model`.

    Attributes:
        card: All that `card.json` holds, such as `threshold` and `expected`.
        estimator: The fitted classifier, which takes encoded rows.
    """

    def __init__(self, card: Card, estimator: Any) -> None:
        self.card, self.estimator = card, estimator
        self._predictor = Predictor(card, estimator)
        schema = card.columns
        self._classes = as_classes(pd.Series([schema.negative, schema.positive]), schema).array

    def __repr__(self) -> str:
        card = self.card
        title = f"{card.classifier} at ratio {card.ratio}, with `{card.technique}`."
        return printable("\n".join([title, *(line.text for line in model_lines(card))]))

    @property
    def threshold(self) -> float:
        """A row is flagged when its score, or its gain for `expected_cost`, is at least this."""
        return self.card.threshold

    @errors_in_callers_terms()
    def save(self, out: str | Path, *, force: bool = False) -> None:
        """Writes the folder that `load_model` and `threshgrid predict` read. `force` replaces a model."""
        ModelFolder(out).save(self.card, self.estimator, force=force)

    @errors_in_callers_terms()
    def predict(
        self,
        rows: object,
        *,
        top: int | None = None,
        reasons: int = 0,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> pd.DataFrame:
        """A `score`, a `probability` and a `decision` for each row, or nulls if it cannot have them.

        `caution` names a row's numbers that lie far out of training's range.

        Args:
            rows: A pandas frame, whose index is kept; a polars frame or an Arrow table; one record as a dict,
                or a list of them; or the path of a file, whose id columns come first.
            top: Give only that many rows, the most urgent first.
            reasons: Add `reason_1` and so on: that many of the columns that raised the row's score most.
            allow: Columns that may be absent, empty, on another scale or recoded.
            skip_bad_rows: Give no decision for a row with a cell that cannot be read, and go on.
            settings: The file settings, such as `decimal` and `date_format`.
        """
        is_plain = isinstance(rows, Mapping) and not (settings or reasons) and top is None
        if is_plain and (found := self._predictor.score_record(cast("Mapping[str, Any]", rows))):
            scores, notices = found
            _warn(notices)
            decision = {"decision": self._classes.take([int(scores.flagged[0])])}
            return pd.DataFrame(scores.columns | decision | self._predictor.cautions(scores.far_out))

        rows = _as_frame(rows)
        batch, tables = self._read(rows, allow, skip_bad_rows, settings)
        scored = pd.concat(decided_rows(batch, tables, top=top, reasons=reasons))
        if isinstance(rows, str | Path):
            scored = scored.set_index("row").rename_axis(index=None)
        else:
            scored = scored.loc[:, "score":]
            if top is None:  # a table leaves out the rows that are wholly blank
                scored = scored.reindex(range(len(cast("Sized", rows))))
            scored.index = rows.index[scored.index] if isinstance(rows, pd.DataFrame) else scored.index
        surprise = batch.surprise()
        _warn([*batch.notices(), *[f"{batch.alerts.describe()} {surprise}"] * bool(surprise)])
        return scored.assign(decision=as_classes(scored["decision"], self.card.columns).array)

    @errors_in_callers_terms()
    def check(
        self,
        rows: object,
        *,
        label: str | None = None,
        no_labels: bool = False,
        prevalence: float | None = None,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> "ShownCheck":
        """What the model delivers on new rows, beside its promise. With `no_labels`, only its alerts.

        `label` and `prevalence` are those of training, unless they are given. The rest is as in `predict`.
        """
        batch, tables = self._read(_as_frame(rows), allow, skip_bad_rows, settings)
        found = check(read_outcomes(batch, tables, label=label, no_labels=no_labels, prevalence=prevalence))
        _warn(map(in_callers_terms, found.notices))
        return ShownCheck(**vars(found))

    @errors_in_callers_terms()
    def retune(
        self,
        rows: object,
        *,
        technique: str | None = None,
        label: str | None = None,
        prevalence: float | None = None,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> "Model":
        """A new model with this one's estimator, and a threshold, calibration and promise from new rows.

        They must have their labels, and be none that it was fitted on. The arguments are as in `check`.
        """
        batch, tables = self._read(_as_frame(rows), allow, skip_bad_rows, settings)
        outcomes = read_outcomes(batch, tables, label=label, prevalence=prevalence, technique=technique)
        return Model(retune(outcomes, technique), self.estimator)

    def _read(
        self, rows: object, allow: str | Sequence[str], skip_bad_rows: bool, settings: dict[str, Any]
    ) -> tuple[Batch, Iterable[Table]]:
        how = FileSettings.from_table({"header": self.card.file.header} | settings, "predict")
        batch = Batch(
            self._predictor, [allow] if isinstance(allow, str) else allow, skip_bad_rows=skip_bad_rows
        )
        if isinstance(rows, str | Path):
            return batch, self._predictor.read(Path(rows), how)
        return batch, [frame_table(rows, how)]


class ShownCheck(Check):
    """A check that prints as it does in the terminal."""

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in check_lines(self)))


@errors_in_callers_terms()
def load_model(path: str | Path, *, trust: bool = False) -> Model:
    """The model that `fit` saved there. One that is a pickle can run any code, and needs `trust`."""
    return Model(*ModelFolder(path).load(trust=trust))


def _as_frame(rows: object) -> object:
    if isinstance(rows, Mapping) and all(map(pd.api.types.is_list_like, rows.values())):
        return pd.DataFrame(dict(rows))
    if isinstance(rows, Mapping | pd.Series):
        rows = [dict(rows)]
    return pd.DataFrame(rows) if isinstance(rows, list) else rows


def _warn(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(printable(notice), stacklevel=4)
