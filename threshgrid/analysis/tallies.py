"""A fold's scores in few characters: how much of each class lies in each bin of a decimal grid."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.tables.statistics import Floats
from threshgrid.threshold.ranking import RankedClass, Ranking

MAX_DIGITS = 9  # of the largest score
MAX_EXPONENT = 22  # up to this, a power of ten is exact as a float
WEIGHT_UNIT = 1e-10  # of a class's total, where its rows differ in weight

Integers = NDArray[np.int64]


class Bins(NamedTuple):
    """The bins that hold scores of one class. Bin k runs from k / 10**decimals up to the next one."""

    gaps: list[int]  # from each bin's k to the next one's, starting at 0
    sizes: list[int]  # in the tally's units


@dataclass(frozen=True)
class Tally:
    """One class of a fold, counted in whole units. A unit is a row, unless the rows differ in weight."""

    total: float
    unit: float
    flagged: list[int]  # at each stop of the curve
    bins: Bins

    @property
    def counts(self) -> Floats:
        """The weight flagged at each stop."""
        return np.multiply(self.flagged, self.unit)


def tallies(fold: Ranking, stops: Floats, room: int) -> tuple[int, Tally, Tally]:
    """The decimals of the finest grid that takes about `room` characters, and the two classes on it."""
    classes = (fold.positives, fold.negatives)
    largest = max(map(abs, fold.score_range)) or 1
    coarsest = -int(np.ceil(np.log10(largest)))
    grids = np.unique(np.clip(coarsest + np.arange(MAX_DIGITS + 1), -MAX_EXPONENT, MAX_EXPONENT)).tolist()
    decimals = grids[0]
    for finer in grids[1:]:
        if sum(_characters(part) for rows in classes for part in _binned(rows, finer)) > room:
            break
        decimals = finer
    positives, negatives = (
        Tally(
            total=rows.total,
            unit=_unit(rows),
            flagged=_units_from(rows, rows.scores.searchsorted(stops)).tolist(),
            bins=Bins(*(part.tolist() for part in _binned(rows, decimals))),
        )
        for rows in classes
    )
    return decimals, positives, negatives


def _binned(rows: RankedClass, decimals: int) -> tuple[Integers, Integers]:
    up, down = 10.0 ** max(decimals, 0), 10.0 ** max(-decimals, 0)
    nearest = np.rint(rows.scores * up / down)
    # One operation on exact numbers gives the very float that the edge's decimal text is read as.
    keys = (nearest - (nearest * down / up > rows.scores)).astype(np.int64)
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
    return np.diff(keys[starts], prepend=0), -np.diff(_units_from(rows, starts), append=0)


def _unit(rows: RankedClass) -> float:
    return rows.row_weight if rows.weights is None else rows.total * WEIGHT_UNIT


def _units_from(rows: RankedClass, positions: Integers) -> Integers:
    return np.asarray(np.rint(rows.split(positions)[1] / _unit(rows)), dtype=np.int64)


def _characters(numbers: Integers) -> int:
    """The length of the numbers in JSON."""
    return int((np.log10(np.abs(numbers) + 0.5).astype(int) + 2).sum())
