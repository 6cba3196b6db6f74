"""Checking classifiers and samplers against their libraries, so that a mistake is refused at once."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.imports import parameters_of, paths_in, takes_any_keyword, version_of
from threshgrid.tasks.fitting.learners import (
    LABELS,
    ROWS,
    THREAD_PARAMETERS,
    TREE_PARAMETERS,
    WEIGHT_PARAMETERS,
    Learner,
    build_estimator,
    check_gpu_params,
    is_for_a_part,
    learner_for,
)
from threshgrid.tasks.fitting.recipe import Component
from threshgrid.tasks.fitting.samplers import PATHS, sampler_path, takes_ratio
from threshgrid.tasks.study.classifiers import ClassifierSettings
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.model import Params, SamplerSettings
from threshgrid.threshold.estimators import backward_scores, weight_keyword

THREAD_KEYWORDS = {"num_threads", "num_thread", "nthreads"}  # through **kwargs, they would overrule n_jobs


def learner_component(name: str, settings: ClassifierSettings, params: Params) -> Component:
    """A classifier as a recipe records it, with its library's version."""
    component = Component(
        name=settings.estimator or name,
        params=params,
        engine=settings.engine,
        parts={path: version_of(path) for path in paths_in(params)},
        raw_frame=settings.raw_frame,
        form=settings.form,
    )
    learner = learner_for(component)
    version = version_of(learner.version_path) if learner.version_path else None
    return _with_thread_cap(component.model_copy(update={"version": version}), learner)


def _with_thread_cap(component: Component, learner: Learner) -> Component:
    """The component with a stated thread count taken out of its params. As in joblib, -1 is no cap."""
    names = {*THREAD_PARAMETERS, *THREAD_KEYWORDS - parameters_of(learner.path)}
    counts = []
    for name in sorted(component.params.keys() & names):
        if type(count := component.params[name]) is int:
            counts.append(count)
        elif count is not None:
            raise InputError(f"{name} takes the most threads to use as a whole number, not {count!r}.")
    params = {name: value for name, value in component.params.items() if name not in names}
    cap = min((count for count in counts if count > 0), default=None)
    return component.model_copy(update={"params": params, "max_threads": cap})


def check_learner(component: Component, *, row_weights: bool, class_weights: bool) -> bool:
    """Refuses a classifier that cannot run as set up, and returns whether it gives probabilities."""
    learner = learner_for(component.model_copy(update={"device": None}))  # a login node has no GPU
    own = {name for name in component.params if not is_for_a_part(learner.path, name)}  # parts check theirs
    refuse_unknown_parameters(learner.path, own)
    extras = own - parameters_of(learner.path)
    for name in component.params.keys() & WEIGHT_PARAMETERS if class_weights else ():
        raise InputError(f"Remove {name!r}, because the class_weight sampler sets it from the ratio.")

    estimator = _build(learner, component.params)
    if component.device:
        check_gpu_params(component)
    refuse_ignored_keywords(learner.path, estimator, {name: component.params[name] for name in extras})
    if refusal := backward_scores(estimator):
        raise InputError(refusal)
    probabilities = hasattr(estimator, "predict_proba")
    if not hasattr(estimator, "fit") or not (probabilities or hasattr(estimator, "decision_function")):
        raise InputError(
            f"{learner.path} is not a classifier: it needs the method fit, and either predict_proba or "
            "decision_function."
        )
    if (row_weights or (class_weights and not learner.weight_parameter)) and not weight_keyword(estimator):
        cause = "the data's weight column" if row_weights else "the class_weight sampler"
        raise InputError(
            f"{learner.path} takes no sample_weight, which {cause} needs. Leave one of them out."
        )
    return probabilities


def sampler_component(name: str, settings: SamplerSettings) -> Component:
    """A sampler as a recipe records it. One that cannot run as set up is refused."""
    name, params = settings.sampler or name, settings.params
    if (path := sampler_path(name)) is None:
        if params:
            raise InputError("class_weight takes no params, because the ratio sets the weight. Remove them.")
        return Component(name=name)
    if name == "oversample" and params.get("shrinkage") is not None:
        name = path  # it then makes new rows, where the built-in one only picks row numbers
    refuse_unknown_parameters(path, params)
    resampler = _build(Learner(path), params)
    if not hasattr(resampler, "fit_resample"):
        raise InputError(
            f"{type(resampler).__name__} is not a sampler: it needs the method fit_resample(X, y), which "
            "returns the new X and y."
        )
    component = Component(
        name=name,
        params=params,
        version=None if name in PATHS else version_of(path),
        parts={part: version_of(part) for part in paths_in(params)},
    )
    strategy = inspect.signature(type(resampler)).parameters.get("sampling_strategy")
    if strategy and takes_ratio(component) and resampler.sampling_strategy != strategy.default:
        raise InputError("Remove 'sampling_strategy', because `ratios` says how far to sample.")
    return component


def _build(learner: Learner, params: Params) -> Any:
    try:
        estimator = build_estimator(learner, params, seed=0)
        if learner.checks_params_in_fit:
            _fit_one_tree(learner, params)
        elif hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except Exception as error:  # each library has its own
        reason = str(error).strip().split("Stack trace")[0].strip()
        raise InputError(f"{learner.path} refuses its params: {reason}") from None
    return estimator


def _fit_one_tree(learner: Learner, params: Params) -> None:
    """Makes the library check the values."""
    plain = {name: value for name, value in params.items() if not may_name_columns(value)}
    trees = {name: 1 for name in TREE_PARAMETERS if isinstance(plain.get(name), int)} or {"n_estimators": 1}
    with warnings.catch_warnings(action="ignore"):
        build_estimator(learner, plain | trees, seed=0).fit(ROWS, LABELS)


def refuse_unknown_parameters(path: str, given: Iterable[str]) -> None:
    """Refuses what the signature has no place for."""
    if not takes_any_keyword(path):
        _refuse(path, set(given) - parameters_of(path))


def refuse_ignored_keywords(path: str, estimator: Any, keywords: Params) -> None:
    """Refuses those of the estimator's `**kwargs` that its library would ignore, if the library can say."""
    libraries = {base.__module__.partition(".")[0] for base in type(estimator).__mro__}
    libraries |= {"lightgbm"} if path == BUILT_IN["lightgbm"].path else set()
    for library in libraries & _IGNORED_BY.keys():
        # A subclass or a factory may keep some keywords for itself.
        passed_on = keywords.keys() & estimator.get_params().keys()
        _refuse(path, passed_on and passed_on & _IGNORED_BY[library](estimator))


def may_name_columns(value: object) -> bool:
    """Whether a value is a list or a table, perhaps as text. A trial on made-up rows must leave it out."""
    return isinstance(value, list | dict) or (isinstance(value, str) and value.startswith(("(", "[")))


def _refuse(path: str, names: set[str]) -> None:
    for name in sorted(names):
        known = sorted(parameters_of(path))
        hint = suggest(name, known) if known else "It takes no parameters."
        raise InputError(f"{path} has no parameter {name!r}. {hint}")


def _ignored_by_xgboost(estimator: Any) -> set[str]:
    """The parameters that a fit of one tree warns of."""
    unset = {
        name: None
        for name in parameters_of("xgboost.XGBClassifier")
        if may_name_columns(getattr(estimator, name, None))
    }
    trial = deepcopy(estimator).set_params(**unset, n_estimators=1, verbosity=1, validate_parameters=True)
    with warnings.catch_warnings(record=True, action="always") as caught, suppress(ValueError):
        trial.fit(ROWS, LABELS)
    lists = re.findall(r"\{(.*?)\} are not used", " ".join(str(warning.message) for warning in caught))
    return set(re.findall(r'"(.*?)"', " ".join(lists)))


def _ignored_by_lightgbm(estimator: Any) -> set[str]:
    """The parameters that are not in LightGBM's own list of names and aliases."""
    try:
        aliases = resolve_name("lightgbm.basic")._ConfigAliases._get_all_param_aliases()
    except AttributeError:  # the list is private, and a release may move it
        return set()
    return set(estimator.get_params()).difference(aliases, *aliases.values())


_IGNORED_BY: dict[str, Callable[[Any], set[str]]] = {
    "xgboost": _ignored_by_xgboost,
    "lightgbm": _ignored_by_lightgbm,
}
