"""Costs and savings in words."""

from threshgrid.analysis.wording import number
from threshgrid.threshold.objectives import Money


def money_text(money: Money) -> str:
    """A sentence on what a rule's errors cost, and what it saves."""
    cost = f"In 10,000 rows its errors cost {number(money.cost)}"
    if money.saving_against_nothing is None or money.saving_against_everything is None:
        return f"{cost}."
    nothing, everything = (
        f"{number(abs(saving))} {'less' if saving >= 0 else 'more'}"
        for saving in (money.saving_against_nothing, money.saving_against_everything)
    )
    return f"{cost}: {nothing} than flagging nothing, and {everything} than flagging everything."
