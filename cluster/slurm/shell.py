"""Calling SLURM's commands, free of the variables that would change what they do."""

import os
import subprocess

PATIENCE_SECONDS = 60
# These beat a script's directives, filter listings, or describe the driver's job and not the new one.
STEERING = ("SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_", "SLURM_", "SLURMD_")
FINDING_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


class SlurmError(RuntimeError):
    """A command failed. The message is SLURM's own."""


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in FINDING_SLURM or not name.startswith(STEERING)
    }


def call(*command: str, script: str = "", seconds: float = PATIENCE_SECONDS) -> str:
    try:
        done = subprocess.run(
            command, input=script, env=environment(), capture_output=True, text=True, timeout=seconds
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]}: command not found") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} timed out") from None
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def own_job() -> str | None:
    """The id of the job that this process runs in."""
    return os.environ.get("SLURM_JOB_ID")
