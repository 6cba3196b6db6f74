"""The arm to use for one question, and the steps that lead from the units to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

import pandas as pd
import pyarrow as pa

from threshgrid import threshold
from threshgrid.tasks.judge.answers import saved_rule
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import TuneOn, most_trusted
from threshgrid.tasks.tables.promise import Promise, promise_of
from threshgrid.tasks.tables.reduction import MEAN_TABLES, Reduced, Tables
from threshgrid.tasks.tables.results import ARM, CONTEST, gather_results, gather_units, rows_where
from threshgrid.tasks.tables.standings import HANDICAPS
from threshgrid.threshold.techniques import Default, Fixed


@dataclass(frozen=True, eq=False)
class Selection:
    """The arm that was picked for one question, with its results and its promise."""

    arm: Arm
    tune_on: TuneOn
    technique: str
    folds: pd.DataFrame  # its rows of the results
    best_of: int  # arms: itself, and all that rank below it
    promise: Promise
    threshold: float | None  # that `fit` saves; None if only `fit` can find it


def select(
    tables: Tables, dataset: str, tune_on: str, technique: str, among: Collection[Arm] | None = None
) -> Selection | None:
    """The best arm, of `among` if that is given. None if none of them has a threshold.

    An arm counts as picked from all that rank below it, so naming it does not change its promise.
    """
    ranked = rows_where(tables.ranked, dataset=dataset, tune_on=tune_on, technique=technique)
    ranked = ranked[ranked["folds"] > 0]
    arms = {arm.coordinates: arm for arm in (tables.manifest.arms if among is None else among)}
    names = ranked[ARM].itertuples(index=False, name=None)
    place, arm = next(((place, arms[name]) for place, name in enumerate(names) if name in arms), (0, None))
    if arm is None:
        return None

    key = arm.coordinates, tune_on, technique
    if key not in tables.selections:
        tables.selections[key] = _selection(tables, arm, cast(TuneOn, tune_on), technique, ranked[:place])
    return tables.selections[key]


def _selection(tables: Tables, arm: Arm, tune_on: TuneOn, technique: str, ahead: pd.DataFrame) -> Selection:
    question = arm.dataset, tune_on, technique
    # A race's arms are all compared on its first round, since its later folds test only the lucky.
    folds, shared = rows_where(tables.contest(*question), **arm.coordinates._asdict()), tables.first_round
    rivals = rows_where(shared.ranked, **dict(zip(CONTEST, question, strict=True))).query("folds > 0")
    rivals = rivals[~rivals.set_index(ARM).index.isin(ahead.set_index(ARM).index)]
    equals = rivals.merge(rows_where(rivals, **arm.coordinates._asdict())[HANDICAPS])
    contenders = (shared.contest(*question).merge(equals[ARM]) if len(equals) else folds).dropna(
        subset="threshold"
    )
    promise = promise_of(tables.manifest, rows_where(contenders, **arm.coordinates._asdict()), contenders)
    saved = _saved_threshold(tables, arm, tune_on, technique, folds)
    return Selection(arm, tune_on, technique, folds, max(len(rivals), 1), promise, saved)


def _saved_threshold(
    tables: Tables, arm: Arm, tune_on: TuneOn, technique: str, folds: pd.DataFrame
) -> float | None:
    if isinstance(threshold.parse(technique), Fixed | Default):
        return float(folds["threshold"].min())
    return rule.threshold if (rule := saved_rule(tables.scores, arm, tune_on, technique)) else None


def gather(folder: RunFolder, judged: Sequence[pa.Table] | None = None) -> RunFolder:
    """Writes results.parquet and units.parquet. Unless the judge's answers are given, it finds them."""
    folder.refuse_damaged_data()
    manifest = folder.read_manifest()
    # Both come first, so that a damaged pack leaves the earlier outputs as they were.
    results, units = gather_results(folder, manifest, judged), gather_units(folder, manifest)
    folder.stamp_path.unlink(missing_ok=True)
    for path, table in ((folder.results_path, results), (folder.units_path, units)):
        with atomic(path) as file:
            table.to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> Reduced:
    """Writes the mean tables, and finds each data set's winner with its threshold and its promise."""
    tables = Tables.read(folder)
    tables.write()
    study = tables.manifest.study
    for name in tables.manifest.data:
        select(tables, name, most_trusted(study.tune_on), study.techniques[0])
    names = (*MEAN_TABLES, "subgroups_with_totals", "ranked", "selections")
    return {name: getattr(tables, name) for name in names}
