"""From a file of any supported format, or a DataFrame, to a table."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from threshgrid.tasks.data.formats.arff import read_arff
from threshgrid.tasks.data.formats.building import build
from threshgrid.tasks.data.formats.delimited import read_delimited
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Cells, Table
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import setting

UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".feather", ".tar", ".7z")
DAMAGE = (EOFError, ParseError, csv.Error, lzma.LZMAError, pa.ArrowException, zipfile.BadZipFile, zlib.error)


def read_table(path: Path, settings: FileSettings) -> Table:
    """Read a file by the ending of its name. Any ending that is not known means delimited text."""
    path = path.expanduser()
    if not path.is_file():
        siblings = [file.name for file in path.parent.glob("*") if file.is_file() and file.name[0] != "."]
        hint = f" {suggest(path.name, siblings)}" if siblings and not path.exists() else ""
        raise InputError(f"There is no file {str(path)!r}.{hint}")
    if path.stat().st_size == 0:
        raise InputError(f"{path.name} is empty.")
    try:
        "".encode(settings.encoding)
    except LookupError:
        raise InputError(f'There is no `encoding` named {settings.encoding!r}. Try "cp1252".') from None
    try:
        return _read(path, settings)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {settings.encoding} text. Save it as UTF-8, or name its encoding: "
            f"{setting('encoding', 'cp1252')} for CSV from Excel on Windows, "
            f"{setting('encoding', 'utf-16')} for its Unicode text."
        ) from None
    except (OSError, *DAMAGE) as error:
        raise InputError(
            f"{path.name} cannot be read: {error}. Check that it is complete, and that the ending of its "
            "name matches its format."
        ) from None


def frame_table(frame: pd.DataFrame, settings: FileSettings) -> Table:
    """A DataFrame's columns, without its index. Messages count its rows from 0, as `iloc` does."""
    columns = [_cells(values) for _, values in frame.items()]
    return build("The DataFrame", list(map(str, frame.columns)), columns, np.arange(len(frame)), settings)


def _read(path: Path, settings: FileSettings) -> Table:
    ending = path.suffix.lower()
    open_bytes = partial(UNPACKERS.get(ending, _open_plain), path)
    if ending in UNPACKERS:
        ending = Path(_member(path) if ending == ".zip" else path.stem).suffix.lower()
    if ending in UNSUPPORTED:
        raise InputError(f"{path.name}: {ending} files cannot be read. Save it as CSV, Parquet or .xlsx.")
    if ending not in (".parquet", ".pq", ".xlsx", ".xlsm", ".arff"):
        return read_delimited(path.name, open_bytes, settings)
    with open_bytes() as file:
        if ending == ".arff":
            return read_arff(path.name, io.TextIOWrapper(file, settings.encoding), settings)
        if ending in (".xlsx", ".xlsm"):
            from threshgrid.tasks.data.formats.workbook import read_workbook  # openpyxl is slow to import

            return read_workbook(path.name, file, settings)
        cells = pyarrow.parquet.ParquetFile(file).read()
    return build(path.name, cells.column_names, cells.columns, np.arange(len(cells)) + 1, settings)


def _cells(values: "pd.Series[float]") -> Cells:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed objects are judged as a file's text is
        return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _member(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"{path.name} holds {len(names)} files. Unpack it, and name the one with the data.")
    return names[0]


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(_member(path))


_open_plain = partial(pa.input_stream, compression="detect")
UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _open_zip,
}
