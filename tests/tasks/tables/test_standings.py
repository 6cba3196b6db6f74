import numpy as np
import pytest
from made_up import made_up_tables, noisy
from scipy import stats

from threshgrid.tasks.store.manifest import ClassSizes
from threshgrid.tasks.tables.selection import select

FLOOR = "precision if recall >= 0.8"
BUDGET = "recall if flagged <= 0.03"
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


@pytest.mark.parametrize("kind", ["time", "fixed"])
def test_time_folds_and_a_fixed_split_get_intervals_that_iterations_do_not_narrow(kind):
    def standings(iterations):
        folds = 5 if kind == "time" else 1
        tp, fp = np.tile(TP[:folds], iterations), np.tile(FP[:folds], iterations)
        counts = arms(FLOOR, short=(tp - 15, fp * 0), top=(tp, fp), poor=(tp, fp + 99))
        return made_up_tables(counts, kind=kind).standings

    once, thrice = standings(1), standings(3)
    assert list(once["verdict"]) == ["best", "worse", "short"]
    assert (once["score_low"] < once["score"]).all()
    for column in ("score_low", "difference_low", "p_holm"):
        np.testing.assert_allclose(thrice[column], once[column])


def test_an_interval_over_time_is_one_for_the_next_period():
    tp = np.array([45, 20, 38, 25, 33])
    (row,) = made_up_tables(arms("recall", only=(tp, FP[:5])), kind="time").standings.itertuples()
    reach = stats.t.ppf(0.975, 4) * np.std(tp / 50, ddof=1) * np.sqrt(1 + 1 / 5)
    assert row.score_low == pytest.approx(tp.mean() / 50 - reach)


def test_periods_tell_arms_apart_by_their_mean_and_seldom_by_chance():
    poor = np.array([2, 22, 6, 18, 4])  # an F-measure of about 0.3 against 0.8, but an erratic one
    tables = made_up_tables(arms(top=(np.full(5, 40), 10), poor=(poor, 10)), kind="time")
    gaps = 2 * poor / (poor + 60) - 0.8
    reach = stats.t.ppf(0.975, 4) * np.std(gaps, ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    assert tables.standings["difference_high"][1] == pytest.approx(gaps.mean() + reach)
    assert verdicts(tables)[1] == ("poor", "worse")

    random = np.random.default_rng(0)
    folds = [
        arm | {"dataset": f"d{study}"}
        for study, ease in enumerate(random.uniform(0.3, 0.8, (200, 5)))
        for arm in arms(
            **{name: (random.binomial(50, ease + random.normal(0, 0.04, 5)), 10) for name in "ab"}
        )
    ]
    assert (made_up_tables(folds, kind="time").standings["verdict"] == "worse").sum() <= 10


def test_equal_scores_on_five_positives_are_no_proof_of_equivalence():
    tables = made_up_tables(arms(one=(TP, FP), twin=(TP, FP)))
    assert verdicts(tables)[1] == ("twin", "equivalent")
    tables = made_up_tables(arms(one=(TP, FP), twin=(TP, FP)))
    tables.manifest.designs["data"] = tables.manifest.designs["data"].model_copy(
        update={"tested": ClassSizes(5, 96)}
    )
    assert verdicts(tables)[1] == ("twin", "inconclusive")


def test_a_wide_spread_does_not_excuse_a_broken_budget():
    erratic = np.tile([0, 0, 0, 48, 48], 2), np.tile([0, 0, 0, 3300, 3300], 2)
    tables = made_up_tables(arms(BUDGET, erratic=erratic, steady=(np.full(10, 9), np.full(10, 140))))
    assert verdicts(tables) == [("steady", "best"), ("erratic", "short")]


def test_what_an_arm_gains_by_breaking_the_rule_does_not_count():
    over, within = arms(
        BUDGET, over=(np.full(10, 22), np.full(10, 133)), within=(np.full(10, 21), np.full(10, 130))
    )
    assert winner(made_up_tables([over, within])) == "over"
    tables = made_up_tables([over | {"credit": 0.4}, within])
    assert winner(tables) == "within"
    assert list(tables.standings["score"]) == pytest.approx([0.42, 0.44])


def test_an_arm_that_cannot_use_the_budget_loses_to_one_that_can():
    counts = {"coarse": (np.full(10, 12), np.full(10, 40)), "fine": (np.full(10, 11), np.full(10, 139))}
    assert verdicts(made_up_tables(arms(BUDGET, **counts))) == [("fine", "best"), ("coarse", "too coarse")]
    assert (
        winner(made_up_tables(arms(BUDGET, **counts, perfect=(np.full(10, 50), np.zeros(10))))) == "perfect"
    )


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


def test_unfinished_arms_are_ranked_on_the_folds_that_they_share():
    easy_first = np.array([45] * 8 + [20] * 2)
    folds = [
        {"classifier": "whole", "tp": easy_first, "fp": 5},
        {"classifier": "cut short", "tp": easy_first[:8] - 2, "fp": 5},  # its own mean is the higher
        {"classifier": "just begun", "tp": [50] * 4, "fp": 0},
    ]
    table = made_up_tables(folds).standings
    assert table["classifier"].tolist() == ["whole", "cut short", "just begun"]
    assert table["folds"].tolist() == [8, 8, 4]
    assert table["score"].tolist() == pytest.approx([90 / 100, 86 / 98, 1])
    assert table["difference"][1] == pytest.approx(86 / 98 - 90 / 100)
    assert table["verdict"][2] == "too few folds"


def test_an_arm_that_fails_in_some_folds_takes_none_from_the_others():
    folds = [
        {"classifier": "steady", "tp": [40] * 5, "fp": 5},
        {"classifier": "early", "tp": [41, 41, 41, 20, 20], "fp": 5},
        {"classifier": "broken", "tp": [5] * 3, "fp": 5},
    ]
    tables = made_up_tables(folds)
    tables.units.loc[tables.units["classifier"] == "broken", "error"] = "it raised"
    assert tables.standings[["classifier", "folds"]].to_numpy().tolist() == [
        ["steady", 5],
        ["early", 5],
        ["broken", 3],
    ]


def test_the_first_of_several_folds_tells_no_arms_apart():
    tables = made_up_tables(
        [
            {"ratio": ratio, "tp": [tp], "fp": [9], "auc": tp / 50}
            for ratio, tp in (("1:1", 30), ("original", 34))
        ]
    )
    assert list(tables.standings["verdict"]) == ["best", "inconclusive"]
    assert set(tables.differences["verdict"]) == {"inconclusive"}
    assert tables.differences["difference_low"].isna().all()
