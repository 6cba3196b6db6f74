"""Numbers as people write them: either decimal mark, grouped digits, a currency or a per cent sign."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.table import MISSING, Cells, Table, blank_out, is_text, matches
from threshgrid.tasks.words import setting

NO_NUMBER = ("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")  # among text, these may be categories
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
CURRENCIES = "$€£¥₹"
SAMPLE = 1000


def _pattern(mark: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"\d+|{western}|{indian}"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


PATTERNS: dict[Mark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def numeric_column(table: Table, name: str, key: str | None = None) -> Floats:
    """A column with a finite number in every row. `key` is the setting that named it."""
    name = table.find(name, key)
    values, _ = read_numbers(table, name, "Mend the cell.")
    table.refuse(name, np.isnan(values), "is not a number", "Fill it in, or remove the row.")
    return values


def read_numbers(table: Table, name: str, remedy: str = "", mark: Mark | None = None) -> tuple[Floats, Mark]:
    """A column's numbers, NaN where missing, and its decimal mark. Any other cell is refused."""
    mark = table.settings.decimal or mark
    values = _typed(table.columns[name])
    if values is not None:
        mark = "."
    else:
        mark = mark or _find_mark(table, name)
        values = _plain(table.columns[name]) if mark == "." else None
    if values is None:
        values = _parse(table, name, mark, remedy)
    if markers := _numeric_markers(table):
        values = np.where(np.isin(values, markers), np.nan, values)
    _refuse(table, name, np.isinf(values), "is not a finite number", remedy)
    return values, mark


def looks_numeric(table: Table, name: str) -> bool:
    """Whether numbers make up half of a column's cells, or most of its many values."""
    cells = table.columns[name]
    if not is_text(cells):
        return _is_number(cells.type)
    if _plain(cells) is not None:
        return True
    counts = pc.value_counts(_tidy(table.text(name)).drop_null())
    is_number = matches(counts.field("values"), "|".join(PATTERNS.values()))
    rows = np.asarray(counts.field("counts"))
    return bool(2 * rows[is_number].sum() >= max(rows.sum(), 1) or is_number.sum() > 4 * (~is_number).sum())


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(test(kind) for test in tests)


def _typed(cells: Cells) -> Floats | None:
    if pa.types.is_duration(cells.type):
        return np.asarray(cells.to_numpy() / np.timedelta64(1, "s"))
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # the direct cast does not round correctly
    elif not (_is_number(cells.type) or pa.types.is_boolean(cells.type)):
        return None
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _plain(cells: Cells) -> Floats | None:
    """The quick way, for a column that holds nothing but numbers as programs write them."""
    try:
        for part in (cells[:SAMPLE], cells):  # a cast that fails is slow, so fail early
            values = pc.if_else(pc.is_in(part, pa.array(["", "?", "NA"])), None, part).cast(pa.float64())
        return np.asarray(values)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return None


def _tidy(text: Cells) -> Cells:
    """Without the signs that the whole column shares. Mixed units stay, and are refused."""
    text = blank_out(text, NO_NUMBER)
    if not matches(text, r".*[^-+.,\deE].*").any():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    signs = [sign for sign in CURRENCIES if pc.any(pc.match_substring(text, sign)).as_py()]
    if signs:
        text = pc.replace_substring_regex(text, f"[{SPACES}]*[{signs[0]}][{SPACES}]*", "")
    text = pc.replace_substring_regex(text, r"^\((\d.*)\)$", r"-\1")
    if pc.all(pc.ends_with(text, "%")).as_py():
        text = pc.replace_substring_regex(text, f"[{SPACES}]*%$", "e-2")
    return text


def _parse(table: Table, name: str, mark: Mark, remedy: str) -> Floats:
    text = _tidy(table.text(name))
    stray = np.asarray(text.is_valid()) & ~matches(text, PATTERNS[mark])
    if stray.any():
        other: Mark = "," if mark == "." else "."
        table.refuse(
            name,
            stray & matches(text, PATTERNS[other]),
            f"does not fit the decimal mark {mark!r}",
            f"Mend the cell or, if the whole file is written so, set {setting('decimal', other)}.",
        )
        _refuse(table, name, stray, "is not a number", remedy)
    text = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{SPACES}]", "")
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))


def _refuse(table: Table, name: str, bad: NDArray[np.bool_], problem: str, remedy: str) -> None:
    if bad.any():
        marker = setting("missing", [*table.settings.missing, table.cell(name, int(bad.argmax()))[:60]])
        table.refuse(name, bad, problem, remedy.replace("{missing}", marker))


def _numeric_markers(table: Table) -> list[float]:
    markers = []
    for marker in table.settings.missing:
        with suppress(ValueError):
            markers.append(float(marker))
    return markers


def _votes(text: Cells) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a decimal comma."""
    point, comma = matches(text, PATTERNS["."]), matches(text, PATTERNS[","])
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def _find_mark(table: Table, name: str) -> Mark:
    """The column's own evidence decides, then that of the rest of the file: 1,234 has two readings."""
    written = table.written(name)
    if not any(pc.any(pc.match_substring(written, mark)).as_py() for mark in PATTERNS):
        return _file_mark(table) or "."
    for cells in (written[:SAMPLE], written):
        text = _tidy(blank_out(pc.utf8_trim_whitespace(cells), MISSING))
        points, commas = _votes(text)
        if points or commas:
            return "." if points >= commas else ","
    if mark := _file_mark(table):
        return mark
    doubtful = matches(text, r".*\d[.,]\d.*" if table.separator == ";" else r".*\d,\d.*")
    table.refuse(
        name,
        doubtful & matches(text, PATTERNS["."]),
        "may hold a decimal mark or a thousands separator",
        f"Name the file's decimal mark: {setting('decimal', '.')} or {setting('decimal', ',')}.",
    )
    return "."


def _file_mark(table: Table) -> Mark | None:
    if "mark" not in table.memo:
        marks = set()
        for cells in table.columns.values():
            if is_text(cells):
                sample = _tidy(pc.utf8_trim_whitespace(cells[:SAMPLE].cast(pa.string())))
                if 2 * matches(sample, "|".join(PATTERNS.values())).sum() >= len(sample):
                    marks |= {mark for mark, votes in zip(".,", _votes(sample), strict=True) if votes}
            elif pa.types.is_floating(cells.type) and table.separator is not None:
                marks.add(".")
        table.memo["mark"] = marks.pop() if len(marks) == 1 else None
    found: Mark | None = table.memo["mark"]
    return found
