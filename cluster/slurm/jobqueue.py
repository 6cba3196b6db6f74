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

from cluster.slurm import queue
from cluster.slurm.shell import SlurmError


@contextmanager
def _ctrl_c_kept() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


with _ctrl_c_kept():  # the import installs a handler that exits with status 0
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob


class ScriptedJob(SLURMJob):  # type: ignore[misc]
    """The stock job joins paths without quoting them, and lets SBATCH_* variables beat its directives."""

    def __init__(self, *args: Any, script: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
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


class JobCluster(SLURMCluster):  # type: ignore[misc]
    """`scale` and `adapt` neither notice a lost job of several processes nor pass sbatch's errors on."""

    job_cls = ScriptedJob

    def __init__(self, script: str, cores: int, megabytes: int, host: str, security: Security) -> None:
        super().__init__(
            script=script,
            cores=cores,
            memory=f"{megabytes}MiB",
            security=security,
            scheduler_options={"host": host, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        )

    def start_job(self) -> str:
        return str(self.sync(self._start_job))

    def stop_job(self, job_id: str) -> None:
        self.sync(self.scale_down, [name for name, job in self.workers.items() if job.job_id == job_id])

    def worker_names(self) -> dict[str, str]:
        """By address."""
        return dict(self.sync(self._worker_names))

    async def _start_job(self) -> str:
        name = uuid4().hex
        self.worker_spec[name] = self.new_spec
        try:
            await self
        except SlurmError:
            await self.scale_down([name])
            raise
        return str(self.workers[name].job_id)

    async def _worker_names(self) -> dict[str, str]:
        return {worker.address: str(worker.name) for worker in self.scheduler.running}
