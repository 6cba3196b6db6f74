"""Finding a study's learners, and building their estimators with seeds, threads and class weights."""

import inspect
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.imports import MOVED, import_class, import_without_sklearn, parameters_of
from threshgrid.tasks.fitting.objects import THREAD_PARAMETERS as THREAD_PARAMETERS
from threshgrid.tasks.fitting.objects import import_path, rebuild
from threshgrid.tasks.fitting.recipe import Component
from threshgrid.tasks.study.learners import BUILT_IN as BUILT_IN
from threshgrid.tasks.study.learners import Learner as Learner
from threshgrid.tasks.study.learners import plain_name
from threshgrid.tasks.study.model import Study

TREE_PARAMETERS = ("n_estimators", "iterations", "num_boost_round", "num_trees")
WEIGHT_PARAMETERS = ("scale_pos_weight", "class_weight")


def build_estimator(
    learner: Learner, params: dict[str, Any], seed: int, threads: int = 1, positive_weight: float = 1
) -> Any:
    """An estimator that is not yet fitted."""
    params = _unstated(learner.defaults, params) | rebuild(params)
    of_parts = {name: params.pop(name) for name in list(params) if is_for_a_part(learner.path, name)}
    if learner.thread_parameter:
        params[learner.thread_parameter] = threads if learner.threads_keep_scores else 1
    if learner.weight_parameter and positive_weight != 1:
        by_class = learner.weight_parameter == "class_weight"
        params[learner.weight_parameter] = {0: 1.0, 1: positive_weight} if by_class else positive_weight
    if "random_state" in parameters_of(learner.path) and "random_seed" not in params:
        params.setdefault("random_state", seed)
    estimator = import_class(learner.path)(**params)
    return _prepare_parts(estimator.set_params(**of_parts) if of_parts else estimator, seed)


def fit_estimator(learner: Learner, estimator: Any, threads: int, *rows: Any, **weighting: Any) -> None:
    """Fits an estimator that was built with that many threads, and leaves it to score on one core."""
    # XGBoost takes no more threads than OpenMP's own limit, which is 1 around a unit.
    with threadpool_limits(threads, "openmp") if learner.uses_openmp and threads > 1 else nullcontext():
        estimator.fit(*rows, **weighting)
    if learner.thread_parameter == "n_jobs" and threads > 1:
        estimator.n_jobs = 1  # threads would add up the trees' votes in any order
    if (gpu := learner.gpu) and gpu.for_scoring and gpu.parameter in learner.defaults:
        estimator.set_params(**gpu.for_scoring)


def is_for_a_part(path: str, parameter: str) -> bool:
    """Whether the name is that of a step of a pipeline or an ensemble, or is `step__parameter`."""
    own = parameters_of(path)
    return "__" in parameter or (parameter not in own and bool(own & {"steps", "estimators"}))


def learner_for(component: Component) -> Learner:
    """The facts about a recipe's classifier: a built-in one's, or what its class shows."""
    if component.engine:
        _check_onedal(component)
    return learner_as_named(component) if _built_in(component.name) else _imported(component.name)


def learner_as_named(component: Component) -> Learner:
    """The facts that need no import, so that a report runs none of the user's code and needs no library."""
    learner = _built_in(component.name) or Learner(component.name)
    if component.engine:
        learner = replace(learner, path=str(learner.onedal_path), threads_keep_scores=False)
    if component.params.get("booster") == "gblinear":  # XGBoost's threads update its weights in any order
        learner = replace(learner, threads_keep_scores=False)
    if component.device and (gpu := learner.gpu):
        learner = replace(learner, defaults=learner.defaults | {gpu.parameter: gpu.value})
    return replace(learner, max_threads=component.max_threads)


def hasten_imports(study: Study) -> None:
    """Spares a command the import of scikit-learn, if all that LightGBM will run in it is our own."""
    tables = study.classifiers.items()
    is_ours = all((one.estimator or name) in BUILT_IN for name, one in tables)
    if is_ours and any(one.form or (one.estimator or name) == "lightgbm" for name, one in tables):
        import_without_sklearn("lightgbm")


def _unstated(defaults: dict[str, Any], stated: Iterable[str]) -> dict[str, Any]:
    taken = set(map(plain_name, stated))
    return {name: value for name, value in defaults.items() if name not in taken}


def _check_onedal(component: Component) -> None:
    names = [name for name, learner in BUILT_IN.items() if learner.onedal_path]
    if component.name not in names:
        raise InputError(f'engine = "onedal" is for {" and ".join(names)} only. Remove it.')
    if not find_spec("sklearnex"):
        raise InputError('engine = "onedal" needs an extra package. Run: pip install scikit-learn-intelex')


def _built_in(name: str) -> Learner | None:
    """The built-in learner that has this name or import path, if there is one."""
    path = MOVED.get(name, name)
    return BUILT_IN.get(name) or next((one for one in BUILT_IN.values() if one.path == path), None)


def _imported(path: str) -> Learner:
    def first_taken(names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in parameters_of(path)), None)

    # scikit-learn's own default is one thread, and it is retiring n_jobs here and there.
    from_sklearn = getattr(import_class(path).__init__, "__module__", "").startswith("sklearn.")
    thread_parameter = None if from_sklearn else first_taken(THREAD_PARAMETERS)
    return Learner(
        path,
        thread_parameter=thread_parameter,
        threads_per_call=thread_parameter is not None and _scoring_takes(path, thread_parameter),
        weight_parameter=first_taken(WEIGHT_PARAMETERS),
    )


def _scoring_takes(path: str, parameter: str) -> bool:
    method = getattr(import_class(path), "predict_proba", None)
    return inspect.isfunction(method) and parameter in inspect.signature(method).parameters


def _prepare_parts(estimator: Any, seed: int) -> Any:
    """Seeds the unseeded parts of a pipeline or an ensemble, and keeps each booster quiet, on one thread."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    changes = {
        name: seed for name, value in params.items() if name.endswith("random_state") and value is None
    }
    for name, part in params.items():
        if (path := import_path(type(part))) and hasattr(part, "fit"):
            learner = _built_in(path) or _imported(path)
            quiet = {key: value for key, value in learner.defaults.items() if value is False}
            own = _unstated(quiet, part.get_params()) if quiet else {}
            own |= {learner.thread_parameter: 1} if learner.thread_parameter else {}
            changes |= {f"{name}__{key}": value for key, value in own.items()}
    return estimator.set_params(**changes) if changes else estimator
