"""The comparison with today's rule, in words."""

from threshgrid.analysis.wording import interval, number, percent
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.rival import Rival


def rival_text(rival: Rival, measure: str) -> str:
    """Sentences on how today's rule does, and whether the model beats it, by how much and how surely."""
    how = "as it stands" if rival.is_flag else "with a threshold tuned in the same way"
    fares = (
        f"Today's rule ({rival.column}, {how}) reaches {measure} {number(rival.value)}: it catches "
        f"{percent(rival.recall)} of 100, at {number(10_000 * rival.false_alarms, 2)} false alarms in 10,000 "
        f"rows{'' if rival.keeps_constraints else ', and breaks the constraint'}."
    )
    value, low, high = lead = rival.lead
    gap = lead if value >= 0 else Expectation(-value, -high, -low)
    by = f"by {number(gap.value)}" + f" (95% interval {interval(gap)})" * bool(interval(gap))
    if low > 0:
        return f"{fares} The model beats it {by}."
    if high < 0:
        return f"{fares} It beats the model {by}."
    return f"{fares} The model is {'ahead' if value >= 0 else 'behind'} {by}, which may be chance."
