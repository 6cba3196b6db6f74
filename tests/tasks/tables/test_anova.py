from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_tables, noisy
from scipy import linalg, stats

from threshgrid.tasks.tables.anova import (
    ANOVA_COLUMNS,
    MAX_GROUPED,
    TUKEY_COLUMNS,
    MainEffects,
    letter_groups,
)


def analysed(rows, sign=1):
    model = MainEffects(rows, list(rows.columns.drop("value")))
    terms = pd.DataFrame(model.terms(), columns=ANOVA_COLUMNS[1:]).set_index("factor")
    return terms, pd.DataFrame(model.levels(sign), columns=TUKEY_COLUMNS[1:])


def grid(cells, names, seed=0, folds=4):
    """Each level of each factor has an effect of its own."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(list(cells) * folds, columns=names)
    effects = (random.normal(0, 0.7, len(rows))[pd.factorize(rows[name])[0]] for name in names)
    return rows.assign(value=sum(effects) + random.normal(size=len(rows)))


def regression(rows, factors):
    """The design, in which each factor's first level is the reference, and its least-squares fit."""
    design = pd.DataFrame({"constant": np.ones(len(rows))}, rows.index)
    design = pd.concat(
        [design, *(pd.get_dummies(rows[name], dtype=float).iloc[:, 1:] for name in factors)], axis=1
    )
    coefficients, _, rank, _ = linalg.lstsq(design, rows["value"], cond=1e-10)
    return design, coefficients, ((rows["value"] - design @ coefficients) ** 2).sum(), len(rows) - rank


def share_a_letter(levels, first, second):
    groups = levels.set_index("level")["group"]
    return bool(set(groups[first]) & set(groups[second]))


@pytest.mark.parametrize("seed", range(3))
def test_one_factor_with_unequal_groups_agrees_with_scipy(seed):
    rows = grid(product("abcdef"), ["classifier"], seed, folds=12).sample(55, random_state=seed)
    rows["value"] += 0.5 * rows["classifier"].map("abcdef".index)
    samples = [part for _, part in rows.groupby("classifier")["value"]]
    terms, levels = analysed(rows)
    assert list(terms.loc["classifier", ["f_value", "p_value"]]) == pytest.approx(
        list(stats.f_oneway(*samples))
    )
    assert list(levels["adjusted_mean"]) == pytest.approx(sorted(map(np.mean, samples), reverse=True))
    alike = stats.tukey_hsd(*samples).pvalue >= 0.05
    assert not alike.all()
    for (row, first), (column, second) in combinations(enumerate("abcdef"), 2):
        assert share_a_letter(levels, first, second) == alike[row, column]


@pytest.mark.parametrize("seed", range(3))
def test_an_unbalanced_grid_agrees_with_nested_regressions(seed):
    names = ["classifier", "ratio", "dataset"]
    cells = pd.Series(product("abcdef", "ghi", "jklm")).sample(45, random_state=seed)
    rows = grid(cells, names, seed)
    terms, levels = analysed(rows)
    design, coefficients, residual, df = regression(rows, names)
    assert list(terms.loc["residuals", ["df", "sum_sq"]]) == pytest.approx([df, residual])
    covariance = residual / df * linalg.inv(design.T @ design)
    for name in names:
        *_, squares, more = regression(rows, [other for other in names if other != name])
        f = (squares - residual) / (more - df) / (residual / df)
        expected = [more - df, squares - residual, f, stats.f.sf(f, more - df, df)]
        assert list(terms.loc[name, ["df", "sum_sq", "f_value", "p_value"]]) == pytest.approx(expected)

        # A level's adjusted mean is the mean prediction if every row had that level.
        own = levels[levels["factor"] == name]
        weights = {
            level: np.where(design.columns.isin(own["level"]), design.columns == level, design.mean())
            for level in own["level"]
        }
        assert list(own["adjusted_mean"]) == pytest.approx([one @ coefficients for one in weights.values()])
        critical = stats.studentized_range.ppf(0.95, len(own), df) / np.sqrt(2)
        for first, second in combinations(weights, 2):
            contrast = weights[first] - weights[second]
            t = abs(contrast @ coefficients) / np.sqrt(contrast @ covariance @ contrast)
            assert share_a_letter(own, first, second) == (t <= critical)


def test_no_sampling_counts_for_both_the_sampler_and_the_ratio():
    ways = [("none", "original"), *product(["smote", "undersample"], ["1:1", "1:3", "1:9"])]
    rows = grid([(name, *way) for name in "ab" for way in ways], ["classifier", "sampler", "ratio"])
    terms, levels = analysed(rows)
    assert list(terms["df"]) == [1, 2, 3, len(rows) - 6]
    for name in ("sampler", "ratio"):
        means = rows.groupby(name)["value"].transform("mean")
        assert terms.loc[name, "sum_sq"] == pytest.approx(((means - rows["value"].mean()) ** 2).sum())
    assert list(levels["adjusted_mean"]) == pytest.approx(list(levels["mean"]))
    assert list(analysed(rows.query("sampler != 'smote'"))[0].index) == ["classifier", "ratio", "residuals"]


def test_factors_that_cannot_be_told_apart_get_no_test_and_no_letters():
    terms, levels = analysed(grid([("a", "1:1"), ("b", "original")], ["classifier", "ratio"]))
    assert list(terms["df"]) == [0, 0, 6] and terms["p_value"].isna().all() and levels.empty


def test_levels_with_no_spread_differ_unless_they_are_equal():
    rows = pd.DataFrame({"classifier": list("abc") * 3, "value": [0.1 + 0.2, 0.3, 0.1] * 3})
    assert list(analysed(rows)[1]["group"]) == ["a", "a", "b"]


def test_one_value_for_each_level_allows_no_test():
    assert all(table.empty for table in analysed(grid(product("abc"), ["classifier"], folds=1)))


def test_thousands_of_levels_all_get_means_and_the_best_get_letters():
    rows = grid(product(range(3000), "gh"), ["classifier", "ratio"], folds=2)
    terms, levels = analysed(rows, sign=-1)
    means = rows.groupby("classifier")["value"].mean().sort_values()
    assert terms.loc["classifier", "sum_sq"] == pytest.approx(4 * 3000 * means.var(ddof=0))
    assert list(levels.query("factor == 'classifier' and group != ''")["level"]) == list(
        means.index[:MAX_GROUPED]
    )


def test_letters_hold_where_the_levels_that_are_alike_are_not_neighbours():
    differ = np.array([[0, 1, 0, 1], [1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 0, 0]], dtype=bool)
    assert letter_groups(differ) == ["a", "b", "abc", "c"]


def test_a_runs_tables_cover_its_three_measures_and_the_factors_that_vary():
    def arm(name, technique, centre, folds=10):
        counts = {"tp": noisy(centre, 2, [centre, len(technique)], folds), "fp": 9}
        areas = dict.fromkeys(["auc", "auprc"], noisy(centre, 2, centre, folds) / 50)
        return {"classifier": name, "technique": technique} | counts | areas

    arms = [("good", 40), ("poor", 20), ("best_column", 5), ("unfinished", 45, 7)]
    tables = made_up_tables([arm(name, rule, *rest) for name, *rest in arms for rule in ("mcc", "default")])
    factors = tables.anova.groupby("measure", sort=False)["factor"].agg(list).to_dict()
    alone = ["classifier", "residuals"]
    assert factors == {"auc": alone, "auprc": alone, "mcc": ["classifier", "technique", "residuals"]}
    auc = stats.f_oneway(noisy(40, 2, 40, 10), noisy(20, 2, 20, 10))
    assert tables.anova["f_value"].iloc[0] == pytest.approx(auc.statistic)
    groups = tables.tukey.query("factor == 'classifier'")[["level", "group"]]
    assert groups.to_numpy().tolist() == [["good", "a"], ["poor", "b"]] * 3
