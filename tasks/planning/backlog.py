"""The units that are still owed, handed out longest first."""

from collections import deque
from dataclasses import dataclass, field
from functools import cache

from tasks.planning.costs import CostModel, Sets
from tasks.store.ledger import Ledger
from tasks.store.manifest import Arm, Manifest, Question
from tasks.units.scoring import sets_needed
from tasks.units.work import Order

BATCH_SECONDS = 2.0  # long enough to hide Dask's overhead, short enough to lose little to a crash
CORES_A_BATCH_SECOND = 40  # on more cores, longer batches keep the driver's message rate level
BATCHES_A_CORE = 4  # toward the end, batches shrink so that all cores finish together


@dataclass(eq=False)
class Lane:
    """Units of one arm that have the same sets to compute, and so take about as long as each other."""

    arm_index: int
    arm: Arm
    sets: Sets
    orders: deque[Order] = field(default_factory=deque)


class Backlog:
    def __init__(self, manifest: Manifest, ledger: Ledger) -> None:
        self.costs = CostModel(manifest, ledger.timings)
        self.lanes: list[Lane] = []
        self.total = 0
        self.refits = 0  # finished units that must be fitted again, for scores that they did not keep
        for index, arm, questions in _distinct_arms(manifest):
            self._add_arm(manifest, ledger, index, arm, questions)

    def __len__(self) -> int:
        return sum(len(lane.orders) for lane in self.lanes)

    def unit_seconds(self, lane: Lane) -> float:
        return self.costs.seconds(lane.arm, lane.sets)

    def seconds_left(self) -> float:
        return sum(self.unit_seconds(lane) * len(lane.orders) for lane in self.lanes)

    def wall_seconds(self, cores: int) -> float:
        """Longest first, the run ends about when the average core does, or with its longest unit."""
        longest = max((self.unit_seconds(lane) for lane in self.lanes if lane.orders), default=0.0)
        return max(self.seconds_left() / cores, longest)

    def disk_bytes(self) -> float:
        return sum(
            len(lane.orders) * self.costs.disk_bytes(lane.arm, lane.sets, len(lane.orders[0].questions))
            for lane in self.lanes
            if lane.orders
        )

    def worker_memory(self) -> float:
        return max((self.costs.memory_bytes(lane.arm) for lane in self.lanes), default=0)

    def take(self, cores: int) -> tuple[Lane, tuple[Order, ...]] | None:
        """The longest unit, or a batch of them if they are known to be short."""
        lane = max((lane for lane in self.lanes if lane.orders), key=self.unit_seconds, default=None)
        if lane is None:
            return None
        size = 1
        if self.costs.is_measured(lane.arm, lane.sets):
            target = max(BATCH_SECONDS, cores / CORES_A_BATCH_SECOND)
            target = min(target, self.seconds_left() / cores / BATCHES_A_CORE)
            size = max(1, min(len(lane.orders), int(target / self.unit_seconds(lane))))
        return lane, tuple(lane.orders.popleft() for _ in range(size))

    def _add_arm(
        self, manifest: Manifest, ledger: Ledger, index: int, arm: Arm, questions: tuple[Question, ...]
    ) -> None:
        @cache
        def owed(answered: frozenset[str], kept: frozenset[str]) -> tuple[tuple[Question, ...], Sets]:
            # With nothing left to answer, the unit is here for its scores, which the study now keeps.
            asked = tuple(question for question in questions if question.key not in answered) or questions
            return asked, sets_needed(arm.recipe, asked).difference(kept)

        keys = frozenset(question.key for question in questions)
        lanes: dict[Sets, Lane] = {}
        for unit in manifest.units(arm):
            self.total += 1
            standing = ledger[unit]
            if not standing.is_done(keys, manifest.study.keep_scores):
                asked, sets = owed(standing.answered, frozenset(standing.kept))
                if sets not in lanes:
                    lanes[sets] = Lane(index, arm, sets)
                lanes[sets].orders.append(Order(unit, asked, standing.kept))
                self.refits += bool(sets and standing.answered)
        self.lanes += lanes.values()


def _distinct_arms(manifest: Manifest) -> list[tuple[int, Arm, tuple[Question, ...]]]:
    """Two names for one recipe run once, and answer the questions of both."""
    distinct: dict[str, tuple[int, Arm, tuple[Question, ...]]] = {}
    for index, arm in enumerate(manifest.arms):
        if not arm.skipped:
            first, _, asked = distinct.get(arm.recipe.key, (index, arm, ()))
            asked = tuple(dict.fromkeys(asked + manifest.questions(arm)))
            distinct[arm.recipe.key] = first, manifest.arms[first], asked
    return list(distinct.values())
