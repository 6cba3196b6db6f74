"""What `plan` prints: the arms, and what running them will cost."""

import shlex
from collections import defaultdict
from collections.abc import Callable

from rich.table import Column, Table

from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm.preflight import Cleared
from threshgrid.cluster.slurm.request import jobs_for, processes_per_job
from threshgrid.cluster.slurm.script import worker_script
from threshgrid.tasks.planning.backlog import ArmQueue
from threshgrid.tasks.planning.pilot import Pilots
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.classifiers import EFFORTS, EffortName
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import amount, duration, size
from threshgrid.terminal.streams import print_stderr, print_stdout, stdout

SECONDS_AROUND_THE_UNITS = 4  # starting workers, gathering and reporting
RATIOS = (
    "Each arm's name ends in its ratio. At 1:9, the training rows are rebalanced to 1 positive for every 9 "
    "negatives. At original, they keep their own mix."
)


def show_forecast(plan: Plan, pilots: Pilots, workers: int | None) -> None:
    pilots.run(plan)
    backlog, slurm = plan.backlog, plan.manifest.study.slurm
    print_stdout(f"\n{RATIOS}")
    stdout.print(_arms(plan))
    workers = workers or worker_count(backlog.worker_memory())

    def wall(cores: int) -> str:
        return duration(backlog.wall_seconds(cores) + SECONDS_AROUND_THE_UNITS)

    kept = " (--no-keep-scores saves most of it)" * plan.manifest.study.keep_scores
    judging = f", and {size(most)} for judging" if (most := plan.judging_bytes()) else ""
    nodes = f"{amount(slurm.nodes, 'node')} of {slurm.cores} cores"
    estimates = {
        "Time on this machine": f"{wall(workers)} on {amount(workers, 'core')}",
        "Time on SLURM": f"{wall(slurm.nodes * slurm.cores)} on {nodes}, once the jobs start",
        "CPU time in all": duration(backlog.seconds_left()),
        "Memory": f"{size(backlog.worker_memory())} for each core at the peak{judging}",
        "Disk space": f"{size(plan.disk_bytes())} in {plan.folder.path}{kept}",
    }
    print_stdout(
        "\nThese estimates are rough. For a long run, they come from small trial fits and finished units:"
    )
    for title, estimate in estimates.items():
        print_stdout(f"  {f'{title}:':<23}{estimate}")
    if units := _gpu_units(plan):
        print_stdout(f"GPUs will fit {amount(units, 'unit')}, which these estimates time as on a core.")


def _gpu_units(plan: Plan) -> int:
    return sum(len(queue.requests) for queue in plan.backlog.queues if queue.needs_gpu)


def show_efforts(plan_at: Callable[[EffortName], Plan], pilots: Pilots, workers: int | None) -> None:
    """Prints what each effort would still cost in the run's folder."""
    numbers = (Column(title, justify="right") for title in ("arms", "CPU time", "time on this machine"))
    table = Table("--effort", *numbers, box=None)
    for effort in EFFORTS:
        other = plan_at(effort)
        pilots.run(other, may_fit=False)
        backlog = other.backlog
        wall = (
            backlog.wall_seconds(workers or worker_count(backlog.worker_memory())) + SECONDS_AROUND_THE_UNITS
        )
        arms = len(other.manifest.runnable_arms)
        table.add_row(effort, f"{arms:,}", duration(backlog.seconds_left()), duration(wall))
    print_stdout("\nWith --effort, you choose how much to try:")
    stdout.print(table)


def _arms(plan: Plan) -> Table:
    queues: defaultdict[str, list[ArmQueue]] = defaultdict(list)
    for queue in plan.backlog.queues:
        queues[queue.arm.recipe.key].append(queue)
    numbers = (Column(title, justify="right") for title in ("training rows", "units to run", "CPU time"))
    table = Table(Column("arm", overflow="fold"), *numbers, box=None)
    by_title: defaultdict[str, list[Arm]] = defaultdict(list)  # a row holds an arm on all data sets
    for arm in (arm for arm in plan.manifest.arms if not arm.is_blend):
        by_title[arm.title].append(arm)
    for title, arms in by_title.items():
        if not (running := [arm for arm in arms if arm.has_results]):
            table.add_row(title, "", "skipped" if arms[0].skipped else "dropped")
            continue
        own = [queue for arm in running for queue in queues.pop(arm.recipe.key, [])]
        rows, units = max(arm.fitted_rows for arm in running), sum(len(queue.requests) for queue in own)
        table.add_row(title, f"{rows:,}", f"{units:,}", duration(plan.backlog.seconds_of(own)))
    if final := plan.backlog.final:
        units = sum(len(queue.requests) for queue in final)
        table.add_row("the final, at most", "", f"{units:,}", duration(plan.backlog.seconds_of(final)))
    return table


def show_preflight(cleared: Cleared) -> None:
    if cleared.is_accepted:
        print_stderr("SLURM accepts the worker job.")
    if cleared.driver_options is not None:
        command = shlex.join(["sbatch", *cleared.driver_options, "launch.sh"])
        print_stderr(f"SLURM also accepts the job that directs the run, if you submit it as: {command} ...")


def show_slurm_request(plan: Plan, settings: SlurmSettings) -> None:
    processes = processes_per_job(settings, plan.backlog.worker_memory())
    jobs = amount(jobs_for(len(plan.backlog), settings, processes, _gpu_units(plan)), "job")
    print_stderr(f"\nThe run would submit {jobs} with {amount(processes, 'worker')} each, from this script:")
    print(worker_script(settings, plan.folder, processes), end="")
