"""The exact search for the best threshold, by branch and bound.

Every distinct score is a candidate, but few need a look. Evenly spaced scores of each class, the posts,
are measured first. Between two posts the counts stay within a box, and every measure is monotone along
both of its sides, so the corners bound all that lies inside. A gap is opened only if its corners allow
a feasible candidate as good as the best post.
"""

from collections.abc import Sequence
from functools import cached_property
from math import inf, isqrt, nextafter

import numpy as np

from threshgrid.threshold.constraints import Constraint
from threshgrid.threshold.measures import Flags, Floats, Indices
from threshgrid.threshold.objectives import Objective
from threshgrid.threshold.ranking import Cuts, Ranking

MIN_POSTS = 512  # a class; with fewer, numpy's cost a call outweighs the candidates saved


class Search:
    """Searches of one ranking. They share the posts and what was measured there."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        classes = ranking.positives.scores, ranking.negatives.scores
        strides = [_stride(scores.size) for scores in classes]
        spaced = [scores[::stride] for scores, stride in zip(classes, strides, strict=True)]
        top = ranking.score_range[1]
        self._has_gaps = max(strides) > 1
        self._posts = np.unique(np.concatenate([*spaced, [top, nextafter(top, inf)]]))
        self._at_posts = ranking.cut(self._posts)

    def best(self, objective: Objective, constraints: Sequence[Constraint]) -> float | None:
        """The feasible threshold with the best objective, then most true and fewest false positives."""
        thresholds, cuts = self._posts, self._at_posts
        merit = _feasible_merit(cuts, objective, constraints)
        if not (objective.may_flag_nothing or any(rule.is_alert_budget for rule in constraints)):
            merit[-1] = np.nan
        leaders = _leaders(merit, objective)
        if self._has_gaps and (gaps := self._promising_gaps(merit, objective, constraints)).size:
            thresholds = np.unique(np.concatenate([thresholds[leaders], *self._scores_within(gaps)]))
            cuts = self._ranking.cut(thresholds)
            leaders = _leaders(_feasible_merit(cuts, objective, constraints), objective)
        return float(thresholds[_break_tie(leaders, cuts, objective)]) if leaders.size else None

    @cached_property
    def _corners(self) -> Cuts:
        """Four corners a gap. The first has the most positives flagged and fewest negatives: the ideal."""
        low, high = self._ranking.cut(self._posts[:-1], strict=True), self._at_posts
        positives = np.stack([low.positives, high.positives[1:]])
        negatives = np.stack([low.negatives, high.negatives[1:]])
        return Cuts(self._ranking, positives[[0, 1, 0, 1]], negatives[[1, 0, 0, 1]])

    def _promising_gaps(
        self, merit: Floats, objective: Objective, constraints: Sequence[Constraint]
    ) -> Indices:
        corners = self._corners
        has_positives = corners.positives[0] < corners.positives[1]
        promising: Flags = has_positives | (corners.negatives[1] < corners.negatives[0])
        for constraint in constraints:
            promising &= constraint.may_hold_within(corners)
        feasible = ~np.isnan(merit)
        if objective.monotone and feasible.any():
            best = merit[feasible].max()
            promising &= objective.merit(corners)[0] >= best - 2 * objective.rounding(best)
            # A gap that holds one class only cannot beat the post at its better end, even in a tie.
            promising &= has_positives | ~feasible[1:]
            promising &= (np.diff(self._at_posts.negatives) > 0) | ~feasible[:-1]
        return np.flatnonzero(promising)

    def _scores_within(self, gaps: Indices) -> list[Floats]:
        positives, negatives = self._corners.positives[:, gaps], self._corners.negatives[:, gaps]
        return [
            *(self._ranking.positives.scores[start:stop] for start, stop in positives[[0, 1]].T),
            *(self._ranking.negatives.scores[start:stop] for start, stop in negatives[[1, 0]].T),
        ]


def _stride(rows: int) -> int:
    """Rows from one post to the next. The square root balances measuring posts against opening gaps."""
    return max(1, rows // max(MIN_POSTS, 4 * isqrt(rows)))


def _feasible_merit(cuts: Cuts, objective: Objective, constraints: Sequence[Constraint]) -> Floats:
    """The objective's merit, and NaN where a constraint fails."""
    merit = objective.merit(cuts).copy()
    for constraint in constraints:
        merit[~constraint.holds_at(cuts)] = np.nan
    return merit


def _leaders(merit: Floats, objective: Objective) -> Indices:
    """The candidates that only rounding may part from the best."""
    best = np.fmax.reduce(merit)
    return np.flatnonzero(merit >= best - objective.rounding(best))


def _break_tie(leaders: Indices, cuts: Cuts, objective: Objective) -> int:
    if leaders.size > 1 and objective.monotone:
        leaders = leaders[undominated(cuts.positives[leaders], cuts.negatives[leaders])]
    if leaders.size == 1:
        return int(leaders[0])
    if cuts.counts.are_integers and (values := objective.exact(cuts.counts.take(leaders))):
        best = min(values) if objective.minimizes else max(values)
        leaders = leaders[[value == best for value in values]]
    missed = cuts.positives[leaders]
    return int(leaders[missed == missed[0]][-1])


def undominated(positives: Indices, negatives: Indices) -> Flags:
    """Which of these rising cuts have no neighbour that is equal in one class and better in the other."""
    keep = np.ones(positives.size, dtype=np.bool_)
    keep[:-1] &= positives[:-1] != positives[1:]
    keep[1:] &= negatives[1:] != negatives[:-1]
    return keep
