"""Run folders that an earlier release began. They keep their own rows, features and splits."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.columns import sizes_of
from threshgrid.tasks.data.dataset import Aside, Codes, Dataset
from threshgrid.tasks.data.design import identical_rows, join_groups, ordered_values
from threshgrid.tasks.data.reshape import keep_rows, without_features
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.fitting.recipe import DataIdentity
from threshgrid.tasks.planning.design import tested_rows
from threshgrid.tasks.screening.copies import find_copies
from threshgrid.tasks.screening.entities import Repeats, repeating_columns
from threshgrid.tasks.screening.findings import Findings
from threshgrid.tasks.screening.leaks import find_leaks
from threshgrid.tasks.screening.moments import read_moments
from threshgrid.tasks.screening.screen import OF_TIME, advice, choose_split, stated_split
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import DataRecord, Manifest


@dataclass(frozen=True)
class Begun:
    """What an earlier release made of a data set, where later releases decide otherwise."""

    identity: DataIdentity
    schema: Schema | None = None  # None if the data set has left the study since

    def pin(self, settings: DataSettings) -> DataSettings:
        """Settings that choose the same positive class."""
        same_label = settings.label.strip().casefold() in (self.identity.label.casefold(), "first", "last")
        if settings.positive is None and same_label and self.schema:
            return settings.model_copy(update={"positive": self.schema.positive})
        return settings


def begun_by_release_1(earlier: Manifest, name: str, file_sha256: str | None) -> Begun | None:
    """What release 0.1.0 made of the data set, or None if it did not begin it.

    The data set is known by its name or, if it was renamed, by its file.
    """
    same_file = [one for one in earlier.data.values() if file_sha256 and one.file_sha256 == file_sha256]
    if record := earlier.data.get(name) or next(iter(same_file), None):
        return Begun(record.identity, record.columns) if record.recipe_version == 1 else None
    recipes = (arm.recipe for arm in earlier.earlier_arms if arm.dataset == name)
    return next((Begun(recipe.data) for recipe in recipes if recipe.recipe_version == 1), None)


def read_upgraded(folder: RunFolder) -> Manifest:
    """The folder's manifest, with what format 1 did not store found from its copy of the data."""
    manifest = folder.read_manifest()
    if manifest.format_version > 1:
        return manifest
    records, designs, datasets = dict(manifest.data), dict(manifest.designs), {}
    for name, record in manifest.data.items():
        stated = manifest.study.datasets[name]
        # Format 1 wrote false where nothing was stated, and had no way to say that `paper` keeps its design.
        update = {
            "group_identical": stated.group_identical or None,
            "auto_split": manifest.study.name != "paper",
        }
        datasets[name] = settings = stated.model_copy(update=update)
        found: dict[str, object] = {"findings": Findings(split=stated_split(settings))}
        if folder.has_dataset(record):
            dataset = with_sizes(folder.load_dataset(record))
            found = {
                "findings": findings_of(dataset, settings, designs[name].splits.folds),
                "columns": dataset.schema,
            }
            tested = tested_rows(dataset, designs[name].splits)
            designs[name] = designs[name].model_copy(update={"tested": tested})
        records[name] = record.model_copy(update=found)
    study = manifest.study.model_copy(update={"datasets": datasets})
    return manifest.model_copy(update={"study": study, "data": records, "designs": designs})


def with_sizes(dataset: Dataset) -> Dataset:
    """The data set with the sizes of its numbers in its schema, by which `predict` knows another scale."""
    values = {feature.name: values for feature, values in dataset.columns()}
    columns = tuple(
        column.model_copy(update={"sizes": sizes_of(values[column.name])})
        if column.kind == "numeric"
        else column
        for column in dataset.schema.columns
    )
    return replace(dataset, schema=dataset.schema.model_copy(update={"columns": columns}))


def findings_of(dataset: Dataset, settings: DataSettings, folds: int) -> Findings:
    """What screening finds in a data set that keeps its splits, and how a new folder would split it."""
    answered = settings.model_copy(
        update={"label_delay": "0", "copies": "real" if settings.auto_split else None}
    )
    # A stored copy has its ids only among the extras.
    ids = {name: pa.array(dataset.extras[name], pa.string()) for name in dataset.schema.ids}
    aside = {name: Aside(ordered_values(text), is_id=True) for name, text in ids.items()}
    resplit, newer = choose_split(replace(dataset, aside=aside | dataset.aside), answered, folds)
    # One customer's rows can look like a leak until they are known to be one customer's.
    cleared = {column.name for column in resplit.schema.columns} - {one.column for one in find_leaks(resplit)}
    return Findings(
        split=stated_split(settings),
        newer_split=newer if newer.is_inferred else None,
        leaks=tuple(leak for leak in find_leaks(dataset) if leak.column not in cleared),
        advice=advice(dataset),
    )


def split_as_release_2(dataset: Dataset, record: DataRecord, settings: DataSettings) -> Dataset:
    """A data set that was read with the record's columns, with the choice of release 0.2.0 applied again."""
    choice, groupings = record.findings.split, list[Codes]()
    if choice.copies or choice.oversampled:
        found = find_copies(replace(dataset, aside={}, groups=None), settings)  # ids did not count
        dataset, groupings = found.left_out_of(dataset), [found.twins[~found.surplus]] * bool(choice.copies)
    repeating = {one.columns[0]: one for one in repeating_columns(dataset, ()) if len(one.columns) == 1}
    for entity in (one for one in choice.entities if one.evidence != "stated"):
        if codes := [repeating[name].all_codes for name in entity.columns if name in repeating]:
            joint = np.where(np.min(codes, axis=0) < 0, np.nan, identical_rows(np.array(codes, np.float64)))
            groupings.append(Repeats.of("", joint, is_quantity=False).groups)
    if choice.clock:
        found_times = (one.times for one in read_moments(dataset) if one.column == choice.clock.column)
        dataset = replace(dataset, times=next(found_times, None) if dataset.times is None else dataset.times)
    if choice.clock and dataset.times is not None and 0 < choice.clock.unlabelled < len(dataset.times):
        is_older = dataset.times < np.sort(dataset.times)[-choice.clock.unlabelled]
        dataset, groupings = keep_rows(dataset, is_older), [groups[is_older] for groups in groupings]
    if groupings:
        groupings += [] if dataset.groups is None else [dataset.groups]
        dataset = replace(dataset, groups=join_groups(*groupings))
    unused = {one.name for one in dataset.schema.features} - set(record.identity.features)
    return without_features(dataset, unused, OF_TIME)
