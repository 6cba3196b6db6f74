"""A model's scores on labelled rows: its curves' areas, its result at any threshold, and the best ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, isfinite, isnan, nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.calibration import Calibration
from threshgrid.threshold.errors import DataError, TechniqueError
from threshgrid.threshold.inputs import read_groups
from threshgrid.threshold.measures import MEASURES, SPELLINGS, Counts
from threshgrid.threshold.phrases import TechniqueLike, as_technique
from threshgrid.threshold.ranking import Cuts, Ranking
from threshgrid.threshold.search import Search
from threshgrid.threshold.techniques import Technique, Tuning


@dataclass(frozen=True)
class OperatingPoint:
    """What flagging `score >= threshold` gives. Each count and each measure is an attribute.

    `threshold` is None when no candidate was feasible, and every number is then NaN.
    For `expected_cost` it is a threshold on the gain, and `calibration` gives the probabilities behind that.
    """

    threshold: float | None
    counts: Counts
    objective: float
    calibration: Calibration | None = field(default=None, repr=False)

    @property
    def feasible(self) -> bool:
        return self.threshold is not None

    @property
    def degenerate(self) -> bool:
        """Whether it flags every row or none."""
        return bool(self.tp + self.fp == 0 or self.fn + self.tn == 0)

    def __getattr__(self, name: str) -> float:
        if name in Counts._fields:
            count: float = getattr(self.counts, name)
            return count
        if name in SPELLINGS:
            return float(SPELLINGS[name](self.counts))
        raise AttributeError(f"An operating point has no {name!r}. Its measures are: {', '.join(SPELLINGS)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Counts._fields, *SPELLINGS]


INFEASIBLE = OperatingPoint(None, Counts(nan, nan, nan, nan), nan)


class Curve(Ranking):
    """Labelled scores, sorted once. With one class only, the areas and the other class's rates are NaN."""

    def counts_at(self, thresholds: ArrayLike) -> Counts:
        """The counts from flagging `score >= threshold`, for each threshold. NaN or None gives NaN counts."""
        counts = self.cut(thresholds).counts
        missing = np.isnan(np.asarray(thresholds, dtype=np.float64))
        return Counts(*(np.where(missing, nan, cell) for cell in counts)) if missing.any() else counts

    def point(
        self,
        threshold: float | None,
        technique: TechniqueLike | None = None,
        calibration: Calibration | None = None,
    ) -> OperatingPoint:
        """Measure a given threshold on these rows, along with the technique's objective.

        `expected_cost` needs the `calibration` that its threshold was chosen with.
        """
        if threshold is None or isnan(threshold):
            return INFEASIBLE
        rule = None if technique is None else as_technique(technique)
        cut = (rule.ranked(self, calibration) if rule else self).cut(threshold)
        value = float(rule.objective.values(cut)) if rule and rule.objective else nan
        counts = Counts(*(cell.item() for cell in cut.counts))
        return OperatingPoint(float(threshold), counts, value, calibration)

    def credit(self, point: OperatingPoint, technique: TechniqueLike) -> float:
        """The point's objective, less what it gained by breaking the technique's constraints on these rows.

        That is at most the best objective of a threshold that keeps them, or the worst if none does.
        """
        technique = as_technique(technique)
        objective, rules = technique.objective, technique.constraints
        if objective is None or all(rule.holds(point.counts) for rule in rules):
            return point.objective
        ranking = technique.ranked(self, point.calibration)
        best = Search(ranking).best(objective, rules)
        cuts = ranking.cut([-inf, inf] if best is None else [best])
        values = [point.objective, *objective.values(cuts)]
        return float(max(values) if objective.minimizes else min(values))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return self._roc_area(self.negatives.total)

    @cached_property
    def auc50(self) -> float:
        """The area under the ROC curve up to the first 50 false positives, as a share of its maximum."""
        return self._roc_area(min(50, self.negatives.total))

    @cached_property
    def auprc(self) -> float:
        """Average precision."""
        if not self.has_both_classes:
            return nan
        return self._mean_over_positives(self._at_positives.measure(MEASURES["precision"]))

    @cached_property
    def _at_positives(self) -> Cuts:
        return self.cut(self.positives.scores)

    def _roc_area(self, limit: float) -> float:
        if not self.has_both_classes:
            return nan
        # A positive lifts the curve along a ramp across the negatives tied with it, and fully after them.
        start, end = self.cut(self.positives.scores, strict=True).counts.fp, self._at_positives.counts.fp
        run = np.clip(float(limit), start, end) - start
        ramp = np.divide(run * run, 2 * (end - start), out=np.zeros(run.size), where=end > start)
        return self._mean_over_positives((ramp + np.maximum(limit - end, 0)) / limit)

    def _mean_over_positives(self, shares: ArrayLike) -> float:
        return float(np.average(np.asarray(shares), weights=self.positives.weights))


def optimize_all(
    y_true: ArrayLike,
    y_score: ArrayLike,
    techniques: Iterable[TechniqueLike],
    *,
    sample_weight: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    groups: ArrayLike | None = None,
    prior: float | None = None,
    default: float | None = None,
    target_score: ArrayLike | None = None,
    seed: int = 0,
    calibration: Calibration | None = None,
) -> dict[str, OperatingPoint]:
    """Each technique's threshold, from one sort. A row is flagged when `score >= threshold`.

    Args:
        y_true: Booleans, 0 and 1, or -1 and 1.
        y_score: Finite numbers, higher for rows more likely to be positive.
        techniques: Phrases, `Technique`s or functions of the counts. The result is keyed by
            each phrase as given, and by the name of anything else.
        sample_weight: How many rows each row stands for.
        columns: The per-row costs that `cost(...)` names.
        groups: Each row's customer, patient or the like. A guarantee then counts groups, not rows.
        prior: The threshold of `prior`. Unset, it is the positives' share, for scores within [0, 1].
        default: The threshold of `default`. Unset, it is 0.5, for scores within [0, 1].
        target_score: The batch whose range `zou` maps its threshold to. Its counts stay those of
            the tuning rows, before the mapping.
        seed: Seeds the subsets of `ghost`.
        calibration: Gives `expected_cost` its probabilities. Unset, one is fitted on these rows.
    """
    named = name_techniques(techniques)
    for name, value in (("prior", prior), ("default", default)):
        if value is not None and not isfinite(value):
            raise DataError(f"{name} must be a finite threshold, not {value}.")
    curve = Curve(y_true, y_score, sample_weight=sample_weight, columns=columns)
    curve.require_both_classes()
    codes = None if groups is None else read_groups(groups, np.size(y_true))
    tuning = Tuning(curve, prior, default, seed, codes, calibration)
    points = {}
    for key, technique in named.items():
        point = curve.point(technique.choose(tuning), technique, tuning.calibration_for(technique))
        if point.threshold is not None and target_score is not None:
            moved = technique.carry_over(point.threshold, curve.score_range, target_score)
            point = replace(point, threshold=moved)
        points[key] = point
    return points


def optimize(
    y_true: ArrayLike, y_score: ArrayLike, technique: TechniqueLike = "f_measure", **options: Any
) -> OperatingPoint:
    """One technique's threshold. It takes the options of `optimize_all`, such as `sample_weight`."""
    (point,) = optimize_all(y_true, y_score, [technique], **options).values()
    return point


def name_techniques(techniques: Iterable[TechniqueLike]) -> dict[str, Technique]:
    """The techniques, each by its phrase as given or else by its own name. Two of one name are refused."""
    if isinstance(techniques, str):
        raise TechniqueError(f"Give a list of techniques, as in [{techniques!r}].")
    named: dict[str, Technique] = {}
    for given in techniques:
        technique = as_technique(given)
        key = given if isinstance(given, str) else technique.name
        if named.setdefault(key, technique) != technique:
            raise TechniqueError(
                f"Two techniques are named {key!r}. Give each its own name with custom(function, name=...)."
            )
    return named
