"""Rows that were copied, as against rows that coincide because their columns have few values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import identical_rows, renumber
from threshgrid.tasks.data.reshape import keep_rows, swap_classes
from threshgrid.tasks.data.settings import DataSettings

BEYOND_CHANCE = 3  # times as many rows with a twin as independent columns would give; real ones give more
ROWS_PER_VALUE = 20  # columns that together have no more values than that allows are judged as one
MAX_CONTRADICTED = 0.25  # of repeated positives' values, the share that negatives have too
COMMONPLACE = 10  # times as many rows as is usual for a value, as an all-zero row may have
OVERSAMPLED = 1.1  # times as many rows for each distinct one as the other class has
MIN_COPIED = 5  # distinct rows; fewer are a slip, not oversampling
MIN_DISTINCT = 20  # rows, to tell anything from how often each occurs


class Copies(NamedTuple):
    twins: Codes  # one code for the rows that are equal beyond chance, and so stay together
    surplus: Flags  # the rows that oversampling would have added
    swaps_classes: bool  # without them, the other class is the rarer

    def left_out_of(self, dataset: Dataset) -> Dataset:
        kept = keep_rows(dataset, ~self.surplus)
        return swap_classes(kept, "the rarer class, once copies are left out") if self.swaps_classes else kept


def find_copies(dataset: Dataset, settings: DataSettings) -> Copies:
    """The rows that are equal in their features and time. Only those with equal ids too can be surplus.

    Across a fixed split, the codes of equal rows differ by 1, so that the stated sides stay as they are.
    """
    columns = dataset.compared_columns()
    found = equal = _copies(columns, dataset.labels, settings)
    ids = [one.values for one in dataset.aside.values() if not one.names_rows]
    ids += [] if dataset.groups is None else [dataset.groups.astype(np.float64)]
    if ids and equal.surplus.any():
        found = _copies([*columns, *ids], dataset.labels, settings)
    return found._replace(twins=equal.twins if dataset.is_test is None else 2 * equal.twins + dataset.is_test)


def seen_in_training(twins: Codes, is_test: Flags | None) -> int:
    """How many rows of a fixed test set are equal to a training row."""
    return 0 if is_test is None else int(np.isin(twins[is_test] - 1, twins[~is_test]).sum())


def question(dataset: Dataset, surplus: Flags) -> str:
    """What to ask about the surplus rows, with the option for each answer."""
    labels, schema = dataset.labels, dataset.schema
    shares = (
        f"{np.sum(surplus & side):,} of the {side.sum():,} rows that are {value!r}"
        for side, value in ((labels, schema.positive), (~labels, schema.negative))
        if (surplus & side).any()
    )
    return (
        f"Was the file oversampled? One class repeats its rows more than the other: {' and '.join(shares)} "
        "repeat an earlier row, and no id or time tells them apart. Run again with your answer.\n"
        "  If each row is a real case, all are kept, and equal rows are tested together: --copies real\n"
        "  If the rows were copied, the copies are left out: --copies drop"
    )


def _copies(columns: list[Floats], labels: Flags, settings: DataSettings) -> Copies:
    twins = _without_commonplace(identical_rows(columns), labels)
    sizes = [np.bincount(twins[members], minlength=twins.max() + 1) for members in (~labels, labels)]
    distinct = [np.count_nonzero(size) for size in sizes]
    rare = int(settings.positive is not None or bool(settings.negative) or distinct[1] <= distinct[0])
    repeated = sizes[0] + sizes[1] > 1
    # A copy has its original's label, and rows that merely coincide often differ in it.
    contradicted = (repeated & (sizes[0] > 0) & (sizes[1] > 0)).sum()
    is_coarse = contradicted > max(MAX_CONTRADICTED * (repeated & (sizes[rare] > 0)).sum(), MIN_COPIED)
    copied = [not is_coarse and _exceed_chance(columns, twins, members) for members in (~labels, labels)]

    growth = [size.sum() / count for size, count in zip(sizes, distinct, strict=True)]
    stands_out = (sizes[rare] > 1).sum() >= MIN_COPIED and growth[rare] >= OVERSAMPLED * growth[1 - rare]
    occurrence = pd.Series(twins).groupby(2 * twins + labels).cumcount().to_numpy()
    if (copied[rare] and stands_out) or (any(copied) and settings.copies == "drop"):
        surplus = (occurrence > 0) & np.where(labels, copied[1], copied[0])
    else:
        kept = np.maximum(np.round(sizes[rare] / _times_repeated(sizes[rare], sizes[1 - rare])), 1)
        surplus = (labels == rare) & (occurrence >= kept[twins])
    return Copies(twins if any(copied) else np.arange(len(twins)), surplus, bool(surplus.any() and not rare))


def _without_commonplace(twins: Codes, labels: Flags) -> Codes:
    """The codes, with a new one for each row whose values a great many have: those are no copies."""
    sizes = np.bincount(twins)[twins]
    usual = [np.median(np.bincount(renumber(twins[members]))) for members in (~labels, labels)]
    is_common = sizes > COMMONPLACE * (1 + max(usual))
    return renumber(np.where(is_common, len(twins) + np.arange(len(twins)), twins))


def _exceed_chance(columns: list[Floats], twins: Codes, members: Flags) -> bool:
    sizes = np.bincount(twins[members])
    with_twin = int(sizes[sizes > 1].sum())
    if not with_twin:
        return False
    # Each row's expected number of twins, were the blocks drawn independently.
    expected = np.full(members.sum(), float(np.count_nonzero(sizes)))
    for block in _blocks(columns):
        codes = block[members]
        expected *= np.bincount(codes)[codes] / len(codes)
    by_chance = -np.expm1(-expected).sum()
    return bool(with_twin > BEYOND_CHANCE * (by_chance + np.sqrt(by_chance)))


def _blocks(columns: list[Floats]) -> Iterator[Codes]:
    """Each column's codes, with neighbours of few values as one: one-hot columns depend on each other."""
    rows = len(columns[0])
    block = np.zeros(rows, dtype=np.int64)
    for values in columns:
        codes = pd.factorize(values, use_na_sentinel=False)[0].astype(np.int64)
        is_small = ROWS_PER_VALUE * max(block.max(), codes.max()) < rows
        if is_small and ROWS_PER_VALUE * (joint := renumber(block * rows + codes)).max() < rows:
            block = joint
        else:
            yield block
            block = codes
    yield block


def _times_repeated(rare: Codes, common: Codes) -> float:
    """How often each rare row is there, for coarse columns: by how often each class has each value."""
    rare, common = rare[rare > 0], common[common > 0]
    if len(rare) < MIN_DISTINCT:
        return 1
    if (factor := np.gcd.reduce(rare) / np.gcd.reduce(common)) > 1:
        return float(factor)
    # Left to itself, the rarer class has more values that occur just once, not fewer.
    return float(np.median(rare)) if (rare == 1).mean() <= 0.03 and (common == 1).mean() >= 0.3 else 1
