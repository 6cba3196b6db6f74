"""Statistics across data sets, after Demšar (2006). Each data set is one observation."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from threshgrid.tasks.tables.statistics import Means, divide
from threshgrid.tasks.tables.yardstick import within_range

MIN_DATASETS = 6  # a signed-rank test on fewer cannot reach 5%, even if all agree
MAX_EXACT = 50  # differences
DECIMALS = 12  # so that rounding error decides no tie


class Friedman(NamedTuple):
    """Friedman's statistic, Iman and Davenport's F with its degrees of freedom, and the p-value of that."""

    chi2: float
    f: float
    df1: int
    df2: int
    p_value: float


class Duel(NamedTuple):
    """One method against another, on the data sets that both ran on."""

    datasets: int
    wins: int
    ties: int
    losses: int
    difference: float  # the mean, and its t interval; NaN for costs, which each have their own currency
    difference_low: float
    difference_high: float
    p_value: float
    lead: int  # 1 if the signed ranks favour the first, and -1 if the second


def ranks_of(gains: pd.DataFrame) -> pd.DataFrame:
    """Each method's (column's) rank on each data set (row). The highest gain is 1, and ties share.

    Ranks compare only on the data sets where all ran. Until those are at least half, the method that ran on
    the fewest is left out.
    """
    gains = gains.dropna(how="all").dropna(how="all", axis="columns")
    needed = len(gains) / 2
    while len(common := gains.dropna()) < needed:
        gains = gains.drop(columns=gains.count()[::-1].idxmin())
    return common.round(DECIMALS).rank(axis="columns", ascending=False)


def friedman(ranks: ArrayLike) -> Friedman:
    """The test that all methods (columns) rank alike, corrected for ties."""
    from scipy.stats import friedmanchisquare  # slow to import

    ranks = np.asarray(ranks, dtype=np.float64)
    return iman_davenport(friedmanchisquare(*ranks.T).statistic if np.ptp(ranks) else 0.0, *ranks.shape)


def iman_davenport(chi2: float, datasets: int, methods: int) -> Friedman:
    """Friedman's statistic as an F, which is less conservative. It is infinite if all data sets agree."""
    df1, df2 = methods - 1, (methods - 1) * (datasets - 1)
    rest = round(datasets * df1 - chi2, DECIMALS - 3)
    f = (datasets - 1) * chi2 / rest if rest > 0 else np.inf
    return Friedman(float(chi2), float(f), df1, df2, float(fdtrc(df1, df2, f)) if rest > 0 else 0.0)


def signed_rank_test(differences: ArrayLike) -> tuple[float, int]:
    """Wilcoxon's two-sided p-value, and the sign of the side with the larger ranks. Zeros are dropped.

    Up to `MAX_EXACT` differences it is exact even if they tie, which scipy's is not. Beyond, it is scipy's
    normal approximation.
    """
    from scipy.stats import rankdata, wilcoxon  # slow to import

    values = np.asarray(differences, dtype=np.float64)
    values = values[values != 0]
    doubled = (2 * rankdata(np.abs(values))).astype(int)  # which makes shared ranks whole
    above, below = doubled[values > 0].sum(), doubled[values < 0].sum()
    lead = int(np.sign(above - below))
    if len(values) > MAX_EXACT:
        return float(wilcoxon(values).pvalue), lead
    ways = np.zeros(min(above, below) + 1)  # by sum: how many choices of signs give it
    ways[0] = 1
    for rank in doubled:
        ways[rank:] = ways[rank:] + ways[:-rank]
    return min(2 * float(ways.sum()) / 2 ** len(values), 1), lead


def duel(first: ArrayLike, second: ArrayLike, measure: str, sign: int) -> Duel:
    """Compares two methods' scores, data set by data set. `sign` is -1 where lower is better."""
    scores = np.array([first, second], dtype=np.float64)
    one, other = scores[:, ~np.isnan(scores).any(axis=0)]
    is_cost = measure == "cost"
    differences = np.nan_to_num(divide(one - other, one + other)) if is_cost else one - other
    gains = (sign * differences).round(DECIMALS)
    mean = Means.of(differences + (np.nan if is_cost else 0), overlap=0)
    p_value, lead = signed_rank_test(gains) if len(gains) >= MIN_DATASETS else (np.nan, 0)
    counts = len(gains), int((gains > 0).sum()), int((gains == 0).sum()), int((gains < 0).sum())
    low, high = within_range([mean.low, mean.high], measure)
    return Duel(*counts, float(mean.mean), low, high, p_value, lead)
