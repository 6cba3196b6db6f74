"""A bundle is a zip file of units' records. A journal file holds one unit, and a pack holds many.

Each member has a CRC-32, which `zipfile` checks whenever it reads one.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa

from threshgrid.tasks.store.damage import DamagedFile, reading
from threshgrid.tasks.store.files import Stamp, atomic, stamp_of
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.store.records import ANSWERS, ATTEMPTS, Answer, Attempt, Scores, ScoreSet

TableName = Literal["attempts", "answers"]
SCHEMAS: dict[TableName, pa.Schema] = {"attempts": ATTEMPTS, "answers": ANSWERS}
MEMBERS: dict[TableName, str] = {"attempts": "visits.arrows", "answers": "answers.arrows"}

BundleTables = dict[TableName, pa.Table]


class Salvage(NamedTuple):
    """The units of a bundle that are whole in every part."""

    tables: BundleTables
    scores: dict[str, bytes]  # by member
    is_whole: bool  # nothing was lost


def score_member(unit: Unit, name: str) -> str:
    return f"scores/{unit.recipe}/{unit.iteration}/{unit.fold}/{name}.parquet"


def tables_of(unit: Unit, attempt: Attempt, answers: Iterable[Answer]) -> BundleTables:
    """The tables of a bundle that holds one unit."""
    key = unit._asdict()
    return {
        "attempts": pa.Table.from_pylist([key | attempt._asdict()], ATTEMPTS),
        "answers": pa.Table.from_pylist([key | answer._asdict() for answer in answers], ANSWERS),
    }


def attempts_in(tables: BundleTables) -> Iterable[tuple[Unit, Attempt]]:
    table = tables["attempts"]
    attempts = map(Attempt, *(table[field].to_pylist() for field in Attempt._fields))
    return zip(_units(table), attempts, strict=True)


def write_bundle(path: Path, tables: BundleTables, scores: Iterable[tuple[str, bytes]]) -> None:
    with atomic(path, private=True) as partial, ZipFile(partial, "w") as bundle:
        for member, content in scores:
            bundle.writestr(member, content)
        for name, table in tables.items():
            _write_table(bundle, name, table)


def merge_bundles(path: Path, bundles: Iterable[Path]) -> None:
    """Writes the whole units of `bundles` to `path`, which may be one of them. The rest count as not done."""
    tables: dict[TableName, list[pa.Table]] = {name: [] for name in SCHEMAS}
    with atomic(path, private=True, durable=True) as partial, ZipFile(partial, "w") as merged:
        for found in map(salvage, bundles):
            for member in found.scores.keys() - merged.NameToInfo.keys():
                merged.writestr(member, found.scores[member])
            for name in SCHEMAS:
                tables[name].append(found.tables[name])
        for name, parts in tables.items():
            _write_table(merged, name, pa.concat_tables(parts).combine_chunks())


def read_tables(path: Path) -> BundleTables:
    """A bundle's attempts and answers.

    Raises DamagedFile if either table is damaged: an attempt must not vouch for lost answers.
    """
    with reading(path), ZipFile(path) as bundle:
        return {name: _read_table(bundle, name) for name in SCHEMAS}


def is_bundle(path: Path) -> bool:
    with suppress(DamagedFile, OSError):
        return bool(read_tables(path))
    return False


def read_scores(path: Path, unit: Unit, name: ScoreSet) -> Scores:
    with reading(path):
        return Scores.from_parquet(_open(stamp_of(path)).read(score_member(unit, name)))


def salvage(path: Path, *, with_scores: bool = True) -> Salvage:
    """Reads all that the bundle holds or, without scores, only its tables."""
    try:
        tables = read_tables(path)
    except DamagedFile:
        return Salvage(
            {name: pa.Table.from_batches([], schema) for name, schema in SCHEMAS.items()}, {}, is_whole=False
        )
    if not with_scores:
        return Salvage(tables, {}, is_whole=True)

    scores: dict[str, bytes] = {}
    lost: set[Unit] = set()
    with ZipFile(path) as bundle:
        for unit, attempt in attempts_in(tables):
            members = [score_member(unit, name) for name in (attempt.kept or "").split()]
            with suppress(DamagedFile), reading(path):
                scores |= {member: bundle.read(member) for member in members}
                continue
            lost.add(unit)
    if lost:
        tables = {name: _without(table, lost) for name, table in tables.items()}
    return Salvage(tables, scores, is_whole=not lost)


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


def _write_table(bundle: ZipFile, name: TableName, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    bundle.writestr(MEMBERS[name], bytes(sink.getvalue()), ZIP_DEFLATED, compresslevel=1)


def _read_table(bundle: ZipFile, name: TableName) -> pa.Table:
    """One table of a bundle, with nulls in the columns that were added after it was written."""
    stored = pa.ipc.open_stream(bundle.read(MEMBERS[name])).read_all()
    columns = [
        stored[field.name] if field.name in stored.column_names else pa.nulls(len(stored), field.type)
        for field in SCHEMAS[name]
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMAS[name])
