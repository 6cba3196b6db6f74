import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import SHARED, plan_of, rare_events, run_here, small_study

from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.results import gather_units

FRAME = rare_events().assign(amount=np.arange(600) % 50 + 0.5)
SOURCES = ["fitted", "training_fold", "out_of_fold", "holdout"]
MEMORIZER = {"classifiers": {"tree": {"estimator": "sklearn.tree.DecisionTreeClassifier"}}}
TECHNIQUES = [
    *("f_beta(2)", "youden", "recall if flagged <= 0.1", "cost(fp=5, fn=amount)", "fixed(0.3)"),
    *("ghost", "zou", "prior", "default", "guarantee(fpr <= 0.1)"),
]


def stored(out, name):
    """Each unit's scores of that name, in the order of the results."""
    book = Scorebook(RunFolder(out), RunFolder(out).read_manifest())
    arms = book.manifest.runnable_arms
    return [book.read(arm, *unit[1:], name) for arm in arms for unit in book.manifest.units(arm)]


def test_a_unit_equals_the_same_steps_in_scikit_learn(tmp_path):
    results = run_here(small_study(ratios=["original"], techniques=["f_measure"]), tmp_path, FRAME)
    X, y = FRAME.drop(columns="y"), FRAME.y
    for row, test in zip(results.itertuples(), stored(tmp_path, "test"), strict=True):
        training = FRAME.index.difference(test.rows)
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X.loc[training], y[training])
        precision, recall, cuts = metrics.precision_recall_curve(
            y[training], model.predict_proba(X.loc[training])[:, 1]
        )
        cut = cuts[np.argmax(2 * precision * recall / np.maximum(precision + recall, 1e-12))]
        truth, scores = y[test.rows], model.predict_proba(X.loc[test.rows])[:, 1]
        assert row.threshold == pytest.approx(cut)
        assert [row.tn, row.fp, row.fn, row.tp] == list(
            metrics.confusion_matrix(truth, scores >= cut).ravel()
        )
        assert row.mcc == pytest.approx(metrics.matthews_corrcoef(truth, scores >= cut))
        assert row.auc == pytest.approx(metrics.roc_auc_score(truth, scores))
        assert row.auprc == pytest.approx(metrics.average_precision_score(truth, scores))


def test_every_arm_sees_the_same_folds_and_prior_is_the_fitted_share(tmp_path):
    results = run_here(small_study(ratios=["1:3", "original"], techniques=["prior"]), tmp_path, FRAME)
    tests = [list(scores.rows) for scores in stored(tmp_path, "test")]
    assert tests[:3] == tests[3:]
    assert list(results.threshold) == [0.25] * 3 + [0.1] * 3


@pytest.mark.parametrize("sampler", ["undersample", "oversample", "smote"])
@pytest.mark.parametrize("inner_folds", [None, 3])
def test_test_and_out_of_fold_rows_are_real_and_appear_once(tmp_path, sampler, inner_folds):
    study = small_study(ratios=["1:1"], samplers=[sampler], tune_on=SOURCES, inner_folds=inner_folds)
    run_here(study, tmp_path, FRAME)
    sets = (stored(tmp_path, name) for name in ("test", *SOURCES))
    for test, fitted, training, out_of_fold, holdout in zip(*sets, strict=True):
        assert sorted([*test.rows, *out_of_fold.rows]) == list(range(600))
        assert list(training.rows) == list(out_of_fold.rows)
        assert not set(test.rows) & {*fitted.rows, *holdout.rows}


@pytest.mark.parametrize("inner_folds", [None, 3])
def test_new_techniques_are_answered_without_a_fit_as_a_fresh_run_would(tmp_path, inner_folds):
    classifiers = {"cued": {"estimator": "estimators.Cued", "params": {"cues": str(tmp_path)}}}
    study = small_study(classifiers=classifiers, tune_on=SOURCES, inner_folds=inner_folds)
    run_here(study, tmp_path / "old", FRAME)
    fits = set((tmp_path / "fits").iterdir())
    assert len(fits) == 6 * (1 + (inner_folds or 0) + 1)

    study |= {"techniques": TECHNIQUES}
    later = run_here(study, tmp_path / "old", FRAME)
    assert set((tmp_path / "fits").iterdir()) == fits
    pd.testing.assert_frame_equal(later, run_here(study, tmp_path / "new", FRAME), check_exact=True)
    assert set(later[later.technique.str.startswith("guarantee")].tune_on) == {"holdout"}


@pytest.mark.parametrize(("added", "fits", "is_again"), [("out_of_fold", 0, False), ("fitted", 3, True)])
def test_other_tuning_rows_cost_only_the_fits_whose_scores_are_missing(tmp_path, added, fits, is_again):
    classifiers = {"cued": {"estimator": "estimators.Cued", "params": {"cues": str(tmp_path)}}}
    run_here(small_study(classifiers=classifiers), tmp_path / "old", FRAME)
    study = small_study(classifiers=classifiers, tune_on=[added])
    assert (
        "must be trained again" in " ".join(plan_of(study, tmp_path / "old", FRAME).notices())
    ) == is_again
    later = run_here(study, tmp_path / "old", FRAME)
    assert len(list((tmp_path / "fits").iterdir())) == 6 + fits
    assert later.equals(run_here(study, tmp_path / "new", FRAME))


def test_without_kept_scores_a_new_technique_refits(tmp_path):
    run_here(small_study(keep_scores=False), tmp_path, FRAME)
    assert stored(tmp_path, "test") == [None] * 6
    assert len(plan_of(small_study(keep_scores=False), tmp_path, FRAME).backlog) == 0
    assert plan_of(small_study(keep_scores=False, techniques=["mcc"]), tmp_path, FRAME).backlog.refits == 6
    run_here(small_study(), tmp_path, FRAME)
    assert all(stored(tmp_path, "test"))


def test_a_changed_prevalence_or_cost_is_answered_anew(tmp_path):
    data = {"label": "y", "drop": ["amount"]}
    study = small_study(techniques=["cost(fp=5, fn=amount)"], data=data)
    plain = run_here(study, tmp_path, FRAME)
    dearer = run_here(study, tmp_path, FRAME.assign(amount=FRAME.amount * 100))
    assert dearer.threshold.mean() < plain.threshold.mean()
    rare = run_here(study | {"data": data | {"prevalence": 0.01}}, tmp_path, FRAME)
    for prefix in ("", "tune_"):
        tp, fp, fn, tn = (rare[prefix + name] for name in ("tp", "fp", "fn", "tn"))
        np.testing.assert_allclose((tp + fn) / (tp + fp + fn + tn), 0.01)


def test_margins_are_cut_at_zero_and_get_no_prior(tmp_path):
    study = small_study(classifiers=["sklearn.svm.LinearSVC"], techniques=["default", "prior"])
    results = run_here(study, tmp_path, FRAME)
    assert set(zip(results.technique, results.threshold, strict=True)) == {("default", 0.0)}
    assert results.tpr.mean() > 0.4


def test_an_infeasible_rule_gives_a_null_threshold(tmp_path):
    results = run_here(small_study(techniques=["f_measure if recall >= 1 and fpr <= 0"]), tmp_path, FRAME)
    assert len(results) == 6
    assert results[["threshold", "tp", "f_measure"]].isna().all(axis=None)
    assert results.auc.notna().all()


def test_a_unit_records_what_it_used(tmp_path):
    run_here(small_study(), tmp_path, FRAME)
    units = gather_units(RunFolder(tmp_path), RunFolder(tmp_path).read_manifest())
    assert len(units) == 6
    assert ((units.seconds > units.fit_seconds) & (units.fit_seconds > 0)).all()
    assert (units.threads == 1).all()
    assert (units.peak_memory > 10**7).all()


def test_test_labels_and_values_reach_no_fit_scaler_or_threshold(tmp_path):
    frame = FRAME.assign(part=np.tile(["train", "train", "test"], 200))
    tested = frame.part == "test"
    data = {"label": "y", "positive": 1, "test_column": "part"}
    study = small_study(tune_on=SOURCES, techniques=TECHNIQUES, samplers=["undersample", "smote"], data=data)
    plain = run_here(study, tmp_path / "plain", frame)
    flipped = run_here(study, tmp_path / "flipped", frame.assign(y=frame.y.mask(tested, 1 - frame.y)))
    shifted = run_here(study, tmp_path / "shifted", frame.assign(a=frame.a.mask(tested, frame.a * 9)))
    assert plain.threshold.equals(flipped.threshold)
    reads_test_scores = plain.technique == "zou"
    assert plain.threshold[~reads_test_scores].equals(shifted.threshold[~reads_test_scores])


@pytest.mark.parametrize("rule", [{}, {"group": "customer"}, {"time": "day"}, {"test_column": "part"}])
def test_shuffled_labels_give_chance_results(tmp_path, rule):
    """A full-grown tree remembers any row that leaks to it, so a leak would show as a high score."""
    frame = rare_events(rows=4000, positives=800)
    random = np.random.default_rng(2)
    frame = frame.assign(
        y=random.permutation(frame.y),
        customer=random.integers(0, 200, 4000),
        day=np.arange(4000) // 9,
        part=random.choice(["train", "test"], 4000),
    )
    data = {"label": "y", "features": list("abcd"), **rule}
    study = small_study(
        **MEMORIZER, tune_on=SOURCES, techniques=["youden"], samplers=["oversample"], data=data
    )
    means = run_here(study, tmp_path, frame).groupby(["ratio", "tune_on"])[["auc", "tpr", "fpr"]].mean()
    assert len(means) == 8
    assert (means.auc - 0.5).abs().max() < 0.04
    assert (means.tpr - means.fpr).abs().max() < 0.08
    for scores in (*stored(tmp_path, "out_of_fold"), *stored(tmp_path, "holdout")):
        assert abs(metrics.roc_auc_score(scores.labels, scores.values) - 0.5) < 0.1


@pytest.mark.skipif(not SHARED.exists(), reason="needs the data files in ../shared")
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bank-additional.csv", {"label": "y"}),
        ("sick.arff", {"label": "Class"}),
        ("eighthr.data", {"label": "last", "header": False}),
    ],
)
def test_real_files_work_with_every_classifier(tmp_path, name, data):
    trees = {"params": {"n_estimators": 15}}
    classifiers = dict.fromkeys(["random_forest", "extra_trees", "xgboost", "catboost"], trees)
    study = small_study(
        classifiers=classifiers | {"logistic_regression": {}, "best_column": {}},
        ratios=["1:2"],
        data=data | {"path": SHARED / "data" / name},
    )
    assert run_here(study, tmp_path).groupby("classifier").auc.mean().min() > 0.75
