"""`run.json`: the resolved study, the data it read, and the arms that follow from both."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import Field

from threshgrid import threshold
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.recipe import DataIdentity, Recipe, Splits
from threshgrid.tasks.screening.findings import Findings, Leak, unconfirmed
from threshgrid.tasks.settings import Settings
from threshgrid.tasks.study.model import BASELINE, UNSAMPLED, Study, TuneOn, most_trusted

FORMAT_VERSION = 3
ANSWER_VERSION = 1  # raise it when the same scores start to give other answers

Stage = Literal["heat", "failed", "dropped", "final"]


class Unit(NamedTuple):
    """One arm on one fold of one iteration: the least work that is run and stored."""

    recipe: str  # its key; arms with equal recipes share their units
    iteration: int
    fold: int


class Question(NamedTuple):
    """One row of the results, asked of every unit of an arm."""

    key: str  # covers all that decides the answer, given the scores
    tune_on: TuneOn
    technique: str
    dataset: str  # whose prevalence and costs it is answered with


class DataRecord(Settings):
    """One data set, as it was read."""

    reading: str  # a hash of the files and of the settings that they were read with
    file_sha256: str | None  # None for a DataFrame
    identity: DataIdentity
    extras: dict[str, str]  # a hash for each column kept beside the features
    columns: Schema
    rows: int
    positives: int
    recipe_version: int = 1
    findings: Findings = Findings()


class ClassSizes(NamedTuple):
    """How many rows of equal weight each class is worth."""

    positives: float
    negatives: float

    def split_into(self, parts: int) -> "ClassSizes":
        return ClassSizes(self.positives / parts, self.negatives / parts)


class Design(Settings):
    """How one data set is split."""

    splits: Splits
    draws: tuple[int, ...] | None = None  # each iteration's partition, if some repeats had to be passed over
    tested: ClassSizes | None = None  # how many independent rows one iteration tests
    heat: tuple[int, ...] = ()  # the folds of the first iteration that a race starts on

    def draw(self, iteration: int) -> int:
        return iteration if self.draws is None else self.draws[iteration]


class ArmCoordinates(NamedTuple):
    """The names that tell an arm from the others of its study. Every table starts with them."""

    dataset: str
    classifier: str
    sampler: str
    ratio: str


class Arm(Settings):
    """One classifier, sampler and ratio on one data set."""

    dataset: str
    classifier: str
    sampler: str
    ratio: str
    recipe: Recipe
    probabilities: bool  # False for a learner that has only decision_function
    fitted_rows: int  # in the largest training fold, after sampling
    skipped: str | None = None  # why it cannot run
    stage: Stage | None = None  # how far it has come in a race; None if it is in none

    @property
    def is_baseline(self) -> bool:
        return self.recipe.learner.name == BASELINE

    @property
    def has_results(self) -> bool:
        """Whether it runs every fold, and so belongs in the results."""
        return not self.skipped and self.stage in (None, "final")

    @property
    def is_out(self) -> bool:
        """Whether a heat has ended its race."""
        return self.stage in ("failed", "dropped")

    def at_stage(self, stage: Stage) -> Self:
        return self.model_copy(update={"stage": stage})

    @property
    def coordinates(self) -> ArmCoordinates:
        return ArmCoordinates(self.dataset, self.classifier, self.sampler, self.ratio)

    @property
    def title(self) -> str:
        """Its name for a reader, such as "xgboost 1:9"."""
        sampler = "" if self.sampler in (UNSAMPLED, "undersample") else f" {self.sampler}"
        return f"{self.classifier}{sampler} {self.ratio}"


class Manifest(Settings):
    """The content of run.json."""

    format_version: int = FORMAT_VERSION
    study: Study
    data: dict[str, DataRecord]
    designs: dict[str, Design]
    arms: tuple[Arm, ...]
    earlier_arms: tuple[Arm, ...] = ()  # outside the present grid, but with units in the folder
    versions: dict[str, str]
    left_out: dict[str, str] = Field(default_factory=dict)  # the fault of each data set that is not in `data`

    @cached_property
    def runnable_arms(self) -> list[Arm]:
        return [arm for arm in self.arms if not arm.skipped]

    @cached_property
    def entrants(self) -> list[Arm]:
        """The arms that are or were in a heat."""
        return [arm for arm in self.arms if arm.stage]

    @property
    def is_racing(self) -> bool:
        """Whether a heat is still to be decided."""
        return any(arm.stage == "heat" for arm in self.entrants)

    def finalists_among(self, best_first: Iterable[Arm]) -> list[Arm]:
        """The arms that go on from the open heats, if they end in that order. The baseline always does.

        Each classifier's best arm comes before any second one, as two ratios of a classifier are much alike.
        """
        arms = [arm for arm in best_first if arm.stage == "heat"]
        best = {(arm.dataset, arm.classifier): arm for arm in reversed(arms)}
        places: defaultdict[str, set[str]] = defaultdict(set)  # two names for one recipe share a place
        for arm in sorted(arms, key=lambda arm: best[arm.dataset, arm.classifier] is not arm):
            if not arm.is_baseline and len(places[arm.dataset]) < self.study.places:
                places[arm.dataset].add(arm.recipe.key)
        return [arm for arm in arms if arm.is_baseline or arm.recipe.key in places[arm.dataset]]

    def with_arms(self, arms: Iterable[Arm]) -> Self:
        fields = {name: getattr(self, name) for name in type(self).model_fields}  # a copy would keep caches
        return self.model_validate(fields | {"arms": tuple(arms)})

    def absence(self, arm: Arm) -> str | None:
        """Why the arm has no results, or None if it has."""
        if arm.stage == "failed":
            return "left out of the final because a fold of the race failed"
        if arm.stage == "dropped":
            return f"dropped from the race after {len(self.designs[arm.dataset].heat)} folds"
        return "the race is not decided yet" if arm.stage == "heat" else arm.skipped

    def arm_at(self, coordinates: Iterable[object]) -> Arm:
        """The arm with those coordinates, as a table's first four columns give them."""
        return self._arms_by_coordinates[ArmCoordinates(*map(str, coordinates))]

    @cached_property
    def _arms_by_coordinates(self) -> dict[ArmCoordinates, Arm]:
        return {arm.coordinates: arm for arm in self.arms}

    @property
    def skip_notices(self) -> list[str]:
        """A sentence for each data set that is left out, and for each reason to skip arms of the others."""
        ratios_run = {(arm.dataset, arm.ratio) for arm in self.runnable_arms}
        notices = [f"{name} is left out. {fault}" for name, fault in self.left_out.items()]
        for arm in (arm for arm in self.arms if arm.skipped):
            subject = arm.title if (arm.dataset, arm.ratio) in ratios_run else f"Ratio {arm.ratio}"
            notices.append(f"{subject} is skipped for {arm.dataset}: {arm.skipped}.")
        return list(dict.fromkeys(notices))

    def tested(self, dataset: str) -> ClassSizes:
        """How many independent rows of each class one iteration tests."""
        if sizes := self.designs[dataset].tested:
            return sizes
        record = self.data[dataset]
        return ClassSizes(record.positives, record.rows - record.positives)

    def open_leaks(self, dataset: str) -> list[Leak]:
        """The likely leaks that the study does not call known at decision time."""
        return unconfirmed(self.data[dataset].findings.leaks, self.study.datasets[dataset].known)

    def heat_units(self, arm: Arm) -> list[Unit]:
        return [Unit(arm.recipe.key, 0, fold) for fold in self.designs[arm.dataset].heat]

    def heat_tuning(self, arm: Arm) -> dict[Unit, list[Unit]]:
        """The units that judge the heat, each with those on whose scores its thresholds are chosen.

        Under a split by time those are earlier periods, so the first period only serves for tuning.
        """
        units, recipe = self.heat_units(arm), arm.recipe
        if recipe.splits.kind == "time" and recipe.recipe_version > 2 and not self.asked_in_heat(arm):
            return {unit: units[:place] for place, unit in enumerate(units) if place}
        return {unit: [other for other in units if other != unit] for unit in units}

    def owed(self, arm: Arm) -> tuple[list[Unit], tuple[Question, ...]]:
        """The units that the arm runs at its stage, and their questions."""
        if arm.has_results:
            return self.units(arm), self.questions(arm)
        return self.heat_units(arm), self.asked_in_heat(arm)

    def units(self, arm: Arm) -> list[Unit]:
        iterations, folds = range(self.study.iterations), range(arm.recipe.splits.folds)
        return [Unit(arm.recipe.key, iteration, fold) for iteration in iterations for fold in folds]

    def questions(self, arm: Arm) -> tuple[Question, ...]:
        """The questions that each unit of the arm answers: every technique on every `tune_on`.

        A guarantee holds only on a holdout, so it is asked there alone. `prior` is left out for an arm that
        gives no probabilities.
        """
        questions = []
        for technique in map(threshold.parse, self.study.techniques):
            if technique.needs_probabilities and not arm.probabilities:
                continue
            sources: tuple[TuneOn, ...] = ("holdout",) if technique.needs_holdout else self.study.tune_on
            questions += [
                Question(self._key(arm, one, technique.name), one, technique.name, arm.dataset)
                for one in sources
            ]
        return tuple(questions)

    def asked_in_heat(self, arm: Arm) -> tuple[Question, ...]:
        """What the heat's units answer themselves: nothing, unless the study tunes without inner fits."""
        leading = most_trusted(self.study.tune_on)
        if leading in ("out_of_fold", "holdout") or threshold.parse(self.study.techniques[0]).needs_holdout:
            return ()
        return tuple(question for question in self.questions(arm) if question.tune_on == leading)

    def heat_questions(self, arm: Arm) -> tuple[Question, ...]:
        """The heat's questions. Where the study's need inner fits, the other folds' scores stand in."""
        techniques = dict.fromkeys(question.technique for question in self.questions(arm))
        return self.asked_in_heat(arm) or tuple(
            Question(self._key(arm, "heat", name), "out_of_fold", name, arm.dataset) for name in techniques
        )

    def _key(self, arm: Arm, tuning: str, technique: str) -> str:
        costs = [self.data[arm.dataset].extras[column] for column in threshold.parse(technique).columns]
        return digest(ANSWER_VERSION, tuning, technique, self.study.datasets[arm.dataset].prevalence, costs)
