"""CSV, TSV and their relatives."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, starmap
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from threshgrid.tasks.data.formats.layout import (
    MAX_FOOTER_ROWS,
    NUMBER,
    Heading,
    Row,
    cells_at,
    confirm_heading,
    count_expected,
    describe_footer,
    filled,
    find_footer,
    find_heading,
    usual_width,
)
from threshgrid.tasks.data.formats.source import HEAD_ROWS, Outline, Source, Span, build, span_count, unnamed
from threshgrid.tasks.data.table import Cells, Table, fold_name, is_text, matches, quote
from threshgrid.tasks.errors import InputError

SURE_ROWS = 10
MAX_COUNTED = 100  # separators in a line
BLOCK_BYTES = 8 << 20  # also the longest row
PIECE_BLOCK_BYTES = 1 << 20  # Arrow reads 32 blocks ahead
LONG_FRACTION = re.compile(r"-?\d+\.\d{8,}")
PLAIN_FRACTION = re.compile(r"-?0\.\d+|-\d+\.\d\d?")  # no code, date or grouped number looks like this
PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?|NA|\?")

MARKS = "\t;|,"  # the comma comes last: it may be a decimal mark in a file that uses another
SPACE = " "
SPACED_CELL = re.compile(r'"(?:[^"]|"")*"(?=\s|$)|[^ \t\r\n]+')


@dataclass(frozen=True)
class Layout:
    separator: str
    above: int  # rows above the data
    width: int
    measured: frozenset[int]  # columns that nobody needs as text: parsing them at once saves time and memory


@dataclass(frozen=True)
class Body:
    columns: list[Cells]
    rows: NDArray[np.int64]
    ragged: dict[int, Any]  # Arrow's reports of rows with too many or too few cells, by row
    is_last: bool = True


def read_delimited(source: Source) -> Iterator[Table]:
    separator, head, heading, width = _shape(source)
    sample = [row for row in head[heading.above :] if len(row) == width and filled(row)]
    names = None if heading.names is None else _names(source, heading.names, sample, width, separator)
    source.check_text_size(width, heading.above)
    layout = Layout(separator, heading.above, width, _measured(source, names, sample))
    notes = heading.notes
    if names and heading.names and names[0] != heading.names[0]:
        notes += (
            f"The header of {source.name} is one name short, so the first column is read as row names.",
        )
    if width == 1 and len(source.expected) != 1:
        notes += (f"{source.name} reads as one column. If it has more, set `separator`.",)
    for body in _bodies(source, layout):
        body, below = _without_footer(source, body, layout) if body.is_last else (body, ())
        table = build(source.name, names, body.columns, body.rows, source.settings)
        _refuse_open_quotes(table, layout)
        yield confirm_heading(replace(table, separator=separator, notes=notes + below), heading)


def outline_delimited(source: Source) -> Outline:
    """The file's size, with spans of whole rows if its bytes can be entered anywhere."""
    separator, _, heading, width = _shape(source)
    whole = source.outline_of_lines(width, heading.above)
    if source.packing or separator == SPACE or "\n".encode(source.settings.encoding) != b"\n":
        return whole
    count = span_count(whole.rows, width)
    found = (_row_start(source, source.size * one // count, separator, width) for one in range(1, count))
    edges = [0, *sorted(set(filter(None, found))), Span().stop]
    return whole._replace(spans=list(starmap(Span, pairwise(edges))))


def _shape(source: Source) -> tuple[str, Sequence[Row], Heading, int]:
    """The separator, the first rows, the heading and the number of columns."""
    separator = find_separator(source)
    head = split_lines(source.head, separator)
    heading = find_heading(source, head)
    return separator, head, heading, usual_width(head[heading.above :], len(heading.names or ()))


def _row_start(source: Source, offset: int, separator: str, width: int) -> int | None:
    """Where a row starts soon after `offset`. A line ends one only if full rows come before and after it."""
    with source.stored.open("rb") as file:
        file.seek(offset)
        lines = file.read(PIECE_BLOCK_BYTES // 8).split(b"\n")[:-1]
    texts = [f"{line.decode(source.settings.encoding, 'replace')}\n" for line in lines]
    for first in range(1, len(lines) - 2 * SURE_ROWS):
        own, later = (
            split_lines(texts[first : first + 1], separator),
            texts[first + 1 :][: 2 * SURE_ROWS],
        )
        rows = [*own, *split_lines(later, separator)[:-1]]
        is_closed = texts[first].count('"') % 2 == 0
        if is_closed and len(rows) > 2 and all(len(row) == width and filled(row) for row in rows):
            return offset + sum(len(line) + 1 for line in lines[: first + 1])
    return None


def _measured(source: Source, names: Row | None, sample: Sequence[Row]) -> frozenset[int]:
    measured = {i for row in sample[:5] for i, cell in enumerate(row) if LONG_FRACTION.fullmatch(cell)}
    if len(sample) > HEAD_ROWS / 2 and source.settings.decimal != ",":
        numeric = set(map(fold_name, source.numeric)) if source.is_worth_cutting else set()
        wanted = [position for position, name in enumerate(names or ()) if fold_name(name) in numeric]
        for position in wanted if source.expected else range(len(sample[0])):
            cells = set(cells_at(sample, position))
            is_plain = all(map(PLAIN_NUMBER.fullmatch, cells)) and any(map(PLAIN_FRACTION.fullmatch, cells))
            if is_plain and 2 * len(cells) > len(sample):
                measured.add(position)
    return frozenset(measured)


def _names(source: Source, names: Row, sample: Sequence[Row], width: int, separator: str) -> list[str]:
    """The header at the width of the data. Either may end in separators that the other lacks."""
    overflows = any(filled(row[len(names) :]) for row in sample)
    # A few new rows cannot show that their first cells are names, so they have them only if training's had.
    may_name_rows = width == len(names) + 1 and (
        unnamed(0) in source.expected if source.expected else overflows
    )
    if may_name_rows and _start_with_names(sample) and (separator != "," or not _split_cells(sample)):
        return ["", *names]
    if overflows or filled(names[width:]):
        raise InputError(
            f"{source.name} has {len(names)} column names, but rows of {width} cells. Give every column a "
            "name, and put quotes around cells that hold the separator, such as numbers with a decimal "
            "comma. If the file is right, set `header_row` or `separator`."
        )
    return [*names, *[""] * width][:width]


def _start_with_names(sample: Sequence[Row]) -> bool:
    """Whether each row starts with its own name or number, as R writes them."""
    first = set(cells_at(sample, 0))
    return len(first) == len(sample) and all(cell.isdecimal() or not NUMBER.fullmatch(cell) for cell in first)


def _split_cells(sample: Sequence[Row]) -> bool:
    """Whether a comma within a number or a phrase could be what gives each row a cell too many."""
    has_points = any(re.fullmatch(r"-?\d*\.\d+", cell) for row in sample for cell in row)
    number = re.compile(
        r"(^|,)[^,.\d]?\d+," + (r"\d{3}(\.\d+)?" if has_points else r"\d+") + "[^,.\\d]*(,|$)"
    )
    padded = [[cell.startswith(" ") for cell in row[1:]] for row in sample]
    in_phrase = all(any(row) and not all(row) for row in padded)
    return in_phrase or all(number.search(",".join(row)) for row in sample)


def _open(source: Source, layout: Layout) -> tuple[IO[bytes], str]:
    """The bytes to parse, and their encoding."""
    if (span := source.span) and span[:2] != Span()[:2]:
        file = pa.OSFile(str(source.stored))
        return file.get_stream(span.start, min(span.stop, file.size()) - span.start), source.settings.encoding
    if layout.separator != SPACE:
        return source.open(), source.settings.encoding
    squeezed = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    for row, line in enumerate(source.lines()):
        is_data = row >= layout.above and not line.startswith("# ")
        squeezed.write(f"{squeeze(line, layout.width) if is_data else ''}\n".encode())
    squeezed.seek(0)
    return squeezed, "utf-8"


def _bodies(source: Source, layout: Layout) -> Iterator[Body]:
    done = 0
    try:
        for body in _parse(source, layout, PIECE_BLOCK_BYTES if source.piece_cells else BLOCK_BYTES):
            yield body
            done += 1
    except pa.ArrowInvalid:  # a very long row, or text among the measurements, which their reader will judge
        yield from islice(_parse(source, replace(layout, measured=frozenset()), BLOCK_BYTES), done, None)


def _parse(source: Source, layout: Layout, block_bytes: int) -> Iterator[Body]:
    """The rows in pieces. The last is the longest, so that it holds all of any footer."""
    types = {str(i): pa.float64() if i in layout.measured else pa.string() for i in range(layout.width)}
    held, size = pa.schema(types).empty_table(), source.piece_rows(layout.width)
    blank: list[int] = []
    ragged: dict[int, Any] = {}
    span = source.span or Span()
    last = span.rows_before if span.start else layout.above  # the number of the last row that was given out

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f" \t\x1a{layout.separator}") and not row.text.startswith("# "):
            ragged[span.rows_before + row.number] = row
        else:
            blank.append(span.rows_before + row.number)
        return "error" if len(ragged) > MAX_FOOTER_ROWS else "skip"

    def body_of(cells: pa.Table, is_last: bool) -> Body:
        odd = [number for number in (*blank, *ragged) if number > last]
        numbers = np.arange(len(cells) + len(odd)) + last + 1
        return Body(cells.columns, numbers[~np.isin(numbers, odd)][: len(cells)], ragged, is_last)

    try:
        for batch in _batches(source, layout, types, block_bytes, on_odd_row):
            held = pa.concat_tables([held, pa.table(batch)]) if len(held) else pa.table(batch)
            while len(held) >= 2 * size:
                yield (body := body_of(held[:size], is_last=False))
                held, last = held[size:], body.rows[-1]
    except pa.ArrowInvalid as error:
        if len(ragged) > MAX_FOOTER_ROWS:
            raise _ragged_error(source, layout, ragged) from None
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        raise
    is_last = span.stop == Span().stop
    if ragged and not is_last:
        raise _ragged_error(source, layout, ragged)
    yield body_of(held, is_last)


def _batches(
    source: Source, layout: Layout, types: dict[str, Any], block_bytes: int, on_odd_row: Callable[[Any], str]
) -> Iterator[Any]:
    """Arrow's record batches or, for a file that is not worth cutting up, its one table."""
    if len(source.head) <= layout.above:
        return
    file, encoding = _open(source, layout)
    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,  # threads would lose the row numbers
            block_size=block_bytes,
            skip_rows_after_names=0 if source.span and source.span.start else layout.above,
            column_names=list(types),
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_odd_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types, null_values=["?", *pyarrow.csv.ConvertOptions().null_values]
        ),
    )
    with file:
        if source.is_worth_cutting:
            yield from pyarrow.csv.open_csv(file, *options)
        else:
            yield pyarrow.csv.read_csv(file, *options)


def _without_footer(source: Source, body: Body, layout: Layout) -> tuple[Body, tuple[str, ...]]:
    """The rows above any footer, and a note on it. A ragged row among them is refused."""
    first = max(len(body.rows) - HEAD_ROWS, 0)
    last_cells = (cells[first:].cast(pa.string()).fill_null("").to_pylist() for cells in body.columns)
    tail: dict[int, Row] = dict(zip(body.rows[first:].tolist(), zip(*last_cells, strict=True), strict=True))
    tail |= {number: row.text.split(layout.separator) for number, row in body.ragged.items()}
    has_open_quote = any("\n" in row.text for row in body.ragged.values())  # it may have swallowed data
    start = None if has_open_quote else find_footer(tail, layout.width)
    if body.ragged and (start is None or min(body.ragged) < start):
        raise _ragged_error(source, layout, body.ragged)
    if start is not None:
        count = int(np.searchsorted(body.rows, start))
        body = Body([cells[:count] for cells in body.columns], body.rows[:count], {})
    return body, describe_footer(source.name, tail, start)


def _ragged_error(source: Source, layout: Layout, ragged: dict[int, Any]) -> InputError:
    row = ragged[min(ragged)]
    return InputError(
        f"{source.name}, row {min(ragged)} has {row.actual_columns} cells where the other rows have "
        f"{layout.width}: {quote(row.text)}. Correct or remove it, and put quotes around cells that hold "
        f"{layout.separator!r}. If that is not the separator, set `separator`."
    )


def _refuse_open_quotes(table: Table, layout: Layout) -> None:
    """Refuses a quote that is never closed.

    It swallows the rows below, and leaves a table that looks whole.
    """
    separator = rf"\x{ord(layout.separator):02x}"

    def line(separators: int) -> str:
        count = separators if separators <= MAX_COUNTED else f"{MAX_COUNTED},"
        return rf"(?:[^\n{separator}]*{separator}){{{count}}}[^\n{separator}]*"

    for place, (name, cells) in enumerate(table.columns.items()):
        if is_text(cells) and pc.any(pc.match_substring(cells, "\n")).as_py():
            # Free text has lines too, but not with just the cells that rows would have.
            whole_row = (
                rf"{line(layout.width - 1 - place)}(?:\n\s*{line(layout.width - 1)})+\n\s*(?:{line(place)})?"
            )
            table.refuse(
                name,
                matches(cells, whole_row),
                "opens a quote that swallows the rows below it",
                "Close or remove the quote.",
            )


def find_separator(source: Source) -> str:
    """The separator under which a row holds the expected names or, failing that, most rows agree."""
    if source.settings.separator:
        return source.settings.separator
    lines = source.head[(source.settings.header_row or 1) - 1 :]
    rows = {separator: split_lines(lines, separator) for separator in MARKS + SPACE}
    named = {separator: max(count_expected(source, rows[separator]), default=0) for separator in rows}
    if any(named.values()):
        return max(named, key=named.__getitem__)
    wide = [mark for mark in MARKS if usual_width(rows[mark]) >= len(source.expected)]
    best = max(wide or MARKS, key=lambda mark: _splitting(rows[mark]) + _agreeing(rows[mark]))
    # Spaces also stand inside cells and titles, so they separate only where nothing else does.
    half = sum(map(bool, map(str.strip, lines))) / 2
    return SPACE if _splitting(rows[best]) <= half < _agreeing(rows[SPACE]) else best


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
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
