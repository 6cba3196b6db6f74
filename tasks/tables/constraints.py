"""How each constraint, which held on the tuning rows, fared on the test folds."""

from itertools import product

import numpy as np
import pandas as pd

import threshold
from tasks.store.manifest import Manifest
from tasks.store.records import COUNTS
from tasks.tables.gather import ARM, QUESTION, counts_of
from tasks.tables.statistics import Floats, Means, divide, overlaps, wilson

KEYS = [*ARM, *QUESTION]
COLUMNS = [
    *(*KEYS, "constraint", "folds", "folds_met"),
    *("tuning_slack", "slack", "slack_low", "slack_high", "verdict"),
]


def constraint_table(manifest: Manifest, results: pd.DataFrame) -> pd.DataFrame:
    """Slack is by how much the inequality holds. An arm is `short` if its whole interval is below 0."""
    counts = results[[*KEYS, "iteration", *COUNTS, *(f"tune_{name}" for name in COUNTS)]]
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
    table, slack = Means.by(rows, KEYS, "slack", manifest)
    low, high = slack.low, slack.high
    if np.isnan(list(overlaps(manifest).values())).any():
        by_rows = _interval_by_rows(manifest, rows, constraint)
        low, high = np.where(np.isnan(slack.overlap), by_rows, (low, high))
    groups = rows.groupby(KEYS, observed=True)
    return table.assign(
        constraint=constraint.text,
        folds=slack.folds.astype(int),
        folds_met=groups["met"].sum().to_numpy(),
        tuning_slack=groups["tuning_slack"].mean().to_numpy(),
        slack=slack.mean,
        slack_low=low,
        slack_high=high,
        verdict=np.select([high < 0, low >= 0], ["short", "met"], "unclear"),
    )


def _interval_by_rows(
    manifest: Manifest, rows: pd.DataFrame, constraint: threshold.Constraint
) -> tuple[Floats, Floats]:
    """For time folds and a fixed split: the slack's range over Wilson's intervals for the two rates."""
    groups = rows.groupby(KEYS, observed=True)
    once = groups[list(COUNTS)].sum().div(groups["iteration"].nunique(), axis=0)
    tp, fp, fn, tn = counts_of(once)
    positives, negatives = tp + fn, fp + tn
    sizes = [
        _tested_rows(manifest, name, *totals)
        for name, *totals in zip(once.index.get_level_values("dataset"), positives, negatives, strict=True)
    ]
    positive_rows, negative_rows = np.reshape(sizes, (-1, 2)).T
    corners = [
        constraint.margin(
            threshold.Counts(tpr * positives, fpr * negatives, (1 - tpr) * positives, (1 - fpr) * negatives)
        )
        for tpr, fpr in product(
            wilson(divide(tp, positives), positive_rows), wilson(divide(fp, negatives), negative_rows)
        )
    ]
    known = np.where(np.isnan(positive_rows), np.nan, 1)
    return known * np.min(corners, axis=0), known * np.max(corners, axis=0)


def _tested_rows(manifest: Manifest, dataset: str, positives: float, negatives: float) -> tuple[float, float]:
    """How many rows of each class stand behind the counts. Sums of a weight column do not tell."""
    settings, record = manifest.study.datasets[dataset], manifest.data[dataset]
    if settings.weight is not None:
        return np.nan, np.nan
    if settings.prevalence is not None:
        return positives, positives * (record.rows - record.positives) / record.positives
    return positives, negatives
