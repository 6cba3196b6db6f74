"""The spreadsheets of Excel and LibreOffice, through calamine."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from threshgrid.tasks.data.formats.columnar import MAX_WHOLE, Typed, spell, typed_cells, typed_table
from threshgrid.tasks.data.formats.layout import (
    confirm_heading,
    describe_footer,
    filled,
    find_expected,
    find_footer,
    find_heading,
    names_label,
)
from threshgrid.tasks.data.formats.source import HEAD_ROWS, Source, unnamed
from threshgrid.tasks.data.table import Table, quote
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import setting

WORKBOOK_MAGIC = (b"PK", b"\xd0\xcf")
TEXT_DATE = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d")


def read_workbook(source: Source) -> Table:
    rows, notes = _read_sheet(source)
    head = [list(map(spell, row)) for row in rows[: source.head_rows]]
    heading = find_heading(source, head)
    numbers = range(heading.above + 1, len(rows) + 1)
    tail = {number: list(map(spell, rows[number - 1])) for number in numbers[-HEAD_ROWS:]}
    end = find_footer(tail, len(head[0]))
    body = rows[heading.above : end and end - 1]
    columns = []
    for position, name in enumerate(heading.names or map(unnamed, range(len(head[0])))):
        values = [row[position] for row in body]
        _refuse_half_read_dates(source, name.strip() or unnamed(position), values)
        columns.append(_cells(values))
    table = typed_table(source, heading.names, columns, numbers[: len(body)])
    notes += heading.notes + describe_footer(source.name, tail, end)
    return confirm_heading(replace(table, notes=notes), heading)


def _read_sheet(source: Source) -> tuple[list[list[Any]], tuple[str, ...]]:
    """The rows of the sheet with the table, from its cell A1, and a note if there was a choice."""
    try:
        with source.open_seekable() as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(source, book)
            notes = (f"The sheet {sheet.name!r} of {source.name} is read. To read another, set `sheet`.",)
            source.check_size(sheet.height - 1, sheet.width)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            _fill_merged(rows, [] if source.ending == ".ods" else sheet.merged_cell_ranges)
            return rows, notes if len(book.sheet_names) > 1 else ()
    except PasswordError:
        raise InputError(f"{source.name} has a password. Save a copy without one.") from None
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise InputError(
                f"{source.name} has a sheet that spans too many cells. {error}. Delete any stray cell far "
                "from the table, or save the table as CSV or Parquet."
            ) from None
        with source.open() as file:
            if file.read(2) in WORKBOOK_MAGIC:
                raise OSError(error) from None
        raise InputError(
            f"{source.name} is no spreadsheet, but probably text under that ending. Change the ending to "
            ".csv. If it is HTML or XML, open it in Excel and save it as .xlsx."
        ) from None


def _choose_sheet(source: Source, book: CalamineWorkbook) -> Any:
    """The sheet that is named, or else the visible one with the model's columns, the label, or a table."""
    load = partial(book.get_sheet_by_name, load_merged_cells=source.ending != ".ods")
    listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in listed]
    if (wanted := source.settings.sheet) is not None:
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return load(name)
        raise InputError(f"{source.name} has no sheet {wanted!r}. {suggest(wanted, names)}")
    if not names:
        raise InputError(f"{source.name} has no sheet of cells.")
    visible = [load(sheet.name) for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
    tables = [sheet for sheet in visible if sum(filled(row) > 1 for row in _head(sheet)) > 1]
    tables = (
        [sheet for sheet in visible if find_expected(source, _head(sheet)) is not None]
        or [sheet for sheet in tables if names_label(source, _head(sheet))]
        or tables
    )
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.name) for sheet in tables)
        largest = max(tables, key=lambda sheet: sheet.height * sheet.width)
        raise InputError(
            f"{source.name} has tables on several sheets: {titles}. Choose one, such as the largest, with "
            f"{setting('sheet', largest.name)}."
        )
    return (tables or visible or [load(names[0])])[0]


def _fill_merged(rows: list[list[Any]], ranges: Sequence[Any]) -> None:
    """Gives a merged cell's value to each row that it spans. A row with nothing of its own stays blank."""
    for (top, column), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(cell is not None for cell in row):
                row[column] = rows[top][column]


def _refuse_half_read_dates(source: Source, name: str, values: Sequence[object]) -> None:
    """Excel takes days up to 12 for months if it expects the other order, and leaves the rest as text."""
    dates = [value for value in values if isinstance(value, date)]
    if any(day.day > 12 for day in dates) or all(day.day == day.month for day in dates):
        return
    texts = (TEXT_DATE.match(value) for value in values if isinstance(value, str))
    if source.needs(name) and (
        late := next((t for t in texts if t and max(map(int, t.groups())) > 12), None)
    ):
        raise InputError(
            f"{source.name}, column {name!r} has dates only for days up to 12, and text such as "
            f"{quote(late.string)} for the others. The spreadsheet has probably swapped day and month on "
            "import. Use the file that was imported, or import it again with the dates as text."
        )


def _head(sheet: Any) -> list[list[str]]:
    return [list(map(spell, row)) for row in sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)]


def _cells(values: list[object]) -> Typed:
    """One column's cells, as `typed_cells` gives them.

    A sheet stores all numbers as floats. Whole ones become text, so that a long id keeps its digits.
    """
    cells, exact = typed_cells(values)
    if cells.type != pa.string():
        numbers = np.nan_to_num(np.asarray(cells.cast(pa.float64(), safe=False)))
        if ((numbers == np.rint(numbers)) & (np.abs(numbers) < MAX_WHOLE)).all():
            return pa.array(map(spell, cells.to_pylist()), pa.string()), None
        return cells, None
    return cells.fill_null(""), exact
