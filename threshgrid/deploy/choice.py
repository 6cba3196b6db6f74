"""Which arm and question a command means: what the user named, and the best for the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST
from threshgrid.tasks.study.ratio import parse_ratio
from threshgrid.tasks.tables.gather import ARM
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.selection import Selection, select


@dataclass(frozen=True)
class ArmFilter:
    dataset: str | None = None
    classifier: str | None = None
    sampler: str | None = None
    ratio: str | None = None
    technique: str | None = None
    tune_on: str | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    manifest: Manifest
    selection: Selection

    def describe(self) -> str:
        chosen = self.selection
        best = f", the best of {chosen.best_of} arms" if chosen.best_of > 1 else ""
        finished, planned = len(chosen.folds), len(self.manifest.units(chosen.arm))
        partial = f" (only {finished} of its {planned} folds finished)" * (finished < planned)
        return (
            f"{chosen.arm.title} on {chosen.arm.dataset}{best}, "
            f"with `{chosen.technique}` tuned on {chosen.tune_on}{partial}"
        )


def choose(folder: RunFolder, wanted_arm: ArmFilter) -> Choice:
    tables = Tables.so_far(folder)
    manifest, results = tables.manifest, tables.results
    study = manifest.study
    if wanted_arm.dataset is None and len(study.datasets) > 1:
        raise InputError(f"Name a data set with --dataset. {suggest('', study.datasets)}")
    technique = threshold.parse(wanted_arm.technique).name if wanted_arm.technique else study.techniques[0]
    if technique not in study.techniques:
        raise InputError(
            f"This run has no technique `{technique}`. {suggest(technique, study.techniques)} To add it, "
            "run the study again with --technique."
        )

    if results.empty:
        raise InputError(f"{folder.path} has no finished unit yet. See threshgrid status.")
    ratio = wanted_arm.ratio and parse_ratio(wanted_arm.ratio)
    for column, wanted in zip(
        ARM, (wanted_arm.dataset, wanted_arm.classifier, wanted_arm.sampler, ratio), strict=True
    ):
        results = _narrow(results, column, wanted)
    results = _narrow(results, "technique", technique)
    results = _narrow(results, "tune_on", wanted_arm.tune_on or _most_trusted(results["tune_on"]))

    dataset, tune_on = results["dataset"].iloc[0], results["tune_on"].iloc[0]
    named = set(results[ARM].itertuples(index=False, name=None))
    selection = select(
        tables, dataset, tune_on, technique, [a for a in manifest.arms if a.coordinates in named]
    )
    if selection is None:
        raise InputError(f"No fold found a threshold for `{technique}`. {no_threshold_remedy(technique)}")
    return Choice(manifest, selection)


def _narrow(results: pd.DataFrame, column: str, wanted: str | None) -> pd.DataFrame:
    if wanted is None:
        return results
    if (matching := results[results[column] == wanted]).empty:
        raise InputError(
            f"No finished result has {column} {wanted!r} with these options. "
            f"{suggest(wanted, results[column].unique())}"
        )
    return matching


def _most_trusted(sources: Iterable[str]) -> str:
    return min(set(sources), key=MOST_TRUSTED_FIRST.index)
