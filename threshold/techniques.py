"""The ways to choose a threshold."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import inf, nextafter

from numpy.typing import ArrayLike

from threshold.constraints import Constraint
from threshold.ghost import ghost_threshold
from threshold.inputs import DataError, read_scores
from threshold.measures import MEASURES, ROUNDING
from threshold.objectives import MeasureObjective, Objective
from threshold.ranking import Ranking
from threshold.search import Search


@dataclass
class Tuning:
    """All that a technique may read."""

    ranking: Ranking
    prior: float | None
    default: float | None
    seed: int

    @cached_property
    def search(self) -> Search:
        return Search(self.ranking)


class Technique(ABC):
    """A way to choose a threshold. `parse` makes one from a phrase, and `custom` from a function."""

    needs_holdout = False
    needs_probabilities = False

    def __init__(
        self, name: str, objective: Objective | None = None, constraints: tuple[Constraint, ...] = ()
    ) -> None:
        self.name, self.objective, self.constraints = name, objective, constraints

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Technique) and (self.name, self.objective) == (other.name, other.objective)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Technique({self.name!r})"

    def __str__(self) -> str:
        return self.name

    @property
    def objective_name(self) -> str | None:
        return self.objective.name if self.objective else None

    @property
    def minimizes(self) -> bool:
        return self.objective.minimizes if self.objective else False

    @property
    def columns(self) -> tuple[str, ...]:
        """The per-row cost columns that it reads."""
        return self.objective.columns if self.objective else ()

    @abstractmethod
    def choose(self, tuning: Tuning) -> float | None:
        """The threshold for the tuning rows, or None if none is feasible."""

    def carry_over(self, threshold: float, tuning_range: tuple[float, float], batch: ArrayLike) -> float:
        """The threshold to apply to a batch of new scores. Only `zou` moves it."""
        return threshold


class Optimum(Technique):
    objective: Objective

    def choose(self, tuning: Tuning) -> float | None:
        return tuning.search.best(self.objective, self.constraints)


class Zou(Optimum):
    def carry_over(self, threshold: float, tuning_range: tuple[float, float], batch: ArrayLike) -> float:
        scores = read_scores("target_score", batch)
        # Fractions, so that an end of one range lands exactly on the same end of the other.
        low, high, new_low, new_high = map(Fraction, (*tuning_range, scores.min(), scores.max()))
        if low == high or new_low == new_high:
            return threshold
        return float(new_low + (Fraction(threshold) - low) * (new_high - new_low) / (high - low))


class Ghost(Technique):
    def __init__(self) -> None:
        super().__init__("ghost", MeasureObjective(MEASURES["kappa"]))

    def choose(self, tuning: Tuning) -> float:
        return ghost_threshold(tuning.ranking, tuning.seed)


class Fixed(Technique):
    def __init__(self, name: str, value: float) -> None:
        super().__init__(name)
        self.value = value

    def choose(self, tuning: Tuning) -> float:
        return self.value


class Prior(Technique):
    needs_probabilities = True

    def choose(self, tuning: Tuning) -> float:
        if tuning.prior is not None:
            return tuning.prior
        _require_probabilities(self.name, tuning.ranking)
        return tuning.ranking.positives.total / tuning.ranking.total


class Default(Technique):
    def choose(self, tuning: Tuning) -> float:
        if tuning.default is not None:
            return tuning.default
        _require_probabilities(self.name, tuning.ranking)
        return 0.5


def _require_probabilities(name: str, ranking: Ranking) -> None:
    low, high = ranking.score_range
    if low < 0 or high > 1:
        raise DataError(
            f"{name!r} is a threshold for probabilities, but the scores run from {low:g} to {high:g}. "
            "State the threshold that you mean, such as 'fixed(0)', or choose one from the data, "
            "such as 'f_measure'."
        )


class Guarantee(Technique):
    """The Neyman-Pearson bound on the true share of one class that is misjudged."""

    needs_holdout = True

    def __init__(
        self, name: str, bound: Constraint, *, on_negatives: bool, error_rate: Fraction, confidence: Fraction
    ) -> None:
        super().__init__(name, MeasureObjective(MEASURES["tpr" if on_negatives else "fpr"]), (bound,))
        self.on_negatives, self.error_rate, self.confidence = on_negatives, error_rate, confidence

    def choose(self, tuning: Tuning) -> float | None:
        rows = tuning.ranking.negatives if self.on_negatives else tuning.ranking.positives
        if rows.weights is not None:
            raise DataError(
                f"{self.name!r} holds only for rows of equal weight within a class. "
                f"Leave the weights out, or use a plain constraint: '... if {self.constraints[0]}'."
            )
        errors = self._errors_allowed(rows.size)
        if errors < 0:
            return None
        return nextafter(rows.scores[-1 - errors], inf) if self.on_negatives else float(rows.scores[errors])

    def _errors_allowed(self, rows: int) -> int:
        """The largest `e` with `P[Binomial(rows, error_rate) <= e] <= 1 - confidence`, or -1."""
        from scipy.special import bdtr  # here, so that `import threshold` needs numpy alone

        rate, risk = float(self.error_rate), float(1 - self.confidence) * (1 + ROUNDING)
        return bisect_right(range(rows), risk, key=lambda errors: bdtr(errors, rows, rate)) - 1
