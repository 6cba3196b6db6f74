"""An estimator as bytes, in a format that runs no code on loading where there is one."""

import io
import json
import pickle
import tempfile
from dataclasses import replace
from math import isnan, nan
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from pydantic import TypeAdapter

from threshgrid.deploy.card import Card, EstimatorFormat, Member, takes_frame
from threshgrid.tasks.fitting.blend import Blend, Weights
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.imports import import_class, pickle_with_own_code
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.terms import Terms
from threshgrid.tasks.study.classifiers import BLEND
from threshgrid.tasks.study.learners import BUILT_IN, BY_NATIVE_FORMAT, Learner

FILE_NAMES = {"skops": "model.skops", "pickle": "model.pickle", BLEND: "model.zip"} | {
    form.name: form.file_name for learner in BUILT_IN.values() if (form := learner.native_format)
}
TRUSTED = [BUILT_IN["best_column"].path, "sklearn.tree._tree.Tree"]  # both hold numbers only
ENCODERS: TypeAdapter[Encoder | Terms] = TypeAdapter(Encoder | Terms)


def format_for(learner: Learner, estimator: Any) -> EstimatorFormat:
    """The safest format that can hold the estimator."""
    if isinstance(estimator, Blend):
        return BLEND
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


def learner_of(saved: Card | Member) -> Learner:
    """What it takes to score rows with a saved estimator."""
    learner = BY_NATIVE_FORMAT.get(saved.model_format) or Learner(saved.classifier)
    return replace(learner, dtype=np.dtype(saved.precision).type)


def model_of(card: Card, estimator: Any) -> FittedModel:
    return FittedModel(learner_of(card), card.encoder, estimator, card.prior)


def may_hold_rows(card: Card, estimator: Any) -> bool:
    """Whether the model may keep training rows or levels, as nearest neighbours and a history do."""
    built_in = {learner.path.rpartition(".")[2] for learner in BUILT_IN.values()}
    models = estimator.members if card.members else [model_of(card, estimator)]
    is_own = any(type(one.estimator).__name__ not in built_in or takes_frame(one.encoder) for one in models)
    return is_own or bool(card.log)


def to_bytes(estimator: Any, saved: Card | Member) -> bytes:
    if isinstance(saved, Card) and saved.members:
        return _blend_to_bytes(estimator, saved)
    if saved.model_format == "pickle":
        return pickle_with_own_code(estimator)
    if saved.model_format == "skops":
        import skops.io

        return bytes(skops.io.dumps(estimator))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FILE_NAMES[saved.model_format])
        estimator.save_model(str(path))
        return path.read_bytes()


def from_bytes(content: bytes, saved: Card | Member) -> Any:
    """The estimator, read in the format that the card names and in no other."""
    if isinstance(saved, Card) and saved.members:
        return _blend_from_bytes(content, saved)
    if saved.model_format == "pickle":
        return pickle.loads(content)
    if saved.model_format == "skops":
        import skops.io

        return skops.io.loads(content, trusted=TRUSTED)
    learner = BY_NATIVE_FORMAT[saved.model_format]
    assert learner.native_format
    return learner.native_format.load(import_class(learner.path)(), content)


def _blend_to_bytes(blend: Blend, card: Card) -> bytes:
    """A zip file with the intercept, and a folder for each member. The card has their weights."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("intercept.json", json.dumps(blend.weights.intercept))
        for place, (model, member) in enumerate(zip(blend.members, card.members, strict=True)):
            archive.writestr(f"{place}/encoder.json", ENCODERS.dump_json(model.encoder))
            archive.writestr(f"{place}/{FILE_NAMES[member.model_format]}", to_bytes(model.estimator, member))
    return buffer.getvalue()


def _blend_from_bytes(content: bytes, card: Card) -> Blend:
    with ZipFile(io.BytesIO(content)) as archive:
        models = tuple(
            FittedModel(
                learner_of(member),
                ENCODERS.validate_json(archive.read(f"{place}/encoder.json")),
                from_bytes(archive.read(f"{place}/{FILE_NAMES[member.model_format]}"), member),
                card.prior,
            )
            for place, member in enumerate(card.members)
        )
        intercept = float(archive.read("intercept.json"))
    return Blend(models, Weights(tuple(member.weight for member in card.members), intercept, card.prior))
