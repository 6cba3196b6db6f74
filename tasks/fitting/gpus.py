"""Fitting on a GPU: which classifiers do, and whether this process can."""

import json
import logging
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.fitting.learners import build_estimator, learner_as_named
from threshgrid.tasks.fitting.recipe import Component, Recipe
from threshgrid.tasks.study.learners import plain_name

log = logging.getLogger(__name__)

ROWS, LABELS = np.arange(40.0)[:, None], np.arange(40) % 2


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
