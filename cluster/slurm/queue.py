"""SLURM's queue: submitting to it and reading it."""

import os
from contextlib import suppress
from typing import NamedTuple

from threshgrid.cluster.slurm.shell import SlurmError, call
from threshgrid.tasks.store.heartbeat import SlurmJob

PATIENCE_SECONDS = 15


class Node(NamedTuple):
    name: str
    cores: int
    megabytes: int


def submit(script: str) -> str:
    return call("sbatch", "--parsable", script=script).split()[-1].partition(";")[0]


def cancel(job_id: str) -> None:
    with suppress(SlurmError):  # a job that this misses shows up in the next listing
        call("scancel", job_id)


def jobs_named(*names: str) -> list[SlurmJob]:
    """This user's jobs, with those that ended in the last few minutes."""
    return _jobs(f"--user={os.getuid()}", f"--name={','.join(names)}")


def jobs_now(earlier: list[SlurmJob]) -> list[SlurmJob]:
    """What became of these jobs, as far as SLURM can be asked and remembers them."""
    roles = {(job.id, job.name): job.role for job in earlier}  # SLURM reuses ids in time
    try:
        listed = _jobs(f"--jobs={','.join(job.id for job in earlier)}") if earlier else []
    except SlurmError:
        return []
    return [
        job.model_copy(update={"role": role}) for job in listed if (role := roles.get((job.id, job.name)))
    ]


def nodes_in(partition: str | None) -> set[Node]:
    """The nodes of these comma-separated partitions, or of the default one, which sinfo marks with a star."""
    rows = _rows("sinfo", "--Node", "--format=%P|%N|%c|%m", fields=4)
    return {
        Node(name, int(cores), int(megabytes))
        for found, name, cores, megabytes in rows
        if (found.rstrip("*") in partition.split(",") if partition else found.endswith("*"))
    }


def _jobs(*filters: str) -> list[SlurmJob]:
    rows = _rows("squeue", "--states=all", "--sort=i", "--format=%i|%T|%r|%N|%j", *filters, fields=5)
    return [
        SlurmJob(id=job_id, name=name, state=state, reason="" if reason == "None" else reason, node=node)
        for job_id, state, reason, node, name in rows
    ]


def _rows(*command: str, fields: int) -> list[list[str]]:
    lines = call(*command, "--noheader", "--all", seconds=PATIENCE_SECONDS).splitlines()
    return [line.split("|", fields - 1) for line in lines if "|" in line]
