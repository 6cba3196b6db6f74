"""A bundle is a zip file of units' records. A journal file holds one unit, and a pack holds many."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import pyarrow as pa

from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.store.records import ANSWERS, ATTEMPTS, Scores, ScoreSet

TableName = Literal["attempts", "answers"]
SCHEMAS: dict[TableName, pa.Schema] = {"attempts": ATTEMPTS, "answers": ANSWERS}
MEMBERS: dict[TableName, str] = {"attempts": "visits.arrows", "answers": "answers.arrows"}

# What reading a truncated, corrupted or vanished bundle raises.
UNREADABLE = (BadZipFile, zlib.error, EOFError, KeyError, FileNotFoundError, pa.ArrowInvalid)


def score_member(unit: Unit, name: str) -> str:
    return f"scores/{unit.recipe}/{unit.iteration}/{unit.fold}/{name}.parquet"


def write_bundle(
    path: Path,
    tables: dict[TableName, pa.Table],
    scores: Iterable[tuple[str, bytes]],
    sources: Sequence[Path],
) -> None:
    with atomic(path, sources) as partial, ZipFile(partial, "w") as bundle:
        for member, content in scores:
            bundle.writestr(member, content)
        for name, table in tables.items():
            _write_table(bundle, name, table)


def merge_bundles(path: Path, bundles: Iterable[Path], sources: Sequence[Path]) -> None:
    """Damaged sources are left out, so their units count as not done."""
    tables: dict[TableName, list[pa.Table]] = {name: [] for name in SCHEMAS}
    with atomic(path, sources, durable=True) as partial, ZipFile(partial, "w") as merged:
        for source_tables, scores in _read_whole(bundles):
            for member in scores.keys() - merged.NameToInfo.keys():
                merged.writestr(member, scores[member])
            for name in SCHEMAS:
                tables[name].append(source_tables[name])
        for name, parts in tables.items():
            if parts:
                _write_table(merged, name, pa.concat_tables(parts).combine_chunks())


def read_tables(path: Path) -> dict[TableName, pa.Table] | None:
    """Both tables or, if either is damaged, neither: an attempt must not vouch for lost answers."""
    try:
        with ZipFile(path) as bundle:
            return {name: _read_table(bundle, name) for name in SCHEMAS}
    except UNREADABLE:
        return None


def read_scores(path: Path, unit: Unit, name: ScoreSet) -> Scores | None:
    try:
        return Scores.from_parquet(_open(path).read(score_member(unit, name)))
    except UNREADABLE:
        return None


@lru_cache(maxsize=16)
def _open(path: Path) -> ZipFile:
    """Bundles never change, and listing a pack takes longer than reading one unit from it."""
    return ZipFile(path)


def _read_whole(paths: Iterable[Path]) -> Iterator[tuple[dict[TableName, pa.Table], dict[str, bytes]]]:
    for path in paths:
        try:
            with ZipFile(path) as bundle:
                tables = {name: _read_table(bundle, name) for name in SCHEMAS}
                scores = {name: bundle.read(name) for name in bundle.namelist() if name.startswith("scores/")}
        except UNREADABLE:
            continue
        yield tables, scores


def _write_table(bundle: ZipFile, name: TableName, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    bundle.writestr(MEMBERS[name], bytes(sink.getvalue()), ZIP_DEFLATED, compresslevel=1)


def _read_table(bundle: ZipFile, name: TableName) -> pa.Table:
    """Columns that were added after the bundle was written are null."""
    stored = pa.ipc.open_stream(bundle.read(MEMBERS[name])).read_all()
    columns = [
        stored[field.name] if field.name in stored.column_names else pa.nulls(len(stored), field.type)
        for field in SCHEMAS[name]
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMAS[name])
