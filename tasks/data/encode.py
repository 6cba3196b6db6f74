"""New rows, read as the training file was: a table of them, or one record of plain Python values.

A cell's value never depends on the other rows. They can only settle a cell that would be refused on its own.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property, partial
from math import isnan
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from threshgrid.tasks.data import dates
from threshgrid.tasks.data.categories import (
    NO,
    UNSEEN,
    YES,
    KnownLevels,
    entity_key,
    fold,
    known_levels,
    read_categories,
)
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.labels import label_of
from threshgrid.tasks.data.numbers import (
    MAX_FEATURE,
    WHICH_MARK,
    affixes,
    as_seconds,
    bare,
    checked,
    evident_mark,
    numeric_markers,
    parse_numbers,
    plain_numbers,
    read_numbers,
    refuse_huge,
    text_to_parse,
    typed_numbers,
)
from threshgrid.tasks.data.schema import DAY, Column, History, Schema, Sizes, Timeline
from threshgrid.tasks.data.settings import Mark
from threshgrid.tasks.data.table import MISSING, BadCells, Cells, Table, matches
from threshgrid.tasks.data.text import text_scores, unpacked
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.threshold.daily import CASES, DAYS

Values = TypeVar("Values")

REMEDY = (
    "The model learned from numbers in this column. Correct the cell. If it stands for a missing value, "
    "set {missing}."
)
VOTE: dict[Mark | None, int] = {".": 1, ",": -1, None: 0}
CLOCK_END = r"(?:\d:\d\d|T\d{4,6})(?:[.,]\d+)?(?i: ?[ap]m)? ?"
# How a zone follows a clock, and what makes it UTC.
ZONES = {
    r"(UTC|GMT)?[-+]\d\d?(?::?\d\d)?([\s\[]|$)": r"\1\2+0000\3",
    r"(?:[A-Z]{3,5}|[A-Z]\w+/[\w/-]+)(\s|$)": r"\1UTC\2",
}
MAX_UNITLESS = 2  # times the greatest number in training, or as far below the least duration


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table of new rows, with its columns matched to those of training."""

    schema: Schema
    table: Table
    remedy: str | None = ""  # for any fault. If None, a message names the option that lets the fault pass
    gaps: dict[str, Flags] = field(default_factory=dict, init=False)  # of each column that has been read

    @classmethod
    def of(cls, schema: Schema, table: Table) -> "NewRows":
        missing = (*schema.markers, *table.settings.missing)
        table = replace(table, settings=table.settings.model_copy(update={"missing": missing}))
        table = table if table.named or not schema.positions else _named_by_place(schema, table)
        return cls(schema, table, remedy=None)

    @cached_property
    def names(self) -> dict[str, str]:
        """The table's name for each feature column and id that it has. One column never serves for two."""
        timeline = self.schema.timeline
        wanted = {*self.schema.ids, *self.schema.sources, *([timeline.column.name] if timeline else [])}
        others = wanted | {self.schema.label, *(name for name, _ in self.schema.left_out)}
        found = {name: self.table.match(name) for name in wanted}
        return {name: own for name, own in found.items() if own == name or (own and own not in others)}

    def ids(self) -> pd.DataFrame:
        """Those of training's id columns that the table has, as written."""
        present = [name for name in self.schema.ids if name in self.names]
        texts = {name: self.table.written(self.names[name]).to_pandas() for name in present}
        return pd.DataFrame(texts, index=pd.RangeIndex(len(self.table)))

    def encode(self, allowed: Collection[str] = (), *, skip_bad_rows: bool = False) -> tuple[Floats, Flags]:
        """The feature matrix, and the rows with a cell that cannot be read, if those are to be skipped.

        The matrix has NaN for a gap, and -1 for a category that training never saw. The `allowed` columns may
        be absent, and are then all gaps. So are the features of history, which one table cannot give.
        """
        self._refuse_absent(self.schema.sources, allowed)
        matrix = np.full((len(self.table), len(self.schema.features)), np.nan, order="F")
        bad = np.zeros(len(self.table), dtype=bool)
        read = partial(self._column, bad=bad if skip_bad_rows else None)
        for column, places in places_of(self.schema):
            matrix[:, places] = np.transpose(features_of(column, read))
        return matrix, bad

    def log(self, label: str | None, allowed: Collection[str] = (), bad: Flags | None = None) -> Floats:
        """The rows as a log, with the labels of the column `label` if the history has a use for them.

        Rows with a cell that cannot be read are marked in `bad` or, if that is None, refused.
        """
        history = self.schema.history
        assert history
        self._refuse_absent([column.name for column in history.columns], allowed)
        labels = np.full(len(self.table), np.nan)
        if label and history.uses_labels:
            labels = self._read(label, lambda table: replace(self, table=table).labels(label), bad)
        ids = self.names.get(history.row_id or "")
        rows = row_keys(self.table.text(ids)) if ids else np.full(len(self.table), np.nan)
        return log_of(history, partial(self._column, bad=bad), rows, labels)

    def times(self, bad: Flags | None = None) -> Floats:
        """When each row happened, in ticks."""
        timeline = self.schema.timeline
        assert timeline
        return ticks_of(timeline, partial(self._column, bad=bad))

    def keys(self, name: str, bad: Flags | None = None) -> Floats:
        """One of the `keys` of a daily rule: each row's day, or its entity."""
        timeline = self.schema.timeline
        assert timeline
        own = self.table.find(timeline.column.name if name == DAYS else name.removeprefix(CASES), "technique")
        if name != DAYS:
            return read_new_column(self.table, own, Column(name=own, kind="entity"), None)[0]
        times, table = self.times(bad), _on_local_clock(self.table, own, timeline.column)
        if not table.columns[own].equals(self.table.columns[own]):
            local = replace(self, table=table).times(np.zeros(len(table), dtype=bool))
            times = np.where(np.abs(local - times) < DAY, local, times)  # what looked like a zone may be none
        days = times // DAY
        if bad is None:
            remedy = "Fill it in. To set such rows aside, pass --skip-bad-rows."
            self.table.refuse(own, np.isnan(days), "leaves its row without a day", remedy)
        else:
            bad |= np.isnan(days)
        return days

    def label_column(self, given: str | None) -> str | None:
        return self.table.match(given or self.schema.label) or self.table.match(self.schema.label)

    def labels(self, name: str) -> Floats:
        """1 for a positive row, 0 for a negative one, and NaN for one without a label."""
        few, places = self.table.distinct(name)
        schema, found = self.schema, read_categories(few, name)
        codes = {fold(level): code for code, level in found.aliases.items()}
        values = (label_of(schema, level, codes.get(fold(level), level)) for level in found.levels)
        labels: Floats = np.array([*values, np.nan])[found.codes][places]
        problem = f"is neither {schema.positive!r} nor {schema.negative!r}"
        self.table.refuse(
            name, labels == UNSEEN, problem, "Correct the cell, or empty it if the label is not known."
        )
        return labels

    def amounts(self, name: str, role: str, needed: Flags, bad: Flags | None = None) -> Floats:
        """A column of costs or weights, as `role` says. The `needed` rows must have one, and others get 0.

        Rows that lack theirs are marked in `bad` or, if that is None, refused.
        """
        column = next((one for one in self.schema.columns if one.name == self.schema.match(name)), None)
        own, remedy = self.table.find(name, role), f"A {role} must be a number, 0 or more. Correct the cell."

        def read(table: Table) -> Floats:
            if column and column.kind == "numeric":
                values = read_new_numbers(table, own, column, self.schema.separator)
            else:
                values = read_numbers(table, own, remedy).values
            used = needed if bad is None else needed & ~bad
            table.refuse(own, used & ~(values >= 0), f"is not a valid {role}", remedy)
            return np.where(used, values, 0)

        return self._read(own, read, bad)

    def _column(self, column: Column, bad: Flags | None) -> list[Floats]:
        values = [np.full(len(self.table), np.nan)] * max(len(column.parts), 1)
        if len(self.table) and (name := self.names.get(column.name)):
            read = partial(read_new_column, name=name, column=column, trained_separator=self.schema.separator)
            values = self._read(name, read, bad)
        self.gaps[column.name] = np.isnan(values[0])
        return values

    def _read(self, name: str, read: Callable[[Table], Values], bad: Flags | None) -> Values:
        """Marks the rows that cannot be read in `bad` or, if that is None, refuses them."""
        table = self.table
        while True:
            try:
                return read(table)
            except BadCells as error:
                if bad is None or error.rows is None:
                    raise self._refusal(str(error), "To set such rows aside, pass --skip-bad-rows.") from None
                bad |= error.rows
                table = table.emptied(name, error.rows)

    def _refuse_absent(self, needed: Collection[str], allowed: Collection[str]) -> None:
        if absent := [name for name in needed if name not in self.names and name not in allowed]:
            taken, several = set(self.names.values()), len(absent) > 1
            spare = [name for name in self.table.columns if name not in taken]
            hint = suggest(absent[0], spare) if spare else ""
            raise self._refusal(
                f"{self.table.source} lacks the column{'s' * several} {', '.join(map(repr, absent))}, "
                f"which the model needs.{' ' + hint if hint.startswith('Did') else ''}",
                f"To score the rows without {'them' if several else 'it'}, pass {allow_option(absent)}.",
            )

    def _refusal(self, fault: str, way_round: str) -> InputError:
        return InputError(f"{fault} {way_round if self.remedy is None else self.remedy}".rstrip())


def allow_option(columns: Collection[str]) -> str:
    """The option that lets these columns pass, as it is typed."""
    return f"--allow {shlex.quote(','.join(columns))}"


def places_of(schema: Schema) -> Iterator[tuple[Column, slice]]:
    """Each column, and where its features are in the matrix."""
    start = 0
    for column in schema.columns:
        yield column, slice(start, start := start + max(len(column.parts) + len(column.since), 1))


def features_of(column: Column, read: Callable[[Column], list[Any]]) -> list[Any]:
    """A column's features, with the days since other dates. `read` gives any one column's own."""
    values = [] if column.since and not column.parts else read(column)
    days = read(column.model_copy(update={"parts": ("days",)}))[0] if column.since else None
    return [*values, *(days - read(start)[0] for start in column.since)]


def row_keys(ids: Cells) -> Floats:
    """A hash of each row's id that fits a float. Zeros before a number, and its .0, do not count."""
    plain = pc.replace_substring_regex(pc.utf8_lower(ids), r"^0*(\d+?)(?:\.0+)?$", r"\1").fill_null("")
    hashes = pd.util.hash_array(np.asarray(plain, dtype=object), categorize=False) >> np.uint64(11)
    return np.where(np.asarray(ids.is_valid()), hashes, np.nan)


def ticks_of(timeline: Timeline, read: Callable[[Column], list[Any]]) -> Floats:
    return np.asarray(np.rint(read(timeline.column)[0] * timeline.ticks))


def log_of(
    history: History, read: Callable[[Column], list[Any]], rows: Floats, labels: Floats | float
) -> Floats:
    """Rows as a log. `read` gives any one column's values."""
    sources = (read(column)[0] for column in history.sources)
    return np.vstack([ticks_of(history.timeline, read), *sources, rows, labels]).T


def read_new_column(table: Table, name: str, column: Column, trained_separator: str | None) -> list[Floats]:
    """The values of each feature of a training column, from the table's column `name`."""
    if column.levels is not None:
        return [known_levels(column).read(table, name)]
    if column.kind == "numeric":
        return [read_new_numbers(table, name, column, trained_separator)]
    if column.kind == "entity":
        ids = table.text(name)
        distinct = ids.drop_null().unique()
        keys = np.array([*(entity_key(one, column.salt) for one in distinct.to_pylist()), np.nan])
        return [keys[np.asarray(pc.index_in(ids, distinct).fill_null(-1))]]
    if column.kind == "text":
        return [text_scores(table.text(name), unpacked(column.weights or ""))]
    return dates.read_new_dates(table, name, column)


def _on_local_clock(table: Table, name: str, column: Column) -> Table:
    """The table with that column's times as its own zones' clocks showed them."""
    cells = table.columns[name]
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = pc.local_timestamp(cells)
    elif pa.types.is_string(cells.type) and column.kind == "date":
        for zone, neutral in ZONES.items():  # one of the same shape, as a stated format may insist on it
            cells = pc.replace_substring_regex(cells, rf"({CLOCK_END}){zone}", neutral)
    return replace(table, columns=table.columns | {name: cells})


def _named_by_place(schema: Schema, table: Table) -> Table:
    names = list(schema.positions)
    if len(table.columns) == len(names) - 1:
        names.remove(schema.label)
    if len(table.columns) != len(names):
        raise InputError(
            f"{table.source} has {len(table.columns)} columns and no header. It needs the same {len(names)} "
            "columns as the training file, in the same order. Only the label may be left out."
        )
    renamed = dict(zip(table.columns, names, strict=True))
    return replace(
        table,
        columns={renamed[name]: cells for name, cells in table.columns.items()},
        exact={renamed[name]: cells for name, cells in table.exact.items()},
    )


def read_new_numbers(table: Table, name: str, column: Column, trained_separator: str | None) -> Floats:
    """A column's numbers, NaN where missing. A cell that is no number, or could be two, is refused."""
    if typed := typed_numbers(table.columns[name]):
        values = typed.values
    elif (plain := _plainly_with_points(table, name, column, trained_separator)) is not None:
        values = plain
    else:
        values = _parse(table, name, column, trained_separator)
    values = checked(table, name, values, REMEDY)
    refuse_huge(table, name, values, REMEDY)
    return values


def in_another_unit(table: Table, name: str, column: Column, values: Floats) -> Flags:
    """The cells that lack training's unit and lie far outside its numbers, or that have another unit."""
    other = np.zeros(len(values), dtype=bool)
    if column.sizes is None:
        return other
    typed = typed_numbers(table.columns[name])
    text = None if typed else table.written(name)
    if column.unit in ("%", "duration"):
        has_unit = typed.unit == column.unit if typed else matches(text, ".*[%:dDhms].*")
        size, least = np.abs(values), 0 if column.unit == "%" else column.sizes.least
        is_far = (size * MAX_UNITLESS < least) | (size > MAX_UNITLESS * column.sizes.greatest)
        other |= np.logical_not(has_unit) & is_far & (size != 0)
    if text is not None and column.unit != "%" and column.sizes.median >= 1:  # training's were no shares
        other |= np.asarray(pc.match_substring(text, "%").fill_null(False))
    if text is not None and column.unit not in ("", "%", "duration"):
        signs = affixes(pc.if_else(matches(text, r".*\p{Sc}.*"), text, None)).dictionary_encode()
        signs = signs.combine_chunks()
        differs = [not set(sign.split()) <= set(column.unit.split()) for sign in signs.dictionary.to_pylist()]
        other |= np.array([*differs, False])[np.asarray(signs.indices.fill_null(-1))]
    return other


def _plainly_with_points(
    table: Table, name: str, column: Column, trained_separator: str | None
) -> Floats | None:
    """The quick way, for numbers as programs write them where nothing speaks for a decimal comma."""
    for_point, _ = _usual_marks(column, trained_separator, table.separator or "")
    if (table.settings.decimal or for_point) != "." or (values := plain_numbers(table.columns[name])) is None:
        return None
    as_thousands = _fits(np.rint(1000 * values), column.sizes) > _fits(values, column.sizes)
    suspects = table.written(name).filter(pa.array(as_thousands & (np.abs(values) >= 1)))
    has_three = matches(suspects, r".*\.\d{3}(\D.*)?").any()
    return None if has_three or (table.separator != "," and evident_mark(table, name) == ",") else values


def _parse(table: Table, name: str, column: Column, trained_separator: str | None) -> Floats:
    text = bare(text_to_parse(table, name), column.unit, any_sign=True)
    if stated := table.settings.decimal:
        values = parse_numbers(text, stated)
    else:
        with_point, with_comma = parse_numbers(text, "."), parse_numbers(text, ",")
        values = np.where(np.isnan(with_point), with_comma, with_point)
        if (has_two := (values != with_comma) & ~np.isnan(with_comma)).any():
            for_point, for_comma = _usual_marks(column, trained_separator, table.separator or "")
            usual = np.where(matches(text, ".*,.*"), VOTE[for_comma], VOTE[for_point])
            alone = np.sign(usual + _fits(with_point, column.sizes) - _fits(with_comma, column.sizes))
            votes = np.sign(alone + VOTE[evident_mark(table, name)])
            problem = "may hold a decimal mark or a thousands separator"
            table.refuse(name, has_two & (votes == 0), problem, WHICH_MARK)
            values = np.where(has_two & (votes < 0), with_comma, values)
    if (stray := np.asarray(text.is_valid()) & np.isnan(values)).any():
        values = np.where(stray, _other_spellings(text, column), values)
        table.refuse(name, stray & np.isnan(values), "is not a number", REMEDY)
    return values


def _usual_marks(
    column: Column, trained_separator: str | None, separator: str
) -> tuple[Mark | None, Mark | None]:
    """The decimal mark that 1.234 and that 1,234 imply: training's in a file of its kind, else by custom."""
    trained = column.decimal
    if trained_separator is None or (trained_separator == separator and (separator or trained == ",")):
        # A file that wrote its thousands without a separator says nothing about the other mark.
        other = trained if column.is_grouped or not column.sizes or column.sizes.greatest < 1000 else None
        return (trained, other) if trained == "." else (other, trained)
    is_point = separator == "," or (separator != ";" and trained == ".")
    return "." if is_point else None, "," if separator == ";" else None


def _fits(values: Floats, sizes: Sizes | None) -> Floats:
    """1 where training could have held the value, and else 0."""
    if sizes is None:
        return np.zeros(len(values))
    within = (sizes.least <= np.abs(values)) & (np.abs(values) <= sizes.greatest)
    return np.asarray(within & ((values == np.rint(values)) | (not sizes.are_whole)), dtype=np.float64)


def _other_spellings(text: Cells, column: Column) -> Floats:
    """Durations in a column of them, and True and False in one of 0 and 1."""
    if column.unit == "duration":
        return as_seconds(text)
    if column.sizes is not None and (column.sizes.least, column.sizes.greatest) != (1, 1):
        return np.full(len(text), np.nan)
    words = pc.utf8_lower(text)
    return np.select([matches(words, "|".join(YES[:3])), matches(words, "|".join(NO[:3]))], [1, 0], np.nan)


class RecordReader:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._markers = {str(marker).strip().lower() for marker in schema.markers}
        self._markers |= set(map(str, numeric_markers(self._markers)))
        self._marks_dates = any(re.search(r"\d\D+\d+\D+\d", marker) for marker in self._markers)
        self._levels = {
            one.name: KnownLevels(one.levels, one.aliases, one.salt) for one in schema.columns if one.levels
        }

    def read(self, record: Mapping[str, Any]) -> Floats | None:
        """A feature matrix of one row, as `NewRows` would give it, or None if that must judge some value."""
        read = partial(self._column, record)
        try:
            row = [value for column in self._schema.columns for value in features_of(column, read)]
        except (KeyError, UnicodeError):
            return None
        return np.array([row], dtype=np.float64)

    def log(self, record: Mapping[str, Any]) -> Floats | None:
        """A log of one row, as `NewRows` would give it, or None if that must judge some value."""
        history, given = self._schema.history, record.get(self._schema.label)
        assert history
        text = str(given).strip().lower()
        label = np.nan if _is_gap(given) or not history.uses_labels else label_of(self._schema, text)
        with suppress(KeyError, UnicodeError):
            if np.isnan(label) or (label != UNSEEN and text not in (*MISSING, *self._markers)):
                named = record.get(history.row_id or "")
                row = row_keys(pa.array([None if _is_gap(named) else str(named).strip()], pa.string()))
                return log_of(history, partial(self._column, record), row, label)
        return None

    def costs(self, record: Mapping[str, Any], names: Sequence[str]) -> dict[str, Floats] | None:
        """The named costs, or None unless each is plainly an amount."""
        values = {name: record.get(self._schema.match(name) or name) for name in names}
        if not all(isinstance(value, Real) and 0 <= float(value) <= MAX_FEATURE for value in values.values()):
            return None
        return {name: np.array([value], dtype=np.float64) for name, value in values.items()}

    def _column(self, record: Mapping[str, Any], column: Column) -> list[float]:
        if not (values := list(self._values(column, record[column.name]))):
            raise KeyError(column.name)
        return values

    def _values(self, column: Column, value: Any) -> Iterator[float]:
        """The column's features, or nothing if the value is not plain."""
        if _is_gap(value):
            yield from [np.nan] * max(len(column.parts), 1)
        elif not self._markers.isdisjoint((text := str(value).strip().lower(), text.removesuffix(".0"))):
            return
        elif column.levels is not None:
            if isinstance(value, str | int) and text not in MISSING and not column.aliases:
                yield self._levels[column.name].index(text)
        elif column.kind == "entity":
            if isinstance(value, str | Integral) and text not in MISSING:
                yield entity_key(value, column.salt)
        elif column.kind == "text":
            if isinstance(value, str) and text not in MISSING:
                yield text_scores(pa.array([value.strip()]), unpacked(column.weights or ""))[0]
        elif column.kind == "date":
            if not self._marks_dates and (stamp := _stamp(column, value)):
                stamps = pd.DatetimeIndex([stamp.tz_convert(None) if stamp.tz else stamp]).as_unit("us")
                yield from (
                    0 if part == dates.ENDLESS else np.asarray(dates.PARTS[part](stamps))[0]
                    for part in column.parts
                )
        elif isinstance(value, Real) and abs(float(value)) <= _greatest(column):
            yield float(value)


def _is_gap(value: Any) -> bool:
    return value is None or value is pd.NaT or (isinstance(value, float) and isnan(value))


def _stamp(column: Column, value: Any) -> pd.Timestamp | None:
    if isinstance(value, str) and column.date_format is None and value[4:5] == "-" == value[7:8]:
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    return pd.Timestamp(value) if isinstance(value, date) and 1700 < value.year < 2200 else None


def _greatest(column: Column) -> float:
    """The greatest number that is plainly in the column's unit."""
    if column.unit == "duration":
        return 0
    return column.sizes.greatest if column.unit == "%" and column.sizes else MAX_FEATURE
