"""The answer: whether there is a model to use, what to expect of it, and what to do next."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from threshgrid import threshold
from threshgrid.analysis.catch import ROWS, money_text, saves
from threshgrid.analysis.figures import column_shares
from threshgrid.analysis.progress import missing_results
from threshgrid.analysis.remarks import doubts, remarks
from threshgrid.analysis.verdict import Conclusion, conclusions
from threshgrid.analysis.wording import (
    capitalized,
    constraint_in_words,
    count,
    explained,
    goal_in_words,
    no_threshold_remedy,
    number,
    percent,
    with_ends,
)
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.selection import Rival
from threshgrid.tasks.words import amount, listed

UNCONSTRAINED = "f_measure"

OutcomeKind = Literal[
    "use", "unfinished", "misses constraint", "behind today's rule", "event stopped",
    "likely leak", "no better than chance", "saves nothing",
    "no threshold", "no results",
]  # fmt: skip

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


def outcome_of(lead: Conclusion) -> Outcome:
    """The gravest objection to using the best model or, if there is none, the advice to use it."""
    if leaks := lead.tables.manifest.open_leaks(lead.dataset):
        return Outcome("likely leak", describe_leaks(leaks), _without(lead, [leak.column for leak in leaks]))
    outcome = _by_results(lead)
    if notice := lead.record.findings.split.stop_notice():
        step = Step("Find out why the positives stopped before you use a model.")
        past = f" In the time before, the best was {lead.model}. {lead.rule}" if outcome.has_model else ""
        outcome = Outcome("event stopped" if past else outcome.kind, notice + past, step)
    return outcome._replace(step=GO_ON) if lead.is_provisional else outcome


def _by_results(lead: Conclusion) -> Outcome:
    no = "So far, no" if lead.is_provisional else "No"
    if not lead.ranked:
        why = Step("See why there are no results.", "status")
        return Outcome("no results", f"{no} test has a result for `{lead.technique}`.", why)
    wanted = listed([constraint_in_words(rule) for rule in threshold.parse(lead.technique).constraints])
    if not lead.has_winner:
        headline = f"{no} model has a threshold that gives {wanted}. {no_threshold_remedy(lead.technique)}"
        return Outcome("no threshold", headline, _asking_less(lead))
    if not lead.promise.beats_chance:
        headline = f"{no} model beats chance: the data does not show that these columns predict the label."
        step = Step("Look for columns that say more about the label, or for more rows.")
        return Outcome("no better than chance", headline, step)
    if lead.saving and lead.saving.value <= 0 and lead.allows(lead.without_model):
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


def _asking_less(lead: Conclusion) -> Step:
    if any(
        one.has_winner and one.technique == UNCONSTRAINED for one in conclusions(lead.tables)[lead.dataset]
    ):
        return Step(
            f"Add a --technique that asks for less. The results for `{UNCONSTRAINED}` show what is in reach."
        )
    return Step("See what the models can reach with no constraint.", "run", ("--technique", UNCONSTRAINED))


def _without(lead: Conclusion, leaks: list[str]) -> Step:
    """A new run without those columns. The command is given only where --drop can say it."""
    datasets = lead.tables.manifest.study.datasets
    dropped, path = [*datasets[lead.dataset].drop, *leaks], datasets[lead.dataset].path
    purpose = f"Run the study again without what may give the label away in {lead.dataset}."
    if len(datasets) > 1 or not (path and path.exists()) or any("," in name for name in dropped):
        return Step(purpose)
    out = f"./{lead.tables.folder.path.absolute().name}-no-leak"
    return Step(purpose, "run", ("--drop", ",".join(dropped), "--out", out))


def _saving(lead: Conclusion) -> Step:
    """The command that saves this conclusion's model. It names only what `fit` would not take by itself."""
    found = conclusions(lead.tables)[lead.dataset]
    is_first = lead.technique == found[0].technique
    is_trusted = lead.tune_on == next(one.tune_on for one in found if one.technique == lead.technique)
    named = (
        *("--dataset", lead.dataset) * (len(lead.tables.manifest.study.datasets) > 1),
        *("--technique", lead.technique) * (not is_first),
        *("--tune-on", lead.tune_on) * (not is_trusted),
    )
    model = "the model" if is_first else f"the model for `{lead.technique}`"
    predict = "threshgrid predict model FILE" + " --history LOG" * bool(lead.record.columns.history)
    purpose = f"Save {model}. Then `{predict}` flags new rows."
    return Step(purpose, "fit", (*named, "--out", "model"))


class Result(NamedTuple):
    """One thing to expect on new rows."""

    title: str
    estimate: Expectation
    write: Callable[[float], str]
    meaning: str


@dataclass(frozen=True)
class Answer:
    """All that is said of one conclusion. What its outcome rules out is empty."""

    conclusion: Conclusion

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.conclusion)

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures, as it changes what to do."""
        lead = self.conclusion
        leaks, findings = lead.tables.manifest.open_leaks(lead.dataset), lead.record.findings
        cautions = leak_remedy(leaks) if leaks else "", findings.outdated_split(), findings.unused_labels
        return list(filter(None, cautions))

    @property
    def data(self) -> str:
        """A sentence that names the data set, and says what a positive is."""
        record = self.conclusion.record
        return (
            f"{self.conclusion.dataset} has {amount(record.rows, 'row')}. The {record.positives:,} where "
            f"{record.columns.label} is {record.columns.positive!r} are the positives: the rows to find."
        )

    @property
    def terms(self) -> str:
        """Sentences on what the threshold applies to, and what it was chosen for."""
        lead = self.conclusion
        technique = threshold.parse(lead.technique)
        if not self.outcome.has_model:
            wanted = listed([constraint_in_words(rule, explain=True) for rule in technique.constraints])
            return f"The goal `{lead.technique}` asks for {wanted}." * bool(wanted)
        subject = (
            "A row's expected gain is what a miss would cost, less what a false alarm would, each times "
            "its probability."
            if technique.ranks_by_gain
            else "A score is the model's rating of how likely a row is to be a positive."
        )
        return f"{subject} {goal_in_words(lead.technique, lead.yardstick)}"

    @property
    def results(self) -> list[Result]:
        """The caught positives, the false alarms, and the measure or saving that the model was chosen for."""
        if not self.outcome.has_model:
            return []
        lead, catch = self.conclusion, self.conclusion.catch
        better = f"What it was chosen for. {'Lower' if lead.yardstick.minimizes else 'Higher'} is better."
        goal = Result(capitalized(lead.measure), lead.expected, number, better)
        if saved := lead.saving:
            against = f"Saves, against flagging {lead.without_model}"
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
        lead = self.conclusion
        if self.outcome.kind == "no better than chance":
            return [
                f"The {explained('auc')} is {number(lead.promise.auc)}. Guessing gives 0.5, and the tests "
                "do not show that a model does better."
            ]
        if self.outcome.kind == "saves nothing" and lead.saving:
            return [f"Against that, the best model {saves(lead.saving)} in {ROWS:,} rows."]
        return [self._against(lead.rival)] if self.outcome.has_model and lead.rival else []

    @property
    def money(self) -> str:
        """Sentences on what the best model's errors cost and what it saves, if the technique is a cost."""
        lead = self.conclusion
        return money_text(lead.money, lead.expected) if lead.money else ""

    @cached_property
    def reliance(self) -> str:
        """A sentence on the columns that the model relies on most, if it is shown and that was measured."""
        if not self.outcome.has_model:
            return ""
        shares = column_shares(self.conclusion).head(MAX_COLUMNS)
        named = [f"{name} ({percent(share)}%)" for name, share in shares.items() if share >= 0.01]
        return f"The model relies most on {listed(named)}." * bool(named)

    @property
    def testing(self) -> str:
        """Sentences on how the rows were split, and on the tests that were made."""
        lead = self.conclusion
        manifest, folds = lead.tables.manifest, lead.splits.folds
        parts = amount(folds, "period") if lead.is_by_time else f"{folds} parts of the rows (folds)"
        times = f", {manifest.study.iterations:,} times over" * (manifest.study.iterations > 1)
        was_raced = any(arm.stage == "dropped" for arm in manifest.entrants if arm.dataset == lead.dataset)
        each = "The plan is to test each model"
        if not lead.is_provisional:
            each = "The leading models were tested" if was_raced else "Each model was tested"
        tests = f" {each} on {parts} in turn{times}." * (folds > 1)
        weighted = " Rows are weighted, so one can count as several." * lead.is_weighted
        history = lead.record.columns.history
        looks = f" The models also use the {listed([one.name for one in history.tracks])}." if history else ""
        return f"{lead.record.findings.split.describe()}{tests}{weighted}{looks}"

    @cached_property
    def doubts(self) -> list[str]:
        """What might be wrong, the gravest first. `PROVISO` goes for every model, and is not among them."""
        lead = self.conclusion
        found, study = missing_results(lead.tables, lead.dataset), lead.tables.manifest.study
        if study.datasets[lead.dataset].report_by and not study.keep_scores:
            found.append("Scores were not kept, and subgroups need them: set `keep_scores = true`.")
        return [*found, *self.model_doubts, *lead.record.findings.advice]

    @cached_property
    def model_doubts(self) -> list[str]:
        """Those doubts that differ from technique to technique."""
        return doubts(self.conclusion) if self.outcome.has_model else []

    @cached_property
    def remarks(self) -> list[str]:
        return remarks(self.conclusion) if self.outcome.has_model else []

    def _against(self, rival: Rival) -> str:
        """Sentences on how today's rule does, and whether the model beats it, by how much and how surely."""
        model = self.conclusion.catch
        how = "as it stands" if rival.is_flag else "with a threshold tuned in the same way"
        fares = (
            f"Today's rule ({rival.column}, {how}) reaches {self.conclusion.measure} {number(rival.value)}: "
            f"in {model.rows:,.0f} rows it catches {count(rival.recall * model.positives)} and raises "
            f"{count(model.rows * rival.false_alarms)} false alarms"
            f"{'' if rival.keeps_constraints else ', and it breaks the constraint'}."
        )
        value, low, high = lead = rival.lead
        by = f"by {with_ends(lead if value >= 0 else Expectation(-value, -high, -low))}"
        if low > 0:
            return f"{fares} The model beats it {by}."
        if high < 0:
            return f"{fares} It beats the model {by}."
        return f"{fares} The model is {'ahead' if value >= 0 else 'behind'} {by}, which may be chance."


def offers_choice(answers: Sequence[Answer]) -> bool:
    """Whether a data set's answers, the leading one first, are worth setting side by side.

    If the first is no better than chance, another that seems better is most likely luck.
    """
    is_chance = answers[0].outcome.kind == "no better than chance"
    return not is_chance and any(answer.outcome.has_model for answer in answers)
