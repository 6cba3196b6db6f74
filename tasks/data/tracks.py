"""What a run follows in each entity's earlier rows, and the time that those are counted in."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.column import Column, Feature, Frozen
from threshgrid.tasks.data.settings import Delay
from threshgrid.tasks.words import listed

DAY = 86_400_000  # milliseconds
UNITS = {"day": DAY, "hour": DAY // 24, "minute": 60_000, "second": 1000}
PAIR_MEMORY = 6  # times the longest window
TRACKS = {"activity": "earlier rows", "outcomes": "earlier labels", "pair": "earlier meetings"}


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
