"""Made-up claims, and the ways to save them as a large table."""

import numpy as np
import pandas as pd


def claims(rows=20_000, seed=0):
    """Providers have 10 rows each. About 2% of the rows are positive, by procedure and by amount."""
    random = np.random.default_rng(seed)
    procedure, markup = (600 * random.random(rows) ** 3).astype(int), random.normal(size=rows)
    risk = np.random.default_rng(0).normal(size=600)[procedure] + 1.5 * markup - 5.3
    return pd.DataFrame(
        {
            "claim_id": [f"C{number}" for number in random.permutation(rows)],
            "provider": [f"P{row // 10}" for row in range(rows)],
            "procedure": [f"PR{code}" for code in procedure],
            "region": random.choice(["north", "south", "west"], rows),
            "charged": (100 * np.exp(markup / 3)).round(2),
            "age": np.where(random.random(rows) < 0.05, np.nan, random.integers(20, 90, rows)),
            "noise": random.normal(size=rows),
            "y": (random.random(rows) < 1 / (1 + np.exp(-risk))).astype(int),
        }
    )


def as_folder(frame, path, parts=4):
    path.mkdir()
    for part, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
        frame.iloc[rows].to_parquet(path / f"part-{part}.parquet", index=False, row_group_size=2_000)
    return path


def as_file(frame, path):
    if ".csv" in path.name:
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    elif path.suffix == ".feather":
        frame.to_feather(path, chunksize=3_000)
    else:
        frame.to_parquet(path, index=False, row_group_size=3_000)
    return path
