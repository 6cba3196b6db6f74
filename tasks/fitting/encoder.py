"""The fitted part of preprocessing: filling gaps, standardizing and one-hot coding."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from threshgrid.tasks.data.dataset import Dataset, Floats
from threshgrid.tasks.data.schema import MAX_LEVELS
from threshgrid.tasks.fitting.recipe import Conventions
from threshgrid.tasks.fitting.splits import Rows

Matrix = NDArray[np.floating]
MIN_LEVEL_ROWS = 5  # for a column of its own, where levels are pooled
FAR_OUT = 10_000  # times the usual distance from the median, as 999999999 is among ratios
MISSING_LEVEL = -2.0  # -1 is a level that the data set never had


@dataclass(frozen=True)
class Number:
    """How a numeric feature is filled and scaled."""

    name: str
    fill: float
    centre: float
    scale: float
    marks_missing: bool
    bounds: tuple[float, float] | None = None  # to which values are clipped, if some lay far out

    @classmethod
    def fit(cls, name: str, values: Floats, standardize: bool, may_clip: bool) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(name, 0.0, 0.0, 1.0, marks_missing=False)
        has_gaps = len(known) < len(values)
        if bounds := _bounds(known) if may_clip and standardize else None:
            known = known.clip(*bounds)
        mean = float(known.mean())
        centre, scale = (mean, _spread(known)) if standardize else (0.0, 1.0)
        return cls(name, float(np.median(known)) if has_gaps else mean, centre, scale, has_gaps, bounds)

    @property
    def width(self) -> int:
        return 1 + self.marks_missing

    def encode(self, values: Floats) -> Iterator[Floats | NDArray[np.bool_]]:
        missing = np.isnan(values)
        values = values.clip(*self.bounds) if self.bounds else values
        yield (np.where(missing, self.fill, values) - self.centre) / self.scale
        if self.marks_missing:
            yield missing


@dataclass(frozen=True)
class Category:
    """How a category is coded: one column for each level seen in training.

    A missing value is a level, and an unseen one is all zeros. Of very many levels only the commonest get a
    column. The rest share a last one, with the unseen ones.
    """

    name: str
    codes: tuple[float, ...]
    pools: bool = False

    @classmethod
    def fit(cls, name: str, values: Floats, may_pool: bool) -> Self:
        codes, counts = np.unique(np.nan_to_num(values, nan=MISSING_LEVEL), return_counts=True)
        if pools := may_pool and len(codes) > MAX_LEVELS:
            commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
            codes = codes[commonest[counts[commonest] >= MIN_LEVEL_ROWS]]
        return cls(name, tuple(codes.tolist()), pools)

    @property
    def width(self) -> int:
        return len(self.codes) + self.pools

    def encode(self, values: Floats) -> Iterator[NDArray[np.bool_]]:
        values = np.where(np.isnan(values), MISSING_LEVEL, values)
        yield from (values == code for code in self.codes)
        if self.pools:
            yield ~np.isin(values, self.codes)


@dataclass(frozen=True)
class Raw:
    """A feature that stays as it was read, for a classifier that takes the raw frame."""

    name: str
    categories: tuple[str, ...] | None

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: Floats) -> Iterator[Floats]:
        yield values

    def column(self, values: Matrix) -> Any:
        """The values as numbers, or as categories in which an unseen level is missing."""
        if self.categories is None:
            return values
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(self.categories))


@dataclass(frozen=True)
class Encoder:
    features: tuple[Number | Category | Raw, ...]

    @classmethod
    def raw(cls, dataset: Dataset) -> Self:
        return cls(tuple(Raw(feature.name, feature.levels) for feature in dataset.schema.features))

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        rows: Rows,
        standardize: tuple[str, ...] | None,
        conventions: Conventions = Conventions(),  # noqa: B008 (frozen)
    ) -> Self:
        """Learns from `rows` alone. `standardize` names columns; None means every numeric one."""
        named = {name.strip().casefold() for name in standardize or ()}
        fitted: list[Number | Category] = []
        for feature, column in dataset.columns():
            if feature.levels is None:
                scaled = standardize is None or feature.column.casefold() in named
                fitted.append(Number.fit(feature.name, column[rows], scaled, conventions.clips_outliers))
            else:
                fitted.append(Category.fit(feature.name, column[rows], conventions.pools_levels))
        return cls(tuple(fitted))

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    def name_of(self, index: int, dataset: Dataset) -> str:
        """One encoded column, in the user's own names."""
        starts = np.cumsum([0, *(feature.width for feature in self.features)])
        place = int(starts.searchsorted(index, "right")) - 1
        feature, within = self.features[place], index - starts[place]
        if isinstance(feature, Category):
            return indicator_name(dataset, place, (*feature.codes, None)[within])
        return indicator_name(dataset, place, MISSING_LEVEL) if within else feature.name

    @property
    def discrete_blocks(self) -> list[list[int]]:
        """The columns that must not be interpolated: each category's, and each mark for a gap."""
        blocks, start = [], 0
        for feature in self.features:
            end = start + feature.width
            blocks.append(list(range(start if isinstance(feature, Category) else start + 1, end)))
            start = end
        return [block for block in blocks if block]

    def transform(
        self, features: NDArray[np.float64], rows: Rows, dtype: type[np.floating], order: Literal["C", "F"]
    ) -> Matrix:
        """The rows, encoded straight into the type and layout that the learner wants, so it makes no copy."""
        matrix = np.empty((len(rows), self.width), dtype=dtype, order=order)
        encoded = (
            output
            for feature, column in zip(self.features, features.T, strict=True)
            for output in feature.encode(column[rows])
        )
        for index, output in enumerate(encoded):
            matrix[:, index] = output
        return matrix

    def as_input(self, matrix: Matrix) -> Any:
        """What the estimator takes: the matrix itself, or a DataFrame of the raw features."""
        raw = [feature for feature in self.features if isinstance(feature, Raw)]
        if not raw:
            return matrix
        return pd.DataFrame({one.name: one.column(values) for one, values in zip(raw, matrix.T, strict=True)})


def indicator_name(dataset: Dataset, place: int, code: float | None) -> str:
    """Words for a feature's having one level, a gap or, for None, any pooled level."""
    level = "missing" if code == MISSING_LEVEL else code is not None and dataset.level_name(place, code)
    return f"{dataset.schema.features[place].name} is {level or 'a rare one'}"


def _bounds(values: Floats) -> tuple[float, float] | None:
    """Limits just beyond the ordinary values, if others lie so far out that scaling would flatten them."""
    distinct = np.unique(values[:: len(values) // 10_000 + 1])  # so that a common marker counts once
    middle = np.median(distinct)
    reach = FAR_OUT * np.median(np.abs(distinct - middle))
    if not reach or max(values.max() - middle, middle - values.min()) <= reach:
        return None
    ordinary = values[np.abs(values - middle) <= reach]
    low, high = float(ordinary.min()), float(ordinary.max())
    return low - (high - low) / 10, high + (high - low) / 10


def _spread(values: Floats) -> float:
    """The standard deviation, or 1 for a constant column, whose rounding error would blow new values up."""
    return float(values.std()) if values.min() < values.max() else 1.0
