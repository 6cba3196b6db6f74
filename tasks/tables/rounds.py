"""What a run owes next. A full grid is one round. In a race, the first round's results decide the second."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from threshgrid.tasks.planning.backlog import Backlog
from threshgrid.tasks.planning.plan import Plan
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.standings import HANDICAPS

if TYPE_CHECKING:
    from threshgrid.tasks.tables.reduction import Tables

FORETOLD_BY_AUPRC = ("f_measure", "mcc", "kappa")
RACE_COLUMNS = [
    *(*ARM, "technique", "measure", "rank", "folds"),
    *("score", "credit", "auprc", "auc", "short", "outcome"),
]


def at_present_round(plan: Plan) -> Plan:
    """The plan with its races decided as its folder has them, unless something calls for a new decision."""
    manifest, folder = plan.manifest, plan.folder
    if not manifest.is_racing or not folder.exists() or plan.damaged_bundles:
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
    return replace(
        plan, manifest=manifest, ledger=ledger, backlog=Backlog(manifest, ledger), damaged_bundles=()
    )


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
