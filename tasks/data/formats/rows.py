"""Questions about rows of text, from which the layout of a file or a sheet is told."""

import re
from collections import Counter
from collections.abc import Sequence

from threshgrid.tasks.data.table import MISSING

Row = Sequence[str]
NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")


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
