"""What every reader is given, and how it makes a table of the columns that it found."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks import words
from threshgrid.tasks.data import limits
from threshgrid.tasks.data.settings import DataSettings, FileSettings
from threshgrid.tasks.data.table import Cells, Table, fold_name
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.words import setting

HEAD_ROWS = 200
MIN_PIECE_ROWS = 1000
BLOCK = 1 << 20
TIGHT_PACKING = 100  # real rows seldom shrink by more
SPAN_CELLS = 16_000_000
MAX_SPANS = 256  # the reader of each looks at the whole file's layout first


class Span(NamedTuple):
    """A stretch of a file that can be read by itself: in bytes for text, and in rows for Parquet."""

    start: int = 0
    stop: int = sys.maxsize
    rows_before: int = 0  # of text, once the earlier spans have been read


class Outline(NamedTuple):
    """What a file's layout tells of its table. The rows of text are an estimate."""

    rows: int
    width: int
    spans: Sequence[Span] = (Span(),)


def span_count(rows: int, width: int) -> int:
    return min(-(-rows * width // SPAN_CELLS), MAX_SPANS) or 1


@dataclass(frozen=True)
class Source:
    """One file to read, with the user's settings and the columns that a model expects of it."""

    name: str  # as messages call it
    stored: Path  # for a pipe, a copy of what came through it
    settings: FileSettings
    expected: Sequence[str] = ()  # the columns that a model needs
    numeric: Collection[str] = ()  # those of them that it needs only as numbers
    piece_cells: int | None = None  # about how many to read at a time, if the reader can; None for all
    span: Span | None = None  # if the table is read in parts

    @cached_property
    def size(self) -> int:
        """How many bytes it holds, unpacked. For a large packed file, that is judged from its start.

        A small one that unpacks to more than the machine can hold is refused.
        """
        packed = self.stored.stat().st_size
        if not self.packing:
            return packed
        room = min(psutil.virtual_memory().total, shutil.disk_usage(tempfile.gettempdir()).free)
        seen = size = 0
        with self.stored.open("rb") as raw, UNPACKERS[self.packing](raw) as file:
            while block := file.read(BLOCK):
                seen += len(block)
                size = seen * packed // raw.tell()
                if size > max(room, TIGHT_PACKING * packed):
                    raise InputError(
                        f"{self.name} unpacks to more than {words.size(room)}, which this machine's memory "
                        "or disk cannot hold. Check that it is the right file, or use a sample of its rows."
                    )
                if raw.tell() > BLOCK:
                    return size
        return seen

    @property
    def is_worth_cutting(self) -> bool:
        return self.piece_cells is not None and self.size > self.piece_cells

    def piece_rows(self, width: int) -> int:
        """How many rows of that width make a piece."""
        return max(self.piece_cells // max(width, 1), MIN_PIECE_ROWS) if self.piece_cells else sys.maxsize

    @property
    def packing(self) -> str | None:
        ending = Path(self.name).suffix.lower()
        return ending if ending in UNPACKERS else None

    @property
    def ending(self) -> str:
        """The ending of the file's name, or of the file that is packed in it."""
        name = Path(self.name).stem if self.packing else self.name
        if self.packing == ".zip":
            with zipfile.ZipFile(self.stored) as archive:
                name = _only_member(archive)
        return Path(name).suffix.lower()

    def open(self) -> IO[bytes]:
        """The unpacked bytes, from their start."""
        file: IO[bytes] = (UNPACKERS[self.packing] if self.packing else pa.input_stream)(self.stored)
        return file

    def open_seekable(self) -> IO[bytes]:
        if not self.packing:
            return self.stored.open("rb")
        with self.open() as file:
            return io.BytesIO(file.read())

    def lines(self) -> Iterator[str]:
        """The text, line by line, with the line ends that it has."""
        with io.TextIOWrapper(self.open(), self.settings.encoding, newline="") as file:
            if first := file.readline():
                yield first.removeprefix("\ufeff")
            yield from file

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the format and the layout are told."""
        lines = list(islice(self.lines(), self.head_rows))
        if zeros := [row for row, line in enumerate(lines, 1) if "\0" in line]:
            if zeros[0] == 1:  # as in UTF-16, or in what is no text at all
                raise UnicodeError
            raise InputError(f"{self.name}, line {zeros[0]} holds a NUL character. Remove it from the file.")
        return lines

    @property
    def head_rows(self) -> int:
        return HEAD_ROWS + (self.settings.header_row or 0)

    def outline_of_lines(self, width: int, above: int = 0) -> Outline:
        sample = self.head[above:] or self.head
        return Outline(self.size * len(sample) // max(sum(map(len, sample)), 1), width)

    def check_size(self, rows: int, width: int) -> None:
        """Refuses a table that is too large to learn from. Readers call this before they load it."""
        limits.refuse_too_many_cells(self.name, rows, self._candidates(width))

    def check_text_size(self, width: int, above: int = 0) -> None:
        """As `check_size`, for a row a line. If the size leaves a doubt, rows are counted up to the limit."""
        if 2 * self.outline_of_lines(width, above).rows * self._candidates(width) <= limits.MAX_CELLS:
            return
        rows, quotes = -above, 0
        with io.TextIOWrapper(self.open(), self.settings.encoding) as file:
            while block := file.read(BLOCK):
                unquoted = " ".join(block.split('"')[quotes % 2 :: 2])
                quotes += block.count('"')
                rows += unquoted.count("\n") - unquoted.count("\n\n")
                self.check_size(rows, width)

    def needs(self, column: str) -> bool:
        """Whether a study or a model may use the column."""
        if isinstance(self.settings, DataSettings):
            return fold_name(column) not in map(fold_name, self.settings.drop)
        return fold_name(column) in map(fold_name, self.expected)

    def _candidates(self, width: int) -> int:
        """How many of the columns count toward the limit: those that may become features."""
        settings = self.settings
        if self.span or not isinstance(settings, DataSettings) or settings.skip_unlabelled:
            return 0  # not a study's whole table, or one whose rows are known only once they are read
        if settings.features is not None:
            return len(set(settings.features) - set(settings.drop))
        roles = {settings.label, settings.weight, settings.group, settings.time, settings.test_column}
        return width - len({*roles, settings.baseline, *settings.drop, *settings.ids} - {None})


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    archive_name = Path(archive.filename or "The archive").name
    if len(names) != 1:
        raise InputError(
            f"{archive_name} holds {len(names)} files. Unpack it, and name the one with the data."
        )
    if archive.getinfo(names[0]).flag_bits & 1:
        raise InputError(f"{archive_name} has a password. Unpack it, and name the file in it.")
    return names[0]


def _open_zip(file: Path | IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        return archive.open(_only_member(archive))


UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _open_zip,
}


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
