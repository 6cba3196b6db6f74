"""The headings of the page's tables, and what the less obvious ones mean.

In a heading, the page's script replaces {measure} by the measure of the rows that it shows.
"""

from threshgrid.analysis.wording import MEANINGS as MEASURE_MEANINGS
from threshgrid.analysis.wording import TUNING_ROWS, measure_title
from threshgrid.tasks.store.records import AREAS

TITLES = {
    "tune_on": "tuned on",
    "better": "better if",
    "threshold": "mean threshold",
    "threshold_std": "standard deviation of the threshold",
    "threshold_min": "lowest threshold",
    "threshold_max": "highest threshold",
    "score": "mean {measure}",
    "credit": "mean {measure} within the constraint",
    "difference": "difference in {measure}",
    "p_holm": "adjusted p-value",
    "tune_objective": "mean {measure} on the tuning rows",
    "objective": "mean {measure} on the test rows",
    "gap": "test minus tuning",
    "brier": "Brier loss",
    "folds_met": "folds that met it",
    "tuning_slack": "mean slack on the tuning rows",
    "slack": "mean slack on the test rows",
    "mean_rank": "mean rank",
    "datasets": "data sets",
    "datasets_better": "data sets where better",
    "datasets_worse": "data sets where worse",
    "datasets_tied": "data sets where tied",
    "failed": "failed folds",
    "infeasible": "folds with no threshold",
    "degenerate": "folds that flag all or none",
    "fit_seconds": "seconds to train",
    "seconds": "seconds in all",
    "cpu_seconds": "processor seconds",
    "peak_memory": "peak memory (MB)",
    **{f"{area}_std": f"standard deviation of {measure_title(area)}" for area in AREAS},
    **{tune_on: f"mean {{measure}}, tuned on {rows}" for tune_on, rows in TUNING_ROWS.items()},
}
INTERVAL_SUBJECTS = {"score": "the mean", "difference": "the difference", "slack": "the slack"}
MEANINGS = {
    "threshold": "Each fold has its own threshold, and is measured at that one and not at the mean.",
    "g_mean": "F-measure is high only if recall and precision both are, and G-mean only if recall and "
    "specificity both are.",
    **{name: f"{measure_title(name)} is {MEASURE_MEANINGS[name]}." for name in ("mcc", "auc", "auprc")},
    "auc50": "AUC50 is like AUC, but counts only the 50 highest-scoring negatives.",
    "brier": "Brier loss and log loss are errors of the probabilities, so lower is better.",
    "credit": "The mean within the constraint leaves out what an arm gained by breaking the constraint, and "
    "decides the rank.",
    "mean_rank": "The best arm of a data set has rank 1, so a lower mean rank is better.",
    "p_holm": "An adjusted p-value below 0.05 means that chance is unlikely to explain the difference, even "
    "among this many comparisons (Holm's method). Where only the interval excludes 0, the verdict says "
    '"probably", and the files in tables/ say "inconclusive".',
    "slack": "Slack is the amount by which the constraint holds, so it is negative where it is broken.",
}


def title(name: str) -> str:
    """The heading of a stored column."""
    return TITLES.get(name) or measure_title(name).replace("_", " ")


def interval_title(name: str, is_by_time: bool) -> str:
    """The heading of a stored column's interval. By time, only a difference's is that of a mean."""
    if is_by_time and name in ("score", "slack"):
        return "95% interval for the next period"
    return f"95% interval of {INTERVAL_SUBJECTS.get(name) or title(name)}"
