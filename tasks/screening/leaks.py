"""Features that give the label away, as one that is filled in after the outcome does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from threshgrid.tasks.data.dataset import Dataset, Flags, Floats
from threshgrid.tasks.data.identifiers import FEW
from threshgrid.tasks.data.schema import Feature
from threshgrid.tasks.screening.findings import Leak
from threshgrid.threshold import Curve

NEARLY_PERFECT = 0.99  # an AUC
# A mark is suspect if this share of its rows is positive, and positives have it that many times as often.
PURITY_AND_LIFT = ((0.9, 50), (0.75, 300))
# Of the positives, for one value to be a mark: among a few values, and among many.
MIN_SHARES = (0.1, 0.2)
GRADED = 0.75  # an AUC among the other values
CHANCE = 1e-3  # that any of a data set's marks falls so by luck


def find_leaks(dataset: Dataset) -> tuple[Leak, ...]:
    """The columns that alone nearly separate the classes, or single out rows that are mostly positive."""
    found: dict[str, str] = {}
    for feature, values in dataset.columns():
        if feature.column not in found and (evidence := _evidence(dataset, feature, values)):
            found[feature.column] = evidence
    return tuple(Leak(column=column, evidence=evidence) for column, evidence in found.items())


def separation(values: Floats, labels: Flags) -> float:
    """A column's AUC in its better direction, with missing values at whichever end serves best."""
    negatives, positives = np.sort(values[~labels]), np.sort(values[labels])
    pairs = len(negatives) * len(positives)
    wins = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")) / 2
    # NaN sorts last. Moving it to the front turns over the pairs of which just one is missing.
    lost_negatives, lost_positives = int(np.isnan(negatives).sum()), int(np.isnan(positives).sum())
    turned = lost_negatives * len(positives) - lost_positives * len(negatives)
    return float(0.5 + max(abs(wins / pairs - 0.5), abs((wins + turned) / pairs - 0.5)))


def _evidence(dataset: Dataset, feature: Feature, values: Floats) -> str | None:
    labels = dataset.labels
    scores = values if feature.levels is None else _rates_in_other_half(values, labels)
    if (auc := separation(scores, labels)) >= NEARLY_PERFECT:
        return (
            f"tells positives from negatives almost perfectly by itself (AUC {auc:.3f}, where 1 is perfect)"
        )
    for state, marked in _marks(feature, values, labels):
        if _marks_positives(dataset, marked):
            return f"{state} in {marked.sum():,} rows, and {labels[marked].sum():,} of those are positives"
    return None


def _marks(feature: Feature, values: Floats, labels: Flags) -> Iterator[tuple[str, Flags]]:
    """The ways in which a column can single rows out, each with the words that say so."""
    blank = np.isnan(values)
    yield "has a value", ~blank
    yield "is empty", blank
    sample = pd.Series(values[:: len(values) // 10_000 + 1]).value_counts()
    if len(sample):
        yield "differs from its usual value", ~blank & (values != sample.index[0])
    is_calendar_cycle = feature.name in (f"{feature.column} (month)", f"{feature.column} (weekday)")
    if is_calendar_cycle or (feature.levels is None and len(sample) <= FEW and _is_graded(values, labels)):
        return
    among_positives = pd.Series(values[labels]).value_counts().head(FEW)
    for value in among_positives.index[among_positives >= MIN_SHARES[len(sample) > FEW] * labels.sum()]:
        yield _has_value(feature, value), values == value


def _is_graded(values: Floats, labels: Flags) -> bool:
    """Whether risk climbs through the other values to those that only positives have, as a rating's may."""
    is_pure = pd.Series(labels).groupby(values).transform("mean").to_numpy() >= PURITY_AND_LIFT[-1][0]
    rest = ~is_pure & ~np.isnan(values)
    if not (is_pure.any() and labels[rest].any()):
        return False
    side = (values[is_pure].min() > values[rest].max()) * 1 - (values[is_pure].max() < values[rest].min())
    return bool(side and Curve(labels[rest], side * values[rest]).auc >= GRADED)


def _has_value(feature: Feature, value: float) -> str:
    if feature.levels is not None:
        return f"is {feature.levels[int(value)]!r}"
    return f"is {value:g}" if feature.name == feature.column else "has the same date or hour"


def _marks_positives(dataset: Dataset, marked: Flags) -> bool:
    labels = dataset.labels
    rows, hits = int(marked.sum()), int((marked & labels).sum())
    tpr, fpr = hits / labels.sum(), (rows - hits) / (~labels).sum()
    if not hits or not any(hits >= purity * rows and tpr >= lift * fpr for purity, lift in PURITY_AND_LIFT):
        return False
    if dataset.groups is not None:  # one customer's rows are one piece of evidence
        hits, misses = (len(np.unique(dataset.groups[marked & side])) for side in (labels, ~labels))
        rows = hits + misses
    return bool(bdtrc(hits - 1, rows, labels.mean()) * len(dataset.schema.features) < CHANCE)


def _rates_in_other_half(values: Floats, labels: Flags) -> Floats:
    """Each row's category, scored on the other half of the rows, so that rare ones cannot memorize labels."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int64) + 1
    half = np.where(labels, labels.cumsum(), (~labels).cumsum()) % 2
    size = 2 * (codes.max() + 1)
    positives, rows = (np.bincount(2 * codes + half, weights, size) for weights in (labels, None))
    return np.asarray(((positives + labels.mean()) / (rows + 1))[2 * codes + 1 - half])
