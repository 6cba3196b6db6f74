"""One run from start to end: plan, fan the units out, then gather, reduce and report."""

import os
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from distributed import Client

from threshgrid import outputs
from threshgrid.cluster.execution import Execution
from threshgrid.cluster.local import local_pool, worker_count
from threshgrid.cluster.pool import Pool
from threshgrid.cluster.progress import Progress
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.planning.plan import Plan, make_plan
from threshgrid.tasks.store.damage import damaged
from threshgrid.tasks.store.folder import RunFolder, data_paths
from threshgrid.tasks.store.heartbeat import Heartbeat, write_heartbeat
from threshgrid.tasks.store.tally import Tally, tally_all
from threshgrid.tasks.store.visibility import await_files
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.terminal.briefing import brief
from threshgrid.terminal.progress import progress_display
from threshgrid.terminal.streams import print_stderr

Frames = Mapping[str, pd.DataFrame]
OpenPool = Callable[[Plan], AbstractContextManager[Pool]]


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    tally: Tally

    @property
    def complete(self) -> bool:
        return self.tally.complete

    @property
    def results(self) -> pd.DataFrame:
        for path in self.folder.damaged_outputs():
            raise damaged(path)
        return pd.read_parquet(self.folder.results_path)


def run(
    study: Study | str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    client: Client | None = None,
    *,
    data: pd.DataFrame | Frames | None = None,
    workers: int | None = None,
) -> Run:
    """Runs the units that `out` does not hold yet, on `client` or else on this machine's cores.

    `study` is a study file, "demo", "paper", or a dict with a study file's keys. `data` stands in for the
    data file: a DataFrame, or one for each data set by name. Bad input raises `InputError`.
    """
    study = study if isinstance(study, Study) else load_study(study)
    if isinstance(data, pd.DataFrame):
        data = {next(iter(study.datasets)): data} if len(study.datasets) == 1 else {"": data}
    if data and not data.keys() <= study.datasets.keys():
        raise InputError(f"Give data as a dict with a DataFrame for any of: {', '.join(study.datasets)}.")
    open_pool = on_this_machine(workers) if client is None else lambda _: nullcontext(Pool(client))
    return drive(study, folder_for(study, out), open_pool, data)


def folder_for(study: Study, out: str | Path | None) -> RunFolder:
    return RunFolder(out or Path("runs") / Path(study.name).name)


def on_this_machine(workers: int | None) -> OpenPool:
    return lambda plan: local_pool(workers or worker_count(plan.backlog))


def drive(study: Study, folder: RunFolder, open_pool: OpenPool, frames: Frames | None = None) -> Run:
    folder.refuse_if_unusable(data_paths(study))
    # A new folder is made only once the plan holds, so that bad input leaves nothing behind.
    plan = None if folder.exists() else _checked_plan(study, folder, frames)
    with folder.lock():
        folder.driver_path.unlink(missing_ok=True)  # an earlier driver's
        if plan is None or folder.exists():
            folder.pack()  # tasks refer to stored scores by file, and only packs stay put
            plan = _checked_plan(study, folder, frames)
        brief(plan)
        plan.save()
        plan.datasets.clear()  # workers map the saved copy

        if len(plan.backlog):
            _write_outputs(folder, is_reduced=_run_units(plan, open_pool))
        elif not outputs.are_current(folder):
            outputs.write_all(folder)
        return Run(folder, tally_all(plan.manifest, folder.read_ledger()))


def _checked_plan(study: Study, folder: RunFolder, frames: Frames | None) -> Plan:
    plan = make_plan(study, folder, frames)
    plan.refuse_if_disk_is_short()
    return plan


def _run_units(plan: Plan, open_pool: OpenPool) -> bool:
    """Returns, once the workers are given back, whether they wrote the results and the tables too."""
    with open_pool(plan) as pool, progress_display() as display:
        dashboard, tunnel = pool.dashboard, pool.tunnel
        if dashboard:
            print_stderr(f"Dashboard: {dashboard}")
        if tunnel:
            print_stderr(f"  To open it from your own machine, first run there: {tunnel}")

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


def _write_outputs(folder: RunFolder, *, is_reduced: bool) -> None:
    if is_reduced and await_files(folder.path, [folder.results_path.name, folder.units_path.name]):
        outputs.write_report(Tables.read(folder))
    else:
        folder.pack()
        outputs.write_all(folder)
