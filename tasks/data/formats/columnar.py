"""Parquet and Feather."""

from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from threshgrid.tasks.data.formats.frames import arrow_table
from threshgrid.tasks.data.formats.paths import parquet_parts
from threshgrid.tasks.data.formats.source import Source
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError

FEATHER_MAGIC = b"ARROW1"
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Source) -> Table:
    with source.open_seekable() as file:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        source.check_size(parquet.metadata.num_rows, len(parquet.schema_arrow))
        return arrow_table(source.name, _read_columns(parquet), source.settings)


def read_parquet_folder(source: Source, folder: Path) -> Table:
    """The rows of all parts. A folder such as year=2024 gives its parts a column."""
    paths = parquet_parts(folder)
    source.check_size(sum(pq.read_metadata(path).num_rows for path in paths), len(pq.read_schema(paths[0])))
    parts = [_read_part(folder, path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if odd := _data_columns(part) ^ _data_columns(parts[0]):
            raise InputError(
                f"{source.name} is not one table: of {paths[0].relative_to(folder)} and "
                f"{path.relative_to(folder)}, only one has the column {min(odd)!r}. Name one file, or move "
                "what does not belong out of the folder."
            )
    # pandas stores no index for a part whose rows count up evenly. Another part's must still be known as one.
    described = max(parts, key=lambda part: part.num_columns).schema.metadata
    whole = pa.concat_tables(parts, promote_options="permissive").replace_schema_metadata(described)
    return arrow_table(source.name, whole, source.settings)


def read_feather(source: Source) -> Table:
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
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        source.check_size(sum(map(len, batches)), len(reader.schema))  # no footer holds the count
        file.seek(0)
        return arrow_table(source.name, open_reader(file).read_all(), source.settings)


def _read_columns(parquet: pq.ParquetFile) -> pa.Table:
    """The file's table, read column by column, which takes two thirds of the memory of one read."""
    schema, columns = parquet.schema_arrow, []
    for name in schema.names:
        found = parquet.read([name], use_threads=False)
        columns.append(found.column(found.column_names.index(name)))
    return pa.table(columns, names=schema.names, metadata=schema.metadata)


def _read_part(folder: Path, path: Path) -> pa.Table:
    with pq.ParquetFile(path, pre_buffer=False) as parquet:
        part = _read_columns(parquet)
    for name in path.relative_to(folder).parent.parts:
        key, equals, value = map(unquote, name.partition("="))
        if equals and key not in part.column_names:
            cell = pa.scalar(None if value == NO_PARTITION else value, pa.string())
            part = part.append_column(key, pa.repeat(cell, len(part)))
    return part


def _data_columns(part: pa.Table) -> set[str]:
    index = (part.schema.pandas_metadata or {}).get("index_columns", [])
    return {name for name in part.column_names if name not in index}
