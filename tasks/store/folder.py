"""The run folder. This class owns every file name in it."""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import ValidationError

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store import arrays, bundle
from threshgrid.tasks.store.files import PARTIAL_SUFFIX, write_text
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import FORMAT_VERSION, DataRecord, Manifest, Unit
from threshgrid.tasks.store.records import ANSWERS, ATTEMPTS, Scores, ScoreSet

PACK_UNITS = 2_000
PACK_BYTES = 256 * 2**20
LOCK_PATIENCE_SECONDS = 1  # `status` takes the lock for an instant
LEDGER_COLUMNS = [
    *Unit._fields,
    "finished_at",
    "questions",
    "computed",
    "kept",
    "seconds",
    "threads",
    "error",
]


class RunFolder:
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
        self._lock_path = self.path / ".lock"
        self._data_path = self.path / "data"
        self._journal_path = self.path / "journal"
        self._packs_path = self.path / "packs"

    # The manifest

    def exists(self) -> bool:
        return self.manifest_path.is_file()

    def read_manifest(self) -> Manifest:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json. Runs go to runs/<study>.")
        try:
            content = json.loads(self.manifest_path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer threshgrid. Upgrade to open it.")
            if content["format_version"] == 1:
                for record in content["data"].values():
                    del record["advice"]  # `planning.migration` finds it anew
            return Manifest.model_validate(content)
        except (json.JSONDecodeError, KeyError, TypeError, ValidationError):
            raise InputError(
                f"{self.manifest_path} is damaged. Delete that file and run the same command again; "
                "finished units are kept."
            ) from None

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.manifest_path, manifest.model_dump_json(indent=1), durable=True)

    def manifest_key(self) -> str | None:
        """Lets a worker check that it sees the very run that the driver wrote."""
        return digest(self.manifest_path.read_text(encoding="utf-8")) if self.exists() else None

    # One driver at a time

    def refuse_if_unusable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if self.is_in_use():
            raise self._in_use_error()
        ours = (self.results_path, self.units_path, self.report_path, self.tables_path, self.figures_path)
        taken = [path.name for path in (*ours, self._journal_path, self._packs_path) if path.exists()]
        if taken and not (self.exists() or self._lock_path.exists()):
            raise InputError(
                f"{self.path} is not a run folder, and a run would overwrite its {taken[0]}. "
                "Give --out a new folder."
            )

    def is_in_use(self) -> bool:
        """The system frees the lock when its holder dies, so a dead driver blocks nothing."""
        if not self._lock_path.exists():
            return False
        try:
            with self._file_lock().acquire(timeout=0.1):
                return False
        except Timeout:
            return True
        except OSError:  # someone else's folder, which we can only read
            return False

    @contextmanager
    def lock(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = self._file_lock().acquire(timeout=LOCK_PATIENCE_SECONDS)
        except Timeout:
            raise self._in_use_error() from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
            ) from None
        with held:
            for leftover in self.path.glob(f"**/.*{PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
            yield

    def _file_lock(self) -> FileLock:
        return FileLock(self._lock_path)

    def _in_use_error(self) -> InputError:
        return InputError(
            f"{self.path} is in use by another run. Wait for it to end, or choose another --out."
        )

    def free_bytes(self) -> int:
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    # Prepared data

    def has_dataset(self, record: DataRecord) -> bool:
        return arrays.has_dataset(self._data_path, record)

    def save_dataset(self, record: DataRecord, dataset: Dataset) -> None:
        arrays.save_dataset(self._data_path, record, dataset)

    def load_dataset(self, record: DataRecord, extras: list[str] | None = None) -> Dataset:
        if not self.has_dataset(record):
            raise InputError(f"{self._data_path} is incomplete. Run the study's command again to restore it.")
        return arrays.load_dataset(self._data_path, record, extras)

    # Units

    def write_unit(
        self,
        unit: Unit,
        attempt: Mapping[str, Any],
        answers: list[dict[str, Any]],
        scores: dict[ScoreSet, Scores],
    ) -> None:
        coordinates = unit._asdict()
        bundle.write_bundle(
            self._journal_path / f"{unit.recipe}-{unit.iteration}-{unit.fold}-{secrets.token_hex(4)}.zip",
            {
                "attempts": pa.Table.from_pylist([coordinates | dict(attempt)], ATTEMPTS),
                "answers": pa.Table.from_pylist([coordinates | answer for answer in answers], ANSWERS),
            },
            ((bundle.score_member(unit, name), kept.to_parquet()) for name, kept in scores.items()),
        )

    def read_scores(self, unit: Unit, name: ScoreSet, kept: Mapping[str, str]) -> Scores | None:
        """None if they were not kept, or are damaged. `kept` is the unit's entry in the ledger."""
        return bundle.read_scores(self.path / kept[name], unit, name) if name in kept else None

    def read_ledger(self) -> Ledger:
        return Ledger(
            attempt | {"bundle": name}
            for name, tables in self._read_bundles()
            for attempt in tables["attempts"].select(LEDGER_COLUMNS).to_pylist()
        )

    def read_table(self, name: bundle.TableName) -> pa.Table:
        parts = [tables[name] for _, tables in self._read_bundles()]
        return pa.concat_tables(parts) if parts else bundle.SCHEMAS[name].empty_table()

    def state_key(self) -> str:
        """Changes whenever the study or its units do."""
        return digest(self.manifest_key(), [path.name for path in self._bundle_paths()])

    def pack(self, *, everything: bool = True) -> None:
        """Moves journal files into packs. A crash in between leaves a unit in both, which is harmless."""
        group: list[Path] = []
        size = 0
        for path in sorted(self._journal_path.glob("*.zip")):
            group.append(path)
            size += path.stat().st_size
            if len(group) >= PACK_UNITS or size >= PACK_BYTES:
                self._pack_group(group)
                group, size = [], 0
        if group and everything:
            self._pack_group(group)

    def _pack_group(self, group: list[Path]) -> None:
        bundle.merge_bundles(self._packs_path / f"{secrets.token_hex(8)}.zip", group)
        for path in group:
            path.unlink()

    def _read_bundles(self) -> Iterator[tuple[str, dict[bundle.TableName, pa.Table]]]:
        for path in self._bundle_paths():
            if tables := bundle.read_tables(path):
                yield f"{path.parent.name}/{path.name}", tables

    def _bundle_paths(self) -> Iterator[Path]:
        # Packs are listed after the journal is read: what a live driver moves meanwhile turns up there.
        for folder in (self._journal_path, self._packs_path):
            yield from sorted(folder.glob("*.zip"))
