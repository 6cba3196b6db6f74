"""The techniques that are not a plain search, and what `optimize_all` refuses."""

import subprocess
import sys
from math import inf, nextafter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

from threshgrid.threshold import (
    Curve,
    DataError,
    TechniqueError,
    optimize,
    optimize_all,
    parse,
    prevalence_weights,
)


def sample(rows=1000, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) < share * rows
    return y, norm.cdf(rng.normal(size=rows) + 2 * y - 1)


def test_prior_and_default():
    y, score = [1, 0, 0, 0], [0.9, 0.3, 0.2, 0.1]
    assert optimize(y, score, "prior").threshold == 0.25
    assert optimize(y, score, "prior", sample_weight=[1, 3, 3, 3]).threshold == 0.1
    assert optimize(y, score, "prior", prior=0.5).threshold == 0.5
    assert optimize(y, [2, 0, -1, -3], "default", default=0.0).fp == 1
    assert optimize(y, score, 0.2).counts == (1, 2, 0, 1)


@pytest.mark.parametrize("technique", ["prior", "default"])
def test_probabilities_are_not_assumed(technique):
    with pytest.raises(DataError, match="from -1 to 2"):
        optimize([0, 1], [-1, 2], technique)


def test_an_answer_does_not_depend_on_the_other_techniques():
    y, score = sample(5000)
    score = score.round(2)
    given = {
        "sample_weight": 0.1 + sample(5000, seed=1)[1],
        "columns": {"a": score},
        "target_score": score / 2,
    }
    techniques = ["cost(fp=a, fn=a)", "recall if flagged <= 0.1", "ghost", "zou", "MCC", "kappa if mcc > 0.1"]
    assert optimize_all(y, score, techniques, **given) == {
        technique: optimize(y, score, technique, **given) for technique in techniques
    }


def test_zou_keeps_the_position_within_the_range():
    y, score = [0, 0, 1, 1], [0.0, 0.125, 0.25, 1.0]
    point = optimize(y, score, "zou", target_score=[12, 10, 18])
    assert (point.threshold, point.f_measure) == (12, 1)
    assert optimize([0, 1], [0.1, 0.7], "zou", target_score=[0.1, 0.3]).threshold == 0.3


@pytest.mark.parametrize("batch", [None, [0.4], [0.4, 0.4]])
def test_zou_does_not_move_without_a_range_to_move_to(batch):
    y, score = sample()
    assert optimize(y, score, "zou(2)", target_score=batch) == optimize(y, score, "f_beta(2)")


@pytest.mark.parametrize("weighted", [False, True])
def test_ghost_is_near_the_best_median_kappa_of_subsets_drawn_row_by_row(weighted):
    y, score = sample(1500)
    rng = np.random.default_rng(5)
    weight = np.where(y, 1, 8 * score) if weighted else np.ones(y.size)
    chosen = optimize(y, score, "ghost", sample_weight=weight).threshold
    thresholds = np.append(score[y], chosen)
    kappas = []
    for _ in range(400):
        rows = np.concatenate(
            [rng.choice(300, 60, replace=False), 300 + rng.choice(1200, 240, replace=False)]
        )
        flagged, truth, share = score[rows] >= thresholds[:, None], y[rows], weight[rows] / weight[rows].sum()
        chance = (flagged @ share) * (truth @ share) + (~flagged @ share) * (~truth @ share)
        kappas.append(((flagged == truth) @ share - chance) / (1 - chance))
    median = np.median(kappas, axis=0)
    assert median[-1] > median.max() - 0.015


def test_ghost_follows_its_seed_and_not_the_order_of_rows():
    y, score = sample()
    assert optimize(y, score, "ghost", seed=3) == optimize(y[::-1], score[::-1], "ghost", seed=3)
    assert len({optimize(y, score, "ghost", seed=seed).threshold for seed in range(8)}) > 1
    assert optimize([0, 0, 1, 1], [1, 2, 3, 4], "ghost").threshold == 3


@pytest.mark.parametrize(("n", "k"), [(58, None), (59, 59), (100, 99), (1000, 962)])
def test_the_guarantee_takes_the_kth_score(n, k):
    y, score = np.arange(n + 1) == 0, np.arange(n + 1.0)
    assert optimize(y, score, "guarantee(fpr <= 0.05)").threshold == (k and nextafter(k, inf))
    assert optimize(~y, -score, "guarantee(recall >= 0.95)").threshold == (k and -k)


@pytest.mark.parametrize(
    ("n", "alpha", "confidence"), [(2, 0.5, 0.75), (700, 0.01, 0.99), (90_000, 0.001, 0.9)]
)
def test_k_is_the_smallest_that_the_binomial_tail_allows(n, alpha, confidence):
    y, score = np.arange(n + 1) == 0, np.arange(n + 1.0)
    k = int(optimize(y, score, f"guarantee(fpr <= {alpha}, confidence={confidence})").threshold)
    assert binom.sf(k - 1, n, 1 - alpha) <= 1 - confidence < binom.sf(k - 2, n, 1 - alpha)


def test_guarantees_hold_as_often_as_promised_and_plain_constraints_do_not():
    rng = np.random.default_rng(0)
    y = np.arange(1000) < 300
    techniques = ["guarantee(fpr <= 0.05)", "guarantee(recall >= 0.9)", "recall if fpr <= 0.05"]
    held = []
    for _ in range(2000):
        points = optimize_all(y, rng.normal(size=y.size) + 2 * y, techniques)
        held.append([point.threshold for point in points.values()])
    capped, floored, plain = np.transpose(held)
    assert 0.94 <= np.mean(norm.sf(capped) <= 0.05) <= 0.98
    assert 0.94 <= np.mean(norm.sf(floored - 2) >= 0.9) <= 0.98
    assert np.mean(norm.sf(plain) <= 0.05) < 0.7


def test_a_guarantee_takes_class_weights_but_not_row_weights():
    y, score = sample()
    technique = "guarantee(fpr <= 0.05)"
    assert (
        optimize(y, score, technique, sample_weight=9 - 8 * y).threshold
        == optimize(y, score, technique).threshold
    )
    with pytest.raises(DataError, match="equal weight"):
        optimize(y, score, technique, sample_weight=score)


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.0, 1.0], pd.Series([0, 1], [7, 3], "Int64")])
def test_usual_labels(labels):
    assert optimize(labels, [0.2, 0.6]).counts == (1, 0, 0, 1)


def test_the_callers_arrays_are_left_alone():
    y, score = sample()
    score.flags.writeable = y.flags.writeable = False
    assert optimize(y, score).tp == Curve(y, score).point(optimize(y, score).threshold).tp


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_score": [0.1, np.nan, np.nan]}, r"y_score is nan in row 1 .* 1 more"),
        ({"y_score": [0.1, 0.2, np.inf]}, "inf in row 2"),
        ({"y_score": [0.1, 0.2]}, "2 rows, but y_true has 3"),
        ({"y_score": np.ones((3, 2))}, r"shape is \(3, 2\)"),
        ({"y_score": ["a", "b", "c"]}, "must hold numbers"),
        ({"y_true": []}, "one label for each row"),
        ({"y_true": [0, 1, 2]}, "2 in row 2"),
        ({"y_true": [0, 1, -1]}, "-1 in row 2"),
        ({"y_true": [-1, 1, np.nan]}, "nan in row 2"),
        ({"y_true": ["no", "yes", "no"]}, "'no' in row 0"),
        ({"y_true": pd.array([True, False, None])}, "missing label"),
        ({"y_true": [0, 0, 0]}, "no positive row"),
        ({"sample_weight": [0, 1, 1]}, "no negative row"),
        ({"sample_weight": [1, -1, 1]}, "-1.0 in row 1"),
        ({"sample_weight": [0, 0, 0]}, "zero"),
        ({"technique": "default", "default": np.nan}, "finite"),
        ({"technique": "cost(fp=1, fn=Amount)", "columns": {"amount": [1, 1, 1]}}, "'Amount'.*'amount'"),
        ({"technique": "cost(fp=1, fn=a)", "columns": {"a": [np.nan, 1, -2]}}, "-2.0 in row 2"),
        ({"technique": "zou", "target_score": [1, np.nan]}, "target_score is nan in row 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(DataError, match=message):
        optimize(**{"y_true": [0, 1, 1], "y_score": [0.1, 0.2, 0.3]} | change)


def test_ambiguous_lists_of_techniques_are_refused():
    with pytest.raises(TechniqueError, match="Give a list"):
        optimize_all([0, 1], [0, 1], "mcc")
    with pytest.raises(TechniqueError, match="Two techniques"):
        optimize_all([0, 1], [0, 1], [lambda c: c.tp, lambda c: c.tn])


def test_the_import_needs_numpy_alone():
    code = "import sys, threshold; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "numpy" in loaded.split()
    assert not {"scipy", "sklearn", "pandas", "dask", "xgboost", "catboost"} & set(loaded.split())


@pytest.mark.parametrize("prevalence", [None, 0.01])
def test_a_guaranteed_budget_holds_as_often_as_promised(prevalence):
    random, held, used = np.random.default_rng(0), [], []
    share = prevalence or 0.1
    for _ in range(400):
        y = random.random(2000) < 0.1
        weights = prevalence and prevalence_weights(y, prevalence)
        score = random.normal(2.0 * y)
        cut = optimize(y, score, "guarantee(flagged <= 0.05)", sample_weight=weights).threshold
        flagged = share * norm.sf(cut - 2) + (1 - share) * norm.sf(cut)
        held.append(flagged <= 0.05)
        used.append(flagged)
    assert np.mean(held) >= 0.93
    assert np.mean(used) > 0.035


def test_a_guarantee_counts_groups_and_not_their_rows():
    random = np.random.default_rng(0)
    y, score = np.arange(400) < 100, random.normal(size=400)
    technique, groups = "guarantee(recall >= 0.9)", np.repeat(np.arange(400), 6)
    once = optimize(y, score, technique).threshold
    assert optimize(y[groups], score[groups], technique, groups=groups).threshold == once
    assert optimize(y[groups], score[groups], technique).threshold > once
    few = groups[groups >= 72]  # 28 positive groups, and the bound takes 29
    assert optimize(y[few], score[few], technique, groups=few).threshold is None
    assert parse(technique).rows_needed == 29
