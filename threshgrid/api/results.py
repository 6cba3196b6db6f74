"""A run folder, opened."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from threshgrid import outputs
from threshgrid.analysis.summary import Summary
from threshgrid.api.model import Model, as_classes
from threshgrid.api.verdict import Verdict
from threshgrid.cluster.forks import owns_process
from threshgrid.deploy.choice import ArmNames, Choice, choose
from threshgrid.deploy.export import every_arms_rows, held_out_rows
from threshgrid.deploy.fit import fit_model, refuse_leaks, refuse_unfit
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.learners import hasten_imports
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Tally, tally_all
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import CompareSettings
from threshgrid.tasks.tables.rank_tests import Friedman
from threshgrid.tasks.tables.reduction import MEAN_TABLES, Tables
from threshgrid.tasks.tables.results import ARM, QUESTION
from threshgrid.tasks.words import printable
from threshgrid.terminal.streams import errors_in_callers_terms
from threshgrid.terminal.verdict import MAX_WIDTH, summary_lines


class Comparison:
    """Methods set against each other, from `Run.compare`. Print it, or take its tables."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in summary_lines(self._summary, MAX_WIDTH))).strip()

    @property
    def headline(self) -> str:
        return self._summary.headline

    @property
    def scores(self) -> pd.DataFrame:
        """Each method's (column's) mean on each data set (row)."""
        return self._summary.comparison.scores.copy()

    @property
    def methods(self) -> pd.DataFrame:
        """The methods, best first, as in tables/methods.csv."""
        return self._summary.comparison.methods.copy()

    @property
    def pairs(self) -> pd.DataFrame:
        """The tests of pairs, as in tables/pairs.csv."""
        return self._summary.comparison.pairs

    @property
    def friedman(self) -> Friedman | None:
        """The test that all methods rank alike, if there are three of them and six data sets."""
        return self._summary.comparison.friedman


class Run:
    """A study's results, from `run` or `open_run`. An unfinished run gives what its finished units show."""

    def __init__(self, folder: RunFolder, tables: Tables | None = None) -> None:
        self.folder = folder
        self._manifest = folder.read_manifest()
        if tables:  # the driver's, with all that the report has computed from them
            self._tables = tables

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.tally.done:,} of {self.tally.total:,} units done>"

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def tally(self) -> Tally:
        """How many units are `done`, `failed` and `left`, and the `failures`."""
        return tally_all(self._manifest, self.folder.read_ledger())

    @property
    def complete(self) -> bool:
        """Whether every unit is done, and no data set was left out."""
        return self.tally.complete and not self.left_out

    @property
    def left_out(self) -> Mapping[str, str]:
        """The data sets that could not be used, each with its fault."""
        return self._manifest.left_out

    @property
    def leaks(self) -> Mapping[str, list[str]]:
        """The likely leaks that are not `known`, by data set. `fit` refuses a data set that has one."""
        found = {name: self._manifest.open_leaks(name) for name in self._manifest.data}
        return {name: [leak.column for leak in leaks] for name, leaks in found.items() if leaks}

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict(self._tables)

    @property
    def results(self) -> pd.DataFrame:
        """One row for each unit, `tune_on` and technique, as in results.parquet."""
        return self._tables.results.copy()

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """The mean tables by name, as in the folder `tables`."""
        return _TablesByName(self._tables)

    @errors_in_callers_terms()
    def scores(self, **arm: Unpack[ArmNames]) -> pd.DataFrame:
        """Held-out scores and decisions, row by row: those of all arms, each under its arm's names.

        Naming a classifier, sampler or ratio gives one arm alone. What is not named of it is the best.
        """
        if any(value for key, value in arm.items() if key not in ("dataset", *QUESTION)):
            choice = self.choose(**arm)
            return self._with_classes(
                pd.concat(held_out_rows(self.folder, choice), ignore_index=True), choice.selection.arm
            )
        parts = {
            one.coordinates: self._with_classes(rows, one) for one, rows in every_arms_rows(self._tables, arm)
        }
        if not parts:
            raise InputError(
                f"{self.path} has no results yet. `threshgrid status` shows how far it has come."
            )
        rows = pd.concat(parts, names=ARM).droplevel(-1)
        return rows.rename(columns={name: f"{name} (id)" for name in ARM}).reset_index()

    @errors_in_callers_terms()
    def compare(self, by: str | Sequence[str] = (), **settings: Any) -> Comparison:
        """Compares the methods that the factors in `by` form. Without `by`: tuning against resampling.

        `settings` are the other keys of a study's `[[compare]]` table, such as `measure` and `classifier`.
        """
        found = self._tables.compare(CompareSettings.from_table({"by": by, **settings}, "The comparison"))
        if not found:
            raise InputError('This study has one arm. To compare its techniques, give by="technique".')
        return Comparison(Summary(found[0]))

    @errors_in_callers_terms()
    def write_manuscript(
        self, *comparisons: Comparison, every_dataset: bool = False, force: bool = False
    ) -> Path:
        """Writes a paper's files as `threshgrid report` does, and returns the folder of its tables and text.

        They hold the study's own comparisons, and any from `compare`. Figures go to the run's `figures`.
        Of several data sets, each gets its own tables and figures only with `every_dataset`. A file that you
        have edited is kept, unless `force`.
        """
        folder = RunFolder(self.path, replaces_edits=force)
        asked = outputs.ManuscriptRequest([one._summary for one in comparisons], every_dataset)
        with folder.lock():
            outputs.write_report(outputs.write_tables(folder), asked)
        return outputs.manuscript_path(folder)

    @errors_in_callers_terms()
    def fit(self, *, known: str | Sequence[str] = (), anyway: bool = False, **arm: Unpack[ArmNames]) -> Model:
        """An arm refitted on all the data, with its threshold. What is not named of the arm is the best.

        `known` names the likely leaks that are known when the decision is made. Any other stops the fit.
        So does a run that is unfinished, or in which no model beats chance, unless it is wanted `anyway`.
        """
        from dask.system import CPU_COUNT  # slow to import

        if owns_process():
            hasten_imports(self._manifest.study)
        choice = self.choose(**arm)
        refuse_leaks(choice, [known] if isinstance(known, str) else known)
        if not anyway:
            refuse_unfit(self._tables, choice, self.tally)
        return Model(*fit_model(self.folder, choice, threads=CPU_COUNT))

    def choose(self, **arm: Unpack[ArmNames]) -> Choice:
        """The arm and question that `scores` and `fit` take for these names."""
        return choose(self._tables, arm)

    def _with_classes(self, rows: pd.DataFrame, arm: Arm) -> pd.DataFrame:
        schema = self._tables.manifest.data[arm.dataset].columns
        return rows.assign(**{name: as_classes(rows[name], schema) for name in ("label", "decision")})

    @cached_property
    def _tables(self) -> Tables:
        return Tables.read(self.folder) if outputs.are_current(self.folder) else Tables.so_far(self.folder)


@errors_in_callers_terms()
def open_run(path: str | Path) -> Run:
    """The run in that folder, finished or not. Opening it changes nothing."""
    return Run(RunFolder(path))


class _TablesByName(Mapping[str, pd.DataFrame]):
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in MEAN_TABLES:
            raise KeyError(f"There is no table {name!r}. {suggest(str(name), MEAN_TABLES)}")
        table: pd.DataFrame = getattr(self._tables, name)
        return table.copy()

    def __iter__(self) -> Iterator[str]:
        return iter(MEAN_TABLES)

    def __len__(self) -> int:
        return len(MEAN_TABLES)

    def __repr__(self) -> str:
        return f"<Tables: {', '.join(MEAN_TABLES)}>"
