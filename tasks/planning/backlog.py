"""The units that are still owed, and what they will cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from threshgrid.tasks.planning.costs import CostModel, ScoreSets
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Question, Unit
from threshgrid.tasks.units.scoring import sets_needed
from threshgrid.tasks.units.work import UnitRequest

MAX_SINGLE_UNITS = 5_000  # with more, short units go in batches
MIN_BATCHES = 2_000
BATCH_SECONDS = 2.0  # long enough to hide Dask's overhead, short enough for all cores to finish together


@dataclass(eq=False)
class ArmQueue:
    """Units of one arm that have the same sets to compute, and so take about as long as each other."""

    arm_index: int
    arm: Arm
    sets: ScoreSets
    requests: list[UnitRequest] = field(default_factory=list)


class Backlog:
    """The units of the present stage that the ledger does not show as done. `total` counts the done ones too.

    While a race is open, the estimates include its final, as if the costliest arms reached it.
    """

    def __init__(self, manifest: Manifest, ledger: Ledger) -> None:
        self.costs = CostModel(manifest, ledger.timings)
        self.queues: list[ArmQueue] = []
        self.total = 0
        self.refits = 0  # finished units that must be fitted again, for scores that they did not keep
        self.is_last_stage = not manifest.is_racing
        self._manifest, self._ledger = manifest, ledger
        for index, arm, units, questions in _distinct_arms(manifest):
            queues = self._queues(index, arm, units, questions)
            self.queues += queues
            self.total += len(units)
            of_heat = (
                set() if manifest.asked_in_heat(arm) else {one.key for one in manifest.heat_questions(arm)}
            )
            to_fit = (request.unit for queue in queues if queue.sets for request in queue.requests)
            self.refits += sum(not ledger[unit].answered <= of_heat for unit in to_fit)

    def __len__(self) -> int:
        return sum(len(queue.requests) for queue in self.queues)

    @cached_property
    def final(self) -> list[ArmQueue]:
        """What the open races' finals would owe. The first use should come after any pilot fits."""
        manifest = self._manifest

        def seconds(arm: Arm) -> float:
            return self.costs.seconds(arm, sets_needed(arm.recipe, manifest.questions(arm)))

        finalists = manifest.finalists_among(sorted(manifest.entrants, key=seconds, reverse=True))
        places = {arm.coordinates: index for index, arm in enumerate(manifest.arms)}
        return [
            queue
            for arm in finalists
            for queue in self._queues(
                places[arm.coordinates], arm, manifest.units(arm), manifest.questions(arm)
            )
        ]

    def seconds_of(self, queues: Iterable[ArmQueue]) -> float:
        """The estimated core-seconds of those units."""
        return sum(self.unit_seconds(queue) * len(queue.requests) for queue in queues)

    def unit_seconds(self, queue: ArmQueue) -> float:
        return self.costs.seconds(queue.arm, queue.sets)

    def seconds_left(self) -> float:
        """The estimated core-seconds of all owed units."""
        return self.seconds_of([*self.queues, *self.final])

    def wall_seconds(self, cores: int) -> float:
        """About how long the units take on that many cores.

        Longest first, a stage ends about when the average core does, or with its longest unit.
        """
        return sum(
            max([self.seconds_of(stage) / cores, *map(self.unit_seconds, stage)])
            for stage in (self.queues, self.final)
        )

    def disk_bytes(self) -> float:
        return sum(
            len(queue.requests)
            * self.costs.disk_bytes(queue.arm, queue.sets, len(queue.requests[0].questions))
            for queue in (*self.queues, *self.final)
        )

    def worker_memory(self) -> float:
        """The bytes that one worker needs for the largest arm."""
        waiting = (arm for arm in self._manifest.entrants if arm.stage == "heat")
        return max(map(self.costs.memory_bytes, (*(queue.arm for queue in self.queues), *waiting)), default=0)

    def batches(self) -> Iterator[tuple[ArmQueue, tuple[UnitRequest, ...]]]:
        """Every unit, longest first. Each is a batch of its own, unless there are thousands of short ones."""
        largest = 1 if len(self) <= MAX_SINGLE_UNITS else len(self) // MIN_BATCHES
        for queue in sorted(self.queues, key=self.unit_seconds, reverse=True):
            size = max(1, min(largest, int(BATCH_SECONDS / self.unit_seconds(queue))))
            for start in range(0, len(queue.requests), size):
                yield queue, tuple(queue.requests[start : start + size])

    def _queues(
        self, index: int, arm: Arm, units: list[Unit], questions: tuple[Question, ...]
    ) -> list[ArmQueue]:
        @cache
        def owed(answered: frozenset[str], kept: frozenset[str]) -> tuple[tuple[Question, ...], ScoreSets]:
            # With nothing left to answer, the unit is here for its scores, which the study now keeps.
            asked = tuple(question for question in questions if question.key not in answered) or questions
            return asked, sets_needed(arm.recipe, asked).difference(kept)

        keys = frozenset(question.key for question in questions)
        queues: dict[ScoreSets, ArmQueue] = {}
        for unit in units:
            state = self._ledger[unit]
            if not state.is_done(keys, self._manifest.study.keep_scores):
                asked, sets = owed(state.answered, frozenset(state.kept))
                if sets not in queues:
                    queues[sets] = ArmQueue(index, arm, sets)
                queues[sets].requests.append(UnitRequest(unit, asked, state.kept))
        return list(queues.values())


class _Owed(NamedTuple):
    place: int  # of the arm, in the manifest
    arm: Arm
    units: list[Unit]
    questions: tuple[Question, ...]


def _distinct_arms(manifest: Manifest) -> Iterable[_Owed]:
    """What each arm owes at its stage. Two names for one recipe run once, for the questions of both."""
    distinct: dict[str, _Owed] = {}
    for index, arm in enumerate(manifest.arms):
        if not arm.skipped and not arm.is_out:
            units, asked = manifest.owed(arm)
            first = distinct.setdefault(arm.recipe.key, _Owed(index, arm, units, ()))
            questions = tuple({question.key: question for question in first.questions + asked}.values())
            distinct[arm.recipe.key] = first._replace(
                units=max(first.units, units, key=len), questions=questions
            )
    return distinct.values()
