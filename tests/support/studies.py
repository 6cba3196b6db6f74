"""Small studies, and ways to run them: in this process, or as the real command."""

import json
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from threshgrid import outputs
from threshgrid.cli.main import app
from threshgrid.request import RunRequest
from threshgrid.tasks.intake.pieces import in_turn
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import gather_results
from threshgrid.tasks.tables.standings import next_round
from threshgrid.tasks.units.work import Batch, run_batch

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
THRESHGRID = str(Path(sys.executable).with_name("threshgrid"))
PATIENCE_SECONDS = 180


def rare_events(rows=600, positives=60, seed=0):
    """Three informative columns and one of noise."""
    random = np.random.default_rng(seed)
    label = random.permutation(rows) < positives
    values = random.normal(size=(rows, 4)) + np.outer(label, [1.5, 1.0, 0.5, 0.0])
    return pd.DataFrame(values, columns=list("abcd")).assign(y=label.astype(int))


def small_study(**changes):
    return {
        "iterations": 1,
        "folds": 3,
        "ratios": ["1:1", "original"],
        "tune_on": ["training_fold"],
        "techniques": ["f_measure", "default"],
        "classifiers": ["logistic_regression"],
        "data": {"label": "y"},
    } | changes


def plan_of(study, out, frame):
    study = load_study(study)
    return RunRequest(
        study, RunFolder(out), {} if frame is None else dict.fromkeys(study.datasets, frame)
    ).plan(lambda: nullcontext(in_turn))


def batches_of(plan):
    """A batch for each unit that a saved plan owes, in the study's order."""
    folder, key = plan.folder, plan.folder.manifest_key()
    return [
        Batch(str(folder.path), key, queue.arm_index, (request,), folder.new_pack_name())
        for queue in plan.backlog.queues
        for request in queue.requests
    ]


def run_round(plan):
    for batch in batches_of(plan):
        for outcome in run_batch(batch):
            assert outcome.error is None, outcome.error
    plan.folder.pack()


def decided(plan):
    """The plan of a race's final, saved."""
    plan = next_round(plan, Tables.so_far(plan.folder))
    plan.folder.write_manifest(plan.manifest)
    return plan


def write_all(folder):
    """Gathers the units, writes the tables and the report, and returns the tables."""
    tables = outputs.write_tables(folder)
    outputs.write_report(tables)
    return tables


def run_here(study, out, frame=None, *, write_outputs=False):
    """Runs a study's units in this process, without Dask, and returns its results."""
    plan = plan_of(study, out, frame)
    plan.save()
    folder = plan.folder
    run_round(plan)
    if plan.manifest.is_racing:
        run_round(plan := decided(plan))
    if write_outputs:
        write_all(folder)
    return gather_results(folder, plan.manifest)


def write_study(folder, study, frame=None):
    """Writes study.toml and data.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    (rare_events() if frame is None else frame).to_csv(folder / "data.csv", index=False)
    study = study | {"data": study["data"] | {"path": "data.csv"}}
    (folder / "study.toml").write_text("\n".join(f"{key} = {_toml(value)}" for key, value in study.items()))
    return folder / "study.toml"


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def environment(**changes):
    """Lets a command import the estimators in this folder."""
    return os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | changes


def command(*arguments):
    """Runs a command in this process. Bad input raises."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def threshgrid(*arguments, cwd=None, env=None):
    return subprocess.run(
        [THRESHGRID, *map(str, arguments)],
        cwd=cwd,
        env=env or environment(),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found
