"""The run folder: reading and writing all that it holds."""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from filelock import FileLock, Timeout

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store import arrays, bundle
from threshgrid.tasks.store.access import restrict
from threshgrid.tasks.store.destination import Protected, check_run_folder
from threshgrid.tasks.store.files import PARTIAL_NAME, atomic, write_text
from threshgrid.tasks.store.layout import BUNDLE_NAME, Layout, named_like
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import FORMAT_VERSION, DataRecord, Manifest, Unit
from threshgrid.tasks.store.records import ANSWERS, ATTEMPTS, Scores, ScoreSet
from threshgrid.tasks.study.model import Study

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


def data_paths(study: Study) -> list[Path]:
    """The files that a study reads its rows from."""
    return [path for data in study.datasets.values() for path in (data.path, data.test_path) if path]


class RunFolder(Layout):
    # Writing. Every file follows run.json, which follows the data, so workers need not see the data's file.

    def create(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """A file of this folder, which appears whole or not at all."""
        return atomic(path, [self.manifest_path])

    def write_text(self, path: Path, text: str) -> None:
        write_text(path, text, [self.manifest_path])

    def sources(self) -> list[Path]:
        """The files whose modes limit who may read what is made from this run."""
        return [self.manifest_path, *self.data_files(), *data_paths(self.read_manifest().study)]

    def protected(self) -> Protected:
        """What a command that reads this run must not replace."""
        manifest = self.read_manifest()
        return Protected(
            inputs=[*data_paths(manifest.study), *self.data_files(), self.results_path, self.units_path],
            training_hashes=[record.file_sha256 for record in manifest.data.values() if record.file_sha256],
        )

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
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            if not self.is_run_folder():
                raise InputError(
                    f"{self.path} is not a run folder: its run.json is not one of threshgrid's."
                ) from None
            raise InputError(
                f"{self.manifest_path} is damaged. Delete that file and run the same command again; "
                "finished units are kept."
            ) from None

    def write_manifest(self, manifest: Manifest) -> None:
        """Also takes from the folder's earlier files any access that the study's data files do not give."""
        sources = data_paths(manifest.study)
        write_text(self.manifest_path, manifest.model_dump_json(indent=1), sources, durable=True)
        restrict(self.own_files(), sources)

    def manifest_key(self) -> str | None:
        """Lets a worker check that it sees the very run that the driver wrote."""
        return digest(self.manifest_path.read_text(encoding="utf-8")) if self.exists() else None

    # One driver at a time

    def refuse_if_unusable(self, inputs: Iterable[Path] = ()) -> None:
        """Touches nothing in a folder that is someone else's."""
        check_run_folder(self, inputs)
        if self.is_in_use():
            raise self._in_use_error()

    def is_in_use(self) -> bool:
        """The system frees the lock when its holder dies, so a dead driver blocks nothing."""
        if not self.lock_path.exists():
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
            self._remove_partials()
            try:
                yield
            except BaseException:
                self._remove_partials()  # of workers that were stopped while they wrote
                raise

    def _remove_partials(self) -> None:
        for folder in self.own_folders():
            for partial in named_like(folder, PARTIAL_NAME):
                with suppress(OSError):
                    partial.unlink()

    def _file_lock(self) -> FileLock:
        return FileLock(self.lock_path)

    def _in_use_error(self) -> InputError:
        return InputError(
            f"{self.path} is in use by another run. Wait for it to end, or choose another --out."
        )

    def free_bytes(self) -> int:
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    # Prepared data

    def has_dataset(self, record: DataRecord) -> bool:
        return arrays.has_dataset(self.data_path, record)

    def save_dataset(self, record: DataRecord, dataset: Dataset) -> None:
        arrays.save_dataset(self.data_path, record, dataset, [self.manifest_path])

    def load_dataset(self, record: DataRecord, extras: list[str] | None = None) -> Dataset:
        if not self.has_dataset(record):
            raise InputError(f"{self.data_path} is incomplete. Run the study's command again to restore it.")
        return arrays.load_dataset(self.data_path, record, extras)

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
            self.journal_path / f"{unit.recipe}-{unit.iteration}-{unit.fold}-{secrets.token_hex(4)}.zip",
            {
                "attempts": pa.Table.from_pylist([coordinates | dict(attempt)], ATTEMPTS),
                "answers": pa.Table.from_pylist([coordinates | answer for answer in answers], ANSWERS),
            },
            ((bundle.score_member(unit, name), kept.to_parquet()) for name, kept in scores.items()),
            [self.manifest_path],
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
        for path in named_like(self.journal_path, BUNDLE_NAME):
            group.append(path)
            size += path.stat().st_size
            if len(group) >= PACK_UNITS or size >= PACK_BYTES:
                self._pack_group(group)
                group, size = [], 0
        if group and everything:
            self._pack_group(group)

    def _pack_group(self, group: list[Path]) -> None:
        bundle.merge_bundles(
            self.packs_path / f"{secrets.token_hex(8)}.zip", group, [self.manifest_path, *group[:1]]
        )
        for path in group:
            path.unlink()

    def _read_bundles(self) -> Iterator[tuple[str, dict[bundle.TableName, pa.Table]]]:
        for path in self._bundle_paths():
            if tables := bundle.read_tables(path):
                yield f"{path.parent.name}/{path.name}", tables

    def _bundle_paths(self) -> Iterator[Path]:
        # Packs are listed after the journal is read: what a live driver moves meanwhile turns up there.
        for folder in (self.journal_path, self.packs_path):
            yield from named_like(folder, BUNDLE_NAME)
