"""A column of numbers, as a whole file shows how to read it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data import spelling
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.spelling import ANY_NUMBER, DURATION, LIMIT, PATTERNS, SAMPLE
from threshgrid.tasks.data.table import MISSING, Cells, Table, blank_out, is_text, matches
from threshgrid.tasks.words import setting

MAX_FEATURE = 1e36  # trees compute in float32, which ends a little above this
MAX_FLOAT32 = 3.402823567e38
WHICH_MARK = f"Name the file's decimal mark, with {setting('decimal', '.')} or {setting('decimal', ',')}."


class Numbers(NamedTuple):
    values: Floats  # NaN where missing
    mark: Mark = "."
    unit: str = ""
    is_grouped: bool = False  # whether any has a thousands separator
    note: str = ""


def numeric_column(table: Table, name: str, key: str | None = None) -> Floats:
    """A column with a finite number in every row. `key` is the setting that named it."""
    name = table.find(name, key)
    values = read_numbers(table, name, "Correct the cell.").values
    table.refuse(name, np.isnan(values), "is not a number", "Fill it in, or remove the row.")
    return values


def amount_column(table: Table, name: str, role: str) -> Floats:
    """A column of weights or costs, as `role` says."""
    values = numeric_column(table, name, role)
    remedy = f"A {role} must be 0 or more. Correct the cell."
    table.refuse(table.find(name), values < 0, "is negative", remedy)
    return values


def read_numbers(table: Table, name: str, remedy: str = "") -> Numbers:
    """A column's numbers. Any other cell is refused, with `remedy`, in which {missing} is that setting."""
    numbers = typed_numbers(table.columns[name]) or _written_numbers(table, name, remedy)
    return numbers._replace(values=checked(table, name, numbers.values, remedy))


def looks_numeric(table: Table, name: str) -> bool:
    """Whether numbers make up half of a column's cells, or most of its many values."""
    cells = table.columns[name]
    if not is_text(cells):
        return _is_number(cells.type)
    if plain_numbers(cells) is not None:
        return True
    text = spelling.filled(table.text(name)).drop_null()
    counts = pc.value_counts(text[:: len(text) // (100 * SAMPLE) + 1])
    values = spelling.bare(counts.field("values"), unit := spelling.unit_of(counts.field("values")))
    is_number = matches(values, f"{ANY_NUMBER}|{DURATION}" if unit == "duration" else ANY_NUMBER)
    rows = np.asarray(counts.field("counts"))
    others = ~is_number & ~matches(values, f"{LIMIT}(?:{ANY_NUMBER})")
    return bool(2 * rows[is_number].sum() >= max(rows.sum(), 1) or is_number.sum() > 4 * max(others.sum(), 1))


def typed_numbers(cells: Cells) -> Numbers | None:
    """The numbers of a column that its file stores as numbers, booleans or durations."""
    if pa.types.is_duration(cells.type):
        return Numbers(np.asarray(cells.to_numpy() / np.timedelta64(1, "s")), unit="duration")
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # the direct cast does not round correctly
    elif not (_is_number(cells.type) or pa.types.is_boolean(cells.type)):
        return None
    return Numbers(np.asarray(cells.cast(pa.float64(), safe=False)))


def plain_numbers(cells: Cells) -> Floats | None:
    """The numbers of text that holds only numbers as programs write them, or None. It is the quick way."""
    try:
        for part in (cells[:SAMPLE], cells):  # a cast that fails is slow, so fail early
            gaps = pc.is_in(part, pa.array(["", "?", "NA"]))
            values = (pc.if_else(gaps, None, part) if pc.any(gaps).as_py() else part).cast(pa.float64())
        return np.asarray(values)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return None


def text_to_parse(table: Table, name: str) -> Cells:
    """A column's text, null where it is missing or the file stores a number."""
    return spelling.filled(_not_stored(table, name, table.text(name)))


def checked(table: Table, name: str, values: Floats, remedy: str) -> Floats:
    """Parsed values, with the file's stored numbers put in and its markers taken out. Infinity is refused."""
    if name in table.exact:
        stored = np.asarray(table.exact[name], np.float64)
        values = np.where(np.isnan(stored), values, stored)
    if markers := numeric_markers(table.markers(name)):
        values = np.where(np.isin(values, markers), np.nan, values)
    table.refuse(name, np.isinf(values), "is not a finite number", remedy)
    return values


def numeric_markers(markers: Iterable[str]) -> list[float]:
    """The numbers among the markers of a gap, each also as a column of float32 holds it."""
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker))
    return numbers + [float(np.float32(one)) for one in numbers if 1 / MAX_FLOAT32 < abs(one) < MAX_FLOAT32]


def refuse_huge(table: Table, name: str, values: Floats, remedy: str) -> None:
    problem = f"is too large for a classifier, which takes numbers up to {MAX_FEATURE:.0e}"
    table.refuse(name, np.abs(values) > MAX_FEATURE, problem, remedy)


def evident_mark(table: Table, name: str) -> Mark | None:
    """The decimal mark that a column's cells show or, if they show none, the rest of the file."""
    if _has(written := _not_stored(table, name, table.written(name)), *PATTERNS):
        for cells in (written[:SAMPLE], written):
            text = spelling.filled(blank_out(pc.utf8_trim_whitespace(cells), MISSING))
            points, commas = _votes(spelling.without_unit(text, is_stated=True))
            if points or commas:
                return "." if points >= commas else ","
    return _file_mark(table)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(test(kind) for test in tests)


def _has(text: Cells, *marks: str) -> bool:
    return any(pc.any(pc.match_substring(text, mark)).as_py() for mark in marks)


def _not_stored(table: Table, name: str, text: Cells) -> Cells:
    return pc.if_else(table.exact[name].is_valid(), None, text) if name in table.exact else text


def _written_numbers(table: Table, name: str, remedy: str) -> Numbers:
    mark = table.settings.decimal or evident_mark(table, name) or _presumed_mark(table, name)
    if mark == "." and (values := plain_numbers(table.columns[name])) is not None:
        return Numbers(values)
    text = text_to_parse(table, name)
    text = spelling.bare(text, unit := spelling.unit_of(text, is_stated=True))
    values = spelling.seconds(text) if unit == "duration" else spelling.parse(text, mark)
    other: Mark = "," if mark == "." else "."
    if (stray := np.asarray(text.is_valid()) & np.isnan(values)).any():
        fits_other = matches(text, PATTERNS[other]) & (unit != "duration")
        if fits_other.sum() == len(text) - text.null_count < 2 * stray.sum():  # `decimal` is for others
            return Numbers(spelling.parse(text, other), other, unit, _has(text, mark))
        advice = "Correct the cell."
        if fits_other[~np.isnan(values)].all():
            advice += f" If the whole file is written that way, set {setting('decimal', other)}."
        table.refuse(name, stray & fits_other, f"does not fit the decimal mark {mark!r}", advice)
        table.refuse(name, stray, "is not a duration" if unit == "duration" else "is not a number", remedy)
    note = ""
    if (is_limit := matches(text, "[<>][^=].*")).any():
        row = int(is_limit.argmax())
        note = f"Values in {name} lie just beyond their limits: {table.cell(name, row)!r} is {values[row]:g}."
    return Numbers(values, mark, unit, _has(text, other), note)


def _votes(text: Cells) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a decimal comma."""
    point, comma = matches(text, PATTERNS["."]), matches(text, PATTERNS[","])
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def _presumed_mark(table: Table, name: str) -> Mark:
    """A point, where nothing shows the mark. It is refused if 1,234 or 1.234 could well mean the other."""
    if not _has(_not_stored(table, name, table.written(name)), *PATTERNS):
        return "."
    text = spelling.without_unit(text_to_parse(table, name), is_stated=True)
    beside_hundreds = table.separator != "," and matches(text, r"[-+]?[1-9]\d\d?").any()
    doubtful = matches(text, r".*\d[.,]\d.*" if table.separator == ";" or beside_hundreds else r".*\d,\d.*")
    problem = "may hold a decimal mark or a thousands separator"
    table.refuse(name, doubtful & matches(text, PATTERNS["."]), problem, WHICH_MARK)
    return "."


def _file_mark(table: Table) -> Mark | None:
    if "mark" not in table.memo:
        marks = set()
        for name, cells in table.columns.items():
            if is_text(cells):
                sample = _not_stored(table, name, cells)
                sample = spelling.without_unit(pc.utf8_trim_whitespace(sample[:SAMPLE].cast(pa.string())))
                if 2 * matches(sample, ANY_NUMBER).sum() >= len(sample):
                    marks |= {mark for mark, votes in zip(".,", _votes(sample), strict=True) if votes}
            elif pa.types.is_floating(cells.type) and table.separator is not None:
                marks.add(".")
        table.memo["mark"] = marks.pop() if len(marks) == 1 else None
    found: Mark | None = table.memo["mark"]
    return found
