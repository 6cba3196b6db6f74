"""Simulated: the paper's recorded unit times, as sleeps, through the real graph and a real Dask scheduler."""

import logging
import time
from functools import cache
from pathlib import Path

import dask
import pandas as pd
from distributed import Client, LocalCluster

from benchmarks.common import ROOT, finding
from threshgrid.cluster.access import WITHOUT_DASKS_PAGES, Keys
from threshgrid.cluster.execution import Execution
from threshgrid.cluster.pool import Pool
from threshgrid.cluster.worker import DASK_SETTINGS
from threshgrid.tasks.planning.plan import make_plan
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.units.work import Batch, Outcome, record_failure

CORES_PER_NODE = 16
SCALES = {4: 0.5, 16: 1.0}  # nodes, and sleep for each recorded second; the driver's own time is not scaled


@cache
def recorded_seconds() -> dict[tuple[int, int, int], float]:
    units = pd.read_csv(ROOT / "paper/reproduction/units.csv")
    units["arm"] = units.groupby(["classifier", "ratio"], sort=False).ngroup()
    return units.set_index(["arm", "iteration", "fold"]).cpu_seconds.to_dict()


class Sleeper:
    last_ended = 0.0

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def __call__(self, batch: Batch) -> list[Outcome]:
        times = [recorded_seconds()[batch.arm_index, *request.unit[1:]] for request in batch.requests]
        time.sleep(sum(times) * self.scale)
        folder = RunFolder(batch.folder)
        records = [folder.record_name(request.unit, batch.pack) for request in batch.requests]
        for request, record in zip(batch.requests, records, strict=True):  # for the packs to work on
            record_failure(folder, request.unit, record, "simulated")
        Sleeper.last_ended = time.perf_counter()
        return list(map(Outcome, records, times))


def main(data: Path, scratch: Path) -> None:
    study = load_study("paper", {}, {"path": data})
    times = recorded_seconds().values()
    for nodes, scale in SCALES.items():
        folder = RunFolder(scratch / f"replay-{nodes}")
        plan = make_plan(study, folder)
        plan.save()
        cores = nodes * CORES_PER_NODE
        with dask.config.set(DASK_SETTINGS), _nodes(nodes, folder) as cluster, Client(cluster) as client:
            started = time.perf_counter()
            Execution(Pool(client), folder, plan.backlog, lambda _: None, Sleeper(scale)).run()
            finish = (Sleeper.last_ended - started) / scale
        best = max(sum(times) / cores, *times)  # no schedule can beat either
        measured = f"{finish:.1f} s against {best:.1f} s at best, {finish / best - 1:+.1%}"
        finding(f"{nodes} nodes (simulated)", measured, "within 10%", finish <= 1.1 * best)


def _nodes(count: int, folder: RunFolder) -> LocalCluster:
    return LocalCluster(
        n_workers=count,
        threads_per_worker=CORES_PER_NODE,
        processes=False,
        security=Keys(folder.path / "keys").create(),
        host="127.0.0.1",
        scheduler_kwargs=WITHOUT_DASKS_PAGES,
        memory_limit=0,
        silence_logs=logging.ERROR,
    )
