"""For each question: the arm to use, how well it does, and how sure that is."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pandas as pd

from threshgrid import threshold
from threshgrid.analysis.money import money_text
from threshgrid.analysis.race import UNDECIDED, race_remark
from threshgrid.analysis.ranked import Contest, RankedArm, ranked_arms
from threshgrid.analysis.rival import rival_text
from threshgrid.analysis.tuning import tuning_remark
from threshgrid.analysis.wording import (
    TUNING_ROWS,
    interval,
    measure_title,
    no_threshold_remedy,
    number,
    percent,
    sampling_text,
    threshold_text,
)
from threshgrid.tasks.screening.findings import Findings, describe_leaks, leak_remedy
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.study.model import MOST_TRUSTED_FIRST
from threshgrid.tasks.tables.columns import ARM
from threshgrid.tasks.tables.gather import rows_where
from threshgrid.tasks.tables.money import promised_money
from threshgrid.tasks.tables.promise import Expectation, Promise
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.rival import Rival, rival_of
from threshgrid.tasks.tables.selection import Selection, select
from threshgrid.tasks.tables.subgroups import subgroup_table
from threshgrid.tasks.tables.verdicts import ArmVerdict
from threshgrid.tasks.words import amount, listed
from threshgrid.threshold.objectives import Money

CHEAPER = 2 / 3  # of the best arm's time; smaller savings are within the noise of timing
MAX_NAMED = 2  # arms in a headline
RIVAL_VERDICTS: dict[ArmVerdict, str] = {
    "worse": "worse",
    "short": "short of the constraint",
    "too coarse": "too coarse to use the budget",
    "equivalent": "equivalent",
    "inconclusive": "inconclusive",
    "too few folds": "measured on too few folds",
    "no threshold": "without a threshold",
}


@dataclass(frozen=True)
class Conclusion:
    """The verdict on one question and data set: the ranked arms, and the sentences about the best."""

    dataset: str
    tune_on: str
    technique: str
    ranked: list[RankedArm]  # best first
    tables: Tables

    @property
    def best(self) -> RankedArm:
        return self.ranked[0]

    @property
    def arm(self) -> Arm:
        return self.best.arm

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
        selection = select(self.tables, self.dataset, self.tune_on, self.technique)
        assert selection, "only a conclusion with a winner has a promise"
        return selection

    @property
    def promise(self) -> Promise:
        return self.selection.promise

    @property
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
    def measure(self) -> str:
        """The yardstick's title."""
        return measure_title(self.best.measure)

    @property
    def caught(self) -> str:
        """How many of 100 positives the best arm flags, as text."""
        return percent(self.promise.measures["tpr"].value)

    @property
    def false_alarms(self) -> str:
        """How many false alarms the best arm raises in 10,000 rows, as text."""
        return number(10_000 * self.promise.false_alarms, 2)

    @property
    def tally(self) -> Counter[ArmVerdict]:
        """How many of the other arms got each verdict."""
        return Counter(row.verdict for row in self.ranked[1:])

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """The best arm's rows of the subgroup table, which take far less reading than all of it."""
        tables = self.tables
        wanted = self.has_winner and tables.manifest.study.datasets[self.dataset].report_by
        rows = (
            rows_where(tables.results, **self.coordinates | self.question) if wanted else tables.results[:0]
        )
        return subgroup_table(tables.folder, tables.manifest, rows, tables.stored)

    @property
    def weakest_subgroup(self) -> str:
        """A sentence on the weakest subgroup, if its whole interval lies below the overall recall."""
        if self.subgroups.empty or (weak := self.subgroups[self.subgroups["tpr_high"] < self.best.tpr]).empty:
            return ""
        row = weak.iloc[weak["tpr_high"].argmin()]
        return (
            f"Where {row['column']} is {row['subgroup']}, recall is only {number(row['tpr'], 2)} "
            f"({amount(row['positives'], 'positive')})."
        )

    @property
    def headline(self) -> str:
        """The verdict's first sentence: the arm to use, or why there is none."""
        if leaks := self.tables.manifest.open_leaks(self.dataset):
            return f"{describe_leaks(leaks)} Until that is settled, trust no figure here."
        if not self.ranked:
            return f"No fold has an answer for {self.technique}."
        if not self.has_winner:
            return f"No arm found a threshold for {self.technique}. {no_threshold_remedy(self.technique)}"
        if self.tables.thresholds["pending"].any():
            return f"Best so far: {self._choice}."
        if not self.promise.beats_chance:
            return "No arm beats chance: the data does not show that these columns predict the label."
        if self.best.short:
            return f"Every arm falls short of the constraint. The best of them is {self._choice}."
        if level := [row.arm.title for row in self.ranked if row.verdict == "inconclusive"]:
            more = [amount(len(level) - MAX_NAMED, "more arm")] * (len(level) > MAX_NAMED)
            return (
                f"Use {self._choice}. The data cannot tell it apart from {listed(level[:MAX_NAMED] + more)}."
            )
        return f"Use {self._choice}."

    @property
    def cautions(self) -> list[str]:
        """What must be read before the figures."""
        leaks = self.tables.manifest.open_leaks(self.dataset)
        cautions = [leak_remedy(leaks) if leaks else "", self._screening.outdated_split()]
        if self.has_winner and self._choice not in self.headline:
            cautions.append(f"The figures are those of {self._choice}.")
        return list(filter(None, cautions))

    @property
    def details(self) -> list[str]:
        """The sentences that follow the headline and the cautions."""
        if not self.has_winner:
            return []
        likely = f" (95% interval {interval(self.expected)})" if interval(self.expected) else ""
        expected = f"expect {self.measure} {number(self.expected.value)}{likely} on new rows"
        tuning = f"With {self.technique}, tuned on {TUNING_ROWS[self.tune_on]}: {expected}."
        sentences = [tuning, self.plain_words, self.split, self.weakest_subgroup, *self.remarks]
        study = self.tables.manifest.study
        if study.datasets[self.dataset].report_by and not study.keep_scores:
            sentences.append("Scores were not kept, and subgroups need them: set keep_scores = true.")
        return list(filter(None, sentences))

    @property
    def split(self) -> str:
        return self._screening.split.describe()

    @property
    def plain_words(self) -> str:
        return (
            f"Of 100 positives it catches {self.caught}, at {self.false_alarms} false alarms in 10,000 rows."
        )

    @property
    def remarks(self) -> list[str]:
        """Sentences on money, the correction, the race, rivals, baselines, constraints and flawed folds."""
        parts = (
            lambda: self.money and money_text(self.money),
            lambda: self.rival and rival_text(self.rival, self.measure),
            self._correction,
            lambda: race_remark(self.tables, self.dataset, self.technique),
            self._rivals,
            self._cheaper,
            self._baseline,
            self._tuning,
            self._constraints,
            self._flaws,
        )
        return [remark for part in parts if (remark := part())]

    @property
    def _screening(self) -> Findings:
        return self.tables.manifest.data[self.dataset].findings

    @property
    def _choice(self) -> str:
        about = "about " * bool(self.best.threshold_min < self.best.threshold_max)
        cut = threshold_text(self.best.threshold)
        rule = (
            "where the expected gain reaches"
            if threshold.parse(self.technique).ranks_by_gain
            else "at a threshold of"
        )
        return f"{self.arm.classifier} {sampling_text(self.arm)}, {rule} {about}{cut}"

    def _correction(self) -> str:
        own = number(self.best.mean)
        if own == number(self.expected.value):
            return ""
        return (
            f"These figures allow for the luck of picking a winner. Its own mean, as in the tables, is {own}."
        )

    def _rivals(self) -> str:
        if len(self.ranked) == 1:
            return ""
        words = dict(RIVAL_VERDICTS)
        words["equivalent"] += f" (within {self.best.margin:.3g})"
        tally = self.tally
        others = "other arm" if len(self.ranked) == 2 else f"{len(self.ranked) - 1:,} other arms"
        if set(tally) == {"inconclusive"}:
            return f"Against the {others} the comparison is inconclusive: the lead may be chance."
        if len(self.ranked) == 2:
            return f"The other arm is {words[self.ranked[1].verdict]}."
        if len(tally) == 1:
            return f"All {others} are {words[self.ranked[1].verdict]}."
        counts = [
            f"{tally[name]} {'is' if tally[name] == 1 else 'are'} {word}"
            for name, word in words.items()
            if tally[name]
        ]
        return f"Of the {others}, {listed(counts)}."

    def _cheaper(self) -> str:
        seconds = self.best.fit_seconds
        quicker = [r for r in self.ranked if r.verdict == "equivalent" and r.fit_seconds < CHEAPER * seconds]
        if not quicker:
            return ""
        row = min(quicker, key=lambda row: row.fit_seconds)
        times = f"{number(row.fit_seconds, 2)} s a fold against {number(seconds, 2)} s"
        return f"Equivalent and cheaper: {row.arm.title}, {times}."

    def _baseline(self) -> str:
        row = next((r for r in self.ranked if r.arm.is_baseline and r.folds), None)
        if row is None:
            return ""
        chosen = rows_where(self.tables.chosen_columns, **row.arm.coordinates._asdict())
        column = f"{'mostly ' * (len(chosen) > 1)}{chosen['chosen_column'].iloc[0]}"
        if row is self.best:
            return f"No model beats the one-column baseline ({column})."
        against = f"{self.measure} {number(row.mean)}: {RIVAL_VERDICTS[row.verdict]}"
        return f"The one-column baseline ({column}) reaches {against}."

    def _tuning(self) -> str:
        return tuning_remark(self.tables, self.question, [row.arm.classifier for row in self.ranked])

    def _constraints(self) -> str:
        if not threshold.parse(self.technique).constraints:
            return ""
        rows = rows_where(self.tables.constraints, **self.coordinates | self.question)
        counts = rows[["constraint", "folds_met", "folds"]].itertuples(index=False)
        fared = [f"{constraint} held in {met:,} of {folds:,}" for constraint, met, folds in counts]
        return f"On the test folds, {listed(fared)}."

    def _flaws(self) -> str:
        counts = {
            "failed": self.best.failed,
            "had no threshold": self.best.infeasible,
            "flagged all rows or none": self.best.degenerate,
        }
        flaws = [f"{amount(folds, 'fold')} {what}" for what, folds in counts.items() if folds]
        return f"For this arm, {listed(flaws)}." if flaws else ""


@lru_cache(maxsize=1)  # the page and the terminal both ask, and a promise takes time to find
def conclusions(tables: Tables) -> dict[str, list[Conclusion]]:
    """Each data set's conclusions: every technique on the most trusted `tune_on`, and then on the others."""
    study, contests = tables.manifest.study, ranked_arms(tables)
    trusted = [tune_on for tune_on in MOST_TRUSTED_FIRST if tune_on in study.tune_on]
    questions = dict.fromkeys(
        ("holdout" if threshold.parse(technique).needs_holdout else tune_on, technique)
        for tune_on in trusted
        for technique in study.techniques
    )
    return {
        name: [
            Conclusion(name, *asked, contests.get(Contest(name, *asked), []), tables) for asked in questions
        ]
        for name in tables.manifest.data
    }


def progress_notice(tables: Tables) -> str:
    """A sentence on how many units are finished, or nothing if all are."""
    if tables.manifest.is_racing:
        return UNDECIDED
    arms = tables.thresholds.groupby(ARM, observed=True)
    done, failed = int(arms["folds"].min().sum()), int(arms["failed"].max().sum())
    total = int(arms[["folds", "failed", "pending"]].first().to_numpy().sum())
    if done == total:
        return ""
    out = [arm for arm in tables.manifest.entrants if arm.is_out]
    in_heats = sum(len(tables.manifest.heat_units(arm)) for arm in out)
    in_heats -= sum(int(arms["failed"].max()[arm.coordinates]) for arm in out if arm.stage == "failed")
    done, total = done + in_heats, total + in_heats
    state = "Unfinished run" if done + failed < total else "Incomplete run"
    failures = f", and {failed:,} failed" if failed else ""
    return f"{state}: {done:,} of {amount(total, 'unit')} finished{failures}. The verdict may change."
