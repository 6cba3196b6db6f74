"""All that is wrong with a table's columns, so that one round of mending is enough."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from threshgrid.tasks.data import design
from threshgrid.tasks.data.column import Kind
from threshgrid.tasks.data.columns import read_column
from threshgrid.tasks.data.labels import label_column
from threshgrid.tasks.data.numbers import amount_column
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError

KINDS: dict[str, Kind] = {"numeric": "numeric", "categorical": "categorical", "dates": "date", "text": "text"}
SET_ASIDE_BY = ("label", "weight", "group", "time", "test_column", "baseline", "ids", "drop")
COLUMN_KEYS = (*SET_ASIDE_BY, *KINDS, "features", "standardize", "report_by", "entities")
MAX_FAULTS = 10


def with_other_faults(
    first: InputError, table: Table, settings: DataSettings, cost_columns: Sequence[str]
) -> InputError:
    """The error that stopped the reading of a table, with a line for each further fault."""
    faults = {str(first): None}
    for check in _checks(table, settings, cost_columns):
        try:
            check()
        except InputError as fault:
            faults[str(fault)] = None
        if len(faults) == MAX_FAULTS:
            faults[f"The check stopped after {MAX_FAULTS} faults, so there may be more."] = None
            break
    return first if len(faults) == 1 else InputError("\n".join(faults))


def _checks(
    table: Table, settings: DataSettings, cost_columns: Sequence[str]
) -> Iterator[Callable[[], object]]:
    """The steps of reading that need no other step. None reads a column that the table lacks."""
    found: dict[str, list[str]] = {key: [] for key in COLUMN_KEYS}
    for key in COLUMN_KEYS:
        given = settings.named_by(key) or ()
        for name in [given] if isinstance(given, str) else given:
            yield partial(table.find, name, key)
            with suppress(InputError):
                found[key].append(table.find(name))
    if not found["label"]:  # it may be another table altogether, and any column may be the label
        return
    settings = settings.model_copy(update={key: tuple(found[key]) for key in KINDS})

    classes = settings.label, settings.positive, settings.negative
    yield partial(label_column, table, *classes, is_sample=settings.prevalence is not None)
    yield from (partial(amount_column, table, name, "weight") for name in found["weight"])
    yield from (partial(amount_column, table, name, "cost") for name in cost_columns)
    yield partial(
        design.read_groups, table, settings.model_copy(update={"group_identical": False}), np.empty(0)
    )
    yield partial(design.read_times, table, settings)
    yield partial(design.read_test_rows, table, settings)

    kinds = {name: kind for key, kind in KINDS.items() for name in found[key]}
    set_aside = {name for key in SET_ASIDE_BY for name in found[key]}
    is_listed = settings.features is not None
    for name in found["features"] if is_listed else [name for name in table.columns if name not in set_aside]:
        yield partial(read_column, table, name, kinds.get(name), wanted=is_listed)
