import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import command, rare_events, run_here, small_study

import threshgrid
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.tables.results import gather_results

FRAME = rare_events().assign(
    y=lambda frame: frame.y.map({1: "fraud", 0: "fine"}),
    colour=np.random.default_rng(1).choice(["red", "green"], 600),
    claim_id=[f"{number:05d}" for number in range(600)],
)
TREES = {"params": {"n_estimators": 5}}
CLASSIFIERS = {
    "logistic_regression": ({}, "model.skops"),
    "random_forest": (TREES, "model.skops"),
    "extra_trees": (TREES, "model.skops"),
    "xgboost": (TREES, "model.ubj"),
    "catboost": (TREES, "model.cbm"),
    "lightgbm": (TREES, "model.txt"),
    "network": ({"params": {"batches": 50}}, "model.npz"),
    "best_column": ({}, "model.skops"),
    "sklearn.svm.LinearSVC": ({}, "model.skops"),
}


def predict(model, frame, *options):
    frame.to_csv(model.parent / "new.csv", index=False)
    command("predict", model, model.parent / "new.csv", "--out", model.parent / "scored.parquet", *options)
    return pd.read_parquet(model.parent / "scored.parquet")


def card_of(model):
    return json.loads((model / "card.json").read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    classifiers = {name: settings for name, (settings, _) in CLASSIFIERS.items()}
    run_here(
        small_study(classifiers=classifiers, iterations=2, data={"label": "y", "ids": "claim_id"}), out, FRAME
    )
    return out


@pytest.fixture(scope="module")
def opened(run):
    return threshgrid.open_run(run)


def test_exported_rows_add_up_to_the_results(run, tmp_path):
    command("export", run, "--classifier", "xgboost", "--ratio", "1:1", "--out", tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv", dtype={"claim_id": str})
    assert list(rows.row) == 2 * list(range(600))
    assert list(rows.label) == 2 * list(FRAME.y)
    assert list(rows.claim_id) == 2 * list(FRAME.claim_id)
    results = gather_results(RunFolder(run), RunFolder(run).read_manifest())
    wanted = results.query("classifier == 'xgboost' and ratio == '1:1' and technique == 'f_measure'")
    counted = [
        confusion_matrix(fold.label, fold.decision).ravel() for _, fold in rows.groupby(["iteration", "fold"])
    ]
    np.testing.assert_array_equal(counted, wanted[["tn", "fp", "fn", "tp"]])


def test_exported_rows_keep_their_place_when_some_have_no_label(tmp_path):
    frame = FRAME.assign(y=FRAME.y.mask(FRAME.index % 10 == 3))
    run_here(small_study(data={"label": "y", "skip_unlabelled": True}), tmp_path, frame)
    command("export", tmp_path, "--out", tmp_path / "rows.parquet")
    assert list(pd.read_parquet(tmp_path / "rows.parquet").row) == list(frame.dropna().index)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_saved_model_runs_no_code_and_has_the_best_threshold_for_its_folds_scores(opened, tmp_path, name):
    fitted = opened.fit(classifier=name, ratio="1:1")
    fitted.save(model := tmp_path / "model")
    assert {path.name for path in model.iterdir()} == {"card.json", "details.json", CLASSIFIERS[name][1]}
    scored, book = predict(model, FRAME), opened._tables.scores
    arm = book.manifest.arm_at(["data", name, "undersample", "1:1"])
    folds = [book.read(arm, 0, fold, "training_fold") for fold in range(3)]
    truth, scores = (np.concatenate([getattr(one, part) for one in folds]) for part in ("labels", "values"))
    precision, recall, _ = precision_recall_curve(truth, scores)
    best = max(2 * precision * recall / (precision + recall + 1e-300))
    threshold = card_of(model)["threshold"]
    assert f1_score(truth, scores >= threshold) == pytest.approx(best, abs=1e-12)
    assert list(scored.decision == "fraud") == list(scored.score >= threshold)
    np.testing.assert_array_equal(scored.score, fitted.predict(FRAME).score)


def test_the_default_is_the_best_arm_refitted_on_all_rows(tmp_path):
    frame = rare_events()
    study = small_study(
        classifiers=["sklearn.dummy.DummyClassifier", "logistic_regression"], ratios="original"
    )
    results = run_here(study | {"tune_on": ["fitted", "out_of_fold"]}, tmp_path / "run", frame)
    said = command("fit", tmp_path / "run", "--out", tmp_path / "model").output
    assert "logistic_regression with no sampling on data, the best of 2 arms" in said
    assert "where score >= threshold" in said

    card = card_of(tmp_path / "model")
    folds = results.query(
        "classifier == 'logistic_regression' and tune_on == 'out_of_fold' and technique == 'f_measure'"
    )
    assert card["expected"]["means"]["tpr"] == pytest.approx(folds.tpr.mean(), rel=1e-12)
    X = frame.drop(columns="y")
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, frame.y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(predict(tmp_path / "model", X).score, theirs, atol=1e-9)


def test_a_guarantee_deploys_the_model_that_never_saw_its_holdout(tmp_path):
    classifiers = {"cued": {"estimator": "estimators.Cued", "params": {"cues": str(tmp_path)}}}
    study = small_study(classifiers=classifiers, ratios="original", techniques="guarantee(fpr <= 0.1)")
    run_here(study, tmp_path / "run", FRAME)
    before = set((tmp_path / "fits").iterdir())
    assert "--trust" in command("fit", tmp_path / "run", "--out", tmp_path / "model").output
    (fit,) = set((tmp_path / "fits").iterdir()) - before
    assert fit.name.split("-")[1] == "450"

    with pytest.raises(InputError, match="--trust"):
        predict(tmp_path / "model", FRAME)
    flagged = predict(tmp_path / "model", FRAME, "--trust").decision == "fraud"
    assert 0 < flagged[FRAME.y == "fine"].mean() <= 0.1


def test_new_rows_may_be_reordered_or_new_but_not_incomplete(run, tmp_path):
    model = tmp_path / "model"
    command("fit", run, "--classifier", "logistic_regression", "--out", model)
    plain = predict(model, FRAME)
    assert list(plain.columns) == ["claim_id", "row", "score", "probability", "decision", "caution"]
    assert predict(model, FRAME.iloc[:, ::-1].drop(columns="y").rename(columns=str.upper)).equals(plain)
    assert predict(model, FRAME[:1]).score[0] == pytest.approx(plain.score[0])
    assert predict(model, FRAME.assign(colour="mauve", a=np.nan), "--allow", "a,colour").score.notna().all()
    with pytest.raises(InputError, match="lacks the column 'b'"):
        predict(model, FRAME.drop(columns="b"))


def test_nothing_is_overwritten_by_mistake(run, tmp_path):
    model = tmp_path / "model"
    command("fit", run, "--classifier", "best_column", "--out", model)
    with pytest.raises(InputError, match="--force"):
        command("fit", run, "--out", model)
    with pytest.raises(InputError, match="not a saved model"):
        command("fit", run, "--out", tmp_path, "--force")
    command("fit", run, "--classifier", "xgboost", "--out", model, "--force")
    assert {path.name for path in model.iterdir()} == {"card.json", "details.json", "model.ubj"}
    FRAME.to_csv(tmp_path / "new.csv")
    with pytest.raises(InputError, match="is an input"):
        command("predict", model, tmp_path / "new.csv", "--out", tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--classifier", "xgbost"], "Did you mean 'xgboost'"), (["--technique", "mcc"], "with --technique")],
)
def test_an_arm_that_was_not_run_is_named(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        command("fit", run, "--out", tmp_path / "model", *options)


def test_tune_finds_the_best_threshold_and_its_interval(tmp_path):
    scores = FRAME[["y"]].assign(risk=FRAME.a + FRAME.b)
    scores.to_csv(tmp_path / "scores.csv", sep=";", decimal=",", index=False)
    options = ["tune", tmp_path / "scores.csv", "--label", "y", "--score", "risk", "--resamples", 50]
    impossible = "mcc if recall >= 1 and fpr <= 0"
    options += ["--technique", "f_measure", "--technique", impossible]
    best, none = json.loads(command(*options, "--json").stdout)
    assert best["f_measure"] == pytest.approx(
        max(f1_score(scores.y == "fraud", scores.risk >= cut) for cut in scores.risk[scores.y == "fraud"])
    )
    assert best["threshold_low"] < best["threshold"] < best["threshold_high"]
    assert best["new_rows"]["f_measure"]["mean"] < best["f_measure"]
    assert (none["technique"], none["threshold"], none["tp"]) == (impossible, None, None)
    assert repr(best["threshold"]) in command(*options).stdout


def test_tune_refuses_a_nan_score_by_row(tmp_path):
    (tmp_path / "scores.csv").write_text("y,score\n1,0.9\n0,NaN\n0,0.1\n")
    with pytest.raises(InputError, match="row 3, column 'score'"):
        command("tune", tmp_path / "scores.csv", "--label", "y", "--score", "score")
