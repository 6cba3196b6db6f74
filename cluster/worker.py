"""How every worker that we start is set up. Dask preloads this module."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from typing import Any

PR_SET_PDEATHSIG = 1
MAX_OPEN_FILES = 2**16  # a hard limit may be endless, which no soft limit can be
GPU = "GPU"  # the Dask resource that a unit on a GPU takes
GPU_COUNT = "threshgrid.gpus"  # the setting that says how many a machine's workers share

# Soon after a worker's death, Dask closes its slot for good if that is empty, as after a second death.
KEEP_RESTARTING = {"distributed.deploy.lost-worker-timeout": "1000h"}
DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,  # `execution` counts attempts itself
    "distributed.scheduler.worker-saturation": 1.0,  # a worker holds only the task that it runs
    "distributed.scheduler.work-stealing": False,  # so there is none to steal
    **KEEP_RESTARTING,
    "distributed.scheduler.worker-ttl": None,  # a fit may hold the GIL for minutes
    # Anyone on the machine can open these, and Dask's own lists have logs, call stacks and a proxy.
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
    "distributed.worker.http.routes": [],
    "distributed.worker.daemon": False,  # so that an estimator may start processes
    "distributed.worker.profile.enabled": False,
    # Dask's self-checks wake every process 50 times a second, which is time taken from the fits.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "2s",
    # Dask's low default has malloc hand every large array back to the system, and fault it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def dask_setup(worker: Any) -> None:
    """Leaves Ctrl-C to the driver, makes the worker die with its parent, and gives it any GPU."""
    if not hasattr(signal, "pthread_sigmask"):  # elsewhere it starts with Ctrl-C blocked
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()  # Dask's own watch needs the GIL, which a long fit may hold
    _take_gpu(worker)


def _take_gpu(worker: Any) -> None:
    """Gives each of a machine's first workers one GPU, and hides the others from it.

    A worker's name ends in its number, which it keeps when it is started again.
    """
    import dask  # the fork server must not wait for it

    place = int(str(worker.name).rpartition("-")[2])
    if place < (count := dask.config.get(GPU_COUNT, 0)):
        granted = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = granted[place] if place < len(granted) else ""
        worker.state.total_resources[GPU] = worker.state.available_resources[GPU] = 1


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def allow_many_connections() -> None:
    """Raises the soft limit on open files, which is often 1,024. Each worker takes about 8."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
