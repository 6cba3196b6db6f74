"""What SLURM's refusals and reasons mean: whether to wait, or which setting to change."""

import re
from pathlib import Path

LOG_LINES = 15
TRANSIENT = r"MaxSubmit|GrpSubmit|temporarily|timed out|Unable to contact"
HOPELESS = (
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|MaxMemPerLimit|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin"
)
SETTINGS = {  # the first match counts
    r"time ?limit|--time|WallDuration": "walltime",
    r"mem(ory|Per)|--mem": "memory (or skip the --mem directive)",
    r"node configuration|PartitionConfig|NodeLimit|CPU|processors": "cores, memory or partition",
    r"interface": "interface",
    r"account": "account",
    r"partition": "partition",
    r"qos": "qos",
}


def is_transient(refusal: str) -> bool:
    """A cap on submitted jobs, or a busy controller."""
    return bool(re.search(TRANSIENT, refusal, re.IGNORECASE))


def is_hopeless(reason: str) -> bool:
    """Whether a job that waits for this reason will wait for ever."""
    return bool(re.match(HOPELESS, reason))


def remedy(words: str) -> str:
    matches = (setting for pattern, setting in SETTINGS.items() if re.search(pattern, words, re.IGNORECASE))
    return f"Change {next(matches, 'directives')} under [slurm] or on the command line."


def refusal(words: str) -> str:
    if words.endswith("command not found"):
        return f"{words}. Run this on a SLURM cluster's login node, or leave out --slurm."
    return f"SLURM refused the worker job:\n{_indented(words.splitlines())}\n{remedy(words)}"


def from_log(log: Path) -> str:
    """The job's script and its workers name the setting at fault themselves."""
    if not log.exists():
        return (
            f"It left no log in {log.parent}, so its node most likely cannot see that folder. "
            "Give --out a folder that all nodes share."
        )
    lines = log.read_text(errors="replace").strip().splitlines()[-LOG_LINES:]
    return f"Its log, {log}, " + (f"ends:\n{_indented(lines)}" if lines else "is empty.")


def _indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}" for line in lines)
