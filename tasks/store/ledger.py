"""Where every unit stands, added up from its attempts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from threshgrid.tasks.store.duties import Duty
from threshgrid.tasks.store.manifest import Unit
from threshgrid.tasks.store.records import Attempt

TESTED = frozenset({"test", "holdout_test"})  # the score sets that tables are made from


class StoredAttempt(NamedTuple):
    unit: Unit
    attempt: Attempt
    bundle: str  # the file that holds it, by its path within the run folder


class Timing(NamedTuple):
    """How long one unit took to compute some score sets."""

    recipe: str  # its key
    sets: frozenset[str]
    core_seconds: float


@dataclass(slots=True)
class UnitState:
    answered: frozenset[str] = frozenset()  # question keys
    kept: dict[str, str] = field(default_factory=dict)  # score set -> bundle
    error: str | None = None  # of the latest attempt

    def is_done(self, duty: Duty, keep_scores: bool) -> bool:
        """Whether it has given its answers and kept the scores that are asked for."""
        lacks_scores = keep_scores and TESTED.isdisjoint(self.kept)
        is_answered = all(question.key in self.answered for question in duty.questions)
        return is_answered and duty.for_judge <= self.kept.keys() and not lacks_scores


class Ledger:
    """Each unit's state. A unit with no attempt has an empty one."""

    def __init__(self, attempts: Iterable[StoredAttempt]) -> None:
        self._states: dict[Unit, UnitState] = {}
        self.timings: list[Timing] = []
        for stored in sorted(attempts, key=lambda stored: stored.attempt.finished_at):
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
