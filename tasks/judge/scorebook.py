"""Any score set of any arm: those that units kept, and those that follow from them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from hashlib import sha256
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid import threshold
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.blend import Weights, evidence_of
from threshgrid.tasks.fitting.splits import ALL_ROWS, Splitter, first_time
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Ledger, sets_for, stand_ins
from threshgrid.tasks.store.manifest import Arm, ArmCoordinates, Manifest, Unit
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.study.model import TuneOn
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import HOLDOUT_SETS, pooled

CACHED_SETS = 256
CACHED_ROWS = 12_000_000
WEIGHED_ROWS = 200_000  # of each class, that a large table's blend is weighed on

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
        largest = max(
            record.rows / manifest.designs[name].splits.folds for name, record in manifest.data.items()
        )
        self._stored = lru_cache(int(np.clip(CACHED_ROWS / largest, 1, CACHED_SETS)))(self._read_stored)
        self._thinned = lru_cache(CACHED_SETS)(self._read_thinned)
        self._weights: dict[tuple[object, ...], Weights] = {}

    def read(
        self, arm: Arm, iteration: int, fold: int, name: ScoreSet, *, by_row: bool = False
    ) -> Scores | None:
        """One score set, from the units that have finished. None if those are too few.

        The fold `ALL_ROWS` stands for the saved model, which is tuned on the sets of all folds together. A
        large table's scores may be condensed, unless they are wanted `by_row`.
        """
        found = self.folds(arm, iteration, fold, name)
        parts = list(found if by_row else map(self.evaluator(arm.dataset).compact, found))
        return pooled(parts) if parts else None

    def folds(self, arm: Arm, iteration: int, fold: int, name: ScoreSet) -> Iterator[Scores]:
        """The folds that make up a score set, one at a time and row by row."""
        if not arm.is_blend:
            return map(itemgetter(0), self._of_members(arm, iteration, fold, name, self._stored))
        # A guarantee's rows must not choose the weights that score them.
        is_set_aside = name in HOLDOUT_SETS
        set_aside = (
            next(self._of_members(arm, iteration, fold, "holdout", self._stored), None)
            if is_set_aside
            else None
        )
        if not (weights := self.weights(arm, iteration, fold, set_aside[0].rows if set_aside else None)):
            return iter(())
        return map(
            partial(self._blended, arm, weights), self._of_members(arm, iteration, fold, name, self._stored)
        )

    def weights(
        self, blend: Arm, iteration: int, fold: int, without: ArrayLike | None = None
    ) -> Weights | None:
        """The blend's weights for one fold, from its members' out-of-fold scores, `without` some rows."""
        left_out = np.asarray([] if without is None else without, dtype=np.intp)
        key = blend.coordinates, iteration, fold, sha256(left_out.tobytes()).digest()
        if key not in self._weights:
            folds = list(self._of_members(blend, iteration, fold, "out_of_fold", self._thinned))
            if not (folds and self.can_judge(blend.dataset)):
                return None
            scores = [pooled(parts) for parts in zip(*folds, strict=True)]
            used = ~np.isin(scores[0].rows, left_out)
            given = self.evaluator(blend.dataset).given_weights(scores[0])
            counts = np.ones(len(used)) if given is None else given
            evidence = np.array(list(self._evidence(blend, scores)))
            negative, positive = self._steps(blend.dataset)
            found = Weights.fit(evidence[:, used], scores[0].labels[used], counts[used])
            self._weights[key] = found.with_odds_times(positive / negative)
        return self._weights[key]

    def can_judge(self, dataset: str) -> bool:
        """Whether any weights, costs and times are at hand. They go with the data, which may be gone."""
        evaluator, record = self.evaluator(dataset), self.manifest.data[dataset]
        needs_data = evaluator.is_weighted or evaluator.cost_columns or "arrivals" in record.identity.content
        return not needs_data or self._folder.has_dataset(record)

    def behind(self, results: pd.DataFrame, *, by_row: bool = False) -> Iterator[TestedFold]:
        """The test scores behind these results, where they were kept. A holdout's model has its own."""
        keys = [*ArmCoordinates._fields, "iteration", "fold", results["tune_on"] == "holdout"]
        for (*coordinates, iteration, fold, _), rows in results.groupby(keys, observed=True):
            arm = self.manifest.arm_at(coordinates)
            unit = Unit(arm.recipe.key, int(str(iteration)), int(str(fold)))
            read = partial(self.read, arm, unit.iteration, unit.fold)
            if scores := read(sets_for(arm.recipe, rows["tune_on"].iloc[0])[1], by_row=True):
                scores = scores if by_row else self.evaluator(arm.dataset).compact(scores, rows["threshold"])
                yield TestedFold(arm, unit, scores, rows, read)

    @cached_property
    def _ledger(self) -> Ledger:
        return self._folder.read_ledger()

    def _of_members(
        self, arm: Arm, iteration: int, fold: int, name: ScoreSet, read: Callable[..., Scores | None]
    ) -> Iterator[list[Scores]]:
        """For each fold that goes into the set, and that all members have, their scores or the arm's own."""
        splits, places = arm.recipe.splits, [(fold, name)]
        if name == "out_of_fold" and (fold == ALL_ROWS or not arm.is_nested):
            places = stand_ins(splits, splits.folds if fold == ALL_ROWS else fold)
        elif fold == ALL_ROWS:
            places = [(each, name) for each in range(splits.folds)]
        members = arm.members or (arm.coordinates,)
        # The period before this one ends with rows whose labels were still to come.
        is_late = "arrivals" in arm.recipe.data.content and name == "out_of_fold" and fold != ALL_ROWS

        def of_place(place: tuple[int, ScoreSet]) -> list[Scores]:
            parts: list[Scores] = []
            for member in members:
                if not (own := read(member, iteration, *place)):
                    return []
                parts.append(replace(own, rows=parts[0].rows, labels=parts[0].labels) if parts else own)
            kept = self._has_arrived(arm, fold, parts[0]) if is_late else None
            return parts if kept is None else [one.only(kept) for one in parts if kept.any()]

        return filter(None, map(of_place, places))  # so that one fold is in memory at a time

    def _has_arrived(self, arm: Arm, fold: int, scores: Scores) -> Flags:
        dataset = self.evaluator(arm.dataset).dataset
        tested = Splitter(dataset, arm.recipe.splits, arm.recipe.seed).outer(0, fold).test
        assert dataset.times is not None and dataset.all_rows.arrivals is not None
        return dataset.all_rows.arrivals.take(scores.rows) <= first_time(dataset.times[tested])

    def _steps(self, dataset: str) -> tuple[int, int]:
        """One in how many negatives, and positives, a blend is weighed on."""
        record = self.manifest.data[dataset]
        sizes = (record.rows - record.positives, record.positives) if record.is_large else (0, 0)
        return sizes[0] // WEIGHED_ROWS + 1, sizes[1] // WEIGHED_ROWS + 1

    def _read_thinned(
        self, member: ArmCoordinates, iteration: int, fold: int, name: ScoreSet
    ) -> Scores | None:
        scores, steps = self._stored(member, iteration, fold, name), self._steps(member.dataset)
        if not scores or max(steps) == 1:
            return scores
        kept = np.zeros_like(scores.labels)
        for is_positive, step in enumerate(steps):
            kept[np.flatnonzero(scores.labels == is_positive)[::step]] = True
        return scores.only(kept)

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

    def _evidence(self, blend: Arm, scores: list[Scores]) -> Iterator[Floats]:
        members = zip(self.manifest.members(blend), scores, strict=True)
        return (evidence_of(one.values, are_probabilities=arm.probabilities) for arm, one in members)


def calibration_of(fold: TestedFold, tune_on: TuneOn, evaluator: ThresholdEvaluator) -> threshold.Calibration:
    name, _ = sets_for(fold.arm.recipe, tune_on)
    if (tuning := fold.read(name)) is None:
        raise InputError(
            f"The scores of {fold.arm.title} were not all kept. Run again with keep_scores = true."
        )
    return evaluator.calibrate(tuning, is_sample=name == "fitted", test=fold.scores)


def priorities(fold: TestedFold, evaluator: ThresholdEvaluator) -> Iterator[Floats]:
    """For each of the fold's results, what its threshold applies to: the scores, or what they give."""
    for tune_on, name in zip(fold.results["tune_on"], fold.results["technique"], strict=True):
        if not (technique := threshold.parse(name)).cuts_scores:
            calibration = calibration_of(fold, tune_on, evaluator)
            yield technique.priorities(fold.scores.values, calibration, evaluator.costs(fold.scores))
        else:
            yield fold.scores.values
