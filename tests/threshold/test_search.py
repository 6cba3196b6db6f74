"""The search against a brute force over every distinct score, in exact fractions."""

import operator
from fractions import Fraction
from math import inf, nextafter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threshgrid.threshold import MEASURES, Counts, custom, optimize, optimize_all, parse

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
COSTS = {
    "cost(fp=1, fn=3)": (1, 3),
    "cost(fp=0.1, fn=0.3)": (Fraction(1, 10), Fraction(3, 10)),
    "cost(fp=0, fn=1)": (0, 1),
    "cost(fp=2, fn=amount)": (2, None),
    "cost(fp=amount, fn=amount)": (None, None),
}
NAMES = [*MEASURES, "f_beta(2)", "f_beta(0.5)"]


def over(numerator, denominator):
    return Fraction(numerator) / denominator if denominator else Fraction(0)


def squared(value):
    return value * abs(value)


def exact_measures(tp, fp, fn, tn):
    """Each measure from its textbook form, times its own absolute value so that no root is needed."""
    rows = tp + fp + fn + tn
    tpr, fpr, precision = over(tp, tp + fn), over(fp, fp + tn), over(tp, tp + fp)
    chance = over((tp + fp) * (tp + fn) + (fn + tn) * (fp + tn), rows * rows)
    plain = {
        "tpr": tpr,
        "fpr": fpr,
        "fnr": 1 - tpr,
        "tnr": 1 - fpr,
        "precision": precision,
        "f_measure": over(2 * precision * tpr, precision + tpr),
        "f_beta(2)": over(5 * precision * tpr, 4 * precision + tpr),
        "f_beta(0.5)": over(5 * precision * tpr, precision + 4 * tpr),
        "balanced_accuracy": (tpr + 1 - fpr) / 2,
        "youden": tpr - fpr,
        "kappa": over(over(tp + tn, rows) - chance, 1 - chance),
        "flagged": over(tp + fp, rows),
    }
    return {name: squared(value) for name, value in plain.items()} | {
        "g_mean": tpr * (1 - fpr),
        "mcc": over(squared(tp * tn - fp * fn), (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        "balanced_mcc": over(squared(tpr - fpr), (tpr + fpr) * (2 - tpr - fpr)),
    }


class Oracle:
    def __init__(self, rows):
        """Rows are (label, score, weight, amount)."""
        rows = [row for row in rows if row[2]]
        scores = sorted({row[1] for row in rows})
        self.table = [self.measure(rows, cut) for cut in [*scores, nextafter(scores[-1], inf)]]

    @staticmethod
    def measure(rows, cut):
        cells = [
            [(weight, amount) for y, score, weight, amount in rows if (y, score >= cut) == cell]
            for cell in [(1, True), (0, True), (1, False), (0, False)]
        ]
        counts = Counts(*(sum(weight for weight, _ in cell) for cell in cells))
        costs = {
            name: sum(
                weight * (amount if price is None else price)
                for cell, price in zip(cells[1:3], prices, strict=True)
                for weight, amount in cell
            )
            for name, prices in COSTS.items()
        }
        return cut, counts, exact_measures(*counts) | costs

    def best(self, objective, constraints):
        budget = any(
            (left, sign[0]) == ("flagged", "<") or (sign[0], right) == (">", "flagged")
            for left, sign, right in constraints
        )
        sense = -1 if objective in ("fpr", "fnr", "flagged", *COSTS) else 1
        feasible = [
            (sense * values[objective], counts.tp, -counts.fp, cut)
            for cut, counts, values in (self.table if budget or objective in COSTS else self.table[:-1])
            if all(
                COMPARISONS[sign](
                    values[left], values[right] if right in values else squared(Fraction(right))
                )
                for left, sign, right in constraints
            )
        ]
        return max(feasible)[-1] if feasible else None


def phrase(objective, constraints):
    return f"{objective} if {' and '.join(map(' '.join, constraints))}" if constraints else objective


def random_rules(rng, number):
    bounds = ["0", "0.1", "0.2", "0.25", "0.5", "0.6", "0.75", "0.9", "1"]

    def constraint():
        right = rng.choice(bounds if rng.random() < 0.6 else NAMES)
        return str(rng.choice(NAMES)), str(rng.choice(list(COMPARISONS))), str(right)

    usual = [[], [("tpr", ">=", "tnr")], [("flagged", "<=", "0.25")]]
    objectives = [*NAMES, *COSTS]
    return [(objective, rule) for objective in objectives for rule in usual] + [
        (str(rng.choice(objectives)), [constraint() for _ in range(rng.integers(1, 3))])
        for _ in range(number)
    ]


def assert_agrees(rows, rules, *, weighted):
    y, score, weight, amount = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
    phrases = [phrase(*rule) for rule in rules]
    found = optimize_all(
        y, score, phrases, sample_weight=weight if weighted else None, columns={"amount": amount}
    )
    oracle = Oracle(rows)
    assert {text: found[text].threshold for text in phrases} == {
        phrase(*rule): oracle.best(*rule) for rule in rules
    }


@st.composite
def small_rows(draw):
    tenths = st.integers(0, 5).map(lambda number: Fraction(number, 10))
    weighting = draw(st.sampled_from(["none", "class", "row"]))
    scores = st.integers(0, draw(st.sampled_from([1000, 8, 2]))).map(lambda number: number / 7 - 1)
    labels = [0, 1] + [0] * draw(st.integers(0, 25)) + [1] * draw(st.integers(0, 12))

    def weight(index, label):
        if weighting == "row" and index > 1:
            return draw(tenths)
        return 1 if weighting == "none" else Fraction(1 + 2 * label, 10)

    rows = [(y, draw(scores), weight(index, y), draw(tenths) * 7) for index, y in enumerate(labels)]
    return rows, weighting != "none"


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(small_rows(), st.integers(1, 6), st.integers(0, 1000))
def test_small_inputs_agree_with_brute_force_however_far_apart_the_posts(case, stride, seed):
    rows, weighted = case
    with patch("threshgrid.threshold.search._stride", return_value=stride):
        assert_agrees(rows, random_rules(np.random.default_rng(seed), 30), weighted=weighted)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("share", "shift"), [(0.02, 2), (0.5, 1), (0.5, 0), (0.9, -1), (0.3, 12)])
def test_thousands_of_rows_agree_with_an_unpruned_search(share, shift, weighted):
    rng = np.random.default_rng(1)
    y = rng.random(6000) < share
    score = np.round(rng.normal(size=y.size) + shift * y, 3)
    phrases = [phrase(*rule) for rule in random_rules(rng, 60)]
    given = {"sample_weight": rng.random(y.size) if weighted else None, "columns": {"amount": np.abs(score)}}
    pruned = optimize_all(y, score, phrases, **given)
    with patch("threshgrid.threshold.search._stride", return_value=1):
        assert pruned == optimize_all(y, score, phrases, **given)


@pytest.mark.parametrize(
    ("labels", "scores", "technique", "threshold"),
    [
        ("1100", [0.8, 0.5, 0.5, 0.2], "f_measure", 0.5),
        ("1001", [0.9, 0.8, 0.7, 0.1], "f_measure", 0.1),
        ("1101", [0.9, 0.8, 0.7, 0.6], "precision", 0.8),
        ("000111", [0.0001, 0.0002, 0.0003, 0.002, 0.003, 0.99], "g_mean", 0.002),
        ("100001", [0.9, 0.8, 0.7, 0.6, 0.5, 0.1], "g_mean if tpr >= tnr", 0.7),
        ("0101", [0.3, 0.3, 0.3, 0.3], "mcc", 0.3),
        ("01", [0.2, 0.5], "default", 0.5),
        ("01", [0.5, nextafter(0.5, 1)], "f_measure", nextafter(0.5, 1)),
    ],
)
def test_worked_cases(labels, scores, technique, threshold):
    point = optimize([int(label) for label in labels], scores, technique)
    assert point.threshold == threshold
    assert point.tp + point.fp == sum(score >= threshold for score in scores)


def test_a_difference_below_rounding_is_no_tie():
    # In floats both cuts cost 1 to within 1e-15, and a tie would go to the lower one.
    assert optimize([1, 0, 1], [3, 2, 1], "cost(fp=1.000000000000001, fn=1)").threshold == 3
    assert optimize([1, 0, 1], [3, 2, 1], "cost(fp=1, fn=1)").threshold == 1


def test_a_constraint_is_exact_where_floats_cannot_tell():
    (constraint,) = parse("f_measure if tpr >= tnr").constraints
    big = 10**9
    counts = Counts(tp=np.array([big - 1, big, big + 1]), fp=1, fn=1, tn=big)
    assert constraint.holds(counts).tolist() == [False, True, True]


def test_mcc_does_not_overflow():
    y = np.arange(400_000) % 2
    assert optimize(y, y, "mcc").mcc == 1


def test_a_function_sees_every_candidate():
    rng = np.random.default_rng(0)
    y, score = rng.random(5000) < 0.1, rng.random(5000)
    assert optimize(y, score, lambda counts: -abs(counts.fp - 1234)).fp == 1234
    nearest = custom(lambda c: abs(c.fp - 1234), where="fpr <= 0.1", minimize=True)
    assert optimize(y, score, nearest).fp == np.sum(~y) // 10


def test_a_function_that_is_nan_rules_a_candidate_out():
    def negative_predictive_value(counts):
        return counts.tn / (counts.tn + counts.fn)

    points = optimize_all([0, 0, 1, 1], [1, 2, 3, 4], [negative_predictive_value])
    assert points["negative_predictive_value"].threshold == 3


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_is_monotone_as_the_pruning_assumes(name):
    objective = parse(name).objective
    for positives, negatives in [(1, 1), (1, 9), (9, 1), (7, 30), (30, 7)]:
        tp, fp = np.mgrid[: positives + 1, : negatives + 1]
        values = MEASURES[name](Counts(tp, fp, positives - tp, negatives - fp))
        merit = -values if objective.minimizes else values
        assert (np.diff(merit, axis=1) <= 0).all()
        assert (np.diff(merit, axis=0) * (1 if objective.monotone else -1) >= 0).all()
