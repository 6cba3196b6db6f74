"""The most that a data set may hold."""

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError

MAX_CELLS = 500_000_000  # rows times columns after one-hot coding: 4 GB as float64


def refuse_no_features(source: str, schema: Schema) -> None:
    if not schema.columns:
        reasons = "".join(f" {name!r} is {why}." for name, why in schema.left_out[:12])
        raise InputError(f"{source} has no column left to learn from.{reasons}")


def refuse_too_wide(source: str, dataset: Dataset) -> None:
    """Refuses a data set that one-hot coding would make too large."""
    features = dataset.schema.features
    widest = max(features, key=lambda feature: feature.width)
    detail = f" after one-hot coding ({widest.width:,} of them from {widest.column!r})"
    refuse_too_many_cells(source, len(dataset.labels), dataset.schema.width, detail)


def refuse_too_many_cells(source: str, rows: int, columns: int, detail: str = "") -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has at least {rows:,} rows and {columns:,} columns{detail}, and the limit is "
            f"{MAX_CELLS:,} cells. Leave columns out with `drop`. Or use a sample of the rows, and set "
            "`prevalence` to the share of positives in the whole file."
        )
