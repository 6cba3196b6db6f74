"""From a file of any supported format to a table."""

import csv
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from threshgrid.tasks.data.formats import arff, columnar, jsonlines, libsvm, statistical
from threshgrid.tasks.data.formats.columnar import frame_table as frame_table
from threshgrid.tasks.data.formats.delimited import outline_delimited, read_delimited
from threshgrid.tasks.data.formats.paths import PARQUET, is_pipe
from threshgrid.tasks.data.formats.source import Outline, Source, Span
from threshgrid.tasks.data.formats.workbook import read_workbook
from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.errors import InputError, suggest

PIECE_CELLS = 1_000_000
PART_CELLS = 8_000_000  # of a large table


@dataclass(frozen=True)
class Format:
    """A kind of file: its reader, and how it is told from others."""

    read: Callable[[Source], Table | Iterator[Table]]  # some can give a table in pieces
    endings: tuple[str, ...]
    recognise: Callable[[Source], bool] | None = None  # for text that is published under any ending
    outline: Callable[[Source], Outline | None] = lambda _: None  # None if it must be read whole


FORMATS = (
    Format(columnar.read_parquet, PARQUET, outline=columnar.outline_parquet),
    Format(
        columnar.read_feather, (".feather", ".arrow", ".arrows", ".ipc"), outline=columnar.outline_feather
    ),
    Format(read_workbook, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    Format(statistical.read_statistical, tuple(statistical.READERS)),
    Format(arff.read_arff, (".arff",), arff.is_arff),
    Format(jsonlines.read_json, (".jsonl", ".ndjson", ".json"), jsonlines.is_json, jsonlines.outline_json),
    Format(libsvm.read_libsvm, (".svm", ".libsvm", ".svmlight"), libsvm.is_libsvm),
    Format(read_delimited, (), lambda source: True, outline_delimited),
)
FOLDER = Format(columnar.read_parquet_folder, (), outline=columnar.outline_parquet)
STANDARD_INPUT = ("-", "/dev/stdin")
UNSUPPORTED = (".numbers", ".pkl", ".pickle", ".rds", ".rdata", ".mat", ".npy", ".npz", ".h5", ".tar", ".7z")
DAMAGE = (OSError, EOFError, csv.Error, lzma.LZMAError, pa.ArrowException, zipfile.BadZipFile, zlib.error)
ENCODINGS = (
    "Save the file as UTF-8, or name the encoding that it was written in: a wrong one may give nonsense and "
    'no error. On Windows it goes by the language, as in `encoding = "gbk"` for simplified Chinese, '
    '`encoding = "cp932"` for Japanese, `encoding = "cp1251"` for Cyrillic, or `encoding = "cp1252"` for '
    'Western European. Excel\'s Unicode text needs `encoding = "utf-16"`.'
)
NO_MEMORY = re.compile(
    "allocate memory|allocation error|bad_alloc|out of memory|launch worker", re.IGNORECASE
)


def read_table(path: Path, settings: FileSettings, expected: Sequence[str] = ()) -> Table:
    """Read a file, a folder of Parquet parts, or a pipe, which is `-` for the standard input.

    `expected` names the columns that a model needs. They settle what a few rows cannot: the header and the
    separator of text, and the columns that LIBSVM and JSON leave out. A header alone gives an empty table.
    """
    (table,) = _read_or_refuse(path, settings, expected)
    return table


def read_pieces(
    path: Path,
    settings: FileSettings,
    expected: Sequence[str],
    numeric: Collection[str] = (),
    span: Span | None = None,
) -> Iterator[Table]:
    """The rows of `read_table` as one table or more, of bounded size where the format allows it.

    The text of the `numeric` columns is not needed, which makes a large file quicker to read.
    """
    return _read_or_refuse(path, settings, expected, numeric=numeric, piece_cells=PIECE_CELLS, span=span)


def outline_of(path: Path, settings: FileSettings, expected: Sequence[str] = ()) -> Outline | None:
    """The table's size and spans, or None if it must be read whole."""
    with _source(path, settings, expected, piece_cells=PIECE_CELLS, span=Span()) as source:
        return _format_of(source).outline(source)


def read_span(path: Path, settings: FileSettings, expected: Sequence[str], span: Span) -> Iterator[Table]:
    """The rows of one of the outline's spans, as one table or more."""
    return _read_or_refuse(path, settings, expected, piece_cells=PART_CELLS, span=span)


def _read_or_refuse(
    path: Path, settings: FileSettings, expected: Sequence[str], **how: Any
) -> Iterator[Table]:
    with _source(path, settings, expected, **how) as source:
        found = _format_of(source).read(source)
        yield from [found] if isinstance(found, Table) else found


@contextmanager
def _source(path: Path, settings: FileSettings, expected: Sequence[str], **how: Any) -> Iterator[Source]:
    """The file to read. What goes wrong with it in the block is told in the user's terms."""
    path = path.expanduser()
    try:
        "".encode(settings.encoding)
    except LookupError:
        raise InputError(f"There is no `encoding` named {settings.encoding!r}. {ENCODINGS}") from None
    name = "The standard input" if str(path) in STANDARD_INPUT else path.name
    try:
        with _on_disk(path) as stored:
            yield Source(name, stored, settings, expected, **how)
    except UnicodeError:
        raise InputError(f"{name} is not {settings.encoding} text. {ENCODINGS}") from None
    except PermissionError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}. Check its permissions.") from None
    except DAMAGE as error:
        # Libraries report a lack of memory under their own kinds of error.
        if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
            raise MemoryError(f"{name} does not fit in memory.") from None
        raise InputError(
            f"{name} cannot be read: {str(error).strip().rstrip('.')}. Check that it is complete, and that "
            "the ending of its name matches its format."
        ) from None


@contextmanager
def _on_disk(path: Path) -> Iterator[Path]:
    """The path itself or, since a pipe's bytes come only once, that of a copy."""
    is_stdin = str(path) in STANDARD_INPUT
    if not (is_stdin or is_pipe(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "rows")
        with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


def _format_of(source: Source) -> Format:
    if not (path := source.stored).exists():
        siblings = [file.name for file in path.parent.glob("*") if file.name[0] != "."]
        hint = f" {suggest(path.name, siblings)}" if siblings else ""
        raise InputError(f"There is no file {str(path)!r}.{hint}")
    if path.is_dir():
        return FOLDER
    if source.size == 0:
        raise InputError(f"{source.name} is empty.")
    ending = source.ending
    if ending in UNSUPPORTED:
        raise InputError(f"{source.name}: {ending} files cannot be read. Save it as CSV, Parquet or .xlsx.")
    named = next((form for form in FORMATS if ending in form.endings), None)
    return named or next(form for form in FORMATS if form.recognise and form.recognise(source))
