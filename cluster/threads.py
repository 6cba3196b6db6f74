"""Lending the cores that would idle to the fits that can use them as threads."""

from typing import NamedTuple

from threshgrid.cluster.graph import UnitTask
from threshgrid.tasks.fitting.learners import learner_as_named
from threshgrid.tasks.planning.backlog import Backlog


class Machine(NamedTuple):
    """What each of a pool's machines has. Memory may admit fewer workers than there are cores."""

    cores: int
    workers: int


def with_threads(tasks: list[UnitTask], machine: Machine, backlog: Backlog) -> list[UnitTask]:
    """The tasks with their threads. Those that run at once never have more than the machine has cores.

    If they all start at once, the spare cores go to the longest. Otherwise each worker has an equal share.
    """

    def usable(task: UnitTask, offered: int) -> int:
        arm = task.queue.arm
        cells = arm.fitted_rows * backlog.costs.width(arm) if task.queue.sets else 0
        return learner_as_named(arm.recipe.learner).usable_threads(offered, cells)

    if len(tasks) > machine.workers:
        offers = [machine.cores // machine.workers] * len(tasks)
    else:
        offers = [1] * len(tasks)
        seconds = [backlog.unit_seconds(task.queue) for task in tasks]
        takers = [place for place, task in enumerate(tasks) if usable(task, 2) > 1]
        for _ in range(machine.cores - len(tasks)):
            if not takers:
                break
            longest = max(takers, key=lambda place: seconds[place] / offers[place])
            offers[longest] += 1
            if usable(tasks[longest], offers[longest] + 1) == offers[longest]:
                takers.remove(longest)
    return [task.changed(threads=usable(task, offer)) for task, offer in zip(tasks, offers, strict=True)]
