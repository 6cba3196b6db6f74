"""The column that says when a row happened, and what models may learn from it."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.identifiers import are_whole, is_even
from threshgrid.tasks.data.names import names_time
from threshgrid.tasks.data.schema import Feature
from threshgrid.tasks.fitting.periods import period_starts
from threshgrid.tasks.screening.delay import quiet_rows
from threshgrid.tasks.screening.findings import ClockEvidence
from threshgrid.tasks.screening.leaks import separation
from threshgrid.tasks.screening.moments import Moments, read_moments
from threshgrid.tasks.screening.trial import Trial

MIN_TIMES = 4  # with fewer, a column is presumed to be a clock only if the file is sorted by it
MAX_YEARS = 10  # unsorted dates that span more, or start before 2000, are likelier births than events
MAX_SORTED_YEARS = 25
MANY_TIMES = 120  # more than ages or percentages have
NO_RISK_FACTOR = 0.6  # an AUC
MAX_TRIALS = 3
CHANCE = 0.01  # of admitting a feature of time that says nothing


class FoundClock(NamedTuple):
    moments: Moments
    evidence: ClockEvidence


def possible_clocks(dataset: Dataset, excluded: Collection[str]) -> list[Moments]:
    """The columns that could be the clock, the likeliest first."""
    found = (
        one for one in read_moments(dataset) if one.column not in excluded and _may_be_clock(one, dataset)
    )
    return sorted(
        found, key=lambda one: (not _presumed(one), not one.is_sorted, not names_time(one.column), one.span)
    )


def find_clock(
    dataset: Dataset, possible: Sequence[Moments], groups: Codes | None, *, needs_proof: bool
) -> FoundClock | None:
    """The first likely column along which the rows change, or else one that is presumed to be a clock.

    Without `needs_proof`, a lone presumed column gets no trial.
    """
    usable = [one for one in possible if period_starts(one.times, dataset.labels, folds=1)]
    presumed = [FoundClock(one, evidence) for one in usable if (evidence := _presumed(one))]
    rivals: list[Moments] = []
    for one in [found.moments for found in presumed] or usable:
        if len(rivals) < MAX_TRIALS and not any(map(one.tells_time_of, rivals)):
            rivals.append(one)
    for one in rivals if needs_proof or len(rivals) > 1 or not presumed else ():
        # The young may have no positives for good reason, and so may the new accounts of a dated file.
        may_be_late = one is rivals[0] if presumed else one.is_sorted or one.days is None
        if may_be_late and quiet_rows(one, dataset.labels, groups).any():
            return FoundClock(one, "late_labels")
        proxies = [other.column for other in possible if other.tells_time_of(one)]
        if Trial(dataset, one.times != UNDATED, proxies, groups).drifts(one.times):
            return FoundClock(one, "drift")
    return next(iter(presumed), None)


def useful_features(
    dataset: Dataset, columns: Collection[str], clock: FoundClock, training: Flags
) -> list[str]:
    """The features of the time `columns` with which the risk varies, by the labels of `training` rows alone.

    With no such rows, every weekday, hour and month is kept. A column that is surely the time is never kept
    whole, since new rows lie beyond all that a model saw of it.
    """

    def is_useful(feature: Feature, values: Floats) -> bool:
        if feature.is_whole_column and clock.evidence in ("stated", "name"):
            return False
        if feature.name == f"{feature.column} (month)" and clock.moments.span < 1.8:
            return False  # it has not come round twice, so it only tells the time
        if not training.any():
            return not feature.is_whole_column
        ranks = pd.Series(values[training]).rank(pct=True, na_option="top")
        kinds = pd.factorize(ranks > 0.5 if feature.is_whole_column else ranks)[0]
        return _risk_differs(kinds, dataset.labels[training])

    return [one.name for one, values in dataset.columns() if one.column in columns and is_useful(one, values)]


def _risk_differs(kinds: Codes, labels: Flags) -> bool:
    """Pearson's test of whether the kinds of row have different shares of positives."""
    rows, share = np.bincount(kinds), labels.mean()
    if len(rows) < 2 or share in (0, 1):
        return False
    squares = (np.bincount(kinds, labels) - share * rows) ** 2 / (rows * share * (1 - share))
    return bool(chdtrc(len(rows) - 1, squares.sum()) < CHANCE)


def _may_be_clock(moments: Moments, dataset: Dataset) -> bool:
    """Whether it is a date, an id, or a number that is spread as a time would be."""
    if moments.distinct < 2:
        return False
    if moments.days is not None or moments.is_id or _presumed(moments):
        return True
    if moments.is_sorted:
        return moments.distinct >= MIN_TIMES and is_even(moments.known)
    if names_time(moments.column) and moments.distinct >= MIN_TIMES and moments.known.min() > 12:
        return True  # a month, a day of the month and a week of the year start lower, and come round again
    is_counted = moments.distinct > MANY_TIMES and are_whole(moments.known) and is_even(moments.known, 0.4)
    return is_counted and separation(moments.values, dataset.labels) < NO_RISK_FACTOR


def _presumed(moments: Moments) -> ClockEvidence | None:
    """Why the column is taken for a clock with no trial, if it is."""
    first, last = moments.years
    if moments.is_sorted:
        if moments.span <= MAX_SORTED_YEARS:
            return "order"
    elif moments.distinct < MIN_TIMES:
        return None
    elif moments.is_date and moments.span <= MAX_YEARS and first >= 2000 and last <= date.today().year + 1:
        return "dates"
    return "name" if names_time(moments.column) and (moments.is_sorted or moments.days is not None) else None
