"""The most that a data set may hold, and the size from which it is stored in parts."""

from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.errors import InputError

LARGE_ROWS = 500_000  # a table with more is large
MAX_CELLS = 500_000_000  # rows times columns, of what is read whole: 4 GB as float64
MAX_CELLS_IN_PARTS = 200_000_000_000
MAX_LEVELS = 500_000  # of a large table's category. One with more holds ids
MAX_ROWS = 2_000_000_000  # a row's number is stored in 32 bits


def refuse_no_features(source: str, schema: Schema) -> None:
    if not schema.features:
        reasons = "".join(f" {name!r} is {why}." for name, why in schema.left_out[:12])
        raise InputError(f"{source} has no column left to learn from.{reasons}")


def refuse_too_many_cells(source: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has at least {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells for a table that must be read whole. Leave columns out with `drop`, or "
            "save it as Parquet or CSV, which are read in parts unless copies are to be dropped."
        )


def refuse_too_large(source: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS_IN_PARTS:
        raise InputError(
            f"{source} has about {rows:,} rows and {columns:,} columns, and the limits are {MAX_ROWS:,} rows "
            f"and {MAX_CELLS_IN_PARTS:,} cells. Use a sample of the rows, and set `prevalence` to the share "
            "of positives in the whole table."
        )
