"""All that decides an arm's scores, and nothing else."""

from functools import cached_property
from typing import Literal

from pydantic import Field

from tasks.digest import digest
from tasks.settings import Settings
from tasks.study.model import Engine, Params

RECIPE_VERSION = 1  # raise it only when the same settings start to give other scores


class DataIdentity(Settings):
    label: str
    features: tuple[str, ...]
    content: dict[str, str]  # a hash for each array


class Splits(Settings):
    kind: Literal["stratified", "grouped", "time", "fixed"]
    folds: int
    inner_folds: int
    holdout: float


class Component(Settings):
    """A learner or a sampler."""

    name: str  # built in, or an import path
    params: Params = Field(default_factory=dict)
    engine: Engine | None = None
    version: str | None = None  # of its library, or a hash of the user's own source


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
        """Unset fields are left out, so that a new optional one does not orphan stored units."""
        return digest(self.model_dump(mode="json", exclude_defaults=True))
