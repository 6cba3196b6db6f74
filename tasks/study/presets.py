"""The settings that a study tries unless it names its own, and how many at each effort.

docs/performance.md has the trials that chose them. A study stores a preset's parameters, not its name alone.
"""

from typing import Literal, NamedTuple

from threshgrid.tasks.study.search import Params

BASELINE = "best_column"


class Preset(NamedTuple):
    """A learner with settings that do well on most files."""

    learner: str
    params: Params
    max_cells: int | None = None  # that a race fits it on, since more would take most of the run's time


_BOOSTING: Params = {"n_estimators": 200, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.6}
PRESETS = {
    "logistic_loose": Preset("logistic_regression", {"C": 10.0}),
    "xgboost_shallow": Preset("xgboost", _BOOSTING | {"max_depth": 4}),
    "xgboost_deep": Preset("xgboost", _BOOSTING | {"max_depth": 7}),
    "catboost_small": Preset(
        "catboost", {"iterations": 300, "learning_rate": 0.06, "border_count": 48, "rsm": 0.4}
    ),
    "extra_trees_smooth": Preset(
        "extra_trees", {"criterion": "entropy", "min_samples_leaf": 2, "max_features": 0.3}, max_cells=500_000
    ),
}

EffortName = Literal["quick", "normal", "thorough"]


class Effort(NamedTuple):
    """What a study tries, where it does not say."""

    classifiers: tuple[str, ...]
    finalists: int
    iterations: int
    draws: int = 0  # from each learner's search space


_NORMAL = (*PRESETS, BASELINE)
EFFORTS: dict[EffortName, Effort] = {
    "quick": Effort(
        ("logistic_loose", "xgboost_shallow", "xgboost_deep", BASELINE), finalists=1, iterations=1
    ),
    "normal": Effort(_NORMAL, finalists=2, iterations=2),
    "thorough": Effort(_NORMAL, finalists=4, iterations=3, draws=12),
}
