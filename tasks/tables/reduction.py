"""All of a run's tables, each computed when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from threshgrid.tasks.planning.lineup import lineups
from threshgrid.tasks.planning.migration import read_upgraded
from threshgrid.tasks.store.damage import damaged
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.manifest import Manifest
from threshgrid.tasks.store.spreadsheet import as_text
from threshgrid.tasks.study.comparison import CompareSettings
from threshgrid.tasks.tables.columns import ARM, CONTEST, RESULT_COLUMNS
from threshgrid.tasks.tables.comparison import METHOD_COLUMNS, PAIR_COLUMNS, Comparison, rank_table, stacked
from threshgrid.tasks.tables.constraints import coarse_arms, constraint_table
from threshgrid.tasks.tables.differences import difference_table, tuning_table
from threshgrid.tasks.tables.gather import (
    gather_credits,
    gather_heats,
    gather_results,
    gather_units,
    in_study_order,
)
from threshgrid.tasks.tables.means import chosen_columns, ranking_means, threshold_means, time_means
from threshgrid.tasks.tables.race import RACE_COLUMNS, Heats
from threshgrid.tasks.tables.standings import on_shared_folds, rank_arms, standings_table
from threshgrid.tasks.tables.stored import StoredScores
from threshgrid.tasks.tables.subgroups import subgroup_table
from threshgrid.tasks.tables.yardstick import fold_values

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

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """The tables of the files that the gather wrote."""
        for path in folder.damaged_outputs():
            raise damaged(path)
        results, units = map(pd.read_parquet, (folder.results_path, folder.units_path))
        manifest, results = read_upgraded(folder), results.reindex(columns=RESULT_COLUMNS)  # older lack some
        return cls(folder, manifest, in_study_order(results, manifest), in_study_order(units, manifest))

    @classmethod
    def so_far(cls, folder: RunFolder) -> Self:
        """The tables of the units that have finished so far. It writes nothing."""
        folder.refuse_damaged_data()
        manifest = read_upgraded(folder)
        return cls(folder, manifest, gather_results(folder, manifest), gather_units(folder, manifest))

    def write(self) -> None:
        """Writes each mean table as a CSV file in `tables`."""
        for name in MEAN_TABLES:
            table, path = getattr(self, name), self.folder.tables_path / f"{name}.csv"
            if len(table) or name in ALWAYS_WRITTEN:
                self.folder.write_text(path, as_csv(table))
            else:
                path.unlink(missing_ok=True)  # an earlier study's

    @cached_property
    def stored(self) -> StoredScores:
        return StoredScores(self.folder, self.manifest)

    def contest(self, dataset: str, tune_on: str, technique: str) -> pd.DataFrame:
        """Every arm's results for one question, with their `credit`."""
        places = self._contests[dataset, tune_on, technique]
        return self.results.take(places).assign(credit=self.fold_values["credit"].take(places))

    @cached_property
    def _contests(self) -> dict[Any, Any]:
        return self.results.groupby(CONTEST, observed=True).indices

    @cached_property
    def credits(self) -> pd.Series:
        return gather_credits(self.folder, self.manifest, self.results)

    @cached_property
    def fold_values(self) -> pd.DataFrame:
        return fold_values(self.manifest, self.results, self.credits)

    @cached_property
    def _compared(self) -> pd.DataFrame:
        failed = self.units.loc[self.units["error"].notna(), ARM]
        return on_shared_folds(self.fold_values, set(failed.itertuples(index=False, name=None)))

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The arms of each contest, best first, before they are compared with the best."""
        return rank_arms(
            self.manifest, self._compared, self.constraints, coarse_arms(self.manifest, self.results)
        )

    def compare(self, *wanted: CompareSettings) -> list[Comparison]:
        """The comparisons that those settings ask for."""
        found = {lineup.name: lineup for settings in wanted for lineup in lineups(self.manifest, settings)}
        return [Comparison(self.manifest, lineup, self.results, self.credits) for lineup in found.values()]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The study's own comparisons or, across several data sets, the usual ones."""
        usual = [CompareSettings()] * (len(self.manifest.data) > 1)
        return self.compare(*self.manifest.study.compare or usual)

    @cached_property
    def heats(self) -> Heats:
        return Heats(self.manifest, gather_heats(self.folder, self.manifest))

    @mean_table
    def race(self) -> pd.DataFrame:
        return self.heats.table() if self.manifest.entrants else pd.DataFrame(columns=RACE_COLUMNS)

    @mean_table
    def thresholds(self) -> pd.DataFrame:
        return threshold_means(self.manifest, self.results, self.units)

    @mean_table
    def ranking(self) -> pd.DataFrame:
        return ranking_means(self.manifest, self.results, self.units)

    @mean_table
    def standings(self) -> pd.DataFrame:
        return standings_table(self.manifest, self._compared, self.ranked)

    @mean_table
    def constraints(self) -> pd.DataFrame:
        return constraint_table(self.manifest, self.results)

    @mean_table
    def differences(self) -> pd.DataFrame:
        return difference_table(self.manifest, self.results, self.fold_values)

    @mean_table
    def tuning(self) -> pd.DataFrame:
        # A race's final lacks the arms that lost, so its heat answers instead.
        return tuning_table(self.manifest, self.heats.results if self.manifest.entrants else self.results)

    @mean_table
    def ranks(self) -> pd.DataFrame:
        return rank_table(self.manifest, self.fold_values)

    @mean_table
    def methods(self) -> pd.DataFrame:
        return stacked(self.comparisons, "methods", METHOD_COLUMNS)

    @mean_table
    def pairs(self) -> pd.DataFrame:
        return stacked(self.comparisons, "pairs", PAIR_COLUMNS)

    @mean_table
    def subgroups(self) -> pd.DataFrame:
        return subgroup_table(self.folder, self.manifest, self.results, self.stored)

    @mean_table
    def chosen_columns(self) -> pd.DataFrame:
        return chosen_columns(self.results)

    @mean_table
    def times(self) -> pd.DataFrame:
        return time_means(self.units)


MEAN_TABLES = tuple(name for name, member in vars(Tables).items() if isinstance(member, mean_table))


def as_csv(table: pd.DataFrame) -> str:
    return as_text(table).to_csv(index=False, lineterminator="\n")
