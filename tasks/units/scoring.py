"""The score sets of one unit, the models that make them, and several folds' scores as one set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.fitting.large import train_on_parts
from threshgrid.tasks.fitting.model import FittedModel, reliance, train
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.fitting.samplers import SYNTHETIC, Sample
from threshgrid.tasks.fitting.splits import Rows, Split, Splitter
from threshgrid.tasks.store.records import Scores, ScoreSet

OUTER_SETS: frozenset[ScoreSet] = frozenset({"test", "fitted", "training_fold"})
RELIANCE_ROWS = 50_000  # of a large table
HOLDOUT_SETS: frozenset[ScoreSet] = frozenset({"holdout", "holdout_test"})

STEPS = 10_000  # marks at even ranks, and as many that grow denser towards the top


@dataclass(frozen=True)
class Scorer:
    """Fits the models of one unit, and scores rows with them. The fold `ALL_ROWS` trains on every row."""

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
        scores: dict[ScoreSet, Scores] = {}
        if names & OUTER_SETS:
            scores |= self._outer(self._split, names)
        if "out_of_fold" in names:
            inner = enumerate(self._splitter.inner(self._split.train, self.draw, self.fold))
            folds = [self.score(self._train(one.train, "inner", index)[0], one.test) for index, one in inner]
            scores["out_of_fold"] = replace(pooled(folds), parts=())  # as when they are read again
        if names & HOLDOUT_SETS:
            model = self.model(sets_aside=True)
            scores["holdout"] = self.score(model, self.holdout.test)
            scores["holdout_test"] = self._test(model, self._split.test)
        return scores

    def model(self, *, sets_aside: bool) -> FittedModel:
        """The unit's model, or the one that `sets_aside` the holdout."""
        rows, role = (self.holdout.train, "holdout") if sets_aside else (self._split.train, "outer")
        return self._train(rows, role)[0]

    def score(self, model: FittedModel, rows: Rows) -> Scores:
        """The scores of those rows or, in a large table, of all that go with them."""
        found: list[tuple[Any, Flags, Floats]]
        if (parts := self.dataset.parts) is None:
            found = [
                (rows, self.dataset.labels[rows], model.score((model.scored or self.dataset).features, rows))
            ]
        else:
            pieces = ((own, parts.take(own)) for own in parts.rows_in(Side.of(self.dataset, rows)))
            found = [(own, piece.labels, model.score_new(piece)) for own, piece in pieces]
        rows, labels, values = map(np.concatenate, zip(*found, strict=True))
        return Scores(rows, labels, values, model.prior, model.chosen_column(self.dataset))

    @cached_property
    def holdout(self) -> Split:
        return self._splitter.holdout(self._split.train, self.draw, self.fold)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.dataset, self.recipe.splits, self.recipe.seed)

    @cached_property
    def _split(self) -> Split:
        return self._splitter.outer(self.draw, self.fold)

    def _outer(self, outer: Split, names: frozenset[ScoreSet]) -> dict[ScoreSet, Scores]:
        model, sample = self._train(outer.train, "outer")
        scores: dict[ScoreSet, Scores] = {}
        if "test" in names:
            scores["test"] = self._test(model, outer.test)
        if "training_fold" in names:
            scores["training_fold"] = self.score(model, outer.train)
        if "fitted" in names and sample:
            values = model.score_encoded(sample.matrix)
            scores["fitted"] = Scores(sample.rows, sample.labels, values, model.prior)
        elif "fitted" in names:  # it was fitted from disk, on all training rows
            scores["fitted"] = self.score(model, outer.train)
        return scores

    def _train(self, rows: Rows, *role: object) -> tuple[FittedModel, Sample | None]:
        fit = train if self.dataset.parts is None else train_on_parts
        return fit(self.dataset, self.recipe, rows, (self.iteration, self.fold, *role), self.threads)

    def _test(self, model: FittedModel, rows: Rows) -> Scores:
        scores = self.score(model, rows)
        if self.iteration or self.fold:
            return scores
        data, values = model.scored or self.dataset, scores.values
        if parts := self.dataset.parts:
            some = slice(None, None, len(values) // RELIANCE_ROWS + 1)
            piece, values = parts.take(scores.rows[some]), values[some]
            data, rows = replace(piece, features=model.features_of(piece)), np.arange(len(values))
        return replace(scores, reliance=reliance(model, data, rows, values))


def pooled(parts: Sequence[Scores]) -> Scores:
    """The scores of several folds as one set, in the order of their rows."""
    if len(parts) == 1:
        return parts[0]
    counts = None
    if parts[0].counts is not None:
        marks = np.concatenate([part.values[part.labels] for part in parts])
        parts = [replace(condensed(part, marks), negatives=None) for part in parts]
        counts = np.concatenate([np.asarray(part.counts) for part in parts])
    rows, labels, values = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("rows", "labels", "values")
    )
    order = np.argsort(rows, kind="stable") if counts is None else slice(None)
    priors = [one.prior for one in parts if one.prior is not None]
    prior = fmean(priors) if priors else None
    return Scores(rows[order], labels[order], values[order], prior, parts=tuple(parts), counts=counts)


def condensed(scores: Scores, marks: ArrayLike = ()) -> Scores:
    """The scores, with counts that are exact at each positive's score and at the `marks`.

    Only the number of negatives between two positives bears on a threshold. So the negatives between two
    marks become the lowest and the highest of them, each with a count. Pooled folds stay as they are.
    """
    if scores.counts is not None and scores.negatives is None:
        return scores
    if (negatives := scores.negatives) is None:
        negatives = scores.values[~scores.labels]
        negatives.sort()
    positives, size = scores.values[scores.labels], len(negatives)
    ranks = np.r_[np.linspace(1, size, STEPS), np.geomspace(1, max(size, 1), STEPS)].astype(np.intp)
    marks = np.unique(
        np.concatenate([positives, np.asarray(marks, np.float64), negatives[-ranks] if size else []])
    )
    edges = np.unique(np.r_[0, negatives.searchsorted(marks), negatives.searchsorted(marks, "right"), size])
    sizes = np.diff(edges)
    values = np.concatenate([positives, negatives[edges[:-1]], negatives[edges[1:] - 1]])
    counts = np.concatenate([np.ones(len(positives)), sizes - sizes // 2, sizes // 2])
    labels, used = np.arange(len(values)) < len(positives), counts > 0
    rows = np.full(used.sum(), SYNTHETIC, np.int32)
    return replace(
        scores, rows=rows, labels=labels[used], values=values[used], counts=counts[used], negatives=negatives
    )
