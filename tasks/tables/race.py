"""The ranking that decides a race: that of the study's first technique, on the first round's results."""

from typing import TYPE_CHECKING

import pandas as pd

from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import most_trusted
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.standings import HANDICAPS

if TYPE_CHECKING:
    from threshgrid.tasks.tables.reduction import Tables

FORETOLD_BY_AUPRC = ("f_measure", "mcc", "kappa")
COLUMNS = [
    *ARM,
    "technique",
    "measure",
    "rank",
    "folds",
    "score",
    "credit",
    "auprc",
    "auc",
    "short",
    "outcome",
]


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
        return pd.DataFrame(columns=COLUMNS)
    ranked = _ranked(tables.first_round)
    outcomes = pd.DataFrame([(*arm.coordinates, arm.stage) for arm in decided], columns=[*ARM, "outcome"])
    table = outcomes.astype(ranked.dtypes[ARM].to_dict()).merge(ranked, on=ARM, how="left")
    table.loc[(table["outcome"] == "dropped") & (table["failed"] != 0), "outcome"] = "failed"
    table = table.astype({"rank": "Int64", "folds": "Int64"})
    return table.sort_values(["dataset", "rank"], ignore_index=True)[COLUMNS]


def _ranked(first: "Tables") -> pd.DataFrame:
    """Each data set's arms, best first. AUPRC settles ties."""
    table = rows_where(first.ranked, technique=first.manifest.study.techniques[0])
    table = rows_where(table, tune_on=most_trusted(table["tune_on"])) if len(table) else table
    table = table.merge(first.ranking[[*ARM, "auprc", "auc", "failed"]], on=ARM)
    table = table.assign(loss=table["loss"].round(12), gap=1 - table["auprc"])
    table = table.sort_values(["dataset", *HANDICAPS, "loss", "gap"], kind="stable", ignore_index=True)
    return table.assign(rank=table.groupby("dataset", observed=True).cumcount() + 1)
