"""Files that appear whole or not at all, on every machine, and that are known by their content."""

import errno
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from numpy.typing import NDArray

from threshgrid.tasks.errors import InputError, RunStopped

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{12}\.partial")
OWNER_ONLY = 0o700
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# A parser's own complaint, a seek to a nonsensical offset, and a bad sector.
DAMAGE_ERRNOS = (None, errno.EINVAL, errno.EIO)
REMEDY = "To restore it, repeat the command that started the run."

IN_MEMORY = ("tmpfs", "ramfs")
ON_OWN_DISK = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay")

PATIENCE_SECONDS = 90


class Stamp(NamedTuple):
    """What changes about a file when it is written to or replaced."""

    path: Path
    inode: int
    size: int
    written_at: int


def stamp_of(path: Path) -> Stamp:
    found = path.stat()
    return Stamp(path, found.st_ino, found.st_size, found.st_mtime_ns)


def partial_beside(path: Path) -> Path:
    """A new scratch name in the folder of `path`."""
    return path.with_name(f".{secrets.token_hex(6)}.partial")


@contextmanager
def atomic(
    path: Path, *, private: bool = False, durable: bool = False, place: Callable[[Path], Path] | None = None
) -> Iterator[BinaryIO]:
    """Yields a scratch file that becomes `path` if the block ends well. `durable` outlasts a power cut.

    A `private` file, and a folder that is made for it, are for their owner alone. A file that is replaced
    keeps the access that it was given. `place` sees the finished scratch file, and may give it another path.
    """
    partial, mode = partial_beside(path), OWNER_ONLY if private else 0o777
    try:
        path.parent.mkdir(mode, parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode & 0o666)) as file:
            copy_access(path, partial)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(place(partial) if place else path)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise disk_full(path) from None
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # a read-only mount refuses even this
            partial.unlink()


def disk_full(path: Path) -> RunStopped:
    return RunStopped(
        f"The disk is full: there is no room to write {path}. Free some space and run the same "
        "command again; finished work is kept."
    )


def copy_access(old: Path, new: Path) -> None:
    """Gives `new` the group and the mode of `old`, if that exists and the system allows both."""
    with suppress(OSError):
        if (group := old.stat().st_gid) != new.stat().st_gid:
            os.chown(new, -1, group)
        shutil.copymode(old, new)


def write_text(path: Path, text: str, *, private: bool = False, durable: bool = False) -> None:
    with atomic(path, private=private, durable=durable) as file:
        file.write(text.encode())


def write_table(path: Path, table: pa.Table, *, durable: bool = False) -> None:
    """Writes rows of the data in Arrow's own format, which can be mapped."""
    options = pa.ipc.IpcWriteOptions(unify_dictionaries=True)
    with (
        atomic(path, private=True, durable=durable) as file,
        pa.ipc.new_file(file, table.schema, options=options) as writer,
    ):
        writer.write_table(table)


class DamagedFile(InputError):
    """A file of a run folder does not hold what was written to it."""


def damaged(path: Path) -> DamagedFile:
    return DamagedFile(f"{path} is damaged. {REMEDY}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raises DamagedFile if the block cannot make sense of the file.

    Parsers raise nearly any error on bad bytes. Only those of the machine say nothing about the file.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or (
            isinstance(error, OSError) and error.errno not in DAMAGE_ERRNOS
        ):
            raise
        raise damaged(path) from None


def array_hash(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.asfortranarray(array).T.data).hexdigest()[:16]


def column_hash(column: "pd.Series") -> str:
    from pandas.util import hash_pandas_object  # `status` imports this module, and should not wait for pandas

    if column.dtype.kind == "f":
        column = column.where(column.notna())  # NaN has many bit patterns, and Parquet keeps one
    return array_hash(hash_pandas_object(column, index=False).to_numpy())


class Mount(NamedTuple):
    point: Path
    kind: str  # such as ext4, nfs4 or lustre


def mount_of(path: Path) -> Mount:
    """The mount that holds `path`, which need not exist."""
    real = Path(os.path.realpath(path))
    mounts = [Mount(Path(each.mountpoint), each.fstype) for each in psutil.disk_partitions(all=True)]
    around = [mount for mount in reversed(mounts) if real.is_relative_to(mount.point)]  # a later one hides
    return max(around, key=lambda mount: len(mount.point.parts), default=Mount(Path(real.anchor), ""))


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
    is_nfs = mount_of(path).kind.startswith("nfs")
    deadline, pause = time.monotonic() + PATIENCE_SECONDS * is_nfs, 0.05
    while True:
        for folder in (path.parent.parent, path.parent):
            with suppress(OSError):
                list(folder.iterdir())
        if (holds := condition()) or time.monotonic() >= deadline:
            return holds
        time.sleep(pause := min(2 * pause, 5))
