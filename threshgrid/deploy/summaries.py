"""What a card keeps of the training rows and the estimator, for `predict` and `check`."""

import numpy as np

from threshgrid.deploy.card import Linear
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.data.design import row_hashes
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.threshold.inputs import effective_rows

MAX_ROWS = 20_000
MARKED_ROWS = 64
MIN_DISTINCT = 0.9  # of the rows


def population(features: Floats, weights: Floats | None) -> Floats:
    """Rows that stand for the population: all of them, or a sample that follows the weights."""
    if weights is None and len(features) <= MAX_ROWS:
        return features
    count = MAX_ROWS if weights is None else min(int(effective_rows(weights)) + 1, MAX_ROWS)
    shares = None if weights is None else weights / weights.sum()
    return features[np.random.RandomState(0).choice(len(features), count, p=shares)]


def negative_deciles(priorities: Floats, labels: Flags) -> tuple[float, ...]:
    """The nine deciles of the negative rows' scores or gains."""
    return tuple(np.quantile(priorities[~labels], np.arange(1, 10) / 10).tolist())


def marked_rows(features: Floats) -> tuple[int, ...]:
    """The hashes of a random few rows, or none if rows repeat so often that new ones would match them."""
    hashes, counts = np.unique(row_hashes(features.T), return_counts=True)
    single = hashes[counts == 1]
    return tuple(single[:MARKED_ROWS].tolist()) if len(single) > MIN_DISTINCT * len(features) else ()


def as_linear(model: FittedModel, sample: Floats) -> Linear | None:
    """The model as plain numbers, if it is a logistic regression of encoded rows."""
    if not isinstance(model.encoder, Encoder):
        return None
    from sklearn.linear_model import LogisticRegression

    estimator = model.estimator
    if type(estimator) is not LogisticRegression or hasattr(estimator, "feature_names_in_"):
        return None
    means = model.encoder.transform(sample, np.arange(len(sample)), np.float64, "F").mean(axis=0)
    return Linear(
        coefficients=estimator.coef_[0].tolist(), intercept=estimator.intercept_[0], means=means.tolist()
    )
