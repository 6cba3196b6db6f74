"""Costs and savings in words."""

from math import nan
from typing import Literal

from threshgrid.analysis.catch import ROWS
from threshgrid.analysis.wording import number, with_ends
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.threshold.objectives import Money

Flagged = Literal["nothing", "everything"]


def saving(money: Money, cost: Expectation | None, against: Flagged) -> Expectation | None:
    """What a rule saves in 10,000 rows against flagging nothing or everything, or None if that is not known.

    `cost` is the rule's cost for one row, whose interval the saving takes over.
    """
    saved = money.saving_against_nothing if against == "nothing" else money.saving_against_everything
    if saved is None:
        return None
    value, low, high = cost or (nan, nan, nan)
    return Expectation(saved, saved - ROWS * (high - value), saved + ROWS * (value - low))


def money_text(money: Money, cost: Expectation | None = None) -> str:
    """Sentences on what a rule's errors cost, and what it saves."""
    costs = f"In {ROWS:,} rows its errors cost {number(money.cost)}."
    nothing, everything = saving(money, cost, "nothing"), saving(money, cost, "everything")
    if not (nothing and everything):
        return costs
    return (
        f"{costs} It {saves(nothing)} against flagging nothing, and {saves(everything)} against flagging "
        "everything."
    )


def saves(saved: Expectation) -> str:
    """The saving as "saves 12" or "loses 12", with its interval."""
    if saved.value >= 0:
        return f"saves {with_ends(saved)}"
    return f"loses {with_ends(Expectation(-saved.value, -saved.high, -saved.low))}"
