"""Writing files so that they appear whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threshgrid.tasks.errors import RunStopped

PARTIAL_SUFFIX = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` if the block ends well. `durable` outlasts a power cut."""
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise RunStopped(
            f"The disk is full: there is no room to write {path}. Free some space and run the same "
            "command again; finished units are kept."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    with atomic(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8")
