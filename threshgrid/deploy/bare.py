"""Stand-ins that score exactly as a saved estimator does, without scikit-learn.

Importing that takes longer than all the rest of a small job.
"""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from threshgrid.deploy.card import Card, Linear
from threshgrid.tasks.fitting.encoder import Matrix


class BareLogistic:
    def __init__(self, model: Linear) -> None:
        self._model = model

    def predict_proba(self, matrix: Matrix) -> Any:
        from scipy.special import expit  # numpy's exp may differ in the last bit

        return _both(expit(matrix @ np.array([self._model.coefficients]).T + self._model.intercept).ravel())


class BareXGBoost:
    """For a process that has no other use for XGBoost: imported this way, it lacks its estimator classes."""

    def __init__(self, content: bytes) -> None:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            xgboost = import_module("xgboost")
        finally:
            del sys.modules["sklearn"]
        self._booster = xgboost.Booster(model_file=bytearray(content))
        self._booster.set_param("nthread", 1)  # idle threads would spin while the next piece is read

    def get_booster(self) -> Any:
        return self._booster

    def predict_proba(self, matrix: Matrix) -> Any:
        return _both(self._booster.inplace_predict(matrix))


def stand_in(card: Card, content: bytes) -> BareLogistic | BareXGBoost | None:
    """A stand-in for the card's estimator, if there is one and it would save time."""
    if "sklearn" in sys.modules:
        return None
    if card.linear:
        return BareLogistic(card.linear)
    has_trees = card.model_format == "xgboost" and card.params.get("booster") != "gblinear"
    return BareXGBoost(content) if has_trees else None


def _both(positive: Any) -> Any:
    return np.column_stack([1 - positive, positive])
