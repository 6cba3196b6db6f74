"""The judge's thresholds and weights, against scikit-learn, and against any use of a fold's own labels."""

from dataclasses import replace

import numpy as np
import pairs
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from studies import batches_of, plan_of, rare_events, run_here, small_study

import threshgrid
from threshgrid.tasks.fitting.blend import MAX_MEMBERS, Weights
from threshgrid.tasks.judge.answers import cases, judge
from threshgrid.tasks.judge.scorebook import Scorebook
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.units.work import record_failure, run_batch

FRAME = rare_events(900, 120).assign(day=np.arange(900), part=np.tile(["train", "train", "test"], 300))
BY_COLUMN = {"by": {"estimator": "estimators.OneColumn", "grid": {"column": [0, 1, 3]}}}
SPLITS = {"random": {}, "time": {"time": "day"}, "fixed": {"test_column": "part"}}


def study_of(split="random", **changes):
    data = {"label": "y", "features": list("abcd"), "standardize": [], "auto_split": False} | SPLITS[split]
    asked = {
        "classifiers": BY_COLUMN,
        "ratios": "original",
        "tune_on": "out_of_fold",
        "techniques": "f_measure",
    }
    return small_study(**asked | {"folds": 5, "data": data} | changes)


def best_cut(rows):
    y, scores = FRAME.y.to_numpy()[rows], FRAME.a.to_numpy()[rows]
    return max(np.sort(scores[y == 1]), key=lambda cut: round(f1_score(y, scores >= cut), 12))


def centred_cut(rows):
    scores, cut = FRAME.a.to_numpy()[rows], best_cut(rows)
    return (cut + scores[scores < cut].max()) / 2


def test_a_period_is_tuned_on_earlier_ones_and_the_first_on_a_later_half_of_its_past(tmp_path):
    results = run_here(study_of("time"), tmp_path, FRAME).query("classifier == 'by(column=0)'")
    assert list(results.threshold) == pytest.approx(
        [best_cut(np.arange(75, 150)), *(centred_cut(np.arange(75, 150 * period)) for period in range(2, 6))]
    )
    saved = threshgrid.open_run(tmp_path).fit(classifier="by(column=0)").threshold
    assert list(FRAME.a[75:] >= saved) == list(FRAME.a[75:] >= best_cut(np.arange(75, 900)))


def test_by_default_each_fold_is_fitted_once_and_so_is_the_saved_model(tmp_path):
    classifiers = {"cued": {"estimator": "estimators.Cued", "params": {"cues": str(tmp_path)}}}
    run_here(study_of(classifiers=classifiers), tmp_path / "run", FRAME)
    assert len(list((tmp_path / "fits").iterdir())) == 5
    threshgrid.open_run(tmp_path / "run").fit()
    assert len(list((tmp_path / "fits").iterdir())) == 6


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("inner_folds", [None, 2])
def test_no_label_of_a_fold_or_a_later_period_moves_its_weights_or_threshold(
    tmp_path, monkeypatch, split, inner_folds
):
    run_here(study_of(split, blend=True, inner_folds=inner_folds), tmp_path, FRAME)
    folder = RunFolder(tmp_path)
    manifest, read, fold = folder.read_manifest(), RunFolder.read_scores, 0 if split == "fixed" else 2

    def blend_fold():
        answers = judge(folder, manifest, cases(manifest)).to_pandas()
        row = answers[(answers.recipe == manifest.blends["data"].recipe.key) & (answers.fold == fold)].iloc[0]
        return row.threshold, row.tune_tp, row.auc

    def flipped(self, unit, name, kept):
        scores = read(self, unit, name, kept)
        is_unknown = name == "test" and (unit.fold == fold or (split == "time" and unit.fold > fold))
        return replace(scores, labels=~scores.labels) if is_unknown else scores

    *tuned, auc = blend_fold()
    monkeypatch.setattr(RunFolder, "read_scores", flipped)
    assert blend_fold() == (*tuned, pytest.approx(1 - auc))


def test_a_guarantees_rows_have_no_say_in_the_weights(tmp_path):
    run_here(study_of(blend=True, techniques="guarantee(fpr <= 0.1)"), tmp_path, FRAME)
    book = Scorebook(RunFolder(tmp_path), RunFolder(tmp_path).read_manifest())
    blend = book.manifest.blends["data"]
    holdout, test = (book.read(blend, 0, 0, name) for name in ("holdout", "holdout_test"))
    others = FRAME.drop(index=[*holdout.rows, *test.rows])
    weights = Weights.fit(others[["a", "b", "d"]].to_numpy().T, others.y.to_numpy() == 1)
    np.testing.assert_allclose(
        holdout.values, weights.scores(FRAME[["a", "b", "d"]].to_numpy()[holdout.rows].T)
    )
    model, new = threshgrid.open_run(tmp_path).fit(classifier="blend"), rare_events(20_000, 100, seed=5)
    assert 0.03 < model.predict(new[new.y == 0]).decision.mean() < 0.1


def test_with_many_positives_the_weights_are_a_logistic_regressions():
    frame = rare_events(60_000, 12_000)
    weights = Weights.fit(frame[list("abc")].to_numpy().T, frame.y.to_numpy() == 1)
    expected = LogisticRegression(C=1e6).fit(frame[list("abc")], frame.y)
    np.testing.assert_allclose(
        [*weights.members, weights.intercept], [*expected.coef_[0], *expected.intercept_], atol=0.01
    )


def test_with_five_positives_the_weights_stay_near_equal():
    frames = (rare_events(300, 5, seed) for seed in range(10))
    found = [Weights.fit(one[list("abcd")].to_numpy().T, one.y.to_numpy() == 1).members for one in frames]
    assert np.abs(np.array(found) - 0.25).max() < 0.6


def test_few_members_of_a_large_portfolio_are_kept_and_none_counts_against():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.1
    evidence = random.normal(size=(40, 4000)) + np.outer(np.linspace(-0.3, 0.6, 40), y)
    weights = np.array(Weights.fit(evidence, y).members)
    assert (weights > 0).sum() == MAX_MEMBERS and weights.min() == weights[:20].max() == 0


def test_members_that_order_the_rows_wrongly_still_give_scores_that_differ():
    frame = rare_events(3000, 600)
    evidence = -frame[["a", "b"]].to_numpy().T
    assert Weights.fit(evidence, frame.y.to_numpy() == 1).scores(evidence).std() > 0


def test_with_one_class_the_weights_are_equal():
    assert Weights.fit(np.ones((2, 5)), np.zeros(5, dtype=bool)).members == (0.5, 0.5)


def test_a_failed_fold_costs_only_itself_and_leaves_no_trace_once_it_has_run(tmp_path):
    plan = plan_of(study := study_of(blend=True), tmp_path / "run", FRAME)
    plan.save()
    first, *others = batches_of(plan)
    unit = first.requests[0].unit
    record_failure(plan.folder, unit, plan.folder.record_name(unit, first.pack), "It broke.")
    for batch in others:
        run_batch(batch)
    counts = threshgrid.open_run(tmp_path / "run").tables["ranking"][["folds", "failed", "pending"]]
    assert counts.to_numpy().tolist() == [[4, 1, 0], [4, 1, 0], [5, 0, 0], [5, 0, 0]]
    pd.testing.assert_frame_equal(
        run_here(study, tmp_path / "run", FRAME), run_here(study, tmp_path / "new", FRAME)
    )


def test_a_budget_is_spent_even_where_the_last_alerts_catch_nothing(tmp_path):
    frame = rare_events(4000, 12).assign(a=lambda frame: frame.a + 0.5 * frame.y)
    results = run_here(study_of(techniques="recall if flagged <= 0.03"), tmp_path, frame)
    flagged = (results.tune_tp + results.tune_fp).astype(float) / 3200
    assert flagged.between(0.029, 0.03).all()
    new = rare_events(40_000, 120, seed=1)
    assert threshgrid.open_run(tmp_path).fit().predict(new).decision.mean() == pytest.approx(0.03, abs=0.006)


@pytest.mark.parametrize("seed", range(3))
def test_under_drift_a_budget_follows_the_latest_scores(tmp_path, seed):
    train, new = pairs.pair(pairs.drift, seed)
    study = small_study(ratios="original", tune_on="out_of_fold", techniques="recall if flagged <= 0.03")
    run_here(study, tmp_path, train)
    model = threshgrid.open_run(tmp_path).fit()
    assert 0.015 < model.predict(new).decision.mean() < 0.036
    assert model.card.alert_rate == pytest.approx(0.03, abs=0.001)


def four_levels(rows, seed):
    random = np.random.default_rng(seed)
    level = random.choice(4, rows, p=[0.05, 0.25, 0.3, 0.4])
    y = random.random(rows) < np.array([0.35, 0.06, 0.02, 0.01])[level]
    return pd.DataFrame({"k": np.array(list("ABCD"))[level], "y": y.astype(int)})


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_every_model_scores_alike_are_flagged_together(tmp_path, seed):
    """Each fold's model gives the top level, which is 5% of the rows, a score of its own."""
    shares = {"f_measure": 0.05, "recall if flagged <= 0.03": 0, "recall if flagged <= 0.2": 0.05}
    study = {"effort": "quick", "techniques": list(shares), "data": {"label": "y", "known": ["k"]}}
    run_here(study, tmp_path, four_levels(3000, seed))
    run, new = threshgrid.open_run(tmp_path), four_levels(30_000, 99)
    for best, share in zip(run.verdict.recommendations, shares.values(), strict=True):
        model = run.fit(technique=best.technique)
        flagged = model.predict(new).decision
        assert (model.threshold, flagged.mean()) == (best.threshold, pytest.approx(share, abs=0.005))
        assert best.expected["f_measure"].value == pytest.approx(f1_score(new.y, flagged), abs=0.08)
