"""Commands that are given a run folder."""

import pytest
from studies import command, rare_events, run_here, small_study, write_study
from studies import threshgrid as real_command

import threshgrid
from threshgrid.request import request_run

BUDGET = "recall if flagged <= 0.05"
OWN = """
from sklearn.linear_model import LogisticRegression

class Mine(LogisticRegression):
    pass
"""


def finished(folder, study):
    run_here(write_study(folder, study), folder / "run", write_outputs=True)
    return folder / "run"


def test_the_technique_that_was_last_asked_for_leads(tmp_path):
    run = finished(tmp_path, small_study(tune_on=["out_of_fold"]))
    for asked, order in (
        ([BUDGET, "mcc"], (BUDGET, "mcc", "f_measure", "default")),
        (["f_measure"], ("f_measure", BUDGET, "mcc", "default")),
        ([], ("f_measure", BUDGET, "mcc", "default")),
    ):
        printed = command("run", run, *(word for name in asked for word in ("--technique", name))).stdout
        opened = threshgrid.open_run(run)
        assert tuple(one.technique for one in opened.verdict.recommendations) == order
        assert opened.fit().card.technique == order[0]
        assert f"threshgrid fit {run} --out model" in printed
        page = (run / "report.html").read_text().partition("<body")[2]
        assert (page.index("recall if flagged") < page.index("f_measure")) == (order[0] == BUDGET)


def test_a_race_is_decided_for_the_new_technique_as_in_a_new_folder(tmp_path):
    study = small_study(ratios=["1:1", "1:2", "1:4", "original"], iterations=2, finalists=1)
    added = threshgrid.run(finished(tmp_path / "a", study), technique="default", workers=1)
    fresh = threshgrid.open_run(finished(tmp_path / "b", study | {"techniques": ["default", "f_measure"]}))
    assert added.tables["race"].equals(fresh.tables["race"])
    assert added.verdict.best == fresh.verdict.best


@pytest.mark.parametrize("changed", ["data.csv", "test.csv"])
def test_a_run_says_that_it_uses_its_copy_of_a_changed_file(tmp_path, changed):
    data = {"label": "y"} | ({"test_path": "test.csv"} if changed == "test.csv" else {})
    rare_events(seed=1).to_csv(tmp_path / "test.csv", index=False)
    run = finished(tmp_path, small_study(data=data))
    rows = request_run(run).plan().manifest.data["data"].rows
    assert "own copy" not in command("run", run).stderr

    rare_events(rows=700, seed=2).to_csv(tmp_path / changed, index=False)
    said = " ".join(command("run", run).stderr.split())
    assert f"{rows:,} rows" in said and "own copy" in said and "a new --out" in said
    assert changed in next(request_run(run).plan().notices())

    anew = request_run(run, tmp_path / "new").plan()
    assert (anew.manifest.data["data"].rows, list(anew.notices())) == (rows + 100, [])

    (tmp_path / changed).unlink()
    assert "own copy" in next(request_run(run).plan().notices())


def test_a_class_beside_the_study_serves_every_command_from_any_folder(tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    study = write_study(home, small_study(classifiers={"mine": {"estimator": "beside_study.Mine"}}))
    (home / "beside_study.py").write_text(OWN)
    elsewhere.mkdir()
    run_here(study, run := tmp_path / "run")

    def succeeds(*arguments):
        done = real_command(*arguments, cwd=elsewhere)
        assert done.returncode == 0, done.stderr

    succeeds("run", run, "--technique", "mcc")
    succeeds("fit", run, "--out", "model")
    succeeds("predict", "model", home / "data.csv", "--trust", "--out", "scored.csv")

    (home / "beside_study.py").write_text("raise SystemExit('reading results must run none of this')")
    succeeds("report", run)
    assert "mine (Mine)" in (run / "tables/manuscript/methods.md").read_text()
    succeeds("status", run)
    succeeds("export", run, "--out", "rows.csv")


def test_own_code_that_cannot_be_pickled_is_saved_by_name(tmp_path):
    study = write_study(tmp_path, small_study(classifiers=["holds_lock.Mine"]))
    lock = "    lock = __import__('threading').Lock()\n"
    (tmp_path / "holds_lock.py").write_text(OWN + lock)
    run_here(study, tmp_path / "run")
    model, rows = threshgrid.open_run(tmp_path / "run").fit(), rare_events()
    model.save(tmp_path / "model")
    assert threshgrid.load_model(tmp_path / "model", trust=True).predict(rows).equals(model.predict(rows))
