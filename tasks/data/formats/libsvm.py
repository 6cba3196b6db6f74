"""The sparse text of LIBSVM and SVMlight, through scikit-learn."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.formats.source import Source, build
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table, quote
from threshgrid.tasks.errors import InputError

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
LINE = re.compile(rf"{NUMBER}(?:\s+qid:\d+)?(?:\s+\d+:(?:{NUMBER}|(?i:nan)))*")
FEATURE = re.compile(r"feature_(\d+)")


def is_libsvm(source: Source) -> bool:
    lines = list(filter(None, map(_content, source.head)))
    if not lines or 2 * sum(LINE.fullmatch(line) is not None for line in lines) <= len(lines):
        return False
    # A row of zeros is only its label.
    is_expected = bool(source.expected) and all(map(FEATURE.fullmatch, source.expected))
    return LINE.fullmatch(lines[0]) is not None and (is_expected or any(":" in line for line in lines))


def read_libsvm(source: Source) -> Table:
    """The file's rows as a dense table.

    The columns are `label`, `qid` if there is one, and `feature_N` for each index N as it is written.
    """
    source.check_text_size(1 + len(set(re.findall(r"\s(\d+):", " ".join(map(_content, source.head))))))
    lines = {row: text for row, line in enumerate(source.lines(), 1) if (text := _content(line))}
    matrix, labels, queries = _parse(source, lines)
    rows = np.fromiter(lines, np.int64)
    del lines
    columns = {"label": pa.array(labels)} | ({"qid": pa.array(queries)} if len(queries) else {})
    row_names = range(1, len(columns))
    indices = _wanted(source, np.unique(matrix.indices).tolist())
    source.check_size(len(rows), len(indices) + len(columns))
    entries = matrix.tocoo()
    order = np.argsort(entries.col, kind="stable")
    starts, ends = (np.searchsorted(entries.col[order], indices, side) for side in ("left", "right"))
    for index, start, end in zip(indices, starts, ends, strict=True):
        values = np.zeros(len(rows))
        values[entries.row[order[start:end]]] = entries.data[order[start:end]]
        columns[f"feature_{index}"] = pa.array(values, from_pandas=True)
    return build(
        source.name, list(columns), list(columns.values()), rows, source.settings, row_names=row_names
    )


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def _wanted(source: Source, present: list[int]) -> list[int]:
    """The indices to spell out. A sparse file may have far more of them than memory could hold."""
    settings = source.settings
    if expected := [int(found[1]) for name in source.expected if (found := FEATURE.fullmatch(name))]:
        return sorted(set(expected))
    if isinstance(settings, DataSettings) and settings.features is not None:
        named = set(map(int, FEATURE.findall(settings.model_dump_json().lower())))
        return sorted(named.intersection(present)) or present
    return present


def _parse(source: Source, lines: dict[int, str]) -> tuple[Any, Any, Any]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    text = io.BytesIO("\n".join(lines.values()).encode())
    try:
        matrix, labels, queries = load_svmlight_file(text, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        # The library does not say where it stopped, but it reads line by line.
        row = list(lines)[text.getvalue().count(b"\n", 0, text.tell() - 1)]
        raise InputError(
            f"{source.name}, row {row} is not LIBSVM ({str(error).rstrip('.')}): {quote(lines[row])}. Write "
            "one label, then index:value pairs whose indices rise."
        ) from None
    if len(queries) not in (0, len(labels)):
        raise InputError(
            f"{source.name} has a qid in only some of its rows. Give every row a qid, or remove them all."
        )
    return matrix, labels, queries
