"""The ranking of arms for each question, and how each arm compares with the best."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.tables.columns import ARM, CONTEST, FOLD, KEYS, with_interval
from threshgrid.tasks.tables.differences import paired_differences
from threshgrid.tasks.tables.statistics import ALPHA, Means, holm
from threshgrid.tasks.tables.verdicts import ArmVerdict, first_that_holds
from threshgrid.tasks.tables.yardstick import bounds, with_yardsticks

COLUMNS = [
    *(*KEYS, "measure", "rank", "folds", *with_interval("score"), "short"),
    *(*with_interval("difference"), "p_value", "p_holm", "margin", "verdict", "credit"),
]
HANDICAPS = ["few_folds", "short", "coarse"]  # the gravest first; each ranks an arm below those without it


def on_shared_folds(
    values: pd.DataFrame, failed: Collection[tuple[str, ...]], dropped: Collection[tuple[str, ...]]
) -> pd.DataFrame:
    """The fold values on which arms are compared: in each contest, the folds that they have all finished.

    Some folds are easier than others, so means over different ones cannot be ranked. An arm that would leave
    under half of the folds shared keeps its own, and is marked as one that `lags`. So is one that lacks folds
    because they `failed`: that may never change, and must not decide between the others. An arm that a race
    `dropped` keeps its own too.
    """
    lags, is_shared = pd.Series(False, values.index), pd.Series(True, values.index)
    is_dropped = values.set_index(ARM).index.isin(list(dropped)) if dropped else np.zeros(len(values), bool)
    for _, contest in values[~is_dropped].groupby(CONTEST, observed=True):
        folds, arms = (contest.groupby(keys, observed=True).ngroup() for keys in (FOLD, ARM))
        if folds.nunique() * arms.nunique() == len(contest):
            continue
        fullest, *others = sorted((own for _, own in folds.groupby(arms)), key=len, reverse=True)
        shared = set(fullest)
        for own in others:
            both, has_failed = shared & set(own), tuple(contest.loc[own.index[0], ARM]) in failed
            if both == shared or (2 * len(both) >= len(fullest) and not has_failed):
                shared = both
            else:
                lags[own.index] = True
        is_shared[contest.index] = folds.isin(shared)
    return values.assign(lags=lags, dropped=is_dropped)[is_shared | lags]


def rank_arms(
    manifest: Manifest, values: pd.DataFrame, constraints: pd.DataFrame, coarse: pd.DataFrame
) -> pd.DataFrame:
    """The arms of each contest, best first by mean credit. Equal means keep the study's order.

    A race's finalists come first. `values` is what `on_shared_folds` gives.
    """
    table, value = Means.by(values, KEYS, "value", manifest, values["row_error"], ahead=True)
    table = with_yardsticks(manifest.study, table)
    limits = np.reshape([bounds(measure) for measure in table["measure"]], (-1, 2))
    low, high = value.interval_within(*limits.T)
    credit = Means.by(values, KEYS, "credit", manifest)[1].mean
    keys = pd.MultiIndex.from_frame(table[KEYS])
    marks = values.groupby(KEYS, observed=True)[["lags", "dropped", "head_start"]].max()
    lags, dropped = marks[["lags", "dropped"]].to_numpy(bool).T
    most = (
        table["folds"]
        .mask(lags, 0)
        .groupby([table[name] for name in CONTEST], observed=True)
        .transform("max")
    )
    table = table.assign(
        score=value.mean,
        score_low=low,
        score_high=high,
        credit=credit,
        loss=-table["sign"] * credit - marks["head_start"].fillna(0).to_numpy(),
        dropped=dropped,
        # A mean over the few folds that happened to finish, or to be feasible, must not win.
        few_folds=lags | (2 * table["folds"] * np.where(dropped, manifest.study.iterations, 1) < most),
        short=keys.isin(pd.MultiIndex.from_frame(constraints.loc[constraints["verdict"] == "short", KEYS])),
        coarse=keys.isin(pd.MultiIndex.from_frame(coarse)),
    )
    table = table.sort_values([*CONTEST, *HANDICAPS, "dropped", "loss"], kind="stable", ignore_index=True)
    return table.assign(rank=table.groupby(CONTEST, observed=True).cumcount() + 1)


def standings_table(manifest: Manifest, values: pd.DataFrame, ranked: pd.DataFrame) -> pd.DataFrame:
    """The ranked arms, each with its paired difference from the best, and the verdict on that."""
    credits = values.assign(value=values["credit"])
    leaders = credits.merge(ranked.loc[ranked["rank"] == 1, KEYS])
    tested = ["difference_low", "difference_high", "p_value"]
    differences = paired_differences(manifest, credits, leaders, KEYS, CONTEST)
    table = ranked.merge(differences[[*KEYS, "difference", *tested]], on=KEYS, how="left")
    table.loc[table["rank"] == 1, tested] = np.nan

    contests = table.groupby(CONTEST, observed=True)
    scale = contests["score"].transform("first").where(table["relative"], 1)
    # The comparison with the baseline is planned, so the number of other arms must not weaken it.
    is_baseline = [manifest.arm_at(names).is_baseline for names in table[ARM].itertuples(index=False)]
    families = 2 * contests.ngroup() + np.array(is_baseline, dtype=int)
    table = table.assign(p_holm=holm(table["p_value"], families), margin=manifest.study.margin * scale)
    table["verdict"] = _verdicts(table, best=contests[HANDICAPS].transform("first"))
    return table[COLUMNS]


def _verdicts(table: pd.DataFrame, best: pd.DataFrame) -> NDArray[np.str_]:
    cases: dict[ArmVerdict, ArrayLike] = {
        "no threshold": table["folds"] == 0,
        "best": table["rank"] == 1,
        "too few folds": table["few_folds"],
        "short": table["short"] & ~best["short"],
        "too coarse": table["coarse"] & ~best["coarse"],
        "equivalent": np.maximum(-table["difference_low"], table["difference_high"]) <= table["margin"],
        "worse": (table["p_holm"] < ALPHA) & (table["sign"] * table["difference"] < 0),
    }
    return first_that_holds(cases, "inconclusive")
