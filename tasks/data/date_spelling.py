"""Dates as people and programs write them.

A cell is cut into a day and a time of day. Only the day needs a format, and a column has few distinct days.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime
from email.utils import parsedate_tz
from functools import cache, cached_property
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.languages import AM, FILLER, PM, Meanings, meanings, words_in
from threshgrid.tasks.data.table import Cells, matches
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


class Spelled:
    """Cells of text that may be dates. `known` holds the names of months that their column had before."""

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
        if re.search("%[HIMSXTRc]", form):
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


def _fill(stamps: Stamps, wanted: NDArray[np.bool_] | bool, read: Callable[[Cells], Stamps]) -> None:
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


def _number(digits: Cells) -> NDArray[np.float64]:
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
