"""One iteration of the paper's study, start to exit: a hand-written script against threshgrid."""

import runpy
import sys
from pathlib import Path

import pandas as pd

from benchmarks.common import ROOT, THRESHGRID, finding, measure
from threshgrid.tasks.study.load import BUILTIN_FOLDER

UNIT = ["classifier", "ratio", "fold"]


def paper_with_onedal(path: Path) -> Path:
    text, table = (BUILTIN_FOLDER / "paper.toml").read_text(), "[classifiers.random_forest]"
    path.write_text(text.replace(table, f'{table}\nengine = "onedal"'))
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
    speed = script.core_seconds / fast.core_seconds
    measured = f"{fast.seconds:.0f} s ({fast.core_seconds:.0f} core-seconds), {speed:.2f}x in CPU"
    finding("threshgrid with oneDAL's random forest", measured, "1.5x", speed >= 1.5)


def fast_forest(data: Path, scratch: Path) -> None:
    """Ten iterations of oneDAL's random forest alone, beside the recorded means of scikit-learn's."""
    options = ("--data", data, "--classifiers", "random_forest", "--tune-on", "fitted")
    usage = measure(
        THRESHGRID, "run", paper_with_onedal(scratch / "fast.toml"), *options, "--out", scratch / "run"
    )
    finding("300 units", f"{usage.core_seconds:.0f} core-seconds")
    rules = runpy.run_path(str(ROOT / "tools/check-paper"))
    for name, tolerances in (("ranking", rules["RANKING_TOLERANCE"]), ("thresholds", rules["ROW_TOLERANCE"])):
        published = _forest_rows(ROOT / f"paper/{name}.csv")
        passed = []
        for folder in (scratch / "run/tables", ROOT / "paper/reproduction"):
            means = _forest_rows(folder / f"{name}.csv").reindex(published.index)
            is_near = (means - published)[list(tolerances)].abs().le(pd.Series(tolerances)).all(axis=1)
            if name == "thresholds":
                factor = rules["THRESHOLD_FACTOR"]
                is_near &= (means["threshold"] / published["threshold"]).between(1 / factor, factor)
            passed.append(is_near.sum())
        counts = f"{passed[0]} of {len(published)}, and {passed[1]} with scikit-learn"
        finding(f"Rows of {name}.csv within tolerance", counts, "as many", passed[0] >= passed[1])


def _forest_rows(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path).query("classifier == 'random_forest'")
    rows = rows.query("tune_on == 'fitted'") if "tune_on" in rows else rows
    return rows.set_index([name for name in ("ratio", "technique") if name in rows]).select_dtypes("number")
