"""Scoring new rows with a fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid import threshold
from threshgrid.deploy.card import Card
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.categories import UNSEEN
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.record import RecordReader
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.shifts import refuse_shifts
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.learners import Learner
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.study.learners import BY_NATIVE_FORMAT
from threshgrid.tasks.words import amount


@dataclass(frozen=True, eq=False)
class Prediction:
    rows: pd.DataFrame  # the id columns, `row`, `score` and `decision`; the last two are null if unscored
    flagged: int
    notices: list[str]
    absent_ids: list[str]  # id columns of training that the new rows lack


@dataclass(frozen=True, eq=False)
class Predictor:
    """A card and its estimator, ready to score."""

    card: Card
    estimator: Any

    def predict(
        self, table: Table, ids: Sequence[str] = (), allow: Sequence[str] = (), *, skip_bad_rows: bool = False
    ) -> Prediction:
        """A score and a decision for each row that has any of the model's columns.

        `ids` names more columns to copy. The columns in `allow` may be absent, empty or on another scale.
        With `skip_bad_rows`, a row with a cell that cannot be read gets no decision, and stops nothing.
        """
        new, allowed = NewRows.of(self.card.columns, table), self._columns_named(allow)
        features, bad = new.encode(allowed, skip_bad_rows=skip_bad_rows)
        blank = np.isnan(features).all(axis=1) & ~bad
        # A few blank rows are the rows' own fault. If most are blank, it is the columns'.
        counted = ~bad & ~blank if 2 * blank.sum() <= len(blank) else ~bad
        refuse_shifts(new, features, counted, self.card.data.rows, allowed)

        scores, cut = self.score(features, np.flatnonzero(~bad & ~blank))
        own = {"row": np.arange(len(scores)), "score": scores, "decision": self.decide(scores, cut)}
        copied = {name: new.table.written(new.table.find(name, "--ids")).to_pandas() for name in ids}
        rows = with_ids(pd.DataFrame(own), new.ids().assign(**copied))
        notices = [*table.notes, *_about_rows(new, features, bad, blank), *self._about_model(cut)]
        absent_ids = [name for name in new.schema.ids if name not in new.names]
        return Prediction(rows, int((scores >= cut).sum()), notices, absent_ids)

    def predict_plain(self, record: Mapping[str, Any]) -> tuple[float, bool, list[str]] | None:
        """One record's score, whether it is flagged, and the notices. None unless its values are plain."""
        if (features := self._records.read(record)) is None:
            return None
        (score,), cut = self.score(features, np.arange(1))
        return score, score >= cut, [*_about_categories(self.card.columns, features), *self._about_model(cut)]

    def score(self, features: Floats, rows: NDArray[np.intp]) -> tuple[Floats, float]:
        """The scores of `rows`, with NaN for the others, and the threshold for them."""
        scores = np.full(len(features), np.nan)
        if not len(rows):
            return scores, self.card.threshold
        scores[rows] = self._model.score(features, rows)
        return scores, self._technique.carry_over(
            self.card.threshold, self.card.tuning_score_range, scores[rows]
        )

    def decide(self, scores: Floats, cut: float) -> NDArray[np.object_]:
        """Each row's class in the training file's words, or null where it has no score."""
        classes = np.array([self.card.columns.negative, self.card.columns.positive, None], dtype=object)
        return classes[np.where(np.isnan(scores), 2, scores >= cut)]

    @cached_property
    def _model(self) -> FittedModel:
        card = self.card
        learner = Learner(card.classifier, dtype=card.dtype)
        return FittedModel(learner, card.encoder, self.estimator, card.prior)

    @cached_property
    def _records(self) -> RecordReader:
        return RecordReader(self.card.columns)

    @cached_property
    def _versions(self) -> dict[str, str]:
        return library_versions()

    @cached_property
    def _technique(self) -> threshold.Technique:
        return threshold.parse(self.card.technique)

    def _columns_named(self, names: Sequence[str]) -> set[str]:
        schema = self.card.columns
        for name in names:
            if schema.match(name) is None:
                hint = suggest(name, (column.name for column in schema.columns))
                raise InputError(f"The model has no column {name!r} (named in --allow). {hint}")
        return {str(schema.match(name)) for name in names}

    def _about_model(self, cut: float) -> Iterator[str]:
        card = self.card
        if cut != card.threshold:
            yield f"`{card.technique}` moved the threshold to {cut:.6g}, for this batch's range of scores."
        library = BY_NATIVE_FORMAT.get(card.model_format, self._model.learner).library
        if (saved := card.versions.get(library)) != (present := self._versions.get(library)):
            yield f"The model was fitted with {library} {saved}, and this is {present}. Scores may differ."


def _about_rows(new: NewRows, features: Floats, bad: Flags, blank: Flags) -> Iterator[str]:
    for rows, why in (
        (blank, "with none of the model's columns filled"),
        (bad, "with a cell that cannot be read"),
    ):
        if rows.any():
            first = new.table.rows[rows.argmax()]
            yield f"No decision for {amount(int(rows.sum()), 'row')} {why}; the first is row {first}."
    yield from _about_categories(new.schema, features)


def _about_categories(schema: Schema, features: Floats) -> Iterator[str]:
    for feature, unseen in zip(schema.features, (features == UNSEEN).sum(axis=0).tolist(), strict=True):
        if feature.levels is not None and unseen:
            yield f"{feature.name}: {amount(unseen, 'row')} with a category that the model never saw."
