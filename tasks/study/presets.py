"""The settings that a study tries unless it names its own, and how many at each effort.

docs/performance.md has the trials that chose them. A study stores a preset's parameters, not its name alone.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from threshgrid.tasks.study.learners import Form
from threshgrid.tasks.study.ratio import ORIGINAL
from threshgrid.tasks.study.search import Choices, Params

BASELINE = "best_column"
BLEND = "blend"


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
