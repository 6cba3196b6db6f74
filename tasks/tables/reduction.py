"""All of a run's tables, each computed when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.planning.lineup import lineups
from threshgrid.tasks.store.files import damaged
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.spreadsheet import as_text
from threshgrid.tasks.study.model import CompareSettings
from threshgrid.tasks.tables.anova import Anova, analyse_variance
from threshgrid.tasks.tables.comparison import METHOD_COLUMNS, PAIR_COLUMNS, Comparison, rank_table, stacked
from threshgrid.tasks.tables.differences import difference_table, tuning_table
from threshgrid.tasks.tables.means import (
    blend_table,
    chosen_columns,
    coarse_arms,
    constraint_table,
    ranking_means,
    threshold_means,
    time_means,
    with_blends,
)
from threshgrid.tasks.tables.results import (
    ARM,
    CONTEST,
    gather_results,
    gather_units,
    in_study_order,
    rows_where,
)
from threshgrid.tasks.tables.standings import on_shared_folds, race_table, rank_arms, standings_table
from threshgrid.tasks.tables.subgroups import EVERY_ROW, subgroup_table
from threshgrid.tasks.tables.yardstick import fold_values

if TYPE_CHECKING:
    from threshgrid.tasks.tables.selection import Selection

Reduced = dict[str, Any]  # what a worker has computed of the tables, by attribute
ALWAYS_WRITTEN = ("thresholds", "ranking")  # the others get a file only if they have rows


class mean_table(cached_property[pd.DataFrame]):
    """Makes a method of `Tables` the file `tables/NAME.csv`, and `run.tables["NAME"]` in Python."""


@dataclass(eq=False)
class Tables:
    """A run's results and units, and the tables that follow from them."""

    folder: RunFolder
    manifest: Manifest
    results: pd.DataFrame
    units: pd.DataFrame
    selections: dict[object, "Selection"] = field(default_factory=dict)  # those that `select` has made

    @classmethod
    def read(cls, folder: RunFolder, reduced: Reduced | None = None) -> Self:
        """The tables of the files that the gather wrote. What is already `reduced` is not computed again."""
        for path in folder.damaged_outputs():
            raise damaged(path)
        results, units = map(pd.read_parquet, (folder.results_path, folder.units_path))
        manifest = folder.read_manifest()
        tables = cls(folder, manifest, in_study_order(results, manifest), in_study_order(units, manifest))
        vars(tables).update(reduced or {})
        return tables

    @classmethod
    def so_far(cls, folder: RunFolder) -> Self:
        """The tables of the units that have finished so far. It writes nothing."""
        folder.refuse_damaged_data()
        manifest = folder.read_manifest()
        return cls(folder, manifest, gather_results(folder, manifest), gather_units(folder, manifest))

    def write(self) -> None:
        """Writes each mean table as a CSV file in `tables`."""
        for name in MEAN_TABLES:
            table, path = getattr(self, name), self.folder.tables_path / f"{name}.csv"
            if len(table) or name in ALWAYS_WRITTEN:
                self.folder.write_output(path, as_csv(table))
            else:
                self.folder.remove_output(path)  # an earlier study's

    @cached_property
    def scores(self) -> Scorebook:
        return Scorebook(self.folder, self.manifest)

    @cached_property
    def first_round(self) -> "Tables":
        """The tables as they stood before any race was decided, on the folds that all arms have."""
        if all(arm.stage == "heat" for arm in self.manifest.entrants):
            return self
        manifest = self.manifest.with_stages(lambda _: "heat", iterations=1)
        results, units = (
            rows_where(rows, iteration=0).reset_index(drop=True) for rows in (self.results, self.units)
        )
        # The final's results may rest on inner fits, which that round did without.
        if manifest.study.inner_folds and all(map(self.scores.can_judge, manifest.data)):
            results = gather_results(self.folder, manifest)
        return Tables(self.folder, manifest, results, units)

    def contest(self, dataset: str, tune_on: str, technique: str) -> pd.DataFrame:
        """Every arm's results for one question, with their `credit` and `head_start`."""
        places = self._contests.get((dataset, tune_on, technique), [])
        return self.results.take(places).assign(**self.fold_values[["credit", "head_start"]].take(places))

    @cached_property
    def _contests(self) -> dict[Any, Any]:
        return self.results.groupby(CONTEST, observed=True).indices

    @cached_property
    def _all_units(self) -> pd.DataFrame:
        return with_blends(self.manifest, self.units)

    @cached_property
    def fold_values(self) -> pd.DataFrame:
        return fold_values(self.manifest, self.results)

    @cached_property
    def _compared(self) -> pd.DataFrame:
        failed = self._all_units.loc[self._all_units["error"].notna(), ARM]
        dropped = [arm.coordinates for arm in self.manifest.entrants if arm.stage == "dropped"]
        return on_shared_folds(self.fold_values, set(failed.itertuples(index=False, name=None)), dropped)

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The arms of each contest, best first, before they are compared with the best."""
        return rank_arms(
            self.manifest, self._compared, self.constraints, coarse_arms(self.manifest, self.results)
        )

    def compare(self, *wanted: CompareSettings) -> list[Comparison]:
        """The comparisons that those settings ask for."""
        shared = self.first_round
        found = {lineup.name: lineup for settings in wanted for lineup in lineups(self.manifest, settings)}
        return [Comparison(shared.manifest, lineup, shared.results) for lineup in found.values()]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The study's own comparisons or, across several data sets, the usual ones."""
        usual = [CompareSettings()] * (len(self.manifest.data) > 1)
        return self.compare(*self.manifest.study.compare or usual)

    @cached_property
    def subgroups_with_totals(self) -> pd.DataFrame:
        return subgroup_table(self.folder, self.manifest, self.results, self.scores)

    @cached_property
    def _variance(self) -> Anova:
        return analyse_variance(self.first_round.manifest, self.first_round.results)

    @mean_table
    def race(self) -> pd.DataFrame:
        return race_table(self)

    @mean_table
    def blend(self) -> pd.DataFrame:
        return blend_table(self.scores)

    @mean_table
    def thresholds(self) -> pd.DataFrame:
        return threshold_means(self.manifest, self.results, self._all_units)

    @mean_table
    def ranking(self) -> pd.DataFrame:
        return ranking_means(self.manifest, self.results, self._all_units)

    @mean_table
    def standings(self) -> pd.DataFrame:
        return standings_table(self.manifest, self._compared, self.ranked)

    @mean_table
    def constraints(self) -> pd.DataFrame:
        return constraint_table(self.manifest, self.results)

    @mean_table
    def differences(self) -> pd.DataFrame:
        shared = self.first_round
        return difference_table(shared.manifest, shared.results, shared.fold_values)

    @mean_table
    def tuning(self) -> pd.DataFrame:
        return tuning_table(self.first_round.manifest, self.first_round.results)

    @mean_table
    def ranks(self) -> pd.DataFrame:
        return rank_table(self.first_round.manifest, self.first_round.fold_values)

    @mean_table
    def methods(self) -> pd.DataFrame:
        return stacked(self.comparisons, "methods", METHOD_COLUMNS)

    @mean_table
    def pairs(self) -> pd.DataFrame:
        return stacked(self.comparisons, "pairs", PAIR_COLUMNS)

    @mean_table
    def anova(self) -> pd.DataFrame:
        return self._variance.terms

    @mean_table
    def tukey(self) -> pd.DataFrame:
        return self._variance.levels

    @mean_table
    def subgroups(self) -> pd.DataFrame:
        rows = self.subgroups_with_totals
        return rows[rows["column"] != EVERY_ROW].reset_index(drop=True)  # so that a column's rows add up

    @mean_table
    def chosen_columns(self) -> pd.DataFrame:
        return chosen_columns(self.results)

    @mean_table
    def times(self) -> pd.DataFrame:
        return time_means(self._all_units)


MEAN_TABLES = tuple(name for name, member in vars(Tables).items() if isinstance(member, mean_table))


def as_csv(table: pd.DataFrame) -> str:
    return as_text(table).to_csv(index=False, lineterminator="\n")
