"""Numbers as people write them: with either decimal mark, grouped digits, or a unit."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.table import Cells, matches

NO_NUMBER = ("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".")  # among text, these may be categories
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
CURRENCIES = "$€£¥₹"
CLOCK = r"\d+:\d\d:\d\d(?:\.\d+)?"
DURATION = rf"-?\d+ days?(?:,? \+?{CLOCK})?|-?P\d+DT\d+H\d+M[\d.]+S"
SAMPLE = 1000


def _pattern(mark: str, thousands: str) -> str:
    western = rf"[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{3}})+"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    whole = rf"\d+|{western}|{indian}"
    return rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


PATTERNS: dict[Mark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}
ANY_NUMBER = "|".join(PATTERNS.values())


def unit_of(text: Cells) -> str:
    """The unit that a column's numbers share: "%", "duration", a currency's sign, or none."""
    text = text.drop_null()
    if not matches(text, r".*[^-+.,\deE].*").any():
        return ""
    if 2 * matches(text[:SAMPLE], DURATION).sum() > len(text[:SAMPLE]):
        return "duration"
    if matches(text, ".*%|0").all():
        return "%"
    return next((sign for sign in CURRENCIES if pc.any(pc.match_substring(text, sign)).as_py()), "")


def bare(text: Cells, unit: str) -> Cells:
    """The cells without `unit`, and with plain minus signs. A per cent sign becomes an exponent."""
    if not matches(text, r".*[^-+.,\deE].*").any():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if signs := "".join(set(unit) & set(CURRENCIES)):
        text = pc.replace_substring_regex(text, f"[{SPACES}]*[{signs}][{SPACES}]*", "")
    text = pc.replace_substring_regex(text, r"^\((\d.*)\)$", r"-\1")
    return pc.replace_substring_regex(text, f"[{SPACES}]*%$", "e-2") if "%" in unit else text


def parse(text: Cells, mark: Mark) -> Floats:
    """Bare cells as numbers with that decimal mark, and NaN where they are none."""
    text = pc.if_else(matches(text, PATTERNS[mark]), text, None)
    text = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{SPACES}]", "")
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))


def seconds(text: Cells) -> Floats:
    """Durations such as 5 days 12:34:26 in seconds, and NaN for any other cell."""
    words = pc.if_else(matches(text, f"{DURATION}|{CLOCK}"), text, None)
    return np.asarray(
        pd.to_timedelta(np.asarray(words, dtype=object), errors="coerce") / pd.Timedelta(1, "s")
    )
