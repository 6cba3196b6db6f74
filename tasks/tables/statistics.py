"""Intervals and tests for means over folds, and for shares of rows. All work on whole arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from tasks.store.manifest import Manifest

ALPHA = 0.05
Floats = NDArray[np.float64]


def overlaps(manifest: Manifest) -> dict[str, float]:
    """Test rows to a training row, by data set. NaN where folds are no random partition of the rows."""
    return {
        name: 1 / (design.splits.folds - 1) if design.splits.kind in ("stratified", "grouped") else np.nan
        for name, design in manifest.designs.items()
    }


@dataclass(frozen=True)
class Means:
    """Means over folds, with Nadeau and Bengio's correction for the training rows that folds share."""

    mean: Floats
    std: Floats
    folds: Floats
    overlap: Floats

    @classmethod
    def of(cls, values: ArrayLike, overlap: float) -> Self:
        """Along the last axis. NaN stands for a fold with no value."""
        values = np.asarray(values, dtype=np.float64)
        folds = (~np.isnan(values)).sum(axis=-1).astype(np.float64)
        mean = divide(np.nansum(values, axis=-1), folds)
        squares = np.nansum((values - mean[..., None]) ** 2, axis=-1)
        return cls(mean, np.sqrt(divide(squares, folds - 1)), folds, np.asarray(overlap))

    @classmethod
    def by(
        cls, rows: pd.DataFrame, keys: list[str], column: str, manifest: Manifest
    ) -> tuple[pd.DataFrame, Self]:
        """The groups that `keys` form, one of which is the data set, and the column's mean in each."""
        summary = rows.groupby(keys, observed=True)[column].agg(["mean", "std", "count"])
        groups = summary.index.to_frame(index=False)
        overlap = groups["dataset"].astype(str).map(overlaps(manifest))
        parts = (summary["mean"], summary["std"], summary["count"], overlap)
        return groups, cls(*(np.asarray(part, dtype=np.float64) for part in parts))

    @property
    def error(self) -> Floats:
        return np.asarray(self.std * np.sqrt(divide(1, self.folds) + self.overlap))

    @property
    def half_width(self) -> Floats:
        degrees, places = np.unique(self.folds - 1, return_inverse=True)  # the quantile is slow to find
        return np.asarray(stdtrit(degrees, 1 - ALPHA / 2)[places] * self.error)

    @property
    def low(self) -> Floats:
        return self.mean - self.half_width

    @property
    def high(self) -> Floats:
        return self.mean + self.half_width

    def interval_within(self, floor: ArrayLike, ceiling: ArrayLike) -> tuple[Floats, Floats]:
        """For a bounded measure. Folds that all agree, as at a bound, say nothing of its spread."""
        known = np.where(self.std > 0, 1, np.nan)
        return known * np.maximum(self.low, floor), known * np.minimum(self.high, ceiling)

    @property
    def p_value(self) -> Floats:
        """Two-sided, against a true mean of 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.mean == 0) & (self.error == 0), 0, self.mean / self.error)
        return np.asarray(2 * stdtr(self.folds - 1, -np.abs(t)))


def holm(p_values: ArrayLike, families: ArrayLike = 0) -> Floats:
    """Holm's adjusted p-values, family by family. NaN is a test that was not made."""
    tests = pd.DataFrame({"p": np.asarray(p_values, dtype=np.float64), "family": np.asarray(families)})
    rising = tests.dropna().sort_values("p")
    untested = rising.groupby("family").cumcount(ascending=False) + 1
    adjusted = (rising["p"] * untested).groupby(rising["family"]).cummax().clip(upper=1)
    return adjusted.reindex(tests.index).to_numpy(np.float64)


def sign_test(wins: ArrayLike, losses: ArrayLike) -> Floats:
    """The exact two-sided p-value."""
    return np.asarray(np.minimum(2 * bdtr(np.minimum(wins, losses), np.add(wins, losses), 0.5), 1))


def wilson(share: Any, rows: Any) -> tuple[Floats, Floats]:
    """Wilson's interval for a share of independent rows."""
    pull = divide(ndtri(1 - ALPHA / 2) ** 2, rows)
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, share), np.clip((centre + reach) / (1 + pull), share, 1)


def divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """NaN where the denominator is not positive."""
    below = np.asarray(denominator, dtype=np.float64)
    return np.asarray(np.asarray(numerator, dtype=np.float64) / np.where(below > 0, below, np.nan))
