"""Rows that were copied, as against rows that coincide because their columns have few values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tasks.data.dataset import Codes, Flags, Floats
from tasks.data.design import identical_rows

BEYOND_CHANCE = 3  # times as many rows with a twin as independent columns would give; real ones give more
OVERSAMPLED = 1.1  # times as many rows for each distinct one as the other class has
MIN_COPIES = 5  # fewer are a slip, not oversampling


@dataclass(frozen=True, eq=False)
class Copies:
    twins: Codes  # one code for all rows with the same values
    surplus: Flags  # the rows to leave out of an oversampled file
    swaps_classes: bool  # the class that was oversampled had become the commoner one


def find_copies(columns: list[Floats], labels: Flags, *, positive_is_known: bool) -> Copies | None:
    """None if chance explains the rows that are alike."""
    twins = identical_rows(columns)
    repeats = pd.Index(2 * twins + labels).duplicated()
    copied = [_are_copies(columns, twins, members) for members in (~labels, labels)]
    if not any(copied):
        return None
    rows, distinct = np.bincount(labels), np.bincount(labels[~repeats])
    rare = int(positive_is_known or distinct[1] <= distinct[0])
    growth = rows / distinct
    oversampled = (
        copied[rare]
        and rows[rare] - distinct[rare] >= MIN_COPIES
        and growth[rare] >= OVERSAMPLED * growth[1 - rare]
    )
    surplus = repeats & np.where(labels, copied[1], copied[0]) & oversampled
    return Copies(twins, surplus, swaps_classes=bool(oversampled and not rare))


def _are_copies(columns: Iterable[Floats], twins: Codes, members: Flags) -> bool:
    sizes = np.bincount(twins[members])
    with_twin = int(sizes[sizes > 1].sum())
    if not with_twin:
        return False
    # Each row's expected number of twins, were the columns drawn independently.
    expected = np.full(members.sum(), float(np.count_nonzero(sizes)))
    for values in columns:
        codes = pd.factorize(values[members], use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes] / len(codes)
    by_chance = -np.expm1(-expected).sum()
    return bool(with_twin > BEYOND_CHANCE * (by_chance + np.sqrt(by_chance)))
