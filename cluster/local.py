"""Workers on this machine: one process a core, as far as memory allows."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
from distributed import Client, LocalCluster, Nanny

from threshgrid.cluster.access import WITHOUT_DASKS_PAGES, Keys, serve_dashboard
from threshgrid.cluster.forks import ctrl_c_kept_from_children
from threshgrid.cluster.graph import Machine
from threshgrid.cluster.limits import granted_cores, granted_memory
from threshgrid.cluster.pool import Pool
from threshgrid.cluster.worker import DASK_SETTINGS, GPU_COUNT, allow_many_connections

USABLE_MEMORY = 0.85


class LocalPool(Pool):
    def abandon(self) -> None:
        assert self.client.cluster
        self.client.sync(_kill, list(self.client.cluster.workers.values()))


async def _kill(nannies: list[Nanny]) -> None:
    for nanny in nannies:
        nanny.close_gracefully()  # so that it starts no other worker
        if nanny.process and nanny.process.process:
            await nanny.process.process.kill()


def worker_count(needed: float, cores: int | None = None, memory: int | None = None) -> int:
    """How many workers of `needed` bytes fit in those cores and bytes, or else in what is granted."""
    cores, memory = cores or granted_cores(), memory or granted_memory()
    return max(1, min(cores, int(memory * USABLE_MEMORY / max(needed, 1))))


@contextmanager
def local_pool(
    workers: int, *, cores: int | None = None, gpus: int = 0, imports_main: bool = False
) -> Iterator[Pool]:
    """Starts that many workers on this machine, and stops them afterwards.

    They share `cores`, which is one each by default, and the first `gpus` of them have a GPU each.
    Workers import the caller's script only with `imports_main`, so others need no `__main__` guard.
    """
    allow_many_connections()
    with ExitStack() as stack:
        if not imports_main:
            stack.enter_context(_main_script_hidden())
        stack.enter_context(dask.config.set(DASK_SETTINGS | {GPU_COUNT: gpus}))
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="threshgrid-"))
        with ctrl_c_kept_from_children():
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    security=Keys(Path(scratch, "keys")).create(),
                    scheduler_kwargs=WITHOUT_DASKS_PAGES,
                    memory_limit=0,  # Dask would count the mapped data once for each worker
                    local_directory=scratch,
                    silence_logs=logging.CRITICAL,
                    preload=["threshgrid.cluster.worker"],
                )
            )
            serve_dashboard(cluster.scheduler)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield LocalPool(client, Machine(cores or workers, workers))


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """Hides the caller's script from workers that start, or start again, within the block."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, object] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        main.update(hidden)
