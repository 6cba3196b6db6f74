"""Which fits get the idle cores, and that they score the same with them."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from studies import plan_of, rare_events, small_study
from threadpoolctl import threadpool_info, threadpool_limits

from threshgrid.api.running import classifier_tables
from threshgrid.cluster.graph import Machine, plan_graphs, with_threads
from threshgrid.tasks.fitting.learners import fit_estimator
from threshgrid.tasks.fitting.model import train
from threshgrid.tasks.study import learners

FRAME = rare_events()


def plan_with(tmp_path, classifiers, frame=FRAME):
    return plan_of(small_study(classifiers=classifiers, folds=2, ratios=["original"]), tmp_path, frame)


def threads_on(machine, plan):
    (tasks,) = plan_graphs(plan.backlog, plan.folder)
    return [task.batch.threads for task in with_threads(tasks, machine, plan.backlog)]


@pytest.mark.parametrize(
    ("machine", "threads"),
    [
        (Machine(cores=4, workers=4), [1] * 6),
        (Machine(cores=16, workers=3), [5, 5, 5, 5, 1, 1]),
        (Machine(cores=8, workers=8), [2, 2, 1, 1, 1, 1]),
        (Machine(cores=16, workers=16), [6, 6, 1, 1, 1, 1]),
    ],
)
def test_idle_cores_go_to_the_longest_fits_that_can_use_them(tmp_path, machine, threads):
    plan = plan_with(tmp_path, ["catboost", "extra_trees", "logistic_regression"])
    assert threads_on(machine, plan) == threads


def test_a_stated_thread_count_is_a_cap_and_no_part_of_the_identity(tmp_path):
    def plan(forest):
        return plan_with(tmp_path, classifier_tables({"random_forest": forest}))

    plans = [plan({"params": params}) for params in ({}, {"n_jobs": -1}, {"n_jobs": 3})]
    assert [threads_on(Machine(16, 16), one)[0] for one in plans] == [8, 8, 3]
    assert len({one.manifest.arms[0].recipe.key for one in plans}) == 1
    assert threads_on(Machine(16, 16), plan(RandomForestClassifier(n_jobs=2))) == [2, 2]


@pytest.mark.parametrize(
    ("name", "params", "threads"),
    [
        ("xgboost", {"subsample": 0.8, "colsample_bytree": 0.6}, 3),
        ("xgboost", {"booster": "gblinear"}, 1),
        ("lightgbm", {"extra_trees": True, "subsample": 0.8, "subsample_freq": 1, "num_threads": 3}, 3),
    ],
)
def test_a_large_fit_of_a_booster_takes_threads_and_scores_the_same(
    tmp_path, monkeypatch, name, params, threads
):
    frame = rare_events(rows=20_000, positives=400)
    plan = plan_with(tmp_path, {name: {"params": {"n_estimators": 8, **params}}}, frame)
    assert threads_on(Machine(6, 2), plan) == [1, 1]
    monkeypatch.setattr(learners, "OPENMP_CELLS", 0)
    assert threads_on(Machine(6, 2), plan) == [threads] * 2
    dataset, recipe, rows = plan.datasets["data"], plan.manifest.arms[0].recipe, np.arange(len(frame))
    with threadpool_limits(1):
        models = [train(dataset, recipe, rows, (0, 0), offered)[0] for offered in (1, 3)]
        np.testing.assert_array_equal(*(model.score(dataset.features, rows) for model in models))


def test_the_limit_on_openmp_is_lifted_for_the_fit_alone():
    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}

    class Noting:
        def fit(self):
            self.limits = limits()

    with threadpool_limits(1):
        fit_estimator(learners.BUILT_IN["xgboost"], estimator := Noting(), 3)
        assert (estimator.limits, limits()) == ({3}, {1})
