"""Columns read as points in time, as far as their values allow."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import Dataset, Floats
from threshgrid.tasks.data.dates import CLOCKS
from threshgrid.tasks.data.design import MAX_UNDATED

YEAR = 365.25
PERIOD = re.compile(
    r"(?:[QHWM](\d\d?)\W*)?(?:FY\W*)?((?:19|20|(?<=FY))\d\d)(?:\W*[QHWM]?(\d\d?))?", re.IGNORECASE
)
# How whole numbers spell a time: the lowest and highest value, and how much a year adds.
CALENDARS = (
    (1900, 2100, 1),
    (1900_01, 2100_12, 100),
    (1900_01_01, 2100_12_31, 100_00),
    (6e8, 4e9, YEAR * 86_400),
    (6e11, 4e12, YEAR * 86_400_000),
)


@dataclass(frozen=True, eq=False)
class Moments:
    """One column, read as each row's point in time."""

    column: str
    values: Floats  # larger is later; NaN where blank
    years: float | None = None  # how many it spans, if its values are those of a calendar
    is_date: bool = False  # written as a date or a period, and not just a number that could be one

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

    @property
    def is_calendar(self) -> bool:
        """Whether all its values are years, or all are months or days that exist, as 202412 is."""
        values = np.unique(self.known)
        digits = pd.Series(values[:: len(values) // 100 + 1]).map("{:.15g}".format)
        forms = ("%Y", "%Y%m", "%Y%m%d")
        return any(pd.to_datetime(digits, format=form, errors="coerce").notna().all() for form in forms)

    @property
    def is_balanced(self) -> bool:
        """Whether every value has at least half of an equal share of the rows."""
        return bool(np.unique(self.known, return_counts=True)[1].min() * 2 * self.distinct >= len(self.known))

    @property
    def is_even(self) -> bool:
        """Whether rows are spread along it as along a clock, and not heaped up as measurements are."""
        low, first, third, high = np.quantile(self.known, [0.01, 0.25, 0.75, 0.99])
        return bool(third - first >= (high - low) / 3)


def read_moments(dataset: Dataset) -> Iterator[Moments]:
    """Every feature and id that has an order, and a value in most rows."""
    return (one for one in _ordered(dataset) if len(one.known) >= (1 - MAX_UNDATED) * len(one.values))


def _ordered(dataset: Dataset) -> Iterator[Moments]:
    times_of_day = {column.name for column in dataset.schema.columns if column.date_format in CLOCKS}
    for feature, values in dataset.columns():
        name = feature.column
        if feature.levels is not None:
            if periods := _periods(feature.levels):
                years = np.array([*periods, np.nan])[np.nan_to_num(values, nan=-1).astype(int)]
                yield Moments(name, years, max(periods) - min(periods), is_date=True)
        elif feature.name == name:
            yield _numbers(name, values)
        elif feature.is_whole_column and name not in times_of_day:
            yield Moments(name, values, _span(values) / YEAR, is_date=True)
    for name in dataset.schema.ids:
        # The digits of an id such as C-00017 count as a plain number does.
        digits = dataset.extras[name].astype("string").str.replace(r"^\D*(\d[\d.]*)$|^.*$", r"\1", regex=True)
        numbers = pd.to_numeric(digits, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if not np.isnan(numbers).all():
            yield _numbers(name, numbers)


def _periods(levels: tuple[str, ...]) -> list[float]:
    """Levels such as 2024Q1, Q1 2024, 2024-W05 and FY2024 as years, if all are of that kind."""
    found = [match for level in levels if (match := PERIOD.fullmatch(level))]
    return [int(m[2]) + int(m[1] or m[3] or 0) / 100 for m in found] if len(found) == len(levels) else []


def _span(values: Floats) -> float:
    """The range of the values without their ends, where a stand-in such as 1900-01-01 would lie."""
    return float(np.ptp(np.nanquantile(values, [0.03, 0.97])))


def _numbers(name: str, values: Floats) -> Moments:
    low, high = np.nanmin(values), np.nanmax(values)
    spans = ((high - low) / a_year for first, last, a_year in CALENDARS if first <= low and high <= last)
    return Moments(name, values, next(spans, None))
