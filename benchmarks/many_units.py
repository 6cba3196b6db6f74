"""Whether the cost of a unit stays level from 10,000 trivial units to 100,000."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import THRESHGRID, finding, measure

FOLDS = 5
STUDY = """
ratios = ["original"]
tune_on = ["fitted"]
techniques = ["f_measure", "default"]
classifiers = ["sklearn.dummy.DummyClassifier"]
data = { path = "tiny.csv", label = "y" }
"""


def main(scratch: Path) -> None:
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100), "y": np.arange(100) % 5 == 0})
    frame.to_csv(scratch / "tiny.csv", index=False)
    (scratch / "tiny.toml").write_text(STUDY)

    def run(units: int, out: Path):
        return measure(THRESHGRID, "run", scratch / "tiny.toml", "--iterations", units // FOLDS, "--out", out)

    out = scratch / "many"
    few, many = run(10_000, scratch / "few"), run(100_000, out)
    growth = many.seconds / few.seconds / 10
    costs = f"{few.seconds / 10:.2f} ms at 10,000, {many.seconds / 100:.2f} ms at 100,000: {growth:.2f}x"
    finding("wall time a unit", costs, "within 1.5x", growth <= 1.5)
    finding(
        "driver's peak memory", f"{many.driver_memory / 1e6:.0f} MB", "under 1 GB", many.driver_memory < 1e9
    )
    files = sum(path.is_file() for path in out.rglob("*"))
    finding("files in the finished folder", str(files), "under 1,000", files < 1000)
    for what, usage in (
        ("status", measure(THRESHGRID, "status", out)),
        ("the same run again", run(100_000, out)),
    ):
        finding(what, f"{usage.seconds:.1f} s", "seconds", usage.seconds < 30)
