"""What a rule does in 10,000 rows. Caught positives and false alarms are always counted this way."""

from typing import NamedTuple, Self

from threshgrid.analysis.wording import count, interval, percent
from threshgrid.tasks.tables.promise import Expectation, Promise

ROWS = 10_000


class Catch(NamedTuple):
    """How many of 10,000 rows are positives, how many of those are caught, and how many false alarms come."""

    positives: float
    caught: Expectation
    false_alarms: Expectation

    @classmethod
    def of(cls, prevalence: float, recall: Expectation, false_alarm_rate: Expectation) -> Self:
        positives = ROWS * prevalence
        caught = Expectation(*(positives * rate for rate in recall))
        return cls(positives, caught, Expectation(*((ROWS - positives) * rate for rate in false_alarm_rate)))

    @classmethod
    def promised(cls, promise: Promise) -> Self:
        return cls.of(promise.prevalence, promise.measures["tpr"], promise.measures["fpr"])

    @property
    def recall(self) -> str:
        """The share of the positives that is caught, such as "84%"."""
        return f"{percent(self.caught.value / self.positives)}%"

    def describe(self) -> str:
        """Sentences with all three counts."""
        caught, false_alarms = (
            count(one.value) + f" ({interval(one, count)})" * bool(interval(one))
            for one in (self.caught, self.false_alarms)
        )
        key = " Brackets give the 95% interval: the range in which the true figure very likely lies."
        return (
            f"In {ROWS:,} new rows, expect {count(self.positives)} positives. The model catches {caught} of "
            f"them, and raises {false_alarms} false alarms.{key * bool(interval(self.caught))}"
        )
