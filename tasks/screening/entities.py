"""Rows that belong together: those of one customer, patient or machine, and those that were copied."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import identical_rows, join_groups, renumber, row_hashes
from threshgrid.tasks.data.identifiers import FEW, UNIFORM, are_whole, is_even, names_an_entity
from threshgrid.tasks.data.reshape import keep_rows, swap_classes
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.screening.findings import EntityEvidence
from threshgrid.tasks.screening.trial import Trial

MIN_VALUES = 4  # a column "customer" with three holds kinds of customer
MAX_SHARE = 0.3  # of the rows. A value with more, such as "guest", is not one entity
# How much of the way from chance to certainty the other rows of a positive's entity are positive too
SHIFTED_RISK = 0.3  # a merchant or a postcode gives less
SHARED_LABEL = 0.5
FIXED_LABEL = 0.75
ALIKE = 0.2  # how far peers differ in a column that describes their entity, where strangers differ by 1
FEW_ROWS_EACH = 12
MAX_PAIRS = 400
MAX_COLUMNS = 50
MAX_TRIALS = 2

BEYOND_CHANCE = 3  # times as many rows with a twin as independent columns would give; real ones give more
ROWS_PER_VALUE = 20  # columns that together have no more values than that allows are judged as one
MAX_CONTRADICTED = 0.25  # of repeated positives' values, the share that negatives have too
COMMONPLACE = 10  # times as many rows as is usual for a value, as an all-zero row may have
OVERSAMPLED = 1.1  # times as many rows for each distinct one as the other class has
MIN_COPIED = 5  # distinct rows; fewer are a slip, not oversampling
MIN_DISTINCT = 20  # rows, to tell anything from how often each occurs


@dataclass(frozen=True, eq=False)
class Repeats:
    """A column, or several together, in which values repeat."""

    columns: tuple[str, ...]
    all_codes: Codes  # in the order of the values; -1 where missing
    is_quantity: bool  # neighbouring codes may then be alike for an innocent reason
    is_id: bool  # False for measurements that happen to tell entities apart, and stay features
    evidence: EntityEvidence = "values"

    @classmethod
    def of(cls, name: str, values: Floats, is_quantity: bool, may_be_named: bool = True) -> "Repeats":
        codes, distinct = pd.factorize(values, sort=True)
        if may_be_named and names_an_entity(name) and are_whole(distinct):
            return cls((name,), codes, is_quantity=False, is_id=True, evidence="name")
        is_id = not is_quantity or (len(distinct) > 1 and are_whole(distinct) and is_even(distinct, UNIFORM))
        return cls((name,), codes, is_quantity, is_id)

    def paired_with(self, other: "Repeats") -> "Repeats":
        both = np.where(self.codes < 0, np.nan, self.codes * (len(self.codes) + 1) + other.all_codes)
        return replace(Repeats.of("", both, True), columns=self.columns + other.columns, is_id=False)

    @cached_property
    def codes(self) -> Codes:
        """Each row's code, or -1 where it names no entity."""
        is_common = np.bincount(self.all_codes + 1) > MAX_SHARE * len(self.all_codes)
        return (
            np.where(is_common[self.all_codes + 1], -1, self.all_codes) if is_common.any() else self.all_codes
        )

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.codes + 1)[1:]))

    @property
    def groups(self) -> Codes:
        """Each row's group. A row that names no entity is one of its own."""
        return np.where(self.codes < 0, self.codes.max() + 1 + np.arange(len(self.codes)), self.codes)


def repeating_columns(dataset: Dataset, excluded: Collection[str]) -> list[Repeats]:
    """The columns that could name entities: ids first, and then those with the most values."""
    wanted = (one for one in _columns(dataset) if one.columns[0] not in excluded)
    columns = [one for one in wanted if one.count <= 0.99 * np.sum(one.codes >= 0)]
    found = [one for one in columns if one.count >= MIN_VALUES]
    features = [
        one for one in columns if one.columns[0] not in dataset.aside and 2 * one.count < len(one.codes)
    ]
    features.sort(key=lambda one: (not one.is_quantity, -one.count))
    if len(features) >= 2:  # with no id, the columns that describe an entity may still tell it from others
        found.append(_described_by(features[:MAX_COLUMNS]))
    return sorted(found, key=lambda one: (not one.is_id, one.is_quantity, -one.count))


def _described_by(columns: Sequence[Repeats]) -> Repeats:
    """The first two columns together, and each other one in which the rows that share those tend to agree."""
    joint = columns[0].paired_with(columns[1])
    sides = _peers(joint, np.flatnonzero(joint.codes >= 0))
    for other in columns[2:] if len(sides[0]) else ():
        own, peers = (other.all_codes[side] for side in sides)
        if 0 < np.mean(own != peers) < 0.7 * np.mean(own != peers[::-1]):
            joint = joint.paired_with(other)
    return joint


def _peers(column: Repeats, rows: Codes) -> tuple[Codes, Codes]:
    """Some of the rows at random, and for each another with the same code."""
    random = np.random.RandomState(0)
    rows = rows[np.argsort(column.codes[rows] + random.rand(len(rows)))]
    pairs = random.permutation(np.flatnonzero(np.diff(column.codes[rows]) == 0))[:MAX_PAIRS]
    return rows[pairs], rows[pairs + 1]


class Entities:
    """Those of a data set's repeating columns that name entities."""

    def __init__(self, dataset: Dataset, columns: Sequence[Repeats]) -> None:
        self._dataset, self._columns = dataset, columns
        self.named = [one for one in columns if one.evidence == "name"]
        shares = {
            one: self._shared_label(one)
            for one in columns
            if one in self.named or one.count >= 2 * MIN_VALUES
        }
        best = max(shares, key=lambda one: round(shares[one] + 0.2 * one.is_id, 1), default=None)
        self.evident = [
            replace(
                one,
                evidence="fixed_label" if share >= FIXED_LABEL else "name" if one in self.named else "label",
            )
            for one, share in shares.items()
            if one in self.named or (one is best and share >= SHARED_LABEL)
        ]
        # Nothing is left to decide about one of these once it has been seen, even at a later time.
        self.lasting = _joinable([one for one in self.evident if one.evidence == "fixed_label"])

    def all(self, groups: Codes | None) -> list[Repeats]:
        """The evident entities, and one that a model recognizes by other columns despite these `groups`."""
        known = {name for one in self.evident for name in one.columns}
        others = [one for one in self._columns if known.isdisjoint(one.columns)][:MAX_COLUMNS]
        for one in islice(filter(self._is_described, others), MAX_TRIALS):
            without = id_columns([*self.evident, one])
            if Trial(self._dataset, self._distinct, without, one.groups).recognizes_groups(groups):
                return _joinable([*self.evident, one])
        return _joinable(self.evident)

    @cached_property
    def _distinct(self) -> Flags:
        """One of each set of equal rows, which share their label and values whatever they are about."""
        return ~pd.Index(row_hashes(self._dataset.compared_columns())).duplicated()

    def _shared_label(self, column: Repeats) -> float:
        """How far beyond chance the peers of a positive are positive too, from 0 to 1."""
        dataset, labels = self._dataset, self._dataset.labels
        counts = np.ones(len(labels)) if dataset.counts is None else dataset.counts
        if (draw := dataset.draws.get(column.columns[0])) is not None:
            drawn = draw[dataset.positions]
            counts = drawn if drawn[labels].any() else counts
        used = self._distinct & (column.codes >= 0) & (counts > 0)
        # In a sample, a negative may stand for more rows than a positive does.
        own = counts[used] / counts[labels & (counts > 0)].mean()
        rows, positives = (
            np.bincount(column.codes[used], weights, 1)
            for weights in (np.where(labels[used], 1, own), labels[used])
        )
        rows, positives = rows[rows > 0], positives[rows > 0]
        # A value or two that mark positives are a leak or a risk, and a few peers are luck.
        if positives[rows > 1].sum() < max(10, 0.2 * positives.sum()) or (positives > 1).sum() < 3:
            return 0
        if column.evidence != "name" and 2 * np.sum(column.codes >= 0) < len(labels):
            return 0  # a column that is mostly blank and then marks positives is a leak
        positives[positives.argmax()] = 0
        among_peers = np.average(
            (positives - 1)[rows > 1] / (rows - 1)[rows > 1], weights=positives[rows > 1]
        )
        next_door = np.average(positives[1:] / rows[1:], weights=positives[:-1])
        chance = np.average(labels[used], weights=own)
        return float((among_peers - max(chance, next_door * column.is_quantity)) / max(1 - chance, 1e-9))

    def _is_described(self, column: Repeats) -> bool:
        """Whether rows with one code agree in most other columns, or in two and much in their label."""
        rows = np.flatnonzero(self._distinct & (column.codes >= 0))
        repeats = pd.Index(column.codes[rows]).duplicated().sum()
        if column.count < 2 * MIN_VALUES or repeats < 0.15 * self._distinct.sum():
            return False
        features = self._dataset.schema.features
        others = np.flatnonzero(
            [one.is_whole_column and one.column not in column.columns for one in features]
        )
        cells = np.ix_(np.concatenate(_peers(column, rows)), others[:: len(others) // MAX_COLUMNS + 1])
        ranks = pd.DataFrame(self._dataset.features[cells]).rank(pct=True, na_option="top").to_numpy()
        own, peers = np.split(ranks, 2)
        to_peers, to_strangers = (np.mean((own - one) ** 2, axis=0) for one in (peers, peers[::-1]))
        varies = to_strangers >= 0.02
        shared = np.sum(varies & (to_peers <= ALIKE * to_strangers))
        is_small = column.is_id and len(rows) <= FEW_ROWS_EACH * column.count
        needed = (
            2
            if is_small and self._shared_label(column) >= SHIFTED_RISK
            else max(3, (varies.sum() + len(column.columns) - 1) / 2)
        )
        return bool(shared + max(len(column.columns) - 2, 0) >= needed)  # those joined for agreeing count too


def id_columns(entities: Sequence[Repeats]) -> set[str]:
    return {one.columns[0] for one in entities if one.is_id}


def _joinable(found: Sequence[Repeats]) -> list[Repeats]:
    """As many entities as can be kept whole together. Customers and their devices may link all rows."""
    kept: list[Repeats] = []
    for other in sorted(found, key=lambda one: (one.evidence != "fixed_label", one.count)):
        joined = join_groups(*(one.groups for one in (*kept, other)))
        if not kept or np.bincount(joined).max() <= MAX_SHARE * len(joined):
            kept.append(other)
    return kept


def _columns(dataset: Dataset) -> Iterator[Repeats]:
    texts = {dataset.schema.features[at].name: dataset.features[:, at] for at in dataset.schema.text_places}
    for name, column in dataset.aside.items():
        yield Repeats.of(name, texts.get(name, column.values), is_quantity=False)  # grouping costs no feature
    for feature, values in dataset.columns():
        if feature.name == feature.column:
            # A few words under "subject" are school subjects, and a few numbers are people.
            levels = feature.levels
            are_words = (
                levels
                and len(levels) < FEW
                and feature.name.isalpha()
                and not any(map(str.isdigit, levels[0]))
            )
            yield Repeats.of(feature.name, values, levels is None, may_be_named=not are_words)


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
    found = equal = _copies(columns, dataset, settings)
    ids = [one.values for one in dataset.aside.values() if not one.names_rows]
    ids += [] if dataset.groups is None else [dataset.groups.astype(np.float64)]
    if ids and equal.surplus.any():
        found = _copies([*columns, *ids], dataset, settings)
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


def _copies(columns: list[Floats], dataset: Dataset, settings: DataSettings) -> Copies:
    labels = dataset.labels
    twins = _without_commonplace(identical_rows(columns), labels)
    sizes = [np.bincount(twins[members], minlength=twins.max() + 1) for members in (~labels, labels)]
    distinct = [np.count_nonzero(size) for size in sizes]
    rare = int(settings.positive is not None or bool(settings.negative) or distinct[1] <= distinct[0])
    repeated = sizes[0] + sizes[1] > 1
    # A copy has its original's label, and rows that merely coincide often differ in it.
    contradicted = (repeated & (sizes[0] > 0) & (sizes[1] > 0)).sum()
    is_coarse = contradicted > max(MAX_CONTRADICTED * (repeated & (sizes[rare] > 0)).sum(), MIN_COPIED)
    copied = [not is_coarse and _exceed_chance(columns, twins, members) for members in (~labels, labels)]

    growth = _growth(twins, dataset)
    stands_out = (sizes[rare] > 1).sum() >= MIN_COPIED and growth[rare] >= OVERSAMPLED * growth[1 - rare]
    occurrence = pd.Series(twins).groupby(2 * twins + labels).cumcount().to_numpy()
    if (copied[rare] and stands_out) or (any(copied) and settings.copies == "drop"):
        surplus = (occurrence > 0) & np.where(labels, copied[1], copied[0])
    elif dataset.counts is not None and not stands_out:  # a sample's thinner class only seems to repeat less
        surplus = np.zeros_like(labels)
    else:
        kept = np.maximum(np.round(sizes[rare] / _times_repeated(sizes[rare], sizes[1 - rare])), 1)
        surplus = (labels == rare) & (occurrence >= kept[twins])
    return Copies(twins if any(copied) else np.arange(len(twins)), surplus, bool(surplus.any() and not rare))


def _growth(twins: Codes, dataset: Dataset) -> tuple[float, float]:
    """How many rows the negatives, and the positives, have for each distinct one."""
    labels, draw = dataset.labels, next(iter(dataset.draws.values()), None)
    used = True if draw is None else draw[dataset.positions] > 0  # an entity comes with its rows' twins
    sizes = [np.unique(twins[members & used], return_counts=True)[1] for members in (~labels, labels)]
    negative, positive = (float(size.sum() / max(len(size), 1)) for size in sizes)
    if dataset.counts is None or draw is not None or positive == 1:
        return negative, positive
    # A sample of single rows is thinner in negatives, so they are set against positives that are as thin.
    share = min(dataset.counts[labels].mean() / dataset.counts[~labels].mean(), 1)
    thinned = share * sizes[1].sum() / np.sum(1 - (1 - share) ** sizes[1])
    return 1 + (positive - 1) * (negative - 1) / (thinned - 1), positive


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
