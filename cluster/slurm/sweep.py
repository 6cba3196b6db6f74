"""However a driver ends, its worker jobs are cancelled and its keys deleted.

One shell script does that. A child process runs it when the driver lets go of a pipe, as a killed driver
does too. If the driver's whole job or node is lost, a small job that waits for that job runs it.
"""

import logging
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.script import (
    asks_for_memory,
    batch_script,
    directives,
    job_names,
    keys_path,
    placement,
    placements,
    placing_directives,
)
from threshgrid.cluster.slurm.shell import RETRY_SECONDS, SlurmError, call, environment, own_cluster, own_job
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.slurm import SlurmSettings

log = logging.getLogger(__name__)

PAUSE_SECONDS = (1, 2, 4, 8, 15, 30)


@contextmanager
def swept(folder: RunFolder, settings: SlurmSettings) -> Iterator[None]:
    """Cancels the run's jobs and deletes its keys, both before the block and however it ends.

    Call it with the folder's lock held: all jobs of the run's name are then a dead driver's.
    """
    _sweep_now(folder, settings)
    watchdog = subprocess.Popen(
        ["sh", "-c", f"trap '' HUP INT TERM USR1; read -r _; {_commands(folder, settings)}"],
        stdin=subprocess.PIPE,
        env=environment(),
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate()


def sweep_after_driver(folder: RunFolder, settings: SlurmSettings) -> None:
    """Submits the job that waits for the driver's own. Call it after workers, which need a slot more."""
    if not (driver := own_job()):
        return
    refusal = "the workers run on another cluster than the driver"
    if settings.cluster in (None, own_cluster()):
        # A small job is known to be welcome where the driver is, and some job where the workers are.
        beside_driver, _ = next(placements(SlurmSettings(skip_directives=settings.skip_directives)))
        for script in dict.fromkeys(
            _script(driver, folder, settings, place) for place in (beside_driver, settings)
        ):
            try:
                Queue(settings.cluster).submit(script)
            except SlurmError as error:
                refusal = str(error)
            else:
                return
    log.warning(
        f"There is no clean-up job ({refusal}). If this job is killed outright, "
        f"cancel its workers with: {_cancel(job_names(folder)[0], settings)}"
    )


def _script(driver: str, folder: RunFolder, settings: SlurmSettings, place: SlurmSettings) -> str:
    header = {
        "--job-name": job_names(folder)[1],
        "--dependency": f"afterany:{driver}",
        "--output": os.devnull,
        "--nodes": 1,
        "--ntasks": 1,
        "--mem": asks_for_memory(settings) and "100M",
        "--time": "5",
        **placement(place),
    }
    return batch_script(
        [*directives(header, settings.skip_directives), *placing_directives(place)],
        [_commands(folder, settings)],
    )


def _cancel(name: str, settings: SlurmSettings) -> str:
    cluster = [f"--clusters={settings.cluster}"] if settings.cluster else []
    return shlex.join(["scancel", "--quiet", *cluster, f"--user={os.getuid()}", f"--name={name}"])


def _commands(folder: RunFolder, settings: SlurmSettings) -> str:
    pauses = " ".join(map(str, (*RETRY_SECONDS, 0)))
    cancels = (
        f"for pause in {pauses}; do {_cancel(name, settings)} && break; sleep $pause; done"
        for name in job_names(folder)
    )
    return "; ".join([shlex.join(["rm", "-rf", str(keys_path(folder))]), *cancels])


def _sweep_now(folder: RunFolder, settings: SlurmSettings) -> None:
    """Sweeps, and waits for the jobs to go, or an earlier driver's sweep might take this one's workers."""
    with suppress(SlurmError):
        call("sh", "-c", _commands(folder, settings))
        for pause in PAUSE_SECONDS:
            if not any(job.is_live for job in Queue(settings.cluster).jobs_named(*job_names(folder))):
                return
            time.sleep(pause)
