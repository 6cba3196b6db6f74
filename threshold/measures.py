"""Confusion counts and the measures computed from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Quotient = tuple[Any, Any]

# Values this close may differ by rounding alone: integer counts settle them exactly, others are tied.
ROUNDING = 1e-12


class Counts(NamedTuple):
    """A confusion matrix, or arrays of them: int64, or float64 when rows are weighted."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any

    def astype(self, dtype: type) -> "Counts":
        return Counts(*(np.asarray(cell, dtype=dtype) for cell in self))

    def take(self, where: Flags | Indices) -> "Counts":
        return Counts(*(cell[where] for cell in np.broadcast_arrays(*self)))

    @property
    def are_integers(self) -> bool:
        return all(np.asarray(cell).dtype.kind in "iu" for cell in self)


@dataclass(frozen=True)
class Measure:
    """A quotient of polynomials in the counts, so that one formula serves floats and exact integers.

    The search relies on every measure being monotone in `tp` at fixed `fp`, and in `fp` at fixed `tp`.
    """

    name: str
    quotient: Callable[[Counts], Quotient]
    rooted: bool = False  # the measure is the quotient's square root, with its sign
    undefined: float = 0.0  # its value where the denominator is 0

    def __call__(self, counts: Counts) -> Floats:
        numerator, denominator = self.quotient(counts.astype(np.float64))
        value: Floats = np.full(np.shape(denominator), self.undefined)
        np.divide(numerator, denominator, out=value, where=denominator != 0)
        if self.rooted:
            np.copysign(np.sqrt(np.abs(value)), value, out=value)
        return value

    def signed_square(self, counts: Counts) -> Quotient:
        """`value * abs(value)` in unbounded integers: it orders like the value and needs no root."""
        numerator, denominator = self.quotient(counts.astype(object))
        denominator = np.where(denominator == 0, 1, denominator)
        if self.rooted:
            return numerator, denominator
        return numerator * abs(numerator), denominator * denominator


def _tpr(c: Counts) -> Quotient:
    return c.tp, c.tp + c.fn


def _fpr(c: Counts) -> Quotient:
    return c.fp, c.fp + c.tn


def _fnr(c: Counts) -> Quotient:
    return c.fn, c.tp + c.fn


def _tnr(c: Counts) -> Quotient:
    return c.tn, c.fp + c.tn


def _precision(c: Counts) -> Quotient:
    return c.tp, c.tp + c.fp


def _flagged(c: Counts) -> Quotient:
    return c.tp + c.fp, c.tp + c.fp + c.fn + c.tn


def _f_score(recall_weight: int, precision_weight: int, c: Counts) -> Quotient:
    hits = (recall_weight + precision_weight) * c.tp
    return hits, hits + recall_weight * c.fn + precision_weight * c.fp


def _pairs(c: Counts) -> Any:
    return (c.tp + c.fn) * (c.fp + c.tn)


def _determinant(c: Counts) -> Any:
    return c.tp * c.tn - c.fp * c.fn


def _g_mean(c: Counts) -> Quotient:
    return c.tp * c.tn, _pairs(c)


def _youden(c: Counts) -> Quotient:
    return _determinant(c), _pairs(c)


def _balanced_accuracy(c: Counts) -> Quotient:
    return c.tp * (c.fp + c.tn) + c.tn * (c.tp + c.fn), 2 * _pairs(c)


def _kappa(c: Counts) -> Quotient:
    return 2 * _determinant(c), (c.tp + c.fp) * (c.fp + c.tn) + (c.tp + c.fn) * (c.fn + c.tn)


def _mcc(c: Counts) -> Quotient:
    determinant = _determinant(c)
    return determinant * abs(determinant), _pairs(c) * (c.tp + c.fp) * (c.fn + c.tn)


def _balanced_mcc(c: Counts) -> Quotient:
    determinant, positives, negatives = _determinant(c), c.tp + c.fn, c.fp + c.tn
    flagged, passed = c.tp * negatives + c.fp * positives, c.fn * negatives + c.tn * positives
    return determinant * abs(determinant), flagged * passed


def f_beta(name: str, beta: Fraction) -> Measure:
    """The F-score that holds recall `beta` times as important as precision."""
    return Measure(name, partial(_f_score, beta.numerator**2, beta.denominator**2))


_ALL = (
    Measure("tpr", _tpr, undefined=np.nan),
    Measure("fpr", _fpr, undefined=np.nan),
    Measure("fnr", _fnr, undefined=np.nan),
    Measure("tnr", _tnr, undefined=np.nan),
    f_beta("f_measure", Fraction(1)),
    Measure("g_mean", _g_mean, rooted=True, undefined=np.nan),
    Measure("mcc", _mcc, rooted=True),
    Measure("precision", _precision),
    Measure("balanced_mcc", _balanced_mcc, rooted=True),
    Measure("balanced_accuracy", _balanced_accuracy, undefined=np.nan),
    Measure("kappa", _kappa),
    Measure("youden", _youden, undefined=np.nan),
    Measure("flagged", _flagged),
)
MEASURES: Mapping[str, Measure] = MappingProxyType({measure.name: measure for measure in _ALL})
SPELLINGS: Mapping[str, Measure] = MappingProxyType({**MEASURES, "recall": MEASURES["tpr"]})
SIGNED_MEASURES = ("mcc", "balanced_mcc", "kappa", "youden")  # from -1 to 1, where the others start at 0
