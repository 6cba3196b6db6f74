"""SLURM's queue: submitting to it, reading it, and what its refusals and reasons mean.

A site may deny any query. Those whose answer only improves a decision then give nothing, and do not raise.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from threshgrid.cluster.slurm.shell import SlurmError, call, own_job
from threshgrid.tasks.store.folder import SlurmJob

LOG_LINES = 15
LOGIN_NODE = "Start the run from a login node instead, under tmux: threshgrid run STUDY --slurm"
HOPELESS = (
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin|Job's (account|QOS) not (permitted|known)"
)
# The sentence that ends every refusal by a limit, whichever it is, and the checks that a filter lets pass.
BOILERPLATE = r"Job violates accounting/QOS policy.*|^.*\.\.\. ?OK$"
SETTINGS = {  # the first match counts
    r"Job's account not": "account or partition",  # these two go on to list names, which may match anything
    r"Job's QOS not": "qos or partition",
    r"Assoc\w*Submit|Grp\w*Minutes": "account",
    r"MinutesPerJob": "cores or walltime",
    r"time ?limit|--time|WallDuration": "walltime",
    r"\bgres\b|GRES(Per|$)|generic resource|\bgpu": "gpus or partition",
    r"node configuration|PartitionConfig|NodeLimit": "cores, memory, gpus or partition",
    r"mem(ory|Per|Limit)|--mem": "memory (or skip the --mem directive)",
    r"CPU|processors": "cores, memory or partition",
    r"interface": "interface",
    r"--cluster|\bcluster name": "cluster",
    r"account|project": "account",
    r"partition|queue": "partition",
    r"qos": "qos",
    r"policy": "qos, partition or directives (such as --constraint)",
}

PATIENCE_SECONDS = 15


def is_cap(refusal: SlurmError) -> bool:
    """Whether the user has as many jobs in the queue as the site allows."""
    return bool(re.search(r"(Max|Grp)Submit", str(refusal)))


def is_transient(refusal: SlurmError) -> bool:
    return refusal.is_outage or is_cap(refusal)


def may_lift(cap: SlurmError) -> bool:
    """Whether the end of another job is likely to lift a cap. Sites shut an account by giving it one of 0."""
    return not re.search(r"Assoc\w*Submit", str(cap))


def is_hopeless(reason: str) -> bool:
    """Whether a job that waits for this reason will wait for ever."""
    return bool(re.match(HOPELESS, reason))


def waits_for_own_jobs(reason: str) -> bool:
    """Whether a job that waits for this reason starts only when another of the user's ends."""
    return bool(re.match(r"QOSMax\w*PerUser|AssocMaxJobsLimit", reason))


def remedy_for(words: str) -> str:
    """A sentence that names the setting to change, for SLURM's words of refusal."""
    reason = re.sub(BOILERPLATE, "", words, flags=re.MULTILINE)
    matches = (setting for pattern, setting in SETTINGS.items() if re.search(pattern, reason, re.IGNORECASE))
    otherwise = "account, qos, cores or walltime" if "QOS policy" in words else "directives"
    return f"Change {next(matches, otherwise)} under [slurm] or on the command line."


def explain_refusal(error: SlurmError) -> str:
    """The message for a job that SLURM refused, with its remedy."""
    words = str(error)
    if own_job() and (error.is_missing or re.search(r"(compute|login) node|permission denied", words, re.I)):
        return f"Jobs may not submit jobs here:\n{indented(words)}\n{LOGIN_NODE}"
    if error.is_missing:
        return f"{words}. Run this on a SLURM cluster's login node, or leave out --slurm."
    return f"SLURM refused the worker job:\n{indented(words)}\n{_cap_remedy(error) or remedy_for(words)}"


def _cap_remedy(error: SlurmError) -> str | None:
    if not is_cap(error):
        return None
    if not may_lift(error):
        return (
            f"That often means that you have no account, or that its time is spent. {remedy_for(str(error))}"
        )
    return only_slot("in the queue") if own_job() else "Change account, partition or qos under [slurm]."


def only_slot(where: str) -> str:
    return (
        f"The driver's job uses all that you may have {where} at this site, so no worker job can start. "
        f"Another partition or qos under [slurm] may allow more. {LOGIN_NODE}"
    )


def from_log(log: Path) -> str:
    """A sentence with the end of a job's log, where its script or workers name the setting at fault."""
    if log not in log.parent.glob("*.log"):  # NFS may remember a missing name, but not a listing
        return (
            f"It left no log in {log.parent}, so its node most likely cannot see that folder. "
            "Give --out a folder that all nodes share."
        )
    lines = log.read_text(errors="replace").strip().splitlines()[-LOG_LINES:]
    return f"Its log, {log}, " + ("ends:\n" + indented("\n".join(lines)) if lines else "is empty.")


def indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


class Node(NamedTuple):
    name: str
    address: str
    cores: int
    megabytes: int
    time_limit: str  # its partition's


@dataclass(frozen=True)
class Queue:
    """The queue of a named cluster, or of the one that this machine belongs to."""

    cluster: str | None = None

    def submit(self, script: str, *options: str) -> str:
        """Submits the script, and returns the job's id.

        A site may print a banner, or refuse and exit with 0.
        """
        answer = call("sbatch", "--parsable", *options, cluster=self.cluster, script=script)
        if not (ids := re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE)):
            raise SlurmError(answer.strip() or "sbatch gave no job id")
        return str(ids[-1])

    def test(self, script: str, *options: str) -> str | None:
        """The partition in which the job would run, if sbatch says. Raises its refusal; leaves no job.

        `--test-only` answers alike whether the nodes do not exist or are only drained. A real submission
        tells them apart, so that answer is put to `_probe`.
        """
        try:
            answer = call("sbatch", "--test-only", *options, cluster=self.cluster, script=script, retry=True)
        except SlurmError as error:
            if "not available" not in str(error):
                raise
            self._probe(script, *options)
            return None
        found = re.search(r" in partition (\S+)", answer)
        return found[1] if found else None

    def _probe(self, script: str, *options: str) -> None:
        """Submits the script's directives alone, and cancels that job. Raises if it could never start."""
        empty = "".join(line for line in script.splitlines(keepends=True) if line.startswith("#"))
        job_id = self.submit(empty, *options, "--job-name=threshgrid-probe", "--output=/dev/null")
        reasons = []
        with suppress(SlurmError):
            reasons = [job.reason for job in self.jobs_numbered(job_id)]
        self.cancel(job_id)
        for reason in filter(is_hopeless, reasons):
            raise SlurmError(f"The job could never start: {reason}")

    def cancel(self, job_id: str) -> None:
        with suppress(SlurmError):  # a job that this misses shows up in the next listing
            call("scancel", job_id, cluster=self.cluster)

    def jobs_named(self, *names: str) -> list[SlurmJob]:
        """This user's jobs, with those that ended in the last few minutes."""
        return self._jobs(f"--user={os.getuid()}", f"--name={','.join(names)}")

    def jobs_numbered(self, *ids: str) -> list[SlurmJob]:
        return self._jobs(f"--jobs={','.join(ids)}")

    def other_jobs(self, *names: str) -> list[SlurmJob] | None:
        """This user's live jobs, but for the driver and those of these names. None if SLURM does not say."""
        try:
            jobs = self._jobs(f"--user={os.getuid()}")
        except SlurmError:
            return None
        return [job for job in jobs if job.is_live and job.id != own_job() and job.name not in names]

    def constraint_of(self, job_id: str) -> str | None:
        with suppress(SlurmError):
            for _, features in self._rows("squeue", f"--jobs={job_id}", "--format=%i|%f", fields=2):
                return None if features in ("", "(null)") else features
        return None

    def nodes_in(self, partition: str | None) -> list[Node]:
        """The nodes of these comma-separated partitions, or of the default one, which has a star."""
        try:
            return [
                Node(name, address, int(cores), int(megabytes), limit)
                for found, name, address, cores, megabytes, limit in self._rows(
                    "sinfo", "--Node", "--format=%P|%N|%o|%c|%m|%l", fields=6
                )
                if (found.rstrip("*") in partition.split(",") if partition else found.endswith("*"))
            ]
        except (SlurmError, ValueError):
            return []

    def _jobs(self, *filters: str) -> list[SlurmJob]:
        rows = self._rows("squeue", "--states=all", "--sort=i", "--format=%i|%T|%r|%N|%j", *filters, fields=5)
        return [
            SlurmJob(id=job_id, name=name, state=state, reason="" if reason == "None" else reason, node=node)
            for job_id, state, reason, node, name in rows
        ]

    def _rows(self, *command: str, fields: int) -> list[list[str]]:
        answer = call(*command, "--noheader", "--all", cluster=self.cluster, seconds=PATIENCE_SECONDS)
        rows = (line.split("|", fields - 1) for line in answer.splitlines())
        return [row for row in rows if len(row) == fields]


def jobs_now(earlier: list[SlurmJob]) -> list[SlurmJob]:
    """What became of these jobs, as far as SLURM can be asked and remembers them."""
    roles = {(job.id, job.name): job.role for job in earlier}  # SLURM reuses ids in time
    named = [job.cluster for job in earlier if job.cluster][:1]
    for cluster in [*named, None] if earlier else []:  # a site with no accounting database takes no name
        with suppress(SlurmError):
            return [
                job.model_copy(update={"role": role, "cluster": cluster})
                for job in Queue(cluster).jobs_numbered(*(job.id for job in earlier))
                if (role := roles.get((job.id, job.name)))
            ]
    return []
