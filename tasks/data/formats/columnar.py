"""Parquet and Feather."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from threshgrid.tasks.data.formats.frames import arrow_table
from threshgrid.tasks.data.formats.paths import parquet_parts
from threshgrid.tasks.data.formats.source import Source
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError

BUFFER_BYTES = 1 << 16  # for each column; without a buffer, Arrow holds a whole group of rows
FEATHER_MAGIC = b"ARROW1"
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Source) -> Iterator[Table]:
    with source.open_seekable() as file:
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=BUFFER_BYTES)
        source.check_size(parquet.metadata.num_rows, len(parquet.schema_arrow))
        yield from _numbered(source, _parquet_pieces(source, parquet))


def read_parquet_folder(source: Source, folder: Path) -> Iterator[Table]:
    """The rows of all parts. A folder such as year=2024 gives its parts a column."""
    paths = parquet_parts(folder)
    source.check_size(sum(pq.read_metadata(path).num_rows for path in paths), len(pq.read_schema(paths[0])))
    heads = [
        _with_partitions(pa.Table.from_batches([], pq.read_schema(path)), folder, path) for path in paths
    ]
    for path, head in zip(paths, heads, strict=True):
        if odd := _data_columns(head) ^ _data_columns(heads[0]):
            raise InputError(
                f"{source.name} is not one table: of {paths[0].relative_to(folder)} and "
                f"{path.relative_to(folder)}, only one has the column {min(odd)!r}. Name one file, or move "
                "what does not belong out of the folder."
            )
    # pandas stores no index for a part whose rows count up evenly. Another part's must still be known as one.
    described = max(heads, key=lambda head: head.num_columns).schema.metadata
    head = pa.concat_tables(heads, promote_options="permissive").replace_schema_metadata(described)

    def parts() -> Iterator[pa.Table]:
        for path in paths:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=BUFFER_BYTES) as parquet:
                yield from (_with_partitions(part, folder, path) for part in _parquet_pieces(source, parquet))

    yield from _numbered(source, _joined(source, head, parts()))


def read_feather(source: Source) -> Iterator[Table]:
    """The table in one of Arrow's own files, in its file or its stream form."""
    with source.open_seekable() as file:
        is_stream = file.read(len(FEATHER_MAGIC)) != FEATHER_MAGIC
        open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        file.seek(0)
        try:
            reader = open_reader(file)
        except TypeError:  # pandas fails on these columns, though it wrote them
            raise InputError(
                f"{source.name} holds bins from pandas.cut, which Arrow cannot read back. Save them as text."
            ) from None
        source.check_size(sum(map(len, _batches(reader))), len(reader.schema))  # no footer holds the count
        file.seek(0)
        parts = (pa.Table.from_batches([batch]) for batch in _batches(open_reader(file)))
        yield from _numbered(source, _joined(source, pa.Table.from_batches([], reader.schema), parts))


def _batches(reader: Any) -> Iterable[pa.RecordBatch]:
    is_stream = isinstance(reader, pa.RecordBatchReader)
    return iter(reader) if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def _numbered(source: Source, pieces: Iterable[pa.Table]) -> Iterator[Table]:
    first_row = 1
    for piece in pieces:
        yield arrow_table(source.name, piece, source.settings, first_row)
        first_row += len(piece)


def _joined(source: Source, head: pa.Table, parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The parts, joined into pieces with the columns of the empty table `head`."""
    held, rows = [head], 0
    for part in parts:
        if rows >= source.piece_rows(head.num_columns):
            yield pa.concat_tables(held, promote_options="permissive")
            held, rows = [head], 0
        held.append(part)
        rows += len(part)
    yield pa.concat_tables(held, promote_options="permissive")


def _parquet_pieces(source: Source, parquet: pq.ParquetFile) -> Iterator[pa.Table]:
    if (size := source.piece_rows(len(parquet.schema_arrow))) >= parquet.metadata.num_rows:
        yield _read_columns(parquet)
    else:
        yield from (pa.Table.from_batches([batch]) for batch in parquet.iter_batches(size, use_threads=False))


def _read_columns(parquet: pq.ParquetFile) -> pa.Table:
    """The file's table, read column by column, which takes two thirds of the memory of one read."""
    schema, columns = parquet.schema_arrow, []
    for name in schema.names:
        found = parquet.read([name], use_threads=False)
        columns.append(found.column(found.column_names.index(name)))
    return pa.table(columns, names=schema.names, metadata=schema.metadata)


def _with_partitions(part: pa.Table, folder: Path, path: Path) -> pa.Table:
    for name in path.relative_to(folder).parent.parts:
        key, equals, value = map(unquote, name.partition("="))
        if equals and key not in part.column_names:
            cell = pa.scalar(None if value == NO_PARTITION else value, pa.string())
            part = part.append_column(key, pa.repeat(cell, len(part)))
    return part


def _data_columns(part: pa.Table) -> set[str]:
    index = (part.schema.pandas_metadata or {}).get("index_columns", [])
    return {name for name in part.column_names if name not in index}
