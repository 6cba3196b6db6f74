"""New rows, read exactly as the training file was."""

from dataclasses import replace

import numpy as np
import pandas as pd

from threshgrid.tasks.data.categories import read_categories
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.dates import date_part, given_format, read_dates
from threshgrid.tasks.data.numbers import read_numbers
from threshgrid.tasks.data.schema import Column, Schema
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError, suggest


def encode(schema: Schema, table: Table) -> Floats:
    """The feature matrix, column-major: NaN where missing, and -1 for a category that training never saw."""
    table = _align(schema, table)
    if absent := [column.name for column in schema.columns if table.match(column.name) is None]:
        spare = [name for name in table.columns if name not in {column.name for column in schema.columns}]
        raise InputError(
            f"{table.source} lacks the column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent))}, "
            f"which the model needs. {suggest(absent[0], spare) if spare else ''}".strip()
        )
    matrix = np.empty((len(table), len(schema.features)), order="F")
    features = (values for column in schema.columns for values in _values(table, column))
    for position, values in enumerate(features):
        matrix[:, position] = values
    return matrix


def id_columns(schema: Schema, table: Table) -> pd.DataFrame:
    """Those of the schema's id columns that the table has, as written."""
    table = _align(schema, table)
    found = {name: column for name in schema.ids if (column := table.match(name)) is not None}
    texts = {name: table.written(column).to_pandas() for name, column in found.items()}
    return pd.DataFrame(texts, index=pd.RangeIndex(len(table)))


def _align(schema: Schema, table: Table) -> Table:
    missing = (*schema.markers, *table.settings.missing)
    table = replace(table, settings=table.settings.model_copy(update={"missing": missing}))
    if table.named or not schema.positions:
        return table
    names = list(schema.positions)
    if len(table.columns) == len(names) - 1:
        names.remove(schema.label)
    if len(table.columns) != len(names):
        raise InputError(
            f"{table.source} has {len(table.columns)} columns. Without a header it needs the {len(names)} of "
            "the training file in the same order, with or without the label."
        )
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


def _values(table: Table, column: Column) -> list[Floats]:
    name = table.find(column.name)
    if column.levels is not None:
        return [read_categories(table, name).indices_in(column.levels)]
    if column.kind == "date":
        stamps = read_dates(table, name, given_format(table, name) or column.date_format)
        return [date_part(stamps, part) for part in column.parts]
    remedy = "The model was trained on numbers here. Mend the cell, or empty it if the value is missing."
    return [read_numbers(table, name, remedy, column.decimal)[0]]
