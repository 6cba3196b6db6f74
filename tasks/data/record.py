"""The quick way to one row's features, for a record that holds nothing but plain Python values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data.categories import UNSEEN, KnownLevels, entity_key
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.dates import ENDLESS, PARTS
from threshgrid.tasks.data.encode import features_of, log_of, row_keys
from threshgrid.tasks.data.labels import label_of
from threshgrid.tasks.data.numbers import MAX_FEATURE, numeric_markers
from threshgrid.tasks.data.schema import Column, Schema
from threshgrid.tasks.data.table import MISSING
from threshgrid.tasks.data.text import text_scores, unpacked


class RecordReader:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._markers = {str(marker).strip().lower() for marker in schema.markers}
        self._markers |= set(map(str, numeric_markers(self._markers)))
        self._marks_dates = any(re.search(r"\d\D+\d+\D+\d", marker) for marker in self._markers)
        self._levels = {
            one.name: KnownLevels(one.levels, one.aliases, one.salt) for one in schema.columns if one.levels
        }

    def read(self, record: Mapping[str, Any]) -> Floats | None:
        """A feature matrix of one row, as `NewRows` would give it, or None if that must judge some value."""
        read = partial(self._column, record)
        try:
            row = [value for column in self._schema.columns for value in features_of(column, read)]
        except (KeyError, UnicodeError):
            return None
        return np.array([row], dtype=np.float64)

    def log(self, record: Mapping[str, Any]) -> Floats | None:
        """A log of one row, as `NewRows` would give it, or None if that must judge some value."""
        history, given = self._schema.history, record.get(self._schema.label)
        assert history
        text = str(given).strip().lower()
        label = np.nan if _is_gap(given) or not history.uses_labels else label_of(self._schema, text)
        with suppress(KeyError, UnicodeError):
            if np.isnan(label) or (label != UNSEEN and text not in (*MISSING, *self._markers)):
                named = record.get(history.row_id or "")
                row = row_keys(pa.array([None if _is_gap(named) else str(named).strip()], pa.string()))
                return log_of(history, partial(self._column, record), row, label)
        return None

    def costs(self, record: Mapping[str, Any], names: Sequence[str]) -> dict[str, Floats] | None:
        """The named costs, or None unless each is plainly an amount."""
        values = {name: record.get(self._schema.match(name) or name) for name in names}
        if not all(isinstance(value, Real) and 0 <= float(value) <= MAX_FEATURE for value in values.values()):
            return None
        return {name: np.array([value], dtype=np.float64) for name, value in values.items()}

    def _column(self, record: Mapping[str, Any], column: Column) -> list[float]:
        if not (values := list(self._values(column, record[column.name]))):
            raise KeyError(column.name)
        return values

    def _values(self, column: Column, value: Any) -> Iterator[float]:
        """The column's features, or nothing if the value is not plain."""
        if _is_gap(value):
            yield from [np.nan] * max(len(column.parts), 1)
        elif not self._markers.isdisjoint((text := str(value).strip().lower(), text.removesuffix(".0"))):
            return
        elif column.levels is not None:
            if isinstance(value, str | int) and text not in MISSING and not column.aliases:
                yield self._levels[column.name].index(text)
        elif column.kind == "entity":
            if isinstance(value, str | Integral) and text not in MISSING:
                yield entity_key(value, column.salt)
        elif column.kind == "text":
            if isinstance(value, str) and text not in MISSING:
                yield text_scores(pa.array([value.strip()]), unpacked(column.weights or ""))[0]
        elif column.kind == "date":
            if not self._marks_dates and (stamp := _stamp(column, value)):
                stamps = pd.DatetimeIndex([stamp.tz_convert(None) if stamp.tz else stamp]).as_unit("us")
                yield from (
                    0 if part == ENDLESS else np.asarray(PARTS[part](stamps))[0] for part in column.parts
                )
        elif isinstance(value, Real) and abs(float(value)) <= _greatest(column):
            yield float(value)


def _is_gap(value: Any) -> bool:
    return value is None or value is pd.NaT or (isinstance(value, float) and isnan(value))


def _stamp(column: Column, value: Any) -> pd.Timestamp | None:
    if isinstance(value, str) and column.date_format is None and value[4:5] == "-" == value[7:8]:
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    return pd.Timestamp(value) if isinstance(value, date) and 1700 < value.year < 2200 else None


def _greatest(column: Column) -> float:
    """The greatest number that is plainly in the column's unit."""
    if column.unit == "duration":
        return 0
    return column.sizes.greatest if column.unit == "%" and column.sizes else MAX_FEATURE
