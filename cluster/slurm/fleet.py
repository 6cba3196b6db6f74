"""The worker jobs of one driver: as many as are wanted, each watched until it ends.

`tend` waits for SLURM, which can take seconds, so the pool calls it in a thread of its own.
"""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Protocol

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

log = logging.getLogger(__name__)

MAX_GAP_SECONDS = 30
CALM_SECONDS = 60  # a request that follows another within this time goes on with its back-off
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
    def start_job(self) -> str: ...
    def stop_job(self, job_id: str) -> None: ...


@dataclass
class TrackedJob:
    job: SlurmJob
    heard_at: float  # when it last had a worker, or an excuse
    reason_since: float
    joined: bool = False  # whether it ever had a worker


class Fleet:
    def __init__(self, launcher: Launcher, settings: SlurmSettings, folder: RunFolder) -> None:
        self.members: dict[str, TrackedJob] = {}
        self.endings: dict[str, str] = {}  # the last state of each job that is gone
        self._launcher, self._settings, self._folder = launcher, settings, folder
        self._queue, self._names = Queue(settings.cluster), job_names(folder)
        self._schedule = Schedule(time.monotonic() + MAX_GAP_SECONDS)
        self._staffed: set[str] = set()
        self._failed_starts = self._losses = self._refusals = 0  # each in a row
        self._last_lost = ""
        self._capped_since: float | None = None
        self._paused_until = float("-inf")

    def note_progress(self) -> None:
        self._losses = 0

    def look_soon(self) -> None:
        """Asks SLURM within a second, and then at growing gaps. Calling it again and again adds no call."""
        self._schedule.hurry(time.monotonic())

    def tend(self, wanted: int, staffed: Collection[str], busy: Collection[str]) -> None:
        """Brings the jobs towards that number, and looks them up if that is due.

        The `staffed` jobs have a worker, and the `busy` ones a task. Of the idle ones, those that have not
        started are given back first.
        """
        self._note_workers(set(staffed))
        idle = [member for job_id, member in reversed(self.members.items()) if job_id not in busy]
        idle.sort(key=lambda member: (member.job.id in staffed, member.job.state != "PENDING"))
        for member in idle[: max(0, len(self.members) - wanted)]:
            log.info(f"Job {member.job.id} is no longer needed.")
            self._drop(member.job.id, "CANCELLED")
        if time.monotonic() >= self._paused_until:
            self._submit(min(wanted - len(self.members), MAX_SUBMISSIONS_AT_ONCE))
        if self._schedule.take(time.monotonic()):
            self._look()

    def _note_workers(self, staffed: set[str]) -> None:
        if (self._staffed - staffed) & self.members.keys():
            self.look_soon()
        self._staffed = staffed
        for job_id in staffed & self.members.keys():
            member = self.members[job_id]
            if not member.joined:
                self._failed_starts = 0
                member.job = member.job.model_copy(update={"state": "RUNNING", "reason": ""})
            member.joined, member.heard_at = True, time.monotonic()

    def _submit(self, count: int) -> None:
        is_first, cluster = not (self.members or self.endings), self._settings.cluster or own_cluster()
        try:
            for _ in range(count):
                job_id, now = self._launcher.start_job(), time.monotonic()
                log.info(f"Submitted worker job {job_id}.")
                job = SlurmJob(id=job_id, name=self._names[0], state="PENDING", cluster=cluster)
                self.members[job_id], self._refusals = TrackedJob(job, heard_at=now, reason_since=now), 0
                self._schedule.note_submission(now)
        except SlurmError as refusal:
            self._note_refusal(refusal)
        if is_first and self.members:
            sweep_after_driver(self._folder, self._settings)

    def _note_refusal(self, refusal: SlurmError) -> None:
        if not self.members and (not is_transient(refusal) or self._is_shut_out(refusal)):
            raise InputError(explain_refusal(refusal)) from None
        if not self._refusals:
            outcome = "goes on with fewer" if self.members else "tries again"
            log.warning(f"SLURM takes no more jobs for now, so the run {outcome}: {refusal}")
        self._refusals += 1
        self._pause(self._refusals)

    def _is_shut_out(self, refusal: SlurmError) -> bool:
        """Whether a cap has let no job in for a while, and no other job's end is likely to change that."""
        if self.endings or not is_cap(refusal):
            return False
        if self._capped_since is None or (may_lift(refusal) and self._queue.other_jobs(*self._names) != []):
            self._capped_since = time.monotonic()
        return time.monotonic() - self._capped_since >= HOPELESS_SECONDS

    def _pause(self, setbacks: int) -> None:
        self._paused_until = time.monotonic() + min(2**setbacks, MAX_PAUSE_SECONDS)

    def _look(self) -> None:
        try:
            listed = {job.id: job for job in self._queue.jobs_named(self._names[0])}
        except SlurmError:  # a busy controller says nothing about our jobs
            return
        for job in listed.values():
            if job.id not in self.members and job.is_live and job.state != "COMPLETING":
                self._queue.cancel(job.id)  # sbatch or scancel timed out on it
        for job_id, member in list(self.members.items()):
            job = listed.get(job_id) or member.job.model_copy(update={"state": "FORGOTTEN"})
            if not (job.state == "PENDING" and job_id in self._staffed):  # or the listing is out of date
                self._update(member, job.model_copy(update={"cluster": member.job.cluster}))
        self._stop_if_hopeless()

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
        self._last_lost = job_id = member.job.id
        self._drop(job_id, state)
        self._schedule.note_ending()
        if member.joined or state in TAKEN_AWAY:
            log.warning(f"Job {job_id} ended ({state}). Its units will run again.")
            self._losses += 1
        else:
            log.warning(f"Job {job_id} ended ({state}) before any of its workers connected.")
            self._failed_starts += 1
            self._pause(self._failed_starts)

    def _drop(self, job_id: str, state: str) -> None:
        self.endings[job_id] = state
        del self.members[job_id]
        self._launcher.stop_job(job_id)

    def _stop_if_hopeless(self) -> None:
        if self._losses > LOSSES_PER_NODE * self._settings.nodes:
            raise RunStopped(
                f"{self._losses} worker jobs ended in a row, and no unit finished in that time. "
                f"{self._last_words()}"
            )
        if any(
            job_id in self._staffed or each.job.state in ON_A_NODE for job_id, each in self.members.items()
        ):
            return
        if self._failed_starts >= FAILED_STARTS:
            raise InputError(f"The worker jobs end before any worker connects. {self._last_words()}")
        now, may_run_others = time.monotonic(), cache(self._may_run_other_jobs)
        for member in self.members.values():
            job, is_blocked = member.job, waits_for_own_jobs(member.job.reason)
            if is_blocked and may_run_others():
                member.reason_since = now
            elif now - member.reason_since >= HOPELESS_SECONDS and (is_blocked or is_hopeless(job.reason)):
                cure = only_slot("running") if is_blocked and own_job() else remedy_for(job.reason)
                raise InputError(f"Job {job.id} can never start: {job.reason}. {cure}")

    def _may_run_other_jobs(self) -> bool:
        others = self._queue.other_jobs(*self._names)
        return others is None or any(job.state != "PENDING" for job in others)

    def _last_words(self) -> str:
        job_id = self._last_lost
        state = self.endings[job_id]
        what = {
            SILENT: f"had no worker for {self._settings.startup_seconds} s. Check interface and setup "
            "under [slurm], or raise startup_seconds",
            "TIMEOUT": "ran out of time. Raise walltime under [slurm]",
            "OUT_OF_MEMORY": "ran out of memory. Raise memory or lower processes under [slurm]",
        }.get(state, f"ended as {state}")
        log = "" if state in TAKEN_AWAY else f" {from_log(log_path(self._folder, job_id))}"
        return f"The last one, job {job_id}, {what}.{log}"
