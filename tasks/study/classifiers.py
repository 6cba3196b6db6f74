"""A study's classifiers and ratios: the presets, and the single settings that a table stands for.

docs/performance.md has the trials of the presets. A study stores their parameters, not only a name.
"""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from math import prod
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Discriminator, Tag, model_validator

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.settings import Settings, described
from threshgrid.tasks.study.learners import (
    BUILT_IN,
    Choices,
    Form,
    Learner,
    Params,
    Space,
    grid_points,
    plain_name,
    point_name,
    random_points,
)

ORIGINAL = "original"
NUMBER = r"\d{1,9}(?:\.\d{1,4})?"

BASELINE = "best_column"
BLEND = "blend"

Engine = Literal["onedal"]
Search = Annotated[
    Annotated[bool, Tag("")] | Annotated[Space, Tag("[key]")],
    Discriminator(lambda given: "[key]" if isinstance(given, dict) else ""),
]
DRAWS = 20


def parse_ratio(given: object) -> str:
    """The ratio in its one spelling: "original", "1:N" or, where N has no short form, as "35:65"."""
    text = str(given).strip().lower()
    if text == ORIGINAL:
        return text
    match = re.fullmatch(rf"({NUMBER})\s*:\s*({NUMBER})", text)
    if not match or not 0 < (positives := Fraction(match[1])) <= (negatives := Fraction(match[2])):
        raise InputError(
            f'{given!r} is not a ratio. Write positives:negatives with the smaller first, as in "1:9" or '
            f'"35:65", or write "{ORIGINAL}".'
        )
    ratio = negatives / positives
    if (ratio * 10_000).denominator == 1:
        return f"1:{float(ratio):.13g}"
    percent = 100 / (1 + ratio)
    return (
        f"{percent}:{100 - percent}" if percent.denominator == 1 else f"{ratio.denominator}:{ratio.numerator}"
    )


Ratio = Annotated[str, BeforeValidator(parse_ratio)]


def negatives_per_positive(ratio: str) -> float:
    """The N of "1:N". It is infinite for the original ratio, which therefore sorts last."""
    positives, _, negatives = ratio.partition(":")
    return float("inf") if ratio == ORIGINAL else float(negatives) / float(positives)


class Preset(NamedTuple):
    """A learner with settings that do well on most files."""

    learner: str
    params: Params
    form: Form | None = None
    grid: Mapping[str, Choices] = MappingProxyType({})
    tries_sampling: bool = True  # in a race; else it runs only on the rows that are sampled least
    max_cells: int | None = None  # that a race fits it on, since more would take most of the run's time
    lighter: Mapping[str, Any] = MappingProxyType({})  # parameters for a table too long to score with its own


def _member(learner: str, form: Form, params: Params, **grid: Choices) -> Preset:
    fixed = {name: value for name, value in params.items() if name not in grid}
    return Preset(learner, fixed, form, grid, tries_sampling=False)


_XGBOOST: Params = {"n_estimators": 200, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.6}
_CATBOOST: Params = {"iterations": 300, "learning_rate": 0.06, "border_count": 48, "rsm": 0.4}
_LIGHTGBM: Params = {"colsample_bytree": 0.35, "min_child_samples": 10, "reg_lambda": 2, "max_bin": 127}
_RANDOMIZED: Params = _LIGHTGBM | {"extra_trees": True, "num_leaves": 24}

_NORMAL = {
    "boosted_trees": Preset(
        "lightgbm",
        _RANDOMIZED | {"n_estimators": 400, "learning_rate": 0.03},
        "trees",
        lighter={"n_estimators": 120, "learning_rate": 0.08, "max_bin": 63},
    ),
    "symmetric_trees": _member("catboost", "plain", _CATBOOST | {"border_count": 128}),
    "linear_model": _member("linear", "smooth", {}),
    "neural_network": _member("network", "smooth", {}),
}
_PORTFOLIO = {
    "varied_boosted_trees": _member(
        "lightgbm",
        "trees",
        _LIGHTGBM | {"n_estimators": 700, "learning_rate": 0.015, "subsample": 0.8, "subsample_freq": 1},
        num_leaves=[5, 14, 60],
        extra_trees=[True, False],
    ),
    "varied_symmetric_trees": _member(
        "catboost", "trees", {"iterations": 800, "learning_rate": 0.025, "rsm": 0.25}, depth=[4, 7]
    ),
    "varied_xgboost": _member("xgboost", "trees", _XGBOOST | {"colsample_bytree": 0.3}, max_depth=[3, 8]),
    "varied_linear_models": _member("linear", "smooth", {"batches": 1500}, sparsity=[0.0, 2.0]),
    "varied_networks": _member(
        "network", "smooth", {"batches": 2500}, hidden=[[64], [256, 128, 64]], sparsity=[0.2, 1.0, 4.0]
    ),
}
PRESETS = {
    **_NORMAL,
    **_PORTFOLIO,
    "quick_trees": Preset(
        "lightgbm",
        _RANDOMIZED | {"n_estimators": 120, "learning_rate": 0.08, "max_bin": 63, "subsample_for_bin": 8000},
        "trees",
    ),
    "quick_network": _member(
        "network", "smooth", {"hidden": [48, 24], "batches": 700, "learning_rate": 0.012}
    ),
    "logistic_loose": Preset("logistic_regression", {"C": 10.0}),
    "xgboost_shallow": Preset("xgboost", _XGBOOST | {"max_depth": 4}),
    "xgboost_deep": Preset("xgboost", _XGBOOST | {"max_depth": 7}),
    "catboost_small": Preset("catboost", _CATBOOST),
    "extra_trees_smooth": Preset(
        "extra_trees", {"criterion": "entropy", "min_samples_leaf": 2, "max_features": 0.3}, max_cells=500_000
    ),
}

EffortName = Literal["quick", "normal", "thorough"]


class Effort(NamedTuple):
    """What a study tries, where it does not say. The numbers are for classifiers that it names."""

    classifiers: tuple[str, ...]
    finalists: int
    iterations: int
    draws: int = 0  # from the search space of each learner that has no grid or search
    ratios: tuple[str, ...] = ("1:1", "1:9", ORIGINAL)  # for its own classifiers


EFFORTS: dict[EffortName, Effort] = {
    "quick": Effort(
        ("quick_trees", "linear_model", "quick_network", BASELINE),
        finalists=1,
        iterations=1,
        ratios=(ORIGINAL,),
    ),
    "normal": Effort((*_NORMAL, BASELINE), finalists=2, iterations=2),
    "thorough": Effort((*_NORMAL, *_PORTFOLIO, BASELINE), finalists=4, iterations=3, draws=12),
}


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
