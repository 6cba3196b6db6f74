"""A study's classifiers: their tables, and the single settings that a table stands for."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Tag, model_validator

from threshgrid.tasks.settings import Settings, described
from threshgrid.tasks.study.learners import BUILT_IN, Form, Learner, plain_name
from threshgrid.tasks.study.presets import PRESETS
from threshgrid.tasks.study.ratio import Ratio
from threshgrid.tasks.study.search import Choices, Params, Space, grid_points, point_name, random_points

Engine = Literal["onedal"]
Search = Annotated[
    Annotated[bool, Tag("")] | Annotated[Space, Tag("[key]")],
    Discriminator(lambda given: "[key]" if isinstance(given, dict) else ""),
]
DRAWS = 20


class ClassifierSettings(Settings):
    """One classifier, or many settings of it to try."""

    estimator: str | None = described(None, "A built-in name or an import path.", unset="NAME")
    engine: Engine | None = described(
        None, "`onedal` fits forests faster on large files. It needs the `onedal` extra."
    )
    raw_frame: bool = described(False, "Whether the estimator gets a DataFrame, in place of encoded numbers.")
    form: Form | None = described(
        None, "How it gets the columns: `trees`, `smooth` or `plain`.", unset="its own, or one-hot columns"
    )
    params: Params = described({}, "The estimator's parameters. `step__name` reaches into a pipeline.")
    by_ratio: dict[Ratio, Params] = described(
        {}, 'Parameters for one ratio: `by_ratio."1:1" = { max_depth = 1 }`.'
    )

    grid: dict[str, Choices] = described(
        {}, "A list of values for each parameter. Every combination is tried."
    )
    search: Search = described(
        False,
        "A list or a range for each parameter, to draw from at random. `true` takes the built-in ranges.",
    )
    draws: int | None = described(None, "How many settings are drawn.", unset=str(DRAWS), ge=1)

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.form and self.raw_frame:
            raise ValueError("`form` encodes the columns, and `raw_frame` does not. Remove one of them.")
        if self.draws and not self.search:
            raise ValueError(
                "`draws` is set, but there is no search to draw from. Add `search`, or remove `draws`."
            )
        searched = set() if isinstance(self.search, bool) else self.search.keys()
        for name in sorted(self.grid.keys() & searched):
            raise ValueError(f"{name!r} is in both `grid` and `search`. Keep it in one of them.")
        for name in sorted({*self.grid, *searched} & self._set_by_ratio):
            raise ValueError(
                f"`by_ratio` would replace every value that is tried for {name!r}. Remove that parameter "
                "from `by_ratio`, or from `grid` and `search`."
            )
        return self

    @property
    def is_varied(self) -> bool:
        return bool(self.grid or self.search)

    @property
    def size(self) -> int:
        """How many settings it stands for, at most."""
        return prod(map(len, self.grid.values())) * ((self.draws or DRAWS) if self.search else 1)

    def params_at(self, ratio: str) -> Params:
        return self.params | self.by_ratio.get(ratio, {})

    def spelled_out(self, name: str) -> Self:
        """The table with a preset's learner and parameters in it, so that a stored study keeps them."""
        if (preset := PRESETS.get(self.estimator or name)) is None:
            return self
        searched = BUILT_IN[preset.learner].space if self.search is True else self.search or {}
        replaced = set(map(plain_name, (*searched, *self.grid, *self.params)))
        spelling = {plain_name(key): key for key in self._set_by_ratio}
        kept = {key: value for key, value in preset.params.items() if plain_name(key) not in replaced}
        params = {spelling.get(plain_name(key), key): value for key, value in kept.items()}
        taken = replaced | spelling.keys()
        return self.model_copy(
            update={
                "estimator": preset.learner,
                "form": None if self.raw_frame else self.form or preset.form,
                "params": params | self.params,
                "grid": {key: one for key, one in preset.grid.items() if plain_name(key) not in taken}
                | self.grid,
            }
        )

    def singles(self, name: str, seed: int) -> Iterator[tuple[str, "ClassifierSettings"]]:
        """Each of its settings, with its name, as a table of its own."""
        single = {"estimator": self.estimator or name, "grid": {}, "search": False, "draws": None}
        space, fixed = self._searched(name)
        draws = list(random_points(space, (self.draws or DRAWS) if space else 1, seed, name))
        for point in (on_grid | drawn for on_grid in grid_points(self.grid) for drawn in draws):
            yield point_name(name, point), self.model_copy(update=single | {"params": fixed | point})

    def _searched(self, name: str) -> tuple[Space, Params]:
        """What is drawn, and what is not. A ready space leaves alone what the table itself sets."""
        if self.search is not True:
            return self.search or {}, self.params
        learner = searchable(self.estimator or name)
        assert learner, "a study refuses this"
        stated = {plain_name(key) for key in (*self.params, *self.grid, *self._set_by_ratio)}
        space = {key: values for key, values in learner.space.items() if plain_name(key) not in stated}
        fixed = {key: value for key, value in learner.search_params.items() if plain_name(key) not in stated}
        return space, fixed | self.params

    @property
    def _set_by_ratio(self) -> set[str]:
        return {name for params in self.by_ratio.values() for name in params}


def searchable(estimator: str) -> Learner | None:
    """The built-in learner with that name or path, if it has a ready search space."""
    return next((one for name, one in BUILT_IN.items() if estimator in (name, one.path) and one.space), None)


def added_searches(tables: Mapping[str, ClassifierSettings], draws: int) -> dict[str, ClassifierSettings]:
    """A search of that many draws for each built-in learner in the tables that has no grid or search yet."""
    learners = (table.estimator or name for name, table in tables.items() if draws)
    varied = {table.estimator or name for name, table in tables.items() if table.is_varied}
    search = ClassifierSettings(search=True, draws=draws or None)
    return {name: search for name in learners if searchable(name) and name not in varied}
