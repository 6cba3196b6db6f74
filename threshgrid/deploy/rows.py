"""Files with one line for each of the user's rows."""

import csv
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.destination import Protected, check_destination, refuse_run_output
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.spreadsheet import as_text

SEPARATORS = {".csv": ",", ".tsv": "\t"}
PARQUET = ".parquet"
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


@dataclass(frozen=True)
class RowsKind:
    """What one command writes. An earlier output is known by these columns, which end its header."""

    command: str
    columns: tuple[str, ...]
    optional: str = "(?!)"  # a pattern for columns that it writes only at times

    def ends(self, header: Sequence[str]) -> bool:
        fixed = [name for name in header if not re.fullmatch(self.optional, name)]
        return tuple(fixed[-len(self.columns) :]) == self.columns


PREDICTIONS = RowsKind("predict", ("row", "score", "decision"), r"probability|gain|reason_\d+")
HELD_OUT = RowsKind("export", ("row", "iteration", "fold", "label", "score", "threshold", "decision"), "gain")


@dataclass(frozen=True)
class RowsDestination:
    """A place that rows may be written to. `rows_destination` makes one."""

    path: Path | None  # None for standard output
    suffix: str
    is_stream: bool = False

    @property
    def is_stdout(self) -> bool:
        """Whether the rows take up standard output, so that all else must go to standard error."""
        return self.path is None

    def write(self, rows: pd.DataFrame | Iterable[pd.DataFrame], sources: Sequence[Path]) -> int:
        """Writes the rows or their pieces, for no more readers than `sources` have, and counts them.

        If a piece fails to come, nothing is written.
        """
        pieces, count = iter([rows] if isinstance(rows, pd.DataFrame) else rows), 0
        first = next(pieces)
        kinds = pa.Schema.from_pandas(first, preserve_index=False)
        schema = pa.schema({one.name: pa.string() if one.type == pa.null() else one.type for one in kinds})
        with self._open(sources) as file, self._writer(file, schema) as write:
            for piece in chain([first], pieces):
                write(piece.reindex(columns=first.columns))
                count += len(piece)
        return count

    @contextmanager
    def _writer(self, file: IO[bytes], schema: pa.Schema) -> Iterator[Callable[[pd.DataFrame], object]]:
        if self.suffix == PARQUET:
            with pq.ParquetWriter(file, schema) as writer:
                yield lambda rows: writer.write(_arrow(rows).cast(schema))
        else:
            separator = SEPARATORS[self.suffix]
            as_text(pd.DataFrame(columns=schema.names)).to_csv(file, sep=separator, index=False)
            yield lambda rows: file.write(_delimited(_arrow(as_text(rows)), separator))

    @contextmanager
    def _open(self, sources: Sequence[Path]) -> Iterator[IO[bytes]]:
        if self.path and not self.is_stream:
            with atomic(self.path, sources) as file:
                yield file
            return
        with tempfile.TemporaryFile() as held:  # a stream cannot take back what it was sent
            yield held
            held.seek(0)
            with self.path.open("wb") if self.path else nullcontext(sys.stdout.buffer) as stream:
                shutil.copyfileobj(held, stream)
                stream.flush()


def _arrow(rows: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)


def _delimited(rows: pa.Table, separator: str) -> bytes:
    """The rows as lines of text, with quotes only if a cell needs them."""

    def written(quoting: str) -> bytes:
        text = io.BytesIO()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        pyarrow.csv.write_csv(rows, text, options)
        return text.getvalue()

    try:
        return written("none")
    except pa.ArrowInvalid:
        return written("needed")


def rows_destination(path: Path, kind: RowsKind, protected: Protected, *, force: bool) -> RowsDestination:
    """Where to write the rows: `path`, if it is new, empty, a stream or an earlier output.

    `force` allows any other file that is not protected.
    """
    suffix = path.suffix.lower()
    has_format = suffix in (*SEPARATORS, PARQUET)
    if str(path) in STANDARD_OUTPUT:
        return RowsDestination(None, ".csv", is_stream=True)
    if path.is_fifo() or path.is_char_device():
        return RowsDestination(path, suffix if has_format else ".csv", is_stream=True)
    if not has_format:
        raise InputError(
            f"The name {path.name} does not say which format to write. End it in .csv, .tsv or .parquet."
        )

    def objection(target: Path) -> str | None:
        if kind.ends(_header(target, suffix)):
            return None
        refuse_run_output(path, target)
        remedy = "Give --out another name, or pass --force to replace it."
        return None if force else f"exists, and is not an earlier output of {kind.command}. {remedy}"

    return RowsDestination(check_destination(path, protected, objection), suffix)


def with_ids(rows: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """The rows, after the user's id columns. An id that shares a name with one of ours is marked."""
    return pd.concat([ids.rename(columns={name: f"{name} (id)" for name in rows.columns}), rows], axis=1)


def _header(path: Path, suffix: str) -> list[str]:
    """The file's column names, or none if it is not of that format."""
    try:
        if suffix == PARQUET:
            return list(pq.read_schema(path).names)
        with path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file, delimiter=SEPARATORS[suffix]), [])
    except (OSError, ValueError, csv.Error, pa.ArrowException):
        return []
