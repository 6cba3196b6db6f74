"""Excel workbooks."""

import warnings
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from typing import IO, Any

import numpy as np
import openpyxl
import pyarrow as pa

from threshgrid.tasks.data.formats import header
from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import setting

HEAD_ROWS = 200


def read_workbook(source: str, file: IO[bytes], settings: FileSettings) -> Table:
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # about styles, not values
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong size, which would cut the table short
        sheet = _choose_sheet(source, book.worksheets, settings.sheet)
        rows = list(sheet.iter_rows(values_only=True))
    head = [[_text(value) for value in row] for row in rows[: HEAD_ROWS + (settings.header_row or 0)]]
    start = header.find_start(source, head, settings)
    skip = start + settings.header
    columns = [_cells(values[skip - start :]) for values in zip_longest(*rows[start:])]
    names = [*head[start], *[""] * len(columns)][: len(columns)] if settings.header else None
    table = build(source, names, columns, np.arange(skip, len(rows)) + 1, settings)
    chosen = (f"The sheet read from {source} is {sheet.title!r} (`sheet`).",) * (len(book.worksheets) > 1)
    return replace(table, notes=chosen + header.skipped(source, head, start))


def _choose_sheet(source: str, sheets: list[Any], wanted: str | None) -> Any:
    if wanted is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == wanted.strip().casefold():
                return sheet
        raise InputError(f"{source} has no sheet {wanted!r}. {suggest(wanted, (s.title for s in sheets))}")
    tables = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _holds_table(sheet)]
    if len(tables) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in tables)
        raise InputError(
            f"{source} has tables on several sheets: {titles}. Choose one, as in "
            f"{setting('sheet', tables[0].title)}."
        )
    return (tables or sheets)[0]


def _holds_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=HEAD_ROWS, values_only=True)
    return sum(sum(value is not None for value in row) > 1 for row in rows) > 1


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _cells(values: tuple[object, ...]) -> Cells:
    kinds = set(map(type, values))
    if float in kinds and kinds <= {float, int, type(None)}:
        return pa.array(np.array(values, dtype=np.float64), from_pandas=True)
    return pa.array(map(_text, values), pa.string())
