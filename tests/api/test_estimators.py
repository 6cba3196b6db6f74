"""Estimator objects and pipelines as classifiers."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDOneClassSVM
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import OneClassSVM
from studies import ROOT, plan_of, rare_events, run_here, small_study
from xgboost import XGBClassifier

import threshgrid
from threshgrid.api.running import classifier_tables
from threshgrid.tasks.errors import InputError
from threshgrid.threshold import ThresholdClassifier

RANDOM = np.random.default_rng(0)
FRAME = rare_events().assign(colour=RANDOM.choice(["red", "green", "blue", None], 600))
FRAME.loc[RANDOM.random(600) < 0.1, "a"] = np.nan
BY_TYPE = make_column_transformer(
    (SimpleImputer(), ["a", "b"]), (OneHotEncoder(), make_column_selector(dtype_include="category"))
)
ESTIMATORS = {
    "by name": make_pipeline(BY_TYPE, LogisticRegression(C=0.5, class_weight={0: 1, 1: 3})),
    "functions": make_pipeline(
        BY_TYPE,
        FunctionTransformer(lambda X: X * 2),
        FunctionTransformer(np.tanh),
        SelectKBest(f_classif, k=2),
        RandomForestClassifier(5, random_state=1, n_jobs=2),
    ),
    "frames throughout": make_pipeline(
        make_column_transformer((SimpleImputer(), ["a", "b"])),
        make_column_transformer((StandardScaler(), ["simpleimputer__a"])),
        LogisticRegression(),
    ).set_output(transform="pandas"),
    "own categories": HistGradientBoostingClassifier(max_iter=5, random_state=1),
    "xgboost": XGBClassifier(n_estimators=5, base_score=0.2, enable_categorical=True, random_state=1),
    "ensemble": VotingClassifier([("a", LGBMClassifier(n_estimators=5, verbose=-1))], voting="soft"),
}


def study_of(classifiers, **changes):
    return small_study(classifiers=classifier_tables(classifiers), ratios=["original"]) | changes


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_object_on_the_raw_frame_scores_as_it_does_by_hand(tmp_path, name):
    run_here(study_of({"own": {"estimator": ESTIMATORS[name], "raw_frame": True}}), tmp_path / "run", FRAME)
    run, X = threshgrid.open_run(tmp_path / "run"), FRAME.drop(columns="y").astype({"colour": "category"})
    tested = run.scores().query("fold == 0")
    fitted = clone(ESTIMATORS[name]).fit(X.drop(tested["row"]), FRAME.y.drop(tested["row"]))
    np.testing.assert_allclose(tested["score"], fitted.predict_proba(X.loc[tested["row"]])[:, 1], rtol=1e-6)

    run.fit().save(tmp_path / "model")
    model = threshgrid.load_model(tmp_path / "model", trust=True)
    expected = clone(ESTIMATORS[name]).fit(X, FRAME.y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(model.predict(FRAME)["score"], expected, rtol=1e-6)
    assert model.predict(FRAME.iloc[3].to_dict())["score"].item() == pytest.approx(expected[3], rel=1e-6)


def test_objects_are_named_by_their_classes_beside_built_in_names(tmp_path):
    given = [LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression()), "best_column"]
    arms = plan_of(study_of(given), tmp_path, FRAME).manifest.arms
    assert [arm.classifier for arm in arms] == ["LogisticRegression", "LogisticRegression 2", "best_column"]


def test_a_pipelines_steps_take_a_grid_and_row_weights(tmp_path):
    pipeline = make_pipeline(FunctionTransformer(), LogisticRegression(max_iter=1000))
    frame, data = FRAME.assign(w=RANDOM.integers(1, 9, 600)), {"label": "y", "weight": "w"}
    classifiers = {
        "piped": {"estimator": pipeline, "grid": {"logisticregression__C": (0.01, 1.0)}},
        "plain": {"estimator": "logistic_regression", "params": {"C": 0.01}},
    }
    results = run_here(study_of(classifiers, data=data), tmp_path, frame)
    small, large, plain = (
        rows["threshold"].tolist() for _, rows in results.groupby("classifier", observed=True)
    )
    assert small == plain != large


def test_a_grid_reaches_a_class_with_no_import_path_and_may_swap_a_step(tmp_path):
    class Own(LogisticRegression):
        pass

    swapped = {"logisticregression": [LogisticRegression(), RandomForestClassifier(3)]}
    classifiers = {
        "own": {"estimator": Own(), "grid": {"class_weight": [None, {0: 1, 1: 5}]}},
        "piped": {"estimator": make_pipeline(LogisticRegression()), "grid": swapped},
    }
    means = (
        run_here(study_of(classifiers), tmp_path, FRAME).groupby("classifier", observed=True)["auprc"].mean()
    )
    assert means.index[1] == "own(model__class_weight={0: 1, 1: 5})"
    assert means.iloc[0] == means.iloc[2] and means.nunique() == 3


def test_catboost_takes_its_own_categories_and_stays_quiet(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    booster = CatBoostClassifier(iterations=5, cat_features=["colour"], silent=True)
    classifiers = {
        "own": {"estimator": booster, "raw_frame": True},
        "piped": make_pipeline(StandardScaler(), CatBoostClassifier(iterations=5)),
    }
    results = run_here(study_of(classifiers), tmp_path / "run", FRAME.fillna({"colour": "grey"}))
    assert results["auc"].min() > 0.6
    assert (capfd.readouterr().out, [path.name for path in tmp_path.iterdir()]) == ("", ["run"])


def test_keywords_are_passed_on(tmp_path):
    arms = plan_of(study_of([LGBMClassifier(max_bin=15, n_jobs=4)]), tmp_path, FRAME).manifest.arms
    assert arms[0].recipe.learner.params["max_bin"] == 15


def test_a_changed_step_cannot_reuse_finished_units(tmp_path):
    def study(factor):
        return study_of([make_pipeline(FunctionTransformer(lambda X: X * factor), LogisticRegression())])

    run_here(study(2), tmp_path, FRAME)
    assert len(plan_of(study(2), tmp_path, FRAME).backlog) == 0
    with pytest.raises(InputError, match=r"learner\.params\.steps") as refusal:
        plan_of(study(3), tmp_path, FRAME)
    assert len(str(refusal.value)) < 1000


@pytest.mark.parametrize(
    ("classifiers", "changes", "message"),
    [
        ([object()], {}, "has no get_params"),
        ([StandardScaler()], {}, "is not a classifier"),
        (
            {"own": {"estimator": LGBMClassifier(), "raw_frame": True}},
            {"samplers": ["smote"], "ratios": ["1:1"]},
            "needs rows of numbers",
        ),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, classifiers, changes, message):
    with pytest.raises(InputError, match=message):
        plan_of(study_of(classifiers, **changes), tmp_path, FRAME)


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(),
        OneClassSVM(),
        SGDOneClassSVM(),
        EllipticEnvelope(),
        LocalOutlierFactor(),
        LocalOutlierFactor(novelty=True),
        make_pipeline(StandardScaler(), make_pipeline(IsolationForest())),
        GridSearchCV(OneClassSVM(), {"nu": [0.1]}, scoring="roc_auc"),
    ],
)
def test_an_outlier_detector_is_refused(tmp_path, detector):
    with pytest.raises(InputError, match="is an outlier detector"):
        plan_of(study_of([detector]), tmp_path, FRAME)
    with pytest.raises(ValueError, match="is an outlier detector"):
        ThresholdClassifier(detector).fit(FRAME[["b"]], FRAME.y)


def test_the_documented_wrapper_scores_outliers_high(tmp_path):
    section = (ROOT / "docs/python.md").read_text().partition("Outlier detectors")[2]
    exec(re.search("```python(.*?)```", section, re.DOTALL)[1], names := {"__name__": "__main__"})
    frame = rare_events().assign(a=lambda rows: rows.a + 2 * rows.y)
    assert run_here(study_of([names["Outliers"]()]), tmp_path, frame)["auc"].min() > 0.7
    assert ThresholdClassifier(names["Outliers"]()).fit(frame[list("abcd")], frame.y).point_.youden > 0.3


SCRIPT = """
import pandas as pd, threshgrid
from sklearn.linear_model import LogisticRegression

NAMES = {"one", "two", "three", "four"}

class Mine(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X) / len(NAMES)

study = {"label": "y", "classifiers": [Mine()], "ratios": "original", "techniques": "mcc", "iterations": 1}
"""
RUN = """
run = threshgrid.run(pd.read_csv("data.csv"), workers=1, **study)
print(run.tally.done, run.complete, run.scores()["score"].max() < 0.5)
"""
RESUME = """
print(threshgrid.plan(pd.read_csv("data.csv"), **study).units)
"""


def test_a_class_in_the_callers_script_runs_on_workers_and_resumes(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    moved = "# This moves every line.\n" + SCRIPT
    for script, printed in ((SCRIPT + RUN, "5 True True\n"), (moved + RESUME, "0\n")):
        (tmp_path / "script.py").write_text(script)
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == printed, done.stderr
    assert threshgrid.open_run(tmp_path / "runs/y").fit().predict(pd.DataFrame(FRAME))["score"].max() < 0.5
