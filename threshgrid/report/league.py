"""The page's small table of the leading arms, each with a bar for its difference from the best."""

from math import isfinite
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.analysis.ranked import RankedArm
from threshgrid.analysis.verdict import Conclusion

MAX_ROWS = 6


class Span(NamedTuple):
    """Three places along a bar, in percent of its width. None stands for a value that is not known."""

    low: float | None
    middle: float | None
    high: float | None


class League(NamedTuple):
    constrained: bool  # whether the technique has a constraint
    band: Span  # the margin on either side of no difference
    rows: list[tuple[RankedArm, Span]]


def league(conclusion: Conclusion) -> League:
    """The leading arms, and where their differences from the best fall along a bar."""
    arms = [arm for arm in conclusion.ranked[:MAX_ROWS] if arm.folds]
    band = -conclusion.best.margin, 0.0, conclusion.best.margin
    differences = [(arm.difference_low, arm.difference, arm.difference_high) for arm in arms]
    ends = [*band, *(value for values in differences for value in values if isfinite(value))]
    low, width = min(ends), (max(ends) - min(ends)) or 1

    def span(values: tuple[float, float, float]) -> Span:
        return Span(
            *(round(3 + 94 * (value - low) / width, 1) if isfinite(value) else None for value in values)
        )

    is_constrained = bool(threshold.parse(conclusion.technique).constraints)
    return League(is_constrained, span(band), list(zip(arms, map(span, differences), strict=True)))
