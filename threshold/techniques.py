"""The ways to choose a threshold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from numpy.typing import ArrayLike

from threshgrid.threshold.constraints import Constraint
from threshgrid.threshold.errors import DataError
from threshgrid.threshold.ghost import ghost_threshold
from threshgrid.threshold.inputs import read_scores
from threshgrid.threshold.measures import MEASURES, Indices
from threshgrid.threshold.objectives import MeasureObjective, Objective
from threshgrid.threshold.ranking import Ranking
from threshgrid.threshold.search import Search


@dataclass
class Tuning:
    """All that a technique may read."""

    ranking: Ranking
    prior: float | None
    default: float | None
    seed: int
    groups: Indices | None = None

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
    """The threshold with the best objective, of those that meet the constraints."""

    objective: Objective

    def choose(self, tuning: Tuning) -> float | None:
        return tuning.search.best(self.objective, self.constraints)


class Zou(Optimum):
    """An optimum that is rescaled from the tuning scores' range to that of each new batch."""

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
    """A threshold that the user states."""

    def __init__(self, name: str, value: float) -> None:
        super().__init__(name)
        self.value = value

    def choose(self, tuning: Tuning) -> float:
        return self.value


class Prior(Technique):
    """The positives' share of the fitted rows, as the threshold."""

    needs_probabilities = True

    def choose(self, tuning: Tuning) -> float:
        if tuning.prior is not None:
            return tuning.prior
        require_probabilities(self.name, *tuning.ranking.score_range)
        return tuning.ranking.positives.total / tuning.ranking.total


class Default(Technique):
    """The classifier's own threshold: 0.5 for probabilities."""

    def choose(self, tuning: Tuning) -> float:
        if tuning.default is not None:
            return tuning.default
        require_probabilities(self.name, *tuning.ranking.score_range)
        return 0.5


def require_probabilities(name: str, low: float, high: float) -> None:
    """Refuses the technique for scores whose range leaves [0, 1]."""
    if low < 0 or high > 1:
        raise DataError(
            f"{name!r} is a threshold for probabilities, but the scores run from {low:g} to {high:g}. "
            "State the threshold that you mean, such as 'fixed(0)', or choose one from the data, "
            "such as 'f_measure'."
        )
