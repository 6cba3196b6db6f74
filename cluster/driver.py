"""One run from start to end: plan, fan the units out, then gather, reduce and report."""

import os
import socket
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
from distributed import Client, KilledWorker

from cluster.briefing import brief
from cluster.dispatch import Dispatcher
from cluster.local import local_pool, worker_count
from cluster.pool import Pool
from cluster.progress import progress_display
from cluster.terminal import say
from tasks import outputs
from tasks.errors import InputError
from tasks.planning.plan import Plan, make_plan
from tasks.store.folder import RunFolder
from tasks.store.heartbeat import Heartbeat, write_heartbeat
from tasks.store.tally import Tally, tally_all
from tasks.study.load import load_study
from tasks.study.model import Study

Frames = Mapping[str, pd.DataFrame]
OpenPool = Callable[[Plan], AbstractContextManager[Pool]]


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    tally: Tally

    @property
    def complete(self) -> bool:
        return self.tally.complete

    @property
    def results(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder.results_path)


def run(
    study: Study | str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    client: Client | None = None,
    *,
    data: pd.DataFrame | Frames | None = None,
    workers: int | None = None,
) -> Run:
    """Runs the units that `out` does not hold yet, on `client` or else on this machine's cores.

    `study` is a study file, "demo", "paper", or a dict with a study file's keys. `data` stands in for the
    data file: a DataFrame, or one for each data set by name. Bad input raises `InputError`.
    """
    study = study if isinstance(study, Study) else load_study(study)
    if isinstance(data, pd.DataFrame):
        data = {next(iter(study.datasets)): data} if len(study.datasets) == 1 else {"": data}
    if data and not data.keys() <= study.datasets.keys():
        raise InputError(f"Give data as a dict with a DataFrame for any of: {', '.join(study.datasets)}.")
    open_pool = on_this_machine(workers) if client is None else lambda _: nullcontext(Pool(client))
    return drive(study, folder_for(study, out), open_pool, data)


def folder_for(study: Study, out: str | Path | None) -> RunFolder:
    return RunFolder(out or Path("runs") / Path(study.name).name)


def on_this_machine(workers: int | None) -> OpenPool:
    return lambda plan: local_pool(workers or worker_count(plan.backlog))


def drive(study: Study, folder: RunFolder, open_pool: OpenPool, frames: Frames | None = None) -> Run:
    folder.refuse_if_unusable()
    # A new folder is made only once the plan holds, so that bad input leaves nothing behind.
    plan = None if folder.exists() else _checked_plan(study, folder, frames)
    with folder.lock():
        folder.driver_path.unlink(missing_ok=True)  # an earlier driver's
        if plan is None or folder.exists():
            folder.pack()  # tasks refer to stored scores by file, and only packs stay put
            plan = _checked_plan(study, folder, frames)
        brief(plan)
        plan.save()
        plan.datasets.clear()  # workers map the saved copy

        if len(plan.backlog):
            with open_pool(plan) as pool:
                _fan_out(pool, plan)
                _reduce_on(pool, folder)
        elif not outputs.are_current(folder):
            outputs.write_all(folder)
        return Run(folder, tally_all(plan.manifest, folder.read_ledger()))


def _checked_plan(study: Study, folder: RunFolder, frames: Frames | None) -> Plan:
    plan = make_plan(study, folder, frames)
    plan.refuse_if_disk_is_short()
    return plan


def _fan_out(pool: Pool, plan: Plan) -> None:
    folder, dashboard = plan.folder, pool.dashboard
    if dashboard:
        say(f"Dashboard: {dashboard}")
    if pool.tunnel:
        say(f"  To open it from your own machine, first run there: {pool.tunnel}")
    dispatcher = Dispatcher(pool, folder, plan.backlog)
    with progress_display(dispatcher, plan.backlog.total) as show, ThreadPoolExecutor(1) as packer:
        packing = packer.submit(folder.pack, everything=False)
        for _ in dispatcher.ticks():
            show()
            write_heartbeat(folder, _heartbeat(dispatcher, pool))
            if packing.done():
                packing.result()
                packing = packer.submit(folder.pack, everything=False)
        show()
        packing.result()
    folder.pack()


def _heartbeat(dispatcher: Dispatcher, pool: Pool) -> Heartbeat:
    return Heartbeat(
        host=socket.gethostname(),
        pid=os.getpid(),
        written_at=time.time(),
        dashboard=pool.dashboard,
        tunnel=pool.tunnel,
        jobs=pool.jobs(),
        cores=dispatcher.cores,
        running=dispatcher.running,
        seconds_left=dispatcher.seconds_left(),
    )


def _reduce_on(pool: Pool, folder: RunFolder) -> None:
    """The tail of the graph. If the pool has no worker to the end, the driver does it."""
    if pool.workers():
        pool.tend(waiting=1, busy=())  # one is enough from here
    kept = list(pool.workers())  # Dask may not have missed the others yet
    stage: Any = folder
    for step in outputs.STEPS:
        key = f"{step.__name__}-{uuid4().hex}"
        stage = pool.client.submit(step, stage, key=key, workers=kept, allow_other_workers=True)
    while pool.workers():
        try:
            stage.result(timeout=1)
        except TimeoutError:
            continue
        except KilledWorker:
            break
        return
    stage.cancel()
    outputs.write_all(folder)
