"""A model's scores on labelled rows: the areas under its curves, and its result at any threshold."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan, nan

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.errors import DataError
from threshgrid.threshold.measures import MEASURES, SPELLINGS, Counts
from threshgrid.threshold.phrases import TechniqueLike, as_technique
from threshgrid.threshold.ranking import Cuts, Ranking
from threshgrid.threshold.search import Search


@dataclass(frozen=True)
class OperatingPoint:
    """What flagging `score >= threshold` gives. Each count and each measure is an attribute.

    `threshold` is None when no candidate was feasible, and every number is then NaN.
    """

    threshold: float | None
    counts: Counts
    objective: float

    @property
    def feasible(self) -> bool:
        return self.threshold is not None

    @property
    def degenerate(self) -> bool:
        """Whether it flags every row or none."""
        return bool(self.tp + self.fp == 0 or self.fn + self.tn == 0)

    def __getattr__(self, name: str) -> float:
        if name in Counts._fields:
            count: float = getattr(self.counts, name)
            return count
        if name in SPELLINGS:
            return float(SPELLINGS[name](self.counts))
        raise AttributeError(f"An operating point has no {name!r}. Its measures are: {', '.join(SPELLINGS)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Counts._fields, *SPELLINGS]


INFEASIBLE = OperatingPoint(None, Counts(nan, nan, nan, nan), nan)


class Curve(Ranking):
    """Labelled scores, sorted once. With one class only, the areas and the other class's rates are NaN."""

    def counts_at(self, thresholds: ArrayLike) -> Counts:
        """The counts from flagging `score >= threshold`, for each threshold. NaN or None gives NaN counts."""
        counts = self.cut(thresholds).counts
        missing = np.isnan(np.asarray(thresholds, dtype=np.float64))
        return Counts(*(np.where(missing, nan, cell) for cell in counts)) if missing.any() else counts

    def point(self, threshold: float | None, technique: TechniqueLike | None = None) -> OperatingPoint:
        """Measure a given threshold on these rows, along with the technique's objective."""
        if threshold is None or isnan(threshold):
            return INFEASIBLE
        cut = self.cut(threshold)
        objective = None if technique is None else as_technique(technique).objective
        value = float(objective.values(cut)) if objective else nan
        return OperatingPoint(float(threshold), Counts(*(cell.item() for cell in cut.counts)), value)

    def credit(self, point: OperatingPoint, technique: TechniqueLike) -> float:
        """The point's objective, less what it gained by breaking the technique's constraints on these rows.

        That is at most the best objective of a threshold that keeps them, or the worst if none does.
        """
        technique = as_technique(technique)
        objective, rules = technique.objective, technique.constraints
        if objective is None or all(rule.holds(point.counts) for rule in rules):
            return point.objective
        best = Search(self).best(objective, rules)
        cuts = self.cut([-inf, inf] if best is None else [best])
        values = [point.objective, *objective.values(cuts)]
        return float(max(values) if objective.minimizes else min(values))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return self._roc_area(self.negatives.total)

    @cached_property
    def auc50(self) -> float:
        """The area under the ROC curve up to the first 50 false positives, as a share of its maximum."""
        return self._roc_area(min(50, self.negatives.total))

    @cached_property
    def auprc(self) -> float:
        """Average precision."""
        if not self.has_both_classes:
            return nan
        return self._mean_over_positives(self._at_positives.measure(MEASURES["precision"]))

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positives.size and self.negatives.size)

    def require_both_classes(self) -> None:
        if not self.has_both_classes:
            absent = "negative" if self.positives.size else "positive"
            raise DataError(f"There is no {absent} row. Choosing a threshold takes rows of both classes.")

    @cached_property
    def _at_positives(self) -> Cuts:
        return self.cut(self.positives.scores)

    def _roc_area(self, limit: float) -> float:
        if not self.has_both_classes:
            return nan
        # A positive lifts the curve along a ramp across the negatives tied with it, and fully after them.
        start, end = self.cut(self.positives.scores, strict=True).counts.fp, self._at_positives.counts.fp
        run = np.clip(float(limit), start, end) - start
        ramp = np.divide(run * run, 2 * (end - start), out=np.zeros(run.size), where=end > start)
        return self._mean_over_positives((ramp + np.maximum(limit - end, 0)) / limit)

    def _mean_over_positives(self, shares: ArrayLike) -> float:
        return float(np.average(np.asarray(shares), weights=self.positives.weights))
