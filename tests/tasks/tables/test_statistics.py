import numpy as np
import pytest
from made_up import made_up_tables
from scipy import stats

from threshgrid.tasks.tables.statistics import Means, holm, wilson


def test_a_worked_example():
    # Mean 0.03 and s^2 0.00025, so the variance is (1/5 + 1/4) * 0.00025 and t is sqrt(8).
    means = Means.of([0.01, 0.02, 0.03, 0.04, 0.05], overlap=1 / 4)
    reach = 2.776445 * 0.0001125**0.5  # the t table's 97.5% point at 4 degrees of freedom
    assert (means.low, means.high) == pytest.approx((0.03 - reach, 0.03 + reach), abs=1e-8)
    assert means.p_value == pytest.approx(0.047421, abs=1e-6)


def test_ten_by_five_is_3_67_times_wider_than_the_naive_interval():
    values = np.random.default_rng(0).normal(size=50)
    naive = stats.ttest_1samp(values, 0)
    assert Means.of(values, 0).p_value == pytest.approx(naive.pvalue)
    assert Means.of(values, 1 / 4).half_width / (naive.confidence_interval().high - values.mean()) == (
        pytest.approx(3.67, abs=0.005)
    )


@pytest.mark.parametrize(("values", "overlap"), [([1.0], 0.25), ([np.nan], 0.25), ([1.0, 2.0, 3.0], np.nan)])
def test_one_fold_or_no_random_partition_gives_no_interval(values, overlap):
    means = Means.of(values, overlap)
    assert np.isnan([means.low, means.high, means.p_value]).all()


def test_folds_that_all_agree_give_a_measure_no_interval():
    assert np.isnan(Means.of([1.0] * 5, 0.25).interval_within(0, 1)).all()


def test_holm_by_family():
    adjusted = holm([0.01, 0.04, 0.03, 0.005, np.nan, 0.02, 0.9, 0.6], [0, 0, 0, 0, 0, 1, 1, 1])
    assert adjusted == pytest.approx([0.03, 0.06, 0.06, 0.02, np.nan, 0.06, 1, 1], nan_ok=True)


@pytest.mark.parametrize(("wins", "rows"), [(0, 6), (1, 37), (5, 10), (9, 9)])
def test_shares_agree_with_scipy(wins, rows):
    exact = stats.binomtest(wins, rows)
    assert wilson(wins / rows, rows) == pytest.approx(exact.proportion_ci(method="wilson"), abs=1e-12)


def cross_validate_equal_arms(random, arms):
    """10 x 5 folds. Each arm cuts its own, equally telling column halfway between the training means."""
    positives, negatives = random.normal(2, 1, (arms, 250)), random.normal(0, 1, (arms, 25_000))
    tp, fp = [], []
    for _ in range(10):
        folds = [
            rows[:, random.permutation(rows.shape[1])].reshape(arms, 5, -1) for rows in (positives, negatives)
        ]
        training_means = [(part.mean(2).sum(1, keepdims=True) - part.mean(2)) / 4 for part in folds]
        cut = (sum(training_means) / 2)[..., None]
        tp.append((folds[0] >= cut).sum(2))
        fp.append((folds[1] >= cut).sum(2))
    return np.hstack(tp), np.hstack(fp)


@pytest.mark.parametrize(("arms", "studies"), [(2, 200), (8, 100)])
def test_equal_arms_are_seldom_called_different(arms, studies):
    random = np.random.default_rng(0)
    folds = [
        {"dataset": f"d{study}", "classifier": f"c{arm}", "technique": "g_mean", "tp": tp, "fp": fp}
        for study in range(studies)
        for arm, (tp, fp) in enumerate(zip(*cross_validate_equal_arms(random, arms), strict=True))
    ]
    tables = made_up_tables(folds, margin=1e-9)
    corrected = tables.standings.query("verdict == 'worse'")["dataset"].nunique()
    scores = tables.fold_values["value"].to_numpy().reshape(studies, arms, 50)
    naive = (stats.ttest_rel(scores[:, 0], scores[:, 1], axis=1).pvalue < 0.05).sum()
    print(f"Of {studies} studies of {arms} arms, corrected: {corrected}; naive, for one pair: {naive}")
    assert stats.binomtest(corrected, studies, 0.05, alternative="greater").pvalue > 0.05
    assert naive > studies / 3
