"""Class ratios, written positives:negatives."""

import re
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator

from threshgrid.tasks.errors import InputError

ORIGINAL = "original"
NUMBER = r"\d{1,9}(?:\.\d{1,4})?"


def parse_ratio(given: object) -> str:
    """The ratio in its one spelling: "original", "1:N" or, where N has no short form, as "35:65"."""
    text = str(given).strip().lower()
    if text == ORIGINAL:
        return text
    match = re.fullmatch(rf"({NUMBER})\s*:\s*({NUMBER})", text)
    if not match or not 0 < (positives := Fraction(match[1])) <= (negatives := Fraction(match[2])):
        raise InputError(
            f'{given!r} is not a ratio. Write positives:negatives with the smaller first, as in "1:9" or '
            f'"35:65", or write "{ORIGINAL}".'
        )
    ratio = negatives / positives
    if (ratio * 10_000).denominator == 1:
        return f"1:{float(ratio):.13g}"
    percent = 100 / (1 + ratio)
    return (
        f"{percent}:{100 - percent}" if percent.denominator == 1 else f"{ratio.denominator}:{ratio.numerator}"
    )


Ratio = Annotated[str, BeforeValidator(parse_ratio)]


def negatives_per_positive(ratio: str) -> float:
    """The N of "1:N". It is infinite for the original ratio, which therefore sorts last."""
    positives, _, negatives = ratio.partition(":")
    return float("inf") if ratio == ORIGINAL else float(negatives) / float(positives)
