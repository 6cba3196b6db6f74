"""Writing files so that they appear whole or not at all."""

import errno
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from threshgrid.tasks.errors import RunStopped
from threshgrid.tasks.store.access import create_guarded

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{12}\.partial")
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
    path: Path, sources: Sequence[Path], *, durable: bool = False, replacing: Path | None = None
) -> Iterator[BinaryIO]:
    """Yields a scratch file that becomes `path` if the block ends well. `durable` outlasts a power cut.

    It is no more readable than `sources`, and else keeps the mode of `replacing`, by default `path` itself.
    """
    partial = partial_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_guarded(partial, sources, replacing or path) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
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


def write_text(path: Path, text: str, sources: Sequence[Path], *, durable: bool = False) -> None:
    with atomic(path, sources, durable=durable) as file:
        file.write(text.encode())
