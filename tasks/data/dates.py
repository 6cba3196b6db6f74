"""Dates as people and programs write them: a column's format, its moments and their features."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from email.utils import parsedate_tz
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.languages import AM, FILLER, PM, Meanings, meanings, words_in
from threshgrid.tasks.data.numbers import filled_cells
from threshgrid.tasks.data.schema import Column
from threshgrid.tasks.data.table import BadCells, Cells, Table, matches
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

Stamps = NDArray[np.datetime64]
NO_DATE = np.datetime64("NaT", "us")
NO_END = np.datetime64("2999-01-01", "us")  # a date from here on stands for none, as 9999-12-31 does
MONTHS = ("", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

ISO_DAY, DOT_NET = "%Y-%m-%d", "/Date(milliseconds since 1970)/"
# In place of a format, a count: its shape, its start, and the milliseconds in each step.
COUNTS = {
    "a spreadsheet's day numbers": (r"\d{1,5}(?:[.,]\d+)?|2958465", "1899-12-30", 86_400_000),
    "seconds since 1970": (r"\d{9,10}(?:[.,]\d+)?", "1970-01-01", 1000),
    "milliseconds since 1970": (r"\d{12,13}(?:\.0+)?", "1970-01-01", 1),
    DOT_NET: (r"\\?/Date\(-?\d{1,15}(?:[-+]\d{4})?\)\\?/", "1970-01-01", 1),
}
# The formats of a time of day on its own. Each reads the cells of all the others.
CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z", "%H:%M:%S %Z")
CLOCK_FIELD = "%[HIMSXTRc]"  # a format that has one reads whole cells, and not just their days
ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ][\d:.]+ ?(?:Z|[-+][\d:]+)?)?)?|\d{8}T[\d.]+(?:Z|[-+]\d+)?"
DAY_AND_CLOCK = (
    r"^(?P<day>.*?\d)(?P<gap>\D*[^\d./]\D*)(?P<hour>\d\d?)(?:[:.h时時]|시 )(?P<minute>\d\d?)"
    r"(?:(?:[:.m分]|분 )(?P<second>\d\d?(?:[.,]\d+)?))?(?P<tail>(?:[^\d:]\D*(?:\d{4})?)?(?:[-+]\d.*)?)$"
)
AFTER_CLOCK = re.compile(
    r"(?P<words>\D*?) ?(?P<zone>(?![AP]M\b)[A-Z]{3,5}|Z|UT|(?i:utc|gmt)|[A-Z]\w+/[\w/-]+)?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [A-Z]{3,5}| ?[(\[].*[)\]])?)?"
    r"(?P<year> \d{4})?"
)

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


def looks_like_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if _is_typed(cells) or pa.types.is_boolean(cells.type):
        return _is_typed(cells)
    return bool(
        given_format(table, name) or (_formats(table, name) and not _are_versions(_sample(table, name)))
    )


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


def find_dates(table: Table, name: str) -> tuple[Column, Stamps]:
    """How a column's cells show that it must be read, and its moments. A format left open is asked for."""
    form, last_year = _find_format(table, name, may_count=True), STRPTIME_LAST_YEAR
    remedy = f" If the column holds no dates, {table.advice('categorical', name)}."
    stamps, months = _read(table, name, form, (), remedy)
    if form and "%y" in form and (stamps < NO_END).any():
        stamps = _in_century(table, name, stamps, last_year := _last_year(stamps[stamps < NO_END]))
    return Column(name=name, kind="date", date_format=form, last_year=last_year, month_names=months), stamps


def read_new_dates(table: Table, name: str, column: Column) -> list[Floats]:
    """The parts of new rows' dates, read as those of the training column were."""
    form = given_format(table, name, column.date_format) or column.date_format or _find_format(table, name)
    if form in NUMBER_LIKE and "%y" in form and not (column.date_format or table.settings.date_format):
        form = None  # such numbers may as well be a spreadsheet's days
    stamps, _ = _read(table, name, form, column.month_names, "")
    if form and "%y" in form:
        stamps = _in_century(table, name, stamps, column.last_year)
    return [date_part(stamps, part, column.no_end) for part in column.parts]


def date_part(stamps: Stamps, part: str, no_end: float | str = "gap") -> Floats:
    """One feature of the moments. `no_end` is as in a `Column`."""
    endless = (stamps >= NO_END) & (no_end != "as written")
    if part == ENDLESS:
        return np.where(np.isnat(stamps), np.nan, endless)
    values = np.asarray(PARTS[part](pd.DatetimeIndex(np.where(endless, NO_DATE, stamps))), dtype=np.float64)
    return np.where(endless, no_end, values) if part == "days" and isinstance(no_end, float) else values


def describe(table: Table, column: Column, moments: Stamps) -> str:
    """A sentence that shows how a column's dates were read, by one whose day cannot be its month."""
    name, form, real = column.name, column.date_format, np.where(moments < NO_END, moments, NO_DATE)
    stamps = pd.DatetimeIndex(real if np.isnat(real[0]) else real[: 100 * SAMPLE])
    row = int(np.argmax(stamps.notna().astype(int) + (stamps.day > 12)))
    stamp = stamps[row]
    day = "" if form in CLOCKS else f"{stamp.day} {stamp.month_name()} {stamp.year}"
    clock = f"{stamp:%H:%M}" if stamp != stamp.normalize() or not day else ""
    meant = ", ".join(filter(None, [day, clock]))
    if _is_typed(table.columns[name]):
        return f"Dates in {name} are stored as dates, such as {meant}."
    return f"Dates in {name} are read as {form or 'ISO 8601'}: {table.cell(name, row)!r} is {meant}."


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
    sample = _sample(table, name)
    formats: Sequence[str | None] = _formats(table, name) or _number_formats(sample)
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


def _refuse(table: Table, name: str, form: str | None, unread: Flags, remedy: str) -> None:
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


def _formats(table: Table, name: str) -> list[str | None]:
    """The formats that read half of a sample of a column's values."""
    if (key := f"formats of {name}") not in table.memo:
        table.memo[key] = _formats_in(_sample(table, name))
    return list(table.memo[key])


def _formats_in(sample: Cells) -> list[str | None]:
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


class Spelled:
    """Cells of text that may be dates. `known` holds the names of months that their column had before.

    A cell is cut into a day and a time of day. Only the day needs a format, and a column has few of those.
    """

    def __init__(self, text: Cells, known: Collection[str] = ()) -> None:
        self._cells, self._known = text.unique(), known
        self._places = np.asarray(pc.index_in(text, self._cells))

    def read(self, form: str | None) -> Stamps:
        """The moments in UTC of the cells that are in this format or in ISO 8601, and NaT for the others."""
        stamps = self._own(form) if form else np.full(len(self._cells), NO_DATE)
        _fill(stamps, matches(self._cells, ISO), lambda rows: _strptime(self._cells.take(rows), "ISO8601"))
        dashed = np.asarray(pc.match_substring(self._cells, "-").fill_null(False))
        _fill(stamps, dashed, lambda rows: Spelled(self._cells.take(rows))._own(ISO_DAY))
        return np.asarray(stamps[self._places])

    def count(self, form: str) -> int:
        """How many distinct cells are in this very format."""
        return int((~np.isnat(self._own(form))).sum())

    def formats(self) -> list[str]:
        """The formats that the commonest shapes of the days allow."""
        found = Counter(form for day in self._days for form in _formats_of(day))
        # In SET-12 and in Aug 13 17:04, the number is no year.
        needs_day = 0 < len(self.month_names) < 3 or matches(self._cells, r".*\d:\d.*").any()
        return [form for form, _ in found.most_common(6) if "%d" in form or not needs_day]

    @property
    def month_names(self) -> tuple[str, ...]:
        """The names of months in the cells that English does not have."""
        found = {word for words in self._words for word in words if self._meanings.get(word, FILLER) > 0}
        return tuple(sorted(found - meanings(()).keys()))

    def _own(self, form: str) -> Stamps:
        cells = self._cells
        if form in COUNTS:
            return _counted(cells, *COUNTS[form])
        if form in CLOCKS:  # without seconds, what follows a dash is the end of a span, as in 07:00-15:00
            cells = pc.if_else(matches(cells, r"\d+:[^:]*-.*"), None, cells)
            return Spelled(pc.replace_substring_regex(cells, r"^(\d+:)", r"1900-01-01 \1"))._own(ISO_DAY)
        if re.search(CLOCK_FIELD, form):
            return _strptime(_with_zeros(cells, form), form)
        days, places, with_times = self._cut
        by_day = _strptime(_with_zeros(days, form), form)
        plain = _plain_format(form)
        _fill(by_day, True, lambda rows: _strptime(pa.array(self._days, pa.string()).take(rows), plain))
        stamps = with_times(by_day[places])
        if re.search(r"%.[^%./]+%.[:.]%", form):  # a day such as 2024:03:01 passes for a day and a time
            _fill(stamps, True, lambda rows: _strptime(cells.take(rows), form))
        return stamps

    @cached_property
    def _cut(self) -> tuple[Cells, NDArray[np.int64], Callable[[Stamps], Stamps]]:
        """The distinct days, each cell's place among them, and what adds the cells' times to their days."""
        parts = pc.extract_regex(self._cells, DAY_AND_CLOCK)
        day, gap, hour, minute, second, tail = parts.flatten()
        around = pc.binary_join_element_wise(gap, tail, "\n").fill_null("\n").dictionary_encode()
        notes = [_around_clock(*one.split("\n", 1)) for one in around.dictionary.to_pylist()]
        which = np.asarray(around.indices)
        halves, offsets = (np.array([note[at] for note in notes], np.float64)[which] for at in (0, 1))
        hours, minutes, seconds = (_number(part) for part in (hour, minute, second))
        is_valid = (hours < np.where(halves == AM, 13, 24)) & (minutes < 60) & (seconds < 61)
        hours = np.where(halves == FILLER, hours, hours % 12 + 12 * (halves == PM))
        total = np.where(is_valid, 3600 * hours + 60 * minutes + seconds - offsets, np.nan)
        years = pa.array([note[3] for note in notes], pa.string()).take(which)
        days = pc.coalesce(pc.binary_join_element_wise(day, years, ""), self._cells, "").dictionary_encode()

        def with_times(stamps: Stamps) -> Stamps:
            stamps = stamps + np.rint(1e6 * total).astype("timedelta64[us]")
            for place, zone in ((place, note[2]) for place, note in enumerate(notes) if note[2]):
                rows = (which == place) & (stamps < NO_END)
                winter = np.zeros(rows.sum(), dtype=bool)
                local = pd.DatetimeIndex(stamps[rows]).tz_localize(zone, winter, "shift_forward")
                stamps[rows] = local.tz_convert(None)
            return np.asarray(stamps)

        return days.dictionary, np.asarray(days.indices), with_times

    @cached_property
    def _words(self) -> list[list[str]]:
        return [words_in(day) if re.search(r"\d", day) else [] for day in self._cut[0].to_pylist()]

    @cached_property
    def _meanings(self) -> Meanings:
        return meanings({*self._known, *(word for words in self._words for word in words)})

    @cached_property
    def _days(self) -> list[str]:
        """The days without weekdays and little words: as 4 Jan 2023, as numbers, or empty if neither."""
        days = []
        for day, words in zip(self._cut[0].to_pylist(), self._words, strict=True):
            senses = [self._meanings.get(word) for word in words]
            if None in senses or re.fullmatch(r"[A-Za-z]\W?(\d\d?\D){2}\d\d?", day):  # as v1.2.24
                day = ""
            elif months := [(word, sense) for word, sense in zip(words, senses, strict=True) if sense]:
                word, month = months[-1]  # a weekday with a month's name comes first
                pieces = [one for piece in re.split(r"(\d+)", day) for one in words_in(piece) or [piece]]
                at = max((place for place, piece in enumerate(pieces) if piece == word), default=0)
                pieces[at] = MONTHS[max(month, 0)]
                day = " ".join(piece for place, piece in enumerate(pieces) if place == at or piece.isdigit())
            elif words or day.endswith("."):
                day = re.sub(r"^\D+|\D+$", "", day)
            days.append(day)
        return days


def _fill(stamps: Stamps, wanted: Flags | bool, read: Callable[[Cells], Stamps]) -> None:
    """Reads those of the wanted cells that have no date yet."""
    if len(rows := np.flatnonzero(np.isnat(stamps) & wanted)):
        stamps[rows] = read(rows)


def _formats_of(day: str) -> Iterator[str]:
    """Each format that a plain day could be in, by the widths of its numbers."""
    pieces = re.split(r"(\d+|[A-Z][a-z]{2})", day)
    kinds = {1: "n", 2: "n", 4: "Y", 8: "8"}
    shape = "".join(kinds.get(len(one), "?") if one.isdigit() else "b" for one in pieces[1::2])
    orders = {"nnY": "mdY dmY", "nnn": "mdy dmy ymd", "Ynn": "Ymd", "Yn": "Ym", "nY": "mY"}
    orders |= {"nbY": "dbY", "nbn": "dby", "bnY": "bdY", "bnn": "bdy", "Ybn": "Ybd", "bY": "bY", "bn": "by"}
    gaps = pieces[2:-1:2]
    usual = r"[-/.] ?| ?[^\x00-\x7f] ?" + "| " * (shape not in ("nnn", "Yn", "nY"))
    usual += r"| \w+ |, " * (shape == "nnY")  # as in 4 tháng 1, 2023
    if pieces[0] or pieces[-1] or not all(re.fullmatch(usual, gap) for gap in gaps):
        return
    if shape == "8":
        yield "%Y%m%d"
    for order in orders.get(shape, "").split():
        yield "".join(f"%{field}{gap}" for field, gap in zip(order, [*gaps, ""], strict=True))


def _plain_format(form: str) -> str:
    """The format for what `Spelled` leaves of a day."""
    fields = [field.replace("%B", "%b") for field in re.findall("%[^aA]", form)]
    return " ".join(fields) if "%b" in fields else re.sub(r"^(?:%[aA]|[^%])+|(?<=%\w)[^%]+$", "", form)


def _with_zeros(days: Cells, form: str) -> Cells:
    """The days with the zeros that they lost, and without those that they gained, as numbers."""
    if form == "%m.%Y":
        return pc.replace_substring_regex(days, r"^(\d+\.\d{3})$", r"\10")
    if re.fullmatch("(%[dmyYHMS])+", form):
        width = len(date(2000, 1, 1).strftime(form))
        return pc.utf8_lpad(pc.replace_substring_regex(days, r"[.,]0+$", ""), width, "0")
    return days


def _number(digits: Cells) -> Floats:
    digits = pc.replace_substring(pc.utf8_lpad(digits.fill_null(""), 1, "0"), ",", ".")
    return np.asarray(digits.cast(pa.float64()))


def _counted(cells: Cells, shape: str, start: str, milliseconds: int) -> Stamps:
    is_count = matches(cells, shape) & ~matches(cells, "[0.,]+")
    counts = _number(pc.replace_substring_regex(pc.if_else(is_count, cells, "0"), r".*\((-?\d+).*", r"\1"))
    since = np.rint(milliseconds * np.where(is_count, counts, np.nan)).astype("timedelta64[ms]")
    return np.asarray(np.datetime64(start, "us") + since)


def _around_clock(gap: str, tail: str) -> tuple[int, float, str, str]:
    """From the text on both sides of a time: AM or PM, the seconds ahead of UTC, a place's zone, the year.

    The seconds are NaN if the text says anything else.
    """
    if not (found := AFTER_CLOCK.fullmatch(tail)):
        return FILLER, np.nan, "", ""
    words = words_in(f"{gap} {found['words']}".rstrip("s"))
    senses = set(map(meanings(words).get, words)) - {FILLER}
    half = AM if AM in senses else PM if PM in senses else FILLER
    zone, year = found["zone"] or "UTC", found["year"] or ""
    if senses - {half}:
        return FILLER, np.nan, "", year
    if found["sign"] or zone.upper() in ("Z", "UT", "UTC", "GMT"):
        offset = 3600 * int(found["hours"] or 0) + 60 * int(found["minutes"] or 0)
        return half, -offset if found["sign"] == "-" else offset, "", year
    return (half, 0, zone, year) if zone in _zones() else (half, _offsets().get(zone, np.nan), "", year)


_zones = cache(available_timezones)


@cache
def _offsets() -> dict[str, float]:
    """The seconds ahead of UTC for each abbreviation. One with several meanings leaves a time as it is."""
    found: dict[str, set[float]] = {}
    for zone in _zones():
        for moment in (datetime(2024, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7)):
            ahead = moment.utcoffset()
            found.setdefault(str(moment.tzname()), set()).add(ahead.total_seconds() if ahead else 0)
    in_mail = {name: (parsedate_tz(f"1 Jan 2024 00:00 {name}") or [0])[-1] for name in found}
    return {name: in_mail[name] or (min(ahead) if len(ahead) == 1 else 0) for name, ahead in found.items()}


def _strptime(cells: Cells, form: str) -> Stamps:
    def read(cells: Cells) -> Stamps:
        words = np.asarray(cells, dtype=object)
        try:
            stamps = pd.to_datetime(pd.Index(words), format=form, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise InputError(f"{setting('date_format', form)} is not a strptime format: {error}.") from None
        return np.asarray(stamps.tz_localize(None)).astype("datetime64[us]")

    def read_far_years(rows: Cells) -> Stamps:  # which pandas 2 cannot hold
        near = read(pc.replace_substring_regex(cells.take(rows), far, r"\12196\2"))
        return np.where(pd.DatetimeIndex(near).year == 2196, np.datetime64("9999-12-31", "us"), NO_DATE)

    far = r"(^|\D)(?:2999|[3-9]\d{3})(\D|$)|^9999|9999$"
    stamps = read(pc.if_else(pc.is_in(cells, pa.array(["now", "today"])), None, cells))
    if np.isnat(stamps).any():
        _fill(stamps, matches(cells, f".*(?:{far}).*"), read_far_years)
    return stamps
