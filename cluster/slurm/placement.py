"""Where worker jobs run: what the settings leave open comes from the driver's job or the user's shell."""

import os
import re
from collections.abc import Collection, Iterator

from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.script import quoted
from threshgrid.cluster.slurm.shell import own_cluster, own_job
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.slurm import SlurmSettings

SETTINGS = ("partition", "account", "qos")
DIRECTIVES = {"reservation": "--reservation", "constraint": "--constraint|-C", "wckey": "--wckey"}
CLUSTER_DIRECTIVE = r"""(?:--clusters?[= ]|-M) *["']?([^"']+)"""
# A submit filter may rewrite these, and then refuse its own names. The account stays: it decides who pays.
DISPENSABLE = ((), ("partition",), ("qos",), ("partition", "qos"), ("partition", "qos", *DIRECTIVES))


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
