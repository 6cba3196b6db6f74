"""The words, numbers and signs of a technique's phrase."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from fractions import Fraction
from math import isfinite
from typing import NamedTuple, NoReturn

import numpy as np

from threshgrid.threshold.errors import TechniqueError

_WORD = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
       | (?P<word>{_WORD})
       | (?P<quoted>"[^"]+"|'[^']+')
       | (?P<sign>[<>=]=|\S)""",
    re.VERBOSE,
)
# Other names that people know a word by. They are suggested, so that each technique keeps one name.
_KNOWN_AS = {
    "f1": "f_measure",
    "f1_score": "f_measure",
    "f2": "f_beta(2)",
    "sensitivity": "recall",
    "specificity": "tnr",
    "ppv": "precision",
    "alerts": "flagged",
}


class Token(NamedTuple):
    kind: str | None
    text: str

    @property
    def keyword(self) -> str:
        return self.text.lower().replace("-", "_").replace("≥", ">=").replace("≤", "<=")


class Tokens:
    """A cursor over a phrase. Its errors quote the phrase and the part that does not fit."""

    def __init__(self, phrase: str) -> None:
        self._phrase = phrase
        found = [Token(match.lastgroup, match.group()) for match in _TOKEN.finditer(phrase)]
        self._stack = [Token("end", ""), *reversed(found)]

    @property
    def next(self) -> Token:
        return self._stack[-1]

    def fail(self, problem: str) -> NoReturn:
        raise TechniqueError(f"Cannot read the technique {self._phrase!r}: {problem}")

    def unexpected(self, wanted: str, advice: str = "") -> NoReturn:
        found = repr(self.next.text) if self.next.text else "nothing"
        self.fail(f"expected {wanted}, found {found}. {advice}".rstrip())

    def accept(self, keyword: str) -> bool:
        """Moves past the keyword if it comes next, and returns whether it did."""
        found = self.next.keyword == keyword
        if found:
            self._stack.pop()
        return found

    def expect(self, keyword: str, example: str) -> None:
        if not self.accept(keyword):
            self.unexpected(repr(keyword), f"Write it like {example!r}.")

    def choice(self, wanted: str, choices: Collection[str]) -> str:
        """Takes the next word, which must be one of `choices`. `wanted` says what they are."""
        keyword = self.next.keyword
        if keyword not in choices:
            guesses = [_KNOWN_AS[keyword]] if keyword in _KNOWN_AS else get_close_matches(keyword, choices, 1)
            guess = f"Did you mean {guesses[0]!r}? " if guesses else ""
            self.unexpected(wanted, f"{guess}Choose from: {', '.join(choices)}.")
        self._stack.pop()
        return keyword

    def number(self, example: str) -> Fraction:
        """The decimal as typed, to 17 digits: 0.1 is one tenth, not the float next to it."""
        if self.next.kind != "number" or not isfinite(float(self.next.text)):
            self.unexpected("a number", f"Write it like {example!r}.")
        value = Fraction(repr(float(self._stack.pop().text)))
        return Fraction(repr(float(value / 100))) if self.accept("%") else value

    def column(self) -> str:
        if self.next.kind not in ("word", "quoted"):
            self.unexpected("a number or a column's name")
        token = self._stack.pop()
        return token.text[1:-1] if token.kind == "quoted" else token.text


def spell(value: Fraction | str) -> str:
    """A number or a column's name, as a technique's own name has it."""
    if isinstance(value, str):
        quote = "" if re.fullmatch(_WORD, value) else "'" if '"' in value else '"'
        return f"{quote}{value}{quote}"
    number = float(value)
    is_short = number == 0 or 1e-9 <= abs(number) < 1e16
    return np.format_float_positional(number, trim="-") if is_short else repr(number)
