"""The run folder: reading and writing all that it holds."""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, BinaryIO, Literal

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from threshgrid.tasks.digest import digest, file_sha256
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store import liveness
from threshgrid.tasks.store.arrays import DataFolder
from threshgrid.tasks.store.files import OWNER_ONLY, PARTIAL_NAME, await_files, damaged, write_text
from threshgrid.tasks.store.layout import (
    BUNDLE_NAME,
    Protected,
    Receipts,
    check_run_folder,
    named_like,
)
from threshgrid.tasks.store.layout import FOLDER as RECEIPTS
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import FORMAT_VERSION, Manifest, Unit
from threshgrid.tasks.store.records import (
    SCHEMAS,
    Bundle,
    Scores,
    ScoreSet,
    TableName,
    read_bundle,
    read_scores,
    write_bundles,
)
from threshgrid.tasks.study.model import Study

FRESH = ".new"  # in the name of an output that stands beside an edited one
COPY_SECONDS = 1  # by which a copied file may seem newer than another
PACK_UNITS = 2_000
PACK_BYTES = 256 * 2**20

ENDED = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "FORGOTTEN"),
)


def data_paths(study: Study) -> list[Path]:
    """The files that a study reads its rows from."""
    return [path for data in study.datasets.values() for path in (data.path, data.test_path) if path]


class RunFolder(DataFolder):
    """A run folder, which need not exist yet. All that a run stores goes through it."""

    def __init__(self, path: str | Path, *, replaces_edits: bool = False) -> None:
        super().__init__(path)
        self.replaces_edits = replaces_edits
        self._receipts = Receipts(self.path, "run")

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
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. By default, runs are in runs/NAME."
            )
        try:
            content = json.loads(self.manifest_path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer threshgrid. Upgrade to open it.")
            if content["format_version"] < FORMAT_VERSION:
                from threshgrid.tasks.store.upgrade import upgraded_manifest  # slow to import

                return upgraded_manifest(self.manifest_path.read_bytes(), self.path)
            return Manifest.model_validate(self._with_details(content))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            if not self.is_run_folder():
                raise InputError(
                    f"{self.path} is not a run folder: threshgrid did not write its run.json."
                ) from None
            raise InputError(
                f"{self.manifest_path} is damaged. Delete that file and run the same command again; "
                "finished units are kept."
            ) from None

    def write_manifest(self, manifest: Manifest) -> None:
        """Writes run.json, which people share. What it would tell of anyone's row goes beside the data."""
        details = manifest.model_dump_json(include={"data": {"__all__": {"columns"}}, "left_out": True})
        path = self.data_path / f"details-{digest(details)}.json"
        write_text(path, details, private=True, durable=True)
        shared = manifest.model_dump(mode="json", exclude={"data": {"__all__": {"columns"}}})
        for name, record in manifest.data.items():
            shared["data"][name]["columns"] = record.columns.outline().model_dump(mode="json")
        shared |= {
            "left_out": dict.fromkeys(manifest.left_out, "Its data has a fault."),
            "details": path.name,
        }
        write_text(self.manifest_path, json.dumps(shared, indent=1, ensure_ascii=False), durable=True)

    def _with_details(self, content: dict[str, Any]) -> dict[str, Any]:
        """The content of run.json made whole, unless the data has been removed or damaged."""
        path = self.data_path / content.pop("details")
        with suppress(FileNotFoundError, UnicodeDecodeError):
            if digest(text := path.read_text(encoding="utf-8")) in path.name:
                details: dict[str, Any] = json.loads(text)
                records = {name: record | details["data"][name] for name, record in content["data"].items()}
                return content | details | {"data": records}
        return content

    def manifest_key(self) -> str | None:
        """A hash of run.json, by which a worker checks that it sees the very run that the driver wrote."""
        return digest(self.manifest_path.read_text(encoding="utf-8")) if self.exists() else None

    # One driver at a time

    def refuse_if_unusable(self, inputs: Iterable[Path] = ()) -> None:
        """Refuses a folder that is someone else's, or that a driver holds. It touches nothing."""
        check_run_folder(self, inputs)
        liveness.refuse_if_in_use(self)

    def is_in_use(self) -> bool:
        return liveness.is_in_use(self)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Holds the folder for this driver, and clears away files that were left half written."""
        with liveness.held(self):
            self._remove_partials()
            self._close_to_others()
            self._adopt_outputs()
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

    def _close_to_others(self) -> None:
        """Leaves the copies of the data to their owner alone, however the folder came here."""
        copies = self.data_files()
        if len(copies) == len(list(self.data_path.glob("*"))):  # the user keeps nothing else there
            copies.append(self.data_path)
        for path in (self.journal_path, self.packs_path, *copies):
            with suppress(OSError):  # only its owner may change a file's mode
                path.chmod(path.stat().st_mode & OWNER_ONLY)

    def _adopt_outputs(self) -> None:
        """Issues the receipts that a folder lacks. An output that is newer than its stamp was edited."""
        if not (self.path / RECEIPTS).exists():
            stamped = self.stamp_path.stat().st_mtime if self.stamp_path.exists() else inf
            for path in self.outputs():
                if path.stat().st_mtime < stamped + COPY_SECONDS:
                    self._receipts.issue(path, path)

    def used_bytes(self) -> int:
        total = 0
        for path in self.own_files():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def free_bytes(self) -> int:
        nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
        return shutil.disk_usage(nearest).free

    def refuse_damaged_data(self) -> None:
        """Raises DamagedFile if the folder's copy of the data is damaged.

        Data that was removed, as for sharing, is no damage: most of the report does without it.
        """
        for path in self.damaged_data(self.read_manifest()):
            raise damaged(path)

    # Outputs

    def output(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """The page, a table or a figure. If the user has edited that file, it is written beside it."""
        return self._receipts.create(path, self._beside)

    def write_output(self, path: Path, text: str) -> None:
        with self.output(path) as file:
            file.write(text.encode())

    def remove_output(self, path: Path) -> None:
        """Removes an output that is out of date, unless the user has edited it."""
        if self._receipts.may_replace(path):
            path.unlink(missing_ok=True)

    def edited_outputs(self) -> dict[Path, Path]:
        """The outputs that were kept as the user had edited them, each with the one that stands beside it."""
        beside = {path: path.with_stem(path.stem + FRESH) for path in self.outputs()}
        for path, fresh in beside.items():
            if fresh.exists() and self._receipts.may_replace(path):  # the edit has been given up since
                self.remove_output(fresh)
        return {path: fresh for path, fresh in beside.items() if fresh.exists()}

    def _beside(self, path: Path) -> Path:
        while not (self.replaces_edits or self._receipts.may_replace(path)):
            path = path.with_stem(path.stem + FRESH)
        return path

    def stamp_outputs(self) -> None:
        """Notes the state that the outputs were made from, and the hashes of those that are read again."""
        write_text(self.stamp_path, " ".join([self.state_key(), *map(file_sha256, self._gathered_paths)]))

    def has_stamped_outputs(self, state: str) -> bool:
        is_there = all(path.exists() for path in self._gathered_paths)
        stamp = self._read_stamp()
        return is_there and stamp[:1] == [state] and stamp[1:] == list(map(file_sha256, self._gathered_paths))

    def damaged_outputs(self) -> list[Path]:
        stamped = zip(self._gathered_paths, self._read_stamp()[1:], strict=False)
        return [path for path, sha256 in stamped if path.exists() and file_sha256(path) != sha256]

    @property
    def _gathered_paths(self) -> tuple[Path, ...]:
        return self.results_path, self.units_path

    def _read_stamp(self) -> list[str]:
        try:
            return self.stamp_path.read_text(encoding="ascii", errors="replace").split()
        except FileNotFoundError:
            return []

    # Units

    @staticmethod
    def new_pack_name() -> str:
        return f"{secrets.token_hex(8)}.zip"

    @staticmethod
    def record_name(unit: Unit, pack: str) -> str:
        """The name of a unit's journal file. It follows from its pack's, so a second try can look for it."""
        return f"{unit.recipe}-{unit.iteration}-{unit.fold}-{pack[:8]}.zip"

    def has_record(self, record: str, pack: str) -> bool:
        """Whether the unit's journal file was written, or the pack that takes it in."""
        # In this order, since a record leaves the journal only after its pack is written.
        return (self.journal_path / record).exists() or (self.packs_path / pack).exists()

    def write_record(self, record: str, bundle: Bundle) -> None:
        write_bundles(self.journal_path / record, [bundle])

    def read_scores(self, unit: Unit, name: ScoreSet, kept: Mapping[str, str]) -> Scores | None:
        """The scores, or None if they were not kept. `kept` is the unit's entry in the ledger."""
        if name not in kept:
            return None
        try:
            return read_scores(self.path / kept[name], unit, name)
        except FileNotFoundError:  # a live driver has moved them into a pack
            moved = self.read_ledger()[unit].kept.get(name)
            return read_scores(self.path / moved, unit, name) if moved else None

    def read_ledger(self) -> Ledger:
        """Every unit's state. It raises DamagedFile, where `survey` passes over the damage."""
        return Ledger(self._whole_bundles())

    def survey(self, *, with_scores: bool = True) -> Ledger:
        """The state of the units that are whole. Without scores, only the bundles' tables are checked."""
        return Ledger(self._bundles(with_scores))

    def mend(self, path: Path) -> None:
        """Rewrites a damaged bundle with only its whole units."""
        write_bundles(path, [read_bundle(path)], durable=True)

    def read_table(self, name: TableName) -> pa.Table:
        """The attempts or the answers of all bundles, as one table."""
        parts = [bundle.tables[name] for _, bundle in self._whole_bundles()]
        return pa.concat_tables(parts) if parts else SCHEMAS[name].empty_table()

    def state_key(self) -> str:
        """A hash that changes whenever the study, its units or the format of the outputs do."""
        return digest(FORMAT_VERSION, self.manifest_key(), [path.name for path in self._bundle_paths()])

    def pack(self) -> None:
        """Moves every journal file into a pack. No unit or other packing may be under way."""
        group: list[str] = []
        size = 0
        for path in named_like(self.journal_path, BUNDLE_NAME):
            group.append(path.name)
            size += path.stat().st_size
            if len(group) >= PACK_UNITS or size >= PACK_BYTES:
                self.pack_into(self.new_pack_name(), group)
                group, size = [], 0
        if group:
            self.pack_into(self.new_pack_name(), group)

    def pack_into(self, pack: str, records: Sequence[str]) -> None:
        """Moves those journal files into that pack, unless it exists. Any number of calls may run at once.

        A crash in between leaves a unit in both, which is harmless. A damaged unit counts as not done.
        """
        target, paths = self.packs_path / pack, [self.journal_path / record for record in records]
        await_files(self.journal_path, records, unless=target)
        try:
            if not target.exists():
                write_bundles(target, map(read_bundle, paths), durable=True)
        except FileNotFoundError:
            if not target.exists():  # or else another call was quicker
                raise
        for path in paths:
            path.unlink(missing_ok=True)

    def _whole_bundles(self) -> Iterator[tuple[Path, Bundle]]:
        for path, bundle in self._bundles(with_scores=False):
            if not bundle.is_whole:
                raise damaged(path)
            yield path, bundle

    def _bundles(self, with_scores: bool) -> Iterator[tuple[Path, Bundle]]:
        for path in self._bundle_paths():
            with suppress(FileNotFoundError):
                yield path, read_bundle(path, with_scores=with_scores)

    def _bundle_paths(self) -> Iterator[Path]:
        # Packs are listed after the journal is read: what a live driver moves meanwhile turns up there.
        for folder in (self.journal_path, self.packs_path):
            yield from named_like(folder, BUNDLE_NAME)


class SlurmJob(BaseModel):
    """A SLURM job, in squeue's words."""

    id: str
    name: str
    role: Literal["driver", "worker"] = "worker"
    state: str
    reason: str = ""
    node: str = ""
    cluster: str | None = None

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED


class Heartbeat(BaseModel):
    """What a driver last told `status`."""

    seconds_left: float | None
    dashboard: str | None
    tunnel: str | None = None
    jobs: list[SlurmJob] = []


def write_heartbeat(folder: RunFolder, heartbeat: Heartbeat) -> None:
    write_text(folder.driver_path, heartbeat.model_dump_json(indent=1))


def read_heartbeat(folder: RunFolder) -> Heartbeat | None:
    try:
        return Heartbeat.model_validate_json(folder.driver_path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
