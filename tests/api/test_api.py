"""The Python API, on a run whose units ran in this process."""

import datetime
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score
from studies import ROOT, command, rare_events, run_here, small_study

import threshgrid
from threshgrid.terminal.streams import in_callers_terms

RANDOM = np.random.default_rng(0)
FRAME = rare_events().assign(
    colour=RANDOM.choice(["red", "green", "<b>$1 or $2", None], 600),
    born=pd.Timestamp("1960-01-01") + pd.to_timedelta(RANDOM.integers(0, 9000, 600), "D"),
    insured=RANDOM.random(600) < 0.5,
    visits=RANDOM.choice([-999, 1, 2, 5], 600),
)
STUDY = small_study(data={"label": "y", "missing": -999})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    run_here(STUDY, out, FRAME, write_outputs=True)
    return threshgrid.open_run(out)


@pytest.fixture(scope="module")
def model(run):
    return run.fit()


def test_a_run_gives_what_its_folder_holds(run):
    assert run.complete
    pd.testing.assert_frame_equal(run.results, pd.read_parquet(run.path / "results.parquet"))
    standings = pd.read_csv(run.path / "tables/standings.csv")
    np.testing.assert_allclose(run.tables["standings"]["score"], standings["score"])
    assert "standings" in run.tables and "standing" not in run.tables

    best = run.verdict.best
    held_out = run.scores(classifier=best.classifier)
    assert list(held_out.label) == list(FRAME.y)
    by_fold = [f1_score(fold.label, fold.decision) for _, fold in held_out.groupby("fold")]
    top = standings.query("technique == 'f_measure' and rank == 1").iloc[0]
    assert (best.classifier, best.ratio, np.mean(by_fold)) == (
        top.classifier,
        top.ratio,
        pytest.approx(top.score),
    )


@pytest.mark.usefixtures("no_dask", "only_results")
def test_the_verdict_prints_as_the_command_does_and_escapes_its_html(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    for verbose, options in ((False, []), (True, ["--verbose"])):
        shown, verdict = command("run", copy, *options).stdout, threshgrid.run(copy, verbose=verbose).verdict
        assert re.sub(r"\s", "", str(verdict)) == re.sub(r"\s", "", shown)
        assert (len(shown.splitlines()) > 15) == verbose

    name = "<b>$1 or $2"
    run_here(STUDY | {"classifiers": {name: {"estimator": "best_column"}}}, tmp_path / "odd", FRAME)
    html = threshgrid.open_run(tmp_path / "odd").verdict._repr_html_()
    assert "<h3>Use a model of one column (&lt;b&gt;<span>$</span>1 or" in html and "<b>" not in html


def test_the_promise_and_the_threshold_are_the_same_in_the_verdict_and_the_model(run, model):
    assert model.card.expected.means["f_measure"] == pytest.approx(
        run.verdict.best.expected["f_measure"].value, abs=1e-6
    )
    assert run.verdict.best.threshold == model.threshold
    assert f"Threshold: {model.threshold}." in repr(model)
    for text in (run.verdict.headline, run.folder.report_path.read_text()):
        assert f"is at least {model.threshold}." in text


def test_a_saved_model_decides_as_the_command_does(model, tmp_path):
    model.save(tmp_path / "model")
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    command("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    expected = pd.read_csv(tmp_path / "out.csv")[["score", "probability", "decision"]]
    loaded = threshgrid.load_model(tmp_path / "model")
    for rows in (
        FRAME,
        pa.table(FRAME),
        FRAME.to_dict("records"),
        FRAME.to_dict("list"),
        tmp_path / "new.csv",
    ):
        pd.testing.assert_frame_equal(loaded.predict(rows).drop(columns="caution"), expected)


def test_a_frame_keeps_its_index_and_its_blank_rows(model):
    rows = FRAME[:20].set_axis(list("abcdefghijklmnopqrst")).reindex(["z", *"abcdefghijklmnopqrst"])
    scored = model.predict(rows)
    assert scored.index.equals(rows.index)
    assert scored.loc["z"].isna().all()
    assert list(scored.decision[1:]) == list(model.predict(FRAME[:20]).decision)


@pytest.mark.filterwarnings("ignore:colour")
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"colour": " RED ", "insured": 1, "a": None},
        {"colour": "mauve", "insured": "no", "born": "1970-03-04"},
        {"colour": "n/a", "visits": -999.0, "born": datetime.date(1970, 3, 4)},
        {"a": "0.5", "born": pd.Timestamp("1970-03-01 00:30", tz="Europe/Paris")},
        {"a": np.float32(0.25), "b": np.nan, "born": None, "insured": np.True_},
    ],
)
def test_a_record_gets_the_score_of_its_row_in_a_frame(model, changes):
    for record in FRAME[:15].to_dict("records"):
        pd.testing.assert_frame_equal(
            model.predict(record | changes), model.predict(pd.DataFrame([record | changes]))
        )


def test_notices_are_warnings(model):
    with pytest.warns(UserWarning, match="colour has a category that the model never saw in 1 row") as caught:
        model.predict(FRAME.iloc[0].to_dict() | {"colour": "mauve"})
    assert caught[0].filename == __file__


@pytest.mark.usefixtures("only_results")
def test_a_run_folder_goes_on_with_its_own_data_and_gains_a_question_with_no_fit(run, tmp_path, no_dask):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    command("run", copy, "--technique", "mcc")
    wider = threshgrid.run(copy, technique="kappa")
    assert list(wider.results.technique.unique()) == ["kappa", "mcc", "f_measure", "default"]
    assert set(no_dask) == {frozenset()}
    assert set(threshgrid.run(copy, iterations=2).results.iteration) == {0, 1}


@pytest.mark.parametrize("name", ["format-1", "format-1-customers", "format-2"])
@pytest.mark.usefixtures("only_results")
def test_a_stored_folder_goes_on_without_its_file(tmp_path, no_dask, name):
    copy = shutil.copytree(ROOT / "tests/stored" / name / "run", tmp_path / "run")
    assert threshgrid.run(copy, technique="kappa").complete
    assert set(no_dask) == {frozenset()}


@pytest.mark.usefixtures("only_results")
def test_a_frame_and_keywords_make_a_study(tmp_path, monkeypatch, no_dask):
    monkeypatch.chdir(tmp_path)
    settings = {key: value for key, value in STUDY.items() if key != "data"}
    run = threshgrid.run(FRAME, label="y", missing=-999, drop=None, slurm=None, **settings)
    assert run.path == tmp_path / "runs/y"
    np.testing.assert_array_equal(run.results.threshold, run_here(STUDY, tmp_path / "plain", FRAME).threshold)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run, model: threshgrid.run(FRAME), 'Pass `label="COLUMN"`'),
        (lambda run, model: threshgrid.run(FRAME, lable="y"), "Did you mean 'label'"),
        (lambda run, model: threshgrid.run(FRAME.to_numpy(), label="y"), "is a ndarray"),
        (
            lambda run, model: threshgrid.run(FRAME, run.path, label="y", seed=1),
            "a folder of its own with `out`",
        ),
        (lambda run, model: threshgrid.run(FRAME, label=FRAME.y), "the name of a column"),
        (lambda run, model: threshgrid.run(FRAME, label="y", client="tcp"), "an open Dask client"),
        (lambda run, model: threshgrid.open_run("nowhere"), "not a run folder"),
        (lambda run, model: threshgrid.load_model(run.path), "not a saved model"),
        (lambda run, model: run.fit(clasifier="xgboost"), "Did you mean 'classifier'"),
        (lambda run, model: run.fit(technique="mcc"), "again with `technique`"),
        (lambda run, model: run.scores(technique="f_mesure"), "f_measure"),
        (lambda run, model: model.predict({"a": 1}), r'`allow=\["b", "c"'),
        (lambda run, model: model.predict(FRAME.assign(a="x")), "`skip_bad_rows=True`"),
        (lambda run, model: threshgrid.optimize([0, 2], [0.1, 0.2]), "Labels must be"),
    ],
)
def test_bad_input_raises_input_error_in_pythons_terms(run, model, tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(threshgrid.InputError, match=message):
        call(run, model)


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("Use --folds 3.", "Use `folds=3`."),
        ("pass --allow 'a b,c'.", 'pass `allow=["a b", "c"]`.'),
        ("pass --allow emp.rate.", 'pass `allow=["emp.rate"]`.'),
        ('with `drop = ["x"]` (--drop) and a new --out.', 'with `drop = ["x"]` and a new `out`.'),
        ("The cell '--force' is wrong; skip --mem or --time=5.", None),
        ("Then `threshgrid predict model FILE --history LOG` flags rows.", None),
    ],
)
def test_options_become_keywords_and_the_users_text_stays(said, meant):
    assert in_callers_terms(said) == (meant or said)


@pytest.mark.parametrize(
    "classes", [["00", "01"], ["FALSE", "TRUE"], [1.0, 1.5], [False, True], pd.Categorical([3, 7])]
)
def test_decisions_are_the_labels_own_values(tmp_path, classes):
    frame = rare_events().assign(y=lambda rows: pd.Series(classes).take(rows.y).array)
    run_here(small_study(ratios="original"), tmp_path, frame)
    run = threshgrid.open_run(tmp_path)
    assert list(run.scores().label) == list(frame.y)
    assert set(run.fit().predict(frame).decision) == set(classes)


@pytest.mark.parametrize(
    "kind", [pd.CategoricalDtype(["unused", "ok", "bad"], ordered=True), pd.CategoricalDtype([9, 7, 3])]
)
def test_decisions_keep_the_category_type(tmp_path, kind):
    frame = rare_events().assign(y=lambda rows: pd.Categorical.from_codes(rows.y + 1, dtype=kind))
    run_here(small_study(ratios="original"), tmp_path / "run", frame)
    run = threshgrid.open_run(tmp_path / "run")
    run.fit().save(tmp_path / "model")
    model = threshgrid.load_model(tmp_path / "model")
    for rows in (run.scores(), model.predict(frame), model.predict(frame.iloc[0].to_dict())):
        assert rows.decision.dtype == kind
        assert set(rows.decision) <= set(frame.y)
    assert list(run.scores().label) == list(frame.y)


def test_an_estimator_is_the_one_beside_its_study_as_it_is_now(tmp_path):
    def fitted_class(home, out, name):
        home.mkdir(exist_ok=True)
        (home / "own_models.py").write_text(
            f"import sklearn.{name.split('.')[0]}\ndef make(): return sklearn.{name}()"
        )
        run_here(small_study(home=home, classifiers=["own_models.make"]), tmp_path / out, rare_events())
        return type(threshgrid.open_run(tmp_path / out).fit(anyway=True).estimator).__name__

    assert fitted_class(tmp_path / "one", "a", "naive_bayes.GaussianNB") == "GaussianNB"
    assert fitted_class(tmp_path / "two", "b", "dummy.DummyClassifier") == "DummyClassifier"
    assert fitted_class(tmp_path / "two", "c", "linear_model.LogisticRegression") == "LogisticRegression"
    with pytest.raises(threshgrid.InputError, match="was edited after the run"):
        threshgrid.open_run(tmp_path / "b").fit(anyway=True)


def test_every_public_name_can_be_imported():
    assert [getattr(threshgrid, name).__name__ for name in threshgrid.__all__] == threshgrid.__all__
