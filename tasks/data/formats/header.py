"""Where the table starts in a text file or a sheet, below any title, and which row names its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.formats.footer import is_remark
from threshgrid.tasks.data.formats.rows import NUMBER, Row, cells_at, filled, is_word, usual_width
from threshgrid.tasks.data.formats.source import HEAD_ROWS, Source
from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.data.spelling import NO_NUMBER
from threshgrid.tasks.data.table import MISSING, Table, fold_name, is_text
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount, setting

MAX_HEADING_ROWS = 10


@dataclass(frozen=True)
class Heading:
    names: Row | None  # None if the file has no header
    start: int  # the index of the header or, without one, of the first row of data
    above: int  # how many rows stand above the data
    is_sure: bool  # False if the names may yet turn out to be a row of text
    notes: tuple[str, ...]


def find(source: Source, head: Sequence[Row]) -> Heading:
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


def confirm(table: Table, heading: Heading) -> Table:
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
