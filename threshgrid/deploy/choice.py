"""Which arm and question a command means: what the user named, and the best for the rest."""

from typing import TypedDict

import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.answer import Answer
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.study.classifiers import parse_ratio
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM
from threshgrid.tasks.tables.selection import select


class ArmNames(TypedDict, total=False):
    """What a user may name of an arm and its question."""

    dataset: str | None
    classifier: str | None
    sampler: str | None
    ratio: str | None
    technique: str | None
    tune_on: str | None


def choose(tables: Tables, names: ArmNames) -> Answer:
    """The answer for the best arm of those that match the names."""
    for key in names.keys() - ArmNames.__optional_keys__:
        raise InputError(f"There is no setting {key!r}. {suggest(key, ArmNames.__annotations__)}")
    manifest, results = tables.manifest, tables.results
    study = manifest.study
    if names.get("dataset") is None and len(study.datasets) > 1:
        raise InputError(
            f"This run has several data sets. Name one with --dataset. {suggest('', study.datasets)}"
        )
    technique = threshold.parse(names.get("technique") or study.techniques[0]).name
    if technique not in study.techniques:
        raise InputError(
            f"This run has no technique `{technique}`. {suggest(technique, study.techniques)} To add it, "
            "run the study again with --technique."
        )

    ratio = (given := names.get("ratio")) and parse_ratio(given)
    coordinates = names.get("dataset"), names.get("classifier"), names.get("sampler"), ratio
    if results.empty:
        raise InputError(
            f"{tables.folder.path} has no results yet. `threshgrid status` shows how far it has come."
        )
    for column, wanted in zip(ARM, coordinates, strict=True):
        results = narrow(results, column, wanted)
    results = narrow(results, "technique", technique)
    results = narrow(results, "tune_on", names.get("tune_on") or most_trusted(results["tune_on"]))

    dataset, tune_on = results["dataset"].iloc[0], results["tune_on"].iloc[0]
    named = set(results[ARM].itertuples(index=False, name=None))
    selection = select(
        tables, dataset, tune_on, technique, [a for a in manifest.arms if a.coordinates in named]
    )
    if selection is None:
        raise InputError(f"No fold found a threshold for `{technique}`. {no_threshold_remedy(technique)}")
    return Answer(tables, dataset, tune_on, technique, selection.arm)


def narrow(results: pd.DataFrame, column: str, wanted: str | None) -> pd.DataFrame:
    """The results that have the wanted name, if one is given. There must be some."""
    if wanted is None:
        return results
    if (matching := results[results[column] == wanted]).empty:
        raise InputError(
            f"No finished result has {column} {wanted!r} with these options. "
            f"{suggest(wanted, results[column].unique())}"
        )
    return matching
