"""Several folds' scores as one set, and the millions of scores of a large table as a few thousand.

Only the number of negatives between two positives bears on a threshold. So the negatives between two marks
become the lowest and the highest of them, each with a count. All counts at a mark are then exact.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.tasks.fitting.samplers import SYNTHETIC
from threshgrid.tasks.store.records import Scores

STEPS = 10_000  # marks at even ranks, and as many that grow denser towards the top


def pooled(parts: Sequence[Scores]) -> Scores:
    """The scores of several folds as one set, in the order of their rows."""
    if len(parts) == 1:
        return parts[0]
    counts = None
    if parts[0].counts is not None:
        marks = np.concatenate([part.values[part.labels] for part in parts])
        parts = [replace(condensed(part, marks), negatives=None) for part in parts]
        counts = np.concatenate([np.asarray(part.counts) for part in parts])
    rows, labels, values = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("rows", "labels", "values")
    )
    order = np.argsort(rows, kind="stable") if counts is None else slice(None)
    priors = [one.prior for one in parts if one.prior is not None]
    prior = fmean(priors) if priors else None
    return Scores(rows[order], labels[order], values[order], prior, parts=tuple(parts), counts=counts)


def condensed(scores: Scores, marks: ArrayLike = ()) -> Scores:
    """The scores, with counts that are exact at each positive's score and at the `marks`.

    Folds that have been pooled stay as they are.
    """
    if scores.counts is not None and scores.negatives is None:
        return scores
    if (negatives := scores.negatives) is None:
        negatives = scores.values[~scores.labels]
        negatives.sort()
    positives, size = scores.values[scores.labels], len(negatives)
    ranks = np.r_[np.linspace(1, size, STEPS), np.geomspace(1, max(size, 1), STEPS)].astype(np.intp)
    marks = np.unique(
        np.concatenate([positives, np.asarray(marks, np.float64), negatives[-ranks] if size else []])
    )
    edges = np.unique(np.r_[0, negatives.searchsorted(marks), negatives.searchsorted(marks, "right"), size])
    sizes = np.diff(edges)
    values = np.concatenate([positives, negatives[edges[:-1]], negatives[edges[1:] - 1]])
    counts = np.concatenate([np.ones(len(positives)), sizes - sizes // 2, sizes // 2])
    labels, used = np.arange(len(values)) < len(positives), counts > 0
    rows = np.full(used.sum(), SYNTHETIC, np.int32)
    return replace(
        scores, rows=rows, labels=labels[used], values=values[used], counts=counts[used], negatives=negatives
    )
