"""What kind of thing a column holds, and its features."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data import dates, identifiers, limits, names
from threshgrid.tasks.data.categories import na_is_a_level, read_categories
from threshgrid.tasks.data.column import Column, Kind, Sizes
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.date_spelling import CLOCKS
from threshgrid.tasks.data.encode import read_new_column
from threshgrid.tasks.data.lookalikes import refuse_lookalikes
from threshgrid.tasks.data.numbers import (
    looks_numeric,
    plain_numbers,
    read_numbers,
    refuse_huge,
    typed_numbers,
)
from threshgrid.tasks.data.spelling import SAMPLE
from threshgrid.tasks.data.table import Cells, Table, is_text, matches
from threshgrid.tasks.data.text import MAX_LENGTH, is_prose, plain_text
from threshgrid.tasks.errors import InputError

ID = "taken for an id or a counter (list it in `numeric`, `categorical` or `text` to keep it)"
EMPTY = "empty"
CONSTANT = "constant"
LETTER_CODE = r"[A-Z]\d[\d.]*"  # as the diagnosis V45.81
MARKER = 10_000  # times the size of nearly all other values
MAX_PAIRED_DATES = 6
MIN_LETTER_CODES = 3  # fewer are as likely to be slips


class Reading(NamedTuple):
    """A column of the file, with the values of each of its features."""

    column: Column
    values: list[Floats]
    note: str = ""


def guess_kind(table: Table, name: str) -> Kind:
    if pa.types.is_dictionary(table.columns[name].type) or _is_labelled(table, name):
        return "categorical"
    if not looks_numeric(table, name):
        return "date" if dates.looks_like_dates(table, name) else "categorical"
    if dates.numbers_are_dates(table, name):
        return "date"
    return "categorical" if _are_codes(table, name) else "numeric"


def read_column(table: Table, name: str, kind: Kind | None, wanted: bool) -> Reading | str:
    """A column with its features' values, or the reason to leave it out. No label has a say.

    A column that the user asked for, by `wanted` or by giving its kind, is never taken for an id.
    """
    may_be_id = kind is None and not wanted
    if may_be_id and name in table.row_names and not dates.looks_like_dates(table, name):
        return ID
    guessed = kind or guess_kind(table, name)
    if guessed == "date":
        return _dates(table, name)
    if guessed == "text":
        return _text(table, name)
    if guessed == "numeric":
        return _numbers(table, name, may_be_id)
    if kind is None and pa.types.is_string(table.columns[name].type):
        refuse_lookalikes(table, name)
    return _categories(table, name, may_be_id, keep_na=kind is not None or na_is_a_level(table, name))


def read_as_before(table: Table, name: str, before: Column) -> Reading | str:
    """A column as an earlier release read it, whatever today's rules would make of it."""
    if before.levels is not None:
        return _categories(table, name, may_be_id=False, keep_na="NA" in before.levels)
    values = read_new_column(table, name, before, trained_separator=None)
    return Reading(
        before.model_copy(update={"name": name, "missing": int(np.isnan(values[0]).sum())}), values
    )


def with_intervals(readings: list[Reading], clock: Reading | str | None) -> list[Reading]:
    """The readings, with the days between each two dates as features of the later one.

    `clock` is the stated time, which gives no features of its own.
    """
    dated = [one for one in readings if one.column.kind == "date" and one.column.date_format not in CLOCKS]
    clocks = [clock] if isinstance(clock, Reading) else []
    columns = {one.column.name: one.column for one in readings}
    for first, second in combinations([*clocks, *dated][:MAX_PAIRED_DATES], 2):
        days = second.values[0] - first.values[0]
        if np.isnan(days).all() or np.nanmin(days) == np.nanmax(days):
            continue
        if first is not clock and np.nanmedian(days) < 0:
            first, second, days = second, first, -days
        later, start = columns[second.column.name], first.column.model_copy(update={"parts": ("days",)})
        columns[later.name] = later.model_copy(update={"since": (*later.since, start)})
        second.values.append(days)
    return [one._replace(column=columns[one.column.name]) for one in readings]


def sizes_of(values: Floats) -> Sizes | None:
    """How large the values are, or None if every one is 0 or missing."""
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return None
    median = np.median(sizes[:: len(sizes) // (10 * SAMPLE) + 1])
    signs = tuple(sign for sign, has in ((-1, values < 0), (0, values == 0), (1, values > 0)) if has.any())
    marker = greatest = sizes.max()
    if len(np.unique(sizes[:SAMPLE])) > identifiers.FEW:
        ordinary = sizes.max(
            where=sizes <= MARKER * np.quantile(np.unique(sizes[: 10 * SAMPLE]), 0.95), initial=0
        )
        greatest = max(ordinary, median)
    whole = identifiers.are_whole(sizes)
    return Sizes(
        float(sizes.min()), float(median), float(greatest), whole, signs, float(marker * (marker > greatest))
    )


def _is_labelled(table: Table, name: str) -> bool:
    """Whether the file has a label for every value. One for 99, as "refused", is not enough."""
    labels = table.value_labels.get(name)
    return bool(labels and labels.keys() >= set(table.text(name).drop_null().unique().to_pylist()))


def _are_codes(table: Table, name: str) -> bool:
    """Whether numbers stand for things: by their name, or because no amount is written as they are."""
    cells = table.columns[name]
    first = pc.utf8_trim_whitespace(cells[:SAMPLE].cast(pa.string()))
    if names.names_a_code(name, is_whole=not matches(first, r".*[.,]\d*[1-9].*").any()):
        return True
    if 2 * matches(first, r"\d{16,}").sum() > len(first):  # a float could not keep them apart
        return True
    values = typed.values if (typed := typed_numbers(cells)) else plain_numbers(cells)
    if values is not None and identifiers.numbers_are_codes(values):
        return True
    if not is_text(cells):
        return False
    if matches(first.unique(), LETTER_CODE).sum() >= MIN_LETTER_CODES:
        return True
    return _are_padded(table, name)


def _are_padded(table: Table, name: str) -> bool:
    """Whether digits are padded with zeros to one width, as postcodes are."""
    written = table.written(name)
    for cells in (written[:SAMPLE], written):
        digits = pc.utf8_trim_whitespace(cells)
        digits = digits.filter(pc.utf8_is_decimal(digits))
        widths = pc.utf8_length(digits).unique().to_pylist()
        if len(widths) > 1 or widths == [1] or (not widths and matches(cells, r"-?\d*\.\d+").any()):
            return False
    padded = pc.any(pc.starts_with(digits, "0")).as_py()
    return bool(padded) and 2 * len(digits) > len(table.text(name).drop_null())


def _nothing_to_learn(values: Floats) -> str | None:
    missing = np.isnan(values)
    if missing.all():
        return EMPTY
    return CONSTANT if not missing.any() and values.min() == values.max() else None


def number_remedy(table: Table, name: str) -> str:
    return (
        "Correct the cell. If it stands for a missing value, set {missing}. If the column holds no "
        f"amounts, {table.advice('categorical', name)}. To leave it out, {table.advice('drop', name)}."
    )


def text_hashes(table: Table, name: str) -> Floats:
    """A number for each text, which is equal where a model cannot tell two apart."""
    cells = plain_text(table.text(name)).to_pandas()
    hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy() >> np.uint64(11)  # to fit a float
    return np.where(cells.isna(), np.nan, hashes)


def _numbers(table: Table, name: str, may_be_id: bool) -> Reading | str:
    remedy = number_remedy(table, name)
    try:
        values, mark, unit, is_grouped, note = read_numbers(table, name, remedy)
    except InputError:
        if may_be_id and identifiers.named_as_id(name, len(table.text(name).unique()), len(table)):
            return ID
        raise
    if why := _nothing_to_learn(values):
        return why
    sizes = sizes_of(values)
    may_be_id &= not unit or (unit.isalpha() and unit != "duration")  # SR 1001 need not be riyals
    if may_be_id and sizes and sizes.are_whole and identifiers.numbers_are_id(name, values):
        return ID
    refuse_huge(table, name, values, remedy)
    missing = int(np.isnan(values).sum())
    return Reading(
        Column(
            name=name,
            kind="numeric",
            missing=missing,
            decimal=mark,
            is_grouped=is_grouped,
            unit=unit,
            sizes=sizes,
        ),
        [values],
        note,
    )


def _dates(table: Table, name: str) -> Reading | str:
    found = dates.find_dates(table, name)
    parts = {part: dates.date_part(found.stamps, part) for part in dates.PARTS}
    if why := _nothing_to_learn(parts["days"]):
        return why
    parts = {k: values for k, values in parts.items() if k == "days" or np.nanmin(values) < np.nanmax(values)}
    if has_no_end := found.endless.any():
        parts[dates.ENDLESS] = np.where(np.isnat(found.stamps) & ~found.endless, np.nan, found.endless)
    column = Column(
        name=name,
        kind="date",
        missing=int(np.isnat(found.stamps).sum()),
        date_format=found.form,
        last_year=found.last_year,
        month_names=found.month_names,
        no_end="gap" if has_no_end else float(np.nanmax(parts["days"])) + 1,
        parts=tuple(parts),
    )
    return Reading(column, list(parts.values()), dates.describe(table, name, found))


def _text(table: Table, name: str) -> Reading | str:
    values, length = text_hashes(table, name), pc.utf8_length(table.text(name)).fill_null(0)
    mean = int(np.minimum(length, MAX_LENGTH).mean())
    column = Column(name=name, kind="text", missing=int(np.isnan(values).sum()), length=mean)
    return _nothing_to_learn(values) or Reading(column, [values])


def _distinct_and_filled(table: Table, present: Cells) -> tuple[int, int]:
    """A column's distinct values and its filled cells. From a sample, the whole table's are estimated."""
    distinct = len(pc.utf8_lower(present.unique()).unique())
    if not table.stands_for or 2 * distinct <= len(present):
        return distinct, len(present)
    sizes, rows = (
        np.asarray(pc.value_counts(present).field("counts")),
        len(present) * table.stands_for // len(table),
    )
    unseen = np.sum(sizes == 1) ** 2 // (2 * np.sum(sizes == 2) + 1)  # Chao's estimate
    return int(distinct + unseen if distinct + unseen <= min(limits.MAX_LEVELS, rows) else rows), rows


def _categories(table: Table, name: str, may_be_id: bool, keep_na: bool) -> Reading | str:
    present = table.text(name).drop_null()
    distinct, rows = _distinct_and_filled(table, present)
    if may_be_id and distinct > 1 and identifiers.text_is_id(name, distinct, rows):
        is_text = not identifiers.named_as_id(name, distinct, rows) and is_prose(present)
        return _text(table, name) if is_text else ID
    found = read_categories(table, name, keep_na=keep_na)
    values = np.where(found.missing, np.nan, found.codes)
    missing = int(found.missing.sum())
    column = Column(
        name=name, kind="categorical", missing=missing, levels=found.levels, aliases=found.aliases
    )
    return _nothing_to_learn(values) or Reading(column, [values])
