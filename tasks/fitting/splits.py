"""Which rows train and which test. Outer folds, inner folds and the holdout follow one rule."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState  # unlike Generator, its stream never changes between releases
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import UNDATED, Codes, Dataset, Flags
from threshgrid.tasks.digest import derive_seed
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.threshold.daily import GOLDEN
from threshgrid.threshold.inputs import effective_rows

Rows = NDArray[np.intp]
Parts = NDArray[np.int8]
Shares = NDArray[np.float64]

MIN_TO_FIT = 2  # rows of each class; SMOTE needs a neighbour
ALL_ROWS = -1  # in place of a fold, for the model that is saved
INNER_FOLDS = 3  # where a study states none, and a fold has no others to tune on
CROSS_FOLDS = 5
CROSS_PERIODS = 12
NO_PART = 127  # later than every part, so never tested and never in the past

MIN_PER_CLASS = 4  # rows in each period


class Split(NamedTuple):
    train: Rows
    test: Rows


class ClassSizes(NamedTuple):
    """How many rows of equal weight each class is worth."""

    positives: float
    negatives: float

    def split_into(self, parts: int) -> "ClassSizes":
        return ClassSizes(self.positives / parts, self.negatives / parts)


@dataclass(frozen=True)
class Splitter:
    """Splits a data set's rows. The same seed and coordinates give the same split."""

    dataset: Dataset
    splits: Splits
    seed: int

    def outer(self, draw: int, fold: int) -> Split:
        """One fold of the `draw`-th partition. It is the same for every arm."""
        if fold == ALL_ROWS:
            return Split(np.arange(len(self.dataset.labels)), np.arange(0))
        if (is_test := self.dataset.is_test) is not None:
            tested = np.flatnonzero(is_test)
            return Split(np.flatnonzero(~is_test & has_arrived(self.dataset, slice(None), tested)), tested)
        parts = _outer_parts(self, draw)
        rows = np.arange(len(parts))
        if self.dataset.times is None:
            return Split(rows[parts != fold], rows[parts == fold])
        return self._forward(rows, parts, fold + 1)

    def inner(self, rows: Rows, *coordinates: int) -> list[Split]:
        """The inner folds of a training fold: forward in time if the rows allow it, and else at random.

        Unless their number is stated, one later half is all that goes forward.
        """
        if forward := self._forward_splits(rows, _even_shares((self.splits.inner_folds or 1) + 1)):
            return forward
        folds = self.splits.inner_folds or INNER_FOLDS
        parts = self._deal(rows, _even_shares(folds), "inner", *coordinates)
        return [Split(rows[parts != fold], rows[parts == fold]) for fold in range(folds)]

    def crossed(self, rows: Rows) -> list[Split]:
        """Parts of the rows, by position, each with those that it may learn from.

        These are of other groups and, if the rows have several times, of earlier periods.
        """
        parts = self._deal(rows, _even_shares(CROSS_FOLDS), "crossed")
        sides = [(parts != part, parts == part) for part in range(CROSS_FOLDS)]
        if (times := self.dataset.times) is not None and np.ptp(times[rows]):
            periods = _deal_by_time(times[rows], _even_shares(CROSS_PERIODS))
            anyone = np.ones(len(rows), dtype=bool)
            sides = [
                (known & is_past, tested & (periods == period))
                for period in np.unique(periods)
                for is_past in [(periods < period) & has_arrived(self.dataset, rows, rows[periods == period])]
                for known, tested in (sides if self.dataset.groups is not None else [(anyone, anyone)])
            ]
        return [Split(*map(np.flatnonzero, pair)) for pair in sides]

    def holdout(self, rows: Rows, *coordinates: int) -> Split:
        """The rows to fit on and those set aside, which are the latest if the rows allow it."""
        shares = np.array([1 - self.splits.holdout, self.splits.holdout])
        if forward := self._forward_splits(rows, shares):
            return forward[0]
        parts = self._deal(rows, shares, "holdout", *coordinates)
        return Split(rows[parts == 0], rows[parts == 1])

    @property
    def _kept_whole(self) -> Codes | None:
        return self.dataset.groups if self.dataset.lots is None else self.dataset.lots

    def _deal(self, rows: Rows, shares: Shares, *coordinates: object) -> Parts:
        random = RandomState(derive_seed(self.seed, *coordinates))
        if (groups := self._kept_whole) is not None:
            return _deal_by_group(groups[rows], self.dataset.labels[rows], shares, random)
        return _deal_by_class(self.dataset.labels[rows], shares, random)

    def _forward_splits(self, rows: Rows, shares: Shares) -> list[Split]:
        """The forward splits that can be fitted: none if the rows are all of one time, or have no times."""
        if self.dataset.times is None:
            return []
        labels, parts = self.dataset.labels, _deal_by_time(self.dataset.times[rows], shares)
        splits = [self._forward(rows, parts, part) for part in range(1, len(shares))]
        splits = [one for one in splits if len(one.test) and _rarer_count(labels[one.train]) >= MIN_TO_FIT]
        return splits if splits and _rarer_count(np.concatenate([labels[one.test] for one in splits])) else []

    def _forward(self, rows: Rows, parts: Parts, part: int) -> Split:
        """The split that tests one part, and trains on the earlier rows of other groups."""
        is_tested, past = parts == part, rows[parts < part]
        past = past[has_arrived(self.dataset, past, rows[is_tested])]
        if self.dataset.groups is not None and (groups := self._kept_whole) is not None:
            if self.splits.staggered:
                random = RandomState(derive_seed(self.seed, "turns"))
                is_tested &= _turns(groups[rows], self.dataset.labels[rows], parts, random) == part
            past = past[~np.isin(groups[past], groups[rows[is_tested]])]
        return Split(past, rows[is_tested])


def has_arrived(dataset: Dataset, rows: NDArray[np.integer] | slice, tested: Rows) -> Flags:
    """Which of the rows had their labels in when the first of the `tested` rows happened."""
    if dataset.arrivals is None or dataset.times is None:
        return np.ones_like(dataset.labels[rows])
    return np.asarray(dataset.arrivals[rows] <= first_time(dataset.times[tested]))


def first_time(times: Codes) -> int:
    return int(times.min(where=times != UNDATED, initial=np.iinfo(times.dtype).max))


def tested_rows(dataset: Dataset, splits: Splits) -> ClassSizes:
    """How many rows of equal weight one iteration's test rows are worth."""
    rows = np.concatenate([Splitter(dataset, splits, 0).outer(0, fold).test for fold in range(splits.folds)])
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    # The spread of random folds shows how alike a group's rows are. Other splits must assume the worst.
    owners = (
        dataset.groups[rows]
        if (splits.folds == 1 or splits.staggered) and dataset.groups is not None
        else rows
    )
    classes = dataset.labels[rows], ~dataset.labels[rows]
    sizes = [effective_rows(np.bincount(owners[side], weights[side])) for side in classes]
    # A sample holds whole groups, so the table has as many times more of them as it has of rows.
    return ClassSizes(
        *(
            size * (dataset.tally(rows[side]) / max(side.sum(), 1))
            for size, side in zip(sizes, classes, strict=True)
        )
    )


@lru_cache(maxsize=16)
def _outer_parts(splitter: Splitter, draw: int) -> Parts:
    times, splits = splitter.dataset.times, splitter.splits
    if times is None:
        return splitter._deal(
            np.arange(len(splitter.dataset.labels)), _even_shares(splits.folds), "outer", draw
        )
    if splits.starts is None:
        return _deal_by_time(times, _even_shares(splits.folds + 1))
    return np.where(times == UNDATED, NO_PART, np.searchsorted(splits.starts, times, "right")).astype(np.int8)


def _even_shares(parts: int) -> Shares:
    return np.full(parts, 1 / parts)


def _rarer_count(labels: NDArray[np.bool_]) -> int:
    return int(np.bincount(labels, minlength=2).min())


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
    dated = np.sort(times[times != UNDATED])
    parts = _cut(np.searchsorted(dated, times), len(dated), shares)  # equal times stay together
    parts[times == times.max()] = len(shares) - 1  # however many rows the latest time has, it is tested
    parts[times == UNDATED] = NO_PART
    return parts


def _turns(groups: NDArray[np.int64], labels: NDArray[np.bool_], parts: Parts, random: RandomState) -> Parts:
    """For each row, the one period in which its group is tested: that of one of the group's rows, at random.

    Were every group tested in every period, a panel would leave nothing to learn from.
    """
    is_dated = parts != NO_PART
    # With one tested period, some groups must have their turn before it, and so only train.
    testable = np.flatnonzero(is_dated & (parts >= (parts[is_dated].max() > 1)))
    in_order = testable[np.lexsort((parts[testable], groups[testable]))]
    present, firsts, sizes = np.unique(groups[in_order], return_index=True, return_counts=True)
    # Steps of the golden ratio spread the groups with positives evenly, and the others too.
    places = np.lexsort((random.rand(len(present)), np.bincount(groups, labels)[present] > 0)).argsort()
    turns = np.full(groups.max() + 1, NO_PART, dtype=np.int8)
    turns[present] = parts[in_order[firsts + (places * GOLDEN % 1 * sizes).astype(np.intp)]]
    return turns[groups]


def _deal_by_group(
    groups: NDArray[np.int64], labels: NDArray[np.bool_], shares: Shares, random: RandomState
) -> Parts:
    """Each row's part, with groups kept whole.

    It balances positives and then rows, in a random order so that repeats differ.
    """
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


def period_starts(times: Codes, labels: Flags, folds: int) -> tuple[int, ...] | None:
    """The first time of each tested period, for as many of `folds` as the rows allow. None if there is none.

    Periods hold equally many rows or, if one would then lack a class, equally many positives.
    """
    dated = times != UNDATED
    rows, positives = np.bincount(times[dated]), np.bincount(times[dated], labels[dated])
    for count in range(folds * dated.any(), 0, -1):
        for sizes in (rows, positives):
            starts = _even_starts(sizes, count + 1)
            if len(starts) == count and all(
                np.add.reduceat(members, [0, *starts]).min() >= MIN_PER_CLASS
                for members in (positives, rows - positives)
            ):
                return tuple(starts)
    return None


def _even_starts(sizes: Codes, periods: int) -> list[int]:
    """The first time of each period but the earliest, for periods of about equal size.

    Each period takes its share of what is left, and leaves a time for each later one.
    """
    times = np.flatnonzero(sizes)
    if len(times) < periods:
        return []
    before = np.cumsum(sizes[times]) - sizes[times]
    places = [0]
    for later in range(periods - 1, 0, -1):
        target = before[places[-1]] + (sizes.sum() - before[places[-1]]) / (later + 1)
        places.append(int(np.clip(np.abs(before - target).argmin(), places[-1] + 1, len(times) - later)))
    return [int(times[place]) for place in places[1:]]
