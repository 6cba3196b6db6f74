"""What a release stored must open in every later one. Never regenerate these files: add a folder a format."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from studies import ROOT, command, plan_of, run_here, small_study

from threshgrid import load_model, open_run
from threshgrid.analysis.answer import answers
from threshgrid.tasks.planning.plan import with_default_arms
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.upgrade import with_folders_defaults
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.tables.reduction import Tables


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def test_a_run_folder_opens_whole(stored):
    command("status", "run")
    results = run_here("study.toml", "run", write_outputs=True)
    expected = pd.read_csv("results.csv")
    numbers = expected.select_dtypes("number").columns
    # A blend's weights are found anew from its members' scores, by a search that may end a little elsewhere.
    for is_blend, own in expected.groupby(expected["classifier"] == "blend"):
        compared = ["auc", "auprc", "prior"] if is_blend else numbers
        found = results.loc[own.index, compared].astype(float)
        pd.testing.assert_frame_equal(found, own[compared].astype(float), rtol=1e-2 if is_blend else 1e-5)
    assert len(results) == len(expected)
    command("export", "run", "--out", "rows.csv")
    is_log = (
        "label_delay" in Path("study.toml").read_text()
    )  # then the earliest and the newest are not tested
    tested = expected.groupby(["classifier", "technique"])[["tp", "fp", "fn", "tn"]].sum().sum(axis=1).max()
    assert len(pd.read_csv("rows.csv")) == (tested if is_log else len(pd.read_csv("data.csv")))


def test_a_run_goes_on_without_a_fit(stored):
    assert len(plan_of("study.toml", "run", None).backlog) == 0
    techniques = [*load_study("study.toml").techniques, "kappa"]
    wider = load_study("study.toml", {"techniques": techniques}).model_dump()
    assert [queue.sets for queue in plan_of(wider, "run", None).backlog.queues] == [frozenset()] * 2


def test_a_saved_model_gives_the_same_decisions(stored):
    command("predict", "model", "data.csv", "--out", "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("decisions.csv"))


def test_an_older_race_keeps_its_table_and_its_finalists_until_it_is_completed(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-2-race", tmp_path / "stored"))
    race, before = open_run("run").tables["race"], pd.read_csv("results.csv")
    assert (len(race), race["score"].notna().all()) == (7, True)
    assert set(race.query("outcome == 'final'")["classifier"]) == set(before["classifier"])
    assert open_run("run").fit().card.expected.best_of_arms == 7
    results = run_here(load_study("study.toml", {"race": False}).model_dump(exclude_unset=True), "run")
    assert len(results) == 8 * len(before) // 2


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_an_older_folder_gets_its_own_releases_defaults(tmp_path, name):
    stored = shutil.copytree(ROOT / "tests/stored" / name, tmp_path / "stored")
    earlier = RunFolder(stored / "run").read_manifest().study
    study = with_default_arms(
        with_folders_defaults(load_study({"data": {"label": "y"}}), RunFolder(stored / "run").read_manifest())
    )
    assert (study.inner_folds, earlier.inner_folds, study.blend) == (3, 3, False)
    assert ("catboost_small" in study.classifiers, study.races) == (name == "format-2",) * 2


@pytest.mark.parametrize("goes_on", [False, True])
def test_an_older_folder_keeps_its_splits_and_says_what_a_new_one_would_get(tmp_path, monkeypatch, goes_on):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1-customers", tmp_path / "stored"))
    if goes_on:
        wider = load_study("study.toml", {"iterations": 2}, {"report_by": "a"}).model_dump()
        assert len(plan_of(wider, "run", None).backlog) == 6
        run_here(wider, "run")
    else:
        Path("data.csv").unlink()
    (conclusion, _) = answers(Tables.so_far(RunFolder("run")))["data"]
    assert (
        conclusion.record.findings.split.describe()
        == "Rows are split at random, and each model is tested on rows that it did not learn from."
    )
    assert "Rows are split by 'customer'" in conclusion.cautions[0]
    assert "Rows are split by 'customer'" in " ".join(command("fit", "run", "--out", "again").output.split())
    assert load_model("again").card.encoder == load_model("model").card.encoder


def test_an_older_folder_that_would_be_split_alike_says_nothing():
    lead = answers(Tables.so_far(RunFolder(ROOT / "tests/stored/format-1/run")))["data"][0]
    assert lead.cautions == []


@pytest.mark.parametrize("begun", sorted((ROOT / "tests/begun").iterdir()), ids=lambda path: path.name)
def test_a_folder_of_release_2_keeps_its_splits_when_its_data_is_read_again(begun, tmp_path):
    """These hold the manifest that release 0.2.0 wrote for a frame, which today's rules split otherwise."""
    shutil.copy(begun / "run.json", tmp_path)
    before, frame = RunFolder(tmp_path).read_manifest(), pd.read_csv(begun / "data.csv")
    study = small_study(ratios=["original"], data={"label": "y", "report_by": frame.columns[0]})
    after = plan_of(study, tmp_path, frame).manifest
    # The version of scikit-learn is that of the machine.
    old, new = (one.arms[0].recipe.model_dump(exclude={"learner": {"version"}}) for one in (before, after))
    assert new == old
    assert after.data["data"].findings == before.data["data"].findings
