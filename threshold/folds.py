"""The splits that `ThresholdClassifier` tunes on, checked before anything is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import (
    GroupShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)

from threshgrid.threshold.errors import DataError
from threshgrid.threshold.inputs import read_groups
from threshgrid.threshold.measures import Floats, Indices

MAX_DRAWS = 50  # groups are dealt at random, so a draw can miss a class that the next one has

TrainAndTest = tuple[Indices, Indices]


@dataclass
class TuningSplitter:
    """Makes splits in which every fit, and the tuning rows as a whole, have both classes."""

    X: Any
    y: NDArray[Any]
    weights: Floats | None
    groups: ArrayLike | None
    seed: int

    def __post_init__(self) -> None:
        rows = len(self.y)
        self._group_of = np.arange(rows) if self.groups is None else read_groups(self.groups, rows)
        counted = np.full(rows, True) if self.weights is None else self.weights > 0
        self._members = {label: counted & (self.y == label) for label in np.unique(self.y).tolist()}

    def folds(self, cv: Any) -> list[TrainAndTest]:
        """Those of a splitter, or else `cv` stratified ones: fewer if a class has fewer rows."""
        if not isinstance(cv, Integral):
            return self._checked(lambda _: cv, 1, "Choose another cv.")
        if int(cv) < 2:
            raise DataError(f"cv must be at least 2 folds, not {cv}.")
        count = min(int(cv), int(np.unique(self.y, return_counts=True)[1].min()))
        self._require_holders(2 if self.groups is None else max(count, 2), "folds")
        kind = StratifiedKFold if self.groups is None else StratifiedGroupKFold
        remedy = "Use more rows of that class, or another cv."
        return self._checked(lambda seed: kind(count, shuffle=True, random_state=seed), MAX_DRAWS, remedy)

    def holdout(self, share: float) -> list[TrainAndTest]:
        """One split, which sets that share aside."""
        if not (isinstance(share, Real) and 0 < share < 1):
            raise DataError(f"holdout must be a share of the rows, between 0 and 1, not {share!r}.")
        self._require_holders(2, "sides of a holdout")
        kind = StratifiedShuffleSplit if self.groups is None else GroupShuffleSplit
        remedy = "Bring holdout nearer to 0.5, or use more rows of that class."
        return self._checked(lambda seed: kind(1, test_size=share, random_state=seed), MAX_DRAWS, remedy)

    def _require_holders(self, needed: int, parts: str) -> None:
        """Refuses a class that too few rows or groups hold to reach every part."""
        for label, members in self._members.items():
            if (holders := np.unique(self._group_of[members]).size) >= needed:
                continue
            if self.groups is None:
                raise DataError(
                    f"The class {label!r} has {holders} sample(s) of a weight above zero, too few for "
                    f"{needed} {parts}. Use more rows of that class."
                )
            fewer = f"Set cv={holders}, or use" if holders > 1 else "Use"
            raise DataError(
                f"All rows of the class {label!r} are in {holders} group(s), too few for {needed} {parts}. "
                f"{fewer} finer groups or more rows of that class."
            )

    def _checked(self, splitter_for: Callable[[int], Any], draws: int, remedy: str) -> list[TrainAndTest]:
        """The first draw that has no fault."""
        for draw in range(draws):
            splits = self._split(splitter_for(self.seed + draw), remedy)
            if not (fault := self._fault(splits)):
                return splits
        raise DataError(f"{fault} {remedy}")

    def _split(self, cv: Any, remedy: str) -> list[TrainAndTest]:
        rows = np.arange(len(self.y))
        try:
            pairs = check_cv(cv, self.y, classifier=True).split(self.X, self.y, self.groups)
            return [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
        except (ValueError, TypeError, IndexError) as error:
            raise DataError(f"The rows cannot be split: {str(error).rstrip('.')}. {remedy}") from error

    def _fault(self, splits: list[TrainAndTest]) -> str | None:
        if not splits:
            return "cv gives no split."
        for number, (train, test) in enumerate(splits, 1):
            where = f"split {number} of {len(splits)}"
            if shared := np.intersect1d(self._group_of[train], self._group_of[test]).size:
                what = "row(s)" if self.groups is None else "group(s)"
                return (
                    f"{shared:,} {what} are on both sides of {where}, so the threshold would look better "
                    "than it is."
                )
            for label, members in self._members.items():
                if not members[train].any():
                    return f"The training rows of {where} would have no row of the class {label!r}."
        for label, members in self._members.items():
            if not any(members[test].any() for _, test in splits):
                return f"The rows set aside for tuning would have no row of the class {label!r}."
        return None
