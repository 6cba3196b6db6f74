"""Text that looks like dates or amounts but could not be read as such. It is refused, lest it vanish."""

import numpy as np
import pyarrow.compute as pc

from threshgrid.tasks.data import identifiers, names, spelling
from threshgrid.tasks.data.date_spelling import MONTHS
from threshgrid.tasks.data.dates import YEAR
from threshgrid.tasks.data.table import Cells, Table, matches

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


def refuse_lookalikes(table: Table, name: str) -> None:
    """Refuses a column of many values that nearly all look like dates, or like amounts."""
    text = table.text(name)
    distinct = (present := text.drop_null()).unique()
    if len(distinct) <= identifiers.FEW and not len(distinct) == len(table) >= identifiers.FEW / 2:
        return
    sample, rows = (cells[:: len(cells) // spelling.SAMPLE + 1] for cells in (distinct, present))
    is_code = names.names_a_code(name, True) or identifiers.named_as_id(name, len(distinct), len(table))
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
        if spelling.is_number(spelling.without_unit(distinct, is_stated=True)).all():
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
    if _nearly_all(matches(sample, dated) & ~matches(sample, WORDY)):
        return True
    years = pc.utf8_slice_codeunits(sample, 0, 5).unique()
    is_one_year = len(years) == 1 and matches(years, rf"{YEAR}\W")[0] and not is_rare  # so it may end early
    for shape, (low, high) in FIELDS.items():
        n = spelling.digits_of(pc.extract_regex(sample, rf"^{LEAD}{shape}(?: {CLOCK})?$").flatten()[0])
        if _nearly_all(~np.isnan(n)) and (0 if is_one_year else low) <= np.nanmax(n) <= high:
            return True
    return False


def _look_measured(sample: Cells, rows: Cells, is_rare: bool) -> bool:
    """Whether each cell holds a number with a unit, and the numbers are an amount's and not an id's."""
    if is_rare and _nearly_all(matches(sample, r"(?:\d+ ?\p{Ll}+\.? ?){2,}")):  # as 5 st 11 lb
        return len(pc.replace_substring_regex(sample, r"\PL+|s\b", "").unique()) <= MAX_UNITS
    numbers = pc.replace_substring_regex(sample, r"^\D{1,8}|\D{1,12}[23]?$", "")
    if not _nearly_all(spelling.is_number(numbers)) or spelling.is_number(sample).mean() > 0.5:
        return False
    has_cents = _nearly_all(matches(sample, r"[^vV].*\d[.,]\d\d\D*"))
    if (has_cents and matches(sample, r".* .*").all()) or matches(sample, r".*\p{Sc}.*").mean() > 0.5:
        return True
    if len(units := spelling.affixes(sample).unique()) > MAX_UNITS:
        return False
    widths = len(pc.utf8_length(sample).unique())
    is_shared = len(units) == 1 < widths and not identifiers.numbers_are_id("", spelling.digits_of(rows))
    if not matches(sample, r"[-+]?\d.*").all():  # what leads a number mostly names it, as in K21.90 and U123
        is_apart = matches(sample, r"\D+[ .][1-9].*").all() and spelling.heap_up(sample)
        return bool((has_cents and widths > 2) or (is_shared and (is_apart or spelling.unit_of(rows))))
    if matches(units, r"\S+ \p{Lu}.*|\p{Lu}\pL{7,}").any():  # a name, as in 74 Main St or 74 Broadway
        return is_shared and spelling.heap_up(rows)
    is_unit = matches(units, r"(?:\p{Ll}\S+|[^\x00-\x7f].*|%)?" + r"|\pL{2,}" * is_shared).all()
    is_code = matches(sample, r"0\d.*|\d+(?i:x+)").any()  # padded or masked
    return bool((is_unit or spelling.are_measures(sample)) and not is_code)
