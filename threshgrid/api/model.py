"""A fitted classifier with its threshold."""

import warnings
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pandas as pd

from threshgrid.deploy.card import Card
from threshgrid.deploy.check import Check, check
from threshgrid.deploy.model_folder import ModelFolder
from threshgrid.deploy.outcomes import read_outcomes, retune
from threshgrid.deploy.past import Past
from threshgrid.deploy.predict import Predictor, RowBatch
from threshgrid.deploy.queue import decided_rows
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import printable
from threshgrid.terminal.streams import errors_in_callers_terms, in_callers_terms
from threshgrid.terminal.verdict import check_lines, model_lines


def as_classes(texts: pd.Series, schema: Schema) -> pd.Series:
    """A column of the classes' texts as their values. With gaps, its type is one that can hold them."""
    categories, is_ordered = schema.class_categories or ((), False)
    by_text = _values([*categories, schema.negative, schema.positive], schema)
    values = texts.astype(object).map(by_text)
    if categories:
        return values.astype(pd.CategoricalDtype(list(dict.fromkeys(by_text.values())), is_ordered))
    return values.convert_dtypes() if values.isna().any() else values.infer_objects()


def _values(texts: list[str], schema: Schema) -> dict[str, Any]:
    """Each class by its text: of the type that the frame had, or that pandas reads it as."""
    if not schema.has_text_classes:
        if {text.lower() for text in texts} == {"true", "false"}:
            return {text: text.lower() == "true" for text in texts}
        for number in (int, float):
            with suppress(ValueError):
                return {text: number(text) for text in texts}
    return {text: text for text in texts}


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
        queue: bool = False,
        history: object = None,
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
            queue: Give only the flagged rows, the most urgent first. Under `top_per_day`, each day's cases.
            history: The earlier rows and their labels, in any form that `rows` takes, or from `history()`.
            reasons: Add `reason_1` and so on: that many of the columns that raised the row's score most.
            allow: Columns that may be absent, empty, on another scale or recoded.
            skip_bad_rows: Give no decision for a row with a cell that cannot be read, and go on.
            settings: The file settings, such as `decimal` and `date_format`.
        """
        past, is_record = self._predictor.past(self._earlier(history), settings), _is_record(rows)
        is_plain = (
            is_record and not (settings or reasons or queue or (allow and self.card.log)) and top is None
        )
        if is_plain and isinstance(rows, Mapping) and (found := self._predictor.score_record(rows, past)):
            scores, notices = found
            _warn(notices)
            decision = {"decision": self._classes.take([int(scores.flagged[0])])}
            return self._alone(
                pd.DataFrame(scores.columns | decision | self._predictor.cautions(scores.far_out))
            )

        rows = _frame_or_path(rows)
        batch = self._batch(rows, past, allow=allow, skip_bad_rows=skip_bad_rows, **settings)
        scored = pd.concat(decided_rows(batch, top, reasons, queue))
        if isinstance(rows, Path):
            scored = scored.set_index("row").rename_axis(index=None)
        else:
            scored = scored.loc[:, "score":]
            if top is None and not queue:  # a table leaves out the rows that are wholly blank
                scored = scored.reindex(range(len(cast("Sized", rows))))
            scored.index = rows.index[scored.index] if isinstance(rows, pd.DataFrame) else scored.index
        surprise = batch.surprise()
        _warn([*batch.notices(), *[f"{batch.alerts.describe()} {surprise}"] * bool(surprise)])
        scored = scored.assign(decision=as_classes(scored["decision"], self.card.columns).array)
        return self._alone(scored) if is_record else scored

    @errors_in_callers_terms()
    def history(self, rows: object = None, **settings: Any) -> "HistoryLog":
        """A log that is read once and can grow, for `history=`. It starts with the training log's end."""
        past = self._predictor.past(self._earlier(rows), settings)
        return HistoryLog(self._predictor, (past or Past(self.card)) if self.card.columns.history else None)

    @errors_in_callers_terms()
    def check(
        self,
        rows: object,
        *,
        label: str | None = None,
        no_labels: bool = False,
        label_delay: str | float | None = None,
        history: object = None,
        prevalence: float | None = None,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> "ShownCheck":
        """What the model delivers on new rows, beside its promise. With `no_labels`, only its alerts.

        `label`, `label_delay` and `prevalence` are training's, unless given. The rest is as in `predict`.
        """
        batch = self._batch(rows, history, label, allow, skip_bad_rows, **settings)
        found = check(read_outcomes(batch, prevalence, label_delay, no_labels=no_labels))
        _warn(map(in_callers_terms, found.notices))
        return ShownCheck(**vars(found))

    @errors_in_callers_terms()
    def retune(
        self,
        rows: object,
        *,
        technique: str | None = None,
        label_delay: str | float | None = None,
        prevalence: float | None = None,
        **options: Any,
    ) -> "Model":
        """A new model with this one's estimator, and a threshold, calibration and promise from new rows.

        They must have their labels, and be none that it was fitted on. It takes the options of `check`.
        """
        outcomes = read_outcomes(self._batch(rows, **options), prevalence, label_delay, technique=technique)
        return Model(retune(outcomes, technique), self.estimator)

    def _batch(
        self,
        rows: object,
        history: object = None,
        label: str | None = None,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> RowBatch:
        rows, history = _frame_or_path(rows), self._earlier(history)
        allow = [allow] if isinstance(allow, str) else allow
        return RowBatch(
            self._predictor, rows, settings, history, label, allow=allow, skip_bad_rows=skip_bad_rows
        )

    def _earlier(self, history: object) -> object:
        if not isinstance(history, HistoryLog):
            return _frame_or_path(history)
        if history.predictor.card.columns.history != self.card.columns.history:
            raise InputError("That history belongs to another model. Make one with this model's `history()`.")
        return history.past

    def _alone(self, scored: pd.DataFrame) -> pd.DataFrame:
        """One record's output. A daily rule cannot decide it without the day's other rows."""
        if not (technique := self._predictor.technique).keys:
            return scored
        return scored.drop(columns=list(technique.outputs)).assign(decision=None)


@dataclass(frozen=True, eq=False, repr=False)
class HistoryLog:
    """The earlier rows of a log, from `Model.history`. It is for one thread at a time."""

    predictor: Predictor
    past: Past | None  # None for a model that looks at no earlier rows

    @errors_in_callers_terms()
    def add(self, rows: object, **settings: Any) -> None:
        """Adds a record or more rows. A row that it has counts once, so add it again when its label comes."""
        if self.past:
            is_plain = _is_record(rows) and not settings
            log = self.predictor.records.log(dict(cast("Mapping[str, Any]", rows))) if is_plain else None
            self.past.add(self.predictor.log(_frame_or_path(rows), settings) if log is None else log)


class ShownCheck(Check):
    """A check that prints as it does in the terminal."""

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in check_lines(self)))


@errors_in_callers_terms()
def load_model(path: str | Path, *, trust: bool = False) -> Model:
    """The model that `fit` saved there. One that is a pickle can run any code, and needs `trust`."""
    return Model(*ModelFolder(path).load(trust=trust))


def _is_record(rows: object) -> bool:
    is_columns = isinstance(rows, Mapping) and all(map(pd.api.types.is_list_like, rows.values()))
    return isinstance(rows, Mapping | pd.Series) and not is_columns


def _frame_or_path(rows: object) -> object:
    if isinstance(rows, str):
        return Path(rows)
    if isinstance(rows, Mapping | pd.Series):
        return pd.DataFrame([dict(rows)] if _is_record(rows) else dict(rows))
    return pd.DataFrame(rows) if isinstance(rows, list) else rows


def _warn(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(printable(notice), stacklevel=4)
