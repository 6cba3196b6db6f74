"""Reading and checking any rows of a large table just as its sample was."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid.tasks.data import design
from threshgrid.tasks.data.column import Column
from threshgrid.tasks.data.columns import number_remedy, text_hashes
from threshgrid.tasks.data.dataset import POSITION, UNDATED, Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.encode import NewRows, features_of, read_new_column
from threshgrid.tasks.data.labels import UNLABELLED
from threshgrid.tasks.data.numbers import amount_column, read_numbers, refuse_huge
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.intake.sample import Entity, position_keys, value_keys
from threshgrid.tasks.screening.entities import MAX_SHARE
from threshgrid.tasks.screening.findings import SplitChoice
from threshgrid.tasks.words import setting

LOTS = 4096
LOTS_IN_TIME = 128  # for groups that are also split by time, as the sample must have each lot in each period


class Clock(NamedTuple):
    """The sample's distinct times, on which any row's time is placed."""

    column: str
    cells: Any  # one for each time, as text; None if the schema has a timeline
    ticks: Floats | None
    times: Codes
    arrivals: Codes | None


class Rows(NamedTuple):
    """The rows of a piece that are used."""

    kept: Flags  # of the piece's rows
    features: list[Floats]  # but for those of history
    arrays: dict[str, Any]
    extras: pa.Table
    waiting: int  # rows that are left out, as their labels may be late


@dataclass(frozen=True)
class RowReader:
    """All that screening settled on the sample, as rules that need no other row."""

    schema: Schema
    settings: DataSettings
    cost_columns: Sequence[str]
    daily_keys: Sequence[str]
    context: Table  # the sample's cells in the columns whose meaning follows from all their values
    clock: Clock | None
    entities: Sequence[Entity] | None  # whose values together make a group; none of them: equal rows do
    lots: Codes | None = None  # those that the sample has, once that is known

    @classmethod
    def of(
        cls,
        sample: Dataset,
        settings: DataSettings,
        split: SplitChoice,
        cost_columns: Sequence[str],
        daily_keys: Sequence[str],
    ) -> Self:
        source = sample.source
        assert source is not None
        table = source.keep(np.isin(np.arange(len(source)), sample.positions))
        named = (settings.test_column, settings.baseline, *settings.report_by)
        columns = {name: table.columns[name] for name in map(table.find, filter(None, named))}
        context = replace(
            table, columns=columns, exact={}, rows=table.rows[: len(table) * bool(columns)], appended=None
        )
        clock = (
            _clock(sample, table, split.clock.column) if split.clock and sample.times is not None else None
        )
        names = split.entities[0].columns if split.entities else ()
        entities = [
            _entity(table, table.find(name), may_be_common=len(names) == 1 and not settings.group)
            for name in names
        ]
        groups = None if sample.groups is None else entities
        return cls(sample.schema, settings, cost_columns, daily_keys, context, clock, groups)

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

    def read(self, table: Table, positions: Codes, is_test: Flags | bool) -> Rows:
        """The rows of a table, given their positions in the whole and which are of `test_path`."""
        labels, is_new = self.labels(table)
        kept, settings = ~np.isnan(labels), self.settings
        table, positions = table.keep(kept), positions[kept]
        if not len(table):
            return Rows(kept, [], {}, pa.table({}), int(is_new.sum()))
        features = [
            one
            for column in self.schema.columns
            for one in features_of(column, lambda own: self._values(table, own))
        ]
        arrays: dict[str, Any] = {"labels": labels[kept] == 1} | self._times(table)
        if settings.weight:
            arrays["weights"] = amount_column(table, settings.weight, "weight")
        seen = self.context.append(table, ()) if self.context.columns else table
        if settings.test_column:
            arrays["is_test"] = np.asarray(design.read_test_rows(replace(seen, appended=None), settings))[
                len(self.context) :
            ]
        elif settings.test_path:
            arrays["is_test"] = np.broadcast_to(is_test, kept.shape)[kept]
        arrays |= self._lots(table, positions, features, arrays["labels"])
        return Rows(kept, features, arrays, self._extras(table, seen, positions), int(is_new.sum()))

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

    def _lots(
        self, table: Table, positions: Codes, features: list[Floats], labels: Flags
    ) -> dict[str, Codes]:
        found = {}
        if self.entities is None:  # the classes get lots of their own, so that folds are stratified
            lots = position_keys(positions).view(np.int64) % LOTS + LOTS * labels
        else:
            if self.settings.group:
                design.refuse_ungrouped(
                    table, name := table.find(self.settings.group), np.isnan(value_keys(table, name))
                )
            own = [one.keys(table, positions).astype(np.float64) for one in self.entities]
            found["groups"] = (design.row_hashes(own or features) >> np.uint64(33)).view(np.int64)
            lots = found["groups"] % (LOTS_IN_TIME if self.clock else LOTS)
        if self.lots is not None:  # a lot that the sample lacks joins the next one
            lots = self.lots[self.lots.searchsorted(np.arange(2 * LOTS)).clip(max=len(self.lots) - 1)][lots]
        return found | {"lots": lots}

    def _extras(self, table: Table, seen: Table, positions: Codes) -> pa.Table:
        settings = self.settings
        written = [*self.schema.ids, *filter(None, [settings.group])]
        extras = {name: table.columns[table.find(name)] for name in written}
        shown = design.read_extras(seen, settings.model_copy(update={"group": None}), (), ())[
            len(self.context) :
        ]
        found: dict[Any, Any] = {
            name: values
            for name, values in shown.items()
            if name not in self.schema.ids or settings.report_by.get(str(name))
        }
        found |= {name: amount_column(table, name, "cost") for name in self.cost_columns}
        found |= {
            key: NewRows(self.schema, table).keys(key, np.zeros(len(table), dtype=bool))
            for key in self.daily_keys
        }
        if settings.skip_unlabelled or settings.delay.amount:
            found[POSITION] = positions
        columns = extras | {name: pa.array(pd.Series(values)) for name, values in found.items()}
        return pa.table(columns, metadata={name: "" for name in extras if name not in found})


def _clock(sample: Dataset, table: Table, column: str) -> Clock:
    assert sample.times is not None
    firsts = np.unique(sample.times, return_index=True)[1][int(sample.times.min() == UNDATED) :]
    arrivals = None if sample.arrivals is None else sample.arrivals[firsts]
    if sample.schema.timeline:
        return Clock(
            column, None, NewRows(sample.schema, table).times()[firsts], sample.times[firsts], arrivals
        )
    return Clock(column, table.text(table.find(column)).take(firsts), None, sample.times[firsts], arrivals)


def _entity(table: Table, name: str, *, may_be_common: bool) -> Entity:
    keys, sizes = np.unique(value_keys(table, name), return_counts=True)
    return Entity(name, keys[may_be_common & (sizes > MAX_SHARE * len(table))])
