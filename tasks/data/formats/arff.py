"""Weka's ARFF. SciPy's reader is no use here: it refuses string attributes and text beyond ASCII."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Table, quote
from threshgrid.tasks.errors import InputError

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
CELL = re.compile(rf"(?:^|,)\s*({QUOTED}|[^,]*)")


def read_arff(source: str, lines: Iterable[str], settings: FileSettings) -> Table:
    stripped = ((number, line.strip("\ufeff \t\r\n")) for number, line in enumerate(lines, 1))
    content = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    names, nominal = [], []
    for _, line in content:
        if line.lower().startswith("@data"):
            break
        if attribute := ATTRIBUTE.match(line):
            names.append(_unquote(attribute[1]))
            nominal.append(attribute[2].startswith("{"))
    rows = {number: _cells(f"{source}, row {number}", line, len(names)) for number, line in content}
    columns = [pa.array([row[i] for row in rows.values()], pa.string()) for i in range(len(names))]
    columns = [cells.dictionary_encode() if nominal[i] else cells for i, cells in enumerate(columns)]
    return build(source, names, columns, np.array(list(rows), dtype=np.int64), settings)


def _cells(place: str, line: str, width: int) -> list[str]:
    if line.startswith("{"):
        raise InputError(f"{place} is in sparse ARFF. Save the data as dense ARFF, CSV or Parquet.")
    cells = [_unquote(cell.strip()) for cell in CELL.findall(line)]
    if len(cells) != width:
        raise InputError(f"{place} has {len(cells)} cells for {width} attributes: {quote(line)}. Mend it.")
    return cells


def _unquote(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if is_quoted else cell
