"""Where the table lies in a text file or a sheet: below any title, and above any totals."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.formats.source import HEAD_ROWS, Source
from threshgrid.tasks.data.numbers import NO_NUMBER
from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.data.table import MISSING, Table, fold_name, is_text, quote
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount, setting

Row = Sequence[str]
NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")

MAX_FOOTER_ROWS = 30
MIN_ROWS_ABOVE = 10  # fewer do not show what a column holds
TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale)\b:?", re.IGNORECASE)

MAX_HEADING_ROWS = 10


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_word(cell: str) -> bool:
    """Whether a cell has letters, and is neither a number nor a missing value."""
    return any(map(str.isalpha, cell)) and cell.strip().lower() not in MISSING and not NUMBER.fullmatch(cell)


def cells_at(rows: Sequence[Row], position: int) -> list[str]:
    """The filled cells of one column."""
    return [cell for row in rows if position < len(row) and (cell := row[position].strip())]


def usual_width(rows: Sequence[Row], preferred: int = 0) -> int:
    """The commonest number of cells in a row, or `preferred` if that ties or no row is filled."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (width > 1, widths[width], width == preferred), default=preferred)


def find_footer(tail: Mapping[int, Row], width: int) -> int | None:
    """The number of the footer's first row, given a file's last rows by their numbers.

    A footer starts below a blank row or with a row of totals, and holds nothing that could be data.
    """
    numbers = sorted(number for number, row in tail.items() if filled(row))
    for index in range(max(len(numbers) - MAX_FOOTER_ROWS, 1), len(numbers)):
        body, rest = ([tail[number] for number in part] for part in (numbers[:index], numbers[index:]))
        is_apart = numbers[index] > numbers[index - 1] + 1 or _is_total(rest[0], body, width)
        if is_apart and all(is_remark(row, body, width) for row in rest):
            return numbers[index]
    return None


def describe_footer(source: str, tail: Mapping[int, Row], start: int | None) -> tuple[str, ...]:
    if start is None:
        return ()
    count = sum(number >= start and filled(row) > 0 for number, row in tail.items())
    text = " ".join(cell.strip() for cell in tail[start] if cell.strip())
    skipped = f"{amount(count, 'row')} below the table in {source} {'is' if count == 1 else 'are'} skipped"
    return (f"{skipped}, starting with row {start}: {quote(text)}.",)


def is_remark(row: Row, body: Sequence[Row], width: int) -> bool:
    """Whether a row is a title, a total or a note. It starts with words that its column never holds."""
    position, text = _first_cell(row)
    column = cells_at(body, position)
    if width == 1 or NUMBER.fullmatch(text) or text in column:
        return False
    if len(row) == 1:
        return True
    if not is_word(text):
        return False
    if TOTAL.fullmatch(text) and (filled(row) < width or not _has_levels(column)):
        return True
    is_foreign = (
        (bool(column) and not any(map(is_word, column)))
        or (": " in f"{text} " and not any(":" in cell for cell in column))
        or len(text.split()) > 2 * max((len(cell.split()) for cell in column), default=1)
    )
    return is_foreign and (TOTAL.match(text) is not None or not _fills_columns(row, body, width, position))


def _first_cell(row: Row) -> tuple[int, str]:
    return next((position, cell.strip()) for position, cell in enumerate(row) if cell.strip())


def _is_total(row: Row, body: Sequence[Row], width: int) -> bool:
    position, text = _first_cell(row)
    if len(row) != width or len(body) < MIN_ROWS_ABOVE or not TOTAL.fullmatch(text):
        return False
    return not _has_levels(cells_at(body, position))


def _has_levels(column: Sequence[str]) -> bool:
    """Whether a column holds categories, of which "total" might be one."""
    words = list(filter(is_word, column))
    return 2 * len(set(words)) < len(words)


def _fills_columns(row: Row, body: Sequence[Row], width: int, first: int) -> bool:
    """Whether the rest of a row could be data: it has cells, and no words where the table has none."""
    others = [(position, cell) for position, cell in enumerate(row) if position != first and cell.strip()]
    has_odd_words = any(is_word(cell) and not any(map(is_word, cells_at(body, i))) for i, cell in others)
    return len(row) == width and 2 * len(others) >= width - 1 and not has_odd_words


@dataclass(frozen=True)
class Heading:
    names: Row | None  # None if the file has no header
    start: int  # the index of the header or, without one, of the first row of data
    above: int  # how many rows stand above the data
    is_sure: bool  # False if the names may yet turn out to be a row of text
    notes: tuple[str, ...]


def find_heading(source: Source, head: Sequence[Row]) -> Heading:
    """Tells the heading from the first rows of a file or a sheet."""
    settings = source.settings
    if not any(map(filled, head)):
        raise InputError(f"{source.name} is empty.")
    if settings.header_row is not None and settings.header_row > len(head):
        raise InputError(f"{source.name} has only {len(head)} rows. Lower `header_row`, or leave it out.")
    known = find_expected(source, head)
    has_header = settings.header or known is not None
    start = known if settings.header_row is None else settings.header_row - 1
    is_sure = start is not None or not has_header
    if start is None:
        start = _header_index(head, _label(settings)) if has_header else _first_row(head)
    names, body = head[start], head[start + 1 :]
    if not is_sure and _is_data(names, body):
        raise _no_header(source.name, start)
    notes = []
    if any(map(filled, head[:start])):
        notes.append(
            f"The table in {source.name} starts at row {start + 1} (`header_row`); the text above is skipped."
        )
    if not has_header:
        return Heading(None, start, start, is_sure, tuple(notes))
    if more := _subheadings(body, settings, min_units=3 if source.expected else 1):
        notes.append(f"{source.name} has {amount(more, 'more row')} of headings. Such rows are skipped.")
    is_sure = is_sure or any(is_word(names[i]) for i in _numeric_columns(body) if i < len(names))
    return Heading(names, start, start + 1 + more, is_sure, tuple(notes))


def count_expected(source: Source, head: Sequence[Row]) -> list[int]:
    """How many of the expected names each row holds, or 0 if that is under half of them."""
    expected = set(map(fold_name, source.expected))
    counts = [0] * len(head)
    for index, row in enumerate(head if expected else ()):
        counts[index] = len(expected.intersection(map(fold_name, row)))
        if counts[index] == len(expected):  # the rows below cannot hold more, and a wide file's take long
            break
    return [count if 2 * count >= len(expected) else 0 for count in counts]


def find_expected(source: Source, head: Sequence[Row]) -> int | None:
    """The index of the row that holds the expected names, if there is one."""
    counts = count_expected(source, head)
    return counts.index(max(counts)) if any(counts) else None


def names_label(source: Source, head: Sequence[Row]) -> bool:
    """Whether the header names the label column. A sheet of notes may mention it further down."""
    label = _label(source.settings)
    return label is not None and fold_name(label) in map(fold_name, head[_header_index(head, label)])


def confirm_heading(table: Table, heading: Heading) -> Table:
    """The table without repeats of its header. A header that is a row of text like the others is refused."""
    if heading.names is None:
        return table
    if not heading.is_sure and _names_are_values(table):
        raise _no_header(table.source, heading.start)
    repeats = np.full(len(table), len(table.columns) > 1)
    for name in table.columns:
        if repeats.any() and name not in table.row_names:
            repeats &= _holds_own_name(table, name)
    if not repeats.any():
        return table
    note = f"{table.source} has {amount(int(repeats.sum()), 'repeat')} of its header. Such rows are skipped."
    return replace(table.keep(~repeats), notes=(*table.notes, note))


def _no_header(source: str, start: int) -> InputError:
    return InputError(
        f"{source}, row {start + 1} looks like data, not like column names. If the file has no header, "
        f"give --no-header ({setting('header', False)}). Otherwise name the header's row, as in "
        f"{setting('header_row', start + 1)}."
    )


def _label(settings: FileSettings) -> str | None:
    return settings.label if isinstance(settings, DataSettings) else None


def _first_row(head: Sequence[Row]) -> int:
    body = [row for row in head if filled(row) > 1]
    width = usual_width(head)
    return next(
        index
        for index, row in enumerate(head)
        if filled(row) > 1
        or (filled(row) and not (body and (len(row) < width or is_remark(row, body, width))))
    )


def _header_index(head: Sequence[Row], label: str | None) -> int:
    widest = max(map(filled, head))
    first = next(index for index, row in enumerate(head) if 2 * filled(row) > widest)
    # A wide title, or a row of headings over groups of columns, may stand above the fuller row of names.
    start = first
    for index, row in enumerate(head[first : first + MAX_HEADING_ROWS], first):
        upper, body = head[start], head[index + 1 :]
        has_label = label in {cell.strip() for cell in row} - {cell.strip() for cell in upper}
        gains_names = filled(row[1:]) > filled(upper[1:]) or (
            (has_label or filled(row) > filled(upper)) and not _recurs(row, body)
        )
        if gains_names and not _numbers(row) and _names_numbers(row, body):
            start = index
    return start


def _subheadings(body: Sequence[Row], settings: FileSettings, min_units: int) -> int:
    """How many rows of units or descriptions stand between the names and the data.

    Such a row has at least `min_units` different words above numbers. New rows need more, or a row with a few
    bad cells would vanish unscored.
    """
    markers = {*MISSING, *NO_NUMBER, *(str(marker).strip().lower() for marker in settings.missing)}
    count = next((index for index, row in enumerate(body[:MAX_HEADING_ROWS]) if _numbers(row)), 0)
    data = body[count:]
    if not any(map(filled, body[:count])) or len(data) < MAX_HEADING_ROWS:
        return 0
    columns = {i: set(cells_at(data, i)) for i in _numeric_columns(data)}
    amounts = {i for i, values in columns.items() if len(values) > 2 and not any(map(is_word, values))}
    for row in filter(filled, body[:count]):
        cells = {i: cell.strip().lower() for i, cell in enumerate(row) if cell.strip().lower() not in markers}
        units = {cell for i, cell in cells.items() if i in amounts and not re.search(r"(?<![a-z])\d", cell)}
        # One odd word may be a bad cell in a row of data, unless the row holds nothing else.
        if len(units) < max(min_units, 1 if cells.keys() <= amounts else 2) or _recurs(row, data):
            return 0
    return count


def _recurs(row: Row, body: Sequence[Row]) -> bool:
    """Whether one of a row's words is also a value of its column."""
    others = [other for other in body if other != row]
    return any(is_word(cell) and cell.strip() in cells_at(others, i) for i, cell in enumerate(row))


def _numbers(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if NUMBER.fullmatch(cell)}


def _numeric_columns(body: Sequence[Row]) -> set[int]:
    return set().union(*map(_numbers, body[:MAX_HEADING_ROWS]))


def _names_numbers(row: Row, body: Sequence[Row]) -> bool:
    above = [row[position] for position in _numeric_columns(body) if position < len(row)]
    return bool(above) and all(cell.strip().lower() not in MISSING for cell in above)


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    numbers = [row[position].strip() for position in sorted(_numbers(row))]
    counts_up = all(map(str.isdecimal, numbers)) and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))
    if counts_up and len(numbers) > 2:  # columns named 0, 1, 2, or by year
        return False
    return 2 * len(numbers) > len(_numeric_columns(body))


def _holds_own_name(table: Table, name: str) -> NDArray[np.bool_]:
    cells = table.columns[name]
    if not is_text(cells):
        return np.zeros(len(table), dtype=bool)
    return np.asarray(pc.equal(pc.utf8_trim(cells, " \t\ufeff"), name).fill_null(False), dtype=bool)


def _names_are_values(table: Table) -> bool:
    """Whether most columns of few values have their name among them."""
    own = {
        name: _holds_own_name(table, name)
        for name, cells in table.columns.items()
        if len(cells[:HEAD_ROWS].unique()) <= max(min(len(table), HEAD_ROWS) / 2, 2)
    }
    recurring = {name for name, rows in own.items() if rows.any()}
    label = table.match(_label(table.settings) or "")
    if label is not None:  # the user's word for a column is its name, unless all speaks against that
        everywhere = np.logical_and.reduce(list(own.values()))
        return (
            label in recurring and len(own) > 1 and all((rows & ~everywhere).any() for rows in own.values())
        )
    return bool(recurring) and 2 * len(recurring) >= len(own)
