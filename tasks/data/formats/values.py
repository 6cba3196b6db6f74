"""Columns in which each cell has its own type, as in a spreadsheet or in JSON."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from types import NoneType

import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data.table import Cells

MAX_WHOLE = 1e16  # from here on, a float no longer holds every digit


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
