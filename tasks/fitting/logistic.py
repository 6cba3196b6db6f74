"""A logistic regression on a few columns, whose slopes have a floor."""

import numpy as np
from scipy.special import expit, logit

from threshgrid.tasks.data.dataset import Flags, Floats


def fit_logistic(
    columns: Floats, labels: Flags, weights: Floats | None, *, pull: float, towards: float, least: float
) -> tuple[Floats, float]:
    """The slopes, each at `least` that, and the intercept. `columns` has a row for each slope.

    They minimize the summed log loss, plus `pull` times each slope's squared distance from `towards`.
    """
    from scipy.optimize import minimize  # slow to import

    weights, means = np.ones(len(labels)) if weights is None else weights, columns.mean(axis=1)
    centred, hits = columns - means[:, None], weights * labels

    def loss(point: Floats) -> tuple[float, Floats]:
        log_odds, apart = point[1:] @ centred + point[0], point[1:] - towards
        errors = weights * expit(log_odds) - hits
        value = weights @ np.logaddexp(0, log_odds) - hits @ log_odds + pull * apart @ apart
        return value, np.append(errors.sum(), centred @ errors + 2 * pull * apart)

    start = np.append(logit(hits.sum() / weights.sum()), np.full(len(columns), max(towards, least)))
    point = minimize(loss, start, jac=True, bounds=[(None, None), *[(least, None)] * len(columns)]).x
    return point[1:], float(point[0] - point[1:] @ means)
