"""How long a unit takes and how much room it needs: a rough guess, corrected by every measurement."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from threshgrid.tasks.fitting.forms import width_of
from threshgrid.tasks.fitting.large import ENCODER_ROWS, trains_from_disk
from threshgrid.tasks.fitting.learners import learner_as_named
from threshgrid.tasks.fitting.recipe import Component
from threshgrid.tasks.store.ledger import Timing
from threshgrid.tasks.store.manifest import Arm, Manifest
from threshgrid.tasks.study.learners import BUILT_IN, CostRates, Learner, plain_name
from threshgrid.tasks.units.answers import condenses
from threshgrid.tasks.units.scoring import HOLDOUT_SETS, OUTER_SETS

SECONDS_PER_UNIT = 0.005
SECONDS_PER_ANSWERED_ROW = 6e-8
SECONDS_PER_CHARACTER = 4e-7  # of the texts, for each fit
BYTES_PER_SCORE = 8.2  # with its row number and label
BYTES_PER_ANSWER = 400  # in a pack and in the results
BYTES_PER_WORKER = 400 * 2**20  # Python and the libraries
BYTES_PER_FITTED_CELL = 24  # the encoded rows, and what a learner builds from them
BYTES_PER_ROW = 120  # row numbers, scores and their sorted copies
BYTES_PER_CONDENSED_ROW = 30  # the same, where only one fold is whole at a time
BYTES_PER_SCORED_ROW = 50
BYTES_PER_ROW_ON_DISK = 40  # what XGBoost holds of it in memory

ScoreSets = frozenset[str]


@dataclass
class _Totals:
    measured: float = 0.0
    guessed: float = 0.0


class CostModel:
    """Estimates each unit's time, disk and memory."""

    def __init__(self, manifest: Manifest, timings: Iterable[Timing] = ()) -> None:
        self._manifest = manifest
        self._rates: dict[str, CostRates] = {}
        self._totals: defaultdict[object, _Totals] = defaultdict(_Totals)
        self._guesses: dict[tuple[str, ScoreSets], float] = {}
        arms = {arm.recipe.key: arm for arm in manifest.arms}
        for recipe, sets, seconds in timings:
            if recipe in arms:
                self.observe(arms[recipe], sets, seconds)

    def set_rates(self, arm: Arm, rates: CostRates) -> None:
        self._rates[arm.recipe.key] = rates
        self._guesses.clear()

    def observe(self, arm: Arm, sets: ScoreSets, seconds: float) -> None:
        """Takes in the core-seconds of one unit, which correct the estimates for similar ones."""
        for key in self._similar_keys(arm, sets):
            self._totals[key].measured += seconds
            self._totals[key].guessed += self._guess(arm, sets)

    def is_measured(self, arm: Arm, sets: ScoreSets) -> bool:
        return self._similar_keys(arm, sets)[0] in self._totals

    def seconds(self, arm: Arm, sets: ScoreSets) -> float:
        """The core-seconds of a unit that computes `sets`: a guess, scaled by similar measured units."""
        piloted = arm.recipe.key in self._rates
        for key in () if piloted and sets else self._similar_keys(arm, sets):
            if totals := self._totals.get(key):
                return self._guess(arm, sets) * totals.measured / totals.guessed
        return self._guess(arm, sets)

    def disk_bytes(self, arm: Arm, sets: ScoreSets, questions: int) -> float:
        is_kept = self._manifest.study.keep_scores or not questions
        scores = sum(self._rows(arm, name) for name in sets) if is_kept else 0
        return scores * BYTES_PER_SCORE + questions * BYTES_PER_ANSWER

    def memory_bytes(self, arm: Arm) -> float:
        """The memory that one worker needs. The data itself is mapped, and shared by all on a node."""
        record, rows = self._manifest.data[arm.dataset], arm.fitted_rows
        if not record.is_large:
            return (
                BYTES_PER_WORKER
                + rows * self.width(arm) * BYTES_PER_FITTED_CELL
                + record.rows * BYTES_PER_ROW
            )
        scores = self._rows(arm, "test") * BYTES_PER_SCORED_ROW
        if trains_from_disk(arm.recipe, record.columns, rows):
            scores, rows = scores + rows * BYTES_PER_ROW_ON_DISK, ENCODER_ROWS
        elif (sampler := arm.recipe.sampler) and sampler.name != "undersample":
            rows = max(rows, record.rows)  # the sampler starts from them all
        encoded = 2 * np.dtype(learner_as_named(arm.recipe.learner).dtype).itemsize + 2  # twice, and binned
        fit = rows * (self.width(arm) * encoded + len(record.columns.features) * BYTES_PER_FITTED_CELL)
        return BYTES_PER_WORKER + max(fit, scores)

    def judging_bytes(self, dataset: str) -> float:
        """The memory that the judge needs for a large table, and 0 for any other."""
        record = self._manifest.data[dataset]
        each = BYTES_PER_CONDENSED_ROW if condenses(self._manifest, dataset) else BYTES_PER_ROW
        return (BYTES_PER_WORKER + record.rows * each) * record.is_large

    def width(self, arm: Arm) -> int:
        return width_of(self._manifest.data[arm.dataset].columns, arm.recipe.learner.form)

    def _similar_keys(self, arm: Arm, sets: ScoreSets) -> tuple[object, ...]:
        if not sets:
            return ((arm.dataset, "answers only"),)
        return (arm.recipe.key, sets), (arm.dataset, arm.classifier)

    def _guess(self, arm: Arm, sets: ScoreSets) -> float:
        key = arm.recipe.key, sets
        if key not in self._guesses:
            rates = self._rates.get(arm.recipe.key) or _rough_rates(arm.recipe.learner)
            megacells = self.width(arm) / 1e6
            fitted = [share * arm.fitted_rows for share in self._fits(arm, sets)]
            record = self._manifest.data[arm.dataset]
            characters = record.rows * sum(column.length for column in record.columns.columns)
            self._guesses[key] = (
                sum(rates.fixed + rates.fitting * rows * megacells for rows in fitted)
                + sum(rates.scoring * self._rows(arm, name) * megacells for name in sets)
                + SECONDS_PER_CHARACTER * characters * len(fitted)
                + SECONDS_PER_UNIT
                + SECONDS_PER_ANSWERED_ROW * self._all_rows(arm)
            )
        return self._guesses[key]

    def _fits(self, arm: Arm, sets: ScoreSets) -> list[float]:
        """Each model that `sets` need, as its share of a whole training fold."""
        inner, holdout = arm.recipe.splits.inner_folds or 1, arm.recipe.splits.holdout
        return (
            [1.0] * bool(sets & OUTER_SETS)
            + [1 - 1 / max(inner, 2)] * (inner if "out_of_fold" in sets else 0)
            + [1 - holdout] * bool(sets & HOLDOUT_SETS)
        )

    def _rows(self, arm: Arm, name: str) -> float:
        test = self._all_rows(arm) / max(arm.recipe.splits.folds, 2)
        training = self._all_rows(arm) - test
        by_set = {"test": test, "holdout_test": test, "fitted": arm.fitted_rows}
        return (by_set | {"holdout": training * arm.recipe.splits.holdout}).get(name, training)

    def _all_rows(self, arm: Arm) -> int:
        return self._manifest.data[arm.dataset].rows


def _rough_rates(component: Component) -> CostRates:
    """The learner's usual rates, in proportion to its number of trees."""
    learner = BUILT_IN.get(component.name) or Learner(component.name)
    trees = {plain_name(name): value for name, value in component.params.items()}.get("n_estimators")
    share = trees / learner.default_trees if isinstance(trees, int) and learner.default_trees else 1
    return CostRates(*(share * rate for rate in learner.rough_rates))
