"""Probabilities, amounts, the queue and its reasons, from a study to `predict`."""

import json
import shutil
import subprocess
import sys
import threading
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from risks import known_risk, risk_by_score
from sklearn import metrics
from studies import ROOT, command, run_here, small_study

import threshgrid
from threshgrid.cli.model import predict
from threshgrid.deploy.predict import Predictor, in_threads
from threshgrid.deploy.reasons import Reasons
from threshgrid.tasks.data.formats import files
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting.model import FittedModel

RULE = "expected_cost(fp=20, fn=amount)"
BUDGET = "recall if flagged <= 0.05"
(TRAIN, _), (NEW, RISK) = known_risk(6000, 0), known_risk(5000, 1)
SMALL = {"params": {"n_estimators": 40, "max_depth": 3}}
LEARNERS = {
    "logistic_regression": {},
    "xgboost": SMALL,
    "catboost": {"params": SMALL["params"] | {"learning_rate": 0.2}},
    "extra_trees": {"params": {"n_estimators": 20, "min_samples_leaf": 5}},
    "bayes": {"estimator": "sklearn.naive_bayes.GaussianNB"},
}


def run_of(folder, frame=TRAIN, **changes):
    run_here(small_study(**{"ratios": ["1:1"], "tune_on": ["out_of_fold"]} | changes), folder, frame)
    return threshgrid.open_run(folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    techniques = [RULE, f"{RULE} if flagged <= 0.02", BUDGET, "cost(fp=20, fn=amount)"]
    return run_of(
        tmp_path_factory.mktemp("run"), techniques=techniques, data={"label": "y", "report_by": "kind"}
    )


@pytest.fixture(scope="module")
def fitted(run):
    """The run's model for a technique, which is fitted once."""
    return cache(lambda technique: run.fit(technique=technique))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    run = run_of(
        tmp_path_factory.mktemp("all"), classifiers=LEARNERS, tune_on=["training_fold"], ratios=["1:3"]
    )
    return {name: run.fit(classifier=name) for name in LEARNERS}


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fitted(RULE).save(path := tmp_path_factory.mktemp("saved") / "model")
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"samplers": ["smote"], "tune_on": ["fitted"]},
        {"samplers": ["class_weight"], "tune_on": ["holdout"]},
        {"tune_on": ["training_fold"], "keep_scores": False},
        {"classifiers": ["sklearn.svm.LinearSVC"]},
    ],
    ids=str,
)
def test_a_probability_is_within_a_hundredth_of_the_risk_whatever_the_sampler(tmp_path, changes):
    scored = run_of(tmp_path, folds=5, **changes).fit().predict(NEW)
    assert np.abs(scored.probability - risk_by_score(scored.score, RISK)).mean() < 0.01
    # SMOTE's model orders the rows worse, which no calibration can mend.
    assert np.abs(scored.probability - RISK).mean() < 0.01 or changes["samplers"] == ["smote"]
    assert scored.sort_values("score").probability.is_monotonic_increasing


@pytest.mark.parametrize("tune_on", ["out_of_fold", "holdout", "training_fold", "fitted"])
def test_the_ranking_has_the_losses_of_calibrated_scores(tmp_path, tune_on):
    run = run_of(tmp_path, tune_on=[tune_on])
    ranking, risk = run.tables["ranking"], risk_by_score(run.scores().score, known_risk(6000, 0)[1])
    assert ranking.brier.item() == pytest.approx(metrics.brier_score_loss(TRAIN.y, risk), rel=0.04)
    assert ranking.log_loss.item() == pytest.approx(metrics.log_loss(TRAIN.y, risk), rel=0.04)


def test_a_sample_gets_the_populations_probabilities_and_alert_rate(tmp_path):
    rows, _ = known_risk(30_000, 0)
    sample = rows[(rows.y == 1) | (rows.index % 10 == 0)]
    model = run_of(tmp_path, sample, data={"label": "y", "prevalence": rows.y.mean()}).fit()
    scored = model.predict(NEW)
    assert np.abs(scored.probability - RISK).mean() < 0.01
    assert scored.decision.mean() == pytest.approx(model.card.alert_rate, rel=0.2)
    assert model.check(NEW).shifts == []


def test_a_model_that_memorizes_its_rows_is_calibrated_on_others(tmp_path):
    forest = {"random_forest": {"params": {"n_estimators": 20}}}
    model = run_of(tmp_path, classifiers=forest, ratios=["original"], tune_on=["training_fold"]).fit()
    likely = (probability := model.predict(NEW).probability) > 0.2
    assert probability[likely].mean() == pytest.approx(RISK[likely].mean(), abs=0.06)


def test_no_test_label_reaches_a_calibration(tmp_path):
    frame = TRAIN[:1500].assign(part=np.tile(["train", "train", "test"], 500))
    flipped = frame.assign(y=frame.y.mask(frame.part == "test", 1 - frame.y))
    study = {
        "techniques": [RULE],
        "tune_on": ["fitted"],
        "data": {"label": "y", "positive": 1, "test_column": "part"},
    }
    first, second = (
        run_of(tmp_path / str(i), rows, **study).scores() for i, rows in enumerate((frame, flipped))
    )
    assert first.gain.equals(second.gain)


def test_a_saved_model_comes_within_five_percent_of_the_least_cost(fitted):
    scored = fitted(RULE).predict(NEW)
    alarm, miss = (1 - RISK) * 20, RISK * NEW.amount
    assert np.where(scored.decision, alarm, miss).sum() < 1.05 * np.minimum(alarm, miss).sum()
    assert scored.decision.eq(scored.probability * NEW.amount > (1 - scored.probability) * 20).all()
    record = fitted(RULE).predict(NEW.iloc[7].to_dict())
    pd.testing.assert_frame_equal(record, scored[7:8].reset_index(drop=True))


def test_a_budget_takes_the_rows_with_most_to_gain(fitted):
    scored = fitted(f"{RULE} if flagged <= 0.02").predict(NEW)
    assert scored.decision.mean() == pytest.approx(0.02, abs=0.006)
    assert scored.gain[scored.decision == 1].min() > scored.gain[scored.decision == 0].max() > 0


@pytest.mark.parametrize("technique", [RULE, "cost(fp=20, fn=amount)"])
def test_the_money_is_that_of_the_held_out_decisions(run, fitted, technique):
    rows = run.scores(technique=technique).assign(amount=TRAIN.amount)
    missed, alarms = (rows.label == 1) & (rows.decision == 0), (rows.label == 0) & (rows.decision == 1)
    cost = (rows.amount[missed].sum() + 20 * alarms.sum()) / 0.6
    nothing, everything = TRAIN.amount[TRAIN.y == 1].sum() / 0.6, 20 * (TRAIN.y == 0).sum() / 0.6
    model = fitted(technique)
    (recommended,) = (one for one in run.verdict.recommendations if one.technique == technique)
    for money in (model.card.expected.money, recommended.money):
        assert list(vars(money).values()) == pytest.approx([cost, nothing - cost, everything - cost])
    assert f"its errors cost {cost:,.0f}. It saves {nothing - cost:,.0f} (95% interval" in repr(model)
    assert f"its errors cost {cost:,.0f}" in " ".join(str(run.verdict.details).split())
    subgroups = run.tables["subgroups"].query("technique == @technique")
    assert (subgroups.fn.sum(), subgroups.fp.sum()) == pytest.approx((missed.sum(), alarms.sum()))


@pytest.mark.parametrize("sign", [1, -1])
def test_tune_gives_the_money_and_the_probabilities(tmp_path, sign):
    NEW.assign(score=sign * np.log(RISK)).to_csv(tmp_path / "scores.csv", index=False)
    options = ["--label", "y", "--score", "score", "--technique", RULE, "--resamples", 20]
    options += ["--lower-is-positive"] * (sign < 0)
    assert "against flagging nothing" in command("tune", tmp_path / "scores.csv", *options).stdout
    (found,) = json.loads(command("tune", tmp_path / "scores.csv", *options, "--json").stdout)
    assert found["money"]["cost"] == pytest.approx(
        10_000 * np.minimum((1 - RISK) * 20, RISK * NEW.amount).mean(), rel=0.2
    )
    scores, probabilities = np.transpose(found["probabilities"])
    assert np.median(np.abs(probabilities - np.exp(sign * scores))) < 0.02


def test_a_row_without_its_amount_is_refused_or_set_aside(fitted):
    model, rows = fitted(RULE), NEW[:200].assign(amount=NEW.amount.mask(NEW.index == 3))
    with pytest.raises(InputError, match="row 3, column 'amount': an empty cell is not a valid cost"):
        model.predict(rows)
    with pytest.warns(UserWarning, match="no decision for 1 row"):
        assert list(model.predict(rows, skip_bad_rows=True).decision.isna()) == list(rows.amount.isna())


def test_a_cost_that_is_no_feature_is_read_too(tmp_path):
    model = run_of(tmp_path, techniques=[RULE], data={"label": "y", "drop": "amount"}).fit()
    assert list(model.predict(NEW.iloc[[0, 0]].assign(amount=["$0.50", "$900,000.00"])).decision) == [0, 1]
    with pytest.raises(InputError, match="no column 'amount'"):
        model.predict(NEW.drop(columns="amount"))


@pytest.mark.parametrize(("technique", "urgency"), [(RULE, "gain"), (BUDGET, "score")])
def test_the_top_rows_come_in_order_with_their_index(fitted, technique, urgency):
    model, rows = fitted(technique), NEW.set_axis(NEW.index + 100)
    expected = model.predict(rows, reasons=2).nlargest(25, urgency)
    pd.testing.assert_frame_equal(model.predict(rows, top=25, reasons=2), expected)
    assert len(model.predict(rows[:4], top=25)) == 4
    with pytest.raises(InputError, match="`top` must be a whole number"):
        model.predict(rows, top=0)


def test_far_more_alerts_than_expected_name_the_shifted_column(fitted, tmp_path):
    fitted(BUDGET).save(tmp_path / "model")

    def said(rows):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return command(
            "predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv"
        ).output

    assert "was expected to flag about 2" in (usual := said(NEW))
    assert "shifted" not in usual
    assert "far more than expected. These columns have shifted: a is above" in (
        moved := said(NEW.assign(a=NEW.a + 1.5))
    )
    assert "noise" not in moved


@pytest.mark.parametrize("name", LEARNERS)
def test_the_reasons_are_the_columns_that_made_the_risk(models, name):
    plain = {"a": 0.0, "b": 0.0, "noise": 0.0, "kind": "glass", "amount": 90.0}
    rows = [
        plain | {"a": 2.5, "noise": 2.0},
        plain | {"b": -2.5, "a": -0.5},
        plain | {"kind": "theft", "a": -0.5},
    ]
    scored = models[name].predict(rows, reasons=7)
    assert list(scored.reason_1) == ["a = 2.5", "b = -2.5", "kind = theft"]
    assert "a = -0.5" not in scored.to_numpy()
    assert scored.reason_7.isna().all()


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "bayes"])
def test_exact_contributions_add_up_to_the_score(models, name):
    model, rows = models[name], NEW[:200]
    codes = rows.kind.map(model.card.columns.features[3].levels.index)
    features = rows.assign(kind=codes).drop(columns="y").to_numpy()
    total = Reasons(Predictor(model.card, model.estimator), 1).contributions(features).sum(axis=1)
    score = model.predict(rows).score
    rest = (score if name == "extra_trees" else np.log(score / (1 - score))) - total
    assert np.ptp(rest) < 1e-3 < np.ptp(total)


def test_lightgbm_and_a_model_of_the_raw_frame_have_reasons_too(tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    booster = {"estimator": "lightgbm.LGBMClassifier", "params": {"n_estimators": 20, "verbose": -1}}
    run = run_of(tmp_path, classifiers={"encoded": booster, "raw": booster | {"raw_frame": True}})
    for name in ("encoded", "raw"):
        model = run.fit(classifier=name)
        assert isinstance(model.estimator, lightgbm.LGBMClassifier)
        assert model.predict(NEW.nlargest(20, "a"), reasons=1).reason_1.str.startswith("a = ").all()


@pytest.mark.parametrize("options", [(), ("--top", 3, "--reasons", 1)], ids=str)
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_batch_with_no_rows_gives_an_empty_queue(saved, tmp_path, out, options):
    NEW[:0].to_csv(tmp_path / "new.csv", index=False)
    command("predict", saved, tmp_path / "new.csv", "--out", tmp_path / out, *options)
    written = (pd.read_csv if out == "out.csv" else pd.read_parquet)(tmp_path / out)
    assert (len(written), list(written)[:5]) == (0, ["row", "score", "probability", "gain", "decision"])


def test_a_gap_and_a_date_are_named_by_their_column(tmp_path):
    days = np.random.default_rng(0).integers(0, 9000, len(TRAIN)) + 6000 * TRAIN.y
    frame = TRAIN.assign(b=TRAIN.b.mask((TRAIN.y == 1) & (TRAIN.noise > 0) | (TRAIN.noise > 2)))
    frame["born"] = (pd.Timestamp("1950-01-01") + pd.to_timedelta(days, "D")).dt.strftime("%Y-%m-%d")
    model = run_of(tmp_path, frame, data={"label": "y", "auto_split": False, "known": ["b", "born"]}).fit()
    row = {"a": -1, "b": None, "noise": 0, "kind": "fire", "amount": 90, "born": "1990-05-01"}
    assert set(model.predict(row, reasons=2).iloc[0, -3:-1]) == {"b is missing", "born = 1990-05-01"}
    ((column, change),) = model.check(frame.assign(born="1995-06-01"), no_labels=True).shifts
    assert (column, change[:11]) == ("born", "is after 19")


WRITERS = {
    "rows.csv": lambda rows, path: path.write_text(
        "Title\n\n" + rows.to_csv(index=False).replace("\nC1234,", "\n\nC1234,") + "\nTotal,,,,,5,\n"
    ),
    "rows.csv.gz": lambda rows, path: rows.to_csv(path, sep=";", decimal=",", index=False),
    "rows.parquet": lambda rows, path: rows.to_parquet(path),
    "rows.feather": lambda rows, path: rows.to_feather(path, chunksize=700),
    "rows.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "parts": lambda rows, path: rows.assign(part=rows.index // 1700).to_parquet(
        path, partition_cols=["part"]
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_pieces_gives_what_it_gives_whole(saved, tmp_path, monkeypatch, name):
    rows = NEW.astype({"b": object if "csv" in name[-3:] else float})
    rows.loc[4000, "b"] = "-" if name == "rows.csv" else None
    rows.insert(0, "case", [f"C{number}" for number in rows.index])
    WRITERS[name](rows, tmp_path / name)
    monkeypatch.setattr("threshgrid.tasks.data.formats.jsonlines.BATCH_ROWS", 500)

    def predicted(*options):
        said = command(
            "predict", saved, tmp_path / name, "--out", tmp_path / "out.parquet", "--ids", "case", *options
        )
        return pd.read_parquet(tmp_path / "out.parquet"), said.output

    options = [(), ("--top", 40, "--reasons", 1)]
    whole = [predicted(*one) for one in options]
    monkeypatch.setattr(files, "PIECE_CELLS", 1000)
    assert len(list(files.read_pieces(tmp_path / name, threshgrid.load_model(saved).card.file, ["a"]))) >= 3
    for one, (expected, said) in zip(options, whole, strict=True):
        found, said_in_pieces = predicted(*one)
        pd.testing.assert_frame_equal(found, expected)
        assert said_in_pieces == said
    assert list(whole[0][0].case) == list(rows.case)


@pytest.mark.parametrize("out", ["out.csv", "-"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("\nC4500,", "\n\nC4500,oops"), "row 4503, column 'a'"),
        (lambda text: text.replace("\nC2500,", "\nC2500,1,"), "row 2502 has 8 cells"),
        (
            lambda text: text.replace("\nC2500,", "\nC2500,x").replace("\nC3100,", "\nC3100,x"),
            "row 2502, column 'a'",
        ),
        (lambda text: text + "C,,1,1,fire,5,0\n" * 900, "'a' is empty in 900 of 5,900 rows"),
    ],
)
def test_a_late_fault_leaves_no_output(saved, tmp_path, monkeypatch, capfd, out, spoil, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "PIECE_CELLS", 1000)
    (tmp_path / "new.csv").write_text(
        spoil(NEW.set_axis("C" + NEW.index.astype(str)).to_csv(index_label="case"))
    )
    with pytest.raises(InputError, match=message):
        predict(saved, tmp_path / "new.csv", Path(out))
    assert (capfd.readouterr().out, [path.name for path in tmp_path.iterdir()]) == ("", ["new.csv"])


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr("threshgrid.cluster.limits.granted_cores", lambda: 2)


def test_threads_work_at_once_keep_the_order_and_draw_few_items_ahead(two_cores):
    drawn, overtaken = [], threading.Event()

    def work(item):
        if item == 2:
            overtaken.set()
        assert item != 1 or overtaken.wait(60)
        return item

    found = [
        (item, len(drawn) - item) for item in in_threads(work, (drawn.append(n) or n for n in range(50)))
    ]
    assert [item for item, _ in found] == list(range(50))
    assert max(ahead for _, ahead in found) == 3


@pytest.mark.parametrize("count", [0, 1, 2, 3, 9])
@pytest.mark.parametrize("bad", [0, 1, 7, 8, 99])
def test_threads_raise_the_first_error_after_the_results_before_it(two_cores, count, bad):
    def items():
        yield from range(count)
        raise InputError("no more items")

    def work(item):
        if item >= bad:
            raise InputError(f"item {item}")
        return item

    found, before = [], set(threading.enumerate())
    with pytest.raises(InputError, match=f"item {bad}" if bad < count else "no more items"):
        found.extend(in_threads(work, items()))
    assert found == list(range(min(count, bad)))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("name", LEARNERS)
def test_threads_give_the_same_scores_and_reasons_and_leave_a_pickle_alone(
    models, two_cores, tmp_path, monkeypatch, name
):
    model, score, callers = models[name], FittedModel.score, set()
    NEW.to_parquet(path := tmp_path / "new.parquet", index=False)
    monkeypatch.setattr(
        FittedModel, "score", lambda *given: callers.add(threading.get_ident()) or score(*given)
    )

    def predicted(model, rows, reasons):
        callers.clear()
        return model.predict(rows, reasons=reasons), callers == {threading.get_ident()}

    pickled = threshgrid.Model(model.card.model_copy(update={"model_format": "pickle"}), model.estimator)
    expected = predicted(pickled, NEW, 2)[0]
    assert predicted(model, path, 0)[1]  # a small file
    monkeypatch.setattr(files, "PIECE_CELLS", 1000)
    monkeypatch.setattr("threshgrid.deploy.predict.JOB_ROWS", 1024)
    for rows in (path, NEW):
        found, was_alone = predicted(model, rows, 2)
        pd.testing.assert_frame_equal(found, expected)
        assert not was_alone
        assert predicted(pickled, rows, 2)[1]


def test_memory_does_not_grow_with_the_rows(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("threshgrid.cluster.limits.granted_cores", lambda: 1)  # so the peak is repeatable
    monkeypatch.setattr(files, "PIECE_CELLS", 30_000)
    monkeypatch.setattr("threshgrid.tasks.data.shifts.SAMPLE_ROWS", 2000)

    def peak(copies):
        pd.concat([NEW] * copies).to_parquet(tmp_path / "new.parquet", index=False)
        tracemalloc.start()
        command("predict", saved, tmp_path / "new.parquet", "--out", tmp_path / "out.csv")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(80)[0] < 1.2 * peak(8)[0]  # the smaller file too has more pieces than are ever in flight


def test_the_default_members_score_exactly_alike_without_scikit_learn(tmp_path):
    run = run_of(tmp_path / "run", TRAIN[:1500], classifiers=["lightgbm", "network"])
    models = {name: run.fit(classifier=name) for name in ("lightgbm", "network")}
    NEW[:300].to_parquet(tmp_path / "new.parquet")
    script = "import sys; from threshgrid.cli.main import app\n"
    for name, model in models.items():
        model.save(tmp_path / name)
        arguments = ["predict", name, "new.parquet", "--out", f"{name}.parquet"]
        script += f"app({arguments}, standalone_mode=False)\n"
    script += "assert 'sklearn' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, model in models.items():
        assert pd.read_parquet(tmp_path / f"{name}.parquet").score.equals(model.predict(NEW[:300]).score)


def test_a_booster_of_two_classes_scores_as_its_library_does(tmp_path):
    params = {"n_estimators": 5, "objective": "multi:softprob", "num_class": 2}
    model = run_of(tmp_path / "run", TRAIN[:1500], classifiers={"xgboost": {"params": params}}).fit()
    model.save(tmp_path / "model")
    scores = threshgrid.load_model(tmp_path / "model").predict(NEW).score
    assert scores.equals(model.predict(NEW).score)
    assert metrics.roc_auc_score(NEW.y, scores) > 0.7


@pytest.mark.parametrize("form", ["file", "frame", "record"])
def test_a_reason_has_a_short_float_as_it_was_written(models, tmp_path, form):
    rows = NEW[:50].assign(a=2.1).astype({"a": "float32"})
    rows.to_parquet(tmp_path / "new.parquet")
    given = {"file": tmp_path / "new.parquet", "frame": rows, "record": rows.iloc[0]}[form]
    assert models["logistic_regression"].predict(given, reasons=1).reason_1[0] == "a = 2.1"


def test_a_saved_booster_keeps_its_own_mark_for_gaps(tmp_path):
    learner = {"xgboost": {"params": {"n_estimators": 5, "missing": 0}}}
    model = run_of(tmp_path / "run", TRAIN[:1500], classifiers=learner, tune_on=["holdout"]).fit()
    model.save(tmp_path / "model")
    assert threshgrid.load_model(tmp_path / "model", trust=True).predict(NEW).equals(model.predict(NEW))


def test_more_reasons_than_could_be_read_are_refused(models):
    with pytest.raises(InputError, match="at most 1,000"):
        models["bayes"].predict(NEW, reasons=10**11)


def test_a_model_of_the_first_release_ranks_rows_and_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "stored"))
    said = command("predict", "model", "data.csv", "--out", "top.csv", "--top", 5).output
    assert "gives no probabilities. Run `fit` again" in said
    assert "was expected to flag about" in said
    assert list(pd.read_csv("top.csv").row) == list(pd.read_csv("decisions.csv").nlargest(5, "score").row)
    with pytest.raises(InputError, match="Run `fit` again"):
        command("check", "model", "data.csv")
    command("report", "run")
    command("fit", "run", "--out", "again")
    assert threshgrid.load_model("again").predict("data.csv", reasons=1).probability.notna().all()


def test_a_model_that_cannot_test_its_scores_names_only_another_version(models, monkeypatch):
    card = models["xgboost"].card.model_copy(update={"probe": None})

    def notices(installed):
        monkeypatch.setattr("threshgrid.deploy.predict.installed_version", lambda _: installed)
        return list(Predictor(card, models["xgboost"].estimator).about_model(card.threshold))

    assert notices(card.versions["xgboost"]) == []
    assert "but you have 99" in notices("99")[0]
