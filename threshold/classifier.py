"""A scikit-learn classifier that tunes its own threshold."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from math import inf, nextafter
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import (
    GroupShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from threshgrid.threshold.curve import OperatingPoint, optimize
from threshgrid.threshold.errors import DataError, InputError, TechniqueError
from threshgrid.threshold.estimators import backward_scores, weight_keyword
from threshgrid.threshold.frames import (
    FrameEncoder,
    categories_of,
    conform,
    encoder_for,
    would_misread_categories,
)
from threshgrid.threshold.inputs import (
    CLEARLY_RARER,
    prevalence_weights,
    read_groups,
    read_numbers,
    read_scores,
    read_weights,
)
from threshgrid.threshold.measures import Floats, Indices
from threshgrid.threshold.phrases import TechniqueLike, as_technique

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


@dataclass
class _FitArguments:
    """The arguments of a fit, of which any rows can be taken."""

    X: Any
    y: NDArray[Any]
    params: dict[str, Any]
    encoder: FrameEncoder | None = None

    def fit(self, estimator: Any, rows: Indices | None = None) -> Any:
        """A model of those rows alone. If they are encoded, it is a pipeline that begins with the encoder."""
        X, y, params = self.X, self.y, self.params
        if rows is not None:
            X, y = _safe_indexing(X, rows), y[rows]
            params = {name: self._take(value, rows) for name, value in params.items()}
        if self.encoder is None:
            return _fresh(estimator).fit(X, y, **params)
        encoder = clone(self.encoder).fit(X)
        fitted = _fresh(estimator).fit(encoder.transform(X), y, **params)
        return Pipeline([("encoder", encoder), ("estimator", fitted)])

    def _take(self, value: Any, rows: Indices) -> Any:
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        return _safe_indexing(value, rows) if shape[:1] == self.y.shape else value

    def share_fitted(self, estimator: Any, label: Any) -> float:
        """The label's share of the rows that reach the learner, past any sampler in a pipeline."""
        steps = [step for _, step in getattr(estimator, "steps", [])[:-1] if hasattr(step, "fit")]
        X, y = self.X, self.y
        for step in map(clone, [self.encoder, *steps] if self.encoder else steps):
            X, y = step.fit_resample(X, y) if hasattr(step, "fit_resample") else (step.fit_transform(X, y), y)
        return float(np.average(y == label, weights=self.params.get(weight_keyword(estimator) or "")))


class ThresholdClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts the positive class when the estimator's `score >= threshold_`.

    The threshold is tuned on out-of-fold scores, and the estimator is then fitted on all rows.
    A guarantee is tuned on a holdout instead, and keeps the very model that scored it.
    A DataFrame's categories and gaps are encoded, within each fold, if the estimator cannot take them.

    Args:
        estimator: A binary classifier or pipeline with `predict_proba` or `decision_function`.
        technique: A phrase such as "precision if recall >= 0.9", or a function of the counts.
        cv: A number of shuffled stratified folds, or any scikit-learn splitter.
        holdout: The share of rows set aside for a guarantee.
        pos_label: The positive class. Unset, it is 1 among 0 and 1 or -1 and 1, and otherwise the rarer.
        prevalence: The positives' share of the population, if the rows are a sample with another.
        random_state: Seeds the folds, the holdout and `ghost`.

    Attributes:
        estimator_: The fitted estimator, behind its encoder in a pipeline if it needed one.
        threshold_: The threshold on its score for `pos_label_`.
        point_: The `OperatingPoint` on the tuning scores.
    """

    _categories: Mapping[Hashable, Any] = MappingProxyType({})  # the types of the fit's categorical columns

    def __init__(
        self,
        estimator: Any,
        technique: TechniqueLike = "f_measure",
        *,
        cv: Any = 5,
        holdout: float = 0.3,
        pos_label: Any = None,
        prevalence: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.technique = technique
        self.cv = cv
        self.holdout = holdout
        self.pos_label = pos_label
        self.prevalence = prevalence
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Tune the threshold and fit the estimator.

        `sample_weight` weighs the tuning and the fits, of a pipeline those of its last step. If the estimator
        cannot take it, a warning says so. No group is ever on both sides of a split. Per-row costs come from
        `columns`, or else from a DataFrame `X`.
        """
        if refusal := backward_scores(self.estimator):
            raise InputError(refusal)
        technique = as_technique(self.technique)
        if technique.needs_probabilities and not hasattr(self.estimator, "predict_proba"):
            raise TechniqueError(
                f"'prior' is a threshold for probabilities, and {type(self.estimator).__name__} has no "
                "predict_proba. Choose a threshold from the data, such as 'g_mean'."
            )
        with _as_data_error():
            X, labels = indexable(X, self._read_classes(y))
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        positive = labels == self.pos_label_
        weights = None if sample_weight is None else read_weights(sample_weight, labels.size)
        if weights is not None and (keyword := weight_keyword(self.estimator)):
            fit_params.setdefault(keyword, weights)
        elif weights is not None:
            warnings.warn(
                "sample_weight weighs only the choice of the threshold, as the estimator cannot take it. To "
                "weigh the fits too, use one whose fit names sample_weight, with no sampler before it.",
                stacklevel=2,
            )
        if self.prevalence is not None:
            weights = prevalence_weights(positive, self.prevalence, weights)
        costs = _cost_columns(technique.columns, X, columns, labels.size)
        splitter = TuningSplitter(X, labels, weights, groups, seed)
        splits = splitter.holdout(self.holdout) if technique.needs_holdout else splitter.folds(self.cv)

        self._categories = categories_of(X)
        training, model, scores = self._score_splits(X, labels, fit_params, splits)
        rows = np.concatenate([test for _, test in splits])
        prior = (
            training.share_fitted(self.estimator, self.pos_label_) if technique.needs_probabilities else None
        )
        self.point_: OperatingPoint = optimize(
            positive[rows],
            scores,
            technique,
            sample_weight=None if weights is None else weights[rows],
            columns={name: cost[rows] for name, cost in costs.items()},
            groups=None if groups is None else np.asarray(groups)[rows],
            prior=prior,
            default=0.5 if hasattr(model, "predict_proba") else 0.0,
            seed=seed,
        )
        if self.point_.threshold is None:
            raise DataError(
                f"No threshold meets {technique.name!r} on the {rows.size:,} tuning rows. "
                "Loosen the constraint, or use more rows or a better model."
            )
        self.threshold_, self._tuning_range = self.point_.threshold, (scores.min(), scores.max())
        self._technique = technique
        self.estimator_ = model if technique.needs_holdout else training.fit(self.estimator)
        return self

    def decision_function(self, X: Any, *, columns: Mapping[str, ArrayLike] | None = None) -> Floats:
        """The score's distance from the threshold, above 0 where `classes_[1]` is predicted.

        For `expected_cost` it is the gain's, and per-row costs come from `columns` or a DataFrame `X`.
        """
        check_is_fitted(self, "estimator_")
        scores = self._score(self.estimator_, conform(X, self.estimator_, self._categories))
        if self._technique.ranks_by_gain:
            costs = _cost_columns(self._technique.columns, X, columns, len(scores))
            scores = self._technique.priorities(scores, self.point_.calibration, costs)
        threshold = self._technique.carry_over(self.threshold_, self._tuning_range, scores)
        if self.pos_label_ == self.classes_[0]:
            return threshold - scores
        return scores - nextafter(threshold, -inf)  # a score at the threshold is flagged

    def predict(self, X: Any, *, columns: Mapping[str, ArrayLike] | None = None) -> NDArray[Any]:
        second = self.decision_function(X, columns=columns) > 0
        return self.classes_[second.astype(np.intp)]

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _read_classes(self, y: ArrayLike) -> NDArray[Any]:
        labels: NDArray[Any] = column_or_1d(y, warn=True)
        if (kind := type_of_target(labels, input_name="y", raise_unknown=True)) != "binary":
            raise DataError(f"Only binary classification is supported. The type of the target is {kind}.")
        classes, sizes = np.unique(labels, return_counts=True)
        if classes.size < 2:
            raise DataError(
                "y holds one class or none. To choose a threshold, rows of both classes are needed."
            )
        names = classes.tolist()
        if self.pos_label is not None and self.pos_label not in names:
            raise DataError(f"pos_label is {self.pos_label!r}, but the classes are {names}.")
        by_size = self.pos_label is None and names not in ([0, 1], [-1, 1])
        if by_size and self.prevalence is not None and sizes.min() >= CLEARLY_RARER * sizes.sum():
            raise DataError(
                f"With a prevalence, the sizes of the classes {names} do not tell which is positive. "
                "Set pos_label."
            )
        first_is_positive = by_size and sizes[0] < sizes[1]
        self.classes_: NDArray[Any] = classes
        self.pos_label_ = names[0 if first_is_positive else 1] if self.pos_label is None else self.pos_label
        return labels

    def _score_splits(
        self, X: Any, y: NDArray[Any], params: dict[str, Any], splits: list[TrainAndTest]
    ) -> tuple[_FitArguments, Any, Floats]:
        """The way of training that the estimator accepts, the last split's model, and all test scores.

        Few estimators declare what they take, so the frame is encoded only once one has refused it.
        """

        def scored(training: _FitArguments) -> tuple[_FitArguments, Any, Floats]:
            scores = []
            for train, test in splits:
                model = training.fit(self.estimator, train)
                scores.append(self._score(model, _safe_indexing(training.X, test)))
            return training, model, np.concatenate(scores)

        encoded = _FitArguments(X, y, params, encoder_for(self.estimator, X))
        if encoded.encoder and would_misread_categories(self.estimator, X):
            return scored(encoded)
        try:
            return scored(replace(encoded, X=conform(X, self.estimator, self._categories), encoder=None))
        except Exception:  # each library has its own
            if not encoded.encoder:
                raise
            return scored(encoded)

    def _score(self, model: Any, X: Any) -> Floats:
        column = model.classes_.tolist().index(self.pos_label_)
        if hasattr(model, "predict_proba"):
            return read_scores("The estimator's score", model.predict_proba(X)[:, column])
        return read_scores("The estimator's score", model.decision_function(X)) * (1 if column else -1)


def _fresh(estimator: Any) -> Any:
    """A copy to fit."""
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies its list parameters, which `clone` takes for a change
        return type(estimator)(**deepcopy(estimator.get_params(deep=False)))


@contextmanager
def _as_data_error() -> Iterator[None]:
    """Raises scikit-learn's refusals of the arguments as ours, in its words."""
    try:
        yield
    except DataError:
        raise
    except (ValueError, TypeError) as error:
        raise DataError(str(error)) from error


def _cost_columns(names: tuple[str, ...], X: Any, columns: Any, rows: int) -> dict[str, Floats]:
    table = columns if columns is not None else X if hasattr(X, "columns") else {}
    for name in names:
        if name not in table:
            raise DataError(
                f"The cost needs the column {name!r}. Put it in a DataFrame X, or pass it in columns=."
            )
    return {name: read_numbers(f"The cost column {name!r}", table[name], rows) for name in names}
