"""Means over folds, with their spread, and how often each constraint held."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid import threshold
from threshgrid.tasks.fitting.splits import ALL_ROWS, ClassSizes
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import AREAS, COUNTS, LOSSES
from threshgrid.tasks.study.classifiers import BLEND, ORIGINAL
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST, UNSAMPLED
from threshgrid.tasks.tables.results import (
    ARM,
    FOLD,
    KEYS,
    MEASURES,
    OF_MODEL,
    TUNING_COUNTS,
    asked_questions,
    counts_of,
    with_interval,
)
from threshgrid.tasks.tables.statistics import ConstraintVerdict, Means, Z, first_that_holds, row_error

COLUMNS = [
    *(*KEYS, "constraint", "folds", "folds_met"),
    *("tuning_slack", *with_interval("slack"), "verdict"),
]
MIN_USE = 2 / 3  # of a cap on alerts; an arm that cannot come nearer on its tuning rows is too coarse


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


def constraint_table(manifest: Manifest, results: pd.DataFrame) -> pd.DataFrame:
    """Each constraint's slack on the test folds, by arm and question.

    Slack is by how much the inequality holds. An arm is `short` if it is clearly below 0.
    """
    counts = results[[*KEYS, *FOLD, *COUNTS, *TUNING_COUNTS]]
    parts = [
        _fare(manifest, counts[(results["technique"] == name) & results["threshold"].notna()], constraint)
        for name in manifest.study.techniques
        for constraint in threshold.parse(name).constraints
    ]
    table = pd.concat(parts) if parts else results[KEYS].head(0)
    return table.reindex(columns=COLUMNS).sort_values(KEYS, kind="stable", ignore_index=True)


def _fare(manifest: Manifest, rows: pd.DataFrame, constraint: threshold.Constraint) -> pd.DataFrame:
    rows = rows.assign(
        slack=constraint.margin(counts_of(rows)),
        tuning_slack=constraint.margin(counts_of(rows, "tune_")),
        met=constraint.holds(counts_of(rows)),
    )
    groups = rows.groupby(KEYS, observed=True)
    pooled = groups[list(COUNTS)].mean()
    sizes = np.reshape([manifest.tested(name) for name in pooled.index.get_level_values("dataset")], (-1, 2))
    error = row_error(constraint.margin, counts_of(pooled), ClassSizes(*sizes.T))
    table, slack = Means.by(rows, KEYS, "slack", manifest, error[groups.ngroup()], ahead=True)
    is_timed = table["dataset"].isin(
        [name for name, one in manifest.designs.items() if one.splits.kind == "time"]
    )
    broke_a_period = is_timed.to_numpy() & ~groups["met"].all().to_numpy()
    # The sampling of rows is all that can excuse a shortfall. A wide spread between folds is the arm's own.
    cases: dict[ConstraintVerdict, ArrayLike] = {
        "short": slack.mean + Z * error < 0,
        "met": (slack.low >= 0) & ~broke_a_period,
    }
    return table.assign(
        constraint=constraint.text,
        folds_met=groups["met"].sum().to_numpy(),
        tuning_slack=groups["tuning_slack"].mean().to_numpy(),
        slack=slack.mean,
        slack_low=slack.low,
        slack_high=slack.high,
        verdict=first_that_holds(cases, "unclear"),
    )


def coarse_arms(manifest: Manifest, results: pd.DataFrame) -> pd.DataFrame:
    """The arms and questions whose scores have too few values to spend a cap on alerts."""
    parts = [results[KEYS].head(0)]
    for technique in map(threshold.parse, manifest.study.techniques):
        if not technique.is_budget:
            continue
        rows = results[(results["technique"] == technique.name) & results["threshold"].notna()]
        tuning = counts_of(rows, "tune_")
        used = [1 - rule.margin(tuning) / rule.cap_on_alerts for rule in technique.constraints]
        # An arm that catches every positive has no need of more alerts.
        use = (
            rows[KEYS].assign(use=np.max([*used, tuning.fn == 0], axis=0)).groupby(KEYS, observed=True).mean()
        )
        parts.append(use[use["use"] < MIN_USE].reset_index()[KEYS])
    return pd.concat(parts)
