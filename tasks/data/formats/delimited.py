"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from threshgrid.tasks.data.formats import header
from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.formats.header import Row
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Table, is_text, matches, quote
from threshgrid.tasks.errors import InputError

Opener = Callable[[], IO[bytes]]
SEPARATORS = "\t;|,"  # the comma comes last: it may be a decimal mark in a file that uses another
HEAD_LINES = 200
BLOCK_BYTES = 8 << 20  # also the longest row
MEASUREMENT = re.compile(r"-?\d+\.\d{8,}")


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # rows above the data
    width: int
    measured: frozenset[int]  # long fractions, which nobody needs as text: parsing at once halves the memory


def read_delimited(source: str, open_bytes: Opener, settings: FileSettings) -> Table:
    with io.TextIOWrapper(open_bytes(), settings.encoding, newline="") as file:
        lines = list(islice(file, HEAD_LINES + (settings.header_row or 0)))
    if any("\0" in line for line in lines):
        raise UnicodeError
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separator = settings.separator or _find_separator(lines[(settings.header_row or 1) - 1 :])
    head = _split(lines, separator)
    start = header.find_start(source, head, settings)
    skip = start + settings.header
    width = _usual_width(head[skip:])
    if width == 0:
        raise InputError(f"{source} has no rows of data.")
    layout = Layout(separator, skip, width, _measured(head[skip:]))
    try:
        columns, rows = _parse(source, open_bytes, settings, layout)
    except pa.ArrowInvalid:  # text among the measurements: let the column's reader judge it
        columns, rows = _parse(source, open_bytes, settings, replace(layout, measured=frozenset()))
    names = _names(source, head[start], head[skip:], width) if settings.header else None
    table = build(source, names, columns, rows, settings)
    _refuse_open_quotes(table, layout)
    notes = header.skipped(source, head, start)
    if width == 1:
        notes += (f"{source} reads as one column. If it has more, set `separator`.",)
    return replace(table, separator=separator, notes=notes)


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator))


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if header.filled(row))
    return max(widths, key=lambda width: (width > 1, widths[width]), default=0)


def _find_separator(lines: Sequence[str]) -> str:
    def agreeing_rows(separator: str) -> int:
        rows = _split(lines, separator)
        width = _usual_width(rows)
        return sum(len(row) > 1 for row in rows) + sum(len(row) == width > 1 for row in rows)

    return max(SEPARATORS, key=agreeing_rows)


def _measured(body: Sequence[Row]) -> frozenset[int]:
    return frozenset(i for row in body[:5] for i, cell in enumerate(row) if MEASUREMENT.fullmatch(cell))


def _names(source: str, names: Row, body: Sequence[Row], width: int) -> list[str]:
    """The header at the width of the data. Either may end in separators that the other lacks."""
    if header.filled(names[width:]) or any(header.filled(row[len(names) :]) for row in body):
        raise InputError(
            f"{source} has {len(names)} column names, but rows of {width} cells. Give every column a name, "
            "and put quotes around cells that hold the separator, such as numbers with a decimal comma. "
            "If the file is right, set `header_row` or `separator`."
        )
    return [*names, *[""] * width][:width]


def _parse(source: str, open_bytes: Opener, settings: FileSettings, layout: Layout) -> tuple[list[Any], Any]:
    blank: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f" \t\x1a{layout.separator}") and not _is_comment(row):
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    types = {str(i): pa.float64() if i in layout.measured else pa.string() for i in range(layout.width)}
    try:
        with open_bytes() as file:
            cells = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # threads would lose the row numbers
                    block_size=BLOCK_BYTES,
                    skip_rows_after_names=layout.skip,
                    column_names=list(types),
                    encoding=settings.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_odd_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=types),
            )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"{source}, row {ragged[0].number} has {ragged[0].actual_columns} cells where the other rows "
                f"have {layout.width}: {quote(ragged[0].text)}. Mend or remove it, and put quotes around "
                f"cells that hold {layout.separator!r}. If that is not the separator, set `separator`."
            ) from None
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        raise
    numbers = np.arange(len(cells) + len(blank)) + layout.skip + 1
    return cells.columns, numbers[~np.isin(numbers, blank)]


def _refuse_open_quotes(table: Table, layout: Layout) -> None:
    """A quote that is never closed swallows the rows below it, and leaves a table that looks whole."""
    separator = rf"\x{ord(layout.separator):02x}"
    whole_row = rf"(?s).*\n(?:[^\n{separator}]*{separator}){{{min(layout.width - 1, 100)}}}[^\n]*\n.*"
    for name, cells in table.columns.items():
        if is_text(cells) and pc.any(pc.match_substring(cells, "\n")).as_py():
            table.refuse(
                name, matches(cells, whole_row), "runs over whole rows", "Close or remove its quote."
            )


def _is_comment(row: Any) -> bool:
    return bool(row.text.startswith("# "))
