"""Methods set against each other: within a data set by their folds, and across data sets by their means."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.tasks.planning.lineup import FACTORS, OVER_ALL, SAMPLING, Lineup
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.differences import (
    MIN_DATASETS,
    Duel,
    Friedman,
    duel,
    friedman,
    paired_differences,
    ranks_of,
    with_verdicts,
)
from threshgrid.tasks.tables.results import FOLD, KEYS, QUESTION, with_interval
from threshgrid.tasks.tables.statistics import ALPHA
from threshgrid.tasks.tables.yardstick import Yardstick, area_values, fold_values

RANK_COLUMNS = [*KEYS[1:], "measure", "datasets", "mean_rank"]
METHOD_COLUMNS = [
    "method",
    "datasets",
    "score",
    "mean_rank",
    *(f"friedman_{key}" for key in Friedman._fields),
]
PAIR_COLUMNS = [
    *("dataset", "method", "other", "folds", "datasets", "wins", "ties", "losses"),
    *(*with_interval("difference"), "p_value", "p_holm", "verdict"),
]


@dataclass(eq=False)
class Comparison:
    """A lineup's scores, ranks and tests."""

    manifest: Manifest
    lineup: Lineup
    results: pd.DataFrame

    @cached_property
    def yardstick(self) -> Yardstick:
        """The chosen measure, or else the first technique's. Techniques share a cost only if told to."""
        study, measure = self.manifest.study, self.lineup.settings.measure
        first, *others = self.lineup.levels("technique")
        own = Yardstick.of(study, first)
        if measure == own.measure or (not measure and (own.of_counts or not others)):
            return own
        return Yardstick.named(measure or study.rank_by)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each method's (column's) mean on each data set (row), or NaN where it did not run."""
        means = self._folds.groupby(["dataset", "method"], observed=True)["value"].mean().unstack()
        return means.reindex(index=list(self.manifest.data), columns=self.lineup.methods).astype(float)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """The ranks of those scores, for the methods and data sets that can be ranked."""
        return ranks_of(self.yardstick.sign * self.scores)

    @cached_property
    def friedman(self) -> Friedman | None:
        """The test that all rank alike. Two methods need none, and few data sets allow none."""
        datasets, methods = self.ranks.shape
        return friedman(self.ranks) if datasets >= MIN_DATASETS and methods > 2 else None

    @cached_property
    def methods(self) -> pd.DataFrame:
        """The methods that ran, best first, with their mean score and rank on the ranked data sets."""
        ranked = self.scores.loc[self.ranks.index, self.ranks.columns]
        is_mixed = self.yardstick.measure == "cost" and len(ranked) > 1  # each has its own currency
        table = pd.DataFrame({"datasets": self.scores.count()}).query("datasets > 0")
        table = table.assign(score=np.nan if is_mixed else ranked.mean(), mean_rank=self.ranks.mean())
        table = table.sort_values("mean_rank", kind="stable").rename_axis("method").reset_index()
        tested = self.friedman._asdict() if self.friedman else {}
        return table.assign(**{f"friedman_{key}": tested[key] for key in tested}).reindex(
            columns=METHOD_COLUMNS
        )

    @cached_property
    def control(self) -> str | None:
        """The method that was singled out before the results were seen, if it ran often enough to test."""
        name = self.lineup.control and self.lineup.method(self.lineup.control)
        needed = min(MIN_DATASETS, max(len(self.ranks), 1))
        return name if name and self.scores[name].count() >= needed else None

    @property
    def reference(self) -> str:
        """The method that the others are shown against: the control, or else the best."""
        return self.control or str(next(iter(self.methods["method"]), ""))

    @cached_property
    def within(self) -> pd.DataFrame:
        """Each method minus the reference, fold by fold, on each data set."""
        rows = self._folds.assign(**self.yardstick.columns)
        others, reference = rows[rows["method"] != self.reference], rows[rows["method"] == self.reference]
        table = paired_differences(self.manifest, others, reference, ["dataset", "method"], ["dataset"])
        table = table.assign(other=self.reference)
        return with_verdicts(table, table["dataset"]).reindex(columns=PAIR_COLUMNS)

    @cached_property
    def across(self) -> pd.DataFrame:
        """Every pair of methods over the data sets, those with the reference first.

        The pairs with a control were planned, so Holm's correction takes them as a family of their own.
        """
        names = sorted(self.methods["method"], key=lambda name: name != self.reference)
        pairs = list(combinations(names, 2)) * (len(self.manifest.data) > 1)
        scores, stick = {name: self.scores[name].to_numpy() for name in names}, self.yardstick
        duels = [duel(scores[method], scores[other], stick.measure, stick.sign) for other, method in pairs]
        table = pd.DataFrame(pairs, columns=["other", "method"]).join(
            pd.DataFrame(duels, columns=Duel._fields)
        )
        table = table.assign(dataset=OVER_ALL)
        if self.friedman and self.friedman.p_value >= ALPHA:
            # It overrules a pair's test only if it saw all that the pair's test saw.
            is_ranked = table[["method", "other"]].isin(list(self.ranks.columns)).all(axis="columns")
            table.loc[is_ranked & (table["datasets"] == len(self.ranks)), "lead"] = 0
        return with_verdicts(table, table["other"] == self.control).reindex(columns=PAIR_COLUMNS)

    @property
    def pairs(self) -> pd.DataFrame:
        """The rows of `across`, and then those of `within`."""
        parts = [part for part in (self.across, self.within) if len(part)] or [self.within]
        counts = dict.fromkeys(["folds", "datasets", "wins", "ties", "losses"], "Int64")
        return pd.concat([part.astype(counts) for part in parts], ignore_index=True)

    def cliques(self) -> list[tuple[int, int]]:
        """The first and last place in `methods` of each longest run of which no two are told apart."""
        places = {name: place for place, name in enumerate(self.methods.dropna(subset="mean_rank")["method"])}
        told = self.across.loc[self.across["verdict"].isin(["better", "worse"]), ["method", "other"]]
        apart = [sorted(map(places.__getitem__, pair)) for pair in told.to_numpy() if {*pair} <= {*places}]
        starts: dict[int, int] = {}  # by the run's last place
        for first in places.values():
            last = min((high for low, high in apart if low >= first), default=len(places)) - 1
            starts.setdefault(last, first)
        return [(first, last) for last, first in starts.items() if first < last]

    @property
    def is_uneven(self) -> bool:
        """Whether some score is a mean of fewer entries than the lineup gives its method."""
        planned = self._entries["method"].value_counts()
        return bool((self._folds["entries"] < self._folds["method"].map(planned)).any())

    @cached_property
    def _entries(self) -> pd.DataFrame:
        entries = self.lineup.entries
        return pd.DataFrame(entries).assign(method=list(map(self.lineup.method, entries)))

    @cached_property
    def _folds(self) -> pd.DataFrame:
        """Each method's `value` in each fold, on the data sets where it has all the entries that it owes."""
        rows = complete(self.manifest, self._values(), ["dataset", *FACTORS]).merge(self._entries)
        groups = rows.groupby(["dataset", "method", *FOLD], observed=True)
        means = groups[["value", "row_error"]].mean().assign(entries=groups.size()).reset_index()
        owed = self._owed(rows).groupby(["dataset", "method"], observed=True).size()
        return means.merge(owed.rename("entries").reset_index())

    def _owed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The entries on each data set, without those of a level that no method ran there.

        No sampling has a sampler and a ratio of its own. So if just one of the two is averaged over, it is
        judged apart: else a classifier that cannot sample would count for no sampling alone.
        """
        averaged = [factor for factor in FACTORS if factor not in self.lineup.by]
        apart = [] if {*SAMPLING} <= {*averaged} else [factor for factor in averaged if factor in SAMPLING]
        owed = rows[["dataset"]].drop_duplicates().merge(self._entries, how="cross")
        for factors in (apart, [factor for factor in averaged if factor not in apart]):
            owed = owed.merge(rows[["dataset", *factors]].drop_duplicates())
        return owed

    def _values(self) -> pd.DataFrame:
        results, stick, techniques = self.results, self.yardstick, self.lineup.levels("technique")
        sources = {
            name: "holdout" if threshold.parse(name).needs_holdout else self.lineup.tune_on
            for name in techniques
        }
        results = results[pd.MultiIndex.from_frame(results[QUESTION[::-1]]).isin(list(sources.items()))]
        if stick.measure in AREAS:
            values = area_values(results, stick.measure)
        else:
            # What an arm gains by breaking a constraint does not count towards its own objective.
            own = [name for name in techniques if Yardstick.of(self.manifest.study, name) == stick]
            credits = results["credit"].where(results["technique"].isin(own))
            values = fold_values(self.manifest, results.assign(credit=credits), stick)
            values["value"] = values["credit"]
        return values.astype(dict.fromkeys(FACTORS, str))


def complete(manifest: Manifest, values: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The rows of those groups that have a `value` in every fold, so that all means cover the same folds."""
    planned = {name: one.splits.folds * manifest.study.iterations for name, one in manifest.designs.items()}
    counts = values.groupby(keys, observed=True)["value"].transform("count")
    return values[counts == values["dataset"].astype(str).map(planned)]


def rank_table(manifest: Manifest, values: pd.DataFrame) -> pd.DataFrame:
    """Each arm's mean rank over the data sets, within each question. One data set gives no rows."""
    rows = []
    values = complete(manifest, values, KEYS) if len(manifest.data) > 1 else values[:0]
    for (tune_on, technique), part in values.groupby(QUESTION, observed=True):
        measure, sign = part[["measure", "sign"]].iloc[0]
        scores = part.pivot_table("credit", "dataset", KEYS[1:4], observed=True)
        ranks = ranks_of(sign * scores)
        for arm, mean in ranks.mean().dropna().sort_values(kind="stable").items():
            rows.append((*arm, tune_on, technique, measure, len(ranks), mean))  # type: ignore[misc]
    return pd.DataFrame(rows, columns=RANK_COLUMNS)


def stacked(comparisons: list[Comparison], table: str, columns: list[str]) -> pd.DataFrame:
    """One table of every comparison, each under its name and measure."""
    parts = [
        part.assign(comparison=one.lineup.name, measure=one.yardstick.measure)
        for one in comparisons
        if len(part := getattr(one, table))
    ]
    whole = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return whole.reindex(columns=["comparison", "measure", *columns])
