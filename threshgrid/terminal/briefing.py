"""What `run` and `plan` say before any unit starts: the data, the arms, and what they will cost."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable

from rich.table import Column, Table

from threshgrid.analysis.wording import some
from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm.preflight import Cleared, jobs_for, processes_per_job
from threshgrid.cluster.slurm.script import worker_script
from threshgrid.tasks.planning.backlog import ArmQueue
from threshgrid.tasks.planning.pilot import Pilots
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.store.manifest import Arm, DataRecord, Manifest
from threshgrid.tasks.study.classifiers import EFFORTS, EffortName
from threshgrid.tasks.study.slurm import SlurmSettings
from threshgrid.tasks.words import amount, duration, listed, size
from threshgrid.terminal.streams import in_callers_terms, print_stderr, print_stdout, stdout

SECONDS_AROUND_THE_UNITS = 4  # starting workers, gathering and reporting
RATIOS = (
    "Each arm's name ends in its ratio. At 1:9, the training rows are rebalanced to 1 positive for every 9 "
    "negatives. At original, they keep their own mix."
)


def brief(plan: Plan, *, in_full: bool = False) -> None:
    """Prints how the data was read and split, any doubts about it, and how many units are owed.

    Only `in_full` is every column and every skipped arm named, and each of several data sets described.
    """
    manifest = plan.manifest
    if len(manifest.data) > 1 and not in_full:
        rows = amount(sum(record.rows for record in manifest.data.values()), "row")
        print_stderr(f"{len(manifest.data):,} data sets, with {rows} in all", style="bold")
    for name in manifest.data:
        if in_full or len(manifest.data) == 1:
            _describe(manifest, name, in_full)
        _warn(manifest, name, in_full)
    skips = [] if in_full else manifest.skip_notices[len(manifest.left_out) :]  # the data sets come first
    for notice in plan.notices():
        if notice not in skips:
            print_stderr(in_callers_terms(notice))
    if in_full:
        _explain(manifest)
    else:
        skipped = f", and skips {sum(bool(arm.skipped) for arm in manifest.arms):,}" * bool(skips)
        more = in_callers_terms("For details, use --verbose.")
        print_stderr(f"The run tests {amount(len(manifest.runnable_arms), 'model')}{skipped}. {more}")
    _print_units(plan, "The first round" if manifest.is_racing else "The run")


def _explain(manifest: Manifest) -> None:
    arms = amount(len(manifest.runnable_arms), "arm")
    print_stderr(
        f"The run tests {arms}. An arm is one classifier with one way of sampling the training rows."
    )
    if manifest.blends:
        print_stderr("The arm `blend` adds up the scores of the others, and so needs no training of its own.")
    if manifest.is_racing:
        entrants = amount(sum(arm.stage == "heat" for arm in manifest.arms), "arm")
        best = f"best {manifest.study.places} go" if manifest.study.places > 1 else "best one goes"
        print_stderr(
            f"To save time, {entrants} race in a short first round, and only the {best} on to the final. "
            + in_callers_terms("To test every arm in full, use --no-race.")
        )


def brief_final(plan: Plan) -> None:
    """Prints which arms go on from the first round, and how many units they owe."""
    finalists = [arm.title for arm in plan.manifest.entrants if arm.stage == "final"]
    named = amount(len(finalists), "model") if len(plan.manifest.data) > 1 else listed(finalists) or "no arm"
    print_stderr(
        f"The first round is over, and {named} {'go' if len(finalists) > 1 else 'goes'} on to the final."
    )
    if plan.backlog.total:
        _print_units(plan, "The final")


def _print_units(plan: Plan, stage: str) -> None:
    backlog = plan.backlog
    to_answer = sum(len(queue.requests) for queue in backlog.queues if not queue.sets)
    work = {"already done": backlog.total - len(backlog), "to answer from stored scores": to_answer}
    parts = [f"{count:,} {what}" for what, count in work.items() if count]
    shares = f": {listed([*parts, f'{len(backlog) - to_answer:,} to train'])}" if parts else " to train"
    print_stderr(f"{stage} has {amount(backlog.total, 'unit')}{shares}. A unit is one test of one model.")


def _describe(manifest: Manifest, name: str, in_full: bool) -> None:
    record, split = manifest.data[name], manifest.data[name].findings.split
    label = f"{record.columns.label} is {record.columns.positive!r}"
    positives = f"{record.positives:,} positive ({record.positives / record.rows:.2%})"
    print_stderr(f"{name}: {record.rows:,} rows, {positives}, where {label}", style="bold")
    columns = record.columns.describe() if in_full else _columns_in_brief(record)
    splitting = f"{split.describe()} {split.override() * in_full}".rstrip()
    for line in filter(None, (*columns, manifest.study.datasets[name].note, splitting)):
        print_stderr(f"  {line}")


def _columns_in_brief(record: DataRecord) -> list[str]:
    """The notes on how the file was read, less the label's, and a line on its columns."""
    schema = record.columns
    kinds = Counter(column.kind for column in schema.columns)
    used = [f"{count:,} {kind}" for kind, count in kinds.items()] + ["earlier rows"] * bool(schema.history)
    left_out = f" Left out: {some(name for name, _ in schema.left_out)}." * bool(schema.left_out)
    return [*schema.describe()[: len(schema.notes[:-1])], f"Columns: {listed(used)}.{left_out}"]


def _warn(manifest: Manifest, name: str, in_full: bool) -> None:
    """Prints what is reason to stop the run and look at the data."""
    findings, leaks = manifest.data[name].findings, manifest.open_leaks(name)
    leak = f"{describe_leaks(leaks)} {leak_remedy(leaks) * in_full}".rstrip() if leaks else ""
    warnings = [leak, findings.split.stop_notice(), findings.outdated_split(), *findings.advice * in_full]
    start = "  "
    if len(manifest.data) > 1 and not in_full:  # then nothing has named it, or said how it is split
        start += f"{name}: "
        warnings += [findings.split.describe()] * bool(findings.split.seen)
    for warning in filter(None, warnings):
        print_stderr(start + in_callers_terms(warning), style="yellow")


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
