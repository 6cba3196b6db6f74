"""What separates the cells of a text file."""

import csv
import re
from collections.abc import Sequence

from threshgrid.tasks.data.formats import header
from threshgrid.tasks.data.formats.rows import Row, filled, usual_width
from threshgrid.tasks.data.formats.source import Source

MARKS = "\t;|,"  # the comma comes last: it may be a decimal mark in a file that uses another
SPACE = " "
SPACED_CELL = re.compile(r'"(?:[^"]|"")*"(?=\s|$)|[^ \t\r\n]+')


def find_separator(source: Source) -> str:
    """The separator under which a row holds the expected names or, failing that, most rows agree."""
    if source.settings.separator:
        return source.settings.separator
    lines = source.head[(source.settings.header_row or 1) - 1 :]
    rows = {separator: split(lines, separator) for separator in MARKS + SPACE}
    named = {separator: max(header.count_expected(source, rows[separator]), default=0) for separator in rows}
    if any(named.values()):
        return max(named, key=named.__getitem__)
    wide = [mark for mark in MARKS if usual_width(rows[mark]) >= len(source.expected)]
    best = max(wide or MARKS, key=lambda mark: _splitting(rows[mark]) + _agreeing(rows[mark]))
    # Spaces also stand inside cells and titles, so they separate only where nothing else does.
    half = sum(map(bool, map(str.strip, lines))) / 2
    return SPACE if _splitting(rows[best]) <= half < _agreeing(rows[SPACE]) else best


def split(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator != SPACE:
        return list(csv.reader(lines, delimiter=separator))
    width = spaced_width(lines)
    return [_spaced_row(squeeze(line, width), width) for line in lines]


def spaced_width(lines: Sequence[str]) -> int:
    """How many cells a row has between spaces. Two spaces may be padding, or stand around an empty cell."""
    padded, exact = list(map(SPACED_CELL.findall, lines)), list(map(_between_spaces, lines))
    return usual_width(max(padded, exact, key=_agreeing))


def squeeze(line: str, width: int) -> str:
    """The line with one space between its cells, and no line end."""
    cells = SPACED_CELL.findall(line)
    if len(cells) < width and len(_between_spaces(line)) == width:
        return line.rstrip("\r\n")
    return SPACE.join(cells)


def _between_spaces(line: str) -> list[str]:
    return next(csv.reader([line], delimiter=SPACE))


def _spaced_row(line: str, width: int) -> list[str]:
    """A row's cells, or a title or a comment as one cell. NumPy writes its header as a comment."""
    cells = _between_spaces(line.removeprefix("# "))
    fits = len(cells) == width or (len(cells) == width - 1 and not line.startswith("#"))
    return cells if fits or not cells else [line]


def _splitting(rows: Sequence[Row]) -> int:
    return sum(len(row) > 1 for row in rows)


def _agreeing(rows: Sequence[Row]) -> int:
    width = usual_width(rows)
    return sum(len(row) == width > 1 and filled(row) > 0 for row in rows)
