"""Where to put a threshold that was chosen on some models' scores, and will be applied to another model's."""

from dataclasses import replace
from math import inf, nextafter

import numpy as np

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.units.pooling import pooled
from threshgrid.threshold import Curve, Technique

MIN_ALERTS = 50
MIN_TIED = 5  # rows
MIN_TIED_SHARE = 0.2  # of the alerts


def latest(scores: Scores, technique: Technique, splits: Splits) -> Scores:
    """The scores that a technique goes by. For a budget, of pooled periods the latest that are enough.

    Scores shift as a model learns more periods, and counting alerts needs no positives.
    """
    if not (technique.is_budget and splits.kind == "time" and scores.parts):
        return scores
    cap = min(rule.cap_on_alerts for rule in technique.constraints)
    for count in range(1, len(scores.parts)):
        recent = replace(pooled(scores.parts[-count:]), parts=scores.parts[-count:])
        if cap * recent.size >= MIN_ALERTS:
            return recent
    return scores


def spent(technique: Technique, curve: Curve, folds: list[tuple[Scores, Curve]]) -> float:
    """The lowest threshold within a budget. Its last alerts may catch nothing here, but may on new rows.

    `folds` are the parts of the curve that different models scored. Rows that each of them scores alike are
    never divided, although the parts' scores for them differ: one model flags all of them or none.
    """
    lowest = float(
        _scores(technique, curve, are_within=True).min(initial=nextafter(curve.score_range[1], inf))
    )
    blocks = [score for fold in folds if (score := _block_beyond(technique, *fold)) is not None]
    if 2 * len(blocks) <= len(folds) or lowest > max(blocks):
        return lowest
    above = curve.scores[curve.scores > max(blocks)]
    return float(above.min()) if len(above) else nextafter(max(blocks), inf)


def centred(threshold: float, scores: Floats, top: float | None) -> float:
    """A threshold that flags the same of these scores, midway between those on either side of it.

    With few distinct scores, another model's would else fall just short half of the time. `top` is the
    highest possible score, if there is one.
    """
    below = scores.max(where=scores < threshold, initial=-inf)
    above = scores.min(where=scores >= threshold, initial=inf if top is None else max(top, threshold))
    middle = float(below / 2 + above / 2) if np.isfinite([below, above]).all() else threshold
    return middle if middle > below else threshold


def _scores(technique: Technique, curve: Curve, *, are_within: bool) -> Floats:
    """The rows' scores that keep the constraints as thresholds, or those that break them."""
    scores = np.concatenate([curve.positives.scores, curve.negatives.scores])
    cuts = curve.cut(scores)
    holds: Flags = np.logical_and.reduce([rule.holds_at(cuts) for rule in technique.constraints])
    return scores[holds if are_within else ~holds]


def _block_beyond(technique: Technique, fold: Scores, curve: Curve) -> float | None:
    """The highest score that breaks the budget, if many rows share it."""
    score = float(_scores(technique, curve, are_within=False).max(initial=-inf))
    counts = np.ones(len(fold.values)) if fold.counts is None else fold.counts
    tied, flagged = counts[fold.values == score].sum(), counts[fold.values >= score].sum()
    return score if tied >= max(MIN_TIED, MIN_TIED_SHARE * flagged) else None
