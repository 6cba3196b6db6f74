"""The one place that calls SLURM's commands, free of the variables that would change what they do."""

import os
import re
import subprocess
import time

COMMAND_SECONDS = 60
RETRY_SECONDS = (1, 2, 4)
# These beat a script's directives, filter listings, or describe the driver's job and not the new one.
STEERING = ("SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_", "SLURM_", "SLURMD_")
FINDING_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
OUTAGE = (
    r"temporarily|timed out|Unable to contact|Zero Bytes|rate limit|standby mode|try again"
    r"|(connection|send|receive) failure"
)


class SlurmError(RuntimeError):
    """A command failed. The message is SLURM's own."""

    @property
    def is_outage(self) -> bool:
        """Whether the controller was busy or away, which says nothing about the request."""
        return bool(re.search(OUTAGE, str(self), re.IGNORECASE))

    @property
    def is_missing(self) -> bool:
        """Whether this machine lacks the command."""
        return str(self).endswith("command not found")


def environment(cluster: str | None = None) -> dict[str, str]:
    """The variables for a command. With no `cluster`, it speaks to the one that this machine belongs to."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in FINDING_SLURM or not name.startswith(STEERING)
    }
    return kept | ({"SLURM_CLUSTERS": cluster} if cluster else {})


def call(
    *command: str,
    cluster: str | None = None,
    script: str = "",
    seconds: float = COMMAND_SECONDS,
    retry: bool = False,
) -> str:
    """All that the command prints, on either stream. `retry` is for a command that is safe to repeat."""
    for pause in RETRY_SECONDS if retry else ():
        try:
            return call(*command, cluster=cluster, script=script, seconds=seconds)
        except SlurmError as error:
            if not error.is_outage:
                raise
            time.sleep(pause)
    try:
        done = subprocess.run(
            command,
            input=script,
            env=environment(cluster),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,  # a site's submit filter may give its reason on either
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]}: command not found") from None
    except PermissionError:
        raise SlurmError(f"{command[0]}: permission denied") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} timed out") from None
    if done.returncode:
        raise SlurmError(done.stdout.strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def own_job() -> str | None:
    """The id of the job that this process runs in."""
    return os.environ.get("SLURM_JOB_ID")


def own_cluster() -> str | None:
    """The cluster of the job that this process runs in."""
    return os.environ.get("SLURM_CLUSTER_NAME") if own_job() else None
