"""A run folder, opened, and its verdict as values, as text and as HTML."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from threshgrid import outputs
from threshgrid.analysis.answer import Answer, OutcomeKind, answers
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.screen import Block, Role, screen
from threshgrid.analysis.summary import Summary
from threshgrid.analysis.wording import Sheet
from threshgrid.api.model import Model, as_classes
from threshgrid.cluster.forks import owns_process
from threshgrid.deploy.choice import ArmNames, choose
from threshgrid.deploy.export import every_arms_rows, held_out_rows
from threshgrid.deploy.fit import fit_model, refuse_leaks, refuse_unfit
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.learners import hasten_imports
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.ledger import Tally, tally_all
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import CompareSettings
from threshgrid.tasks.tables.differences import Friedman
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.reduction import MEAN_TABLES, Tables
from threshgrid.tasks.tables.results import ARM, QUESTION
from threshgrid.tasks.tables.selection import Rival
from threshgrid.tasks.words import printable
from threshgrid.terminal.streams import Line, errors_in_callers_terms, in_callers_terms
from threshgrid.terminal.verdict import MAX_WIDTH, summary_lines, verdict_lines
from threshgrid.threshold.objectives import Money

TAGS: dict[Role, str] = {"headline": "h3", "warning": "mark", "command": "pre"}


@dataclass(frozen=True)
class Recommendation:
    """The best arm for one data set and technique, and what it promises."""

    dataset: str
    technique: str
    classifier: str
    sampler: str
    ratio: str
    threshold: float  # the one that `Run.fit` saves or, where only that can find it, the mean over folds
    expected: dict[str, Expectation]  # by measure: its `value`, and the `low` and `high` of its 95% interval
    beats_chance: bool
    money: Money | None  # for a cost technique
    baseline: Rival | None  # the comparison with today's rule, if the study names one
    outcome: OutcomeKind  # "use", or what stands in the way


class Verdict:
    """Which arm to use and how sure that is. Print it, or show it in a notebook."""

    def __init__(self, tables: Tables, *, in_full: bool = False) -> None:
        self._tables, self._overview, self._in_full = tables, Overview(tables), in_full

    @property
    def details(self) -> "Verdict":
        """The same verdict, which also prints its reasons, the rivals and every technique."""
        return Verdict(self._tables, in_full=True)

    @property
    def headline(self) -> str:
        """The first sentence: the answer across the data sets, or the verdict on the only one."""
        overview = self._overview
        return overview.headline if overview.leads else overview.leading[0].outcome.headline

    @property
    def best(self) -> Recommendation | None:
        """The recommendation for the first data set and technique, or None if no arm has a threshold."""
        lead = self._overview.leading[0]
        return _recommendation(lead) if lead.has_winner else None

    @property
    def recommendations(self) -> list[Recommendation]:
        """A recommendation for each data set and technique that has a threshold."""
        count, every = len(self._tables.manifest.study.techniques), answers(self._tables).values()
        return [_recommendation(one) for found in every for one in found[:count] if one.has_winner]

    def lines(self, width: int = MAX_WIDTH) -> Iterator[Line]:
        """The text that a run ends with, wrapped to that width."""
        return verdict_lines(self._tables, width, in_full=self._in_full)

    def __repr__(self) -> str:
        return _text(self.lines())

    def _repr_html_(self) -> str:
        return "\n".join(["<div>", *map(_html, screen(self._overview, in_full=self._in_full)), "</div>"])


def _recommendation(answer: Answer) -> Recommendation:
    arm, promise = answer.arm, answer.promise
    return Recommendation(
        dataset=answer.dataset,
        technique=answer.technique,
        classifier=arm.classifier,
        sampler=arm.sampler,
        ratio=arm.ratio,
        threshold=answer.nearest_threshold,
        expected=promise.measures,
        beats_chance=promise.beats_chance,
        money=answer.money,
        baseline=answer.rival,
        outcome=answer.outcome.kind,
    )


def _text(lines: Iterator[Line]) -> str:
    return printable("\n".join(line.text for line in lines)).strip()


def _html(block: Block) -> str:
    if isinstance(sheet := block.content, Sheet):
        rows = [("th", sheet.headings), *(("td", row) for row in sheet.rows)]
        lines = (f"<tr>{''.join(_element(tag, cell) for cell in cells)}</tr>" for tag, cells in rows)
        return f"<table>{''.join(lines)}</table>"
    text = sheet if block.role == "command" else in_callers_terms(sheet)
    return f"<div>{_element(TAGS.get(block.role, 'p'), text)}</div>"


def _element(tag: str, text: str) -> str:
    # A notebook would typeset what stands between two dollar signs, unless they are in elements of their own.
    return f"<{tag}>{escape(printable(text)).replace('$', '<span>$</span>')}</{tag}>"


class Comparison:
    """Methods set against each other, from `Run.compare`. Print it, or take its tables."""

    def __init__(self, tables: Tables, summary: Summary) -> None:
        self._tables, self._summary = tables, summary

    def __repr__(self) -> str:
        return _text(summary_lines(self._tables, [self._summary], MAX_WIDTH))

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
            answer = self.choose(**arm)
            return self._with_classes(
                pd.concat(held_out_rows(self.folder, answer), ignore_index=True), answer.arm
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
        It warns if the run is unfinished, a leak is open or no model beats chance.
        """
        found = self._tables.compare(CompareSettings.from_table({"by": by, **settings}, "The comparison"))
        if not found:
            raise InputError('This study has one arm. To compare its techniques, give by="technique".')
        for caveat in Overview(self._tables).caveats:
            warnings.warn(printable(caveat), stacklevel=3)
        return Comparison(self._tables, Summary(found[0]))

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
        asked = [one._summary for one in comparisons]
        with folder.lock():
            outputs.write_report(outputs.write_tables(folder), asked, every_dataset=every_dataset)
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
        answer = self.choose(**arm)
        refuse_leaks(answer, [known] if isinstance(known, str) else known)
        if not anyway:
            refuse_unfit(answer, self.tally)
        return Model(*fit_model(answer, threads=CPU_COUNT))

    def choose(self, **arm: Unpack[ArmNames]) -> Answer:
        """The answer, with its arm and question, that `scores` and `fit` take for these names."""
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
