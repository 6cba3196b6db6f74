"""An estimator as bytes, in a format that runs no code on loading where there is one."""

import io
import json
import pickle
import tempfile
from math import isnan, nan
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import cloudpickle

from threshgrid.deploy.card import EstimatorFormat
from threshgrid.tasks.fitting.imports import import_class
from threshgrid.tasks.study.learners import BUILT_IN, BY_NATIVE_FORMAT, Learner

FILE_NAMES = {"skops": "model.skops", "pickle": "model.pickle"} | {
    form.name: form.file_name for learner in BUILT_IN.values() if (form := learner.native_format)
}
TRUSTED = [BUILT_IN["best_column"].path, "sklearn.tree._tree.Tree"]  # both hold numbers only
MODULES_OF_FORMAT_1 = ("tasks", "threshold")  # they have since moved into `threshgrid`


def format_for(learner: Learner, estimator: Any) -> EstimatorFormat:
    """The safest format that can hold the estimator."""
    for name, built_in in BY_NATIVE_FORMAT.items():
        # XGBoost's own file does not keep a `missing` that the user set.
        if learner.path == built_in.path and isnan(getattr(estimator, "missing", nan)):
            return name
    import skops.io  # it imports all of scikit-learn, which takes seconds

    try:
        foreign = set(skops.io.get_untrusted_types(data=skops.io.dumps(estimator))) - set(TRUSTED)
    except Exception:  # skops cannot describe every object, and says so in many ways
        return "pickle"
    return "pickle" if foreign else "skops"


def to_bytes(estimator: Any, model_format: EstimatorFormat) -> bytes:
    import skops.io

    if model_format not in BY_NATIVE_FORMAT:
        return bytes(skops.io.dumps(estimator)) if model_format == "skops" else cloudpickle.dumps(estimator)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE_NAMES[model_format])
        estimator.save_model(str(path))
        return path.read_bytes()


def from_bytes(content: bytes, model_format: EstimatorFormat, format_version: int) -> Any:
    """The estimator that a card of that `format_version` was saved with."""
    if model_format == "skops":
        import skops.io

        return skops.io.loads(_skops_of_today(content) if format_version == 1 else content, trusted=TRUSTED)
    if model_format == "pickle":
        return (_Format1Unpickler if format_version == 1 else pickle.Unpickler)(io.BytesIO(content)).load()
    learner = BY_NATIVE_FORMAT[model_format]
    assert learner.native_format
    return learner.native_format.load(import_class(learner.path)(), content)


def _module_of_today(module: str) -> str:
    return f"threshgrid.{module}" if module.partition(".")[0] in MODULES_OF_FORMAT_1 else module


class _Format1Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_module_of_today(module), name)


def _skops_of_today(content: bytes) -> bytes:
    def moved(node: dict[str, Any]) -> dict[str, Any]:
        module = node.get("__module__")
        return node | {"__module__": _module_of_today(module)} if isinstance(module, str) else node

    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as old, ZipFile(buffer, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(part, object_hook=moved)) if name == "schema.json" else part
            )
    return buffer.getvalue()
