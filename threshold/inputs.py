"""Checks that turn a caller's labels, scores and weights into plain arrays."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.errors import DataError
from threshgrid.threshold.measures import Flags, Floats, Indices

CLEAR_LEAD = 2.33  # of an `auc_lead`; chance goes that far once in 100 times
CLEARLY_RARER = 0.25  # of a sample's rows. A class above this share may have been drawn to match the other


def read_labels(y_true: ArrayLike) -> Flags:
    """Which rows are positive, from booleans, 0 and 1, or -1 and 1."""
    labels = np.asarray(y_true)
    if labels.ndim != 1 or not labels.size:
        raise DataError(f"y_true must hold one label for each row, but its shape is {labels.shape}.")
    if labels.dtype == np.bool_:
        return labels
    advice = "Labels must be 0 and 1, -1 and 1, or booleans such as `labels == 'fraud'`."
    try:
        positive: Flags = labels == 1
        negative = labels == 0
    except TypeError as error:  # pandas' missing value refuses to be compared
        raise DataError(f"y_true has a missing label. {advice}") from error
    if not negative.any():
        negative = labels == -1
    refuse_rows("y_true", labels, ~(positive | negative), advice)
    return positive


def read_numbers(name: str, values: ArrayLike, rows: int | None = None) -> Floats:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from error
    if numbers.ndim != 1 or not numbers.size:
        raise DataError(f"{name} must hold one number for each row, but its shape is {numbers.shape}.")
    if rows is not None and numbers.size != rows:
        raise DataError(f"{name} has {numbers.size:,} rows, but y_true has {rows:,}.")
    return numbers


def read_scores(name: str, values: ArrayLike, rows: int | None = None) -> Floats:
    scores = read_numbers(name, values, rows)
    refuse_rows(name, scores, ~np.isfinite(scores), "Give every row a finite score, or leave the row out.")
    return scores


def read_weights(sample_weight: ArrayLike, rows: int) -> Floats:
    weights = read_numbers("sample_weight", sample_weight, rows)
    refuse_rows("sample_weight", weights, ~is_amount(weights), "Weights must be finite and at least 0.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give some rows a weight above zero.")
    return weights


def read_costs(name: str, columns: Mapping[str, ArrayLike], needed: Flags) -> Floats:
    """The cost column of that name, which must hold an amount in each `needed` row."""
    if name not in columns:
        given = ", ".join(map(repr, columns)) or "none"
        raise DataError(f"The cost needs the column {name!r}. The columns given are: {given}.")
    label = f"The cost column {name!r}"
    costs = read_numbers(label, columns[name], needed.size)
    refuse_rows(label, costs, needed & ~is_amount(costs), "Costs must be finite and at least 0.")
    return costs


def read_groups(groups: ArrayLike, rows: int) -> Indices:
    """Each row's group, numbered from 0."""
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise DataError(
            f"groups must name one group for each of {rows:,} rows, but its shape is {names.shape}."
        )
    try:
        return np.unique(names, return_inverse=True)[1]
    except TypeError as error:
        raise DataError(
            "groups has a missing value, or mixes text and numbers. Give every row a group."
        ) from error


def effective_rows(weights: ArrayLike) -> float:
    """Kish's sample size: how many rows of equal weight would measure a share as precisely."""
    values = np.asarray(weights, dtype=np.float64)
    return float(values.sum() ** 2 / (values**2).sum()) if values.any() else 0.0


def auc_lead(auc: float, labels: Flags, weights: Floats | None = None) -> float:
    """By how many standard errors an AUC is above 0.5, as Mann and Whitney's test has it."""
    weights = np.ones(len(labels)) if weights is None else weights
    positives, negatives = effective_rows(weights[labels]), effective_rows(weights[~labels])
    return float((auc - 0.5) * np.sqrt(12 * positives * negatives / (positives + negatives + 1)))


def is_amount(values: Floats) -> Flags:
    return np.isfinite(values) & (values >= 0)


def refuse_rows(name: str, values: ArrayLike, bad: Flags, advice: str) -> None:
    """Raises DataError for the first `bad` row, if there is one."""
    if bad.any():
        first, others = int(bad.argmax()), np.count_nonzero(bad) - 1
        more = f", and {others:,} more rows cannot be used" if others else ""
        value = np.asarray(values).item(first)
        raise DataError(f"{name} is {value!r} in row {first} (counting from 0){more}. {advice}")


def prevalence_weights(
    y_true: ArrayLike, prevalence: float, sample_weight: ArrayLike | None = None
) -> Floats:
    """Row weights with the negatives rescaled, so that positives make up `prevalence` of the total."""
    if not 0 < prevalence < 1:
        raise DataError(f"prevalence must lie between 0 and 1, such as 0.002 for 0.2%, not {prevalence}.")
    positive = read_labels(y_true)
    weights = np.ones(positive.size) if sample_weight is None else read_weights(sample_weight, positive.size)
    positives, negatives = weights[positive].sum(), weights[~positive].sum()
    if not (positives and negatives):
        raise DataError("The rows hold one class only, so no weights can give them a prevalence.")
    return np.where(positive, weights, weights * (positives * (1 - prevalence) / (prevalence * negatives)))
