"""From a study to its arms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from threshgrid import threshold
from threshgrid.tasks.data.column import MAX_LEVELS
from threshgrid.tasks.data.limits import MAX_CELLS
from threshgrid.tasks.data.schema import Schema
from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.gpus import on_device
from threshgrid.tasks.fitting.imports import search_also
from threshgrid.tasks.fitting.learners import BUILT_IN, learner_for
from threshgrid.tasks.fitting.recipe import Component, Conventions, Recipe
from threshgrid.tasks.fitting.samplers import reads_features, sampled_counts, takes_ratio
from threshgrid.tasks.planning.components import check_learner, learner_component, sampler_component
from threshgrid.tasks.planning.design import ClassCounts
from threshgrid.tasks.planning.obstacles import obstacle
from threshgrid.tasks.store.manifest import Arm, DataRecord, Design
from threshgrid.tasks.study.classifiers import ClassifierSettings
from threshgrid.tasks.study.model import SAMPLERS, UNSAMPLED, Params, Study
from threshgrid.tasks.study.presets import PRESETS
from threshgrid.tasks.study.ratio import ORIGINAL, negatives_per_positive

MAX_ARMS = 5_000
MAX_UNITS = 1_000_000
MAX_RESULT_ROWS = 20_000_000
CAPS = (100, 50, 20, 10)  # negatives for each positive, that the default arms train on in a large table
ENOUGH_NEGATIVES = 200_000
MAX_FITTED_ROWS = 1_000_000
LONG_ROWS = 3_000_000  # from which scoring takes most of a run's time
ONEDAL_BINS: Params = {"max_bins": 4096}  # its own 256 hide a rare class in the outermost bin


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
