"""The judge's rule on the saved model: a check that its threshold means the same there."""

from math import inf, nextafter, sqrt
from typing import NamedTuple

import numpy as np

from threshgrid.deploy.card import Flagging
from threshgrid.deploy.summaries import negative_deciles
from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.judge.rule import Rule
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.threshold import Calibration, OperatingPoint, Technique

MAX_CHANGE = 2  # times as many rows flagged, or as few
LEEWAY = 3  # standard errors of a count


class Cutoff(NamedTuple):
    threshold: float
    moved_from: float | None  # the judge's, if the saved model needed another
    calibration: Calibration
    flags: Flagging
    point: OperatingPoint  # on the held-out rows
    negative_deciles: tuple[float, ...]


def find_cutoff(
    technique: Technique, rule: Rule, evaluator: ThresholdEvaluator, everything: Scores, held_out: Scores
) -> Cutoff:
    """Where the saved model cuts, given its scores of `everything`, and `held_out` ones of some of it.

    The rule must have a threshold. One that the user fixed always stays, as do a gain of 0, a daily rule's
    and a guarantee's.
    """
    tuned, calibration = rule.threshold, rule.calibration
    assert tuned is not None
    own, tested = (
        technique.priorities(one.values, calibration, evaluator.costs(one)) for one in (everything, held_out)
    )
    stays = technique.objective is None or technique.needs_holdout or not (technique.cuts_scores or tuned)
    is_capped = any(constraint.cap_on_alerts for constraint in technique.constraints)
    cut = (
        tuned
        if stays
        else matching_threshold(
            tuned, tested, own[everything.rows.searchsorted(held_out.rows)], held_out.labels, is_capped
        )
    )
    flagged = own >= cut
    flags: Flagging = "every row" if flagged.all() else "some rows" if flagged.any() else "no row"
    measured = tuned if flags == "some rows" else -inf if flags == "every row" else inf
    point = evaluator.curve(rule.held_out).point(measured, technique, calibration)
    # If the saved model scores on another scale, a score at the threshold keeps its probability.
    refitted = calibration.moved(tuned, cut) if technique.cuts_scores else calibration
    # It scores its own negatives too low, and the held-out scores may be on another scale.
    both = negative_deciles(own, everything.labels), negative_deciles(tested, held_out.labels)
    return Cutoff(cut, None if cut == tuned else tuned, refitted, flags, point, tuple(map(max, *both)))


def matching_threshold(
    tuned: float, tested: Floats, own: Floats, labels: Flags, is_capped: bool = False
) -> float:
    """`tuned`, unless the saved model's `own` scores of some rows are scaled unlike the `tested` ones.

    The model has learned these rows, which can turn every miss into a hit and remove every false alarm.
    If it flags far more or fewer than even that explains, the threshold moves to flag as many as the tests
    did, and never clearly more if the alerts are capped.
    """
    alerts = tested >= tuned
    wanted, fewest = int(alerts.sum()), (alerts & labels).sum() / MAX_CHANGE
    most = (alerts | labels).sum() * (1 if is_capped else MAX_CHANGE)

    def is_plausible(flagged: int) -> bool:
        if flagged in (0, len(own)):
            return abs(flagged - wanted) <= (len(own) / 10 if flagged else 0)
        return bool(fewest - LEEWAY * sqrt(fewest) <= flagged <= most + LEEWAY * sqrt(most))

    if is_plausible(int((own >= tuned).sum())):
        return tuned
    cuts, counts = np.unique(own, return_counts=True)
    cuts, flagged = np.append(cuts, nextafter(cuts[-1], inf)), np.append(np.cumsum(counts[::-1])[::-1], 0)
    for place in np.argsort(np.abs(flagged - wanted), kind="stable")[:2]:
        if is_plausible(flagged[place]) and not (
            is_capped and flagged[place] > wanted + LEEWAY * sqrt(wanted)
        ):
            return float(cuts[place])
    raise InputError(
        f"Once it is trained on all rows, this model flags {np.mean(own >= tuned):.1%} of them, where its "
        f"threshold was chosen to flag {alerts.mean():.1%}. Its scores have too few values for another "
        "threshold to come nearer. No model was saved. Choose another model with --classifier."
    )
