"""Classes named by import path, with their versions and parameters."""

import inspect
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError

# Study files and run folders of release 0.1.0 may name the baseline by its path.
MOVED = {"tasks.fitting.best_column.BestColumn": "threshgrid.tasks.fitting.best_column.BestColumn"}


def search_also(home: Path) -> None:
    """Makes modules beside the study importable. Last in line, so that they can shadow nothing."""
    if str(home) not in sys.path:
        sys.path.append(str(home))


@cache
def import_class(path: str) -> Any:
    """The class at that import path. Raises InputError if there is none."""
    try:
        found = resolve_name(MOVED.get(path, path))
    except Exception as error:  # importing runs the user's module, which may raise anything
        raise InputError(
            f"Cannot import {path!r}: {error}. Check the spelling, and that its package is installed "
            "or its file is beside the study file."
        ) from None
    if not callable(found):
        raise InputError(f"{path!r} is not a class. Name one, as in 'sklearn.svm.LinearSVC'.")
    return found


@cache
def version_of(path: str) -> str:
    """The library's version. Code that has none stands for itself, so an edit cannot reuse old scores."""
    found = import_class(path)
    package = path.partition(".")[0]
    if version := getattr(sys.modules.get(package), "__version__", None):
        return f"{package} {version}"
    home = found.__module__.partition(".")[0]  # a worker knows the main script by another name
    own = [part for part in getattr(found, "__mro__", [found]) if part.__module__.partition(".")[0] == home]
    try:
        return f"source {digest([inspect.getsource(part) for part in own])}"
    except (OSError, TypeError):  # compiled, or typed at a prompt
        return package


@cache
def parameters_of(path: str) -> frozenset[str]:
    """The parameters that a class names, and those that it says it takes through `**kwargs`."""
    found = import_class(path)
    signature = inspect.signature(found).parameters.values()
    named = {parameter.name for parameter in signature if parameter.kind is not parameter.VAR_KEYWORD}
    if takes_any_keyword(path):
        with suppress(Exception):  # it may need an argument, or have no get_params
            named.update(found().get_params())
    return frozenset(named)


def takes_any_keyword(path: str) -> bool:
    signature = inspect.signature(import_class(path)).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature)
