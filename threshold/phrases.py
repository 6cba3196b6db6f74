"""The grammar of techniques. A phrase is parsed, never evaluated as code."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache
from math import isfinite
from typing import NamedTuple, NoReturn

from threshgrid.threshold.constraints import Constraint, Side
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.errors import TechniqueError
from threshgrid.threshold.guarantees import Guarantee, Rate
from threshgrid.threshold.measures import MEASURES, SIGNED_MEASURES, SPELLINGS, Measure, f_beta
from threshgrid.threshold.objectives import (
    Cost,
    CountsFunction,
    FunctionObjective,
    MeasureObjective,
    Objective,
)
from threshgrid.threshold.techniques import (
    WORD,
    Default,
    ExpectedCost,
    Fixed,
    Ghost,
    Optimum,
    Prior,
    Technique,
    Zou,
    spell,
)

TechniqueLike = str | float | Technique | CountsFunction

MAX_LENGTH = 300
MAX_BETA = 1000
MAX_CASES = 10**9
MAX_COST = 1e100
USUAL_CONFIDENCE = Fraction(95, 100)
_MEASURE_WORDS = (*SPELLINGS, "f_beta")
# The rate that a guarantee keeps low, by the measure that its bound names.
_CAPS: dict[str, Rate] = {"fpr": "fpr", "fnr": "fnr", "flagged": "flagged"}
_FLOORS: dict[str, Rate] = {"tnr": "fpr", "tpr": "fnr"}
_TOKEN = re.compile(
    rf"""(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
       | (?P<word>{WORD})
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


@lru_cache(maxsize=1024)
def parse(text: str) -> Technique:
    """Read a phrase such as `precision if recall >= 0.9`."""
    _check_length(text)
    tokens = Tokens(text)
    technique = _technique(tokens)
    if tokens.next.keyword == "if" and not technique.constraints:
        tokens.fail(f"{technique.name!r} takes no 'if'. Only a measure or a cost can have constraints.")
    _finish(tokens)
    _check_length(technique.name)
    return technique


def custom(
    function: CountsFunction, *, name: str | None = None, where: str = "", minimize: bool = False
) -> Technique:
    """A technique that optimizes `function(counts)`, under constraints such as `where="tpr >= 0.9"`."""
    _check_length(where)
    tokens = Tokens(where)
    constraints = _constraints(tokens) if where else ()
    _finish(tokens)
    name = name or str(getattr(function, "__name__", "custom"))
    return Optimum(_name(name, constraints), FunctionObjective(name, function, minimize), constraints)


def as_technique(technique: TechniqueLike) -> Technique:
    """The technique that a phrase, a number, a measure or a function stands for."""
    if isinstance(technique, Technique):
        return technique
    if isinstance(technique, Measure):
        return parse(technique.name)
    return custom(technique) if callable(technique) else parse(str(technique))


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise TechniqueError(f"The technique {text[:40]!r}... is longer than {MAX_LENGTH} characters.")


def _finish(tokens: Tokens) -> None:
    if tokens.next.kind != "end":
        example = "precision if recall >= 0.9 and fpr <= 0.01"
        tokens.unexpected("the end of the phrase", f"Write one technique at a time, like {example!r}.")


def _technique(tokens: Tokens) -> Technique:
    if tokens.next.kind == "number":
        return _fixed_at(tokens.number("0.3"))
    word = tokens.choice("a technique", (*_MEASURE_WORDS, "cost", "expected_cost", *_RULES))
    if word in _RULES:
        return _RULES[word](tokens)
    objective: Objective
    if word in ("cost", "expected_cost"):
        text, objective = _cost(word, tokens)
    else:
        text, measure = _measure(word, tokens)
        objective = MeasureObjective(measure)
    constraints = _constraints(tokens) if tokens.accept("if") else ()
    kind = ExpectedCost if word == "expected_cost" else Optimum
    return kind(_name(text, constraints), objective, constraints)


def _name(text: str, constraints: tuple[Constraint, ...]) -> str:
    return f"{text} if {' and '.join(map(str, constraints))}" if constraints else text


def _measure(word: str, tokens: Tokens) -> tuple[str, Measure]:
    if word != "f_beta":
        return word, SPELLINGS[word]
    tokens.expect("(", "f_beta(2)")
    measure = _f_beta(tokens, "f_beta(2)")
    return measure.name, measure


def _f_beta(tokens: Tokens, example: str) -> Measure:
    if tokens.accept("beta"):
        tokens.expect("=", example)
    beta = tokens.number(example)
    if not Fraction(1, MAX_BETA) <= beta <= MAX_BETA:
        tokens.fail(f"beta must lie between {1 / MAX_BETA} and {MAX_BETA}, not {spell(beta)}.")
    tokens.expect(")", example)
    return f_beta(f"f_beta({spell(beta)})", beta)


def _constraints(tokens: Tokens) -> tuple[Constraint, ...]:
    constraints = [_constraint(tokens)]
    while tokens.accept("and"):
        constraints.append(_constraint(tokens))
    return tuple(constraints)


def _constraint(tokens: Tokens) -> Constraint:
    left_text, left = _side(tokens)
    sign = tokens.choice("a comparison", (">=", "<=", ">", "<"))
    right_text, right = _side(tokens)
    text = f"{left_text} {sign} {right_text}"
    measure, other = (left, right) if isinstance(left, Measure) else (right, left)
    if not isinstance(measure, Measure):
        tokens.fail(f"{text!r} names no measure. Write it like 'recall >= 0.9'.")
    lowest = -1 if measure.name in SIGNED_MEASURES else 0
    if isinstance(other, Fraction) and not lowest <= other <= 1:
        tokens.fail(f"the bound in {text!r} must lie between {lowest} and 1. Write 90% as 0.9.")
    greater, lesser = (left, right) if sign.startswith(">") else (right, left)
    return Constraint(text, greater, lesser, strict="=" not in sign)


def _side(tokens: Tokens) -> tuple[str, Side]:
    if tokens.next.kind == "number":
        number = tokens.number("recall >= 0.9")
        return spell(number), number
    return _measure(tokens.choice("a measure or a number", _MEASURE_WORDS), tokens)


def _cost(word: str, tokens: Tokens) -> tuple[str, Cost]:
    example = f'{word}(fp=5, fn="Claim amount")'
    prices: dict[str, Fraction | str] = {}
    for opening in "(,":
        tokens.expect(opening, example)
        error = tokens.choice("a kind of error", [kind for kind in ("fp", "fn") if kind not in prices])
        tokens.expect("=", example)
        price = prices[error] = tokens.number(example) if tokens.next.kind == "number" else tokens.column()
        if isinstance(price, Fraction) and not 0 <= price <= MAX_COST:
            tokens.fail(f"a cost must lie between 0 and {MAX_COST:g}, not {spell(price)}.")
    tokens.expect(")", example)
    if not any(prices.values()):
        tokens.fail("at least one cost must be above 0.")
    return f"{word}(fp={spell(prices['fp'])}, fn={spell(prices['fn'])})", Cost(prices["fp"], prices["fn"])


def _fixed(tokens: Tokens) -> Technique:
    tokens.expect("(", "fixed(0.3)")
    value = tokens.number("fixed(0.3)")
    tokens.expect(")", "fixed(0.3)")
    return _fixed_at(value)


def _fixed_at(value: Fraction) -> Technique:
    return Fixed(f"fixed({spell(value)})", float(value))


def _zou(tokens: Tokens) -> Technique:
    measure = _f_beta(tokens, "zou(2)") if tokens.accept("(") else MEASURES["f_measure"]
    return Zou(
        "zou" + measure.name.removeprefix("f_measure").removeprefix("f_beta"), MeasureObjective(measure)
    )


def _top_per_day(tokens: Tokens) -> Technique:
    example, by = "top_per_day(100, by=card_id)", None
    tokens.expect("(", example)
    if (count := tokens.number(example)).denominator > 1 or not 1 <= count <= MAX_CASES:
        tokens.fail(f"the cases a day must be a whole number from 1 to {MAX_CASES:,}, not {spell(count)}.")
    if tokens.accept(","):
        tokens.expect("by", example)
        tokens.expect("=", example)
        by = tokens.column()
    tokens.expect(")", example)
    return TopPerDay(f"top_per_day({count}{f', by={spell(by)}' if by else ''})", int(count), by)


def _guarantee(tokens: Tokens) -> Technique:
    example = "guarantee(fpr <= 0.05, confidence=0.99)"
    tokens.expect("(", example)
    bound = _constraint(tokens)
    confidence, setting = USUAL_CONFIDENCE, ""
    if tokens.accept(","):
        tokens.expect("confidence", example)
        tokens.expect("=", example)
        confidence = tokens.number(example)
        setting = f", confidence={spell(confidence)}"
    tokens.expect(")", example)
    match bound:
        case Constraint(greater=Fraction() as cap, lesser=Measure(name=name), strict=False) if name in _CAPS:
            rate = _CAPS[name]
        case Constraint(greater=Measure(name=name), lesser=Fraction() as floor, strict=False) if (
            name in _FLOORS
        ):
            rate, cap = _FLOORS[name], 1 - floor
        case _:
            tokens.fail(
                f"{bound.text!r} cannot be guaranteed. "
                "Write 'fpr <= 0.05', 'recall >= 0.9' or 'flagged <= 0.01'."
            )
    if not 0 < cap < 1:
        tokens.fail(f"no sample can guarantee {bound.text!r}. The bound must be above 0 and below 1.")
    if not Fraction(1, 2) <= confidence < 1:
        tokens.fail(f"confidence must be at least 0.5 and below 1, not {spell(confidence)}.")
    return Guarantee(f"guarantee({bound}{setting})", bound, rate, cap, confidence)


_RULES: dict[str, Callable[[Tokens], Technique]] = {
    "prior": lambda _: Prior("prior"),
    "default": lambda _: Default("default"),
    "fixed": _fixed,
    "ghost": lambda _: Ghost(),
    "zou": _zou,
    "guarantee": _guarantee,
    "top_per_day": _top_per_day,
}
