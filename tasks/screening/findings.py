"""What screening found, as a run folder stores it and as the user reads it."""

from collections.abc import Iterable, Sequence
from typing import Literal

from threshgrid.tasks.settings import Settings
from threshgrid.tasks.words import amount, listed, setting

# Each of these ends the sentence "That column was chosen ...".
CLOCK_EVIDENCE = {
    "stated": "by the setting `time`",
    "name": "because its name suggests that it says when each row happened",
    "dates": "because it holds dates",
    "order": "because it holds dates or years, and the file is sorted by it",
    "drift": "because a trial showed that the signs of a positive change along it",
    "waves": "because a trial showed that the positives come in waves along it",
    "late_labels": "because the newest rows by it have hardly any positives",
}
ENTITY_EVIDENCE = {
    "stated": "by the setting `group`",
    "name": "because its name suggests that it says who or what a row is about",
    "label": "because rows with the same value tend to have the same label",
    "fixed_label": "because a value with one positive row has hardly any negative ones",
    "values": "because a trial showed that a model recognizes rows with the same value by other columns",
}
ClockEvidence = Literal["stated", "name", "dates", "order", "drift", "waves", "late_labels"]
EntityEvidence = Literal["stated", "name", "label", "fixed_label", "values"]


class Clock(Settings):
    column: str
    evidence: ClockEvidence
    undated: int = 0  # rows with no time, which are in no fold
    unlabelled: int = 0  # the newest rows, left out because their labels may not have arrived
    warm_up: int = 0  # how many of the first times add to the first period, as labels and history lag
    stopped: str = ""  # a clause on the newest rows, if their labels are in but hardly any is positive
    helpful: tuple[str, ...] = ()  # the features of time that stay


class Entity(Settings):
    columns: tuple[str, ...]  # several, if it takes their values together to tell entities apart
    evidence: EntityEvidence


class SplitChoice(Settings):
    """How a data set's rows are split, and why."""

    fixed: bool = False
    clock: Clock | None = None
    entities: tuple[Entity, ...] = ()
    copies: int = 0  # rows that repeat an earlier one, and stay on its side
    oversampled: int = 0  # copies that are left out, so that each row counts once
    seen: int = 0  # rows of a fixed test set that are copies of training rows
    group_identical: bool = False  # as stated

    @property
    def is_inferred(self) -> bool:
        """Whether the data decided any of it, and not the settings alone."""
        is_found = any(one.evidence != "stated" for one in (*self.entities, self.clock) if one)
        return bool(self.copies or self.oversampled or is_found)

    def describe(self) -> str:
        """Whole sentences on how rows are split, what that means for the test, and why it was chosen."""
        rules = [f"Rows are {'also ' * (n > 0)}split {rule}" for n, rule in enumerate(self._rules())]
        return " ".join([*rules, *self._details()])

    def stop_notice(self) -> str:
        """A warning if the event seems to have stopped, and else nothing."""
        if not (self.clock and self.clock.stopped):
            return ""
        return f"The event seems to have stopped, so a model may catch nothing now: {self.clock.stopped}."

    def override(self) -> str:
        """A sentence that names the settings that would choose otherwise."""
        advice = "To split the rows another way, name a column in the setting `time` or `group`"
        if self.is_inferred:
            no_time = f", set {setting('time', 'none')}" * bool(
                self.clock and self.clock.evidence != "stated"
            )
            return f"{advice}{no_time}, or turn the automatic choice off with {setting('auto_split', False)}."
        return "" if self.fixed or self.clock or self.entities else f"{advice}."

    def _rules(self) -> Iterable[str]:
        """The words that follow "Rows are split", for each rule that applies."""
        if self.fixed:
            yield "as you stated: each model is tested on your test set, and learns from the other rows."
        if self.clock:
            yield (
                f"forward in time by {self.clock.column!r}, so each model is tested on later rows than it "
                f"learned from. That column was chosen {CLOCK_EVIDENCE[self.clock.evidence]}."
            )
        for entity in self.entities:
            what = "value" if len(entity.columns) == 1 else "values"
            columns = "That column was" if len(entity.columns) == 1 else "Those columns were"
            yield (
                f"by {_named(entity.columns)}: rows with the same {what} stay together, so each model is "
                f"tested on values that it never saw. {columns} chosen {ENTITY_EVIDENCE[entity.evidence]}."
            )
        if not (self.fixed or self.clock or self.entities):
            yield "at random, and each model is tested on rows that it did not learn from."

    def _details(self) -> Iterable[str]:
        if self.oversampled:
            yield f"The run leaves out {amount(self.oversampled, 'copied row')}, so each row counts once."
        if self.group_identical:
            yield "Identical rows are kept together, as the setting `group_identical` asks."
        if self.copies:
            yield (
                f"The data has {amount(self.copies, 'row')} with the same features as an earlier row. Equal "
                "rows stay together, so that no model is tested on a row that it learned."
            )
        if self.seen:
            yield (
                f"Your test set holds {amount(self.seen, 'row')} copied from the training rows, so the "
                "results look better than they are. Take such rows out of the test set."
            )
        if clock := self.clock:
            if clock.unlabelled:
                yield f"The run leaves out the newest {clock.unlabelled:,} rows, as their labels may be late."
                yield "Each model learns only from labels that were in when its test began."
            if clock.undated:
                yield f"The tests leave out {amount(clock.undated, 'row')} with no {clock.column!r}."
            if clock.helpful:
                yield f"The models still learn from {_named(clock.helpful)}."


class Leak(Settings):
    """A feature that may have been written after the outcome was known."""

    column: str
    evidence: str  # what follows the column's name in a sentence


class Findings(Settings):
    """What screening found in one data set."""

    split: SplitChoice = SplitChoice()
    newer_split: SplitChoice | None = None  # what a new folder would get, if this one is older
    leaks: tuple[Leak, ...] = ()
    advice: tuple[str, ...] = ()
    unused_labels: str = ""  # sentences on what earlier rows' labels would add, if they had a delay

    def outdated_split(self) -> str:
        """A warning if the folder's splits are not those that it would get today, and else nothing."""
        if self.newer_split is None:
            return ""
        return (
            "This run folder keeps the splits that threshgrid 0.1.0 gave it, so its results may look better "
            "than they are. To get today's splits, run the study again with a new --out. They would be as "
            f"follows. {self.newer_split.describe()}"
        )


def unconfirmed(leaks: Iterable[Leak], known: Iterable[str]) -> list[Leak]:
    """The leaks whose columns the user has not called known at decision time."""
    confirmed = {" ".join(name.split()).casefold() for name in known}
    return [leak for leak in leaks if leak.column.casefold() not in confirmed]


def describe_leaks(leaks: Sequence[Leak]) -> str:
    """Sentences that name the columns, and say what each does that is suspect."""
    if len(leaks) == 1:
        column, evidence = leaks[0].column, leaks[0].evidence
        return f"Likely leak: the column {column!r} seems to give the answer away. It {evidence}."
    each = " ".join(f"{leak.column!r} {leak.evidence}." for leak in leaks)
    return f"Likely leaks: {len(leaks):,} columns seem to give the answer away. {each}"


def leak_remedy(leaks: Sequence[Leak]) -> str:
    """What to do about these leaks, whether they are real or not."""
    names = [leak.column for leak in leaks]
    columns, it = ("the column is", "it") if len(leaks) == 1 else ("the columns are", "them")
    return (
        f"If {columns} filled in only after the outcome is known, a model cannot use {it} on new rows: run "
        f"again with {setting('drop', names)} (--drop) and a new --out. If you will have {it} at the time of "
        f"the decision, confirm that with {setting('known', names)} (--known, an option of both run and fit)."
    )


def _named(columns: Sequence[str]) -> str:
    return listed([repr(column) for column in columns])
