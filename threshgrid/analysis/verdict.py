"""For each question: the arm to use, how well it does, and how sure that is."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.catch import Catch, Flagged, saving
from threshgrid.analysis.wording import blend_in_words, daily_rule, measure_title, model_in_words
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.store.manifest import Arm, DataRecord
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST
from threshgrid.tasks.tables.promise import Expectation, Promise, promised_money
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, CONTEST, KEYS, is_weighted, rows_where
from threshgrid.tasks.tables.selection import Rival, Selection, rival_of, select
from threshgrid.tasks.tables.statistics import ArmVerdict, verdict_in_words
from threshgrid.tasks.tables.subgroups import subgroup_table
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.objectives import Money

MIN_MISSES = 3  # folds; fewer can all break a constraint by chance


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
    sign: int  # -1 if lower is better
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

    @property
    def standing(self) -> str:
        """Its verdict, as it is shown beside that interval."""
        return verdict_in_words(self.verdict, self.difference_low, self.difference_high, self.sign)


def ranked_arms(tables: Tables) -> dict[Contest, list[RankedArm]]:
    """The arms that have results in each contest, best first."""
    table = tables.standings.merge(tables.thresholds.drop(columns="folds"), on=KEYS)
    table = table.merge(tables.times[[*ARM, "fit_seconds"]], on=ARM, how="left")
    table = table.merge(tables.ranked[[*KEYS, "sign"]], on=KEYS).rename(columns={"score": "mean"})
    parts = (
        table[names].itertuples(index=False, name=None)
        for names in (CONTEST, ARM, list(RankedArm._fields[1:]))
    )
    contests: dict[Contest, list[RankedArm]] = {}
    for contest, coordinates, figures in zip(*parts, strict=True):
        ranked = RankedArm(tables.manifest.arm_at(coordinates), *figures)
        contests.setdefault(Contest(*contest), []).append(ranked)
    return contests


@dataclass(frozen=True)
class Conclusion:
    """The verdict on one question and data set: the ranked arms, and the figures of the best."""

    dataset: str
    tune_on: str
    technique: str
    ranked: list[RankedArm]  # best first
    tables: Tables

    @property
    def best(self) -> RankedArm:
        return self.ranked[0]

    @property
    def arm(self) -> Arm:
        return self.best.arm

    @property
    def has_winner(self) -> bool:
        """Whether any arm found a threshold. What describes the best arm needs one."""
        return bool(self.ranked and self.best.folds)

    @property
    def question(self) -> dict[str, str]:
        return {"dataset": self.dataset, "tune_on": self.tune_on, "technique": self.technique}

    @property
    def coordinates(self) -> dict[str, str]:
        return self.arm.coordinates._asdict()

    @cached_property
    def selection(self) -> Selection:
        selection = select(self.tables, self.dataset, self.tune_on, self.technique)
        assert selection, "only a conclusion with a winner has a promise"
        return selection

    @property
    def promise(self) -> Promise:
        return self.selection.promise

    @property
    def threshold(self) -> float | None:
        """The threshold that `fit` saves, or None if only `fit` can find it."""
        return self.selection.threshold

    @property
    def nearest_threshold(self) -> float:
        """That threshold or, where it is not known yet, the mean of the folds'."""
        return float(f"{self.best.threshold:.3g}") if self.threshold is None else self.threshold

    @property
    def stated_threshold(self) -> str:
        if threshold.parse(self.technique).keys:
            return "none"
        return "about " * (self.threshold is None) + repr(self.nearest_threshold).removesuffix(".0")

    @property
    def model(self) -> str:
        """The best arm in words that need no glossary."""
        if self.arm.is_blend:
            return blend_in_words(self.members)
        return model_in_words(self.arm, self.chosen_column if self.arm.is_baseline else "")

    @property
    def rule(self) -> str:
        """A sentence on which rows to flag."""
        if isinstance(technique := threshold.parse(self.technique), TopPerDay):
            return daily_rule(technique)
        subject = "expected gain" if technique.ranks_by_gain else "score"
        if self.threshold is None:
            return (
                f"Flag a row when its {subject} reaches the threshold that `fit` finds. In the tests, that "
                f"was {self.stated_threshold}."
            )
        return f"Flag a row when its {subject} is at least {self.stated_threshold}."

    @property
    def members(self) -> list[Arm]:
        """The arms that have a weight in the data set's blend."""
        weights = rows_where(self.tables.blend, dataset=self.dataset).query("weight > 0")
        return list(map(self.tables.manifest.arm_at, weights[ARM].itertuples(index=False)))

    @property
    def chosen_column(self) -> str:
        """The column that the best one-column arm used, with "mostly" if the folds disagree."""
        assert self.baseline
        chosen = rows_where(self.tables.chosen_columns, **self.baseline.arm.coordinates._asdict())
        return f"{'mostly ' * (len(chosen) > 1)}{chosen['chosen_column'].iloc[0]}"

    @property
    def money(self) -> Money | None:
        """What the promise comes to in 10,000 rows, if the technique is a cost."""
        return promised_money(self.selection.folds, self.promise)

    @cached_property
    def rival(self) -> Rival | None:
        """The comparison with today's rule, if the study names a `baseline`."""
        return rival_of(self.tables, self.selection)

    @property
    def expected(self) -> Expectation:
        """What the best arm promises by the technique's yardstick."""
        return self.promise.yardstick

    @property
    def yardstick(self) -> Yardstick:
        return Yardstick.of(self.tables.manifest.study, self.technique)

    @property
    def measure(self) -> str:
        """The yardstick's title."""
        return measure_title(self.yardstick.measure)

    @property
    def catch(self) -> Catch:
        return Catch.promised(self.promise, self.technique)

    @property
    def record(self) -> DataRecord:
        return self.tables.manifest.data[self.dataset]

    @property
    def splits(self) -> Splits:
        return self.tables.manifest.designs[self.dataset].splits

    @property
    def is_by_time(self) -> bool:
        return self.splits.kind == "time"

    @property
    def interval_title(self) -> str:
        """What the promise's intervals are, as a heading."""
        return "95% interval" + " (next period)" * self.is_by_time

    @property
    def is_weighted(self) -> bool:
        return is_weighted(self.tables.manifest, self.dataset)

    @cached_property
    def is_provisional(self) -> bool:
        """Whether some of the data set's folds have yet to run."""
        manifest = self.tables.manifest
        is_racing = manifest.is_racing and any(
            arm.stage == "heat" and arm.dataset == self.dataset for arm in manifest.entrants
        )
        return is_racing or bool(rows_where(self.tables.thresholds, dataset=self.dataset)["pending"].any())

    @property
    def misses_constraint(self) -> bool:
        """Whether the best arm is short of its constraint, seldom has a threshold, or never keeps it."""
        met = self.selection.folds["constraints_met"].dropna()
        never = len(self.selection.folds) >= MIN_MISSES and len(met) > 0 and not met.any()
        return bool(self.best.short or 2 * self.best.infeasible > len(self.selection.folds) or never)

    def allows(self, flagged: Flagged) -> bool:
        """Whether flagging nothing, or everything, keeps the technique's constraints."""
        sizes, none = np.array([[self.promise.prevalence], [1 - self.promise.prevalence]]), np.zeros((2, 1))
        counts = threshold.Counts(*((*sizes, *none) if flagged == "everything" else (*none, *sizes)))
        return all(rule.holds(counts).all() for rule in threshold.parse(self.technique).constraints)

    @property
    def without_model(self) -> Flagged:
        """What is cheaper to flag with no model, under a cost. A constraint may forbid everything."""
        money, is_free = self.money, self.allows("everything")
        nothing, everything = (
            (money.saving_against_nothing, money.saving_against_everything) if money else (0, 0)
        )
        return "everything" if is_free and (everything or 0) < (nothing or 0) else "nothing"

    @property
    def saving(self) -> Expectation | None:
        """What the best arm saves in 10,000 rows against that, if the technique is a cost."""
        return saving(self.money, self.expected, self.without_model) if self.money else None

    @cached_property
    def baseline(self) -> RankedArm | None:
        """The best of the one-column arms, if one has a threshold."""
        return next((row for row in self.ranked if row.arm.is_baseline and row.folds), None)

    @property
    def tally(self) -> Counter[str]:
        """How many of the other arms have each standing."""
        return Counter(row.standing for row in self.ranked[1:])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The best arm's rows of the subgroup table, which take far less reading than all of it."""
        tables = self.tables
        wanted = self.has_winner and tables.manifest.study.datasets[self.dataset].report_by
        rows = (
            rows_where(tables.results, **self.coordinates | self.question) if wanted else tables.results[:0]
        )
        return subgroup_table(tables.folder, tables.manifest, rows, tables.scores)


@lru_cache(maxsize=1)  # the page and the terminal both ask, and a promise takes time to find
def conclusions(tables: Tables) -> dict[str, list[Conclusion]]:
    """Each data set's conclusions: every technique on the most trusted `tune_on`, and then on the others."""
    study, contests = tables.manifest.study, ranked_arms(tables)
    trusted = [tune_on for tune_on in MOST_TRUSTED_FIRST if tune_on in study.tune_on]
    questions = dict.fromkeys(
        ("holdout" if threshold.parse(technique).needs_holdout else tune_on, technique)
        for tune_on in trusted
        for technique in study.techniques
    )
    return {
        name: [
            Conclusion(name, *asked, contests.get(Contest(name, *asked), []), tables) for asked in questions
        ]
        for name in tables.manifest.data
    }
