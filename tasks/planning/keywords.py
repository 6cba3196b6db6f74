"""Finding misspelt parameters, which a class that takes `**kwargs` may ignore in silence."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

import numpy as np

from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.imports import parameters_of, takes_any_keyword
from threshgrid.tasks.study.learners import BUILT_IN
from threshgrid.tasks.study.model import Params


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
    rows = np.arange(40.0)
    with warnings.catch_warnings(record=True, action="always") as caught, suppress(ValueError):
        trial.fit(rows[:, None], (rows % 2).astype(int))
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
