"""What a search makes as good as it can: a measure, a cost or a Python function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.errors import TechniqueError
from threshgrid.threshold.inputs import read_costs
from threshgrid.threshold.measures import ROUNDING, Counts, Floats, Measure
from threshgrid.threshold.ranking import Cuts, Ranking

CountsFunction = Callable[[Counts], ArrayLike]


class Objective(ABC):
    name: str
    minimizes: bool
    # True if one more true positive, or one false positive fewer, never makes it worse.
    monotone: bool
    columns: tuple[str, ...] = ()
    may_flag_nothing = False

    @abstractmethod
    def values(self, cuts: Cuts) -> Floats: ...

    def merit(self, cuts: Cuts) -> Floats:
        """The values, signed so that higher is better."""
        return -self.values(cuts) if self.minimizes else self.values(cuts)

    def rounding(self, value: float) -> float:
        """How far rounding may have moved a value."""
        return ROUNDING * abs(value) if np.isfinite(value) else 0.0

    def exact(self, counts: Counts) -> list[Fraction] | None:
        """Numbers in the exact order of the values at these integer counts, if that can be known."""
        return None


@dataclass(init=False)
class MeasureObjective(Objective):
    name: str

    def __init__(self, measure: Measure) -> None:
        self.measure, self.name = measure, measure.name
        self.minimizes = self.name in ("fpr", "fnr", "flagged")
        self.monotone = self.name != "flagged"

    def values(self, cuts: Cuts) -> Floats:
        return cuts.measure(self.measure)

    def rounding(self, value: float) -> float:
        return ROUNDING

    def exact(self, counts: Counts) -> list[Fraction]:
        return list(map(Fraction, *self.measure.signed_square(counts)))


@dataclass
class Cost(Objective):
    """The mean cost a row. Each kind of error costs a constant, or what a named column says."""

    fp: Fraction | str
    fn: Fraction | str
    name = "cost"
    minimizes = monotone = may_flag_nothing = True

    def __post_init__(self) -> None:
        self.columns = tuple(dict.fromkeys(price for price in (self.fp, self.fn) if isinstance(price, str)))

    def values(self, cuts: Cuts) -> Floats:
        ranking = cuts.ranking
        if isinstance(self.fp, str):
            _, alarms = ranking.negatives.column_totals(self.fp, ranking.columns).split(cuts.negatives)
        else:
            alarms = float(self.fp) * cuts.counts.fp
        if isinstance(self.fn, str):
            misses, _ = ranking.positives.column_totals(self.fn, ranking.columns).split(cuts.positives)
        else:
            misses = float(self.fn) * cuts.counts.fn
        return (alarms + misses) / ranking.total

    def of_extremes(self, ranking: Ranking) -> tuple[float, float]:
        """The mean cost a row of flagging nothing, and of flagging everything."""
        nothing, everything = self.values(ranking.cut([inf, -inf])).tolist()
        return nothing, everything

    def prices(self, columns: Mapping[str, ArrayLike], rows: int) -> tuple[Floats, Floats]:
        """What each row would cost as a false alarm, and as a miss."""
        fp, fn = (
            read_costs(price, columns, np.full(rows, True))
            if isinstance(price, str)
            else np.full(rows, float(price))
            for price in (self.fp, self.fn)
        )
        return fp, fn

    def exact(self, counts: Counts) -> list[Fraction] | None:
        if isinstance(self.fp, str) or isinstance(self.fn, str):
            return None
        return [self.fp * int(fp) + self.fn * int(fn) for fp, fn in zip(counts.fp, counts.fn, strict=True)]


@dataclass(frozen=True)
class Money:
    """What a rule's errors cost in 10,000 rows, and what it saves against flagging nothing or everything."""

    cost: float
    saving_against_nothing: float | None  # None for a run that did not record what those rules cost
    saving_against_everything: float | None

    @classmethod
    def of(cls, cost: float, of_nothing: float, of_everything: float) -> "Money":
        """The money for these mean costs a row."""
        savings = (
            None if np.isnan(one) else 10_000 * float(one - cost) for one in (of_nothing, of_everything)
        )
        return cls(10_000 * float(cost), *savings)


@dataclass
class FunctionObjective(Objective):
    name: str
    function: CountsFunction
    minimizes: bool
    monotone = False

    def values(self, cuts: Cuts) -> Floats:
        # Floats cannot overflow in the function's products, and its 0/0 only rules a candidate out.
        counts = Counts(*(np.array(cell, dtype=np.float64, ndmin=1) for cell in cuts.counts))
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(self.function(counts), dtype=np.float64)
        if values.shape != counts.tp.shape:
            raise TechniqueError(
                f"{self.name} must return one value for each threshold, in the shape {counts.tp.shape}, "
                f"but it returned the shape {values.shape}."
            )
        return values.reshape(np.shape(cuts.positives))
