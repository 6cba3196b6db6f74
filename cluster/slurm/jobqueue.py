"""dask-jobqueue's SLURMCluster, made to start and stop one job at a time and to report a refusal."""

import asyncio
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from distributed import Security
from distributed.deploy.spec import ProcessInterface

from threshgrid.cluster.slurm import queue
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.tasks.study.slurm import SlurmSettings


@contextmanager
def _ctrl_c_kept() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


with _ctrl_c_kept():  # the import installs a handler that exits with status 0
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob


class ScriptedJob(SLURMJob):
    """The stock job joins paths without quoting them, and lets SBATCH_* variables beat its directives."""

    def __init__(self, *args: Any, script: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self._script = script

    def job_script(self) -> str:
        return self._script

    async def start(self) -> None:
        self.job_id = await asyncio.to_thread(queue.submit, self.job_script())
        await ProcessInterface.start(self)

    async def close(self) -> None:
        if self.job_id:
            await asyncio.to_thread(queue.cancel, self.job_id)
        await ProcessInterface.close(self)


def open_cluster(script: str, settings: SlurmSettings, host: str, security: Security) -> SLURMCluster:
    return SLURMCluster(
        job_cls=ScriptedJob,  # type: ignore[arg-type]  # annotated as an instance by mistake
        script=script,
        cores=settings.cores,
        memory=f"{settings.megabytes}MiB",
        security=security,
        scheduler_options={"host": host, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


class Jobs:
    """`scale` and `adapt` neither notice a lost job of several processes nor pass sbatch's errors on."""

    def __init__(self, cluster: SLURMCluster) -> None:
        self._cluster = cluster
        self._scheduler: Any = cluster.scheduler

    @property
    def dashboard_port(self) -> int:
        return int(self._scheduler.http_server.port)

    def start_job(self) -> str:
        return str(self._cluster.sync(self._start_job))

    def stop_job(self, job_id: str) -> None:
        names = [name for name, job in self._cluster.workers.items() if job.job_id == job_id]
        self._cluster.sync(self._cluster.scale_down, names)

    def worker_names(self) -> dict[str, str]:
        """By address."""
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

    async def _worker_names(self) -> dict[str, str]:
        return {worker.address: str(worker.name) for worker in self._scheduler.running}
