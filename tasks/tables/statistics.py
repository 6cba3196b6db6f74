"""Intervals and tests for means over folds and for shares of rows, and the words of their verdicts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from threshgrid.tasks.fitting.splits import ClassSizes
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.threshold import Counts

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))
UNSEEN = 3  # rows: with 95% confidence, two arms that agree on n rows differ on under 3 in n new ones
Floats = NDArray[np.float64]

ArmVerdict = Literal[
    "best", "equivalent", "inconclusive", "worse", "short", "too coarse", "too few folds", "no threshold"
]
ConstraintVerdict = Literal["met", "unclear", "short"]
PairVerdict = Literal["better", "inconclusive", "worse", "too few data sets"]

Word = TypeVar("Word", bound=str)


def overlaps(manifest: Manifest, *, ahead: bool = False) -> dict[str, float]:
    """By data set, the share of one fold's variance that no number of folds averages away.

    Folds share training rows (Nadeau and Bengio). An interval that looks `ahead` is one for the next period,
    which differs as much as the tested ones did. A choice between arms rests on their mean, and does not.
    """
    return {
        name: 1 / max(design.splits.folds - 1, 1) if design.splits.is_random or not ahead else 1.0
        for name, design in manifest.designs.items()
    }


def least_difference_error(manifest: Manifest, dataset: str) -> float:
    """The least standard error of a paired difference, as a few positives cannot show a small one."""
    return UNSEEN / Z / manifest.tested(dataset).positives


@dataclass(frozen=True)
class Means:
    """Means over folds. Their standard error is at least `least_error`, however well the folds agree."""

    mean: Floats
    std: Floats
    count: Floats
    overlap: Floats
    least_error: Floats

    @classmethod
    def of(cls, values: ArrayLike, overlap: float, least_error: float = 0) -> Self:
        """The means along the last axis. NaN stands for a fold with no value."""
        values = np.asarray(values, dtype=np.float64)
        count = (~np.isnan(values)).sum(axis=-1).astype(np.float64)
        mean = divide(np.nansum(values, axis=-1), count)
        squares = np.nansum((values - mean[..., None]) ** 2, axis=-1)
        return cls(
            mean, np.sqrt(divide(squares, count - 1)), count, np.asarray(overlap), np.asarray(least_error)
        )

    @classmethod
    def by(
        cls,
        rows: pd.DataFrame,
        keys: list[str],
        column: str,
        manifest: Manifest,
        least_error: ArrayLike = 0,
        *,
        ahead: bool = False,
    ) -> tuple[pd.DataFrame, Self]:
        """The groups that `keys` form, with their number of `folds`, and the column's mean in each.

        One key is the data set. Iterations that test the very same rows count once.
        """
        random = [name for name, design in manifest.designs.items() if design.splits.is_random]
        rows = rows[[*keys, "fold", column]].assign(
            partition=rows["iteration"].where(rows["dataset"].isin(random), 0),
            least=np.where(rows[column].isna(), np.nan, np.square(least_error)),
        )
        groups = rows.groupby(keys, observed=True)
        table = groups[column].count().rename("folds").reset_index()
        once = rows.groupby([*keys, "partition", "fold"], observed=True)[column].mean()
        means = once.groupby(keys, observed=True)
        overlap = table["dataset"].astype(str).map(overlaps(manifest, ahead=ahead))
        parts = (means.mean(), means.std(), means.count(), overlap, np.sqrt(groups["least"].mean()))
        return table, cls(*(np.asarray(part, dtype=np.float64) for part in parts))

    @property
    def error(self) -> Floats:
        """The standard error, from the spread between folds alone."""
        return np.asarray(self.std * np.sqrt(divide(1, self.count) + self.overlap))

    @property
    def half_width(self) -> Floats:
        degrees, places = np.unique(self.count - 1, return_inverse=True)  # the quantile is slow to find
        quantiles = stdtrit(degrees, 1 - ALPHA / 2)[places].reshape(np.shape(self.count))
        return np.asarray(np.fmax(quantiles * self.error, Z * self._floor))

    @property
    def low(self) -> Floats:
        return self.mean - self.half_width

    @property
    def high(self) -> Floats:
        return self.mean + self.half_width

    def interval_within(self, floor: ArrayLike, ceiling: ArrayLike) -> tuple[Floats, Floats]:
        """The interval of a bounded measure, or NaN if all folds agree, which says nothing of its spread."""
        known = np.where((self.std > 0) | (self.least_error > 0), 1, np.nan)
        return known * np.maximum(self.low, floor), known * np.minimum(self.high, ceiling)

    @property
    def p_value(self) -> Floats:
        """The two-sided p-value against a true mean of 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.mean == 0) & (self.error == 0), 0, self.mean / self.error)
        by_rows = ndtr(-np.abs(self.mean / self._floor))
        return np.asarray(2 * np.fmax(stdtr(self.count - 1, -np.abs(t)), by_rows))

    @property
    def _floor(self) -> Floats:
        return np.where(self.least_error > 0, self.least_error, np.nan)


def row_error(measure: Callable[[Counts], Floats], counts: Counts, sizes: ClassSizes) -> Floats:
    """A measure's standard error on that many rows, from Wilson's intervals for the two rates."""
    tp, fp, fn, tn = counts
    positives, negatives = tp + fn, fp + tn
    by_hits = [
        measure(Counts(tpr * positives, fp, (1 - tpr) * positives, tn))
        for tpr in wilson(divide(tp, positives), sizes.positives)
    ]
    by_alarms = [
        measure(Counts(tp, fpr * negatives, fn, (1 - fpr) * negatives))
        for fpr in wilson(divide(fp, negatives), sizes.negatives)
    ]
    reaches = (np.abs(np.subtract(ends, measure(counts))).max(axis=0) for ends in (by_hits, by_alarms))
    return np.asarray(np.hypot(*reaches) / Z)


def holm(p_values: ArrayLike, families: ArrayLike = 0) -> Floats:
    """Holm's adjusted p-values, family by family. NaN is a test that was not made."""
    tests = pd.DataFrame({"p": np.asarray(p_values, dtype=np.float64), "family": np.asarray(families)})
    rising = tests.dropna().sort_values("p")
    untested = rising.groupby("family").cumcount(ascending=False) + 1
    adjusted = (rising["p"] * untested).groupby(rising["family"]).cummax().clip(upper=1)
    return adjusted.reindex(tests.index).to_numpy(np.float64)


def wilson(share: Any, rows: Any) -> tuple[Floats, Floats]:
    """Wilson's interval for a share of independent rows."""
    pull = divide(Z**2, rows)
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, share), np.clip((centre + reach) / (1 + pull), share, 1)


def divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    below = np.asarray(denominator, dtype=np.float64)
    return np.asarray(np.asarray(numerator, dtype=np.float64) / np.where(below > 0, below, np.nan))


def first_that_holds(cases: Mapping[Word, ArrayLike], otherwise: Word) -> NDArray[np.str_]:
    """For each row, the first word whose condition is true of it."""
    return np.select(list(map(np.asarray, cases.values())), list(map(np.asarray, cases)), otherwise)


def verdicts_in_words(table: pd.DataFrame, sign: "int | pd.Series") -> pd.DataFrame:
    """The table with each `verdict` as it is shown beside its interval. `sign` is -1 if lower is better.

    The interval is that of one pair, so it can exclude 0 where the test among many pairs finds nothing.
    """
    low, high, verdict = table["difference_low"], table["difference_high"], table["verdict"]
    is_probable = (verdict == "inconclusive") & (low * high > 0)
    probable = np.where(sign * low > 0, "probably better", "probably worse")
    return table.assign(verdict=np.where(is_probable, probable, verdict))
