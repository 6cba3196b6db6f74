import subprocess
import sys
from importlib.metadata import version

import pytest
from studies import rare_events, run_here, small_study, threshgrid, write_study
from typer.testing import CliRunner

from threshgrid.cli.main import app
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import load_study

HEAVY = {"dask", "distributed", "sklearn", "xgboost", "catboost", "imblearn", "matplotlib", "scipy", "pandas"}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_version():
    assert command("--version").output == f"threshgrid {version('threshgrid')}\n"


def test_help_and_status_load_neither_dask_nor_a_learner(tmp_path):
    run_here(small_study(), tmp_path, rare_events())
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    script += "from threshgrid.cli.main import main; main()"
    for arguments in (["--help"], ["status", tmp_path]):
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        assert HEAVY.isdisjoint(done.stdout.splitlines()[-1].split())


def test_bad_input_exits_2_with_no_traceback_and_leaves_nothing(tmp_path):
    write_study(tmp_path, small_study())
    done = threshgrid("run", "data.csv", "--label", "[bold]z", "--classifiers", "best_column", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: data.csv has no column '[bold]z'")
    assert not (tmp_path / "runs").exists()


def test_init_writes_a_study_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init", "paper")
    assert load_study("paper.toml") == load_study("paper")
    with pytest.raises(InputError, match="already exists"):
        command("init", "paper")


def test_plan_counts_and_estimates_but_writes_nothing(tmp_path):
    study = write_study(tmp_path, small_study(samplers=["smote"], ratios=["1:1", "1:20", "original"]))
    shown = command("plan", study, "--out", tmp_path / "run").output
    assert "The run tests 2 arms." in shown
    assert "The run has 6 units to train." in shown
    lines = [line.split() for line in shown.splitlines()]
    assert ["logistic_regression", "smote", "1:1", "720", "3"] in [line[:5] for line in lines]
    assert ["logistic_regression", "smote", "1:20", "skipped"] in lines
    assert all(word in shown for word in ("CPU time in all", "Memory", "Disk", "4 nodes of 16 cores"))
    assert not (tmp_path / "run").exists()
