"""All that decides an arm's scores, and nothing else."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.imports import without_pickles
from threshgrid.tasks.settings import Settings
from threshgrid.tasks.study.classifiers import Engine
from threshgrid.tasks.study.learners import Form, Params

# Raise it when the same settings start to give other results. A data set keeps the one it began with.
RECIPE_VERSION = 3


class Conventions(Settings):
    """Details of the method that came with a recipe version. Only an upgraded folder has any turned off."""

    scales_weights: bool = True  # to a mean of 1, as learners weigh their penalties against the sum
    pools_levels: bool = True
    counts_groups: bool = True  # in a guarantee
    has_fine_bins: bool = True  # in oneDAL's forests
    clips_outliers: bool = True
    staggers_groups: bool = True
    has_forms: bool = True  # whether a learner takes its own form where none is stated
    places_thresholds: bool = True  # whether a budget is spent, and a threshold centred between scores
    lists_dropped: bool = True  # whether an arm that a race dropped is in the results


class DataIdentity(Settings):
    label: str
    features: tuple[str, ...]
    content: dict[str, str]  # a hash for each array


class Splits(Settings):
    kind: Literal["stratified", "grouped", "time", "fixed"]
    folds: int
    inner_folds: int | None = None
    holdout: float
    starts: tuple[int, ...] | None = None  # the first time of each tested period; None: equally many rows
    staggered: bool = False  # whether a group is tested in just one of its periods, and not in all

    @property
    def is_random(self) -> bool:
        """Whether each iteration is a new partition of the rows."""
        return self.kind in ("stratified", "grouped")


class Component(Settings):
    """A classifier or a sampler, as a recipe records it."""

    name: str  # built in, or an import path
    params: Params = Field(default_factory=dict)
    engine: Engine | None = None
    version: str | None = None  # of its library, or a hash of the user's own source
    parts: dict[str, str] = Field(default_factory=dict)  # the version of each class that its params name
    raw_frame: bool = False
    form: Form | None = None
    device: Literal["gpu"] | None = None  # None is the CPU
    max_threads: int | None = None  # it changes no score, and so no key


class Recipe(Settings):
    recipe_version: int
    conventions: Conventions = Conventions()
    seed: int
    data: DataIdentity
    standardize: tuple[str, ...] | None = None
    splits: Splits
    sampler: Component | None = None
    ratio: str
    learner: Component
    max_rows: int | None = None  # that a model is fitted on; a random share of each class goes beyond that

    def on_cpu(self) -> Self:
        return self.model_validate(self.model_dump(exclude={"learner": {"device"}}))

    @cached_property
    def key(self) -> str:
        """A hash of the recipe.

        Unset fields are left out, so that a new optional one does not orphan stored units. So are the
        conventions, for which the version stands.
        """
        fields = self.model_dump(
            mode="json", exclude={"conventions": True, "learner": {"max_threads"}}, exclude_defaults=True
        )
        return digest(without_pickles(fields))
