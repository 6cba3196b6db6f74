import numpy as np
import pytest
from made_up import made_up_tables, noisy

from tasks.tables.selection import select

FLOOR = "precision if recall >= 0.8"
TP, FP = noisy(40, 3, 0), noisy(10, 3, 1)


def arms(technique="f_measure", **counts):
    return [
        {"classifier": name, "technique": technique, "tp": tp, "fp": fp} for name, (tp, fp) in counts.items()
    ]


def verdicts(tables):
    return list(zip(tables.standings["classifier"], tables.standings["verdict"], strict=True))


def winner(tables):
    selection = select(tables, "data", "out_of_fold", tables.manifest.study.techniques[0])
    return selection and selection.arm.classifier


def test_a_wide_interval_is_no_tie():
    nudge = np.arange(50) % 2
    wide = (TP - 1 + 6 * (2 * nudge - 1), FP)
    tables = made_up_tables(arms(poor=(TP - 10, FP), wide=wide, close=(TP, FP + nudge), top=(TP, FP)))
    expected = [("top", "best"), ("close", "equivalent"), ("wide", "inconclusive"), ("poor", "worse")]
    assert verdicts(tables) == expected
    assert winner(tables) == "top"


def test_an_arm_is_short_by_its_interval_and_not_by_counting_folds():
    on_the_floor = np.random.default_rng(0).binomial(50, 0.79, 50)
    tables = made_up_tables(
        arms(FLOOR, short=(TP - 15, FP * 0), near=(on_the_floor, FP), safe=(TP + 5, FP + 30))
    )
    assert verdicts(tables) == [("near", "best"), ("safe", "worse"), ("short", "short")]
    fared = tables.constraints.set_index("classifier")
    assert list(fared["verdict"]) == ["short", "unclear", "met"]
    assert fared.loc["near", "folds_met"] == (on_the_floor >= 40).sum() < 30
    assert fared.loc["near", "slack"] == pytest.approx(on_the_floor.mean() / 50 - 0.8)


def test_time_folds_claim_nothing_about_arms_but_still_see_a_broken_constraint():
    tp, fp = TP[:5], FP[:5]
    tables = made_up_tables(
        arms(FLOOR, short=(tp - 15, fp * 0), top=(tp, fp), poor=(tp, fp + 99)), kind="time"
    )
    assert verdicts(tables) == [("top", "best"), ("poor", "inconclusive"), ("short", "short")]
    assert tables.standings[["score_low", "difference_low", "p_holm"]].isna().all(axis=None)


def test_a_few_lucky_folds_do_not_win():
    rarely, never = np.where(np.arange(50) < 3, 50, np.nan), np.full(50, np.nan)
    tables = made_up_tables(arms(FLOOR, never=(never, never), lucky=(rarely, rarely * 0), steady=(TP, FP)))
    assert verdicts(tables) == [("steady", "best"), ("lucky", "too few folds"), ("never", "no threshold")]
    assert list(tables.thresholds["infeasible"]) == [50, 47, 0]
    assert winner(made_up_tables(arms(FLOOR, never=(never, never)))) is None


def test_the_lowest_cost_wins_and_its_margin_is_relative():
    tables = made_up_tables(arms("cost(fp=1, fn=10)", dear=(TP - 1, FP + np.arange(50) % 3), cheap=(TP, FP)))
    assert verdicts(tables) == [("cheap", "best"), ("dear", "worse")]
    assert tables.standings["margin"][1] == pytest.approx(0.02 * tables.standings["score"][0])


@pytest.mark.parametrize(("rank_by", "best"), [("f_measure", "exact"), ("g_mean", "keen"), ("fpr", "exact")])
def test_fixed_thresholds_go_by_rank_by(rank_by, best):
    assert (
        winner(made_up_tables(arms("default", keen=(TP + 3, FP + 90), exact=(TP, FP)), rank_by=rank_by))
        == best
    )


@pytest.mark.parametrize(
    ("datasets", "verdict", "p"), [(5, "too few data sets", np.nan), (6, "worse", 2 / 64)]
)
def test_significance_over_all_takes_six_data_sets(datasets, verdict, p):
    folds = [
        {"dataset": f"d{index}", "ratio": ratio, "tp": TP - loss * (index + 1), "fp": FP}
        for index in range(datasets)
        for ratio, loss in (("1:1", 1), ("original", 0))
    ]
    tables = made_up_tables(folds)
    *each, over_all = tables.differences.query("measure == 'f_measure'").itertuples()
    means = tables.thresholds["f_measure"].to_numpy().reshape(-1, 2)
    assert [row.difference for row in each] == pytest.approx(means[:, 0] - means[:, 1])
    assert {row.verdict for row in each} == {"worse"}
    assert (over_all.dataset, over_all.datasets_worse, over_all.verdict) == ("(all)", datasets, verdict)
    assert over_all.difference == pytest.approx((means[:, 0] - means[:, 1]).mean())
    assert over_all.p_holm == pytest.approx(p, nan_ok=True)
