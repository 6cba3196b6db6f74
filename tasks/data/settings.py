"""The `[data]` table of a study file, which is also each `[datasets.NAME]` table."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from threshgrid.tasks.settings import Settings


def _as_list(given: Any) -> Any:
    items = [given] if isinstance(given, str | int | float | date) else given
    if not isinstance(items, list | tuple):
        return items
    return [str(one) if isinstance(one, date) else one for one in items]  # TOML has dates of its own


Value = str | bool | int | float
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_as_list)]
Mark = Literal[".", ","]
NO_TIME = "none"


class Delay(NamedTuple):
    """How long a row's label takes to arrive. With no unit, it counts in those of a numeric time column."""

    amount: float
    unit: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d+\.?\d*) *(h|hours?|d|days?|w|weeks?|)", text.strip().lower())
        if not found:
            raise ValueError(
                f"{text!r} is not a delay. Write it as 36h, 30d or 4w, or as 0 if all labels are in."
            )
        return cls(float(found[1]), found[2][:1])

    @property
    def days(self) -> float:
        return self.amount * {"h": 1 / 24, "d": 1, "w": 7}[self.unit]

    def __str__(self) -> str:
        return f"{self.amount:.15g}{self.unit}"


class FileSettings(Settings):
    """How to read a file, for the few things that it cannot say itself."""

    header: bool = True
    header_row: int | None = Field(default=None, ge=1, le=1000)
    separator: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = Field(default=None, coerce_numbers_to_str=True)
    decimal: Mark | None = None
    date_format: str | None = None
    missing: Values = ()

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        separator = "\t" if given in ("tab", r"\t") else given
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n\0'):
            raise ValueError(
                f'{given!r} is not a separator. Give one character, such as ";", or the word "tab".'
            )
        return separator


class DataSettings(FileSettings):
    path: Path | None = None  # None when the rows come from a DataFrame
    label: str
    positive: Value | None = None
    negative: Values = ()
    skip_unlabelled: bool = False

    drop: Names = ()
    features: Names | None = None
    ids: Names = ()
    numeric: Names = ()
    categorical: Names = ()
    dates: Names = ()
    text: Names = ()
    standardize: Names | None = None  # None: every numeric feature

    weight: str | None = None
    prevalence: float | None = Field(default=None, gt=0, lt=1)

    baseline: str | None = None  # the score or flag of the system in use today

    known: Names = ()  # columns that look like leaks, but are known when the decision is made

    auto_split: bool = True
    group: str | None = None
    group_identical: bool | None = None  # None: if they are copies
    copies: Literal["real", "drop"] | None = None  # None: the run asks, if the file may be oversampled
    time: str | None = None
    # None: the run asks, if the newest labels may be late.
    label_delay: str | None = Field(default=None, coerce_numbers_to_str=True)
    history: bool | None = None  # None: the features of history that help
    entities: Names = ()  # whose history to follow, if not those that are found
    test_column: str | None = None
    test_value: Value = "test"
    test_path: Path | None = None
    folds: int | None = Field(default=None, ge=2, le=100)  # None: the study's

    report_by: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # column -> bin edges, or ()
    note: str | None = None

    @property
    def time_column(self) -> str | None:
        """The column that `time` names. The word "none" says that there is none to find."""
        return None if self.time == NO_TIME else self.time

    def named_by(self, key: str) -> Any:
        """The column or columns that a setting names, if any."""
        return self.time_column if key == "time" else getattr(self, key)

    @property
    def delay(self) -> Delay:
        """The stated `label_delay`, which is 0 if there is none."""
        return Delay.parse(self.label_delay or "0")

    @field_validator("report_by", mode="before")
    @classmethod
    def _names_need_no_edges(cls, given: Any) -> Any:
        names = _as_list(given)
        return {str(name): () for name in names} if isinstance(names, list | tuple) else given

    @field_validator("report_by")
    @classmethod
    def _edges_rise(cls, given: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        for name, edges in given.items():
            if list(edges) != sorted(set(edges)):
                raise ValueError(
                    f"the bin edges of {name!r} must rise, but they are {list(edges)}. Sort them."
                )
        return given

    @field_validator("label_delay")
    @classmethod
    def _is_a_delay(cls, given: str | None) -> str | None:
        return None if given is None else str(Delay.parse(given))

    @model_validator(mode="after")
    def _one_test_set(self) -> Self:
        if self.test_column is not None and self.test_path is not None:
            raise ValueError("`test_column` and `test_path` each name a test set. Remove one of them.")
        return self

    def on_reading(self, *ignored: str) -> dict[str, object]:
        """The stated settings that decide how the files are read."""
        unread = {"path", "test_path", "note", "known", "folds", *ignored}
        return self.model_dump(mode="json", exclude=unread, exclude_defaults=True)
