"""Whether a threshold means the same on the refitted model as on the models whose scores it was tuned on."""

from math import inf, nextafter

import numpy as np

from tasks.data.dataset import Floats

MAX_CHANGE = 2  # times as many rows flagged, or as few


def matching_threshold(threshold: float, tuned: Floats, refitted: Floats) -> float | None:
    """The threshold at which `refitted` flags about as many rows as `threshold` does of `tuned`.

    That is `threshold` itself unless it is far off, and None if the scores are too coarse to come near.
    Both hold scores of the same rows, from models that were fitted on them: a model that memorizes its
    rows then does so on both sides.
    """
    wanted = int((tuned >= threshold).sum())
    if _are_alike(wanted, int((refitted >= threshold).sum()), len(tuned)):
        return threshold
    cuts, counts = np.unique(refitted, return_counts=True)
    cuts, flagged = np.append(cuts, nextafter(cuts[-1], inf)), np.append(np.cumsum(counts[::-1])[::-1], 0)
    nearest = np.abs(flagged - wanted).argmin()
    return float(cuts[nearest]) if _are_alike(wanted, flagged[nearest], len(tuned)) else None


def _are_alike(wanted: int, flagged: int, rows: int) -> bool:
    fewer, more = sorted((wanted, flagged))
    if fewer == 0:
        return more == 0
    leaves_too_few = flagged == rows and wanted < 0.9 * rows
    return not leaves_too_few and more <= MAX_CHANGE * fewer + 3 * np.sqrt(fewer)
