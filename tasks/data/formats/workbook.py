"""The spreadsheets of Excel and LibreOffice, through calamine."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from threshgrid.tasks.data.formats import footer, header
from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.formats.rows import filled
from threshgrid.tasks.data.formats.source import HEAD_ROWS, Source
from threshgrid.tasks.data.formats.values import MAX_WHOLE, spell, typed_cells
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import setting


def read_workbook(source: Source) -> Table:
    rows, notes = _read_sheet(source)
    head = [list(map(spell, row)) for row in rows[: source.head_rows]]
    heading = header.find(source, head)
    numbers = range(heading.above + 1, len(rows) + 1)
    tail = {number: list(map(spell, rows[number - 1])) for number in numbers[-HEAD_ROWS:]}
    end = footer.find(tail, len(head[0]))
    body = rows[heading.above : end and end - 1]
    columns = [_cells([row[position] for row in body]) for position in range(len(head[0]))]
    table = build(
        source.name,
        heading.names,
        [cells for cells, _ in columns],
        np.asarray(numbers[: len(body)], dtype=np.int64),
        source.settings,
        exact={position: exact for position, (_, exact) in enumerate(columns) if exact is not None},
    )
    notes += heading.notes + footer.describe(source.name, tail, end)
    return header.confirm(replace(table, notes=notes), heading)


def _read_sheet(source: Source) -> tuple[list[list[Any]], tuple[str, ...]]:
    """The rows of the sheet with the table, from its cell A1, and a note if there was a choice."""
    try:
        with source.open_seekable() as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose_sheet(source, book)
            notes = (f"The sheet {sheet.name!r} of {source.name} is read. To read another, set `sheet`.",)
            source.check_size(sheet.height - 1, sheet.width)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            return rows, notes if len(book.sheet_names) > 1 else ()
    except PasswordError:
        raise InputError(f"{source.name} has a password. Save a copy without one.") from None
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise InputError(
                f"{source.name} has a sheet that spans too many cells. {error}. Delete any stray cell far "
                "from the table, or save the table as CSV or Parquet."
            ) from None
        raise OSError(error) from None


def _choose_sheet(source: Source, book: CalamineWorkbook) -> Any:
    listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in listed]
    if (wanted := source.settings.sheet) is not None:
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return _load(book, name)
        raise InputError(f"{source.name} has no sheet {wanted!r}. {suggest(wanted, names)}")
    if not names:
        raise InputError(f"{source.name} has no sheet of cells.")
    visible = [_load(book, sheet.name) for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
    tables = [sheet for sheet in visible if header.find_expected(source, _head(sheet)) is not None]
    tables = tables or [sheet for sheet in visible if sum(filled(row) > 1 for row in _head(sheet)) > 1]
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.name) for sheet in tables)
        raise InputError(
            f"{source.name} has tables on several sheets: {titles}. Choose one, as in "
            f"{setting('sheet', tables[0].name)}."
        )
    return (tables or visible or [_load(book, names[0])])[0]


def _load(book: CalamineWorkbook, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _head(sheet: Any) -> list[list[str]]:
    return [list(map(spell, row)) for row in sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)]


def _cells(values: list[object]) -> tuple[Cells, Cells | None]:
    """One column's cells, as `typed_cells` gives them.

    A sheet stores all numbers as floats. Whole ones become text, so that a long id keeps its digits.
    """
    cells, exact = typed_cells(values)
    if cells.type != pa.string():
        numbers = np.nan_to_num(np.asarray(cells.cast(pa.float64(), safe=False)))
        if ((numbers == np.rint(numbers)) & (np.abs(numbers) < MAX_WHOLE)).all():
            return pa.array(map(spell, values), pa.string()), None
        return cells, None
    return cells.fill_null(""), exact
