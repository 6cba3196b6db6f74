"""The arm to use for one question, the steps that lead to it, and how it does against today's rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from threshgrid import threshold
from threshgrid.tasks.data.dataset import RIVAL, Dataset
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.fitting.splits import Rows, Split, Splitter
from threshgrid.tasks.judge.answers import saved_rule
from threshgrid.tasks.store.files import atomic
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.store.records import COUNTS, Scores
from threshgrid.tasks.study.model import TuneOn, most_trusted
from threshgrid.tasks.tables.differences import paired_differences
from threshgrid.tasks.tables.promise import Expectation, Promise, promise_of
from threshgrid.tasks.tables.reduction import MEAN_TABLES, Reduced, Tables
from threshgrid.tasks.tables.results import ARM, CONTEST, FOLD, gather_results, gather_units, rows_where
from threshgrid.tasks.tables.standings import HANDICAPS
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.threshold.techniques import Default, Fixed


@dataclass(frozen=True, eq=False)
class Selection:
    """The arm that was picked for one question, with its results and its promise."""

    arm: Arm
    tune_on: TuneOn
    technique: str
    folds: pd.DataFrame  # its rows of the results
    best_of: int  # arms: itself, and all that rank below it
    promise: Promise
    threshold: float | None  # that `fit` saves; None if only `fit` can find it


def select(
    tables: Tables, dataset: str, tune_on: str, technique: str, among: Collection[Arm] | None = None
) -> Selection | None:
    """The best arm, of `among` if that is given. None if none of them has a threshold.

    An arm counts as picked from all that rank below it, so naming it does not change its promise.
    """
    ranked = rows_where(tables.ranked, dataset=dataset, tune_on=tune_on, technique=technique)
    ranked = ranked[ranked["folds"] > 0]
    arms = {arm.coordinates: arm for arm in (tables.manifest.arms if among is None else among)}
    names = ranked[ARM].itertuples(index=False, name=None)
    place, arm = next(((place, arms[name]) for place, name in enumerate(names) if name in arms), (0, None))
    if arm is None:
        return None

    key = arm.coordinates, tune_on, technique
    if key not in tables.selections:
        tables.selections[key] = _selection(tables, arm, cast(TuneOn, tune_on), technique, ranked[:place])
    return tables.selections[key]


def _selection(tables: Tables, arm: Arm, tune_on: TuneOn, technique: str, ahead: pd.DataFrame) -> Selection:
    question = arm.dataset, tune_on, technique
    # A race's arms are all compared on its first round, since its later folds test only the lucky.
    folds, shared = rows_where(tables.contest(*question), **arm.coordinates._asdict()), tables.first_round
    rivals = rows_where(shared.ranked, **dict(zip(CONTEST, question, strict=True))).query("folds > 0")
    rivals = rivals[~rivals.set_index(ARM).index.isin(ahead.set_index(ARM).index)]
    equals = rivals.merge(rows_where(rivals, **arm.coordinates._asdict())[HANDICAPS])
    contenders = (shared.contest(*question).merge(equals[ARM]) if len(equals) else folds).dropna(
        subset="threshold"
    )
    promise = promise_of(tables.manifest, rows_where(contenders, **arm.coordinates._asdict()), contenders)
    saved = _saved_threshold(tables, arm, tune_on, technique, folds)
    return Selection(arm, tune_on, technique, folds, max(len(rivals), 1), promise, saved)


def _saved_threshold(
    tables: Tables, arm: Arm, tune_on: TuneOn, technique: str, folds: pd.DataFrame
) -> float | None:
    if isinstance(threshold.parse(technique), Fixed | Default):
        return float(folds["threshold"].min())
    return rule.threshold if (rule := saved_rule(tables.scores, arm, tune_on, technique)) else None


def gather(folder: RunFolder, judged: Sequence[pa.Table] | None = None) -> RunFolder:
    """Writes results.parquet and units.parquet. Unless the judge's answers are given, it finds them."""
    folder.refuse_damaged_data()
    manifest = folder.read_manifest()
    # Both come first, so that a damaged pack leaves the earlier outputs as they were.
    results, units = gather_results(folder, manifest, judged), gather_units(folder, manifest)
    folder.stamp_path.unlink(missing_ok=True)
    for path, table in ((folder.results_path, results), (folder.units_path, units)):
        with atomic(path) as file:
            table.to_parquet(file, index=False)
    return folder


def reduce(folder: RunFolder) -> Reduced:
    """Writes the mean tables, and finds each data set's winner with its threshold and its promise."""
    tables = Tables.read(folder)
    tables.write()
    study = tables.manifest.study
    for name in tables.manifest.data:
        select(tables, name, most_trusted(study.tune_on), study.techniques[0])
    names = (*MEAN_TABLES, "subgroups_with_totals", "ranked", "selections")
    return {name: getattr(tables, name) for name in names}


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
    rule = own.assign(value=shifted, row_error=stick.row_error(theirs, sizes), **stick.columns)
    model = own.assign(value=ours[found], row_error=stick.row_error(own, sizes))
    behind = paired_differences(manifest, rule, model, ["dataset"], ["dataset"]).iloc[0]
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
