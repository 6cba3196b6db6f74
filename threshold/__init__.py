"""Exact decision thresholds for rare events. A row is flagged when `score >= threshold`."""

from typing import TYPE_CHECKING

from threshgrid.threshold.calibration import Calibration
from threshgrid.threshold.constraints import Constraint
from threshgrid.threshold.curve import Curve, OperatingPoint, optimize, optimize_all
from threshgrid.threshold.errors import DataError, InputError, TechniqueError
from threshgrid.threshold.inputs import prevalence_weights
from threshgrid.threshold.intervals import Estimate, Interval, bootstrap
from threshgrid.threshold.measures import MEASURES, Counts
from threshgrid.threshold.phrases import custom, parse
from threshgrid.threshold.techniques import Technique

if TYPE_CHECKING:
    from threshgrid.threshold.classifier import ThresholdClassifier

__all__ = [
    "MEASURES",
    "Calibration",
    "Constraint",
    "Counts",
    "Curve",
    "DataError",
    "Estimate",
    "InputError",
    "Interval",
    "OperatingPoint",
    "Technique",
    "TechniqueError",
    "ThresholdClassifier",
    "bootstrap",
    "custom",
    "optimize",
    "optimize_all",
    "parse",
    "prevalence_weights",
]


def __getattr__(name: str) -> "type[ThresholdClassifier]":
    # scikit-learn takes a second to import, and only the estimator needs it.
    if name != "ThresholdClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from threshgrid.threshold.classifier import ThresholdClassifier

    return ThresholdClassifier
