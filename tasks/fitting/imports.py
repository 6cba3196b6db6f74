"""Classes and estimator objects as plain data, so that any process can build them again.

Beside JSON's own values, a description has three kinds of table:

    {"$import": PATH}                                  a class or a function
    {"$call": PATH, "args": [...], "params": {...}}    what it returns for those arguments
    {"$pickle": BASE64, "known_by": HASH}              anything else, such as a lambda
"""

import importlib
import inspect
import pickle
import re
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib.machinery import PathFinder
from io import BytesIO
from itertools import accumulate
from math import isfinite, isnan
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import psutil

from threshgrid.tasks.digest import digest
from threshgrid.tasks.errors import InputError

# Study files and run folders of release 0.1.0 may name the baseline by its path.
MOVED = {"tasks.fitting.best_column.BestColumn": "threshgrid.tasks.fitting.best_column.BestColumn"}

_homes: dict[Path, bool] = {}  # the last folder of `search_also`, and whether it added that to the path
_imported_at: dict[str, float] = {}  # by module

THREAD_PARAMETERS = ("n_jobs", "nthread", "thread_count")
HIDDEN_SETTINGS = ("_sklearn_output_config", "_metadata_request")  # `clone` keeps them; `get_params` does not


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


def describe_estimator(estimator: Any) -> tuple[dict[str, Any], str]:
    """The `estimator` and `params` of a table that builds this object, and the prefix for more parameters."""
    if isinstance(estimator, type):
        estimator = estimator()
    if not hasattr(estimator, "get_params"):
        raise InputError(
            f"{estimator!r} is not a scikit-learn estimator: it has no get_params. "
            "Derive its class from BaseEstimator."
        )
    if "$call" in (described := describe(estimator)):
        own = estimator.get_params(deep=False)
        threads = {name: describe(own[name]) for name in THREAD_PARAMETERS if own.get(name) is not None}
        return {"estimator": described["$call"], "params": described["params"] | threads}, ""
    steps = describe([("model", estimator)])  # a table needs an import path, and a pipeline has one
    return {"estimator": "sklearn.pipeline.Pipeline", "params": {"steps": steps}}, "model__"


def describe(value: Any) -> Any:
    """The value as JSON, which `rebuild` turns into an equal one."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if isfinite(value) else {"$call": "builtins.float", "args": [str(value)]}
    if type(value) is list:
        return list(map(describe, value))
    if type(value) in (tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return {"$call": f"builtins.{type(value).__name__}", "args": [describe(list(items))]}
    if path := import_path(value):
        return {"$import": path}
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return _pickled(value)

    path = import_path(type(value))
    with suppress(RuntimeError):  # CatBoost copies its lists, so scikit-learn will not clone it
        from sklearn.base import clone

        unfitted = clone(value)
        if unfitted is value or any(hasattr(value, name) for name in HIDDEN_SETTINGS):
            path = None
        value = unfitted
    if path is None:
        return _pickled(value)
    return {"$call": path, "params": {name: describe(given) for name, given in _own_params(value)}}


def rebuild(described: Any) -> Any:
    """The value that a description stands for. Plain JSON stands for itself."""
    if isinstance(described, list):
        return list(map(rebuild, described))
    if not isinstance(described, dict):
        return described
    if "$pickle" in described:
        return pickle.loads(b64decode(described["$pickle"]))
    if "$import" in described:
        return import_class(described["$import"])
    if "$call" in described:
        arguments, params = rebuild(described.get("args", [])), rebuild(described.get("params", {}))
        return import_class(described["$call"])(*arguments, **params)
    return {key: rebuild(value) for key, value in described.items()}


def paths_in(described: Any) -> Iterator[str]:
    """The import paths of all that a description names, but for Python's own types."""
    if isinstance(described, dict):
        paths = (described[key] for key in ("$import", "$call") if key in described)
        yield from (path for path in paths if not path.startswith("builtins."))
        described = list(described.values())
    for part in described if isinstance(described, list) else ():
        yield from paths_in(part)


def without_pickles(described: Any) -> Any:
    """The description with only the hash of each pickle."""
    if isinstance(described, dict):
        return {key: without_pickles(value) for key, value in described.items() if key != "$pickle"}
    return list(map(without_pickles, described)) if isinstance(described, list) else described


def _own_params(estimator: Any) -> Iterator[tuple[str, Any]]:
    """The estimator's parameters, but for its threads and for those that are left unset."""
    signature = inspect.signature(type(estimator)).parameters
    for name, value in estimator.get_params(deep=False).items():
        default = signature[name].default if name in signature else None
        is_unset = default is None and (value is None or (isinstance(value, float) and isnan(value)))
        if name not in THREAD_PARAMETERS and not is_unset:
            yield name, value


def import_path(value: Any) -> str | None:
    """The shortest path by which another process can import a class or a function, if there is one."""
    module, name = getattr(value, "__module__", None) or "numpy", getattr(value, "__name__", None)
    parts = module.split(".") if name and module != "__main__" else []
    for depth in range(1, len(parts) + 1):
        with suppress(ImportError, AttributeError, ValueError):
            if resolve_name(path := f"{'.'.join(parts[:depth])}.{name}") is value:
                return path
    return None


def pickle_with_own_code(value: Any) -> bytes:
    """A pickle that holds the code which it needs from beside the study, so that it loads in any folder.

    If that code cannot be pickled, as when it uses a global lock, the pickle only names it.
    """
    import cloudpickle

    with suppress(Exception), ExitStack() as stack:  # an object may refuse in any way
        for module in modules_at_home():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(value))
    return bytes(cloudpickle.dumps(value))


def _pickled(value: Any) -> dict[str, str]:
    import cloudpickle

    class Essence(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: object) -> object:
            return _essence(part)

    try:
        content = cloudpickle.dumps(value)
        Essence(essence := BytesIO()).dump(value)
    except Exception as error:  # an object may refuse in any way
        raise InputError(f"{value!r} cannot be sent to the workers: {error}. Leave it out.") from None
    return {"$pickle": b64encode(content).decode(), "known_by": digest(essence.getvalue().hex())}


def _essence(part: object) -> object:
    """What stands for a part of a pickle that differs between runs of the same code, or else None."""
    if isinstance(part, CodeType):  # without its file and its lines
        return part.co_code, part.co_consts, part.co_names
    if isinstance(part, set | frozenset):
        return sorted(part, key=repr)
    if isinstance(part, str) and re.fullmatch("[0-9a-f]{32}", part):  # a pickled class's random id
        return "id"
    return None
