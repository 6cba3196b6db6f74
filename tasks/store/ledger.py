"""What each unit owes, where it stands, and how far the run has come."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from operator import sub
from pathlib import Path
from typing import NamedTuple

from threshgrid.tasks.fitting.recipe import Recipe, Splits
from threshgrid.tasks.store.manifest import OUT_OF_TIME, Arm, Manifest, Question, Unit
from threshgrid.tasks.store.records import Attempt, Bundle, ScoreSet
from threshgrid.tasks.study.model import TuneOn

TESTED = frozenset({"test", "holdout_test"})  # the score sets that tables are made from

FINAL = "(the final)"


class Duty(NamedTuple):
    """What one unit owes."""

    questions: tuple[Question, ...]  # that need no scores but its own
    for_judge: frozenset[ScoreSet]  # kept whatever `keep_scores` says

    def sets(self, recipe: Recipe) -> frozenset[ScoreSet]:
        """All the score sets that it takes."""
        return sets_needed(recipe, self.questions) | self.for_judge

    def joined(self, other: "Duty") -> "Duty":
        questions = {question.key: question for question in (*self.questions, *other.questions)}
        return Duty(tuple(questions.values()), self.for_judge | other.for_judge)


def sets_for(recipe: Recipe, tune_on: TuneOn) -> tuple[ScoreSet, ScoreSet]:
    """The set that a threshold is chosen on, and the set that it is measured on."""
    if tune_on == "holdout":
        return "holdout", "holdout_test"
    if tune_on == "fitted" and recipe.sampler is None:
        return "training_fold", "test"  # the same rows, so they are scored and stored once
    return tune_on, "test"


def sets_needed(recipe: Recipe, questions: Iterable[Question]) -> frozenset[ScoreSet]:
    return frozenset(name for question in questions for name in sets_for(recipe, question.tune_on))


def stand_ins(splits: Splits, fold: int) -> list[tuple[int, ScoreSet]]:
    """The folds and sets that serve a fold as its out-of-fold scores, when it has no inner fits.

    Random folds take each other's test scores, and a period takes the earlier ones'. The first period has
    none, nor has a fixed split, so there some training rows are scored too.
    """
    if splits.is_random:
        return [(other, "test") for other in range(splits.folds) if other != fold]
    return [(0, "out_of_fold"), *((earlier, "test") for earlier in range(fold))]


def duties(manifest: Manifest, arm: Arm) -> list[Duty]:
    """The duty of the arm's unit on each fold. A blend has no units, so its members keep what it needs."""
    splits, questions = arm.recipe.splits, manifest.questions(arm)
    if not arm.has_results:
        return [Duty((), frozenset({"test"}))] * splits.folds
    judged = sets_needed(arm.recipe, (one for one in questions if arm.is_judged(one.tune_on)))
    if (blend := manifest.blends.get(arm.dataset)) and arm.coordinates in blend.members:
        judged |= sets_needed(blend.recipe, manifest.questions(blend)) | {"test", "out_of_fold"}
    own = tuple(one for one in questions if not arm.is_judged(one.tune_on))
    return [
        Duty(own, judged if arm.is_nested or not (fold or splits.is_random) else judged - {"out_of_fold"})
        for fold in range(splits.folds)
    ]


class Timing(NamedTuple):
    """How long one unit took to compute some score sets."""

    recipe: str  # its key
    sets: frozenset[str]
    core_seconds: float


@dataclass(slots=True)
class UnitState:
    answered: frozenset[str] = frozenset()  # question keys
    kept: dict[str, str] = field(default_factory=dict)  # score set -> bundle, by its path within the folder
    error: str | None = None  # of the latest attempt

    def is_done(self, duty: Duty, keep_scores: bool) -> bool:
        """Whether it has given its answers and kept the scores that are asked for."""
        lacks_scores = keep_scores and TESTED.isdisjoint(self.kept)
        is_answered = all(question.key in self.answered for question in duty.questions)
        return is_answered and duty.for_judge <= self.kept.keys() and not lacks_scores


class Ledger:
    """Each unit's state. A unit with no attempt has an empty one."""

    def __init__(self, bundles: Iterable[tuple[Path, Bundle]]) -> None:
        self._states: dict[Unit, UnitState] = {}
        self.timings: list[Timing] = []
        self.damaged: list[Path] = []  # the bundles that have lost units
        attempts: list[tuple[Unit, Attempt, str]] = []
        for path, bundle in bundles:
            place = f"{path.parent.name}/{path.name}"
            attempts += ((unit, attempt, place) for unit, attempt in bundle.attempts())
            if not bundle.is_whole:
                self.damaged.append(path)
        for stored in sorted(attempts, key=lambda stored: stored[1].finished_at):
            self._enter(*stored)

    def __getitem__(self, unit: Unit) -> UnitState:
        return self._states.get(unit) or UnitState()

    @property
    def finished_units(self) -> list[Unit]:
        return [unit for unit, state in self._states.items() if state.answered or state.kept]

    def _enter(self, unit: Unit, attempt: Attempt, bundle: str) -> None:
        state = self._states.setdefault(unit, UnitState())
        state.error = attempt.error
        if state.error is None:
            state.answered = _union(state.answered, _words(attempt.questions))
            state.kept |= dict.fromkeys(_words(attempt.kept), bundle)
        if attempt.seconds is not None and attempt.threads is not None:
            self.timings.append(
                Timing(unit.recipe, _words(attempt.computed), attempt.seconds * attempt.threads)
            )


# Nearly all units have the same few sets, so caching these keeps one copy of each.
@cache
def _words(text: str | None) -> frozenset[str]:
    return frozenset((text or "").split())


@cache
def _union(left: frozenset[str], right: frozenset[str]) -> frozenset[str]:
    return left | right


class Failure(NamedTuple):
    arm: Arm
    unit: Unit
    error: str


@dataclass
class Tally:
    """How many units are done, failed and left."""

    done: int = 0
    left: int = 0
    failures: list[Failure] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def total(self) -> int:
        return self.done + self.failed + self.left

    @property
    def complete(self) -> bool:
        return self.done == self.total

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.done + other.done, self.left + other.left, self.failures + other.failures)


def tally_by_classifier(manifest: Manifest, ledger: Ledger) -> dict[str, Tally]:
    """The units that each classifier owes at its stage. An open race's final has an entry of its own."""
    tallies = {
        arm.classifier: Tally() for arm in manifest.arms if not (arm.is_blend or arm.skipped == OUT_OF_TIME)
    }
    for arm in manifest.fitted_arms:
        tally, owed = tallies[arm.classifier], duties(manifest, arm)
        for unit in manifest.units(arm):
            state = ledger[unit]
            if state.is_done(owed[unit.fold], manifest.study.keep_scores):
                tally.done += 1
            elif state.error:
                tally.failures.append(Failure(arm, unit, state.error))
            elif arm.has_results:
                tally.left += 1
    if manifest.is_racing:
        final = manifest.after_race(manifest.entrants)
        units = (sum(map(len, map(one.units, one.fitted_arms))) for one in (final, manifest))
        tallies[FINAL] = Tally(left=max(sub(*units), 1))
    return tallies


def tally_all(manifest: Manifest, ledger: Ledger) -> Tally:
    return sum(tally_by_classifier(manifest, ledger).values(), Tally())
