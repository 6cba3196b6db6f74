"""Fitting one model on some rows, scoring others with it, and finding what it relies on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.digest import derive_seed
from threshgrid.tasks.fitting.encoder import Encoder, Matrix
from threshgrid.tasks.fitting.forms import FormedRows
from threshgrid.tasks.fitting.learners import Learner, build_estimator, fit_estimator, learner_for
from threshgrid.tasks.fitting.recipe import Recipe
from threshgrid.tasks.fitting.samplers import SYNTHETIC, Sample, TrainingRows, draw_sample, reads_features
from threshgrid.tasks.fitting.splits import Rows, Split, Splitter
from threshgrid.tasks.fitting.terms import Terms
from threshgrid.tasks.fitting.texts import as_new_rows, with_texts_scored
from threshgrid.threshold.estimators import weight_keyword

CHUNK_ROWS = 16_384  # small enough to stay in cache while every tree walks it

TOP_SHARE = 0.05  # of the rows: those that stand for the alerts
MAX_DRAWS = 200  # for each column
MIN_DRAWS = 20
MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class FittedModel:
    """A fitted estimator with its encoder. It gives scores, and has no threshold."""

    learner: Learner
    encoder: Encoder | Terms
    estimator: Any
    prior: float  # the positives' share of what it was fitted on
    scored: Dataset | None = None  # a data set that has texts, with this model's scores in their place

    def chosen_column(self, dataset: Dataset) -> str | None:
        """The column that the baseline chose, or None for any other estimator."""
        column = getattr(self.estimator, "column_", None)
        return self.encoder.name_of(column, dataset) if isinstance(column, int) else None

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def score(self, features: NDArray[np.float64], rows: Rows) -> Floats:
        """The rows' probabilities of being positive or, if it gives none, their decision function."""
        encode = partial(self.encoder.transform, features, dtype=self.learner.dtype, order="C")
        return np.concatenate([self._score_chunk(encode(rows[chunk])) for chunk in _chunks(len(rows))])

    def features_of(self, rows: Dataset) -> Floats:
        """The features of rows that it was not fitted with, in which its own scores stand for the texts."""
        return as_new_rows(rows, self.scored.schema) if self.scored else rows.features

    def score_new(self, rows: Dataset) -> Floats:
        return self.score(self.features_of(rows), np.arange(len(rows.labels)))

    def score_encoded(self, matrix: Matrix) -> Floats:
        return np.concatenate([self._score_chunk(matrix[chunk]) for chunk in _chunks(len(matrix))])

    def _score_chunk(self, matrix: Matrix) -> Floats:
        rows = self.encoder.as_input(matrix)
        if not self.gives_probabilities:
            return np.asarray(self.estimator.decision_function(rows), dtype=np.float64)
        one_thread = {str(self.learner.thread_parameter): 1} if self.learner.threads_per_call else {}
        return np.asarray(self.estimator.predict_proba(rows, **one_thread)[:, 1], dtype=np.float64)


def train(
    dataset: Dataset, recipe: Recipe, rows: Rows, coordinates: tuple[object, ...], threads: int = 1
) -> tuple[FittedModel, Sample]:
    """Encodes, samples and fits, from `rows` alone. Randomness follows from the seed and `coordinates`."""
    learner, scored = learner_for(recipe.learner), None
    crossed = cache(partial(Splitter(dataset, recipe.splits, recipe.seed).crossed, rows))
    if dataset.schema.text_places:
        dataset = scored = with_texts_scored(dataset, rows, crossed())
    # No classifier in this seed: all of them are compared on the same sample.
    sample_seed = derive_seed(recipe.seed, "sample", recipe.ratio, *coordinates)
    training = _training_rows(dataset, recipe, rows, learner, crossed)
    sample, encoder = draw_sample(training, recipe.sampler, recipe.ratio, sample_seed), training.encoder
    del training  # its copies of the rows would add to the learner's

    row_weights = None if dataset.weights is None else values_at(dataset.weights, sample.rows, sample.labels)
    if row_weights is not None and recipe.conventions.scales_weights:
        row_weights /= row_weights.mean()
    all_weights = np.where(sample.labels, sample.positive_weight, 1.0)
    if row_weights is not None:
        all_weights *= row_weights
    if sample.positive_weight != 1 and not learner.weight_parameter:
        row_weights = all_weights

    model_seed = derive_seed(recipe.seed, "model", *coordinates)
    threads = learner.usable_threads(threads, sample.matrix.size)
    estimator = build_estimator(learner, recipe.learner.params, model_seed, threads, sample.positive_weight)
    weighting = {} if row_weights is None else {str(weight_keyword(estimator)): row_weights}
    prior = float(all_weights[sample.labels].sum() / all_weights.sum())
    model = FittedModel(learner, encoder, estimator, prior, scored)
    inputs = encoder.as_input(sample.matrix), sample.labels.astype(np.int64)
    fit = partial(fit_estimator, learner, estimator, threads, *inputs, **weighting)
    if any(np.fmin.reduce(column) < np.fmax.reduce(column) for column in sample.matrix.T):
        fit()
    elif not _fits_constant_rows(fit, model, sample):
        return _constant_model(model, sample, all_weights), sample
    return model, sample


def _training_rows(
    dataset: Dataset, recipe: Recipe, rows: Rows, learner: Learner, crossed: Callable[[], list[Split]]
) -> TrainingRows:
    """The rows with their encoder, in the form that the recipe's classifier takes."""
    encoder: Encoder | Terms
    if form := recipe.learner.form:
        measures_distances = recipe.sampler is not None and reads_features(recipe.sampler.name)
        formed = FormedRows(dataset, rows, crossed(), form, is_complete=measures_distances)
        encoder, encode = formed.encoder, formed.encode
    else:
        how = recipe.standardize, recipe.conventions
        fit = partial(Encoder.fit, dataset, rows, *how)
        encoder = Encoder.raw(dataset) if recipe.learner.raw_frame else dataset.fitted_once([rows], how, fit)
        encode = partial(encoder.transform, dataset.features)
    as_wanted = partial(encode, dtype=learner.dtype, order=learner.order)
    return TrainingRows(rows, dataset.labels[rows], encoder, as_wanted)


def _fits_constant_rows(fit: Callable[[], object], model: FittedModel, sample: Sample) -> bool:
    """Fits a sample whose rows are all alike, and says whether the model then gives scores."""
    with suppress(Exception), np.errstate(all="ignore"):  # each library refuses in its own way
        fit()
        return bool(np.isfinite(model.score_encoded(sample.matrix[:1])).all())
    return False


def _constant_model(model: FittedModel, sample: Sample, weights: Floats) -> FittedModel:
    """A model that scores every row with the prior, which is all that rows without a difference can teach."""
    learner = Learner("sklearn.dummy.DummyClassifier", dtype=model.learner.dtype)
    estimator = build_estimator(learner, {}, seed=0)
    estimator.fit(sample.matrix, sample.labels.astype(np.int64), sample_weight=weights)
    return replace(model, learner=learner, estimator=estimator)


def values_at(column: Floats, rows: NDArray[np.integer], labels: Flags) -> Floats:
    """A weight or cost for each row. A synthetic row takes the mean of the real ones of its class."""
    values: Floats = column[rows]
    if (synthetic := rows == SYNTHETIC).any():
        for members in (labels, ~labels):
            real = values[members & ~synthetic]
            values[members & synthetic] = real.mean() if len(real) else values[~synthetic].mean()
    return values


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS)]


def reliance(model: FittedModel, dataset: Dataset, rows: Rows, scores: Floats) -> dict[str, float] | None:
    """By column, how far the highest of the rows' scores fall when it takes another row's value.

    It is None for a table so wide that this would take long.
    """
    owners = np.array([feature.column for feature in dataset.schema.features])
    columns = list(dict.fromkeys(owners.tolist()))
    if (draws := min(MAX_DRAWS, MAX_CELLS // (len(columns) * dataset.schema.width))) < MIN_DRAWS:
        return None
    random = np.random.RandomState(0)
    highest = np.argsort(-scores, kind="stable")[: max(int(TOP_SHARE * len(rows)), 1)]
    drawn = np.resize(random.permutation(highest), draws)
    own, others = dataset.features[rows[drawn]], dataset.features[random.choice(rows, draws)]
    mixed = np.concatenate([np.where(owners == column, others, own) for column in columns])
    after = model.score(mixed, np.arange(len(mixed))).reshape(len(columns), draws)
    return dict(zip(columns, (scores[drawn] - after).mean(axis=1).tolist(), strict=True))
