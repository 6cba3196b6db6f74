"""Totals and remarks around a table, told from its rows."""

import re
from collections.abc import Mapping, Sequence

from threshgrid.tasks.data.formats.rows import NUMBER, Row, cells_at, filled, is_word
from threshgrid.tasks.data.table import quote
from threshgrid.tasks.words import amount

MAX_ROWS = 30
MIN_ROWS_ABOVE = 10  # fewer do not show what a column holds
TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale)\b:?", re.IGNORECASE)


def find(tail: Mapping[int, Row], width: int) -> int | None:
    """The number of the footer's first row, given a file's last rows by their numbers.

    A footer starts below a blank row or with a row of totals, and holds nothing that could be data.
    """
    numbers = sorted(number for number, row in tail.items() if filled(row))
    for index in range(max(len(numbers) - MAX_ROWS, 1), len(numbers)):
        body, rest = ([tail[number] for number in part] for part in (numbers[:index], numbers[index:]))
        is_apart = numbers[index] > numbers[index - 1] + 1 or _is_total(rest[0], body, width)
        if is_apart and all(is_remark(row, body, width) for row in rest):
            return numbers[index]
    return None


def describe(source: str, tail: Mapping[int, Row], start: int | None) -> tuple[str, ...]:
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
