"""The baseline that a model has to beat: the single most telling column."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from threshgrid.tasks.fitting.logistic import fit_logistic
from threshgrid.threshold import Curve

MIN_SLOPE = 1e-3  # outliers must not reverse the order


class BestColumn:
    """Ranks rows by the column whose AUC is farthest from chance, upward or downward.

    A logistic curve maps that column to probabilities. It keeps the order, and it lets the scores of
    several folds be pooled even when they chose different columns.
    """

    def fit(self, X: NDArray[Any], y: NDArray[Any], sample_weight: NDArray[Any] | None = None) -> Self:
        self.classes_ = np.unique(y)
        lifts = np.array([Curve(y, column, sample_weight=sample_weight).auc - 0.5 for column in X.T])
        self.column_ = int(np.argmax(np.abs(lifts)))
        column = X[:, self.column_]
        self.centre_ = float(np.median(column))
        self.scale_ = float(np.copysign(column.std() or 1.0, lifts[self.column_]))
        (slope,), self.intercept_ = fit_logistic(
            self._evidence(X)[None], y == 1, sample_weight, pull=0.5, towards=0, least=MIN_SLOPE
        )
        self.slope_ = float(slope)
        return self

    def predict_proba(self, X: NDArray[Any]) -> NDArray[np.float64]:
        positive = expit(self.slope_ * self._evidence(X) + self.intercept_)
        return np.column_stack([1 - positive, positive])

    def _evidence(self, X: NDArray[Any]) -> NDArray[np.float64]:
        # arcsinh tames a long tail, which would otherwise round to a tie at probability 1.
        return np.asarray(np.arcsinh((X[:, self.column_] - self.centre_) / self.scale_), dtype=np.float64)
