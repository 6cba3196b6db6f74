"""For each question: the arm to use, how well it does, and how sure that is."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.catch import Catch
from threshgrid.analysis.ranked import Contest, RankedArm, ranked_arms
from threshgrid.analysis.wording import measure_title
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.store.manifest import Arm, DataRecord
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST
from threshgrid.tasks.tables.gather import is_weighted, rows_where
from threshgrid.tasks.tables.money import promised_money
from threshgrid.tasks.tables.promise import Expectation, Promise
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.rival import Rival, rival_of
from threshgrid.tasks.tables.selection import Selection, select
from threshgrid.tasks.tables.subgroups import subgroup_table
from threshgrid.tasks.tables.verdicts import ArmVerdict
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.threshold.objectives import Money

MIN_MISSES = 3  # folds; fewer can all break a constraint by chance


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

    @property
    def cheaper_without(self) -> str:
        """What to flag, nothing or everything, if that is allowed and costs no more than the best arm."""
        if not self.money or threshold.parse(self.technique).constraints:
            return ""
        savings = {
            "nothing": self.money.saving_against_nothing,
            "everything": self.money.saving_against_everything,
        }
        return next((rule for rule, saving in savings.items() if saving is not None and saving <= 0), "")

    @cached_property
    def baseline(self) -> RankedArm | None:
        """The best of the one-column arms, if one has a threshold."""
        return next((row for row in self.ranked if row.arm.is_baseline and row.folds), None)

    @property
    def tally(self) -> Counter[ArmVerdict]:
        """How many of the other arms got each verdict."""
        return Counter(row.verdict for row in self.ranked[1:])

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
