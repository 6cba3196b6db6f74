"""From a score to the probability that its row is positive."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from threshgrid.threshold.measures import Floats
from threshgrid.threshold.ranking import RankedClass, Ranking

BENDS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)  # the curve may bend at these quantiles of the positives' scores
STIFFNESS = 1.0  # the inverse variance of the log of the ratio between neighbouring slopes
SLOPE_PRIOR = 0.02  # the same for each slope's own log, which keeps it finite when the scores are noise
STOPS = 80  # that each class is summed up at, of each of two spacings
MAX_STEPS = 50


@dataclass(frozen=True)
class Calibration:
    """A rising curve from scores to probabilities. Call it on scores.

    It is Platt's logistic curve, with bends where the rows give enough reason for them.

    Attributes:
        knots: Places on the scale of `evidence`, rising.
        log_odds: The log-odds at each. They are linear between the knots, and go on so beyond them.
        padding: For scores within [0, 1], what keeps the logit finite at each end. None for other scores.
    """

    knots: tuple[float, ...]
    log_odds: tuple[float, ...]
    padding: tuple[float, float] | None

    @classmethod
    def fit(cls, ranking: Ranking) -> Self:
        """The curve for scores of rows that their model never saw, at the class mix of their weights."""
        ranking.require_both_classes()
        positives, negatives, padding = ranking.positives, ranking.negatives, _padding(ranking)
        (high, hits), (low, others) = _summary(positives), _summary(negatives)
        places = _evidence(np.concatenate([high, low]), padding)
        # It is fitted at the rows' own class mix, as they are the evidence, and then moved to the weights'.
        weights = np.concatenate([hits, others])
        mix = np.log(positives.total / positives.size * negatives.size / negatives.total)
        # Platt's targets, so that a few rows that are cleanly apart give no certainty.
        doubt = 1 / (positives.size + 2), 1 / (negatives.size + 2)
        targets = np.repeat([1 - doubt[0], doubt[1]], [len(hits), len(others)])

        bends = _evidence(np.quantile(positives.scores, BENDS, method="nearest"), padding)
        knots = np.unique([places.min(), *bends, places.max()])
        if len(knots) == 1:
            knots = np.append(knots, knots + 1 + abs(knots))
        spread = np.abs(places - np.median(places)).mean() or np.ptp(knots)
        middle = _ramps(np.median(bends), knots) / spread
        level, slopes = _fit_slopes(_ramps(places, knots) / spread - middle, targets, weights)
        log_odds = np.cumsum([level + mix - middle @ slopes, *np.diff(knots) / spread * slopes])
        return cls(tuple(knots.tolist()), tuple(log_odds.tolist()), padding)

    def __call__(self, scores: ArrayLike) -> Floats:
        """Each score's probability. NaN gives NaN."""
        return _logistic(self._log_odds_of(scores))

    def _log_odds_of(self, scores: ArrayLike) -> Floats:
        places, knots, log_odds = self.evidence(scores), self.knots, self.log_odds
        slopes = np.diff(log_odds) / np.diff(knots)
        below, above = np.minimum(places - knots[0], 0), np.maximum(places - knots[-1], 0)
        return np.asarray(np.interp(places, knots, log_odds) + slopes[0] * below + slopes[-1] * above)

    def evidence(self, scores: ArrayLike) -> Floats:
        """The logit of scores within [0, 1], and any other scores as they are."""
        return _evidence(scores, self.padding)

    def moved(self, score: float, to: float) -> Self:
        """The curve for a model that gives the score `to` where this one's gave `score`."""
        shift = float(self.evidence(to) - self.evidence(score))
        return replace(self, knots=tuple(knot + shift for knot in self.knots))

    def losses(self, curve: Ranking) -> tuple[float, float]:
        """The Brier score and the log loss of the probabilities that it gives to labelled scores."""
        squares = logs = 0.0
        for rows, sign in ((curve.positives, -1), (curve.negatives, 1)):
            against = sign * self._log_odds_of(rows.scores)  # the log-odds of the wrong class
            wrong = _logistic(against)
            squares += rows.weigh(wrong**2).sum()
            logs += rows.weigh(np.maximum(against, 0) - np.log(np.maximum(wrong, 1 - wrong))).sum()
        return float(squares / curve.total), float(logs / curve.total)


def _logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, 700))))


def _evidence(scores: ArrayLike, padding: tuple[float, float] | None) -> Floats:
    values = np.asarray(scores, dtype=np.float64)
    if padding is None:
        return values
    values = values.clip(0, 1)
    return np.asarray(np.log((values + padding[0]) / (1 - values + padding[1])))


def _padding(ranking: Ranking) -> tuple[float, float] | None:
    """Half the way from 0, and from 1, to the nearest other score. A forest gives many rows exactly 0."""
    if ranking.score_range[0] < 0 or ranking.score_range[1] > 1:
        return None
    scores = np.concatenate([ranking.positives.scores, ranking.negatives.scores])
    low, high = (max(gaps.min(where=gaps > 0, initial=0.02) / 2, 1e-16) for gaps in (scores, 1 - scores))
    return float(low), float(high)


def _summary(rows: RankedClass) -> tuple[Floats, Floats]:
    """A few scores that stand for a class, and for how many rows. They are densest at the top."""
    from_top = np.concatenate([np.linspace(0, rows.size, STOPS), np.geomspace(1, rows.size, STOPS)])
    edges = np.unique(rows.size - from_top.round().astype(np.intp))
    return rows.scores[(edges[:-1] + edges[1:]) // 2], np.diff(rows.split(edges)[0]) * rows.size / rows.total


def _ramps(places: ArrayLike, knots: Floats) -> Floats:
    """How much of each stretch between knots lies below each place."""
    return np.asarray(np.clip(np.expand_dims(places, -1), knots[:-1], knots[1:]) - knots[:-1])


def _fit_slopes(ramps: Floats, targets: Floats, weights: Floats) -> tuple[float, Floats]:
    """A logistic regression's intercept and slopes. It works on their logs, which keeps them above 0."""
    count = ramps.shape[1]
    steps = np.diff(np.eye(count), axis=0)
    penalty = np.pad(STIFFNESS * steps.T @ steps + SLOPE_PRIOR * np.eye(count), (1, 0))

    def loss(point: Floats) -> float:
        log_odds = point[0] + ramps @ np.exp(point[1:])
        return float(weights @ (np.logaddexp(0, log_odds) - targets * log_odds) + point @ penalty @ point / 2)

    share = np.average(targets, weights=weights)
    point = np.append(np.log(share / (1 - share)), np.zeros(count))
    for _ in range(MAX_STEPS):  # Fisher's scoring, with each step halved until it helps
        effects = ramps * np.exp(point[1:])
        risk = _logistic(point[0] + effects.sum(axis=1))
        jacobian = np.column_stack([np.ones(len(risk)), effects])
        information = jacobian.T * (weights * (risk * (1 - risk) + 1e-12)) @ jacobian + penalty
        step = np.linalg.solve(information, jacobian.T @ (weights * (targets - risk)) - penalty @ point)
        step, before = step / max(np.abs(step).max() / 2, 1), loss(point)
        while (after := loss(point + step)) > before:
            step /= 2
        point += step
        if before - after < 1e-4:
            break
    return float(point[0]), np.exp(point[1:])
