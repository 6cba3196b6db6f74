"""Test folds' confusion counts at many thresholds: for the curves, and for the explorer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from threshgrid import threshold
from threshgrid.analysis.answer import Answer
from threshgrid.analysis.figure import Axis, Figure, Panel, Series
from threshgrid.analysis.wording import TUNING_ROWS
from threshgrid.tasks.judge.answers import shortest_between
from threshgrid.tasks.judge.scorebook import TestedFold
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.results import ARM, FOLD, QUESTION, rows_where
from threshgrid.tasks.tables.statistics import Floats, divide
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.threshold.objectives import Cost
from threshgrid.threshold.ranking import RankedClass, Ranking

MAX_CURVES = 300  # in a report
POSITIVE_STOPS = 120
NEGATIVE_STOPS = 80
BIN_CHARACTERS = 600_000  # in a report; they make the counts exact between the stops
BEST_ARM_SHARES = 5  # of that room, against one share for any other arm
CLEARANCE = 1e-12  # of a score's size; reading it from a CSV file can change its last digits
HOLDOUT_MODEL = ", the holdout's model"
MAX_DIGITS = 9  # of the largest score
MAX_EXPONENT = 22  # up to this, a power of ten is exact as a float
WEIGHT_UNIT = 1e-10  # of a class's total, where its rows differ in weight

Integers = NDArray[np.int64]


class Bins(NamedTuple):
    """The bins that hold scores of one class. Bin k runs from k / 10**decimals up to the next one."""

    gaps: list[int]  # from each bin's k to the next one's, starting at 0
    sizes: list[int]  # in the tally's units


@dataclass(frozen=True)
class ClassCurve:
    """One class of a fold, counted in whole units. A unit is a row, unless the rows differ in weight."""

    total: float
    unit: float
    flagged: list[int]  # at each stop of the curve
    bins: Bins
    costs: list[float] | None  # at each stop, what its errors cost, if a column says so

    @property
    def counts(self) -> Floats:
        """The weight flagged at each stop."""
        return np.multiply(self.flagged, self.unit)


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
    positives: ClassCurve
    negatives: ClassCurve
    points: list[Point]


def recommended_threshold(lead: Answer) -> float | None:
    """The threshold as the verdict prints it, or None if the verdict has none on the score."""
    if not lead.has_winner or not threshold.parse(lead.technique).cuts_scores:
        return None
    return lead.nearest_threshold


def stated_cost(study: Study) -> Cost | None:
    """The costs of the study's first technique that has any."""
    objectives = (threshold.parse(name).objective for name in study.techniques)
    return next((one for one in objectives if isinstance(one, Cost)), None)


def fold_curves(lead: Answer) -> list[FoldCurve]:
    """The first iteration's curves: the leading arms first, and as many folds as there is room for."""
    tables, manifest = lead.tables, lead.manifest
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
    curves, recommended, cost = [], recommended_threshold(lead), stated_cost(manifest.study)
    for fold in tables.scores.behind(rows):
        place = places[fold.arm.coordinates]
        characters = BIN_CHARACTERS * (1 if place else BEST_ARM_SHARES) // shares
        if curve := _curve(fold, evaluator, recommended, cost, characters):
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
    fold: TestedFold, evaluator: ThresholdEvaluator, recommended: float | None, cost: Cost | None, room: int
) -> FoldCurve | None:
    curve = evaluator.curve(fold.scores)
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
    decimals, positives, negatives = _tallies(curve, stops, cost, room)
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


def _tallies(
    fold: Ranking, stops: Floats, cost: Cost | None, room: int
) -> tuple[int, ClassCurve, ClassCurve]:
    """The decimals of the finest grid that takes about `room` characters, and the two classes on it."""
    classes = (fold.positives, fold.negatives)
    largest = max(map(abs, fold.score_range)) or 1
    coarsest = -int(np.ceil(np.log10(largest)))
    grids = np.unique(np.clip(coarsest + np.arange(MAX_DIGITS + 1), -MAX_EXPONENT, MAX_EXPONENT)).tolist()
    decimals = grids[0]
    for finer in grids[1:]:
        if sum(_characters(part) for rows in classes for part in _binned(rows, finer)) > room:
            break
        decimals = finer
    positives, negatives = (
        ClassCurve(
            total=rows.total,
            unit=_unit(rows),
            flagged=_units_from(rows, rows.scores.searchsorted(stops)).tolist(),
            bins=Bins(*(part.tolist() for part in _binned(rows, decimals))),
            costs=_error_costs(fold, rows, stops, cost) if cost else None,
        )
        for rows in classes
    )
    return decimals, positives, negatives


def _error_costs(fold: Ranking, rows: RankedClass, stops: Floats, cost: Cost) -> list[float] | None:
    """What the misses or the false alarms cost at each stop. None if they all have one price."""
    are_positive = rows is fold.positives
    if not isinstance(column := cost.fn if are_positive else cost.fp, str):
        return None
    passed, flagged = rows.column_totals(column, fold.columns).split(rows.scores.searchsorted(stops))
    return [float(f"{value:.6g}") for value in (passed if are_positive else flagged)]


def _binned(rows: RankedClass, decimals: int) -> tuple[Integers, Integers]:
    up, down = 10.0 ** max(decimals, 0), 10.0 ** max(-decimals, 0)
    nearest = np.rint(rows.scores * up / down)
    # One operation on exact numbers gives the very float that the edge's decimal text is read as.
    keys = (nearest - (nearest * down / up > rows.scores)).astype(np.int64)
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
    return np.diff(keys[starts], prepend=0), -np.diff(_units_from(rows, starts), append=0)


def _unit(rows: RankedClass) -> float:
    return rows.row_weight if rows.weights is None else rows.total * WEIGHT_UNIT


def _units_from(rows: RankedClass, positions: Integers) -> Integers:
    return np.asarray(np.rint(rows.split(positions)[1] / _unit(rows)), dtype=np.int64)


def _characters(numbers: Integers) -> int:
    """The length of the numbers in JSON."""
    return int((np.log10(np.abs(numbers) + 0.5).astype(int) + 2).sum())
