"""Where a refitted model cuts, and what its scores mean."""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from threshgrid.analysis.wording import no_threshold_remedy
from threshgrid.deploy.card import Flagging
from threshgrid.deploy.refit import carry_to_refit
from threshgrid.deploy.summaries import negative_deciles
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.manifest import Arm
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.units.answers import ThresholdEvaluator
from threshgrid.tasks.units.scoring import Deployment
from threshgrid.threshold import Calibration, OperatingPoint, Technique


class Cutoff(NamedTuple):
    threshold: float
    moved_from: float | None  # the tuned one, if the refit needed another
    calibration: Calibration
    flags: Flagging
    point: OperatingPoint  # on the held-out rows
    negative_deciles: tuple[float, ...]


def find_cutoff(
    arm: Arm,
    technique: Technique,
    deployment: Deployment,
    evaluator: ThresholdEvaluator,
    held_out: Scores,
    everything: Scores,
) -> Cutoff:
    """The threshold from the tuning scores, and the calibration from the `held_out` ones.

    `everything` holds the refitted model's scores of all the rows.
    """
    tuning, name, calibration = deployment.tuning, technique.name, evaluator.calibrate(held_out)
    tuned = evaluator.choose(
        arm, tuning, [name], prior=deployment.model.prior, target=tuning.values, calibration=calibration
    )[name].threshold
    if tuned is None:
        raise InputError(f"On all the data, no threshold meets `{name}`. {no_threshold_remedy(name)}")
    costs = evaluator.costs(everything)

    def priorities(scores: Floats, rows: NDArray[np.integer]) -> Floats:
        return technique.priorities(scores, calibration, {key: cost[rows] for key, cost in costs.items()})

    cut = carry_to_refit(tuned, technique, deployment, evaluator.dataset.features, priorities)
    flagged = priorities(everything.values, everything.rows) >= cut
    flags: Flagging = "every row" if flagged.all() else "some rows" if flagged.any() else "no row"
    measured = tuned if flags == "some rows" else -inf if flags == "every row" else inf
    point = evaluator.curve(held_out).point(measured, technique, calibration)
    # If the refit scores on another scale, a score at the threshold keeps its probability.
    refitted = calibration if technique.ranks_by_gain else calibration.moved(tuned, cut)
    # The refit scores its own negatives too low, and the held-out scores may be on another scale.
    both = (negative_deciles(priorities(one.values, one.rows), one.labels) for one in (everything, held_out))
    return Cutoff(cut, None if cut == tuned else tuned, refitted, flags, point, tuple(map(max, *both)))
