"""Writing files so that they appear whole or not at all."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from threshgrid.tasks.errors import RunStopped

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{12}\.partial")
OWNER_ONLY = 0o700
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
