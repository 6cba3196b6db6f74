"""How each constraint, which held on the tuning rows, fared on the test folds."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid import threshold
from threshgrid.tasks.fitting.splits import ClassSizes
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.columns import FOLD, KEYS, TUNING_COUNTS, with_interval
from threshgrid.tasks.tables.gather import counts_of
from threshgrid.tasks.tables.statistics import Means, Z, row_error
from threshgrid.tasks.tables.verdicts import ConstraintVerdict, first_that_holds

COLUMNS = [
    *(*KEYS, "constraint", "folds", "folds_met"),
    *("tuning_slack", *with_interval("slack"), "verdict"),
]
MIN_USE = 2 / 3  # of a cap on alerts; an arm that cannot come nearer on its tuning rows is too coarse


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
