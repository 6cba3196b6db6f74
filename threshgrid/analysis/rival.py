"""The comparison with today's rule, in words."""

from threshgrid.analysis.catch import Catch
from threshgrid.analysis.wording import count, number, with_ends
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.rival import Rival


def rival_text(rival: Rival, measure: str, model: Catch) -> str:
    """Sentences on how today's rule does, and whether the model beats it, by how much and how surely."""
    how = "as it stands" if rival.is_flag else "with a threshold tuned in the same way"
    fares = (
        f"Today's rule ({rival.column}, {how}) reaches {measure} {number(rival.value)}: in "
        f"{model.rows:,.0f} rows it catches {count(rival.recall * model.positives)} and raises "
        f"{count(model.rows * rival.false_alarms)} false alarms"
        f"{'' if rival.keeps_constraints else ', and it breaks the constraint'}."
    )
    value, low, high = lead = rival.lead
    by = f"by {with_ends(lead if value >= 0 else Expectation(-value, -high, -low))}"
    if low > 0:
        return f"{fares} The model beats it {by}."
    if high < 0:
        return f"{fares} It beats the model {by}."
    return f"{fares} The model is {'ahead' if value >= 0 else 'behind'} {by}, which may be chance."
