"""The file system under a path: whether other machines share it, and how late they may see a new file."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

NFS_CACHE_SECONDS = 65  # by default a client remembers for up to 60 s that a name is missing
PAUSE_SECONDS = 2
IN_MEMORY = ("tmpfs", "ramfs")
ON_OWN_DISK = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay")


class Mount(NamedTuple):
    point: Path
    kind: str  # such as ext4, nfs4 or lustre


def mount_of(path: Path) -> Mount:
    """The mount that holds `path`, which need not exist."""
    real = Path(os.path.realpath(path))
    mounts = [Mount(Path(each.mountpoint), each.fstype) for each in psutil.disk_partitions(all=True)]
    around = [mount for mount in reversed(mounts) if real.is_relative_to(mount.point)]  # a later one hides
    return max(around, key=lambda mount: len(mount.point.parts), default=Mount(Path(real.anchor), ""))


def comes_true(condition: Callable[[], bool], path: Path) -> bool:
    """Whether `condition` holds of a file that another machine wrote, once NFS has had time to show it."""
    if condition():
        return True
    deadline = time.monotonic() + NFS_CACHE_SECONDS * mount_of(path).kind.startswith("nfs")
    while True:
        for folder in (path.parent.parent, path.parent):
            with suppress(OSError):
                list(folder.iterdir())  # makes the client ask the server again
        if (holds := condition()) or time.monotonic() >= deadline:
            return holds
        time.sleep(PAUSE_SECONDS)
