"""One iteration of the paper's study, start to exit: a hand-written script against threshgrid."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.common import THRESHGRID, finding, measure
from threshgrid.tasks.study.load import BUILTIN_FOLDER

UNIT = ["classifier", "ratio", "fold"]


def paper_with_onedal(path: Path) -> Path:
    text = (BUILTIN_FOLDER / "paper.toml").read_text()
    for forest in ("random_forest", "extra_trees"):
        text = text.replace(f"[classifiers.{forest}]", f'[classifiers.{forest}]\nengine = "onedal"')
    path.write_text(text)
    return path


def main(data: Path, scratch: Path) -> None:
    options = ("--data", data, "--iterations", 1, "--tune-on", "fitted")
    script = measure(sys.executable, "-m", "benchmarks.baseline", data, scratch / "script.csv")
    finding("joblib script", f"{script.seconds:.0f} s ({script.core_seconds:.0f} core-seconds)")

    ours = measure(THRESHGRID, "run", "paper", *options, "--out", scratch / "ours")
    speed = script.seconds / ours.seconds
    measured = f"{ours.seconds:.0f} s ({ours.core_seconds:.0f} core-seconds), {speed:.2f}x"
    finding("threshgrid", measured, "no slower", speed >= 1)
    units = pd.read_parquet(scratch / "ours/units.parquet")
    fitting = (units.cpu_seconds * units.fit_seconds / units.seconds).sum() / ours.core_seconds
    finding("its core time in fitting and scoring", f"{fitting:.1%}", "90%", fitting >= 0.9)
    theirs = pd.read_csv(scratch / "script.csv").groupby(UNIT).auc.first()
    results = pd.read_parquet(scratch / "ours/results.parquet").astype({"classifier": str, "ratio": str})
    gaps = (results.groupby(UNIT).auc.first() - theirs).abs()
    finding("units with the script's AUC, to 1e-9", f"{(gaps < 1e-9).sum()} of {len(gaps)}")

    fast = measure(
        THRESHGRID, "run", paper_with_onedal(scratch / "fast.toml"), *options, "--out", scratch / "fast"
    )
    speed = script.seconds / fast.seconds
    finding("threshgrid with oneDAL forests", f"{fast.seconds:.0f} s, {speed:.2f}x", "1.6x", speed >= 1.6)
