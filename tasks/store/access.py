"""Who may read a file that is made from others: nobody who may not read them."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

PRIVATE = 0o600
ORDINARY = 0o666  # less the umask


class Guard(NamedTuple):
    """Whom a file or folder lets in, besides its owner."""

    group: int
    admits_members: bool
    admits_others: bool

    @classmethod
    def of(cls, status: os.stat_result, members: int = stat.S_IRGRP, others: int = stat.S_IROTH) -> Self:
        return cls(status.st_gid, bool(status.st_mode & members), bool(status.st_mode & others))


def create_guarded(path: Path, sources: Sequence[Path], replacing: Path) -> BinaryIO:
    """Opens a new file with the mode of `replacing`, or else the usual one, less what `sources` forbid.

    It is never wider for an instant, since whoever opened it then could read all that is written later.
    """
    try:
        old = replacing.stat()
    except FileNotFoundError:
        trial = _create(path, ORDINARY)  # shows the mode and group that new files get here
        usual = os.fstat(trial.fileno())
        if (mode := _narrowed(usual, usual.st_gid, _guards(sources, path))) == stat.S_IMODE(usual.st_mode):
            return trial
        trial.close()
        path.unlink()
        return _create(path, mode)
    file = _create(path, PRIVATE)
    copy_access(old, path, sources)
    return file


def copy_access(old: os.stat_result, path: Path, sources: Sequence[Path] = ()) -> None:
    """Gives `path` the owner, group and mode of what it replaces, as far as the system and sources allow."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    group = path.stat().st_gid
    guards = [*_guards(sources, path), *([Guard.of(old)] if group != old.st_gid else [])]
    with suppress(PermissionError):  # a file system without modes
        path.chmod(_narrowed(old, group, guards))


def restrict(paths: Iterable[Path], folder: Path, sources: Sequence[Path]) -> None:
    """Takes from the folder's existing files the access that `sources` forbid."""
    guards = list(_guards(sources, folder))
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):  # only its owner may change a file's mode
            found = path.stat()
            if (mode := _narrowed(found, found.st_gid, guards)) != stat.S_IMODE(found.st_mode):
                path.chmod(mode)


def _create(path: Path, mode: int) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _narrowed(wanted: os.stat_result, group: int, guards: Iterable[Guard]) -> int:
    mode = stat.S_IMODE(wanted.st_mode)
    for own_group, members, others in guards:
        if own_group != group:  # anyone may then be inside the source's group, or outside it
            members = others = members and others
        mode &= ~((0 if members else stat.S_IRWXG) | (0 if others else stat.S_IRWXO))
    return mode


def _guards(sources: Sequence[Path], output: Path) -> Iterator[Guard]:
    """Each source, all that it holds, and the folders above it that are not above the output too.

    A pipe's mode says nothing, and is left out.
    """
    shared = {output.resolve(), *output.resolve().parents}
    for source in sources:
        with suppress(FileNotFoundError, PermissionError):
            if source.is_dir() or source.is_file():
                yield from (Guard.of(path.stat()) for path in (source, *source.rglob("*")) if path.exists())
                above = (folder for folder in source.resolve().parents if folder not in shared)
                yield from (Guard.of(folder.stat(), stat.S_IXGRP, stat.S_IXOTH) for folder in above)
