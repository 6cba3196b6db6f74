"""Where every unit stands, added up from its attempts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import Any

from threshgrid.tasks.store.manifest import Unit

Attempt = dict[str, Any]  # a row of the attempts table, and the name of its bundle
TESTED = frozenset({"test", "holdout_test"})  # the score sets that tables are made from


@dataclass(slots=True)
class UnitState:
    answered: frozenset[str] = frozenset()  # question keys
    kept: dict[str, str] = field(default_factory=dict)  # score set -> bundle
    error: str | None = None  # of the latest attempt

    def is_done(self, questions: frozenset[str], keep_scores: bool) -> bool:
        return questions <= self.answered and not (keep_scores and TESTED.isdisjoint(self.kept))


class Ledger:
    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._states: dict[Unit, UnitState] = {}
        self.timings: list[tuple[str, frozenset[str], float]] = []  # recipe, sets computed, core-seconds
        for attempt in sorted(attempts, key=itemgetter("finished_at")):
            self._enter(attempt)

    def __getitem__(self, unit: Unit) -> UnitState:
        return self._states.get(unit) or UnitState()

    @property
    def finished_units(self) -> list[Unit]:
        return [unit for unit, state in self._states.items() if state.answered]

    def _enter(self, attempt: Attempt) -> None:
        unit = Unit(attempt["recipe"], attempt["iteration"], attempt["fold"])
        state = self._states.setdefault(unit, UnitState())
        state.error = attempt["error"]
        if state.error is None:
            state.answered = _union(state.answered, _words(attempt["questions"]))
            state.kept |= dict.fromkeys(_words(attempt["kept"]), str(attempt["bundle"]))
            self.timings.append(
                (unit.recipe, _words(attempt["computed"]), attempt["seconds"] * attempt["threads"])
            )


# Nearly all units have the same few sets, so caching these keeps one copy of each.
@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def _union(left: frozenset[str], right: frozenset[str]) -> frozenset[str]:
    return left | right
