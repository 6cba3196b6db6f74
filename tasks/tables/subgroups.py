"""Recall, false alarms and precision by subgroup, at the one threshold that all subgroups share."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import MIN_COMMON_ROWS
from threshgrid.tasks.judge.scorebook import Scorebook, TestedFold, priorities
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import COUNTS
from threshgrid.tasks.tables.results import FOLD, KEYS, QUESTION, with_interval
from threshgrid.tasks.tables.statistics import Floats, divide, wilson
from threshgrid.tasks.units.answers import ThresholdEvaluator

MAX_ITERATIONS = 10  # more add no rows, and so no certainty
MAX_LEVELS = 30
EVERY_ROW = "(all)"  # the column and the subgroup of the row that the others are compared with
RATES = [*with_interval("tpr"), *with_interval("fpr"), *with_interval("precision")]
COLUMNS = [*KEYS, "column", "subgroup", "positives", "negatives", *COUNTS, *RATES]


class Subgroups(NamedTuple):
    """The subgroups that one column puts the rows in."""

    column: str
    names: list[str]
    codes: NDArray[np.intp]  # each row's place in `names`


class SubgroupSums(NamedTuple):
    flagged: Floats
    weight: Floats
    rows: Floats
    row_squares: Floats  # of each row's weight
    cluster_squares: Floats  # of each cluster's weight
    products: Floats  # of each cluster's weight and flagged weight
    flagged_squares: Floats  # of each cluster's flagged weight


def subgroup_table(
    folder: RunFolder, manifest: Manifest, results: pd.DataFrame, book: Scorebook
) -> pd.DataFrame:
    """Each subgroup's counts and rates, for every arm and question in `results` whose scores were kept.

    After each question's subgroups comes one that holds all rows.
    """
    parts = []
    for name, settings in manifest.study.datasets.items():
        wanted = (results["dataset"] == name) & (results["iteration"] < MAX_ITERATIONS)
        if not (settings.report_by and wanted.any()):
            continue
        dataset = folder.load_dataset(manifest.data[name], list(settings.report_by)).all_rows
        groupings = [grouping(dataset.extras[column], edges) for column, edges in settings.report_by.items()]
        groupings.append(Subgroups(EVERY_ROW, [EVERY_ROW], np.broadcast_to(np.intp(0), len(dataset.labels))))
        rows = results.loc[wanted & results["threshold"].notna(), [*KEYS, *FOLD, "threshold"]]
        for coordinates, folds in groupby(
            book.behind(rows, by_row=True), key=lambda fold: fold.arm.coordinates
        ):
            part = _arm_table(folds, groupings, book.evaluator(name))
            parts.append(part.assign(**coordinates._asdict()))
    return pd.concat(parts, ignore_index=True)[COLUMNS] if parts else pd.DataFrame(columns=COLUMNS)


def grouping(values: pd.Series, edges: tuple[float, ...]) -> Subgroups:
    """The subgroups of a column.

    Numbers with many values and no edges fall into quartiles, and rare levels into "(other)".
    """
    present = values.notna().to_numpy()
    is_number = pd.api.types.is_numeric_dtype(values)
    if is_number and not edges and values.nunique() > MAX_LEVELS:
        edges = tuple(values.quantile([0.25, 0.5, 0.75], interpolation="higher").unique())
    if edges:
        middle = [f"{low:.12g} to under {high:.12g}" for low, high in pairwise(edges)]
        names = [f"under {edges[0]:.12g}", *middle, f"{edges[-1]:.12g} and over"]
        codes = np.searchsorted(edges, values.to_numpy(np.float64), side="right")
    else:
        counts = values.value_counts()
        levels = counts.index[counts >= MIN_COMMON_ROWS][:MAX_LEVELS].sort_values()
        names = [*(f"{level:.12g}" if is_number else str(level) for level in levels), "(other)"]
        codes = levels.get_indexer(pd.Index(values)) % len(names)
    return Subgroups(str(values.name), [*names, "(missing)"], np.where(present, codes, len(names)))


def _arm_table(
    folds: Iterator[TestedFold], groupings: list[Subgroups], evaluator: ThresholdEvaluator
) -> pd.DataFrame:
    sums: dict[tuple[str, str], dict[int, Floats]] = defaultdict(dict)  # by question, then by iteration
    for fold in folds:
        questions = zip(fold.results["tune_on"], fold.results["technique"], strict=True)
        for question, counted in zip(questions, _count(fold, groupings, evaluator), strict=True):
            sums[question][fold.unit.iteration] = sums[question].get(fold.unit.iteration, 0) + counted
    labels = [
        (*question, group.column, name) for question in sums for group in groupings for name in group.names
    ]
    merged = np.concatenate([_once(np.stack(list(each.values()))) for each in sums.values()], axis=1)
    table = pd.DataFrame(labels, columns=[*QUESTION, "column", "subgroup"]).assign(**_rates(merged))
    return table[table["positives"] + table["negatives"] > 0]


def _count(fold: TestedFold, groupings: list[Subgroups], evaluator: ThresholdEvaluator) -> Floats:
    """One fold's `SubgroupSums`, as an array by question, sum, subgroup and class."""
    scores, weights, groups = fold.scores, evaluator.weights(fold.scores), evaluator.dataset.all_rows.groups
    weights = np.ones(len(scores.rows)) if weights is None else weights
    owners = scores.rows if groups is None else groups[scores.rows]
    alerts = [*map(np.greater_equal, priorities(fold, evaluator), fold.results["threshold"])]
    parts = []
    for group in groupings:
        cells, size = 2 * group.codes[scores.rows] + scores.labels, 2 * len(group.names)
        # A cluster is one group's rows within one subgroup and class.
        clusters, keys = pd.factorize(owners.astype(np.int64) * size + cells)
        in_cells: Callable[[Any], Any] = partial(np.bincount, keys % size, minlength=size)
        whole = np.bincount(clusters, weights)
        fixed = [in_cells(np.bincount(clusters, each)) for each in (weights, weights > 0, weights**2)]
        flagged = (np.bincount(clusters, weights * is_alert) for is_alert in alerts)
        parts.append(
            [
                SubgroupSums(in_cells(part), *fixed, *map(in_cells, (whole**2, part * whole, part**2)))
                for part in flagged
            ]
        )
    return np.concatenate(parts, axis=-1).reshape(len(fold.results), len(SubgroupSums._fields), -1, 2)


def _once(by_iteration: Floats) -> Floats:
    """The mean sums of one pass over the rows. An unfinished iteration counts for the rows that it has."""
    total = SubgroupSums(*by_iteration.sum(axis=0))
    fullest = SubgroupSums(
        *by_iteration[by_iteration[:, SubgroupSums._fields.index("rows")].sum(axis=(1, 2)).argmax()]
    )
    return np.nan_to_num(np.stack(total) * divide(fullest.rows, total.rows))


def _effective_rows(sums: SubgroupSums) -> Floats:
    """As many independent rows as would measure the flagged share as precisely."""
    share = divide(sums.flagged, sums.weight)
    scatter = sums.flagged_squares - 2 * share * sums.products + share**2 * sums.cluster_squares
    fewest, most = (divide(sums.weight**2, squares) for squares in (sums.cluster_squares, sums.row_squares))
    return np.clip(np.nan_to_num(divide(share * (1 - share) * sums.weight**2, scatter)), fewest, most)


def _rates(merged: Floats) -> dict[str, NDArray[np.number]]:
    sums = SubgroupSums(*(part.T for part in merged))  # each holds negatives, then positives
    share, weight, rows = divide(sums.flagged, sums.weight), sums.weight, sums.rows.round()
    effective = _effective_rows(sums)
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
