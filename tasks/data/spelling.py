"""Numbers as people write them: with either decimal mark, grouped digits, or a unit."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.identifiers import is_even
from threshgrid.tasks.data.languages import is_currency
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.table import Cells, blank_out, matches

NO_NUMBER = ("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")  # among text, these may be categories
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
SIGN = r"[A-Z]{0,3}\p{Sc}[A-Z]{0,2}"  # of a currency, as $, R$ and $US
LIMIT = "[<>≤≥]=? ?"
BEYOND_LIMIT = 0.01  # the share by which <0.5 is less than 0.5; float32 would lose a much smaller one
FULL_WIDTH = r".*[\x{FF10}-\x{FF19}].*"
NOT_PLAIN = r".*[^-+.,\deE].*|.+-"
CLOCK = r"\d+:\d\d:\d\d(?:\.\d+)?"
SPAN = r"\d+ ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?) ?"
DURATION = rf"-?\d+ days?(?:,? \+?{CLOCK})?|-?P\d+DT\d+H\d+M[\d.]+S|{CLOCK}|(?:{SPAN})+"
MAYBE_NO_DURATION = r"(?:[01]?\d|2[0-4]):.*|\d+ ?(?:d|[hms]\pL*)"  # a time of day, or 5 m for metres
SAMPLE = 1000


def _pattern(mark: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"\d+|{western}|{indian}"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


ANY_NUMBER = f"{_pattern('.', ',')}|{_pattern(',', '.')}"
PATTERNS: dict[Mark, str] = {
    ".": f"(?:{LIMIT})?{_pattern('.', ',')}",
    ",": f"(?:{LIMIT})?{_pattern(',', '.')}",
}


def filled(text: Cells) -> Cells:
    """Text that should hold numbers or dates: null where it says there is none, and with digits in ASCII."""
    if not pc.all(pc.string_is_ascii(text)).as_py() and (is_wide := matches(text, FULL_WIDTH)).any():
        text = pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text)
    return blank_out(text, NO_NUMBER)


def is_number(text: Cells) -> Flags:
    return matches(text, "|".join(PATTERNS.values()))


def affixes(text: Cells) -> Cells:
    """What stands before and after each cell's number, without its plus or minus sign."""
    around = pc.replace_substring_regex(text, r"[-+(\x{2212}]*\d(?:.*\d)?(?:[.,/][-=])?", " ")
    around = pc.utf8_trim(around, f"{SPACES}-+()<>≤≥=~≈\N{MINUS SIGN}")
    return pc.replace_substring_regex(around, r"(^|\p{Sc})[.,]$", r"\1")


def digits_of(text: Cells) -> Floats:
    """The first whole number in each cell: 0 if it has none, and NaN if the cell is missing."""
    return np.asarray(pc.replace_substring_regex(text, r"^\D*(\d{0,30})(?s:.*)", r"0\1").cast(pa.float64()))


def heap_up(text: Cells) -> bool:
    """Whether the cells' numbers vary in length and crowd together, as amounts do and ids do not."""
    values = digits_of(text)
    is_counted = np.isin(range(1, 10), values).all()  # as shops are, of which the first may be the busiest
    return len(f"{values.min():.0f}") < len(f"{values.max():.0f}") and not (is_even(values) or is_counted)


def are_measures(text: Cells) -> bool:
    """Whether numbers with letters beside them are written as amounts are, and ids such as SR1001 are not."""
    if matches(text, r".*\pL-\d.*|\D*0\d.*").any():
        return False
    has_widths = len(pc.utf8_length(text).unique()) > 1 and matches(text, r".*(?:\pZ|\pL\.).*").any()
    return bool(has_widths or matches(text, r".*\d[.,][-\d].*").any() or heap_up(text))


def unit_of(text: Cells, is_stated: bool = False) -> str:
    """The unit that a column's numbers share: "%", "duration", a currency, or none.

    If the column `is_stated` to hold numbers, it may be any text that they all have.
    """
    text = text.drop_null()
    if not (is_dressed := matches(text, NOT_PLAIN)).any():
        return ""
    is_timed = 2 * matches(text[:SAMPLE], DURATION).sum() > len(text[:SAMPLE])
    if is_timed and (matches(text, DURATION) & ~matches(text, MAYBE_NO_DURATION)).any():
        return "duration"
    if matches(text, ".*%|0").all():
        return "%"
    dressed = text.filter(pa.array(is_dressed))
    dressed = dressed.filter(pa.array(matches(dressed, r"\D*\d[\d.,\pZ'\x{2019}]*\D*")))[:SAMPLE]
    counts = pd.Series(affixes(dressed).to_pylist(), dtype=object).value_counts().drop("", errors="ignore")
    if counts.empty or not (unit := " ".join(str(counts.index[0]).split())):
        return ""
    if matches(pa.array([unit]), f"(?:[A-Z]{{3}} )?{SIGN}(?: ?[A-Z]{{3}})?")[0]:
        return unit
    is_shared = len(counts) == 1 and not matches(text, r"[\d.,]*[1-9][\d.,]*").any()
    if is_stated and is_shared and not matches(dressed, r".*\pL-\d.*").any():
        return unit
    # One letter is a currency only as in R 12.50, since K21.9 is a diagnosis and 1.5 M is millions.
    is_apart = len(unit) > 1 or not unit.isascii() or matches(dressed, r"-?\pL\pZ.*").all()
    is_usual = 2 * counts.iloc[0] >= min(len(text), SAMPLE) and len(unit) <= 5
    return unit if is_usual and is_apart and are_measures(dressed) and is_currency(unit) else ""


def bare(text: Cells, unit: str, any_sign: bool = False) -> Cells:
    """The cells without `unit`, and with a plain minus sign in front. A per cent sign becomes an exponent.

    With `any_sign`, they also lose a per cent sign or a currency's sign that is not their unit.
    """
    if not matches(text, NOT_PLAIN).any():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"(\d[.,])--?", r"\100")  # 50,- is fifty and no cents
    text = pc.replace_substring_regex(text, "^[~≈] ?|/[-=]$", "")  # and so are about ~50 and just 50/-
    words = [rf"\Q{word}\E" for word in unit.split() if unit not in ("%", "duration")]
    if words := words + [SIGN] * any_sign:
        affix = f"(?:[{SPACES}]*(?:{'|'.join(words)})[{SPACES}]*)+"
        text = pc.replace_substring_regex(text, f"^([-+(]?|{LIMIT}){affix}", r"\1")
        text = pc.replace_substring_regex(text, f"{affix}([-)]?)$", r"\1")
    text = pc.replace_substring_regex(text, r"^\((\d.*)\)$|^(\d.*?) ?-$", r"-\1\2")
    return pc.replace_substring_regex(text, f"[{SPACES}]*%$", "e-2") if unit == "%" or any_sign else text


def without_unit(text: Cells, is_stated: bool = False) -> Cells:
    return bare(text, unit_of(text, is_stated))


def parse(text: Cells, mark: Mark) -> Floats:
    """Bare cells as numbers with that decimal mark, and NaN where they are none."""
    text = pc.if_else(matches(text, PATTERNS[mark]), text, None)
    digits = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{SPACES}<>≤≥=]", "")
    values = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    if (side := 1 * matches(text, ">[^=].*") - matches(text, "<[^=].*")).any():
        steps = BEYOND_LIMIT * np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
        values = values + side * steps
    return values


def seconds(text: Cells) -> Floats:
    """Durations such as 5 days 12:34:26 in seconds, and NaN for any other cell."""
    words = pc.if_else(matches(text, DURATION), text, None)
    words = pc.replace_substring_regex(words, r"(\d ?[hms])[a-z]+", r"\1")
    words = np.asarray(pc.replace_substring_regex(words, "d(?:ays?)?", "days"), dtype=object)
    return np.asarray(pd.to_timedelta(words, errors="coerce") / pd.Timedelta(1, "s"))
