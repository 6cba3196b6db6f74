"""GHOST (Esposito et al. 2021): the threshold with the best median kappa over stratified subsets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from threshgrid.threshold.measures import MEASURES, ROUNDING, Counts, Indices
from threshgrid.threshold.ranking import RankedClass, Ranking
from threshgrid.threshold.search import undominated

SUBSETS = 100
SUBSET_SHARE = 0.2
BATCH_CELLS = 1_000_000  # subsets times candidates that are measured at once


def ghost_threshold(ranking: Ranking, seed: int) -> float:
    """The lowest candidate with the best median kappa, over subsets that follow from the seed."""
    # Kappa is monotone in every subset, hence so is its median: only the ROC curve's corners can win.
    candidates = np.unique(np.append(ranking.positives.scores, ranking.score_range[1]))
    cuts = ranking.cut(candidates)
    candidates = candidates[undominated(cuts.positives, cuts.negatives)]
    cuts = ranking.cut(candidates)

    rng = np.random.default_rng(seed)
    kappa = np.empty((SUBSETS, candidates.size))
    for batch in np.array_split(kappa, min(SUBSETS, 1 + kappa.size // BATCH_CELLS)):
        fn, tp = _split_subsets(ranking.positives, cuts.positives, len(batch), rng)
        tn, fp = _split_subsets(ranking.negatives, cuts.negatives, len(batch), rng)
        batch[:] = MEASURES["kappa"](Counts(tp, fp, fn, tn))
    median = np.median(kappa, axis=0, overwrite_input=True)
    return float(candidates[np.argmax(median >= median.max() - ROUNDING)])


def _split_subsets(
    rows: RankedClass, positions: Indices, subsets: int, rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The unflagged and the flagged weight of random subsets of a class: one row a subset."""
    size = max(1, round(SUBSET_SHARE * rows.size))
    bands = np.diff(positions, prepend=0, append=rows.size)
    if rows.weights is None:
        # Only the number drawn between two cuts matters, and that can be drawn without the rows.
        drawn = rng.multivariate_hypergeometric(bands, size, size=subsets) * rows.row_weight
    else:
        band_of_row = np.repeat(np.arange(bands.size), bands)
        samples = (rng.choice(rows.size, size, replace=False, shuffle=False) for _ in range(subsets))
        drawn = np.stack([np.bincount(band_of_row[s], rows.weights[s], bands.size) for s in samples])
    running = drawn.cumsum(axis=1)
    return running[:, :-1], running[:, -1:] - running[:, :-1]
