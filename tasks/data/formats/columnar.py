"""Tables whose columns have types: frames in memory, and Parquet and Feather files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from itertools import accumulate, pairwise, starmap
from types import NoneType
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from threshgrid.tasks.data.formats.paths import parquet_parts
from threshgrid.tasks.data.formats.source import Outline, Source, Span, build, span_count
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError

SOURCE = "The DataFrame"
PANDAS_TYPES = ("pandas.period", "pandas.interval")

MAX_WHOLE = 1e16  # from here on, a float no longer holds every digit

BATCH_ROWS = 1 << 20
BUFFER_BYTES = 1 << 16  # for each column; without a buffer, Arrow holds a whole group of rows
FEATHER_MAGIC = b"ARROW1"
INT96_UNIT = "us"  # in nanoseconds, Spark's 9999-12-31 wraps round to 1816

Typed = tuple[Cells, Cells | None]  # a column, and the numbers among its text

# pandas teaches Arrow these types on their first use. Until then, a stored period reads as a plain number.
pa.array(pd.period_range("2000-01-01", periods=0))


def frame_table(frame: object, settings: FileSettings) -> Table:
    """The columns of a pandas frame, or of anything that offers itself as an Arrow table.

    Messages count the rows from 0, as `iloc` does.
    """
    if isinstance(frame, pd.DataFrame):
        named = [*((str(name), values) for name, values in frame.items()), *_telling_levels(frame)]
        names, columns = [name for name, _ in named], [series_cells(values) for _, values in named]
        levels = range(frame.shape[1], len(named))
        return build(SOURCE, names, columns, np.arange(len(frame)), settings, row_names=levels)
    if not (hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema")):
        raise InputError(
            f"The data is a {type(frame).__name__}. Give a pandas or polars DataFrame, an Arrow table, or "
            "the path of a file."
        )
    # Through the stream, polars hands over string views, which pyarrow 17 cannot cast.
    stored = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
    return arrow_table(SOURCE, pa.table(stored), settings, first_row=0)


def arrow_table(source: str, stored: pa.Table, settings: FileSettings, first_row: int = 1) -> Table:
    """An Arrow table's columns. An index that pandas stored among them names the rows."""
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    row_names = {position for position, name in enumerate(stored.column_names) if name in index}
    columns = list(map(_without_pandas_types, stored.columns))
    rows = np.arange(len(stored)) + first_row
    return build(source, stored.column_names, columns, rows, settings, row_names=row_names)


def series_cells(values: "pd.Series[Any]") -> Cells:
    """A pandas column as cells.

    A period becomes its first moment, and an interval a category spelled as `to_csv` spells it.
    """
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.IntervalDtype):
        values = values.astype("category")
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(
        values.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        values = values.cat.rename_categories(str)
    try:
        return pa.array(values, from_pandas=True)
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError, TypeError):  # mixed objects are judged as a file's text is
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _telling_levels(frame: pd.DataFrame) -> "Iterator[tuple[str, pd.Series[Any]]]":
    """The levels of the index that may decide the split: dates, and named values that repeat."""
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        is_dates = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
        name = "index" if level.name is None else str(level.name)
        if (is_dates or (level.name is not None and level.has_duplicates)) and name not in frame:
            yield name, pd.Series(level)


def _without_pandas_types(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type) and _is_from_pandas(cells.type.value_type):
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices, list(map(str, chunk.dictionary.to_pandas())))
            for chunk in cells.chunks
        ]
        return pa.chunked_array(chunks, pa.dictionary(cells.type.index_type, pa.string()))
    return series_cells(cells.to_pandas()) if _is_from_pandas(cells.type) else cells


def _is_from_pandas(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) in PANDAS_TYPES


def spell(value: object) -> str:
    """A stored value as text: a whole number without its .0, and a date in ISO 8601."""
    if type(value) is float and value.is_integer() and abs(value) < MAX_WHOLE:
        return str(int(value))
    if type(value) is date:
        return f"{value} 00:00:00"
    if type(value) is timedelta:  # with its days, so that a short one is no time of day
        return str(pd.Timedelta(value))
    return "" if value is None else str(getattr(value, "value", value))  # an error cell's value is its text


def typed_cells(values: Sequence[object]) -> Typed:
    """Numbers if all values are, and else text. Text comes with the numbers among it, if it has any."""
    kinds = set(map(type, values)) - {NoneType}
    if bool in kinds and kinds & {int, float}:
        return typed_cells([int(value) if type(value) is bool else value for value in values])
    if kinds <= {int, float}:
        with suppress(OverflowError, pa.ArrowInvalid):  # a long id keeps its digits as text
            return pa.array(values, from_pandas=True), None
    text = pa.array(values if kinds == {str} else map(spell, values), pa.string())
    if not kinds & {int, float}:
        return text, None
    numbers = [float(str(value)) if type(value) in (int, float) else None for value in values]
    return text, pa.array(numbers, pa.float64(), from_pandas=True)


def typed_table(
    source: Source, names: Sequence[str] | None, columns: Sequence[Typed], rows: Sequence[int]
) -> Table:
    """The table of columns that `typed_cells` gave."""
    exact = {position: numbers for position, (_, numbers) in enumerate(columns) if numbers is not None}
    cells = [cells for cells, _ in columns]
    return build(source.name, names, cells, np.asarray(rows, np.int64), source.settings, exact=exact)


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
