"""Text, dates, formulas and wide categories, from the file to a new row's score and reasons."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from studies import ROOT, SHARED, command, plan_of, rare_events, run_here, small_study

import threshgrid
from threshgrid.tasks.data.text import unpacked
from threshgrid.tasks.fitting.recipe import Splits
from threshgrid.tasks.fitting.splits import Splitter
from threshgrid.tasks.fitting.texts import with_texts_scored
from threshgrid.tasks.planning import grid
from threshgrid.tasks.study.classifiers import parse_ratio

WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghiklmnop"), (300, 6))]
QUICK = {"effort": "quick", "folds": 3, "data": {"label": "y"}}


def remarks(rows=1500, seed=0, telling=(0.6, 0.05)):
    """The word "whiplash" is in those shares of the positives' and the negatives' remarks."""
    random, frame = np.random.default_rng(seed), rare_events(rows, rows // 8, seed)[["c", "d", "y"]]
    words = random.choice(WORDS, (rows, 5)).astype(object)
    words[random.random(rows) < np.where(frame.y, *telling), 2] = "whiplash"
    return frame.assign(note=list(map(" ".join, words)))


def saved(tmp_path, frame, study=QUICK):
    run_here(study, tmp_path / "run", frame)
    threshgrid.open_run(tmp_path / "run").fit().save(tmp_path / "model")
    return threshgrid.load_model(tmp_path / "model")


@pytest.mark.parametrize("classifiers", [{}, {"classifiers": ["logistic_regression"], "ratios": ["1:2"]}])
def test_a_text_is_learned_named_as_a_reason_and_not_stored(tmp_path, classifiers):
    train, new = remarks(), remarks(seed=1)
    train.loc[::50, "note"] = new.loc[::50, "note"] = None
    model = saved(tmp_path, train, QUICK | classifiers)
    out = model.predict(new, reasons=1)
    assert roc_auc_score(new.y, out.score) > roc_auc_score(new.y, new.c) + 0.1
    has_word = new.note.str.contains("whiplash", na=False)
    assert (out.reason_1[has_word & (out.decision == 1)] == "the wording of note").mean() > 0.9
    alone = [model.predict(record)["score"].item() for record in new[:60].to_dict("records")]
    np.testing.assert_allclose(alone, out.score[:60], rtol=1e-9)
    shared = [*(tmp_path / "model").iterdir(), tmp_path / "run/run.json"]
    assert not any(b"whiplash" in path.read_bytes() for path in shared)
    assert not model.check(new).broken


@pytest.mark.parametrize("sampler", ["undersample", "oversample", "smote"])
def test_random_words_change_no_result(tmp_path, sampler):
    frame = remarks(telling=(0, 0))
    study = small_study(classifiers=["linear"], samplers=[sampler], ratios=["1:1"])
    with_words = run_here(study, tmp_path / "with", frame)
    without = run_here(study, tmp_path / "without", frame.drop(columns="note"))
    np.testing.assert_allclose(with_words.auc, without.auc, atol=0.01)


def test_new_rows_may_lack_a_text_that_told_nothing(tmp_path):
    frame = rare_events(1500, 200).assign(note=remarks(telling=(0, 0)).note)
    model = saved(tmp_path, frame)
    assert model.predict(frame.drop(columns="note")).score.equals(model.predict(frame).score)


def test_no_rows_text_is_scored_with_its_own_label_or_a_test_rows(tmp_path):
    dataset = plan_of(small_study(), tmp_path, remarks()).datasets["data"]
    rows = np.arange(1200)
    parts = Splitter(dataset, Splits(kind="stratified", folds=5, holdout=0), 0).crossed(rows)
    before = with_texts_scored(dataset, rows, parts)
    for changed in (parts[0].test, np.arange(1200, 1500)):
        frame = remarks()
        frame.loc[changed, "y"] = frame.y[changed[::-1]].to_numpy()
        after = with_texts_scored(plan_of(small_study(), tmp_path, frame).datasets["data"], rows, parts)
        assert before.features[changed, 2].std() > 0
        np.testing.assert_array_equal(after.features[changed, 2], before.features[changed, 2])


def test_a_word_of_one_or_two_rows_leaves_no_trace(tmp_path):
    def weights(name):
        frame = remarks()
        frame.loc[frame.index[frame.y == 1][:2], "note"] += f" {name}"
        dataset, rows = plan_of(small_study(), tmp_path, frame).datasets["data"], np.arange(len(frame))
        parts = Splitter(dataset, Splits(kind="stratified", folds=5, holdout=0), 0).crossed(rows)
        return unpacked(with_texts_scored(dataset, rows, parts).schema.columns[2].weights)

    assert np.mean((weights("ωψχφ") != 0) != (weights("шщэю") != 0)) < 1e-5  # a bucket may be shared


@pytest.mark.parametrize(("columns", "leaks"), [(["c", "note"], {"data": ["note"]}), (["note"], {})])
def test_a_remark_written_after_the_outcome_is_a_leak_unless_it_is_all_there_is(tmp_path, columns, leaks):
    run_here(small_study(), tmp_path, remarks(telling=(0.7, 0))[[*columns, "y"]])
    assert threshgrid.open_run(tmp_path).leaks == leaks


@pytest.mark.skipif(not (SHARED / "data/sms.parquet").exists(), reason="needs the SMS Spam Collection")
def test_spam_is_found_with_no_setting_but_the_label(tmp_path):
    messages = pd.read_parquet(SHARED / "data/sms.parquet")
    new = messages[::3]
    scores = saved(tmp_path, messages.drop(new.index)).predict(new).score
    assert average_precision_score(new.y, scores) > 0.98


def test_the_days_between_two_dates_are_learned_and_named(tmp_path):
    def claims(seed):
        random = np.random.default_rng(seed)
        start = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 3000, 2500), "D")
        days = random.integers(0, 200, 2500)
        label = random.random(2500) < np.where(days < 20, 0.7, 0.02)
        return pd.DataFrame({"bought": start, "broke": start + pd.to_timedelta(days, "D"), "y": 1 * label})

    model, new = saved(tmp_path, claims(0)), claims(1)
    out, days = model.predict(new, reasons=1), (new.broke - new.bought).dt.days
    assert roc_auc_score(new.y, out.score) > roc_auc_score(new.y, days < 20) - 0.03
    flagged = out.decision == 1
    assert list(out.reason_1[flagged]) == [f"broke - bought = {count} days" for count in days[flagged]]
    assert model.predict(new[:1].to_dict("records")[0])["score"].item() == pytest.approx(out.score[0])


def test_a_reason_gives_the_ratio_in_the_users_names(tmp_path):
    def sales(seed):
        random = np.random.default_rng(seed)
        quantity, price = random.lognormal(4, 1.5, 3000).round() + 1, random.lognormal(3, 0.3, 3000)
        label = random.random(3000) < np.where(price > 30, 0.8, 0.01)
        return pd.DataFrame({"Quant": quantity, "Val": (price * quantity).round(2), "y": 1 * label})

    new = sales(1)
    out = saved(tmp_path, sales(0)).predict(new, reasons=1)[lambda rows: rows.decision == 1]
    assert average_precision_score(new.y[out.index], out.score) > 0.7
    prices = (new.Val / new.Quant)[out.index]
    assert (out.reason_1 == [f"Val / Quant = {price:.4g}" for price in prices]).mean() > 0.9


def merchants(seed, rows=12_000):
    random = np.random.default_rng(seed)
    merchant = random.integers(0, 600, rows)
    label = random.random(rows) < np.where(merchant % 30 == 0, 0.5, 0.01)
    shops = [f"m{code}" for code in merchant]
    return pd.DataFrame({"a": random.normal(size=rows), "merchant": shops, "y": 1 * label})


@pytest.mark.parametrize("classifier", ["logistic_regression", "xgboost", "lightgbm"])
def test_every_level_counts_for_a_named_classifier(tmp_path, classifier):
    model = saved(tmp_path, merchants(0), small_study(classifiers=[classifier], ratios=["original"]))
    new = merchants(1)
    truth = new.merchant.str[1:].astype(int) % 30 == 0
    assert roc_auc_score(new.y, model.predict(new).score) > roc_auc_score(new.y, truth) - 0.04


def test_only_an_arm_that_needs_too_many_one_hot_cells_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 1_000_000)
    study = small_study(classifiers=["linear", "sklearn.naive_bayes.GaussianNB"])
    skipped = [arm for arm in plan_of(study, tmp_path, merchants(0)).manifest.arms if arm.skipped]
    assert [(arm.ratio, "one-hot" in arm.skipped) for arm in skipped] == [("original", True)]


def test_a_ratio_may_be_written_in_percent(tmp_path):
    assert [parse_ratio(one) for one in ("35:65", "7:13", "10:90", "50:50")] == ["35:65"] * 2 + ["1:9", "1:1"]
    with pytest.raises(threshgrid.InputError, match="smaller first"):
        parse_ratio("65:35")
    results = run_here(small_study(ratios=["35:65", "1:1", "1:3"]), tmp_path, rare_events())
    assert results.prior[results.ratio == "35:65"].to_numpy() == pytest.approx(0.35, abs=0.003)
    command("report", tmp_path)
    assert "35:65" in (tmp_path / "report.html").read_text()


def test_the_scop_example_gives_each_family_its_own_rows(tmp_path):
    (tmp_path / "fasta").write_text(">d1 1.1 One {a>b}\nacd\nef\n>d2 1.2\ngh\n>d3 2.1\nik\n")
    (tmp_path / "members").write_text("ID 1.1.1.1 2.1.1.1\nd3 2 3\nd1 1 0\nd2 4 2\n")
    script = [sys.executable, ROOT / "examples/scop.py", "fasta", "members", "--out", "."]
    subprocess.run(script, cwd=tmp_path, check=True)
    assert [(tmp_path / f"family-{top}-1-1-1.csv").read_text().split()[1:] for top in (1, 2)] == [
        ["d3,train,0,ik", "d1,train,1,acdef", "d2,test,0,gh"],
        ["d3,test,1,ik", "d2,train,0,gh"],
    ]


def test_words_that_mark_a_few_positives_are_a_leak(tmp_path):
    run_here(small_study(), tmp_path, remarks(4000, telling=(0.15, 0)))
    assert threshgrid.open_run(tmp_path).leaks == {"data": ["note"]}


@pytest.mark.parametrize("columns", [["note"], ["note", "d"]])
def test_texts_that_differ_only_in_their_digits_stay_on_one_side(tmp_path, columns):
    frame = remarks(500, telling=(0, 0)).loc[np.repeat(range(500), 4)].reset_index(drop=True)
    frame = frame.assign(note=frame.note + " ref " + (10_000 + frame.index * 7919 % 9973).astype(str))
    frame["d"] = np.random.default_rng(0).normal(size=len(frame))
    assert run_here(small_study(), tmp_path, frame[[*columns, "y"]]).auc.mean() < 0.62


def test_blank_rows_are_scored_if_training_had_them(tmp_path):
    frame = remarks()[["note", "y"]].assign(number=range(1500))
    frame.loc[(frame.y == 1) & (frame.number % 2 == 0), "note"] = None
    assert (saved(tmp_path, frame).predict(frame).decision[frame.note.isna()] == 1).all()


def test_an_empty_date_is_named_even_if_only_the_days_since_it_count(tmp_path):
    frame, days = rare_events(1500, 200), pd.to_timedelta(np.arange(1500) // 5, "D")
    frame["claimed"] = pd.Timestamp("2024-01-01") + days
    frame["bought"] = frame.claimed - pd.to_timedelta(np.random.default_rng(0).integers(1, 4000, 1500), "D")
    model = saved(tmp_path, frame, QUICK | {"data": {"label": "y", "time": "claimed"}})
    with pytest.raises(threshgrid.InputError, match="'claimed' is empty"):
        model.predict(frame.assign(claimed=None))
    assert model.predict(frame.drop(columns="bought"), allow="bought").score.notna().all()


def test_a_marker_in_training_hides_no_change_of_unit(tmp_path):
    frame = rare_events(1500, 200).assign(a=lambda rows: np.exp(rows.a))
    frame.loc[7, "a"] = 999_999_999
    model = saved(tmp_path, frame)
    assert model.predict(frame).caution.isna().all()
    with pytest.raises(threshgrid.InputError, match="'a' is on another scale"):
        model.predict(frame.assign(a=100 * frame.a))


def test_check_is_not_passed_by_flagging_every_row_or_by_skipping_most(tmp_path):
    model, new = saved(tmp_path, rare_events(1500, 200)), rare_events(600, 80, 1)
    shifted = new.assign(a=new.a.clip(1) + 2.5, b=new.b.clip(1) + 1.5, c=new.c.clip(0))
    with pytest.warns(UserWarning):
        assert model.check(shifted).broken
        unread = new.assign(a=new.a.astype(str).mask(new.index > 60, "x"))
        assert model.check(unread, skip_bad_rows=True).broken
