"""`run.json`: the resolved study, the data it read, and the arms that follow from both."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import Field

from threshgrid import threshold
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.recipe import Conventions, DataIdentity, Recipe, Splits
from threshgrid.tasks.fitting.splits import ClassSizes
from threshgrid.tasks.screening.findings import Findings, Leak, unconfirmed
from threshgrid.tasks.settings import Settings
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.study.model import BASELINE, UNSAMPLED, Study, TuneOn
from threshgrid.tasks.words import listed

FORMAT_VERSION = 3
ANSWER_VERSION = 1  # raise it when the same scores start to give other answers

Stage = Literal["heat", "dropped", "final"]
OUT_OF_TIME = "the time limit came before it had finished"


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


class StoredPart(Settings):
    """Some consecutive rows of a large table."""

    content: str  # a hash of their arrays
    extras: str | None  # a hash of the file with their extras
    rows: int


class DataRecord(Settings):
    """One data set, as it was read. Of a large table, `identity` and `extras` describe the sample too."""

    reading: str  # a hash of the files and of the settings that they were read with
    file_sha256: str | None  # None for a DataFrame
    identity: DataIdentity
    extras: dict[str, str]  # a hash for each column kept beside the features
    columns: Schema
    rows: int
    positives: int
    recipe_version: int
    conventions: Conventions = Conventions()
    findings: Findings = Findings()
    is_large: bool = False  # then its rows are in `parts`, or will be after intake
    parts: tuple[StoredPart, ...] = ()


class Design(Settings):
    """How one data set is split."""

    splits: Splits
    draws: tuple[int, ...] | None = None  # each iteration's partition, if some repeats had to be passed over
    tested: ClassSizes | None = None  # how many independent rows one iteration tests
    periods: tuple[tuple[str, str], ...] = ()  # the first and last time that each fold tests, if known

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
    members: tuple[ArmCoordinates, ...] = ()  # of a blend, which has no units of its own

    @property
    def is_baseline(self) -> bool:
        return self.recipe.learner.name == BASELINE

    @property
    def is_blend(self) -> bool:
        return self.recipe.learner.name == BLEND

    @property
    def has_results(self) -> bool:
        return not self.skipped and (self.stage != "dropped" or self.recipe.conventions.lists_dropped)

    @property
    def runs_in_full(self) -> bool:
        """Whether no race holds it to the first round: one iteration, with no inner fits."""
        return self.stage in (None, "final")

    @property
    def is_nested(self) -> bool:
        """Whether each of its units makes its own out-of-fold scores, by inner fits."""
        return self.runs_in_full and self.recipe.splits.inner_folds is not None

    def is_judged(self, tune_on: TuneOn) -> bool:
        """Whether it takes more than one unit's scores to tune it on those rows."""
        return self.is_blend or (tune_on == "out_of_fold" and not self.is_nested)

    def at_stage(self, stage: Stage | None) -> Self:
        return self.model_copy(update={"stage": stage})

    @property
    def coordinates(self) -> ArmCoordinates:
        return ArmCoordinates(self.dataset, self.classifier, self.sampler, self.ratio)

    @property
    def title(self) -> str:
        """Its name for a reader, such as "xgboost 1:9"."""
        if self.is_blend:
            return self.classifier
        sampler = "" if self.sampler in (UNSAMPLED, "undersample") else f" {self.sampler}"
        return f"{self.classifier}{sampler} {self.ratio}"


class Cut(Settings):
    """How a time limit ended a run early. The rest of its manifest describes only what was completed."""

    time_limit: str
    iterations: int  # that the study asks for
    is_late: bool = False  # whether it had to go on for its first model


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
    cut: Cut | None = None

    @property
    def asked_study(self) -> Study:
        """The study in full, which a later run goes on with."""
        return self.study.model_copy(update={"iterations": self.cut.iterations}) if self.cut else self.study

    @cached_property
    def runnable_arms(self) -> list[Arm]:
        return [arm for arm in self.arms if not arm.skipped]

    @cached_property
    def fitted_arms(self) -> list[Arm]:
        """The arms that have units."""
        return [arm for arm in self.runnable_arms if not arm.is_blend]

    @cached_property
    def blends(self) -> dict[str, Arm]:
        """The blend of each data set that has one."""
        return {arm.dataset: arm for arm in self.runnable_arms if arm.is_blend}

    def members(self, arm: Arm) -> list[Arm]:
        """The arms whose units give this one's scores: a blend's members, or else the arm itself."""
        return list(map(self.arm_at, arm.members)) or [arm]

    @cached_property
    def entrants(self) -> list[Arm]:
        """The arms that are or were in a race."""
        return [arm for arm in self.arms if arm.stage]

    @property
    def is_racing(self) -> bool:
        """Whether a race is still to be decided. A time limit closes it as it stands."""
        return not self.cut and any(arm.stage == "heat" for arm in self.entrants)

    def needs_no_place(self, arm: Arm) -> bool:
        """Whether it goes on to a race's final in any case: as the baseline, the blend or a member."""
        blend = self.blends.get(arm.dataset)
        return arm.is_baseline or arm.is_blend or bool(blend and arm.coordinates in blend.members)

    def finalists_among(self, best_first: Iterable[Arm]) -> list[Arm]:
        """The arms that win a place in the open races, if the first round ends in that order.

        Each classifier's best arm comes before any second one, as two ratios of a classifier are much alike.
        """
        arms = [arm for arm in best_first if arm.stage == "heat" and not self.needs_no_place(arm)]
        best = {(arm.dataset, arm.classifier): arm for arm in reversed(arms)}
        places: defaultdict[str, set[str]] = defaultdict(set)  # two names for one recipe share a place
        for arm in sorted(arms, key=lambda arm: best[arm.dataset, arm.classifier] is not arm):
            if len(places[arm.dataset]) < self.study.places:
                places[arm.dataset].add(arm.recipe.key)
        return [arm for arm in arms if arm.recipe.key in places[arm.dataset]]

    def after_race(self, best_first: Iterable[Arm]) -> Self:
        """The manifest with its races decided, if the first round ends in that order."""
        winners = {arm.coordinates for arm in self.finalists_among(best_first)}
        return self.with_stages(
            lambda arm: "final" if arm.coordinates in winners or self.needs_no_place(arm) else "dropped"
        )

    def with_stages(self, stage_of: Callable[[Arm], Stage | None], **changes: object) -> Self:
        """The manifest with each entrant at that stage, and with any `changes` to its study."""
        return self.with_arms(
            (arm.at_stage(stage_of(arm)) if arm.stage else arm for arm in self.arms), **changes
        )

    def with_arms(self, arms: Iterable[Arm], **changes: object) -> Self:
        fields = {name: getattr(self, name) for name in type(self).model_fields}  # a copy would keep caches
        return self.model_validate(
            fields | {"arms": tuple(arms), "study": self.study.model_copy(update=changes)}
        )

    def absence(self, arm: Arm) -> str | None:
        """Why the arm has no results, or None if it has."""
        return None if arm.has_results else arm.skipped or "dropped from the race after its first round"

    def arm_at(self, coordinates: Iterable[object]) -> Arm:
        """The arm with those coordinates, as a table's first four columns give them."""
        return self._arms_by_coordinates[ArmCoordinates(*map(str, coordinates))]

    @cached_property
    def _arms_by_coordinates(self) -> dict[ArmCoordinates, Arm]:
        return {arm.coordinates: arm for arm in self.arms}

    @property
    def cap_notices(self) -> list[str]:
        """Sentences for each large table whose models do not train on all of its rows by default."""
        notices = []
        for arm in {arm.dataset: arm for arm in self.fitted_arms if arm.recipe.max_rows}.values():
            ratio = f"{arm.ratio.partition(':')[2]} negatives for each positive" if arm.recipe.sampler else ""
            most = f"{arm.fitted_rows:,} rows at most" if arm.fitted_rows == arm.recipe.max_rows else ""
            if caps := listed(list(filter(None, [ratio, most]))):
                notices.append(
                    f"{arm.dataset} is large, so each model trains on {caps}, drawn at random. The tests, "
                    "thresholds and probabilities refer to all rows."
                )
        return notices

    @property
    def skip_notices(self) -> list[str]:
        """A sentence for each data set that is left out, and for each reason to skip arms of the others."""
        ratios_run = {(arm.dataset, arm.ratio) for arm in self.arms if arm.skipped in (None, OUT_OF_TIME)}
        notices = [f"{name} is left out. {fault}" for name, fault in self.left_out.items()]
        unable = (arm for arm in self.arms if arm.skipped not in (None, OUT_OF_TIME))  # a cut has one notice
        for arm in sorted(unable, key=lambda arm: arm.is_blend):
            subject = (
                arm.title if arm.is_blend or (arm.dataset, arm.ratio) in ratios_run else f"Ratio {arm.ratio}"
            )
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

    def iterations(self, arm: Arm) -> int:
        return self.study.iterations if arm.runs_in_full else 1

    def units(self, arm: Arm) -> list[Unit]:
        iterations, folds = range(self.iterations(arm)), range(arm.recipe.splits.folds)
        return [Unit(arm.recipe.key, iteration, fold) for iteration in iterations for fold in folds]

    def questions(self, arm: Arm) -> tuple[Question, ...]:
        """The questions that are asked of each fold of the arm: every technique on every `tune_on`.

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

    def judged_questions(self, arm: Arm) -> list[Question]:
        return [question for question in self.questions(arm) if arm.is_judged(question.tune_on)]

    def _key(self, arm: Arm, tune_on: TuneOn, technique: str) -> str:
        costs = [self.data[arm.dataset].extras[column] for column in threshold.parse(technique).columns]
        costs += [str(part.extras) for part in self.data[arm.dataset].parts if costs]
        tuning = f"judged {tune_on}" if arm.is_judged(tune_on) else tune_on
        return digest(ANSWER_VERSION, tuning, technique, self.study.datasets[arm.dataset].prevalence, costs)
