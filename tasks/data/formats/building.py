"""From the columns that a reader found to a table."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting


def unnamed(position: int) -> str:
    return f"column_{position + 1}"


def build(
    source: str,
    names: Sequence[str] | None,
    columns: Sequence[Cells],
    rows: NDArray[np.int64],
    settings: FileSettings,
) -> Table:
    """A table without its blank rows, nor the blank columns that spreadsheets leave around it."""
    titles = [" ".join(name.split()) for name in names] if names is not None else [""] * len(columns)
    kept = {
        position: _chunked(cells)
        for position, cells in enumerate(columns)
        if names is None or titles[position] or _filled(cells).any()
    }
    filled = np.zeros(len(rows), dtype=bool)
    for cells in kept.values():
        if not filled.all():
            filled |= _filled(cells)
    if not filled.any():
        raise InputError(f"{source} has no rows of data.")
    titles = [titles[position] or unnamed(position) for position in kept]
    title, count = Counter(titles).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{source} has {count} columns named {title!r}. Rename them, or, if that row is not the header, "
            f"set `header_row` or {setting('header', False)}."
        )
    table = Table(source, dict(zip(titles, kept.values(), strict=True)), rows, settings, names is not None)
    return table.keep(filled)


def _chunked(cells: Cells) -> Cells:
    if pa.types.is_string_view(cells.type) or pa.types.is_large_string(cells.type):
        cells = cells.cast(pa.string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _filled(cells: Cells) -> NDArray[np.bool_]:
    if pa.types.is_string(cells.type):
        return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False))
    return np.asarray(cells.is_valid())
