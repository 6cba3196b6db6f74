"""The files of Stata, SPSS and SAS, through ReadStat."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.formats.frames import series_cells
from threshgrid.tasks.data.formats.source import Source
from threshgrid.tasks.data.formats.values import spell
from threshgrid.tasks.data.table import Cells, Table, is_text

TRANSPORT_RECORD_BYTES = 80
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(source: Source) -> Table:
    """The file's table. The cells hold codes, not their labels. Every kind of missing value is null."""
    _, about = _read(source, metadataonly=True)
    width = about.number_columns
    if about.number_rows is None:  # a transport file does not say, but its rows have one length
        about.number_rows = source.size // max(sum(about.variable_storage_width.values()), 1)
    source.check_size(about.number_rows, width)
    frame, about = _read(source, dates_as_pandas_datetime=True)
    columns = [_whole_if_possible(series_cells(values)) for _, values in frame.items()]
    table = build(source.name, list(frame.columns), columns, np.arange(len(frame)) + 1, source.settings)
    labels = {
        name: _by_code(labelled, table.columns[name])
        for name, labelled in about.variable_value_labels.items()
        if name in table.columns
    }
    return replace(table, value_labels={name: by_code for name, by_code in labels.items() if by_code})


def _read(source: Source, **options: bool) -> tuple[Any, Any]:
    import pyreadstat  # slow to import

    encoding = source.settings.encoding
    read = getattr(pyreadstat, READERS[source.ending])
    try:
        with source.open_seekable() as file:
            if source.ending == ".xpt" and file.seek(0, io.SEEK_END) % TRANSPORT_RECORD_BYTES:
                raise EOFError("it ends within a record")  # ReadStat would give the rows above, and no error
            file.seek(0)
            frame, about = read(file, encoding=None if encoding == "utf-8" else encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise UnicodeError if "encoding" in str(error) else OSError(error) from None
    return frame, about


def _whole_if_possible(cells: Cells) -> Cells:
    """The cells as integers, if all are whole.

    SPSS and SAS store every number as a float, which would spell a long id with an exponent.
    """
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
    return cells


def _by_code(labels: dict[object, str], cells: Cells) -> dict[str, str]:
    """The value labels by their codes as text, without those of Stata's missing values."""
    return {spell(code): label for code, label in labels.items() if isinstance(code, str) == is_text(cells)}
