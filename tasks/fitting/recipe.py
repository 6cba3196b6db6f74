"""All that decides an arm's scores, and nothing else."""

from functools import cached_property
from typing import Literal

from pydantic import Field

from threshgrid.tasks.digest import digest
from threshgrid.tasks.fitting.objects import without_pickles
from threshgrid.tasks.settings import Settings
from threshgrid.tasks.study.classifiers import Engine
from threshgrid.tasks.study.search import Params

# Raise it when the same settings start to give other results. A data set keeps the one it began with.
# From version 2, fits get weights of mean 1, rare levels are pooled, and a guarantee counts groups.
# From version 3, outliers are reined in, splits may be staggered, and a race never tunes on later periods.
RECIPE_VERSION = 3


class DataIdentity(Settings):
    label: str
    features: tuple[str, ...]
    content: dict[str, str]  # a hash for each array


class Splits(Settings):
    kind: Literal["stratified", "grouped", "time", "fixed"]
    folds: int
    inner_folds: int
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


class Recipe(Settings):
    recipe_version: int
    seed: int
    data: DataIdentity
    standardize: tuple[str, ...] | None = None
    splits: Splits
    sampler: Component | None = None
    ratio: str
    learner: Component

    @cached_property
    def key(self) -> str:
        """A hash of the recipe.

        Unset fields are left out, so that a new optional one does not orphan stored units.
        """
        return digest(without_pickles(self.model_dump(mode="json", exclude_defaults=True)))
