"""Fitting a model on a large table: on the rows that it needs, or with XGBoost's external memory."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from threshgrid.tasks.data.dataset import Dataset
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.digest import derive_seed
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.forms import FormedRows, width_of
from threshgrid.tasks.fitting.learners import build_estimator, learner_for
from threshgrid.tasks.fitting.model import FittedModel, train
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.fitting.samplers import SYNTHETIC, Sample, class_weight, sampled_counts
from threshgrid.tasks.fitting.splits import Rows, Splitter
from threshgrid.tasks.fitting.terms import Terms

MIN_NEGATIVES = 100_000  # that an encoder learns from, however few the model gets
EXTERNAL_CELLS = 100_000_000  # from which XGBoost trains from disk. It is fixed, so all machines agree
ENCODER_ROWS = 1_000_000  # of each class, where the model then gets all rows
BATCH_CELLS = 10_000_000


def rows_to_read(recipe: Recipe, positives: int, negatives: int) -> tuple[int, int]:
    """How many of a training fold's positives and negatives a fit has in memory."""
    if recipe.sampler and recipe.sampler.name == "undersample":
        needed = sampled_counts(recipe.sampler, recipe.ratio, positives, negatives)[1]
        negatives = min(negatives, max(needed, MIN_NEGATIVES))
    share = min((recipe.max_rows or np.inf) / (positives + negatives), 1)
    return max(round(share * positives), min(positives, 2)), round(share * negatives)


def trains_from_disk(recipe: Recipe, schema: Schema, rows: int) -> bool:
    """Whether a fit on that many of a large table's rows uses external memory."""
    learner = recipe.learner
    is_able = (
        learner.name == "xgboost"
        and learner.form in (None, "plain")
        and not (learner.raw_frame or learner.device or schema.text_places)
    )
    keeps_rows = not recipe.max_rows and (recipe.sampler is None or recipe.sampler.name == "class_weight")
    return is_able and keeps_rows and rows * width_of(schema, learner.form) > EXTERNAL_CELLS


def train_on_parts(
    sample: Dataset, recipe: Recipe, rows: Rows, coordinates: tuple[object, ...], threads: int = 1
) -> tuple[FittedModel, Sample | None]:
    """As `train`, on the table's rows that go with those `rows` of its sample.

    A fit from disk takes them all, and so gives no sample.
    """
    parts, side = sample.parts, Side.of(sample, rows)
    assert parts
    sizes = parts.class_sizes(side)
    seed = derive_seed(recipe.seed, "rows", *coordinates)
    if trains_from_disk(recipe, sample.schema, sum(sizes)):
        drawn = parts.draw(side, sizes, (min(sizes[0], ENCODER_ROWS), min(sizes[1], ENCODER_ROWS)), seed)
        return _train_from_disk(sample, recipe, side, sizes, parts.take(drawn), coordinates, threads), None
    drawn = parts.draw(side, sizes, rows_to_read(recipe, *sizes), seed)
    model, used = train(parts.take(drawn), recipe, np.arange(len(drawn)), coordinates, threads)
    return model, replace(used, rows=np.where(used.rows == SYNTHETIC, SYNTHETIC, drawn[used.rows]))


def _train_from_disk(
    sample: Dataset,
    recipe: Recipe,
    side: Side,
    sizes: tuple[int, int],
    drawn: Dataset,
    coordinates: tuple[object, ...],
    threads: int,
) -> FittedModel:
    """Fits XGBoost on all rows of the side, with an encoder that the `drawn` ones of them give."""
    import xgboost

    learner, parts = learner_for(recipe.learner), sample.parts
    assert parts
    encoder, by_side = _encoders(drawn, recipe)
    positive_weight = class_weight(recipe.ratio, *sizes)
    width = width_of(sample.schema, recipe.learner.form)
    scale = 1 if sample.weights is None else np.average(sample.weights, weights=sample.counts)
    totals = np.zeros(2)

    def batches() -> Iterator[dict[str, Any]]:
        totals[:] = 0
        for within, own in by_side:
            for rows in parts.rows_in(side, within):
                for some in np.array_split(rows, len(rows) * width // BATCH_CELLS + 1):
                    piece = parts.take(some)
                    weights = None if piece.weights is None else piece.weights / scale
                    totals[:] += np.bincount(piece.labels, weights, 2) * [1, positive_weight]
                    matrix = own.transform(piece.features, np.arange(len(some)), learner.dtype, "C")
                    yield {"data": matrix, "label": piece.labels, "weight": weights}

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.pending = batches()

        def next(self, input_data: Callable[..., None]) -> bool:
            if batch := next(self.pending, None):
                input_data(**batch)
            return bool(batch)

    seed = derive_seed(recipe.seed, "model", *coordinates)
    threads = learner.usable_threads(threads, EXTERNAL_CELLS)
    estimator = build_estimator(learner, recipe.learner.params, seed, threads, positive_weight)
    with tempfile.TemporaryDirectory(prefix="threshgrid-") as scratch, threadpool_limits(threads, "openmp"):
        (pages := Batches(cache_prefix=str(Path(scratch, "pages")))).reset()
        matrix = xgboost.ExtMemQuantileDMatrix(pages, max_bin=estimator.max_bin, nthread=threads)
        booster = xgboost.train(estimator.get_xgb_params(), matrix, estimator.get_num_boosting_rounds())
        estimator.load_model(bytearray(booster.save_raw()))
        del booster, matrix  # they remove their own files
    estimator.set_params(n_jobs=1)
    return FittedModel(learner, encoder, estimator, float(totals[1] / totals.sum()))


def _encoders(drawn: Dataset, recipe: Recipe) -> tuple[Encoder | Terms, list[tuple[Side, Encoder | Terms]]]:
    """The model's encoder, and one for each side of the training rows that has not seen their labels."""
    rows = np.arange(len(drawn.labels))
    if recipe.learner.form is None:
        encoder = Encoder.fit(drawn, rows, recipe.standardize, recipe.conventions)
        return encoder, [(Side(), encoder)]
    crossed = [
        split for split in Splitter(drawn, recipe.splits, recipe.seed).crossed(rows) if len(split.test)
    ]
    formed = FormedRows(drawn, rows, crossed, "plain")
    return formed.encoder, [
        (Side.of(drawn, split.test), formed.encoder_for(place)) for place, split in enumerate(crossed)
    ]
