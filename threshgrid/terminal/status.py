"""The state of a run, read from its folder alone, so that it works with the driver alive or dead."""

from typing import Literal, Self

from pydantic import BaseModel
from rich.table import Column, Table

from threshgrid.analysis.progress import cut_notice
from threshgrid.cluster.slurm.queue import jobs_now
from threshgrid.tasks.store.folder import RunFolder, SlurmJob, read_heartbeat
from threshgrid.tasks.store.ledger import Failure, Tally, tally_by_classifier
from threshgrid.tasks.words import amount, duration
from threshgrid.terminal.streams import print_stdout, stdout

MAX_TRACEBACKS = 5
MAX_CHECKED_BYTES = 2**29  # in a larger folder, `status` would no longer be quick if it read everything

State = Literal["running", "queued", "complete", "failed", "stopped"]
ADVICE: dict[State, str] = {
    "queued": "The job that directs the run is back in SLURM's queue. The run will go on by itself.",
    "failed": "To retry the failed units, repeat the command that started the run.",
    "stopped": "To go on, repeat the command that started the run.",
}


class Units(BaseModel):
    total: int
    done: int
    failed: int
    left: int

    @classmethod
    def of(cls, tally: Tally) -> Self:
        return cls(total=tally.total, done=tally.done, failed=tally.failed, left=tally.left)


class FailedUnit(BaseModel):
    dataset: str
    classifier: str
    sampler: str
    ratio: str
    iteration: int
    fold: int
    error: str

    @classmethod
    def of(cls, failure: Failure) -> Self:
        arm = failure.arm.model_dump(include=set(cls.model_fields))
        return cls(**arm, iteration=failure.unit.iteration, fold=failure.unit.fold, error=failure.error)


class Status(BaseModel):
    """What `status` shows. With --json it prints these very fields."""

    study: str
    state: State
    units: Units
    classifiers: dict[str, Units]
    failures: list[FailedUnit]
    skipped: list[str]
    time_limit: str | None = None  # sentences on what one left out
    damaged: list[str] = []  # files, by their paths within the folder
    seconds_left: float | None = None
    dashboard: str | None = None
    tunnel: str | None = None
    jobs: list[SlurmJob] = []


def read_status(folder: RunFolder) -> Status:
    """Counts the folder's units, looks for damage, and finds out whether a driver or its jobs live."""
    manifest = folder.read_manifest()
    running = folder.is_in_use()
    is_thorough = not running and folder.used_bytes() <= MAX_CHECKED_BYTES
    ledger = folder.survey(with_scores=is_thorough)
    damaged = list(ledger.damaged)
    if is_thorough:
        damaged += [*folder.damaged_data(manifest, quick=True), *folder.damaged_outputs()]
    tallies = tally_by_classifier(manifest, ledger)
    whole = sum(tallies.values(), Tally())
    last = read_heartbeat(folder)
    heartbeat = last if running else None
    jobs = last.jobs if last and (running or not whole.complete) else []
    if not running:
        jobs = jobs_now(jobs)
    requeued = any(job.role == "driver" and job.state == "PENDING" for job in jobs)
    return Status(
        study=manifest.study.name,
        state="queued" if requeued else _state(whole, running, bool(damaged)),
        units=Units.of(whole),
        classifiers={name: Units.of(tally) for name, tally in tallies.items()},
        failures=[FailedUnit.of(failure) for failure in whole.failures],
        skipped=manifest.skip_notices,
        time_limit=cut_notice(manifest) or None,
        damaged=[path.relative_to(folder.path).as_posix() for path in damaged],
        seconds_left=heartbeat.seconds_left if heartbeat else None,
        dashboard=heartbeat.dashboard if heartbeat else None,
        tunnel=heartbeat.tunnel if heartbeat else None,
        jobs=jobs,
    )


def show_status(status: Status) -> None:
    left = "" if status.seconds_left is None else f", with about {duration(status.seconds_left)} left"
    state = "has ended with failed units" if status.state == "failed" else f"is {status.state}"
    print_stdout(f"The run {status.study} {state}{left}.", style="bold")
    print_stdout("The table counts units. A unit trains one model, and tests it on rows that were held back.")
    counts = ("done", "failed", "left")
    table = Table("classifier", *(Column(name, justify="right") for name in counts), box=None)
    for name, units in (*status.classifiers.items(), ("all", status.units)):
        table.add_row(name, *(f"{getattr(units, count):,}" for count in counts))
    stdout.print(table)
    for notice in status.skipped:
        print_stdout(notice)
    if status.time_limit:
        print_stdout(f"{status.time_limit} To go on, run it again with more time, or with no limit.")
    for name in status.damaged:
        print_stdout(f"{name} is damaged.", style="red")
    if status.jobs:
        _show_jobs(status.jobs)
    if status.dashboard:
        print_stdout(f"Dashboard: {status.dashboard}")
    if status.tunnel:
        print_stdout(f"  To open it on your own machine, first run this command there: {status.tunnel}")
    _show_failures(status.failures)
    if status.state in ADVICE:
        print_stdout(ADVICE[status.state])


def _state(tally: Tally, running: bool, is_damaged: bool) -> State:
    if running:
        return "running"
    if is_damaged:
        return "stopped"
    if tally.complete:
        return "complete"
    return "stopped" if tally.left else "failed"


def _show_jobs(jobs: list[SlurmJob]) -> None:
    table = Table("job", "role", "state", "node or reason", box=None)
    for job in jobs:
        table.add_row(job.id, job.role, job.state, job.node or job.reason)
    stdout.print()
    stdout.print(table)


def _show_failures(failures: list[FailedUnit]) -> None:
    by_error: dict[str, list[FailedUnit]] = {}
    for failure in failures:
        by_error.setdefault(failure.error, []).append(failure)
    for error, (first, *others) in list(by_error.items())[:MAX_TRACEBACKS]:
        likewise = f", and so did {amount(len(others), 'other unit')}" if others else ""
        print_stdout(
            f"\n{first.classifier} failed on {first.dataset} (sampler {first.sampler}, ratio {first.ratio}, "
            f"iteration {first.iteration}, fold {first.fold}){likewise}:",
            style="red",
        )
        print_stdout(error.rstrip())
    if len(by_error) > MAX_TRACEBACKS:
        print_stdout(f"\nTo see all {len(by_error):,} errors, add --json.")
