"""Getting each data set once: from the run folder if that holds this very reading, else from its file."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.limits import refuse_no_features, refuse_too_wide
from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.recipe import RECIPE_VERSION
from threshgrid.tasks.planning.identity import identify, identify_extras
from threshgrid.tasks.planning.migration import begun_by_release_1
from threshgrid.tasks.screening.screen import screen
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import DataRecord, Manifest
from threshgrid.tasks.study.fetch import DOWNLOADS, fetch
from threshgrid.tasks.study.model import Study


def read_dataset(
    study: Study, name: str, folder: RunFolder, earlier: Manifest | None, frame: pd.DataFrame | None
) -> tuple[DataRecord, Dataset]:
    settings = study.datasets[name]
    if frame is None and settings.path is None:
        settings = settings.model_copy(update={"path": _download(name)})
    file_sha256 = _sha256(settings.path) if frame is None else None
    how = settings.model_dump(mode="json", exclude={"path", "test_path", "note"})
    reading = digest(file_sha256, _sha256(settings.test_path), how, study.cost_columns, version("threshgrid"))
    for record in earlier.data.values() if earlier and file_sha256 else ():
        if record.reading == reading and folder.has_dataset(record):
            return record, folder.load_dataset(record)

    begun = earlier and begun_by_release_1(earlier, name, file_sha256)
    dataset = prepare(
        begun.pin(settings) if begun else settings, cost_columns=study.cost_columns, frame=frame
    )
    if begun:
        dataset, findings = begun.screen(dataset, settings)
    else:
        dataset, findings = screen(dataset, settings)
    source = settings.path.name if frame is None and settings.path else "The DataFrame"
    refuse_no_features(source, dataset.schema)
    refuse_too_wide(source, dataset)
    record = DataRecord(
        reading=reading,
        file_sha256=file_sha256,
        identity=identify(dataset),
        extras=identify_extras(dataset),
        columns=dataset.schema,
        rows=len(dataset.labels),
        positives=int(dataset.labels.sum()),
        recipe_version=1 if begun else RECIPE_VERSION,
        findings=findings,
    )
    return record, dataset


def _download(name: str) -> Path:
    if name not in DOWNLOADS:
        raise InputError(
            f"The data set {name!r} has no file. Set its path in the study, or pass --data FILE."
        )
    return fetch(DOWNLOADS[name])


def _sha256(path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the data file's path.") from None
