"""A blend: a weighted sum of its members' log-odds."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from threshgrid.tasks.data.dataset import Flags, Floats
from threshgrid.tasks.fitting.logistic import fit_logistic
from threshgrid.tasks.fitting.model import FittedModel

MAX_MEMBERS = 10  # with a weight
MIN_WEIGHT = 0.01
PULL = 5.0  # towards equal weights, in units of the summed log loss: a few positives barely move them
MAX_LOG_ODDS = 12.0  # a forest scores many rows exactly 0
DECIMALS = 4  # so that another machine's rounding gives the same weights


def evidence_of(scores: Floats, *, are_probabilities: bool) -> Floats:
    """A member's scores as its blend weighs them."""
    return np.asarray(logit(scores).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)) if are_probabilities else scores


class Weights(NamedTuple):
    """A weight of 0 or more for each member, and an intercept, which undoes the shift that sampling gives."""

    members: tuple[float, ...]
    intercept: float
    prior: float  # the positives' share of the rows that they were chosen on

    @classmethod
    def fit(cls, evidence: Floats, labels: Flags, row_weights: Floats | None = None) -> Self:
        """The weights with the least log loss, given a row of held-out `evidence` for each member.

        The lightest members are dropped, and the rest weighed anew, until each is worth its fit.
        """
        counts = np.ones(len(labels)) if row_weights is None else row_weights
        if not (counts[labels].any() and counts[~labels].any()):  # a holdout may have taken them all
            return cls((1 / len(evidence),) * len(evidence), 0, 0.5)
        counts, kept = counts / counts.mean(), np.arange(len(evidence))
        while True:
            least = MIN_WEIGHT if len(kept) == 1 else 0  # even on noise, the scores must order the rows
            weights, intercept = fit_logistic(
                evidence[kept], labels, counts, pull=PULL, towards=1 / len(kept), least=least
            )
            heaviest = np.argsort(-weights, kind="stable")
            worth = np.clip((weights >= MIN_WEIGHT).sum(), 1, max(MAX_MEMBERS, len(kept) // 2))
            if worth == len(kept):
                break
            kept = kept[np.sort(heaviest[:worth])]
        every = np.zeros(len(evidence))
        every[kept] = weights
        return cls(
            tuple(every.round(DECIMALS).tolist()),
            round(intercept, DECIMALS),
            float(counts @ labels / len(labels)),
        )

    def with_odds_times(self, factor: float) -> Self:
        """The weights for rows with that many times the odds of the rows that they were fitted on."""
        prior = factor * self.prior / (1 + (factor - 1) * self.prior)
        return self._replace(intercept=round(self.intercept + log(factor), DECIMALS), prior=prior)

    def scores(self, evidence: Iterable[Floats]) -> Floats:
        return np.asarray(expit(sum(map(np.multiply, self.members, evidence)) + self.intercept))


@dataclass(frozen=True)
class Blend:
    """Fitted members and their weights, as a classifier of rows that are not yet encoded."""

    members: tuple[FittedModel, ...]
    weights: Weights

    def predict_proba(self, features: Floats) -> Floats:
        rows = np.arange(len(features))
        evidence = [
            evidence_of(one.score(features, rows), are_probabilities=one.gives_probabilities)
            for one in self.members
        ]
        positive = self.weights.scores(evidence)
        return np.column_stack([1 - positive, positive])
