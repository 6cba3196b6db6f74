"""Bootstrap intervals: how far a threshold, and what it achieves, depend on the rows at hand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.curve import Curve, OperatingPoint, name_techniques, optimize_all
from threshgrid.threshold.errors import DataError
from threshgrid.threshold.inputs import read_groups, read_labels
from threshgrid.threshold.measures import MEASURES, Counts, Floats, Indices
from threshgrid.threshold.phrases import TechniqueLike
from threshgrid.threshold.techniques import Technique, Tuning

MAX_RESAMPLES = 100_000


class Interval(NamedTuple):
    """A low and a high end. Both are NaN if no resample gave a value."""

    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A technique's threshold with its uncertainty. The mappings are keyed by measure, and by "objective".

    Attributes:
        point: The threshold chosen on all rows. Its measures flatter it, as they are of the same rows.
        threshold: The interval of the thresholds chosen on the resamples.
        measures: Intervals on the rows that chose each threshold, so just as flattering as `point`.
        held_out: Intervals on the rows that each resample left out. These are about 37% of all rows,
            which makes the intervals wide.
        expected: Means on the rows left out: what to expect on new rows.
        resamples: How many were drawn.
        infeasible: How many had no feasible threshold. Intervals and means describe only the others.
    """

    point: OperatingPoint
    threshold: Interval
    measures: Mapping[str, Interval]
    held_out: Mapping[str, Interval]
    expected: Mapping[str, float]
    resamples: int
    infeasible: int


def bootstrap(
    y_true: ArrayLike,
    y_score: ArrayLike,
    techniques: Iterable[TechniqueLike],
    *,
    resamples: int = 500,
    confidence: float = 0.95,
    seed: int = 0,
    **options: Any,
) -> dict[str, Estimate]:
    """Percentile intervals, from tuning anew on rows drawn with replacement within each class.

    The options, and the result's keys, are those of `optimize_all`. `groups` are drawn whole.
    """
    if not 2 <= resamples <= MAX_RESAMPLES:
        raise DataError(f"resamples must lie between 2 and {MAX_RESAMPLES:,}, not {resamples:,}.")
    if not 0 < confidence < 1:
        raise DataError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}.")
    named = name_techniques(techniques)
    points = optimize_all(y_true, y_score, named.values(), seed=seed, **options)
    costs = {name: options["columns"][name] for one in named.values() for name in one.columns}
    rows = _Rows(y_true, y_score, options.get("sample_weight"), costs, options.get("groups"))
    trials = {key: _Resampled(technique, options.get("target_score")) for key, technique in named.items()}
    prior, default = options.get("prior"), options.get("default")
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        drawn, left_out, drawn_groups = rows.resample(rng)
        tuning = Tuning(drawn, prior, default, int(rng.integers(2**63)), drawn_groups)
        for trial in trials.values() if drawn.has_both_classes else ():
            trial.record(tuning, drawn, left_out)
    return {
        key: trial.estimate(points[trial.technique.name], resamples, confidence)
        for key, trial in trials.items()
    }


class _Rows:
    """The rows that count, by class and then by score, so that their order in the file plays no part."""

    def __init__(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        sample_weight: ArrayLike | None,
        columns: Mapping[str, ArrayLike],
        groups: ArrayLike | None,
    ) -> None:
        labels, scores = read_labels(y_true), np.asarray(y_score, dtype=np.float64)
        order = np.lexsort((scores, labels))
        self._weights = None
        if sample_weight is not None:
            weights = np.asarray(sample_weight, dtype=np.float64)
            order = order[weights[order] > 0]
            self._weights = weights[order]
        self._labels, self._scores = labels[order], scores[order]
        self._columns = {name: np.asarray(cost, dtype=np.float64)[order] for name, cost in columns.items()}
        self._groups = None if groups is None else read_groups(groups, labels.size)[order]

    def resample(self, rng: np.random.Generator) -> tuple[Curve, Curve | None, Indices | None]:
        """The rows drawn, those left out unless they lack a class, and the groups of those drawn."""
        size = self._labels.size
        negatives = size - np.count_nonzero(self._labels)
        if self._groups is None:
            classes = (0, negatives), (negatives, size)
            drawn = np.concatenate([rng.integers(low, high, high - low) for low, high in classes])
        else:
            present, places = np.unique(self._groups, return_inverse=True)
            times = np.bincount(rng.integers(present.size, size=present.size), minlength=present.size)
            drawn = np.repeat(np.arange(size), times[places])
        unseen = np.ones(size, dtype=np.bool_)
        unseen[drawn] = False
        has_both_classes = unseen[:negatives].any() and unseen[negatives:].any()
        left_out = self._curve(np.flatnonzero(unseen)) if has_both_classes else None
        return self._curve(drawn), left_out, None if self._groups is None else self._groups[drawn]

    def _curve(self, rows: Indices) -> Curve:
        return Curve(
            self._labels[rows],
            self._scores[rows],
            sample_weight=None if self._weights is None else self._weights[rows],
            columns={name: cost[rows] for name, cost in self._columns.items()},
        )


@dataclass
class _Resampled:
    """What one technique gave on the resamples."""

    technique: Technique
    target_score: ArrayLike | None
    thresholds: list[float] = field(default_factory=list)
    tuned: list[OperatingPoint] = field(default_factory=list)
    held_out: list[OperatingPoint] = field(default_factory=list)

    def record(self, tuning: Tuning, drawn: Curve, left_out: Curve | None) -> None:
        if (threshold := self.technique.choose(tuning)) is None:
            return
        calibration = tuning.calibration_for(self.technique)
        self.tuned.append(drawn.point(threshold, self.technique, calibration))
        if left_out is not None:
            self.held_out.append(left_out.point(threshold, self.technique, calibration))
        if self.target_score is not None:
            threshold = self.technique.carry_over(threshold, drawn.score_range, self.target_score)
        self.thresholds.append(threshold)

    def estimate(self, point: OperatingPoint, resamples: int, confidence: float) -> Estimate:
        tuned, held_out = _by_measure(self.tuned), _by_measure(self.held_out)
        return Estimate(
            point,
            threshold=_interval(np.array(self.thresholds), confidence),
            measures={name: _interval(values, confidence) for name, values in tuned.items()},
            held_out={name: _interval(values, confidence) for name, values in held_out.items()},
            expected={name: float(seen.mean()) if seen.size else nan for name, seen in held_out.items()},
            resamples=resamples,
            infeasible=resamples - len(self.thresholds),
        )


def _by_measure(points: list[OperatingPoint]) -> dict[str, Floats]:
    counts = Counts(*np.reshape([point.counts for point in points], (-1, 4)).T)
    measured = {name: measure(counts) for name, measure in MEASURES.items()}
    return measured | {"objective": np.array([point.objective for point in points])}


def _interval(values: Floats, confidence: float) -> Interval:
    if not values.size:
        return Interval(nan, nan)
    tail = (1 - confidence) / 2
    return Interval(*np.quantile(values, [tail, 1 - tail]).tolist())
