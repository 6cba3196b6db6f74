"""A stand-in for a unit's work that only notes where it ran, so that routing can be tested with no GPU."""

import json
import os
import time
from pathlib import Path

import pandas as pd
from distributed import get_worker

from threshgrid.cluster.execution import Execution
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.units.work import Outcome

MIXED = {"classifiers": ["xgboost", "catboost", "logistic_regression"]}


def note_route(batch):
    worker, arm = get_worker(), RunFolder(batch.folder).read_manifest().arms[batch.arm_index]
    note = {
        "classifier": arm.classifier,
        "worker": str(worker.name),
        "visible": os.getenv("CUDA_VISIBLE_DEVICES"),
        "held": sum(bool(task.resource_restrictions) for task in worker.state.executing),
        "waiting": len(worker.state.constrained),
    }
    time.sleep(0.1)
    with Path(batch.folder, "routes").open("a") as file:
        file.write(json.dumps(note) + "\n")
    return [Outcome("", 0.1)]


def routes_on(pool, plan):
    """The notes of the units for GPUs, and those of the others."""
    Execution(pool, plan.folder, plan.backlog, lambda _: None, note_route).run()
    notes = pd.DataFrame(map(json.loads, (plan.folder.path / "routes").read_text().splitlines()))
    assert len(notes) == len(plan.backlog)
    on_core = notes.classifier == "logistic_regression"
    assert list(notes.held) == list(~on_core) and notes.waiting.max() <= 2
    return notes[~on_core], notes[on_core]
