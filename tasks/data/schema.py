"""How each column of a file was read: enough to say so, and to read new rows the same way."""

from collections.abc import Iterable, Sequence
from typing import Self, get_args

from threshgrid.tasks.data.column import Column, Feature, Frozen, Kind
from threshgrid.tasks.data.settings import Value
from threshgrid.tasks.data.tracks import History, Timeline

MAX_NAMED = 40
# Why the settings leave a column out
DROPPED = "in `drop`"
NOT_LISTED = "not in `features`"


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
