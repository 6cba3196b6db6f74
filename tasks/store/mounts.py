"""The file system under a path."""

import os
from pathlib import Path
from typing import NamedTuple

import psutil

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
