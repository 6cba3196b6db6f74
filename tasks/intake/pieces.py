"""A large table's cells in pieces. Its files are read once, and every later step maps the copies."""

import json
import operator
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.formats import files
from threshgrid.tasks.data.formats.paths import fingerprint, parquet_parts
from threshgrid.tasks.data.formats.source import Outline, Span
from threshgrid.tasks.data.parts import read_mapped
from threshgrid.tasks.data.prepare import needed_columns
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.files import await_files, stamp_of, write_table, write_text

PROBED_SPANS = 4
WORKER_BYTES = 2**30
ROW_NUMBERS, EXACT = " rows", " exact "  # no file's column starts with a space
ABOUT = ("source", "named", "separator", "notes", "files", "row_names", "value_labels")

Item = TypeVar("Item")
Result = TypeVar("Result")


class Map(Protocol):
    """Calls a function on each item, on workers if there are any. It raises the first item's error."""

    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]: ...


OpenWorkers = Callable[[], AbstractContextManager[Map]]


def in_turn(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(map(function, items))


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows, in a file or in memory."""

    cells: Path | Table
    size: int
    settings: DataSettings
    columns: tuple[str, ...] = ()  # those of the whole table
    start: int = 0  # how many rows come before it
    rows_before: int = 0  # what its rows' numbers lack of those in their file
    is_test: bool = False  # whether it is of `test_path`

    @property
    def positions(self) -> Any:
        return np.arange(self.start, self.start + self.size)

    def load(self) -> Table:
        table = self.cells if isinstance(self.cells, Table) else _restored(self.cells, self.settings)
        names = {name: table.match(name) for name in self.columns}
        empty = pa.chunked_array([pa.nulls(len(table), pa.string())])
        return replace(
            table,
            columns={name: table.columns[own] if own else empty for name, own in names.items()},
            exact={name: table.exact[own] for name, own in names.items() if own in table.exact},
            rows=table.rows + self.rows_before,
        )


class Stretch(NamedTuple):
    """One task of reading."""

    path: Path
    span: Span
    expected: Sequence[str] = ()  # the columns that a test file needs


class Found(NamedTuple):
    """What a stretch held."""

    pieces: list[tuple[Any, int]]  # each one's cells and size
    columns: list[str]
    last_row: int


@dataclass(frozen=True)
class FileOrigin:
    """A large table in files that can be read in parts."""

    settings: DataSettings
    outline: Outline
    head: Table  # its first rows
    stretches: Sequence[Stretch]
    key: str  # changes when a file does

    @classmethod
    def of(cls, settings: DataSettings) -> "FileOrigin | None":
        """None if the table must be read whole, or may be small."""
        if settings.path is None:
            return None
        key, outline = _key(settings), files.outline_of(settings.path, settings)
        if not outline or (
            outline.rows <= 2 * limits.LARGE_ROWS and 2 * outline.rows * outline.width <= limits.MAX_CELLS
        ):
            return None
        limits.refuse_too_large(settings.path.name, outline.rows, outline.width)
        head = next(iter(files.read_pieces(settings.path, settings, (), span=Span())))
        stretches, needed = (
            [Stretch(settings.path, span) for span in outline.spans],
            needed_columns(head, settings),
        )
        if path := settings.test_path:
            head.append(
                next(iter(files.read_pieces(path, settings, needed, span=Span()))),
                head.columns.keys() - needed,
            )
            tested = files.outline_of(path, settings, needed) or Outline(0, 0)
            stretches += [Stretch(path, span, needed) for span in tested.spans]
            outline = outline._replace(rows=outline.rows + tested.rows)
        return cls(settings, outline, head, stretches, key)

    @property
    def rows(self) -> int:
        return self.outline.rows

    def copy(self, scratch: Path, run: Map) -> tuple[list[Piece], str | None]:
        """All pieces, in files, and the table's hash. What an earlier call copied there is not read again."""
        reads = [partial(_copied_or_refused, self.settings, scratch, self.key, one) for one in self.stretches]
        hashes = partial(
            remembered, scratch / "hash.json", partial(fingerprint, self.stretches[0].path.expanduser())
        )
        file_sha256, *found = run(operator.call, [hashes, *reads])
        _refuse_changes(self.settings, self.key)
        return self._pieces(self.stretches, found), file_sha256

    def probe(self) -> list[Piece]:
        """A few pieces from all over the table, in memory."""
        places = np.unique(np.linspace(0, len(self.stretches) - 1, PROBED_SPANS).round().astype(int))
        stretches = [self.stretches[place] for place in {*places, len(self.outline.spans) - 1}]
        stretches.sort(key=self.stretches.index)
        return self._pieces(stretches, [_end_pieces(self.settings, one) for one in stretches])

    def _pieces(self, stretches: Sequence[Stretch], found: Sequence[Found | None]) -> list[Piece]:
        pieces, start, last_row = [], 0, 0
        own = (
            one.columns for stretch, one in zip(stretches, found, strict=True) if one and not stretch.expected
        )
        columns = tuple(dict.fromkeys(name for names in own for name in names))
        for stretch, one in zip(stretches, found, strict=True):
            # A stretch of text cannot know the number of its first row.
            before = last_row if stretch.span.start and self.head.separator else 0
            if one is None:
                for _ in _tables(
                    self.settings, stretch._replace(span=stretch.span._replace(rows_before=before))
                ):
                    pass  # it fails again, and now with the right number
                raise InputError(f"{stretch.path} could not be read at first. Run the same command again.")
            for cells, size in one.pieces:
                pieces.append(
                    Piece(cells, size, self.settings, columns, start, before, bool(stretch.expected))
                )
                start += size
            last_row = before + one.last_row
        return pieces


@dataclass(frozen=True)
class MemoryOrigin:
    """A large table that had to be read whole."""

    settings: DataSettings
    head: Table  # all of it
    key: str = field(
        default_factory=lambda: secrets.token_hex(8)
    )  # nothing tells whether it is the same again

    @property
    def rows(self) -> int:
        return len(self.head)

    def copy(self, scratch: Path, run: Map) -> tuple[list[Piece], str | None]:
        pieces = self.probe()
        paths = [scratch / f"cells-{piece.start}.arrow" for piece in pieces]
        return [
            replace(piece, cells=_saved(path, piece.load()))
            for piece, path in zip(pieces, paths, strict=True)
        ], None

    def probe(self) -> list[Piece]:
        table, size = self.head, max(files.PART_CELLS // len(self.head.columns), 1)
        first_tested, tested = table.appended or (len(table), "")
        starts = [*range(0, first_tested, size), *range(first_tested, len(table), size)]
        pieces = []
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            cells = replace(
                table,
                columns={name: cells[start:stop] for name, cells in table.columns.items()},
                exact={name: cells[start:stop] for name, cells in table.exact.items()},
                rows=table.rows[start:stop],
                appended=None,
            )
            is_test = start >= first_tested
            cells = replace(cells, source=tested, files=()) if is_test else cells
            pieces.append(Piece(cells, stop - start, self.settings, tuple(table.columns), start, 0, is_test))
        return pieces


Origin = FileOrigin | MemoryOrigin


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    """What `compute` gives, as JSON reads it. It is kept in that file, so that a later try can pass it by."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        write_text(path, text := json.dumps(compute()), private=True)
        return json.loads(text)


def _key(settings: DataSettings) -> str:
    """A hash of the files' sizes and times of change, and of the settings that decide their cells."""
    paths = (path.expanduser() for path in (settings.path, settings.test_path) if path and path.exists())
    stamps = [stamp_of(file) for path in paths for file in (parquet_parts(path) if path.is_dir() else [path])]
    how = settings.model_dump(
        include={"header", "header_row", "separator", "encoding", "decimal", "missing", "label"}
    )
    return digest([(one.path.absolute(), one.size, one.written_at) for one in stamps], how)


def _refuse_changes(settings: DataSettings, key: str) -> None:
    if _key(settings) != key:
        raise InputError(
            f"{' or '.join(str(path) for path in (settings.path, settings.test_path) if path)} changed while "
            "it was being read, so none of it is used. Run the same command again once it stays as it is."
        )


def _tables(settings: DataSettings, stretch: Stretch) -> Iterator[Table]:
    return filter(len, files.read_span(stretch.path, settings, stretch.expected, stretch.span))


def _end_pieces(settings: DataSettings, stretch: Stretch) -> Found:
    """A stretch's first piece and, unless that takes reading the whole file, its last."""
    tables, found = _tables(settings, stretch), list[Table]()
    try:
        found += islice(tables, 1)
        found += deque(tables, 1) if stretch.span.start else ()
    except InputError:
        if not stretch.span.start:  # else only the run can say which row is at fault
            raise
    return Found([(table, len(table)) for table in found], list(found[0].columns) if found else [], 0)


def _copied_or_refused(settings: DataSettings, scratch: Path, key: str, stretch: Stretch) -> Found | None:
    name = f"cells-{digest(stretch)}"

    def copied() -> Found:
        pieces, columns, last_row = [], dict[str, None](), 0
        for place, table in enumerate(_tables(settings, stretch)):
            pieces.append((_saved(scratch / f"{name}-{place}.arrow", table).name, len(table)))
            columns, last_row = columns | dict.fromkeys(table.columns), int(table.rows[-1])
        _refuse_changes(settings, key)
        return Found(pieces, list(columns), last_row)

    try:
        found = Found(*remembered(scratch / f"{name}.json", copied))
    except InputError:
        return None
    return found._replace(pieces=[(scratch / file, size) for file, size in found.pieces])


def _saved(path: Path, table: Table) -> Path:
    columns = table.columns | {EXACT + name: cells for name, cells in table.exact.items()}
    about = json.dumps({name: getattr(table, name) for name in ABOUT})
    write_table(path, pa.table(columns | {ROW_NUMBERS: table.rows}, metadata={"about": about}))
    return path


def _restored(path: Path, settings: DataSettings) -> Table:
    await_files(path.parent, [path.name])  # another node may have written it
    stored = read_mapped(path)
    columns, about = (
        dict(zip(stored.column_names, stored.columns, strict=True)),
        json.loads(stored.schema.metadata[b"about"]),
    )
    about |= {name: tuple(about[name]) for name in ("notes", "files", "row_names")}
    rows = columns.pop(ROW_NUMBERS).to_numpy()
    exact = {name.removeprefix(EXACT): columns.pop(name) for name in list(columns) if name.startswith(EXACT)}
    return Table(columns=columns, rows=rows, settings=settings, exact=exact, **about)
