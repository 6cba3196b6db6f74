"""A prepared data set on disk, known by its content. Workers map it, so a node holds one copy."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import STORED, Dataset
from threshgrid.tasks.data.parts import PartFiles, Parts, read_mapped
from threshgrid.tasks.digest import digest, file_sha256
from threshgrid.tasks.fitting.recipe import DataIdentity
from threshgrid.tasks.store.files import (
    OWNER_ONLY,
    REMEDY,
    DamagedFile,
    Stamp,
    array_hash,
    atomic,
    column_hash,
    damaged,
    partial_beside,
    reading,
    stamp_of,
    write_table,
)
from threshgrid.tasks.store.layout import FolderLayout
from threshgrid.tasks.store.manifest import DataRecord, Manifest, StoredPart

EXTRAS = "extras"
PART = ".arrow"
KINDS = dict(zip(STORED, "fbfiiibiff", strict=True))  # of number, as numpy names them


def identify(dataset: Dataset, parts: Sequence[StoredPart] = ()) -> DataIdentity:
    """The data set's identity by content, which the same rows give from any file format or path.

    A large table's also depends on where its `parts` begin.
    """
    content = {name: array_hash(array) for name in STORED if (array := getattr(dataset, name)) is not None}
    levels = [feature.levels for feature in dataset.schema.features]
    if any(levels):
        content["levels"] = digest(levels)
    if parts:
        content["parts"] = digest([part.content for part in parts])
    features = tuple(feature.name for feature in dataset.schema.features)
    return DataIdentity(label=dataset.schema.label, features=features, content=content)


def identify_extras(dataset: Dataset) -> dict[str, str]:
    return {str(name): column_hash(column) for name, column in dataset.extras.items()}


def part_files(folder: Path, part: StoredPart) -> PartFiles:
    extras = folder / f"{EXTRAS}-{part.extras}{PART}" if part.extras else None
    return PartFiles(part.rows, folder / f"part-{part.content}{PART}", extras)


def write_part(folder: Path, arrays: pa.Table, extras: pa.Table) -> StoredPart:
    """Writes the files of a part."""
    extras_hash = None
    if extras.num_columns:
        write_table(unnamed := partial_beside(folder / EXTRAS), extras.combine_chunks(), durable=True)
        extras_hash = file_sha256(unnamed)[:16]
        unnamed.replace(folder / f"{EXTRAS}-{extras_hash}{PART}")
    part = StoredPart(content=_arrays_hash(arrays), extras=extras_hash, rows=len(arrays))
    write_table(part_files(folder, part).arrays, arrays, durable=True)
    return part


class DataFolder(FolderLayout):
    """A run folder's data sets. Each file is checked against its record once, and again if it changes."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._checked: set[Stamp] = set()

    def save_dataset(self, record: DataRecord, dataset: Dataset) -> None:
        """Writes the files that are missing or damaged."""
        for name, path in self._files(record).items():
            if path.exists() and self._is_whole(record, name, path):
                continue
            if name.endswith(PART):
                assert dataset.parts
                _copy(dataset.parts.files[0].arrays.with_name(name), path)
                continue
            with atomic(path, private=True, durable=True) as file:
                if name == EXTRAS:
                    dataset.extras.to_parquet(file, index=False, write_page_checksum=True)
                else:
                    _write_array(file, getattr(dataset, name))
            self._checked.add(stamp_of(path))

    def has_dataset(self, record: DataRecord) -> bool:
        """Whether all its files are there, and hold what their hashes say."""
        files = self._files(record).items()
        is_there = all(path.exists() and self._is_whole(record, name, path) for name, path in files)
        return is_there and not record.columns.is_outline

    def damaged_data(self, manifest: Manifest, *, quick: bool = False) -> list[Path]:
        """The files that exist, and are not whole. `quick` does without pandas, and so without its hashes."""
        is_whole = {
            path: _has_sound_pages(path) if quick and name == EXTRAS else self._is_whole(record, name, path)
            for record in manifest.data.values()
            for name, path in self._files(record).items()
            if path.exists()
        }
        return [path for path in is_whole if not is_whole[path]]

    def data_stamps(self, record: DataRecord) -> tuple[Stamp, ...]:
        return tuple(stamp_of(path) for path in self._files(record).values() if path.exists())

    def load_dataset(self, record: DataRecord, extras: list[str] | None = None) -> Dataset:
        """The data set, with its arrays mapped. `extras` names those to load beside texts; None loads all."""
        files = self._files(record)
        for name, path in files.items():
            if not path.exists():
                raise DamagedFile(f"{path} is missing. {REMEDY}")
            if not self._is_whole(record, name, path):
                raise damaged(path)
        if record.columns.is_outline:
            raise DamagedFile(
                f"The details of the columns in {self.data_path} are missing or damaged. {REMEDY}"
            )
        texts = (column.name for column in record.columns.columns if column.kind == "text")
        parts = Parts(record.columns, [part_files(self.data_path, part) for part in record.parts], extras)
        extras = None if extras is None else list(dict.fromkeys([*extras, *texts]))
        table = pq.read_table(files.pop(EXTRAS), columns=extras) if record.extras else pa.table({})
        arrays: dict[str, Any] = {
            name: np.asarray(np.load(path, mmap_mode="r")) for name, path in files.items() if name in STORED
        }
        return Dataset(
            schema=record.columns, extras=table.to_pandas(), parts=parts if record.parts else None, **arrays
        )

    def intake_folder(self, key: str) -> Path:
        """The place for the work on the table with that key, which an earlier driver may have begun."""
        self.data_path.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        (path := self.data_path / f"intake-{key}").mkdir(OWNER_ONLY, exist_ok=True)
        return path

    def intake_bytes(self) -> int:
        return sum(file.stat().st_size for path in self.intake_folders() for file in path.iterdir())

    def clear_intake(self) -> None:
        for path in self.intake_folders():
            shutil.rmtree(path, ignore_errors=True)

    def _files(self, record: DataRecord) -> dict[str, Path]:
        """The paths of a data set's files, by array.

        Files are named after their content, so changed data can never overwrite or pass for the old.
        """
        content = record.identity.content
        files = {name: self.data_path / f"{name}-{content[name]}.npy" for name in STORED if name in content}
        if record.extras:
            files[EXTRAS] = self.data_path / f"extras-{digest(record.extras)}.parquet"
        for _, *paths in (part_files(self.data_path, part) for part in record.parts):
            files |= {path.name: path for path in paths if path}
        return files

    def _is_whole(self, record: DataRecord, name: str, path: Path) -> bool:
        if (stamp := stamp_of(path)) not in self._checked:
            with suppress(DamagedFile), reading(path):
                if _holds(path, record, name):
                    self._checked.add(stamp)
        return stamp in self._checked


@lru_cache(maxsize=2**16)
def _holds_part(stamp: Stamp) -> bool:
    """A process checks each part once, as all of them take seconds."""
    path = stamp.path
    found = file_sha256(path)[:16] if path.name.startswith(EXTRAS) else _arrays_hash(read_mapped(path))
    return found in path.name


def _holds(path: Path, record: DataRecord, name: str) -> bool:
    """Whether the file has the recorded values. An array's header must give them their shape and type."""
    if name.endswith(PART):
        return _holds_part(stamp_of(path))
    if name == EXTRAS:
        extras = pq.read_table(path, page_checksum_verification=True).to_pandas()
        return {name: column_hash(column) for name, column in extras.items()} == record.extras
    array = np.load(path, mmap_mode="r")
    rows = len(array) if record.is_large else record.rows
    shape = (rows, len(record.identity.features)) if name == "features" else (rows,)
    if name == "log" and record.columns.history:
        shape = len(array), len(record.columns.history.columns) + 2
    is_meant = array.shape == shape and array.dtype.kind == KINDS[name] and array.dtype.isnative
    return bool(is_meant and array_hash(array) == record.identity.content[name])


def _has_sound_pages(path: Path) -> bool:
    with suppress(DamagedFile), reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        file.read(use_threads=False)
        return True
    return False


def _arrays_hash(table: pa.Table) -> str:
    """A hash of the values, which no version of Arrow changes."""
    scales = sorted((table.schema.metadata or {}).items())
    found = hashlib.sha256(digest(table.column_names, list(map(str, table.schema.types)), scales).encode())
    for column in table.columns:
        found.update(memoryview(column.chunk(0).buffers()[1])[: len(column) * column.type.byte_width])
    return found.hexdigest()[:16]


def _copy(source: Path, target: Path) -> None:
    """Gives a part one more name or, from another disk, copies it."""
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        with source.open("rb") as original, atomic(target, private=True, durable=True) as file:
            shutil.copyfileobj(original, file)


def _write_array(file: Any, array: NDArray[Any]) -> None:
    """Writes a .npy file. numpy.save would hide why a write failed, and a full disk must be recognized."""
    array = np.asfortranarray(array)
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.T.data)
