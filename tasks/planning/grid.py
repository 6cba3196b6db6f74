"""From a study to its arms: which can run, which are blended, and which enter a race."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.tasks.data.limits import MAX_CELLS
from threshgrid.tasks.data.schema import MAX_LEVELS, Schema
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import search_also
from threshgrid.tasks.fitting.learners import BUILT_IN, build_estimator, learner_for, on_device
from threshgrid.tasks.fitting.recipe import Component, Conventions, Recipe, Splits
from threshgrid.tasks.fitting.samplers import (
    bare_sampler,
    reads_features,
    sampled_counts,
    sampling_type,
    takes_ratio,
)
from threshgrid.tasks.planning.components import check_learner, learner_component, sampler_component
from threshgrid.tasks.planning.design import ClassCounts
from threshgrid.tasks.store.manifest import Arm, DataRecord, Design, Manifest
from threshgrid.tasks.study.classifiers import (
    BLEND,
    ORIGINAL,
    PRESETS,
    ClassifierSettings,
    Preset,
    negatives_per_positive,
)
from threshgrid.tasks.study.model import SAMPLERS, UNSAMPLED, Params, Study
from threshgrid.threshold.estimators import weight_keyword

MAX_ARMS = 5_000
MAX_UNITS = 1_000_000
MAX_RESULT_ROWS = 20_000_000
CAPS = (100, 50, 20, 10)  # negatives for each positive, that the default arms train on in a large table
ENOUGH_NEGATIVES = 200_000
MAX_FITTED_ROWS = 1_000_000
LONG_ROWS = 3_000_000  # from which scoring takes most of a run's time
ONEDAL_BINS: Params = {"max_bins": 4096}  # its own 256 hide a rare class in the outermost bin

MAX_KEPT = 0.5  # of the rows; a larger sample gives much the same model as all of them


class Sampling(NamedTuple):
    sampler: str
    ratio: str
    component: Component | None


class Grid:
    """Checks the classifiers and samplers, which needs no data, then crosses them with each data set."""

    def __init__(self, study: Study) -> None:
        _refuse_oversize(study)
        _refuse_weighted_guarantee(study)
        search_also(study.home)
        self.study = study
        self._samplings = list(_samplings(study))
        _refuse_synthetic_frames(study, self._samplings)
        self._probabilities: dict[str, bool] = {}
        self._classifiers: dict[str, tuple[ClassifierSettings, list[Sampling]]] = {}
        self._add(study.classifiers, self._samplings)
        self._add(study.searches, self._samplings[-1:])
        learners = (
            self._learner(name, ratio, Conventions()) for name in self._classifiers for ratio in study.ratios
        )
        if study.slurm.gpus and not any(learner.device for learner in learners):
            raise InputError(
                "Only XGBoost and CatBoost can use a GPU, and this study would fit neither on one. Add one "
                "of them to the classifiers, or pass --gpus 0."
            )

    def arms(self, name: str, record: DataRecord, design: Design, counts: list[ClassCounts]) -> Iterator[Arm]:
        """The arms of one data set. `counts` are the classes' sizes in its training folds."""
        standardize, capped = self.study.datasets[name].standardize, self._capped(record)
        for classifier, (_, samplings) in self._classifiers.items():
            for sampling in [capped] if capped else samplings:
                learner = self._learner(classifier, sampling.ratio, record.conventions, record.columns)
                if capped and record.rows > LONG_ROWS:
                    lighter = PRESETS[classifier].lighter if classifier in PRESETS else {}
                    learner = learner.model_copy(update={"params": learner.params | dict(lighter)})
                recipe = Recipe(
                    recipe_version=record.recipe_version,
                    conventions=record.conventions,
                    seed=self.study.seed,
                    data=record.identity,
                    standardize=standardize and tuple(sorted(standardize)),
                    splits=design.splits,
                    sampler=sampling.component,
                    ratio=sampling.ratio,
                    learner=learner,
                    max_rows=MAX_FITTED_ROWS if capped else None,
                )
                fitted_rows = max(_fitted_rows(sampling, fold) for fold in counts)
                fitted_rows = min(fitted_rows, recipe.max_rows or fitted_rows)
                yield Arm(
                    dataset=name,
                    classifier=classifier,
                    sampler=sampling.sampler,
                    ratio=sampling.ratio,
                    recipe=recipe,
                    probabilities=self._check(learner),
                    fitted_rows=fitted_rows,
                    skipped=obstacle(self.study, name, recipe, counts)
                    or (None if record.is_large else _too_wide(learner, record.columns, fitted_rows)),
                )

    def _capped(self, record: DataRecord) -> Sampling | None:
        """The one sampling that a large table gets, if the study leaves its arms to the effort."""
        study, effort = self.study, self.study.planned_effort
        is_default = (tuple(study.classifiers), study.ratios) == (effort.classifiers, effort.ratios)
        if not (record.is_large and is_default and study.samplers == Study.model_fields["samplers"].default):
            return None
        ratio = next((one for one in CAPS if one * record.positives <= ENOUGH_NEGATIVES), CAPS[-1])
        if 2 * ratio * record.positives > record.rows:
            return Sampling(UNSAMPLED, ORIGINAL, None)
        return Sampling(
            "undersample", f"1:{ratio}", sampler_component("undersample", study.samplers["undersample"])
        )

    def _add(self, tables: Mapping[str, ClassifierSettings], samplings: list[Sampling]) -> None:
        for table_name, table in tables.items():
            for name, settings in table.singles(table_name, self.study.seed):
                self._classifiers[name] = settings, samplings
                for ratio in (*self.study.ratios, *settings.by_ratio):
                    with _within(f"classifiers.{name}"):
                        self._check(self._learner(name, ratio, Conventions()))

    def _learner(
        self, name: str, ratio: str, conventions: Conventions, schema: Schema | None = None
    ) -> Component:
        settings, _ = self._classifiers[name]
        fine_bins = ONEDAL_BINS if settings.engine and conventions.has_fine_bins else {}
        component = learner_component(name, settings, fine_bins | settings.params_at(ratio))
        component = on_device(component, has_gpus=self.study.slurm.gpus > 0)
        if settings.form or settings.raw_frame or not conventions.has_forms:
            return component
        learner = learner_for(component)
        is_wide = schema and component.name in BUILT_IN and schema.width - len(schema.features) >= MAX_LEVELS
        # One-hot columns would lose the rarer levels, and fill the memory.
        form = learner.form or (("plain" if learner.default_trees else "smooth") if is_wide else None)
        return component.model_copy(update={"form": form})

    def _check(self, learner: Component) -> bool:
        key = digest(learner.model_dump())
        if key not in self._probabilities:
            samplers = {sampling.component.name for sampling in self._samplings if sampling.component}
            self._probabilities[key] = check_learner(
                learner,
                row_weights=all(data.weight for data in self.study.datasets.values()),
                class_weights="class_weight" in samplers,
            )
        return self._probabilities[key]


def _samplings(study: Study) -> Iterator[Sampling]:
    ratios = sorted(set(study.ratios) - {ORIGINAL}, key=negatives_per_positive)
    for name, settings in study.samplers.items():
        if not ratios and (settings.sampler or name) in SAMPLERS and not settings.params:
            continue  # it has nothing to do, and its library is slow to import
        with _within(f"samplers.{name}"):
            component = sampler_component(name, settings)
        for ratio in ratios if takes_ratio(component) else [ORIGINAL]:
            yield Sampling(name, ratio, component)
    if ORIGINAL in study.ratios:
        yield Sampling(UNSAMPLED, ORIGINAL, None)


def _fitted_rows(sampling: Sampling, counts: ClassCounts) -> int:
    return sum(sampled_counts(sampling.component, sampling.ratio, *counts) if sampling.component else counts)


def _too_wide(learner: Component, schema: Schema, rows: int) -> str | None:
    if learner.form or learner.raw_frame or rows * schema.width <= MAX_CELLS:
        return None
    return (
        f"one-hot coding would give it {schema.width:,} columns and over {MAX_CELLS:,} cells, so it needs "
        'form = "plain"'
    )


def _refuse_oversize(study: Study) -> None:
    arms_per_dataset = sum(table.size for table in study.classifiers.values()) * (
        len(study.samplers) * len(set(study.ratios) - {ORIGINAL}) + (ORIGINAL in study.ratios)
    )
    arms_per_dataset += sum(table.size for table in study.searches.values())
    folds = sum(data.folds or study.folds for data in study.datasets.values())
    units = arms_per_dataset * folds * study.iterations
    for what, size, limit in (
        ("arms", arms_per_dataset * len(study.datasets), MAX_ARMS),
        ("units", units, MAX_UNITS),
        ("result rows", units * len(study.tune_on) * len(study.techniques), MAX_RESULT_ROWS),
    ):
        if size > limit:
            raise InputError(
                f"This study has {size:,} {what}, and the limit is {limit:,}. "
                "Use fewer iterations, ratios, classifiers, settings or techniques, "
                "or split it into several studies."
            )


def _refuse_synthetic_frames(study: Study, samplings: list[Sampling]) -> None:
    samplers = (one.sampler for one in samplings if one.component and reads_features(one.component.name))
    for sampler, (name, table) in product(samplers, study.classifiers.items()):
        if table.raw_frame:
            raise InputError(
                f"{name} takes the raw frame, but the sampler {sampler} needs rows of numbers. "
                "Put that sampler in the pipeline, after its own encoding, or leave one of them out."
            )


def _refuse_weighted_guarantee(study: Study) -> None:
    for technique in map(threshold.parse, study.techniques):
        if technique.needs_holdout and any(data.weight for data in study.datasets.values()):
            raise InputError(
                f"`{technique}` holds only for rows of equal weight. Leave out `weight`, or use a plain "
                f"constraint: `{technique.objective_name} if {technique.constraints[0]}`."
            )


@contextmanager
def _within(table: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{table}: {error}") from None


def obstacle(study: Study, dataset: str, recipe: Recipe, counts: list[ClassCounts]) -> str | None:
    """What keeps the recipe from running on training folds with these class counts, if anything."""
    present = min(fold.negatives / fold.positives for fold in counts)
    if recipe.ratio != ORIGINAL and negatives_per_positive(recipe.ratio) > present:
        return f"the training rows have only {present:.3g} negatives for each positive"

    estimator = build_estimator(learner_for(recipe.learner), recipe.learner.params, seed=0)
    if study.datasets[dataset].weight and not weight_keyword(estimator):
        return "the classifier takes no row weights"

    fit = _smallest_fit(study, recipe.splits, min(counts))
    if recipe.sampler and fit.positives <= (needed := _sampler_neighbours(recipe.sampler)):
        return f"the sampler needs {needed + 1} positives, but some models would get only {fit.positives}"
    rows = sum(sampled_counts(recipe.sampler, recipe.ratio, *fit) if recipe.sampler else fit)
    if rows < (needed := _neighbours(estimator)):
        return f"the classifier needs {needed} rows, but would sometimes get only {rows}"
    return None


def _smallest_fit(study: Study, splits: Splits, fold: ClassCounts) -> ClassCounts:
    """What is left of a training fold once the tuning rows are set aside."""
    parts = splits.inner_folds or (0 if splits.is_random else 2)
    left = {
        "out_of_fold": ClassCounts(*(count * (parts - 1) // parts for count in fold)) if parts else fold,
        "holdout": ClassCounts(*(round(count * (1 - study.holdout)) for count in fold)),
    }
    return min(left.get(tune_on, fold) for tune_on in study.tuning_sets)


def _sampler_neighbours(sampler: Component) -> int:
    """How many other positives a synthetic one is made from. Unless told, `smote` makes do with fewer."""
    if sampler.name == "smote" and "k_neighbors" not in sampler.params:
        return 0
    resampler = bare_sampler(sampler)
    return _neighbours(resampler) if sampling_type(resampler) == "over-sampling" else 0


def _neighbours(estimator: object) -> int:
    asked = (getattr(estimator, name, None) for name in ("k_neighbors", "n_neighbors"))
    return next((count for count in asked if isinstance(count, int)), 0)


def lineup_of(study: Study, arms: list[Arm], width: int) -> list[Arm]:
    """One data set's arms, less those that a race has no time for, and after their blend if there is one.

    `width` is the number of encoded columns.
    """
    if study.races:
        arms = [arm.model_copy(update={"skipped": arm.skipped or _waste(arm, arms, width)}) for arm in arms]
        plainest = _least_sampled(arms)
        arms = [
            arm for arm in arms if _tries_sampling(study, arm) or plainest.get(arm.classifier, arm) is arm
        ]
    return [_blend(arms), *arms] if study.blend else arms


def entered(manifest: Manifest) -> Manifest:
    """The manifest with the arms of each race at its start.

    A race needs a second fold to tune on, work to save after its first round, and arms that it can drop.
    """
    study = manifest.study
    if not study.races or (study.iterations == 1 and study.inner_folds is None):
        return manifest
    needs_probabilities = threshold.parse(study.techniques[0]).needs_probabilities
    able = [arm for arm in manifest.runnable_arms if arm.probabilities or not needs_probabilities]
    rivals = {(arm.dataset, arm.recipe.key) for arm in able if not manifest.needs_no_place(arm)}
    counts = Counter(dataset for dataset, _ in rivals)
    starters = {
        arm.coordinates for arm in able if counts[arm.dataset] > study.places and arm.recipe.splits.folds > 1
    }
    return manifest.with_arms(
        arm.at_stage("heat" if arm.coordinates in starters else None) for arm in manifest.arms
    )


def _blend(arms: list[Arm]) -> Arm:
    """The blend of each classifier's least sampled arm or, where there is one classifier, of all its arms."""
    able = [arm for arm in arms if not arm.skipped and not arm.is_baseline]
    members = list(plainest.values()) if len(plainest := _least_sampled(able)) > 1 else able
    learner = Component(name=BLEND, params={"members": [arm.recipe.key for arm in members]})
    shared = arms[0].recipe.model_dump(exclude={"sampler", "ratio", "learner"})
    return Arm(
        dataset=arms[0].dataset,
        classifier=BLEND,
        sampler=UNSAMPLED,
        ratio=ORIGINAL,
        recipe=Recipe(**shared, ratio=ORIGINAL, learner=learner),
        probabilities=True,
        fitted_rows=max((arm.fitted_rows for arm in members), default=0),
        skipped=None if len(members) > 1 else "it needs two arms beside the baseline",
        members=tuple(arm.coordinates for arm in members),
    )


def _least_sampled(arms: list[Arm]) -> dict[str, Arm]:
    """By classifier, its arm that changes the rows least, of those that can run."""
    plainest: dict[str, Arm] = {}
    for arm in (arm for arm in arms if not arm.skipped):
        plainest[arm.classifier] = max(
            plainest.get(arm.classifier, arm),
            arm,
            key=lambda one: (negatives_per_positive(one.ratio), not one.recipe.sampler),
        )
    return plainest


def _preset(arm: Arm) -> Preset | None:
    """The preset that the arm is named after, unless that name stands for a learner of the user's choice."""
    preset = PRESETS.get(arm.classifier.partition("(")[0])
    return preset if preset and preset.learner == arm.recipe.learner.name else None


def _tries_sampling(study: Study, arm: Arm) -> bool:
    """Of an effort's own classifiers, one is enough to show whether sampling helps."""
    is_default = tuple(study.classifiers) == study.planned_effort.classifiers
    return not (arm.is_baseline or (is_default and (preset := _preset(arm)) and not preset.tries_sampling))


def _waste(arm: Arm, arms: list[Arm], width: int) -> str | None:
    """Why a race should not spend its time on a default classifier's arm, if there is a reason."""
    if (preset := _preset(arm)) is None or "(" in arm.classifier:  # a setting of a search
        return None
    whole = next((one.fitted_rows for one in arms if one.sampler == UNSAMPLED), 0)
    if arm.sampler == "undersample" and whole and arm.fitted_rows > MAX_KEPT * whole:
        return "that ratio keeps most of the rows, so it would give much the same model as all of them"
    if preset.max_cells and arm.fitted_rows * width > preset.max_cells:
        return "it is too slow for a race on this many rows and columns"
    return None
