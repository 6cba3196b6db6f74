"""Stand-ins that score exactly as a saved estimator does, without scikit-learn.

Importing that takes longer than all the rest of a small job.
"""

import io
import json
import sys
from functools import cached_property
from typing import Any
from zipfile import ZipFile

import numpy as np

from threshgrid.deploy.card import Card, Linear
from threshgrid.deploy.estimator_file import from_bytes
from threshgrid.tasks.fitting.encoder import Matrix
from threshgrid.tasks.fitting.imports import import_without_sklearn

FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
SKOPS_PROTOCOL = 2  # the layout of its files that `BareForest` reads
MAX_WALKED_ROWS = 2000  # for more, scikit-learn's speed makes up for its import


class BareLogistic:
    def __init__(self, model: Linear) -> None:
        self._model = model

    def predict_proba(self, matrix: Matrix) -> Any:
        from scipy.special import expit  # numpy's exp may differ in the last bit

        return _both(expit(matrix @ np.array([self._model.coefficients]).T + self._model.intercept).ravel())


class BareXGBoost:
    def __init__(self, content: bytes) -> None:
        self._booster = import_without_sklearn("xgboost").Booster(model_file=bytearray(content))
        self._booster.set_param("nthread", 1)  # idle threads would spin while the next piece is read

    def get_booster(self) -> Any:
        return self._booster

    def predict_proba(self, matrix: Matrix) -> Any:
        return _both(self._booster.inplace_predict(matrix))


class BareForest:
    """Walks a few rows down the trees of a skops file. For any other work it loads the forest itself."""

    def __init__(self, content: bytes, card: Card, schema: Any) -> None:
        self._content, self._card = content, card
        trees = _state(schema)["estimators_"]["content"]
        self._trees = [_state(_state(tree)["tree_"]) for tree in trees]

    @cached_property
    def _forest(self) -> Any:
        return from_bytes(self._content, self._card)

    @property
    def estimators_(self) -> Any:
        return self._forest.estimators_

    def predict_proba(self, matrix: Matrix) -> Any:
        if len(matrix) > MAX_WALKED_ROWS:
            return self._forest.predict_proba(matrix)
        votes, rows = np.zeros((len(matrix), 2)), np.arange(len(matrix))
        with ZipFile(io.BytesIO(self._content)) as archive:
            for tree in self._trees:
                nodes, shares = (np.load(archive.open(tree[part]["file"])) for part in ("nodes", "values"))
                at = np.zeros(len(matrix), dtype=np.intp)
                while ((node := nodes[at])["left_child"] >= 0).any():
                    goes_left = matrix[rows, node["feature"].clip(0)] <= node["threshold"]
                    below = np.where(goes_left, node["left_child"], node["right_child"])
                    at = np.where(below < 0, at, below)
                votes += shares[at, 0]
        return votes / len(self._trees)


def stand_in(card: Card, content: bytes) -> BareLogistic | BareXGBoost | BareForest | None:
    """A stand-in for the card's estimator, if there is one and it would save time."""
    if "sklearn" in sys.modules or card.takes_frame:
        return None
    if "lightgbm" in card.formats and "pickle" not in card.formats:
        import_without_sklearn("lightgbm")
    if card.linear:
        return BareLogistic(card.linear)
    if card.model_format == "xgboost" and card.params.get("booster") != "gblinear":
        return BareXGBoost(content)
    if card.model_format == "skops" and card.dtype is np.float32:
        schema = json.loads(ZipFile(io.BytesIO(content)).read("schema.json"))
        if schema["__class__"] in FORESTS and schema["protocol"] == SKOPS_PROTOCOL:
            return BareForest(content, card, schema)
    return None


def _state(described: Any) -> Any:
    """An object's attributes, as a skops file describes them."""
    return described["content"]["content"]


def _both(positive: Any) -> Any:
    return np.column_stack([1 - positive, positive])
