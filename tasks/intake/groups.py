"""The groups of a large table's rows: whole entities and equal rows, and all that these link together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import join_groups, renumber, row_hashes
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.intake.sample import EntityKeys, Keys, position_keys, value_keys
from threshgrid.tasks.screening.entities import MAX_SHARE
from threshgrid.tasks.screening.findings import SplitChoice


class Links(NamedTuple):
    """What some rows have in common."""

    pairs: list[Keys]  # for each grouping but the first, the distinct pairs of its key and the first one's
    sides: list[Keys]  # under a fixed split, the first keys of the training rows, and of the test rows
    twins: Keys  # the distinct keys of equal rows
    rows: int


@dataclass(frozen=True)
class Grouping:
    """Gives each row its group."""

    entities: Sequence[EntityKeys]
    coinciding: Keys | None  # None unless equal rows stay together; else those too common to be copies
    linked: Any = None  # the first keys that belong to a larger group, each with a key for that group

    @classmethod
    def of(cls, sample: Dataset, table: Table, split: SplitChoice, features: Sequence[Floats]) -> Self:
        """The grouping that screening chose. `table` has the sample's cells, and `features` their values."""
        entities = []
        for entity in split.entities:
            columns = [table.find(name) for name in entity.columns]
            keys, sizes = np.unique(value_keys(table, columns[0]), return_counts=True)
            is_common = (sizes > MAX_SHARE * len(table)) & (entity.evidence != "stated")
            entities.append(EntityKeys(columns, keys[is_common]))
        if entities and not (split.copies or split.group_identical):
            return cls(entities, None)
        twins = pd.Series(sample.groups).groupby(_hashes(features)).nunique()
        return cls(entities, twins.index[twins > 1].to_numpy(np.uint64))

    def needs_links(self, sample: Dataset) -> bool:
        return len(self.entities) > 1 or self.coinciding is not None or sample.is_test is not None

    def groups(self, table: Table, positions: Codes, features: Sequence[Floats]) -> Codes:
        """A hash of each row's group, of 31 bits. Two that collide only stay together."""
        keys = self._keys(table, positions, features)[0]
        if self.linked is not None and len(self.linked):
            found = self.linked.index.get_indexer(keys)
            keys = np.where(found < 0, keys, self.linked.to_numpy()[found])
        return np.asarray(pd.util.hash_array(keys) >> np.uint64(33)).view(np.int64)

    def links(
        self, table: Table, positions: Codes, features: Sequence[Floats], is_test: Flags | None
    ) -> Links:
        first, *others = keys = self._keys(table, positions, features)
        pairs = [_distinct(np.column_stack([other, first])) for other in others]
        sides = [] if is_test is None else [pd.unique(first[side]) for side in (~is_test, is_test)]
        return Links(
            pairs, sides, keys[-1][:0] if self.coinciding is None else pd.unique(keys[-1]), len(first)
        )

    def joined(self, found: Sequence[Links]) -> Self:
        """The grouping in which rows that share any key, in any of the pieces, are of one group."""
        edges = [np.empty((0, 2), np.uint64)]
        for pairs in map(np.concatenate, zip(*(one.pairs for one in found), strict=True)):
            pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
            places = np.flatnonzero((pairs[1:, 0] == pairs[:-1, 0]) & (pairs[1:, 1] != pairs[:-1, 1]))
            edges.append(np.column_stack([pairs[places, 1], pairs[places + 1, 1]]))
        if not len(ends := np.concatenate(edges).ravel()):
            return self
        roots = (
            pd.Series(ends).groupby(join_groups(renumber(ends), np.arange(len(ends)) // 2)).transform("min")
        )
        return replace(self, linked=roots.groupby(ends).first())

    def _keys(self, table: Table, positions: Codes, features: Sequence[Floats]) -> list[Keys]:
        keys = [entity.keys(table, positions) for entity in self.entities]
        if self.coinciding is not None:
            twins = _hashes(features)
            keys.append(np.where(np.isin(twins, self.coinciding), position_keys(positions), twins))
        return keys


def count_copies(found: Sequence[Links]) -> int:
    """How many rows repeat an earlier one."""
    return sum(one.rows for one in found) - len(pd.unique(np.concatenate([one.twins for one in found])))


def count_divided(found: Sequence[Links]) -> int:
    """How many of the first entity's values are on both sides of a fixed split."""
    sides = list(map(np.concatenate, zip(*(one.sides for one in found), strict=True)))
    return len(np.intersect1d(sides[0], sides[1])) if sides else 0


def _hashes(features: Sequence[Floats]) -> Keys:
    return np.asarray(row_hashes(features) >> np.uint64(11))


def _distinct(pairs: Keys) -> Keys:
    return pairs[~pd.DataFrame(pairs).duplicated().to_numpy()]
