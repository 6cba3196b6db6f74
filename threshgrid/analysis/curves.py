"""Test folds' confusion counts at many thresholds: for the curves, and for the explorer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from threshgrid import threshold
from threshgrid.analysis.figure import Axis, Figure, Panel, Series
from threshgrid.analysis.tallies import Tally, tallies
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import TUNING_ROWS
from threshgrid.tasks.judge.rule import shortest_between
from threshgrid.tasks.judge.scorebook import TestedFold
from threshgrid.tasks.tables.columns import ARM, FOLD, QUESTION
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.statistics import Floats, divide
from threshgrid.tasks.units.answers import ThresholdEvaluator

MAX_CURVES = 300  # in a report
POSITIVE_STOPS = 120
NEGATIVE_STOPS = 80
BIN_CHARACTERS = 600_000  # in a report; they make the counts exact between the stops
BEST_ARM_SHARES = 5  # of that room, against one share for any other arm
CLEARANCE = 1e-12  # of a score's size; reading it from a CSV file can change its last digits
HOLDOUT_MODEL = ", the holdout's model"


class Point(NamedTuple):
    """The stop of a curve at which one question's threshold lies."""

    tune_on: str
    technique: str
    stop: int


@dataclass(frozen=True)
class FoldCurve:
    """Exact counts at each stop, and at every threshold with at most `decimals` decimals.

    The stops rise. They are short numbers, and include one for each technique and the recommended threshold.
    """

    model: str
    fold: int
    thresholds: list[float]
    decimals: int
    positives: Tally
    negatives: Tally
    points: list[Point]


def recommended_threshold(lead: Conclusion) -> float | None:
    """The threshold as the verdict prints it, or None if the verdict has none on the score."""
    if not lead.has_winner or not threshold.parse(lead.technique).cuts_scores:
        return None
    return lead.nearest_threshold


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
    evaluator = tables.scores.evaluator(lead.dataset)
    shares = (len(arms) - 1 + BEST_ARM_SHARES) * rows["fold"].nunique() * models_per_arm * len(manifest.data)
    curves, recommended = [], recommended_threshold(lead)
    for fold in tables.scores.behind(rows):
        place = places[fold.arm.coordinates]
        characters = BIN_CHARACTERS * (1 if place else BEST_ARM_SHARES) // shares
        if curve := _curve(fold, evaluator, recommended, characters):
            curves.append((place, curve))
    on_holdout = lead.tune_on == "holdout"
    curves.sort(key=lambda entry: (entry[0], entry[1].model.endswith(HOLDOUT_MODEL) != on_holdout))
    return [curve for _, curve in curves]


def curve_figure(curve: FoldCurve, tune_on: str) -> Figure:
    """One fold's precision-recall and ROC curves, with the thresholds that were tuned on `tune_on`."""
    tp, fp = curve.positives.counts, curve.negatives.counts
    recall, fpr = tp / curve.positives.total, fp / curve.negatives.total
    precision = divide(tp, tp + fp)
    points = [point for point in curve.points if point.tune_on == tune_on]

    def panel(title: str, axes: tuple[Axis, Axis], x: Floats, y: Floats) -> Panel:
        dots = [Series(point.technique, [x[point.stop]], [y[point.stop]], "dots") for point in points]
        return Panel(title, *axes, [Series("", list(x), list(y), "line"), *dots])

    panels = [
        panel("Precision-recall", (Axis("recall"), Axis("precision")), recall, precision),
        panel("ROC", (Axis("false-alarm rate"), Axis("recall")), fpr, recall),
    ]
    caption = f"{curve.model}, on test fold {curve.fold} of iteration 0, tuned on {TUNING_ROWS[tune_on]}."
    return Figure("curves", "Each technique's operating point", caption, panels)


def _curve(
    fold: TestedFold, evaluator: ThresholdEvaluator, recommended: float | None, room: int
) -> FoldCurve | None:
    curve = threshold.Curve(
        fold.scores.labels, fold.scores.values, sample_weight=evaluator.weights(fold.scores)
    )
    if not curve.has_both_classes:
        return None
    names = (*QUESTION, "threshold")
    asked = zip(*(fold.results[name] for name in names), strict=True)
    # A threshold on the gain is no point of a curve of scores.
    results = [row for row in asked if np.isfinite(row[2]) and threshold.parse(row[1]).cuts_scores]
    scores = np.unique(fold.scores.values)
    chosen = [_shortened(value, scores) for _, _, value in results]
    stops = np.unique(
        [*_spread_stops(curve, scores), *chosen, *([] if recommended is None else [recommended])]
    )
    decimals, positives, negatives = tallies(curve, stops, room)
    return FoldCurve(
        model=fold.arm.title + HOLDOUT_MODEL * (fold.results["tune_on"].iloc[0] == "holdout"),
        fold=fold.unit.fold,
        thresholds=stops.tolist(),
        decimals=decimals,
        positives=positives,
        negatives=negatives,
        points=[
            Point(tune_on, name, int(stops.searchsorted(value)))
            for (tune_on, name, _), value in zip(results, chosen, strict=True)
        ],
    )


def _spread_stops(curve: threshold.Curve, scores: Floats) -> list[float]:
    """Short thresholds, from one that flags every row to one that flags none."""
    positives, negatives = curve.positives.scores, curve.negatives.scores[::-1]
    # The top few negatives decide precision, so their stops are densest there.
    picked = {
        *positives[np.linspace(0, len(positives) - 1, POSITIVE_STOPS).round().astype(int)],
        *negatives[np.geomspace(1, len(negatives), NEGATIVE_STOPS).round().astype(int) - 1],
        scores[-1] + (abs(scores[-1]) or 1) / 50,
    }
    return [_shortened(value, scores) for value in picked if _floor(value, scores) < value]


def _shortened(value: float, scores: Floats) -> float:
    """A threshold of few digits that flags the same of these sorted scores as the value does."""
    return shortest_between(_floor(value, scores), value)


def _floor(value: float, scores: Floats) -> float:
    """A little more than the highest of the sorted scores that lies below the value."""
    below = scores[: scores.searchsorted(value)]
    return float(below[-1] + CLEARANCE * abs(below[-1])) if len(below) else -np.inf
