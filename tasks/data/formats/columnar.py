"""Parquet and Feather."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise, starmap
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from threshgrid.tasks.data.formats.frames import arrow_table
from threshgrid.tasks.data.formats.paths import parquet_parts
from threshgrid.tasks.data.formats.source import Outline, Source, Span, span_count
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError

BATCH_ROWS = 1 << 20
BUFFER_BYTES = 1 << 16  # for each column; without a buffer, Arrow holds a whole group of rows
FEATHER_MAGIC = b"ARROW1"
INT96_UNIT = "us"  # in nanoseconds, Spark's 9999-12-31 wraps round to 1816


def read_parquet(source: Source) -> Iterator[Table]:
    with source.open_seekable() as file:
        parquet = _open(file)
        source.check_size(parquet.metadata.num_rows, len(parquet.schema_arrow))
        yield from _pieces(source, _empty(parquet.schema_arrow), _decoded(source, parquet))


def outline_parquet(source: Source) -> Outline | None:
    """The size of a file or a folder, with spans of whole row groups. A packed file must be read whole."""
    if source.packing:
        return None
    paths = parquet_parts(source.stored) if source.stored.is_dir() else [source.stored]
    footers = list(map(pq.read_metadata, paths))
    starts = np.cumsum([0, *(rows for footer in footers for rows in _group_sizes(footer))])
    rows, width = int(starts[-1]), footers[0].num_columns
    edges = np.unique(starts[starts.searchsorted(np.linspace(0, rows, span_count(rows, width) + 1))])
    return Outline(rows, width, list(starmap(Span, pairwise(edges.tolist()))))


def read_parquet_folder(source: Source) -> Iterator[Table]:
    """The rows of all parts. A folder such as year=2024 gives its parts a column."""
    import pyarrow.dataset as ds  # only folders need it

    paths = parquet_parts(folder := source.stored)
    places = [path.relative_to(folder) for path in paths]
    keys = [unquote(name.split("=")[0]) for place in places for name in place.parent.parts if "=" in name]
    # Left to itself, Arrow would take the postcode 01234 for the number 1234.
    as_text = ds.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    form = ds.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
    whole = ds.dataset(paths, as_text.schema, form, partitioning=as_text, partition_base_dir=str(folder))
    parts = list(whole.get_fragments())

    def with_partitions(rows: pa.Table, part: ds.Fragment) -> pa.Table:
        values = ds.get_partition_keys(part.partition_expression)
        for key in whole.schema.names:
            if key in values and key not in rows.column_names:
                rows = rows.append_column(key, pa.repeat(pa.scalar(values[key], pa.string()), len(rows)))
        return rows

    starts, span = [0, *accumulate(part.metadata.num_rows for part in parts)], source.span or Span()
    source.check_size(starts[-1], len(parts[0].physical_schema))
    heads = [with_partitions(_empty(part.physical_schema), part) for part in parts]
    for place, head in zip(places, heads, strict=True):
        if odd := _data_columns(head) ^ _data_columns(heads[0]):
            raise InputError(
                f"{source.name} is not one table: of {places[0]} and {place}, only one has the column "
                f"{min(odd)!r}. Name one file, or move what does not belong out of the folder."
            )
    # pandas stores no index for a part whose rows count up evenly. Another part's must still be known as one.
    described = max(heads, key=lambda head: head.num_columns).schema.metadata
    head = pa.concat_tables(heads, promote_options="permissive").replace_schema_metadata(described)
    rows = (
        with_partitions(some, part)
        for part, (start, stop) in zip(parts, pairwise(starts), strict=True)
        if start < span.stop and stop > span.start
        for some in _decoded(source, _open(part.path), start)
    )
    files = tuple(
        (start, f"{source.name}/{place.as_posix()}") for start, place in zip(starts, places, strict=False)
    )
    return (replace(piece, files=files) for piece in _pieces(source, head, rows))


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
        yield from _pieces(source, _empty(reader.schema), parts)


def outline_feather(source: Source) -> Outline | None:
    if source.packing:
        return None
    sizes = [(len(piece), len(piece.columns)) for piece in read_feather(source)]
    return Outline(sum(rows for rows, _ in sizes), sizes[0][1])


def _batches(reader: Any) -> Iterable[pa.RecordBatch]:
    is_stream = isinstance(reader, pa.RecordBatchReader)
    return iter(reader) if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def _pieces(source: Source, head: pa.Table, parts: Iterable[pa.Table]) -> Iterator[Table]:
    """The parts, joined into pieces with the columns of the empty table `head`."""
    held, first_row, rows = [head], 1 + (source.span or Span()).start, 0

    def joined() -> Table:
        piece = pa.concat_tables(held, promote_options="permissive")
        return arrow_table(source.name, piece, source.settings, first_row)

    for part in parts:
        if rows >= source.piece_rows(head.num_columns):
            yield joined()
            held, first_row, rows = [head], first_row + rows, 0
        held.append(part)
        rows += len(part)
    yield joined()


def _empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def _open(file: object) -> pq.ParquetFile:
    return pq.ParquetFile(
        file, pre_buffer=False, buffer_size=BUFFER_BYTES, coerce_int96_timestamp_unit=INT96_UNIT
    )


def _group_sizes(footer: pq.FileMetaData) -> list[int]:
    return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]


def _decoded(source: Source, parquet: pq.ParquetFile, rows_before: int = 0) -> Iterator[pa.Table]:
    """A file's rows, as they are asked for. A data set's scanner would read ahead until it held them all."""
    size, span = min(source.piece_rows(len(parquet.schema_arrow)), BATCH_ROWS), source.span or Span()
    starts = list(accumulate(_group_sizes(parquet.metadata), initial=rows_before))[:-1]
    groups = [group for group, start in enumerate(starts) if span.start <= start < span.stop]
    batches = parquet.iter_batches(size, groups, use_threads=False) if groups else ()
    return (pa.Table.from_batches([batch]) for batch in batches)


def _data_columns(part: pa.Table) -> set[str]:
    index = (part.schema.pandas_metadata or {}).get("index_columns", [])
    return {name for name in part.column_names if name not in index}
