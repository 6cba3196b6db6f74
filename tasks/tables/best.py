"""The arm to use."""

import pandas as pd

from tasks.store.manifest import Arm, Manifest
from tasks.tables.constraints import constraint_table
from tasks.tables.gather import ARM, rows_where
from tasks.tables.standings import fold_scores, rank_arms


def best_arm(
    manifest: Manifest, results: pd.DataFrame, dataset: str, tune_on: str, technique: str
) -> Arm | None:
    """The first in the standings, or None if no arm has a threshold for this question."""
    rows = rows_where(results, dataset=dataset, tune_on=tune_on, technique=technique)
    ranked = rank_arms(manifest, fold_scores(manifest.study, rows), constraint_table(manifest, rows))
    if ranked.empty or ranked["folds"].iloc[0] == 0:
        return None
    return next(arm for arm in manifest.arms if arm.coordinates == tuple(ranked[ARM].iloc[0]))
