"""Cutting time into the periods of forward folds."""

import numpy as np

from threshgrid.tasks.data.dataset import UNDATED, Codes, Flags

MIN_PER_CLASS = 4  # rows in each period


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
