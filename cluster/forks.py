"""Forking local workers from one process that has imported the libraries, which takes seconds each time."""

import gc
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import forkserver, resource_tracker, util
from typing import Any

# What Dask would set for each worker, and one more. These are read once, when Python or a library is loaded.
UNLESS_SET = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
    "OMP_WAIT_POLICY": "passive",  # on a busy machine, threads that spin make a fit ten times slower
}

_owns_process = False


def own_process() -> None:
    """Declares that nothing but threshgrid runs in this process. It must come before any library is loaded.

    The libraries then start no idle threads, so that workers can be forked from the process itself.
    """
    global _owns_process
    _owns_process = True
    os.environ.update(UNLESS_SET | dict(os.environ))


def owns_process() -> bool:
    return _owns_process


@contextmanager
def forking(modules: Iterable[str]) -> Iterator[None]:
    """Starts a fork server with the modules, for the local workers that start within the block.

    It shares the imports of a process that is our own. Beside a caller's code, it imports in the background.
    Workers start afresh, as Dask's do, on systems other than Linux and beside a fork server of the caller's.
    """
    if sys.platform != "linux" or _server()._forkserver_pid or not _start(modules):
        yield
        return
    import dask  # `own_process` must not wait for it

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
        spawn, is_in_place = util.spawnv_passfds, _owns_process and hasattr(os, "fork")
        try:
            util.spawnv_passfds = _fork_in_place if is_in_place else spawn  # type: ignore[assignment]
            forkserver.ensure_running()  # its socket cannot be made in a temporary folder with a long path
        finally:
            util.spawnv_passfds = spawn
    return bool(_server()._forkserver_pid)


def _fork_in_place(_python: str, command: Sequence[str], _files: Sequence[int]) -> int:
    """Runs the server's `python -c` command in a copy of this process, once that has the modules too."""
    import_quietly(os.environ["THRESHGRID_PRELOAD"].split())
    gc.freeze()  # or a collection would touch, and so copy, every shared page
    util._flush_std_streams()  # type: ignore[attr-defined]
    if server := os.fork():
        return server
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        exec(command[-1], {})
    finally:
        os._exit(1)


def import_quietly(modules: Iterable[str]) -> None:
    for name in modules:
        with suppress(Exception):  # whoever needs it will say what is wrong
            import_module(name)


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
