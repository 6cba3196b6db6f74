"""One run from start to end: plan, run and judge the owed units until none is left, and report."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial

from distributed import Client

from threshgrid import outputs
from threshgrid.cluster.execution import Execution, PoolMap, Progress, TimeIsUp
from threshgrid.cluster.forks import forking, owns_process
from threshgrid.cluster.limits import granted_cores, granted_memory
from threshgrid.cluster.local import local_pool, worker_count
from threshgrid.cluster.pool import Demand, Pool, borrowed
from threshgrid.request import RunRequest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.learners import hasten_imports
from threshgrid.tasks.fitting.samplers import PATHS
from threshgrid.tasks.intake.pieces import WORKER_BYTES, Map, OpenWorkers
from threshgrid.tasks.planning.plan import Plan, with_default_arms
from threshgrid.tasks.planning.time_limit import TimeLimit
from threshgrid.tasks.store.files import await_files
from threshgrid.tasks.store.folder import Heartbeat, RunFolder, data_paths, write_heartbeat
from threshgrid.tasks.study.classifiers import ORIGINAL
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.reduction import Reduced, Tables
from threshgrid.tasks.tables.standings import next_round
from threshgrid.terminal.briefing import brief, brief_final
from threshgrid.terminal.progress import intake_display, progress_display
from threshgrid.terminal.streams import print_log, print_stderr

OpenPool = Callable[[Demand], AbstractContextManager[Pool]]


@contextmanager
def on_this_machine(study: Study, workers: int | None) -> Iterator[OpenPool]:
    """Yields what opens a local pool, whose workers are forked from a process that has their libraries."""
    study = with_default_arms(study)
    if owns_process():
        hasten_imports(study)
    names = {table.estimator or name for name, table in study.classifiers.items()}
    paths = [BUILT_IN[name].path for name in names & BUILT_IN.keys()]
    paths += [BUILT_IN["lightgbm"].path] * any(table.form for table in study.classifiers.values())
    paths += [PATHS["undersample"]] * (study.ratios != (ORIGINAL,))

    def open_pool(demand: Demand) -> AbstractContextManager[Pool]:
        demand.refuse_memory(granted_memory())
        return local_pool(
            workers or worker_count(demand.worker_memory),
            cores=workers or granted_cores(),
            gpus=study.slurm.gpus,
            imports_main=demand.imports_main,
        )

    with forking(["threshgrid.cluster.graph", *sorted(path.rpartition(".")[0] for path in paths)]):
        yield open_pool


def on_client(client: Client) -> OpenPool:
    if not isinstance(client, Client) or client.status != "running":
        raise InputError("`client` must be an open Dask client. Make one with distributed.Client(cluster).")
    return lambda _: borrowed(client)


def on_slurm(request: RunRequest) -> OpenPool:
    """What opens a pool of SLURM jobs. Raises InputError at once if SLURM would refuse the jobs."""
    from threshgrid.cluster.slurm.pool import slurm_pool  # importing dask-jobqueue has side effects
    from threshgrid.cluster.slurm.preflight import checked

    print_log()
    return partial(slurm_pool, checked(request.study.slurm, request.folder))


def drive(
    request: RunRequest, open_pool: OpenPool, limit: TimeLimit | None = None, *, verbose: bool = False
) -> Tables:
    """Runs the units that the folder does not hold yet, updates its outputs, and returns its tables."""
    folder = request.folder
    folder.refuse_if_unusable(data_paths(request.study))
    with ExitStack() as stack:
        lock = cache(lambda: stack.enter_context(folder.lock()))
        workers = partial(_intake_workers, folder, open_pool, lock)
        # A new folder is made only once the plan holds, so that bad input leaves nothing behind.
        plan = None if folder.exists() else _checked_plan(request, workers)
        lock()
        folder.driver_path.unlink(missing_ok=True)  # an earlier driver's
        if plan is None or folder.exists():
            folder.pack()  # tasks refer to stored scores by file, and only packs stay put
            plan = _checked_plan(request, workers)
        brief(plan, in_full=verbose)
        plan.save()
        plan.datasets.clear()  # workers map the saved copy

        if not len(plan.backlog) and not plan.manifest.is_racing and outputs.are_current(folder):
            return Tables.read(folder)
        tables = _run_rounds(plan, open_pool, limit)
        outputs.write_report(tables)
        return tables


@contextmanager
def _intake_workers(folder: RunFolder, open_pool: OpenPool, lock: Callable[[], None]) -> Iterator[Map]:
    """A pool of its own, as only the table will show how much memory the units need."""
    lock()
    with open_pool(Demand(folder, WORKER_BYTES)) as pool:
        yield PoolMap(pool, intake_display())


def _checked_plan(request: RunRequest, workers: OpenWorkers) -> Plan:
    plan = request.plan(workers)
    plan.refuse_if_disk_is_short()
    return plan


def _run_rounds(plan: Plan, open_pool: OpenPool, limit: TimeLimit | None) -> Tables:
    """Runs and judges what is owed until nothing is, or the time is up.

    Workers start only once there are units for them.
    """
    folder = plan.folder
    try:
        with ExitStack() as stack:
            pool = cache(lambda: _announced(stack.enter_context(open_pool(Demand.of(plan)))))
            while True:
                owed, is_racing = len(plan.backlog), plan.manifest.is_racing
                if (
                    limit
                    and (owed or is_racing)
                    and limit.stops(folder, plan.manifest, plan.backlog.total - owed)
                ):
                    raise TimeIsUp
                reduced = _run_graphs(plan, pool(), limit) if owed else None
                if not is_racing:
                    break
                plan = next_round(plan, _tables(folder, reduced))
                folder.write_manifest(plan.manifest)
                brief_final(plan)
    except TimeIsUp:
        assert limit
        folder.write_manifest(limit.cut(folder, plan.manifest))
        return outputs.write_tables(folder)  # with no packing, as a worker may still be at that
    return _tables(folder, reduced)


def _announced(pool: Pool) -> Pool:
    if pool.dashboard:
        print_stderr(f"Dashboard: {pool.dashboard}")
    if pool.tunnel:
        print_stderr(f"  To open it on your own machine, first run this command there: {pool.tunnel}")
    return pool


def _run_graphs(plan: Plan, pool: Pool, limit: TimeLimit | None) -> Reduced | None:
    """Runs the plan's units. If the workers also judged them and wrote the tables, it returns those."""
    dashboard, tunnel = pool.dashboard, pool.tunnel
    with progress_display() as display:

        def show(now: Progress) -> None:
            if limit and now.seconds_left and 0 < limit.seconds_left < now.seconds_left:
                now = now._replace(seconds_left=limit.seconds_left)
            display(now)
            heartbeat = Heartbeat(
                seconds_left=now.seconds_left, dashboard=dashboard, tunnel=tunnel, jobs=pool.jobs()
            )
            write_heartbeat(plan.folder, heartbeat)

        execution = Execution(pool, plan.folder, plan.backlog, show, limit=limit)
        return execution.reduced if execution.run() else None


def _tables(folder: RunFolder, reduced: Reduced | None) -> Tables:
    """The tables that the workers wrote or, if they did not, that the driver writes now."""
    if reduced and await_files(folder.path, [folder.results_path.name, folder.units_path.name]):
        return Tables.read(folder, reduced)
    folder.pack()
    return outputs.write_tables(folder)
