"""The driver's pool on SLURM."""

import getpass
import os
import shlex
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import dask
from distributed import Client

from threshgrid.cluster.pool import Death, Pool
from threshgrid.cluster.slurm.fleet import Fleet
from threshgrid.cluster.slurm.jobqueue import Jobs, open_cluster
from threshgrid.cluster.slurm.keys import Keys
from threshgrid.cluster.slurm.request import jobs_for, processes_per_job, scheduler_host
from threshgrid.cluster.slurm.script import keys_path, worker_script
from threshgrid.cluster.slurm.shell import own_job
from threshgrid.cluster.slurm.sweep import swept
from threshgrid.cluster.worker import DASK_SETTINGS
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.heartbeat import SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings

WHOLE_LIFE = 0.9  # a batch that had this share of its worker's life would fare no better on a new one


@dataclass
class Sighting:
    name: str
    first: float
    last: float

    @property
    def job_id(self) -> str:
        return self.name.partition("-")[0]


class SlurmPool(Pool):
    def __init__(
        self, client: Client, jobs: Jobs, settings: SlurmSettings, folder: RunFolder, processes: int
    ) -> None:
        super().__init__(client)
        self._jobs, self._settings, self._processes = jobs, settings, processes
        self._fleet = Fleet(jobs, settings, folder)
        self._port = jobs.dashboard_port
        self._seen: dict[str, Sighting] = {}
        self._fewest_left = float("inf")

    @property
    def dashboard(self) -> str:
        return f"http://127.0.0.1:{self._port}/status"

    @property
    def tunnel(self) -> str:
        """The dashboard listens on loopback, so the tunnel must end on the driver's own machine."""
        user, host, login = getpass.getuser(), socket.gethostname(), os.getenv("SLURM_SUBMIT_HOST")
        jump = ["-J", f"{user}@{login}"] if login and login != host else []
        return shlex.join(
            ["ssh", "-N", "-L", f"{self._port}:127.0.0.1:{self._port}", *jump, f"{user}@{host}"]
        )

    def jobs(self) -> list[SlurmJob]:
        workers = [member.job for member in self._fleet.members.values()]
        if not (driver := own_job()):
            return workers
        name, node = os.getenv("SLURM_JOB_NAME", ""), os.getenv("SLURMD_NODENAME", "")
        return [SlurmJob(id=driver, name=name, role="driver", state="RUNNING", node=node), *workers]

    def workers(self) -> dict[str, int]:
        now, present = time.monotonic(), self._jobs.worker_names()
        for address, name in present.items():
            self._seen.setdefault(address, Sighting(name, now, now)).last = now
        return {address: 1 for address in present if self._seen[address].job_id in self._fleet.members}

    def rescale(self, waiting: int, busy: Collection[str]) -> None:
        left = waiting + len(busy)
        if left < self._fewest_left:
            self._fewest_left = left
            self._fleet.note_progress()
        self._fleet.watch(self._jobs_of(self.workers()))
        self._fleet.resize(jobs_for(left, self._settings, self._processes), self._jobs_of(busy))

    def explain(self, worker: str, seconds: float) -> Death | None:
        seen = self._seen[worker]
        if ending := self._fleet.endings.get(seen.job_id):
            return death_with_job(ending, seconds, life=seen.last - seen.first)
        # Its job seems to live. Only a successor proves that, as SLURM takes minutes to miss a node.
        present = self.workers()
        if worker in present:
            return Death("its result never reached the driver. Check interface under [slurm]", blamed=True)
        restarted = any(self._seen[address].name == seen.name for address in present)
        overdue = time.monotonic() - seen.last > 2 * self._settings.startup_seconds
        return super().explain(worker, seconds) if restarted or overdue else None

    def _jobs_of(self, workers: Collection[str]) -> set[str]:
        return {self._seen[address].job_id for address in workers}


def death_with_job(ending: str, seconds: float, life: float) -> Death:
    """For a batch that had run for `seconds` on a worker that lived for `life`."""
    if ending == "TIMEOUT" and seconds >= WHOLE_LIFE * life:
        return Death(
            "it did not finish in a worker job's walltime. Raise walltime under [slurm]", blamed=True
        )
    if ending == "OUT_OF_MEMORY":
        return Death("its job ran out of memory. Raise memory under [slurm]", blamed=True)
    return Death(f"its job ended as {ending}", blamed=False)


@contextmanager
def slurm_pool(settings: SlurmSettings, plan: Plan) -> Iterator[Pool]:
    folder, keys = plan.folder, Keys(keys_path(plan.folder))
    processes = processes_per_job(settings, plan.backlog)
    script = worker_script(settings, folder, processes)
    folder.slurm_path.mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        stack.enter_context(swept(folder, settings))
        security = keys.create()
        cluster = stack.enter_context(open_cluster(script, settings, scheduler_host(settings), security))
        keys.publish(cluster.scheduler_address)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        yield SlurmPool(client, Jobs(cluster), settings, folder, processes)
