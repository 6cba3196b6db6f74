"""Choose thresholds for labelled scores."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.calibration import Calibration
from threshgrid.threshold.curve import Curve, OperatingPoint
from threshgrid.threshold.errors import DataError, TechniqueError
from threshgrid.threshold.inputs import read_groups
from threshgrid.threshold.phrases import TechniqueLike, as_technique
from threshgrid.threshold.techniques import Technique, Tuning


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
    y_true: ArrayLike,
    y_score: ArrayLike,
    technique: TechniqueLike = "f_measure",
    *,
    sample_weight: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    groups: ArrayLike | None = None,
    prior: float | None = None,
    default: float | None = None,
    target_score: ArrayLike | None = None,
    seed: int = 0,
    calibration: Calibration | None = None,
) -> OperatingPoint:
    """One technique's threshold. The arguments are those of `optimize_all`."""
    (point,) = optimize_all(
        y_true,
        y_score,
        [technique],
        sample_weight=sample_weight,
        columns=columns,
        groups=groups,
        prior=prior,
        default=default,
        target_score=target_score,
        seed=seed,
        calibration=calibration,
    ).values()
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
