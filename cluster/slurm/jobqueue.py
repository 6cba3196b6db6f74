"""dask-jobqueue's SLURMCluster, made to start and stop one job at a time and to report a refusal."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Security
from distributed.deploy.spec import ProcessInterface

from threshgrid.cluster.dashboard import WITHOUT_DASKS_PAGES, serve_dashboard
from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.cluster.worker import allow_many_connections
from threshgrid.tasks.study.slurm import SlurmSettings

T = TypeVar("T")


@contextmanager
def _ctrl_c_kept() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


with _ctrl_c_kept():  # the import installs a handler that exits with status 0
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob


class ScriptedJob(SLURMJob):
    """A job that submits our own script.

    The stock job joins paths without quoting them, and lets SBATCH_* variables beat its directives.
    """

    def __init__(self, *args: Any, script: str, slurm_queue: Queue, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self._script, self._queue = script, slurm_queue

    def job_script(self) -> str:
        return self._script

    async def start(self) -> None:
        self.job_id = await asyncio.to_thread(self._queue.submit, self.job_script())
        await ProcessInterface.start(self)

    async def close(self) -> None:
        if self.job_id:
            await asyncio.to_thread(self._queue.cancel, self.job_id)
        await ProcessInterface.close(self)


def open_cluster(script: str, settings: SlurmSettings, host: str, security: Security) -> SLURMCluster:
    allow_many_connections()
    cluster = SLURMCluster(
        job_cls=ScriptedJob,  # type: ignore[arg-type]  # annotated as an instance by mistake
        script=script,
        slurm_queue=Queue(settings.cluster),
        cores=settings.cores,
        memory=f"{settings.megabytes}MiB",
        security=security,
        scheduler_options={"host": host, **WITHOUT_DASKS_PAGES},
        silence_logs=logging.CRITICAL,
    )
    assert cluster.scheduler
    serve_dashboard(cluster.scheduler)
    return cluster


class Jobs:
    """Starts and stops the cluster's jobs one by one.

    `scale` and `adapt` neither notice a lost job of several processes nor pass sbatch's errors on.
    """

    def __init__(self, cluster: SLURMCluster) -> None:
        self._cluster = cluster
        self._scheduler: Any = cluster.scheduler
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="slurm")
        self._is_closed = False

    def close(self) -> None:
        """Waits for the call under way, so that no job comes after the clean-up, and drops the rest."""
        self._is_closed = True
        self._thread.shutdown(cancel_futures=True)

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        """Runs it after all that was given before. A call to SLURM can take seconds."""
        return self._thread.submit(work)

    @property
    def dashboard_port(self) -> int:
        return int(self._scheduler.http_server.port)

    def start_job(self) -> str:
        if self._is_closed:
            raise SlurmError("the driver is ending")
        return str(self._cluster.sync(self._start_job))

    def stop_job(self, job_id: str) -> None:
        self._cluster.sync(self._stop_job, job_id)

    def worker_names(self) -> dict[str, str]:
        """Each worker's name, by its address."""
        return dict(self._cluster.sync(self._worker_names))

    async def _start_job(self) -> str:
        cluster, name = self._cluster, uuid4().hex
        cluster.worker_spec[name] = cluster.new_spec
        try:
            await cluster  # starts what its spec has gained
        except SlurmError:
            await cluster.scale_down([name])
            raise
        return str(cluster.workers[name].job_id)

    async def _stop_job(self, job_id: str) -> None:
        cluster = self._cluster
        await cluster.scale_down([name for name, job in cluster.workers.items() if job.job_id == job_id])

    async def _worker_names(self) -> dict[str, str]:
        return {worker.address: str(worker.name) for worker in self._scheduler.running}
