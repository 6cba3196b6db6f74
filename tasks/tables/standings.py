"""The ranking of arms for each question, and the race that the first round's ranking decides."""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.differences import paired_differences
from threshgrid.tasks.tables.results import ARM, CONTEST, FOLD, KEYS, rows_where, with_interval
from threshgrid.tasks.tables.statistics import ALPHA, ArmVerdict, Means, first_that_holds, holm
from threshgrid.tasks.tables.yardstick import bounds

if TYPE_CHECKING:
    from threshgrid.tasks.tables.reduction import Tables

COLUMNS = [
    *(*KEYS, "measure", "rank", "folds", *with_interval("score"), "short"),
    *(*with_interval("difference"), "p_value", "p_holm", "margin", "verdict", "credit"),
]
HANDICAPS = ["few_folds", "short", "coarse"]  # the gravest first; each ranks an arm below those without it

FORETOLD_BY_AUPRC = ("f_measure", "mcc", "kappa")
RACE_COLUMNS = [
    *(*ARM, "technique", "measure", "rank", "folds"),
    *("score", "credit", "auprc", "auc", "short", "outcome"),
]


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
    groups = values.groupby(KEYS, observed=True)
    table = table.join(groups[["measure", "sign", "relative"]].first(), on=KEYS)
    limits = np.reshape([bounds(measure) for measure in table["measure"]], (-1, 2))
    low, high = value.interval_within(*limits.T)
    credit = Means.by(values, KEYS, "credit", manifest)[1].mean
    keys = pd.MultiIndex.from_frame(table[KEYS])
    marks = groups[["lags", "dropped", "head_start"]].max()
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


def at_present_round(plan: Plan) -> Plan:
    """The plan with its races decided as its folder has them, unless something calls for a new decision."""
    manifest, folder = plan.manifest, plan.folder
    if not manifest.is_racing or not folder.exists() or plan.ledger.damaged:
        return plan
    earlier = folder.read_manifest()
    has_failed = any(plan.ledger[unit].error for arm in manifest.entrants for unit in manifest.units(arm))
    if not (earlier.is_racing or has_failed) and _terms(earlier) == _terms(manifest):
        decided = manifest.with_stages(lambda arm: earlier.arm_at(arm.coordinates).stage)
        return _replanned(plan, decided, plan.ledger)
    return plan


def next_round(plan: Plan, first: "Tables") -> Plan:
    """The plan of the final, given the tables of the first round."""
    return _replanned(plan, plan.manifest.after_race(claims_in_order(first)), plan.folder.read_ledger())


def _terms(manifest: Manifest) -> object:
    """All that decides the races."""
    start = manifest.with_stages(lambda _: "heat")
    entries = [(arm.coordinates, arm.recipe.key, start.questions(arm)[0].key) for arm in start.entrants]
    return entries, start.study.places, start.study.rank_by, start.study.tune_on


def _replanned(plan: Plan, manifest: Manifest, ledger: Ledger) -> Plan:
    return replace(plan, manifest=manifest, ledger=ledger, backlog=Backlog(manifest, ledger))


def claims_in_order(first: "Tables") -> list[Arm]:
    """The arms that finished the first round, in the order of their claims to the final.

    That is their rank. But where AUPRC foretells the technique's measure, its leader comes second, since a
    few folds measure it far more steadily.
    """
    manifest, ranked = first.manifest, _ranked(first).query("failed == 0")
    arms = list(map(manifest.arm_at, ranked[ARM].itertuples(index=False)))
    leaders = set[int]()
    if manifest.study.techniques[0] in FORETOLD_BY_AUPRC:
        rivals = ranked.reset_index().loc[[not manifest.needs_no_place(arm) for arm in arms]]
        by_dataset = rivals.groupby("dataset", observed=True)
        leaders = {*by_dataset["rank"].idxmin(), *by_dataset["auprc"].idxmax()}
    return [arms[place] for place in sorted(range(len(arms)), key=lambda place: place not in leaders)]


def race_table(tables: "Tables") -> pd.DataFrame:
    """The first round's ranking, with each arm's `outcome`."""
    decided = [arm for arm in tables.manifest.entrants if arm.stage != "heat"]
    if not decided:
        return pd.DataFrame(columns=RACE_COLUMNS)
    ranked = _ranked(tables.first_round)
    outcomes = pd.DataFrame([(*arm.coordinates, arm.stage) for arm in decided], columns=[*ARM, "outcome"])
    table = outcomes.astype(ranked.dtypes[ARM].to_dict()).merge(ranked, on=ARM, how="left")
    table.loc[(table["outcome"] == "dropped") & (table["failed"] != 0), "outcome"] = "failed"
    table = table.astype({"rank": "Int64", "folds": "Int64"})
    return table.sort_values(["dataset", "rank"], ignore_index=True)[RACE_COLUMNS]


def _ranked(first: "Tables") -> pd.DataFrame:
    """Each data set's arms, best first. AUPRC settles ties."""
    table = rows_where(first.ranked, technique=first.manifest.study.techniques[0])
    table = rows_where(table, tune_on=most_trusted(table["tune_on"])) if len(table) else table
    table = table.merge(first.ranking[[*ARM, "auprc", "auc", "failed"]], on=ARM)
    table = table.assign(loss=table["loss"].round(12), gap=1 - table["auprc"])
    table = table.sort_values(["dataset", *HANDICAPS, "loss", "gap"], kind="stable", ignore_index=True)
    return table.assign(rank=table.groupby("dataset", observed=True).cumcount() + 1)
