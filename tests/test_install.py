"""What users install: the wheel and the sdist, and a run on a system that is not Linux."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from studies import PATIENCE_SECONDS, ROOT, rare_events, small_study, write_study

from threshgrid.tasks.units import meter

pytestmark = pytest.mark.xdist_group("install")

# Python runs it at start, in the workers too. Libraries still see the names: they know that this is Linux.
HIDE_POSIX = """
import os, signal, sys, types
from multiprocessing import resource_tracker

HIDDEN = set(
    "pthread_sigmask SIG_BLOCK SIG_SETMASK SIGUSR1 SIGUSR2 SIGHUP SIGALRM SIGPIPE ensure_running "
    "getuid geteuid getgid getegid getgroups chown fchown fchmod getxattr setxattr listxattr "
    "sched_getaffinity statvfs sysconf killpg fork O_NOFOLLOW O_DIRECTORY O_NONBLOCK".split()
)

class Hiding(types.ModuleType):
    def __getattribute__(self, name):
        if name in HIDDEN and sys._getframe(1).f_globals["__name__"].startswith(("threshgrid", "__main__")):
            raise AttributeError(name)
        return super().__getattribute__(name)

os.__class__ = signal.__class__ = resource_tracker.__class__ = Hiding
"""


def build(out, *options):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", out, *options, ROOT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = out.glob("*.whl")
    return wheel


def contents(wheel):
    with ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `build` does by default."""
    return build(tmp_path_factory.mktemp("dist"))


def test_the_wheel_holds_all_of_threshgrid_and_nothing_else(wheel):
    files = contents(wheel)
    tops = {name.partition("/")[0] for name in files}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"threshgrid"}
    assert files["threshgrid/cluster/slurm/launch.sh"] == (ROOT / "slurm/launch.sh").read_bytes()
    sources = {
        Path(folder, name).relative_to(ROOT).as_posix()
        for folder, _, names in os.walk(ROOT / "threshgrid", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert {"threshgrid/report/assets/page.html", "threshgrid/tasks/study/builtin/demo.toml"} < sources
    assert {name for name in files if name.startswith("threshgrid/")} == sources


def test_a_clone_builds_the_same_wheel_as_the_sdist(wheel, tmp_path):
    assert contents(build(tmp_path, "--wheel")) == contents(wheel)


def test_the_wheel_runs_beside_a_users_modules_and_without_posix_calls(wheel, tmp_path):
    site, home = tmp_path / "site", tmp_path / "home"
    with ZipFile(wheel) as archive:
        archive.extractall(site)
    (site / "sitecustomize.py").write_text(HIDE_POSIX)
    classifiers = {"logistic_regression": {}, "xgboost": {"params": {"n_estimators": 5}}}
    write_study(home, small_study(classifiers=classifiers, tune_on="out_of_fold"))
    for name in ("tasks", "cluster", "threshold"):
        (home / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, "-c", *arguments],  # which puts the user's folder first on the path
            cwd=home,
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    found = python("import os, threshgrid; print(hasattr(os, 'getuid'), threshgrid.__file__)")
    assert found.strip() == f"False {site / 'threshgrid' / '__init__.py'}"
    for line in (
        "run study.toml --out run --workers 1",
        "status run",
        "fit run --out model",
        "predict model data.csv --out scored.csv",
    ):
        python("from threshgrid.cli.main import main; main()", *line.split())
    assert (home / "run/report.html").is_file()
    assert roc_auc_score(rare_events().y, pd.read_csv(home / "scored.csv").score) > 0.85


def test_memory_is_measured_without_proc(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "Path", lambda path: tmp_path / path.lstrip("/"))
    assert 10 * 2**20 < meter.Meter().peak_memory < 100 * 2**30
