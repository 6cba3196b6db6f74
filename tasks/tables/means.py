"""Means over folds, with their spread and how many folds they rest on."""

import numpy as np
import pandas as pd

from threshgrid.tasks.fitting.splits import ALL_ROWS
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import AREAS, COUNTS, LOSSES
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST, UNSAMPLED
from threshgrid.tasks.study.presets import BLEND
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.tables.columns import ARM, FOLD, KEYS, MEASURES, OF_MODEL
from threshgrid.tasks.tables.gather import asked_questions


def threshold_means(manifest: Manifest, results: pd.DataFrame, units: pd.DataFrame) -> pd.DataFrame:
    """The mean threshold and measures of every arm and question.

    Infeasible folds are counted, and are in no mean.
    """
    columns = ["threshold", *MEASURES, "objective", "tune_objective", *COUNTS]
    rows = results[[*KEYS, *columns, "degenerate"]].astype(dict.fromkeys(COUNTS, np.float64))
    groups = rows.assign(infeasible=rows["threshold"].isna()).groupby(KEYS, observed=True)
    spread = groups[["threshold", *MEASURES, "objective"]].std().add_suffix("_std")
    flags = groups[["infeasible", "degenerate"]].sum()
    extremes = groups["threshold"].agg(["min", "max"]).add_prefix("threshold_")
    asked = asked_questions(manifest)[[*KEYS, "iterations", "skipped"]].sort_values(KEYS)
    counted = _fold_counts(manifest, asked, KEYS, results, units)
    table = counted.join(pd.concat([flags, groups[columns].mean(), spread, extremes], axis=1), on=KEYS)
    table[flags.columns] = table[flags.columns].fillna(0).astype(int)
    return _skipped_last(table)


def ranking_means(manifest: Manifest, results: pd.DataFrame, units: pd.DataFrame) -> pd.DataFrame:
    """Every arm's mean areas under its curves, which need no threshold."""
    rows = by_model(results)
    groups = rows.groupby(ARM, observed=True)
    spread = groups[list(AREAS)].std().add_suffix("_std")
    means = pd.concat([groups[[*AREAS, "prior"]].mean(), spread, _mean_losses(results)], axis=1)
    arms = asked_questions(manifest)[[*ARM, "iterations", "skipped"]].drop_duplicates(ARM).sort_values(ARM)
    return _skipped_last(_fold_counts(manifest, arms, ARM, rows, units).join(means, on=ARM))


def _mean_losses(results: pd.DataFrame) -> pd.DataFrame:
    """Each arm's Brier score and log loss, with each unit calibrated on its most trusted tuning rows."""
    rows = results[[*ARM, *FOLD, "tune_on", *LOSSES]].dropna()
    order = np.argsort(rows["tune_on"].map(MOST_TRUSTED_FIRST.index).to_numpy(), kind="stable")
    return rows.iloc[order].drop_duplicates([*ARM, *FOLD]).groupby(ARM, observed=True)[list(LOSSES)].mean()


def by_model(results: pd.DataFrame) -> pd.DataFrame:
    """One row of the results for each unit, with the columns that no threshold changes.

    A holdout's model saw fewer rows, so it stands in only where there is no other.
    """
    rows = results[[*ARM, *FOLD, *OF_MODEL]]
    order = np.argsort((results["tune_on"] == "holdout").to_numpy(), kind="stable")
    return rows.iloc[order].drop_duplicates([*ARM, *FOLD])


def chosen_columns(results: pd.DataFrame) -> pd.DataFrame:
    """The columns that the baseline chose, and in how many folds."""
    rows = by_model(results[results["chosen_column"].notna()])
    table = rows.groupby([*ARM, "chosen_column"], observed=True).size().rename("folds").reset_index()
    return table.sort_values([*ARM, "folds"], ascending=[*[True] * len(ARM), False], ignore_index=True)


def blend_table(book: Scorebook) -> pd.DataFrame:
    """Each member's weight in its data set's blend, as `fit` saves it."""
    rows = [
        (*member, weight)
        for blend in book.manifest.blends.values()
        if (weights := book.weights(blend, 0, ALL_ROWS))
        for member, weight in zip(blend.members, weights.members, strict=True)
    ]
    return pd.DataFrame(rows, columns=[*ARM, "weight"])


def with_blends(manifest: Manifest, units: pd.DataFrame) -> pd.DataFrame:
    """The units, and a row for each fold of a blend: what its members used, and the error of any."""
    members = pd.DataFrame(
        [member for blend in manifest.blends.values() for member in blend.members], columns=ARM
    )
    if members.empty or units.empty:
        return units
    how = dict.fromkeys(["seconds", "cpu_seconds", "fit_seconds"], "sum") | {
        "peak_memory": "max",
        "error": "first",
    }
    folds = units.merge(members).groupby(["dataset", *FOLD], observed=True).agg(how).reset_index()
    blends = folds.assign(classifier=BLEND, sampler=UNSAMPLED, ratio=ORIGINAL)
    return pd.concat([blends.astype(units.dtypes[ARM].to_dict()), units], ignore_index=True)


def time_means(units: pd.DataFrame) -> pd.DataFrame:
    """Each arm's mean seconds for a fold, and its highest peak of memory."""
    groups = units[units["error"].isna()].groupby(ARM, observed=True)
    return groups.agg(
        folds=("seconds", "size"),
        fit_seconds=("fit_seconds", "mean"),
        seconds=("seconds", "mean"),
        cpu_seconds=("cpu_seconds", "mean"),
        peak_memory=("peak_memory", "max"),
    ).reset_index()


def _fold_counts(
    manifest: Manifest, table: pd.DataFrame, keys: list[str], answered: pd.DataFrame, units: pd.DataFrame
) -> pd.DataFrame:
    """Of the folds planned for each row of `table`: how many are answered, failed, or yet to run."""
    broken = table[keys].merge(units.loc[units["error"].notna(), [*ARM, *FOLD]], on=ARM)
    # A unit that fails on a later question keeps its earlier answers.
    failed = broken.merge(answered[[*keys, *FOLD]], how="left", on=[*keys, *FOLD], indicator=True)
    failed = failed[failed["_merge"] == "left_only"]
    index = pd.MultiIndex.from_frame(table[keys])
    folds, failures = (
        rows.groupby(keys, observed=True).size().reindex(index, fill_value=0).to_numpy(int)
        for rows in (answered, failed)
    )
    per_dataset = {name: design.splits.folds for name, design in manifest.designs.items()}
    planned = table["dataset"].astype(str).map(per_dataset) * table["iterations"] * table["skipped"].isna()
    pending = np.maximum(planned - folds - failures, 0)
    return table.drop(columns="iterations").assign(folds=folds, failed=failures, pending=pending)


def _skipped_last(table: pd.DataFrame) -> pd.DataFrame:
    return table[[*table.columns.drop("skipped"), "skipped"]].reset_index(drop=True)
