"""The columns that shape a study without being features: weights, groups, times, the test set, subgroups."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from threshgrid.tasks.data import dates
from threshgrid.tasks.data.categories import Categories, na_is_a_level, read_categories
from threshgrid.tasks.data.columns import guess_kind
from threshgrid.tasks.data.dataset import RIVAL, UNDATED, Aside, Codes, Flags, Floats
from threshgrid.tasks.data.labels import level_index, yes_level
from threshgrid.tasks.data.numbers import amount_column, looks_numeric, plain_numbers, read_numbers
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import amount

MAX_UNDATED = 0.3  # a date that more rows lack, such as a closing date, does not say when each happened


def read_weights(table: Table, settings: DataSettings, labels: NDArray[np.bool_]) -> Floats | None:
    if settings.weight is None:
        return None
    weights = amount_column(table, settings.weight, "weight")
    if not (weights[labels].any() and weights[~labels].any()):
        raise InputError(
            f"{table.source}: {settings.weight!r} is 0 for all positives or for all negatives. Check that "
            "`weight` names the right column."
        )
    return weights


def read_groups(table: Table, settings: DataSettings, features: Floats) -> Codes | None:
    """Each row's group, by the `group` column and `group_identical`, or None if neither is set."""
    groups = None
    if settings.group is not None:
        name = table.find(settings.group, "group")
        found = read_categories(table, name, keep_na=True)
        refuse_ungrouped(table, name, found.missing)
        groups = found.codes
    if settings.group_identical:
        twins = identical_rows(features.T)
        groups = twins if groups is None else join_groups(groups, twins)
    return None if groups is None else renumber(groups)


def refuse_ungrouped(table: Table, name: str, missing: Flags) -> None:
    table.refuse(
        name, missing, "leaves its row without a `group`", "Give the row a group, even one of its own."
    )


def identical_rows(columns: Iterable[Floats]) -> Codes:
    """One code for all rows with the same values, going by a 64-bit hash."""
    return renumber(row_hashes(columns))


def row_hashes(columns: Iterable[Floats]) -> NDArray[np.uint64]:
    hashes = np.zeros(1, dtype=np.uint64)
    for values in columns:
        plain = np.where(np.isnan(values), np.nan, values + 0.0)  # one NaN and one zero
        hashes = pd.util.hash_array(hashes ^ plain.view(np.uint64))
    return hashes


def renumber(codes: NDArray[np.integer]) -> Codes:
    """The codes, numbered from 0 in order of first appearance."""
    return pd.factorize(codes)[0].astype(np.int64)


def read_aside(table: Table, name: str, is_id: bool) -> Aside:
    """A column that is no feature. Whatever it holds, it is not refused."""
    try:
        text = table.text(name)
    except InputError:  # lists and the like
        text = pa.nulls(len(table), pa.string())
    return Aside(ordered_values(text), is_id=is_id, names_rows=name in table.row_names)


def ordered_values(text: Cells) -> Floats:
    """Text as numbers if those keep its values apart, and else as ranks in which C9 comes before C10."""
    text = pc.utf8_lower(text)
    distinct, numbers = text.drop_null().unique(), plain_numbers(text)
    if numbers is not None and len(pd.unique(numbers[~np.isnan(numbers)])) == len(distinct):
        return numbers
    keys = pa.table({"length": pc.utf8_length(distinct), "text": distinct})
    in_order = keys.sort_by([("length", "ascending"), ("text", "ascending")])["text"].combine_chunks()
    return np.asarray(pc.index_in(text, in_order).cast(pa.float64()))


def read_times(table: Table, settings: DataSettings) -> tuple[Aside | None, str]:
    """The `time` column, if there is one, and a sentence on how its dates were read."""
    if settings.time_column is None:
        return None, ""
    name, note = table.find(settings.time_column, "time"), ""
    is_date = name in map(table.find, settings.dates) or dates.given_format(table, name)
    is_number = name in map(table.find, settings.numeric) or (
        not is_date and looks_numeric(table, name) and not dates.numbers_are_dates(table, name, is_time=True)
    )
    if is_number:
        column = Aside(read_numbers(table, name, "Correct the cell.").values)
    else:
        found, stamps = dates.find_dates(table, name)
        column = Aside(dates.date_part(stamps, "days"), is_date=True)
        note = "" if np.isnan(column.values).all() else dates.describe(table, found, stamps)
    if np.isnan(column.values).mean() > MAX_UNDATED:
        remedy = f"At most {MAX_UNDATED:.0%} of the rows may lack one. Fill them in, or name another column."
        table.refuse(name, np.isnan(column.values), "leaves its row without a `time`", remedy)
    return column, note


def time_ranks(moments: Floats) -> Codes:
    """Each row's place among the distinct times, or `UNDATED`."""
    return np.where(np.isnan(moments), UNDATED, np.unique(moments, return_inverse=True)[1]).astype(np.int64)


def read_test_rows(table: Table, settings: DataSettings) -> NDArray[np.bool_] | None:
    """Which rows are in the fixed test set, or None if there is none."""
    if table.appended is not None:
        return np.arange(len(table)) >= table.appended[0]
    if settings.test_column is None:
        return None
    name = table.find(settings.test_column, "test_column")
    sides = read_categories(table, name)
    refuse_sideless(table, name, sides.missing)
    if len(sides.levels) == 1:
        raise InputError(
            f"{table.source}: {name!r} is the same in every row, so it cannot mark the test rows. Check that "
            "`test_column` names the right column."
        )
    return np.asarray(sides.codes == level_index(table, name, sides, settings.test_value, "test_value"))


def refuse_sideless(table: Table, name: str, missing: Flags) -> None:
    table.refuse(
        name, missing, "does not say whether its row is for testing", "Fill in `test_column` for every row."
    )


def refuse_divided_groups(name: str, count: int) -> None:
    if count:
        raise InputError(
            f"{name}: The fixed split has rows of {amount(count, 'group')} on both sides. "
            "Move each group to one side, or leave out `group`."
        )


def read_extras(
    table: Table, settings: DataSettings, ids: Sequence[str], cost_columns: Sequence[str]
) -> pd.DataFrame:
    """The id, group, subgroup and cost columns, by the names that the user gave them, and the baseline."""
    written = [*ids, *([] if settings.group is None else [settings.group])]
    extras = {name: table.written(table.find(name)).to_pandas() for name in written}
    for name, edges in settings.report_by.items():
        if edges or name not in ids:
            extras[name] = _subgroups(table, settings, table.find(name, "report_by"), binned=bool(edges))
    for name in cost_columns:
        extras[name] = amount_column(table, name, "cost")
    if settings.baseline is not None:
        extras[RIVAL] = _rival(table, table.find(settings.baseline, "baseline"))
    return pd.DataFrame(extras, index=pd.RangeIndex(len(table)))


def _rival(table: Table, name: str) -> Floats | Flags:
    """A score as numbers, or a flag as booleans: its yes or else its rarer value. A gap is no alert."""
    found = read_categories(table, name)
    if len(found.levels) > 2:
        remedy = "A `baseline` must hold numbers, or just two values. Correct the cell, or set {missing}."
        return read_numbers(table, name, remedy).values
    if len(found.levels) + found.missing.any() < 2:
        raise InputError(
            f"{table.source}: {name!r} is the same in every row, so it cannot serve as a rule. Check that "
            "`baseline` names the right column."
        )
    return np.asarray(found.codes == flag_level(found))


def flag_level(found: Categories, counts: Floats | None = None) -> int:
    """The level that raises an alert. `counts` says how many rows each of a sample stands for."""
    yes = yes_level(found)
    return int(np.bincount(found.codes + 1, counts)[1:].argmin()) if yes is None else yes


def _subgroups(table: Table, settings: DataSettings, name: str, binned: bool) -> object:
    is_stated = name in map(table.find, settings.categorical)
    is_text = is_stated or guess_kind(table, name) != "numeric"
    if binned or name in map(table.find, settings.numeric) or not is_text:
        remedy = (
            "Correct the cell, or set {missing}. If the column holds no amounts, list it in `categorical` "
            "and give it no bin edges in `report_by`."
        )
        return read_numbers(table, name, remedy).values
    found = read_categories(table, name, keep_na=is_stated or na_is_a_level(table, name))
    return pa.array(np.array([*found.levels, None], dtype=object)[found.codes], pa.string()).to_pandas()


def join_groups(first: Codes, *others: Codes) -> Codes:
    """The smallest groups that split none of the groupings."""
    for second in others:
        offset = first.max() + 1
        size = offset + second.max() + 1
        links = coo_array((np.ones(len(first), dtype=bool), (first, second + offset)), shape=(size, size))
        first = connected_components(links, directed=False)[1][first]
    return renumber(first)
