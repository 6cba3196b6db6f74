"""The names in a run folder, where a command may write, and which files it may replace as its own."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from threshgrid.tasks.data.dataset import ARRAYS
from threshgrid.tasks.digest import digest, file_sha256
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.files import atomic, copy_access
from threshgrid.tasks.store.records import is_bundle

DATA_NAME = re.compile(
    rf"({'|'.join(ARRAYS)}|log|part|extras|details)-[0-9a-f]{{16}}\.(npy|parquet|arrow|json)"
)
INTAKE_NAME = re.compile(r"intake-[0-9a-f]{16}")
BUNDLE_NAME = re.compile(r"[0-9a-f]{16}(-\d+-\d+-[0-9a-f]{8})?\.zip")
MANIFEST_KEYS = frozenset({"format_version", "study", "data", "designs", "arms", "earlier_arms", "versions"})

ANOTHER_NAME = "Give --out another name."

FOLDER = ".threshgrid"


class FolderLayout:
    """The paths within one run folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.manifest_path = self.path / "run.json"
        self.driver_path = self.path / "driver.json"
        self.results_path = self.path / "results.parquet"
        self.units_path = self.path / "units.parquet"
        self.report_path = self.path / "report.html"
        self.tables_path = self.path / "tables"
        self.figures_path = self.path / "figures"
        self.slurm_path = self.path / "slurm"
        self.stamp_path = self.path / ".outputs"
        self.lock_path = self.path / ".lock"
        self.holder_path = self.path / ".lock.holder"
        self.data_path = self.path / "data"
        self.journal_path = self.path / "journal"
        self.packs_path = self.path / "packs"

    @property
    def reserved_paths(self) -> tuple[Path, ...]:
        """What a run replaces or empties. `data` and `slurm` are common names, which it shares."""
        return (
            *(self.manifest_path, self.driver_path, self.results_path, self.units_path, self.report_path),
            *(self.stamp_path, self.tables_path, self.figures_path, self.journal_path, self.packs_path),
            self.slurm_path / "keys",
        )

    def is_run_folder(self) -> bool:
        """Whether its run.json is ours or, where that is lost or unreadable, its data or packs are."""
        try:
            content = json.loads(self.manifest_path.read_bytes())
        except (OSError, ValueError):
            return bool(self.data_files() or self.intake_folders()) or any(
                map(is_bundle, named_like(self.packs_path, BUNDLE_NAME))
            )
        # Damage may have changed a key.
        return isinstance(content, dict) and len(MANIFEST_KEYS - content.keys()) <= 2

    def taken_paths(self) -> list[Path]:
        """What stands in the way of a new run here."""
        taken = [path for path in self.reserved_paths if os.path.lexists(path)]
        taken += [path for path in (self.data_path, self.slurm_path) if path.exists() and not path.is_dir()]
        if self.lock_path.exists() and (self.lock_path.is_dir() or self.lock_path.stat().st_size):
            taken.append(self.lock_path)  # ours is empty, and outlives a run that ended before it began
        return taken

    def reserves(self, path: Path) -> bool:
        """Whether the name is one of a run's own, whether or not the file exists."""
        return (
            path in (*self.reserved_paths, self.lock_path, self.holder_path, self.data_path, self.slurm_path)
            or any(path.is_relative_to(folder) for folder in (self.journal_path, self.packs_path))
            or (path.parent == self.data_path and bool(DATA_NAME.fullmatch(path.name)))
        )

    def is_among_outputs(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.tables_path, self.figures_path))

    def outputs(self) -> list[Path]:
        """The page, and all files among the tables and figures."""
        found = (self.report_path, *self.tables_path.rglob("*"), *self.figures_path.rglob("*"))
        return [path for path in found if path.is_file()]

    def data_files(self) -> list[Path]:
        return named_like(self.data_path, DATA_NAME)

    def intake_folders(self) -> list[Path]:
        """Where large tables are being taken in."""
        return named_like(self.data_path, INTAKE_NAME)

    def own_files(self) -> Iterator[Path]:
        yield from self.data_files()
        for reserved in self.reserved_paths:
            found = reserved.rglob("*") if reserved.is_dir() else [reserved]
            yield from (path for path in found if path.is_file() and not path.is_symlink())

    def own_folders(self) -> tuple[Path, ...]:
        outputs = (self.tables_path, self.tables_path / "manuscript", self.figures_path)
        return (
            self.path,
            self.data_path,
            self.journal_path,
            self.packs_path,
            *outputs,
            *self.intake_folders(),
        )


def named_like(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """The folder's files of that name. A folder that may not be read must not pass for an empty one."""
    try:
        return sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []


@dataclass(frozen=True)
class Protected:
    """What a command must never replace, even when it is forced."""

    inputs: Collection[Path] = ()  # files, or folders of parts
    training_hashes: Collection[str] = ()  # the sha256 of training files, wherever they lie now
    training_places: Collection[str] = ()  # the `place_of` training files, whatever they hold now


def place_of(path: Path) -> str:
    """A hash of where a file lies, which can be shared without showing the path."""
    return digest(os.path.realpath(path))


def check_destination(
    path: Path,
    protected: Protected,
    objection: Callable[[Path], str | None],
    *,
    is_folder: bool = False,
    is_swapped: bool = False,
) -> Path:
    """The path to write, with links resolved. Raises InputError if that would harm anything.

    `objection` is asked about what stands there already, unless that is empty. It gives the reason and the
    remedy if the command may not replace it, and None if it may. A folder is written into, unless it
    `is_swapped` whole, as a file is.
    """
    target = Path(os.path.realpath(path.expanduser()))
    _refuse_inputs(path, target, protected)
    if target.exists() and not (target.is_dir() if is_folder else target.is_file()):
        raise InputError(f"{path} is not a {'folder' if is_folder else 'file'}. {ANOTHER_NAME}")
    for run in _runs_around(target):
        if run.reserves(target):
            raise _part_of(path, run)
    if target.exists() and not _is_empty(target) and (reason := objection(target)):
        raise InputError(f"{path} {reason}")
    _refuse_unwritable(path, target if is_folder and not is_swapped else target.parent)
    return target


def _refuse_unwritable(path: Path, folder: Path) -> None:
    """Refuses `path` if nothing can be created in `folder`, which need not exist yet."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is not a folder. {ANOTHER_NAME}")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {nearest} is read-only. {ANOTHER_NAME}")


def refuse_run_output(path: Path, target: Path) -> None:
    """Refuses a file among the tables or figures of a run."""
    for run in _runs_around(target):
        if run.is_among_outputs(target):
            raise _part_of(path, run)


def check_run_folder(folder: FolderLayout, inputs: Iterable[Path]) -> None:
    """Refuses a folder in which a run would replace what is not its own."""

    def objection(target: Path) -> str | None:
        if folder.is_run_folder() or not (taken := folder.taken_paths()):
            return None
        name = taken[0].relative_to(folder.path)
        return f"is not a run folder, and a run would overwrite its {name}. Give --out a new folder."

    inputs = list(inputs)
    real = FolderLayout(check_destination(folder.path, Protected(inputs), objection, is_folder=True))
    for source in inputs:
        if real.reserves(place := Path(os.path.realpath(source))) or real.is_among_outputs(place):
            raise InputError(
                f"{source} is an input, and a run in {folder.path} would replace it. {ANOTHER_NAME}"
            )


def _refuse_inputs(path: Path, target: Path, protected: Protected) -> None:
    for source in filter(os.path.exists, protected.inputs):
        if target.exists() and target.samefile(source):
            raise InputError(f"{path} is an input, and writing there would destroy it. {ANOTHER_NAME}")
        if source.is_dir() and target.is_relative_to(source.resolve()):
            raise InputError(f"{path} lies in {source}, which is an input. {ANOTHER_NAME}")
    if target.is_file() and (
        place_of(target) in protected.training_places
        or (protected.training_hashes and file_sha256(target) in protected.training_hashes)
    ):
        raise InputError(f"{path} is the training data, and writing there would destroy it. {ANOTHER_NAME}")


def _runs_around(target: Path) -> Iterable[FolderLayout]:
    """The run folders in which the path may mean something."""
    layouts = map(FolderLayout, target.parents)
    return (
        run
        for run in layouts
        if (run.reserves(target) or run.is_among_outputs(target)) and run.is_run_folder()
    )


def _part_of(path: Path, run: FolderLayout) -> InputError:
    return InputError(f"{path} is a part of the run folder {run.path}. {ANOTHER_NAME}")


def _is_empty(target: Path) -> bool:
    return not any(target.iterdir()) if target.is_dir() else target.stat().st_size == 0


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
