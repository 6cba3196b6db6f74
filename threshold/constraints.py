"""Inequalities that a threshold must meet, such as `tpr >= tnr` or `fpr <= 0.01`."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from threshgrid.threshold.measures import ROUNDING, Counts, Flags, Floats, Measure, Quotient
from threshgrid.threshold.ranking import Cuts

Side = Measure | Fraction


@dataclass(frozen=True)
class Constraint:
    """`greater >= lesser`, or `greater > lesser` when strict, whichever way round `text` has it."""

    text: str
    greater: Side
    lesser: Side
    strict: bool

    def __str__(self) -> str:
        return self.text

    @property
    def is_alert_budget(self) -> bool:
        return isinstance(self.lesser, Measure) and self.lesser.name == "flagged"

    @property
    def cap_on_alerts(self) -> float:
        """The bound of `flagged <= x` or `fpr <= x`, and 0 for any other constraint."""
        is_cap = isinstance(self.lesser, Measure) and self.lesser.name in ("flagged", "fpr")
        return float(self.greater) if is_cap and isinstance(self.greater, Fraction) else 0.0

    def holds(self, counts: Counts) -> Flags:
        """Where the inequality holds: exactly for integer counts, and never for NaN."""
        return self._decide(self._gap(lambda measure: measure(counts)), counts)

    def margin(self, counts: Counts) -> Floats:
        """By how much the inequality holds: at least 0 where it does."""
        gap = self._gap(lambda measure: measure(counts))
        return np.where(self._decide(gap, counts), np.maximum(gap, 0), gap)

    def holds_at(self, cuts: Cuts) -> Flags:
        return self._decide(self._gap(cuts.measure), cuts.counts)

    def may_hold_within(self, corners: Cuts) -> Flags:
        """Whether it can hold anywhere in each box of counts, given by its corners along axis 0."""
        highest = _value(self.greater, lambda measure: corners.measure(measure).max(axis=0))
        lowest = _value(self.lesser, lambda measure: corners.measure(measure).min(axis=0))
        return np.asarray(highest - lowest >= -2 * ROUNDING)

    def _gap(self, evaluate: Callable[[Measure], Floats]) -> Floats:
        return np.asarray(_value(self.greater, evaluate) - _value(self.lesser, evaluate))

    def _decide(self, gap: Floats, counts: Counts) -> Flags:
        holds = np.asarray(gap > ROUNDING)
        close = np.abs(gap) <= ROUNDING
        if close.any():
            holds[close] = self._holds_exactly(counts.take(close)) if counts.are_integers else not self.strict
        return holds

    def _holds_exactly(self, counts: Counts) -> Flags:
        (a, b), (c, d) = _signed_square(self.greater, counts), _signed_square(self.lesser, counts)
        return np.asarray(a * d > c * b if self.strict else a * d >= c * b)


def _value(side: Side, evaluate: Callable[[Measure], Floats]) -> Floats | float:
    return evaluate(side) if isinstance(side, Measure) else float(side)


def _signed_square(side: Side, counts: Counts) -> Quotient:
    if isinstance(side, Measure):
        return side.signed_square(counts)
    return side.numerator * abs(side.numerator), side.denominator**2
