"""The answer's blocks as lines of a terminal."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.overview import Overview
from threshgrid.analysis.screen import Block, Role, comparison, screen
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.wording import Sheet
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import Line, in_callers_terms, print_lines, stdout

MIN_WIDTH = 20
MAX_WIDTH = 100
SCREEN_WIDTH = 80
SCREEN_LINES = 14  # the path of the report makes 15
STYLES: dict[Role, str] = {"headline": "bold", "command": "bold", "warning": "yellow", "note": "dim"}


def verdict_lines(tables: Tables, width: int, *, in_full: bool = False) -> Iterator[Line]:
    """The answer, wrapped to at most that many columns. Unless it is wanted `in_full`, it fits one screen."""
    blocks = screen(Overview(tables), in_full=in_full)
    return _lines(blocks if in_full else _fitted(blocks), width)


def summary_lines(summary: Summary, width: int) -> Iterator[Line]:
    """One comparison in words, and its leading methods in a table."""
    return _lines(comparison(summary), width)


def show_verdict(tables: Tables) -> None:
    print_lines(verdict_lines(tables, stdout.width, in_full=True))


def _fitted(blocks: list[Block]) -> list[Block]:
    """The blocks less those that must give way, from the last one up, and with the gaps that still fit."""

    def room(shown: list[Block]) -> int:
        return SCREEN_LINES - len(list(_lines([one._replace(opens=False) for one in shown], SCREEN_WIDTH)))

    kept, doubts = list(blocks), 0
    note: list[Block] = []
    for block in reversed(blocks):
        if not block.is_needed and room(kept + note) < 0:
            kept.remove(block)
            doubts += block.role == "doubt"
            note = [Block(f"The report has {amount(doubts, 'more doubt')}.", "note")] * bool(doubts)
    gaps = [block for block in reversed(kept) if block.opens][: max(room(kept + note), 0)]
    return [block._replace(opens=block in gaps) for block in kept] + note


def _lines(blocks: Iterable[Block], width: int) -> Iterator[Line]:
    width = max(min(width, MAX_WIDTH), MIN_WIDTH)
    for content, role, _, opens in blocks:
        yield from [Line()] * opens
        if isinstance(content, Sheet):
            yield from _table(content, width)
        elif role == "command":
            yield Line(f"  {content}", STYLES[role])  # unbroken, so that it can be pasted
        else:
            texts = wrap(in_callers_terms(content), width, break_on_hyphens=False)
            yield from (Line(text, STYLES.get(role)) for text in texts)


def _table(sheet: Sheet, width: int) -> Iterator[Line]:
    """The sheet in columns, of which the text ones are joined. A name that is too long gets its own line."""
    split = sheet.text_columns
    rows = [(": ".join(row[:split]), row[split:]) for row in (sheet.headings, *sheet.rows)]
    widths = [max(map(len, column)) for column in zip(*(cells for _, cells in rows), strict=True)]
    room = width - sum(widths) - 2 * len(widths)
    first = max((cell_len(name) for name, cells in rows if any(cells) and cell_len(name) <= room), default=0)
    for place, (name, cells) in enumerate(rows):
        style, numbers = None if place else "dim", "  ".join(map(str.rjust, cells, widths))
        is_apart = cell_len(name) > first and any(cells)
        yield from [Line(name, style)] * is_apart
        start = " " * first if is_apart else name + " " * (first - cell_len(name))
        yield Line(f"{start}  {numbers}".rstrip(), style)
