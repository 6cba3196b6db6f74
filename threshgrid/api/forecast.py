"""What a run would do and cost, for the command `plan` and for its Python namesake."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from threshgrid.cluster.limits import granted_memory
from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm.preflight import preflight
from threshgrid.request import RunRequest
from threshgrid.tasks.planning.pilot import Pilots
from threshgrid.tasks.planning.time_limit import TimeLimit
from threshgrid.terminal.briefing import brief
from threshgrid.terminal.forecast import (
    SECONDS_AROUND_THE_UNITS,
    show_efforts,
    show_forecast,
    show_preflight,
    show_slurm_request,
)
from threshgrid.terminal.streams import print_stdout


@dataclass(frozen=True)
class Forecast:
    """Rough estimates for what a study still has to run, from `plan`. It prints as the command does."""

    arms: int
    units: int  # that are owed; of a race, those of its present round
    workers: int
    seconds: float  # on that many workers
    slurm_seconds: float  # on the nodes that `[slurm]` asks for, once the jobs start
    cpu_seconds: float
    memory_bytes: int  # for each worker at the peak
    disk_bytes: int
    left_out: Mapping[str, str]  # the data sets that cannot be used, each with its fault
    text: str = ""

    def __repr__(self) -> str:
        return self.text


def forecast(request: RunRequest, workers: int | None, slurm: bool, limit: TimeLimit | None) -> Forecast:
    """Prints the plan, and returns its estimates. Raises InputError if memory or disk would run short."""
    cleared = None
    if slurm:  # first, as reading the data takes longer
        cleared = preflight(request.study, request.folder, own_data=request.own_data)
        show_preflight(cleared)
    planned = request.plan()
    brief(planned, in_full=True)
    show_forecast(planned, pilots := Pilots(), workers)
    if limit:
        print_stdout(
            f"These are for the whole study. The run would leave out what does not fit in {limit.text}."
        )
    if planned.manifest.study.races:
        show_efforts(partial(request.plan_at, like=planned), pilots, workers)
    if cleared:
        show_slurm_request(planned, cleared.settings)
    planned.refuse_if_disk_is_short()
    planned.refuse_if_memory_is_short(cleared.settings.megabytes * 2**20 if cleared else granted_memory())

    backlog, jobs = planned.backlog, planned.manifest.study.slurm
    workers = workers or worker_count(backlog.worker_memory())
    return Forecast(
        arms=len(planned.manifest.runnable_arms),
        units=len(backlog),
        workers=workers,
        seconds=backlog.wall_seconds(workers) + SECONDS_AROUND_THE_UNITS,
        slurm_seconds=backlog.wall_seconds(jobs.nodes * jobs.cores) + SECONDS_AROUND_THE_UNITS,
        cpu_seconds=backlog.seconds_left(),
        memory_bytes=round(backlog.worker_memory()),
        disk_bytes=round(planned.disk_bytes()),
        left_out=planned.manifest.left_out,
    )
