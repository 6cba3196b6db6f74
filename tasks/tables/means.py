"""The reduction: means over folds, with their spread and how many folds they rest on."""

import pandas as pd

from tasks.store.records import AREAS
from tasks.tables.gather import ARM, FOLD, MEASURES, QUESTION


def threshold_means(results: pd.DataFrame) -> pd.DataFrame:
    return _means(results, [*ARM, *QUESTION], ["threshold", *MEASURES])


def ranking_means(results: pd.DataFrame) -> pd.DataFrame:
    return _means(results.drop_duplicates([*ARM, *FOLD]), ARM, list(AREAS))


def _means(rows: pd.DataFrame, keys: list[str], columns: list[str]) -> pd.DataFrame:
    groups = rows.groupby(keys, observed=True)
    parts = [groups.size().rename("folds"), groups[columns].mean(), groups[columns].std().add_suffix("_std")]
    return pd.concat(parts, axis=1).reset_index()
