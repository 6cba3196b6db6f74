"""What SLURM's refusals and reasons mean: whether to wait, or which setting to change."""

import re
from pathlib import Path

from threshgrid.cluster.slurm.shell import SlurmError, own_job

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


def remedy(words: str) -> str:
    """A sentence that names the setting to change, for SLURM's words of refusal."""
    reason = re.sub(BOILERPLATE, "", words, flags=re.MULTILINE)
    matches = (setting for pattern, setting in SETTINGS.items() if re.search(pattern, reason, re.IGNORECASE))
    otherwise = "account, qos, cores or walltime" if "QOS policy" in words else "directives"
    return f"Change {next(matches, otherwise)} under [slurm] or on the command line."


def refusal(error: SlurmError) -> str:
    """The message for a job that SLURM refused, with its remedy."""
    words = str(error)
    if own_job() and (error.is_missing or re.search(r"(compute|login) node|permission denied", words, re.I)):
        return f"Jobs may not submit jobs here:\n{indented(words)}\n{LOGIN_NODE}"
    if error.is_missing:
        return f"{words}. Run this on a SLURM cluster's login node, or leave out --slurm."
    return f"SLURM refused the worker job:\n{indented(words)}\n{_cap_remedy(error) or remedy(words)}"


def _cap_remedy(error: SlurmError) -> str | None:
    if not is_cap(error):
        return None
    if not may_lift(error):
        return f"That often means that you have no account, or that its time is spent. {remedy(str(error))}"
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
