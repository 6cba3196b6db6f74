"""Class ratios, written positives:negatives."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from threshgrid.tasks.errors import InputError

ORIGINAL = "original"


def parse_ratio(given: object) -> str:
    """The ratio in its one spelling, "1:N" or "original". Anything else is refused."""
    text = str(given).strip().lower()
    if text == ORIGINAL:
        return text
    match = re.fullmatch(r"1\s*:\s*(\d{1,9}(?:\.\d{1,4})?)", text)
    if not match or float(match[1]) < 1:
        raise InputError(f'{given!r} is not a ratio. Write "1:N" with N of 1 or more, or "{ORIGINAL}".')
    return f"1:{float(match[1]):.13g}"


Ratio = Annotated[str, BeforeValidator(parse_ratio)]


def negatives_per_positive(ratio: str) -> float:
    """The N of "1:N". It is infinite for the original ratio, which therefore sorts last."""
    return float("inf") if ratio == ORIGINAL else float(ratio.removeprefix("1:"))
