"""The units that are still owed, and what they will cost."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from threshgrid.tasks.planning.costs import CostModel, ScoreSets
from threshgrid.tasks.store.ledger import Ledger
from threshgrid.tasks.store.manifest import Arm, Manifest, Question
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
    """The units that the ledger does not show as done. `total` counts the done ones too."""

    def __init__(self, manifest: Manifest, ledger: Ledger) -> None:
        self.costs = CostModel(manifest, ledger.timings)
        self.queues: list[ArmQueue] = []
        self.total = 0
        self.refits = 0  # finished units that must be fitted again, for scores that they did not keep
        for index, arm, questions in _distinct_arms(manifest):
            self._add_arm(manifest, ledger, index, arm, questions)

    def __len__(self) -> int:
        return sum(len(queue.requests) for queue in self.queues)

    def unit_seconds(self, queue: ArmQueue) -> float:
        return self.costs.seconds(queue.arm, queue.sets)

    def seconds_left(self) -> float:
        """The estimated core-seconds of all owed units."""
        return sum(self.unit_seconds(queue) * len(queue.requests) for queue in self.queues)

    def wall_seconds(self, cores: int) -> float:
        """About how long the units take on that many cores.

        Longest first, the run ends about when the average core does, or with its longest unit.
        """
        longest = max((self.unit_seconds(queue) for queue in self.queues), default=0.0)
        return max(self.seconds_left() / cores, longest)

    def disk_bytes(self) -> float:
        return sum(
            len(queue.requests)
            * self.costs.disk_bytes(queue.arm, queue.sets, len(queue.requests[0].questions))
            for queue in self.queues
        )

    def worker_memory(self) -> float:
        """The bytes that one worker needs for the largest arm."""
        return max((self.costs.memory_bytes(queue.arm) for queue in self.queues), default=0)

    def batches(self) -> Iterator[tuple[ArmQueue, tuple[UnitRequest, ...]]]:
        """Every unit, longest first. Each is a batch of its own, unless there are thousands of short ones."""
        largest = 1 if len(self) <= MAX_SINGLE_UNITS else len(self) // MIN_BATCHES
        for queue in sorted(self.queues, key=self.unit_seconds, reverse=True):
            size = max(1, min(largest, int(BATCH_SECONDS / self.unit_seconds(queue))))
            for start in range(0, len(queue.requests), size):
                yield queue, tuple(queue.requests[start : start + size])

    def _add_arm(
        self, manifest: Manifest, ledger: Ledger, index: int, arm: Arm, questions: tuple[Question, ...]
    ) -> None:
        @cache
        def owed(answered: frozenset[str], kept: frozenset[str]) -> tuple[tuple[Question, ...], ScoreSets]:
            # With nothing left to answer, the unit is here for its scores, which the study now keeps.
            asked = tuple(question for question in questions if question.key not in answered) or questions
            return asked, sets_needed(arm.recipe, asked).difference(kept)

        keys = frozenset(question.key for question in questions)
        queues: dict[ScoreSets, ArmQueue] = {}
        for unit in manifest.units(arm):
            self.total += 1
            state = ledger[unit]
            if not state.is_done(keys, manifest.study.keep_scores):
                asked, sets = owed(state.answered, frozenset(state.kept))
                if sets not in queues:
                    queues[sets] = ArmQueue(index, arm, sets)
                queues[sets].requests.append(UnitRequest(unit, asked, state.kept))
                self.refits += bool(sets and state.answered)
        self.queues += queues.values()


def _distinct_arms(manifest: Manifest) -> list[tuple[int, Arm, tuple[Question, ...]]]:
    """Each recipe's first arm, with its index and its questions.

    Two names for one recipe run once, and answer the questions of both.
    """
    distinct: dict[str, tuple[int, Arm, tuple[Question, ...]]] = {}
    for index, arm in enumerate(manifest.arms):
        if not arm.skipped:
            first, _, asked = distinct.get(arm.recipe.key, (index, arm, ()))
            asked = tuple(dict.fromkeys(asked + manifest.questions(arm)))
            distinct[arm.recipe.key] = first, manifest.arms[first], asked
    return list(distinct.values())
