"""A column of dates, as a whole file shows how to read it, and the numbers that a classifier gets from it."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.date_spelling import CLOCKS as CLOCKS
from threshgrid.tasks.data.date_spelling import COUNTS, DOT_NET, ISO_DAY, NO_DATE, NO_END, Spelled, Stamps
from threshgrid.tasks.data.numbers import filled_cells
from threshgrid.tasks.data.schema import Column
from threshgrid.tasks.data.table import BadCells, Cells, Table, matches
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

YEAR = r"(?:19|20)\d\d"
# Only cells like these are worth a try: three numbers, a month with its year, or a time of day.
SHAPE = (
    rf"\D{{0,20}}(?:\d{{1,4}}\D{{1,7}}\d\d?\D{{1,4}}\d+|\d\d?\D{{3,20}}\d\d|\d\d?\W+(?:\d\d:|{YEAR})|\d{{8}}\D+\d\d).*"
    rf"|{YEAR}\D{{1,20}}\d\d?\D*|\D{{3,20}}{YEAR}\D*|\pL{{3}}-\d\d|\d\d?:\d\d.*|.*/Date\(.*"
)
# The zeros of MySQL and the least date of .NET.
BLANK = r"(?:0000\W?00\W?00|00\W00\W0000|0001-01-01|0?1\W0?1\W0001)(?:[ T][0:.+Z ]*|.*12:00:00 AM)?"
# Dates that look like numbers, with their shapes. A spreadsheet drops their leading and trailing zeros.
NUMBER_LIKE = {"%m.%Y": rf"\d\d?\.{YEAR}?", "%Y%m": rf"{YEAR}\d\d", "%m%Y": rf"\d\d?{YEAR}"}
NUMBER_LIKE |= dict.fromkeys(["%d%m%Y", "%m%d%Y"], rf"\d{{3,4}}(?:{YEAR}|9999)")
NUMBER_LIKE |= {"%Y%m%d": rf"(?:{YEAR}|[29]999)\d{{4}}", "%Y%m%d%H%M%S": rf"(?:{YEAR}|9999)\d{{10}}"}
NUMBER_LIKE |= {"%Y%m%d%H%M": rf"{YEAR}\d{{8}}"} | dict.fromkeys(["%y%m%d", "%d%m%y", "%m%d%y"], r"\d{5,6}")
RECENT_DAY_NUMBER = r"(?:[34]\d{4}|5[0-4]\d{3})(?:[.,]\d+)?|2958465"  # from 1982 to 2050
SAMPLE = 100
STRPTIME_LAST_YEAR = 2068
MAX_YEARS_AHEAD = 15  # for two-digit years that all lie in the future, as those of expiry dates do
MAX_TERM = 50  # years, for those that run on from the past, as due dates do

ENDLESS = "no end"
PARTS: dict[str, Callable[[pd.DatetimeIndex], object]] = {
    "days": lambda stamps: (stamps.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    "month": lambda stamps: stamps.month,
    "weekday": lambda stamps: stamps.day_of_week,
    "hour": lambda stamps: stamps.hour,
}


class Dates(NamedTuple):
    """A column of dates, and how it was read."""

    stamps: Stamps  # in UTC; NaT where there is no real date
    endless: NDArray[np.bool_]  # the cells that say "no end"
    form: str | None  # None: ISO 8601, or stored as dates
    last_year: int  # the latest that a year of two digits can mean
    month_names: tuple[str, ...]


def date_part(stamps: Stamps, part: str) -> NDArray[np.float64]:
    return np.asarray(PARTS[part](pd.DatetimeIndex(stamps)), dtype=np.float64)


def looks_like_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if _is_typed(cells) or pa.types.is_boolean(cells.type):
        return _is_typed(cells)
    sample = _sample(table, name)
    return bool(given_format(table, name) or (_formats(sample) and not _are_versions(sample)))


def numbers_are_dates(table: Table, name: str, *, is_time: bool = False) -> bool:
    """Whether every number is a date, as 12.2024 and 20241231 are. `is_time` says that it may well be."""

    def fit(sample: Cells) -> bool:
        if is_time and matches(sample, RECENT_DAY_NUMBER).all():
            return True
        forms = _number_formats(sample)
        return any(_are_no_accident(sample, form) or (is_time and len(sample) >= 10) for form in forms)

    first = _sample(replace(table, columns={name: table.columns[name][:SAMPLE]}), name)  # to fail early
    if len(first) and not _number_formats(first) and not fit(first):
        return False
    return len(sample := _sample(table, name)) > 0 and fit(sample)


def find_dates(table: Table, name: str) -> Dates:
    """Reads a column in the format that its cells show. One that they leave open is asked for."""
    form, last_year = _find_format(table, name, may_count=True), STRPTIME_LAST_YEAR
    remedy = f" If the column holds no dates, {table.advice('categorical', name)}."
    stamps, month_names = _read(table, name, form, (), remedy)
    if form and "%y" in form and (stamps < NO_END).any():
        stamps = _in_century(table, name, stamps, last_year := _last_year(stamps[stamps < NO_END]))
    endless = stamps >= NO_END
    return Dates(np.where(endless, NO_DATE, stamps), endless, form, last_year, month_names)


def read_new_dates(table: Table, name: str, column: Column) -> list[NDArray[np.float64]]:
    """The parts of new rows' dates, read as those of the training column were."""
    form = given_format(table, name, column.date_format) or column.date_format or _find_format(table, name)
    if form in NUMBER_LIKE and "%y" in form and not (column.date_format or table.settings.date_format):
        form = None  # such numbers may as well be a spreadsheet's days
    stamps, _ = _read(table, name, form, column.month_names, "")
    if form and "%y" in form:
        stamps = _in_century(table, name, stamps, column.last_year)
    endless = (stamps >= NO_END) & (column.no_end != "as written")
    real = np.where(endless, NO_DATE, stamps)
    marks = np.where(np.isnat(stamps), np.nan, endless)
    parts = {part: marks if part == ENDLESS else date_part(real, part) for part in column.parts}
    if "days" in parts and isinstance(column.no_end, float):
        parts["days"] = np.where(endless, column.no_end, parts["days"])
    return list(parts.values())


def describe(table: Table, name: str, found: Dates) -> str:
    """A sentence that shows how a column's dates were read, by one whose day cannot be its month."""
    stamps = pd.DatetimeIndex(found.stamps[: 100 * SAMPLE] if not np.isnat(found.stamps[0]) else found.stamps)
    row = int(np.argmax(stamps.notna().astype(int) + (stamps.day > 12)))
    stamp = stamps[row]
    day = "" if found.form in CLOCKS else f"{stamp.day} {stamp.month_name()} {stamp.year}"
    clock = f"{stamp:%H:%M}" if stamp != stamp.normalize() or not day else ""
    meant = ", ".join(filter(None, [day, clock]))
    if _is_typed(table.columns[name]):
        return f"Dates in {name} are stored as dates, such as {meant}."
    return f"Dates in {name} are read as {found.form or 'ISO 8601'}: {table.cell(name, row)!r} is {meant}."


def given_format(table: Table, name: str, usual: str | None = None) -> str | None:
    """The format in `date_format` that fits this column best, if any. Of equals, `usual` or the first."""
    if (given := table.settings.date_format) is None or _is_typed(table.columns[name]):
        return None
    spelled = Spelled(sample := _sample(table, name))
    counts = {form: spelled.count(form) for form in filter(None, given.split("|"))}
    best = max(counts, key=lambda form: (counts[form], form == usual), default=None)
    return best if best and 4 * counts[best] > len(sample) else None


def _format_setting(table: Table, form: str | None) -> str:
    """`date_format` with one more format."""
    return setting("date_format", "|".join(filter(None, [table.settings.date_format, form])))


def _find_format(table: Table, name: str, may_count: bool = False) -> str | None:
    """The format that reads most of a column, or None for ISO 8601. A tie between readings is refused."""
    if (given := given_format(table, name)) or _is_typed(table.columns[name]):
        return given
    formats: Sequence[str | None] = _formats(sample := _sample(table, name)) or _number_formats(sample)
    if may_count and len(sample):
        if matches(sample, YEAR).all():
            return "%Y"
        counts = [form for form, (shape, *_) in COUNTS.items() if matches(sample, shape).all()]
        if counts and not any(form and _are_no_accident(sample, form) for form in formats):
            return counts[0]
    if len(formats) < 2:
        return next(iter(formats), "%Y%m%d" if matches(sample, r"\d{8}").any() else None)
    spelled = Spelled(_text(table, name))
    readings = {form: spelled.read(form) for form in formats}
    unread = {form: int(np.isnat(stamps).sum()) for form, stamps in readings.items()}
    best, *rivals = _likeliest({one: readings[one] for one in formats if unread[one] == min(unread.values())})
    for rival in rivals:
        differ = readings[best].view(np.int64) != readings[rival].view(np.int64)
        remedy = (
            f"Say which is meant, with {_format_setting(table, best)} or {_format_setting(table, rival)}."
        )
        table.refuse(name, differ, "can be read as two different dates", remedy)
    return best


def _read(
    table: Table, name: str, form: str | None, month_names: Collection[str], remedy: str
) -> tuple[Stamps, tuple[str, ...]]:
    """A column's moments in UTC, NaT where missing, and its foreign months. Any other cell is refused."""
    cells = table.columns[name]
    if _is_typed(cells):
        stamps, month_names = np.asarray(cells.to_numpy()).astype("datetime64[us]"), ()
    else:
        spelled = Spelled(text := _text(table, name), month_names)
        stamps = spelled.read(form)
        if (unread := np.isnat(stamps) & np.asarray(text.is_valid())).any():
            _refuse(table, name, form, unread, remedy)
        month_names = spelled.month_names if form and "%b" in form.lower() else ()
    is_gap = stamps < np.datetime64("0001-01-03")
    if markers := [marker.upper() for marker in table.markers(name) if re.search(r"\d\D+\d", marker)]:
        is_gap |= np.isin(stamps, Spelled(pa.array(markers)).read(form))
    return np.where(is_gap, NO_DATE, stamps), tuple(month_names)


def _refuse(table: Table, name: str, form: str | None, unread: NDArray[np.bool_], remedy: str) -> None:
    text = pc.if_else(unread, _text(table, name), None)
    problem = f"is not a date in the format {form or 'YYYY-MM-DD'}"
    swapped = re.sub("%[dm]", lambda field: "%m" if field[0] == "%d" else "%d", form or "")
    if re.match(r"%[dm]\W*%[dm]", swapped):
        advice = f"Correct the cell. If all the cells are written so, set {_format_setting(table, swapped)}."
        try:
            table.refuse(name, ~np.isnat(Spelled(text).read(swapped)), problem, advice)
        except BadCells as error:  # it puts all the others in doubt, so setting its row aside would not do
            raise InputError(str(error)) from None
    earlier = pc.replace_substring_regex(text, r"(^|\D)(?:29|3[01])(\D|$)", r"\128\2")
    advice = "Correct the cell. If it stands for a missing value, set {missing}."
    table.refuse(name, ~np.isnat(Spelled(earlier).read(form)), "is not a date: there is no such day", advice)
    if 2 * unread.sum() > len(unread) - _text(table, name).null_count:
        advice = "Set `date_format` to the column's format, in the notation of Python's strptime."
    table.refuse(name, unread, problem, advice + remedy)


def _likeliest(readings: dict[str | None, Stamps]) -> list[str | None]:
    """Of formats that read equally many cells, those that are customary and have believable years."""
    forms = [form for form in readings if not str(form).startswith("%m.%d")] or list(readings)
    if whole := [form for form in forms if "%y" not in (form or "")]:
        return whole
    years = {form: pd.DatetimeIndex(readings[form]).year.dropna().unique() for form in forms}
    fewest = min(map(len, years.values()))

    def is_believable(form: str | None) -> bool:
        are_days = len(years[form]) > 20 and fewest <= 15 and years[form].isin(range(2001, 2032)).all()
        return not are_days and not (str(form).startswith("%y") and years[form].max() > date.today().year)

    return list(filter(is_believable, forms)) or forms


def _last_year(stamps: Stamps) -> int:
    """The last year of the century that two-digit years are read in.

    They lie in the past, unless that would tear apart years that belong together.
    """
    now = date.today().year
    years = np.unique(now - (now - np.asarray(pd.DatetimeIndex(stamps).year)) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    if years[-1] + 100 <= now + MAX_YEARS_AHEAD:
        years += 100
    elif gaps.max() > 2 * gaps[0] + 10:
        years[: gaps.argmax()] += 100
        years -= 100 * (years.max() > now + MAX_TERM)
    first, last = int(years.min()), int(years.max())
    return max((last + first + 100) // 2, min(now, first + 99))  # with room on both sides for new rows


def _in_century(table: Table, name: str, stamps: Stamps, last_year: int) -> Stamps:
    """The moments, with each year that has two digits in the hundred years up to `last_year`."""
    is_short = (stamps < NO_END) & ~matches(table.text(name), r"\d{4}-\d\d.*|\d{8}T.*")
    index = pd.DatetimeIndex(np.where(is_short, stamps, NO_DATE))
    for shift, wrong in ((-100, index.year > last_year), (100, index.year <= last_year - 100)):
        index = index.where(~wrong, index + pd.DateOffset(years=shift))
    return np.where(is_short, np.asarray(index), stamps)


def _formats(sample: Cells) -> list[str | None]:
    """The formats that read half of a sample of a column's values."""
    shaped = sample.filter(pa.array(matches(sample, SHAPE)))
    if 2 * len(shaped) < max(len(sample), 1):
        return []
    is_iso = ~np.isnat(Spelled(shaped).read(None))
    others = Spelled(shaped.filter(pa.array(~is_iso)))
    forms = [*others.formats(), DOT_NET, CLOCKS[int(matches(shaped, r"\d+:\d+:.*").any())]]
    counts = {form: others.count(form) for form in forms if form != ISO_DAY}
    found: list[str | None] = [one for one, n in counts.items() if n and 2 * n >= len(sample) - is_iso.sum()]
    return found or ([None] if 2 * is_iso.sum() >= len(sample) else [])


def _are_versions(sample: Cells) -> bool:
    """Whether cells such as 3.10.12 lack what such days would have: zeros in front, or many first numbers."""
    if not (matches(sample, r"\d\d?\.\d+\.\d{1,3}(?:[-+.]\S*)?") & ~matches(sample, r"(.*\.)?0\d.*")).all():
        return False
    firsts = pc.replace_substring_regex(sample, r"\..*", "").unique()
    return len(firsts) <= 12 or bool(matches(sample, r".*\.\d").any())


def _number_formats(sample: Cells) -> list[str]:
    """The formats of `NUMBER_LIKE` that read every value of a sample."""
    if not matches(sample, r"\d{5,14}(?:\.0+)?|\d\d?\.\d{3,4}").all():
        return []
    shaped = (form for form, shape in NUMBER_LIKE.items() if matches(sample, rf"(?:{shape})(?:\.0+)?").all())
    return [form for form in shaped if 0 < len(sample) == Spelled(sample).count(form)]


def _are_no_accident(sample: Cells, form: str) -> bool:
    """Whether numbers that are all valid dates also spread as dates do, unlike postcodes and round sums."""
    if "%y" not in form:
        is_round = form in ("%Y%m", "%m%Y") and matches(sample, r"\d*0(?:\.0+)?").all()
        return len(sample) >= 3 and not is_round
    stamps = pd.DatetimeIndex(Spelled(sample).read(form))
    is_brief = stamps.year.nunique() <= 2 and not matches(sample, r"\d*00(?:\.0+)?").all()
    is_counter = np.ptp(np.asarray(sample.cast(pa.float64()))) <= 31
    return stamps.day.nunique() > 12 and (stamps.month.nunique() > 9 or is_brief) and not is_counter


def _is_typed(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def _text(table: Table, name: str) -> Cells:
    text = filled_cells(table.text(name))
    if pa.types.is_floating(table.columns[name].type):
        with suppress(pa.ArrowInvalid):  # a long whole number would be written with an exponent
            text = text.cast(pa.float64()).cast(pa.int64()).cast(pa.string())
    return pc.if_else(matches(text, BLANK), None, text)


def _sample(table: Table, name: str) -> Cells:
    """Some of a column's distinct values, from all over it."""
    if (key := f"dates in {name}") not in table.memo:
        distinct = _text(table, name).drop_null().unique()
        table.memo[key] = distinct[:: len(distinct) // SAMPLE + 1]
    return table.memo[key]
