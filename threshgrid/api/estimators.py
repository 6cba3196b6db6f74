"""Objects among a caller's classifiers and samplers, as the tables that a study file would hold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.objects import describe, describe_estimator
from threshgrid.tasks.fitting.samplers import COPY


def classifier_tables(given: Any) -> Any:
    """`classifiers` with every object in it described. A list of names stays as it is."""
    return _tables(given, _classifier_table)


def sampler_tables(given: Any) -> Any:
    """The same for `samplers`."""
    return _tables(given, _sampler_table)


def _tables(given: Any, table_of: Callable[[Any], dict[str, Any]]) -> Any:
    listed = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(one, str) for one in listed):
        return given
    named = given if isinstance(given, Mapping) else _by_name(listed)
    return {name: table_of(one) for name, one in named.items()}


def _by_name(given: Sequence[Any]) -> dict[str, Any]:
    """Each object under the name of its class, or of its last step's. Repeats are numbered."""
    named: dict[str, Any] = {}
    seen: Counter[str] = Counter()
    for one in given:
        if isinstance(one, str):
            named[one] = {}
            continue
        last = one if isinstance(one, type) else getattr(one, "steps", [(None, one)])[-1][1]
        seen[name := getattr(last, "__name__", type(last).__name__)] += 1
        named[f"{name} {seen[name]}" if seen[name] > 1 else name] = one
    return named


def _sampler_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"sampler": given}
    if not isinstance(params := table.get("params", {}), Mapping):
        return table  # the study refuses it
    params = {name: _value(value) for name, value in params.items()}
    if isinstance(sampler := table.get("sampler"), str | None):
        return table | {"params": params}
    described = describe(sampler() if isinstance(sampler, type) else sampler)
    if isinstance(described, dict) and "params" in described:
        return table | {"sampler": described["$call"], "params": described["params"] | params}
    if params:
        raise InputError(f"{sampler!r} is stored whole, so it takes no `params`. Set them on the object.")
    return table | {"sampler": COPY, "params": {"estimator": described, "safe": False}}


def _classifier_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"estimator": given}
    own: dict[str, Any] = {}
    prefix = ""
    if not isinstance(table.get("estimator"), str | None):
        described, prefix = describe_estimator(table["estimator"])
        table["estimator"], own = described["estimator"], described["params"]
        table.setdefault("params", {})

    def params(stated: Any) -> Any:
        is_table = isinstance(stated, Mapping)
        return {prefix + name: _value(value) for name, value in stated.items()} if is_table else stated

    if isinstance(stated := params(table.get("params")), dict):
        table["params"] = own | stated
    if isinstance(by_ratio := table.get("by_ratio"), Mapping):
        table["by_ratio"] = {ratio: params(stated) for ratio, stated in by_ratio.items()}
    for key in ("grid", "search"):
        if isinstance(varied := table.get(key), Mapping):
            table[key] = {prefix + name: _choices(name, values) for name, values in varied.items()}
    return table


def _value(value: Any) -> Any:
    """A parameter as JSON. A table with named keys is one already, and may be a description."""
    is_table = isinstance(value, dict) and all(isinstance(key, str) for key in value)
    return value if is_table else describe(value)


def _choices(name: str, values: Any) -> Any:
    if hasattr(values, "rvs"):
        raise InputError(
            f'For {name!r}, give a list, or a range such as {{"low": 0.1, "high": 10.0, "log": True}}.'
        )
    return list(map(_value, values)) if isinstance(values, list | tuple | range | np.ndarray) else values
