"""A prepared data set on disk. Workers map its arrays, so a node holds one copy however many it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import ARRAYS, Dataset
from threshgrid.tasks.digest import digest
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.manifest import DataRecord


def files_of(folder: Path, record: DataRecord) -> dict[str, Path]:
    """Files are named after their content, so changed data can never overwrite or pass for the old."""
    content = record.identity.content
    arrays = {name: folder / f"{name}-{content[name]}.npy" for name in ARRAYS if name in content}
    extras = {"extras": folder / f"extras-{digest(record.extras)}.parquet"} if record.extras else {}
    return arrays | extras


def save_dataset(folder: Path, record: DataRecord, dataset: Dataset, sources: Sequence[Path]) -> None:
    for name, path in files_of(folder, record).items():
        if _is_readable(path):
            continue
        with atomic(path, sources, durable=True) as file:
            if name == "extras":
                dataset.extras.to_parquet(file, index=False)
            else:
                _write_array(file, getattr(dataset, name))


def has_dataset(folder: Path, record: DataRecord) -> bool:
    return all(map(_is_readable, files_of(folder, record).values()))


def load_dataset(folder: Path, record: DataRecord, extras: list[str] | None = None) -> Dataset:
    """`extras` names the extra columns to load; None loads all."""
    files = files_of(folder, record)
    table = pq.read_table(files.pop("extras"), columns=extras) if record.extras else pa.table({})
    arrays: dict[str, Any] = {name: np.asarray(np.load(path, mmap_mode="r")) for name, path in files.items()}
    return Dataset(schema=record.columns, extras=table.to_pandas(), **arrays)


def _write_array(file: Any, array: NDArray[Any]) -> None:
    """numpy.save would do, but it hides why a write failed, and a full disk must be recognized."""
    array = np.asfortranarray(array)
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.T.data)


def _is_readable(path: Path) -> bool:
    try:
        pq.read_metadata(path) if path.suffix == ".parquet" else np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True
