"""How one column of a file was read, and the features that it gives."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from threshgrid.tasks.data.settings import Mark

Kind = Literal["numeric", "categorical", "date", "text", "entity"]  # the last only in a history
MAX_LEVELS = 250  # that a model tells apart in one column; it pools the rarer ones

# Levels without names are stored as their number.
Levels = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: ("",) * given if isinstance(given, int) else given),
    PlainSerializer(lambda levels: levels if any(levels) else len(levels), when_used="json"),
]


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
