"""Find the classifier, sampling ratio and decision threshold for a rare event.

run = threshgrid.run(frame, label="fraud")
print(run.verdict)
model = run.fit()
model.predict(new_rows)
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# In a checkout, `cluster`, `tasks` and `threshold` lie beside this folder. In a wheel, they lie within it.
if not Path(__path__[0], "tasks", "__init__.py").exists():
    __path__.append(str(Path(__file__).parents[1]))

if TYPE_CHECKING:
    from threshgrid.api.model import Model, load_model
    from threshgrid.api.results import Run, Verdict, open_run
    from threshgrid.api.running import Forecast, plan, run
    from threshgrid.tasks.errors import InputError, RunStopped
    from threshgrid.threshold import ThresholdClassifier, optimize, optimize_all

__all__ = [
    "Forecast",
    "InputError",
    "Model",
    "Run",
    "RunStopped",
    "ThresholdClassifier",
    "Verdict",
    "load_model",
    "open_run",
    "optimize",
    "optimize_all",
    "plan",
    "run",
]
_NAMES_BY_MODULE = {
    "api.model": ("Model", "load_model"),
    "api.results": ("Run", "Verdict", "open_run"),
    "api.running": ("Forecast", "plan", "run"),
    "tasks.errors": ("InputError", "RunStopped"),
    "threshold": ("ThresholdClassifier", "optimize", "optimize_all"),
}


def __getattr__(name: str) -> Any:
    # Dask and scikit-learn take seconds to import, which `--help` and `optimize` should not pay.
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "threshold":
        return import_module(f"{__name__}.threshold")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "threshold"]
