"""Files with one line for each of the user's rows."""

import csv
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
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


PREDICTIONS = RowsKind("predict", ("row", "score", "decision"), r"probability|reason_\d+")
HELD_OUT = RowsKind("export", ("row", "iteration", "fold", "label", "score", "threshold", "decision"))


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

    def write(self, rows: pd.DataFrame, sources: Sequence[Path]) -> None:
        """Writes the rows, for no more readers than `sources` have."""
        with self._open(sources) as file:
            if self.suffix == PARQUET:
                file.write(rows.to_parquet(index=False))
            else:
                as_text(rows).to_csv(file, sep=SEPARATORS[self.suffix], index=False)
            file.flush()

    def _open(self, sources: Sequence[Path]) -> AbstractContextManager[BinaryIO]:
        if self.path is None:
            return nullcontext(sys.stdout.buffer)
        return self.path.open("wb") if self.is_stream else atomic(self.path, sources)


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
            f"Cannot tell which format {path.name} should have. End it in .csv, .tsv or .parquet."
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
