"""Scoring new rows with a saved model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.deploy.card import Card
from threshgrid.deploy.rows import with_ids
from threshgrid.tasks.data.encode import encode, id_columns
from threshgrid.tasks.data.table import Table
from threshgrid.tasks.fitting.encoder import Category
from threshgrid.tasks.fitting.learners import Learner
from threshgrid.tasks.fitting.model import Model, Values
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.words import amount

LIBRARY_OF = {"xgboost": "xgboost", "catboost": "catboost"}


@dataclass(frozen=True, eq=False)
class Prediction:
    rows: pd.DataFrame
    flagged: int
    notices: list[str]


def predict(card: Card, estimator: Any, table: Table, more_ids: Sequence[str] = ()) -> Prediction:
    features = encode(card.columns, table)
    learner = Learner(card.classifier, dtype=np.float32 if card.precision == "float32" else np.float64)
    scores = Model(learner, card.encoder, estimator, card.prior).score(features, np.arange(len(features)))
    cut = threshold.parse(card.technique).carry_over(card.threshold, card.tuning_score_range, scores)
    flagged = scores >= cut

    ids = id_columns(card.columns, table)
    ids = ids.assign(**{name: table.written(table.find(name, "--ids")).to_pandas() for name in more_ids})
    decisions = np.where(flagged, card.columns.positive, card.columns.negative)
    rows = with_ids(
        pd.DataFrame({"row": np.arange(len(scores)), "score": scores, "decision": decisions}), ids
    )
    return Prediction(rows, int(flagged.sum()), list(_notices(card, features, cut)))


def _notices(card: Card, features: Values, cut: float) -> Iterator[str]:
    for feature, column in zip(card.encoder.features, features.T, strict=True):
        if isinstance(feature, Category) and (unseen := int((column == -1).sum())):
            yield f"{feature.name}: {amount(unseen, 'row')} with a category that the model never saw."
    if cut != card.threshold:
        yield f"`{card.technique}` moved the threshold to {cut:.6g}, for the range of this batch's scores."
    library = LIBRARY_OF.get(card.model_format, "scikit-learn")
    if (saved := card.versions.get(library)) != (present := library_versions().get(library)):
        yield f"The model was fitted with {library} {saved}, and this is {present}. Scores may differ."
