"""Rows sorted by score, one class at a time, and the counts at any cut through them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from threshgrid.threshold.errors import DataError
from threshgrid.threshold.inputs import read_costs, read_labels, read_scores, read_weights
from threshgrid.threshold.measures import Counts, Flags, Floats, Indices, Measure


class RunningTotals:
    """Sums of the values below and from each position. Neither is a difference, so small sums stay sharp."""

    def __init__(self, values: Floats) -> None:
        # Extended precision keeps the drift over millions of rows below the tolerance for ties.
        self._below, self._rest = np.zeros((2, values.size + 1))
        self._below[1:] = np.cumsum(values, dtype=np.longdouble)
        self._rest[-2::-1] = np.cumsum(values[::-1], dtype=np.longdouble)

    def split(self, position: Indices) -> tuple[Floats, Floats]:
        return self._below[position], self._rest[position]


class RankedClass:
    """The rows of one class, by rising score. A position in it is a number of rows left unflagged."""

    def __init__(self, member: Flags, scores: Floats, weights: Floats | None) -> None:
        self.member, self._all_scores = member, scores
        self._columns: dict[str, RunningTotals] = {}
        self.row_weight: float = 1  # shared by every row, unless `weights` is set
        self.weights: Floats | None = None
        own = None if weights is None else weights[member]
        if own is not None and own.size and own.min() < own.max():
            self.weights = own[self._order]
            self.scores = scores[member][self._order]
        else:
            # Sorting values is several times faster than sorting indices.
            self.scores = scores[member]
            self.scores.sort()
            if own is not None:
                self.row_weight = float(own.max(initial=0))
        self.size = self.scores.size

    @cached_property
    def _order(self) -> Indices:
        return np.argsort(self._all_scores[self.member])

    @cached_property
    def _weight_totals(self) -> RunningTotals | None:
        return None if self.weights is None else RunningTotals(self.weights)

    @cached_property
    def total(self) -> float:
        return self.size * self.row_weight if self.weights is None else float(self.weights.sum())

    def split(self, position: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        """The weight left unflagged, and the weight flagged."""
        if self._weight_totals is None:
            return position * self.row_weight, (self.size - position) * self.row_weight
        return self._weight_totals.split(position)

    def weigh(self, values: Floats) -> Floats:
        return values * (self.row_weight if self.weights is None else self.weights)

    def column_totals(self, name: str, columns: Mapping[str, ArrayLike]) -> RunningTotals:
        if name not in self._columns:
            costs = read_costs(name, columns, self.member)
            self._columns[name] = RunningTotals(self.weigh(costs[self.member][self._order]))
        return self._columns[name]


class Ranking:
    """Labelled scores, sorted once. A row of weight 0 counts as deleted."""

    def __init__(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        positive = read_labels(y_true)
        negative = ~positive
        scores = read_scores("y_score", y_score, positive.size)
        weights = None
        if sample_weight is not None:
            weights = read_weights(sample_weight, positive.size)
            positive, negative = positive & (weights > 0), negative & (weights > 0)
        self.positives = RankedClass(positive, scores, weights)
        self.negatives = RankedClass(negative, scores, weights)
        self.columns = {} if columns is None else columns
        self.scores, self._weights = scores, weights  # in the rows' own order

    def rescored(self, scores: ArrayLike) -> Self:
        """The same rows with other scores."""
        return type(self)(self.positives.member, scores, sample_weight=self._weights, columns=self.columns)

    @cached_property
    def score_range(self) -> tuple[float, float]:
        present = [rows.scores for rows in (self.positives, self.negatives) if rows.size]
        return float(min(scores[0] for scores in present)), float(max(scores[-1] for scores in present))

    @property
    def total(self) -> float:
        return self.positives.total + self.negatives.total

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.size and self.negatives.size)

    def require_both_classes(self) -> None:
        if not self.has_both_classes:
            absent = "negative" if self.positives.size else "positive"
            raise DataError(
                f"There is no {absent} row. To choose a threshold, rows of both classes are needed."
            )

    def cut(self, thresholds: ArrayLike, *, strict: bool = False) -> "Cuts":
        """Flag `score >= threshold`, or `score > threshold` when strict."""
        at = np.asarray(thresholds, dtype=np.float64)
        positives, negatives = (
            rows.scores.searchsorted(at, "right" if strict else "left")
            for rows in (self.positives, self.negatives)
        )
        return Cuts(self, positives, negatives)


class Cuts:
    """Positions in both classes. They remember their measures, which techniques then share."""

    def __init__(self, ranking: Ranking, positives: Indices, negatives: Indices) -> None:
        self.ranking, self.positives, self.negatives = ranking, positives, negatives
        fn, tp = ranking.positives.split(positives)
        tn, fp = ranking.negatives.split(negatives)
        self.counts = Counts(tp, fp, fn, tn)
        self._measured: dict[str, Floats] = {}

    def measure(self, measure: Measure) -> Floats:
        if measure.name not in self._measured:
            self._measured[measure.name] = measure(self.counts)
        return self._measured[measure.name]
