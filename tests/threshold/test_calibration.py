"""Probabilities and decisions by amount, against risks that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from threshgrid import threshold
from threshgrid.threshold import Calibration, Curve

RULE = "expected_cost(fp=20, fn=amount)"
SCORES = {  # from the true log-odds
    "undersampled": lambda log_odds: expit(log_odds + 3),
    "overconfident": lambda log_odds: expit(3 * log_odds),
    "with ties at 0": lambda log_odds: expit(log_odds + 1).round(2),
    "a margin": lambda log_odds: 600 + 80 * log_odds,
    "long-tailed": np.exp,
    "bent": lambda log_odds: expit(np.maximum(log_odds, 3 * log_odds + 5)),
}


def world(rows, seed, scored=SCORES["undersampled"]):
    random = np.random.default_rng(seed)
    log_odds = -4 + 1.6 * random.normal(size=rows)
    risk, amount = expit(log_odds), random.lognormal(4.5, 1.5, rows)
    return pd.DataFrame(
        {"y": random.random(rows) < risk, "score": scored(log_odds), "risk": risk, "amount": amount}
    )


def fitted(rows, **weighting):
    return Calibration.fit(Curve(rows.y, rows.score, **weighting))


@pytest.mark.parametrize("kind", SCORES)
def test_it_is_within_a_hundredth_of_the_risk_and_keeps_every_order(kind):
    calibration, new = fitted(world(5000, 0, SCORES[kind])), world(5000, 1, SCORES[kind])
    assert np.abs(calibration(new.score) - new.risk).mean() < 0.01
    probabilities = calibration(np.unique(new.score))
    assert (np.diff(probabilities) >= 0).all()
    assert len(np.unique(probabilities)) > 0.999 * len(probabilities)


def test_thirty_positives_are_enough():
    new, errors = world(5000, 99), []
    for seed in range(20):
        rows = world(2000, seed)
        errors.append(np.abs(fitted(rows[rows.y.cumsum() <= 30])(new.score) - new.risk).mean())
    assert np.mean(errors) < 0.0125
    assert max(errors) < 0.03


def test_weights_give_a_sample_the_populations_mix():
    rows, new = world(40_000, 0), world(5000, 1)
    sample = rows[rows.y | (rows.index % 20 == 0)]
    calibration = fitted(sample, sample_weight=threshold.prevalence_weights(sample.y, rows.y.mean()))
    assert np.abs(calibration(new.score) - new.risk).mean() < 0.005


@pytest.mark.parametrize("sign", [0, -1, 1e-3], ids=["constant", "reversed", "noise"])
def test_scores_that_tell_nothing_give_about_the_base_rate(sign):
    rows = world(4000, 0)
    rows["score"] = 0.5 + sign * (rows.risk if sign < 0 else np.log(rows.amount)) / 2
    assert np.abs(fitted(rows)(rows.score) - rows.y.mean()).mean() < 0.005


def test_a_few_rows_that_are_cleanly_apart_give_no_certainty():
    low, high = Calibration.fit(Curve([0] * 20 + [1] * 3, [0.0] * 20 + [1.0] * 3))([0, 1])
    assert (low, high) == pytest.approx((1 / 22, 4 / 5), abs=0.02)


def test_its_losses_are_scikit_learns():
    calibration, new = fitted(world(3000, 0)), world(3000, 1)
    expected = [
        loss(new.y, calibration(new.score), sample_weight=new.amount)
        for loss in (metrics.brier_score_loss, metrics.log_loss)
    ]
    assert calibration.losses(Curve(new.y, new.score, sample_weight=new.amount)) == pytest.approx(expected)


def true_cost(rows, flagged):
    return np.where(flagged, (1 - rows.risk) * 20, rows.risk * rows.amount).mean()


@pytest.mark.parametrize("budget", [1, 0.01])
def test_expected_cost_comes_within_five_percent_of_the_best_possible(budget):
    rows, new = world(5000, 0), world(50_000, 1)
    point = threshold.optimize(rows.y, rows.score, f"{RULE} if flagged <= {budget}", columns=rows)
    risk = point.calibration(new.score)
    flagged = risk * new.amount - (1 - risk) * 20 >= point.threshold
    gain = new.risk * new.amount - (1 - new.risk) * 20
    best = gain > max(gain.quantile(1 - budget), 0)
    assert true_cost(new, flagged) < 1.05 * true_cost(new, best)
    assert point.threshold == 0 if budget == 1 else point.tp + point.fp == 50
    tested = Curve(new.y, new.score, columns=new).point(point.threshold, RULE, point.calibration)
    assert (tested.tp, tested.fp) == ((flagged & new.y).sum(), (flagged & ~new.y).sum())
    assert tested.objective == pytest.approx((new.amount[new.y & ~flagged].sum() + 20 * tested.fp) / len(new))


def test_expected_cost_beats_one_threshold_on_rows_left_out():
    rows, rules = world(5000, 0), [RULE, RULE.removeprefix("expected_")]
    by_amount, by_score = threshold.bootstrap(rows.y, rows.score, rules, resamples=30, columns=rows).values()
    assert by_amount.expected["objective"] < 0.9 * by_score.expected["objective"]


def test_a_floor_on_recall_takes_rows_at_a_loss_and_either_cost_may_be_a_column():
    rows = world(3000, 0)
    point = threshold.optimize(
        rows.y, rows.score, "expected_cost(fp=amount, fn=50) if recall >= 0.9", columns=rows
    )
    assert point.threshold < 0
    assert point.tp == np.ceil(0.9 * rows.y.sum())


def test_a_gain_is_never_measured_as_if_it_were_a_score():
    rows = world(500, 0)
    with pytest.raises(threshold.DataError, match="needs probabilities"):
        Curve(rows.y, rows.score, columns=rows).point(0, RULE)


def test_the_classifier_decides_by_each_rows_amount():
    rows = world(3000, 0)
    model = threshold.ThresholdClassifier(LogisticRegression(), RULE).fit(
        rows[["score"]], rows.y, columns=rows
    )
    same_score = pd.DataFrame({"score": [0.5, 0.5]})
    assert list(model.predict(same_score, columns={"amount": [10, 10_000]})) == [False, True]


def test_groups_are_resampled_whole():
    rows = world(2000, 0)
    copies = pd.concat([rows] * 10)

    def width(rows, **how):
        low, high = threshold.bootstrap(rows.y, rows.score, [0.5], resamples=400, **how)[
            "fixed(0.5)"
        ].held_out["tpr"]
        return high - low

    assert width(copies, groups=copies.index) == pytest.approx(width(rows), rel=0.3)
    assert width(copies) < width(rows) / 2
