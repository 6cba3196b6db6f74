"""Counts, measures and areas against scikit-learn."""

import pickle

import numpy as np
import pytest
from sklearn import metrics

from threshgrid.threshold import MEASURES, Counts, Curve, DataError, optimize, parse, prevalence_weights


@pytest.fixture(params=["unweighted", "by class", "by row"])
def rows(request):
    rng = np.random.default_rng(0)
    y = rng.random(900) < 0.2
    weights = {
        "unweighted": None,
        "by class": np.where(y, 0.3, 1.7),
        "by row": rng.integers(0, 4, y.size) / 3,
    }
    return y, np.round(rng.normal(size=y.size) + y, 1), weights[request.param]


def test_counts_match_at_every_threshold(rows):
    y, score, weight = rows
    thresholds = np.unique(score)
    tables = [metrics.confusion_matrix(y, score >= cut, sample_weight=weight) for cut in thresholds]
    tn, fp, fn, tp = np.reshape(tables, (-1, 4)).T
    counts = Curve(y, score, sample_weight=weight).counts_at(thresholds)
    np.testing.assert_allclose(counts, [tp, fp, fn, tn], atol=1e-9)
    assert {cell.dtype.name for cell in counts} == {"int64" if weight is None else "float64"}


@pytest.mark.parametrize(
    ("technique", "reference", "options"),
    [
        ("recall", metrics.recall_score, {}),
        ("tnr", metrics.recall_score, {"pos_label": False}),
        ("precision", metrics.precision_score, {}),
        ("f_measure", metrics.f1_score, {}),
        ("f_beta(2)", metrics.fbeta_score, {"beta": 2}),
        ("mcc", metrics.matthews_corrcoef, {}),
        ("kappa", metrics.cohen_kappa_score, {}),
        ("balanced_accuracy", metrics.balanced_accuracy_score, {}),
        ("youden", metrics.balanced_accuracy_score, {"adjusted": True}),
    ],
)
def test_measures_match(rows, technique, reference, options):
    y, score, weight = rows
    point = Curve(y, score, sample_weight=weight).point(0.7, technique)
    assert point.objective == pytest.approx(reference(y, score >= 0.7, sample_weight=weight, **options))


def test_areas_match(rows):
    y, score, weight = rows
    curve = Curve(y, score, sample_weight=weight)
    assert curve.auc == pytest.approx(metrics.roc_auc_score(y, score, sample_weight=weight))
    assert curve.auprc == pytest.approx(metrics.average_precision_score(y, score, sample_weight=weight))

    limit = 50 / np.sum(~y if weight is None else weight[~y])
    rescaled = metrics.roc_auc_score(y, score, sample_weight=weight, max_fpr=limit)
    chance = limit**2 / 2
    assert curve.auc50 == pytest.approx((chance + (2 * rescaled - 1) * (limit - chance)) / limit)


def test_auc50_is_auc_with_few_negatives():
    curve = Curve([0, 1, 0, 1, 0], [1, 2, 2, 3, 4])
    assert curve.auc50 == curve.auc == pytest.approx(3.5 / 6)


def test_cost_is_a_mean_over_weighted_rows():
    curve = Curve([1, 1, 0, 0], [1, 4, 3, 2], sample_weight=[2, 1, 3, 4], columns={"Amount": [70, 9, 9, 9]})
    assert curve.point(3, "cost(fp=5, fn=Amount)").objective == (2 * 70 + 3 * 5) / 10


def test_no_threshold_gives_nan_throughout():
    curve = Curve([0, 1], [1, 2])
    point = curve.point(None, "f_measure")
    assert not point.feasible
    assert not point.degenerate
    assert np.isnan([point.objective, *point.counts, *(getattr(point, name) for name in MEASURES)]).all()
    np.testing.assert_array_equal(curve.counts_at([2, np.nan]).tp, [1, np.nan])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["precision", "f_measure", "mcc", "balanced_mcc", "kappa"])
def test_an_undefined_measure_is_zero_but_nan_counts_stay_nan(name):
    cells = np.array([[0, 0, 0, 5], [np.nan] * 4])
    np.testing.assert_array_equal(MEASURES[name](Counts(*cells.T)), [0, np.nan])


@pytest.mark.parametrize("weight", [None, [1, 1, 1], [1, 2, 3]])
def test_one_class_can_be_measured(weight):
    curve = Curve([0, 0, 0], [1, 2, 3], sample_weight=weight)
    point = curve.point(1)
    assert point.fpr == 1
    assert np.isnan([point.tpr, curve.auc, curve.auprc, curve.auc50]).all()


def test_flagging_all_or_none_is_degenerate():
    curve = Curve([0, 1], [1, 2])
    assert [curve.point(threshold).degenerate for threshold in (1, 2, 3)] == [True, False, True]


def test_a_point_survives_pickling():
    point = optimize([0, 1], [1, 2])
    assert pickle.loads(pickle.dumps(point)) == point


def test_prevalence_rescales_negatives_only():
    y, weight = np.array([1, 1, 0, 0, 0]), np.array([1, 3, 1, 1, 2])
    np.testing.assert_allclose(prevalence_weights(y, 0.01, weight), [1, 3, 99, 99, 198])
    assert np.average(y, weights=prevalence_weights(y, 0.002)) == pytest.approx(0.002)
    with pytest.raises(DataError, match="between 0 and 1"):
        prevalence_weights(y, 2)


@pytest.mark.parametrize(
    "technique", ["recall if flagged <= 0.2", "precision if recall >= 0.7", "fpr if recall >= 0.7"]
)
def test_credit_is_no_more_than_the_best_threshold_that_keeps_the_rule(technique):
    random = np.random.default_rng(0)
    y = random.random(200) < 0.2
    score = random.normal(y).round(1)
    curve, (rule,) = Curve(y, score), parse(technique).constraints
    points = [curve.point(cut, technique) for cut in np.unique(score)]
    better, worse = (min, max) if parse(technique).minimizes else (max, min)
    best = better(point.objective for point in points if rule.holds(point.counts))
    assert [curve.credit(point, technique) for point in points] == [
        worse(best, point.objective) for point in points
    ]
