"""The answer for someone who has read no docs: what to use, what to expect, and what to beware of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.analysis.catch import ROWS
from threshgrid.analysis.doubts import doubts
from threshgrid.analysis.money import money_text, saves
from threshgrid.analysis.outcome import Outcome, outcome_of
from threshgrid.analysis.plain import constraint_in_words, explained, goal_in_words
from threshgrid.analysis.progress import missing_results
from threshgrid.analysis.remarks import remarks
from threshgrid.analysis.sheet import capitalized
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.winner import column_shares
from threshgrid.analysis.wording import count, number, percent, with_ends
from threshgrid.tasks.screening.findings import leak_remedy
from threshgrid.tasks.tables.promise import Expectation
from threshgrid.tasks.tables.rival import Rival
from threshgrid.tasks.words import amount, listed

MAX_COLUMNS = 3  # that the answer names as relied on
PROVISO = (
    "The figures hold only if new rows are like these, and every column is known at the time of the decision."
)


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
