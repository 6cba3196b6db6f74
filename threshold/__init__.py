"""Exact decision thresholds for rare events. A row is flagged when `score >= threshold`."""

from threshold.constraints import Constraint
from threshold.curve import Curve, OperatingPoint
from threshold.inputs import DataError, prevalence_weights
from threshold.measures import MEASURES, Counts
from threshold.phrases import custom, parse
from threshold.techniques import Technique
from threshold.tokens import TechniqueError
from threshold.tuning import optimize, optimize_all

__all__ = [
    "MEASURES",
    "Constraint",
    "Counts",
    "Curve",
    "DataError",
    "OperatingPoint",
    "Technique",
    "TechniqueError",
    "custom",
    "optimize",
    "optimize_all",
    "parse",
    "prevalence_weights",
]
