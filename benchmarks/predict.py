"""The CPU and memory of `threshgrid predict`, from start to exit, against release 0.2.0."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import THRESHGRID, finding, measure
from benchmarks.defaults import release_command

MANY = 1_000_000
CLASSIFIERS = ["logistic_regression", "xgboost", "catboost", "extra_trees"]
GRID = ["--classifiers", ",".join(CLASSIFIERS), "--ratios", "1:3", "--iterations", "1", "--folds", "2"]


def made_up(rows: int) -> pd.DataFrame:
    """An id, twenty numbers, five categories and an amount."""
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.normal(size=(rows, 20)).round(4)).add_prefix("x")
    places = ["north", "south", "east", "west", "web", "shop", "phone", "agent"]
    return frame.assign(
        **{f"word_{place}": random.choice(places, rows) for place in range(5)},
        amount=random.lognormal(5, 1, rows).round(2),
        claim_id="C" + frame.index.astype(str),
        y=(frame.x0 + frame.x1 * frame.x2 + random.normal(size=rows) > 2.8).astype(int),
    )


def main(scratch: Path, large: tuple[str, ...] = ("logistic_regression", "xgboost")) -> None:
    for rows in (1, 5000, MANY // 2, MANY):
        made_up(rows).to_csv(scratch / f"{rows}.csv", index=False)
    commands = {"old": release_command(scratch), "new": [THRESHGRID]}
    for age, command in commands.items():
        measure(*command, "run", scratch / "5000.csv", "--label", "y", *GRID, "--out", scratch / age)
        for name in CLASSIFIERS:
            measure(*command, "fit", scratch / age, "--classifier", name, "--out", scratch / f"{age}-{name}")

    def predicted(age: str, name: str, rows: int):
        files = scratch / f"{age}-{name}", scratch / f"{rows}.csv", "--out", scratch / f"{age}.csv"
        return measure(*commands[age], "predict", *files)

    for rows, names, repeats in ((1, CLASSIFIERS, 3), (MANY, large, 1)):
        for name in names:
            pairs = [[predicted(age, name, rows) for age in commands] for _ in range(repeats)]
            old, new = np.median([[one.core_seconds for one in pair] for pair in pairs], axis=0)
            finding(f"{name}, {rows:,} rows", f"{new:.1f} CPU s against {old:.1f}")
    before, whole = (one.driver_memory / 1e6 for one in pairs[0])
    half = predicted("new", large[-1], MANY // 2).driver_memory / 1e6
    memory = f"{whole:.0f} MB against {before:.0f}; {half:.0f} MB for half the rows"
    finding("Memory", memory, "no growth", whole < 1.15 * half)
