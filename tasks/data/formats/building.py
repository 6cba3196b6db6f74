"""From the columns that a reader found to a table."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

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
    *,
    row_names: Collection[int] = (),
    exact: Mapping[int, Cells] | None = None,
) -> Table:
    """A table without its blank rows, nor the blank columns that spreadsheets leave around it.

    `row_names` and `exact` go by position. Columns without a name before the first named one name rows too.
    """
    given = [" ".join(name.split()) for name in names] if names is not None else [""] * len(columns)
    kept = {
        position: cells
        for position, cells in enumerate(map(_plain, columns))
        if names is None or given[position] or _filled(cells).any()
    }
    if not kept:
        raise InputError(f"{source} has no rows of data.")
    filled = np.zeros(len(rows), dtype=bool)
    for cells in kept.values():
        if not filled.all():
            filled |= _filled(cells)
    titles = {position: given[position] or unnamed(position) for position in kept}
    title, count = Counter(titles.values()).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{source} has {count} columns named {title!r}. Rename them. If that row is not the header, "
            f"set `header_row` or {setting('header', False)}."
        )
    first_named = next((position for position in kept if given[position]), 0)
    table = Table(
        source,
        {titles[position]: cells for position, cells in kept.items()},
        rows,
        settings,
        named=names is not None,
        row_names=tuple(titles[i] for i in kept if i < first_named or i in row_names),
        exact={titles[i]: _plain(numbers) for i, numbers in (exact or {}).items() if i in kept},
    )
    return table.keep(filled)


def _plain(cells: Cells) -> Cells:
    """The cells in chunks, with text in the one type that all of Arrow's functions take."""
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    if pa.types.is_dictionary(cells.type) and _is_other_text(cells.type.value_type):
        chunks = [
            pa.DictionaryArray.from_arrays(
                chunk.indices.cast(pa.int32()), chunk.dictionary.cast(pa.string()), ordered=cells.type.ordered
            )
            for chunk in cells.chunks
        ]
        return pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string(), cells.type.ordered))
    return cells.cast(pa.string()) if _is_other_text(cells.type) else cells


def _is_other_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_large_string(kind))


def _filled(cells: Cells) -> NDArray[np.bool_]:
    if pa.types.is_string(cells.type):
        return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False), dtype=bool)
    return np.asarray(cells.is_valid(), dtype=bool)
