"""Columns whose repeats are one customer, patient or machine."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import Codes, Dataset, Floats
from threshgrid.tasks.data.design import join_groups, row_hashes
from threshgrid.tasks.data.identifiers import FEW, are_whole, is_even
from threshgrid.tasks.data.names import names_an_entity
from threshgrid.tasks.screening.findings import Entity, EntityEvidence
from threshgrid.tasks.screening.trial import Trial

MIN_VALUES = 4  # a column "customer" with three holds kinds of customer
MAX_SHARE = 0.3  # of the rows. A value with more, such as "guest", is not one entity
# How much of the way from chance to certainty the other rows of a positive's entity are positive too
SHARED_LABEL = 0.5  # a merchant's risk gives less
FIXED_LABEL = 0.75
ALIKE = 0.2  # how far peers differ in a column that describes their entity, where strangers differ by 1
FEW_ROWS_EACH = 12
MAX_PAIRS = 400
MAX_COMPARED = 100  # columns
MAX_DESCRIBED = 30  # columns
MAX_TRIALS = 2


@dataclass(frozen=True, eq=False)
class Repeats:
    """A column, or a pair of them, in which values repeat."""

    columns: tuple[str, ...]
    codes: Codes  # in the order of the values; -1 where the row names no entity
    is_quantity: bool  # neighbouring codes may then be alike for an innocent reason
    is_id: bool  # False for measurements that happen to tell entities apart, and stay features
    is_named: bool = False

    @classmethod
    def of(
        cls, columns: tuple[str, ...], values: Floats, is_quantity: bool, is_named: bool = False
    ) -> "Repeats":
        codes, distinct = pd.factorize(values, sort=True)
        is_id = (
            is_named
            or not is_quantity
            or (len(columns) == 1 and are_whole(distinct) and is_even(distinct, 0.4))
        )
        is_placeholder = np.bincount(codes + 1)[codes + 1] > MAX_SHARE * len(codes)
        return cls(
            columns, np.where(is_placeholder, -1, codes), is_quantity and not is_named, is_id, is_named
        )

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.codes + 1)[1:]))

    @property
    def groups(self) -> Codes:
        """Each row's group. A row that names no entity is one of its own."""
        return np.where(self.codes < 0, self.codes.max() + 1 + np.arange(len(self.codes)), self.codes)


class FoundEntity(NamedTuple):
    repeats: Repeats
    evidence: EntityEvidence

    @property
    def entity(self) -> Entity:
        return Entity(columns=self.repeats.columns, evidence=self.evidence)


def repeating_columns(dataset: Dataset, excluded: Collection[str]) -> list[Repeats]:
    """The columns that could name entities: ids first, and then those with the most values."""
    found = [
        one for one in _columns(dataset, excluded) if MIN_VALUES <= one.count <= 0.99 * np.sum(one.codes >= 0)
    ]
    measured = [one for one in found if one.is_quantity and one.columns[0] not in dataset.aside]
    finest = sorted((one for one in measured if 2 * one.count < len(one.codes)), key=lambda one: -one.count)
    if len(finest) >= 2:  # with no id, two measurements together may still tell entities apart
        found.append(pair_of(*finest[:2]))
    return sorted(found, key=lambda one: (not one.is_id, one.is_quantity, -one.count))


def pair_of(first: Repeats, second: Repeats) -> Repeats:
    both = np.where(
        (first.codes < 0) | (second.codes < 0), np.nan, first.codes * len(first.codes) + second.codes
    )
    return Repeats.of((*first.columns, *second.columns), both, is_quantity=True)


class Entities:
    """The entities of a data set, which is searched only if it `is_open` to that."""

    def __init__(self, dataset: Dataset, excluded: Collection[str], is_open: bool) -> None:
        self._dataset, self._columns = dataset, repeating_columns(dataset, excluded) if is_open else []
        # Equal rows share their label and their values, whatever they are about.
        self._distinct = ~pd.Index(row_hashes(dataset.compared_columns())).duplicated()
        shares = {one: self._shared_label(one) for one in self._columns if one.is_named or one.count >= FEW}
        best = max(shares, key=lambda one: round(shares[one] + 0.2 * one.is_id, 1), default=None)
        self.evident = [
            FoundEntity(one, "fixed_label" if share >= FIXED_LABEL else "name" if one.is_named else "label")
            for one, share in shares.items()
            if one.is_named or (one is best and share >= SHARED_LABEL)
        ]
        # Nothing is left to decide about one of these once it has been seen, even at a later time.
        self.lasting = _joinable([one for one in self.evident if one.evidence == "fixed_label"])

    def all(self, groups: Codes | None) -> list[FoundEntity]:
        """The evident entities, and one that a model recognizes by other columns despite these `groups`."""
        known = {name for found in self.evident for name in found.repeats.columns}
        others = [one for one in self._columns if known.isdisjoint(one.columns)]
        for one in islice(filter(self._is_described, others[:MAX_DESCRIBED]), MAX_TRIALS):
            trial = Trial(
                self._dataset, self._distinct, {*self.ids([]), *one.columns * one.is_id}, one.groups
            )
            if trial.recognizes_groups(groups):
                return _joinable([*self.evident, FoundEntity(one, "values")])
        return _joinable(self.evident)

    def ids(self, whole: Sequence[FoundEntity]) -> set[str]:
        """The columns that models must not learn from: the ids of the `whole` entities, and named ones."""
        ids = (
            *(one.repeats for one in whole if one.repeats.is_id),
            *(one for one in self._columns if one.is_named),
        )
        return {one.columns[0] for one in ids}

    def _shared_label(self, column: Repeats) -> float:
        """How far beyond chance the peers of a positive are positive too, from 0 to 1."""
        labels, used = self._dataset.labels, self._distinct & (column.codes >= 0)
        rows, positives = (np.bincount(column.codes[used], weights, 1) for weights in (None, labels[used]))
        rows, positives = rows[rows > 0], positives[rows > 0]
        with_peers = positives[rows > 1].sum()
        # A value or two that mark positives are a leak or a risk, and a few peers are luck.
        if with_peers < max(10, 0.2 * positives.sum()) or (positives > 1).sum() < 4:
            return 0
        positives[positives.argmax()] = 0
        among_peers = (positives * (positives - 1) / np.maximum(rows - 1, 1)).sum() / positives[
            rows > 1
        ].sum()
        next_door = (positives[:-1] * positives[1:] / rows[1:]).sum() / positives[:-1].sum()
        chance = labels[used].mean()
        return float((among_peers - max(chance, next_door * column.is_quantity)) / max(1 - chance, 1e-9))

    def _is_described(self, column: Repeats) -> bool:
        """Whether rows with one code agree in half of the other columns or, if an id has few rows, in two."""
        rows, random = np.flatnonzero(self._distinct & (column.codes >= 0)), np.random.RandomState(0)
        if column.count < 2 * MIN_VALUES or len(rows) - column.count < 0.15 * self._distinct.sum():
            return False
        rows = rows[np.argsort(column.codes[rows] + random.rand(len(rows)))]
        pairs, same = np.stack([rows[:-1], rows[1:]]), np.diff(column.codes[rows]) == 0
        peers, neighbours = (
            pairs[:, random.permutation(np.flatnonzero(kind))[:MAX_PAIRS]] for kind in (same, ~same)
        )
        features = self._dataset.schema.features
        others = [
            at for at, one in enumerate(features) if one.is_whole_column and one.column not in column.columns
        ]
        others = others[:: len(others) // MAX_COMPARED + 1]
        is_number = np.array([features[at].levels is None for at in others], dtype=bool)

        def distances(first: Codes, second: Codes) -> Floats:
            """In each column, the share of pairs that differ, or their mean squared difference in rank."""
            values = pd.DataFrame(self._dataset.features[np.ix_(np.r_[first, second], others)])
            gaps = np.subtract(*np.split(values.rank(pct=True, na_option="top").to_numpy(), 2))
            return np.asarray(np.where(is_number, gaps**2, gaps != 0).mean(axis=0))

        between_strangers = distances(peers[0], random.permutation(peers[1]))
        varies = between_strangers >= 0.02
        is_shared = varies & (distances(*peers) <= ALIKE * between_strangers)
        if column.is_quantity and is_shared.any():  # a column that merely follows the number does not count
            is_shared &= distances(*neighbours) >= between_strangers / 2
        has_few_rows = column.is_id and len(rows) <= FEW_ROWS_EACH * column.count
        return bool(is_shared.sum() >= 2 and (has_few_rows or 2 * is_shared.sum() >= varies.sum()))


def _joinable(found: Sequence[FoundEntity]) -> list[FoundEntity]:
    """As many entities as can be kept whole together. Customers and their devices may link all rows."""
    kept: list[FoundEntity] = []
    for other in sorted(found, key=lambda one: (one.evidence != "fixed_label", one.repeats.count)):
        joined = join_groups(*(one.repeats.groups for one in (*kept, other)))
        if not kept or np.bincount(joined).max() <= MAX_SHARE * len(joined):
            kept.append(other)
    return kept


def _columns(dataset: Dataset, excluded: Collection[str]) -> Iterator[Repeats]:
    for name, column in dataset.aside.items():
        if name not in excluded:
            is_quantity = column.kind != "text" and not column.is_id
            yield Repeats.of((name,), column.values, is_quantity, names_an_entity(name))
    for feature, values in dataset.columns():
        if feature.name == feature.column and feature.name not in excluded:
            # A few words under "subject" are school subjects, and a few numbers are people.
            are_words = (
                feature.levels and len(feature.levels) < FEW and not any(map(str.isdigit, feature.levels[0]))
            )
            is_named = names_an_entity(feature.name) and not (are_words and feature.name.isalpha())
            yield Repeats.of((feature.name,), values, feature.levels is None, is_named and are_whole(values))
