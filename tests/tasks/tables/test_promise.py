import numpy as np
import pytest
from made_up import NEGATIVES, POSITIVES, made_up_tables

from threshgrid.tasks.tables.selection import select


def equal_arms(random, technique="f_measure", folds=5, arms=12):
    """Every arm truly catches half of the positives, at 25 false alarms."""
    return [
        {"classifier": f"m{arm}", "technique": technique}
        | {"tp": random.binomial(POSITIVES, 0.5, folds), "fp": random.binomial(NEGATIVES, 0.005, folds)}
        for arm in range(arms)
    ]


def selection(tables, among=None):
    return select(tables, "data", "out_of_fold", tables.manifest.study.techniques[0], among)


@pytest.mark.parametrize("technique", ["f_measure", "default", "f_measure if fpr <= 0.5"])
def test_the_promise_of_equal_arms_is_their_true_value(technique):
    random = np.random.default_rng(0)
    winners = [selection(made_up_tables(equal_arms(random, technique))) for _ in range(30)]
    assert np.mean([one.folds["f_measure"].mean() for one in winners]) > 0.535
    assert np.mean([one.promise.yardstick.value for one in winners]) == pytest.approx(0.5, abs=0.015)
    assert np.mean([one.promise.yardstick.low <= 0.5 <= one.promise.yardstick.high for one in winners]) >= 0.9


def test_the_correction_is_that_of_picking_on_the_other_folds_of_each_iteration():
    tables = made_up_tables(equal_arms(np.random.default_rng(1), folds=15))
    values = tables.results["f_measure"].to_numpy().reshape(12, 3, 5)
    picked = [
        values[np.delete(values[:, iteration], fold, axis=1).mean(axis=1).argmax(), iteration, fold]
        for iteration in range(3)
        for fold in range(5)
    ]
    winner = selection(tables)
    assert winner.promise.yardstick.value == pytest.approx(
        min(np.mean(picked), values.mean(axis=(1, 2)).max())
    )
    assert winner.promise.measures["tpr"].value < winner.folds["tpr"].mean()


def test_a_clear_winner_keeps_its_own_figures_and_naming_a_winner_changes_nothing():
    arms = equal_arms(np.random.default_rng(2))
    tables = made_up_tables(arms)
    assert selection(tables, [selection(tables).arm]).promise == selection(tables).promise
    arms[3]["tp"] += 15
    clear = selection(made_up_tables(arms))
    assert clear.promise.measures["tpr"].value == pytest.approx(arms[3]["tp"].mean() / POSITIVES)


def test_on_one_split_the_tuning_rows_pick():
    tables = made_up_tables(equal_arms(np.random.default_rng(3), folds=1), kind="fixed")
    tables.results["tune_tp"] = np.where(tables.results["classifier"] == "m0", 40, 20)
    promise = selection(tables).promise
    assert promise.yardstick.value == pytest.approx(tables.results["f_measure"][0])
    assert promise.yardstick.value < tables.results["f_measure"].max()
    assert promise.yardstick.low < promise.yardstick.value - 0.1


@pytest.mark.parametrize(
    ("caught", "expected"),
    [([40, 35, 30, 25, 20], 15), ([20, 25, 30, 35, 40], 30), ([31, 25, 36, 28, 30], 30), ([30] * 5, 30)],
)
def test_the_promise_follows_a_clear_fall_of_the_periods_but_no_rise(caught, expected):
    caught = np.array(caught)
    promise = selection(made_up_tables([{"tp": caught, "fp": POSITIVES - caught}], kind="time")).promise
    assert promise.measures["f_measure"].value == pytest.approx(expected / POSITIVES)
    assert promise.measures["tpr"].value == pytest.approx(expected / POSITIVES)
    assert promise.declines == (expected == 15)
