"""The words that the tables' `verdict` columns hold. docs/results.md gives their meanings."""

from collections.abc import Mapping
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

ArmVerdict = Literal[
    "best", "equivalent", "inconclusive", "worse", "short", "too coarse", "too few folds", "no threshold"
]
ConstraintVerdict = Literal["met", "unclear", "short"]
PairVerdict = Literal["better", "inconclusive", "worse", "too few data sets"]

Word = TypeVar("Word", bound=str)


def first_that_holds(cases: Mapping[Word, ArrayLike], otherwise: Word) -> NDArray[np.str_]:
    """For each row, the first word whose condition is true of it."""
    return np.select(list(map(np.asarray, cases.values())), list(map(np.asarray, cases)), otherwise)


def verdict_in_words(verdict: str, low: float, high: float, sign: int) -> str:
    """A verdict as it is shown beside the interval of its difference. `sign` is -1 if lower is better.

    The interval is that of one pair, so it can exclude 0 where the test among many pairs finds nothing.
    """
    if verdict != "inconclusive" or not low * high > 0:
        return verdict
    return "probably better" if sign * low > 0 else "probably worse"
