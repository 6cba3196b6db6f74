"""What the driver needs from a place to run: a Dask client, and answers about its workers."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import dask
from distributed import Client, KilledWorker, LocalCluster, Scheduler

from threshgrid.cluster.graph import Machine
from threshgrid.cluster.worker import GPU, KEEP_RESTARTING
from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.folder import RunFolder, SlurmJob

if TYPE_CHECKING:
    from distributed import Future

log = logging.getLogger(__name__)

DEATHS = (KilledWorker, MemoryError)  # the errors that another try may not meet


class Death(NamedTuple):
    """Why a worker vanished."""

    reason: str  # a clause about the unit that it ran
    is_blamed: bool  # whether it uses up one of the unit's attempts
    had_company: bool = False  # whether the worker held other tasks too, ours or not


class Demand(NamedTuple):
    """What a pool is opened for."""

    folder: RunFolder
    worker_memory: float  # in bytes
    imports_main: bool = False  # whether workers need the caller's own script
    refuse_memory: Callable[[int], None] = lambda _: None  # raises if a machine with that much has too little

    @classmethod
    def of(cls, plan: Plan) -> Self:
        parts = (part for arm in plan.manifest.arms for part in (arm.recipe.learner, arm.recipe.sampler))
        names_main = any(part and part.name.startswith("__main__") for part in parts)
        return cls(plan.folder, plan.backlog.worker_memory(), names_main, plan.refuse_if_memory_is_short)


class Pool:
    """Any Dask client, taken as it is. Subclasses own their workers and know more about them."""

    def __init__(self, client: Client, machine: Machine | None = None) -> None:
        self.client = client
        self.machine = machine  # None if its cores are not ours to share out
        self._has_warned = self._has_had_gpus = False

    @property
    def dashboard(self) -> str | None:
        return str(self.client.dashboard_link) or None

    @property
    def tunnel(self) -> str | None:
        """The command that brings the dashboard to the user's own machine, if it is elsewhere."""
        return None

    def jobs(self) -> list[SlurmJob]:
        return []

    def cores(self) -> int:
        """How many tasks the present workers can run at once."""
        return int(sum(self.client.nthreads().values()))

    def gpus(self) -> int:
        """How many GPUs the present workers have. It stops the run if a user's own workers never had one."""
        gpus, workers = self.client.run_on_scheduler(_count_gpus)
        self._has_had_gpus |= bool(gpus)
        if workers and not (self._has_had_gpus or self.machine):
            raise RunStopped(
                "The study asks for GPUs, but no worker of the Dask cluster declares one. Start one worker "
                f"for each GPU, with its own CUDA_VISIBLE_DEVICES and the resource {GPU}=1."
            )
        return int(gpus)

    def rescale(self, tasks: int, on_gpus: int = 0) -> None:
        """Asks for workers for that many unfinished tasks, of which some are `on_gpus`, or gives some back.

        It is called about once a second.
        """

    def abandon(self) -> None:
        """Sees to it that closing the pool waits for no fit. A user's own workers are left to end theirs."""

    def pass_over_paused(self, token: str) -> None:
        """Moves the waiting tasks with that token in their keys off workers that Dask paused for memory.

        Such a worker may never resume. If no other is left, it warns once.
        """
        workers = self.client.nthreads().keys()
        assert self.client.scheduler  # or that call would have failed
        running = self.client.sync(self.client.scheduler.ncores_running)
        if workers <= running.keys():
            return
        if running:
            self.client.run_on_scheduler(_requeue_from_paused, token)
        elif not self._has_warned and self.client.run_on_scheduler(_are_all_paused):
            self._has_warned = True
            log.warning(
                "Dask has paused every worker, because each is near its memory limit. The run waits until "
                "one resumes. If none does, give the workers a higher memory_limit and start the run again. "
                "Finished units are kept."
            )

    def explain(self, worker: str) -> Death | None:
        """Why the worker at that address vanished, or None to be asked again shortly."""
        return Death("its worker died, most likely from a crash or for lack of memory", is_blamed=True)

    def blame(self, future: "Future[Any]") -> Death | None:
        """The death that a task may have caused, or None. A task that is not to blame is run again."""
        if future.status == "cancelled":
            raise RunStopped(
                "The Dask cluster has closed, or has cancelled the run. Start the run again to go on."
            )
        error = future.exception() if future.status == "error" else None
        if isinstance(error, MemoryError):
            return Death(f"it ran out of memory: {error}".rstrip(": "), is_blamed=True)
        if not (isinstance(error, KilledWorker) and (death := self.explain(error.last_worker.address))):
            return None
        if not death.is_blamed:
            future.retry()
            return None
        events = (event for _, event in self.client.get_events(error.last_worker.address))
        held = (event.get("processing-tasks", ()) for event in events if isinstance(event, dict))
        return death._replace(had_company=any(len(tasks) > 1 for tasks in held))


def _count_gpus(dask_scheduler: Scheduler) -> tuple[float, int]:
    """The GPUs, and the workers."""
    workers = dask_scheduler.workers.values()
    return sum(worker.resources.get(GPU, 0) for worker in workers), len(workers)


def _are_all_paused(dask_scheduler: Scheduler) -> bool:
    """False too for workers that are only starting or closing."""
    return {worker.status.name for worker in dask_scheduler.workers.values()} == {"paused"}


def _requeue_from_paused(token: str, dask_scheduler: Scheduler) -> None:
    """Dask itself takes tasks only from a worker that has more of them than threads."""
    paused = [worker for worker in dask_scheduler.workers.values() if worker.status.name == "paused"]
    waiting = [task.key for worker in paused for task in worker.processing if task not in worker.executing]
    if ours := [key for key in waiting if token in str(key)]:
        dask_scheduler.stimulus_retry(ours)


@contextmanager
def borrowed(client: Client) -> Iterator[Pool]:
    """A user's own client. If its cluster is local, the workers that our units kill keep being restarted."""
    with dask.config.set(KEEP_RESTARTING if isinstance(client.cluster, LocalCluster) else {}):
        yield Pool(client)
