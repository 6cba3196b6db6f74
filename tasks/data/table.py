"""The cells of a file, not yet interpreted, and where a user would find each row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from threshgrid.tasks.data.settings import FileSettings
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.words import setting

Cells = Any  # a pyarrow ChunkedArray or Array
MISSING = ("", "?", "na", "n/a", "nan", "nat", "null", "#n/a", "<na>", "\\n")
MAX_QUOTE_LENGTH = 60
MAX_MARKER_LENGTH = 200


class BadCells(InputError):
    """Cells of one column that cannot be read. `rows` marks them."""

    def __init__(self, message: str, rows: NDArray[np.bool_] | None = None) -> None:
        super().__init__(message)
        self.rows = rows


def quote(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= MAX_QUOTE_LENGTH else text[:MAX_QUOTE_LENGTH] + "...")


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_dictionary(cells.type))


def holds_words(cells: Cells) -> bool:
    """Whether the values themselves are text, as those of a dictionary need not be."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def matches(text: Cells, pattern: str) -> NDArray[np.bool_]:
    """Which cells the pattern covers from end to end. A missing cell matches nothing."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def blank_out(text: Cells, markers: Sequence[str]) -> Cells:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(markers, pa.string())), None, text)


@dataclass(frozen=True, eq=False)
class Table:
    """A file's columns of cells.

    Columns are text, or typed where the file says so. A dictionary type declares categories.
    """

    source: str
    columns: dict[str, Cells]
    rows: NDArray[np.int64]  # each row's number in its file
    settings: FileSettings
    named: bool = True  # False: the file has no header, and the names are positions
    separator: str | None = None
    notes: tuple[str, ...] = ()
    appended: tuple[int, str] | None = None  # the first row that came from a second file, and that file
    files: tuple[tuple[int, str], ...] = ()  # of a folder: how many rows come before each file, and its name
    row_names: tuple[str, ...] = ()  # columns that the file itself marks as naming its rows
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then by code
    exact: dict[str, Cells] = field(default_factory=dict)  # the numbers that a text column stores as numbers
    stands_for: int = 0  # the rows of a large table, if these are a sample of it
    memo: dict[str, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    def match(self, name: str) -> str | None:
        """The column of that name, in any letter case, if there is just one."""
        if name in self.columns:
            return name
        alike = self._by_folded_name.get(fold_name(name), [])
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str, key: str | None = None) -> str:
        """The column that a user means by `name`, which may be "first" or "last". Any other is refused.

        `key` is the setting that gave the name.
        """
        if (column := self.match(name)) is not None:
            return column
        if fold_name(name) == "first":
            return next(iter(self.columns))
        if fold_name(name) == "last":  # Parquet stores an index after the columns that a user sees
            return max(reversed(self.columns), key=lambda column: column not in self.row_names)
        raise self._no_column(name, key)

    def _no_column(self, name: str, key: str | None = None) -> InputError:
        asked = f" (named in `{key}`)" if key else ""
        read = "".join(f" {note}" for note in self.notes)
        return InputError(f"{self.source} has no column {name!r}{asked}. {suggest(name, self.columns)}{read}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(fold_name(name), []).append(name)
        return names

    def written(self, name: str) -> Cells:
        """A column as the text that the file holds."""
        try:
            return self.columns[name].cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"{self.source}: column {name!r} holds {self.columns[name].type}, which is not text, a "
                f"number or a date. To leave it out, {self.advice('drop', name)}."
            ) from None

    def text(self, name: str, *, keep_na: bool = False) -> Cells:
        """A column as trimmed text, null where missing. With `keep_na`, NA is a value like any other."""
        usual = [marker for marker in MISSING if not (keep_na and marker == "na")]
        return blank_out(pc.utf8_trim_whitespace(self.written(name)), [*usual, *self.markers(name)])

    def distinct(self, name: str) -> tuple["Table", NDArray[np.integer]]:
        """A table of the column's distinct cells, which is quicker to read, and each row's place in it."""
        cells = self.columns[name]
        if not pa.types.is_dictionary(cells.type):
            is_plain = pa.types.is_string(cells.type) or pa.types.is_integer(cells.type)
            cells = (cells if is_plain else self.written(name)).dictionary_encode()
        cells = (
            cells.unify_dictionaries() if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
        ).combine_chunks()
        values = pa.chunked_array([cells.dictionary, pa.nulls(1, cells.dictionary.type)])
        places = cells.indices.cast(pa.int32()).fill_null(len(cells.dictionary))
        few = replace(self, columns={name: values}, rows=np.arange(len(values)), exact={}, appended=None)
        return few, np.asarray(places)

    def markers(self, name: str) -> list[str]:
        """The values that the `missing` setting names in a column: as they are, or by their labels."""
        stated = [str(marker).strip().lower() for marker in self.settings.missing]
        labels = self.value_labels.get(name, {})
        return [*stated, *(code for code, label in labels.items() if label.strip().lower() in stated)]

    def refuse(self, name: str, bad: NDArray[np.bool_], problem: str, remedy: str) -> None:
        """Raise for the first bad cell, if there is one.

        {missing} in `remedy` becomes the setting that makes that cell a gap.
        """
        if not bad.any():
            return
        first, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = self.cell(name, first)
        gaps = setting("missing", [*self.settings.missing, cell])
        remedy = remedy.replace("{missing}", gaps if len(cell) <= MAX_MARKER_LENGTH else "`missing` to it")
        more = f" (and {others:,} more row{'s' * (others > 1)})" if others else ""
        raise BadCells(
            f"{self._place_of(first)}, column {name!r}: "
            f"{quote(cell) if cell else 'an empty cell'} {problem}{more}. {remedy}",
            bad,
        )

    def _place_of(self, index: int) -> str:
        row = self.rows[index]
        if self.appended and index >= self.appended[0]:
            return f"{self.appended[1]}, row {row}"
        before, name = next((file for file in reversed(self.files) if file[0] < row), (0, self.source))
        return f"{name}, row {row - before}"

    def advice(self, key: str, name: str) -> str:
        """A phrase on how to add a column to a setting's list, without undoing or defying another."""
        lists = {
            one: list(getattr(self.settings, one, ()))
            for one in (key, "numeric", "categorical", "dates", "text")
        }
        phrases = [f"set {setting(key, [*lists.pop(key), name])}"]
        for other, names in lists.items():
            if key != "drop" and name in map(self.match, names):
                phrases.append(setting(other, [one for one in names if self.match(one) != name]))
        return " and ".join(phrases)

    def cell(self, name: str, row: int) -> str:
        return str(self.written(name)[row].as_py() or "").strip()

    def emptied(self, name: str, blank: NDArray[np.bool_]) -> "Table":
        """The table with the `blank` cells of one column emptied."""
        column = pc.if_else(blank, None, self.written(name))
        exact = pa.array(np.where(blank, np.nan, self._stored_numbers(name)), from_pandas=True)
        return replace(self, columns=self.columns | {name: column}, exact=self.exact | {name: exact})

    def keep(self, wanted: NDArray[np.bool_]) -> "Table":
        if wanted.all():
            return self
        mask = pa.array(wanted)
        columns = {name: cells.filter(mask) for name, cells in self.columns.items()}
        appended = self.appended and (int(wanted[: self.appended[0]].sum()), self.appended[1])
        exact = {name: cells.filter(mask) for name, cells in self.exact.items()}
        return replace(self, columns=columns, exact=exact, rows=self.rows[wanted], appended=appended)

    def append(self, other: "Table", optional: Collection[str]) -> "Table":
        """The rows of both tables. `other` needs every column but the optional ones."""
        columns, exact = {}, {}
        for name, cells in self.columns.items():
            if (twin := other.match(name)) is None and name not in optional:
                raise other._no_column(name)
            parts = [
                cells,
                other.columns[twin] if twin else pa.chunked_array([pa.nulls(len(other), cells.type)]),
            ]
            if twin and (parts[0].type != parts[1].type or name in self.exact or twin in other.exact):
                parts = [self.written(name), other.written(twin)]
                exact[name] = pa.array(
                    np.r_[self._stored_numbers(name), other._stored_numbers(twin)], from_pandas=True
                )
            columns[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
        rows, notes = np.concatenate([self.rows, other.rows]), self.notes + other.notes
        appended = len(self), other.source
        return replace(self, columns=columns, exact=exact, rows=rows, notes=notes, appended=appended)

    def _stored_numbers(self, name: str) -> NDArray[np.float64]:
        cells: Cells = self.exact.get(name, self.columns[name])
        return (
            np.asarray(cells, np.float64) if pa.types.is_floating(cells.type) else np.full(len(self), np.nan)
        )


def fold_name(name: str) -> str:
    """A column's name without its letter case and spare spaces."""
    return " ".join(normalize("NFC", name).split()).casefold()
