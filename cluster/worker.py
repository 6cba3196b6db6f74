"""How every worker that we start is set up. Dask preloads this module."""

import ctypes
import signal
import sys
from contextlib import suppress

PR_SET_PDEATHSIG = 1
MAX_OPEN_FILES = 2**16  # a hard limit may be endless, which no soft limit can be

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


def dask_setup(worker: object) -> None:
    """Leaves Ctrl-C to the driver, and makes the worker die with its parent."""
    if not hasattr(signal, "pthread_sigmask"):  # elsewhere it starts with Ctrl-C blocked
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()  # Dask's own watch needs the GIL, which a long fit may hold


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
