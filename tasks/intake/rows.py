"""Reading, checking and grouping any rows of a large table just as its sample was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data import design
from threshgrid.tasks.data.categories import KnownLevels, read_categories
from threshgrid.tasks.data.columns import number_remedy, text_hashes
from threshgrid.tasks.data.dataset import POSITION, RIVAL, UNDATED, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.design import join_groups, renumber, row_hashes
from threshgrid.tasks.data.encode import NewRows, features_of, read_new_column
from threshgrid.tasks.data.labels import UNLABELLED, level_index
from threshgrid.tasks.data.numbers import amount_column, read_numbers, refuse_huge
from threshgrid.tasks.data.schema import Column, Schema
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.intake.sample import EntityKeys, Keys, position_keys, value_keys
from threshgrid.tasks.screening.entities import MAX_SHARE
from threshgrid.tasks.screening.findings import SplitChoice
from threshgrid.tasks.words import setting

OTHER = "(rare)"  # for the subgroups that the sample lacks
LOTS = 4096
LOTS_IN_TIME = 128  # for groups that are also split by time, as the sample must have each lot in each period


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


class SampledTimes(NamedTuple):
    """The sample's distinct times, on which any row's time is placed."""

    column: str
    cells: Any  # one for each time, as text; None if the schema has a timeline
    ticks: Floats | None
    times: Codes
    arrivals: Codes | None


class ReadRows(NamedTuple):
    """The rows of a piece that are used."""

    table: Table
    positions: Codes
    features: list[Floats]  # but for those of history
    arrays: dict[str, Any]
    waiting: int  # rows that are left out, as their labels may be late


@dataclass(frozen=True)
class RowReader:
    """All that screening settled on the sample, as rules that need no other row."""

    schema: Schema
    settings: DataSettings
    cost_columns: Sequence[str]
    daily_keys: Sequence[str]
    clock: SampledTimes | None
    levels: dict[str, KnownLevels]  # of the subgroups, the test column and a flag in `baseline`
    marked: dict[str, int]  # for the last two, the level that says yes
    grouping: Grouping | None = None
    lots: Codes | None = None  # those that the sample has, once that is known

    @classmethod
    def of(
        cls,
        sample: Dataset,
        settings: DataSettings,
        clock: str | None,
        cost_columns: Sequence[str] = (),
        daily_keys: Sequence[str] = (),
    ) -> Self:
        """The reader of rows without groups. `clock` names the column that splits them in time, if any."""
        table, levels, marked = used_cells(sample), {}, {}
        words = [
            name
            for name in settings.report_by
            if name not in sample.schema.ids and sample.extras[name].dtype.kind != "f"
        ]
        is_flag = settings.baseline and sample.extras[RIVAL].dtype == bool
        for name in filter(None, [*words, settings.test_column, settings.baseline if is_flag else None]):
            keeps_na = name in words and bool((sample.extras[name].str.lower() == "na").any())
            found = read_categories(table, table.find(name), keep_na=keeps_na)
            levels[name] = KnownLevels(found.levels, found.aliases)
            if name == settings.test_column:
                marked[name] = level_index(table, table.find(name), found, settings.test_value, "test_value")
            elif name == settings.baseline:
                marked[name] = design.flag_level(found, sample.counts)
        times = _clock(sample, table, clock) if clock and sample.times is not None else None
        return cls(sample.schema, settings, cost_columns, daily_keys, times, levels, marked)

    def labels(self, table: Table) -> tuple[Floats, Flags]:
        """Each row's label, or NaN if the row is left out, and whether that is for being too new."""
        settings, name = self.settings, self.schema.label
        labels, is_new = NewRows(self.schema, table).labels(name), np.zeros(len(table), dtype=bool)
        if self.clock and self.clock.arrivals is not None:
            own, known = self._moments(table)
            is_new = own > known.max()
        if not settings.skip_unlabelled:
            remedy = f"Fill it in, or leave such rows out with {setting('skip_unlabelled', True)}."
            table.refuse(name, np.isnan(labels) & ~is_new, UNLABELLED, remedy)
        return np.where(is_new, np.nan, labels), is_new

    def read(self, table: Table, positions: Codes, is_test: Flags | bool) -> ReadRows:
        """The rows of a table, given their positions in the whole and which are of `test_path`."""
        labels, is_new = self.labels(table)
        kept, settings = ~np.isnan(labels), self.settings
        table, positions = table.keep(kept), positions[kept]
        if not len(table):
            return ReadRows(table, positions, [], {}, int(is_new.sum()))
        read = partial(self._values, table)
        features = [values for column in self.schema.columns for values in features_of(column, read)]
        arrays: dict[str, Any] = {"labels": labels[kept] == 1} | self._times(table)
        if settings.weight:
            arrays["weights"] = amount_column(table, settings.weight, "weight")
        if name := settings.test_column:
            sides = self.levels[name].read(table, table.find(name))
            design.refuse_sideless(table, table.find(name), np.isnan(sides))
            arrays["is_test"] = sides == self.marked[name]
        elif settings.test_path:
            arrays["is_test"] = np.broadcast_to(is_test, kept.shape)[kept]
        if settings.group:
            name = table.find(settings.group)
            design.refuse_ungrouped(table, name, np.asarray(table.text(name, keep_na=True).is_null()))
        return ReadRows(table, positions, features, arrays, int(is_new.sum()))

    def dealt(self, rows: ReadRows) -> dict[str, Codes]:
        """The rows' lots, and their groups if they have any."""
        found = {}
        if self.grouping is None:  # the classes get lots of their own, so that folds are stratified
            lots = position_keys(rows.positions).view(np.int64) % LOTS + LOTS * rows.arrays["labels"]
        else:
            found["groups"] = self.grouping.groups(rows.table, rows.positions, rows.features)
            lots = found["groups"] % (LOTS_IN_TIME if self.clock else LOTS)
        if self.lots is not None:  # a lot that the sample lacks joins the next one
            lots = self.lots[self.lots.searchsorted(np.arange(2 * LOTS)).clip(max=len(self.lots) - 1)][lots]
        return found | {"lots": lots}

    def extras(self, rows: ReadRows) -> pa.Table:
        """The rows' extras, with the ids in their file's own type."""
        table, settings = rows.table, self.settings
        ids = {
            name: table.columns[table.find(name)]
            for name in (*self.schema.ids, *filter(None, [settings.group]))
        }
        shown = [name for name, edges in settings.report_by.items() if edges or name not in self.schema.ids]
        found: dict[str, Any] = {name: self._shown(table, name) for name in shown}
        found |= {name: amount_column(table, name, "cost") for name in self.cost_columns}
        if name := settings.baseline:
            is_flag = name in self.marked
            found[RIVAL] = (
                self.levels[name].read(table, table.find(name)) == self.marked[name]
                if is_flag
                else self._shown(table, name)
            )
        new = NewRows(self.schema, table)
        found |= {key: new.keys(key, np.zeros(len(table), dtype=bool)) for key in self.daily_keys}
        if settings.skip_unlabelled or settings.delay.amount:
            found[POSITION] = rows.positions
        return pa.table(ids | found, metadata={name: "" for name in ids if name not in found})

    def _shown(self, table: Table, name: str) -> Any:
        """A column of numbers, or of levels as the sample spells them."""
        if (known := self.levels.get(name)) is None:
            return read_numbers(table, table.find(name), "Correct the cell, or set {missing}.").values
        codes = known.read(table, table.find(name))
        places = pa.array(
            np.nan_to_num(codes).astype(np.int32) % (len(known.levels) + 1), mask=np.isnan(codes)
        )
        return pa.array([*known.levels, OTHER]).take(places)

    def _values(self, table: Table, column: Column) -> list[Floats]:
        name = column.name
        if column.kind == "text":
            return [text_hashes(table, name)]
        if column.kind != "numeric":
            return read_new_column(table, name, column, None)
        stated = replace(table, settings=table.settings.model_copy(update={"decimal": column.decimal}))
        values = read_numbers(stated, name, remedy := number_remedy(table, name)).values
        refuse_huge(table, name, values, remedy)
        return [values]

    def _moments(self, table: Table) -> tuple[Floats, Floats]:
        """The rows' times and the clock's, as numbers on one scale."""
        assert self.clock
        if self.clock.ticks is not None:
            return NewRows(self.schema, table).times(), self.clock.ticks
        both = pa.chunked_array([*self.clock.cells.chunks, *table.text(table.find(self.clock.column)).chunks])
        known, own = np.split(design.ordered_values(both), [len(self.clock.times)])
        return own, known

    def _times(self, table: Table) -> dict[str, Codes]:
        """A row has the time of the last sampled one before it, and the label's arrival of the next."""
        if not (clock := self.clock):
            return {}
        own, known = self._moments(table)
        order = np.argsort(known, kind="stable")
        before = order[(known[order].searchsorted(own, "right") - 1).clip(0)]
        found = {"times": np.where(np.isnan(own), UNDATED, clock.times[before])}
        if clock.arrivals is not None:
            found["arrivals"] = clock.arrivals[order[known[order].searchsorted(own).clip(max=len(order) - 1)]]
        return found


def used_cells(sample: Dataset) -> Table:
    """The cells of the rows that the sample has kept."""
    assert sample.source is not None
    return sample.source.keep(np.isin(np.arange(len(sample.source)), sample.positions))


def _clock(sample: Dataset, table: Table, column: str) -> SampledTimes:
    assert sample.times is not None
    firsts = np.unique(sample.times, return_index=True)[1][int(sample.times.min() == UNDATED) :]
    arrivals = None if sample.arrivals is None else sample.arrivals[firsts]
    if sample.schema.timeline:
        return SampledTimes(
            column, None, NewRows(sample.schema, table).times()[firsts], sample.times[firsts], arrivals
        )
    return SampledTimes(
        column, table.text(table.find(column)).take(firsts), None, sample.times[firsts], arrivals
    )
