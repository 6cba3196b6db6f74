"""Test folds' confusion counts at many thresholds: for the curves, and for the explorer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from threshgrid import threshold
from threshgrid.analysis.figure import Axis, Figure, Panel, Series
from threshgrid.analysis.verdict import Conclusion
from threshgrid.tasks.tables.columns import ARM, FOLD, QUESTION
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.statistics import Floats, divide
from threshgrid.tasks.tables.stored import TestedFold
from threshgrid.tasks.units.answers import ThresholdEvaluator

MAX_CURVES = 300  # in a report
POSITIVE_STOPS = 120
NEGATIVE_STOPS = 80
HOLDOUT_MODEL = ", the holdout's model"


class Point(NamedTuple):
    """The stop of a curve at which one question's threshold lies."""

    tune_on: str
    technique: str
    stop: int


@dataclass(frozen=True)
class FoldCurve:
    """Exact counts at each stop. The stops rise, and include every technique's threshold."""

    model: str
    fold: int
    thresholds: list[float]
    tp: list[float]
    fp: list[float]
    positives: float
    negatives: float
    points: list[Point]


def fold_curves(lead: Conclusion) -> list[FoldCurve]:
    """The first iteration's curves: the leading arms first, and as many folds as there is room for."""
    tables, manifest = lead.tables, lead.tables.manifest
    rows = rows_where(tables.results, dataset=lead.dataset, iteration=0)[
        [*ARM, *FOLD, *QUESTION, "threshold"]
    ]
    models_per_arm = 2 if (rows["tune_on"] == "holdout").any() else 1
    room = max(MAX_CURVES // len(manifest.data) // models_per_arm, 1)
    arms = [row.arm for row in lead.ranked[:room]]
    if not arms or not tables.folder.has_dataset(manifest.data[lead.dataset]):
        return []
    places = {arm.coordinates: place for place, arm in enumerate(arms)}
    rows = rows[rows.set_index(ARM).index.isin(list(places)) & (rows["fold"] < room // len(arms))]
    dataset = tables.folder.load_dataset(manifest.data[lead.dataset], [])
    evaluator = ThresholdEvaluator(dataset, manifest.study.datasets[lead.dataset].prevalence)
    curves = [
        (places[fold.arm.coordinates], curve)
        for fold in tables.stored.behind(rows)
        if (curve := _curve(fold, evaluator))
    ]
    on_holdout = lead.tune_on == "holdout"
    curves.sort(key=lambda entry: (entry[0], entry[1].model.endswith(HOLDOUT_MODEL) != on_holdout))
    return [curve for _, curve in curves]


def curve_figure(curve: FoldCurve, tune_on: str) -> Figure:
    """One fold's precision-recall and ROC curves, with the thresholds that were tuned on `tune_on`."""
    tp, fp = np.array(curve.tp), np.array(curve.fp)
    recall, fpr = tp / curve.positives, fp / curve.negatives
    precision = divide(tp, tp + fp)
    points = [point for point in curve.points if point.tune_on == tune_on]

    def panel(title: str, axes: tuple[Axis, Axis], x: Floats, y: Floats) -> Panel:
        dots = [Series(point.technique, [x[point.stop]], [y[point.stop]], "dots") for point in points]
        return Panel(title, *axes, [Series("", list(x), list(y), "line"), *dots])

    panels = [
        panel("Precision-recall", (Axis("recall"), Axis("precision")), recall, precision),
        panel("ROC", (Axis("false positive rate"), Axis("recall")), fpr, recall),
    ]
    caption = f"{curve.model}, on test fold {curve.fold} of iteration 0, tuned on {tune_on}."
    return Figure("curves", "Each technique's operating point", caption, panels)


def _curve(fold: TestedFold, evaluator: ThresholdEvaluator) -> FoldCurve | None:
    curve = threshold.Curve(
        fold.scores.labels, fold.scores.values, sample_weight=evaluator.weights(fold.scores)
    )
    if not curve.has_both_classes:
        return None
    names = (*QUESTION, "threshold")
    asked = zip(*(fold.results[name] for name in names), strict=True)
    # A threshold on the gain is no point of a curve of scores.
    results = [row for row in asked if np.isfinite(row[2]) and not threshold.parse(row[1]).ranks_by_gain]
    positives, negatives = curve.positives.scores, curve.negatives.scores[::-1]
    # The top few negatives decide precision, so their stops are densest there.
    stops = np.unique(
        [
            *positives[np.linspace(0, len(positives) - 1, POSITIVE_STOPS).round().astype(int)],
            *negatives[np.geomspace(1, len(negatives), NEGATIVE_STOPS).round().astype(int) - 1],
            *(chosen for _, _, chosen in results),
            np.nextafter(curve.score_range[1], np.inf),
        ]
    )
    counts = curve.counts_at(stops)
    return FoldCurve(
        model=fold.arm.title + HOLDOUT_MODEL * (fold.results["tune_on"].iloc[0] == "holdout"),
        fold=fold.unit.fold,
        thresholds=stops.tolist(),
        tp=counts.tp.tolist(),
        fp=counts.fp.tolist(),
        positives=curve.positives.total,
        negatives=curve.negatives.total,
        points=[Point(tune_on, name, int(stops.searchsorted(chosen))) for tune_on, name, chosen in results],
    )
