"""What screening found, as a run folder stores it and as the user reads it."""

from collections.abc import Iterable, Sequence
from typing import Literal

from threshgrid.tasks.settings import Settings
from threshgrid.tasks.words import amount, listed, setting

CLOCK_EVIDENCE = {
    "stated": "as `time` says",
    "name": "whose name says when a row happened",
    "order": "a date by which the file is sorted",
    "drift": "because a trial showed that what marks a positive changes along it",
    "late_labels": "because its newest rows have no positives yet",
}
ENTITY_EVIDENCE = {
    "stated": "as `group` says",
    "name": "whose name says who or what a row is about",
    "label": "because rows that share it share their label",
    "values": "because rows that share it share other values",
}
ClockEvidence = Literal["stated", "name", "order", "drift", "late_labels"]
EntityEvidence = Literal["stated", "name", "label", "values"]


class Clock(Settings):
    column: str
    evidence: ClockEvidence
    undated: int = 0  # rows with no time, which are in no fold
    unlabelled: int = 0  # the newest rows, left out because their positives are not known yet
    helpful: tuple[str, ...] = ()  # the features of time that stay, since they help forward in time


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
        evidence = [entity.evidence for entity in self.entities] + (
            [self.clock.evidence] if self.clock else []
        )
        return bool(self.copies or self.oversampled or set(evidence) - {"stated"})

    def describe(self) -> str:
        """Whole sentences on what was chosen and why."""
        return " ".join([f"Rows are split {self._rule()}.", *self._details()])

    def override(self) -> str:
        """A sentence that names the settings that would choose otherwise."""
        if self.is_inferred:
            return f"To choose otherwise, set `time` or `group`, or {setting('auto_split', False)}."
        return (
            "" if self.fixed or self.clock or self.entities else "To choose otherwise, set `time` or `group`."
        )

    def _rule(self) -> str:
        rules = ["as the fixed test set says"] * self.fixed
        if self.clock:
            rules.append(f"forward in time by {self.clock.column!r}, {CLOCK_EVIDENCE[self.clock.evidence]}")
        for entity in self.entities:
            rules.append(f"by {_named(entity.columns)}, {ENTITY_EVIDENCE[entity.evidence]}")
        return ", and ".join(rules) or "at random"

    def _details(self) -> Iterable[str]:
        if self.oversampled:
            yield (
                f"The file was oversampled, so each row counts once, and {self.oversampled:,} copies are "
                "left out."
            )
        if self.group_identical:
            yield "Identical rows stay on one side, as `group_identical` says."
        if self.copies:
            yield f"A copied row stays on one side with its original ({self.copies:,} in all)."
        if self.seen:
            yield (
                f"Of the test rows, {self.seen:,} are copies of training rows, which flatters every figure. "
                "Take them out of the test set."
            )
        if clock := self.clock:
            if clock.unlabelled:
                yield f"The newest {clock.unlabelled:,} rows seem to lack labels yet, and are left out."
            if clock.undated:
                yield f"The folds leave out {amount(clock.undated, 'row')} with no time."
            if clock.helpful:
                yield f"The features keep {_named(clock.helpful)}, which helped on later rows."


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

    def outdated_split(self) -> str:
        """A warning if the folder's splits are not those that it would get today, and else nothing."""
        if self.newer_split is None:
            return ""
        return (
            "This folder keeps the splits that threshgrid 0.1.0 gave it, so its figures may be too good. Run "
            f"the study with a new --out to get these: {self.newer_split.describe()}"
        )


def unconfirmed(leaks: Iterable[Leak], known: Iterable[str]) -> list[Leak]:
    """The leaks whose columns the user has not called known at decision time."""
    confirmed = {" ".join(name.split()).casefold() for name in known}
    return [leak for leak in leaks if leak.column.casefold() not in confirmed]


def describe_leaks(leaks: Sequence[Leak]) -> str:
    return f"Likely leak: {'; '.join(f'{leak.column!r} {leak.evidence}' for leak in leaks)}."


def leak_remedy(leaks: Sequence[Leak]) -> str:
    """What to do about these leaks, whether they are real or not."""
    names, it = [leak.column for leak in leaks], "it is" if len(leaks) == 1 else "they are"
    return (
        f"If {it} filled in after the outcome, run again with {setting('drop', names)} (--drop) and a new "
        f"--out. If {it} known when the decision is made, say so with {setting('known', names)} "
        "(--known, to run or to fit)."
    )


def _named(columns: Sequence[str]) -> str:
    return listed([repr(column) for column in columns])
