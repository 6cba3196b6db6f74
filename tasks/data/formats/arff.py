"""Weka's ARFF, and KEEL's dialect of it.

SciPy's reader is no use here: it refuses KEEL's ranges, string attributes and text beyond ASCII.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.formats.source import Source, build
from threshgrid.tasks.data.table import Cells, Table, blank_out, quote
from threshgrid.tasks.errors import InputError

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
ROLE = re.compile(r"@(input|output)s?\s+(.+)", re.IGNORECASE)
BATCH_ROWS = 10_000
CELL = re.compile(rf"(?:^|\s*,|\s*\t)\s*({QUOTED}|[^,\t]*)")
BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,])(?:{QUOTED})|\d%(?=\s*(?:[,\t%]|$))|[^%])*")  # 5% is a value


def is_arff(source: Source) -> bool:
    first = next((line for _, line in _content(source.head)), "")
    return re.match(r"@(relation|attribute)\s", first, re.IGNORECASE) is not None


def read_arff(source: Source) -> Table:
    """The file's table.

    Nominal attributes are categories. One that KEEL lists as neither input nor output is no feature.
    """
    content = _content(source.lines())
    names: list[str] = []
    nominal, roles = [], {}
    for above, line in content:
        if line.lower().startswith("@data"):
            source.check_text_size(len(names), above)
            break
        if attribute := ATTRIBUTE.match(line):
            names.append(_unquote(attribute[1]))
            nominal.append(attribute[2].startswith("{"))
        elif role := ROLE.match(line):
            roles[role[1].lower()] = _split(role[2])
    else:
        raise InputError(
            f"{source.name} has no @data line. If it is not ARFF, change the ending of its name."
        )
    rows: list[int] = []
    chunks: list[list[Cells]] = [[] for _ in names]
    while batch := dict(islice(content, BATCH_ROWS)):
        cells = [_cells(f"{source.name}, row {row}", line, len(names)) for row, line in batch.items()]
        for column, values in zip(chunks, zip(*cells, strict=True), strict=True):
            column.append(blank_out(pa.array(values, pa.string()), ["<null>"]))
        rows += batch
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    columns = [cells.dictionary_encode() if nominal[i] else cells for i, cells in enumerate(columns)]
    used = {*roles.get("input", ()), *roles.get("output", names[-1:])}
    unused = {i for i, name in enumerate(names) if name not in used and "input" in roles and used <= {*names}}
    return build(source.name, names, columns, np.array(rows, np.int64), source.settings, row_names=unused)


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    stripped = ((number, line.strip(" \t\r\n\x1a")) for number, line in enumerate(lines, 1))
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def _split(line: str) -> list[str]:
    line = BEFORE_COMMENT.findall(line)[0].rstrip() if "%" in line else line
    return [_unquote(cell.strip()) for cell in CELL.findall(line)]


def _cells(place: str, line: str, width: int) -> list[str]:
    if line.startswith("{"):
        raise InputError(f"{place} is in sparse ARFF. Save the data as dense ARFF, CSV or Parquet.")
    cells = _split(line)
    if len(cells) != width:
        raise InputError(
            f"{place} has {len(cells)} cells for {width} attributes: {quote(line)}. Give each attribute one "
            "value, with commas or tabs between them."
        )
    return cells


def _unquote(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if is_quoted else cell
