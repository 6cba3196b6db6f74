"""DataFrames with categories and gaps, for estimators that cannot take them as they are."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype, is_numeric_dtype
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags

from threshgrid.threshold.errors import DataError
from threshgrid.threshold.measures import Floats

MAX_LEVELS = 100  # for each column; the matrix is dense
GAP = "(missing)"
NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
TIME_KINDS = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")
COLUMN_CODERS = (ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
NAMING_CATEGORIES = ("categorical_features", "cat_features")


class FrameEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a DataFrame into a matrix of numbers.

    A column of text or categories becomes one column for each of its commonest levels. A gap is a level,
    and any other level is all zeros. With `fill_gaps`, a gap among numbers becomes the median, and a column
    that had gaps in the fit gains one that marks them.
    """

    def __init__(self, fill_gaps: bool = True) -> None:
        self.fill_gaps = fill_gaps

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        if not X.columns.is_unique:
            raise DataError(f"X has two columns named {X.columns[X.columns.duplicated()][0]!r}. Rename one.")
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        self.levels_: dict[Hashable, list[Any]] = {}
        self.medians_: dict[Hashable, float] = {}
        self.marked_: set[Hashable] = set()
        for name, column in X.items():
            if infer_dtype(column) in TIME_KINDS:
                raise DataError(f"The column {name!r} holds times. Turn it into numbers, or leave it out.")
            if not _holds_numbers(column):
                counts = _levels(column).value_counts(sort=False)
                commonest = counts.sort_values(ascending=False, kind="stable").index[:MAX_LEVELS]
                self.levels_[name] = sorted(commonest, key=str)
            elif self.fill_gaps:
                known = _numbers(column.dropna())
                self.medians_[name] = float(np.median(known)) if known.size else 0.0
                if known.size < len(column):
                    self.marked_.add(name)
        return self

    def transform(self, X: pd.DataFrame) -> Floats:
        if not isinstance(X, pd.DataFrame):
            raise DataError(f"The model was fitted on a DataFrame, so it needs one, not {type(X).__name__}.")
        blocks: list[NDArray[Any]] = []
        for name in self.feature_names_in_:
            if name not in X.columns:
                raise DataError(f"X has no column {name!r}, which the model was fitted on. Add it.")
            if name in self.levels_:
                levels = pd.Index(self.levels_[name], dtype=object)
                codes = levels.get_indexer(pd.Index(_levels(X[name]), dtype=object))
                blocks.append(codes[:, None] == np.arange(len(levels)))
                continue
            values = _numbers(X[name])
            blocks.append(np.where(np.isnan(values), self.medians_.get(name, np.nan), values))
            if name in self.marked_:
                blocks.append(np.isnan(values))
        return np.column_stack(blocks).astype(np.float64, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        names: list[str] = []
        for name in self.feature_names_in_:
            if name in self.levels_:
                names += (f"{name} is {level}" for level in self.levels_[name])
            else:
                names += [str(name), f"{name} is {GAP}"] if name in self.marked_ else [str(name)]
        return np.array(names, dtype=object)


def encoder_for(estimator: Any, X: Any) -> FrameEncoder | None:
    """What could make `X` fit for the estimator. None if `X` is plain numbers, or the estimator codes it."""
    if not isinstance(X, pd.DataFrame) or any(isinstance(part, COLUMN_CODERS) for part in _parts(estimator)):
        return None
    if all(map(is_numeric_dtype, X.dtypes)) and not X.isna().to_numpy().any():
        return None
    steps = _steps(estimator)
    imputes = any(isinstance(step, SimpleImputer | KNNImputer) for step in steps)
    # A nullable column reaches some estimators only as floats, so gaps that they accept stay gaps.
    return FrameEncoder(fill_gaps=not (imputes or all(map(_accepts_gaps, steps))))


def would_misread_categories(estimator: Any, X: pd.DataFrame) -> bool:
    """Whether `X` has categories that the estimator, without complaint, might take for amounts."""

    def reads_only_numbers(step: Any) -> bool:
        settings = step.get_params(deep=False) if hasattr(step, "get_params") else {}
        if any(name in settings for name in NAMING_CATEGORIES):
            return False
        if hasattr(step, "fit_resample"):
            return True
        if not type(step).__module__.startswith("sklearn.") or get_tags(step).input_tags.categorical:
            return False
        return isinstance(step, OneToOneFeatureMixin) or hasattr(step, "predict")

    return bool(categories_of(X)) and all(map(reads_only_numbers, _parts(estimator)))


def categories_of(X: Any) -> dict[Hashable, pd.CategoricalDtype]:
    """The type of each categorical column."""
    dtypes = X.dtypes.items() if isinstance(X, pd.DataFrame) else ()
    return {name: dtype for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)}


def conform(X: Any, estimator: Any, categories: Mapping[Hashable, pd.CategoricalDtype]) -> Any:
    """`X` as an estimator that reads categories itself needs it. `categories` are those of the fit."""
    if not isinstance(X, pd.DataFrame) or not hasattr(estimator, "get_params"):
        return X
    settings, changed = estimator.get_params(deep=False), {}
    for name, column in X.items():
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if settings.get("cat_features") is not None:  # CatBoost refuses a gap in a category
            if (name in categories or not _holds_numbers(column)) and column.hasnans:
                changed[name] = _levels(column)
        elif name in categories and settings.get("enable_categorical"):  # XGBoost goes by the fit's codes
            known = categories[name].categories
            if not (is_categorical and column.cat.categories.equals(known)):
                codes = known.get_indexer(pd.Index(column.astype(object)))
                changed[name] = pd.Series(pd.Categorical.from_codes(codes, dtype=categories[name]))
        elif name in categories and not is_categorical:
            changed[name] = column.astype("category")
    if changed:
        X = X.copy(deep=False)
        for name, column in changed.items():
            X[name] = column.set_axis(X.index)
    return X


def _steps(estimator: Any) -> list[Any]:
    """A pipeline's steps, or the estimator alone."""
    return [step for _, step in getattr(estimator, "steps", [("", estimator)]) if hasattr(step, "fit")]


def _parts(estimator: Any) -> list[Any]:
    """The estimator and all those inside it, at any depth."""
    inner = estimator.get_params(deep=True).values() if hasattr(estimator, "get_params") else ()
    return [part for part in (estimator, *inner) if hasattr(part, "fit")]


def _accepts_gaps(step: Any) -> bool:
    return hasattr(step, "__sklearn_tags__") and bool(get_tags(step).input_tags.allow_nan)


def _holds_numbers(column: "pd.Series[Any]") -> bool:
    return is_numeric_dtype(column.dtype) or infer_dtype(column) in NUMBER_KINDS


def _numbers(column: "pd.Series[Any]") -> Floats:
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"The column {column.name!r} must hold numbers, as in the fit: {error}.") from error


def _levels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column's values as objects, with a level for its gaps."""
    values = column.to_numpy(object, copy=True)
    if isinstance(column.dtype, pd.CategoricalDtype):  # or a gap would turn whole numbers into floats
        values = np.append(column.cat.categories.to_numpy(object), GAP)[column.cat.codes.to_numpy()]
    values[column.isna().to_numpy()] = GAP
    return pd.Series(values, dtype=object)
