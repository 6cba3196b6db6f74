"""What a release stored must open in every later one. Never regenerate these files: add a folder a format."""

import shutil

import pandas as pd
import pytest
from studies import ROOT, plan_of, run_here
from typer.testing import CliRunner

from cluster.cli import app
from tasks.study.load import load_study


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def command(*arguments):
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def test_a_run_folder_opens_whole(stored):
    command("status", "run")
    results = run_here("study.toml", "run", write_outputs=True)
    expected = pd.read_csv("results.csv")
    numbers = expected.select_dtypes("number").columns
    pd.testing.assert_frame_equal(results[numbers].astype(float), expected[numbers].astype(float))
    command("export", "run", "--out", "rows.csv")
    assert len(pd.read_csv("rows.csv")) == len(pd.read_csv("data.csv"))


def test_a_run_goes_on_without_a_fit(stored):
    assert len(plan_of("study.toml", "run", None).backlog) == 0
    wider = load_study("study.toml", {"techniques": ["kappa"]}).model_dump()
    assert [lane.sets for lane in plan_of(wider, "run", None).backlog.lanes] == [frozenset()] * 2


def test_a_saved_model_gives_the_same_decisions(stored):
    command("predict", "model", "data.csv", "--out", "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("decisions.csv"))
