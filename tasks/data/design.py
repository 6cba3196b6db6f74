"""The columns that shape a study without being features: weights, groups, times, the test set, subgroups."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from threshgrid.tasks.data import dates
from threshgrid.tasks.data.categories import read_categories
from threshgrid.tasks.data.columns import guess_kind
from threshgrid.tasks.data.dataset import UNDATED, Codes, Floats, LeftOut
from threshgrid.tasks.data.labels import level_index
from threshgrid.tasks.data.names import names_an_entity
from threshgrid.tasks.data.numbers import SAMPLE, looks_numeric, numeric_column, read_numbers
from threshgrid.tasks.data.schema import DROPPED, NOT_LISTED
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import MISSING, Table, is_text
from threshgrid.tasks.errors import InputError

MAX_UNDATED = 0.3  # a date that more rows lack, such as a closing date, does not say when each happened


def read_weights(table: Table, settings: DataSettings, labels: NDArray[np.bool_]) -> Floats | None:
    if settings.weight is None:
        return None
    weights = _amounts(table, settings.weight, "weight")
    if not (weights[labels].any() and weights[~labels].any()):
        raise InputError(f"{table.source}: {settings.weight!r} is 0 for a whole class. Check `weight`.")
    return weights


def read_groups(table: Table, settings: DataSettings, features: Floats) -> Codes | None:
    groups = None
    if settings.group is not None:
        name = table.find(settings.group, "group")
        found = read_categories(table, name)
        table.refuse(name, found.missing, "names no `group`", "Give the row a group, even one of its own.")
        groups = found.codes
    if settings.group_identical:
        twins = identical_rows(features.T)
        groups = twins if groups is None else join_groups(groups, twins)
    return None if groups is None else renumber(groups)


def identical_rows(columns: Iterable[Floats]) -> Codes:
    """One code for all rows with the same values, going by a 64-bit hash."""
    hashes = np.zeros(1, dtype=np.uint64)
    for values in columns:
        plain = np.where(np.isnan(values), np.nan, values + 0.0)  # one NaN and one zero
        hashes = pd.util.hash_array(hashes ^ plain.view(np.uint64))
    return renumber(hashes)


def renumber(codes: NDArray[np.integer]) -> Codes:
    """From 0, in order of first appearance."""
    return pd.factorize(codes)[0].astype(np.int64)


def text_codes(cells: pd.Series) -> Codes:
    """One code for each value, whatever its letter case, and -1 where it is missing."""
    folded = cells.astype("str").str.strip().str.lower()
    return pd.factorize(folded.mask(folded.isin(MISSING)))[0].astype(np.int64)


def read_left_out(table: Table, settings: DataSettings, reasons: Mapping[str, str]) -> dict[str, LeftOut]:
    """The dropped and unlisted columns whose values repeat."""
    found = {}
    for name, why in reasons.items() if settings.auto_split else ():
        cells = table.columns[name]
        if why in (DROPPED, NOT_LISTED) and (is_text(cells) or pa.types.is_primitive(cells.type)):
            text = table.text(name).to_pandas()
            numbers = pd.to_numeric(text.dropna()[:SAMPLE], errors="coerce")
            is_quantity = bool(numbers.notna().all()) and not names_an_entity(name)
            codes = (
                pd.factorize(pd.to_numeric(text, errors="coerce"), sort=True)[0]
                if is_quantity
                else text_codes(text)
            )
            if codes.max() < 0.99 * len(codes):
                found[name] = LeftOut(codes.astype(np.int64), is_quantity, why == DROPPED)
    return found


def read_times(table: Table, settings: DataSettings) -> Codes | None:
    if settings.time is None:
        return None
    name = table.find(settings.time, "time")
    moments: NDArray[np.float64 | np.datetime64]
    is_date = name in map(table.match, settings.dates) or dates.given_format(table, name)
    if looks_numeric(table, name) and not is_date:
        moments, _ = read_numbers(table, name, "Mend the cell.")
    else:
        moments = dates.read_dates(table, name, dates.find_format(table, name))
    if np.isnan(moments).mean() > MAX_UNDATED:
        table.refuse(name, np.isnan(moments), "gives no `time`", "Fill it in, or name another column.")
    return time_ranks(moments)


def time_ranks(moments: NDArray[np.float64 | np.datetime64]) -> Codes:
    return np.where(np.isnan(moments), UNDATED, np.unique(moments, return_inverse=True)[1]).astype(np.int64)


def read_test_rows(table: Table, settings: DataSettings) -> NDArray[np.bool_] | None:
    if table.appended is not None:
        return np.arange(len(table)) >= table.appended[0]
    if settings.test_column is None:
        return None
    name = table.find(settings.test_column, "test_column")
    sides = read_categories(table, name)
    table.refuse(name, sides.missing, "puts its row on neither side of `test_column`", "Fill it in.")
    if len(sides.levels) == 1:
        raise InputError(f"{table.source}: {name!r} is the same in every row. Check `test_column`.")
    return np.asarray(sides.codes == level_index(table, name, sides, settings.test_value, "test_value"))


def read_extras(
    table: Table, settings: DataSettings, ids: Sequence[str], cost_columns: Sequence[str]
) -> pd.DataFrame:
    """Keyed by the names as the user gave them."""
    written = [*ids, *([] if settings.group is None else [settings.group])]
    extras = {name: table.written(table.find(name)).to_pandas() for name in written}
    for name, edges in settings.report_by.items():
        if edges or name not in ids:
            extras[name] = _subgroups(table, settings, table.find(name, "report_by"), binned=bool(edges))
    for name in cost_columns:
        extras[name] = _amounts(table, name, "cost")
    return pd.DataFrame(extras, index=pd.RangeIndex(len(table)))


def _subgroups(table: Table, settings: DataSettings, name: str, binned: bool) -> object:
    is_text = name in map(table.match, settings.categorical) or guess_kind(table, name) != "numeric"
    if binned or name in map(table.match, settings.numeric) or not is_text:
        remedy = "Mend the cell, set {missing}, or list the column in `categorical` and give it no bin edges."
        return read_numbers(table, name, remedy)[0]
    found = read_categories(table, name)
    return pd.array(np.array([*found.levels, None], dtype=object)[found.codes], dtype="str")


def _amounts(table: Table, name: str, role: str) -> Floats:
    values = numeric_column(table, name, role)
    table.refuse(table.find(name), values < 0, "is negative", f"A {role} is 0 or more: mend the cell.")
    return values


def join_groups(first: Codes, second: Codes) -> Codes:
    """The smallest groups that split neither grouping."""
    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first), dtype=bool), (first, second + offset)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], dtype=np.int64)
