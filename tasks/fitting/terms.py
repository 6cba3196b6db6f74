"""The terms that a learner can get in place of one-hot columns. Each is a function of one row's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator

from threshgrid.tasks.data.dataset import Codes, Dataset, Floats
from threshgrid.tasks.data.schema import Feature
from threshgrid.tasks.fitting.encoder import MISSING_LEVEL, Matrix, indicator_name
from threshgrid.tasks.fitting.splits import Rows

MAX_CODE = 2**30
LARGEST = float(np.finfo(np.float32).max)
REACH = 8.0  # which a scaled term nears, however far out its value lies
Operation = Literal["/", "-", "*"]
OPERATIONS: dict[Operation, np.ufunc] = {"/": np.divide, "-": np.subtract, "*": np.multiply}


@dataclass(frozen=True)
class Value:
    """A feature as it was read."""

    place: int
    kind: Literal["value"] = "value"

    def of(self, features: Floats) -> Floats:
        return features[:, self.place]


@dataclass(frozen=True)
class Formula:
    """The ratio, difference or product of two numbers. It is missing where it has no finite value."""

    left: int
    operation: Operation
    right: int
    kind: Literal["formula"] = "formula"

    def of(self, features: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = OPERATIONS[self.operation](features[:, self.left], features[:, self.right])
        return np.where(np.abs(values) <= LARGEST, values, np.nan)


@dataclass(frozen=True)
class Indicator:
    """Whether a category has one level or, with `MISSING_LEVEL`, whether any feature is missing."""

    place: int
    code: float
    kind: Literal["indicator"] = "indicator"

    def of(self, features: Floats) -> NDArray[Any]:
        values = features[:, self.place]
        return np.asarray(np.isnan(values) if self.code == MISSING_LEVEL else values == self.code)


@dataclass(frozen=True)
class Lookup:
    """A number for each level of a category, or for each pair of levels of two. Any other gets `other`."""

    places: tuple[int, ...]
    keys: tuple[int, ...]  # rising, as `level_keys` gives them
    values: tuple[float, ...]
    other: float
    kind: Literal["lookup"] = "lookup"

    def of(self, features: Floats) -> Floats:
        (keys, values), wanted = self._arrays, level_keys(features, self.places)
        found = keys.searchsorted(wanted)
        return np.where(keys[found] == wanted, values[found], self.other)

    @cached_property
    def _arrays(self) -> tuple[Codes, Floats]:
        return np.array([*self.keys, np.iinfo(np.int64).max]), np.array([*self.values, self.other])


@dataclass(frozen=True)
class Deviation:
    """How far a number lies from the usual one of its category, from -1 to 1 or, unless `signed`, from 0."""

    number: Value | Formula
    usual: Lookup
    signed: bool
    kind: Literal["deviation"] = "deviation"

    def of(self, features: Floats) -> Floats:
        own, usual = self.number.of(features), self.usual.of(features)
        deviation: Floats = (own - usual) / (np.abs(own) + np.abs(usual) + 1e-300)
        return deviation if self.signed else np.abs(deviation)


@dataclass(frozen=True)
class Scaled:
    """A term on a scale near 1, which turns logarithmic far from `middle`. A gap is 0, the mean."""

    term: Annotated[Value | Formula | Deviation, Discriminator("kind")]
    middle: float
    scale: float
    mean: float = 0
    kind: Literal["scaled"] = "scaled"

    def of(self, features: Floats) -> Floats:
        values = np.arcsinh((self.term.of(features) - self.middle) / self.scale)
        return np.where(np.isnan(values), 0, values / np.hypot(1, values / REACH) - self.mean)


Term = Annotated[Value | Formula | Indicator | Lookup | Deviation | Scaled, Discriminator("kind")]


@dataclass(frozen=True)
class Terms:
    """An encoder whose columns are these terms."""

    terms: tuple[Term, ...]
    joint: tuple[Formula, ...] = ()  # the formulas that tell more than their two numbers do apart

    def transform(
        self, features: Floats, rows: Rows, dtype: type[np.floating], order: Literal["C", "F"]
    ) -> Matrix:
        chosen = features.T.take(rows, axis=1).T  # column-major, as each term reads whole columns
        matrix = np.empty((len(rows), len(self.terms)), dtype=dtype, order="F")
        for index, term in enumerate(self.terms):
            matrix[:, index] = term.of(chosen)
        return np.asarray(matrix, order=order)

    def as_input(self, matrix: Matrix) -> Matrix:
        return matrix

    def name_of(self, index: int, dataset: Dataset) -> str:
        """One encoded column, in the user's own names."""
        if isinstance(term := self.terms[index], Indicator):
            return indicator_name(dataset, term.place, term.code)
        return name_of(term, dataset.schema.features)

    @property
    def discrete_blocks(self) -> list[list[int]]:
        """The columns that must not be interpolated: each feature's indicators."""
        places = {index: one.place for index, one in enumerate(self.terms) if isinstance(one, Indicator)}
        return [list(block) for _, block in groupby(places, places.get)]


def name_of(term: Term, features: Sequence[Feature]) -> str:
    """The term in the user's own column names."""
    match term:
        case Value(place):
            return features[place].name
        case Formula(left, operation, right):
            sides = (features[left], features[right])
            return f" {operation} ".join(f"({one.name})" if one.is_interval else one.name for one in sides)
        case Indicator(place, code):
            return f"{features[place].name} is {'missing' if code == MISSING_LEVEL else 'one of its levels'}"
        case Lookup(places):
            return " and ".join(features[place].name for place in places)
        case Deviation(number, usual):
            return f"{name_of(number, features)} for its {name_of(usual, features)}"
        case Scaled(inner):
            return name_of(inner, features)


def level_keys(features: Floats, places: tuple[int, ...]) -> Codes:
    """For each row, one number that stands for its levels in those categories. A gap is a level."""
    keys = np.zeros(len(features), dtype=np.int64)
    for place in places:
        codes = np.fmin(np.fmax(features[:, place], MISSING_LEVEL), MAX_CODE) - MISSING_LEVEL
        keys = 2 * MAX_CODE * keys + codes.astype(np.int64)
    return keys
