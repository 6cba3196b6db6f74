import numpy as np
import pandas as pd
import pytest

from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.data.settings import DataSettings


@pytest.fixture
def claims():
    """Sixty rows with a column of every kind."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "claim_id": [f"{number:05d}" for number in rng.permutation(900)[:60]],
            "filed": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 60), "D"),
            "amount": np.where(np.arange(60) == 4, np.nan, rng.lognormal(7, 1, 60).round(2)),
            "age": rng.integers(18, 60, 60),
            "city": rng.choice(["Zürich", "New York", "Lyon"], 60),
            "insured": rng.random(60) < 0.5,
            "fraud": np.where(np.arange(60) % 5 == 2, "yes", "no"),
        }
    )


@pytest.fixture
def load(tmp_path):
    """Prepare a DataFrame, a path, or the text of a file."""

    def load(data, *, name="claims.csv", cost_columns=(), **settings):
        settings = {"label": "fraud"} | settings
        if isinstance(data, pd.DataFrame):
            return prepare(DataSettings(**settings), cost_columns=cost_columns, frame=data)
        if isinstance(data, str):
            (tmp_path / name).write_bytes(data.encode())
            data = tmp_path / name
        return prepare(DataSettings(path=data, **settings), cost_columns=cost_columns)

    return load


@pytest.fixture
def column(load):
    """Prepare a file that has the given cells as its column x."""

    def column(*cells, separator="\t", **settings):
        rows = [(cell, row % 2, int(row == 0)) for row, cell in enumerate(cells)]
        lines = [separator.join(map(str, row)) for row in [("x", "other", "fraud"), *rows]]
        return load("\n".join(lines), **settings)

    return column
