"""What a rule catches, costs and saves in 10,000 rows."""

from collections.abc import Iterable
from math import nan
from typing import Literal, NamedTuple, Self

from threshgrid.analysis.wording import count, interval, number, percent, with_ends
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.threshold import parse
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.objectives import Money

ROWS = 10_000

Flagged = Literal["nothing", "everything"]


class Catch(NamedTuple):
    """How many of 10,000 rows are positives, how many of those are caught, and how many false alarms come."""

    positives: float
    caught: Expectation
    false_alarms: Expectation
    daily: TopPerDay | None = None  # under which these count the cases of a day instead
    rows: float = ROWS

    @classmethod
    def of(
        cls, prevalence: float, recall: Expectation, false_alarm_rate: Expectation, technique: str
    ) -> Self:
        daily, rows = rule if isinstance(rule := parse(technique), TopPerDay) else None, float(ROWS)
        if daily:
            rows = daily.count / max(
                prevalence * recall.value + (1 - prevalence) * false_alarm_rate.value, 1e-9
            )
        positives = rows * prevalence
        caught = Expectation(*(positives * rate for rate in recall))
        false_alarms = Expectation(*((rows - positives) * rate for rate in false_alarm_rate))
        return cls(positives, caught, false_alarms, daily, rows)

    @property
    def recall(self) -> str:
        """The share of the positives that is caught, such as "84%"."""
        return f"{percent(self.caught.value / self.positives)}%"

    @property
    def counted(self) -> str:
        """What is counted, as a heading."""
        return "Cases" if self.daily and self.daily.by else "Rows"

    @property
    def scope(self) -> str:
        """Where the counts apply, and how many positives are there."""
        if not self.daily:
            return f"In {ROWS:,} new rows, with {count(self.positives)} positives"
        positives = "positive cases" if self.daily.by else "positives"
        return f"On a usual day, with {count(self.positives)} {positives}"

    @property
    def cells(self) -> tuple[str, str]:
        """The caught positives and the false alarms, for a table that `counts_key` explains."""
        unit = " a day" * bool(self.daily)
        return count(self.caught.value) + unit, count(self.false_alarms.value) + unit

    def describe(self) -> str:
        """Sentences with all three counts."""
        caught, false_alarms = (
            count(one.value) + f" ({interval(one, count)})" * bool(interval(one))
            for one in (self.caught, self.false_alarms)
        )
        key = " Brackets give the 95% interval: the range in which the true figure very likely lies."
        return (
            f"{self.scope}, the model catches {caught} of them, and raises {false_alarms} false alarms."
            + key * bool(interval(self.caught))
        )


def counts_key(techniques: Iterable[str]) -> str:
    """A sentence on what a table's `cells` count, under those techniques."""
    daily = ", unless they are for a day" * any(isinstance(parse(name), TopPerDay) for name in techniques)
    return f"Caught and false alarms are in {ROWS:,} new rows{daily}."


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
    return f"loses {with_ends(saved.negated)}"
