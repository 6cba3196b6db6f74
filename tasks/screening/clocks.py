"""The column that says when a row happened, if there is one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from threshgrid.tasks.data import names
from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags
from threshgrid.tasks.data.design import time_ranks
from threshgrid.tasks.data.identifiers import are_whole
from threshgrid.tasks.fitting.periods import period_starts
from threshgrid.tasks.screening.findings import ClockEvidence
from threshgrid.tasks.screening.moments import Moments, read_moments
from threshgrid.tasks.screening.trial import Trial

MIN_TIMES = 4  # with fewer, a column is a clock only if the file is sorted by it
MAX_YEARS = 25  # a date that spans more is likelier a birth than an event
MAX_TRIALS = 3
MIN_MISSING_POSITIVES = 6  # in the newest rows, before labels are taken to be late
MAX_LATE_SHARE = 1 / 3  # of the rows


@dataclass(frozen=True, eq=False)
class FoundClock:
    column: str
    evidence: ClockEvidence
    times: Codes
    late: Flags  # the newest rows, whose positives are not all known yet
    proxies: list[str]  # the column itself, and any other that tells the same time


class Clocks:
    """The columns of a data set that could be its clock."""

    def __init__(self, dataset: Dataset, excluded: set[str]) -> None:
        self._dataset = dataset
        likely = (one for one in read_moments(dataset) if one.column not in excluded and _may_be_clock(one))
        self._candidates = sorted(likely, key=lambda one: (not one.is_sorted, not one.is_date, -one.distinct))

    def evident(self) -> FoundClock | None:
        """The clock that shows by its name or its order and gives at least one fold, if there is one."""
        for moments in self._candidates:
            if (evidence := _evidence(moments)) and (found := self._found(moments, evidence)):
                return found
        return None

    def measured(self, groups: Codes | None) -> FoundClock | None:
        """A clock that the file cannot vouch for, but along which ordinary folds would promise too much."""
        tried: set[str] = set()
        for moments in self._candidates[:MAX_TRIALS]:
            if moments.column in tried or not (found := self._found(moments, "drift")):
                continue
            is_counter = moments.column in self._dataset.schema.ids
            if (
                found.late.any()
                and (is_counter or _looks_like_time(moments))
                and not _describes_subject(moments.column)
            ):
                return self._found(moments, "late_labels")
            if Trial(self._dataset, found.times).drifts(found.proxies, groups):
                return found
            tried |= set(found.proxies)
        return None

    def _found(self, moments: Moments, evidence: ClockEvidence) -> FoundClock | None:
        times, labels = time_ranks(moments.values), self._dataset.labels
        late = late_rows(times, labels)
        if period_starts(times[~late], labels[~late], folds=1) is None:
            return None
        order = pd.Series(moments.values[:: len(times) // 10_000 + 1])
        proxies = [
            other.column
            for other in self._candidates
            if abs(order.corr(pd.Series(other.values[:: len(times) // 10_000 + 1]), method="spearman")) >= 0.8
        ]
        return FoundClock(moments.column, evidence, times, late, proxies)


def _may_be_clock(moments: Moments) -> bool:
    name = moments.column
    if moments.distinct < 2 or names.names_a_birth(name):
        return False
    if moments.is_sorted:
        counts = moments.distinct >= MIN_TIMES and moments.is_even and are_whole(moments.known)
        return _looks_like_time(moments) or (counts and not names.names_a_trait(name))
    if moments.distinct < MIN_TIMES or _describes_subject(name):
        return False
    if moments.years is not None and _looks_like_time(moments):
        return moments.years <= MAX_YEARS or names.names_an_event(name)
    # A month, a day of the month or a week of the year comes round again.
    is_cycle = moments.known.max() <= 53 and {"year", "yr", "fy"}.isdisjoint(names.words(name))
    return names.names_an_event(name) and names.names_time(name) and not is_cycle


def _looks_like_time(moments: Moments) -> bool:
    return (
        moments.is_date
        or names.names_time(moments.column)
        or (moments.years is not None and moments.is_calendar)
    )


def _describes_subject(name: str) -> bool:
    return names.names_a_trait(name) or names.names_a_subjects_date(name)


def _evidence(moments: Moments) -> ClockEvidence | None:
    name = moments.column
    is_coarse = moments.distinct < MIN_TIMES
    if _describes_subject(name) or (is_coarse and not (moments.is_sorted and moments.is_balanced)):
        return None
    is_recent = moments.years is not None and moments.years <= MAX_YEARS
    is_calendar = moments.is_date or (is_recent and names.names_time(name))
    if names.names_an_event(name) and (
        is_calendar or names.names_a_date(name) or (moments.is_sorted and names.names_time(name))
    ):
        return "name"
    return "order" if is_calendar and moments.is_sorted and is_recent else None


def late_rows(times: Codes, labels: Flags) -> Flags:
    """The newest rows, if they end with a longer wait for a positive than any before it.

    Labels come in gradually, so the rows start where the share of positives is likeliest to have fallen.
    """
    dated = times != UNDATED
    rows, positives = np.bincount(times[dated]).cumsum(), np.bincount(times[dated], labels[dated]).cumsum()
    with_positives = np.flatnonzero(np.diff(positives, prepend=0))
    none = np.zeros(len(times), dtype=bool)
    if len(with_positives) < 2:
        return none
    last = with_positives[-1]
    wait = rows[-1] - rows[last]
    earlier_waits = rows[with_positives[1:] - 1] - rows[with_positives[:-1]]
    missing = wait * positives[-1] / rows[last]
    if wait <= earlier_waits.max() or missing < MIN_MISSING_POSITIVES or wait > MAX_LATE_SHARE * rows[-1]:
        return none
    ends = np.flatnonzero(rows[: last + 1] >= max(rows[-1] - 3 * wait, (1 - MAX_LATE_SHARE) * rows[-1]))
    before, after = (positives[ends], rows[ends]), (positives[-1] - positives[ends], rows[-1] - rows[ends])
    likelihood = sum(xlogy(found, found / among) for found, among in (before, after))
    end = ends[np.argmax(likelihood)]
    # A share that had been falling all along is a trend, and its last rows are as real as any.
    middle = min(rows.searchsorted(rows[end] / 2), end - 1)
    older, newer = (
        positives[middle] / rows[middle],
        (positives[end] - positives[middle]) / (rows[end] - rows[middle]),
    )
    return np.asarray(times > end) if newer >= older / 2 else none
