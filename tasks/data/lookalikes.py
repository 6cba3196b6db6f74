"""Text that looks like dates or amounts but could not be read as such. It is refused, lest it vanish."""

import numpy as np
import pyarrow.compute as pc

from threshgrid.tasks.data import identifiers, names
from threshgrid.tasks.data.date_spelling import MONTHS
from threshgrid.tasks.data.dates import YEAR
from threshgrid.tasks.data.spelling import SAMPLE, affixes, are_measures, bare, is_number, unit_of
from threshgrid.tasks.data.table import Cells, Table, matches

DAY, MONTH, CLOCK = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])", r"\d\d?[:h]\d\d(?:[:.,]\d+)*"
NUMBERS = rf"(?:{DAY}\D{{1,3}}{MONTH}|{MONTH}\D{{1,3}}{DAY})"
NAMED = rf"{DAY}\W*\pL{{3,}}\W*{YEAR}|\pL{{3,}}\W*{DAY}\W+{YEAR}|{DAY}[- ]\pL{{3}}[- ]\d\d"
DATE = rf"{NUMBERS}\D{{1,3}}{YEAR}|{YEAR}\D{{1,3}}{NUMBERS}"
# A date with little else but a time of day, or a time of day beside other numbers.
DATED = rf"\D{{0,12}}(?:{DATE})(?:\D{{1,12}}\d\d?){{0,3}}\D{{0,12}}|\D{{0,8}}\d.{{0,24}}[ T]{CLOCK}.{{0,12}}"
DATED += rf"|{CLOCK} .{{0,8}}\d.{{2,20}}"
DATED += rf"|\W?(?:{NAMED}).{CLOCK}.{{0,12}}|{YEAR}[01]\d[0-3]\d[ _][0-2]\d[0-5]\d[0-5]\d"
DATED += rf"|(?i:{DAY}[- ](?:{'|'.join(MONTHS[1:])})|(?:{'|'.join(MONTHS[1:])}) \d\d?)"
MAX_WORDS = 3


def refuse_lookalikes(table: Table, name: str) -> None:
    """Refuses a column of many values that nearly all look like dates, or like amounts."""
    text = table.text(name)
    distinct = text.drop_null().unique()
    sample = distinct[:: len(distinct) // SAMPLE + 1]
    if len(distinct) <= identifiers.FEW and not len(distinct) == len(table) >= identifiers.FEW / 2:
        return
    otherwise = (
        f"If it holds ids, {table.advice('ids', name)}. For categories, {table.advice('categorical', name)}."
    )
    if _look_dated(sample):
        problem = "looks like a date, but in a spelling that is not known"
        remedy = (
            "Set `date_format` to the column's format, in the notation of Python's strptime. Put | between "
            "the formats of several columns."
        )
    elif _look_measured(sample) and not (
        names.names_a_code(name, is_whole=True) or identifiers.named_as_id(name, len(distinct), len(table))
    ):
        problem, remedy = "looks like a number with a unit", "Write all the column's numbers in one unit."
        if (unit := unit_of(distinct, is_stated=True)) and is_number(bare(distinct, unit)).all():
            remedy = f"To read the numbers without it, {table.advice('numeric', name)}."
    else:
        return
    table.refuse(name, np.asarray(text.is_valid()), problem, f"{remedy} {otherwise}")


def _look_dated(sample: Cells) -> bool:
    words = pc.replace_substring_regex(sample, r"\PL+", "").unique()
    is_short = np.asarray(pc.count_substring_regex(sample, r"\pL{2,}")) <= MAX_WORDS
    pattern = f"{DATED}|{NAMED}" if 3 <= len(words) <= 12 else DATED  # as many as there are months
    return bool((matches(sample, pattern) & is_short).mean() >= identifiers.NEARLY_ALL)


def _look_measured(sample: Cells) -> bool:
    numbers = pc.replace_substring_regex(sample, r"^\D{1,6}|\D{1,12}[23]?$", "")
    if is_number(numbers).mean() < identifiers.NEARLY_ALL or is_number(sample).mean() > 0.5:
        return False
    has_cents = matches(sample, r"[^vV].*\d[.,]\d\d\D*").mean() >= identifiers.NEARLY_ALL
    is_priced = (has_cents and matches(sample, r".* .*").all()) or matches(sample, r".*\p{Sc}.*").mean() > 0.5
    units = affixes(sample).unique()
    if is_priced or len(units) > 3:
        return bool(is_priced)
    if matches(sample, r"[-+]?\d.*").all():  # the unit follows, unless they are padded or masked codes
        is_code = matches(sample, r"0\d.*|\d+(?i:x+)").any()
        is_unit = are_measures(sample) or matches(units, r"(?:\p{Ll}\S+|[^\x00-\x7f].*|%)?").all()
        return bool(is_unit and not is_code)
    return bool(has_cents and len(pc.utf8_length(sample).unique()) > 2)  # diagnoses such as K21.90 are even
