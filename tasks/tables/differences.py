"""Does sampling help? Each arm's paired difference from the same classifier with no sampling."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.columns import ARM, CONTEST, FOLD, KEYS, with_interval
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.standings import difference_columns, least_difference_error
from threshgrid.tasks.tables.statistics import ALPHA, Means, holm, sign_test
from threshgrid.tasks.tables.verdicts import SamplingVerdict, first_that_holds
from threshgrid.tasks.tables.yardstick import with_yardsticks

OVER_ALL = "(all)"
MIN_DATASETS = 6  # a sign test on fewer cannot reach 5%, even if all agree
FAMILY = [*CONTEST, "measure"]
COLUMNS = [
    *(*KEYS, "measure", "folds", *with_interval("difference")),
    *("datasets", "datasets_better", "datasets_worse", "p_value", "p_holm", "verdict"),
]


def difference_table(manifest: Manifest, results: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The differences by each question's yardstick and in AUC and AUPRC, and then over all data sets."""
    models = by_model(results)
    parts = [with_yardsticks(manifest.study, _paired(manifest, values, KEYS, "value"))]
    for area in ("auprc", "auc"):
        part = _paired(manifest, models, ARM, area)
        parts.append(part.assign(tune_on="", technique="", measure=area, sign=1))
    table = pd.concat(parts, ignore_index=True).astype(dict.fromkeys(KEYS, str))
    table["gain"] = table["sign"] * table["difference"]
    if len(manifest.data) > 1:
        table = pd.concat([table, _over_all(table)], ignore_index=True)
    table = table.reindex(columns=[*COLUMNS, "gain"])
    table["p_holm"] = holm(table["p_value"], table.groupby(FAMILY).ngroup())
    clear = table["p_holm"] < ALPHA
    cases: dict[SamplingVerdict, ArrayLike] = {
        "too few data sets": table["datasets"] < MIN_DATASETS,
        "better": clear & (table["gain"] > 0),
        "worse": clear & (table["gain"] < 0),
    }
    table["verdict"] = first_that_holds(cases, "inconclusive")
    counts = ["folds", "datasets", "datasets_better", "datasets_worse"]
    return table[COLUMNS].astype(dict.fromkeys(counts, "Int64"))


def _paired(manifest: Manifest, rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    shared = [*(key for key in keys if key not in ("sampler", "ratio")), *FOLD]
    unsampled = rows["sampler"] == UNSAMPLED
    values = [name for name in (column, "row_error") if name in rows]
    paired = rows.loc[~unsampled, [*keys, *FOLD, *values]].merge(
        rows.loc[unsampled, [*shared, *values]], on=shared, suffixes=("", "_other")
    )
    reference = paired[f"{column}_other"]
    paired["difference"] = paired[column] - reference
    least_error = least_difference_error(manifest, paired, reference) if "row_error" in rows else 0
    arms, difference = Means.by(paired, keys, "difference", manifest, least_error)
    return arms.assign(**difference_columns(difference))


def _over_all(table: pd.DataFrame) -> pd.DataFrame:
    """The rows for all data sets together. Each data set is one observation, however many folds it has."""
    rows = table.assign(better=table["gain"] > 0, worse=table["gain"] < 0)
    groups = rows.groupby([*KEYS[1:], "measure"], sort=False)
    over_all = groups.agg(
        difference=("difference", "mean"),
        datasets=("difference", "count"),
        datasets_better=("better", "sum"),
        datasets_worse=("worse", "sum"),
    ).reset_index()
    better, worse = over_all["datasets_better"], over_all["datasets_worse"]
    return over_all.assign(
        dataset=OVER_ALL,
        gain=better - worse,
        difference=over_all["difference"].mask(over_all["measure"] == "cost"),  # each has its own currency
        p_value=np.where(over_all["datasets"] >= MIN_DATASETS, sign_test(better, worse), np.nan),
    )
