"""A plan on a pool: the units fan out, and their results are gathered and reduced."""

import logging
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import KilledWorker

from threshgrid.cluster.dispatch import Dispatcher
from threshgrid.cluster.pool import Pool
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.heartbeat import Heartbeat, write_heartbeat
from threshgrid.tasks.tables.steps import gather, reduce

log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """How far the units have come."""

    done: int
    failed: int
    total: int
    cores: int
    seconds_left: float | None  # None while there is no worker


def run_units(pool: Pool, plan: Plan, show: Callable[[Progress], None]) -> None:
    """Runs and packs every unit that is owed, and calls `show` about once a second."""
    folder = plan.folder
    if pool.dashboard:
        log.info(f"Dashboard: {pool.dashboard}")
    if pool.tunnel:
        log.info(f"  To open it from your own machine, first run there: {pool.tunnel}")
    dispatcher = Dispatcher(pool, folder, plan.backlog)

    def progress() -> Progress:
        total = plan.backlog.total
        return Progress(
            dispatcher.done, dispatcher.failed, total, dispatcher.cores, dispatcher.seconds_left()
        )

    with ThreadPoolExecutor(1) as packer:
        packing = packer.submit(folder.pack, everything=False)
        for _ in dispatcher.ticks():
            show(progress())
            write_heartbeat(folder, _heartbeat(dispatcher, pool))
            if packing.done():
                packing.result()
                packing = packer.submit(folder.pack, everything=False)
        show(progress())
        packing.result()
    folder.pack()


def gather_and_reduce(pool: Pool, folder: RunFolder) -> None:
    """Writes the results and the mean tables on a worker or, if none lasts to the end, in this process."""
    if pool.workers():
        pool.rescale(waiting=1, busy=())  # one is enough from here
    kept = list(pool.workers())  # Dask may not have missed the others yet
    stage: Any = folder
    for step in (gather, reduce):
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
    reduce(gather(folder))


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
