"""Which arm and question a command means: what the user named, and the best for the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

import threshold
from tasks.errors import InputError, suggest
from tasks.store.folder import RunFolder
from tasks.store.manifest import Arm, Manifest, Question
from tasks.study.model import MOST_TRUSTED_FIRST
from tasks.study.ratio import parse_ratio
from tasks.tables.best import best_arm
from tasks.tables.gather import ARM, gather_results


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
    arm: Arm
    question: Question
    folds: pd.DataFrame  # its rows of the results
    rivals: int  # how many arms it was the best of

    def describe(self) -> str:
        best = f", the best of {self.rivals} arms" if self.rivals > 1 else ""
        planned = len(self.manifest.units(self.arm))
        partial = f" (only {len(self.folds)} of its {planned} folds finished)" * (len(self.folds) < planned)
        return (
            f"{self.arm.title} on {self.arm.dataset}{best}, "
            f"with `{self.question.technique}` tuned on {self.question.tune_on}{partial}"
        )


def choose(folder: RunFolder, wishes: Wishes) -> Choice:
    manifest = folder.read_manifest()
    study = manifest.study
    if wishes.dataset is None and len(study.datasets) > 1:
        raise InputError(f"Name a data set with --dataset. {suggest('', study.datasets)}")
    technique = threshold.parse(wishes.technique).name if wishes.technique else study.techniques[0]
    if technique not in study.techniques:
        raise InputError(
            f"This run has no technique `{technique}`. {suggest(technique, study.techniques)} To add it, "
            "run the study again with --technique."
        )

    results = gather_results(folder, manifest)
    if results.empty:
        raise InputError(f"{folder.path} has no finished unit yet. See threshgrid status.")
    ratio = wishes.ratio and parse_ratio(wishes.ratio)
    for column, wanted in zip(ARM, (wishes.dataset, wishes.classifier, wishes.sampler, ratio), strict=True):
        results = _narrow(results, column, wanted)
    results = _narrow(results, "technique", technique)
    results = _narrow(results, "tune_on", wishes.tune_on or _most_trusted(results["tune_on"]))

    dataset, tune_on = results["dataset"].iloc[0], results["tune_on"].iloc[0]
    arm = best_arm(manifest, results, dataset, tune_on, technique)
    if arm is None:
        raise InputError(f"No fold found a threshold for `{technique}`. Loosen it, or choose another.")
    (question,) = (q for q in manifest.questions(arm) if (q.tune_on, q.technique) == (tune_on, technique))
    folds = results[(results[ARM] == list(arm.coordinates)).all(axis=1)]
    return Choice(manifest, arm, question, folds, rivals=len(results[ARM].drop_duplicates()))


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
