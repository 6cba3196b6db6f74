"""Class ratios, written positives:negatives."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from threshgrid.tasks.errors import InputError

ORIGINAL = "original"


def parse_ratio(given: object) -> str:
    text = str(given).strip().lower()
    if text == ORIGINAL:
        return text
    match = re.fullmatch(r"1\s*:\s*(\d{1,9}(?:\.\d{1,4})?)", text)
    if not match or float(match[1]) < 1:
        raise InputError(f'{given!r} is not a ratio. Write "1:N" with N of 1 or more, or "{ORIGINAL}".')
    return f"1:{float(match[1]):.13g}"


Ratio = Annotated[str, BeforeValidator(parse_ratio)]


def negatives_per_positive(ratio: str) -> float:
    """Infinite for the original ratio, so that it sorts last."""
    return float("inf") if ratio == ORIGINAL else float(ratio.removeprefix("1:"))
