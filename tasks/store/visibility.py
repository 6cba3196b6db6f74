"""Waiting for files that another machine wrote. NFS may remember for a minute that they were absent."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from threshgrid.tasks.store import mounts

PATIENCE_SECONDS = 90


def await_files(folder: Path, names: Collection[str], unless: Path | None = None) -> bool:
    """Whether the folder shows all those files in time. It gives up at once if the file `unless` appears."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
    while True:
        with suppress(FileNotFoundError):  # listing a folder refreshes what is remembered of it
            if not set(names).difference(os.listdir(folder)):  # noqa: PTH208
                return True
        if time.monotonic() > deadline or (unless and unless.exists()):
            return False
        time.sleep(pause := min(2 * pause, 5))


def comes_true(condition: Callable[[], bool], path: Path) -> bool:
    """Whether `condition` holds of a file that may truly be absent. Only on NFS is that worth waiting for."""
    if condition():
        return True
    is_nfs = mounts.mount_of(path).kind.startswith("nfs")
    deadline, pause = time.monotonic() + PATIENCE_SECONDS * is_nfs, 0.05
    while True:
        for folder in (path.parent.parent, path.parent):
            with suppress(OSError):
                list(folder.iterdir())
        if (holds := condition()) or time.monotonic() >= deadline:
            return holds
        time.sleep(pause := min(2 * pause, 5))
