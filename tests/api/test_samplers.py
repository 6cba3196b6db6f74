"""Samplers with parameters, and as objects."""

import numpy as np
import pytest
from imblearn import FunctionSampler
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import NearMiss, RandomUnderSampler, TomekLinks
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from studies import plan_of, rare_events, small_study

import threshgrid
from threshgrid.api.running import sampler_tables
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.model import train

FRAME = rare_events()
X, Y = StandardScaler().fit_transform(FRAME[list("abcd")]), FRAME.y.to_numpy()
MORE, FEWER = {1: 270}, {0: 120}  # each makes 1:2 of 60 and 540


def unimportable(base):
    return type("Local", (base,), {"__module__": "__main__"})


class EveryOther:
    def fit_resample(self, X, y):
        return X[::2], y[::2]


def plan_with(samplers, out):
    return plan_of(small_study(samplers=sampler_tables(samplers), ratios=["1:2"]), out, FRAME)


@pytest.mark.parametrize(
    ("given", "by_hand", "ratio"),
    [
        (
            {"oversample": {"params": {"shrinkage": 0.5, "random_state": 1}}},
            RandomOverSampler(sampling_strategy=MORE, shrinkage=0.5, random_state=1),
            "1:2",
        ),
        (NearMiss(version=2), NearMiss(sampling_strategy=FEWER, version=2), "1:2"),
        (
            {"own": {"sampler": NearMiss(), "params": {"version": 2}}},
            NearMiss(sampling_strategy=FEWER, version=2),
            "1:2",
        ),
        ([unimportable(NearMiss)(version=2)], NearMiss(sampling_strategy=FEWER, version=2), "1:2"),
        (
            {"own": SMOTE(k_neighbors=NearestNeighbors(n_neighbors=3), random_state=1)},
            SMOTE(sampling_strategy=MORE, k_neighbors=2, random_state=1),
            "1:2",
        ),
        (
            [SMOTETomek(smote=SMOTE(k_neighbors=2, random_state=1))],
            SMOTETomek(smote=SMOTE(sampling_strategy=MORE, k_neighbors=2, random_state=1)),
            "1:2",
        ),
        ([TomekLinks(sampling_strategy="all")], TomekLinks(sampling_strategy="all"), "original"),
        ([FunctionSampler(func=lambda X, y: (X[::2], y[::2]))], EveryOther(), "original"),
        ([unimportable(EveryOther)()], EveryOther(), "original"),
    ],
)
def test_the_sample_is_imbalanced_learns(tmp_path, given, by_hand, ratio):
    plan = plan_with(given, tmp_path)
    (arm,) = plan.manifest.arms
    _, sample = train(plan.datasets["data"], arm.recipe, np.arange(600), (0, 0))
    matrix, labels = by_hand.fit_resample(X, Y)
    assert arm.ratio == ratio
    np.testing.assert_array_equal(sample.labels, labels)
    np.testing.assert_allclose(sample.matrix, matrix, atol=1e-9)


def test_a_recipe_that_was_stored_with_an_idle_shrinkage_keeps_its_meaning(tmp_path):
    plan = plan_with(["oversample"], tmp_path)
    recipe = plan.manifest.arms[0].recipe
    sampler = recipe.sampler.model_copy(update={"params": {"shrinkage": 0.5}})
    stored = recipe.model_copy(update={"sampler": sampler})
    _, sample = train(plan.datasets["data"], stored, np.arange(600), (0, 0))
    np.testing.assert_allclose(sample.matrix, X[sample.rows], atol=1e-9)
    today = plan_with({"oversample": {"params": {"shrinkage": 0.5}}}, tmp_path).manifest.arms[0].recipe
    assert today.key != stored.key


@pytest.mark.usefixtures("only_results")
def test_an_object_runs_on_workers_and_is_fitted_from_the_folder(tmp_path):
    sampler = unimportable(NearMiss)(version=2)
    settings = small_study(samplers=[sampler, RandomUnderSampler(), "smote"], ratios=["1:2"])
    run = threshgrid.run(settings, tmp_path, data=FRAME, workers=1)
    assert run.complete
    assert set(run.results["sampler"]) == {"Local", "RandomUnderSampler", "smote"}
    sample = clone(sampler).set_params(sampling_strategy=FEWER).fit_resample(X, Y)
    expected = LogisticRegression(max_iter=1000).fit(*sample).predict_proba(X)[:, 1]
    scores = threshgrid.open_run(tmp_path).fit(sampler="Local").predict(FRAME)["score"]
    np.testing.assert_allclose(scores, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([StandardScaler()], "needs the method fit_resample"),
        ([object()], "needs the method fit_resample"),
        ([SMOTE(sampling_strategy=0.5)], "Remove 'sampling_strategy'"),
        ([unimportable(SMOTE)(sampling_strategy=0.5)], "Remove 'sampling_strategy'"),
        ({"undersample": {"params": {"sampling_strategy": 0.5}}}, "Remove 'sampling_strategy'"),
    ],
)
def test_what_cannot_sample_is_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        plan_with(given, tmp_path)
