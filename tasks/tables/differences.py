"""Does sampling help? Each arm's paired difference from the same classifier with no sampling."""

import pandas as pd
from numpy.typing import ArrayLike

from threshgrid.tasks.planning.lineup import OVER_ALL, UNTUNED, rivals_of_untuned
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.columns import ARM, CONTEST, FOLD, KEYS, with_interval
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.rank_tests import MIN_DATASETS, Duel, duel
from threshgrid.tasks.tables.standings import (
    difference_columns,
    least_difference_error,
    with_possible_intervals,
)
from threshgrid.tasks.tables.statistics import ALPHA, Means, holm
from threshgrid.tasks.tables.verdicts import PairVerdict, first_that_holds
from threshgrid.tasks.tables.yardstick import fold_values, with_yardsticks

FAMILY = [*CONTEST, "measure"]
TALLY = {"wins": "datasets_better", "losses": "datasets_worse", "ties": "datasets_tied"}
COLUMNS = [
    *(*KEYS, "measure", "folds", *with_interval("difference")),
    *("datasets", *TALLY.values(), "p_value", "p_holm", "verdict"),
]


def difference_table(manifest: Manifest, results: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The differences by each question's yardstick and in AUC and AUPRC, and then over all data sets."""
    sampled = values[values["sampler"] != UNSAMPLED]
    parts = [with_yardsticks(manifest.study, _from_unsampled(manifest, sampled, values, KEYS))]
    models = by_model(results)
    for area in ("auprc", "auc"):
        rows = models.assign(value=models[area])
        part = _from_unsampled(manifest, rows[rows["sampler"] != UNSAMPLED], rows, ARM)
        parts.append(part.assign(tune_on="", technique="", measure=area, sign=1))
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
    return _tested(manifest, with_yardsticks(manifest.study, _from_unsampled(manifest, at_half, tuned, KEYS)))


def paired_differences(
    manifest: Manifest, rows: pd.DataFrame, others: pd.DataFrame, keys: list[str], shared: list[str]
) -> pd.DataFrame:
    """Each group's mean `value` minus that of the `others` with the same `shared` keys, fold by fold."""
    values = [name for name in ("value", "row_error") if name in rows]
    paired = rows.merge(others[[*shared, *FOLD, *values]], on=[*shared, *FOLD], suffixes=("", "_other"))
    paired["difference"] = paired["value"] - paired["value_other"]
    paired["level"] = paired["value_other"].where(paired["difference"].notna())
    least_error = least_difference_error(manifest, paired, paired["level"]) if "row_error" in rows else 0
    groups, difference = Means.by(paired, keys, "difference", manifest, least_error)
    level = paired.groupby(keys, observed=True)["level"].mean().to_numpy()
    return groups.assign(**difference_columns(difference), level=level)


def with_verdicts(table: pd.DataFrame, families: ArrayLike) -> pd.DataFrame:
    """Adds `p_holm` and `verdict`, and keeps intervals within range. A positive `lead` is better."""
    table = with_possible_intervals(table).assign(p_holm=holm(table["p_value"], families))
    clear = table["p_holm"] < ALPHA
    cases: dict[PairVerdict, ArrayLike] = {
        "too few data sets": table.reindex(columns=["datasets"])["datasets"] < MIN_DATASETS,
        "better": clear & (table["lead"] > 0),
        "worse": clear & (table["lead"] < 0),
    }
    return table.assign(verdict=first_that_holds(cases, "inconclusive"))


def _from_unsampled(
    manifest: Manifest, rows: pd.DataFrame, every: pd.DataFrame, keys: list[str]
) -> pd.DataFrame:
    shared = [key for key in keys if key not in ("sampler", "ratio")]
    return paired_differences(manifest, rows, every[every["sampler"] == UNSAMPLED], keys, shared)


def _tested(manifest: Manifest, table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype(dict.fromkeys(KEYS, str)).assign(lead=table["sign"] * table["difference"])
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
