"""JSON lines, or one JSON list of records.

Arrow's reader is no use here: it refuses a column that mixes numbers with text, and takes text for dates.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from threshgrid.tasks.data.formats.columnar import Typed, spell, typed_cells, typed_table
from threshgrid.tasks.data.formats.source import Outline, Source
from threshgrid.tasks.data.table import Table, fold_name, quote
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import listed

START = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')
BATCH_ROWS = 10_000  # Python's objects take many times the memory of the cells
SHAPE = 'Write one record on each line, such as {"amount": 12.5, "fraud": 0}.'

Record = dict[str, Any]
Parts = dict[str, list[Typed]]  # by key, the cells of each batch


def is_json(source: Source) -> bool:
    return START.match("".join(source.head[:10])) is not None


def read_json(source: Source) -> Iterator[Table]:
    """The file's records as a table, or as pieces of one.

    A key that a record lacks is missing there. A nested record gives columns such as payer.age.
    """
    parts: Parts = {}
    rows: list[int] = []
    records = _records(source)
    while batch := dict(islice(records, BATCH_ROWS)):
        for key in dict.fromkeys(chain(parts, *batch.values())):
            above = parts.setdefault(key, [(pa.nulls(len(rows)), None)])
            above.append(typed_cells([record.get(key) for record in batch.values()]))
        if not rows and not _is_one_value(source):
            source.check_text_size(len(parts))
        rows += batch
        source.check_size(len(rows), len(parts))
        if len(batch) == BATCH_ROWS and len(rows) >= source.piece_rows(len(parts)):
            yield _table(source, parts, rows)
            parts, rows = {key: [(pa.nulls(0), None)] for key in parts}, []
    yield _table(source, parts, rows)


def outline_json(source: Source) -> Outline | None:
    if _is_one_value(source):
        return None
    keys = {key for _, record in islice(_records(source), BATCH_ROWS) for key in record}
    return source.outline_of_lines(len(keys))


def _table(source: Source, parts: Parts, rows: list[int]) -> Table:
    absent = _absent(source, list(parts), len(rows))
    parts = parts | {name: [(pa.nulls(len(rows)), None)] for name in absent}
    table = typed_table(source, list(parts), list(map(_joined, parts.values())), rows)
    if absent and rows:
        note = f"No record in {source.name} has {listed(list(map(repr, absent)))}. That counts as missing."
        return replace(table, notes=(note,))
    return table


def _joined(parts: Sequence[Typed]) -> Typed:
    """What `typed_cells` gives for a whole column, from what it gave for its parts."""
    kinds = {cells.type for cells, _ in parts} - {pa.null()}
    if pa.string() not in kinds:
        kind = pa.float64() if pa.float64() in kinds else pa.int64()
        return pa.chunked_array([cells.cast(kind, safe=False) for cells, _ in parts], kind), None
    text, numbers = [], []
    for cells, exact in parts:
        if cells.type != pa.string():
            cells, exact = pa.array(map(spell, cells.to_pylist()), pa.string()), cells
        text.append(cells)
        numbers.append((pa.nulls(len(cells)) if exact is None else exact).cast(pa.float64(), safe=False))
    exact = pa.chunked_array(numbers)
    return pa.chunked_array(text), exact if exact.null_count < len(exact) else None


def _absent(source: Source, keys: list[str], rows: int) -> list[str]:
    """The expected columns that no record has. There are none if the records are of another kind."""
    present = set(map(fold_name, keys))
    absent = [name for name in source.expected if fold_name(name) not in present]
    return absent if not rows or len(absent) < len(source.expected) else []


def _is_one_value(source: Source) -> bool:
    """Whether the file is a list, or one record over many lines."""
    first = next(filter(None, map(str.strip, source.head)), "")
    return first.startswith("[") or first == "{"


def _records(source: Source) -> Iterator[tuple[int, Record]]:
    """Each record with its line, or with its place in the list."""
    if _is_one_value(source):
        whole = _parse(source, "".join(source.lines()), 1)
        records = enumerate(whole if isinstance(whole, list) else [whole], 1)
        return ((row, _checked(source, row, record)) for row, record in records)
    lines = ((row, line) for row, line in enumerate(source.lines(), 1) if line.strip(" \t\r\n\x1a"))
    return ((row, _checked(source, row, _parse(source, line.rstrip(), row))) for row, line in lines)


def _parse(source: Source, text: str, first_line: int) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source.name}, line {first_line + error.lineno - 1} is not JSON: {error.msg} at "
            f"{quote(text[max(error.pos - 20, 0) :])}. {SHAPE}"
        ) from None


def _checked(source: Source, row: int, record: object) -> Record:
    if not isinstance(record, dict):
        raise InputError(f"{source.name}, row {row} is not a record: {quote(record)}. {SHAPE}")
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record
    if all(isinstance(value, dict | list) for value in record.values()) and "0" in chain(*record.values()):
        raise InputError(f"{source.name} holds columns, not records. {SHAPE}")
    return dict(_flattened(record))


def _flattened(record: Record, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
