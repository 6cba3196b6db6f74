"""The arms that a grid or a search stands for."""

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import ParameterGrid
from studies import plan_of, rare_events, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.learners import BUILT_IN, Range, random_points

FRAME = rare_events()


def settings_of(tmp_path, name, table, **changes):
    study = small_study(classifiers={name: table}, ratios=["original"], **changes)
    return {
        arm.classifier: arm.recipe.learner.params for arm in plan_of(study, tmp_path, FRAME).manifest.arms
    }


def test_a_grid_has_every_combination_under_a_readable_name(tmp_path):
    grid = {"C": [0.1, 1.0], "fit_intercept": [True, False]}
    found = settings_of(tmp_path, "logistic_regression", {"grid": grid, "params": {"tol": 0.01}})
    assert list(found.values()) == [point | {"tol": 0.01} for point in ParameterGrid(grid)]
    assert next(iter(found)) == "logistic_regression(C=0.1, fit_intercept=true)"


def test_more_draws_begin_with_the_same_ones_and_another_seed_does_not(tmp_path):
    table = {"search": {"C": {"low": 0.01, "high": 10.0, "log": True}, "fit_intercept": [True, False]}}
    few, many, other = (
        list(settings_of(tmp_path, "logistic_regression", table | {"draws": draws}, seed=seed))
        for draws, seed in ((3, 0), (6, 0), (3, 1))
    )
    assert (len(few), len(many)) == (3, 6)
    assert many[:3] == few != other


def test_draws_follow_their_ranges():
    space = {
        "whole": Range(low=2, high=5),
        "even": Range(low=0.9, high=0.99),
        "log": Range(low=1e-3, high=10.0, log=True),
    }
    points = list(random_points(space, 2000, 0))
    whole, even, log = (np.array([point[name] for point in points]) for name in space)
    assert set(whole) == {2, 3, 4, 5}
    assert stats.chisquare(np.bincount(whole)[2:]).pvalue > 0.001
    assert stats.kstest(even, stats.uniform(0.9, 0.09).cdf).statistic < 0.05
    assert stats.kstest(log, stats.loguniform(1e-3, 10).cdf).statistic < 0.05
    assert (even.min(), log.min()) >= (0.9, 1e-3) and even.max() <= 0.99 and log.max() <= 10


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "best_column"])
def test_each_learner_accepts_its_ready_space(tmp_path, name):
    assert len(settings_of(tmp_path, name, {"search": True, "draws": 3})) == 3


def test_a_ready_space_leaves_stated_parameters_alone_under_any_of_their_names(tmp_path):
    table = {"search": True, "draws": 2, "params": {"depth": 3, "n_estimators": 20}}
    for params in settings_of(tmp_path, "catboost_small", table).values():
        assert (params["depth"], params["n_estimators"]) == (3, 20)
        assert not {"max_depth", "iterations"} & params.keys()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"grid": {"c": [1]}}, "has no parameter 'c'"),
        ({"grid": {"C": [1, -1]}}, r"C=-1\).* refuses its params"),
        ({"grid": {"C": 1}}, r"grid\.C: should be a valid list"),
        ({"grid": {"C": []}}, r"grid\.C: .*at least 1"),
        ({"search": {"C": {"low": 2, "high": 1}}}, r"search\.C: low must be below high"),
        ({"search": {"C": {"low": 0, "high": 1, "log": True}}}, "must start above 0"),
        ({"search": {"C": {"min": 0, "high": 1}}}, "unknown key 'min'"),
        ({"search": {"C": {"low": 1, "high": float("inf")}}}, r"C\.high: should be a finite number"),
        ({"draws": 5}, "Add `search`"),
        ({"grid": {"C": [1]}, "search": {"C": [2]}}, "in both `grid` and `search`"),
        ({"grid": {"C": [1, 2]}, "by_ratio": {"1:1": {"C": 3}}}, "`by_ratio` would replace"),
        ({"estimator": "sklearn.svm.SVC", "search": True}, "no built-in ranges to search"),
        ({"grid": {name: list(range(100)) for name in "abcde"}}, "10,000,000,000 arms"),
    ],
)
def test_a_faulty_search_is_refused_with_its_cause(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        settings_of(tmp_path, "logistic_regression", table)
