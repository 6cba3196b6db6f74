"""A linear model of each text column's n-grams, whose score stands in for the text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.data.table import Cells
from threshgrid.tasks.data.text import BUCKETS, CHUNK_ROWS, n_grams, packed, text_scores, unpacked
from threshgrid.tasks.fitting.splits import Rows, Split
from threshgrid.threshold import Curve
from threshgrid.threshold.inputs import auc_lead

SAMPLED_ROWS = 15_000  # of each class
SAMPLED_LENGTH = 2_000_000  # characters of each class
MIN_TEXTS = 3  # that must share an n-gram for it to count, so that the model keeps no one's own words
PENALTY = 0.1
STEPS = 15
CLEAR = 2.5  # standard errors by which a text must beat chance


class TextFit(NamedTuple):
    weights: str
    scores: Floats  # of all rows, each by a model that did not learn its label


def with_texts_scored(dataset: Dataset, rows: Rows, parts: Sequence[Split]) -> Dataset:
    """The data set with a number for each text, which is learned from `rows` alone.

    `parts` splits those by position. Each of them is scored from the `train` side of the split that tests it.
    """
    features, weights = dataset.features.copy("F"), {}
    dealt = [rows, *(part.test for part in parts)]
    for place in dataset.schema.text_places:
        fit = dataset.fitted_once(dealt, place, partial(_fit_text, dataset, place, rows, parts))
        weights[dataset.schema.features[place].column], features[:, place] = fit
    columns = (one.model_copy(update={"weights": weights.get(one.name)}) for one in dataset.schema.columns)
    return replace(dataset, schema=dataset.schema.with_columns(columns), features=features)


def as_new_rows(dataset: Dataset, scored: Schema) -> Floats:
    """The features that a saved model would give the rows, if its texts have the weights in `scored`."""
    texts = [(one.weights, places.start) for one, places in places_of(scored) if one.weights is not None]
    features = dataset.features.copy("F") if texts else dataset.features
    for weights, place in texts:
        features[:, place] = text_scores(_cells(dataset, place), unpacked(weights))
    return features


def _fit_text(dataset: Dataset, place: int, rows: Rows, parts: Sequence[Split]) -> TextFit:
    cells, labels = _cells(dataset, place), dataset.labels[rows]
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    is_filled = ~np.isnan(dataset.features[rows, place])
    sample = _sample(cells.take(rows), labels, is_filled & (weights > 0))
    chunks = np.array_split(rows[sample], len(sample) // CHUNK_ROWS + 1)
    grams = vstack([n_grams(cells.take(chunk)) for chunk in chunks], "csr")

    def fitted(known: Rows) -> NDArray[np.float32]:
        used = np.flatnonzero(np.isin(sample, known))
        return _fit_weights(grams[used], labels[sample[used]], weights[sample[used]])

    scores = np.where(np.isnan(dataset.features[:, place]), np.nan, 0.0)
    untold = TextFit("", scores.copy())
    for known, tested in parts:
        found, is_tested, rest = fitted(known), np.isin(sample, tested), rows[np.setdiff1d(tested, sample)]
        scores[rows[sample[is_tested]]] = grams[is_tested] @ found[:-1] + found[-1]
        scores[rest] = text_scores(cells.take(rest), found)
    if len(dataset.schema.columns) > 1 and not _beats_chance(scores[rows[is_filled]], labels[is_filled]):
        return untold
    stored, others = packed(fitted(sample)), np.setdiff1d(np.arange(len(scores)), rows)
    scores[others] = text_scores(cells.take(others), unpacked(stored))
    return TextFit(stored, scores)


def _cells(dataset: Dataset, place: int) -> Cells:
    gaps = np.isnan(dataset.features[:, place])
    return pa.array(dataset.extras[dataset.schema.features[place].column].mask(gaps), pa.string())


def _sample(cells: Cells, labels: Flags, eligible: Flags) -> Rows:
    """Positions of as many rows of each class as a quick fit can take."""
    room = min(SAMPLED_ROWS, SAMPLED_LENGTH * eligible.sum() // max(cells.nbytes, 1) + 1)
    order = np.random.RandomState(0).permutation(np.flatnonzero(eligible))
    return np.sort(np.concatenate([order[labels[order] == side][:room] for side in (False, True)]))


def _fit_weights(grams: csr_array, labels: Flags, row_weights: Floats) -> NDArray[np.float32]:
    """A logistic regression with even classes. Rare n-grams, and those of one class, are penalized less."""
    from scipy.optimize import minimize  # slow to import

    weights = np.zeros(BUCKETS + 1, np.float32)
    counts = np.bincount(grams.indices, minlength=BUCKETS)
    if labels.all() or not labels.any() or not len(used := np.flatnonzero(counts >= MIN_TEXTS)):
        return weights
    grams, counts = grams[:, used], counts[used]
    hits = np.bincount(grams[labels].indices, minlength=len(used))
    shares = [(side + 1) / (side + 1).sum() for side in (hits, counts - hits)]
    scales = np.sqrt(np.abs(np.log(shares[0] / shares[1]))) / 2 + np.log(len(labels) / counts) / 8
    even = row_weights * len(labels) / 2 / np.bincount(labels, row_weights)[labels.astype(np.intp)]

    def loss(point: Floats) -> tuple[float, Any]:
        slopes = point[:-1]
        log_odds = grams @ (slopes * scales).astype(np.float32) + point[-1]
        errors = even * (expit(log_odds) - labels)
        value = even @ (np.logaddexp(0, log_odds) - labels * log_odds) + PENALTY * slopes @ slopes
        return value, np.append(
            scales * (errors.astype(np.float32) @ grams) + 2 * PENALTY * slopes, errors.sum()
        )

    options = {"maxiter": STEPS, "maxcor": 5}
    point = minimize(loss, np.zeros(len(used) + 1), jac=True, method="L-BFGS-B", options=options).x
    weights[used], weights[-1] = point[:-1] * scales, point[-1]
    return weights


def _beats_chance(scores: Floats, labels: Flags) -> bool:
    return bool(0 < labels.sum() < len(labels) and auc_lead(Curve(labels, scores).auc, labels) > CLEAR)
