"""ANOVA over a study's factors, and Tukey's letter groups, as the field's papers print them.

Both take each test fold as an independent observation, which it is not. No verdict rests on them.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.tables.comparison import complete
from threshgrid.tasks.tables.means import by_model
from threshgrid.tasks.tables.results import ARM, FOLD, KEYS, QUESTION, rows_where
from threshgrid.tasks.tables.statistics import ALPHA, Floats, divide
from threshgrid.tasks.tables.yardstick import Yardstick

ANOVA_COLUMNS = ["measure", "factor", "df", "sum_sq", "mean_sq", "f_value", "p_value"]
TUKEY_COLUMNS = ["measure", "factor", "level", "n", "mean", "std", "adjusted_mean", "group"]
RESIDUALS = "residuals"
MAX_GROUPED = 30  # of a factor's levels; the letters of more cannot be read
# No study crosses these in full: no sampling has a ratio of its own, and a guarantee its own tuning rows.
PARTNERS = {"sampler": "ratio", "ratio": "sampler", "tune_on": "technique", "technique": "tune_on"}
CONSTANT = ""  # the factor with one level
ROUNDING = 1e-10


class Anova(NamedTuple):
    """The tables `anova` and `tukey`."""

    terms: pd.DataFrame
    levels: pd.DataFrame


def analyse_variance(manifest: Manifest, results: pd.DataFrame) -> Anova:
    """The main effects on AUC, on AUPRC and on the ranked measure, of the factors that vary.

    An arm counts where it has a value in every fold. A blend and the one-column baseline never do.
    """
    others = {arm.classifier for arm in manifest.arms if arm.is_blend or arm.is_baseline}
    results, study = results[~results["classifier"].isin(others)], manifest.study
    models, stick = by_model(results), Yardstick.of(study, study.techniques[0])
    if stick.of_counts is None and len(manifest.data) > 1:  # each data set has its own currency
        stick = Yardstick.named(study.rank_by)
    if stick.of_counts is None:  # a cost is known only at its own technique's threshold
        results = rows_where(results, technique=study.techniques[0])
    measured = [
        *((area, 1, models[[*ARM, *FOLD]].assign(value=models[area])) for area in ("auc", "auprc")),
        (stick.measure, stick.sign, results[[*KEYS, *FOLD]].assign(value=stick.values(results))),
    ]
    # Under any other split, further iterations test the same rows again, and so are averaged.
    reshuffled = [name for name, design in manifest.designs.items() if design.splits.is_random]
    terms, levels = [], []
    for measure, sign, rows in measured:
        factors = [name for name in (*ARM[1:], *QUESTION[::-1], "dataset") if name in rows]
        rows = complete(manifest, rows, factors).dropna(subset="value")
        rows = rows.assign(iteration=rows["iteration"].where(rows["dataset"].isin(reshuffled), 0))
        rows = rows.groupby([*factors, *FOLD], observed=True)["value"].mean().reset_index()
        if rows["value"].nunique() > 1:
            model = MainEffects(rows, factors)
            terms += [(measure, *row) for row in model.terms()]
            levels += [(measure, *row) for row in model.levels(sign)]
    return Anova(pd.DataFrame(terms, columns=ANOVA_COLUMNS), pd.DataFrame(levels, columns=TUKEY_COLUMNS))


@dataclass(frozen=True)
class Fit:
    """A least-squares fit. The `widest` factor is solved for apart, as it may have thousands of levels."""

    explained: float  # sum of squares
    rank: int
    widest: str
    own_means: Floats  # of the widest factor's levels
    shares: Floats  # the mean of each other column within each of those levels
    columns: dict[str, Floats]  # for each other factor, the matrix that picks its columns
    coefficients: Floats  # of the other columns
    covariance: Floats  # of those, in units of the residual variance


class MainEffects:
    """The column `value` as a sum of one effect for each factor. The grid need not be balanced or complete.

    Each factor is tested after all the others (type II). What two `PARTNERS` share counts for both.
    """

    def __init__(self, rows: pd.DataFrame, factors: Sequence[str]) -> None:
        self._rows, self._mean = rows, float(rows["value"].mean())
        self._values = rows["value"].to_numpy(np.float64) - self._mean
        self._codes: dict[str, NDArray[Any]] = {CONSTANT: np.zeros(len(rows), np.intp)}
        self._codes |= {name: rows.groupby(name, observed=True).ngroup().to_numpy() for name in factors}
        self._counts = {name: np.bincount(codes).astype(np.float64) for name, codes in self._codes.items()}
        self._sums = {name: np.bincount(codes, self._values) for name, codes in self._codes.items()}
        self._crossed = cache(self._cross)
        self.factors = [name for name in factors if len(self._counts[name]) > 1]
        for name in PARTNERS:
            if self._partner(name) and not self._within_partner(name).any():
                self.factors.remove(name)  # its partner's levels say it all
        self._whole = self._fit(self.factors, {})
        self._df = len(rows) - self._whole.rank
        self._residual = self._beyond(float(self._values @ self._values), self._whole)
        self._tested = {name: self._test(name) for name in self.factors if self._df}

    def terms(self) -> list[tuple[Any, ...]]:
        """Each factor's row of the ANOVA table, and that of the residuals. None if nothing can be tested."""
        if not self._tested:
            return []
        variance, rows = self._residual / self._df, []
        for name, (_, df, squares) in self._tested.items():
            mean_square = float(divide(squares, df))
            f = mean_square / variance if variance else np.inf if squares else np.nan
            rows.append((name, df, squares, mean_square, f, fdtrc(df, self._df, f)))
        return [*rows, (RESIDUALS, self._df, self._residual, variance, np.nan, np.nan)]

    def levels(self, sign: int) -> list[tuple[Any, ...]]:
        """Each factor's levels, best first, with their means and letters. `sign` is -1 where lower is better.

        A factor is left out if the grid cannot tell all its levels apart from those of the others.
        """
        rows = []
        for name, (fit, df, _) in self._tested.items():
            counts = self._counts[name]
            if df < len(counts) - 1:
                continue
            is_widest = name == fit.widest
            loadings = -fit.shares if is_widest else fit.columns[name]
            effects = loadings @ fit.coefficients + (fit.own_means if is_widest else 0)
            adjusted = self._mean + effects - np.average(effects, weights=counts)
            order = np.argsort(-sign * adjusted, kind="stable")
            best = order[:MAX_GROUPED]
            covariance = loadings[best] @ fit.covariance @ loadings[best].T + is_widest * np.diag(
                1 / counts[best]
            )
            letters = self._tukey(adjusted[best], covariance, len(counts))
            plain = self._rows.groupby(name, observed=True)["value"].agg(["size", "mean", "std"])
            table = plain.assign(adjusted=adjusted).iloc[order]
            table["group"] = letters + [""] * (len(order) - len(best))
            rows += [(name, *row) for row in table.itertuples()]
        return rows

    def _tukey(self, means: Floats, covariance: Floats, levels: int) -> list[str]:
        """The means' letters by Tukey and Kramer's test, among that many levels in all."""
        from scipy.stats import studentized_range  # slow to import

        variances = np.add.outer(*[covariance.diagonal()] * 2) - 2 * covariance
        errors = np.sqrt(variances.clip(0) * self._residual / self._df / 2)
        ranges = np.abs(np.subtract.outer(means, means)) / (errors + ROUNDING * self._values.std())
        # A p-value takes a while to find, so only those near the level are asked for.
        rising = np.unique(ranges[ranges > 0])
        alike = bisect_left(rising, True, key=lambda q: studentized_range.sf(q, levels, self._df) < ALPHA)
        return letter_groups(np.isin(ranges, rising[alike:]))

    def _test(self, name: str) -> tuple[Fit, int, float]:
        """The fit that shows the factor's effects, and their degrees of freedom and sum of squares."""
        partner = self._partner(name)
        recoded = {partner: self._within_partner(partner)} if partner else {}
        fit = self._fit(self.factors, recoded) if recoded else self._whole
        without = self._fit([other for other in self.factors if other != name], recoded)
        return fit, fit.rank - without.rank, self._beyond(fit.explained, without)

    def _beyond(self, squares: float, fit: Fit) -> float:
        """The part of a sum of squares that the fit does not explain."""
        rest = squares - fit.explained
        return rest if rest > ROUNDING * (self._values @ self._values) else 0.0

    def _partner(self, name: str) -> str | None:
        return PARTNERS[name] if {name, PARTNERS.get(name)} <= {*self.factors} else None

    def _within_partner(self, name: str) -> Floats:
        """The matrix that centres a factor's levels within each set that its partner's levels link."""
        meets = self._crossed(name, PARTNERS[name]) > 0
        linked = np.linalg.matrix_power(meets @ meets.T, len(meets)) * self._counts[name]
        return np.asarray(np.eye(len(meets)) - linked / linked.sum(axis=1, keepdims=True))

    def _cross(self, first: str, second: str) -> Floats:
        """How many values each level of the first factor shares with each level of the second."""
        shape = len(self._counts[first]), len(self._counts[second])
        cells = self._codes[first] * shape[1] + self._codes[second]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)

    def _fit(self, factors: Sequence[str], recoded: Mapping[str, Floats]) -> Fit:
        """The fit of those factors. The columns of any that is `recoded` are multiplied by its matrix."""
        plain = [CONSTANT, *(name for name in factors if name not in recoded)]
        widest = max(plain, key=lambda name: len(self._counts[name]))
        rest = [CONSTANT, *(name for name in factors if name != widest)]
        ends = np.cumsum([len(self._counts[name]) for name in rest])
        columns = dict(zip(rest, np.split(np.eye(ends[-1]), ends[:-1]), strict=True))
        coding = np.vstack([recoded[name] @ own if name in recoded else own for name, own in columns.items()])
        gram = coding.T @ np.block([[self._crossed(one, other) for other in rest] for one in rest]) @ coding
        crossed = np.hstack([self._crossed(widest, name) for name in rest]) @ coding
        counts, sums = self._counts[widest], self._sums[widest]
        shares = crossed / counts[:, None]
        moments = np.concatenate([self._sums[name] for name in rest]) @ coding - sums @ shares
        sizes, directions = np.linalg.eigh(gram - crossed.T @ shares)
        kept = sizes > ROUNDING * len(self._values)
        covariance = directions[:, kept] / sizes[kept] @ directions[:, kept].T
        coefficients = covariance @ moments
        explained = float(sums @ (sums / counts) + moments @ coefficients)
        rank = len(counts) + int(kept.sum())
        return Fit(explained, rank, widest, sums / counts, shares, columns, coefficients, covariance)


def letter_groups(differ: NDArray[np.bool_]) -> list[str]:
    """Letters for each level, such that two share one exactly if they do not `differ`. The first gets a."""
    groups = {frozenset(range(len(differ)))}
    for pair in combinations(range(len(differ)), 2):
        if differ[pair]:
            kept = {group for group in groups if not group.issuperset(pair)}
            halves = {group - {level} for group in groups - kept for level in pair}
            groups = kept | {half for half in halves if not any(half < other for other in kept | halves)}
    names = [letter + "'" * turn for turn in range(len(groups)) for letter in ascii_letters]
    named = list(zip(names, sorted(groups, key=sorted), strict=False))
    return ["".join(name for name, group in named if level in group) for level in range(len(differ))]
