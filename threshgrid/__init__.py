"""Find the classifier, sampling ratio and decision threshold for a rare event."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threshgrid.driver import Run, run

__all__ = ["Run", "run"]
_HOMES = {"Run": "driver", "run": "driver"}


def __getattr__(name: str) -> Any:
    # Importing Dask takes a second, which `--help` and `status` should not pay.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
