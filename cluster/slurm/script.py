"""The jobs that a run submits: where they run, and their text."""

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.shell import own_cluster, own_job
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.slurm import SlurmSettings

ONE_THREAD = "export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive"
STOP_ON_ERROR = (
    """trap 'echo "This line failed: $BASH_COMMAND"; echo "Change setup under [slurm]."; exit 1' ERR"""
)

SETTINGS = ("partition", "account", "qos")
DIRECTIVES = {"reservation": "--reservation", "constraint": "--constraint|-C", "wckey": "--wckey"}
CLUSTER_DIRECTIVE = r"""(?:--clusters?[= ]|-M) *["']?([^"']+)"""
# A submit filter may rewrite these, and then refuse its own names. The account stays: it decides who pays.
DISPENSABLE = ((), ("partition",), ("qos",), ("partition", "qos"), ("partition", "qos", *DIRECTIVES))


def job_name(folder: RunFolder) -> str:
    """The name of a run's jobs. Every driver of it uses the same, and so finds what the one before left."""
    return f"threshgrid-{digest(str(folder.path.resolve()))[:10]}"


def job_names(folder: RunFolder) -> tuple[str, str]:
    """The name of the worker jobs, and that of the job that cleans up after a killed driver."""
    return job_name(folder), f"{job_name(folder)}-sweep"


def keys_path(folder: RunFolder) -> Path:
    return folder.slurm_path / "keys"


def log_path(folder: RunFolder, job_id: str) -> Path:
    return folder.slurm_path / f"worker-{job_id}.log"


def worker_script(settings: SlurmSettings, folder: RunFolder, processes: int) -> str:
    """The script of every worker job. Its workers read the scheduler's address from the run folder."""
    own = {
        "--job-name": job_name(folder),
        "--output": _log_pattern(folder),
        "--nodes": 1,
        "--ntasks": 1,
        "--cpus-per-task": settings.cores,
        "--mem": asks_for_memory(settings) and (settings.memory or f"{settings.megabytes}M"),
        "--gres": _gres(settings),
        "--time": settings.walltime,
        "--clusters": settings.cluster,
        **placement(settings),
    }
    # -P keeps the working folder off the import path, where a user's file could shadow a library.
    command = [
        sys.executable,
        "-P",
        "-m",
        "threshgrid.cluster.slurm.node",
        str(keys_path(folder)),
        str(processes),
        str(settings.gpus),
    ]
    return batch_script(
        [*directives(own, settings.skip_directives), "--no-requeue", *settings.directives],
        [
            *([STOP_ON_ERROR, *settings.setup] if settings.setup else []),
            ONE_THREAD,
            f"exec {shlex.join([*command, *filter(None, [settings.interface])])}",
        ],
    )


def asks_for_memory(settings: SlurmSettings) -> bool:
    """Whether a job has the --mem directive. sbatch takes no other beside it that asks for memory."""
    has_another = any(line.startswith("--mem-per-") for line in settings.directives)
    return not has_another and "--mem" not in settings.skip_directives


def _gres(settings: SlurmSettings) -> str | None:
    """The request for GPUs, unless a directive makes it in the site's own words."""
    has_another = any(re.match(r"--gres\b.*gpu|--gpus|-G", line) for line in settings.directives)
    return f"gpu:{settings.gpus}" if settings.gpus and not has_another else None


def placement(settings: SlurmSettings) -> dict[str, str | None]:
    return {"--partition": settings.partition, "--account": settings.account, "--qos": settings.qos}


def directives(options: Mapping[str, object], skipped: Iterable[str]) -> list[str]:
    return [f"{option}={value}" for option, value in options.items() if value and option not in skipped]


def batch_script(header: Iterable[str], body: Iterable[str]) -> str:
    return "\n".join(["#!/usr/bin/env bash", *(f"#SBATCH {line}" for line in header), "", *body, ""])


def _log_pattern(folder: RunFolder) -> str:
    if "\\" in str(folder.path) or "\n" in str(folder.path):
        raise InputError(
            f"SLURM cannot log to {str(folder.path)!r}. Give --out a path with no backslash or line break."
        )
    return quoted(f"{str(folder.slurm_path).replace('%', '%%')}/{log_path(folder, '%j').name}")


def quoted(text: str) -> str:
    """The text in quotes for sbatch, which reads its directives without a shell."""
    return '"' + text.replace('"', '\\"') + '"'


def placements(settings: SlurmSettings) -> Iterator[tuple[SlurmSettings, list[str]]]:
    """The settings filled in, in each way worth trying, with what of the driver's job that way leaves out."""
    settings = settings.model_copy(update={"cluster": _cluster(settings)})
    inherited = _drivers_own() if settings.cluster in (None, own_cluster()) else {}
    tried = []
    for keys in DISPENSABLE:
        kept = {key: value for key, value in inherited.items() if key not in keys}
        if (filled := _filled(settings, kept)) not in tried:
            tried.append(filled)
            yield filled, [key for key in keys if key in inherited and not _is_set(settings, key)]


def placing_directives(settings: SlurmSettings) -> list[str]:
    """The directives that say where a job may run, and not what it is."""
    return [line for line in settings.directives if re.match("|".join(DIRECTIVES.values()), line)]


def _filled(settings: SlurmSettings, inherited: dict[str, str]) -> SlurmSettings:
    """The settings, with what they leave open from the driver's job, or else the user's sbatch defaults."""

    def open_among(keys: Collection[str]) -> dict[str, str]:
        found = {key: inherited.get(key) or os.getenv(f"SBATCH_{key.upper()}") for key in keys}
        return {key: value for key, value in found.items() if value and not _is_set(settings, key)}

    lines = [f"--{key}={quoted(value)}" for key, value in open_among(DIRECTIVES).items()]
    return settings.model_copy(update={**open_among(SETTINGS), "directives": (*lines, *settings.directives)})


def _is_set(settings: SlurmSettings, key: str) -> bool:
    if key in DIRECTIVES:
        return any(re.match(DIRECTIVES[key], line) for line in settings.directives)
    return bool(getattr(settings, key)) or f"--{key}" in settings.skip_directives


def _drivers_own() -> dict[str, str]:
    found = {key: os.getenv(f"SLURM_JOB_{key.upper()}") for key in (*SETTINGS, "reservation")}
    if job := own_job():
        found["constraint"] = Queue().constraint_of(job)  # no variable holds it
    return {key: value for key, value in found.items() if value}


def _cluster(settings: SlurmSettings) -> str | None:
    """The cluster that the user names, or None: SLURM takes no name where it has no accounting database."""
    directed = [found[1] for line in settings.directives if (found := re.match(CLUSTER_DIRECTIVE, line))]
    in_shell = os.getenv("SLURM_CLUSTERS") or os.getenv("SBATCH_CLUSTERS")
    name = settings.cluster or (directed and directed[-1]) or (in_shell and (own_cluster() or in_shell))
    if name and (name == "all" or "," in name):
        raise InputError(
            f"A run's jobs go to one cluster, not to {name!r}. Name one with cluster under [slurm]."
        )
    return name or None
