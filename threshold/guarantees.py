"""Thresholds whose true error rate or share of alerts stays within a bound, with a stated confidence."""

from bisect import bisect_left, bisect_right
from fractions import Fraction
from math import inf, nextafter
from typing import Literal

import numpy as np

from threshgrid.threshold.constraints import Constraint
from threshgrid.threshold.errors import DataError
from threshgrid.threshold.inputs import effective_rows
from threshgrid.threshold.measures import MEASURES, ROUNDING, Flags
from threshgrid.threshold.objectives import MeasureObjective
from threshgrid.threshold.ranking import RankedClass
from threshgrid.threshold.techniques import Technique, Tuning

Rate = Literal["fpr", "fnr", "flagged"]


class Guarantee(Technique):
    """The Neyman-Pearson rule: with probability `confidence`, the true `rate` is at most `cap`."""

    needs_holdout = True

    def __init__(self, name: str, bound: Constraint, rate: Rate, cap: Fraction, confidence: Fraction) -> None:
        super().__init__(name, MeasureObjective(MEASURES["fpr" if rate == "fnr" else "tpr"]), (bound,))
        self.rate, self.cap, self.confidence = rate, cap, confidence

    @property
    def rows_needed(self) -> int:
        """The fewest independent rows, of those that the rate counts, on which there is a threshold."""
        return int(np.ceil(np.log(self._risk) / np.log1p(-float(self.cap))))

    def choose(self, tuning: Tuning) -> float | None:
        positives, negatives = tuning.ranking.positives, tuning.ranking.negatives
        counted = {"fpr": [negatives], "fnr": [positives], "flagged": [positives, negatives]}[self.rate]
        if any(rows.weights is not None for rows in counted):
            raise DataError(
                f"{self.name!r} holds only for rows of equal weight within a class. "
                f"Leave the weights out, or use a plain constraint, as in '... if {self.constraints[0]}'."
            )
        if counted[0].row_weight != counted[-1].row_weight:
            return self._bound_each_class(tuning, counted)
        scores = np.sort(np.concatenate([rows.scores for rows in counted]))
        independent = int(_independent_rows(tuning, np.logical_or.reduce([rows.member for rows in counted])))
        errors = self._errors_allowed(independent) * scores.size // independent
        if errors < 0:
            return None
        return float(scores[errors]) if self.rate == "fnr" else nextafter(scores[-1 - errors], inf)

    @property
    def _risk(self) -> float:
        return float(1 - self.confidence) * (1 + ROUNDING)

    def _errors_allowed(self, rows: int) -> int:
        """The largest `e` with `P[Binomial(rows, cap) <= e] <= 1 - confidence`, or -1."""
        from scipy.special import bdtr  # here, so that the package needs numpy alone to import

        cap = float(self.cap)
        return bisect_right(range(rows), self._risk, key=lambda errors: bdtr(errors, rows, cap)) - 1

    def _bound_each_class(self, tuning: Tuning, classes: list[RankedClass]) -> float | None:
        """The threshold that caps alerts at another class mix than the rows', or None.

        It bounds each class's rate by Clopper and Pearson, at half the risk.
        """
        from scipy.special import betaincinv

        sizes = [_independent_rows(tuning, rows.member) for rows in classes]

        def is_safe(score: float) -> bool:
            alerts = 0.0
            for rows, size in zip(classes, sizes, strict=True):
                above = size * (1 - rows.scores.searchsorted(score, "right") / rows.size)
                highest = betaincinv(above + 1, size - above, 1 - self._risk / 2) if above < size else 1
                alerts += rows.total * highest
            return bool(alerts <= self.cap * tuning.ranking.total)

        scores = np.unique(np.concatenate([rows.scores for rows in classes]))
        lowest = bisect_left(scores, True, key=is_safe)
        return nextafter(scores[lowest], inf) if lowest < scores.size else None


def _independent_rows(tuning: Tuning, member: Flags) -> float:
    """How many independent rows a class is worth.

    The rows of one group may be all alike, and are then worth a single row.
    """
    if tuning.groups is None:
        return int(member.sum())
    return effective_rows(np.bincount(tuning.groups[member]))
