"""The column that says when a row happened, and the newest rows, whose labels may not have arrived."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, chdtrc, xlogy

from threshgrid.tasks.data.columns import Reading, read_column
from threshgrid.tasks.data.dataset import UNDATED, Aside, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.dates import CLOCKS, ENDLESS
from threshgrid.tasks.data.design import MAX_UNDATED, renumber, time_ranks
from threshgrid.tasks.data.encode import NewRows
from threshgrid.tasks.data.identifiers import UNIFORM, are_whole, is_even, names_time
from threshgrid.tasks.data.labels import UNLABELLED
from threshgrid.tasks.data.schema import DAY, Feature, Kind, Timeline, newest
from threshgrid.tasks.data.settings import DataSettings, Delay
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.splits import period_starts
from threshgrid.tasks.screening.findings import ClockEvidence
from threshgrid.tasks.screening.leaks import separation
from threshgrid.tasks.screening.trial import Trial
from threshgrid.tasks.words import amount, setting

YEAR = 365.25
PERIOD = re.compile(
    r"(?:[QHWM](\d\d?)\W*)?(?:FY\W*)?((?:19|20|(?<=FY))\d\d)(?:\W*[QHWM]?(\d\d?))?", re.IGNORECASE
)
UNIX_DAYS = (12_800, 25_000)  # from 2005, as ids often count from 1,000,000,000
SAME_TIME = 0.8  # a rank correlation

QUIET = 1 / 3  # of the earlier share of positives
OFF_SEASON = 1 / 8  # an earlier stretch with that share shows that the event has its lulls
LATE_CHANCE = 2e-4
MAX_QUIET_ROWS = (1 / 3, 0.8)  # as a share: along a mere counter, and along a calendar
STRETCHES = 20  # a group's rows within one of these are a single piece of evidence

MIN_TIMES = 4  # with fewer, a column is presumed to be a clock only if the file is sorted by it
MAX_ENDLESS = 0.01  # of the rows. With fewer, a date such as 9999-12-31 only stands for an unknown one
MAX_YEARS = 5  # unsorted dates that span more, or start before 2000, may well be births
MAX_SORTED_YEARS = 25
MANY_TIMES = 120  # more than ages or percentages have
RISK_FACTOR = 0.6  # an AUC
MAX_TRIALS = 3
CHANCE = 0.01  # of admitting a feature of time that says nothing

DIGITS = 12  # of the ticks in the largest plain number


@dataclass(frozen=True, eq=False)
class Moments:
    """One column, read as each row's point in time."""

    column: str
    values: Floats  # larger is later; NaN where blank
    is_date: bool = False  # its values are then days since 1970
    is_id: bool = False

    @classmethod
    def of(cls, name: str, column: Aside) -> "Moments":
        return cls(name, column.values, column.is_date, column.is_id)

    @cached_property
    def days(self) -> Floats | None:
        """The days since 1970, if the values are dates, years, months such as 202412, or Unix times."""
        values, low, high = self.values, self.known.min(), self.known.max()
        if self.is_date:
            return values
        if low >= 1900 and high <= 2100 and are_whole(values):
            return (values - 1970) * YEAR
        if low >= 1900_01 and high <= 2100_12 and np.isin(self.known % 100, range(1, 13)).all():
            return np.asarray((values // 100 - 1970 + (values % 100 - 1) / 12) * YEAR)
        return values / self.units_a_day if self.units_a_day else None

    @cached_property
    def units_a_day(self) -> int | None:
        """How many of them make a day, if the values are Unix times."""
        low, high, units = self.known.min(), self.known.max(), (86_400 * 1000**power for power in range(4))
        return next((one for one in units if UNIX_DAYS[0] <= low / one and high / one <= UNIX_DAYS[1]), None)

    @cached_property
    def years(self) -> tuple[float, float]:
        """The first and last year, without the ends, where a stand-in such as 1900-01-01 would lie."""
        if self.days is None:
            return -np.inf, np.inf
        first, last = 1970 + np.nanquantile(self.days, [0.03, 0.97]) / YEAR
        return first, last

    @property
    def span(self) -> float:
        return self.years[1] - self.years[0]

    @cached_property
    def times(self) -> Codes:
        return time_ranks(self.values)

    @cached_property
    def known(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def distinct(self) -> int:
        return len(pd.unique(self.known))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the oldest or the newest come first, but for a few rows."""
        sample = self.known[:: len(self.known) // 200 + 1]
        steps = np.triu(sample - sample[:, None])
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        return bool(min(rises, falls) < 0.04 * max(rises, falls) and rises + falls >= 10 * len(sample))

    def tells_time_of(self, other: "Moments") -> bool:
        own, others = (pd.Series(one.values[:: len(one.values) // 10_000 + 1]) for one in (self, other))
        return bool(abs(own.rank().corr(others.rank())) >= SAME_TIME)


def read_moments(dataset: Dataset) -> Iterator[Moments]:
    """Every feature and id that has an order, and a value in most rows."""
    return (one for one in _ordered(dataset) if len(one.known) >= (1 - MAX_UNDATED) * len(one.values))


def _ordered(dataset: Dataset) -> Iterator[Moments]:
    # A time of day has no date, and what often has no end is a term.
    timeless = {one.name for one in dataset.schema.columns if one.date_format in CLOCKS} | {
        feature.column
        for feature, values in dataset.columns()
        if feature.name == f"{feature.column} ({ENDLESS})"
        and dataset.tally(values == 1) > MAX_ENDLESS * dataset.tally(values >= 0)
    }
    for feature, values in dataset.columns():
        if feature.levels is not None:
            if starts := _first_days(feature.levels):
                days = np.array([*starts, np.nan])[np.nan_to_num(values, nan=-1).astype(int)]
                yield Moments(feature.column, days, is_date=True)
        elif feature.is_whole_column and feature.column not in timeless:
            yield Moments(feature.column, values, is_date=feature.name != feature.column)
    yield from (Moments.of(name, column) for name, column in dataset.aside.items() if column.is_id)


def _first_days(levels: tuple[str, ...]) -> list[float]:
    """Levels such as 2024Q1, Q1 2024, 2024-W05 and FY24 in days since 1970, if all are of that kind."""
    found = [match for level in levels if (match := PERIOD.fullmatch(level))]
    if len(found) < len(levels) or all(level.isdecimal() and len(level) != 4 for level in levels):
        return []
    years, parts = np.array([(int(one[2]), int(one[1] or one[3] or 1)) for one in found]).T
    a_year = next((count for count in (4, 12) if parts.max() <= count), max(53, parts.max()))
    return list((np.where(years < 100, years + 2000, years) - 1970 + (parts - 1) / a_year) * YEAR)


def waiting_rows(times: Floats, delay: float) -> Flags:
    """The rows that are less than `delay` older than the newest."""
    return np.asarray(times > newest(times) - delay) if delay else np.zeros(len(times), dtype=bool)


def arrivals_of(times: Floats, delay: float) -> Codes:
    """For each row, the place among the distinct times of the first that lies over `delay` after its own."""
    return np.unique(times).searchsorted(times + delay, "right").astype(np.int64)


def quiet_rows(clock: Moments, labels: Flags, groups: Codes | None, share: float = QUIET) -> Flags:
    """The newest rows, if their rate of positives suddenly falls to that `share`, as it never did before."""
    times, none = clock.times, np.zeros(len(labels), dtype=bool)
    counted = np.flatnonzero(times != UNDATED)
    if groups is not None:
        stretches = STRETCHES * times[counted] // (times.max() + 1)
        cells = renumber(2 * (STRETCHES * groups[counted] + stretches) + labels[counted])
        counted = counted[np.unique(cells, return_index=True)[1]]
    rows, positives = (np.bincount(times[counted], weights).cumsum() for weights in (None, labels[counted]))
    later_rows, later = rows[-1] - rows, positives[-1] - positives
    ends = np.flatnonzero(
        (later_rows > 0)
        & (later_rows <= MAX_QUIET_ROWS[clock.days is not None] * rows[-1])
        & (later * rows <= share * positives * later_rows)
    )
    if not len(ends):
        return none
    sides = (positives[ends], rows[ends]), (later[ends], later_rows[ends])
    end = ends[np.argmax(sum(xlogy(found, found / among) for found, among in sides))]

    def up_to(row: Floats | float) -> Floats:
        return np.asarray(np.interp(row, np.r_[0, rows], np.r_[0, positives]))

    length = min(later_rows[end], rows[end] / 3)
    starts = np.linspace(0, rows[end] - length, 2000)
    lowest_before = np.min(up_to(starts + length) - up_to(starts)) / length
    is_quietest = lowest_before > max(later[end] / later_rows[end], OFF_SEASON * positives[end] / rows[end])
    is_clear = bdtr(int(later[end]), int(positives[-1]), later_rows[end] / rows[-1]) < LATE_CHANCE
    if (
        is_quietest
        and is_clear
        and _is_step(rows[times[counted]] / rows[-1], times[counted] > end, labels[counted])
    ):
        return np.asarray(times > end)
    return none


def _is_step(places: Floats, is_after: Flags, labels: Flags) -> bool:
    """Whether one drop explains the labels better than a steady decline, such as any risk factor shows."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    def loss(column: Floats) -> float:
        model = LogisticRegression(C=1e4).fit(column[:, None], labels)
        return float(log_loss(labels, model.predict_proba(column[:, None])))

    return loss(is_after.astype(np.float64)) < loss(places)


def describe_quiet(clock: Moments, labels: Flags, quiet: Flags) -> str:
    """A clause on what the quiet rows hold."""
    earlier = ~quiet & (clock.times != UNDATED)
    last = clock.values[earlier].max()
    after = f"after {np.datetime64(int(last // 1), 'D')}" if clock.is_date else "that come last"
    return (
        f"the {amount(int(quiet.sum()), 'row')} {after} by {clock.column!r} have "
        f"{amount(int(labels[quiet].sum()), 'positive')}, where the earlier rows' rate would give "
        f"{labels[earlier].mean() * quiet.sum():,.0f}"
    )


def delay_question(clock: Moments, quiet: Flags, seen: str, *, is_stated: bool) -> str:
    """What to ask about the quiet rows, with the option for each answer."""
    values, unit = (clock.values, "") if clock.days is None else (clock.days, "d")
    length = max(newest(values) - np.nanmax(values[~quiet]), 1e-9)
    delay = Delay(ceil(24 * length), "h") if unit and length < 2 else Delay(ceil(length), unit)
    return (
        f"Are the newest labels late? In the data, {seen}. Run again with your answer.\n"
        f"  If labels take time to arrive, say how long, and newer rows are left out: --label-delay {delay}\n"
        "  If all the labels are in, and the event has stopped: --label-delay 0"
    ) + f"\n  If {clock.column!r} does not say when a row happened: --time none" * (not is_stated)


class FoundClock(NamedTuple):
    moments: Moments
    evidence: ClockEvidence


def possible_clocks(dataset: Dataset, excluded: Collection[str]) -> list[Moments]:
    """The columns that could be the clock, the likeliest first."""
    dated = (
        one for one in read_moments(dataset) if np.isnan(one.values[dataset.labels]).mean() <= MAX_UNDATED
    )
    found = (one for one in dated if one.column not in excluded and _may_be_clock(one, dataset))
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
