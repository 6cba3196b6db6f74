"""What a finished run of the paper's study costs to ask again, and how well `plan` foresaw it."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd

from benchmarks.common import ROOT, THRESHGRID, finding, measure
from threshgrid.tasks.planning.pilot import Pilots
from threshgrid.tasks.planning.plan import make_plan
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study

FINISHED = ROOT / "runs/paper"


def start_up(scratch: Path) -> None:
    def best(*command: object) -> float:
        return min(measure(*command).seconds for _ in range(5))

    run = scratch / "small"
    measure(THRESHGRID, "run", "demo", "--classifiers", "logistic_regression", "--out", run)
    pandas = best(sys.executable, "-c", "import pandas")
    for arguments in (("--help",), ("status", run)):
        seconds = best(THRESHGRID, *arguments)
        measured = f"{seconds:.2f} s, {seconds / pandas:.2f}x `import pandas`"
        finding(arguments[0], measured, "about as quick", seconds <= 1.5 * pandas)


def forecast(data: Path, scratch: Path) -> None:
    recorded = pd.read_csv(ROOT / "paper/reproduction/units.csv")
    plan = make_plan(load_study("paper", {}, {"path": data}), RunFolder(scratch / "unused"))
    Pilots().run(plan)
    for what, estimate, truth in (
        ("core-hours", plan.backlog.seconds_left() / 3600, recorded.cpu_seconds.sum() / 3600),
        ("GB a worker", plan.backlog.worker_memory() / 1e9, recorded.peak_memory.max() / 1e9),
        ("seconds on 64 cores", plan.backlog.wall_seconds(64), recorded.cpu_seconds.sum() / 64),
    ):
        finding(
            what,
            f"{estimate:.3g} planned, {truth:.3g} recorded",
            "a factor of 2",
            0.5 <= estimate / truth <= 2,
        )


def new_technique(data: Path, scratch: Path) -> None:
    if not RunFolder(FINISHED).exists():
        finding("skipped", "it needs the finished study in runs/paper: threshgrid run paper")
        return
    copy = shutil.copytree(FINISHED, scratch / "paper", copy_function=os.link)  # files are never rewritten
    first = pd.read_parquet(copy / "units.parquet").cpu_seconds.sum()
    techniques = [
        word for name in (*load_study("paper").techniques, "f_beta(3)") for word in ("--technique", name)
    ]
    usage = measure(THRESHGRID, "run", "paper", "--data", data, *techniques, "--out", copy)
    share = usage.core_seconds / first
    measured = f"{usage.seconds:.0f} s; {usage.core_seconds:.0f} of {first:,.0f} core-seconds, {share:.2%}"
    finding("with tables and report", measured, "under 2%", share < 0.02)
