"""The arm to use for one question, and its promise. The verdict and `fit` both get theirs here."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import cast

import pandas as pd

from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import TuneOn
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.promise import Promise, promise_of
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.standings import HANDICAPS


@dataclass(frozen=True, eq=False)
class Selection:
    """The arm that was picked for one question, with its results and its promise."""

    arm: Arm
    tune_on: TuneOn
    technique: str
    folds: pd.DataFrame  # its rows of the results
    best_of: int  # arms: itself, and all that rank below it or that it left behind in a heat
    promise: Promise


def select(
    tables: Tables, dataset: str, tune_on: str, technique: str, among: Collection[Arm] | None = None
) -> Selection | None:
    """The best arm, of `among` if that is given. None if none of them has a threshold.

    An arm counts as picked from all that rank below it, so naming it does not change its promise.
    """
    ranked = rows_where(tables.ranked, dataset=dataset, tune_on=tune_on, technique=technique)
    ranked = ranked[ranked["folds"] > 0]
    arms = {arm.coordinates: arm for arm in (tables.manifest.arms if among is None else among)}
    names = ranked[ARM].itertuples(index=False, name=None)
    place, arm = next(((place, arms[name]) for place, name in enumerate(names) if name in arms), (0, None))
    if arm is None:
        return None

    ranked = ranked.iloc[place:]
    equals = ranked[(ranked[HANDICAPS] == ranked[HANDICAPS].iloc[0]).all(axis=1)]
    results = tables.contest(dataset, tune_on, technique)
    folds = rows_where(results, **arm.coordinates._asdict())
    own, contenders = (rows.dropna(subset="threshold") for rows in (folds, results.merge(equals[ARM])))
    beaten = len(tables.heats.beaten_by(equals)) if arm.stage else 0
    luck = tables.heats.luck(equals, technique) if beaten else None
    promise = promise_of(tables.manifest, own, contenders, luck)
    best_of = len(ranked) + beaten * (technique == tables.manifest.study.techniques[0])
    return Selection(arm, cast(TuneOn, tune_on), technique, folds, best_of, promise)
