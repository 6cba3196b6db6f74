"""Dates in their many spellings, and the numbers that a classifier gets from them."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.names import names_a_birth
from threshgrid.tasks.data.spelling import ANY_NUMBER, NO_NUMBER
from threshgrid.tasks.data.table import BadCells, Cells, Table, blank_out, matches
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

Stamps = NDArray[np.datetime64]
ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"
SHAPE = r"\d+[-/.]\d+[-/.]\d+.*|\d{4}[-/]\d\d|\d\d/\d{4}|\d+:\d\d.*|.*\pL{3}.*\d\d.*"
DAYS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%y/%m/%d", "%Y/%m/%d", "%Y/%m", "%m/%Y"),
    *("%m-%d-%Y", "%d-%m-%Y", "%m-%d-%y", "%d-%m-%y", "%y-%m-%d", "%Y-%m-%d"),
    *("%d.%m.%Y", "%d.%m.%y", "%y.%m.%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y"),
    "%b-%y",
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%B %Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
CLOCK_SHAPES = {
    "%H:%M:%S": r"\d+:\d+:\d+",
    "%H:%M": r"\d+:\d+",
    "%H:%M:%S.%f": r"\d+:\d+:\d+\.\d+",
    "%I:%M %p": r"\d+:\d+ +[AaPp][Mm]",
    "%I:%M:%S %p": r"\d+:\d+:\d+ +[AaPp][Mm]",
    "%H:%M:%S %z": r"\d+:\d+:\d+ +(?:Z|[-+][\d:]+)",
    "%H:%M:%S %Z": r"\d+:\d+:\d+ +\pL\S\S+",
}
CLOCKS = tuple(CLOCK_SHAPES)
# Dates that look like numbers, with their shapes. A spreadsheet drops their leading and trailing zeros.
YEAR = r"(?:19|20)\d\d"
UNMISTAKABLE = {"%m.%Y": rf"\d\d?\.{YEAR}?", "%d%m%Y": rf"\d{{3,4}}{YEAR}", "%m%d%Y": rf"\d{{3,4}}{YEAR}"}
NUMBER_LIKE = UNMISTAKABLE | {"%Y%m%d": rf"{YEAR}\d{{4}}", "%Y%m": rf"{YEAR}\d\d", "%m%Y": rf"\d\d?{YEAR}"}
NUMBER_LIKE |= dict.fromkeys(["%y%m%d", "%d%m%y", "%m%d%y"], r"\d{5,6}")
SAMPLE = 100
STRPTIME_LAST_YEAR = 2068
MAX_YEARS_AHEAD = 15  # for two-digit years that all lie in the future, as those of expiry dates do

PARTS: dict[str, Callable[[pd.DatetimeIndex], object]] = {
    "days": lambda stamps: (stamps.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    "month": lambda stamps: stamps.month,
    "weekday": lambda stamps: stamps.day_of_week,
    "hour": lambda stamps: stamps.hour,
}


class Dates(NamedTuple):
    """A column of dates, and how it was read."""

    stamps: Stamps  # in UTC; NaT where missing
    form: str | None  # None: ISO 8601, or stored as dates
    last_year: int  # the latest that a year of two digits can mean


def date_part(stamps: Stamps, part: str) -> NDArray[np.float64]:
    return np.asarray(PARTS[part](pd.DatetimeIndex(stamps)), dtype=np.float64)


def looks_like_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    return _is_typed(cells) or (not pa.types.is_boolean(cells.type) and bool(_formats(table, name)))


def numbers_are_dates(table: Table, name: str, *, is_time: bool = False) -> bool:
    """Whether every number is a date, as 12.2024 and 31122024 are. `is_time` says that it may well be."""
    shapes = NUMBER_LIKE if is_time else UNMISTAKABLE
    first = blank_out(pc.utf8_trim_whitespace(table.columns[name][:SAMPLE].cast(pa.string())), NO_NUMBER)
    if matches(first, ANY_NUMBER).sum() > matches(first, "|".join(shapes.values())).sum():
        return False
    forms, distinct = _number_formats(table, name, shapes), len(_sample(table, name))
    # A few numbers can all be valid dates by chance, the more so with a year of two digits.
    return any(distinct >= (10 if "%y" in form else 3) for form in forms)


def find_dates(table: Table, name: str) -> Dates:
    """Reads a column in the format that its cells show. One that they leave open is asked for."""
    form, last_year = find_format(table, name), STRPTIME_LAST_YEAR
    stamps = read_dates(table, name, form, last_year)
    if form and "%y" in form and not np.isnat(stamps).all():
        last_year = _last_year(stamps, names_a_birth(name))
        stamps = read_dates(table, name, form, last_year)
    return Dates(stamps, form, last_year)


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


def given_format(table: Table, name: str) -> str | None:
    """The `date_format` setting, if it fits this column. A file's other dates may be written otherwise."""
    form = table.settings.date_format
    if form is None:
        return None
    words = np.asarray(_sample(table, name), dtype=object)
    attempts = [form] if _has_clock(form) else [form, *(f"{form} {clock}" for clock in CLOCKS)]
    read = sum(int((~np.isnat(_strptime(words, attempt))).sum()) for attempt in attempts)
    return form if 4 * read > len(words) else None


def find_format(table: Table, name: str) -> str | None:
    """The format that reads most of a column, or None for ISO 8601. A tie between readings is refused."""
    if _is_typed(table.columns[name]):
        return None
    formats: Sequence[str | None] = (
        _formats(table, name)
        or _number_formats(table, name, NUMBER_LIKE)
        or [table.settings.date_format or "%Y%m%d"]
    )
    if len(formats) == 1:
        return formats[0]
    text = _text(table, name)
    readings = {form: _parse(text, form) for form in formats}
    unread = {form: int(np.isnat(stamps).sum()) for form, stamps in readings.items()}
    best, *rivals = _likeliest(
        {form: readings[form] for form in formats if unread[form] == min(unread.values())}
    )
    for rival in rivals:
        table.refuse(
            name,
            readings[best].view(np.int64) != readings[rival].view(np.int64),
            "can be read as two different dates",
            f"Say which is meant, with {setting('date_format', best)} or {setting('date_format', rival)}.",
        )
    return best


def read_dates(table: Table, name: str, form: str | None, last_year: int) -> Stamps:
    """Moments in UTC, NaT where missing. ISO 8601 is always understood, and any other cell is refused."""
    cells = table.columns[name]
    if _is_typed(cells):
        return np.asarray(cells.to_numpy()).astype("datetime64[us]")
    text = _text(table, name)
    stamps = _parse(text, form, last_year)
    if form and (np.isnat(stamps) & np.asarray(text.is_valid())).any():
        _refuse_other_order(table, name, form, np.isnat(stamps))
    table.refuse(
        name,
        np.isnat(stamps) & np.asarray(text.is_valid()),
        f"is not a date in the format {form or 'YYYY-MM-DD'}",
        "Correct the cell, list it in `missing`, or set `date_format`. If the column holds no dates, set "
        f"{setting('categorical', [name])}.",
    )
    return stamps


def _refuse_other_order(table: Table, name: str, form: str, unread: NDArray[np.bool_]) -> None:
    """Stops at a date with day and month the other way round, since it puts all the others in doubt."""
    swapped = re.sub("%[dm]", lambda field: "%m" if field[0] == "%d" else "%d", form)
    if swapped in DAYS:
        remedy = (
            "Correct the cell. If the whole column is written that way, set "
            f"{setting('date_format', swapped)}."
        )
        try:
            table.refuse(
                name,
                unread & ~np.isnat(_parse(_text(table, name), swapped)),
                f"is not a date in the format {form}",
                remedy,
            )
        except BadCells as error:  # setting its row aside would not do
            raise InputError(str(error)) from None


def _likeliest(readings: dict[str | None, Stamps]) -> list[str | None]:
    """Of formats that read equally many cells, those whose years are believable."""
    if not all(form and "%y" in form for form in readings):
        return [form for form in readings if "%y" not in (form or "")]
    years = {form: pd.DatetimeIndex(stamps).year.dropna().unique() for form, stamps in readings.items()}
    fewest = min(map(len, years.values()))

    def is_believable(form: str | None) -> bool:
        are_days = len(years[form]) > 20 and fewest <= 15 and years[form].isin(range(2001, 2032)).all()
        return not are_days and not (str(form).startswith("%y") and years[form].max() > date.today().year)

    return [form for form in readings if is_believable(form)] or list(readings)


def _last_year(stamps: Stamps, is_birth: bool) -> int:
    """The last year of the century that two-digit years are read in.

    They lie in the past, unless that would tear apart years that belong together.
    """
    today, known = pd.Timestamp(date.today()), pd.DatetimeIndex(stamps).dropna()
    now = today.year - int(is_birth and (known[known.year == today.year] > today).any())
    years = np.unique(now - (now - np.asarray(known.year)) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    if not is_birth and years[-1] + 100 <= now + MAX_YEARS_AHEAD:
        years += 100
    elif not is_birth and gaps.max() > 2 * gaps[0] + 10:
        years[: gaps.argmax()] += 100
    first, last = int(years.min()), int(years.max())
    return max((last + first + 100) // 2, min(now, first + 99))  # with room on both sides for new rows


def _number_formats(table: Table, name: str, shapes: dict[str, str]) -> list[str]:
    """Those of `shapes` that read every value of a sample."""
    sample = _sample(table, name)
    shaped = (form for form, shape in shapes.items() if len(sample) and matches(sample, shape).all())
    return [form for form in shaped if not np.isnat(_parse(sample, form)).any()]


def _is_typed(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def _has_clock(form: str) -> bool:
    return re.search("%[HIMSXc]", form) is not None


def _text(table: Table, name: str) -> Cells:
    return blank_out(table.text(name), NO_NUMBER)


def _sample(table: Table, name: str) -> Cells:
    distinct = _text(table, name).drop_null().unique()
    return distinct[:: len(distinct) // SAMPLE + 1]


def _fits(sample: Cells, form: str | None) -> bool:
    return len(sample) > 0 and bool(2 * np.isnat(_parse(sample, form)).sum() <= len(sample))


def _formats(table: Table, name: str) -> list[str | None]:
    """The formats that read half of a sample of the column's values."""
    if given := given_format(table, name):
        return [given]
    sample = _sample(table, name)
    if 2 * matches(sample, SHAPE).sum() < len(sample):
        return []
    others = sample.filter(pa.array(~matches(sample, ISO)))
    formats: list[str | None] = [form for form in (*DAYS, *CLOCKS[:4]) if _fits(others, form)]
    return formats or ([None] if _fits(sample, None) else [])


def _parse(text: Cells, form: str | None, last_year: int = STRPTIME_LAST_YEAR) -> Stamps:
    distinct = text.unique()
    words = _respelled(distinct, form)
    stamps = np.full(len(words), np.datetime64("NaT", "us"))
    for attempt, shape in _attempts(form):  # a format is slow to compile, so a shape says whether to try it
        unread = np.flatnonzero(np.isnat(stamps))
        if len(places := unread[matches(words.take(unread), shape)]):
            read = _strptime(np.asarray(words.take(places), dtype=object), attempt)
            stamps[places] = _in_century(read, last_year) if "%y" in attempt else read
    return np.asarray(stamps[np.asarray(pc.index_in(text, distinct))])


def _attempts(form: str | None) -> Iterator[tuple[str, str]]:
    """The formats to try in turn, each with the shape of the cells that it may read."""
    if form:
        yield form, ".+"
    if form in CLOCKS:
        yield from CLOCK_SHAPES.items()
    yield "ISO8601", ISO
    if form and not _has_clock(form):
        yield from ((f"{form} {clock}", f".* {shape}") for clock, shape in CLOCK_SHAPES.items())


def _respelled(text: Cells, form: str | None) -> Cells:
    """The cells with a space before a time of day, and with the zeros that a date lost as a number."""
    if form == "%m.%Y":
        return pc.replace_substring_regex(text, r"^(\d+\.\d{3})$", r"\10")
    if form in NUMBER_LIKE:
        return pc.utf8_lpad(text, len(date(2000, 1, 1).strftime(form)), "0")
    if form and not _has_clock(form):
        text = pc.replace_substring_regex(text, r"^(\d+\pL{3}\d+):", r"\1 ")
        return pc.replace_substring_regex(text, r",( \d+:)", r"\1")
    return text


def _in_century(stamps: Stamps, last_year: int) -> Stamps:
    index = pd.DatetimeIndex(stamps)
    for shift, wrong in ((-100, index.year > last_year), (100, index.year <= last_year - 100)):
        index = index.where(~wrong, index + pd.DateOffset(years=shift))
    return np.asarray(index)


def _strptime(words: NDArray[np.object_], form: str) -> Stamps:
    try:
        stamps = pd.to_datetime(pd.Index(words), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"{setting('date_format', form)} is not a strptime format: {error}.") from None
    return np.asarray(stamps.tz_localize(None))
