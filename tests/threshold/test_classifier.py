import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from threshgrid.threshold import DataError, TechniqueError, ThresholdClassifier, optimize, prevalence_weights

X, Y = make_classification(600, 5, weights=[0.9], flip_y=0, class_sep=0.7, random_state=0)
FOLDS = StratifiedKFold(3)


def faulty_checks(_):
    reason = "scikit-learn 1.6 makes the labels binary by the first row, which differs between the two fits"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if sklearn.__version__.startswith("1.6.") else {}


@parametrize_with_checks(
    [ThresholdClassifier(LogisticRegression(), cv=2)], expected_failed_checks=faulty_checks
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("prevalence", [None, 0.01])
def test_it_tunes_out_of_fold_and_refits_on_all_rows(prevalence):
    model = ThresholdClassifier(GaussianNB(), "mcc", cv=FOLDS, prevalence=prevalence).fit(X, Y)
    scores = cross_val_predict(GaussianNB(), X, Y, cv=FOLDS, method="predict_proba")[:, 1]
    weights = prevalence and prevalence_weights(Y, prevalence)
    assert model.point_ == optimize(Y, scores, "mcc", sample_weight=weights)
    refitted = GaussianNB().fit(X, Y).predict_proba(X)[:, 1]
    np.testing.assert_array_equal(model.predict(X), refitted >= model.threshold_)


def test_it_is_no_worse_than_scikit_learns_grid_on_the_same_rows():
    train, test = np.arange(300), np.arange(300, 600)
    ours = ThresholdClassifier(GaussianNB(), cv=[(train, test)]).fit(X, Y)
    theirs = TunedThresholdClassifierCV(GaussianNB(), scoring="f1", cv=[(train, test)]).fit(X, Y)
    assert ours.point_.f_measure >= theirs.best_score_


@pytest.mark.parametrize("names", [("ok", "fraud"), ("no", "yes"), (-1, 1), (False, True), (2, 1)])
@pytest.mark.parametrize("learner", [KNeighborsClassifier(), RidgeClassifier()])
def test_the_names_of_the_classes_do_not_matter(names, learner):
    plain = ThresholdClassifier(learner, cv=FOLDS).fit(X, Y)
    named = ThresholdClassifier(learner, cv=FOLDS).fit(X, np.array(names)[Y])
    assert named.pos_label_ == names[1]
    np.testing.assert_array_equal(named.predict(X), np.array(names)[plain.predict(X)])


def test_one_is_positive_unless_told_otherwise():
    assert ThresholdClassifier(GaussianNB()).fit(X, 1 - Y).pos_label_ == 1
    model = ThresholdClassifier(GaussianNB(), pos_label=0).fit(X, 1 - Y)
    assert model.point_.tp + model.point_.fn == Y.sum()


@pytest.mark.parametrize("labels", [Y, np.where(Y, "a", "b")])
def test_a_score_at_the_threshold_is_flagged(labels):
    model = ThresholdClassifier(KNeighborsClassifier(4), "default").fit(X, labels)
    scores = KNeighborsClassifier(4).fit(X, Y).predict_proba(X)[:, 1]
    assert 0.5 in scores
    np.testing.assert_array_equal(model.predict(X) == model.pos_label_, scores >= 0.5)


def test_margins_are_not_taken_for_probabilities():
    model = ThresholdClassifier(RidgeClassifier(), "default").fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), RidgeClassifier().fit(X, Y).predict(X))
    with pytest.raises(TechniqueError, match="RidgeClassifier has no predict_proba"):
        ThresholdClassifier(RidgeClassifier(), "prior").fit(X, Y)


def test_in_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), ThresholdClassifier(GaussianNB(), cv=2))
    grid = {"thresholdclassifier__technique": ["fixed(0.9999)", "f_measure"]}
    search = GridSearchCV(pipeline, grid, scoring="f1", cv=2).fit(X, Y)
    assert search.best_params_ == {"thresholdclassifier__technique": "f_measure"}
    assert f1_score(Y, search.predict(X)) > 0.4


def test_around_a_sampler_it_tunes_on_unsampled_rows_and_prior_is_the_sampled_share():
    sampler = RandomUnderSampler(sampling_strategy=1 / 3, random_state=0)
    model = ThresholdClassifier(make_sampling_pipeline(StandardScaler(), sampler, GaussianNB()), "prior").fit(
        X, Y
    )
    assert model.threshold_ == 0.25
    assert sum(model.point_.counts) == len(Y)


def test_a_guarantee_keeps_the_model_that_never_saw_the_holdout():
    model = ThresholdClassifier(GaussianNB(), "guarantee(fpr <= 0.1)").fit(X, Y)
    assert model.estimator_.class_count_.sum() == 420
    assert sum(model.point_.counts) == 180
    assert model.point_.fpr < 0.1


@pytest.mark.parametrize("technique", ["youden", "guarantee(fpr <= 0.3)"])
def test_no_group_is_on_both_sides(technique):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 4)
    noise, labels = rng.normal(size=(200, 3))[groups], (rng.random(200) < 0.3)[groups]
    model = ThresholdClassifier(KNeighborsClassifier(3, weights="distance"), technique)
    assert model.fit(noise, labels).point_.youden > 0.8
    assert model.fit(noise, labels, groups=groups).point_.youden < 0.3


def test_folds_need_not_cover_every_row():
    model = ThresholdClassifier(GaussianNB(), cv=TimeSeriesSplit(2)).fit(X, Y)
    assert sum(model.point_.counts) == 400


def test_costs_come_from_the_frame_or_from_columns():
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(600)[::-1]).assign(Amount=np.exp(X[:, 0]))
    model = ThresholdClassifier(LinearDiscriminantAnalysis(), "cost(fp=0.1, fn=Amount)")
    from_frame = model.fit(frame, Y).point_
    assert list(model.feature_names_in_) == list(frame)
    assert model.fit(frame.to_numpy(), Y, columns=frame).point_.counts == from_frame.counts
    with pytest.raises(DataError, match="'Amount'"):
        model.fit(X, Y)


def test_fit_parameters_reach_a_pipelines_learner_row_by_row():
    weights = 1.0 + np.arange(600) % 5
    piped = ThresholdClassifier(make_pipeline(GaussianNB()))
    piped.fit(X, Y, sample_weight=weights, gaussiannb__sample_weight=weights)
    assert piped.point_ == ThresholdClassifier(GaussianNB()).fit(X, Y, sample_weight=weights).point_


@pytest.mark.parametrize("technique", ["f_measure", "prior"])
@pytest.mark.parametrize("routes", [False, True])
def test_weights_reach_a_pipelines_last_step(technique, routes):
    weights = 1.0 + np.arange(600) % 5 + 9 * Y
    bare = ThresholdClassifier(GaussianNB(), technique).fit(X, Y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=routes):
        learner = GaussianNB().set_fit_request(sample_weight=True) if routes else GaussianNB()
        piped = ThresholdClassifier(make_pipeline("passthrough", make_pipeline(learner)), technique)
        piped.fit(X, Y, sample_weight=weights)
    np.testing.assert_equal(vars(piped.point_), vars(bare.point_))  # the objective of `prior` is NaN
    by_hand = GaussianNB().fit(X, Y, sample_weight=weights)
    np.testing.assert_array_equal(piped.estimator_.predict_proba(X), by_hand.predict_proba(X))


@pytest.mark.parametrize(
    "learner",
    [KNeighborsClassifier(), make_sampling_pipeline(RandomUnderSampler(random_state=0), GaussianNB())],
)
def test_weights_that_cannot_reach_the_fit_weigh_the_threshold_with_a_warning(learner):
    weights = 1.0 + np.arange(600) % 5
    with pytest.warns(UserWarning, match="weighs only the choice of the threshold"):
        model = ThresholdClassifier(learner, cv=FOLDS).fit(X, Y, sample_weight=weights)
    scores = cross_val_predict(learner, X, Y, cv=FOLDS, method="predict_proba")[:, 1]
    assert model.point_ == optimize(Y, scores, "f_measure", sample_weight=weights)


def test_zou_follows_the_batch():
    model = ThresholdClassifier(RidgeClassifier(), "zou").fit(X, Y)
    np.testing.assert_array_equal(model.predict(X / 100), model.predict(X))
    assert model.predict(X).any()


def test_an_infeasible_rule_fails_the_fit():
    with pytest.raises(DataError, match="No threshold meets"):
        ThresholdClassifier(GaussianNB(), "mcc if recall >= 1 and fpr <= 0").fit(X, Y)


def test_a_prevalence_never_lets_an_even_sample_choose_the_positive_class():
    words = np.where(np.arange(len(Y)) % 25 < 13, "yes", "no")
    with pytest.raises(DataError, match="Set pos_label"):
        ThresholdClassifier(GaussianNB(), prevalence=0.01).fit(X, words)
