"""Paired differences over folds, and the tables of each arm's from the same classifier with no sampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid.tasks.planning.lineup import OVER_ALL, UNTUNED, rivals_of_untuned
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.rank_tests import MIN_DATASETS, Duel, duel
from threshgrid.tasks.tables.results import ARM, CONTEST, FOLD, KEYS, with_interval
from threshgrid.tasks.tables.statistics import (
    ALPHA,
    Means,
    PairVerdict,
    first_that_holds,
    holm,
    least_difference_error,
)
from threshgrid.tasks.tables.yardstick import Yardstick, fold_values, with_yardsticks, within_range

FAMILY = [*CONTEST, "measure"]
TALLY = {"wins": "datasets_better", "losses": "datasets_worse", "ties": "datasets_tied"}
COLUMNS = [
    *(*KEYS, "measure", "folds", *with_interval("difference")),
    *("datasets", *TALLY.values(), "p_value", "p_holm", "verdict"),
]


def difference_table(manifest: Manifest, results: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The differences by each question's yardstick and in AUC and AUPRC, and then over all data sets."""
    sampled = values[values["sampler"] != UNSAMPLED]
    parts = [_from_unsampled(manifest, sampled, values, KEYS)]
    models = by_model(results)
    for area in ("auprc", "auc"):
        rows = models.assign(value=models[area], row_error=0.0)
        part = _from_unsampled(manifest, rows[rows["sampler"] != UNSAMPLED], rows, ARM, Yardstick.named(area))
        parts.append(part.assign(tune_on="", technique=""))
    return _tested(manifest, pd.concat(parts, ignore_index=True))


def tuning_table(manifest: Manifest, results: pd.DataFrame) -> pd.DataFrame:
    """Each arm at 0.5, minus the same classifier with no sampling at the threshold that `technique` tuned."""
    if not (rivals := rivals_of_untuned(manifest.study.techniques)):
        return pd.DataFrame(columns=COLUMNS)
    untuned = results[results["technique"] == UNTUNED]
    rows = pd.concat([untuned.assign(technique=name) for name in rivals], ignore_index=True)
    at_half, tuned = (
        fold_values(manifest, part)
        for part in (rows.astype({"technique": results["technique"].dtype}), results)
    )
    return _tested(manifest, _from_unsampled(manifest, at_half, tuned, KEYS))


def paired_differences(
    manifest: Manifest,
    rows: pd.DataFrame,
    others: pd.DataFrame,
    keys: list[str],
    shared: list[str],
    yardstick: Yardstick | None = None,
) -> pd.DataFrame:
    """Each group's mean `value` minus that of the `others` with the same `shared` keys, fold by fold.

    The `difference` comes with its interval and `p_value`, the others' mean `level`, and its `lead`, which is
    above 0 where the group is better. Both sides need a `row_error`: one split has no spread, and is judged
    by those. `yardstick` replaces each technique's own.
    """
    pairing = [*shared, *FOLD]
    paired = rows.merge(others[[*pairing, "value", "row_error"]], on=pairing, suffixes=("", "_other"))
    paired = with_yardsticks(manifest.study, paired, yardstick)
    paired["difference"] = paired["value"] - paired["value_other"]
    paired["level"] = paired["value_other"].where(paired["difference"].notna())
    datasets = paired["dataset"].astype(str)
    unseen = datasets.map({name: least_difference_error(manifest, name) for name in manifest.designs})
    single = [name for name, design in manifest.designs.items() if design.splits.folds == 1]
    least_error = np.where(
        datasets.isin(single),
        np.hypot(paired["row_error"], paired["row_error_other"]),
        unseen.astype(float) * paired["level"].where(paired["relative"], 1),
    )
    table, difference = Means.by(paired, keys, "difference", manifest, least_error)
    # The first of several folds has neither a spread nor those errors, and so allows no test.
    is_testable = (difference.count > 1) | table["dataset"].isin(single)
    difference = replace(difference, least_error=np.where(is_testable, difference.least_error, 0))
    table = with_yardsticks(manifest.study, table, yardstick)
    return table.assign(
        difference=difference.mean,
        difference_low=within_range(difference.low, table["measure"]),
        difference_high=within_range(difference.high, table["measure"]),
        p_value=difference.p_value,
        level=paired.groupby(keys, observed=True)["level"].mean().to_numpy(),
        lead=table["sign"] * difference.mean,
    )


def with_verdicts(table: pd.DataFrame, families: ArrayLike) -> pd.DataFrame:
    """Adds `p_holm` and `verdict`. A positive `lead` is better."""
    table = table.assign(p_holm=holm(table["p_value"], families))
    clear = table["p_holm"] < ALPHA
    cases: dict[PairVerdict, ArrayLike] = {
        "too few data sets": table.reindex(columns=["datasets"])["datasets"] < MIN_DATASETS,
        "better": clear & (table["lead"] > 0),
        "worse": clear & (table["lead"] < 0),
    }
    return table.assign(verdict=first_that_holds(cases, "inconclusive"))


def _from_unsampled(
    manifest: Manifest,
    rows: pd.DataFrame,
    every: pd.DataFrame,
    keys: list[str],
    stick: Yardstick | None = None,
) -> pd.DataFrame:
    shared = [key for key in keys if key not in ("sampler", "ratio")]
    return paired_differences(manifest, rows, every[every["sampler"] == UNSAMPLED], keys, shared, stick)


def _tested(manifest: Manifest, table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype(dict.fromkeys(KEYS, str))
    if len(manifest.data) > 1 and len(table):
        table = pd.concat([table, _over_all(table)], ignore_index=True)
    table = with_verdicts(table, table.groupby(FAMILY).ngroup()).reindex(columns=COLUMNS)
    return table.astype(dict.fromkeys(["folds", "datasets", *TALLY.values()], "Int64"))


def _over_all(table: pd.DataFrame) -> pd.DataFrame:
    """The rows for all data sets together. Each data set is one observation, however many folds it has."""
    keys = [*KEYS[1:], "measure", "sign"]
    rows = [
        (
            *names,
            *duel(part["level"] + part["difference"], part["level"], str(names[-2]), part["sign"].iloc[0]),
        )
        for names, part in table.groupby(keys, sort=False)
    ]
    return pd.DataFrame(rows, columns=[*keys, *Duel._fields]).rename(columns=TALLY).assign(dataset=OVER_ALL)
