"""The verdict for someone who has read no docs: what to use, what to expect, and what to beware of."""

from dataclasses import dataclass
from functools import cached_property

from threshgrid import threshold
from threshgrid.analysis.doubts import ALWAYS, chosen_column, doubts
from threshgrid.analysis.money import money_text
from threshgrid.analysis.plain import (
    blend_in_words,
    constraint_in_words,
    daily_rule,
    goal_in_words,
    model_in_words,
)
from threshgrid.analysis.progress import missing_results
from threshgrid.analysis.remarks import remarks
from threshgrid.analysis.rival import rival_text
from threshgrid.analysis.steps import Step, next_step
from threshgrid.analysis.verdict import Conclusion
from threshgrid.analysis.wording import no_threshold_remedy, with_ends
from threshgrid.tasks.screening.findings import describe_leaks, leak_remedy
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.words import amount, listed
from threshgrid.threshold.daily import TopPerDay


@dataclass(frozen=True)
class Answer:
    """A conclusion's sentences. The page, the terminal and a notebook all show these."""

    conclusion: Conclusion

    @property
    def headline(self) -> str:
        """The model to use and its rule, or why there is none."""
        return self._objection or f"Use {self.model}. {self.rule}"

    @property
    def preface(self) -> str:
        """What comes before the headline: a better model that one option would give."""
        return self.conclusion.record.findings.unused_labels

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures."""
        lead = self.conclusion
        leaks = lead.tables.manifest.open_leaks(lead.dataset)
        cautions = [leak_remedy(leaks) if leaks else "", lead.record.findings.outdated_split()]
        if lead.has_winner and self.model not in self.headline:
            cautions.append(f"The figures are those of {self.model}. {self.rule}")
        return list(filter(None, cautions))

    @property
    def model(self) -> str:
        lead = self.conclusion
        if lead.arm.is_blend:
            weights = rows_where(lead.tables.blend, dataset=lead.dataset).query("weight > 0")
            return blend_in_words(map(lead.tables.manifest.arm_at, weights[ARM].itertuples(index=False)))
        return model_in_words(lead.arm, chosen_column(lead) if lead.arm.is_baseline else "")

    @property
    def rule(self) -> str:
        """A sentence on which rows to flag."""
        lead = self.conclusion
        if isinstance(technique := threshold.parse(lead.technique), TopPerDay):
            return daily_rule(technique)
        subject = "expected gain" if self._ranks_by_gain else "score"
        if lead.threshold is None:
            return (
                f"Flag a row when its {subject} reaches the threshold that `fit` finds. In the tests, that "
                f"was {lead.stated_threshold}."
            )
        return f"Flag a row when its {subject} is at least {lead.stated_threshold}."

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
        if not lead.has_winner:
            rules = threshold.parse(lead.technique).constraints
            wanted = listed([constraint_in_words(rule, explain=True) for rule in rules])
            return f"The goal `{lead.technique}` asks for {wanted}." * bool(rules)
        subject = (
            "A row's expected gain is what a miss would cost, less what a false alarm would, each times "
            "its probability."
            if self._ranks_by_gain
            else "A score is the model's rating of how likely a row is to be a positive."
        )
        return f"{subject} {goal_in_words(lead.technique, lead.yardstick)}"

    @property
    def gains(self) -> list[str]:
        """Sentences on the money, and on the lead over today's rule, where the study has them."""
        lead = self.conclusion
        money = [money_text(lead.money)] if lead.money else []
        return money + ([rival_text(lead.rival, lead.measure, lead.catch)] if lead.rival else [])

    @property
    def testing(self) -> str:
        """Sentences on how the rows were split."""
        lead = self.conclusion
        manifest, folds = lead.tables.manifest, lead.splits.folds
        parts = (
            amount(folds, "period") if lead.splits.kind == "time" else f"{folds} parts of the rows (folds)"
        )
        tests = f" Each model was tested on {parts} in turn." * (folds > 1)
        tests += f" All that was done {manifest.study.iterations:,} times." * (manifest.study.iterations > 1)
        weighted = " Rows are weighted, so one can count as several." * lead.is_weighted
        history = lead.record.columns.history
        looks = f" The models also use the {listed([one.name for one in history.tracks])}." if history else ""
        return f"{lead.record.findings.split.describe()}{tests}{weighted}{looks}"

    @cached_property
    def doubts(self) -> list[str]:
        """What might be wrong."""
        lead = self.conclusion
        found, study = missing_results(lead.tables, lead.dataset), lead.tables.manifest.study
        if study.datasets[lead.dataset].report_by and not study.keep_scores:
            found.append("Scores were not kept, and subgroups need them: set `keep_scores = true`.")
        advice = lead.record.findings.advice
        return [*found, *self.model_doubts, *advice, *[ALWAYS] * lead.has_winner]

    @cached_property
    def model_doubts(self) -> list[str]:
        """Those doubts that differ from technique to technique."""
        return doubts(self.conclusion) if self.conclusion.has_winner else []

    @cached_property
    def remarks(self) -> list[str]:
        return remarks(self.conclusion) if self.conclusion.has_winner else []

    @property
    def next_step(self) -> Step:
        return next_step(self.conclusion)

    @property
    def paragraphs(self) -> list[str]:
        """All that follows the headline and the cautions, but for the next step, as running text."""
        lead = self.conclusion
        doubts = " ".join(["What might be wrong:", *self.doubts]) * bool(self.doubts)
        figures = [f"{self.data} {self.terms}".strip()]
        if lead.has_winner:
            expected = f"{lead.catch.describe()} Its expected {lead.measure} is {with_ends(lead.expected)}."
            figures.append(" ".join([expected, *self.gains]))
        return list(filter(None, [*figures, self.testing, doubts, " ".join(self.remarks)]))

    @property
    def _objection(self) -> str:
        """Why no model is plainly recommended, or nothing if one is."""
        lead = self.conclusion
        if leaks := lead.tables.manifest.open_leaks(lead.dataset):
            return f"{describe_leaks(leaks)} Until that is settled, trust no figure here."
        if notice := lead.record.findings.split.stop_notice():
            return notice
        if not lead.ranked:
            return f"No test has a result for `{lead.technique}`{' yet' * lead.is_provisional}."
        constraints = listed(
            [constraint_in_words(rule) for rule in threshold.parse(lead.technique).constraints]
        )
        if not lead.has_winner:
            so_far = "So far, no" if lead.is_provisional else "No"
            remedy = no_threshold_remedy(lead.technique)
            return f"{so_far} model has a threshold that gives {constraints}. {remedy}"
        if lead.is_provisional:
            return f"Best so far: {self.model}. {self.rule}"
        if not lead.promise.beats_chance:
            return "No model beats chance: the data does not show that these columns predict the label."
        if lead.best.short:
            return f"No model keeps {constraints} on new rows. The best is {self.model}. {self.rule}"
        if lead.misses_constraint:
            return f"The best model cannot be relied on for {constraints}. It is {self.model}. {self.rule}"
        if lead.cheaper_without:
            return f"No model saves money: flagging {lead.cheaper_without} costs no more."
        return ""

    @property
    def _ranks_by_gain(self) -> bool:
        return threshold.parse(self.conclusion.technique).ranks_by_gain
