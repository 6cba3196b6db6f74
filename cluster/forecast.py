"""What `plan` prints: the arms, and what running them will cost."""

from collections import defaultdict

from rich.table import Column, Table

from cluster.local import worker_count
from cluster.terminal import results, tell
from tasks.planning.backlog import Lane
from tasks.planning.pilot import run_pilots
from tasks.planning.plan import Plan
from tasks.words import amount, duration, size

SECONDS_AROUND_THE_UNITS = 15  # starting workers, gathering and reporting


def show_forecast(plan: Plan, workers: int | None) -> None:
    run_pilots(plan)
    backlog, slurm = plan.backlog, plan.manifest.study.slurm
    results.print(_arms(plan))
    workers = workers or worker_count(backlog)

    def wall(cores: int) -> str:
        return duration(backlog.wall_seconds(cores) + SECONDS_AROUND_THE_UNITS)

    kept = "; keep_scores = false saves most of it" * plan.manifest.study.keep_scores
    tell("\nEstimates, from small pilot fits on this machine and from finished units:")
    tell(f"  Work:    {backlog.seconds_left() / 3600:.3g} core-hours")
    tell(f"  Here:    {wall(workers)} with {amount(workers, 'worker')}")
    nodes = f"{amount(slurm.nodes, 'node')} of {slurm.cores} cores"
    tell(f"  SLURM:   {wall(slurm.nodes * slurm.cores)} on {nodes}, once they start")
    tell(f"  Memory:  {size(backlog.worker_memory())} a worker at its peak")
    tell(f"  Disk:    {size(plan.disk_bytes())} in {plan.folder.path}{kept}")


def _arms(plan: Plan) -> Table:
    lanes: defaultdict[str, list[Lane]] = defaultdict(list)
    for lane in plan.backlog.lanes:
        lanes[lane.arm.recipe.key].append(lane)
    numbers = (Column(title, justify="right") for title in ("fitted rows", "units to run", "core time"))
    table = Table(Column("arm", overflow="fold"), *numbers, box=None)
    several = len(plan.manifest.data) > 1
    for arm in plan.manifest.arms:
        title = f"{arm.dataset}: {arm.title}" if several else arm.title
        if arm.skipped:
            table.add_row(title, "", "skipped")
            continue
        own = lanes.pop(arm.recipe.key, [])
        seconds = sum(plan.backlog.unit_seconds(lane) * len(lane.orders) for lane in own)
        units = sum(len(lane.orders) for lane in own)
        table.add_row(title, f"{arm.fitted_rows:,}", f"{units:,}", duration(seconds))
    return table
