import numpy as np
import pytest
from scipy.stats import binomtest

from threshgrid.threshold import DataError, bootstrap, optimize_all


def sample(rows, positives, shift):
    y = np.arange(rows) < positives
    return y, np.random.default_rng(0).normal(size=rows) + shift * y


def test_recall_at_a_fixed_threshold_has_the_binomial_interval():
    y, score = sample(1500, 500, 1)
    estimate = bootstrap(y, score, ["0.5"], resamples=800, confidence=0.9)["0.5"]
    wilson = binomtest(estimate.point.tp, 500).proportion_ci(0.9, "wilson")
    assert estimate.threshold == (0.5, 0.5)
    assert estimate.measures["tpr"] == pytest.approx(tuple(wilson), abs=0.006)
    assert estimate.expected["tpr"] == pytest.approx(estimate.point.tpr, abs=0.004)


def test_rows_left_out_show_that_tuning_on_noise_gains_nothing():
    estimate = bootstrap(*sample(400, 40, 0), ["youden"], resamples=200)["youden"]
    assert estimate.measures["youden"].low > 0
    assert estimate.held_out["youden"].low < 0 < estimate.held_out["youden"].high
    assert estimate.expected["youden"] < estimate.point.youden / 2


def test_infeasible_resamples_are_counted():
    y, score = [1, 1, 1, 0, 0, 0, 0], [5, 6, 7, 1, 2, 3, 9]
    found = bootstrap(y, score, ["recall if fpr <= 0", "recall if tpr > 1"], resamples=400)
    sometimes, never = found.values()
    assert sometimes.infeasible / 400 == pytest.approx(1 - 0.75**4, abs=0.06)
    assert sometimes.measures["fpr"] == (0, 0)
    assert never.infeasible == never.resamples == 400
    assert np.isnan([*never.threshold, *never.held_out["tpr"], never.expected["tpr"]]).all()


def test_an_estimate_follows_the_seed_but_not_row_order_or_other_techniques():
    y, score = sample(300, 50, 2)
    alone = bootstrap(y, score, ["mcc"], resamples=20)["mcc"]
    assert bootstrap(y[::-1], score[::-1], ["ghost", "MCC", "mcc"], resamples=20)["MCC"] == alone
    assert bootstrap(y, score, ["mcc"], resamples=20, seed=1)["mcc"] != alone


def test_weights_costs_and_the_target_follow_their_rows():
    y, score = sample(400, 100, 2)
    given = {"sample_weight": np.arange(400) % 3, "columns": {"a": 1 + 50 * y}, "target_score": [100, 101]}
    techniques = ["cost(fp=a, fn=a)", "cost(fp=1, fn=51)", "zou"]
    found = bootstrap(y, score, techniques, resamples=30, **given)
    by_column, by_constant, zou = found.values()
    assert {key: estimate.point for key, estimate in found.items()} == optimize_all(
        y, score, techniques, **given
    )
    assert by_column.held_out["objective"] == pytest.approx(by_constant.held_out["objective"])
    assert 100 < zou.threshold.low < zou.threshold.high < 101


@pytest.mark.parametrize("setting", [{"resamples": 0}, {"resamples": 10**9}, {"confidence": 95}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(DataError, match="must lie between"):
        bootstrap([0, 1], [0, 1], ["mcc"], **setting)
