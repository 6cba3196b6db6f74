"""Finding a study's learners, and building their estimators with seeds, threads, GPUs and weights."""

import inspect
import json
import logging
import warnings
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.fitting.imports import (
    MOVED,
    import_class,
    import_path,
    import_without_sklearn,
    parameters_of,
    rebuild,
)
from threshgrid.tasks.fitting.imports import THREAD_PARAMETERS as THREAD_PARAMETERS
from threshgrid.tasks.fitting.recipe import Component, Recipe
from threshgrid.tasks.study.learners import BUILT_IN as BUILT_IN
from threshgrid.tasks.study.learners import Learner as Learner
from threshgrid.tasks.study.learners import plain_name
from threshgrid.tasks.study.model import Study

TREE_PARAMETERS = ("n_estimators", "iterations", "num_boost_round", "num_trees")
WEIGHT_PARAMETERS = ("scale_pos_weight", "class_weight")

log = logging.getLogger(__name__)

ROWS, LABELS = np.arange(40.0)[:, None], np.arange(40) % 2  # for a trial fit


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


def on_device(component: Component, *, has_gpus: bool) -> Component:
    """The component on a GPU, if the study has some and its library can use one.

    One whose params name the CPU stays there. The others lose what their library takes only on a CPU.
    """
    if (gpu := learner_as_named(component).gpu) is None:
        return component
    stated = component.params.get(gpu.parameter)
    if str(stated).lower() == "cpu" or (stated is None and not has_gpus):
        return component
    if not has_gpus:
        raise InputError(
            f"{gpu.parameter} = {stated!r} needs a GPU. Ask for one with --gpus 1, or remove it."
        )
    left_out = {gpu.parameter, *gpu.cpu_only}
    params = {name: value for name, value in component.params.items() if plain_name(name) not in left_out}
    return component.model_copy(update={"params": params, "device": "gpu"})


def check_gpu_params(component: Component) -> None:
    """Refuses params that CatBoost does not take on a GPU. This works on a machine that has none."""
    learner = learner_as_named(component)
    estimator = build_estimator(learner, component.params, seed=0)
    try:
        with suppress(AttributeError):  # the check is CatBoost's own and private, and a release may move it
            estimator._prepare_train_params(ROWS, LABELS)
    except Exception as error:
        if "GPU" in str(error) or "bootstrap" in str(error):  # any other is about these made-up rows
            raise InputError(
                f"{learner.path} refuses its params on a GPU: {error}. Change them, or keep it on the CPU "
                'with task_type = "CPU".'
            ) from None


def require_gpu(component: Component) -> None:
    """Stops the run if the component is to be fitted on a GPU, and this process has none that it can use."""
    if component.device and (fault := _fault(component.name)):
        raise RunStopped(f"A worker cannot fit on a GPU, because {fault}. To use the CPU, pass --gpus 0.")


def warn_without_gpu(component: Component) -> None:
    """Says so if `for_this_machine` moves the component to the CPU."""
    if component.device and (fault := _fault(component.name)):
        log.warning(
            f"The run tested {component.name} on a GPU, but this fit uses the CPU, because {fault}. The "
            "results may differ. To avoid that, fit on a machine that has a GPU."
        )


def for_this_machine(recipe: Recipe) -> Recipe:
    """The recipe, but on the CPU if this machine lacks the GPU that it asks for."""
    return recipe.on_cpu() if recipe.learner.device and _fault(recipe.learner.name) else recipe


@cache
def _fault(name: str) -> str | None:
    """Why that built-in classifier cannot fit on a GPU here, or None if a trial did."""
    learner = learner_as_named(Component(name=name, device="gpu"))
    is_xgboost, unseen = learner.library == "xgboost", "none (check the node with `nvidia-smi`)"
    if is_xgboost and not import_module("xgboost").build_info()["USE_CUDA"]:
        return "this XGBoost was built without CUDA (install the package xgboost in place of xgboost-cpu)"
    estimator = build_estimator(learner, {"n_estimators": 1}, seed=0)
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator.fit(ROWS, LABELS)
    except Exception as error:  # each library has its own
        return f"{learner.library} can use {unseen}: {str(error).strip().splitlines()[0].rstrip('.')}"
    return f"xgboost finds {unseen}" if is_xgboost and _has_fallen_back(estimator) else None


def _has_fallen_back(estimator: Any) -> bool:
    """XGBoost only warns when it finds no GPU, and goes on with the CPU."""
    settings = json.loads(estimator.get_booster().save_config())
    return bool(settings["learner"]["generic_param"]["device"] == "cpu")
