"""Doubts about a data set that are worth a line before the run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tasks.data.dataset import Dataset
from tasks.data.design import Codes, identical_rows
from tasks.data.identifiers import FEW, NEARLY_PERFECT, are_whole, names_an_entity, separation
from tasks.data.numbers import Floats
from tasks.data.settings import DataSettings
from tasks.data.table import setting

FEWEST_POSITIVES = 20  # in a test fold; below this, one row moves recall by more than 0.05
MOST_OF_A_KIND = 3


def advice(dataset: Dataset, settings: DataSettings, folds: int) -> list[str]:
    """One line for each doubt that applies, with the setting that answers it."""
    doubts = (
        _leaks(dataset),
        _identical_rows(dataset),
        _counters(dataset),
        _group_ids(dataset, settings),
        _few_positives(dataset, folds),
    )
    return [line for lines in doubts for line in list(dict.fromkeys(lines))[:MOST_OF_A_KIND]]


def _leaks(dataset: Dataset) -> Iterator[str]:
    best: dict[str, float] = {}
    for feature, values in zip(dataset.schema.features, dataset.features.T, strict=True):
        scores = values if feature.levels is None else _rates_in_other_half(values, dataset.labels)
        best[feature.column] = max(best.get(feature.column, 0), separation(scores, dataset.labels))
    for name in sorted(best, key=best.__getitem__, reverse=True):
        if best[name] >= NEARLY_PERFECT:
            yield (
                f"Likely leak: {name!r} alone separates the classes (AUC {best[name]:.3f}). Unless it is "
                f"known before the outcome, set {setting('drop', [name])}."
            )


def _rates_in_other_half(values: Floats, labels: NDArray[np.bool_]) -> Floats:
    """Each row's category, scored on the other half of the rows, so that rare ones cannot memorize labels."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int64) + 1
    half = np.where(labels, labels.cumsum(), (~labels).cumsum()) % 2
    size = 2 * (codes.max() + 1)
    positives, rows = (np.bincount(2 * codes + half, weights, size) for weights in (labels, None))
    return np.asarray(((positives + labels.mean()) / (rows + 1))[2 * codes + 1 - half])


def _identical_rows(dataset: Dataset) -> Iterator[str]:
    twins = identical_rows(dataset.features)
    if dataset.is_test is not None:
        if seen := int(np.isin(twins[dataset.is_test], twins[~dataset.is_test]).sum()):
            yield (
                f"{seen:,} of the test rows repeat the features of a training row. If they are copies, take "
                "them out of the test set (`test_column`, `test_path`)."
            )
    elif dataset.times is None:
        groups = np.arange(len(twins)) if dataset.groups is None else dataset.groups
        first = np.unique(twins, return_index=True)[1]
        if (apart := groups != groups[first[twins]]).any():
            yield (
                f"{apart.sum():,} of the rows ({(apart & dataset.labels).sum():,} positive) repeat the "
                "features of an earlier row, and can fall on the other side of a split. If they are copies, "
                f"set {setting('group_identical', True)}."
            )


def _counters(dataset: Dataset) -> Iterator[str]:
    if dataset.times is not None or dataset.is_test is not None:
        return
    for feature, values in zip(dataset.schema.features, dataset.features.T, strict=True):
        in_order = feature.levels is None and _runs_one_way(values[:1000]) and _runs_one_way(values)
        if in_order and np.count_nonzero(np.diff(values)) > FEW:
            name = feature.column
            yield (
                f"{name!r} follows the order of the rows, like a counter or a clock. To test on later rows "
                f"than the model has seen, set {setting('time', name)}; to leave it out, "
                f"{setting('drop', [name])}."
            )


def _runs_one_way(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _group_ids(dataset: Dataset, settings: DataSettings) -> Iterator[str]:
    if settings.group is not None or dataset.is_test is not None:
        return
    schema, labels = dataset.schema, dataset.labels
    candidates = {name: pd.factorize(dataset.extras[name].replace("", None))[0] for name in schema.ids}
    for feature, values in zip(schema.features, dataset.features.T, strict=True):
        if feature.name == feature.column and are_whole(values):
            candidates[feature.name] = pd.factorize(values, sort=True)[0]
    for name, codes in candidates.items():
        known = codes >= 0
        distinct = int(codes.max()) + 1
        if FEW / 2 <= distinct <= 0.9 * known.sum() and (
            name in schema.ids or names_an_entity(name) or _labels_cluster(codes[known], labels[known])
        ):
            yield (
                f"{name!r} looks like a group id: {distinct:,} values, {known.sum() / distinct:.1f} rows "
                f"each. If rows that share one belong together, set {setting('group', name)}, or the test "
                "scores will be too good."
            )


def _labels_cluster(codes: Codes, labels: NDArray[np.bool_]) -> bool:
    """Whether rows that share a value share their label, while the next value up says little about it."""
    positives, rows = np.bincount(codes, labels), np.bincount(codes)
    if positives[rows > 1].sum() < FEW / 2 or ((positives > 1).sum()) < 3:
        return False
    among_peers = (positives * (positives - 1) / np.maximum(rows - 1, 1)).sum() / positives[rows > 1].sum()
    next_door = (positives[:-1] * positives[1:] / rows[1:]).sum() / max(positives[:-1].sum(), 1)
    return bool(among_peers - max(next_door, labels.mean()) >= 0.4)


def _few_positives(dataset: Dataset, folds: int) -> Iterator[str]:
    if dataset.is_test is not None:
        each, where = int(dataset.labels[dataset.is_test].sum()), "The test set has"
        remedy = "Move more rows into it (`test_column`, `test_path`)."
    else:
        positives = int(dataset.labels.sum())
        each, where = positives // folds, f"Each of {folds} test folds has about"
        fewer = max(2, positives // FEWEST_POSITIVES)
        remedy = f"Set {setting('folds', fewer)}, or raise" if fewer < folds else "Raise"
        remedy += " `iterations` to steady the means."
    if each < FEWEST_POSITIVES:
        yield f"{where} {each} positive{'s' * (each != 1)}, too few for a stable threshold. {remedy}"
