"""Features that give the label away, as one that is filled in after the outcome does."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from threshgrid.tasks.data.dataset import MIN_COMMON_ROWS, Dataset, Flags, Floats
from threshgrid.tasks.data.identifiers import FEW
from threshgrid.tasks.data.schema import Feature
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.splits import Splitter
from threshgrid.tasks.fitting.texts import with_texts_scored
from threshgrid.tasks.screening.findings import Leak
from threshgrid.tasks.screening.trial import Trial
from threshgrid.threshold import MEASURES, Counts

AT_RANDOM = Splits(kind="stratified", folds=5, holdout=0)
NEARLY_PERFECT = 0.99  # an AUC
# A mark is suspect if this share of its rows is positive, and positives have it that many times as often.
PURITY_AND_LIFT = ((0.9, 50), (0.75, 300))
# Of the positives, for one value to be a mark: among a few values, and among many.
MIN_SHARES = (0.1, 0.2)
STRONG = 0.5  # a mark's F-measure
FAR_BETTER = 2.5  # times as many hits for each mistake
CLIMB = 3.5  # standard errors
STEEP = 0.35  # a correlation
CHANCE = 1e-3  # that any of a data set's marks falls so by luck


class Mark(NamedTuple):
    """A way in which a column singles rows out."""

    state: str  # the words that say so
    rows: Flags
    is_set: bool = True  # it is about the column's being filled or set, and not about one value
    is_flag: bool = False  # the column has just two values

    def describe(self, dataset: Dataset) -> str:
        rows, hits = dataset.tally(self.rows), dataset.tally(self.rows & dataset.labels)
        about = "about " * (dataset.counts is not None)
        return f"{self.state} in {about}{rows:,} rows, and {about}{hits:,} of those are positives"


def find_leaks(dataset: Dataset) -> tuple[Leak, ...]:
    """The columns that nearly separate the classes, single out positives, or win by merely being set.

    A file's only column is none, as nothing else could be learned from.
    """
    if len(dataset.schema.columns) < 2:
        return ()
    texts = {dataset.schema.features[place].name for place in dataset.schema.text_places}
    if texts:
        every = np.arange(len(dataset.labels))
        parts = Splitter(replace(dataset, times=None), AT_RANDOM, 0).crossed(every)
        dataset = with_texts_scored(dataset, every, parts)
    labels, found, suspects = dataset.labels, dict[str, str](), dict[str, Mark]()
    for feature, values in dataset.columns():
        scores = values if feature.levels is None else _rates_in_other_half(values, labels)
        if (auc := separation(scores, labels)) >= NEARLY_PERFECT:
            found[feature.column] = (
                f"tells positives from negatives almost perfectly by itself (AUC {auc:.3f}, where 1 is "
                "perfect)"
            )
        for mark in _marks(dataset, feature, values, is_text=feature.name in texts):
            rows, hits = dataset.tally(mark.rows), dataset.tally(mark.rows & labels)
            is_pure = _is_pure(rows, hits, dataset)
            is_telling = mark.is_set and hits > max(rows / 3, dataset.tally(labels) / 5)
            if (
                (is_pure or is_telling)
                and _is_no_luck(dataset, mark)
                and (feature.name in texts or not _is_grade(feature, values, mark, labels))
            ):
                if is_pure:
                    found.setdefault(feature.column, mark.describe(dataset))
                suspects.setdefault(feature.column, mark._replace(is_flag=len(pd.unique(values)) <= 2))
    found |= _far_better(dataset, suspects, found)
    return tuple(Leak(column=name, evidence=why) for name, why in found.items())


def _far_better(dataset: Dataset, suspects: dict[str, Mark], found: dict[str, str]) -> dict[str, str]:
    """The suspects that do far better than a model of the other columns.

    Suspects must not hide each other, so they are judged together. Flags, such as symptoms, are so
    only if they mark much the same rows.
    """
    near, labels, rivals = {}, dataset.labels, dict[frozenset[str], float]()
    for column, mark in suspects.items():
        team = {
            name: one.rows
            for name, one in suspects.items()
            if not (one.is_flag or mark.is_flag)
            or np.mean((one.rows & mark.rows)[one.rows | mark.rows]) >= 0.5
        }
        own = max(_f_measure(rows, dataset) for rows in (mark.rows, np.any(list(team.values()), axis=0)))
        without = frozenset({*found, *team})
        if column in found or own < STRONG or without >= {one.name for one in dataset.schema.columns}:
            continue
        if without not in rivals:
            rivals[without] = Trial(dataset, np.ones_like(labels), without, dataset.groups).best_f_measure()
        if own * (1 - rivals[without]) >= FAR_BETTER * rivals[without] * (1 - own):
            near[column] = (
                f"{mark.describe(dataset)}. {'Alone' if len(team) == 1 else 'With those like it'}, that "
                f"gives an F-measure of {own:.2f}, and the other columns together give {rivals[without]:.2f}"
            )
    return near


def separation(values: Floats, labels: Flags) -> float:
    """A column's AUC in its better direction, with missing values at whichever end serves best."""
    negatives, positives = np.sort(values[~labels]), np.sort(values[labels])
    pairs = len(negatives) * len(positives)
    wins = sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")) / 2
    # NaN sorts last. Moving it to the front turns over the pairs of which just one is missing.
    lost_negatives, lost_positives = int(np.isnan(negatives).sum()), int(np.isnan(positives).sum())
    turned = lost_negatives * len(positives) - lost_positives * len(negatives)
    return float(0.5 + max(abs(wins / pairs - 0.5), abs((wins + turned) / pairs - 0.5)))


def _marks(dataset: Dataset, feature: Feature, values: Floats, *, is_text: bool) -> Iterator[Mark]:
    blank, labels = np.isnan(values), dataset.labels
    yield Mark("has a value", ~blank)
    yield Mark("is empty", blank)
    if is_text:
        for cut in np.quantile(np.nan_to_num(values[labels], nan=-1e9), 1 - np.array(MIN_SHARES[::-1])):
            yield Mark("has telling words", values >= cut, is_set=False)
        return
    sample = pd.Series(values[:: len(values) // 10_000 + 1]).value_counts()
    if len(sample):
        yield Mark("differs from its usual value", ~blank & (values != sample.index[0]))
    if feature.name not in (f"{feature.column} (month)", f"{feature.column} (weekday)"):
        among_positives = pd.Series(values[labels]).value_counts().head(FEW)
        for value in among_positives.index[among_positives >= MIN_SHARES[len(sample) > FEW] * labels.sum()]:
            rows = values == value
            yield Mark(_has_value(dataset, feature, value, rows.sum()), rows, is_set=False)


def _is_grade(feature: Feature, values: Floats, mark: Mark, labels: Flags) -> bool:
    """Whether the risk climbs steeply within the marked values, or through a few others towards them."""
    known = ~np.isnan(values)
    rates = np.asarray(pd.Series(labels).groupby(values).transform("mean"))
    inside, below = known & mark.rows, known & ~mark.rows & (rates < PURITY_AND_LIFT[-1][0])
    if not (inside.any() and below.any()):
        return False
    has_few = len(np.unique(values[known])) <= FEW
    if feature.levels is not None:
        # Words have no order but that of their risks, so it takes two steps between.
        between = (rates > 3 * np.quantile(rates[known], 0.5)) & (rates < PURITY_AND_LIFT[0][0])
        return has_few and bool(np.sum(np.unique(values[between], return_counts=True)[1] >= FEW) >= 2)
    rising = values * np.sign(values[inside].mean() - values[below].mean())
    return _climbs(rising[inside], labels[inside], STEEP) or (
        has_few and _climbs(rising[below], labels[below], 0)
    )


def _climbs(values: Floats, labels: Flags, least: float) -> bool:
    varies = np.ptp(values) and labels.std()
    return bool(varies and np.corrcoef(values, labels)[0, 1] >= max(least, CLIMB / np.sqrt(len(values))))


def _has_value(dataset: Dataset, feature: Feature, value: float, rows: int) -> str:
    if feature.is_interval:
        return f"has the same number of days in {feature.name}"
    if feature.name != feature.column:
        return "has the same date or hour"
    if feature.levels is None:
        return f"is {value:g}" if rows >= MIN_COMMON_ROWS else "has one rare value"
    level = dataset.level_name(dataset.schema.features.index(feature), value)
    return f"is {level!r}" if level else "has one rare value"


def _f_measure(rows: Flags, dataset: Dataset) -> float:
    labels = dataset.labels
    cells = (dataset.tally(flagged & actual) for flagged in (rows, ~rows) for actual in (labels, ~labels))
    return float(MEASURES["f_measure"](Counts(*cells)))


def _is_pure(rows: int, hits: int, dataset: Dataset) -> bool:
    tpr, fpr = hits / dataset.tally(dataset.labels), (rows - hits) / dataset.tally(~dataset.labels)
    return bool(hits) and any(hits >= purity * rows and tpr >= lift * fpr for purity, lift in PURITY_AND_LIFT)


def _is_no_luck(dataset: Dataset, mark: Mark) -> bool:
    labels = dataset.labels
    rows, hits = int(mark.rows.sum()), int(np.sum(mark.rows & labels))
    if dataset.groups is not None:  # one customer's rows are one piece of evidence
        hits, misses = (len(np.unique(dataset.groups[mark.rows & side])) for side in (labels, ~labels))
        rows = hits + misses
    return bool(bdtrc(hits - 1, rows, labels.mean()) * len(dataset.schema.features) < CHANCE)


def _rates_in_other_half(values: Floats, labels: Flags) -> Floats:
    """Each row's category, scored on the other half of the rows, so that rare ones cannot memorize labels."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int64) + 1
    half = np.where(labels, labels.cumsum(), (~labels).cumsum()) % 2
    size = 2 * (codes.max() + 1)
    positives, rows = (np.bincount(2 * codes + half, weights, size) for weights in (labels, None))
    return np.asarray(((positives + labels.mean()) / (rows + 1))[2 * codes + 1 - half])
