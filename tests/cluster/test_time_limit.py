"""A run under a time limit: the order of its units, where it stops, and what it then says."""

import json
import time

import pandas as pd
import pytest
from studies import (
    command,
    decided,
    plan_of,
    rare_events,
    run_here,
    small_study,
    threshgrid,
    write_all,
    write_study,
)

from threshgrid import InputError, open_run
from threshgrid.cluster.graph import plan_graphs
from threshgrid.request import request_run
from threshgrid.tasks.planning.time_limit import TimeLimit, cut_short
from threshgrid.tasks.units.work import run_batch

FRAME = rare_events()
TREES = {"params": {"n_estimators": 5}}
BLENDED = small_study(
    classifiers={"extra_trees": TREES, "random_forest": TREES, "logistic_regression": {}, "best_column": {}},
    tune_on=["out_of_fold"],
    blend=True,
    iterations=3,
)


def by_worth(plan):
    return [task for tasks in plan_graphs(plan.backlog, plan.folder, by_worth=True) for task in tasks]


def run_first(plan, units):
    plan.save()
    for task in by_worth(plan)[:units]:
        run_batch(task.batch)
    return plan


def cut(plan):
    plan.folder.write_manifest(cut_short(plan.manifest, plan.folder.read_ledger(), "1m"))
    write_all(plan.folder)
    return open_run(plan.folder.path)


def said(run):
    return " ".join(str(run.verdict.details).split())


@pytest.mark.parametrize(("given", "seconds"), [("90s", 90), ("10m", 600), ("1.5 H", 5400), ("5min", 300)])
def test_a_limit_is_a_time_with_its_unit(given, seconds):
    assert TimeLimit.parse(given, started_at=7).ends_at == 7 + seconds


@pytest.mark.parametrize("given", ["10", 600, "0m", "-1h", "1:00:00", "soon"])
def test_any_other_limit_is_refused(given):
    with pytest.raises(InputError, match="such as 90s, 10m or 2h"):
        TimeLimit.parse(given, started_at=0)


def test_each_data_set_gets_a_model_then_its_baseline_and_blend_and_only_then_more(tmp_path):
    study = BLENDED | {"datasets": {"one": {}, "two": {"drop": ["d"]}}}
    tasks = by_worth(plan_of(study, tmp_path, FRAME))
    iterations = [task.batch.requests[0].unit.iteration for task in tasks]
    assert iterations == sorted(iterations)
    arms = [task.queue.arm for task in tasks[: iterations.count(0) : 3]]
    assert [arm.dataset for arm in arms] == ["two", "one"] * 8  # the cheaper one first
    titles = [arm.title for arm in arms[::2]]
    assert titles[0] == "logistic_regression 1:1"
    members = {f"{name} original" for name in ("logistic_regression", "extra_trees", "random_forest")}
    assert set(titles[1:5]) == {*members, "best_column 1:1"}


def test_a_cut_run_is_complete_says_what_it_lacks_and_goes_on_to_the_same_results(tmp_path):
    run = cut(run_first(plan_of(BLENDED, tmp_path / "cut", FRAME), 4 * 3 + 1))
    assert run.complete and run.tally.done == 12
    assert "It left out 4 of 9 models" in said(run) and "It completed 1 of 3 iterations" in said(run)
    assert "3 times" not in said(run) and "provisional" not in said(run)
    assert len(run.tables["blend"]) == 2
    assert run.fit(classifier="blend").predict(FRAME).decision.any()
    page = run.folder.report_path.read_text()
    assert "The time limit of 1m ended this run early" in page and "(unfinished)" not in page
    status = json.loads(command("status", run.path, "--json").stdout)
    assert (status["state"], status["skipped"]) == ("complete", []) and "4 of 9" in status["time_limit"]

    again = request_run(run.path).plan()
    assert len(again.backlog) == 8 * 9 - 13
    run_first(again, None)
    whole = run_here(BLENDED, tmp_path / "whole", FRAME)
    pd.testing.assert_frame_equal(open_run(run.path).results, whole, check_exact=True)
    assert "time limit" not in said(open_run(run.path))


def test_only_complete_iterations_count(tmp_path):
    run = cut(run_first(plan_of(BLENDED, tmp_path, FRAME), 2 * 8 * 3 + 5))
    assert set(run.results.iteration) == {0, 1} and run.complete
    assert "It completed 2 of 3 iterations" in said(run) and "left out" not in said(run)


def test_a_data_set_that_got_no_time_leaves_the_others_their_answer(tmp_path):
    study = BLENDED | {"datasets": {"one": {}, "two": {"drop": ["d"]}}}
    run = cut(run_first(plan_of(study, tmp_path, FRAME), 3))
    assert run.complete and set(run.results.dataset) == {"two"}
    assert run.fit(dataset="two").predict(FRAME).decision.any()


@pytest.mark.parametrize("inner_folds", [None, 2])
@pytest.mark.parametrize(("in_heat", "in_final"), [(7, None), (None, 1)])
def test_a_race_without_a_final_ends_on_its_first_round(tmp_path, inner_folds, in_heat, in_final):
    study = BLENDED | {"blend": False, "finalists": 1, "inner_folds": inner_folds}
    plan = run_first(plan_of(study, tmp_path, FRAME), in_heat)
    run = cut(run_first(decided(plan), in_final) if in_final else plan)
    assert run.complete and set(run.results.iteration) == {0}
    assert "The race had no final" in said(run) and "dropped" not in said(run)
    assert run.fit().predict(FRAME).decision.any()
    assert request_run(run.path).plan().manifest.is_racing


def test_a_race_keeps_the_iterations_that_its_final_completed(tmp_path):
    plan = run_first(plan_of(BLENDED | {"blend": False, "finalists": 1}, tmp_path, FRAME), None)
    run = cut(run_first(decided(plan), 2 * 3 + 1))
    assert run.complete and set(run.results.iteration) == {0, 1}
    assert "were dropped" in said(run) and "no final" not in said(run)


def test_time_is_kept_for_judging_the_rows_that_were_tested(tmp_path):
    plan = run_first(plan_of(BLENDED, tmp_path, FRAME), 3)
    limit = TimeLimit.parse("1h", time.monotonic())
    assert not limit.stops(plan.folder, plan.manifest, 3)
    assert limit.stops(plan.folder, plan.manifest, 10**7)


def test_the_command_waits_for_a_first_model_but_for_no_other_fit(tmp_path):
    cues = tmp_path / "cues"
    cues.mkdir()
    (cues / "hold-gil").write_text("0")
    cued = {"estimator": "estimators.Cued", "params": {"cues": str(cues)}}
    study = small_study(classifiers={"cued": cued, "logistic_regression": {}}, ratios=["original"])
    arguments = write_study(tmp_path, study), "--out", tmp_path / "run", "--workers", 1
    ended = threshgrid("run", *arguments, "--time-limit", "1s")
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    words = " ".join(ended.stdout.split())
    assert "it went on until the first had. It left out 1 of 2 models: cued" in words
    command("fit", tmp_path / "run", "--out", tmp_path / "model")
