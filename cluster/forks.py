"""Forking local workers from one process that has imported the libraries, which takes seconds each time."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from typing import Any

import dask

# What Dask would set for each worker. These are read once, when Python or a library is loaded.
UNLESS_SET = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}


@contextmanager
def forking(modules: Iterable[str]) -> Iterator[None]:
    """Starts importing the modules in the background, for the local workers that start within the block.

    Workers start afresh, as Dask's do, on systems other than Linux and beside a fork server of the caller's.
    """
    if sys.platform != "linux" or _server()._forkserver_pid or not _start(modules):
        yield
        return
    try:
        with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
            yield
    finally:
        with suppress(OSError):
            os.kill(_server()._forkserver_pid, signal.SIGKILL)  # it may still be importing
            _server()._stop()
        forkserver.set_forkserver_preload(["__main__"])


@contextmanager
def ctrl_c_kept_from_children() -> Iterator[None]:
    """Blocks Ctrl-C in the processes that start within, since a terminal sends it to the whole group."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows, where each worker ignores it once it has started
        yield
        return
    resource_tracker.ensure_running()  # starting it would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _server() -> Any:
    """Python's one fork server. It has no public way to be stopped."""
    return forkserver._forkserver


def _start(modules: Iterable[str]) -> bool:
    # It must find the modules where this process does, and not first in the working folder.
    own = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONSAFEPATH": "1",
        "THRESHGRID_PRELOAD": " ".join(modules),
    }
    forkserver.set_forkserver_preload(["threshgrid.cluster.preload"])
    with suppress(OSError), _environment(UNLESS_SET | dict(os.environ) | own), ctrl_c_kept_from_children():
        forkserver.ensure_running()  # its socket cannot be made in a temporary folder with a long path
    return bool(_server()._forkserver_pid)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
