"""An arm against today's rule: the `baseline` column, measured on the same test folds."""

from dataclasses import dataclass
from itertools import starmap

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.data.dataset import RIVAL, Flags, Floats
from threshgrid.tasks.fitting.splits import Split, Splitter
from threshgrid.tasks.store.records import COUNTS, Scores
from threshgrid.tasks.tables.columns import FOLD
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.selection import Selection
from threshgrid.tasks.tables.standings import least_difference_error
from threshgrid.tasks.tables.statistics import Means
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
    stick, column = Yardstick.of(manifest.study, technique.name), dataset.extras[RIVAL]
    is_flag, values = column.dtype == bool, column.to_numpy(np.float64)

    def measured(split: Split) -> threshold.OperatingPoint:
        rising = values if is_flag else _rising(values, dataset.labels, split)
        tuning, test = (Scores(rows, dataset.labels[rows], rising[rows]) for rows in split)
        if is_flag:
            return evaluator.curve(test).point(1, technique.name.removeprefix("expected_"))
        # A threshold that is not tuned, such as 0.5, means nothing on another system's scale.
        name = technique.name if technique.objective else stick.measure
        tuned = evaluator.choose(arm, tuning, [name], prior=None, target=test.values)[name]
        return evaluator.curve(test).point(tuned.threshold, name, tuned.calibration)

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
    leads = ours[found] - (stick.values(theirs) + value - stick.values(theirs).mean())
    paired = own.assign(
        lead=stick.sign * leads,
        level=stick.values(own),
        row_error=stick.row_error(own, sizes),
        row_error_other=stick.row_error(theirs, sizes),
    )
    _, lead = Means.by(
        paired, ["dataset"], "lead", manifest, least_difference_error(manifest, paired, paired["level"])
    )
    counts = threshold.Counts(*theirs[list(COUNTS)].sum())
    return Rival(
        column=settings.baseline,
        is_flag=is_flag,
        value=value,
        recall=counts.tp / (counts.tp + counts.fn),
        false_alarms=counts.fp / sum(counts),
        keeps_constraints=not is_flag or all(rule.holds(counts) for rule in technique.constraints),
        lead=Expectation(lead.mean.item(), lead.low.item(), lead.high.item()),
        p_value=lead.p_value.item(),
    )


def _rising(values: Floats, labels: Flags, split: Split) -> Floats:
    """The scores, turned so that the training rows' positives score higher. A gap is below them all."""
    known = split.train[~np.isnan(values[split.train])]
    turned = -values if len(known) and threshold.Curve(labels[known], values[known]).auc < 0.5 else values
    return np.nan_to_num(turned, nan=np.nextafter(np.nanmin(turned), -np.inf))
