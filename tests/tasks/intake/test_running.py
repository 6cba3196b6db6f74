"""Units, the judge and the saved model on a large table, against brute force on all of its rows."""

import numpy as np
import pandas as pd
import pytest
from claims import as_file, as_folder, claims
from logs import before_and_after, payments
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score
from studies import command, plan_of, run_here, small_study

import threshgrid
from threshgrid.tasks.data import limits
from threshgrid.tasks.data.parts import Side
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.fitting import large
from threshgrid.tasks.fitting.splits import Splitter
from threshgrid.tasks.judge import scorebook
from threshgrid.tasks.store.records import Scores
from threshgrid.tasks.units.scoring import condensed, pooled
from threshgrid.threshold import Curve, optimize

QUICK = {"tune_on": ["out_of_fold"], "ratios": ["1:5"], "classifiers": ["linear_model"]}


def finished(out, frame, **changes):
    results = run_here(small_study(**QUICK | changes), out, frame, write_outputs=True)
    return results, threshgrid.open_run(out)


def counted(rows):
    flagged, positive = rows["decision"].astype(int) == 1, rows["label"].astype(int) == 1
    return [(flagged & positive).sum(), (flagged & ~positive).sum(), (~flagged & ~positive).sum()]


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize(
    "technique", ["f_measure", "g_mean", "mcc", "recall if precision >= 0.2", "cost(fp=1, fn=30)"]
)
def test_condensed_folds_give_the_exact_threshold(technique, decimals):
    random = np.random.default_rng(0)
    labels = random.random((4, 30_000)) < 0.005
    values = (random.normal(size=labels.shape) + 2.5 * labels).round(decimals)
    folds = pooled(
        [condensed(Scores(np.arange(len(one)), one, own)) for one, own in zip(labels, values, strict=True)]
    )
    exact, found = (
        optimize(labels.ravel(), values.ravel(), technique),
        optimize(folds.labels, folds.values, technique, sample_weight=folds.counts),
    )

    assert len(folds.values) < labels.size / 10 and folds.size == labels.size
    assert (found.threshold, found.counts) == (exact.threshold, exact.counts)
    curve = Curve(folds.labels, folds.values, sample_weight=folds.counts)
    assert curve.auprc == pytest.approx(average_precision_score(labels.ravel(), values.ravel()))
    assert curve.auc == pytest.approx(roc_auc_score(labels.ravel(), values.ravel()))


def test_every_row_is_tested_once_and_counted_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(scorebook, "WEIGHED_ROWS", 3_000)
    frame, techniques = claims(), ["f_measure", "g_mean", "recall if flagged <= 0.03", "default"]
    results, run = finished(
        tmp_path, frame, classifiers=["linear_model", "quick_trees"], blend=True, techniques=techniques
    )
    for (name, technique), own in results.groupby(["classifier", "technique"], observed=True):
        rows = run.scores(classifier=name, technique=technique)
        assert rows["claim_id"].tolist() == frame["claim_id"].tolist()
        assert [counted(fold) for _, fold in rows.groupby("fold")] == own[
            ["tp", "fp", "tn"]
        ].to_numpy().tolist()

    rows = run.scores(classifier="linear_model", technique="f_measure")
    others = rows[rows["fold"] != 0]
    precision, recall, _ = precision_recall_curve(frame["y"][others.index], others["score"])
    flagged = others["score"] >= rows.loc[rows["fold"] == 0, "threshold"].iloc[0]
    reached = 2 * frame["y"][others.index][flagged].sum() / (flagged.sum() + frame["y"][others.index].sum())
    assert reached == pytest.approx(np.max(2 * precision * recall / (precision + recall + 1e-300)))
    assert run.scores(classifier="blend")["score"].mean() == pytest.approx(frame["y"].mean(), rel=0.1)

    new = claims(seed=1)
    predicted = run.fit(technique="recall if flagged <= 0.03").predict(new)
    assert predicted["probability"].mean() == pytest.approx(new["y"].mean(), rel=0.2)
    assert 0.02 < (predicted["decision"].astype(int) == 1).mean() < 0.033


def test_the_format_does_not_change_the_results(tmp_path):
    frame = claims().round(6)
    paths = [None, as_folder(frame, tmp_path / "a"), as_file(frame, tmp_path / "a.csv")]
    found = [
        run_here(
            small_study(**QUICK, data={"label": "y"} | ({"path": path} if path else {})),
            tmp_path / f"run{place}",
            None if path else frame,
        )
        for place, path in enumerate(paths)
    ]
    for other in found[1:]:
        pd.testing.assert_frame_equal(found[0][["threshold", "tp", "fp"]], other[["threshold", "tp", "fp"]])


def test_no_column_of_noise_tells_labels_through_the_sample(tmp_path):
    frame = claims(40_000).assign(
        y=lambda rows: (np.random.default_rng(5).random(len(rows)) < 0.01).astype(int)
    )
    frame["code"] = [
        f"K{code}" for code in (9_000 * np.random.default_rng(6).random(len(frame)) ** 4).astype(int)
    ]
    results, _ = finished(tmp_path, frame, classifiers=["quick_trees", "xgboost"])
    assert results.groupby("classifier", observed=True)["auc"].mean().between(0.45, 0.55).all()


@pytest.mark.parametrize(
    "data",
    [
        {"group": "provider"},
        {"time": "day"},
        {"time": "day", "group": "provider"},
        {"time": "day", "label_delay": "20d"},
        {"time": "year"},
        {"test_column": "side"},
    ],
)
def test_all_rows_keep_to_the_split(tmp_path, data):
    frame, random = claims(), np.random.default_rng(2)
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(700, size=len(frame)), "D")
    columns = {
        "day": days,
        "side": np.where(random.random(len(frame)) < 0.3, "test", "train"),
    }
    columns["year"] = 2010 + (days - days.min()).days // 100
    frame["y"] |= random.random(len(frame)) < 0.05  # so that even inner folds can go forward
    frame = frame.assign(**{name: columns[name] for name in data.values() if name in columns})
    plan = plan_of(small_study(**QUICK, data={"label": "y", **data}), tmp_path, frame)
    sample, splits = plan.datasets["data"], plan.manifest.designs["data"].splits
    frame = frame.iloc[sample.parts.extras.get(" position", slice(None))]
    splitter, tested = Splitter(sample, splits, 0), []

    def rows_of(side):
        return frame.iloc[np.concatenate(list(sample.parts.rows_in(Side.of(sample, side))))]

    for fold in range(splits.folds):
        outer = splitter.outer(0, fold)
        tested.append(rows_of(outer.test))
        for split in (outer, splitter.holdout(outer.train, 0, fold), *splitter.inner(outer.train, 0, fold)):
            train, test = map(rows_of, split)
            assert not set(train.index) & set(test.index)
            assert split is outer or set(train.index) | set(test.index) <= set(rows_of(outer.train).index)
            assert "group" not in data or not set(train["provider"]) & set(test["provider"])
            if clock := data.get("time"):
                delay = pd.Timedelta(data.get("label_delay", 0)) if clock == "day" else 0
                assert train[clock].max() + delay < test[clock].min()
    tested = pd.concat(tested)
    assert tested.index.is_unique
    if "time" not in data:
        assert len(tested) == (frame["side"] == "test").sum() if "side" in frame else len(frame)
    elif "group" not in data:
        assert len(tested) == (frame[data["time"]] >= tested[data["time"]].min()).sum()


def test_a_test_file_is_tested_whole(tmp_path):
    train, test = as_folder(claims(), tmp_path / "train"), claims(3_000, 1).rename(columns=str.upper)
    data = {"label": "y", "path": train, "test_path": as_file(test, tmp_path / "test.csv")}
    results, _ = finished(tmp_path / "run", None, data=data)
    assert set(results["tp"] + results["fn"]) == {test["Y"].sum()}
    assert set(results[["tp", "fp", "fn", "tn"]].sum(axis=1)) == {3_000}


def test_weights_costs_subgroups_and_a_rule_use_all_rows(tmp_path):
    frame = claims().assign(
        w=lambda rows: 1 + rows.index % 3, rule=lambda rows: np.where(rows["charged"] > 170, "yes", "no")
    )
    data = {"label": "y", "weight": "w", "report_by": ["region"], "baseline": "rule"}
    results, run = finished(tmp_path, frame, data=data, techniques=["cost(fp=5, fn=charged)"])
    rows = run.scores(classifier="linear_model")
    flagged = rows["decision"].astype(int) == 1
    assert results["fp"].sum() == frame["w"][flagged & (frame["y"] == 0)].sum()
    subgroups = run.tables["subgroups"].set_index("subgroup")
    assert subgroups["fp"].to_dict() == pytest.approx(
        frame["w"][flagged & (frame["y"] == 0)].groupby(frame["region"]).sum().to_dict()
    )
    caught = np.average(frame["rule"][frame["y"] == 1] == "yes", weights=frame["w"][frame["y"] == 1])
    assert run.verdict.best.baseline.recall == pytest.approx(caught)
    assert run.fit(anyway=True).predict(frame.head(50))["score"].notna().all()


@pytest.mark.parametrize(
    "changes",
    [
        {"tune_on": ["fitted", "training_fold", "holdout"]},
        {"inner_folds": 2, "samplers": ["smote", "class_weight"]},
        {
            "techniques": ["guarantee(recall >= 0.6)", "ghost"],
            "classifiers": ["linear_model", "quick_trees"],
            "blend": True,
        },
        {"keep_scores": False, "tune_on": ["holdout"]},
    ],
)
def test_other_ways_of_tuning_test_all_rows_too(tmp_path, changes):
    results, run = finished(tmp_path, claims().drop(columns="provider"), **changes)
    totals = results.groupby(["classifier", "sampler", "tune_on", "technique"], observed=True)[
        ["tp", "fp", "fn", "tn"]
    ].sum()
    assert set(totals.sum(axis=1)) == {20_000}
    new = claims(5_000, 1)
    assert roc_auc_score(new["y"], run.fit().predict(new)["score"]) > 0.8


def test_text_is_scored_piece_by_piece(tmp_path):
    frame, random = claims().drop(columns=["charged", "provider"]), np.random.default_rng(3)
    words = np.array(["late", "form", "visit", "sent", "again", "call", "note", "paid", "ward", "scan"])
    frame["remark"] = [" ".join(random.choice(words, 6)) for _ in frame.index]
    frame.loc[random.random(len(frame)) < np.where(frame["y"], 0.6, 0.03), "remark"] += " disputed"
    results, run = finished(tmp_path / "with", frame)
    assert (
        results["auc"].mean()
        > finished(tmp_path / "without", frame.drop(columns="remark"))[0]["auc"].mean() + 0.08
    )
    assert roc_auc_score(frame["y"][:4_000], run.fit().predict(frame[:4_000])["score"]) > 0.8


@pytest.mark.parametrize("columns", [["claim_id"], ["procedure", "provider"]])
def test_xgboost_from_disk_does_as_well_as_in_memory(tmp_path, monkeypatch, columns):
    frame = claims().drop(columns=columns)
    monkeypatch.setattr("threshgrid.tasks.intake.rows.LOTS", 256)  # as the encoder's rows must have each
    study = {
        "ratios": ["original"],
        "classifiers": {"xgboost": {"params": {"n_estimators": 30, "max_depth": 3}}},
    }
    in_memory, _ = finished(tmp_path / "memory", frame, **study)
    monkeypatch.setattr(large, "EXTERNAL_CELLS", 1_000)
    monkeypatch.setattr(large, "ENCODER_ROWS", 6_000)
    monkeypatch.delattr(large, "train")
    from_disk, run = finished(tmp_path / "disk", frame, **study)
    assert from_disk["auc"].mean() == pytest.approx(in_memory["auc"].mean(), abs=0.015)
    assert from_disk["prior"].tolist() == pytest.approx(in_memory["prior"].tolist())
    run.fit().save(tmp_path / "model")
    new = claims(5_000, 1)
    assert roc_auc_score(new["y"], threshgrid.load_model(tmp_path / "model").predict(new)["score"]) > 0.8


def test_a_weighted_fit_from_disk_is_tuned_on_the_rows_that_it_was_fitted_on(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "EXTERNAL_CELLS", 1_000)
    results = run_here(
        small_study(
            classifiers={"xgboost": {"params": {"n_estimators": 5}}},
            samplers=["class_weight"],
            ratios=["1:5"],
            tune_on=["fitted", "training_fold"],
        ),
        tmp_path,
        claims()[["charged", "age", "y"]],
    )
    fitted, training = (list(rows.threshold) for _, rows in results.groupby("tune_on", observed=True))
    assert fitted == training and list(results.prior) == pytest.approx([1 / 6] * len(results))


def test_an_arm_that_would_not_fit_is_refused_with_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "EXTERNAL_CELLS", 1_000)
    monkeypatch.setattr("threshgrid.tasks.planning.backlog.BYTES_PER_FITTED_CELL", 10_000)
    monkeypatch.setattr("threshgrid.tasks.planning.backlog.ENCODER_ROWS", 1_000)
    forest, boosted = (
        plan_of(small_study(classifiers=[name]), tmp_path / name, claims())
        for name in ("random_forest", "xgboost")
    )
    boosted.refuse_if_memory_is_short(10**9)
    with pytest.raises(
        InputError, match=r"random_forest original would train on 13,\d+ rows.* GB of memory.* has 1.0 GB"
    ):
        forest.refuse_if_memory_is_short(10**9)


def test_the_default_caps_its_negatives_and_says_so(tmp_path):
    plan = plan_of({"data": {"label": "y"}}, tmp_path, claims())
    assert {arm.ratio for arm in plan.manifest.fitted_arms} == {"original"}
    plan = plan_of(
        {"data": {"label": "y"}}, tmp_path, claims().assign(y=lambda rows: rows["y"] * (rows["noise"] > 1))
    )
    assert {arm.ratio for arm in plan.manifest.fitted_arms} == {"1:100"}
    assert "trains on 100 negatives for each positive" in next(plan.notices())


def test_a_large_log_gives_the_model_that_a_small_one_does(tmp_path, monkeypatch):
    past, future = before_and_after(payments(rows=40_000))
    study = {
        "classifiers": ["quick_trees"],
        "data": {"label": "y", "label_delay": "7d"},
        "techniques": ["f_measure", "top_per_day(5)"],
    }
    history = pd.concat([past, future])

    def auprc(out):
        model = finished(out, past, **study)[1].fit()
        return average_precision_score(future["y"], model.predict(future, history=history)["score"])

    in_parts = auprc(tmp_path / "large")
    monkeypatch.setattr(limits, "LARGE_ROWS", 100_000)
    assert in_parts > auprc(tmp_path / "small") - 0.05


def test_workers_take_a_table_in_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "MIN_NEGATIVES", 100_000)  # as the workers have it
    path = as_file(claims(), tmp_path / "a.csv")
    options = [
        "--classifiers",
        "linear_model",
        "--ratios",
        "1:5",
        "--iterations",
        "1",
        "--folds",
        "3",
        "--technique",
        "f_measure",
    ]
    command("run", path, "--label", "y", "--out", tmp_path / "run", *options)
    alone = run_here(
        small_study(**QUICK | {"techniques": ["f_measure"]}, data={"label": "y", "path": path}),
        tmp_path / "alone",
    )
    found = threshgrid.open_run(tmp_path / "run").results
    pd.testing.assert_frame_equal(found[["threshold", "tp", "fp"]], alone[["threshold", "tp", "fp"]])

    path.unlink()
    command("run", tmp_path / "run", "--out", tmp_path / "again")
    pd.testing.assert_frame_equal(threshgrid.open_run(tmp_path / "again").results, found)
    assert (
        "20,000 held-out rows" in command("export", tmp_path / "again", "--out", tmp_path / "rows.csv").output
    )
