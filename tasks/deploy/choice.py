"""Which arm and question a command means: what the user named, and the best for the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

import threshold
from tasks.analysis.wording import no_threshold_remedy
from tasks.errors import InputError, suggest
from tasks.store.folder import RunFolder
from tasks.store.manifest import Manifest
from tasks.study.model import MOST_TRUSTED_FIRST
from tasks.study.ratio import parse_ratio
from tasks.tables.gather import ARM
from tasks.tables.reduction import Tables
from tasks.tables.selection import Selection, select


@dataclass(frozen=True)
class Wishes:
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


def choose(folder: RunFolder, wishes: Wishes) -> Choice:
    tables = Tables.so_far(folder)
    manifest, results = tables.manifest, tables.results
    study = manifest.study
    if wishes.dataset is None and len(study.datasets) > 1:
        raise InputError(f"Name a data set with --dataset. {suggest('', study.datasets)}")
    technique = threshold.parse(wishes.technique).name if wishes.technique else study.techniques[0]
    if technique not in study.techniques:
        raise InputError(
            f"This run has no technique `{technique}`. {suggest(technique, study.techniques)} To add it, "
            "run the study again with --technique."
        )

    if results.empty:
        raise InputError(f"{folder.path} has no finished unit yet. See threshgrid status.")
    ratio = wishes.ratio and parse_ratio(wishes.ratio)
    for column, wanted in zip(ARM, (wishes.dataset, wishes.classifier, wishes.sampler, ratio), strict=True):
        results = _narrow(results, column, wanted)
    results = _narrow(results, "technique", technique)
    results = _narrow(results, "tune_on", wishes.tune_on or _most_trusted(results["tune_on"]))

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
