"""What kind of thing a column holds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data import dates, identifiers
from threshgrid.tasks.data.categories import read_categories
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.numbers import SAMPLE, looks_numeric, read_numbers
from threshgrid.tasks.data.schema import Column, Kind
from threshgrid.tasks.data.table import Table, is_text, matches
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

ID = "taken for an id, a counter or free text (list it in `numeric` or `categorical` to keep it)"
EMPTY = "empty"
CONSTANT = "constant"
WITH_UNIT = r"(?:[A-Z]{3} )?[-+]?\d[\d.,]* ?(?:[\pL%°/]+[23]?)?"


def guess_kind(table: Table, name: str) -> Kind:
    cells = table.columns[name]
    if pa.types.is_dictionary(cells.type):
        return "categorical"
    if not looks_numeric(table, name):
        return "date" if dates.looks_like_dates(table, name) else "categorical"
    return "categorical" if is_text(cells) and _are_codes(table, name) else "numeric"


def read_column(
    table: Table, name: str, kind: Kind | None, labels: NDArray[np.bool_], wanted: bool
) -> tuple[Column, list[Floats]] | str:
    """A column with its features' values, or the reason to leave it out.

    A column that the user asked for, by `wanted` or by giving its kind, is never taken for an id.
    """
    may_be_id = kind is None and not wanted
    guessed = kind or guess_kind(table, name)
    if guessed == "date":
        return _dates(table, name)
    if guessed == "numeric":
        return _numbers(table, name, labels, may_be_id)
    if kind is None and not pa.types.is_dictionary(table.columns[name].type):
        _refuse_units(table, name)
    return _categories(table, name, may_be_id)


def _are_codes(table: Table, name: str) -> bool:
    """Digits padded with zeros to one width, such as postal codes."""
    written = table.written(name)
    if not pc.any(pc.starts_with(pc.utf8_ltrim_whitespace(written), "0")).as_py():
        return False
    for cells in (written[:SAMPLE], written):
        digits = pc.utf8_trim_whitespace(cells)
        digits = digits.filter(pc.utf8_is_decimal(digits))
        widths = pc.utf8_length(digits).unique().to_pylist()
        if len(widths) > 1 or widths == [1]:
            return False
    padded = pc.any(pc.starts_with(digits, "0")).as_py()
    return bool(padded) and 2 * len(digits) > len(table.text(name).drop_null())


def _refuse_units(table: Table, name: str) -> None:
    """Many amounts with a unit, such as 12 kg, would lose their order as categories."""
    distinct = table.text(name).drop_null().unique()
    if len(distinct) <= identifiers.FEW or matches(distinct, WITH_UNIT).mean() < 0.9:
        return
    units = pc.replace_substring_regex(distinct, r"[-+\d., ]", "").unique()
    if len(units) <= 3 and not identifiers.named_as_id(name, len(distinct), len(table)):
        table.refuse(
            name,
            matches(table.text(name), r".*[\pL%°].*"),
            "looks like a number with a unit",
            f"Remove the units from the cells, or set {setting('categorical', [name])} or "
            f"{setting('drop', [name])}.",
        )


def _nothing_to_learn(values: Floats) -> str | None:
    missing = np.isnan(values)
    if missing.all():
        return EMPTY
    return CONSTANT if not missing.any() and values.min() == values.max() else None


def _numbers(
    table: Table, name: str, labels: NDArray[np.bool_], may_be_id: bool
) -> tuple[Column, list[Floats]] | str:
    remedy = (
        "Mend the cell or, if it means a missing value, set {missing}. If the column holds no amounts, set "
        f"{setting('categorical', [name])} or {setting('drop', [name])}."
    )
    try:
        values, mark = read_numbers(table, name, remedy)
    except InputError:
        if may_be_id and identifiers.named_as_id(name, len(table.text(name).unique()), len(table)):
            return ID
        raise
    if why := _nothing_to_learn(values):
        return why
    if may_be_id and identifiers.numbers_are_id(name, values, labels):
        return ID
    return Column(name=name, kind="numeric", missing=int(np.isnan(values).sum()), decimal=mark), [values]


def _dates(table: Table, name: str) -> tuple[Column, list[Floats]] | str:
    form = dates.find_format(table, name)
    stamps = dates.read_dates(table, name, form)
    parts = {part: dates.date_part(stamps, part) for part in dates.PARTS}
    if why := _nothing_to_learn(parts["days"]):
        return why
    parts = {k: values for k, values in parts.items() if k == "days" or np.nanmin(values) < np.nanmax(values)}
    missing = int(np.isnat(stamps).sum())
    column = Column(name=name, kind="date", missing=missing, date_format=form, parts=tuple(parts))
    return column, list(parts.values())


def _categories(table: Table, name: str, may_be_id: bool) -> tuple[Column, list[Floats]] | str:
    present = table.text(name).drop_null()
    distinct = len(pc.utf8_lower(present.unique()).unique())
    if may_be_id and distinct > 1 and identifiers.text_is_id(name, distinct, len(present)):
        return ID
    found = read_categories(table, name)
    values = np.where(found.missing, np.nan, found.codes)
    column = Column(name=name, kind="categorical", missing=int(found.missing.sum()), levels=found.levels)
    return _nothing_to_learn(values) or (column, [values])
