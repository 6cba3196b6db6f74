"""What a card keeps of the training rows and the estimator, for `predict` and `check`."""

import numpy as np

from threshgrid.deploy.card import Linear
from threshgrid.tasks.data.categories import with_rare_levels_hashed
from threshgrid.tasks.data.dataset import Codes, Flags, Floats, common_levels
from threshgrid.tasks.data.design import row_hashes
from threshgrid.tasks.data.encode import places_of
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.splits import Split, Splitter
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


def without_rare_levels(schema: Schema, features: Floats, groups: Codes | None = None) -> Schema:
    """The schema with a salted hash in place of each level that is not common among these rows."""
    return schema.with_columns(
        with_rare_levels_hashed(column, common_levels(features[:, places.start], len(column.levels), groups))
        if column.levels
        else column
        for column, places in places_of(schema)
    ).model_copy(update={"notes": ()})


def new_level_shares(splitter: Splitter) -> dict[str, float]:
    """By category, the greatest share of rows with a new level: in a test fold, or at the file's end."""
    dataset, rows = splitter.dataset, np.arange(len(splitter.dataset.labels))
    splits = [splitter.outer(0, fold) for fold in range(splitter.splits.folds)]
    splits.append(Split(*np.split(rows, [len(rows) * 9 // 10])))
    shares = {}
    for feature, values in dataset.columns():
        if feature.levels:
            codes = np.nan_to_num(values, nan=-1).astype(np.int32)
            are_new = (~np.isin(codes[test], np.append(codes[train], -1)) for train, test in splits)
            shares[feature.name] = round(float(max(map(np.mean, are_new))), 6)
    return shares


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
