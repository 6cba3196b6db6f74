import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from studies import plan_of, rare_events, run_here, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.encoder import Encoder
from threshgrid.tasks.fitting.model import train
from threshgrid.tasks.fitting.samplers import SYNTHETIC

TRAINING, TESTING = np.arange(400), np.arange(400, 600)
QUICK = {
    "logistic_regression": {},
    "random_forest": {"params": {"n_estimators": 8, "max_depth": 3}},
    "extra_trees": {"params": {"n_estimators": 30, "max_depth": 3}},
    "xgboost": {"params": {"n_estimators": 10, "max_depth": 2}},
    "catboost": {"params": {"iterations": 20, "depth": 2, "learning_rate": 0.3}},
}


def messy():
    frame = rare_events()
    colour = np.random.default_rng(1).choice(["red", "green", "blue"], len(frame))
    return frame.assign(colour=colour, b=frame.b.mask(frame.index % 7 == 0))


def fit(tmp_path, frame, rows=TRAINING, threads=1, **changes):
    plan = plan_of(small_study(**{"ratios": ["1:2"]} | changes), tmp_path, frame)
    dataset = plan.datasets["data"]
    model, sample = train(dataset, plan.manifest.arms[0].recipe, rows, (0, 0), threads)
    return model, sample, model.score(dataset.features, TESTING)


def test_encoding_equals_scikit_learns(tmp_path):
    frame = messy().assign(b=lambda frame: frame.b.fillna(0))
    frame.loc[500, "colour"] = "only in the test rows"
    dataset = plan_of(small_study(), tmp_path, frame).datasets["data"]
    theirs = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list("abcd")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["colour"]),
    ).fit(frame.iloc[TRAINING])
    ours = Encoder.fit(dataset, TRAINING, None).transform(dataset.features, TESTING, np.float64, "C")
    np.testing.assert_allclose(ours, theirs.transform(frame.iloc[TESTING]), atol=1e-12)


def test_a_column_that_is_constant_in_training_is_not_blown_up(tmp_path):
    frame = rare_events().assign(e=np.where(np.arange(600) < 400, 0.3, 1.3))
    dataset = plan_of(small_study(), tmp_path, frame).datasets["data"]
    encoded = Encoder.fit(dataset, TRAINING, None).transform(dataset.features, TESTING, np.float64, "C")
    np.testing.assert_allclose(encoded[:, -1], 1)


def test_only_the_named_columns_are_standardized(tmp_path):
    frame = rare_events()
    _, sample, _ = fit(tmp_path, frame, ratios=["original"], data={"label": "y", "standardize": ["A"]})
    assert sample.matrix[:, 0].std() == pytest.approx(1)
    np.testing.assert_array_equal(sample.matrix[:, 1:], frame[list("bcd")].iloc[TRAINING])


@pytest.mark.parametrize(
    ("sampler", "counts"),
    [
        ("undersample", lambda positives, negatives: (positives, 2 * positives)),
        ("oversample", lambda positives, negatives: (round(negatives / 2), negatives)),
        ("smote", lambda positives, negatives: (round(negatives / 2), negatives)),
        ("imblearn.under_sampling.NearMiss", lambda positives, negatives: (positives, 2 * positives)),
        (
            "imblearn.over_sampling.BorderlineSMOTE",
            lambda positives, negatives: (round(negatives / 2), negatives),
        ),
    ],
)
def test_a_sampler_reaches_the_ratio_from_training_rows_only(tmp_path, sampler, counts):
    frame = messy()
    model, sample, _ = fit(tmp_path, frame, samplers=[sampler])
    positives = frame.y[TRAINING].sum()
    assert (sample.labels.sum(), (~sample.labels).sum()) == counts(positives, 400 - positives)
    real = sample.rows != SYNTHETIC
    assert set(sample.rows[real]) <= set(TRAINING)
    assert list(sample.labels[real]) == list(frame.y[sample.rows[real]] == 1)
    assert model.prior == pytest.approx(1 / 3, abs=0.002)


@pytest.mark.parametrize("features", [["a", "b", "colour"], ["colour"]])
def test_smote_makes_whole_categories_and_whole_gaps(tmp_path, features):
    data = {"label": "y", "features": features}
    model, sample, _ = fit(tmp_path, messy(), samplers=["smote"], data=data)
    dataset = plan_of(small_study(data=data), tmp_path, messy()).datasets["data"]
    names = [model.encoder.name_of(index, dataset) for index in range(model.encoder.width)]
    made = pd.DataFrame(sample.matrix[sample.rows == SYNTHETIC], columns=names)
    assert len(made) > 100
    assert made.filter(like=" is ").isin([0, 1]).all(axis=None)
    assert (made.filter(like="colour").sum(axis=1) == 1).all()


@pytest.mark.parametrize("name", [*QUICK, "best_column", "sklearn.naive_bayes.GaussianNB"])
def test_class_weights_raise_every_learners_scores(tmp_path, name):
    settings = {"classifiers": {name: QUICK.get(name, {})}, "samplers": ["class_weight"]}
    weighted, sample, scores = fit(tmp_path, messy(), ratios=["1:1"], **settings)
    _, _, plain = fit(tmp_path, messy(), ratios=["original"], **settings)
    assert list(sample.rows) == list(TRAINING)
    assert weighted.prior == pytest.approx(0.5)
    assert scores.mean() > 1.3 * plain.mean()
    assert roc_auc_score(messy().y[TESTING], scores) > 0.75


def test_a_weight_of_two_equals_a_repeated_row(tmp_path):
    frame = rare_events().assign(w=1 + np.arange(600) % 2)
    data = {"label": "y", "standardize": [], "features": list("abcd")}
    _, _, weighted = fit(tmp_path, frame, ratios=["original"], data=data | {"weight": "w"})
    # Half as many rows again weigh more against the penalty, which a smaller C makes up for.
    same_penalty = {"logistic_regression": {"params": {"C": 1 / 1.5}}}
    rows = np.repeat(TRAINING, frame.w[TRAINING])
    _, _, repeated = fit(tmp_path, frame, rows, ratios=["original"], data=data, classifiers=same_penalty)
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)


@pytest.mark.parametrize("name", QUICK)
def test_the_scale_of_the_weights_changes_nothing(tmp_path, name):
    study = {"classifiers": {name: QUICK[name]}, "data": {"label": "y", "weight": "w"}}
    tiny, huge = (
        fit(tmp_path, rare_events().assign(w=scale * (1 + np.arange(600) % 3)), **study)[2]
        for scale in (1e-6, 1e4)
    )
    np.testing.assert_allclose(tiny, huge, atol=1e-6)
    assert roc_auc_score(rare_events().y[TESTING], tiny) > 0.75


@pytest.mark.parametrize("name", QUICK)
def test_lent_threads_change_no_score(tmp_path, name):
    frame, rows = rare_events(rows=6000, positives=300), np.arange(600, 6000)
    settings = {"classifiers": {name: QUICK[name]}, "ratios": ["original"]}
    alone, helped = (fit(tmp_path, frame, rows, threads, **settings)[2] for threads in (1, 3))
    np.testing.assert_array_equal(alone, helped)


def test_xgboost_learns_a_very_rare_class(tmp_path):
    frame = rare_events(rows=40_000, positives=40).assign(a=lambda frame: frame.a + 5 * frame.y)
    plan = plan_of(small_study(classifiers=["xgboost"], ratios=["original"]), tmp_path, frame)
    dataset = plan.datasets["data"]
    model, _ = train(dataset, plan.manifest.arms[0].recipe, np.arange(20_000), (0, 0))
    assert model.estimator.base_score == 0.5
    assert roc_auc_score(frame.y[20_000:], model.score(dataset.features, np.arange(20_000, 40_000))) > 0.95


def test_the_baseline_ranks_by_its_column_in_either_direction(tmp_path):
    frame = rare_events().assign(a=lambda frame: -np.exp(3 * frame.a))
    model, _, scores = fit(tmp_path, frame, classifiers=["best_column"], ratios=["original"])
    assert model.chosen_column(plan_of(small_study(), tmp_path, frame).datasets["data"]) == "a"
    assert list(np.argsort(scores)) == list(np.argsort(-frame.a[TESTING].to_numpy()))


@pytest.mark.parametrize("name", ["random_forest", "extra_trees"])
def test_a_onedal_forest_is_repeatable_and_another_model(tmp_path, name):
    pytest.importorskip("sklearnex", reason="needs the onedal extra")
    frame, settings = rare_events(), {"params": {"n_estimators": 30, "max_depth": 3}}
    fast = {"classifiers": {name: settings | {"engine": "onedal"}}}
    (model, _, scores), (_, _, again) = (fit(tmp_path, frame, **fast) for _ in range(2))
    assert type(model.estimator).__module__.startswith("sklearnex")
    np.testing.assert_array_equal(scores, again)
    _, _, plain = fit(tmp_path, frame, classifiers={name: settings})
    areas = [roc_auc_score(frame.y[TESTING], each) for each in (scores, plain)]
    assert areas[0] == pytest.approx(areas[1], abs=0.05)

    run_here(small_study(classifiers={name: settings}), tmp_path, frame)
    with pytest.raises(InputError, match=r"learner\.engine: was unset, is now 'onedal'"):
        plan_of(small_study(**fast), tmp_path, frame)
