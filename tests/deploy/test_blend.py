"""The default run's blend, from its results to a saved model."""

import json
import shutil
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from made_up import made_up_tables
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from studies import command, plan_of, rare_events, run_here, small_study

import threshgrid
from threshgrid.request import request_run
from threshgrid.tasks.errors import InputError

BUDGET = "recall if flagged <= 0.05"
DEFAULT = {"data": {"label": "y"}}
TWO = {"logistic_regression": {}, "xgboost": {"params": {"n_estimators": 10, "max_depth": 2}}}


def claims(rows, seed):
    """A slope, a product and a category each add to the risk."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["a", "b", "c", "noise"])
    shop = random.integers(0, 30, rows)
    risk = expit(1.2 * frame.a + 1.2 * frame.b * frame.c + 1.5 * (shop < 5) - 3.7)
    frame = frame.assign(shop=[f"shop {one}" for one in shop], y=(random.random(rows) < risk).astype(int))
    return frame.assign(noise=frame.noise.mask(frame.noise > 1.5))


TRAIN, NEW = claims(2500, 0), claims(20_000, 1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    TRAIN.to_csv(folder / "train.csv", index=False)
    study = {
        "data": {"label": "y", "path": folder / "train.csv"},
        "techniques": ["f_measure", BUDGET, "default"],
    }
    run_here(study, folder / "run", write_outputs=True)
    return threshgrid.open_run(folder / "run")


@pytest.fixture(scope="module")
def saved(run):
    command("fit", run.path, "--out", path := run.path.with_name("model"))
    return path


def test_the_default_run_has_a_blend_its_members_a_trial_of_sampling_and_the_baseline(run):
    assert [" ".join(row) for row in run.tables["ranking"][["classifier", "ratio"]].to_numpy()] == [
        *("blend original", "boosted_trees original", "boosted_trees 1:1", "boosted_trees 1:9"),
        *(
            "symmetric_trees original",
            "linear_model original",
            "neural_network original",
            "best_column original",
        ),
    ]
    assert run.verdict.best.classifier == "blend"
    assert (
        "Undersampling" in (details := str(run.verdict.details))
        and "No model is clearly better" not in details
    )
    baseline = run.tables["standings"].query("classifier == 'best_column'")
    assert list(baseline["p_holm"]) == list(baseline["p_value"])
    for table in ("thresholds", "standings", "constraints", "times"):
        assert "blend" in set(run.tables[table]["classifier"])
    assert set(run.compare("classifier").scores.columns) >= {"blend", "neural_network"}


def test_samplings_are_compared_on_the_classifier_that_has_them_all(run):
    means = run.tables["ranking"].query("classifier == 'boosted_trees'")["auprc"]
    assert sorted(run.compare("ratio", measure="auprc").scores.iloc[0].dropna()) == pytest.approx(
        sorted(means.dropna())
    )


def test_the_saved_blend_is_its_members_weighted_and_beats_each(run, saved):
    model = threshgrid.load_model(saved)
    scores = model.predict(NEW).score
    alone = {
        one.classifier: run.fit(classifier=one.classifier, ratio="original").predict(NEW).score
        for one in model.card.members
    }
    weighted = sum(one.weight * logit(alone[one.classifier]).clip(-12, 12) for one in model.card.members)
    assert np.ptp(logit(scores) - weighted) < 1e-6
    assert [one.weight for one in model.card.members] == list(run.tables["blend"].query("weight > 0").weight)
    assert average_precision_score(NEW.y, scores) > max(
        average_precision_score(NEW.y, one) for one in alone.values()
    )


def test_it_keeps_its_promise_its_budget_and_its_probabilities(run, saved):
    model = threshgrid.load_model(saved)
    scored = model.predict(NEW)
    assert model.threshold == run.verdict.best.threshold
    assert f1_score(NEW.y, scored.decision) == pytest.approx(model.card.expected.means["f_measure"], abs=0.05)
    assert scored.probability.mean() == pytest.approx(NEW.y.mean(), rel=0.15)
    assert model.check(NEW).status == "kept"
    assert run.fit(technique=BUDGET).predict(NEW).decision.mean() == pytest.approx(0.05, abs=0.008)


def test_it_is_saved_without_code_and_scores_alike_everywhere(run, saved, tmp_path):
    names = ZipFile(saved / "model.zip").namelist()
    assert {name.rpartition(".")[2] for name in names} <= {"json", "txt", "cbm", "npz"}
    rows = NEW[:300].assign(shop=lambda frame: frame.shop.mask(frame.index % 50 == 0, "a new shop"))
    rows.to_parquet(tmp_path / "new.parquet")
    script = "import sys; from threshgrid.cli.main import app; app(standalone_mode=False)\n"
    script += "assert 'sklearn' not in sys.modules"
    arguments = ["predict", saved, tmp_path / "new.parquet", "--out", tmp_path / "out.parquet"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    with pytest.warns(match="never saw"):
        fitted = run.fit().predict(rows).score
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet").score, fitted)
    model = threshgrid.load_model(saved)
    assert [model.predict(one).score.item() for one in rows[1:20].to_dict("records")] == pytest.approx(
        list(fitted[1:20]), rel=1e-12
    )


def test_its_reasons_and_its_exported_rows(run, saved):
    plain = {"a": 0.0, "b": 0.0, "c": 0.0, "noise": 0.0, "shop": "shop 20"}
    reasons = threshgrid.load_model(saved).predict(
        [plain | {"a": 2.5}, plain | {"shop": "shop 1"}], reasons=1
    )
    assert list(reasons.reason_1) == ["a = 2.5", "shop = shop 1"]
    by_fold = [
        f1_score(fold.label, fold.decision) for _, fold in run.scores(classifier="blend").groupby("fold")
    ]
    assert by_fold == pytest.approx(
        list(run.results.query("classifier == 'blend' and technique == 'f_measure'").f_measure)
    )


@pytest.mark.parametrize("seed", range(3))
def test_under_a_budget_quick_is_no_worse_than_its_best_member(tmp_path, seed):
    run_here(DEFAULT | {"effort": "quick", "techniques": BUDGET}, tmp_path, claims(2500, 10 + seed))
    run = threshgrid.open_run(tmp_path)
    chosen, *members = (
        run.fit(classifier=name).predict(NEW).decision[NEW.y == 1].mean()
        for name in (None, "quick_trees", "linear_model", "quick_network", "best_column")
    )
    assert chosen > max(members) - 0.03


def test_it_has_a_manuscript(run, tmp_path):
    command("report", folder := shutil.copytree(run.path, tmp_path / "run"))
    assert "A blend summed" in (folder / "tables/manuscript/methods.tex").read_text()


@pytest.mark.parametrize("changes", [{"blend": True}, {"inner_folds": 2, "finalists": 1, "iterations": 2}])
def test_a_weighted_folder_still_opens_without_its_data(tmp_path, changes):
    study = small_study(classifiers=TWO, tune_on="out_of_fold", data={"label": "y", "weight": "w"}, **changes)
    run_here(study, tmp_path, rare_events().assign(w=np.arange(600) % 3 + 1), write_outputs=True)
    before = threshgrid.open_run(tmp_path).results
    shutil.rmtree(tmp_path / "data")
    assert "the threshold that `fit` finds" in " ".join(command("report", tmp_path).output.split())
    pd.testing.assert_frame_equal(threshgrid.open_run(tmp_path).results, before)


@pytest.mark.parametrize("table", [{}, {"estimator": "logistic_regression"}])
def test_a_named_classifier_tries_every_ratio_whatever_its_name(tmp_path, table):
    study = DEFAULT | {
        "effort": "quick",
        "ratios": ["1:1", "original"],
        "classifiers": {"linear_model": table},
    }
    assert len(plan_of(study, tmp_path, rare_events()).manifest.runnable_arms) == 2


def test_a_member_that_is_a_pickle_needs_trust_whatever_the_card_claims(tmp_path):
    classifiers = {
        "logistic_regression": {"params": {"C": 1e-4}},
        "own": {"estimator": "estimators.OneColumn"},
    }
    run_here(small_study(classifiers=classifiers, blend=True), tmp_path / "run", rare_events())
    threshgrid.open_run(tmp_path / "run").fit(classifier="blend").save(tmp_path / "model")
    card = json.loads((tmp_path / "model/card.json").read_text())
    assert card["runs_code_on_loading"]
    (tmp_path / "model/card.json").write_text(json.dumps(card | {"runs_code_on_loading": False}))
    with pytest.raises(InputError, match="pickle"):
        threshgrid.load_model(tmp_path / "model")
    assert len(threshgrid.load_model(tmp_path / "model", trust=True).predict(rare_events())) == 600


@pytest.mark.parametrize("tune_on", ["out_of_fold", "holdout", "training_fold", "fitted"])
@pytest.mark.parametrize("keep_scores", [True, False])
def test_a_blend_of_named_classifiers_is_tuned_on_any_rows(tmp_path, tune_on, keep_scores):
    study = small_study(classifiers=TWO, blend=True, tune_on=tune_on, keep_scores=keep_scores)
    results = run_here(study, tmp_path, rare_events(), write_outputs=True)
    assert len(results.query("classifier == 'blend'")) == 6
    model, new = threshgrid.open_run(tmp_path).fit(classifier="blend"), rare_events(5000, 500, seed=1)
    scored = model.predict(new)
    assert roc_auc_score(new.y, scored.score) > 0.88 and 0.03 < scored.decision.mean() < 0.2


@pytest.mark.parametrize(
    ("changes", "members"),
    [
        ({"classifiers": TWO}, None),
        ({"blend": False}, None),
        ({"classifiers": TWO, "blend": True}, ["logistic_regression original", "xgboost original"]),
        (
            {"classifiers": ["xgboost"], "ratios": ["1:1", "1:2"], "blend": True},
            ["xgboost 1:1", "xgboost 1:2"],
        ),
        ({"effort": "quick"}, ["quick_trees original", "linear_model original", "quick_network original"]),
    ],
)
def test_which_studies_have_a_blend(tmp_path, changes, members):
    manifest = plan_of(DEFAULT | changes, tmp_path, rare_events()).manifest
    blend = manifest.blends.get("data")
    assert (blend and [arm.title for arm in manifest.members(blend)]) == members


def test_naming_classifiers_for_a_default_folder_drops_its_blend_and_more_effort_keeps_its_units(
    run, tmp_path
):
    folder = shutil.copytree(run.path, tmp_path / "run")
    assert (
        not request_run(folder, options={"classifiers": ["linear_model", "neural_network"]})
        .plan()
        .manifest.blends
    )
    plan = request_run(folder, options={"effort": "thorough"}).plan()
    assert all(queue.arm.classifier.startswith("varied_") for queue in plan.backlog.queues)
    assert len(plan.manifest.blends["train"].members) == 22
    with pytest.raises(InputError, match="blend = true"):
        request_run(folder, options={"classifiers": ["blend"]})


@pytest.mark.parametrize(("caught", "winner"), [(31, "blend"), (38, "model")])
def test_the_blend_yields_only_to_an_arm_that_is_clearly_ahead(caught, winner):
    arms = [{"classifier": "blend", "tp": np.full(5, 30), "fp": 20}, {"tp": np.full(5, caught), "fp": 20}]
    assert made_up_tables(arms).standings["classifier"][0] == winner
