"""How far the units of a run have come, going by what the workers publish."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from threshgrid.cluster.graph import UnitTask
from threshgrid.tasks.planning.backlog import Backlog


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
        self._counted: set[UnitTask] = set()
        self._failed = 0

    def count(self, task: UnitTask, outcomes: Sequence[tuple[float | None, bool]]) -> None:
        """Takes each unit's seconds and whether it failed. A task that ran twice counts once."""
        if task in self._counted:
            return
        self._counted.add(task)
        self._left[task.queue] -= len(outcomes)
        for seconds, has_failed in outcomes:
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
