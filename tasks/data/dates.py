"""Dates in their many spellings, and the numbers that a classifier gets from them."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.numbers import NO_NUMBER
from threshgrid.tasks.data.table import Cells, Table, blank_out, matches
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

Stamps = NDArray[np.datetime64]
ISO = r"\d{4}-\d\d(?:-\d\d(?:[T ].*)?)?"
SHAPE = r"\d+[-/.]\d+[-/.]\d+.*|\d{4}[-/]\d\d|\d\d/\d{4}|\d+:\d\d.*|.*\pL{3}.*\d\d.*"
DAYS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%Y/%m/%d", "%Y/%m", "%m/%Y"),
    *("%m-%d-%Y", "%d-%m-%Y", "%m-%d-%y", "%d-%m-%y", "%y-%m-%d", "%Y-%m-%d"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y"),
    "%b-%y",
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%B %Y", "%a, %d %b %Y", "%A, %B %d, %Y"),
)
CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S %z", "%H:%M:%S %Z")
SAMPLE = 100

PARTS: dict[str, Callable[[pd.DatetimeIndex], object]] = {
    "days": lambda stamps: (stamps.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    "month": lambda stamps: stamps.month,
    "weekday": lambda stamps: stamps.day_of_week,
    "hour": lambda stamps: stamps.hour,
}


def date_part(stamps: Stamps, part: str) -> NDArray[np.float64]:
    return np.asarray(PARTS[part](pd.DatetimeIndex(stamps)), dtype=np.float64)


def looks_like_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    return _is_typed(cells) or (not pa.types.is_boolean(cells.type) and bool(_formats(table, name)))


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
    formats = _formats(table, name) or [table.settings.date_format or "%Y%m%d"]
    if len(formats) == 1:
        return formats[0]
    text = _text(table, name)
    readings = {form: _parse(text, form) for form in formats}
    unread = {form: int(np.isnat(stamps).sum()) for form, stamps in readings.items()}
    best, *rivals = (form for form in formats if unread[form] == min(unread.values()))
    for rival in rivals:
        table.refuse(
            name,
            readings[best].view(np.int64) != readings[rival].view(np.int64),
            "can be read as two different dates",
            f"Say which: {setting('date_format', best)} or {setting('date_format', rival)}.",
        )
    return best


def read_dates(table: Table, name: str, form: str | None) -> Stamps:
    """Moments in UTC, NaT where missing. ISO 8601 is always understood, and any other cell is refused."""
    cells = table.columns[name]
    if _is_typed(cells):
        return np.asarray(cells.to_numpy()).astype("datetime64[us]")
    text = _text(table, name)
    stamps = _parse(text, form)
    table.refuse(
        name,
        np.isnat(stamps) & np.asarray(text.is_valid()),
        f"is not a date like {form or '2024-12-31'}",
        "Mend the cell, list it in `missing`, or set `date_format`. If the column holds no dates, set "
        f"{setting('categorical', [name])}.",
    )
    return stamps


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


def _parse(text: Cells, form: str | None) -> Stamps:
    distinct = text.unique()
    words = np.asarray(distinct.fill_null(""), dtype=object)
    stamps = np.full(len(words), np.datetime64("NaT", "us"))
    is_iso, has_clock = matches(distinct, ISO), matches(distinct, r".*\d:\d\d.*")
    attempts = [(form, words != "")] if form else []
    if form in CLOCKS:
        attempts += [(clock, has_clock) for clock in CLOCKS]
    attempts.append(("ISO8601", is_iso))
    if form and not _has_clock(form):
        attempts += [(f"{form} {clock}", has_clock & ~is_iso) for clock in CLOCKS]
    for attempt, eligible in attempts:
        if (unread := eligible & np.isnat(stamps)).any():
            stamps[unread] = _strptime(words[unread], attempt)
    return np.asarray(stamps[np.asarray(pc.index_in(text, distinct))])


def _strptime(words: NDArray[np.object_], form: str) -> Stamps:
    try:
        stamps = pd.to_datetime(pd.Index(words), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"{setting('date_format', form)} is not a strptime format: {error}.") from None
    return np.asarray(stamps.tz_localize(None))
