"""Columns read as points in time, and the newest rows by them, whose labels may not have arrived."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd
from scipy.special import bdtr, xlogy

from threshgrid.tasks.data.dataset import UNDATED, Aside, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.dates import CLOCKS, ENDLESS
from threshgrid.tasks.data.design import MAX_UNDATED, renumber, time_ranks
from threshgrid.tasks.data.identifiers import are_whole
from threshgrid.tasks.data.schema import newest
from threshgrid.tasks.data.settings import Delay
from threshgrid.tasks.words import amount

YEAR = 365.25
PERIOD = re.compile(
    r"(?:[QHWM](\d\d?)\W*)?(?:FY\W*)?((?:19|20|(?<=FY))\d\d)(?:\W*[QHWM]?(\d\d?))?", re.IGNORECASE
)
UNIX_DAYS = (12_800, 25_000)  # from 2005, as ids often count from 1,000,000,000
SAME_TIME = 0.8  # a rank correlation

QUIET = 1 / 3  # of the earlier share of positives
OFF_SEASON = 1 / 8  # an earlier stretch with that share shows that the event has its lulls
CHANCE = 2e-4
MAX_QUIET_ROWS = (1 / 3, 0.8)  # as a share: along a mere counter, and along a calendar
STRETCHES = 20  # a group's rows within one of these are a single piece of evidence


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
    # A time of day has no date, and what may have no end is a term.
    timeless = {
        one.name for one in dataset.schema.columns if one.date_format in CLOCKS or ENDLESS in one.parts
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
    is_clear = bdtr(int(later[end]), int(positives[-1]), later_rows[end] / rows[-1]) < CHANCE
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
