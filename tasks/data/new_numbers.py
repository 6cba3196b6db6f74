"""The numbers of new rows, each read by what training stored about its column.

A cell's value never depends on the other rows. They can only settle a cell that would be refused on its own.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data.categories import NO, YES
from threshgrid.tasks.data.column import Column, Sizes
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.numbers import (
    WHICH_MARK,
    checked,
    evident_mark,
    plain_numbers,
    refuse_huge,
    text_to_parse,
    typed_numbers,
)
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.spelling import affixes, bare, parse, seconds
from threshgrid.tasks.data.table import Cells, Table, matches

REMEDY = (
    "The model learned from numbers in this column. Correct the cell. If it stands for a missing value, "
    "set {missing}."
)
VOTE: dict[Mark | None, int] = {".": 1, ",": -1, None: 0}
MAX_UNITLESS = 2  # times the greatest number in training, or as far below the least duration


def read_new_numbers(table: Table, name: str, column: Column, trained_separator: str | None) -> Floats:
    """A column's numbers, NaN where missing. A cell that is no number, or could be two, is refused."""
    if typed := typed_numbers(table.columns[name]):
        values = typed.values
    elif (plain := _plainly_with_points(table, name, column, trained_separator)) is not None:
        values = plain
    else:
        values = _parse(table, name, column, trained_separator)
    values = checked(table, name, values, REMEDY)
    refuse_huge(table, name, values, REMEDY)
    return values


def in_another_unit(table: Table, name: str, column: Column, values: Floats) -> Flags:
    """The cells that lack training's unit and lie far outside its numbers, or that have another unit."""
    other = np.zeros(len(values), dtype=bool)
    if column.sizes is None:
        return other
    typed = typed_numbers(table.columns[name])
    text = None if typed else table.written(name)
    if column.unit in ("%", "duration"):
        has_unit = typed.unit == column.unit if typed else matches(text, ".*[%:dDhms].*")
        size, least = np.abs(values), 0 if column.unit == "%" else column.sizes.least
        is_far = (size * MAX_UNITLESS < least) | (size > MAX_UNITLESS * column.sizes.greatest)
        other |= np.logical_not(has_unit) & is_far & (size != 0)
    if text is not None and column.unit != "%" and column.sizes.median >= 1:  # training's were no shares
        other |= np.asarray(pc.match_substring(text, "%").fill_null(False))
    if text is not None and column.unit not in ("", "%", "duration"):
        signs = affixes(pc.if_else(matches(text, r".*\p{Sc}.*"), text, None)).dictionary_encode()
        signs = signs.combine_chunks()
        differs = [not set(sign.split()) <= set(column.unit.split()) for sign in signs.dictionary.to_pylist()]
        other |= np.array([*differs, False])[np.asarray(signs.indices.fill_null(-1))]
    return other


def _plainly_with_points(
    table: Table, name: str, column: Column, trained_separator: str | None
) -> Floats | None:
    """The quick way, for numbers as programs write them where nothing speaks for a decimal comma."""
    for_point, _ = _usual_marks(column, trained_separator, table.separator or "")
    if (table.settings.decimal or for_point) != "." or (values := plain_numbers(table.columns[name])) is None:
        return None
    as_thousands = _fits(np.rint(1000 * values), column.sizes) > _fits(values, column.sizes)
    suspects = table.written(name).filter(pa.array(as_thousands & (np.abs(values) >= 1)))
    has_three = matches(suspects, r".*\.\d{3}(\D.*)?").any()
    return None if has_three or (table.separator != "," and evident_mark(table, name) == ",") else values


def _parse(table: Table, name: str, column: Column, trained_separator: str | None) -> Floats:
    text = bare(text_to_parse(table, name), column.unit, any_sign=True)
    if stated := table.settings.decimal:
        values = parse(text, stated)
    else:
        with_point, with_comma = parse(text, "."), parse(text, ",")
        values = np.where(np.isnan(with_point), with_comma, with_point)
        if (has_two := (values != with_comma) & ~np.isnan(with_comma)).any():
            for_point, for_comma = _usual_marks(column, trained_separator, table.separator or "")
            usual = np.where(matches(text, ".*,.*"), VOTE[for_comma], VOTE[for_point])
            alone = np.sign(usual + _fits(with_point, column.sizes) - _fits(with_comma, column.sizes))
            votes = np.sign(alone + VOTE[evident_mark(table, name)])
            problem = "may hold a decimal mark or a thousands separator"
            table.refuse(name, has_two & (votes == 0), problem, WHICH_MARK)
            values = np.where(has_two & (votes < 0), with_comma, values)
    if (stray := np.asarray(text.is_valid()) & np.isnan(values)).any():
        values = np.where(stray, _other_spellings(text, column), values)
        table.refuse(name, stray & np.isnan(values), "is not a number", REMEDY)
    return values


def _usual_marks(
    column: Column, trained_separator: str | None, separator: str
) -> tuple[Mark | None, Mark | None]:
    """The decimal mark that 1.234 and that 1,234 imply: training's in a file of its kind, else by custom."""
    trained = column.decimal
    if trained_separator is None or (trained_separator == separator and (separator or trained == ",")):
        # A file that wrote its thousands without a separator says nothing about the other mark.
        other = trained if column.is_grouped or not column.sizes or column.sizes.greatest < 1000 else None
        return (trained, other) if trained == "." else (other, trained)
    is_point = separator == "," or (separator != ";" and trained == ".")
    return "." if is_point else None, "," if separator == ";" else None


def _fits(values: Floats, sizes: Sizes | None) -> Floats:
    """1 where training could have held the value, and else 0."""
    if sizes is None:
        return np.zeros(len(values))
    within = (sizes.least <= np.abs(values)) & (np.abs(values) <= sizes.greatest)
    return np.asarray(within & ((values == np.rint(values)) | (not sizes.are_whole)), dtype=np.float64)


def _other_spellings(text: Cells, column: Column) -> Floats:
    """Durations in a column of them, and True and False in one of 0 and 1."""
    if column.unit == "duration":
        return seconds(text)
    if column.sizes is not None and (column.sizes.least, column.sizes.greatest) != (1, 1):
        return np.full(len(text), np.nan)
    words = pc.utf8_lower(text)
    return np.select([matches(words, "|".join(YES[:3])), matches(words, "|".join(NO[:3]))], [1, 0], np.nan)
