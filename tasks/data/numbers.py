"""Numbers as people write them, and a column of them as a whole file shows how to read it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.identifiers import is_even
from threshgrid.tasks.data.languages import is_currency
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.table import MISSING, Cells, Table, blank_out, is_text, matches
from threshgrid.tasks.words import setting

NO_NUMBER = ("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")  # among text, these may be categories
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
SIGN = r"[A-Z]{0,3}\p{Sc}[A-Z]{0,2}"  # of a currency, as $, R$ and $US
LIMIT = "[<>≤≥]=? ?"
BEYOND_LIMIT = 0.01  # the share by which <0.5 is less than 0.5; float32 would lose a much smaller one
FULL_WIDTH = r".*[\x{FF10}-\x{FF19}].*"
NOT_PLAIN = r".*[^-+.,\deE].*|.+-"
CLOCK = r"\d+:\d\d:\d\d(?:\.\d+)?"
SPAN = r"\d+ ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?) ?"
DURATION = rf"-?\d+ days?(?:,? \+?{CLOCK})?|-?P\d+DT\d+H\d+M[\d.]+S|{CLOCK}|(?:{SPAN})+"
MAYBE_NO_DURATION = r"(?:[01]?\d|2[0-4]):.*|\d+ ?(?:d|[hms]\pL*)"  # a time of day, or 5 m for metres
SAMPLE = 1000

MAX_FEATURE = 1e36  # trees compute in float32, which ends a little above this
MAX_FLOAT32 = 3.402823567e38
WHICH_MARK = f"Name the file's decimal mark, with {setting('decimal', '.')} or {setting('decimal', ',')}."


def _pattern(mark: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"\d+|{western}|{indian}"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


ANY_NUMBER = f"{_pattern('.', ',')}|{_pattern(',', '.')}"
PATTERNS: dict[Mark, str] = {
    ".": f"(?:{LIMIT})?{_pattern('.', ',')}",
    ",": f"(?:{LIMIT})?{_pattern(',', '.')}",
}


def filled_cells(text: Cells) -> Cells:
    """Text that should hold numbers or dates: null where it says there is none, and with digits in ASCII."""
    if not pc.all(pc.string_is_ascii(text)).as_py() and (is_wide := matches(text, FULL_WIDTH)).any():
        text = pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text)
    return blank_out(text, NO_NUMBER)


def is_number(text: Cells) -> Flags:
    return matches(text, "|".join(PATTERNS.values()))


def affixes(text: Cells) -> Cells:
    """What stands before and after each cell's number, without its plus or minus sign."""
    around = pc.replace_substring_regex(text, r"[-+(\x{2212}]*\d(?:.*\d)?(?:[.,/][-=])?", " ")
    around = pc.utf8_trim(around, f"{SPACES}-+()<>≤≥=~≈\N{MINUS SIGN}")
    return pc.replace_substring_regex(around, r"(^|\p{Sc})[.,]$", r"\1")


def digits_of(text: Cells) -> Floats:
    """The first whole number in each cell: 0 if it has none, and NaN if the cell is missing."""
    return np.asarray(pc.replace_substring_regex(text, r"^\D*(\d{0,30})(?s:.*)", r"0\1").cast(pa.float64()))


def heap_up(text: Cells) -> bool:
    """Whether the cells' numbers vary in length and crowd together, as amounts do and ids do not."""
    values = digits_of(text)
    is_counted = np.isin(range(1, 10), values).all()  # as shops are, of which the first may be the busiest
    return len(f"{values.min():.0f}") < len(f"{values.max():.0f}") and not (is_even(values) or is_counted)


def are_measures(text: Cells) -> bool:
    """Whether numbers with letters beside them are written as amounts are, and ids such as SR1001 are not."""
    if matches(text, r".*\pL-\d.*|\D*0\d.*").any():
        return False
    has_widths = len(pc.utf8_length(text).unique()) > 1 and matches(text, r".*(?:\pZ|\pL\.).*").any()
    return bool(has_widths or matches(text, r".*\d[.,][-\d].*").any() or heap_up(text))


def unit_of(text: Cells, is_stated: bool = False) -> str:
    """The unit that a column's numbers share: "%", "duration", a currency, or none.

    If the column `is_stated` to hold numbers, it may be any text that they all have.
    """
    text = text.drop_null()
    if not (is_dressed := matches(text, NOT_PLAIN)).any():
        return ""
    is_timed = 2 * matches(text[:SAMPLE], DURATION).sum() > len(text[:SAMPLE])
    if is_timed and (matches(text, DURATION) & ~matches(text, MAYBE_NO_DURATION)).any():
        return "duration"
    if matches(text, ".*%|0").all():
        return "%"
    dressed = text.filter(pa.array(is_dressed))
    dressed = dressed.filter(pa.array(matches(dressed, r"\D*\d[\d.,\pZ'\x{2019}]*\D*")))[:SAMPLE]
    counts = pd.Series(affixes(dressed).to_pylist(), dtype=object).value_counts().drop("", errors="ignore")
    if counts.empty or not (unit := " ".join(str(counts.index[0]).split())):
        return ""
    if matches(pa.array([unit]), f"(?:[A-Z]{{3}} )?{SIGN}(?: ?[A-Z]{{3}})?")[0]:
        return unit
    is_shared = len(counts) == 1 and not matches(text, r"[\d.,]*[1-9][\d.,]*").any()
    if is_stated and is_shared and not matches(dressed, r".*\pL-\d.*").any():
        return unit
    # One letter is a currency only as in R 12.50, since K21.9 is a diagnosis and 1.5 M is millions.
    is_apart = len(unit) > 1 or not unit.isascii() or matches(dressed, r"-?\pL\pZ.*").all()
    is_usual = 2 * counts.iloc[0] >= min(len(text), SAMPLE) and len(unit) <= 5
    return unit if is_usual and is_apart and are_measures(dressed) and is_currency(unit) else ""


def bare(text: Cells, unit: str, any_sign: bool = False) -> Cells:
    """The cells without `unit`, and with a plain minus sign in front. A per cent sign becomes an exponent.

    With `any_sign`, they also lose a per cent sign or a currency's sign that is not their unit.
    """
    if not matches(text, NOT_PLAIN).any():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"(\d[.,])--?", r"\100")  # 50,- is fifty and no cents
    text = pc.replace_substring_regex(text, "^[~≈] ?|/[-=]$", "")  # and so are about ~50 and just 50/-
    words = [rf"\Q{word}\E" for word in unit.split() if unit not in ("%", "duration")]
    if words := words + [SIGN] * any_sign:
        affix = f"(?:[{SPACES}]*(?:{'|'.join(words)})[{SPACES}]*)+"
        text = pc.replace_substring_regex(text, f"^([-+(]?|{LIMIT}){affix}", r"\1")
        text = pc.replace_substring_regex(text, f"{affix}([-)]?)$", r"\1")
    text = pc.replace_substring_regex(text, r"^\((\d.*)\)$|^(\d.*?) ?-$", r"-\1\2")
    return pc.replace_substring_regex(text, f"[{SPACES}]*%$", "e-2") if unit == "%" or any_sign else text


def without_unit(text: Cells, is_stated: bool = False) -> Cells:
    return bare(text, unit_of(text, is_stated))


def parse_numbers(text: Cells, mark: Mark) -> Floats:
    """Bare cells as numbers with that decimal mark, and NaN where they are none."""
    text = pc.if_else(matches(text, PATTERNS[mark]), text, None)
    digits = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{SPACES}<>≤≥=]", "")
    values = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    if (side := 1 * matches(text, ">[^=].*") - matches(text, "<[^=].*")).any():
        steps = BEYOND_LIMIT * np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
        values = values + side * steps
    return values


def as_seconds(text: Cells) -> Floats:
    """Durations such as 5 days 12:34:26 in seconds, and NaN for any other cell."""
    words = pc.if_else(matches(text, DURATION), text, None)
    words = pc.replace_substring_regex(words, r"(\d ?[hms])[a-z]+", r"\1")
    words = np.asarray(pc.replace_substring_regex(words, "d(?:ays?)?", "days"), dtype=object)
    return np.asarray(pd.to_timedelta(words, errors="coerce") / pd.Timedelta(1, "s"))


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
    text = filled_cells(table.text(name)).drop_null()
    counts = pc.value_counts(text[:: len(text) // (100 * SAMPLE) + 1])
    values = bare(counts.field("values"), unit := unit_of(counts.field("values")))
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
    return filled_cells(_not_stored(table, name, table.text(name)))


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
            text = filled_cells(blank_out(pc.utf8_trim_whitespace(cells), MISSING))
            points, commas = _votes(without_unit(text, is_stated=True))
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
    text = bare(text, unit := unit_of(text, is_stated=True))
    values = as_seconds(text) if unit == "duration" else parse_numbers(text, mark)
    other: Mark = "," if mark == "." else "."
    if (stray := np.asarray(text.is_valid()) & np.isnan(values)).any():
        fits_other = matches(text, PATTERNS[other]) & (unit != "duration")
        if fits_other.sum() == len(text) - text.null_count < 2 * stray.sum():  # `decimal` is for others
            return Numbers(parse_numbers(text, other), other, unit, _has(text, mark))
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
    text = without_unit(text_to_parse(table, name), is_stated=True)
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
                sample = without_unit(pc.utf8_trim_whitespace(sample[:SAMPLE].cast(pa.string())))
                if 2 * matches(sample, ANY_NUMBER).sum() >= len(sample):
                    marks |= {mark for mark, votes in zip(".,", _votes(sample), strict=True) if votes}
            elif pa.types.is_floating(cells.type) and table.separator is not None:
                marks.add(".")
        table.memo["mark"] = marks.pop() if len(marks) == 1 else None
    found: Mark | None = table.memo["mark"]
    return found
