"""How the driver answers SLURM's signals. Quick to import, so that it is in place before one comes."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from threshgrid.cluster.slurm.shell import SlurmError, call, own_job
from threshgrid.tasks.errors import RunStopped

log = logging.getLogger(__name__)

MAX_REQUEUES = 20
GO_ON = "Finished units are kept. To go on, submit the run again with more time: sbatch --time=..."


class OutOfTime(BaseException):
    """The driver's job is near its walltime. Like KeyboardInterrupt, this passes `except Exception`."""


@contextmanager
def heeding_slurm() -> Iterator[None]:
    """SIGTERM interrupts as Ctrl-C does. SIGUSR1, which launch.sh orders for near its walltime, requeues."""
    job = own_job()
    heeded = (signal.SIGTERM, signal.SIGUSR1) if job else (signal.SIGTERM,)

    def leave(number: int, _: object) -> None:
        for each in heeded:
            signal.signal(each, lambda *_: None)  # a second signal must not cut the clean-up short
        raise KeyboardInterrupt if number == signal.SIGTERM else OutOfTime

    for each in heeded:
        signal.signal(each, leave)
    try:
        yield
    except OutOfTime:
        _requeue(str(job))
        raise SystemExit(1) from None


def _requeue(job: str) -> None:
    if int(os.getenv("SLURM_RESTART_COUNT", "0")) >= MAX_REQUEUES:
        raise RunStopped(f"The driver is out of time, and was requeued {MAX_REQUEUES} times already. {GO_ON}")
    log.info(f"The driver is near its walltime. Job {job} goes back in the queue, and will go on from here.")
    try:
        call("scontrol", "requeue", job, retry=True)
    except SlurmError as error:
        raise RunStopped(f"SLURM would not requeue the driver's job: {error}. {GO_ON}") from None
