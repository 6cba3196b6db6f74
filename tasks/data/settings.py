"""The `[data]` table of a study file, which is also each `[datasets.NAME]` table."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.settings import Names, OneOrMore, Settings, as_list, described

Value = str | bool | int | float
Values = Annotated[tuple[Value, ...], OneOrMore]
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

    def check_unit(self, column: str, *, is_date: bool, has_days: bool) -> None:
        """Refuses a delay that the time column cannot count. Numbers such as Unix times also have days."""
        if self.amount and (not has_days if self.unit else is_date):
            kind, remedy = ("plain numbers", "no unit") if self.unit else ("dates", "a unit (h, d or w)")
            raise InputError(
                f"{column!r} holds {kind}, so `label_delay` takes {remedy}, as in "
                f"--label-delay {Delay(self.amount, '' if self.unit else 'd')}."
            )

    def __str__(self) -> str:
        return f"{self.amount:.15g}{self.unit}"


class FileSettings(Settings):
    """How to read a file, for the few things that it cannot say itself."""

    header: bool = described(True, "Whether the file has a row of column names.", "--header/--no-header")
    header_row: int | None = described(
        None, "The row at which the table starts, counting from 1.", unset="detected", ge=1, le=1000
    )
    separator: str | None = described(None, "The character between cells, or `tab`.", unset="detected")
    encoding: str = described(
        "utf-8",
        "The text encoding, such as `cp1252`. Any but the default overrides a Stata, SPSS or SAS file's own.",
    )
    sheet: str | None = described(
        None, "The name of the sheet to read.", unset="detected", coerce_numbers_to_str=True
    )
    decimal: Mark | None = described(None, "The decimal mark: `.` or `,`.", unset="detected")
    date_format: str | None = described(
        None,
        "A `strptime` format, such as `%d/%m/%Y`, for every column that it fits. Put `|` between several.",
        unset="detected",
    )
    missing: Values = described((), "Further values that mean missing, in every column.")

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
    """How a data set is read and split. Give one column as a name, and several as a list."""

    # There is no path when the rows come from a DataFrame.
    path: Path | None = described(
        None,
        "The data file, Parquet folder or pattern. A study file's paths start at its own folder.",
        "--data FILE",
    )
    label: str = described(..., "The column to predict.", "--label COLUMN")
    positive: Value | None = described(
        None, "The label of the rows that have the event.", "--positive VALUE", unset="the rarer label"
    )
    negative: Values = described((), "The labels that count as negative, if there are more than two.")
    skip_unlabelled: bool = described(False, "Whether to leave out rows with no label.")

    drop: Names = described(
        (), "Columns that models must not learn from. Costs and subgroups can still use them.", "--drop A,B"
    )
    features: Names | None = described(
        None,
        "The only columns to learn from. They may include `weight`, `group` or `time`.",
        unset="all with no other role",
    )
    ids: Names = described(
        (),
        "Columns that identify a row. Outputs keep them, and models do not learn from them.",
        "--ids A,B",
        unset="detected",
    )
    numeric: Names = described((), "Columns to read as numbers.", unset="detected")
    categorical: Names = described((), "Columns to read as categories.", unset="detected")
    dates: Names = described((), "Columns to read as dates.", unset="detected")
    text: Names = described((), "Columns to read as free text.", unset="detected")
    standardize: Names | None = described(
        None, "Columns to scale to mean 0 and standard deviation 1.", unset="every numeric feature"
    )

    weight: str | None = described(None, "A column of row weights, each 0 or more.", "--weight COLUMN")
    prevalence: float | None = described(
        None,
        "The real share of positives, such as 0.002, if the file is a sample.",
        "--prevalence SHARE",
        unset="the file's share",
        gt=0,
        lt=1,
    )
    baseline: str | None = described(
        None,
        "The column with the score or flag of today's rule, to compare the models with.",
        "--baseline COLUMN",
    )
    known: Names = described(
        (), "Columns that look like leaks, but are known when the decision is made.", "--known A,B"
    )

    auto_split: bool = described(True, "Whether to choose the split from the data, where no key decides it.")
    group: str | None = described(
        None,
        "A column such as a customer id. Rows that share a value are never divided between training and "
        "testing.",
        "--group COLUMN",
        unset="detected",
    )
    group_identical: bool | None = described(
        None, "Whether rows with identical features stay together too.", unset="true if equal beyond chance"
    )
    copies: Literal["real", "drop"] | None = described(
        None,
        "Whether repeated rows are real cases (`real`) or copies to leave out (`drop`).",
        "--copies ANSWER",
        unset="to ask if in doubt",
    )
    time: str | None = described(
        None,
        "A column of dates or numbers. Models are tested on later rows than they learned from. Give `none` "
        "if no column tells the time.",
        "--time COLUMN",
        unset="detected",
    )
    label_delay: str | None = described(
        None,
        "How long labels take to arrive: `36h`, `30d`, `4w`, a number for a numeric time, or `0`. Newer "
        "rows count only as history.",
        "--label-delay TIME",
        unset="to ask if in doubt",
        coerce_numbers_to_str=True,
    )
    history: bool | None = described(
        None,
        "Whether to build features from earlier rows. `true` builds them all, with no trial.",
        unset="those that help",
    )
    entities: Names = described((), "The columns whose earlier rows are followed.", unset="detected")
    test_column: str | None = described(None, "A column that marks your own fixed test set.")
    test_value: Value = described("test", "The value of `test_column` that marks a test row.")
    test_path: Path | None = described(None, "A second file that holds your fixed test set.")
    folds: int | None = described(
        None, "The number of folds for this data set.", unset="the study's", ge=2, le=100
    )

    report_by: dict[str, tuple[float, ...]] = described(
        {},
        "Columns by which to break the results down. Bin edges are written as `report_by.age = [40, 65]`.",
        "--report-by A,B",
    )
    note: str | None = described(None, "A remark that is shown with the results.")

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
        names = as_list(given)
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
