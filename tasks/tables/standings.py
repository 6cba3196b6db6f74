"""The ranking of arms for each question, and how each arm compares with the best."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import threshold
from tasks.store.manifest import Manifest
from tasks.study.model import Study
from tasks.tables.constraints import KEYS
from tasks.tables.gather import FOLD, QUESTION, counts_of
from tasks.tables.statistics import ALPHA, Floats, Means, holm
from threshold.objectives import MeasureObjective

CONTEST = ["dataset", *QUESTION]
SIGNED = ("mcc", "balanced_mcc", "kappa", "youden")


@dataclass(frozen=True)
class Yardstick:
    """What one technique's arms are ranked by."""

    measure: str
    minimizes: bool

    @classmethod
    def of(cls, study: Study, technique: str) -> "Yardstick":
        objective = threshold.parse(technique).objective
        objective = objective or MeasureObjective(threshold.MEASURES[study.rank_by])
        return cls(objective.name, objective.minimizes)

    @property
    def is_relative(self) -> bool:
        """Costs have their own unit, and these shares are tiny, so their margin is a share of the best."""
        return self.measure in ("cost", "fpr", "flagged")


def bounds(measure: str) -> tuple[float, float]:
    return -1 if measure in SIGNED else 0, np.inf if measure == "cost" else 1


def fold_scores(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Each fold's test value of its technique's yardstick."""
    without_objective = [name for name in study.techniques if threshold.parse(name).objective is None]
    by_default = threshold.MEASURES[study.rank_by](counts_of(results))
    score = results["objective"].mask(results["technique"].isin(without_objective), by_default)
    return results[[*KEYS, *FOLD]].assign(score=score)


def with_yardsticks(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Adds `measure`, and `sign`, which is -1 where lower is better."""
    sticks = {name: Yardstick.of(study, name) for name in study.techniques}
    of_rows = [sticks[name] for name in table["technique"]]
    return table.assign(
        measure=[stick.measure for stick in of_rows],
        sign=np.array([-1 if stick.minimizes else 1 for stick in of_rows], dtype=int),
    )


def rank_arms(manifest: Manifest, scores: pd.DataFrame, constraints: pd.DataFrame) -> pd.DataFrame:
    """Best first within each contest. Equal means keep the study's order."""
    table, score = Means.by(scores, KEYS, "score", manifest)
    table = with_yardsticks(manifest.study, table)
    limits = np.reshape([bounds(measure) for measure in table["measure"]], (-1, 2))
    low, high = score.interval_within(*limits.T)
    short = constraints.loc[constraints["verdict"] == "short", KEYS]
    table = table.assign(
        folds=score.folds.astype(int),
        score=score.mean,
        score_low=low,
        score_high=high,
        short=pd.MultiIndex.from_frame(table[KEYS]).isin(pd.MultiIndex.from_frame(short)),
        loss=-table["sign"] * score.mean,
    )
    # A mean over the few folds that happened to finish, or to be feasible, must not win.
    most = table.groupby(CONTEST, observed=True)["folds"].transform("max")
    table = table.assign(few_folds=2 * table["folds"] < most)
    table = table.sort_values([*CONTEST, "few_folds", "short", "loss"], kind="stable", ignore_index=True)
    return table.assign(rank=table.groupby(CONTEST, observed=True).cumcount() + 1)


def standings_table(manifest: Manifest, scores: pd.DataFrame, constraints: pd.DataFrame) -> pd.DataFrame:
    table = rank_arms(manifest, scores, constraints)
    leaders = scores.merge(table.loc[table["rank"] == 1, KEYS])[[*CONTEST, *FOLD, "score"]]
    paired = scores.merge(leaders, on=[*CONTEST, *FOLD], how="left", suffixes=("", "_best"))
    paired["difference"] = paired["score"] - paired["score_best"]
    arms, difference = Means.by(paired, KEYS, "difference", manifest)
    table = table.merge(arms.assign(**difference_columns(difference)), on=KEYS)
    table.loc[table["rank"] == 1, ["difference_low", "difference_high", "p_value"]] = np.nan

    contests = table.groupby(CONTEST, observed=True)
    relative = [name for name in manifest.study.techniques if Yardstick.of(manifest.study, name).is_relative]
    scale = contests["score"].transform("first").where(table["technique"].isin(relative), 1)
    table = table.assign(
        p_holm=holm(table["p_value"], contests.ngroup()), margin=manifest.study.margin * scale
    )
    table["verdict"] = _verdicts(table, best_is_short=contests["short"].transform("first"))
    return table[
        [
            *(*KEYS, "measure", "rank", "folds", "score", "score_low", "score_high", "short"),
            *("difference", "difference_low", "difference_high", "p_value", "p_holm", "margin", "verdict"),
        ]
    ]


def difference_columns(difference: Means) -> dict[str, Floats]:
    return {
        "difference": difference.mean,
        "difference_low": difference.low,
        "difference_high": difference.high,
        "p_value": difference.p_value,
    }


def _verdicts(table: pd.DataFrame, best_is_short: pd.Series) -> list[str]:
    cases = {
        "no threshold": table["folds"] == 0,
        "best": table["rank"] == 1,
        "too few folds": table["few_folds"],
        "short": table["short"] & ~best_is_short,
        "equivalent": np.maximum(-table["difference_low"], table["difference_high"]) <= table["margin"],
        "worse": (table["p_holm"] < ALPHA) & (table["sign"] * table["difference"] < 0),
    }
    return list(
        np.select(list(map(np.asarray, cases.values())), list(map(np.asarray, cases)), "inconclusive")
    )
