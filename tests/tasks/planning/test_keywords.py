import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from studies import plan_of, rare_events, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.model import train

LIGHTGBM = "lightgbm.LGBMClassifier"


def fitted(tmp_path, estimator, **params):
    if estimator == LIGHTGBM:
        pytest.importorskip("lightgbm", reason="needs the dev extra")
    study = small_study(classifiers={"own": {"estimator": estimator, "params": params}}, ratios="original")
    plan = plan_of(study, tmp_path, rare_events())
    dataset, rows = plan.datasets["data"], np.arange(600)
    model, _ = train(dataset, plan.manifest.arms[0].recipe, rows, (0, 0))
    return model.estimator, model.score(dataset.features, rows)


def test_lightgbm_gets_keywords_that_its_signature_does_not_name(tmp_path):
    small = {"n_estimators": 5, "verbose": -1}
    _, plain = fitted(tmp_path, LIGHTGBM, **small)
    _, weighted = fitted(tmp_path, LIGHTGBM, is_unbalance=True, **small)
    assert weighted.mean() > 1.5 * plain.mean()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_leavs": 3, "verbose": -1}, "Did you mean 'num_leaves'"),
        ({"num_threads": 0.5}, "a whole number"),
    ],
)
def test_lightgbm_keywords_that_would_go_wrong_are_refused(tmp_path, params, message):
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, LIGHTGBM, **params)


def test_an_alias_of_xgboost_means_what_its_name_does(tmp_path):
    _, alias = fitted(tmp_path, "xgboost", n_estimators=3, eta=0.9, monotone_constraints="(1,0,0,0)")
    _, named = fitted(
        tmp_path, "xgboost", n_estimators=3, learning_rate=0.9, monotone_constraints="(1,0,0,0)"
    )
    np.testing.assert_array_equal(alias, named)


def test_a_misspelling_is_found_beside_a_parameter_that_refers_to_columns(tmp_path):
    with pytest.raises(InputError, match="no parameter 'max_dept'"):
        fitted(tmp_path, "xgboost", max_dept=2, monotone_constraints="(1,0,0,0)")


def test_a_function_with_kwargs_gets_them_and_may_refuse_them(tmp_path, monkeypatch):
    (tmp_path / "own_factory.py").write_text(
        "from sklearn.linear_model import LogisticRegression\n"
        "def make(strength, **more):\n"
        "    return LogisticRegression(C=1 / strength, **more)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    estimator, _ = fitted(tmp_path / "run", "own_factory.make", strength=4, fit_intercept=False)
    assert (
        estimator.get_params()
        == LogisticRegression(C=0.25, fit_intercept=False, random_state=estimator.random_state).get_params()
    )
    with pytest.raises(InputError, match="fit_intrcept"):
        fitted(tmp_path / "run", "own_factory.make", strength=4, fit_intrcept=False)
