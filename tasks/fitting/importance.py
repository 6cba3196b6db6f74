"""Which features tell most about the label, alone and in pairs, by a few small trees."""

from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from threshgrid.tasks.data.dataset import Codes, Flags, Floats
from threshgrid.tasks.fitting.encoder import Matrix
from threshgrid.tasks.fitting.terms import MAX_CODE

TREES: dict[str, Any] = {
    "n_estimators": 25,
    "learning_rate": 0.15,
    "num_leaves": 12,
    "max_bin": 31,
    "reg_lambda": 2,
    "colsample_bytree": 0.5,
}
MAX_PAIRED = 30  # features
MAX_PAIRS = 6
MAX_CELLS = 2_000  # of one pair
MAX_VALUES = 20  # of a whole number that counts as a category, such as a year
MIN_SURPRISE = 3.0  # standard deviations
SMALL_CELL = 2.0  # about as many positives


class Telling(NamedTuple):
    """Features by their places, the most telling first."""

    numbers: list[int]
    categories: list[int]
    pairs: list[tuple[int, int]]  # that tell what neither does apart, as a month and a year may


def find_telling(matrix: Matrix, labels: Flags, weights: Floats, levels: dict[int, Codes]) -> Telling:
    """`matrix` has a column for each feature, and `levels` has the categories' codes.

    Single features rank by what the trees gain from them, and pairs by how far the trees err in their cells.
    """
    from threshgrid.tasks.fitting.boosting import LightGBM  # slow to import

    trees = LightGBM(min_child_samples=min(20, len(labels) // 10), **TREES).fit(matrix, labels, weights)
    gains = trees.booster_.feature_importance("gain")
    order = np.argsort(-gains, kind="stable").tolist()
    found = ((place, levels[place] if place in levels else _as_levels(matrix[:, place])) for place in order)
    codes = dict(islice(((place, one) for place, one in found if one is not None), MAX_PAIRED))

    risk = trees.predict_proba(matrix)[:, 1]
    errors, variances = weights * (labels - risk), weights**2 * risk * (1 - risk)
    sizes = {place: int(one.max()) + 1 for place, one in codes.items()}
    surprises = {
        (one, other): _surprise(codes[one] * sizes[other] + codes[other], errors, variances)
        for one, other in combinations(codes, 2)
        if sizes[one] * sizes[other] <= MAX_CELLS
    }
    pairs = sorted(surprises, key=lambda pair: -surprises[pair])[:MAX_PAIRS]
    return Telling(
        [place for place in order if place not in levels and gains[place]],
        [place for place in order if place in levels],
        [pair for pair in pairs if surprises[pair] > MIN_SURPRISE],
    )


def information(values: Floats, labels: Flags) -> float:
    """The mutual information of the label and the values' deciles. Gaps lie beyond the last."""
    deciles = np.sort(values)[len(values) * np.arange(1, 10) // 10].searchsorted(values)
    shares = np.bincount(2 * deciles + labels, minlength=20).reshape(-1, 2) / len(values)
    return float(rel_entr(shares, np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum())


def _as_levels(numbers: Matrix) -> Codes | None:
    """A code for each row, if the numbers are few, whole and not negative."""
    codes, values = pd.factorize(numbers)
    are_levels = len(values) <= MAX_VALUES and np.all((values >= 0) & (values < MAX_CODE) & (values % 1 == 0))
    return codes + 1 if are_levels else None


def _surprise(cells: Codes, errors: Floats, variances: Floats) -> float:
    """How far the cells' squared errors exceed what chance gives. A small cell counts for little."""
    sums, spreads = np.bincount(cells, errors), np.bincount(cells, variances)
    expected = spreads / (spreads + SMALL_CELL)
    excess = (sums**2 / (spreads + SMALL_CELL) - expected).sum()
    return float(excess / np.sqrt(2 * expected @ expected + 1))
