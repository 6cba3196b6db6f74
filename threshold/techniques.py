"""The ways to choose a threshold."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import inf, nextafter
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from threshgrid.threshold.calibration import Calibration
from threshgrid.threshold.constraints import Constraint
from threshgrid.threshold.errors import DataError
from threshgrid.threshold.inputs import read_scores
from threshgrid.threshold.measures import MEASURES, ROUNDING, Counts, Flags, Floats, Indices
from threshgrid.threshold.objectives import Cost, MeasureObjective, Objective
from threshgrid.threshold.ranking import RankedClass, Ranking
from threshgrid.threshold.search import Search, undominated

WORD = r"[^\W\d][\w.-]*"  # in a phrase
SUBSETS = 100
SUBSET_SHARE = 0.2
BATCH_CELLS = 1_000_000  # subsets times candidates that are measured at once


@dataclass
class Tuning:
    """All that a technique may read."""

    ranking: Ranking
    prior: float | None
    default: float | None
    seed: int
    groups: Indices | None = None
    calibration: Calibration | None = None

    def calibration_for(self, technique: "Technique") -> Calibration | None:
        """The calibration of these rows, if the technique has a use for one."""
        if technique.ranks_by_gain and self.calibration is None:
            self.calibration = Calibration.fit(self.ranking)
        return self.calibration if technique.ranks_by_gain else None

    @cached_property
    def search(self) -> Search:
        return Search(self.ranking)


class Technique(ABC):
    """A way to choose a threshold. `parse` makes one from a phrase, and `custom` from a function."""

    needs_holdout = False
    needs_probabilities = False
    ranks_by_gain = False  # whether its threshold is on a row's expected gain, and not on its score
    cuts_scores = True  # False if its threshold applies to anything else
    needs_whole_batch = False  # whether a row's decision depends on the rows that are scored with it
    keys: tuple[str, ...] = ()  # the columns by which it sorts rows into days and cases
    by: str | None = None  # the user's column that says whose case a row belongs to
    outputs: Mapping[str, str] = MappingProxyType({})  # the columns of `shown`, with their pandas types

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

    @property
    def is_budget(self) -> bool:
        """Whether it asks for the most positives within caps on the alerts, and for no more than that."""
        is_capped = bool(self.constraints) and all(rule.cap_on_alerts for rule in self.constraints)
        return is_capped and self.objective_name == "tpr" and not self.needs_holdout

    @property
    def flagging(self) -> str:
        """Which rows its threshold flags, as a formula."""
        return "score >= threshold"

    @abstractmethod
    def choose(self, tuning: Tuning) -> float | None:
        """The threshold for the tuning rows, or None if none is feasible."""

    def priorities(
        self, scores: Floats, calibration: Calibration | None, columns: Mapping[str, ArrayLike]
    ) -> Floats:
        """What its threshold applies to: the scores themselves or, for `expected_cost`, the gains."""
        return scores

    def ranked(self, ranking: Ranking, calibration: Calibration | None) -> Ranking:
        """What it counts, in the order of their priorities: the rows or, for a daily rule, the cases."""
        priorities = self.priorities(ranking.scores, calibration, ranking.columns)
        return ranking if priorities is ranking.scores else ranking.rescored(priorities)

    def shown(self, priorities: Floats, columns: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """What a user needs beside the scores to follow its decisions."""
        return dict.fromkeys(self.outputs, priorities)

    def queue(self, scores: Floats, priorities: Floats, columns: Mapping[str, ArrayLike]) -> Indices:
        """The leading row of each case, in the order of review. Most techniques make each row a case."""
        return np.argsort(-priorities, kind="stable")

    def reviewed(
        self, labels: Flags | Floats, scores: Floats, priorities: Floats, columns: Mapping[str, ArrayLike]
    ) -> tuple[Indices, Floats, Floats]:
        """The leading row, the label and the priority of each case that counts once its label is known."""
        return np.arange(len(labels)), labels.astype(np.float64), priorities

    def carry_over(self, threshold: float, tuning_range: tuple[float, float], batch: ArrayLike) -> float:
        """The threshold to apply to a batch of new scores. Only `zou` moves it."""
        return threshold


class Optimum(Technique):
    """The threshold with the best objective, of those that meet the constraints."""

    objective: Objective

    def choose(self, tuning: Tuning) -> float | None:
        return tuning.search.best(self.objective, self.constraints)


class ExpectedCost(Technique):
    """Flags the rows with something to gain: those whose expected loss exceeds their expected false alarm.

    The threshold is 0 or, if that breaks a constraint, the nearest gain that does not.
    """

    objective: Cost
    ranks_by_gain = True
    cuts_scores = False
    outputs = MappingProxyType({"gain": "float64"})

    @property
    def flagging(self) -> str:
        fp, fn = spell(self.objective.fp), spell(self.objective.fn)
        return f"probability * {fn} - (1 - probability) * {fp} >= threshold"

    def priorities(
        self, scores: Floats, calibration: Calibration | None, columns: Mapping[str, ArrayLike]
    ) -> Floats:
        if calibration is None:
            raise DataError(f"{self.name!r} needs probabilities. Give it the calibration of its tuning rows.")
        risk, (fp, fn) = calibration(scores), self.objective.prices(columns, len(scores))
        return risk * fn - (1 - risk) * fp

    def choose(self, tuning: Tuning) -> float | None:
        if not self.constraints:
            return 0.0
        ranking, calibration = tuning.ranking, tuning.calibration_for(self)
        gains = ranking.rescored(self.priorities(ranking.scores, calibration, ranking.columns))
        beyond = nextafter(gains.score_range[1], inf)
        candidates = np.concatenate([[0, beyond], gains.positives.scores, gains.negatives.scores])
        cuts = gains.cut(candidates)
        feasible = candidates[np.logical_and.reduce([rule.holds_at(cuts) for rule in self.constraints])]
        return float(feasible[np.abs(feasible).argmin()]) if feasible.size else None


class Zou(Optimum):
    """An optimum that is rescaled from the tuning scores' range to that of each new batch."""

    needs_whole_batch = True

    @property
    def flagging(self) -> str:
        return "score >= threshold, once that is moved to the batch's range of scores"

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


def spell(value: Fraction | str) -> str:
    """A number or a column's name, as a technique's own name has it."""
    if isinstance(value, str):
        quote = "" if re.fullmatch(WORD, value) else "'" if '"' in value else '"'
        return f"{quote}{value}{quote}"
    number = float(value)
    is_short = number == 0 or 1e-9 <= abs(number) < 1e16
    return np.format_float_positional(number, trim="-") if is_short else repr(number)


def require_probabilities(name: str, low: float, high: float) -> None:
    """Refuses the technique for scores whose range leaves [0, 1]."""
    if low < 0 or high > 1:
        raise DataError(
            f"{name!r} is a threshold for probabilities, but the scores run from {low:g} to {high:g}. "
            "State the threshold that you mean, such as 'fixed(0)', or choose one from the data, "
            "such as 'f_measure'."
        )


def ghost_threshold(ranking: Ranking, seed: int) -> float:
    """The lowest candidate with the best median kappa, over subsets that follow from the seed."""
    # Kappa is monotone in every subset, hence so is its median: only the ROC curve's corners can win.
    candidates = np.unique(np.append(ranking.positives.scores, ranking.score_range[1]))
    cuts = ranking.cut(candidates)
    candidates = candidates[undominated(cuts.positives, cuts.negatives)]
    cuts = ranking.cut(candidates)

    rng = np.random.default_rng(seed)
    kappa = np.empty((SUBSETS, candidates.size))
    for batch in np.array_split(kappa, min(SUBSETS, 1 + kappa.size // BATCH_CELLS)):
        fn, tp = _split_subsets(ranking.positives, cuts.positives, len(batch), rng)
        tn, fp = _split_subsets(ranking.negatives, cuts.negatives, len(batch), rng)
        batch[:] = MEASURES["kappa"](Counts(tp, fp, fn, tn))
    median = np.median(kappa, axis=0, overwrite_input=True)
    return float(candidates[np.argmax(median >= median.max() - ROUNDING)])


def _split_subsets(
    rows: RankedClass, positions: Indices, subsets: int, rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The unflagged and the flagged weight of random subsets of a class: one row a subset."""
    size = max(1, round(SUBSET_SHARE * rows.size))
    bands = np.diff(positions, prepend=0, append=rows.size)
    if rows.weights is None:
        # Only the number drawn between two cuts matters, and that can be drawn without the rows.
        drawn = rng.multivariate_hypergeometric(bands, size, size=subsets) * rows.row_weight
    else:
        band_of_row = np.repeat(np.arange(bands.size), bands)
        samples = (rng.choice(rows.size, size, replace=False, shuffle=False) for _ in range(subsets))
        drawn = np.stack([np.bincount(band_of_row[s], rows.weights[s], bands.size) for s in samples])
    running = drawn.cumsum(axis=1)
    return running[:, :-1], running[:, -1:] - running[:, :-1]
