"""One claim tested on one measure: its outcome, and the figures that decided it."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from threshgrid.analysis.grid import UndersamplingGrid, mean
from threshgrid.analysis.wording import measure_title, p_text, signed, with_ends
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.statistics import ALPHA, Floats, Means, holm
from threshgrid.tasks.tables.yardstick import within_range
from threshgrid.tasks.words import amount

STRONG = 0.5  # a rank correlation

CheckOutcome = Literal["holds", "fails", "unclear"]


class Check(NamedTuple):
    """One claim, tested on one measure."""

    measure: str
    outcome: CheckOutcome
    evidence: str


def loss_check(grid: UndersamplingGrid, measure: str, changes: dict[str, Means]) -> Check:
    """Checks that the lowest ratio is behind no sampling. `changes` holds the differences by `tune_on`."""
    change = changes[grid.trusted]
    outcome, reason = falls_behind(change, 0, change.p_value[0], grid.study.margin, is_adjusted=False)
    evidence = f"{grid.ratios[0]} minus no sampling is {difference_text(change, 0, measure)}. {reason}"
    if "fitted" in changes:
        before = changes["fitted"].mean[0]
        evidence += f" With thresholds tuned on the sample it is {before:+.3f}"
        lost = before < -grid.study.margin
        evidence += f", so {max(0, change.mean[0] / before):.0%} of that loss remains." if lost else "."
    return Check(measure_title(measure), outcome, evidence)


def falls_behind(
    gaps: Means, index: int, p: float, margin: float, *, is_adjusted: bool = True
) -> tuple[CheckOutcome, str]:
    """Whether that difference shows a loss, and a sentence on what decided it."""
    if gaps.low[index] >= -margin:
        return "fails", f"Even at the low end of that interval, the loss is at most the margin of {margin:g}."
    if p < ALPHA and gaps.mean[index] < 0:
        return "holds", f"That is a clear loss {_test(p, is_adjusted)}."
    return (
        "unclear",
        f"That is no clear loss {_test(p, is_adjusted)}, nor does it rule out one above {margin:g}.",
    )


def _test(p: float, is_adjusted: bool = True) -> str:
    """In brackets, the p-value and the side of the level that it is on."""
    if np.isnan(p):
        return "(there are too few independent folds for a test)"
    adjusted = " after allowing for the other comparisons" * is_adjusted
    return f"({p_text(p)}{adjusted}, which is {'below' if p < ALPHA else 'not below'} {ALPHA})"


def lead_check(
    grid: UndersamplingGrid,
    measure: str,
    values: Floats,
    ratio: str,
    where: str = "",
    *,
    lowest: bool = False,
) -> Check:
    """Checks that `ratio` is clearly ahead of every other. It fails if any is clearly ahead of it."""
    title, place, sign = measure_title(measure) + where, grid.ratios.index(ratio), -1 if lowest else 1
    others = [name for name in grid.ratios if name != ratio]
    gaps = grid.over_classifiers(values[:, [place]] - np.delete(values, place, axis=1))
    if np.isnan(gaps.mean).all():
        return Check(title, "unclear", "No classifier has finished the same fold at two ratios.")
    p_values, ahead = holm(gaps.p_value), sign * gaps.mean
    is_won, is_lost = (p_values < ALPHA) & (ahead > 0), (p_values < ALPHA) & (ahead < 0)
    outcome: CheckOutcome = "holds" if is_won.all() else "fails" if is_lost.any() else "unclear"
    deciding = np.flatnonzero({"holds": is_won, "fails": is_lost, "unclear": ~is_won}[outcome])
    rival = int(deciding[np.nan_to_num(ahead[deciding], nan=np.inf).argmin()])
    reason = {
        "holds": "Even this closest difference is clear",
        "fails": "That is clearly the wrong way round",
        "unclear": "That difference is not clear",
    }[outcome]
    # Each classifier against its other ratios, on the folds that they share.
    own_leads = sign * mean(values[:, [place]] - np.delete(values, place, axis=1))
    compared = own_leads[np.isfinite(own_leads).any(axis=1)]
    wins = (np.nan_to_num(compared) >= 0).all(axis=1).sum()
    evidence = (
        f"{'Lowest' if lowest else 'Highest'} at {ratio} for {wins} of "
        f"{amount(len(compared), 'classifier')}. "
        f"{ratio.capitalize()} minus {others[rival]} is {difference_text(gaps, rival, measure)}. "
        f"{reason} {_test(p_values[rival])}."
    )
    return Check(title, outcome, evidence)


def correlation_check(title: str, rho: float, scope: str) -> Check:
    """Checks that a rank correlation is strong. `scope` says what it is taken over."""
    if np.isnan(rho):
        return Check(title, "unclear", "The values do not vary enough to be ranked.")
    outcome: CheckOutcome = "holds" if rho >= STRONG else "fails" if rho <= 0 else "unclear"
    reason = {"holds": f"{STRONG} or more", "fails": "0 or less", "unclear": f"above 0 but below {STRONG}"}
    return Check(title, outcome, f"The rank correlation is {rho:+.3f} {scope}. That is {reason[outcome]}.")


def spearman(x: Floats, y: Floats) -> float:
    ranks = pd.DataFrame({"x": x, "y": y}).dropna().rank()
    return float(np.corrcoef(ranks["x"], ranks["y"])[0, 1]) if ranks.nunique().min() > 1 else np.nan


def difference_text(gaps: Means, index: int, measure: str) -> str:
    if np.isnan(gaps.mean[index]):
        return "not known"
    return with_ends(
        Expectation(gaps.mean[index], *within_range([gaps.low[index], gaps.high[index]], measure)), signed
    )
