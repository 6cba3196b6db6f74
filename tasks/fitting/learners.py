"""The classifiers, and how each spells seeds, threads and class weights."""

from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import MOVED, import_class, parameters_of
from threshgrid.tasks.fitting.recipe import Component

THREAD_PARAMETERS = ("n_jobs", "nthread", "thread_count")
TREE_PARAMETERS = ("n_estimators", "iterations", "num_boost_round", "num_trees")
WEIGHT_PARAMETERS = ("scale_pos_weight", "class_weight")


@dataclass(frozen=True)
class Learner:
    path: str
    defaults: dict[str, Any] = field(default_factory=dict)
    dtype: type[np.floating] = np.float64
    order: Literal["C", "F"] = "C"
    thread_parameter: str | None = None
    threads_keep_scores: bool = False
    weight_parameter: str | None = None

    def build(self, params: dict[str, Any], seed: int, threads: int = 1, positive_weight: float = 1) -> Any:
        params = self.defaults | params
        if self.thread_parameter:
            params[self.thread_parameter] = threads if self.threads_keep_scores else 1
        if self.weight_parameter and positive_weight != 1:
            by_class = self.weight_parameter == "class_weight"
            params[self.weight_parameter] = {0: 1.0, 1: positive_weight} if by_class else positive_weight
        if "random_state" in parameters_of(self.path) and "random_seed" not in params:
            params.setdefault("random_state", seed)
        return _seed_parts(import_class(self.path)(**params), seed)


def _trees(path: str, **settings: Any) -> Learner:
    """Trees compare in float32 and scan one column at a time, so this layout changes no score."""
    return Learner(path, dtype=np.float32, order="F", **settings)


_FOREST = {"thread_parameter": "n_jobs", "threads_keep_scores": True, "weight_parameter": "class_weight"}

BUILT_IN = {
    "logistic_regression": Learner(
        "sklearn.linear_model.LogisticRegression", {"max_iter": 1000}, weight_parameter="class_weight"
    ),
    "random_forest": _trees("sklearn.ensemble.RandomForestClassifier", **_FOREST),
    "extra_trees": _trees("sklearn.ensemble.ExtraTreesClassifier", **_FOREST),
    "xgboost": _trees(
        "xgboost.XGBClassifier",
        # Started from a rare class's own rate, the first steps overshoot and the model never recovers.
        defaults={"base_score": 0.5},
        thread_parameter="n_jobs",
        weight_parameter="scale_pos_weight",
    ),
    "catboost": _trees(
        "catboost.CatBoostClassifier",
        defaults={"verbose": False, "allow_writing_files": False},
        thread_parameter="thread_count",
        threads_keep_scores=True,
        weight_parameter="scale_pos_weight",
    ),
    "best_column": Learner("threshgrid.tasks.fitting.best_column.BestColumn", order="F"),
}
ONEDAL_FORESTS = {
    "random_forest": "sklearnex.ensemble.RandomForestClassifier",
    "extra_trees": "sklearnex.ensemble.ExtraTreesClassifier",
}


def learner_for(component: Component) -> Learner:
    if component.engine:
        return _onedal(component.name)
    return BUILT_IN.get(component.name) or _imported(component.name)


def _onedal(name: str) -> Learner:
    if name not in ONEDAL_FORESTS:
        raise InputError(f'engine = "onedal" is for {" and ".join(ONEDAL_FORESTS)} only. Remove it.')
    if not find_spec("sklearnex"):
        raise InputError('engine = "onedal" needs an extra package: pip install scikit-learn-intelex')
    return replace(BUILT_IN[name], path=ONEDAL_FORESTS[name], threads_keep_scores=False)


def _imported(path: str) -> Learner:
    for learner in BUILT_IN.values():
        if learner.path == MOVED.get(path, path):
            return learner

    def first_taken(names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in parameters_of(path)), None)

    # scikit-learn's own default is one thread, and it is retiring n_jobs here and there.
    from_sklearn = getattr(import_class(path).__init__, "__module__", "").startswith("sklearn.")
    return Learner(
        path,
        thread_parameter=None if from_sklearn else first_taken(THREAD_PARAMETERS),
        weight_parameter=first_taken(WEIGHT_PARAMETERS),
    )


def _seed_parts(estimator: Any, seed: int) -> Any:
    """A pipeline or an ensemble keeps its seeds in its parts."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    unseeded = [name for name, value in params.items() if name.endswith("random_state") and value is None]
    return estimator.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else estimator
