"""Any score set of any arm: those that units kept, and those that follow from them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.fitting.blend import Weights, evidence_of
from threshgrid.tasks.fitting.splits import ALL_ROWS, Splitter, has_arrived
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
        folds = self._of_members(arm, iteration, fold, name)
        if arm.is_blend:
            # A guarantee's rows must not choose the weights that score them.
            set_aside = self._of_members(arm, iteration, fold, "holdout") if name in HOLDOUT_SETS else []
            weights = self.weights(arm, iteration, fold, set_aside[0][0].rows if set_aside else None)
            if not weights:
                return None
            parts = [self._blended(arm, weights, scores) for scores in folds]
        else:
            parts = [own for (own,) in folds]
        return replace(pooled(parts), parts=tuple(parts)) if len(parts) > 1 else next(iter(parts), None)

    def weights(
        self, blend: Arm, iteration: int, fold: int, without: ArrayLike | None = None
    ) -> Weights | None:
        """The blend's weights for one fold, from its members' out-of-fold scores, `without` some rows."""
        left_out = np.asarray([] if without is None else without, dtype=np.intp)
        key = blend.coordinates, iteration, fold, left_out.tobytes()
        if key not in self._weights:
            folds = self._of_members(blend, iteration, fold, "out_of_fold")
            if not (folds and self.can_judge(blend.dataset)):
                return None
            scores = [pooled(parts) for parts in zip(*folds, strict=True)]
            used = ~np.isin(scores[0].rows, left_out)
            given = self.evaluator(blend.dataset).given_weights(scores[0])
            counts = np.ones(len(used)) if given is None else given
            evidence = self._evidence(blend, scores)
            self._weights[key] = Weights.fit(evidence[:, used], scores[0].labels[used], counts[used])
        return self._weights[key]

    def can_judge(self, dataset: str) -> bool:
        """Whether any weights, costs and times are at hand. They go with the data, which may be gone."""
        evaluator, record = self.evaluator(dataset), self.manifest.data[dataset]
        needs_data = evaluator.is_weighted or evaluator.cost_columns or "arrivals" in record.identity.content
        return not needs_data or self._folder.has_dataset(record)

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

    def _of_members(self, arm: Arm, iteration: int, fold: int, name: ScoreSet) -> list[list[Scores]]:
        """For each fold that goes into the set, and that all members have, their scores or the arm's own."""
        splits, places = arm.recipe.splits, [(fold, name)]
        if name == "out_of_fold" and (fold == ALL_ROWS or not arm.is_nested):
            places = stand_ins(splits, splits.folds if fold == ALL_ROWS else fold)
        elif fold == ALL_ROWS:
            places = [(each, name) for each in range(splits.folds)]
        members = arm.members or (arm.coordinates,)
        found = ([self._stored(member, iteration, *place) for member in members] for place in places)
        folds = [[one for one in parts if one] for parts in found if all(parts)]
        is_late = "arrivals" in arm.recipe.data.content
        if not (is_late and folds and name == "out_of_fold" and fold != ALL_ROWS):
            return folds
        # The period before this one ends with rows whose labels were still to come.
        dataset = self.evaluator(arm.dataset).dataset
        tested = Splitter(dataset, splits, arm.recipe.seed).outer(0, fold).test
        arrived = (has_arrived(dataset, parts[0].rows, tested) for parts in folds)
        return [
            [_only(one, kept) for one in parts]
            for parts, kept in zip(folds, arrived, strict=True)
            if kept.any()
        ]

    def _read_stored(
        self, member: ArmCoordinates, iteration: int, fold: int, name: ScoreSet
    ) -> Scores | None:
        arm = self.manifest.arm_at(member)
        state = self._ledger[unit := Unit(arm.recipe.key, iteration, fold)]
        if self._refit and state.answered and not state.kept:
            return self._refit(arm, unit, name)
        return self._folder.read_scores(unit, name, state.kept)

    def _blended(self, blend: Arm, weights: Weights, scores: list[Scores]) -> Scores:
        """The blend's scores, given each member's of the same rows."""
        falls, reliance = [one.reliance for one in scores if one.reliance], None
        if len(falls) == len(scores):
            reliance = dict(zip(falls[0], np.dot(weights.members, pd.DataFrame(falls)).tolist(), strict=True))
        values = weights.scores(self._evidence(blend, scores))
        return Scores(scores[0].rows, scores[0].labels, values, weights.prior, reliance=reliance)

    def _evidence(self, blend: Arm, scores: list[Scores]) -> Floats:
        members = zip(self.manifest.members(blend), scores, strict=True)
        return np.array(
            [evidence_of(one.values, are_probabilities=arm.probabilities) for arm, one in members]
        )


def _only(scores: Scores, kept: Flags) -> Scores:
    return replace(scores, rows=scores.rows[kept], labels=scores.labels[kept], values=scores.values[kept])
