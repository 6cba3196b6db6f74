"""What kind of thing a column holds, and its features."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data import dates, identifiers, limits
from threshgrid.tasks.data.categories import na_is_a_level, read_categories
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.dates import CLOCKS, ENDLESS, MONTHS, PARTS, YEAR
from threshgrid.tasks.data.encode import read_new_column
from threshgrid.tasks.data.identifiers import names_a_code
from threshgrid.tasks.data.numbers import (
    SAMPLE,
    affixes,
    are_measures,
    digits_of,
    heap_up,
    is_number,
    looks_numeric,
    plain_numbers,
    read_numbers,
    refuse_huge,
    typed_numbers,
    unit_of,
    without_unit,
)
from threshgrid.tasks.data.schema import Column, Kind, Sizes
from threshgrid.tasks.data.table import Cells, Table, is_text, matches
from threshgrid.tasks.data.text import MAX_LENGTH, is_prose, plain_text
from threshgrid.tasks.errors import InputError

DAY, MONTH, GAP = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:\D{1,3}| \pL+ )"
NUMBERS = rf"(?:{DAY}{GAP}{MONTH}|{MONTH}{GAP}{DAY})"
DATE = rf"(?:{NUMBERS}{GAP}{YEAR}|{YEAR}{GAP}{NUMBERS})"
ENGLISH = f"(?i:{'|'.join(MONTHS[1:])})"
CLOCK = r"[0-2]?\d(?:[:.h][0-5]\d(?:[:.,]\d+)*| ?(?i:h|[ap]m))(?:\D{0,7}[-+][\d:]+)?"
LEAD = r"(?:[^\dA-Za-z]{0,4}|\D{0,20}[ =:]\W?)"  # letters that are joined to the number make it a code
ERA = r"(?:1[01]\d|\d\d?|元)"  # a year of another calendar, as in Taiwan and Japan
# Shapes that codes have too. In dates, the greatest value of the field n lies in this range.
FIELDS = {
    rf"{YEAR}\W(?P<n>\d{{3}})": (350, 366),
    rf"{YEAR}\W?W(?P<n>\d\d)(?:\W?[1-7])?": (21, 53),
    rf"{ERA}[-/_]{MONTH}[-/_](?P<n>{DAY})": (28, 31),
    rf"(?:{DATE}|{YEAR}[01]\d[0-3]\d)[-_ T](?P<n>[0-2]\d)(?:[-_]?[0-5]\d){{0,2}}": (12, 24),
}
WORDY = r".*(?:\pL\pL\PL.*){3}\pL\pL.*"  # more than three words
MAX_UNITS = 3

ID = "taken for an id or a counter (list it in `numeric`, `categorical` or `text` to keep it)"
EMPTY = "empty"
CONSTANT = "constant"
LETTER_CODE = r"[A-Z]\d[\d.]*"  # as the diagnosis V45.81
MARKER = 10_000  # times the size of nearly all other values
MAX_PAIRED_DATES = 6
MIN_LETTER_CODES = 3  # fewer are as likely to be slips


def refuse_lookalikes(table: Table, name: str) -> None:
    """Refuses a column of many values that nearly all look like dates, or like amounts."""
    text = table.text(name)
    distinct = (present := text.drop_null()).unique()
    if len(distinct) <= identifiers.FEW and not len(distinct) == len(table) >= identifiers.FEW / 2:
        return
    sample, rows = (cells[:: len(cells) // SAMPLE + 1] for cells in (distinct, present))
    is_code = names_a_code(name, True) or identifiers.named_as_id(name, len(distinct), len(table))
    is_rare = identifiers.text_is_id("", len(distinct), len(present))
    if _look_dated(sample, is_rare):
        problem = "looks like a date, but in a spelling that is not known"
        remedy = (
            "If one format of Python's strptime fits every cell, set `date_format` to it. Put | between the "
            "formats of several columns. If the column mixes formats, counts the years of another calendar "
            "or fits no format, rewrite its dates as 2024-12-31 or 2024-12-31 18:00."
        )
    elif not is_code and _look_measured(sample, rows, is_rare):
        problem, remedy = "looks like a number with a unit", "Rewrite the cells as plain numbers in one unit."
        if is_number(without_unit(distinct, is_stated=True)).all():
            remedy = f"To read the numbers without it, {table.advice('numeric', name)}."
    else:
        return
    ids, levels = table.advice("ids", name), table.advice("categorical", name)
    remedy += f" If it holds ids, {ids}. For categories, {levels}."
    table.refuse(name, np.asarray(text.is_valid()), problem, remedy)


def _nearly_all(flags: Cells) -> bool:
    return bool(np.mean(flags) >= identifiers.NEARLY_ALL)


def _look_dated(sample: Cells, is_rare: bool) -> bool:
    """Whether each cell holds a day, and besides that only a time of day and a few words."""
    words = pc.replace_substring_regex(sample, r"\PL+", "").unique()
    month = r"\pL{3,}" if 3 <= len(words) <= 12 else rf"{ENGLISH}\pL*"  # as many as there are months
    named = rf"(?:{DAY}\W*{month}|{month}\W*{DAY}\pL*\W)\W*{YEAR}|{DAY}[- ]{month}[- ]\d\d"
    day = rf"{DATE}|{named}|{ERA}年{NUMBERS}|1[01]\d\W[01]\d\W[0-3]\d"
    timed = rf"(?:{day}|\d{{2,4}}[01]\d[0-3]\d|{NUMBERS}(?:\D\d\d)?|{DAY}\W*{month}|{month}\W*{DAY})"
    timed = rf"{timed}\D{{0,11}}[^\d.]{CLOCK}(?: .{{0,12}})?|{CLOCK} \D{{0,12}}{timed}"
    dated = rf"{LEAD}(?:{day}|{timed})\D{{0,12}}(?:\(.*\))?|{DAY}[- ]{ENGLISH}|{ENGLISH} \d\d?"
    if pc.all(pc.string_is_ascii(sample)).as_py():  # the letters of all scripts take long to compile
        dated = dated.replace(r"\pL", "[A-Za-z]")
    if _nearly_all(is_dated := matches(sample, dated)) and _nearly_all(is_dated & ~matches(sample, WORDY)):
        return True
    years = pc.utf8_slice_codeunits(sample, 0, 5).unique()
    is_one_year = len(years) == 1 and matches(years, rf"{YEAR}\W")[0] and not is_rare  # so it may end early
    for shape, (low, high) in FIELDS.items():
        n = digits_of(pc.extract_regex(sample, rf"^{LEAD}{shape}(?: {CLOCK})?$").flatten()[0])
        if _nearly_all(~np.isnan(n)) and (0 if is_one_year else low) <= np.nanmax(n) <= high:
            return True
    return False


def _look_measured(sample: Cells, rows: Cells, is_rare: bool) -> bool:
    """Whether each cell holds a number with a unit, and the numbers are an amount's and not an id's."""
    if is_rare and _nearly_all(matches(sample, r"(?:\d+ ?\p{Ll}+\.? ?){2,}")):  # as 5 st 11 lb
        return len(pc.replace_substring_regex(sample, r"\PL+|s\b", "").unique()) <= MAX_UNITS
    numbers = pc.replace_substring_regex(sample, r"^\D{1,8}|\D{1,12}[23]?$", "")
    if not _nearly_all(is_number(numbers)) or is_number(sample).mean() > 0.5:
        return False
    has_cents = _nearly_all(matches(sample, r"[^vV].*\d[.,]\d\d\D*"))
    if (has_cents and matches(sample, r".* .*").all()) or matches(sample, r".*\p{Sc}.*").mean() > 0.5:
        return True
    if len(units := affixes(sample).unique()) > MAX_UNITS:
        return False
    widths = len(pc.utf8_length(sample).unique())
    is_shared = len(units) == 1 < widths and not identifiers.numbers_are_id("", digits_of(rows))
    if not matches(sample, r"[-+]?\d.*").all():  # what leads a number mostly names it, as in K21.90 and U123
        is_apart = matches(sample, r"\D+[ .][1-9].*").all() and heap_up(sample)
        return bool((has_cents and widths > 2) or (is_shared and (is_apart or unit_of(rows))))
    if matches(units, r"\S+ \p{Lu}.*|\p{Lu}\pL{7,}").any():  # a name, as in 74 Main St or 74 Broadway
        return is_shared and heap_up(rows)
    is_unit = matches(units, r"(?:\p{Ll}\S+|[^\x00-\x7f].*|%)?" + r"|\pL{2,}" * is_shared).all()
    is_code = matches(sample, r"0\d.*|\d+(?i:x+)").any()  # padded or masked
    return bool((is_unit or are_measures(sample)) and not is_code)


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
    if names_a_code(name, is_whole=not matches(first, r".*[.,]\d*[1-9].*").any()):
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
    column, stamps = dates.find_dates(table, name)
    found = {part: dates.date_part(stamps, part) for part in (*PARTS, ENDLESS)}
    if why := _nothing_to_learn(days := found["days"]):
        return why
    parts = {part: one for part, one in found.items() if one is days or np.nanmin(one) < np.nanmax(one)}
    no_end = "gap" if ENDLESS in parts else float(np.nanmax(days)) + 1
    update = {"missing": int(np.isnan(days).sum()), "no_end": no_end, "parts": tuple(parts)}
    return Reading(
        column.model_copy(update=update), list(parts.values()), dates.describe(table, column, stamps)
    )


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
