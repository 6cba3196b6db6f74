"""The Dask graph of a study: units with their threads, then packs, the judge, and the tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from dask._task_spec import Task, TaskRef
from dask.base import annotate
from distributed import Client, get_worker

from threshgrid.cluster.worker import GPU
from threshgrid.tasks.fitting.learners import learner_as_named
from threshgrid.tasks.judge.answers import Case, judge
from threshgrid.tasks.planning.backlog import ArmQueue, Backlog
from threshgrid.tasks.store.files import await_files
from threshgrid.tasks.store.folder import PACK_BYTES, PACK_UNITS, RunFolder
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.tables.reduction import Reduced
from threshgrid.tasks.tables.selection import gather, reduce
from threshgrid.tasks.units.work import Batch, Outcome

if TYPE_CHECKING:
    from distributed import Future

MAX_TASKS = 10_000  # in one graph, to bound the scheduler's memory
MAX_JUDGES = 64  # each reads the whole ledger
MIN_PACKS = 16  # so that packing is shared out, and little of it is left for the end
MIN_PACK_UNITS = 16

Packed = tuple[str, tuple[str, ...]]  # the folder, and the packs that the graph wrote
RunBatch = Callable[[Batch], list[Outcome]]


@dataclass(frozen=True, eq=False)
class UnitTask:
    """A batch of units as one task. Most batches hold one unit."""

    queue: ArmQueue
    batch: Batch
    deaths: int = 0  # of workers that it may have killed

    def changed(self, **changes: Any) -> "UnitTask":
        """The task with those fields of its batch replaced."""
        return replace(self, batch=self.batch._replace(**changes))


def plan_graphs(backlog: Backlog, folder: RunFolder, *, by_worth: bool = False) -> list[list[UnitTask]]:
    """The owed units in order, as the tasks of one graph or, if they are too many, of several."""
    graphs: list[list[UnitTask]] = [[]]
    for tasks in _by_pack(backlog, folder, by_worth):
        if graphs[-1] and len(graphs[-1]) + len(tasks) > MAX_TASKS:
            graphs.append([])
        graphs[-1] += tasks
    return graphs


def submit(
    client: Client,
    tasks: Sequence[UnitTask],
    run_batch: RunBatch,
    token: str,
    *,
    packs: bool,
    cases: Sequence[Case] | None,
) -> "tuple[list[Future[Any]], list[Future[Any]]]":
    """Submits the tasks, to start in their order, with or without the steps that follow them.

    It returns the tasks' futures, and then those of the packs and, last of all, of any tables.
    With `cases`, which are what the judge has to take, the graph ends in the results and the tables.
    Every key holds `token`, which is also the topic under which each task publishes its place among them and
    its outcomes. The driver need not fetch a result for that, which a worker in a long fit is slow to give.
    """
    folder = tasks[0].batch.folder
    units = [_unit(task, place, run_batch, token) for place, task in enumerate(tasks)]
    later: list[Task] = []
    for pack, places in groupby(range(len(tasks)), lambda place: tasks[place].batch.pack) if packs else ():
        inputs = (TaskRef(units[place].key) for place in places)
        later.append(_queued((f"pack-{token}", len(later)), _pack, folder, pack, *inputs))
    graph = [*units, *later]
    if cases is not None:
        packed = _queued(f"packed-{token}", _packed, folder, *(TaskRef(pack.key) for pack in later))
        judges = [
            _queued((f"judge-{token}", place), _judge, TaskRef(packed.key), list(cases[place::MAX_JUDGES]))
            for place in range(min(len(cases), MAX_JUDGES))
        ]
        gathered = _queued(f"gather-{token}", _gather, *(TaskRef(one.key) for one in (packed, *judges)))
        later.append(_queued(f"reduce-{token}", _reduce, TaskRef(gathered.key)))
        graph += [packed, *judges, gathered, later[-1]]

    # None is above 0, so a user's other work on the cluster does not wait for the study.
    priorities = {task.key: 0 for task in graph} | {unit.key: -1 - place for place, unit in enumerate(units)}
    with annotate(priority=priorities.get):
        wanted = [[task.key for task in part] for part in (units, later)]
        of_units, of_later = client.get({task.key: task for task in graph}, wanted, sync=False)
    return of_units, of_later


def submit_to_gpu(
    client: Client, task: UnitTask, place: int, run_batch: RunBatch, token: str
) -> "Future[Any]":
    """Submits one task that takes a GPU. Dask sends such a task to a worker at once, and never queues it."""
    unit = _unit(task, place, run_batch, token)
    with annotate(priority=-1 - place, resources={GPU: 1}):
        future: Future[Any] = client.get({unit.key: unit}, [unit.key], sync=False)[0]
    return future


def _unit(task: UnitTask, place: int, run_batch: RunBatch, token: str) -> Task:
    key = f"{_dashboard_name(task.queue.arm)}-{token}", place
    return _queued(key, _run, run_batch, task.batch, token, place)


def _by_pack(backlog: Backlog, folder: RunFolder, by_worth: bool) -> Iterator[list[UnitTask]]:
    manifest_key = folder.manifest_key() or ""
    max_units = min(PACK_UNITS, max(MIN_PACK_UNITS, len(backlog) // MIN_PACKS))
    tasks: list[UnitTask] = []
    pack, units, size = folder.new_pack_name(), 0, 0.0
    for queue, requests in backlog.batches(by_worth=by_worth):
        tasks.append(UnitTask(queue, Batch(str(folder.path), manifest_key, queue.arm_index, requests, pack)))
        units += len(requests)
        size += len(requests) * backlog.costs.disk_bytes(
            queue.arm, queue.sets, len(requests[0].duty.questions)
        )
        if units >= max_units or size >= PACK_BYTES:
            yield tasks
            tasks, pack, units, size = [], folder.new_pack_name(), 0, 0.0
    if tasks:
        yield tasks


def _queued(key: Any, function: Callable[..., Any], *arguments: Any) -> Task:
    """A task that waits on the scheduler for a free thread, so a worker's death hits only what it ran."""
    return Task(key, function, *arguments, _data_producer=True)


def _dashboard_name(arm: Arm) -> str:
    """The ratio and the classifier. The dashboard cuts a name at its first hyphen, and shortens long ones."""
    name = f"{arm.ratio.replace(ORIGINAL, 'orig')} {arm.title.removesuffix(arm.ratio)}"
    return name.strip().replace("-", "_")


# What workers run. Dask runs a task again if its result is lost, so each may be repeated.


def _run(run_batch: RunBatch, batch: Batch, topic: str, place: int) -> list[str]:
    outcomes = run_batch(batch)
    get_worker().log_event(topic, [place, [[one.seconds, one.error is not None] for one in outcomes]])
    return [one.record for one in outcomes]


def _pack(folder: str, pack: str, *records: list[str]) -> str:
    RunFolder(folder).pack_into(pack, [record for batch in records for record in batch])
    return pack


def _packed(path: str, *packs: str) -> Packed:
    return path, packs


def _await_packs(packed: Packed) -> RunFolder:
    """The folder, once this machine sees those packs in it."""
    folder = RunFolder(packed[0])
    await_files(folder.packs_path, packed[1])
    return folder


def _judge(packed: Packed, cases: list[Case]) -> pa.Table:
    folder = _await_packs(packed)
    return judge(folder, folder.read_manifest(), cases)


def _gather(packed: Packed, *judged: pa.Table) -> RunFolder:
    return gather(_await_packs(packed), judged)


def _reduce(folder: RunFolder) -> Reduced:
    await_files(folder.path, [folder.results_path.name, folder.units_path.name])
    return reduce(folder)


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
