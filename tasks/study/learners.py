"""The built-in classifiers, every fact about each, and the settings that a search tries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import floor, isfinite
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Discriminator, Field, JsonValue, Tag, field_validator, model_validator

from threshgrid.tasks.digest import derive_seed, digest
from threshgrid.tasks.settings import Settings, described

Params = dict[str, JsonValue]
Choices = Annotated[list[JsonValue], Field(min_length=1)]

Form = Literal["trees", "smooth", "plain"]

OPENMP_CELLS = 500_000  # in a smaller fit, OpenMP's threads mostly wait for each other


class Range(Settings):
    """The numbers from `low` to `high`, ends included. They are whole if both ends are."""

    low: int | float = described(..., "The lowest value.")
    high: int | float = described(..., "The highest value.")
    log: bool = described(False, "Whether each doubling is as likely as any other.")

    @field_validator("low", "high", mode="before")
    @classmethod
    def _finite(cls, end: object) -> object:
        if isinstance(end, bool) or not isinstance(end, Real) or not isfinite(end):
            raise ValueError(f"should be a finite number, not {end!r}.")
        return end

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low must be below high, and {self.low} is not below {self.high}.")
        if self.log and self.low <= 0:
            raise ValueError(f"a range with log = true must start above 0, not at {self.low}.")
        return self

    def at(self, share: float) -> int | float:
        """The value that far along, from 0 to below 1. It is rounded, to make a short name."""
        is_whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + is_whole
        value: float = low * (high / low) ** share if self.log else low + (high - low) * share
        if is_whole:
            return min(floor(value), int(self.high))
        near = (float(f"{value:.{digits}g}") for digits in range(2, 18))
        return next(one for one in near if low <= one <= high and abs(one - value) <= (high - low) / 40)


Space = dict[
    str,
    Annotated[
        Annotated[Range, Tag("")] | Annotated[Choices, Tag("[key]")],
        Discriminator(lambda given: "" if isinstance(given, dict | Range) else "[key]"),
    ],
]


def grid_points(grid: Mapping[str, Choices]) -> Iterator[Params]:
    """Every combination of the values. An empty grid has one, which sets nothing."""
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def random_points(space: Space, draws: int, *seed: object) -> Iterator[Params]:
    """That many random settings. More draws begin with the same ones."""

    def value(name: str, draw: int) -> JsonValue:
        share, given = derive_seed(*seed, name, draw) / 2**31, space[name]
        return given.at(share) if isinstance(given, Range) else given[int(share * len(given))]

    return ({name: value(name, draw) for name in space} for draw in range(draws))


def point_name(classifier: str, point: Params) -> str:
    """The name of one setting, such as "xgboost(max_depth=4, learning_rate=0.05)"."""
    listed = ", ".join(f"{name}={_shown(value)}" for name, value in point.items())
    return f"{classifier}({listed})" if listed else classifier


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if not isinstance(value, dict):
        return str(value).lower() if isinstance(value, bool) else str(value)
    # Beside plain tables there are those of `fitting.imports`, which describe Python's values.
    call = value.get("$call", "")
    if call in ("builtins.tuple", "builtins.float"):
        return _shown(value["args"][0])
    if call == "builtins.dict":
        return _shown(dict(pair["args"][0] for pair in value["args"][0]))
    if "$import" in value:
        return str(value["$import"]).rpartition(".")[2]
    if call or "$pickle" in value:
        return f"{call.rpartition('.')[2] or 'object'}#{digest(value.get('known_by', value))[:6]}"
    return f"{{{', '.join(f'{key}: {_shown(item)}' for key, item in value.items())}}}"


class CostRates(NamedTuple):
    """Core-seconds: for a fit however small, and for each million cells fitted or scored."""

    fixed: float
    fitting: float
    scoring: float


class GpuSupport(NamedTuple):
    """How a library is told to fit on a GPU."""

    parameter: str
    value: str
    cpu_only: tuple[str, ...] = ()  # parameters of our presets and searches that it refuses there
    for_scoring: Params | None = None  # what to set after the fit, so that it scores on the CPU


@dataclass(frozen=True)
class NativeFormat:
    """A library's own model file, written by the estimator's `save_model` and read by its `load_model`."""

    name: str  # in a model's card
    file_name: str
    bytes_keyword: str  # the argument of `load_model` that takes the file's content
    bytes_type: type[bytes] | type[bytearray] = bytes

    def load(self, estimator: Any, content: bytes) -> Any:
        """`estimator`, now holding the saved model."""
        estimator.load_model(**{self.bytes_keyword: self.bytes_type(content)})
        return estimator


@dataclass(frozen=True)
class Learner:
    """A kind of classifier: how to build it, what it costs, and how it is saved."""

    path: str
    title: str = ""  # what kind of model it is, for a reader
    defaults: dict[str, Any] = field(default_factory=dict)
    form: Form | None = None  # unless a study states another; None is one-hot columns
    dtype: type[np.floating] = np.float64
    order: Literal["C", "F"] = "C"
    weight_parameter: str | None = None

    thread_parameter: str | None = None
    threads_keep_scores: bool = False
    threads_per_call: bool = False  # whether `predict_proba` takes the thread parameter too
    uses_openmp: bool = False
    max_threads: int | None = None  # a study's own cap
    gpu: GpuSupport | None = None

    # Only the order of magnitude matters: these decide what starts first until real times come in.
    rough_rates: CostRates = CostRates(0.1, 2.0, 0.1)  # noqa: RUF009 (a tuple)
    default_trees: int | None = None
    checks_params_in_fit: bool = False

    space: Space = field(default_factory=dict)  # what `search = true` tries
    search_params: Params = field(default_factory=dict)  # for every draw from that space

    library: str = "scikit-learn"  # as pip names it
    versioned_by: str | None = None  # for a class of our own: the path of what it wraps, or "" for nothing
    native_format: NativeFormat | None = None
    onedal_path: str | None = None

    @property
    def version_path(self) -> str:
        """The class whose version decides its scores. It is "" where the recipe's own version does."""
        return self.path if self.versioned_by is None else self.versioned_by

    def usable_threads(self, offered: int, cells: int) -> int:
        """How many of the offered threads a fit on that many cells takes."""
        if not self.threads_keep_scores or (self.uses_openmp and cells < OPENMP_CELLS):
            return 1
        return min(offered, self.max_threads or offered)


def _trees(path: str, default_trees: int, **facts: Any) -> Learner:
    """A tree ensemble. Trees compare in float32, one column at a time, so that layout changes no score."""
    return Learner(path, dtype=np.float32, order="F", default_trees=default_trees, **facts)


def _network(class_name: str, title: str, rough_rates: CostRates) -> Learner:
    return Learner(
        f"threshgrid.tasks.fitting.network.{class_name}",
        title=title,
        form="smooth",
        dtype=np.float32,
        rough_rates=rough_rates,
        space={"decay": Range(low=0.01, high=1.0, log=True), "sparsity": Range(low=0.1, high=4.0, log=True)},
        library="threshgrid",
        versioned_by="",
        native_format=NativeFormat(class_name.lower(), "model.npz", "content"),
    )


def _forest(class_name: str, title: str, rough_rates: CostRates) -> Learner:
    return _trees(
        f"sklearn.ensemble.{class_name}",
        title=title,
        default_trees=100,
        weight_parameter="class_weight",
        thread_parameter="n_jobs",
        threads_keep_scores=True,
        rough_rates=rough_rates,
        onedal_path=f"sklearnex.ensemble.{class_name}",
        space={"min_samples_leaf": Range(low=1, high=10, log=True), "max_features": Range(low=0.1, high=0.6)},
        search_params={"criterion": "entropy"},
    )


BUILT_IN = {
    "logistic_regression": Learner(
        "sklearn.linear_model.LogisticRegression",
        title="logistic regression",
        defaults={"max_iter": 1000},
        weight_parameter="class_weight",
        rough_rates=CostRates(0.005, 0.04, 0.005),
        space={"C": Range(low=0.01, high=100.0, log=True)},
    ),
    "random_forest": _forest("RandomForestClassifier", "a random forest", CostRates(0.15, 7.0, 0.1)),
    "extra_trees": _forest("ExtraTreesClassifier", "a forest of randomized trees", CostRates(0.1, 1.2, 0.15)),
    "xgboost": _trees(
        "xgboost.XGBClassifier",
        title="boosted trees",
        default_trees=100,
        # Started from a rare class's own rate, the first steps overshoot and the model never recovers.
        defaults={"base_score": 0.5},
        weight_parameter="scale_pos_weight",
        thread_parameter="n_jobs",
        threads_keep_scores=True,  # its trees add float32 gradients in float64, and round the result again
        uses_openmp=True,
        rough_rates=CostRates(0.03, 0.3, 0.02),
        checks_params_in_fit=True,
        space={
            "max_depth": Range(low=2, high=10),
            "learning_rate": Range(low=0.015, high=0.12, log=True),
            "colsample_bytree": Range(low=0.3, high=1.0),
            "min_child_weight": Range(low=0.1, high=5.0, log=True),
        },
        search_params={"n_estimators": 300, "subsample": 0.8},
        gpu=GpuSupport("device", "cuda", for_scoring={"device": "cpu"}),
        library="xgboost",
        native_format=NativeFormat("xgboost", "model.ubj", "fname", bytearray),
    ),
    "catboost": _trees(
        "catboost.CatBoostClassifier",
        title="boosted trees",
        default_trees=1000,
        defaults={"verbose": False, "allow_writing_files": False},
        weight_parameter="scale_pos_weight",
        thread_parameter="thread_count",
        threads_keep_scores=True,
        threads_per_call=True,
        rough_rates=CostRates(1.0, 6.0, 0.03),
        checks_params_in_fit=True,
        space={
            "max_depth": Range(low=4, high=8),
            "learning_rate": Range(low=0.02, high=0.12, log=True),
            "l2_leaf_reg": Range(low=1.0, high=10.0, log=True),
        },
        search_params={"iterations": 400, "border_count": 64, "rsm": 0.4},
        gpu=GpuSupport("task_type", "GPU", cpu_only=("rsm",)),
        library="catboost",
        native_format=NativeFormat("catboost", "model.cbm", "blob"),
    ),
    "lightgbm": _trees(
        "threshgrid.tasks.fitting.boosting.LightGBM",
        title="boosted trees",
        default_trees=100,
        thread_parameter="n_jobs",
        threads_keep_scores=True,  # with the `deterministic` that our class sets
        uses_openmp=True,
        rough_rates=CostRates(0.07, 0.13, 0.05),
        checks_params_in_fit=True,
        space={
            "num_leaves": Range(low=4, high=64, log=True),
            "learning_rate": Range(low=0.015, high=0.12, log=True),
            "colsample_bytree": Range(low=0.3, high=1.0),
            "min_child_samples": Range(low=5, high=50, log=True),
        },
        search_params={"n_estimators": 300, "reg_lambda": 2},
        library="lightgbm",
        versioned_by="lightgbm.Booster",
        native_format=NativeFormat("lightgbm", "model.txt", "content"),
    ),
    "network": _network("Network", "a neural network", CostRates(0.5, 0.1, 0.02)),
    "linear": _network("Linear", "a linear model", CostRates(0.03, 0.03, 0.01)),
    "best_column": Learner(
        "threshgrid.tasks.fitting.best_column.BestColumn",
        title="a model of one column",
        form="plain",
        order="F",
        rough_rates=CostRates(0.005, 0.03, 0.005),
        library="threshgrid",
        versioned_by="",
    ),
}
LIBRARIES = tuple(dict.fromkeys(learner.library for learner in BUILT_IN.values()))
BY_NATIVE_FORMAT = {one.native_format.name: one for one in BUILT_IN.values() if one.native_format}

# CatBoost refuses a parameter that it is given under two names.
SYNONYMS = {
    **dict.fromkeys(("iterations", "num_boost_round", "num_trees"), "n_estimators"),
    **dict.fromkeys(("silent", "logging_level"), "verbose"),
    "depth": "max_depth",
    "eta": "learning_rate",
    "reg_lambda": "l2_leaf_reg",
    "max_bin": "border_count",
    "colsample_bylevel": "rsm",
}


def plain_name(parameter: str) -> str:
    """One name for a booster's parameter that has several."""
    return SYNONYMS.get(parameter, parameter)
