import shutil

import numpy as np
import pytest
from studies import plan_of, rare_events, run_here, small_study, write_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder

FRAME = rare_events()
LR = "logistic_regression"


def classifier(name, **settings):
    return {"classifiers": {name: settings}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (classifier(LR, params={"max_itr": 5}), "classifiers.logistic_regression: .*Did you mean 'max_iter'"),
        (classifier("xgboost", params={"max_dept": 5}), "Did you mean 'max_depth'"),
        (classifier("xgboost", params={"etta": [1], "verbosity": 0}), "no parameter 'etta'"),
        (classifier("xgboost.XGBRFClassifier", params={"max_dept": 5}), "Did you mean 'max_depth'"),
        (classifier("catboost", by_ratio={"1:3": {"learning_rte": 1}}), "Did you mean 'learning_rate'"),
        (classifier(LR, params={"C": -1}), "'C' parameter"),
        (classifier("catboost", params={"depth": 99}), "depth"),
        (classifier("xgboost", params={"subsample": 7}), "subsample"),
        (classifier("random_forest", params={"n_jobs": "all"}), "a whole number"),
        (classifier("xgboost", engine="onedal"), "random_forest and extra_trees only"),
        (classifier("best_column", grid={"C": [1, 2]}), "one-column baseline, which has no parameters"),
        (classifier("best_column", search=True), "one-column baseline, which has no parameters"),
        (classifier("own", estimator="sklearn.svm.Nothing"), "Cannot import"),
        (classifier("own", estimator="sklearn.linear_model.Ridge"), "not a classifier"),
        (
            {"classifiers": ["sklearn.neighbors.KNeighborsClassifier"], "samplers": ["class_weight"]},
            "takes no sample_weight",
        ),
        ({"samplers": {"smote": {"params": {"k_neighbours": 3}}}}, "Did you mean 'k_neighbors'"),
        ({"classifiers": ["sklearn.svm.LinearSVC"], "techniques": ["prior"]}, "no probabilities"),
        ({"techniques": ["guarantee(fpr <= 0.1)"], "data": {"label": "y", "weight": "d"}}, "equal weight"),
        ({"data": {"label": "z"}}, "no column 'z'"),
        ({"folds": 61}, "too few positive rows to split the data into 61 folds"),
        ({"ratios": ["1:50"]}, "No arm can run. Ratio 1:50 is skipped"),
        ({"iterations": 10**9}, "the limit is 1,000,000"),
    ],
)
def test_what_can_be_known_is_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        plan_of(small_study(**changes), tmp_path / "run", FRAME)
    assert not (tmp_path / "run").exists()


def test_one_class_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs both positives and negatives"):
        plan_of(small_study(), tmp_path, FRAME.assign(y=0))


def test_too_little_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(RunFolder, "free_bytes", lambda self: 1000)
    with pytest.raises(InputError, match="keep_scores = false"):
        plan_of(small_study(), tmp_path, FRAME).refuse_if_disk_is_short()


def test_a_ratio_out_of_reach_is_skipped_for_that_data_set_alone(tmp_path):
    rare_events(positives=20).to_csv(tmp_path / "rare.csv", index=False)
    rare_events(positives=100).to_parquet(tmp_path / "common.parquet")
    study = small_study(ratios=["1:9", "original"])
    del study["data"]
    study["datasets"] = {"rare": {"path": tmp_path / "rare.csv", "label": "y"}}
    run_here(study, tmp_path / "run")

    study["datasets"]["common"] = {"path": tmp_path / "common.parquet", "label": "y", "folds": 4}
    plan = plan_of(study, tmp_path / "run", None)
    assert [arm.coordinates for arm in plan.manifest.arms if arm.skipped] == [
        ("common", LR, "undersample", "1:9")
    ]
    assert "Ratio 1:9 is skipped for common" in next(plan.notices())
    assert [(queue.arm.dataset, len(queue.requests)) for queue in plan.backlog.queues] == [("common", 4)]


def test_the_unsampled_arm_is_fitted_once_and_larger_samples_are_counted(tmp_path):
    samplers = ["undersample", "oversample", "smote", "class_weight", "imblearn.under_sampling.TomekLinks"]
    arms = plan_of(small_study(samplers=samplers), tmp_path, FRAME).manifest.arms
    assert [(arm.sampler, arm.fitted_rows) for arm in arms] == list(
        zip([*samplers, "none"], [80, 720, 720, 400, 400, 400], strict=True)
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run_here(small_study(), out := tmp_path_factory.mktemp("finished"), FRAME)
    return out


@pytest.mark.parametrize(
    ("changes", "new_units"),
    [
        ({}, 0),
        ({"classifiers": [LR, "best_column"]}, 6),
        ({"ratios": ["1:1", "1:3", "original"]}, 3),
        ({"iterations": 2}, 6),
        ({"classifiers": {LR: {}, "again": {"estimator": LR}}}, 0),
    ],
)
def test_a_wider_grid_runs_only_what_is_new_and_equals_a_fresh_run(finished, tmp_path, changes, new_units):
    shutil.copytree(finished, tmp_path / "old")
    assert len(plan_of(small_study(**changes), tmp_path / "old", FRAME).backlog) == new_units
    widened, fresh = (run_here(small_study(**changes), tmp_path / out, FRAME) for out in ("old", "new"))
    assert widened.equals(fresh)


def test_narrowing_deletes_nothing_and_still_guards_what_it_hides(tmp_path):
    run_here(small_study(iterations=2), tmp_path, FRAME)
    narrow = small_study(ratios=["1:1"])
    assert "9 finished units that this study no longer asks for" in " ".join(
        plan_of(narrow, tmp_path, FRAME).notices()
    )
    assert len(run_here(narrow, tmp_path, FRAME)) == 3 * 2
    assert len(plan_of(small_study(iterations=2), tmp_path, FRAME).backlog) == 0
    with pytest.raises(InputError, match=r"params\.C"):
        plan_of(small_study(**classifier(LR, by_ratio={"original": {"C": 2}})), tmp_path, FRAME)


@pytest.mark.parametrize(
    ("changes", "frame", "difference"),
    [
        (classifier(LR, params={"C": 2}), FRAME, "learner.params.C: was unset, is now 2"),
        ({"seed": 1}, FRAME, "seed: was 0, is now 1"),
        ({"seed": 1, "classifiers": ["best_column"]}, FRAME, "seed: was 0, is now 1"),
        ({"folds": 4}, FRAME, "splits.folds: was 3, is now 4"),
        ({"data": {"label": "y", "drop": ["d"]}}, FRAME, "the features: d"),
        (
            {},
            FRAME.assign(a=FRAME.a.mask(FRAME.index == 5, np.nextafter(FRAME.a[5], 9))),
            "the values in the data",
        ),
        ({}, FRAME.assign(y=FRAME.y.to_numpy()[::-1]), "the labels"),
    ],
)
def test_a_change_is_refused_by_name_and_loses_nothing(finished, tmp_path, changes, frame, difference):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError) as refusal:
        plan_of(small_study(**changes), tmp_path, frame)
    assert difference in str(refusal.value)
    assert len(plan_of(small_study(), tmp_path, FRAME).backlog) == 0


def test_the_data_is_known_by_content_not_by_path_or_format(tmp_path):
    study = write_study(tmp_path, small_study(), FRAME)
    run_here(study, tmp_path / "run")
    FRAME.to_parquet(tmp_path / "moved.parquet")
    moved = small_study(data={"path": tmp_path / "moved.parquet", "label": "y"})
    assert len(plan_of(moved, tmp_path / "run", None).backlog) == 0

    rare_events(seed=1).to_parquet(tmp_path / "moved.parquet")
    rare_events(seed=1).to_csv(tmp_path / "data.csv", index=False)
    for changed in (study, moved):
        with pytest.raises(InputError, match="the values in the data"):
            plan_of(changed, tmp_path / "run", None)


def test_another_library_version_is_refused(tmp_path, monkeypatch):
    run_here(small_study(), tmp_path, FRAME)
    monkeypatch.setattr("threshgrid.tasks.planning.components.version_of", lambda path: "sklearn 99")
    with pytest.raises(InputError, match=r"learner\.version: was 'sklearn .*', is now 'sklearn 99'"):
        plan_of(small_study(), tmp_path, FRAME)


def test_a_sampler_is_skipped_if_a_guarantees_holdout_leaves_it_too_few_positives(tmp_path):
    def skipped(technique):
        study = small_study(samplers={"smote": {"params": {"k_neighbors": 35}}}, techniques=[technique])
        return [arm.skipped for arm in plan_of(study, tmp_path, rare_events()).manifest.arms]

    assert skipped("f_measure") == [None, None]
    assert "would get only 30" in skipped("guarantee(fpr <= 0.1)")[0]
