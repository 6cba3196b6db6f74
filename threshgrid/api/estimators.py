"""Estimator objects among a caller's classifiers, as the tables that a study file would hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from threshgrid.tasks.fitting.objects import describe, describe_estimator


def classifier_tables(given: Any) -> Any:
    """`classifiers` with every object in it described. A list of names stays as it is."""
    listed = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(one, str) for one in listed):
        return given
    named = given if isinstance(given, Mapping) else _by_name(listed)
    return {name: _table(one) for name, one in named.items()}


def _by_name(classifiers: Sequence[Any]) -> dict[str, Any]:
    """Each object under the name of its class, or of its last step's. Repeats are numbered."""
    named: dict[str, Any] = {}
    seen: Counter[str] = Counter()
    for one in classifiers:
        if isinstance(one, str):
            named[one] = {}
            continue
        last = one if isinstance(one, type) else getattr(one, "steps", [(None, one)])[-1][1]
        seen[name := getattr(last, "__name__", type(last).__name__)] += 1
        named[f"{name} {seen[name]}" if seen[name] > 1 else name] = one
    return named


def _table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"estimator": given}
    if isinstance(params := table.get("params"), Mapping):
        table["params"] = {name: _value(value) for name, value in params.items()}
    for key in ("grid", "search"):
        if isinstance(varied := table.get(key), Mapping):
            table[key] = {name: _choices(values) for name, values in varied.items()}
    if not isinstance(table.get("estimator"), str | None):
        described = describe_estimator(table["estimator"])
        table |= described | {"params": described["params"] | table.get("params", {})}
    return table


def _value(value: Any) -> Any:
    """A parameter as JSON. A table with named keys is one already, and may be a description."""
    is_table = isinstance(value, dict) and all(isinstance(key, str) for key in value)
    return value if is_table else describe(value)


def _choices(values: Any) -> Any:
    return list(map(_value, values)) if isinstance(values, list | tuple | range | np.ndarray) else values
