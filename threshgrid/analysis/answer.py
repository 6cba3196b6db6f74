"""The answer to one question: the model to use, what to expect of it, and what to do next.

The terminal, the page, a notebook and a saved model's card all show this one value.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.catch import ROWS, Catch, Flagged, money_text, saves, saving
from threshgrid.analysis.progress import missing_results
from threshgrid.analysis.remarks import doubts, remarks
from threshgrid.analysis.wording import (
    TUNING_ROWS,
    arm_phrase,
    blend_in_words,
    capitalized,
    constraint_in_words,
    count,
    daily_rule,
    explained,
    goal_in_words,
    measure_title,
    model_in_words,
    no_threshold_remedy,
    number,
    percent,
    with_ends,
)
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.judge.scorebook import TestedFold
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.store.manifest import Arm, DataRecord, Manifest
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST
from threshgrid.tasks.tables.promise import Expectation, Promise, promised_money
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import ARM, CONTEST, KEYS, is_weighted, rows_where
from threshgrid.tasks.tables.selection import Rival, Selection, rival_of, select
from threshgrid.tasks.tables.statistics import ArmVerdict, verdicts_in_words
from threshgrid.tasks.tables.subgroups import subgroup_table
from threshgrid.tasks.tables.yardstick import Yardstick
from threshgrid.tasks.words import amount, listed
from threshgrid.threshold.daily import TopPerDay
from threshgrid.threshold.objectives import Money
from threshgrid.threshold.techniques import Zou

UNCONSTRAINED = "f_measure"

OutcomeKind = Literal[
    "use", "unfinished", "misses constraint", "behind today's rule", "event stopped",
    "likely leak", "no better than chance", "saves nothing",
    "no threshold", "no results",
]  # fmt: skip

MIN_MISSES = 3  # folds; fewer can all break a constraint by chance
MAX_COLUMNS = 3  # that the answer names as relied on
PROVISO = (
    "The figures hold only if new rows are like these, and every column is known at the time of the decision."
)


class Step(NamedTuple):
    """What to do, and the command on the run folder that does it, if there is one."""

    purpose: str
    verb: str = ""
    options: tuple[str, ...] = ()

    @property
    def ending(self) -> str:
        """What follows the folder on the command line, quoted for a shell."""
        return "".join(f" {shlex.quote(option)}" for option in self.options)

    def command(self, folder: Path) -> str:
        return f"threshgrid {self.verb} {shlex.quote(str(folder))}{self.ending}"


class Outcome(NamedTuple):
    """The kind of answer that a question gets, the sentences that give it, and the step that follows."""

    kind: OutcomeKind
    headline: str
    step: Step

    @property
    def has_model(self) -> bool:
        """Whether a model, its threshold and its promise may be shown."""
        return self.kind in ("use", "unfinished", "misses constraint", "behind today's rule", "event stopped")

    @property
    def voids_ranking(self) -> bool:
        """Whether the models have results, but their order means nothing."""
        return self.kind in ("likely leak", "no better than chance", "saves nothing")


GO_ON = Step("Go on with the run. It keeps what is finished, and tries again what failed.", "run")


def repeating(folder: Path) -> Step:
    """The command that runs a folder's study again from the start."""
    purpose = (
        "This runs the same study in a new folder. It reads the data file as it is now, or uses this "
        "folder's copy if there is no file."
    )
    return Step(purpose, "run", ("--out", f"./{folder.absolute().name}-again"))


class Result(NamedTuple):
    """One thing to expect on new rows."""

    title: str
    estimate: Expectation
    write: Callable[[float], str]
    meaning: str


class RankedArm(NamedTuple):
    """An arm in one contest. The fields after `arm` are columns of the standings, thresholds and times."""

    arm: Arm
    verdict: ArmVerdict
    standing: str  # that verdict, as it is shown beside the interval of its difference
    mean: float  # of the yardstick, over the test folds: the standings' `score`
    credit: float  # that mean, less what breaking a constraint gained
    short: bool  # of a constraint
    difference: float  # in credit, from the best arm
    difference_low: float
    difference_high: float
    margin: float
    folds: int  # with a threshold
    failed: int
    infeasible: int
    degenerate: int
    threshold: float
    tpr: float
    fit_seconds: float

    @property
    def lead(self) -> Expectation:
        """Its difference from the best arm, with the 95% interval."""
        return Expectation(self.difference, self.difference_low, self.difference_high)


@dataclass(frozen=True, eq=False)
class Answer:
    """One question on one data set: the ranked arms, the figures of the best, and all that is said of it."""

    tables: Tables
    dataset: str
    tune_on: str
    technique: str
    named: Arm | None = None  # an arm that counts as the best, of itself and all that rank below it

    @property
    def manifest(self) -> Manifest:
        return self.tables.manifest

    @cached_property
    def ranked(self) -> list[RankedArm]:
        """The arms that have results, best first."""
        arms = _contests(self.tables).get((self.dataset, self.tune_on, self.technique), [])
        return arms[[row.arm for row in arms].index(self.named) :] if self.named else arms

    @property
    def best(self) -> RankedArm:
        return self.ranked[0]

    @property
    def arm(self) -> Arm:
        return self.named or self.best.arm

    @property
    def unnamed(self) -> "Answer":
        """The answer to the same question where no arm is named."""
        return replace(self, named=None) if self.named else self

    @property
    def has_winner(self) -> bool:
        """Whether any arm found a threshold. What describes the best arm needs one."""
        return bool(self.ranked and self.best.folds)

    @property
    def question(self) -> dict[str, str]:
        return {"dataset": self.dataset, "tune_on": self.tune_on, "technique": self.technique}

    @property
    def coordinates(self) -> dict[str, str]:
        return self.arm.coordinates._asdict()

    @cached_property
    def selection(self) -> Selection:
        among = [self.named] if self.named else None
        selection = select(self.tables, self.dataset, self.tune_on, self.technique, among)
        assert selection, "only an answer with a winner has a promise"
        return selection

    @property
    def promise(self) -> Promise:
        return self.selection.promise

    @property
    def threshold(self) -> float | None:
        """The threshold that `fit` saves, or None if only `fit` can find it."""
        return self.selection.threshold

    @property
    def nearest_threshold(self) -> float:
        """That threshold or, where it is not known yet, the mean of the folds'."""
        return float(f"{self.best.threshold:.3g}") if self.threshold is None else self.threshold

    @property
    def stated_threshold(self) -> str:
        if threshold.parse(self.technique).keys:
            return "none"
        return "about " * (self.threshold is None) + repr(self.nearest_threshold).removesuffix(".0")

    @property
    def model(self) -> str:
        """The best arm in words that need no glossary."""
        if self.arm.is_blend:
            return blend_in_words(arm for arm, _ in self.members)
        return model_in_words(self.arm, self.chosen_column if self.arm.is_baseline else "")

    @property
    def rule(self) -> str:
        """A sentence on which rows to flag."""
        if isinstance(technique := threshold.parse(self.technique), TopPerDay):
            return daily_rule(technique)
        subject = "expected gain" if technique.ranks_by_gain else "score"
        if self.threshold is None:
            return (
                f"Flag a row when its {subject} reaches the threshold that `fit` finds. In the tests, that "
                f"was {self.stated_threshold}."
            )
        moved = ", once that is moved to its batch's range of scores" * isinstance(technique, Zou)
        return f"Flag a row when its {subject} is at least {self.stated_threshold}{moved}."

    @property
    def members(self) -> list[tuple[Arm, float]]:
        """The arms that have a weight in the data set's blend, each with that weight."""
        weights = rows_where(self.tables.blend, dataset=self.dataset).query("weight > 0")
        return [(self.manifest.arm_at(names), weight) for *names, weight in weights.itertuples(index=False)]

    @property
    def chosen_column(self) -> str:
        """The column that the best one-column arm used, with "mostly" if the folds disagree."""
        assert self.baseline
        chosen = rows_where(self.tables.chosen_columns, **self.baseline.arm.coordinates._asdict())
        return f"{'mostly ' * (len(chosen) > 1)}{chosen['chosen_column'].iloc[0]}"

    @cached_property
    def money(self) -> Money | None:
        """What the promise comes to in 10,000 rows, if the technique is a cost."""
        return promised_money(self.selection.folds, self.promise)

    @cached_property
    def rival(self) -> Rival | None:
        """The comparison with today's rule, if the study names a `baseline`."""
        return rival_of(self.tables, self.selection)

    @property
    def expected(self) -> Expectation:
        """What the best arm promises by the technique's yardstick."""
        return self.promise.yardstick

    @property
    def yardstick(self) -> Yardstick:
        return Yardstick.of(self.manifest.study, self.technique)

    @property
    def measure(self) -> str:
        """The yardstick's title."""
        return measure_title(self.yardstick.measure)

    @property
    def catch(self) -> Catch:
        rates = self.promise.measures
        return Catch.of(self.promise.prevalence, rates["tpr"], rates["fpr"], self.technique)

    @property
    def record(self) -> DataRecord:
        return self.manifest.data[self.dataset]

    @property
    def splits(self) -> Splits:
        return self.manifest.designs[self.dataset].splits

    @property
    def is_by_time(self) -> bool:
        return self.splits.kind == "time"

    @property
    def interval_title(self) -> str:
        """What the promise's intervals are, as a heading."""
        return "95% interval" + " (next period)" * self.is_by_time

    @property
    def is_weighted(self) -> bool:
        return is_weighted(self.manifest, self.dataset)

    @cached_property
    def is_provisional(self) -> bool:
        """Whether some of the data set's folds have yet to run."""
        is_racing = self.manifest.is_racing and any(
            arm.stage == "heat" and arm.dataset == self.dataset for arm in self.manifest.entrants
        )
        return is_racing or bool(rows_where(self.tables.thresholds, dataset=self.dataset)["pending"].any())

    @property
    def misses_constraint(self) -> bool:
        """Whether the best arm is short of its constraint, seldom has a threshold, or never keeps it."""
        met = self.selection.folds["constraints_met"].dropna()
        never = len(self.selection.folds) >= MIN_MISSES and len(met) > 0 and not met.any()
        return bool(self.best.short or 2 * self.best.infeasible > len(self.selection.folds) or never)

    def allows(self, flagged: Flagged) -> bool:
        """Whether flagging nothing, or everything, keeps the technique's constraints."""
        sizes, none = np.array([[self.promise.prevalence], [1 - self.promise.prevalence]]), np.zeros((2, 1))
        counts = threshold.Counts(*((*sizes, *none) if flagged == "everything" else (*none, *sizes)))
        return all(rule.holds(counts).all() for rule in threshold.parse(self.technique).constraints)

    @cached_property
    def _savings(self) -> dict[Flagged, Expectation]:
        if not self.money:
            return {}
        allowed = filter(self.allows, get_args(Flagged))
        return {way: saved for way in allowed if (saved := saving(self.money, self.expected, way))}

    @property
    def without_model(self) -> Flagged:
        """What is cheaper to flag with no model, of what the constraints allow."""
        return min(self._savings, key=lambda way: self._savings[way].value, default="nothing")

    @property
    def saving(self) -> Expectation | None:
        """What the best arm saves in 10,000 rows against that. None without a cost, or if none is allowed."""
        return self._savings.get(self.without_model)

    @cached_property
    def baseline(self) -> RankedArm | None:
        """The best of the one-column arms, if one has a threshold."""
        return next((row for row in self.ranked if row.arm.is_baseline and row.folds), None)

    @property
    def tally(self) -> Counter[str]:
        """How many of the other arms have each standing."""
        return Counter(row.standing for row in self.ranked[1:])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The best arm's rows of the subgroup table, which take far less reading than all of it."""
        rows = self.selection.folds if self.has_winner else self.tables.results[:0]
        return subgroup_table(self.tables.folder, self.manifest, rows, self.tables.scores)

    def tested_folds(self, most_rows: int = 0) -> list[TestedFold]:
        """The arm's scores in the first iteration: the first fold, and as many more as fit in `most_rows`."""
        if not self.has_winner:
            return []
        results = rows_where(self.selection.folds, iteration=0)
        folds = max(len(results) * most_rows // self.record.rows, 1)
        return list(self.tables.scores.behind(results.head(folds)))

    @cached_property
    def column_shares(self) -> pd.Series:
        """Each column's share of what the arm's highest scores rest on, the greatest first."""
        first = self.tested_folds()  # no other fold measures it
        falls = pd.Series(first[0].scores.reliance if first else None, dtype=np.float64).clip(lower=0)
        return (falls / falls.sum()).dropna().sort_values(ascending=False, kind="stable")

    # What is said of it. What its outcome rules out is empty.

    @cached_property
    def outcome(self) -> Outcome:
        """The gravest objection to using the best model or, if there is none, the advice to use it."""
        return _outcome(self.unnamed)

    @property
    def outcome_of_results(self) -> Outcome:
        """That outcome, were no leak open and the event still going on."""
        return _by_results(self.unnamed)

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures, as it changes what to do."""
        leaks, findings = self.manifest.open_leaks(self.dataset), self.record.findings
        cautions = leak_remedy(leaks) if leaks else "", findings.outdated_split(), findings.unused_labels
        return list(filter(None, cautions))

    @property
    def data(self) -> str:
        """A sentence that names the data set, and says what a positive is."""
        record = self.record
        return (
            f"{self.dataset} has {amount(record.rows, 'row')}. The {record.positives:,} where "
            f"{record.columns.label} is {record.columns.positive!r} are the positives: the rows to find."
        )

    @property
    def terms(self) -> str:
        """Sentences on what the threshold applies to, and what it was chosen for."""
        technique = threshold.parse(self.technique)
        if not self.outcome.has_model:
            wanted = listed([constraint_in_words(rule, explain=True) for rule in technique.constraints])
            return f"The goal `{self.technique}` asks for {wanted}." * bool(wanted)
        subject = (
            "A row's expected gain is what a miss would cost, less what a false alarm would, each times "
            "its probability."
            if technique.ranks_by_gain
            else "A score is the model's rating of how likely a row is to be a positive."
        )
        return f"{subject} {goal_in_words(self.technique, self.yardstick)}"

    @property
    def results(self) -> list[Result]:
        """The caught positives, the false alarms, and the measure or saving that the model was chosen for."""
        if not self.outcome.has_model:
            return []
        catch = self.catch
        better = f"What it was chosen for. {'Lower' if self.yardstick.minimizes else 'Higher'} is better."
        goal = Result(capitalized(self.measure), self.expected, number, better)
        if saved := self.saving:
            against = f"Saves, against flagging {self.without_model}"
            goal = Result(against, saved, number, "In the unit of your costs.")
        caught = f"Positives that it flags. That is a recall of {catch.recall}."
        false_alarms = f"{catch.counted} that it flags, but that are not positives."
        return [
            Result("Caught", catch.caught, count, caught),
            Result("False alarms", catch.false_alarms, count, false_alarms),
            goal,
        ]

    @property
    def evidence(self) -> list[str]:
        """Sentences on what else the choice rests on: today's rule, or the figure that rules a model out."""
        if self.outcome.kind == "no better than chance" and self.promise.has_signal:
            folds = self.selection.folds.dropna(subset="threshold")
            first, *_, last = folds.groupby("fold")["auc"].mean()
            return [
                f"The best model's {explained('auc')} was {number(first)} in the first period, and "
                f"{number(last)} in the last. Guessing gives 0.5."
            ]
        if self.outcome.kind == "no better than chance":
            return [
                f"The {explained('auc')} is {number(self.promise.auc)}. Guessing gives 0.5, and the tests "
                "do not show that a model does better."
            ]
        if self.outcome.kind == "saves nothing" and self.saving:
            return [f"Against that, the best model {saves(self.saving)} in {ROWS:,} rows."]
        return [self._against(self.rival)] if self.outcome.has_model and self.rival else []

    @property
    def costs(self) -> str:
        """Sentences on what the best model's errors cost and what it saves, if the technique is a cost."""
        return money_text(self.money, self.expected) if self.money else ""

    @cached_property
    def reliance(self) -> str:
        """A sentence on the columns that the model relies on most, if it is shown and that was measured."""
        if not self.outcome.has_model:
            return ""
        shares = self.column_shares.head(MAX_COLUMNS)
        named = [f"{name} ({percent(share)}%)" for name, share in shares.items() if share >= 0.01]
        return f"The model relies most on {listed(named)}." * bool(named)

    @property
    def testing(self) -> str:
        """Sentences on how the rows were split, and on the tests that were made."""
        manifest, folds = self.manifest, self.splits.folds
        parts = amount(folds, "period") if self.is_by_time else f"{folds} parts of the rows (folds)"
        times = f", {manifest.study.iterations:,} times over" * (manifest.study.iterations > 1)
        was_raced = any(arm.stage == "dropped" for arm in manifest.entrants if arm.dataset == self.dataset)
        each = "The plan is to test each model"
        if not self.is_provisional:
            each = "The leading models were tested" if was_raced else "Each model was tested"
        tests = f" {each} on {parts} in turn{times}." * (folds > 1)
        weighted = " Rows are weighted, so one can count as several." * self.is_weighted
        history = self.record.columns.history
        looks = f" The models also use the {listed([one.name for one in history.tracks])}." if history else ""
        return f"{self.record.findings.split.describe()}{tests}{weighted}{looks}"

    @cached_property
    def doubts(self) -> list[str]:
        """What might be wrong, the gravest first. `PROVISO` goes for every model, and is not among them."""
        found, study = missing_results(self.tables, self.dataset), self.manifest.study
        if study.datasets[self.dataset].report_by and not study.keep_scores:
            found.append("Scores were not kept, and subgroups need them: set `keep_scores = true`.")
        return [*found, *self.model_doubts, *self.record.findings.advice]

    @cached_property
    def model_doubts(self) -> list[str]:
        """Those doubts that differ from technique to technique."""
        return doubts(self) if self.outcome.has_model else []

    @cached_property
    def remarks(self) -> list[str]:
        return remarks(self) if self.outcome.has_model else []

    @property
    def choice(self) -> str:
        """The arm and its question, as a command names what it acts on."""
        chosen = self.selection
        best = f", the best of {chosen.best_of} arms" * (chosen.best_of > 1)
        finished, planned = len(chosen.folds), len(self.manifest.units(self.arm))
        partial = f" (only {finished} of its {planned} folds finished)" * (finished < planned)
        return (
            f"{arm_phrase(self.arm)} on {self.dataset}{best}, "
            f"with the threshold chosen by `{self.technique}` on {TUNING_ROWS[self.tune_on]}{partial}"
        )

    def _against(self, rival: Rival) -> str:
        """Sentences on how today's rule does, and whether the model beats it, by how much and how surely."""
        model = self.catch
        how = "as it stands" if rival.is_flag else "with a threshold tuned in the same way"
        fares = (
            f"Today's rule ({rival.column}, {how}) reaches {self.measure} {number(rival.value)}: "
            f"in {model.rows:,.0f} rows it catches {count(rival.recall * model.positives)} and raises "
            f"{count(model.rows * rival.false_alarms)} false alarms"
            f"{'' if rival.keeps_constraints else ', and it breaks the constraint'}."
        )
        value, low, high = lead = rival.lead
        by = f"by {with_ends(lead if value >= 0 else lead.negated)}"
        if low > 0:
            return f"{fares} The model beats it {by}."
        if high < 0:
            return f"{fares} It beats the model {by}."
        return f"{fares} The model is {'ahead' if value >= 0 else 'behind'} {by}, which may be chance."


@lru_cache(maxsize=1)  # the page and the terminal both ask, and an answer takes time to find
def answers(tables: Tables) -> dict[str, list[Answer]]:
    """Each data set's answers: every technique on the most trusted `tune_on`, and then on the others."""
    study = tables.manifest.study
    trusted = [tune_on for tune_on in MOST_TRUSTED_FIRST if tune_on in study.tune_on]
    questions = dict.fromkeys(
        ("holdout" if threshold.parse(technique).needs_holdout else tune_on, technique)
        for tune_on in trusted
        for technique in study.techniques
    )
    return {name: [Answer(tables, name, *asked) for asked in questions] for name in tables.manifest.data}


@lru_cache(maxsize=1)
def _contests(tables: Tables) -> dict[tuple[str, ...], list[RankedArm]]:
    """The arms that have results, best first, by data set and question."""
    table = tables.standings.merge(tables.thresholds.drop(columns="folds"), on=KEYS)
    table = table.merge(tables.times[[*ARM, "fit_seconds"]], on=ARM, how="left")
    table = table.merge(tables.ranked[[*KEYS, "sign"]], on=KEYS)
    table = table.assign(mean=table["score"], standing=verdicts_in_words(table, table["sign"])["verdict"])
    parts = (
        table[names].itertuples(index=False, name=None)
        for names in (CONTEST, ARM, list(RankedArm._fields[1:]))
    )
    contests: dict[tuple[str, ...], list[RankedArm]] = {}
    for contest, coordinates, figures in zip(*parts, strict=True):
        contests.setdefault(contest, []).append(RankedArm(tables.manifest.arm_at(coordinates), *figures))
    return contests


def offers_choice(found: Sequence[Answer]) -> bool:
    """Whether a data set's answers, the leading one first, are worth setting side by side.

    If the first is no better than chance, another that seems better is most likely luck.
    """
    is_chance = found[0].outcome.kind == "no better than chance"
    return not is_chance and any(answer.outcome.has_model for answer in found)


def _outcome(lead: Answer) -> Outcome:
    if leaks := lead.manifest.open_leaks(lead.dataset):
        return Outcome("likely leak", describe_leaks(leaks), _without(lead, [leak.column for leak in leaks]))
    outcome = _by_results(lead)
    if notice := lead.record.findings.split.stop_notice():
        step = Step("Find out why the positives stopped before you use a model.")
        past = f" In the time before, the best was {lead.model}. {lead.rule}" if outcome.has_model else ""
        outcome = Outcome("event stopped" if past else outcome.kind, notice + past, step)
    return outcome._replace(step=GO_ON) if lead.is_provisional else outcome


def _by_results(lead: Answer) -> Outcome:
    no = "So far, no" if lead.is_provisional else "No"
    if not lead.ranked:
        why = Step("See why there are no results.", "status")
        return Outcome("no results", f"{no} test has a result for `{lead.technique}`.", why)
    wanted = listed([constraint_in_words(rule) for rule in threshold.parse(lead.technique).constraints])
    if not lead.has_winner:
        headline = f"{no} model has a threshold that gives {wanted}. {no_threshold_remedy(lead.technique)}"
        return Outcome("no threshold", headline, _asking_less(lead))
    if lead.promise.has_signal and lead.promise.has_faded:
        headline = f"{no} model beats chance any longer: the results fell from period to period."
        step = Step("Find out what has changed. Then run the study on the rows since, or with more columns.")
        return Outcome("no better than chance", headline, step)
    if not lead.promise.beats_chance:
        headline = f"{no} model beats chance: the data does not show that these columns predict the label."
        step = Step("Look for columns that say more about the label, or for more rows.")
        return Outcome("no better than chance", headline, step)
    if lead.saving and lead.saving.value <= 0:
        headline = f"{no} model saves money: flagging {lead.without_model} costs no more."
        step = Step("Check the two costs. If they are right, you need no model.")
        return Outcome("saves nothing", headline, step)
    advice = f"{lead.model}. {lead.rule}"
    if lead.is_provisional:
        return Outcome("unfinished", f"Best so far: {advice}", GO_ON)
    if lead.misses_constraint:
        headline = (
            f"No model keeps {wanted} on new rows. The best is {advice}"
            if lead.best.short
            else f"The best model cannot be relied on for {wanted}. It is {advice}"
        )
        return Outcome("misses constraint", headline, _asking_less(lead))
    if lead.rival and lead.rival.keeps_constraints and lead.rival.lead.high < 0:
        headline = f"Keep today's rule ({lead.rival.column}): it beats the best model, which is {advice}"
        step = Step("Look for columns that hold what today's rule knows.")
        return Outcome("behind today's rule", headline, step)
    return Outcome("use", f"Use {advice}", _saving(lead))


def _asking_less(lead: Answer) -> Step:
    if any(one.has_winner and one.technique == UNCONSTRAINED for one in answers(lead.tables)[lead.dataset]):
        return Step(
            f"Add a --technique that asks for less. The results for `{UNCONSTRAINED}` show what is in reach."
        )
    return Step("See what the models can reach with no constraint.", "run", ("--technique", UNCONSTRAINED))


def _without(lead: Answer, leaks: list[str]) -> Step:
    """A new run without those columns. The command is given only where --drop can say it."""
    datasets = lead.manifest.study.datasets
    dropped, path = [*datasets[lead.dataset].drop, *leaks], datasets[lead.dataset].path
    purpose = f"Run the study again without what may give the label away in {lead.dataset}."
    if len(datasets) > 1 or not (path and path.exists()) or any("," in name for name in dropped):
        return Step(purpose)
    out = f"./{lead.tables.folder.path.absolute().name}-no-leak"
    return Step(purpose, "run", ("--drop", ",".join(dropped), "--out", out))


def _saving(lead: Answer) -> Step:
    """The command that saves this answer's model. It names only what `fit` would not take by itself."""
    found = answers(lead.tables)[lead.dataset]
    is_first = lead.technique == found[0].technique
    is_trusted = lead.tune_on == next(one.tune_on for one in found if one.technique == lead.technique)
    named = (
        *("--dataset", lead.dataset) * (len(lead.manifest.study.datasets) > 1),
        *("--technique", lead.technique) * (not is_first),
        *("--tune-on", lead.tune_on) * (not is_trusted),
    )
    model = "the model" if is_first else f"the model for `{lead.technique}`"
    predict = "threshgrid predict model FILE" + " --history LOG" * bool(lead.record.columns.history)
    purpose = f"Save {model}. Then `{predict}` flags new rows."
    return Step(purpose, "fit", (*named, "--out", "model"))
