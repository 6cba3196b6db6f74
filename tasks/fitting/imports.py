"""Classes named by import path, with their versions and parameters."""

import importlib
import inspect
import sys
import time
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from itertools import accumulate
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import psutil

from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError

# Study files and run folders of release 0.1.0 may name the baseline by its path.
MOVED = {"tasks.fitting.best_column.BestColumn": "threshgrid.tasks.fitting.best_column.BestColumn"}

_homes: dict[Path, bool] = {}  # the last folder of `search_also`, and whether it added that to the path
_imported_at: dict[str, float] = {}  # by module


def search_also(home: Path) -> None:
    """Makes the modules beside this study importable as they are now, in place of an earlier study's.

    They come last in line, so that they can shadow nothing.
    """
    while _homes:
        earlier, was_added = _homes.popitem()
        if was_added and str(earlier) in sys.path:
            sys.path.remove(str(earlier))
    _homes[home] = str(home) not in sys.path
    if _homes[home]:
        sys.path.append(str(home))
    importlib.invalidate_caches()
    for cached in (import_class, version_of, parameters_of):
        cached.cache_clear()


def modules_at_home() -> list[ModuleType]:
    """The imported modules and packages that lie beside the study, but for libraries, which have versions."""

    def is_at_home(name: str, module: ModuleType) -> bool:
        spec = getattr(module, "__spec__", None)
        places = (spec.submodule_search_locations or [spec.origin]) if spec and spec.name == name else []
        return any(place and Path(place).parent in _homes for place in places)

    tops = [
        module for name, module in list(sys.modules.items()) if "." not in name and is_at_home(name, module)
    ]
    return [module for module in tops if not hasattr(module, "__version__")]


@cache
def import_class(path: str) -> Any:
    """The class at that import path. Raises InputError if there is none."""
    try:
        _reload_if_changed(path := MOVED.get(path, path))
        found = resolve_name(path)
    except Exception as error:  # importing runs the user's module, which may raise anything
        raise InputError(
            f"Cannot import {path!r}: {error}. Check the spelling, and that its package is installed "
            "or its file is beside the study file."
        ) from None
    if not callable(found):
        raise InputError(f"{path!r} is not a class. Name one, as in 'sklearn.svm.LinearSVC'.")
    return found


def import_without_sklearn(library: str) -> Any:
    """A booster's library, which is far quicker to import without its scikit-learn classes.

    It then lacks them for good, so this is only for a process that runs none of the user's code.
    """
    if "sklearn" in sys.modules:
        return importlib.import_module(library)
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(library)
    finally:
        del sys.modules["sklearn"]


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


def _reload_if_changed(path: str) -> None:
    """Reloads the user's own modules on an import path, if this process has older or other files.

    A notebook or a worker outlives an edit, and would otherwise run the old code under the new one's hash.
    """
    package = path.partition(".")[0]
    if package == "__main__" or hasattr(sys.modules.get(package), "__version__"):
        return
    found = PathFinder.find_spec(package)
    has_moved = bool(found and found.origin != getattr(sys.modules.get(package), "__file__", None))
    for name in accumulate(path.replace(":", ".").split("."), "{}.{}".format):
        if found and (file := getattr(sys.modules.get(name), "__file__", None)):
            since = _imported_at.get(name) or psutil.Process().create_time()
            if has_moved or Path(file).stat().st_mtime > since:
                importlib.reload(sys.modules[name])
        _imported_at[name] = time.time()
