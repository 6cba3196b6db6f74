"""A fitted classifier with its threshold."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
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
from threshgrid.tasks.data.formats.files import frame_table
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Table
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
        past, is_record = self._past(history, settings), _is_record(rows)
        is_plain = (
            is_record
            and isinstance(rows, Mapping)
            and not (settings or reasons or queue or (allow and self.card.log))
            and top is None
        )
        if is_plain and (found := self._predictor.score_record(cast("Mapping[str, Any]", rows), past)):
            scores, notices = found
            _warn(notices)
            decision = {"decision": self._classes.take([int(scores.flagged[0])])}
            return self._alone(
                pd.DataFrame(scores.columns | decision | self._predictor.cautions(scores.far_out))
            )

        rows = _as_frame(rows)
        batch, tables = self._read(rows, allow, skip_bad_rows, settings, past)
        scored = pd.concat(decided_rows(batch, tables, top=top, reasons=reasons, queue=queue))
        if isinstance(rows, str | Path):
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
        history = HistoryLog(self)
        if self.card.columns.history:
            history.past = self._past(rows, settings) or Past(self.card)
        return history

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
        past = self._past(history, settings, label)
        batch, tables = self._read(_as_frame(rows), allow, skip_bad_rows, settings, past, label)
        outcomes = read_outcomes(
            batch, tables, label=label, no_labels=no_labels, prevalence=prevalence, label_delay=label_delay
        )
        found = check(outcomes)
        _warn(map(in_callers_terms, found.notices))
        return ShownCheck(**vars(found))

    @errors_in_callers_terms()
    def retune(
        self,
        rows: object,
        *,
        technique: str | None = None,
        label: str | None = None,
        label_delay: str | float | None = None,
        history: object = None,
        prevalence: float | None = None,
        allow: str | Sequence[str] = (),
        skip_bad_rows: bool = False,
        **settings: Any,
    ) -> "Model":
        """A new model with this one's estimator, and a threshold, calibration and promise from new rows.

        They must have their labels, and be none that it was fitted on. The arguments are as in `check`.
        """
        past = self._past(history, settings, label)
        batch, tables = self._read(_as_frame(rows), allow, skip_bad_rows, settings, past, label)
        outcomes = read_outcomes(
            batch, tables, label=label, prevalence=prevalence, technique=technique, label_delay=label_delay
        )
        return Model(retune(outcomes, technique), self.estimator)

    def _read(
        self,
        rows: object,
        allow: str | Sequence[str],
        skip_bad_rows: bool,
        settings: dict[str, Any],
        past: Past | None,
        label: str | None = None,
    ) -> tuple[RowBatch, Iterable[Table]]:
        how, allowed = self._how(settings), [allow] if isinstance(allow, str) else allow
        batch = RowBatch(self._predictor, allowed, skip_bad_rows=skip_bad_rows, past=past, label=label)
        if isinstance(rows, str | Path):
            return batch, self._predictor.read(Path(rows), how)
        return batch, [frame_table(rows, how)]

    def _how(self, settings: dict[str, Any]) -> FileSettings:
        return FileSettings.from_table({"header": self.card.file.header} | settings, "predict")

    def _log_tables(self, rows: object, settings: dict[str, Any]) -> Iterator[Table]:
        if isinstance(rows, str | Path):
            yield from self._predictor.read_log(Path(rows), self._how(settings))
        else:
            yield frame_table(_as_frame(rows), self._how(settings))

    def _past(self, history: object, settings: dict[str, Any], label: str | None = None) -> Past | None:
        if not isinstance(history, HistoryLog):
            return (
                None if history is None else self._predictor.past(self._log_tables(history, settings), label)
            )
        if history.model.card.columns.history != self.card.columns.history:
            raise InputError("That history belongs to another model. Make one with this model's `history()`.")
        return history.past

    def _alone(self, scored: pd.DataFrame) -> pd.DataFrame:
        """One record's output. A daily rule cannot decide it without the day's other rows."""
        if not (technique := self._predictor.technique).keys:
            return scored
        return scored.drop(columns=list(technique.outputs)).assign(decision=None)


class HistoryLog:
    """The earlier rows of a log, from `Model.history`. It is for one thread at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.past: Past | None = None  # for a model that looks at no earlier rows

    @errors_in_callers_terms()
    def add(self, rows: object, **settings: Any) -> None:
        """Adds a record or more rows. A row that it has counts once, so add it again when its label comes."""
        if self.past:
            predictor, is_plain = self.model._predictor, _is_record(rows) and not settings
            log = predictor.records.log(dict(cast("Mapping[str, Any]", rows))) if is_plain else None
            self.past.add(predictor.log(self.model._log_tables(rows, settings)) if log is None else log)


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


def _as_frame(rows: object) -> object:
    if isinstance(rows, Mapping | pd.Series):
        return pd.DataFrame([dict(rows)] if _is_record(rows) else dict(rows))
    return pd.DataFrame(rows) if isinstance(rows, list) else rows


def _warn(notices: Iterable[str]) -> None:
    for notice in notices:
        warnings.warn(printable(notice), stacklevel=4)
