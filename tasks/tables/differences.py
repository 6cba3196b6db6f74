"""Differences between arms: paired over folds, and by their ranks across data sets (Demšar, 2006)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from threshgrid.tasks.planning.lineup import OVER_ALL, UNTUNED, rivals_of_untuned
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.study.model import UNSAMPLED
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.results import CONTEST, FOLD, KEYS, with_interval
from threshgrid.tasks.tables.statistics import (
    ALPHA,
    Means,
    PairVerdict,
    divide,
    first_that_holds,
    holm,
    least_difference_error,
)
from threshgrid.tasks.tables.yardstick import area_values, fold_values, within_range

MIN_DATASETS = 6  # a signed-rank test on fewer cannot reach 5%, even if all agree
MAX_EXACT = 50  # differences
DECIMALS = 12  # so that rounding error decides no tie

FAMILY = [*CONTEST, "measure"]
TALLY = {"wins": "datasets_better", "losses": "datasets_worse", "ties": "datasets_tied"}
COLUMNS = [
    *(*KEYS, "measure", "folds", *with_interval("difference")),
    *("datasets", *TALLY.values(), "p_value", "p_holm", "verdict"),
]


class Friedman(NamedTuple):
    """Friedman's statistic, Iman and Davenport's F with its degrees of freedom, and the p-value of that."""

    chi2: float
    f: float
    df1: int
    df2: int
    p_value: float


class Duel(NamedTuple):
    """One method against another, on the data sets that both ran on."""

    datasets: int
    wins: int
    ties: int
    losses: int
    difference: float  # the mean, and its t interval; NaN for costs, which each have their own currency
    difference_low: float
    difference_high: float
    p_value: float
    lead: int  # 1 if the signed ranks favour the first, and -1 if the second


def ranks_of(gains: pd.DataFrame) -> pd.DataFrame:
    """Each method's (column's) rank on each data set (row). The highest gain is 1, and ties share.

    Ranks compare only on the data sets where all ran. Until those are at least half, the method that ran on
    the fewest is left out.
    """
    gains = gains.dropna(how="all").dropna(how="all", axis="columns")
    needed = len(gains) / 2
    while len(common := gains.dropna()) < needed:
        gains = gains.drop(columns=gains.count()[::-1].idxmin())
    return common.round(DECIMALS).rank(axis="columns", ascending=False)


def friedman(ranks: ArrayLike) -> Friedman:
    """The test that all methods (columns) rank alike, corrected for ties."""
    from scipy.stats import friedmanchisquare  # slow to import

    ranks = np.asarray(ranks, dtype=np.float64)
    return iman_davenport(friedmanchisquare(*ranks.T).statistic if np.ptp(ranks) else 0.0, *ranks.shape)


def iman_davenport(chi2: float, datasets: int, methods: int) -> Friedman:
    """Friedman's statistic as an F, which is less conservative. It is infinite if all data sets agree."""
    df1, df2 = methods - 1, (methods - 1) * (datasets - 1)
    rest = round(datasets * df1 - chi2, DECIMALS - 3)
    f = (datasets - 1) * chi2 / rest if rest > 0 else np.inf
    return Friedman(float(chi2), float(f), df1, df2, float(fdtrc(df1, df2, f)) if rest > 0 else 0.0)


def signed_rank_test(differences: ArrayLike) -> tuple[float, int]:
    """Wilcoxon's two-sided p-value, and the sign of the side with the larger ranks. Zeros are dropped.

    Up to `MAX_EXACT` differences it is exact even if they tie. With ties, scipy's is exact only up to 13, and
    takes half a second a pair. Beyond, it is scipy's normal approximation.
    """
    from scipy.stats import rankdata, wilcoxon  # slow to import

    values = np.asarray(differences, dtype=np.float64)
    values = values[values != 0]
    doubled = (2 * rankdata(np.abs(values))).astype(int)  # which makes shared ranks whole
    above, below = doubled[values > 0].sum(), doubled[values < 0].sum()
    lead = int(np.sign(above - below))
    if len(values) > MAX_EXACT:
        return float(wilcoxon(values).pvalue), lead
    ways = np.zeros(min(above, below) + 1)  # by sum: how many choices of signs give it
    ways[0] = 1
    for rank in doubled:
        ways[rank:] = ways[rank:] + ways[:-rank]
    return min(2 * float(ways.sum()) / 2 ** len(values), 1), lead


def duel(first: ArrayLike, second: ArrayLike, measure: str, sign: int) -> Duel:
    """Compares two methods' scores, data set by data set. `sign` is -1 where lower is better."""
    scores = np.array([first, second], dtype=np.float64)
    one, other = scores[:, ~np.isnan(scores).any(axis=0)]
    is_cost = measure == "cost"
    differences = np.nan_to_num(divide(one - other, one + other)) if is_cost else one - other
    gains = (sign * differences).round(DECIMALS)
    mean = Means.of(differences + (np.nan if is_cost else 0), overlap=0)
    p_value, lead = signed_rank_test(gains) if len(gains) >= MIN_DATASETS else (np.nan, 0)
    counts = len(gains), int((gains > 0).sum()), int((gains == 0).sum()), int((gains < 0).sum())
    low, high = within_range([mean.low, mean.high], measure)
    return Duel(*counts, float(mean.mean), low, high, p_value, lead)


def difference_table(manifest: Manifest, results: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """The differences by each question's yardstick and in AUC and AUPRC, and then over all data sets."""
    models = by_model(results).assign(tune_on="", technique="")
    measured = values, area_values(models, "auprc"), area_values(models, "auc")
    parts = [_from_unsampled(manifest, rows[rows["sampler"] != UNSAMPLED], rows) for rows in measured]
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
    return _tested(manifest, _from_unsampled(manifest, at_half, tuned))


def paired_differences(
    manifest: Manifest, rows: pd.DataFrame, others: pd.DataFrame, keys: list[str], shared: list[str]
) -> pd.DataFrame:
    """Each group's mean `value` minus that of the `others` with the same `shared` keys, fold by fold.

    Both sides are as `fold_values` gives them. A group's rows of one fold count as one, by their mean. The
    `difference` comes with its interval and `p_value`, the others' mean `level`, and its `lead`, which is
    above 0 where the group is better. A single split has no spread, and is judged by its `row_error`.
    """
    pairing = [*shared, *FOLD]
    paired = rows.merge(others[[*pairing, "value", "row_error"]], on=pairing, suffixes=("", "_other"))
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
    groups = paired.groupby(keys, observed=True)
    table = table.assign(**{name: groups[name].first().to_numpy() for name in ("measure", "sign")})
    return table.assign(
        difference=difference.mean,
        difference_low=within_range(difference.low, table["measure"]),
        difference_high=within_range(difference.high, table["measure"]),
        p_value=difference.p_value,
        level=groups["level"].mean().to_numpy(),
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


def _from_unsampled(manifest: Manifest, rows: pd.DataFrame, every: pd.DataFrame) -> pd.DataFrame:
    unsampled = every[every["sampler"] == UNSAMPLED]
    return paired_differences(manifest, rows, unsampled, KEYS, [*CONTEST, "classifier"])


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
