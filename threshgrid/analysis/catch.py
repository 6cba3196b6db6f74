"""What a rule does in 10,000 rows. Caught positives and false alarms are always counted this way."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from threshgrid.analysis.wording import count, interval, percent
from threshgrid.tasks.tables.promise import Expectation, Promise
from threshgrid.threshold import parse
from threshgrid.threshold.daily import TopPerDay

ROWS = 10_000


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

    @classmethod
    def promised(cls, promise: Promise, technique: str) -> Self:
        return cls.of(promise.prevalence, promise.measures["tpr"], promise.measures["fpr"], technique)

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
