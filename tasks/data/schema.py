"""How each column of a file was read, and the features that it gives: enough to read new rows alike."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from threshgrid.tasks.data.settings import Delay, Mark, Value
from threshgrid.tasks.words import listed

Kind = Literal["numeric", "categorical", "date", "text", "entity"]  # the last only in a history
MAX_LEVELS = 250  # that a model tells apart in one column; it pools the rarer ones

# Levels without names are stored as their number.
Levels = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: ("",) * given if isinstance(given, int) else given),
    PlainSerializer(lambda levels: levels if any(levels) else len(levels), when_used="json"),
]

DAY = 86_400_000  # milliseconds
UNITS = {"day": DAY, "hour": DAY // 24, "minute": 60_000, "second": 1000}
PAIR_MEMORY = 6  # times the longest window
TRACKS = {"activity": "earlier rows", "outcomes": "earlier labels", "pair": "earlier meetings"}

MAX_NAMED = 40
# Why the settings leave a column out
DROPPED = "in `drop`"
NOT_LISTED = "not in `features`"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Feature(Frozen):
    """One column of the feature matrix."""

    name: str
    column: str
    levels: Levels | None = None
    is_text: bool = False  # then its values are hashes, which tell only whether two texts are equal
    is_interval: bool = False  # the days between two dates

    @property
    def width(self) -> int:
        """About how many columns it takes after one-hot coding."""
        return min(len(self.levels), MAX_LEVELS + 1) if self.levels else 1

    @property
    def is_sparse(self) -> bool:
        """Whether it has so many levels that a small trial would learn only noise from it."""
        return len(self.levels or ()) > MAX_LEVELS

    @property
    def is_whole_column(self) -> bool:
        """Whether it stands for its whole column, and not for a part of a date such as the month."""
        return self.name in (self.column, f"{self.column} (days)")


class Sizes(NamedTuple):
    """How large a column's numbers are, without their signs and the zeros."""

    least: float
    median: float
    greatest: float
    are_whole: bool
    signs: tuple[int, ...] = (-1, 0, 1)  # that occur
    marker: float = 0  # a size far beyond all others, as 999999999 is, which `greatest` leaves out


class Column(Frozen):
    """A column of the file that gives features: one, or one for each part of a date."""

    name: str
    kind: Kind
    missing: int = 0
    decimal: Mark = "."
    is_grouped: bool = True  # whether any number had a thousands separator
    unit: str = ""  # that its numbers were written with: "%", "duration", or text such as a currency's sign
    sizes: Sizes | None = None  # None if all are 0, or if they are not known
    levels: Levels | None = None
    aliases: dict[str, str] = Field(default_factory=dict)  # the level for each code of a labelled column
    salt: str = ""  # with which an entity is hashed, or a saved model hashed the rare levels
    date_format: str | None = None  # None: ISO 8601
    last_year: int = 2068  # the latest that a year of two digits can mean
    month_names: tuple[str, ...] = ()  # those that are not English, which show the language
    # What a date such as 9999-12-31 becomes. If training had none, it is this day, after all of training's.
    no_end: float | Literal["gap", "as written"] = "as written"
    parts: tuple[str, ...] = ()
    since: tuple["Column", ...] = ()  # other dates, from each of which the days to this one are a feature
    length: int = 0  # of a text's mean cell, in characters
    weights: str | None = None  # with which a fitted model scores a text

    @property
    def features(self) -> list[Feature]:
        names = [f"{self.name} ({part})" for part in self.parts] if self.kind == "date" else [self.name]
        is_text = self.kind == "text" and self.weights is None
        return [
            *(Feature(name=name, column=self.name, levels=self.levels, is_text=is_text) for name in names),
            *(
                Feature(name=f"{self.name} - {one.name}", column=self.name, is_interval=True)
                for one in self.since
            ),
        ]

    @property
    def is_idle(self) -> bool:
        """Whether it is a text in which a fitted model found nothing, so that new rows may lack it."""
        return self.weights == "" and not self.missing

    @property
    def is_signed(self) -> bool:
        return bool(self.sizes and -1 in self.sizes.signs)

    def describe(self) -> str:
        details = []
        if self.levels is not None:
            details.append(f"{len(self.levels):,} level{'s' * (len(self.levels) != 1)}")
        if self.kind == "date":
            details.append(
                f"as {', '.join([*self.parts, *(f'days since {one.name}' for one in self.since)])}"
            )
        if self.unit == "duration":
            details.append("in seconds")
        if self.decimal == ",":
            details.append("decimal comma")
        if self.missing:
            details.append(f"{self.missing:,} missing{' or with no end' * (self.no_end == 'gap')}")
        return f"{self.name} ({'; '.join(details)})" if details else self.name


def newest(times: NDArray[np.float64]) -> float:
    """The latest time, passing over a few that lie far beyond the others, as a mistyped year does."""
    first, last = np.nanquantile(times, [0.01, 0.99], method="nearest")
    return float(times[times <= last + (last - first) / 4].max())


def oldest(times: NDArray[np.float64]) -> float:
    return -newest(-times)


class Timeline(Frozen):
    """The column that says when a row happened. Times are whole ticks, so their differences are exact."""

    column: Column
    ticks: float  # in one of the column's own units
    has_days: bool  # then a tick is a millisecond
    delay: float = 0  # the ticks that a label takes to arrive

    @property
    def unit(self) -> float:
        """The ticks in a day or, if it has none, in one of the column's own units."""
        return DAY if self.has_days else self.ticks

    def lag_of(self, delay: Delay) -> float:
        return float(round(delay.days * DAY if delay.unit else delay.amount * self.ticks))

    def length(self, ticks: float) -> str:
        """A length of time in words, such as "7 days"."""
        if not self.has_days:
            return f"{ticks / self.ticks:.6g} of {self.column.name}"
        name, size = next((pair for pair in UNITS.items() if ticks >= pair[1]), ("second", UNITS["second"]))
        return f"{ticks / size:.3g} {name}{'s' * (f'{ticks / size:.3g}' != '1')}"

    def moment(self, ticks: float, *, is_exact: bool = True) -> str:
        """A time in words, such as "12 March 2026" or "12 March 2026 09:30"."""
        if not self.has_days:
            return f"{self.column.name} {ticks / self.ticks:.12g}"
        when = datetime(1970, 1, 1) + timedelta(milliseconds=ticks)
        return f"{when.day} {when:%B %Y}" + f" {when:%H:%M}" * bool(is_exact and ticks % DAY)


class Track(Frozen):
    """One thing to follow in the earlier rows of an entity, or of a pair."""

    kind: Literal["activity", "amount", "outcomes", "pair"]
    entities: tuple[str, ...]
    amount: str = ""

    @property
    def name(self) -> str:
        what = f"earlier {self.amount}" if self.amount else TRACKS[self.kind]
        return f"{what} of {' and '.join(self.entities)}"


class History(Frozen):
    """The features that a row gets from earlier rows. Lengths and times are in ticks."""

    timeline: Timeline
    sources: tuple[Column, ...]  # the entities, and then the amounts
    tracks: tuple[Track, ...]
    windows: tuple[float, ...]  # rising
    start: float = 0  # of the training log
    row_id: str | None = None  # the column that tells each row from all others, if there is one

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.timeline.column, *self.sources

    @property
    def entities(self) -> list[tuple[str, int]]:
        """Each entity's name, and its place among the columns."""
        return [(column.name, place) for place, column in enumerate(self.columns) if column.kind == "entity"]

    @property
    def uses_labels(self) -> bool:
        return any(track.kind == "outcomes" for track in self.tracks)

    @property
    def reach(self) -> float:
        """How far back a row's features look."""
        return max(
            self.memory if one.kind == "pair" else self.lag(one) + self.windows[-1] for one in self.tracks
        )

    @property
    def memory(self) -> float:
        """How long a pair is remembered."""
        return PAIR_MEMORY * self.windows[-1]

    @property
    def features(self) -> list[Feature]:
        return [
            Feature(name=f"{track.name} ({part})", column=track.name)
            for track in self.tracks
            for part in _parts(track.kind, tuple(map(self.timeline.length, self.windows)))
        ]

    def first_needed(self, times: NDArray[np.float64]) -> float:
        """The earliest time that rows which follow these look back on."""
        return newest(times) - self.reach - self.windows[0]

    def lag(self, track: Track) -> float:
        """How long before a row the track's windows end."""
        return self.timeline.delay if track.kind == "outcomes" else 0

    def place_of(self, name: str) -> int:
        return [column.name for column in self.columns].index(name)

    def places(self, start: int = 0) -> Iterator[tuple[Track, slice]]:
        """Each track, and where its features are if the first is at `start`."""
        for track in self.tracks:
            yield track, slice(start, start := start + len(_parts(track.kind, self.windows)))

    def describe(self) -> str:
        late = f"; labels count once they are {self.timeline.length(self.timeline.delay)} old"
        windows = listed(list(map(self.timeline.length, self.windows)))
        tracks = ", ".join(track.name for track in self.tracks)
        return f"History ({len(self.tracks)}): {tracks} (over {windows}{late * self.uses_labels})"


def _parts(kind: str, windows: Sequence[object]) -> list[str]:
    by_window, others = {
        "activity": (["rows"], ["time since the last"]),
        "amount": (["mean", "against the mean"], []),
        "outcomes": (["positives", "share of positives"], []),
        "pair": ([], ["new"]),
    }[kind]
    return [f"{part} in {window}" for part in by_window for window in windows] + others


class Schema(Frozen):
    label: str
    positive: str
    negative: str
    has_text_classes: bool = False  # whether a frame held the label as text, whatever it looks like
    class_categories: tuple[tuple[str, ...], bool] | None = None  # a frame's, and whether they are ordered
    ids: tuple[str, ...] = ()
    features: tuple[Feature, ...]

    columns: tuple[Column, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()  # (column, why)
    markers: tuple[Value, ...] = ()  # the `missing` setting
    positions: tuple[str, ...] = ()  # every column in order, if the file had no header
    separator: str | None = None  # the file's; "" if it was not text, and None if that is not known
    notes: tuple[str, ...] = ()
    timeline: Timeline | None = None  # if the rows are split by a column of dates or numbers
    history: History | None = None  # its features follow those of the columns
    is_outline: bool = False

    def with_columns(self, columns: Iterable[Column], **changes: object) -> Self:
        columns = tuple(columns)
        changed = self.model_copy(update={"columns": columns, **changes})
        givers: Iterable[Column | History] = (*columns, *filter(None, [changed.history]))
        return changed.model_copy(update={"features": tuple(one for by in givers for one in by.features)})

    def outline(self) -> Self:
        """The columns' names and kinds, without any level or value. It cannot read rows."""

        def bare(column: Column) -> Column:
            return Column(
                **column.model_dump(include={"name", "kind", "missing", "parts", "length"}),
                since=tuple(map(bare, column.since)),
                levels=column.levels and ("",) * len(column.levels),
            )

        timeline = self.timeline and self.timeline.model_copy(update={"column": bare(self.timeline.column)})
        history = self.history and self.history.model_copy(
            update={"timeline": timeline, "sources": tuple(map(bare, self.history.sources)), "start": 0}
        )
        changes = {"timeline": timeline, "history": history, "notes": (), "is_outline": True}
        return self.with_columns(map(bare, self.columns), **changes)

    @property
    def width(self) -> int:
        """About how many columns the features take after one-hot coding."""
        return sum(feature.width for feature in self.features)

    @property
    def text_places(self) -> list[int]:
        return [place for place, feature in enumerate(self.features) if feature.is_text]

    @property
    def sources(self) -> dict[str, Column]:
        """The columns of a file that the features are made from, by name."""
        columns = (*self.columns, *(self.history.columns if self.history else ()))
        return {one.name: one for column in columns for one in (column, *column.since)}

    def match(self, name: str) -> str | None:
        """The feature column or id that a user means by `name`."""
        by_folded = {one.casefold(): one for one in (*self.ids, *self.sources)}
        places = {"first": self.positions[0], "last": self.positions[-1]} if self.positions else {}
        return (places | by_folded).get(" ".join(name.split()).casefold())

    def describe(self) -> list[str]:
        """Lines on how the columns were read, in which no name from the file can steer a terminal."""
        lines = list(self.notes)
        for kind in get_args(Kind):
            if columns := [column for column in self.columns if column.kind == kind]:
                lines.append(f"{kind.capitalize()} ({len(columns):,}): {self._list(columns)}")
        lines += [self.history.describe()] if self.history else []
        for why in dict.fromkeys(why for _, why in self.left_out):
            names = [name for name, reason in self.left_out if reason == why]
            lines.append(
                f"Left out because {'it' if len(names) == 1 else 'each'} is {why}: {_shorten(names)}"
            )
        return ["".join(char if char.isprintable() else " " for char in line) for line in lines]

    @staticmethod
    def _list(columns: Sequence[Column]) -> str:
        if len(columns) <= MAX_NAMED:
            return ", ".join(column.describe() for column in columns)
        listed = _shorten([column.name for column in columns])
        if gaps := [column.missing for column in columns if column.missing]:
            listed += f"; {len(gaps):,} have missing cells, at most {max(gaps):,} each"
        if commas := sum(column.decimal == "," for column in columns):
            listed += f"; {commas:,} have a decimal comma"
        return listed


def _shorten(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= MAX_NAMED else [*names[:8], "...", *names[-2:]])
