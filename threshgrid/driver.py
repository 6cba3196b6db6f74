"""One run from start to end: plan, fan the units out, then gather, reduce and report."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from distributed import Client

from threshgrid import outputs
from threshgrid.cluster.execution import Execution
from threshgrid.cluster.forks import forking
from threshgrid.cluster.local import local_pool, worker_count
from threshgrid.cluster.pool import Pool, borrowed
from threshgrid.cluster.progress import Progress
from threshgrid.request import RunRequest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.samplers import PATHS
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.folder import RunFolder, data_paths
from threshgrid.tasks.store.heartbeat import Heartbeat, write_heartbeat
from threshgrid.tasks.store.visibility import await_files
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.stages import after_heats
from threshgrid.terminal.briefing import brief, brief_final
from threshgrid.terminal.progress import progress_display
from threshgrid.terminal.streams import print_log, print_stderr

OpenPool = Callable[[Plan], AbstractContextManager[Pool]]


@contextmanager
def on_this_machine(study: Study, workers: int | None) -> Iterator[OpenPool]:
    """Yields what opens a local pool. Its workers' libraries load meanwhile, while the data is read."""
    names = {table.estimator or name for name, table in study.classifiers.items()}
    paths = [BUILT_IN[name].path for name in names & BUILT_IN.keys()]
    paths += [PATHS["undersample"]] * (study.ratios != (ORIGINAL,))
    with forking(["threshgrid.cluster.graph", *sorted(path.rpartition(".")[0] for path in paths)]):
        yield lambda plan: local_pool(workers or worker_count(plan.backlog), imports_main=_names_main(plan))


def on_client(client: Client) -> OpenPool:
    if not isinstance(client, Client) or client.status != "running":
        raise InputError("`client` must be an open Dask client. Make one with distributed.Client(cluster).")
    return lambda _: borrowed(client)


def on_slurm(request: RunRequest) -> OpenPool:
    """What opens a pool of SLURM jobs. Raises InputError at once if SLURM would refuse the jobs."""
    from threshgrid.cluster.slurm.pool import slurm_pool  # importing dask-jobqueue has side effects
    from threshgrid.cluster.slurm.request import checked

    print_log()
    return partial(slurm_pool, checked(request.study.slurm, request.folder))


def drive(request: RunRequest, open_pool: OpenPool) -> Tables:
    """Runs the units that the folder does not hold yet, updates its outputs, and returns its tables."""
    folder = request.folder
    folder.refuse_if_unusable(data_paths(request.study))
    # A new folder is made only once the plan holds, so that bad input leaves nothing behind.
    plan = None if folder.exists() else _checked_plan(request)
    with folder.lock():
        folder.driver_path.unlink(missing_ok=True)  # an earlier driver's
        if plan is None or folder.exists():
            folder.pack()  # tasks refer to stored scores by file, and only packs stay put
            plan = _checked_plan(request)
        brief(plan)
        plan.save()
        plan.datasets.clear()  # workers map the saved copy

        if len(plan.backlog) or plan.manifest.is_racing:
            return _write_outputs(folder, is_reduced=_run_units(plan, open_pool))
        return Tables.read(folder) if outputs.are_current(folder) else outputs.write_all(folder)


def _names_main(plan: Plan) -> bool:
    """Whether a classifier or sampler is defined in the caller's own script."""
    parts = (part for arm in plan.manifest.arms for part in (arm.recipe.learner, arm.recipe.sampler))
    return any(part and part.name.startswith("__main__") for part in parts)


def _checked_plan(request: RunRequest) -> Plan:
    plan = request.plan()
    plan.refuse_if_disk_is_short()
    return plan


def _run_units(plan: Plan, open_pool: OpenPool) -> bool:
    """Returns, once the workers are given back, whether they wrote the results and the tables too."""
    with open_pool(plan) as pool:
        if pool.dashboard:
            print_stderr(f"Dashboard: {pool.dashboard}")
        if pool.tunnel:
            print_stderr(f"  To open it on your own machine, first run this command there: {pool.tunnel}")
        if plan.manifest.is_racing and not _run_stage(plan, pool):
            plan.folder.pack()
        if plan.manifest.entrants:
            was_racing, plan = plan.manifest.is_racing, after_heats(plan)
            if was_racing:
                brief_final(plan)
        return _run_stage(plan, pool)


def _run_stage(plan: Plan, pool: Pool) -> bool:
    """Runs the plan's units as a graph, and returns whether the steps that follow them ended well."""
    if not len(plan.backlog):
        return False
    dashboard, tunnel = pool.dashboard, pool.tunnel
    with progress_display() as display:

        def show(now: Progress) -> None:
            display(now)
            heartbeat = Heartbeat(
                host=socket.gethostname(),
                pid=os.getpid(),
                written_at=time.time(),
                dashboard=dashboard,
                tunnel=tunnel,
                jobs=pool.jobs(),
                cores=now.cores,
                running=min(now.cores, now.total - now.done - now.failed),
                seconds_left=now.seconds_left,
            )
            write_heartbeat(plan.folder, heartbeat)

        return Execution(pool, plan.folder, plan.backlog, show).run()


def _write_outputs(folder: RunFolder, *, is_reduced: bool) -> Tables:
    if is_reduced and await_files(folder.path, [folder.results_path.name, folder.units_path.name]):
        outputs.write_report(tables := Tables.read(folder))
        return tables
    folder.pack()
    return outputs.write_all(folder)
