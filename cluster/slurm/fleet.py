"""The worker jobs of one driver: as many as are wanted, each watched until it ends.

No method waits for SLURM. Calls go to the launcher's one thread, and `watch` takes in their answers in the
order of the calls, so a listing never speaks of a time before a submission that is already known.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from threshgrid.cluster.slurm.queue import (
    Queue,
    explain_refusal,
    from_log,
    is_cap,
    is_hopeless,
    is_transient,
    may_lift,
    only_slot,
    remedy_for,
    waits_for_own_jobs,
)
from threshgrid.cluster.slurm.script import job_names, log_path
from threshgrid.cluster.slurm.shell import SlurmError, own_cluster, own_job
from threshgrid.cluster.slurm.sweep import sweep_after_driver
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store.folder import RunFolder, SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings

MAX_GAP_SECONDS = 30
CALM_SECONDS = 60  # a request that follows another within this time goes on with its back-off

log = logging.getLogger(__name__)
T = TypeVar("T")

FAILED_STARTS = 2  # one may be a bad node's
LOSSES_PER_NODE = 3  # with no unit finished in between
MAX_PAUSE_SECONDS = 300
MAX_SUBMISSIONS_AT_ONCE = 20  # so that listings get their turn
HOPELESS_SECONDS = 120  # SLURM shows some hopeless reasons for a while on jobs that then start
TAKEN_AWAY = ("CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "REQUEUED")
ON_A_NODE = ("RUNNING", "SUSPENDED", "STOPPED")
SILENT = "SILENT"  # our own state, for a job that runs without a worker


@dataclass
class Schedule:
    """When to ask next: every 30 s, or after an event at gaps that double from a second or two."""

    due_at: float
    gap: float = MAX_GAP_SECONDS
    hurried_at: float | None = None

    def take(self, now: float) -> bool:
        """Whether to ask now."""
        if now < self.due_at:
            return False
        self.gap = min(2 * self.gap, MAX_GAP_SECONDS)
        self.due_at = now + self.gap
        return True

    def note_submission(self, now: float) -> None:
        self._restart(now, gap=2)

    def note_ending(self) -> None:
        """Ends the present hurry, as its cause is now known. The next one starts afresh."""
        self.hurried_at = None

    def hurry(self, now: float) -> None:
        if self.hurried_at is None or now - self.hurried_at > CALM_SECONDS:
            self._restart(now, gap=0.5)
        self.hurried_at = now

    def _restart(self, now: float, gap: float) -> None:
        self.gap, self.due_at = min(self.gap, gap), min(self.due_at, now + gap)


class Launcher(Protocol):
    def in_background(self, work: Callable[[], T]) -> Future[T]: ...
    def start_job(self) -> str: ...
    def stop_job(self, job_id: str) -> None: ...


@dataclass
class TrackedJob:
    job: SlurmJob
    heard_at: float  # when it last had a worker, or an excuse
    reason_since: float
    joined: bool = False  # whether it ever had a worker


class Submission(NamedTuple):
    ids: list[str]
    refusal: SlurmError | None = None
    has_other_jobs: bool = False  # whose end may lift a cap


class JobListing(NamedTuple):
    jobs: list[SlurmJob]
    may_run_other_jobs: bool  # looked up only while a job waits for the user's others


@dataclass
class Setbacks:
    failed_starts: int = 0
    losses: int = 0
    refusals: int = 0
    last_lost: str = ""
    capped_since: float | None = None
    paused_until: float = float("-inf")


class Fleet:
    def __init__(self, launcher: Launcher, settings: SlurmSettings, folder: RunFolder) -> None:
        self.members: dict[str, TrackedJob] = {}
        self.endings: dict[str, str] = {}  # the last state of each job that is gone
        self._launcher, self._settings, self._folder = launcher, settings, folder
        self._queue, self._names = Queue(settings.cluster), job_names(folder)
        self._schedule, self._setbacks = Schedule(time.monotonic() + MAX_GAP_SECONDS), Setbacks()
        self._calls: deque[tuple[Future[Any], Callable[[Any], None]]] = deque()
        self._staffed: set[str] = set()

    def note_progress(self) -> None:
        self._setbacks.losses = 0

    def look_soon(self) -> None:
        """Asks SLURM within a second, and then at growing gaps. Calling it again and again adds no call."""
        self._schedule.hurry(time.monotonic())

    def watch(self, staffed: Collection[str]) -> None:
        """Takes in what SLURM has answered. `staffed` are the jobs that have a worker."""
        now = time.monotonic()
        if self._staffed.difference(staffed) & self.members.keys():
            self.look_soon()
        self._staffed = set(staffed)
        self._take_answers()
        for job_id in self._staffed & self.members.keys():
            member = self.members[job_id]
            if not member.joined:
                self._setbacks.failed_starts = 0
                member.job = member.job.model_copy(update={"state": "RUNNING", "reason": ""})
            member.joined, member.heard_at = True, now
        if not self._awaits(self._note_listing) and self._schedule.take(now):
            self._call(self._list, self._note_listing)

    def resize(self, wanted: int, busy: Collection[str]) -> None:
        """Submits jobs, or gives back idle ones: those that have not started first."""
        idle = [member for job_id, member in reversed(self.members.items()) if job_id not in busy]
        idle.sort(key=lambda member: (member.job.id in self._staffed, member.job.state != "PENDING"))
        for member in idle[: max(0, len(self.members) - wanted)]:
            log.info(f"Job {member.job.id} is no longer needed.")
            self._drop(member.job.id, "CANCELLED")
        missing = min(wanted - len(self.members), MAX_SUBMISSIONS_AT_ONCE)
        may_submit = time.monotonic() >= self._setbacks.paused_until
        if missing > 0 and may_submit and not self._awaits(self._note_submitted):
            self._call(partial(self._submit, missing), self._note_submitted)

    # The calls, and what runs in the launcher's thread

    def _call(self, work: Callable[[], T], then: Callable[[T], None] = lambda _: None) -> None:
        self._calls.append((self._launcher.in_background(work), then))

    def _awaits(self, answer: Callable[[Any], None]) -> bool:
        return any(then == answer for _, then in self._calls)

    def _take_answers(self) -> None:
        while self._calls and self._calls[0][0].done():
            call, then = self._calls.popleft()
            then(call.result())

    def _submit(self, count: int) -> Submission:
        ids: list[str] = []
        try:
            while len(ids) < count:
                ids.append(self._launcher.start_job())
        except SlurmError as error:
            return Submission(ids, error, is_cap(error) and self._queue.other_jobs(*self._names) != [])
        return Submission(ids)

    def _list(self) -> JobListing | None:
        try:
            jobs = self._queue.jobs_named(self._names[0])
        except SlurmError:  # a busy controller says nothing about our jobs
            return None
        is_blocked = not any(job.state in ON_A_NODE for job in jobs) and any(
            job.state == "PENDING" and waits_for_own_jobs(job.reason) for job in jobs
        )
        others = self._queue.other_jobs(*self._names) if is_blocked else None
        return JobListing(jobs, others is None or any(job.state != "PENDING" for job in others))

    # The answers

    def _note_submitted(self, submitted: Submission) -> None:
        now, setbacks = time.monotonic(), self._setbacks
        if submitted.ids and not (self.members or self.endings):
            self._call(partial(sweep_after_driver, self._folder, self._settings))
        for job_id in submitted.ids:
            log.info(f"Submitted worker job {job_id}.")
            cluster = self._settings.cluster or own_cluster()
            job = SlurmJob(id=job_id, name=self._names[0], state="PENDING", cluster=cluster)
            self.members[job_id] = TrackedJob(job, heard_at=now, reason_since=now)
            self._schedule.note_submission(now)
            setbacks.refusals = 0
        if not (refusal := submitted.refusal):
            return
        if not self.members and (not is_transient(refusal) or self._is_shut_out(submitted)):
            raise InputError(explain_refusal(refusal))
        if not setbacks.refusals:
            outcome = "goes on with fewer" if self.members else "tries again"
            log.warning(f"SLURM takes no more jobs for now, so the run {outcome}: {refusal}")
        setbacks.refusals += 1
        self._pause(setbacks.refusals)

    def _is_shut_out(self, submitted: Submission) -> bool:
        """Whether a cap has let no job in for a while, and no other job's end is likely to change that."""
        cap, now = submitted.refusal, time.monotonic()
        if self.endings or not (cap and is_cap(cap)):
            return False
        if self._setbacks.capped_since is None or (may_lift(cap) and submitted.has_other_jobs):
            self._setbacks.capped_since = now
        return now - self._setbacks.capped_since >= HOPELESS_SECONDS

    def _pause(self, setbacks: int) -> None:
        self._setbacks.paused_until = time.monotonic() + min(2**setbacks, MAX_PAUSE_SECONDS)

    def _note_listing(self, listing: JobListing | None) -> None:
        if listing is None:
            return
        listed = {job.id: job for job in listing.jobs}
        for job in listing.jobs:
            if job.id not in self.members and job.is_live and job.state != "COMPLETING":
                self._call(partial(self._queue.cancel, job.id))  # sbatch or scancel timed out on it
        for job_id, member in list(self.members.items()):
            job = listed.get(job_id) or member.job.model_copy(update={"state": "FORGOTTEN"})
            if not (job.state == "PENDING" and job_id in self._staffed):  # or it started since
                self._update(member, job.model_copy(update={"cluster": member.job.cluster}))
        self._stop_if_hopeless(listing)

    def _update(self, member: TrackedJob, job: SlurmJob) -> None:
        before, member.job, now = member.job, job, time.monotonic()
        if job.reason != before.reason:
            member.reason_since = now
        if not {before.state, job.state} <= {"RUNNING", "COMPLETING"}:
            member.heard_at = now

        if not job.is_live:
            self._lose(member, job.state)
        elif job.state == "PENDING" and before.state != "PENDING":
            self._lose(member, "REQUEUED")
        elif now - member.heard_at > self._settings.startup_seconds and job.id not in self._staffed:
            self._lose(member, SILENT)
        elif job.state == "PENDING" and job.reason and job.reason != before.reason:
            log.info(f"Job {job.id} waits in the queue: {job.reason}")
        elif job.state == "SUSPENDED" != before.state:
            log.info(f"Job {job.id} is suspended. Its units go on when SLURM resumes it.")
        elif job.state == "RUNNING" and (job.node != before.node or before.state == "SUSPENDED"):
            log.info(f"Job {job.id} runs on {job.node}.")

    def _lose(self, member: TrackedJob, state: str) -> None:
        job_id, setbacks = member.job.id, self._setbacks
        self._drop(job_id, state)
        self._schedule.note_ending()
        setbacks.last_lost = job_id
        if member.joined or state in TAKEN_AWAY:
            log.warning(f"Job {job_id} ended ({state}). Its units will run again.")
            setbacks.losses += 1
        else:
            log.warning(f"Job {job_id} ended ({state}) before any of its workers connected.")
            setbacks.failed_starts += 1
            self._pause(setbacks.failed_starts)

    def _drop(self, job_id: str, state: str) -> None:
        self._call(partial(self._launcher.stop_job, job_id))
        del self.members[job_id]
        self.endings[job_id] = state

    def _stop_if_hopeless(self, listing: JobListing) -> None:
        if (losses := self._setbacks.losses) > LOSSES_PER_NODE * self._settings.nodes:
            raise RunStopped(
                f"{losses} worker jobs ended in a row, and no unit finished in that time. "
                f"{self._last_words()}"
            )
        if any(
            job_id in self._staffed or each.job.state in ON_A_NODE for job_id, each in self.members.items()
        ):
            return
        if self._setbacks.failed_starts >= FAILED_STARTS:
            raise InputError(f"The worker jobs end before any worker connects. {self._last_words()}")
        now = time.monotonic()
        for member in self.members.values():
            job, is_blocked = member.job, waits_for_own_jobs(member.job.reason)
            if is_blocked and listing.may_run_other_jobs:
                member.reason_since = now
            elif now - member.reason_since >= HOPELESS_SECONDS and (is_blocked or is_hopeless(job.reason)):
                cure = only_slot("running") if is_blocked and own_job() else remedy_for(job.reason)
                raise InputError(f"Job {job.id} can never start: {job.reason}. {cure}")

    def _last_words(self) -> str:
        job_id = self._setbacks.last_lost
        state = self.endings[job_id]
        what = {
            SILENT: f"had no worker for {self._settings.startup_seconds} s. Check interface and setup "
            "under [slurm], or raise startup_seconds",
            "TIMEOUT": "ran out of time. Raise walltime under [slurm]",
            "OUT_OF_MEMORY": "ran out of memory. Raise memory or lower processes under [slurm]",
        }.get(state, f"ended as {state}")
        log = "" if state in TAKEN_AWAY else f" {from_log(log_path(self._folder, job_id))}"
        return f"The last one, job {job_id}, {what}.{log}"
