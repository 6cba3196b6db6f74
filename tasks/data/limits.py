"""The most that a data set may hold."""

from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError

MAX_CELLS = 500_000_000  # rows times columns: 4 GB as float64


def refuse_no_features(source: str, schema: Schema) -> None:
    if not schema.features:
        reasons = "".join(f" {name!r} is {why}." for name, why in schema.left_out[:12])
        raise InputError(f"{source} has no column left to learn from.{reasons}")


def refuse_too_many_cells(source: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has at least {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Leave columns out with `drop`. Or use a sample of the rows, and set "
            "`prevalence` to the share of positives in the whole file."
        )
