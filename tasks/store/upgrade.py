"""What releases 0.1.0 and 0.2.0 stored, in today's terms. No other module knows formats 1 and 2.

Their folders keep their own rows, features, splits and defaults, and their models decide as they did.
"""

import io
import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import cloudpickle
import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.columns import sizes_of
from threshgrid.tasks.data.dataset import Aside, Codes, Dataset
from threshgrid.tasks.data.design import identical_rows, join_groups, ordered_values
from threshgrid.tasks.data.reshape import keep_rows, without_features
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.fitting.recipe import Conventions
from threshgrid.tasks.fitting.splits import tested_rows
from threshgrid.tasks.screening.clocks import read_moments
from threshgrid.tasks.screening.entities import Repeats, find_copies, repeating_columns
from threshgrid.tasks.screening.findings import Findings
from threshgrid.tasks.screening.leaks import find_leaks
from threshgrid.tasks.screening.screen import OF_TIME, advice, choose_split, stated_split
from threshgrid.tasks.store.arrays import DataFolder, identify
from threshgrid.tasks.store.manifest import FORMAT_VERSION, DataRecord, Manifest
from threshgrid.tasks.study.model import Study

INNER_FOLDS = 3
CLASSIFIERS_1 = ("logistic_regression", "random_forest", "extra_trees", "xgboost", "catboost", "best_column")
QUICK_2 = ("logistic_loose", "xgboost_shallow", "xgboost_deep", "best_column")
CLASSIFIERS_2 = (*QUICK_2[:-1], "catboost_small", "extra_trees_smooth", "best_column")
CONVENTIONS = {
    1: Conventions(**dict.fromkeys(Conventions.model_fields, False)),
    2: Conventions(
        clips_outliers=False,
        has_forms=False,
        staggers_groups=False,
        places_thresholds=False,
        lists_dropped=False,
    ),
}
MODULES_1 = ("tasks", "threshold")  # they have since moved into `threshgrid`
BESIDE = ("report_by", "prevalence", "standardize")  # settings that change neither rows nor splits


# Run folders


@lru_cache(maxsize=2)  # a command opens it several times, and format 1 takes screening
def upgraded_manifest(stored: bytes, folder: Path) -> Manifest:
    """The manifest of an older run.json, which lies in that folder."""
    content = json.loads(stored)
    arms = [*content["arms"], *content["earlier_arms"]]
    for holder in (*content["data"].values(), *(arm["recipe"] for arm in arms)):
        holder.pop("advice", None)
        holder["conventions"] = CONVENTIONS[holder.setdefault("recipe_version", 1)]
    for design in content["designs"].values():
        design.pop("heat", None)
    for arm in (arm for arm in arms if arm.get("stage") == "failed"):
        arm["stage"] = "dropped"
    manifest = Manifest.model_validate(content | {"format_version": FORMAT_VERSION})
    return _with_findings(manifest, DataFolder(folder)) if content["format_version"] == 1 else manifest


def with_folders_defaults(study: Study, earlier: Manifest | None) -> Study:
    """The study with the defaults of the release that began its folder, where it states nothing."""
    versions = {record.recipe_version for record in earlier.data.values()} if earlier else set()
    if not (earlier and versions & CONVENTIONS.keys()):
        return study
    stated, is_first = study.model_fields_set - {"inner_folds"}, 1 in versions
    names = CLASSIFIERS_1 if is_first else QUICK_2 if study.effort == "quick" else CLASSIFIERS_2
    defaults: dict[str, Any] = {
        "inner_folds": study.inner_folds or INNER_FOLDS,
        "classifiers": Study.tables_of(names),
    }
    if is_first or study.effort == earlier.study.effort or not study.effort:
        defaults["iterations"] = study.iterations if is_first else earlier.asked_study.iterations
    if not (is_first or stated & {"classifiers", "samplers", "ratios"} or len(study.datasets) > 1):
        defaults["effort"] = "normal"
    return study.model_copy(update={key: value for key, value in defaults.items() if key not in stated})


class Reread(NamedTuple):
    dataset: Dataset
    findings: Findings
    recipe_version: int


def read_as_begun(
    earlier: Manifest,
    name: str,
    read: Callable[..., Dataset],
    settings: DataSettings,
    file_sha256: str | None,
    folds: int,
) -> Reread | None:
    """The data set as an older release read and split it in this folder, or None if none did."""
    # A data set of 0.1.0 is known by its name, by its file if it was renamed, or by the arms that it left.
    same_file = (one for one in earlier.data.values() if file_sha256 and one.file_sha256 == file_sha256)
    known = earlier.data.get(name) or next(same_file, None)
    left = (arm.recipe.recipe_version for arm in earlier.earlier_arms if arm.dataset == name)
    if known.recipe_version == 1 if known else 1 in left:
        dataset = _with_sizes(_read_like(known, read, settings) if known else read(settings))
        return Reread(dataset, _findings_of(dataset, settings, folds), 1)
    for old_name, record in earlier.data.items():
        own, old = (one.on_reading(*BESIDE) for one in (settings, earlier.study.datasets[old_name]))
        is_same = old_name == name or (file_sha256 and record.file_sha256 == file_sha256)
        if record.recipe_version == 2 and is_same and own == old:
            dataset = _split_as_release_2(_read_like(record, read, settings), record, settings)
            if identify(dataset) == record.identity:
                schema = dataset.schema if record.columns.is_outline else record.columns
                return Reread(replace(dataset, schema=schema), record.findings, 2)
    return None


def _read_like(record: DataRecord, read: Callable[..., Dataset], settings: DataSettings) -> Dataset:
    """The data set with the record's columns and positive class, where later releases decide otherwise."""
    same_label = settings.label.strip().casefold() in (record.identity.label.casefold(), "first", "last")
    if settings.positive is None and same_label:
        settings = settings.model_copy(update={"positive": record.columns.positive})
    return read(settings, before=record.columns)


def _with_findings(manifest: Manifest, folder: DataFolder) -> Manifest:
    """The manifest with what format 1 did not store, found from the folder's copy of the data."""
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
            dataset = _with_sizes(folder.load_dataset(record))
            found = {
                "findings": _findings_of(dataset, settings, designs[name].splits.folds),
                "columns": dataset.schema,
            }
            tested = tested_rows(dataset, designs[name].splits)
            designs[name] = designs[name].model_copy(update={"tested": tested})
        records[name] = record.model_copy(update=found)
    study = manifest.study.model_copy(update={"datasets": datasets})
    return manifest.model_copy(update={"study": study, "data": records, "designs": designs})


def _with_sizes(dataset: Dataset) -> Dataset:
    """The data set with the sizes of its numbers in its schema, by which `predict` knows another scale."""
    values = {feature.name: values for feature, values in dataset.columns()}
    columns = tuple(
        column.model_copy(update={"sizes": sizes_of(values[column.name])})
        if column.kind == "numeric"
        else column
        for column in dataset.schema.columns
    )
    return replace(dataset, schema=dataset.schema.model_copy(update={"columns": columns}))


def _findings_of(dataset: Dataset, settings: DataSettings, folds: int) -> Findings:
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


def _split_as_release_2(dataset: Dataset, record: DataRecord, settings: DataSettings) -> Dataset:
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


# Saved models


def upgraded_estimator(content: bytes, model_format: str, format_version: int) -> bytes:
    """An older model's estimator file, with our classes under today's names. A pickle is loaded for that."""
    if format_version > 1 or model_format not in ("skops", "pickle"):
        return content
    if model_format == "skops":
        return _skops_of_today(content)
    return bytes(cloudpickle.dumps(_Unpickler(io.BytesIO(content)).load()))


def _module_of_today(module: str) -> str:
    return f"threshgrid.{module}" if module.partition(".")[0] in MODULES_1 else module


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_module_of_today(module), name)


def _skops_of_today(content: bytes) -> bytes:
    def moved(node: dict[str, Any]) -> dict[str, Any]:
        module = node.get("__module__")
        return node | {"__module__": _module_of_today(module)} if isinstance(module, str) else node

    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as old, ZipFile(buffer, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(part, object_hook=moved)) if name == "schema.json" else part
            )
    return buffer.getvalue()
