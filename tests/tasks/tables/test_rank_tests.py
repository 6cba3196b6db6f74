import numpy as np
import pandas as pd
import pytest
from scipy import stats

from threshgrid.tasks.tables.differences import duel, friedman, iman_davenport, ranks_of, signed_rank_test

# Demšar (2006), Table 6: the AUC of four variants of C4.5, in thousandths. He ranks voting's two 975s apart.
DEMSAR = pd.DataFrame(
    {
        "plain": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        "m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        "cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        "both": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    }
)


def test_demsars_worked_example():
    ranks = ranks_of(DEMSAR / 1000)
    assert list(ranks.mean()) == pytest.approx([3.143, 2.000, 2.893, 1.964], abs=5e-4)
    ties = np.mean([stats.tiecorrect(row) for row in ranks.to_numpy()])  # which he does not correct for
    assert friedman(ranks).chi2 * ties == pytest.approx(9.28, abs=5e-3)
    assert iman_davenport(9.28, 14, 4)[1:4] == (pytest.approx(3.69, abs=5e-3), 3, 39)


@pytest.mark.parametrize(("datasets", "methods"), [(6, 3), (12, 5), (100, 9)])
def test_friedman_agrees_with_scipy(datasets, methods):
    scores = np.random.default_rng(datasets).integers(0, 6, (datasets, methods)) + np.arange(methods) // 2
    found = friedman(ranks_of(pd.DataFrame(scores)))
    chi2 = stats.friedmanchisquare(*scores.T).statistic
    f = (datasets - 1) * chi2 / (datasets * (methods - 1) - chi2)
    assert (found.chi2, found.f) == pytest.approx((chi2, f))
    assert found.p_value == pytest.approx(stats.f.sf(f, methods - 1, (methods - 1) * (datasets - 1)))


def test_friedman_when_all_agree_and_when_all_tie():
    assert friedman([[1, 2, 3]] * 7)[1::3] == (np.inf, 0)
    assert friedman([[2, 2, 2]] * 7)[1::3] == (0, 1)


@pytest.mark.parametrize(("count", "method"), [(6, "exact"), (12, "exact"), (50, "exact"), (100, "approx")])
def test_the_signed_rank_test_agrees_with_scipy(count, method):
    differences = np.random.default_rng(count).normal(0.3, 1, count).round(1 if method == "approx" else 9)
    expected = stats.wilcoxon(differences, method=method).pvalue
    assert signed_rank_test(differences)[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_with_ties_and_zeros_it_agrees_with_trying_every_sign(seed):
    differences = np.random.default_rng(seed).integers(-2, 5, 11)
    signed = (nonzero := differences[differences != 0]) / abs(nonzero) * stats.rankdata(abs(nonzero))
    every = stats.permutation_test([signed], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert signed_rank_test(differences) == (pytest.approx(every.pvalue), np.sign(signed.sum()))


def test_a_duel_counts_the_data_sets_that_both_ran_on():
    found = duel([*DEMSAR["m"] / 1000, np.nan], [*DEMSAR["plain"] / 1000, 0.5], "auc", 1)
    expected = stats.ttest_rel(DEMSAR["m"] / 1000, DEMSAR["plain"] / 1000).confidence_interval()
    assert (*found[:4], found.lead) == (14, 10, 2, 2, 1)
    assert found[4:7] == pytest.approx((np.mean(expected), *expected))


def test_costs_are_compared_in_proportion():
    cheap = np.array([1, 2, 3, 4, 5, 6, 7, 8e6])
    found = duel(cheap, cheap * [2, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6, 0.99], "cost", -1)
    assert (found.wins, found.losses, found.p_value) == (7, 1, 4 / 256)
    assert np.isnan(found.difference)


def test_rounding_error_breaks_no_tie_and_gaps_follow_the_rule():
    gains = pd.DataFrame({"a": [0.1 + 0.2, 1, 1], "b": [0.3, 0, None], "rare": [9, None, None]})
    assert ranks_of(gains).to_dict("list") == {"a": [1.5, 1], "b": [1.5, 2]}
