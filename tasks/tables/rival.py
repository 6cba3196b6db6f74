"""An arm against today's rule: the `baseline` column, measured on the same test folds."""

from dataclasses import dataclass
from itertools import starmap

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.data.dataset import RIVAL, Dataset
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.fitting.splits import Rows, Split, Splitter
from threshgrid.tasks.store.records import COUNTS, Scores
from threshgrid.tasks.tables.differences import paired_differences
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import FOLD
from threshgrid.tasks.tables.selection import Selection
from threshgrid.tasks.tables.yardstick import Yardstick


@dataclass(frozen=True)
class Rival:
    """How today's rule does, and how far the model is ahead of it."""

    column: str
    is_flag: bool  # a flag is taken as it stands; a score gets a threshold from each training fold
    value: float  # of the measure that the arms were ranked by
    recall: float
    false_alarms: float  # a share of all rows
    keeps_constraints: bool
    lead: Expectation  # the model's, above 0 where it is better, less the luck of having been picked
    p_value: float


def rival_of(tables: Tables, selection: Selection) -> Rival | None:
    """The comparison. None if there is no `baseline`, no copy of the data, or no threshold for it."""
    manifest, arm, technique = tables.manifest, selection.arm, threshold.parse(selection.technique)
    record, settings = manifest.data[arm.dataset], manifest.study.datasets[arm.dataset]
    if settings.baseline is None or not tables.folder.has_dataset(record):
        return None
    dataset = tables.folder.load_dataset(record, [RIVAL])
    evaluator = tables.scores.evaluator(arm.dataset)
    splitter, design = Splitter(dataset, arm.recipe.splits, arm.recipe.seed), manifest.designs[arm.dataset]
    stick, column = Yardstick.of(manifest.study, technique.name), dataset.all_rows.extras[RIVAL]
    is_flag, values = column.dtype == bool, column.to_numpy(np.float64)

    def measured(split: Split) -> threshold.OperatingPoint:
        sign = 1 if is_flag else _direction(dataset, split.train)
        gap = np.nextafter(np.nanmin(values) if sign > 0 else -np.nanmax(values), -np.inf)  # below all scores

        def scores(sampled: Rows) -> Scores:
            rows = (
                np.concatenate(list(parts.rows_in(Side.of(dataset, sampled))))
                if (parts := dataset.parts)
                else sampled
            )
            rising = np.nan_to_num(sign * values[rows], nan=gap, copy=False)
            return evaluator.compact(Scores(rows, dataset.all_rows.labels[rows], rising), [1])

        test = scores(split.test)
        if is_flag:
            return evaluator.curve(test).point(1, technique.name.removeprefix("expected_"))
        # A threshold that is not tuned, such as 0.5, means nothing on another system's scale.
        name = technique.name if technique.objective else stick.measure
        tuned = evaluator.choose(arm, scores(split.train), [name], prior=None, target=test.values)[name]
        return evaluator.curve(evaluator.compact(test, [tuned.threshold])).point(
            tuned.threshold, name, tuned.calibration
        )

    own = selection.folds.dropna(subset="threshold")
    ours = stick.values(own) + selection.promise.yardstick.value - stick.values(own).mean()
    folds = ((design.draw(iteration), fold) for iteration, fold in own[FOLD].itertuples(index=False))
    points = list(map(measured, starmap(splitter.outer, folds)))
    theirs = pd.DataFrame(
        [(*point.counts, point.objective) for point in points], columns=[*COUNTS, "objective"]
    )
    found = np.array([point.feasible for point in points])
    if not found.any():
        return None
    own, theirs, sizes = own[found], theirs[found], manifest.tested(arm.dataset)
    value = stick.overall(theirs, design.splits)
    # Each side's folds are shifted so that their mean is the figure that is quoted for it.
    shifted = stick.values(theirs) + value - stick.values(theirs).mean()
    rule = own.assign(value=shifted, row_error=stick.row_error(theirs, sizes))
    model = own.assign(value=ours[found], row_error=stick.row_error(own, sizes))
    behind = paired_differences(manifest, rule, model, ["dataset"], ["dataset"], stick).iloc[0]
    ends = sorted(-stick.sign * behind[["difference_low", "difference_high"]])
    counts = threshold.Counts(*theirs[list(COUNTS)].sum())
    return Rival(
        column=settings.baseline,
        is_flag=is_flag,
        value=value,
        recall=counts.tp / (counts.tp + counts.fn),
        false_alarms=counts.fp / sum(counts),
        keeps_constraints=not is_flag or all(rule.holds(counts) for rule in technique.constraints),
        lead=Expectation(*map(float, (-behind["lead"], *ends))),
        p_value=float(behind["p_value"]),
    )


def _direction(dataset: Dataset, rows: Rows) -> int:
    """1 if the rule gives those rows' positives the higher scores, and -1 if the lower."""
    values = dataset.extras[RIVAL].to_numpy(np.float64)
    known = rows[~np.isnan(values[rows])]
    return -1 if len(known) and threshold.Curve(dataset.labels[known], values[known]).auc < 0.5 else 1
