"""The score sets of one unit, and the models that make them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.fitting.model import FittedModel, train
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.fitting.reliance import reliance
from threshgrid.tasks.fitting.samplers import Sample
from threshgrid.tasks.fitting.splits import Rows, Split, Splitter
from threshgrid.tasks.store.manifest import Question
from threshgrid.tasks.store.records import Scores, ScoreSet
from threshgrid.tasks.study.model import TuneOn

OUTER_SETS: frozenset[ScoreSet] = frozenset({"test", "fitted", "training_fold"})
HOLDOUT_SETS: frozenset[ScoreSet] = frozenset({"holdout", "holdout_test"})


def sets_for(recipe: Recipe, tune_on: TuneOn) -> tuple[ScoreSet, ScoreSet]:
    """The set that a threshold is chosen on, and the set that it is measured on."""
    if tune_on == "holdout":
        return "holdout", "holdout_test"
    if tune_on == "fitted" and recipe.sampler is None:
        return "training_fold", "test"  # the same rows, so they are scored and stored once
    return tune_on, "test"


def sets_needed(recipe: Recipe, questions: Iterable[Question]) -> frozenset[ScoreSet]:
    """The score sets that it takes to answer these questions. With none, as in a heat, the test scores."""
    names = frozenset(name for question in questions for name in sets_for(recipe, question.tune_on))
    return names or frozenset({"test"})


class Deployment(NamedTuple):
    """A model to save, and the scores to tune its threshold on."""

    model: FittedModel
    tuning: Scores
    stand_ins: list[
        tuple[FittedModel, Rows]
    ]  # the other models that gave those scores, and their training rows


@dataclass(frozen=True)
class Scorer:
    """Fits the models of one unit, and scores rows with them."""

    dataset: Dataset
    recipe: Recipe
    iteration: int
    fold: int
    draw: int
    threads: int = 1

    def compute(self, names: frozenset[ScoreSet]) -> dict[ScoreSet, Scores]:
        """The named score sets, from only the models that they need.

        A set comes out the same whatever is asked with it.
        """
        if not names:
            return {}
        splitter = Splitter(self.dataset, self.recipe.splits, self.recipe.seed)
        outer = splitter.outer(self.draw, self.fold)
        scores: dict[ScoreSet, Scores] = {}
        if names & OUTER_SETS:
            scores |= self._outer(outer, names)
        if "out_of_fold" in names:
            scores["out_of_fold"] = pooled(
                [self._score(model, split.test) for model, split in self._inner(splitter, outer.train)]
            )
        if names & HOLDOUT_SETS:
            kept, set_aside = splitter.holdout(outer.train, self.draw, self.fold)
            model, _ = self._train(kept, "holdout")
            scores["holdout"] = self._score(model, set_aside)
            scores["holdout_test"] = self._test(model, outer.test)
        return scores

    def deploy(self, tune_on: TuneOn) -> Deployment:
        """A model of all the rows, and the scores to tune it on. It is a unit with no test fold."""
        splitter = Splitter(self.dataset, self.recipe.splits, self.recipe.seed)
        rows = np.arange(len(self.dataset.labels))
        if tune_on == "holdout":
            kept, set_aside = splitter.holdout(rows, self.draw, self.fold)
            model, _ = self._train(kept, "holdout")
            return Deployment(model, self._score(model, set_aside), [])
        model, sample = self._train(rows, "outer")
        if tune_on == "out_of_fold":
            inner = list(self._inner(splitter, rows))
            tuning = pooled([self._score(one, split.test) for one, split in inner])
            return Deployment(model, tuning, [(one, split.train) for one, split in inner])
        tuning = _score_sample(model, sample) if tune_on == "fitted" else self._score(model, rows)
        return Deployment(model, tuning, [])

    def _outer(self, outer: Split, names: frozenset[ScoreSet]) -> dict[ScoreSet, Scores]:
        model, sample = self._train(outer.train, "outer")
        scores: dict[ScoreSet, Scores] = {}
        if "test" in names:
            scores["test"] = self._test(model, outer.test)
        if "training_fold" in names:
            scores["training_fold"] = self._score(model, outer.train)
        if "fitted" in names:
            scores["fitted"] = _score_sample(model, sample)
        return scores

    def _inner(self, splitter: Splitter, rows: Rows) -> Iterator[tuple[FittedModel, Split]]:
        for index, split in enumerate(splitter.inner(rows, self.draw, self.fold)):
            yield self._train(split.train, "inner", index)[0], split

    def _train(self, rows: Rows, *role: object) -> tuple[FittedModel, Sample]:
        return train(self.dataset, self.recipe, rows, (self.iteration, self.fold, *role), self.threads)

    def _test(self, model: FittedModel, rows: Rows) -> Scores:
        scores = self._score(model, rows)
        if self.iteration or self.fold:
            return scores
        return replace(scores, reliance=reliance(model, self.dataset, rows, scores.values))

    def _score(self, model: FittedModel, rows: Rows) -> Scores:
        values = model.score(self.dataset.features, rows)
        return Scores(rows, self.dataset.labels[rows], values, model.prior, model.chosen_column)


def _score_sample(model: FittedModel, sample: Sample) -> Scores:
    return Scores(sample.rows, sample.labels, model.score_encoded(sample.matrix))


def pooled(parts: list[Scores]) -> Scores:
    """The scores of several folds as one set, in the order of their rows."""
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows)
    labels, values = (
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.values for part in parts]),
    )
    return Scores(rows[order], labels[order], values[order])
