"""Each question's arms in the order of their ranking, with the figures that the verdict quotes."""

from typing import NamedTuple

from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.tables.columns import ARM, CONTEST, KEYS
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.verdicts import ArmVerdict


class Contest(NamedTuple):
    """One question on one data set, for which arms are ranked against each other."""

    dataset: str
    tune_on: str
    technique: str


class RankedArm(NamedTuple):
    """An arm in one contest. The fields after `arm` are columns of the standings, thresholds and times."""

    arm: Arm
    verdict: ArmVerdict
    measure: str  # the name of the yardstick
    mean: float  # of the yardstick, over the test folds: the standings' `score`
    credit: float  # that mean, less what breaking a constraint gained
    short: bool  # of a constraint
    difference: float  # in credit, from the best arm
    difference_low: float
    difference_high: float
    margin: float
    folds: int  # with a threshold
    failed: int
    infeasible: int
    degenerate: int
    threshold: float
    threshold_min: float
    threshold_max: float
    tpr: float
    fit_seconds: float

    @property
    def lead(self) -> Expectation:
        """Its difference from the best arm, with the 95% interval."""
        return Expectation(self.difference, self.difference_low, self.difference_high)


def ranked_arms(tables: Tables) -> dict[Contest, list[RankedArm]]:
    """The arms that have results in each contest, best first."""
    table = tables.standings.merge(tables.thresholds.drop(columns="folds"), on=KEYS)
    table = table.merge(tables.times[[*ARM, "fit_seconds"]], on=ARM, how="left")
    table = table.rename(columns={"score": "mean"})
    parts = (
        table[names].itertuples(index=False, name=None)
        for names in (CONTEST, ARM, list(RankedArm._fields[1:]))
    )
    contests: dict[Contest, list[RankedArm]] = {}
    for contest, coordinates, figures in zip(*parts, strict=True):
        ranked = RankedArm(tables.manifest.arm_at(coordinates), *figures)
        contests.setdefault(Contest(*contest), []).append(ranked)
    return contests
