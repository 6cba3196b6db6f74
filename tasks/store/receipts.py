"""Knowing our own output again, so that no command replaces what someone else wrote or changed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from threshgrid.tasks.digest import digest, file_sha256
from threshgrid.tasks.store.files import atomic, copy_access

FOLDER = ".threshgrid"


@dataclass(frozen=True)
class Receipts:
    """One command's receipts for the files below `root`. Each is an empty file, named by a hash."""

    root: Path
    command: str

    def may_replace(self, path: Path) -> bool:
        """Whether the file is absent, empty, or just as the command wrote it."""
        try:
            return not path.stat().st_size or self._receipt(path, path).exists()
        except FileNotFoundError:
            return True

    @contextmanager
    def create(
        self, path: Path, instead: Callable[[Path], Path], *, private: bool = False
    ) -> Iterator[BinaryIO]:
        """A file with a receipt. If `path` may not be replaced in the end, `instead` says where it goes."""
        spent: set[Path] = set()

        def place(written: Path) -> Path:
            target = path if self.may_replace(path) else instead(path)
            with suppress(FileNotFoundError):
                spent.add(self._receipt(target, target))
            spent.discard(self.issue(target, written))  # first, so that no crash leaves the file without one
            return target

        with atomic(path, private=private, place=place) as file:
            yield file
        for receipt in spent:
            with suppress(OSError):
                receipt.unlink()

    def issue(self, path: Path, content: Path) -> Path:
        """The receipt for `path` while it holds what the file `content` does."""
        receipt = self._receipt(path, content)
        with suppress(FileExistsError):
            receipt.parent.mkdir()
            copy_access(self.root, receipt.parent)  # whoever may write outputs here needs receipts too
        with suppress(FileExistsError):
            receipt.touch(exist_ok=False)
        return receipt

    def _receipt(self, path: Path, content: Path) -> Path:
        name = path.relative_to(self.root).as_posix()
        return self.root / FOLDER / digest(self.command, name, file_sha256(content))
