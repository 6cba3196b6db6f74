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

from threshgrid.cluster.slurm import queue
from threshgrid.cluster.slurm.script import batch_script, directives, job_name, keys_path, placement
from threshgrid.cluster.slurm.shell import SlurmError, call, environment, own_job
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.slurm import SlurmSettings

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60


@contextmanager
def swept(folder: RunFolder, settings: SlurmSettings) -> Iterator[None]:
    """Call it with the folder's lock held: all jobs of the run's name are then a dead driver's."""
    _sweep_now(folder)
    watchdog = subprocess.Popen(
        ["sh", "-c", f"trap '' HUP INT TERM USR1; read -r _; {_commands(folder)}"],
        stdin=subprocess.PIPE,
        env=environment(),
        start_new_session=True,
    )
    try:
        if driver := own_job():
            _sweep_after(driver, folder, settings)
        yield
    finally:
        watchdog.communicate()


def _names(folder: RunFolder) -> tuple[str, str]:
    return job_name(folder), f"{job_name(folder)}-sweep"


def _commands(folder: RunFolder) -> str:
    cancels = [["scancel", "--quiet", f"--user={os.getuid()}", f"--name={name}"] for name in _names(folder)]
    return "; ".join(map(shlex.join, [["rm", "-rf", str(keys_path(folder))], *cancels]))


def _sweep_now(folder: RunFolder) -> None:
    """Waits for the jobs to go, or an earlier driver's sweep might take this driver's workers."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with suppress(SlurmError):
        call("sh", "-c", _commands(folder))
        while time.monotonic() < deadline and any(job.is_live for job in queue.jobs_named(*_names(folder))):
            time.sleep(1)


def _sweep_after(driver: str, folder: RunFolder, settings: SlurmSettings) -> None:
    header = {
        "--job-name": _names(folder)[1],
        "--dependency": f"afterany:{driver}",
        "--output": os.devnull,
        "--ntasks": 1,
        "--mem": "100M",
        "--time": "5",
        **placement(SlurmSettings()),  # the driver's own, where a small job is known to be welcome
    }
    try:
        queue.submit(batch_script(directives(header, settings.skip_directives), [_commands(folder)]))
    except SlurmError as error:
        log.warning(
            f"SLURM refused the clean-up job ({error}). If this job is killed outright, "
            f"cancel its workers with: scancel --name={job_name(folder)}"
        )
