"""What a unit leaves behind, and the zip files, called bundles, that hold it.

Each member has a CRC-32, which `zipfile` checks whenever it reads one.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, NewType, Self, get_args, get_type_hints
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threshgrid.tasks.store.files import DamagedFile, Stamp, atomic, reading, stamp_of
from threshgrid.tasks.store.manifest import Unit

COUNTS = ("tp", "fp", "fn", "tn")
AREAS = ("auc", "auprc", "auc50")
LOSSES = ("brier", "log_loss")

ByteCount = NewType("ByteCount", int)

TableName = Literal["attempts", "answers"]
MEMBERS: dict[TableName, str] = {"attempts": "visits.arrows", "answers": "answers.arrows"}


class Attempt(NamedTuple):
    """One time that a worker took a unit up: to fit it, to add answers, or to fail."""

    finished_at: float
    questions: str | None = None  # these three are words with spaces between them
    computed: str | None = None
    kept: str | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    fit_seconds: float | None = None  # encoding, sampling, fitting and scoring
    threads: int | None = None
    peak_memory: ByteCount | None = None
    warnings: str | None = None
    error: str | None = None  # if there is one, all else but the time is None


class FoldAnswer(NamedTuple):
    """A unit's threshold for one question, and what it does. The gather makes a row of the results of it.

    Counts are those of the test fold, unless they start with `tune_`. With no threshold there are none.
    A new field needs a default, since older packs lack it.
    """

    question: str  # its key
    tune_on: str
    technique: str
    threshold: float | None
    tp: float | None = None
    fp: float | None = None
    fn: float | None = None
    tn: float | None = None
    objective: float | None = None
    auc: float | None = None
    auprc: float | None = None
    auc50: float | None = None
    prior: float | None = None
    tune_tp: float | None = None
    tune_fp: float | None = None
    tune_fn: float | None = None
    tune_tn: float | None = None
    tune_objective: float | None = None
    degenerate: bool | None = None
    constraints_met: bool | None = None
    chosen_column: str | None = None
    credit: float | None = None  # under a constraint: the objective, less what breaking it gained
    brier: float | None = None  # these two are of probabilities that were calibrated on the tuning rows
    log_loss: float | None = None
    cost_of_nothing: float | None = None  # for a cost: the mean a row of flagging nothing, and everything
    cost_of_everything: float | None = None


def _schema(record: type) -> pa.Schema:
    """The columns that such records are stored in: their unit's fields, and then their own."""
    types = {str: pa.string(), float: pa.float64(), bool: pa.bool_(), int: pa.int32(), ByteCount: pa.int64()}
    hints = get_type_hints(Unit) | get_type_hints(record)
    return pa.schema({name: types[next(iter(get_args(hint)), hint)] for name, hint in hints.items()})


ANSWERS = _schema(FoldAnswer)
SCHEMAS: dict[TableName, pa.Schema] = {"attempts": _schema(Attempt), "answers": ANSWERS}

ScoreSet = Literal["test", "fitted", "training_fold", "out_of_fold", "holdout", "holdout_test"]


@dataclass(frozen=True)
class Scores:
    """One model's scores for some rows, without loss."""

    rows: NDArray[np.integer]  # counted from 0 in file order; -1 for a synthetic row
    labels: NDArray[np.bool_]
    values: NDArray[np.float64]
    prior: float | None = None
    chosen_column: str | None = None
    reliance: dict[str, float] | None = None  # by column; only an arm's first test fold measures it
    parts: tuple["Scores", ...] = ()  # the folds' sets, if the judge pooled them; never stored
    # Only condensed scores have these. Their negatives stand for several rows each, and have no row numbers.
    counts: NDArray[np.float64] | None = None
    negatives: NDArray[np.float64] | None = None  # all their scores, rising; pooled folds do without

    @property
    def size(self) -> int:
        """How many rows were scored."""
        return len(self.rows) if self.counts is None else round(self.counts.sum())

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, rows=self.rows[kept], labels=self.labels[kept], values=self.values[kept])

    def to_parquet(self) -> bytes:
        model = {"prior": self.prior, "chosen_column": self.chosen_column, "reliance": self.reliance}
        table = pa.table(
            {"row": self.rows.astype(np.int32, copy=False), "label": self.labels, "score": self.values},
            metadata={"model": json.dumps(model)},
        )
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            compression="none",  # scores are all but random bits
            use_dictionary=False,
            write_statistics=False,
            column_encoding={"row": "DELTA_BINARY_PACKED"},
        )
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        file, start = pq.ParquetFile(pa.BufferReader(content)), 0
        # Filled piece by piece, as Arrow would keep the memory of a whole copy.
        rows, labels, values = arrays = [
            np.empty(file.metadata.num_rows, one) for one in (np.int32, bool, float)
        ]
        for piece in (file.read_row_group(group, use_threads=False) for group in range(file.num_row_groups)):
            for array, column in zip(arrays, piece.columns, strict=True):
                array[start : start + len(piece)] = column.to_numpy()
            start += len(piece)
        return cls(rows, labels, values, **json.loads(file.schema_arrow.metadata[b"model"]))


class Bundle(NamedTuple):
    """What a zip file holds of some units."""

    tables: dict[TableName, pa.Table]
    scores: dict[str, bytes]  # by member
    is_whole: bool = True  # or else it lost some units to damage

    @classmethod
    def of(
        cls, unit: Unit, attempt: Attempt, answers: Iterable[FoldAnswer], scores: Mapping[ScoreSet, Scores]
    ) -> Self:
        key = unit._asdict()
        rows = {"attempts": [key | attempt._asdict()], "answers": [key | one._asdict() for one in answers]}
        return cls(
            {name: pa.Table.from_pylist(rows[name], schema) for name, schema in SCHEMAS.items()},
            {_member(unit, name): kept.to_parquet() for name, kept in scores.items()},
        )

    def attempts(self) -> Iterator[tuple[Unit, Attempt]]:
        table = self.tables["attempts"]
        attempts = map(Attempt, *(table[field].to_pylist() for field in Attempt._fields))
        return zip(_units(table), attempts, strict=True)


def write_bundles(path: Path, bundles: Iterable[Bundle], *, durable: bool = False) -> None:
    """Writes the bundles as one, and holds the scores of only one of them at a time."""
    tables: dict[TableName, list[pa.Table]] = {name: [] for name in SCHEMAS}
    with atomic(path, private=True, durable=durable) as partial, ZipFile(partial, "w") as merged:
        for bundle in bundles:
            for member in bundle.scores.keys() - merged.NameToInfo.keys():
                merged.writestr(member, bundle.scores[member])
            for name in SCHEMAS:
                tables[name].append(bundle.tables[name])
        for name, parts in tables.items():
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), SCHEMAS[name]) as writer:
                writer.write_table(pa.concat_tables(parts).combine_chunks())
            merged.writestr(MEMBERS[name], bytes(sink.getvalue()), ZIP_DEFLATED, compresslevel=1)


def read_bundle(path: Path, *, with_scores: bool = True) -> Bundle:
    """The units that are whole in every part or, without scores, in both tables.

    If either table is damaged, there are none: an attempt must not vouch for lost answers.
    """
    try:
        with reading(path), ZipFile(path) as file:
            bundle = Bundle({name: _read_table(file, name) for name in SCHEMAS}, {})
    except DamagedFile:
        empty = {name: pa.Table.from_batches([], schema) for name, schema in SCHEMAS.items()}
        return Bundle(empty, {}, is_whole=False)
    if not with_scores:
        return bundle

    lost: set[Unit] = set()
    with ZipFile(path) as file:
        for unit, attempt in bundle.attempts():
            members = [_member(unit, name) for name in (attempt.kept or "").split()]
            try:
                with reading(path):
                    bundle.scores.update({member: file.read(member) for member in members})
            except DamagedFile:
                lost.add(unit)
    if not lost:
        return bundle
    tables = {name: _without(table, lost) for name, table in bundle.tables.items()}
    return Bundle(tables, bundle.scores, is_whole=False)


def is_bundle(path: Path) -> bool:
    with suppress(OSError):
        return read_bundle(path, with_scores=False).is_whole
    return False


def read_scores(path: Path, unit: Unit, name: ScoreSet) -> Scores:
    with reading(path):
        return Scores.from_parquet(_open(stamp_of(path)).read(_member(unit, name)))


def _member(unit: Unit, name: str) -> str:
    return f"scores/{unit.recipe}/{unit.iteration}/{unit.fold}/{name}.parquet"


@lru_cache(maxsize=16)
def _open(stamp: Stamp) -> ZipFile:
    """Keeps a pack open, as listing it takes longer than reading one unit from it."""
    return ZipFile(stamp.path)


def _units(table: pa.Table) -> Iterable[Unit]:
    return map(Unit, *(table[field].to_pylist() for field in Unit._fields))


def _without(table: pa.Table, units: set[Unit]) -> pa.Table:
    """The table without these units. It goes row by row, as Arrow would import pandas to make a mask."""
    rows = [table.slice(place, 1) for place, unit in enumerate(_units(table)) if unit not in units]
    return pa.concat_tables([table.slice(0, 0), *rows])


def _read_table(bundle: ZipFile, name: TableName) -> pa.Table:
    """One table of a bundle, with nulls in the columns that were added after it was written."""
    stored = pa.ipc.open_stream(bundle.read(MEMBERS[name])).read_all()
    columns = [
        stored[field.name] if field.name in stored.column_names else pa.nulls(len(stored), field.type)
        for field in SCHEMAS[name]
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMAS[name])
