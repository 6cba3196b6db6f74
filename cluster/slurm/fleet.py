"""The worker jobs of one driver: as many as are wanted, each watched until it ends."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from threshgrid.cluster.slurm import advice, queue
from threshgrid.cluster.slurm.script import job_name, log_path
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.heartbeat import SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings

log = logging.getLogger(__name__)

FAILED_STARTS = 2  # one may be a bad node's
LOSSES_PER_NODE = 3  # with no unit finished in between
MAX_PAUSE_SECONDS = 300
MAX_POLL_SECONDS = 30
TAKEN_AWAY = ("CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "REQUEUED")
SILENT = "SILENT"  # our own state, for a job that runs without a worker


class Launcher(Protocol):
    def start_job(self) -> str: ...
    def stop_job(self, job_id: str) -> None: ...


@dataclass
class Member:
    job: SlurmJob
    joined: bool = False  # whether it ever had a worker
    heard_at: float = field(default_factory=time.monotonic)  # when it last had one, or an excuse


class Fleet:
    def __init__(self, launcher: Launcher, settings: SlurmSettings, folder: RunFolder) -> None:
        self.members: dict[str, Member] = {}
        self.endings: dict[str, str] = {}  # the last state of each job that is gone
        self._launcher, self._settings, self._folder = launcher, settings, folder
        self._name = job_name(folder)
        self._staffed: set[str] = set()
        self._last_lost = ""
        self._failed_starts = self._refusals = self._losses = 0
        self._changed_at = self._polled_at = self._paused_until = time.monotonic()

    def note_progress(self) -> None:
        self._losses = 0

    def watch(self, staffed: set[str]) -> None:
        """`staffed` are the jobs that have a worker. The longer nothing changes, the less we ask SLURM."""
        now = time.monotonic()
        if staffed != self._staffed:
            self._staffed, self._changed_at = staffed, now
        for job_id in staffed:
            member = self.members[job_id]
            if not member.joined:
                self._failed_starts = 0
            member.joined, member.heard_at = True, now
        if now - self._polled_at >= min(max(1, (now - self._changed_at) / 10), MAX_POLL_SECONDS):
            self._polled_at = now
            self._poll()

    def resize(self, wanted: int, busy: Collection[str]) -> None:
        """Gives back idle jobs, those that have not started first."""
        idle = [member for job_id, member in reversed(self.members.items()) if job_id not in busy]
        idle.sort(key=lambda member: (member.job.id in self._staffed, member.job.state != "PENDING"))
        for member in idle[: max(0, len(self.members) - wanted)]:
            log.info(f"Job {member.job.id} is no longer needed.")
            self._drop(member.job.id, "CANCELLED")
        while len(self.members) < wanted and time.monotonic() >= self._paused_until:
            self._submit()

    def _submit(self) -> None:
        try:
            job_id = self._launcher.start_job()
        except SlurmError as error:
            if not self.members and not advice.is_transient(str(error)):
                raise InputError(advice.refusal(str(error))) from None
            if not self._refusals:
                log.warning(f"SLURM takes no more jobs for now, so the run goes on with fewer: {error}")
            self._refusals += 1
            self._pause(self._refusals)
        else:
            log.info(f"Submitted worker job {job_id}.")
            self.members[job_id] = Member(SlurmJob(id=job_id, name=self._name, state="PENDING"))
            self._refusals, self._changed_at = 0, time.monotonic()

    def _pause(self, setbacks: int) -> None:
        self._paused_until = time.monotonic() + min(2**setbacks, MAX_PAUSE_SECONDS)

    def _poll(self) -> None:
        try:
            listed = {job.id: job for job in queue.jobs_named(self._name)}
        except SlurmError:  # a busy controller says nothing about our jobs
            return
        for job in listed.values():
            if job.id not in self.members and job.is_live and job.state != "COMPLETING":
                queue.cancel(job.id)  # sbatch or scancel timed out on it
        for job_id, member in list(self.members.items()):
            self._update(member, listed.get(job_id) or member.job.model_copy(update={"state": "FORGOTTEN"}))
        self._stop_if_hopeless()

    def _update(self, member: Member, job: SlurmJob) -> None:
        before, member.job, now = member.job, job, time.monotonic()
        if job.state != before.state:
            self._changed_at = now
        if job.state not in ("RUNNING", "COMPLETING") or before.state == "PENDING":
            member.heard_at = now

        if not job.is_live:
            self._lose(member, job.state)
        elif job.state == "PENDING" and before.state != "PENDING":
            self._lose(member, "REQUEUED")
        elif now - member.heard_at > self._settings.startup_seconds:
            self._lose(member, SILENT)
        elif job.state == "PENDING" and job.reason and job.reason != before.reason:
            log.info(f"Job {job.id} waits in the queue: {job.reason}")
        elif job.state == "RUNNING" and before.state != "RUNNING":
            log.info(f"Job {job.id} runs on {job.node}.")

    def _lose(self, member: Member, state: str) -> None:
        job_id = member.job.id
        self._drop(job_id, state)
        self._last_lost = job_id
        if member.joined or state in TAKEN_AWAY:
            log.warning(f"Job {job_id} ended ({state}). Its units will run again.")
            self._losses += 1
        else:
            log.warning(f"Job {job_id} ended ({state}) before a worker joined.")
            self._failed_starts += 1
            self._pause(self._failed_starts)

    def _drop(self, job_id: str, state: str) -> None:
        self._launcher.stop_job(job_id)
        del self.members[job_id]
        self.endings[job_id] = state

    def _stop_if_hopeless(self) -> None:
        if self._losses > LOSSES_PER_NODE * self._settings.nodes:
            raise RunStopped(
                f"{self._losses} worker jobs ended with no unit finished in between. {self._last_words()}"
            )
        jobs = [member.job for member in self.members.values()]
        if self._staffed or any(job.state == "RUNNING" for job in jobs):
            return
        if self._failed_starts >= FAILED_STARTS:
            raise InputError(f"Worker jobs end before a worker joins. {self._last_words()}")
        for job in jobs:
            if job.state == "PENDING" and advice.is_hopeless(job.reason):
                raise InputError(f"Job {job.id} can never start: {job.reason}. {advice.remedy(job.reason)}")

    def _last_words(self) -> str:
        job_id, state = self._last_lost, self.endings[self._last_lost]
        what = {
            SILENT: f"had no worker for {self._settings.startup_seconds} s. Check interface and setup "
            "under [slurm], or raise startup_seconds",
            "TIMEOUT": "ran out of time. Raise walltime under [slurm]",
            "OUT_OF_MEMORY": "ran out of memory. Raise memory or lower processes under [slurm]",
        }.get(state, f"ended as {state}")
        log = "" if state in TAKEN_AWAY else f" {advice.from_log(log_path(self._folder, job_id))}"
        return f"The last, job {job_id}, {what}.{log}"
