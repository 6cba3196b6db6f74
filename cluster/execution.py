"""Seeing work through on a pool, be it a backlog of units or a step of intake, and following its progress.

Dask places, orders and queues the work. All that is decided here is whom a worker's death is blamed on, when
time is up, and when a GPU gets its next task, since Dask queues no task that takes a resource.
"""

import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import uuid4

import dask

from threshgrid.cluster.graph import RunBatch, UnitTask, plan_graphs, submit, submit_to_gpu, with_threads
from threshgrid.cluster.pool import DEATHS, Death, Pool
from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.judge.answers import cases
from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.time_limit import TimeLimit
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.tables.reduction import Reduced
from threshgrid.tasks.units.work import record_failure, run_batch

if TYPE_CHECKING:
    from distributed import Future

TICK_SECONDS = 1.0
LOOK_SECONDS = 0.05
FETCH_SECONDS = 5
TASKS_PER_GPU = 2  # one runs and one waits, or its worker would take a unit for the CPU in between
MAX_ATTEMPTS = 3
MAX_ATTEMPTS_IN_COMPANY = 10  # where other work on a shared cluster never leaves a unit alone

Item = TypeVar("Item")
Result = TypeVar("Result")


class Progress(NamedTuple):
    done: int
    failed: int
    total: int
    cores: int
    seconds_left: float | None  # None while there is no worker


class Tracker:
    """Counts units as they end, and corrects the backlog's costs by their times."""

    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._left = Counter({queue: len(queue.requests) for queue in backlog.queues})
        self._counted: set[Unit] = set()
        self._failed = 0

    def count(self, task: UnitTask, outcomes: Sequence[tuple[float | None, bool]]) -> None:
        """Takes each unit's seconds and whether it failed. One that ran twice, in any task, counts once."""
        for request, (seconds, has_failed) in zip(task.batch.requests, outcomes, strict=True):
            if request.unit in self._counted:
                continue
            self._counted.add(request.unit)
            self._left[task.queue] -= 1
            self._failed += has_failed
            if seconds is not None and not has_failed:
                self._backlog.costs.observe(task.queue.arm, task.queue.sets, seconds * task.batch.threads)

    @property
    def done(self) -> int:
        return self._backlog.total - self._left.total() - self._failed

    def progress(self, cores: int) -> Progress:
        total, left = self._backlog.total, +self._left
        seconds = sum(self._backlog.unit_seconds(queue) * units for queue, units in left.items())
        seconds += self._backlog.seconds_of(self._backlog.final)
        busy = max(1, min(cores, left.total() + sum(len(queue.requests) for queue in self._backlog.final)))
        return Progress(self.done, self._failed, total, cores, seconds / busy if cores else None)


class TimeIsUp(Exception):
    """The time limit has stopped the units, while some were still owed."""


class Execution:
    """One backlog's units. A race makes one for each round, on the same pool."""

    def __init__(
        self,
        pool: Pool,
        folder: RunFolder,
        backlog: Backlog,
        show: Callable[[Progress], None],
        run_batch: RunBatch = run_batch,
        limit: TimeLimit | None = None,
    ) -> None:
        self._pool, self._folder, self._backlog = pool, folder, backlog
        self._show, self._run_batch, self._limit = show, run_batch, limit
        self._tracker = Tracker(backlog)
        self._suspects: list[UnitTask] = []
        self._later_tasks = 0  # of the graphs that are still to be submitted
        self.reduced: Reduced | None = None  # what the graph's last task gave, if that could be fetched
        self._cores = 0
        self._ticked_at = 0.0

    def run(self) -> bool:
        """Runs every unit, and calls `show` about once a second.

        Returns whether the workers also packed and judged them, and wrote the tables. After a fault they may
        not have. Under a time limit the units run in order of worth, until it raises TimeIsUp.
        """
        graphs = plan_graphs(self._backlog, self._folder, by_worth=bool(self._limit))
        self._later_tasks, is_reduced = sum(map(len, graphs)), True
        for tasks in graphs:
            self._later_tasks -= len(tasks)
            packs = not any(task.queue.needs_gpu for task in tasks)  # those join no graph
            tables = packs and is_reduced and not self._later_tasks
            is_reduced &= self._run_graph(self._with_idle_cores(tasks), packs=packs, tables=tables) and packs
        while self._suspects:
            self._run_graph(self._next_suspects(), packs=False, tables=False)
        self._show(self._tracker.progress(self._cores))
        return is_reduced

    def _with_idle_cores(self, tasks: list[UnitTask]) -> list[UnitTask]:
        return with_threads(tasks, machine, self._backlog) if (machine := self._pool.machine) else tasks

    def _next_suspects(self) -> list[UnitTask]:
        """The tasks to try next. A death may be for lack of memory, so each try has fewer neighbours."""
        deaths = min(task.deaths for task in self._suspects)
        tasks = [task for task in self._suspects if task.deaths == deaths]
        if deaths:
            del tasks[1 if deaths >= MAX_ATTEMPTS - 1 else max(1, self._cores // 2) :]
        taken = set(tasks)
        self._suspects = [task for task in self._suspects if task not in taken]
        return tasks

    def _run_graph(self, tasks: Sequence[UnitTask], *, packs: bool, tables: bool) -> bool:
        """Returns whether the steps that follow the units ended well."""
        client, token = self._pool.client, uuid4().hex
        events: SimpleQueue[Any] = SimpleQueue()
        client.subscribe_topic(token, events.put)
        to_judge = cases(self._backlog.manifest) if tables else None
        tasks = sorted(tasks, key=lambda task: task.queue.needs_gpu)
        for_cores = [task for task in tasks if not task.queue.needs_gpu]
        held = deque(range(len(for_cores), len(tasks)))  # the places of the tasks that wait for a GPU
        pending: dict[Future[Any], UnitTask] = {}
        later: list[Future[Any]] = []

        def feed_gpus() -> None:
            room = TASKS_PER_GPU * self._pool.gpus() - sum(task.queue.needs_gpu for task in pending.values())
            for place in [held.popleft() for _ in range(min(room, len(held)))]:
                pending[submit_to_gpu(client, tasks[place], place, self._run_batch, token)] = tasks[place]

        try:
            if held:  # before other units take the GPUs' workers
                feed_gpus()
            if for_cores:
                units, later = submit(client, for_cores, self._run_batch, token, packs=packs, cases=to_judge)
                pending |= zip(units, for_cores, strict=True)
            # Without workers, the driver can pack and reduce sooner than a new one would start.
            while pending or held or (not all(future.done() for future in later) and self._pool.cores()):
                time.sleep(LOOK_SECONDS * (1 + len(pending) / 1000))
                for future in [future for future in pending if future.done()]:
                    if self._is_settled(future, pending[future]):
                        del pending[future]
                        future.release()
                while not events.empty():
                    _, (place, outcomes) = events.get()
                    self._tracker.count(tasks[place], outcomes)
                if held:
                    feed_gpus()
                self._tick([*pending.values(), *(tasks[place] for place in held)], token)
                self._heed_limit(len(pending) + len(held))
            has_ended_well = all(future.status == "finished" for future in later)
            if has_ended_well and tables:
                with suppress(Exception):  # its worker may go at any time; the driver can compute it too
                    self.reduced = later[-1].result(timeout=FETCH_SECONDS)
            return has_ended_well
        finally:
            for future in (*pending, *later):
                future.release()
            if client.status == "running":
                client.unsubscribe_topic(token)

    def _is_settled(self, future: "Future[Any]", task: UnitTask) -> bool:
        """Deals with a task that has ended. False if it runs again, or if its death is not explained yet."""
        if death := self._pool.blame(future):
            self._suspect(task, death)
            return True
        if future.status == "error" and not isinstance(error := future.exception(), DEATHS):
            raise error
        return bool(future.status == "finished")  # it is "lost" again if the worker with the result dies

    def _suspect(self, task: UnitTask, death: Death) -> None:
        """Sets a task aside for later. It may be a bystander, so only a death on its own can fail it."""
        requests, tries = task.batch.requests, task.deaths + 1
        if len(requests) > 1:
            self._suspects += [task.changed(requests=(request,)) for request in requests]
        elif tries < (MAX_ATTEMPTS_IN_COMPANY if death.had_company else MAX_ATTEMPTS):
            self._suspects.append(replace(task.changed(threads=1), deaths=tries))
        else:
            unit = requests[0].unit
            how = "beside other work on the cluster" if death.had_company else "alone"
            error = f"The unit was tried {tries} times. The last time it ran {how}, and {death.reason}."
            record_failure(self._folder, unit, self._folder.record_name(unit, task.batch.pack), error)
            self._tracker.count(task, [(None, True)])

    def _heed_limit(self, pending: int) -> None:
        """Stops the work if the time is up. The steps after the run's last unit are left to end."""
        manifest = self._backlog.manifest
        is_more_owed = pending or self._later_tasks or self._suspects or manifest.is_racing
        if self._limit and is_more_owed and self._limit.stops(self._folder, manifest, self._tracker.done):
            self._pool.abandon()
            raise TimeIsUp

    def _tick(self, pending: list[UnitTask], token: str) -> None:
        if time.monotonic() - self._ticked_at < (TICK_SECONDS if self._cores else TICK_SECONDS / 4):
            return
        self._ticked_at, self._cores = time.monotonic(), self._pool.cores()
        self._pool.pass_over_paused(token)
        # One core serves for all that must run alone, and for the last steps if a worker is still there.
        shared = sum(task.deaths < MAX_ATTEMPTS - 1 for task in self._suspects)
        later = self._later_tasks + sum(len(queue.requests) for queue in self._backlog.final)
        on_gpus = sum(task.queue.needs_gpu for task in pending)
        self._pool.rescale(max(len(pending) + shared + later, bool(self._suspects or self._cores)), on_gpus)
        self._show(self._tracker.progress(self._cores))


@dataclass(frozen=True)
class PoolMap:
    """Calls a function on each item, on the pool's workers."""

    pool: Pool
    show: Callable[[int, int], None]  # gets the tasks that are done, and all, about once a second

    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. Of several errors the first item's is raised, as a lone process would."""
        # A reader may hold 500,000 levels, which Dask would pickle and unpickle again for each task.
        call = partial(_call_pickled, pickle.dumps(function))
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            futures = self.pool.client.map(call, items, key=f"intake-{uuid4().hex}", pure=False)
        left, deaths, ticked_at = deque(futures), Counter[object](), 0.0
        results: list[Result] = []
        try:
            while left:
                for future in left:
                    if death := self.pool.blame(future):
                        deaths[future.key] += 1
                        _try_again(future, deaths[future.key], death)
                try:
                    results.append(left[0].result(TICK_SECONDS))
                    left.popleft().release()
                except (TimeoutError, *DEATHS):  # its worker may go before it hands the result over
                    time.sleep(LOOK_SECONDS)
                if time.monotonic() - ticked_at >= TICK_SECONDS:
                    ticked_at = time.monotonic()
                    self.pool.rescale(len(futures))  # the next step will need the same workers
                    self.show(len(results) + sum(future.done() for future in left), len(futures))
        finally:
            for future in left:
                future.release()
        return results


@lru_cache(1)
def _unpickled(function: bytes) -> Any:
    return pickle.loads(function)


def _call_pickled(function: bytes, item: object) -> Any:
    return _unpickled(function)(item)


def _try_again(future: "Future[Any]", tries: int, death: Death) -> None:
    if tries >= MAX_ATTEMPTS:
        raise RunStopped(
            f"A part of the table was tried {tries} times, and {death.reason}. Give the run more memory or "
            "fewer --workers, and start it again. The parts that were read are kept."
        )
    future.retry()
