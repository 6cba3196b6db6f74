"""How each column of a file was read: enough to say so, and to read new rows the same way."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from threshgrid.tasks.data.settings import Mark, Value

Kind = Literal["numeric", "categorical", "date", "text"]
MAX_NAMED = 40
MAX_LEVELS = 250  # that a model tells apart in one column; it pools the rarer ones
# Why the settings leave a column out
DROPPED = "in `drop`"
NOT_LISTED = "not in `features`"

# Levels without names are stored as their number.
Levels = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: ("",) * given if isinstance(given, int) else given),
    PlainSerializer(lambda levels: levels if any(levels) else len(levels), when_used="json"),
]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Feature(_Frozen):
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


class Column(_Frozen):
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
    salt: str = ""  # with which a saved model hashed the rare levels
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


class Schema(_Frozen):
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
    is_outline: bool = False

    def with_columns(self, columns: Iterable[Column], **changes: object) -> Self:
        columns = tuple(columns)
        features = tuple(feature for column in columns for feature in column.features)
        return self.model_copy(update={"columns": columns, "features": features, **changes})

    def outline(self) -> Self:
        """The columns' names and kinds, without any level or value. It cannot read rows."""
        columns = (
            Column(
                **column.model_dump(include={"name", "kind", "missing", "parts", "length"}),
                since=tuple(Column(name=one.name, kind=one.kind) for one in column.since),
                levels=column.levels and ("",) * len(column.levels),
            )
            for column in self.columns
        )
        return self.with_columns(columns, notes=(), is_outline=True)

    @property
    def width(self) -> int:
        """About how many columns the features take after one-hot coding."""
        return sum(feature.width for feature in self.features)

    @property
    def text_places(self) -> list[int]:
        return [place for place, feature in enumerate(self.features) if feature.is_text]

    @property
    def sources(self) -> list[str]:
        """The columns of a file that the features are made from."""
        return list(dict.fromkeys(one.name for column in self.columns for one in (column, *column.since)))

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
