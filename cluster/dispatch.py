"""The fan-out. The dispatcher gives each core one batch at a time, so it always knows what a death hit."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from uuid import uuid4

from distributed import Future, KilledWorker

from cluster.pool import Pool
from tasks.planning.backlog import Backlog, Lane
from tasks.store.folder import RunFolder
from tasks.store.manifest import Arm
from tasks.study.ratio import ORIGINAL
from tasks.units.work import Batch, Order, Outcome, record_failure, run_batch

TICK_SECONDS = 1.0
ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
    lane: Lane
    orders: tuple[Order, ...]
    deaths: int = 0
    worker: str = ""
    threads: int = 1
    started: float = field(default_factory=time.monotonic)

    def most_at_once(self, cores: int) -> int:
        """It may have died for lack of memory, so it gets fewer neighbours each time, and at last none."""
        return 1 if self.deaths == ATTEMPTS - 1 else max(1, cores // 2**self.deaths)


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
        self._running: dict[Future[list[Outcome]], Job] = {}
        self._finished: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()
        self._unexplained: list[tuple[Job, float]] = []
        self._suspects: list[Job] = []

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
        jobs = [max(0.0, self._seconds(job) - (now - job.started)) for job in self._running.values()]
        waiting = self._backlog.seconds_left() + sum(map(self._seconds, self._suspects))
        return max((waiting + sum(jobs)) / self.cores, *jobs, 0.0)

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
        alone = sum(job.deaths == ATTEMPTS - 1 for job in self._suspects)  # these need one core between them
        waiting = len(self._backlog) + len(self._unexplained) + len(self._suspects) - max(0, alone - 1)
        self._pool.tend(waiting, {job.worker for job in self._running.values()})
        self._workers = self._pool.workers()
        for future, job in list(self._running.items()):
            if job.worker not in self._workers:
                self._lose(future)

        unexplained, self._unexplained = self._unexplained, []
        for job, seconds in unexplained:
            if death := self._pool.explain(job.worker, seconds):
                self._retry(job, death.reason, death.blamed)
            else:
                self._unexplained.append((job, seconds))

    def _refill(self) -> None:
        free = list(
            (Counter(self._workers) - Counter(job.worker for job in self._running.values())).elements()
        )
        spare = self.cores - sum(job.threads for job in self._running.values())
        jobs: list[Job] = []
        while len(jobs) < min(len(free), spare) and (job := self._next_job(self.running + len(jobs))):
            jobs.append(job)
        # With nothing left to start, the last jobs may as well use the cores that would idle.
        lend = jobs and self._pool.one_machine and not self._suspects and not len(self._backlog)
        for job, worker in zip(jobs, free, strict=False):
            self._submit(replace(job, worker=worker, threads=spare // len(jobs) if lend else 1))

    def _next_job(self, at_once: int) -> Job | None:
        if any(at_once >= job.most_at_once(self.cores) for job in self._running.values() if job.deaths):
            return None
        if taken := self._backlog.take(self.cores):
            return Job(*taken)
        self._suspects.sort(key=lambda job: -job.deaths)
        if self._suspects and at_once < self._suspects[-1].most_at_once(self.cores):
            return self._suspects.pop()
        return None

    def _submit(self, job: Job) -> None:
        batch = Batch(str(self._folder.path), self._manifest_key, job.lane.arm_index, job.orders, job.threads)
        key = f"{_dashboard_name(job.lane.arm)}-{uuid4().hex}"
        future = self._pool.client.submit(self._task, batch, key=key, workers=[job.worker])
        self._running[future] = replace(job, started=time.monotonic())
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

    def _settle(self, job: Job, outcomes: list[Outcome]) -> None:
        for order, outcome in zip(job.orders, outcomes, strict=True):
            if outcome.error is None:
                self.done += 1
                self._backlog.costs.observe(job.lane.arm, job.lane.sets, outcome.seconds * job.threads)
            elif outcome.out_of_memory:
                self._retry(replace(job, orders=(order,)), f"it ran out of memory:\n{outcome.error}", True)
            else:
                self.failed += 1

    def _lose(self, future: Future[list[Outcome]]) -> None:
        job = self._running.pop(future)
        future.release()
        self._workers.pop(job.worker, None)
        self._unexplained.append((job, time.monotonic() - job.started))

    def _retry(self, job: Job, reason: str, blamed: bool) -> None:
        if not blamed and not job.deaths:
            job.lane.orders.extendleft(reversed(job.orders))
        elif len(job.orders) > 1:  # any of them may be the cause, so each runs by itself before one is blamed
            self._suspects += [Job(job.lane, (order,)) for order in job.orders]
        elif job.deaths + blamed < ATTEMPTS:
            self._suspects.append(Job(job.lane, job.orders, job.deaths + blamed))
        else:
            self.failed += 1
            error = f"The unit was tried {ATTEMPTS} times, at last alone, and {reason}"
            record_failure(self._folder, job.orders[0].unit, error)

    def _seconds(self, job: Job) -> float:
        return self._backlog.unit_seconds(job.lane) * len(job.orders) / job.threads
