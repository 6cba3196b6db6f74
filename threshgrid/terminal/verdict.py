"""The answer's blocks as lines of a terminal."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from rich.cells import cell_len

from threshgrid.analysis.overview import Overview
from threshgrid.analysis.screen import Block, Role, comparison, screen
from threshgrid.analysis.sheet import Sheet
from threshgrid.analysis.summary import Summary
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.words import amount
from threshgrid.terminal.streams import Line, print_lines, stdout
from threshgrid.terminal.terms import in_callers_terms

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
    """The blocks less those that must give way: the gaps go first, and then the last that are not needed."""
    closed, left_out = [block._replace(opens=False) for block in blocks], 0

    def with_note(kept: list[Block]) -> list[Block]:
        return [*kept, *[Block(f"The report has {amount(left_out, 'more doubt')}.", "note")] * bool(left_out)]

    def fits(kept: list[Block]) -> bool:
        return len(list(_lines(with_note(kept), SCREEN_WIDTH))) <= SCREEN_LINES

    if fits(blocks):
        return blocks
    for block in reversed([block for block in closed if not block.is_needed]):
        if not fits(closed):
            closed.remove(block)
            left_out += block.role == "doubt"
    return with_note(closed)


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
