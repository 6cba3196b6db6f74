"""The column that says when a row happened: finding it, and reading it as new rows will be read."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from threshgrid.tasks.data.columns import Reading, read_column
from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.identifiers import UNIFORM, are_whole, is_even, names_time
from threshgrid.tasks.data.labels import UNLABELLED
from threshgrid.tasks.data.schema import DAY, Feature, Kind, Timeline
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import period_starts
from threshgrid.tasks.screening.findings import ClockEvidence
from threshgrid.tasks.screening.leaks import separation
from threshgrid.tasks.screening.moments import (
    QUIET,
    YEAR,
    Moments,
    arrivals_of,
    quiet_rows,
    read_moments,
    waiting_rows,
)
from threshgrid.tasks.screening.trial import Trial
from threshgrid.tasks.words import setting

MIN_TIMES = 4  # with fewer, a column is presumed to be a clock only if the file is sorted by it
MAX_YEARS = 5  # unsorted dates that span more, or start before 2000, may well be births
MAX_SORTED_YEARS = 25
MANY_TIMES = 120  # more than ages or percentages have
RISK_FACTOR = 0.6  # an AUC
MAX_TRIALS = 3
CHANCE = 0.01  # of admitting a feature of time that says nothing

DIGITS = 12  # of the ticks in the largest plain number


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
    noisy = [one.column for one in dataset.schema.features if one.is_sparse]
    for one in (one for one in usable if not presumed or _presumed(one) or _is_recent(one)):
        if len(rivals) < MAX_TRIALS and not any(map(one.tells_time_of, rivals)):
            rivals.append(one)
    for one in rivals if needs_proof or len(rivals) > 1 or not presumed else ():
        # Few of the young may be positive for good reason, and so may the new accounts of a dated file.
        may_be_late = one is rivals[0] if presumed else one.is_sorted or one.days is None
        if may_be_late and quiet_rows(one, dataset.labels, groups, QUIET * bool(presumed)).any():
            return FoundClock(one, "late_labels")
        is_dated = one.times != UNDATED
        proxies = [other.column for other in possible if other.tells_time_of(one)]
        if Trial(dataset, is_dated, [*proxies, *noisy], groups).drifts(one.times):
            return FoundClock(one, "drift")
        if not one.is_id and Trial(dataset, is_dated, noisy, groups).comes_in_waves(one.times):
            return FoundClock(one, "waves")
    return next(iter(presumed), None)


def useful_features(
    dataset: Dataset, columns: Collection[str], clock: FoundClock, training: Flags
) -> list[str]:
    """The features of the time `columns` that models keep, going by the labels of `training` rows alone.

    A weekday, hour or month is kept if the risk varies with it, or if no row is for training alone. New rows
    lie beyond all that a model saw of the time itself, so it is kept only if it may be a measurement instead.
    """

    def is_useful(feature: Feature, values: Floats) -> bool:
        if feature.is_interval:
            return False
        if feature.is_whole_column:
            is_doubtful = clock.evidence == "drift" and not _presumed(clock.moments)
            return is_doubtful and feature.column == clock.moments.column
        if feature.name == f"{feature.column} (month)" and clock.moments.span < 1.8:
            return False  # it has not come round twice, so it only tells the time
        kinds = pd.factorize(values[training], use_na_sentinel=False)[0]
        return not training.any() or _risk_differs(kinds, dataset.labels[training])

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
    low, high = moments.known.min(), moments.known.max()
    if names_time(moments.column) and moments.distinct >= MIN_TIMES and low > 12:
        return True  # a month, a day of the month and a week of the year start lower, and come round again
    # Days are counted from the file's start, or from long before it.
    if moments.distinct <= MANY_TIMES or not (0 <= low <= 1 or high < 1.25 * low):
        return False
    is_counted = are_whole(moments.known) and is_even(moments.known, UNIFORM)
    return is_counted and separation(moments.values, dataset.labels) < RISK_FACTOR


def _is_recent(moments: Moments) -> bool:
    """Whether it holds dates from this century that do not run on into the future."""
    tomorrow = 1970 + (date.today() - date(1969, 12, 31)).days / YEAR
    return moments.is_date and moments.years[0] >= 2000 and moments.years[1] <= tomorrow


def _presumed(moments: Moments) -> ClockEvidence | None:
    """Why the column is taken for a clock with no trial, if it is."""
    if moments.is_sorted and moments.span <= MAX_SORTED_YEARS:
        return "order"
    if moments.distinct >= MIN_TIMES and moments.span <= MAX_YEARS and _is_recent(moments):
        return "dates"
    is_calendar = moments.distinct >= MIN_TIMES and (moments.is_date or moments.span <= MAX_YEARS)
    return "name" if names_time(moments.column) and (moments.is_sorted or is_calendar) else None


def with_timeline(dataset: Dataset, clock: Moments, settings: DataSettings) -> tuple[Dataset, Flags]:
    """The data set with its times and their delay, and which of the file's rows still wait for a label."""
    source, stated = dataset.source, settings.delay
    assert source is not None
    stated.check_unit(clock.column, is_date=clock.is_date, has_days=clock.days is not None)
    dataset = replace(dataset, times=clock.times)
    if timeline := _timeline(dataset, clock):
        timeline = timeline.model_copy(update={"delay": (lag := timeline.lag_of(stated))})
        schema = dataset.schema.model_copy(update={"timeline": timeline})
        dataset = replace(dataset, schema=schema, ticks=np.unique(clock.known) * timeline.ticks)
    if not stated.amount:
        return dataset, np.zeros(len(source), dtype=bool)
    if timeline:
        times = file_times(dataset)
    else:
        times, lag = np.full(len(source), np.nan), stated.days if stated.unit else stated.amount
        times[dataset.positions] = clock.days if stated.unit else clock.values
    is_waiting = waiting_rows(times, lag)
    if len(np.unique(dataset.labels[~is_waiting[dataset.positions]])) < 2:
        raise InputError(f"A `label_delay` of {stated} leaves too few rows. Use a shorter one.")
    if not settings.skip_unlabelled:
        is_unlabelled = np.asarray(source.text(dataset.schema.label).is_null())
        remedy = f"It is older than the `label_delay`. Fill it in, or set {setting('skip_unlabelled', True)}."
        source.refuse(dataset.schema.label, is_unlabelled & ~is_waiting, UNLABELLED, remedy)
    return replace(dataset, arrivals=arrivals_of(times[dataset.positions], lag)), is_waiting


def with_daily_keys(dataset: Dataset, keys: Sequence[str], settings: DataSettings) -> Dataset:
    """The data set with the days and entities that daily rules count by."""
    if not keys:
        return dataset
    if not (dataset.schema.timeline and dataset.schema.timeline.has_days):
        raise InputError("`top_per_day` needs to know each row's date. Name that column with --time.")
    if settings.weight or settings.prevalence or settings.skip_unlabelled:
        raise InputError(
            "`top_per_day` needs every row of a day, so it takes no `weight`, `prevalence` or "
            "`skip_unlabelled`. Use a budget such as `recall if flagged <= 0.01` instead."
        )
    if settings.baseline and len(keys) > 1:
        raise InputError("A `baseline` flags rows, so it cannot be compared with `top_per_day` by an entity.")
    rows = file_rows(dataset)
    found = {key: rows.keys(key, np.zeros(len(rows.table), dtype=bool))[dataset.positions] for key in keys}
    return replace(dataset, extras=dataset.extras.assign(**found))


def file_rows(dataset: Dataset) -> NewRows:
    """All rows of the file, to be read just as a saved model will read new ones."""
    assert dataset.source is not None
    return NewRows(dataset.schema, dataset.source)


def file_times(dataset: Dataset) -> Floats:
    """The time of every row of the file. One that is left out may have none that can be read."""
    rows = file_rows(dataset)
    return rows.times(np.zeros(len(rows.table), dtype=bool))


def _timeline(dataset: Dataset, clock: Moments) -> Timeline | None:
    """None for a clock that is no column of dates or numbers, such as an id or a quarter."""
    source = dataset.source
    kind: Kind = "date" if clock.is_date else "numeric"
    assert source is not None
    column = next((one for one in dataset.schema.columns if one.name == source.find(clock.column)), None)
    with suppress(InputError):
        if column is None and not clock.is_id:
            reading = read_column(source, source.find(clock.column), kind, True)
            column = reading.column if isinstance(reading, Reading) else None
    if column is None or column.kind != kind:
        return None
    column = column.model_copy(update={"parts": ("days",) * clock.is_date, "since": ()})
    if clock.is_date or clock.units_a_day:
        return Timeline(column=column, ticks=DAY / (clock.units_a_day or 1), has_days=True)
    if clock.days is not None:  # years or months, of which no window or delay is a plain multiple
        return None
    ticks = 10 ** (DIGITS - np.ceil(np.log10(np.abs(clock.known).max())))
    return Timeline(column=column, ticks=ticks, has_days=False)
