"""Who survives a race, what it costs, and what its winner promises."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from studies import ROOT, batches_of, command, decided, plan_of, rare_events, run_here, run_round, small_study

import threshgrid
from threshgrid.request import request_run
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.classifiers import EFFORTS
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.selection import select
from threshgrid.tasks.units.work import record_failure, run_batch

FRAME = rare_events()
DEFAULT = {"data": {"label": "y"}}


def columns_study(columns=4, **changes):
    """A race in which each arm scores by one column."""
    table = {"estimator": "estimators.OneColumn", "grid": {"column": list(range(columns))}}
    data = {"label": "y", "standardize": [], "auto_split": False}
    return {
        "classifiers": {"by": table, "best_column": {}},
        "ratios": ["original"],
        "techniques": ["f_measure"],
        "iterations": 2,
        "finalists": 2,
        "data": data,
    } | changes


def finalists(results):
    return set(results.query("iteration == 1")["classifier"]) - {"best_column"}


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    out = tmp_path_factory.mktemp("raced")
    run_here(columns_study(), out, FRAME, write_outputs=True)
    return threshgrid.open_run(out)


def test_the_first_round_tunes_each_fold_on_the_others(raced):
    manifest, ledger = raced.folder.read_manifest(), raced.folder.read_ledger()
    units = manifest.units(manifest.arms[0])[:5]
    folds = [raced.folder.read_scores(unit, "test", ledger[unit].kept).rows for unit in units]
    table, y = raced.tables["race"].set_index("classifier"), FRAME.y.to_numpy()
    for column, scores in enumerate(FRAME.drop(columns="y").to_numpy().T):
        values = []
        for rows in folds:
            others = np.setdiff1d(np.arange(len(y)), rows)
            cuts = np.sort(scores[others][y[others] == 1])
            cut = max(cuts, key=lambda cut: round(f1_score(y[others], scores[others] >= cut), 12))
            cut = (cut + scores[others][scores[others] < cut].max()) / 2
            values.append(f1_score(y[rows], scores[rows] >= cut))
        assert table.loc[f"by(column={column})", "score"] == pytest.approx(np.mean(values))
    assert finalists(raced.results) == set(table.drop("best_column").nlargest(2, "score").index)


def test_every_arm_has_results_and_only_finalists_have_a_second_iteration(raced):
    assert raced.complete
    assert raced.results.groupby("classifier", observed=True).size().to_dict() == {
        **dict.fromkeys(["by(column=0)", "by(column=1)", "best_column"], 10),
        **dict.fromkeys(["by(column=2)", "by(column=3)"], 5),
    }
    assert raced.tables["race"]["folds"].eq(5).all()
    assert raced.tables["ranking"]["pending"].eq(0).all()
    standings = raced.tables["standings"].set_index("classifier")
    assert list(standings.index[-2:]) == ["by(column=2)", "by(column=3)"]
    first = raced.results.query("iteration == 0").groupby("classifier", observed=True)["f_measure"].mean()
    assert standings.loc["by(column=3)", "difference"] == pytest.approx(
        first["by(column=3)"] - first[standings.index[0]]
    )
    assert standings.loc["by(column=3)", "verdict"] == "worse"


def test_over_many_data_sets_all_arms_are_compared_on_the_folds_that_they_share(tmp_path):
    """The baseline reaches every final, and must not lead for that."""
    frames = {f"set{seed}": rare_events(seed=seed) for seed in range(6)}
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    classifiers = {"logistic_regression": {"grid": {"C": [0.3, 1.0, 3.0]}}, "best_column": {}}
    data = {"label": "y", "path": tmp_path / "*.csv"}
    results = run_here(columns_study(classifiers=classifiers, finalists=1, data=data), tmp_path / "run")
    run = threshgrid.open_run(tmp_path / "run")
    means = results.query("iteration == 0").pivot_table("f_measure", "dataset", "classifier", observed=True)
    assert run.compare("classifier").scores[means.columns].to_numpy() == pytest.approx(means.to_numpy())
    ranks = run.tables["ranks"].set_index("classifier")["mean_rank"]
    assert (len(ranks), ranks.idxmax()) == (4, "best_column")


def test_the_verdict_and_the_page_name_the_dropped_arms(raced):
    said = "2 were dropped after a first round of 5 tests: by(column=2) with no sampling and"
    assert said in " ".join(str(raced.verdict.details).split())
    assert said in raced.folder.report_path.read_text()
    assert raced.fit().card.expected.best_of_arms == 5
    assert raced.fit(classifier="by(column=3)").card.expected.folds == 5


def test_the_full_grid_then_runs_only_what_is_missing(raced, tmp_path):
    out, full = shutil.copytree(raced.path, tmp_path / "run"), columns_study(race=False)
    backlog = plan_of(full, out, FRAME).backlog
    owed = [(queue.arm.classifier, sorted(queue.sets), len(queue.requests)) for queue in backlog.queues]
    assert owed == [(f"by(column={column})", ["test"], 5) for column in (2, 3)]
    assert backlog.refits == 0
    afresh = run_here(full, tmp_path / "afresh", FRAME)
    pd.testing.assert_frame_equal(run_here(full, out, FRAME), afresh)
    in_both = afresh.merge(raced.results[["classifier", "iteration", "fold"]])
    pd.testing.assert_frame_equal(in_both, raced.results)
    pd.testing.assert_frame_equal(run_here(columns_study(), out, FRAME), raced.results)


@pytest.mark.parametrize("keep_scores", [True, False])
def test_any_order_and_interruption_gives_the_same_race(raced, tmp_path, keep_scores):
    study, random = columns_study(keep_scores=keep_scores), np.random.default_rng(0)
    while len((plan := plan_of(study, tmp_path, FRAME)).backlog):
        plan.save()
        assert not threshgrid.open_run(tmp_path).complete
        batches = batches_of(plan)
        for place in random.permutation(len(batches))[:9]:
            run_batch(batches[place])
        plan.folder.pack()
    assert not threshgrid.open_run(tmp_path).complete
    assert "the race is not decided yet" in str(threshgrid.open_run(tmp_path).verdict)
    pd.testing.assert_frame_equal(run_here(study, tmp_path, FRAME), raced.results)


def test_real_workers_run_the_same_race(raced, tmp_path):
    study = columns_study(home=ROOT / "tests/support")
    run = threshgrid.run(study, tmp_path, data=FRAME, workers=2)
    pd.testing.assert_frame_equal(run.results, raced.results)
    pd.testing.assert_frame_equal(run.tables["race"], raced.tables["race"])


@pytest.mark.parametrize(
    ("technique", "winner"),
    [("recall if flagged <= 0.04", 0), ("precision if recall >= 0.95", 1), ("cost(fp=1, fn=200)", 1)],
)
def test_the_race_follows_the_first_technique(tmp_path, technique, winner):
    random = np.random.default_rng(0)
    y = random.random(3000) < 0.08
    sure_of_some = random.normal(size=3000) + 6 * (y & (random.random(3000) < 0.6))
    frame = pd.DataFrame({"a": sure_of_some, "b": random.normal(size=3000) + 2 * y, "y": y.astype(int)})
    study = columns_study(2, techniques=[technique, "g_mean"], finalists=1)
    assert finalists(run_here(study, tmp_path, frame)) == {f"by(column={winner})"}


@pytest.mark.parametrize(("technique", "second"), [("f_measure", 2), ("f_measure if fpr <= 0.5", 1)])
def test_the_best_auprc_earns_a_place_only_under_a_plain_measure(tmp_path, technique, second):
    """Two flags have the best F-measures, and a graded score that is nearly as good has the best AUPRC."""
    random = np.random.default_rng(0)
    y = random.random(6000) < 0.2
    flags = {name: (y ^ (random.random(6000) < noise)) * 1.0 for name, noise in (("a", 0.07), ("b", 0.08))}
    frame = pd.DataFrame(flags).assign(c=random.normal(size=6000) + 2.2 * y, y=y.astype(int))
    study = columns_study(3, techniques=[technique])
    assert finalists(run_here(study, tmp_path, frame)) == {"by(column=0)", f"by(column={second})"}


def test_a_new_technique_changes_no_finalist_and_needs_no_fit(raced, tmp_path):
    out, wider = (
        shutil.copytree(raced.path, tmp_path / "run"),
        columns_study(techniques=["f_measure", "kappa"]),
    )
    assert len(plan_of(wider, out, FRAME).backlog) == 0
    assert finalists(results := run_here(wider, out, FRAME)) == finalists(raced.results)
    assert len(results) == 2 * len(raced.results)


def test_an_arm_whose_fold_failed_is_dropped_until_it_is_run_again(raced, tmp_path):
    plan = plan_of(columns_study(), tmp_path, FRAME)
    plan.save()
    first, *others = batches_of(plan)
    unit = first.requests[0].unit
    record_failure(plan.folder, unit, plan.folder.record_name(unit, first.pack), "It broke.")
    for batch in others:
        run_batch(batch)
    run_round(decided(plan))
    run = threshgrid.open_run(tmp_path)
    assert (run.tally.failed, run.tally.left) == (1, 0)
    assert "by(column=0)" not in finalists(run.results)
    said = " ".join(str(run.verdict).split())
    assert f"{run.tally.done} of {run.tally.total} units finished, and 1 failed" in said
    assert run.tables["race"].set_index("classifier").loc["by(column=0)", "outcome"] == "failed"
    pd.testing.assert_frame_equal(run_here(columns_study(), tmp_path, FRAME), raced.results)


@pytest.mark.parametrize("tune_on", ["out_of_fold", "training_fold"])
def test_a_race_that_keeps_no_scores_has_a_report(tmp_path, tune_on):
    run_here(columns_study(keep_scores=False, tune_on=tune_on), tmp_path, FRAME, write_outputs=True)
    assert threshgrid.open_run(tmp_path).complete
    assert "2 were dropped" in (tmp_path / "report.html").read_text()


def test_the_first_round_tunes_where_the_study_does(tmp_path):
    """A forest that memorizes its rows ranks well, but its threshold on them is of no use."""
    classifiers = {
        "extra_trees": {"params": {"n_estimators": 30}},
        "stump": {"estimator": "sklearn.tree.DecisionTreeClassifier", "params": {"max_depth": 1}},
    }
    study = columns_study(classifiers=classifiers, finalists=1, tune_on=["training_fold"])
    assert finalists(run_here(study, tmp_path, FRAME)) == {"stump"}
    heat = threshgrid.open_run(tmp_path).tables["race"].set_index("classifier")["score"]
    wider = study | {"techniques": ["f_measure", "kappa"]}
    assert {queue.sets for queue in plan_of(wider, tmp_path, FRAME).backlog.queues} == {frozenset()}
    run_here(wider, tmp_path, FRAME)
    assert threshgrid.open_run(tmp_path).complete
    full = run_here(study | {"race": False}, tmp_path, FRAME).query("iteration == 0")
    np.testing.assert_allclose(
        full.groupby("classifier", observed=True)["f_measure"].mean()[heat.index], heat
    )


def test_with_inner_folds_only_the_finalists_get_inner_fits(raced, tmp_path):
    results = run_here(columns_study(inner_folds=3), tmp_path, FRAME)
    run, ledger = threshgrid.open_run(tmp_path), RunFolder(tmp_path).read_ledger()
    assert run.complete and finalists(results) == finalists(raced.results)
    pd.testing.assert_frame_equal(run.tables["race"], raced.tables["race"])
    assert sum("out_of_fold" in ledger[unit].kept for unit in ledger.finished_units) == 3 * 10
    assert results["classifier"].nunique() == 5


@pytest.mark.parametrize("race", [True, False])
@pytest.mark.parametrize("options", [{"ratios": ["1:2", "original"]}, {"effort": "quick"}])
def test_a_folder_keeps_a_stated_race_whatever_the_options(tmp_path, race, options):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    study = columns_study(race=race)
    plan_of(study | {"data": study["data"] | {"path": tmp_path / "data.csv"}}, tmp_path / "run", None).save()
    assert request_run(tmp_path / "run", options=options).plan().manifest.is_racing == race


def test_a_second_ratio_does_not_take_another_classifiers_place(tmp_path):
    results = run_here(columns_study(ratios=["1:2", "original"]), tmp_path, FRAME)
    assert finalists(results) == {"by(column=0)", "by(column=1)"}
    assert set(results.loc[results["classifier"] == "best_column", "ratio"]) == {"original"}


def test_the_promise_allows_for_the_luck_of_the_race(tmp_path):
    """Thirty columns are equally good, so the one finalist is merely the luckiest."""
    own, promised, typical = [], [], []
    for seed in range(16):
        random = np.random.default_rng(seed)
        y = random.permutation(400) < 40
        frame = (
            pd.DataFrame(random.normal(size=(400, 30)) + y[:, None]).add_prefix("x").assign(y=y.astype(int))
        )
        study = columns_study(30, finalists=1)
        del study["classifiers"]["best_column"]
        run_here(study, tmp_path / str(seed), frame)
        tables = Tables.so_far(RunFolder(tmp_path / str(seed)))
        selection = select(tables, "data", "out_of_fold", "f_measure")
        own.append(selection.folds["f_measure"].mean())
        promised.append(selection.promise.yardstick.value)
        typical.append(tables.race["score"].mean())
    assert np.mean(own) > np.mean(typical) + 0.09
    assert np.mean(promised) == pytest.approx(np.mean(typical), abs=0.03)


@pytest.mark.parametrize(
    ("changes", "races"),
    [
        ({}, False),
        ({"classifiers": ["logistic_regression", "xgboost"], "race": True, "iterations": 1}, False),
        ({"ratios": ["1:1", "original"]}, False),
        ({"classifiers": ["logistic_regression", "xgboost"]}, False),
        ({"classifiers": ["logistic_regression", "xgboost"], "race": True}, True),
        ({"classifiers": {"logistic_regression": {"search": True}}}, True),
        ({"classifiers": {"logistic_regression": {"search": True}}, "race": False}, False),
    ],
)
def test_a_study_that_lists_its_arms_gets_them_all_unless_it_asks(tmp_path, changes, races):
    assert plan_of(DEFAULT | changes, tmp_path, FRAME).manifest.is_racing == races


def test_a_fixed_split_has_no_race_for_its_test_rows_to_steer(tmp_path):
    FRAME[:400].to_csv(tmp_path / "train.csv", index=False)
    FRAME[400:].to_csv(tmp_path / "test.csv", index=False)
    data = {"label": "y", "path": tmp_path / "train.csv", "test_path": tmp_path / "test.csv"}
    assert not plan_of(columns_study(data=data), tmp_path / "run", None).manifest.entrants


def test_a_large_file_gets_one_iteration_and_no_slow_forest(tmp_path):
    frame = pd.concat([rare_events(25_000, 300, seed).add_suffix(seed) for seed in range(7)], axis=1)
    frame = frame.rename(columns={"y0": "y"}).drop(columns=[f"y{seed}" for seed in range(1, 7)])
    study = DEFAULT | {"classifiers": ["extra_trees_smooth"], "effort": "normal"}
    manifest = plan_of(study, tmp_path, frame).manifest
    assert manifest.study.iterations == 1
    assert [arm.title for arm in manifest.arms if arm.skipped] == ["extra_trees_smooth original"]


def test_a_named_classifier_keeps_its_librarys_settings(tmp_path):
    arms = plan_of(small_study(classifiers=["xgboost", "catboost"]), tmp_path, FRAME).manifest.arms
    assert [arm.recipe.learner.params for arm in arms] == [{}] * 4


def test_a_folder_of_release_1_goes_on_under_its_defaults(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "stored")
    options = {"folds": 3}, {"label": "y", "report_by": ["colour"]}
    old, new = (
        request_run(stored / "data.csv", stored / out, *options).plan().manifest for out in ("run", "new")
    )
    names = ["logistic_regression", "random_forest", "extra_trees", "xgboost", "catboost", "best_column"]
    assert (list(old.study.classifiers), old.study.races, old.study.iterations) == (names, False, 3)
    assert (tuple(new.study.classifiers), new.study.races) == (EFFORTS["normal"].classifiers, True)


def test_a_folder_goes_on_at_more_effort_from_the_units_that_it_has(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    quick = {"effort": "quick", "folds": 2, "data": {"label": "y", "path": tmp_path / "data.csv"}}
    run_here(quick, tmp_path / "run")
    assert len(request_run(tmp_path / "run").plan().backlog) == 0
    plan = request_run(tmp_path / "run", options={"effort": "normal"}).plan()
    assert {queue.arm.classifier for queue in plan.backlog.queues} == {
        "boosted_trees",
        "symmetric_trees",
        "neural_network",
    }
    assert plan.manifest.study.ratios == ("1:1", "1:9", "original")
    rows = [line.split() for line in command("plan", tmp_path / "run").stdout.splitlines()[-3:]]
    assert [row[:2] for row in rows] == [["quick", "5"], ["normal", "7"], ["thorough", "25"]]


def test_two_data_sets_of_one_file_keep_their_own_prevalence(tmp_path):
    rare, common = ({"label": "y", "prevalence": share} for share in (0.01, 0.3))
    both = small_study(datasets={"rare": rare, "common": common}, data={})
    together = run_here(both, tmp_path / "both", FRAME).query("dataset == 'common'")
    alone = run_here(small_study(data=common), tmp_path / "alone", FRAME)
    np.testing.assert_array_equal(together["precision"], alone["precision"])
