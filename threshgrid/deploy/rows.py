"""Files with one line for each of the user's rows."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.layout import Protected, Receipts, check_destination, refuse_run_output
from threshgrid.tasks.store.spreadsheet import as_text

SEPARATORS = {".csv": ",", ".tsv": "\t"}
PARQUET = ".parquet"
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


@dataclass(frozen=True)
class RowsDestination:
    """A place that rows may be written to. `rows_destination` makes one."""

    suffix: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_stdout: bool = False  # then all else must go to standard error

    def write(self, rows: pd.DataFrame | Iterable[pd.DataFrame]) -> int:
        """Writes the rows or their pieces, and counts them.

        If a piece fails to come, nothing is written.
        """
        pieces, count = iter([rows] if isinstance(rows, pd.DataFrame) else rows), 0
        first = next(pieces)
        kinds = pa.Schema.from_pandas(first, preserve_index=False)
        schema = pa.schema({one.name: pa.string() if one.type == pa.null() else one.type for one in kinds})
        with self.open() as file, self._writer(file, schema) as write:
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
def _stream(path: Path | None) -> Iterator[IO[bytes]]:
    """What goes to a pipe, a device or, without a path, standard output."""
    with tempfile.TemporaryFile() as held:  # a stream cannot take back what it was sent
        yield held
        held.seek(0)
        with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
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


def rows_destination(path: Path, command: str, protected: Protected, *, force: bool) -> RowsDestination:
    """Where to write the rows: `path`, if it is new, empty, a stream or the untouched output of that command.

    `force` allows any other file that is not protected.
    """
    suffix = path.suffix.lower()
    has_format = suffix in (*SEPARATORS, PARQUET)
    if str(path) in STANDARD_OUTPUT:
        return RowsDestination(".csv", partial(_stream, None), is_stdout=True)
    if path.is_fifo() or path.is_char_device():
        return RowsDestination(suffix if has_format else ".csv", partial(_stream, path))
    if not has_format:
        raise InputError(
            f"The name {path.name} does not say which format to write. End it in .csv, .tsv or .parquet."
        )

    receipts = Receipts(Path(os.path.realpath(path.expanduser())).parent, command)

    def if_not_ours(target: Path) -> Path:
        refuse_run_output(path, target)
        if force:
            return target
        raise InputError(
            f"{path} exists, and {command} did not write it, or it has been changed since. Give --out "
            "another name, or pass --force to replace it."
        )

    target = check_destination(path, protected, lambda _: None)
    if not receipts.may_replace(target):  # it is asked again at the end, as someone may save it meanwhile
        if_not_ours(target)
    return RowsDestination(suffix, partial(receipts.create, target, if_not_ours, private=True))


def with_ids(rows: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """The rows, after the user's id columns. An id that shares a name with one of ours is marked."""
    return pd.concat([ids.rename(columns={name: f"{name} (id)" for name in rows.columns}), rows], axis=1)
