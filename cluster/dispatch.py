"""The fan-out. The dispatcher gives each core one batch at a time, so it always knows what a death hit."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from uuid import uuid4

from distributed import Future, KilledWorker

from threshgrid.cluster.pool import Pool
from threshgrid.tasks.planning.backlog import ArmQueue, Backlog
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.units.work import Batch, Outcome, UnitRequest, record_failure, run_batch

TICK_SECONDS = 1.0
MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class Assignment:
    queue: ArmQueue
    requests: tuple[UnitRequest, ...]
    deaths: int = 0
    worker: str = ""
    threads: int = 1
    started: float = field(default_factory=time.monotonic)

    def max_neighbours(self, cores: int) -> int:
        """It may have died for lack of memory, so it gets fewer neighbours each time, and at last none."""
        return 1 if self.deaths == MAX_ATTEMPTS - 1 else max(1, cores // 2**self.deaths)


def _dashboard_name(arm: Arm) -> str:
    """The dashboard shows what stands before the first hyphen, and in its bars only 12 characters of that."""
    name = f"{arm.ratio.replace(ORIGINAL, 'orig')} {arm.title.removesuffix(arm.ratio)}"
    return name.strip().replace("-", "_")


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        folder: RunFolder,
        backlog: Backlog,
        task: Callable[[Batch], list[Outcome]] = run_batch,
    ) -> None:
        self.done = backlog.total - len(backlog)
        self.failed = 0
        self._pool, self._folder, self._backlog, self._task = pool, folder, backlog, task
        self._manifest_key = folder.manifest_key() or ""
        self._workers: dict[str, int] = {}
        self._running: dict[Future[list[Outcome]], Assignment] = {}
        self._finished: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()
        self._unexplained: list[tuple[Assignment, float]] = []
        self._suspects: list[Assignment] = []

    @property
    def cores(self) -> int:
        return sum(self._workers.values())

    @property
    def running(self) -> int:
        return len(self._running)

    def seconds_left(self) -> float | None:
        if not self.cores:
            return None
        now = time.monotonic()
        assignments = [
            max(0.0, self._seconds(assignment) - (now - assignment.started))
            for assignment in self._running.values()
        ]
        waiting = self._backlog.seconds_left() + sum(map(self._seconds, self._suspects))
        return max((waiting + sum(assignments)) / self.cores, *assignments, 0.0)

    def ticks(self) -> Iterator[None]:
        """Runs every unit, and yields about once a second so that the caller can report."""
        try:
            while self._has_work():
                self._look_around()
                self._refill()
                yield
                deadline = time.monotonic() + (TICK_SECONDS if self.cores else TICK_SECONDS / 10)
                while self._has_work() and (patience := deadline - time.monotonic()) > 0:
                    self._collect(patience)
                    self._refill()
        finally:
            for future in self._running:
                future.release()

    def _has_work(self) -> bool:
        return bool(self._running or self._suspects or self._unexplained or len(self._backlog))

    def _look_around(self) -> None:
        alone = sum(
            assignment.deaths == MAX_ATTEMPTS - 1 for assignment in self._suspects
        )  # these need one core between them
        waiting = len(self._backlog) + len(self._unexplained) + len(self._suspects) - max(0, alone - 1)
        self._pool.rescale(waiting, {assignment.worker for assignment in self._running.values()})
        self._workers = self._pool.workers()
        for future, assignment in list(self._running.items()):
            if assignment.worker not in self._workers:
                self._lose(future)

        unexplained, self._unexplained = self._unexplained, []
        for assignment, seconds in unexplained:
            if death := self._pool.explain(assignment.worker, seconds):
                self._retry(assignment, death.reason, death.blamed)
            else:
                self._unexplained.append((assignment, seconds))

    def _refill(self) -> None:
        free = list(
            (
                Counter(self._workers) - Counter(assignment.worker for assignment in self._running.values())
            ).elements()
        )
        spare = self.cores - sum(assignment.threads for assignment in self._running.values())
        assignments: list[Assignment] = []
        while len(assignments) < min(len(free), spare) and (
            assignment := self._next_assignment(self.running + len(assignments))
        ):
            assignments.append(assignment)
        # With nothing left to start, the last assignments may as well use the cores that would idle.
        lend = assignments and self._pool.one_machine and not self._suspects and not len(self._backlog)
        for assignment, worker in zip(assignments, free, strict=False):
            self._submit(replace(assignment, worker=worker, threads=spare // len(assignments) if lend else 1))

    def _next_assignment(self, at_once: int) -> Assignment | None:
        if any(
            at_once >= assignment.max_neighbours(self.cores)
            for assignment in self._running.values()
            if assignment.deaths
        ):
            return None
        if taken := self._backlog.take(self.cores):
            return Assignment(*taken)
        self._suspects.sort(key=lambda assignment: -assignment.deaths)
        if self._suspects and at_once < self._suspects[-1].max_neighbours(self.cores):
            return self._suspects.pop()
        return None

    def _submit(self, assignment: Assignment) -> None:
        batch = Batch(
            str(self._folder.path),
            self._manifest_key,
            assignment.queue.arm_index,
            assignment.requests,
            assignment.threads,
        )
        key = f"{_dashboard_name(assignment.queue.arm)}-{uuid4().hex}"
        future = self._pool.client.submit(self._task, batch, key=key, workers=[assignment.worker])
        self._running[future] = replace(assignment, started=time.monotonic())
        future.add_done_callback(self._finished.put)

    def _collect(self, patience: float) -> None:
        try:
            futures = [self._finished.get(timeout=patience)]
        except Empty:
            return
        while not self._finished.empty():
            futures.append(self._finished.get())
        for future in futures:
            if future not in self._running:
                continue
            try:
                outcomes = future.result(timeout=10 * TICK_SECONDS)
            except (KilledWorker, TimeoutError):  # a result can be lost with its worker, too
                self._lose(future)
            else:
                self._settle(self._running.pop(future), outcomes)

    def _settle(self, assignment: Assignment, outcomes: list[Outcome]) -> None:
        for request, outcome in zip(assignment.requests, outcomes, strict=True):
            if outcome.error is None:
                self.done += 1
                self._backlog.costs.observe(
                    assignment.queue.arm, assignment.queue.sets, outcome.seconds * assignment.threads
                )
            elif outcome.out_of_memory:
                self._retry(
                    replace(assignment, requests=(request,)), f"it ran out of memory:\n{outcome.error}", True
                )
            else:
                self.failed += 1

    def _lose(self, future: Future[list[Outcome]]) -> None:
        assignment = self._running.pop(future)
        future.release()
        self._workers.pop(assignment.worker, None)
        self._unexplained.append((assignment, time.monotonic() - assignment.started))

    def _retry(self, assignment: Assignment, reason: str, blamed: bool) -> None:
        if not blamed and not assignment.deaths:
            assignment.queue.requests.extendleft(reversed(assignment.requests))
        elif (
            len(assignment.requests) > 1
        ):  # any of them may be the cause, so each runs by itself before one is blamed
            self._suspects += [Assignment(assignment.queue, (request,)) for request in assignment.requests]
        elif assignment.deaths + blamed < MAX_ATTEMPTS:
            self._suspects.append(
                Assignment(assignment.queue, assignment.requests, assignment.deaths + blamed)
            )
        else:
            self.failed += 1
            error = f"The unit was tried {MAX_ATTEMPTS} times, at last alone, and {reason}"
            record_failure(self._folder, assignment.requests[0].unit, error)

    def _seconds(self, assignment: Assignment) -> float:
        return self._backlog.unit_seconds(assignment.queue) * len(assignment.requests) / assignment.threads
