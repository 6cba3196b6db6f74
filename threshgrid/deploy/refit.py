"""Making a threshold mean the same on the refitted model as on the models whose scores it was tuned on."""

from collections.abc import Callable
from math import inf, nextafter

import numpy as np

from threshgrid import threshold
from threshgrid.tasks.data.dataset import Floats
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.model import FittedModel
from threshgrid.tasks.fitting.splits import Rows
from threshgrid.tasks.units.scoring import Deployment

MAX_CHANGE = 2.0  # times as many rows flagged, or as few
MAX_BUDGET_CHANGE = 1.1
PROBE_ROWS = 20_000
MAX_PROBE_CELLS = 20_000_000
MIN_FLAGGED_PROBES = 20  # for each model


def carry_to_refit(
    tuned: float,
    rule: threshold.Technique,
    deployment: Deployment,
    features: Floats,
    priorities: Callable[[Floats, Rows], Floats],
) -> float:
    """The threshold that flags as many rows on the refitted model as `tuned` did on the inner ones.

    A threshold that the user fixed stays, as do a gain of 0 and one that was tuned on this model's scores.
    `priorities` turns some rows' scores into what the threshold applies to.
    """
    model, stand_ins = deployment.model, deployment.stand_ins
    if not stand_ins or rule.objective is None or (rule.ranks_by_gain and tuned == 0):
        return tuned
    if any(constraint.cap_on_alerts for constraint in rule.constraints):
        probes, parents = _unseen_rows(features)

        def probed(one: FittedModel) -> Floats:
            return priorities(one.score(probes, np.arange(len(probes))), parents)

        before = np.concatenate([probed(inner) for inner, _ in stand_ins])
        after = np.tile(probed(model), len(stand_ins))
        is_measurable = (before >= tuned).sum() >= MIN_FLAGGED_PROBES * len(stand_ins)
        if is_measurable and (cut := matching_threshold(tuned, before, after, MAX_BUDGET_CHANGE)) is not None:
            return cut
    # Each side scores rows that it was fitted on, so a model that memorizes its rows does so on both.
    before = np.concatenate([priorities(inner.score(features, rows), rows) for inner, rows in stand_ins])
    after = np.concatenate([priorities(model.score(features, rows), rows) for _, rows in stand_ins])
    if (cut := matching_threshold(tuned, before, after, MAX_CHANGE)) is None:
        raise InputError(
            f"Once it is trained on all rows, this model flags {np.mean(after >= tuned):.1%} of them, where "
            f"its threshold was chosen to flag {np.mean(before >= tuned):.1%}. Its scores have too few "
            "values for another threshold to come nearer. No model was saved. Choose another model with "
            "--classifier."
        )
    return cut


def matching_threshold(tuned: float, before: Floats, after: Floats, max_change: float) -> float | None:
    """The threshold that flags about as many of the scores `after` as `tuned` does of those `before`.

    That is `tuned` itself unless it is off by more than the factor `max_change`, and None if the scores are
    too coarse to come that near.
    """
    wanted = int((before >= tuned).sum())

    def is_near(flagged: int) -> bool:
        fewer, more = sorted((wanted, flagged))
        leaves_too_few = flagged == len(after) and wanted < 0.9 * len(after)
        return not leaves_too_few and more <= max_change * fewer + 3 * np.sqrt(fewer)

    if is_near(int((after >= tuned).sum())):
        return tuned
    cuts, counts = np.unique(after, return_counts=True)
    cuts, flagged = np.append(cuts, nextafter(cuts[-1], inf)), np.append(np.cumsum(counts[::-1])[::-1], 0)
    nearest = np.abs(flagged - wanted).argmin()
    return float(cuts[nearest]) if is_near(flagged[nearest]) else None


def _unseen_rows(features: Floats) -> tuple[Floats, Rows]:
    """Rows that no model was fitted on, and the first of the two real ones that each is mixed from."""
    random = np.random.RandomState(0)
    count = min(PROBE_ROWS, MAX_PROBE_CELLS // features.shape[1])
    parents = random.randint(len(features), size=(2, count))
    first, second = features[parents]
    return np.where(random.rand(*first.shape) < 0.5, first, second), parents[0]
