"""Whether a loaded model still scores as it did when it was saved, going by a few made-up rows."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from threshgrid.deploy.card import Card, Probe
from threshgrid.deploy.estimator_file import model_of
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.words import listed
from threshgrid.threshold import parse

ROWS = 32
TOLERANCE = 1e-4  # another processor may round otherwise


def probe_of(card: Card, estimator: Any) -> Probe | None:
    """Rows of typical values, each drawn apart. None if the estimator cannot score them twice alike."""
    if card.profile is None:
        return None
    random = np.random.RandomState(0)
    drawn = (
        [one.typical[at] for at in random.randint(len(one.typical), size=ROWS)]
        for one in card.profile.spreads
    )
    rows = tuple(zip(*drawn, strict=True))
    with suppress(Exception):  # the user's own estimator may refuse such rows in any way
        probe = Probe(features=rows, scores=_scores(card, estimator, rows).tolist())
        if _is_met(probe, card, estimator):
            return probe
    return None


def refuse_unsound(path: Path, card: Card, estimator: Any) -> None:
    """Refuses a model whose scores have changed, or whose threshold they can never cross."""
    if card.probe and not _is_met(card.probe, card, estimator):
        present = library_versions()
        saved = [f"{name} {was}" for name, was in card.versions.items() if present.get(name) != was]
        remedy = f"It was saved with {listed(saved)}. Use those, or fit" if saved else "Fit"
        raise InputError(
            f"{path} does not give the scores that it gave when it was saved. {remedy} it again."
        )
    cuts_probabilities = hasattr(estimator, "predict_proba") and parse(card.technique).cuts_scores
    if cuts_probabilities and card.flags == "some rows" and not 0 <= card.threshold <= 1:
        raise InputError(
            f"The card of {path} has the threshold {card.threshold:g}, but the scores lie from 0 to 1. "
            "Restore the card, or fit the model again."
        )


def _is_met(probe: Probe, card: Card, estimator: Any) -> bool:
    with suppress(Exception):  # another version of a library may fail in any way
        return np.allclose(_scores(card, estimator, probe.features), probe.scores, TOLERANCE, TOLERANCE**2)
    return False


def _scores(card: Card, estimator: Any, rows: Any) -> Floats:
    return model_of(card, estimator).score(np.array(rows, np.float64), np.arange(len(rows)))
