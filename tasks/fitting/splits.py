"""Which rows train and which test. Outer folds, inner folds and the holdout follow one rule."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState  # unlike Generator, its stream never changes between releases
from numpy.typing import NDArray

from tasks.data.dataset import Dataset
from tasks.digest import derive_seed
from tasks.fitting.recipe import Splits

Rows = NDArray[np.intp]
Parts = NDArray[np.int8]
Shares = NDArray[np.float64]


class Split(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True)
class Splitter:
    dataset: Dataset
    splits: Splits
    seed: int

    def outer(self, draw: int, fold: int) -> Split:
        """One fold of the `draw`-th partition. It is the same for every arm."""
        if (is_test := self.dataset.is_test) is not None:
            return Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
        parts = _outer_parts(self, draw)
        return self._split(np.arange(len(parts)), parts, fold + self._lead_in)

    def inner(self, rows: Rows, *coordinates: int) -> list[Split]:
        folds = self.splits.inner_folds
        parts = self._deal(rows, self._even_shares(folds), "inner", *coordinates)
        return [self._split(rows, parts, fold + self._lead_in) for fold in range(folds)]

    def holdout(self, rows: Rows, *coordinates: int) -> Split:
        shares = np.array([1 - self.splits.holdout, self.splits.holdout])
        return self._split(rows, self._deal(rows, shares, "holdout", *coordinates), 1)

    @property
    def _lead_in(self) -> int:
        """In time order the earliest part has no past, so it only ever trains."""
        return int(self.dataset.times is not None)

    def _even_shares(self, folds: int) -> Shares:
        parts = folds + self._lead_in
        return np.full(parts, 1 / parts)

    def _deal(self, rows: Rows, shares: Shares, *coordinates: object) -> Parts:
        if self.dataset.times is not None:
            return _deal_by_time(self.dataset.times[rows], shares)
        random = RandomState(derive_seed(self.seed, *coordinates))
        if self.dataset.groups is not None:
            return _deal_by_group(self.dataset.groups[rows], self.dataset.labels[rows], shares, random)
        return _deal_by_class(self.dataset.labels[rows], shares, random)

    def _split(self, rows: Rows, parts: Parts, part: int) -> Split:
        test = rows[parts == part]
        if self.dataset.times is None:
            return Split(rows[parts != part], test)
        past = rows[parts < part]
        if (groups := self.dataset.groups) is not None:
            past = past[~np.isin(groups[past], groups[test])]
        return Split(past, test)


@lru_cache(maxsize=16)
def _outer_parts(splitter: Splitter, draw: int) -> Parts:
    rows = np.arange(len(splitter.dataset.labels))
    return splitter._deal(rows, splitter._even_shares(splitter.splits.folds), "outer", draw)


def _cut(positions: NDArray[np.number], total: float, shares: Shares) -> Parts:
    """The part that each position falls in, when `total` is cut into `shares`."""
    edges = np.round(np.cumsum(shares)[:-1] * total)
    return np.searchsorted(edges, positions, side="right").astype(np.int8)


def _deal_by_class(labels: NDArray[np.bool_], shares: Shares, random: RandomState) -> Parts:
    parts = np.empty(len(labels), dtype=np.int8)
    for members in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        parts[members] = _cut(random.permutation(len(members)), len(members), shares)
    return parts


def _deal_by_time(times: NDArray[np.int64], shares: Shares) -> Parts:
    earlier_rows = np.searchsorted(np.sort(times), times)  # equal times stay together
    return _cut(earlier_rows, len(times), shares)


def _deal_by_group(
    groups: NDArray[np.int64], labels: NDArray[np.bool_], shares: Shares, random: RandomState
) -> Parts:
    """Balances positives, then rows. The order is random, so that repeats differ."""
    sizes = np.bincount(groups)
    positives = np.bincount(groups, weights=labels)
    part_of = np.zeros(len(sizes), dtype=np.int8)
    part_rows, part_positives = np.zeros((2, len(shares)))

    with_positives = np.flatnonzero(positives)
    roughly_largest_first = np.argsort(-positives[with_positives] * random.rand(len(with_positives)))
    for group in with_positives[roughly_largest_first]:
        part_of[group] = part = np.argmin((part_positives + 0.5) / shares)
        part_positives[part] += positives[group]
        part_rows[part] += sizes[group]

    others = random.permutation(np.flatnonzero((positives == 0) & (sizes > 0)))
    if len(others):
        room = np.maximum(shares * len(groups) - part_rows, 0)
        midpoints = np.cumsum(sizes[others]) - sizes[others] / 2
        part_of[others] = _cut(midpoints, sizes[others].sum(), room / room.sum())
    return part_of[groups]
