"""The driver's pool on SLURM, on top of dask-jobqueue."""

import asyncio
import getpass
import logging
import os
import shlex
import signal
import socket
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, Security
from distributed.deploy.spec import ProcessInterface

from threshgrid.cluster.access import WITHOUT_DASKS_PAGES, Keys, serve_dashboard
from threshgrid.cluster.graph import Machine
from threshgrid.cluster.pool import Death, Demand, Pool
from threshgrid.cluster.slurm.fleet import Fleet
from threshgrid.cluster.slurm.network import scheduler_host
from threshgrid.cluster.slurm.preflight import jobs_for, processes_per_job
from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.script import keys_path, worker_script
from threshgrid.cluster.slurm.shell import SlurmError, own_job
from threshgrid.cluster.slurm.sweep import swept
from threshgrid.cluster.worker import DASK_SETTINGS, allow_many_connections
from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.store.folder import RunFolder, SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings

WHOLE_LIFE = 0.9  # a batch that had this share of its worker's life would fare no better on a new one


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
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="slurm")
        self._call: Future[None] | None = None
        self._is_closed = False

    def close(self) -> None:
        """Waits for the call under way, so that no job comes after the clean-up."""
        self._is_closed = True
        self._thread.shutdown()

    def in_background(self, work: Callable[[], None]) -> None:
        """Starts the work, unless the last is still under way. It raises what that one raised."""
        if self._call and not self._call.done():
            return
        if self._call:
            self._call.result()
        self._call = self._thread.submit(work)

    def start_job(self) -> str:
        if self._is_closed:
            raise RunStopped("The driver is ending.")
        return str(self._cluster.sync(self._start_job))

    def stop_job(self, job_id: str) -> None:
        self._cluster.sync(self._stop_job, job_id)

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


@dataclass
class Sighting:
    """When the driver saw a worker, and since when with its latest task."""

    name: str
    first: float
    last: float
    tasks: tuple[object, ...] = ()
    busy_since: float = float("inf")

    @property
    def job_id(self) -> str:
        return self.name.partition("-")[0]


class SlurmPool(Pool):
    def __init__(
        self, client: Client, jobs: Jobs, settings: SlurmSettings, folder: RunFolder, processes: int
    ) -> None:
        super().__init__(client, Machine(settings.cores, processes))
        self._jobs, self._settings, self._processes = jobs, settings, processes
        self._fleet = Fleet(jobs, settings, folder)
        assert client.cluster and client.cluster.scheduler
        self._scheduler: Any = client.cluster.scheduler
        self._port = self._scheduler.http_server.port
        self._seen: dict[str, Sighting] = {}
        self._tasks = 0

    @property
    def dashboard(self) -> str:
        return f"http://127.0.0.1:{self._port}/status"

    @property
    def tunnel(self) -> str:
        """The ssh command for the dashboard. That listens on loopback, so it ends on the driver's machine."""
        user, host, login = getpass.getuser(), socket.gethostname(), os.getenv("SLURM_SUBMIT_HOST")
        jump = ["-J", f"{user}@{login}"] if login and login != host else []
        return shlex.join(
            ["ssh", "-N", "-L", f"{self._port}:127.0.0.1:{self._port}", *jump, f"{user}@{host}"]
        )

    def jobs(self) -> list[SlurmJob]:
        workers = [member.job for member in list(self._fleet.members.values())]  # a thread changes it
        if not (driver := own_job()):
            return workers
        name, node = os.getenv("SLURM_JOB_NAME", ""), os.getenv("SLURMD_NODENAME", "")
        return [SlurmJob(id=driver, name=name, role="driver", state="RUNNING", node=node), *workers]

    def cores(self) -> int:
        return len(self._workers())

    def rescale(self, tasks: int, on_gpus: int = 0) -> None:
        if tasks != self._tasks:
            self._tasks = tasks
            self._fleet.note_progress()
        workers, running = self._workers(), self.client.processing()
        for address in workers:
            if (now := tuple(running.get(address, ()))) != self._seen[address].tasks:
                self._seen[address].tasks, self._seen[address].busy_since = now, time.monotonic()
        busy = self._jobs_of([address for address in workers if self._seen[address].tasks])
        wanted = jobs_for(tasks, self._settings, self._processes, on_gpus)
        self._jobs.in_background(partial(self._fleet.tend, wanted, self._jobs_of(workers), busy))

    def explain(self, worker: str) -> Death | None:
        if (seen := self._seen.get(worker)) is None:  # it lived for less than a tick
            return super().explain(worker)
        if ending := self._fleet.endings.get(seen.job_id):
            return death_with_job(ending, seen.last - seen.busy_since, life=seen.last - seen.first)
        if (member := self._fleet.members.get(seen.job_id)) and member.job.state == "SUSPENDED":
            return Death("its job was suspended", is_blamed=False)
        # Its job seems to live. Only a successor proves that, as SLURM takes minutes to miss a node.
        restarted = any(one.name == seen.name and one.first > seen.last for one in self._seen.values())
        overdue = time.monotonic() - seen.last > 2 * self._settings.startup_seconds
        if restarted or overdue:
            return super().explain(worker)
        self._fleet.look_soon()
        return None

    def _workers(self) -> list[str]:
        """The addresses of the workers whose jobs are still ours."""
        now, present = time.monotonic(), self.client.sync(self._worker_names)
        for address, name in present.items():
            self._seen.setdefault(address, Sighting(name, now, now)).last = now
        return [address for address in present if self._seen[address].job_id in self._fleet.members]

    async def _worker_names(self) -> dict[str, str]:
        return {worker.address: str(worker.name) for worker in self._scheduler.running}

    def _jobs_of(self, workers: Collection[str]) -> set[str]:
        return {self._seen[address].job_id for address in workers}


def death_with_job(ending: str, seconds: float, life: float) -> Death:
    """Whether a job's ending is blamed on a batch that ran `seconds` on a worker that lived for `life`."""
    if ending == "TIMEOUT" and seconds >= WHOLE_LIFE * life:
        return Death(
            "it did not finish in a worker job's walltime. Raise walltime under [slurm]", is_blamed=True
        )
    if ending == "OUT_OF_MEMORY":
        return Death("its job ran out of memory. Raise memory under [slurm]", is_blamed=True)
    return Death(f"its job ended as {ending}", is_blamed=False)


@contextmanager
def slurm_pool(settings: SlurmSettings, demand: Demand) -> Iterator[Pool]:
    """Opens a pool whose workers run in SLURM jobs, and leaves no job or key behind."""
    folder, keys = demand.folder, Keys(keys_path(demand.folder))
    demand.refuse_memory(settings.megabytes * 2**20)
    processes = processes_per_job(settings, demand.worker_memory)
    script = worker_script(settings, folder, processes)
    folder.slurm_path.mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        stack.enter_context(swept(folder, settings))
        security = keys.create()
        cluster = stack.enter_context(open_cluster(script, settings, scheduler_host(settings), security))
        keys.publish(cluster.scheduler_address)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        jobs = stack.enter_context(closing(Jobs(cluster)))
        yield SlurmPool(client, jobs, settings, folder, processes)
