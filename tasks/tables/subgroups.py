"""Recall, false alarms and precision by subgroup, at the one threshold that all subgroups share."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tasks.store.folder import RunFolder
from tasks.store.manifest import Manifest
from tasks.tables.constraints import KEYS
from tasks.tables.gather import ARM, FOLD, QUESTION
from tasks.tables.statistics import Floats, divide, wilson
from tasks.tables.stored import StoredScores, TestedFold
from tasks.units.answers import Examiner

MOST_ITERATIONS = 10  # more add no rows, and so no certainty
MOST_LEVELS = 30
RATES = [f"{rate}{end}" for rate in ("tpr", "fpr", "precision") for end in ("", "_low", "_high")]
COLUMNS = [*KEYS, "column", "subgroup", "positives", "negatives", "tp", "fp", "fn", "tn", *RATES]


class Grouping(NamedTuple):
    column: str
    names: list[str]
    codes: NDArray[np.intp]  # each row's place in `names`


def subgroup_table(
    folder: RunFolder, manifest: Manifest, results: pd.DataFrame, stored: StoredScores
) -> pd.DataFrame:
    parts = []
    for name, settings in manifest.study.datasets.items():
        wanted = (results["dataset"] == name) & (results["iteration"] < MOST_ITERATIONS)
        if not (settings.report_by and wanted.any()):
            continue
        dataset = folder.load_dataset(manifest.data[name], list(settings.report_by))
        examiner = Examiner(dataset, settings.prevalence)
        groupings = [grouping(dataset.extras[column], edges) for column, edges in settings.report_by.items()]
        rows = results.loc[wanted & results["threshold"].notna(), [*KEYS, *FOLD, "threshold"]]
        for coordinates, folds in groupby(stored.behind(rows), key=lambda fold: fold.arm.coordinates):
            part = _arm_table(folds, groupings, examiner)
            parts.append(part.assign(**dict(zip(ARM, coordinates, strict=True))))
    return pd.concat(parts, ignore_index=True)[COLUMNS] if parts else pd.DataFrame(columns=COLUMNS)


def grouping(values: pd.Series, edges: tuple[float, ...]) -> Grouping:
    """Numbers with many values and no edges fall into quartiles, and rare levels into "(other)"."""
    present = values.notna().to_numpy()
    is_number = pd.api.types.is_numeric_dtype(values)
    if is_number and not edges and values.nunique() > MOST_LEVELS:
        edges = tuple(values.quantile([0.25, 0.5, 0.75], interpolation="higher").unique())
    if edges:
        middle = [f"{low:.12g} to under {high:.12g}" for low, high in pairwise(edges)]
        names = [f"under {edges[0]:.12g}", *middle, f"{edges[-1]:.12g} and over"]
        codes = np.searchsorted(edges, values.to_numpy(np.float64), side="right")
    else:
        levels = values.value_counts().index[:MOST_LEVELS].sort_values()
        names = [*(f"{level:.12g}" if is_number else str(level) for level in levels), "(other)"]
        codes = levels.get_indexer(pd.Index(values)) % len(names)
    return Grouping(str(values.name), [*names, "(missing)"], np.where(present, codes, len(names)))


def _arm_table(folds: Iterator[TestedFold], groupings: list[Grouping], examiner: Examiner) -> pd.DataFrame:
    sums: dict[tuple[str, str], dict[int, Floats]] = defaultdict(dict)  # by question, then by iteration
    for fold in folds:
        questions = zip(fold.answers["tune_on"], fold.answers["technique"], strict=True)
        for question, counted in zip(questions, _count(fold, groupings, examiner), strict=True):
            sums[question][fold.unit.iteration] = sums[question].get(fold.unit.iteration, 0) + counted
    labels = [
        (*question, group.column, name) for question in sums for group in groupings for name in group.names
    ]
    merged = np.concatenate([_once(np.stack(list(each.values()))) for each in sums.values()], axis=1)
    table = pd.DataFrame(labels, columns=[*QUESTION, "column", "subgroup"]).assign(**_rates(merged))
    return table[table["positives"] + table["negatives"] > 0]


def _count(fold: TestedFold, groupings: list[Grouping], examiner: Examiner) -> Floats:
    """By question, sum, subgroup and class. The sums are flagged weight, weight, squared weight and rows."""
    scores, weights = fold.scores, examiner.weights(fold.scores)
    weights = np.ones(len(scores.rows)) if weights is None else weights
    cuts, place = np.unique(fold.answers["threshold"].to_numpy(), return_inverse=True)
    reached = np.searchsorted(cuts, scores.values, side="right")  # how many thresholds flag each row
    parts = []
    for group in groupings:
        cells, size = 2 * group.codes[scores.rows] + scores.labels, 2 * len(group.names)
        by_reach = np.bincount(reached * size + cells, weights, (len(cuts) + 1) * size).reshape(-1, size)
        at_least = np.cumsum(by_reach[::-1], axis=0)[::-1]
        totals = [at_least[0], *(np.bincount(cells, each, size) for each in (weights**2, weights > 0))]
        parts.append(np.stack(np.broadcast_arrays(at_least[place + 1], *totals), axis=1))
    return np.concatenate(parts, axis=-1).reshape(len(place), 4, -1, 2)


def _once(by_iteration: Floats) -> Floats:
    """The share flagged in all iterations, beside the sums of the fullest one, which has each row once."""
    flagged, weight = by_iteration.sum(axis=0)[:2]
    fullest = by_iteration[by_iteration[:, 3].sum(axis=(1, 2)).argmax()]
    return np.stack([divide(flagged, weight), *fullest[1:]])


def _rates(merged: Floats) -> dict[str, NDArray[np.number]]:
    share, weight, squares, rows = (part.T for part in merged)  # each holds negatives, then positives
    effective = divide(weight**2, squares)  # Kish's sample size
    low, high = wilson(share, effective)
    fp, tp = np.nan_to_num(share * weight)
    # Precision's interval is found among effective rows, and then carried over to their weights.
    alarms, hits = np.nan_to_num(share * effective)
    tilt = np.nan_to_num(divide(*divide(weight, effective)), nan=1)
    ends = wilson(divide(hits, hits + alarms), hits + alarms)
    precision = [divide(tp, tp + fp), *(end / (end + tilt * (1 - end)) for end in ends)]
    rates = [share[1], low[1], high[1], share[0], low[0], high[0], *precision]
    counts = {"tp": tp, "fp": fp, "fn": weight[1] - tp, "tn": weight[0] - fp}
    sizes = {"positives": rows[1].astype(int), "negatives": rows[0].astype(int)}
    return {**sizes, **counts, **dict(zip(RATES, rates, strict=True))}
