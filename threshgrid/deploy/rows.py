"""Files with one line for each of the user's rows."""

from pathlib import Path

import pandas as pd

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.spreadsheet import as_text

SEPARATORS = {".csv": ",", ".tsv": "\t"}
PARQUET = ".parquet"


def with_ids(rows: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """The user's id columns come first. One that shares a name with ours is marked, not lost."""
    return pd.concat([ids.rename(columns={name: f"{name} (id)" for name in rows.columns}), rows], axis=1)


def check_destination(path: Path, *inputs: Path | None) -> None:
    if path.suffix.lower() not in (*SEPARATORS, PARQUET):
        raise InputError(
            f"Cannot tell which format {path.name} should have. End it in .csv, .tsv or .parquet."
        )
    if any(source and path.exists() and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input, and would be lost. Give --out another name.")


def write_rows(rows: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        if path.suffix.lower() == PARQUET:
            rows.to_parquet(file, index=False)
        else:
            as_text(rows).to_csv(file, sep=SEPARATORS[path.suffix.lower()], index=False)
