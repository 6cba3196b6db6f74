"""Tables in memory: frames, Arrow tables, and columns in which each cell has its own type."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data.formats.source import build
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError

SOURCE = "The DataFrame"
PANDAS_TYPES = ("pandas.period", "pandas.interval")

MAX_WHOLE = 1e16  # from here on, a float no longer holds every digit


# pandas teaches Arrow these types on their first use. Until then, a stored period reads as a plain number.
pa.array(pd.period_range("2000-01-01", periods=0))


def frame_table(frame: object, settings: FileSettings) -> Table:
    """The columns of a pandas frame, or of anything that offers itself as an Arrow table.

    Messages count the rows from 0, as `iloc` does.
    """
    if isinstance(frame, pd.DataFrame):
        named = [*((str(name), values) for name, values in frame.items()), *_telling_levels(frame)]
        names, columns = [name for name, _ in named], [series_cells(values) for _, values in named]
        levels = range(frame.shape[1], len(named))
        return build(SOURCE, names, columns, np.arange(len(frame)), settings, row_names=levels)
    if not (hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema")):
        raise InputError(
            f"The data is a {type(frame).__name__}. Give a pandas or polars DataFrame, an Arrow table, or "
            "the path of a file."
        )
    # Through the stream, polars hands over string views, which pyarrow 17 cannot cast.
    stored = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
    return arrow_table(SOURCE, pa.table(stored), settings, first_row=0)


def arrow_table(source: str, stored: pa.Table, settings: FileSettings, first_row: int = 1) -> Table:
    """An Arrow table's columns. An index that pandas stored among them names the rows."""
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    row_names = {position for position, name in enumerate(stored.column_names) if name in index}
    columns = list(map(_without_pandas_types, stored.columns))
    rows = np.arange(len(stored)) + first_row
    return build(source, stored.column_names, columns, rows, settings, row_names=row_names)


def series_cells(values: "pd.Series[Any]") -> Cells:
    """A pandas column as cells.

    A period becomes its first moment, and an interval a category spelled as `to_csv` spells it.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.IntervalDtype):
        values = values.astype("category")
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(
        values.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        values = values.cat.rename_categories(str)
    try:
        return pa.array(values, from_pandas=True)
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError, TypeError):  # mixed objects are judged as a file's text is
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _telling_levels(frame: pd.DataFrame) -> "Iterator[tuple[str, pd.Series[Any]]]":
    """The levels of the index that may decide the split: dates, and named values that repeat."""
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        is_dates = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
        name = "index" if level.name is None else str(level.name)
        if (is_dates or (level.name is not None and level.has_duplicates)) and name not in frame:
            yield name, pd.Series(level)


def _without_pandas_types(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type) and _is_from_pandas(cells.type.value_type):
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices, list(map(str, chunk.dictionary.to_pandas())))
            for chunk in cells.chunks
        ]
        return pa.chunked_array(chunks, pa.dictionary(cells.type.index_type, pa.string()))
    return series_cells(cells.to_pandas()) if _is_from_pandas(cells.type) else cells


def _is_from_pandas(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) in PANDAS_TYPES


def spell(value: object) -> str:
    """A stored value as text: a whole number without its .0, and a date in ISO 8601."""
    if type(value) is float and value.is_integer() and abs(value) < MAX_WHOLE:
        return str(int(value))
    if type(value) is date:
        return f"{value} 00:00:00"
    if type(value) is timedelta:  # with its days, so that a short one is no time of day
        return str(pd.Timedelta(value))
    return "" if value is None else str(getattr(value, "value", value))  # an error cell's value is its text


def typed_cells(values: Sequence[object]) -> tuple[Cells, Cells | None]:
    """Numbers if all values are, and else text. Text comes with the numbers among it, if it has any."""
    kinds = set(map(type, values)) - {NoneType}
    if bool in kinds and kinds & {int, float}:
        return typed_cells([int(value) if type(value) is bool else value for value in values])
    if kinds <= {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):  # a long id keeps its digits as text
            return pa.array(values, from_pandas=True), None
    text = pa.array(values if kinds == {str} else map(spell, values), pa.string())
    if not kinds & {int, float}:
        return text, None
    numbers = [float(str(value)) if type(value) in (int, float) else None for value in values]
    return text, pa.array(numbers, pa.float64(), from_pandas=True)


def joined(parts: Sequence[tuple[Cells, Cells | None]]) -> tuple[Cells, Cells | None]:
    """What `typed_cells` gives for a whole column, from what it gave for its parts."""
    kinds = {cells.type for cells, _ in parts} - {pa.null()}
    if pa.string() not in kinds:
        kind = pa.float64() if pa.float64() in kinds else pa.int64()
        return pa.chunked_array([cells.cast(kind, safe=False) for cells, _ in parts], kind), None
    text, numbers = [], []
    for cells, exact in parts:
        if cells.type != pa.string():
            cells, exact = pa.array(map(spell, cells.to_pylist()), pa.string()), cells
        text.append(cells)
        numbers.append((pa.nulls(len(cells)) if exact is None else exact).cast(pa.float64(), safe=False))
    exact = pa.chunked_array(numbers)
    return pa.chunked_array(text), exact if exact.null_count < len(exact) else None
