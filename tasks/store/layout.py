"""The names in a run folder, and how to tell such a folder from someone else's."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from threshgrid.tasks.data.dataset import ARRAYS
from threshgrid.tasks.store.records import is_bundle

DATA_NAME = re.compile(
    rf"({'|'.join(ARRAYS)}|log|part|extras|details)-[0-9a-f]{{16}}\.(npy|parquet|arrow|json)"
)
INTAKE_NAME = re.compile(r"intake-[0-9a-f]{16}")
BUNDLE_NAME = re.compile(r"[0-9a-f]{16}(-\d+-\d+-[0-9a-f]{8})?\.zip")
MANIFEST_KEYS = frozenset({"format_version", "study", "data", "designs", "arms", "earlier_arms", "versions"})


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
