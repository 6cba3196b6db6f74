"""The `[data]` table of a study file, which is also each `[datasets.NAME]` table."""

from pathlib import Path

from pydantic import Field

from tasks.settings import Settings

Value = str | bool | int | float


class FileSettings(Settings):
    """How to read a file, for the few things that it cannot say itself."""

    header: bool = True


class DataSettings(FileSettings):
    path: Path | None = None  # None when the rows come from a DataFrame
    label: str
    positive: Value | None = None
    drop: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None
    ids: tuple[str, ...] = ()
    standardize: tuple[str, ...] | None = None  # None: every numeric feature

    weight: str | None = None
    prevalence: float | None = Field(default=None, gt=0, lt=1)

    group: str | None = None
    time: str | None = None
    test_column: str | None = None
    test_value: Value = "test"
    test_path: Path | None = None
    folds: int | None = Field(default=None, ge=2, le=100)  # None: the study's

    report_by: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # column -> bin edges, or ()
    note: str | None = None
