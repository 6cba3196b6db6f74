"""The units that are still owed, and the time, memory and disk that they will take."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from threshgrid.tasks.fitting.forms import width_of
from threshgrid.tasks.fitting.large import ENCODER_ROWS, trains_from_disk
from threshgrid.tasks.fitting.learners import learner_as_named
from threshgrid.tasks.fitting.recipe import Component
from threshgrid.tasks.store.ledger import Duty, Ledger, Timing, duties
from threshgrid.tasks.store.manifest import Arm, Manifest, Unit
from threshgrid.tasks.study.learners import CostRates, plain_name
from threshgrid.tasks.units.answers import condenses
from threshgrid.tasks.units.scoring import HOLDOUT_SETS, OUTER_SETS
from threshgrid.tasks.units.work import UnitRequest

SECONDS_PER_UNIT = 0.005
SECONDS_PER_ANSWERED_ROW = 6e-8
SECONDS_PER_CHARACTER = 4e-7  # of the texts, for each fit
BYTES_PER_SCORE = 8.2  # with its row number and label
BYTES_PER_ANSWER = 400  # in a pack and in the results
BYTES_PER_WORKER = 400 * 2**20  # Python and the libraries
BYTES_PER_FITTED_CELL = 24  # the encoded rows, and what a learner builds from them
BYTES_PER_ROW = 120  # row numbers, scores and their sorted copies
BYTES_PER_CONDENSED_ROW = 30  # the same, where only one fold is whole at a time
BYTES_PER_SCORED_ROW = 50
BYTES_PER_ROW_ON_DISK = 40  # what XGBoost holds of it in memory

ScoreSets = frozenset[str]

MAX_SINGLE_UNITS = 5_000  # with more, short units go in batches
MIN_BATCHES = 2_000
BATCH_SECONDS = 2.0  # long enough to hide Dask's overhead, short enough for all cores to finish together
TESTED: ScoreSets = frozenset({"test"})


class CostModel:
    """Estimates each unit's time, disk and memory."""

    def __init__(self, manifest: Manifest, timings: Iterable[Timing] = ()) -> None:
        self._manifest = manifest
        self._rates: dict[str, CostRates] = {}
        self._measured: defaultdict[object, float] = defaultdict(float)  # seconds, by kind of unit
        self._guessed: defaultdict[object, float] = defaultdict(float)  # the guesses for those same units
        self._guesses: dict[tuple[str, ScoreSets], float] = {}
        arms = {arm.recipe.key: arm for arm in manifest.arms}
        for recipe, sets, seconds in timings:
            if recipe in arms:
                self.observe(arms[recipe], sets, seconds)

    def set_rates(self, arm: Arm, rates: CostRates) -> None:
        self._rates[arm.recipe.key] = rates
        self._guesses.clear()

    def observe(self, arm: Arm, sets: ScoreSets, seconds: float) -> None:
        """Takes in the core-seconds of one unit, which correct the estimates for similar ones."""
        for key in self._similar_keys(arm, sets):
            self._measured[key] += seconds
            self._guessed[key] += self._guess(arm, sets)

    def is_measured(self, arm: Arm, sets: ScoreSets) -> bool:
        return self._similar_keys(arm, sets)[0] in self._measured

    def seconds(self, arm: Arm, sets: ScoreSets) -> float:
        """The core-seconds of a unit that computes `sets`: a guess, scaled by similar measured units."""
        piloted = arm.recipe.key in self._rates
        for key in () if piloted and sets else self._similar_keys(arm, sets):
            if key in self._measured:
                return self._guess(arm, sets) * self._measured[key] / self._guessed[key]
        return self._guess(arm, sets)

    def disk_bytes(self, arm: Arm, sets: ScoreSets, questions: int) -> float:
        is_kept = self._manifest.study.keep_scores or not questions
        scores = sum(self._rows(arm, name) for name in sets) if is_kept else 0
        return scores * BYTES_PER_SCORE + questions * BYTES_PER_ANSWER

    def memory_bytes(self, arm: Arm) -> float:
        """The memory that one worker needs. The data itself is mapped, and shared by all on a node."""
        record, rows = self._manifest.data[arm.dataset], arm.fitted_rows
        if not record.is_large:
            return (
                BYTES_PER_WORKER
                + rows * self.width(arm) * BYTES_PER_FITTED_CELL
                + record.rows * BYTES_PER_ROW
            )
        scores = self._rows(arm, "test") * BYTES_PER_SCORED_ROW
        if trains_from_disk(arm.recipe, record.columns, rows):
            scores, rows = scores + rows * BYTES_PER_ROW_ON_DISK, ENCODER_ROWS
        elif (sampler := arm.recipe.sampler) and sampler.name != "undersample":
            rows = max(rows, record.rows)  # the sampler starts from them all
        encoded = 2 * np.dtype(learner_as_named(arm.recipe.learner).dtype).itemsize + 2  # twice, and binned
        fit = rows * (self.width(arm) * encoded + len(record.columns.features) * BYTES_PER_FITTED_CELL)
        return BYTES_PER_WORKER + max(fit, scores)

    def judging_bytes(self, dataset: str) -> float:
        """The memory that the judge needs for a large table, and 0 for any other."""
        record = self._manifest.data[dataset]
        each = BYTES_PER_CONDENSED_ROW if condenses(self._manifest, dataset) else BYTES_PER_ROW
        return (BYTES_PER_WORKER + record.rows * each) * record.is_large

    def width(self, arm: Arm) -> int:
        return width_of(self._manifest.data[arm.dataset].columns, arm.recipe.learner.form)

    def _similar_keys(self, arm: Arm, sets: ScoreSets) -> tuple[object, ...]:
        if not sets:
            return ((arm.dataset, "answers only"),)
        return (arm.recipe.key, sets), (arm.dataset, arm.classifier)

    def _guess(self, arm: Arm, sets: ScoreSets) -> float:
        key = arm.recipe.key, sets
        if key not in self._guesses:
            rates = self._rates.get(arm.recipe.key) or _rough_rates(arm.recipe.learner)
            megacells = self.width(arm) / 1e6
            fitted = [share * arm.fitted_rows for share in self._fits(arm, sets)]
            record = self._manifest.data[arm.dataset]
            characters = record.rows * sum(column.length for column in record.columns.columns)
            self._guesses[key] = (
                sum(rates.fixed + rates.fitting * rows * megacells for rows in fitted)
                + sum(rates.scoring * self._rows(arm, name) * megacells for name in sets)
                + SECONDS_PER_CHARACTER * characters * len(fitted)
                + SECONDS_PER_UNIT
                + SECONDS_PER_ANSWERED_ROW * self._all_rows(arm)
            )
        return self._guesses[key]

    def _fits(self, arm: Arm, sets: ScoreSets) -> list[float]:
        """Each model that `sets` need, as its share of a whole training fold."""
        inner, holdout = arm.recipe.splits.inner_folds or 1, arm.recipe.splits.holdout
        return (
            [1.0] * bool(sets & OUTER_SETS)
            + [1 - 1 / max(inner, 2)] * (inner if "out_of_fold" in sets else 0)
            + [1 - holdout] * bool(sets & HOLDOUT_SETS)
        )

    def _rows(self, arm: Arm, name: str) -> float:
        test = self._all_rows(arm) / max(arm.recipe.splits.folds, 2)
        training = self._all_rows(arm) - test
        by_set = {"test": test, "holdout_test": test, "fitted": arm.fitted_rows}
        return (by_set | {"holdout": training * arm.recipe.splits.holdout}).get(name, training)

    def _all_rows(self, arm: Arm) -> int:
        return self._manifest.data[arm.dataset].rows


def _rough_rates(component: Component) -> CostRates:
    """The learner's usual rates, in proportion to its number of trees."""
    learner = learner_as_named(component)
    trees = {plain_name(name): value for name, value in component.params.items()}.get("n_estimators")
    share = trees / learner.default_trees if isinstance(trees, int) and learner.default_trees else 1
    return CostRates(*(share * rate for rate in learner.rough_rates))


@dataclass(eq=False)
class ArmQueue:
    """Units of one arm that have the same sets to compute, and so take about as long as each other."""

    arm_index: int
    arm: Arm
    sets: ScoreSets
    requests: list[UnitRequest] = field(default_factory=list)

    @property
    def needs_gpu(self) -> bool:
        """Whether its units fit on a GPU. Those that only answer from stored scores fit nothing."""
        return bool(self.sets and self.arm.recipe.learner.device)


class Backlog:
    """The units of the present round that the ledger does not show as done. `total` counts the done ones too.

    While a race is open, the estimates include its final, as if the costliest arms reached it.
    """

    def __init__(self, manifest: Manifest, ledger: Ledger) -> None:
        self.costs = CostModel(manifest, ledger.timings)
        self.queues: list[ArmQueue] = []
        self.total = 0
        self.refits = 0  # finished units that must be fitted again, for scores that they did not keep
        self.manifest, self._ledger = manifest, ledger
        for owed in _distinct_arms(manifest):
            self.queues += (queues := self._queues(owed))
            self.total += len(owed.units)
            to_fit = (
                ledger[request.unit]
                for queue in queues
                if queue.sets & OUTER_SETS
                for request in queue.requests
            )
            self.refits += sum(bool(state.answered or state.kept) for state in to_fit)

    def __len__(self) -> int:
        return sum(len(queue.requests) for queue in self.queues)

    @cached_property
    def final(self) -> list[ArmQueue]:
        """What the open races' finals would owe. The first use should come after any pilot fits."""
        if not (manifest := self.manifest).is_racing:
            return []
        costliest = sorted(manifest.fitted_arms, key=lambda arm: -self.costs.seconds(arm, TESTED))
        return [
            queue
            for owed in _distinct_arms(manifest.after_race(costliest))
            if owed.arm.stage == "final"
            for queue in self._queues(
                owed._replace(units=[unit for unit in owed.units if unit.iteration or owed.arm.is_nested])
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

        Longest first, a round ends about when the average core does, or with its longest unit.
        """
        return sum(
            max([self.seconds_of(stage) / cores, *map(self.unit_seconds, stage)])
            for stage in (self.queues, self.final)
        )

    def disk_bytes(self) -> float:
        return sum(
            len(queue.requests)
            * self.costs.disk_bytes(queue.arm, queue.sets, len(queue.requests[0].duty.questions))
            for queue in (*self.queues, *self.final)
        )

    def worker_memory(self) -> float:
        """The bytes that one worker needs for the largest arm."""
        return max((self.costs.memory_bytes(queue.arm) for queue in (*self.queues, *self.final)), default=0)

    def batches(self, *, by_worth: bool = False) -> Iterator[tuple[ArmQueue, tuple[UnitRequest, ...]]]:
        """Every unit, in the order to start them: longest first, which ends soonest, or else `by_worth`.

        Each is a batch of its own, unless there are thousands of short ones.
        """
        largest = 1 if len(self) <= MAX_SINGLE_UNITS else len(self) // MIN_BATCHES
        longest_first = sorted(self.queues, key=self.unit_seconds, reverse=True)
        for queue, requests in (
            self._by_worth() if by_worth else ((one, one.requests) for one in longest_first)
        ):
            size = max(1, min(largest, int(BATCH_SECONDS / self.unit_seconds(queue))))
            for start in range(0, len(requests), size):
                yield queue, tuple(requests[start : start + size])

    def _by_worth(self) -> list[tuple[ArmQueue, list[UnitRequest]]]:
        """The units of one iteration after another, and within that, of one arm after another.

        The data sets take turns, so that each soon has an answer.
        """
        by_dataset: defaultdict[str, list[Arm]] = defaultdict(list)
        for arm in sorted(self.manifest.fitted_arms, key=lambda arm: self.costs.seconds(arm, TESTED)):
            by_dataset[arm.dataset].append(arm)
        places = {
            arm.coordinates: (place, turn)
            for turn, arms in enumerate(by_dataset.values())
            for place, arm in enumerate(self._worthiest_first(arms))
        }
        parts = [
            (queue, list(requests))
            for queue in self.queues
            for _, requests in groupby(queue.requests, lambda request: request.unit.iteration)
        ]
        return sorted(parts, key=lambda part: (part[1][0].unit.iteration, places[part[0].arm.coordinates]))

    def _worthiest_first(self, cheapest_first: list[Arm]) -> list[Arm]:
        """One data set's arms: its cheapest model, the baseline and the blend's members, and then the rest.

        Of the rest, each classifier has one arm before any has two.
        """
        first = next((arm for arm in cheapest_first if not arm.is_baseline), None)
        seen, ranks = Counter[str](), {}
        for arm in cheapest_first:
            seen[arm.classifier] += 1
            is_core = self.manifest.needs_no_place(arm) and (seen[arm.classifier] == 1 or not arm.is_baseline)
            ranks[arm.coordinates] = -1 if arm is first else 0 if is_core else seen[arm.classifier]
        return sorted(cheapest_first, key=lambda arm: ranks[arm.coordinates])

    def _queues(self, owed: "_Owed") -> list[ArmQueue]:
        index, arm, units, by_fold = owed

        @cache
        def left(fold: int, answered: frozenset[str], kept: frozenset[str]) -> tuple[Duty, ScoreSets]:
            questions, for_judge = by_fold[fold]
            # With nothing left to answer, the unit is here for its scores, which the study now keeps.
            asked = tuple(question for question in questions if question.key not in answered) or questions
            duty = Duty(asked, for_judge)
            return duty, duty.sets(arm.recipe).difference(kept)

        queues: dict[ScoreSets, ArmQueue] = {}
        for unit in units:
            state = self._ledger[unit]
            is_out = arm.stage == "dropped" and state.error  # it is tried again when the race is
            if not is_out and not state.is_done(by_fold[unit.fold], self.manifest.study.keep_scores):
                duty, sets = left(unit.fold, state.answered, frozenset(state.kept))
                if sets not in queues:
                    queues[sets] = ArmQueue(index, arm, sets)
                queues[sets].requests.append(UnitRequest(unit, duty, state.kept))
        return list(queues.values())


class _Owed(NamedTuple):
    place: int  # of the arm, in the manifest
    arm: Arm
    units: list[Unit]
    duties: list[Duty]  # by fold


def _distinct_arms(manifest: Manifest) -> Iterable[_Owed]:
    """What each arm owes in this round. Two names for one recipe run once, for the duties of both."""
    distinct: dict[str, _Owed] = {}
    for index, arm in enumerate(manifest.arms):
        if arm.has_results and not arm.is_blend:
            owed = _Owed(index, arm, manifest.units(arm), duties(manifest, arm))
            first = distinct.get(arm.recipe.key, owed)
            distinct[arm.recipe.key] = first._replace(
                units=max(first.units, owed.units, key=len),
                duties=list(map(Duty.joined, first.duties, owed.duties)),
            )
    return distinct.values()
