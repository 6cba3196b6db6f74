"""Where every unit stands, added up from its visits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import Any

from tasks.store.manifest import Unit

Visit = dict[str, Any]  # a row of the visits table, and the name of its bundle


@dataclass(slots=True)
class Standing:
    answered: frozenset[str] = frozenset()  # question keys
    kept: dict[str, str] = field(default_factory=dict)  # score set -> bundle
    error: str | None = None  # of the latest visit

    def is_done(self, questions: frozenset[str], keep_scores: bool) -> bool:
        return questions <= self.answered and (bool(self.kept) or not keep_scores)


class Ledger:
    def __init__(self, visits: Iterable[Visit]) -> None:
        self._standings: dict[Unit, Standing] = {}
        self.timings: list[tuple[str, frozenset[str], float]] = []  # recipe, sets computed, core-seconds
        for visit in sorted(visits, key=itemgetter("finished_at")):
            self._enter(visit)

    def __getitem__(self, unit: Unit) -> Standing:
        return self._standings.get(unit) or Standing()

    @property
    def finished_units(self) -> list[Unit]:
        return [unit for unit, standing in self._standings.items() if standing.answered]

    def _enter(self, visit: Visit) -> None:
        unit = Unit(visit["recipe"], visit["iteration"], visit["fold"])
        standing = self._standings.setdefault(unit, Standing())
        standing.error = visit["error"]
        if standing.error is None:
            standing.answered = _union(standing.answered, _words(visit["questions"]))
            standing.kept |= dict.fromkeys(_words(visit["kept"]), str(visit["bundle"]))
            self.timings.append((unit.recipe, _words(visit["computed"]), visit["seconds"] * visit["threads"]))


# Nearly all units have the same few sets, so caching these keeps one copy of each.
@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def _union(left: frozenset[str], right: frozenset[str]) -> frozenset[str]:
    return left | right
