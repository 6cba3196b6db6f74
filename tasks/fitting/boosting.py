"""LightGBM as a classifier that can be saved in its own text format, and loaded from it."""

from typing import Any, Self

import lightgbm
import numpy as np
from numpy.typing import NDArray

FIXED = {"objective": "binary", "verbose": -1, "deterministic": True, "force_col_wise": True}


class LightGBM:
    """Boosted trees. It takes LightGBM's parameters under any of their names."""

    def __init__(
        self, n_estimators: int = 100, random_state: int = 0, n_jobs: int = 1, **params: Any
    ) -> None:
        self.params = {"n_estimators": n_estimators, "random_state": random_state, "n_jobs": n_jobs} | params

    def get_params(self) -> dict[str, Any]:
        return self.params

    def fit(self, X: NDArray[Any], y: NDArray[Any], sample_weight: NDArray[Any] | None = None) -> Self:
        rows = lightgbm.Dataset(X, y, weight=sample_weight)
        self.booster_ = lightgbm.train(FIXED | self.params, rows)
        return self

    def predict_proba(self, X: NDArray[Any]) -> NDArray[np.float64]:
        positive = np.asarray(self.booster_.predict(X, num_threads=1))
        return np.column_stack([1 - positive, positive])

    def save_model(self, path: str) -> None:
        self.booster_.save_model(path)

    def load_model(self, content: bytes) -> None:
        self.booster_ = lightgbm.Booster(model_str=content.decode())
