"""How long a unit takes and how much room it needs: a rough guess, corrected by every measurement."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tasks.store.manifest import Arm, Manifest
from tasks.units.scoring import HOLDOUT_SETS, OUTER_SETS


class Pace(NamedTuple):
    """Core-seconds: for a fit however small, and for each million cells fitted or scored."""

    fixed: float
    fitting: float
    scoring: float


# Only the order of magnitude matters: these decide what starts first until real times come in.
ROUGH_PACES = {
    "logistic_regression": Pace(0.005, 0.04, 0.005),
    "best_column": Pace(0.005, 0.03, 0.005),
    "xgboost": Pace(0.03, 0.3, 0.02),
    "extra_trees": Pace(0.1, 1.2, 0.15),
    "random_forest": Pace(0.15, 7.0, 0.1),
    "catboost": Pace(1.0, 6.0, 0.03),
}
UNKNOWN_PACE = Pace(0.1, 2.0, 0.1)
SECONDS_A_UNIT = 0.005
SECONDS_A_ROW_ANSWERED = 6e-8
BYTES_A_SCORE = 8.2  # with its row number and label
BYTES_AN_ANSWER = 400  # in a pack and in the results
BYTES_A_WORKER = 400 * 2**20  # Python and the libraries
BYTES_A_FITTED_CELL = 24  # the encoded rows, and what a learner builds from them
BYTES_A_ROW = 120  # row numbers, scores and their sorted copies

Sets = frozenset[str]


@dataclass
class _Tally:
    measured: float = 0.0
    guessed: float = 0.0


class CostModel:
    def __init__(self, manifest: Manifest, timings: Iterable[tuple[str, Sets, float]] = ()) -> None:
        self._manifest = manifest
        self._paces: dict[str, Pace] = {}
        self._tallies: defaultdict[object, _Tally] = defaultdict(_Tally)
        self._guesses: dict[tuple[str, Sets], float] = {}
        arms = {arm.recipe.key: arm for arm in manifest.arms}
        for recipe, sets, seconds in timings:
            if recipe in arms:
                self.observe(arms[recipe], sets, seconds)

    def set_pace(self, arm: Arm, pace: Pace) -> None:
        self._paces[arm.recipe.key] = pace
        self._guesses.clear()

    def observe(self, arm: Arm, sets: Sets, seconds: float) -> None:
        for kin in self._kin(arm, sets):
            self._tallies[kin].measured += seconds
            self._tallies[kin].guessed += self._guess(arm, sets)

    def is_measured(self, arm: Arm, sets: Sets) -> bool:
        return self._kin(arm, sets)[0] in self._tallies

    def seconds(self, arm: Arm, sets: Sets) -> float:
        """Core-seconds for one unit that has to compute `sets`, scaled by its nearest measured kin."""
        piloted = arm.recipe.key in self._paces
        for kin in () if piloted and sets else self._kin(arm, sets):
            if tally := self._tallies.get(kin):
                return self._guess(arm, sets) * tally.measured / tally.guessed
        return self._guess(arm, sets)

    def disk_bytes(self, arm: Arm, sets: Sets, questions: int) -> float:
        scores = sum(self._rows(arm, name) for name in sets) if self._manifest.study.keep_scores else 0
        return scores * BYTES_A_SCORE + questions * BYTES_AN_ANSWER

    def memory_bytes(self, arm: Arm) -> float:
        """For one worker. The data itself is mapped, and shared by all on a node."""
        cells = arm.fitted_rows * self.width(arm)
        return BYTES_A_WORKER + cells * BYTES_A_FITTED_CELL + self._all_rows(arm) * BYTES_A_ROW

    def width(self, arm: Arm) -> int:
        features = self._manifest.data[arm.dataset].columns.features
        return sum(len(feature.levels) if feature.levels else 1 for feature in features)

    def _kin(self, arm: Arm, sets: Sets) -> tuple[object, ...]:
        if not sets:
            return ((arm.dataset, "answers only"),)
        return (arm.recipe.key, sets), (arm.dataset, arm.classifier)

    def _guess(self, arm: Arm, sets: Sets) -> float:
        key = arm.recipe.key, sets
        if key not in self._guesses:
            pace = self._paces.get(arm.recipe.key) or ROUGH_PACES.get(arm.recipe.learner.name, UNKNOWN_PACE)
            megacells = self.width(arm) / 1e6
            fitted = [share * arm.fitted_rows for share in self._fits(arm, sets)]
            self._guesses[key] = (
                sum(pace.fixed + pace.fitting * rows * megacells for rows in fitted)
                + sum(pace.scoring * self._rows(arm, name) * megacells for name in sets)
                + SECONDS_A_UNIT
                + SECONDS_A_ROW_ANSWERED * self._all_rows(arm)
            )
        return self._guesses[key]

    def _fits(self, arm: Arm, sets: Sets) -> list[float]:
        """Each model that `sets` need, as its share of a whole training fold."""
        inner, holdout = arm.recipe.splits.inner_folds, arm.recipe.splits.holdout
        return (
            [1.0] * bool(sets & OUTER_SETS)
            + [1 - 1 / inner] * (inner if "out_of_fold" in sets else 0)
            + [1 - holdout] * bool(sets & HOLDOUT_SETS)
        )

    def _rows(self, arm: Arm, name: str) -> float:
        test = self._all_rows(arm) / max(arm.recipe.splits.folds, 2)
        training = self._all_rows(arm) - test
        by_set = {"test": test, "holdout_test": test, "fitted": arm.fitted_rows}
        return (by_set | {"holdout": training * arm.recipe.splits.holdout}).get(name, training)

    def _all_rows(self, arm: Arm) -> int:
        return self._manifest.data[arm.dataset].rows
