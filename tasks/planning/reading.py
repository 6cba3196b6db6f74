"""Getting each data set once: from the run folder if that holds this very reading, else from its file."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from threshgrid.tasks.data import limits
from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.formats.paths import fingerprint, refuse_pipe
from threshgrid.tasks.data.limits import refuse_no_features
from threshgrid.tasks.data.prepare import load_table, prepare
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.table import fold_name
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.recipe import RECIPE_VERSION, Conventions, DataIdentity
from threshgrid.tasks.intake.pieces import FileOrigin, MemoryOrigin, OpenWorkers, Origin
from threshgrid.tasks.intake.steps import Intake, Taken
from threshgrid.tasks.planning.lineup import OVER_ALL
from threshgrid.tasks.screening.clocks import with_daily_keys
from threshgrid.tasks.screening.screen import screen
from threshgrid.tasks.store.arrays import identify, identify_extras
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import DataRecord, Manifest
from threshgrid.tasks.store.upgrade import CONVENTIONS, read_as_begun
from threshgrid.tasks.study.load import DOWNLOADS, SAMPLES, fetch
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.words import size


def read_dataset(
    study: Study,
    name: str,
    folder: RunFolder,
    earlier: Manifest | None,
    frame: object,
    *,
    own_data: bool = False,
    workers: OpenWorkers | None = None,
) -> tuple[DataRecord, Dataset]:
    """A data set and its record. `earlier` is the folder's manifest.

    With `own_data`, the folder's copy serves whatever has become of the file, unless a setting changed. A
    large table is taken in by the `workers`. Without them, its record is an estimate.
    """
    if name == OVER_ALL and len(study.datasets) > 1:
        raise InputError(
            f"In the tables, {OVER_ALL} stands for all data sets together. Rename the data set that has this "
            "name."
        )
    if (
        own_data
        and earlier
        and _is_read_alike(study, name, earlier, name)
        and folder.has_dataset(earlier.data[name])
    ):
        record, dataset = earlier.data[name], folder.load_dataset(earlier.data[name])
    else:
        record, dataset = _from_source(study, name, folder, earlier, frame, workers)
    _refuse_unknown(name, record.columns, study.datasets[name].known)
    return record, dataset


def copies_of_lost_files(study: Study, source: RunFolder) -> dict[str, tuple[DataRecord, Dataset]]:
    """Another run folder's copies of the data sets that have no file now, if the study reads them alike."""
    earlier = source.read_manifest()
    return {
        name: (earlier.data[name], source.load_dataset(earlier.data[name]))
        for name, settings in study.datasets.items()
        if not (settings.path and settings.path.exists())
        and _is_read_alike(study, name, earlier, name)
        and source.has_dataset(earlier.data[name])
    }


def outdated_copies(manifest: Manifest) -> Iterator[str]:
    """A notice for each data set whose files are not, or may not be, those that its copy was made from."""
    for name, record in manifest.data.items():
        settings = manifest.study.datasets[name]
        if not (settings.path and record.file_sha256):
            continue
        uses = f"The run uses its own copy of {name}"
        remedy = "To use the file as it is now, repeat the command with a new --out."
        try:
            if fingerprint(settings.path) != record.file_sha256:
                yield f"{uses}, although {settings.path} has changed since it was read. {remedy}"
            # Only the reading covers a test file, and another release may have hashed that otherwise.
            elif settings.test_path and _reading(manifest.study, name, record.file_sha256) != record.reading:
                yield f"{uses}, although {settings.test_path} may have changed since it was read. {remedy}"
        except InputError:
            yield f"{uses}, as the original can no longer be read."


def describe_faults(faults: Mapping[str, str], datasets: int) -> str:
    """The message for data sets that cannot be used, in a study of that many."""
    if datasets == 1:
        return "".join(faults.values())
    lines = (
        f"  {name}: {line.removeprefix(f'{name}: ')}"
        for name, fault in faults.items()
        for line in fault.splitlines()
    )
    return "\n".join([f"{len(faults):,} of {datasets:,} data sets cannot be used.", *lines])


def _from_source(
    study: Study,
    name: str,
    folder: RunFolder,
    earlier: Manifest | None,
    frame: object,
    workers: OpenWorkers | None,
) -> tuple[DataRecord, Dataset]:
    settings = study.datasets[name]
    if frame is None and settings.path is None:
        settings = settings.model_copy(update={"path": _built_in(name)})
    path = settings.path if frame is None else None
    if path:
        refuse_pipe(path)
    # Hashing a large table takes a while, so unless it is needed now, a worker does it during intake.
    file_sha256 = fingerprint(path) if path and earlier else None
    if earlier and file_sha256:
        reading = _reading(study, name, file_sha256)
        for old_name, record in earlier.data.items():
            # A release may hash its readings otherwise, so what went into them is compared too.
            is_alike = record.file_sha256 == file_sha256 and _is_read_alike(study, name, earlier, old_name)
            is_same = record.reading == reading or (is_alike and not settings.test_path)
            if is_same and folder.has_dataset(record):
                return record, folder.load_dataset(record)

    folds, before = settings.folds or study.folds, earlier.data.get(name) if earlier else None
    # Copies can be left out only with all rows at hand. An older release may have begun on all of them, too.
    was_whole = before and not before.is_large and before.rows > limits.LARGE_ROWS
    stays_whole = was_whole or settings.copies == "drop"
    origin: Origin | None = FileOrigin.of(settings) if path and path.exists() and not stays_whole else None
    if origin is None:
        file_sha256 = file_sha256 or (fingerprint(path) if path else None)
        if len(source := load_table(settings, frame)) > limits.LARGE_ROWS and not stays_whole:
            origin = MemoryOrigin(settings, source)
    begun = None
    if origin:
        intake = Intake(origin, folds, study.cost_columns, study.daily_keys, is_frame=frame is not None)
        taken = _taken_in(name, intake, folder, workers)
        file_sha256 = file_sha256 or taken.file_sha256
    else:
        read = partial(prepare, cost_columns=study.cost_columns, frame=frame)
        if begun := earlier and read_as_begun(earlier, name, read, settings, file_sha256, folds):
            dataset, findings = begun.dataset, begun.findings
        else:
            dataset, findings = screen(read(settings, source=source), settings, folds)
        del source
        dataset = with_daily_keys(dataset, study.daily_keys, settings)
        taken = Taken(dataset, findings, len(dataset.labels), int(dataset.labels.sum()))
    if settings.delay.amount and not (begun or taken.findings.split.clock) and len(study.datasets) == 1:
        raise InputError("`label_delay` needs to know when each row happened. Name that column with --time.")

    taken = taken._replace(
        dataset=(dataset := replace(taken.dataset, source=None, aside={}, draws={}, time=None))
    )
    pa.default_memory_pool().release_unused()  # the caller lives as long as the study
    identity = identify(dataset, taken.parts)
    version = begun.recipe_version if begun else _recipe_version(earlier, identity)
    refuse_no_features(path.name if path else "The DataFrame", dataset.schema)
    record = DataRecord(
        reading=_reading(study, name, file_sha256),
        file_sha256=file_sha256,
        identity=identity,
        extras=identify_extras(dataset),
        columns=dataset.schema,
        rows=taken.rows,
        positives=taken.positives,
        recipe_version=version,
        conventions=CONVENTIONS.get(version, Conventions()),
        findings=taken.findings,
        is_large=origin is not None,
        parts=taken.parts,
    )
    is_same_file = before and before.file_sha256 == file_sha256 and folder.has_dataset(before)
    if before and is_same_file and record.is_large and not record.parts and _is_split_alike(before, record):
        # An estimate cannot tell that the same rows would come out, so that the folder's units serve.
        return before.model_copy(update={"extras": record.extras}), folder.load_dataset(before)
    return record, dataset


def _is_split_alike(*records: DataRecord) -> bool:
    def how(record: DataRecord) -> object:
        split = record.findings.split
        return record.identity.features, split.clock and split.clock.column, split.entities, split.fixed

    return len(set(map(how, records))) == 1


def _taken_in(name: str, intake: Intake, folder: RunFolder, workers: OpenWorkers | None) -> Taken:
    intake.refuse_unknown_columns()
    needed = intake.scratch_bytes() - folder.intake_bytes()
    if needed > (free := folder.free_bytes()):
        raise InputError(
            f"Taking {intake.origin.head.source} in needs about {size(needed)} of disk for a while, but "
            f"{folder.path} has only {size(free)} free. Free some space, or choose another --out."
        )
    if workers is None:
        return intake.estimate()
    with workers() as run:
        scratch = folder.intake_folder(digest(name, intake.origin.key))
        try:
            return intake.run(scratch, run)
        except InputError as error:
            fault = error
    shutil.rmtree(scratch, ignore_errors=True)  # only now, as no worker writes there any more
    raise fault


def _recipe_version(earlier: Manifest | None, identity: DataIdentity) -> int:
    """The version under which the folder began on this very data, or else today's."""
    recipes = (arm.recipe for arm in (*earlier.arms, *earlier.earlier_arms)) if earlier else ()
    return next((recipe.recipe_version for recipe in recipes if recipe.data == identity), RECIPE_VERSION)


def _reading(study: Study, name: str, file_sha256: str | None) -> str:
    test_path = study.datasets[name].test_path
    return digest(file_sha256, test_path and fingerprint(test_path), _how(study, name))


def _how(study: Study, name: str) -> tuple[object, ...]:
    """All that decides how a data set's files are read. The release is not in it: a folder keeps its copy."""
    settings = study.datasets[name]
    return settings.on_reading(), bool(settings.test_path), [*study.cost_columns, *study.daily_keys]


def _is_read_alike(study: Study, name: str, earlier: Manifest, old_name: str) -> bool:
    return old_name in earlier.data and _how(study, name) == _how(earlier.study, old_name)


def _refuse_unknown(name: str, schema: Schema, known: Sequence[str]) -> None:
    columns = [*(column.name for column in schema.columns), *(column for column, _ in schema.left_out)]
    for given in known:
        if fold_name(given) not in map(fold_name, columns):
            raise InputError(f"{name} has no column {given!r} (named in `known`). {suggest(given, columns)}")


def _built_in(name: str) -> Path:
    if name in SAMPLES:
        return SAMPLES[name]
    if name not in DOWNLOADS:
        raise InputError(
            f"The data set {name!r} has no file. Set its path in the study, or give it with --data."
        )
    return fetch(DOWNLOADS[name])
