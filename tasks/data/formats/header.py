"""Where the table starts in a text file or a sheet, below any title."""

import re
from collections.abc import Sequence
from itertools import pairwise

from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import MISSING
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

Row = Sequence[str]
NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")
MAX_HEADING_ROWS = 10


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_start(source: str, head: Sequence[Row], settings: FileSettings) -> int:
    """The index of the header among a file's first rows, or of the first data row if there is no header."""
    if not any(map(filled, head)):
        raise InputError(f"{source} is empty.")
    if settings.header_row is not None:
        if settings.header_row > len(head):
            raise InputError(f"{source} has only {len(head)} rows, so `header_row` points past its end.")
        return settings.header_row - 1
    widest = max(map(filled, head))
    if not settings.header:
        return next(index for index, row in enumerate(head) if filled(row) >= min(2, widest))
    start = _header_index(head, widest)
    if _is_data(head[start], head[start + 1 :]):
        raise InputError(
            f"{source}, row {start + 1} looks like data, not like column names. If the file has no header, "
            f"give --no-header ({setting('header', False)}). Otherwise name the header's row, as in "
            f"{setting('header_row', start + 1)}."
        )
    return start


def skipped(source: str, head: Sequence[Row], start: int) -> tuple[str, ...]:
    if not any(map(filled, head[:start])):
        return ()
    return (f"The table in {source} starts at row {start + 1} (`header_row`); the text above is skipped.",)


def _header_index(head: Sequence[Row], widest: int) -> int:
    first = next(index for index, row in enumerate(head) if 2 * filled(row) > widest)
    # A wide title, or a row of headings over groups of columns, may stand above the fuller row of names.
    start = first
    for index, row in enumerate(head[first : first + MAX_HEADING_ROWS], first):
        gains_names = filled(row[1:]) > filled(head[start][1:])
        if gains_names and not _numbers(row) and _names_numbers(row, head[index + 1 :]):
            start = index
    return start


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
