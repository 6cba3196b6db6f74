"""Any score set of any arm: those that units kept, and those that follow from them."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.fitting.blend import Weights, evidence_of
from threshgrid.tasks.fitting.splits import ALL_ROWS
from threshgrid.tasks.store.duties import sets_for, stand_ins
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, ArmCoordinates, Manifest, Unit
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import HOLDOUT_SETS, pooled

CACHED_SETS = 256

Refit = Callable[[Arm, Unit, ScoreSet], Scores]


class TestedFold(NamedTuple):
    arm: Arm
    unit: Unit
    scores: Scores
    results: pd.DataFrame  # one row for each threshold that was measured on those scores
    read: Callable[[ScoreSet], Scores | None]  # any of the unit's score sets


class Scorebook:
    """A run's scores, as they stand when they are first read.

    `refit` makes those of a finished unit that kept none. Without it, they are missing.
    """

    def __init__(self, folder: RunFolder, manifest: Manifest, refit: Refit | None = None) -> None:
        self.manifest, self._folder, self._refit = manifest, folder, refit
        self.evaluator = cache(partial(ThresholdEvaluator.of, folder, manifest))  # by data set
        self._stored = lru_cache(CACHED_SETS)(self._read_stored)
        self._weights: dict[tuple[object, ...], Weights] = {}

    def read(self, arm: Arm, iteration: int, fold: int, name: ScoreSet) -> Scores | None:
        """One score set, from the units that have finished. None if those are too few.

        The fold `ALL_ROWS` stands for the saved model, which is tuned on the sets of all folds together.
        """
        if not (scores := self._of_members(arm, iteration, fold, name)) or not arm.is_blend:
            return next(iter(scores), None)
        # A guarantee holds only if its rows had no say in the model.
        set_aside = self._of_members(arm, iteration, fold, "holdout") if name in HOLDOUT_SETS else []
        weights = self.weights(arm, iteration, fold, set_aside[0].rows if set_aside else None)
        return weights and self.blended(arm, weights, scores)

    def weights(
        self, blend: Arm, iteration: int, fold: int, without: ArrayLike | None = None
    ) -> Weights | None:
        """The blend's weights for one fold, from its members' out-of-fold scores, `without` some rows."""
        key = blend.coordinates, iteration, fold, without is None
        if key not in self._weights:
            if not (scores := self._of_members(blend, iteration, fold, "out_of_fold")):
                return None
            first, evaluator = scores[0], self.evaluator(blend.dataset)
            used = ~np.isin(first.rows, [] if without is None else without)
            given = evaluator.given_weights(first)
            self._weights[key] = Weights.fit(
                self._evidence(blend, scores)[:, used],
                first.labels[used],
                None if given is None else given[used],
            )
        return self._weights[key]

    def blended(self, blend: Arm, weights: Weights, scores: list[Scores]) -> Scores:
        """The blend's scores, given each member's of the same rows."""
        falls = [one.reliance for one in scores if one.reliance]
        reliance = np.dot(weights.members, pd.DataFrame(falls)) if len(falls) == len(scores) else None
        return Scores(
            scores[0].rows,
            scores[0].labels,
            weights.scores(self._evidence(blend, scores)),
            prior=weights.prior,
            reliance=None if reliance is None else dict(zip(falls[0], reliance.tolist(), strict=True)),
        )

    def behind(self, results: pd.DataFrame) -> Iterator[TestedFold]:
        """The test scores behind these results, where they were kept. A holdout's model has its own."""
        keys = [*ArmCoordinates._fields, "iteration", "fold", results["tune_on"] == "holdout"]
        for (*coordinates, iteration, fold, _), rows in results.groupby(keys, observed=True):
            arm = self.manifest.arm_at(coordinates)
            unit = Unit(arm.recipe.key, int(str(iteration)), int(str(fold)))
            read = partial(self.read, arm, unit.iteration, unit.fold)
            if scores := read(sets_for(arm.recipe, rows["tune_on"].iloc[0])[1]):
                yield TestedFold(arm, unit, scores, rows, read)

    @cached_property
    def _ledger(self) -> Ledger:
        return self._folder.read_ledger()

    def _of_members(self, arm: Arm, iteration: int, fold: int, name: ScoreSet) -> list[Scores]:
        """The set of each member, or of the arm itself, from the folds that all of them have."""
        splits, places = arm.recipe.splits, [(fold, name)]
        if name == "out_of_fold" and (fold == ALL_ROWS or not arm.is_nested):
            places = stand_ins(splits, splits.folds if fold == ALL_ROWS else fold)
        elif fold == ALL_ROWS:
            places = [(each, name) for each in range(splits.folds)]
        members = arm.members or (arm.coordinates,)
        found = ([self._stored(member, iteration, *place) for member in members] for place in places)
        whole = [[one for one in parts if one] for parts in found if all(parts)]
        return [pooled(parts) for parts in zip(*whole, strict=True)]

    def _read_stored(
        self, member: ArmCoordinates, iteration: int, fold: int, name: ScoreSet
    ) -> Scores | None:
        arm = self.manifest.arm_at(member)
        state = self._ledger[unit := Unit(arm.recipe.key, iteration, fold)]
        if self._refit and state.answered and not state.kept:
            return self._refit(arm, unit, name)
        return self._folder.read_scores(unit, name, state.kept)

    def _evidence(self, blend: Arm, scores: list[Scores]) -> Floats:
        members = zip(self.manifest.members(blend), scores, strict=True)
        return np.array(
            [evidence_of(one.values, are_probabilities=arm.probabilities) for arm, one in members]
        )
