"""Getting each data set once: from the run folder if that holds this very reading, else from its file."""

import hashlib
from pathlib import Path

import pandas as pd

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.limits import refuse_no_features, refuse_too_wide
from threshgrid.tasks.data.prepare import prepare
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.recipe import RECIPE_VERSION
from threshgrid.tasks.planning.identity import identify, identify_extras
from threshgrid.tasks.planning.migration import begun_by_release_1, findings_of, with_sizes
from threshgrid.tasks.screening.screen import screen
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import DataRecord, Manifest
from threshgrid.tasks.study.fetch import DOWNLOADS, fetch
from threshgrid.tasks.study.model import Study


def read_dataset(
    study: Study, name: str, folder: RunFolder, earlier: Manifest | None, frame: pd.DataFrame | None
) -> tuple[DataRecord, Dataset]:
    """A data set and its record. `earlier` is the folder's manifest, upgraded."""
    settings = study.datasets[name]
    if frame is None and settings.path is None:
        settings = settings.model_copy(update={"path": _download(name)})
    file_sha256 = _sha256(settings.path) if frame is None else None
    reading = digest(file_sha256, _sha256(settings.test_path), _how(study, name))
    for old_name, record in earlier.data.items() if earlier and file_sha256 else ():
        # Format 1 hashed its readings otherwise, so all that went into one is compared.
        is_alike = (
            earlier
            and (record.file_sha256, _how(earlier.study, old_name)) == (file_sha256, _how(study, name))
            and not (settings.test_path or earlier.study.datasets[old_name].test_path)
        )
        if (record.reading == reading or is_alike) and folder.has_dataset(record):
            return record, folder.load_dataset(record)

    if begun := earlier and begun_by_release_1(earlier, name, file_sha256):
        dataset = prepare(
            begun.pin(settings), cost_columns=study.cost_columns, frame=frame, before=begun.schema
        )
        findings = findings_of(dataset := with_sizes(dataset), settings)
    else:
        dataset, findings = screen(prepare(settings, cost_columns=study.cost_columns, frame=frame), settings)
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


def _how(study: Study, name: str) -> tuple[object, ...]:
    """All that decides how a data set's files are read. The release is not in it: a folder keeps its copy."""
    unread = {"path", "test_path", "note"}
    return study.datasets[name].model_dump(
        mode="json", exclude=unread, exclude_defaults=True
    ), study.cost_columns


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
