"""A large table's rows, in mapped files. Its sample stands for it wherever rows are split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Codes, Dataset, Flags, Floats
from threshgrid.tasks.data.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

PER_ROW = {
    "labels": np.uint8,
    "weights": np.float64,
    "groups": np.int32,
    "lots": np.int16,
    "times": np.int32,
    "arrivals": np.int32,
    "is_test": np.uint8,
}
SCALES = (1, 100)  # whole numbers, and cents


class PartFiles(NamedTuple):
    rows: int
    arrays: Path
    extras: Path | None


class Side(NamedTuple):
    """The rows of the table that go with some rows of its sample: those of their lots, and of their time."""

    times: tuple[int, int] | None = None  # the first and the last
    is_test: bool | None = None
    lots: Flags | None = None

    @classmethod
    def of(cls, sample: Dataset, rows: NDArray[np.integer]) -> Self:
        assert sample.lots is not None
        if len(rows) == len(sample.labels):
            return cls()
        side = cls(
            None if sample.times is None else (sample.times[rows].min(), sample.times[rows].max()),
            None if sample.is_test is None else bool(sample.is_test[rows[0]]),
        )
        # A lot that the sample happens to lack in that time must not lose its rows.
        if (sample.groups is None or sample.times is None) and side.holds(vars(sample)).sum() == len(rows):
            return side
        return side._replace(lots=np.bincount(sample.lots[rows], minlength=2**15) > 0)

    def holds(self, arrays: dict[str, Any]) -> Flags:
        inside = (
            np.ones(len(arrays["labels"]), dtype=bool)
            if self.lots is None
            else self.lots.take(arrays["lots"])
        )
        if self.times:
            inside &= (arrays["times"] >= self.times[0]) & (arrays["times"] <= self.times[1])
        return inside if self.is_test is None else inside & (arrays["is_test"] == self.is_test)


@dataclass(frozen=True, eq=False)
class Parts:
    """All rows of a large table, which are numbered from 0. Only what is asked for is read.

    It has the arrays of a `Dataset`, but for the features. `wanted` names the extras; None stands for all.
    """

    schema: Schema
    files: Sequence[PartFiles]
    wanted: Sequence[str] | None = None

    @cached_property
    def labels(self) -> Flags:
        return np.concatenate([arrays["labels"] for arrays in self._arrays]).view(bool)

    @cached_property
    def weights(self) -> Floats | None:
        return self._joined("weights")

    @cached_property
    def groups(self) -> Codes | None:
        return self._joined("groups")

    @cached_property
    def arrivals(self) -> Codes | None:
        return self._joined("arrivals")

    @cached_property
    def extras(self) -> "pd.DataFrame":
        return self.extras_at(None, self.wanted)

    def rows_in(self, *sides: Side) -> Iterator[NDArray[np.int32]]:
        """The rows that are in all of the sides, part by part."""
        for start, arrays in zip(self._starts, self._arrays, strict=False):
            if len(rows := np.flatnonzero(reduce(np.logical_and, (side.holds(arrays) for side in sides)))):
                yield (start + rows).astype(np.int32)

    def class_sizes(self, side: Side) -> tuple[int, int]:
        """The side's positives and negatives."""
        sizes = np.sum([list(map(np.count_nonzero, classes)) for classes in self._classes(side)], axis=0)
        return int(sizes[0]), int(sizes[1])

    def draw(self, side: Side, sizes: tuple[int, int], wanted: tuple[int, int], seed: int) -> Codes:
        """As many positives and negatives as are `wanted` of the side's `sizes`, at random and in order."""
        random, drawn, passed = np.random.RandomState(seed), [], [0, 0]
        ranks = [_random_ranks(size, count, random) for size, count in zip(sizes, wanted, strict=True)]
        for start, classes in zip(self._starts, self._classes(side), strict=False):
            for kind, members in enumerate(map(np.flatnonzero, classes)):
                first, last = ranks[kind].searchsorted([passed[kind], passed[kind] + len(members)])
                drawn.append(start + members[ranks[kind][first:last] - passed[kind]])
                passed[kind] += len(members)
        return np.sort(np.concatenate(drawn))

    def take(self, rows: NDArray[np.integer]) -> Dataset:
        """Those rows, which must rise, as a data set in memory. Its only extras are the texts."""
        features = np.empty((len(rows), len(self.schema.features)), order="F")
        found: dict[str, list[Any]] = {name: [] for name in PER_ROW if name in self._arrays[0]}
        for part, places, own in self._by_part(rows):
            arrays, scales = self._arrays[part], self._tables[part].schema.metadata or {}
            for place, column in enumerate(features.T):
                _widen(arrays[str(place)].take(own), scales.get(b"%d" % place), column[places])
            for name, pieces in found.items():
                pieces.append(arrays[name].take(own))
        joined: dict[str, Any] = {name: np.concatenate(pieces) for name, pieces in found.items()}
        joined |= {name: joined[name].view(bool) for name in joined.keys() & {"labels", "is_test"}}
        if "groups" in joined:
            joined["groups"] = np.unique(joined["groups"], return_inverse=True)[1]
        texts = [column.name for column in self.schema.columns if column.kind == "text"]
        return Dataset(schema=self.schema, features=features, extras=self.extras_at(rows, texts), **joined)

    def extras_at(self, rows: NDArray[np.integer] | None, names: Sequence[str] | None) -> "pd.DataFrame":
        """Those extras of the rows, which must rise, or of all."""
        if (names is not None and not names) or not self.files[0].extras:
            return pa.table({}).to_pandas()  # type: ignore[no-any-return]
        chosen = (
            ((part, None) for part in range(len(self.files)))
            if rows is None
            else ((part, own) for part, _, own in self._by_part(rows))
        )
        pieces = []
        for part, own in chosen:
            table = read_mapped(self.files[part].extras)
            table = table if names is None else table.select(names)
            pieces.append(with_ids_as_text(table if own is None else table.take(own)))
        return pa.concat_tables(pieces).to_pandas()  # type: ignore[no-any-return]

    @cached_property
    def _tables(self) -> list[pa.Table]:
        return [read_mapped(part.arrays) for part in self.files]

    @cached_property
    def _arrays(self) -> list[dict[str, Any]]:
        return list(map(arrays_of, self._tables))

    @cached_property
    def _starts(self) -> Codes:
        return np.cumsum([0, *(part.rows for part in self.files)])

    def _joined(self, name: str) -> NDArray[Any] | None:
        return np.concatenate([arrays[name] for arrays in self._arrays]) if name in self._arrays[0] else None

    def _classes(self, side: Side) -> Iterator[tuple[Flags, Flags]]:
        for arrays in self._arrays:
            inside, labels = side.holds(arrays), arrays["labels"].view(bool)
            yield inside & labels, inside & ~labels

    def _by_part(self, rows: NDArray[np.integer]) -> Iterator[tuple[int, slice, Codes]]:
        """Each part that has some of the rows, their places among those, and their numbers within it."""
        ends = rows.searchsorted(self._starts)
        for part in np.flatnonzero(np.diff(ends)).tolist():
            places = slice(ends[part], ends[part + 1])
            yield part, places, rows[places] - self._starts[part]


def as_stored(features: Sequence[Floats], arrays: dict[str, Any]) -> pa.Table:
    """A part's table, with each feature in the narrowest type that loses nothing."""
    columns = {name: values.astype(PER_ROW[name]) for name, values in arrays.items()}
    scales: dict[str, str] = {}
    for place, values in enumerate(features):
        columns[str(place)], scale = _narrowed(values)
        scales |= {str(place): str(scale)} if scale else {}
    return pa.table(columns, metadata=scales)


def arrays_of(table: pa.Table) -> dict[str, Any]:
    return {
        name: column.chunk(0).to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def with_ids_as_text(extras: pa.Table) -> pa.Table:
    """The extras as a data set has them. A part keeps ids in their file's own type, which is smaller."""
    ids = (extras.schema.metadata or {}).keys()
    columns = zip(extras.column_names, extras.columns, strict=True)
    return pa.table(
        {name: cells.cast(pa.string()) if name.encode() in ids else cells for name, cells in columns}
    )


def read_mapped(path: Path | None) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _random_ranks(size: int, count: int, random: np.random.RandomState) -> Codes:
    """That many distinct numbers below `size`, rising. Evenly spread ones would never be of one customer."""
    if 4 * count > size:
        return np.arange(size) if count == size else np.sort(random.permutation(size)[:count])
    ranks = np.arange(0)
    while len(ranks) < count:
        ranks = np.sort(np.append(ranks, random.randint(size, size=count - len(ranks), dtype=np.int64)))
        ranks = ranks[np.diff(ranks, prepend=-1) > 0]
    return ranks


def _narrowed(values: Floats) -> tuple[NDArray[Any], int | None]:
    """The values as floats, or as integers with what they were multiplied by. The lowest is then a gap."""
    for scale in SCALES:
        for some in (values[:100], values):  # most that will fail do so at once
            whole = np.rint(some * scale)
            if ((whole / scale != some) & ~np.isnan(some)).any():
                break
        else:
            size = max(np.fmax.reduce(whole, initial=0), -np.fmin.reduce(whole, initial=0))
            if kind := next(
                (one for one in (np.int8, np.int16, np.int32) if size <= np.iinfo(one).max), None
            ):
                return np.fmax(whole, np.iinfo(kind).min).astype(kind), scale
    singles = values.astype(np.float32)
    return singles if np.array_equal(singles, values, equal_nan=True) else values, None


def _widen(stored: NDArray[Any], scale: bytes | None, out: Floats) -> None:
    np.divide(stored, float(scale or 1), out=out)
    if scale:
        out[stored == np.iinfo(stored.dtype).min] = np.nan
