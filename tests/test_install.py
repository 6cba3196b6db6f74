"""What users install: every form of the package, and a run on a system that is not Linux."""

import json
import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from studies import PATIENCE_SECONDS, ROOT, rare_events, small_study, write_study

from threshgrid.tasks.planning.plan import library_versions
from threshgrid.tasks.units import work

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


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def git(repository, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    return call("git", *identity, *arguments, cwd=repository)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What committing the working tree would give."""
    path = tmp_path_factory.mktemp("repository")
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name, follow_symlinks=False)
    for arguments in (["init"], ["add", "--all", "--force"], ["commit", "--no-verify", "--message=All"]):
        git(path, *arguments)
    return path


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which lies beside it. ROOT may hold stubs and caches, which must stay out."""
    out = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, ROOT)
    (wheel,) = out.glob("*.whl")
    return wheel


@pytest.fixture(params=["clone", "git URL", "ZIP", "sdist", "wheel"])
def source(request, repository, wheel, tmp_path):
    """What a user gives to `pip install`."""
    folder = tmp_path / "source"
    if request.param == "clone":
        git(repository, "clone", ".", folder)
    elif request.param == "ZIP":
        git(repository, "archive", f"--output={tmp_path / 'source.zip'}", "HEAD")
        with ZipFile(tmp_path / "source.zip") as archive:
            archive.extractall(folder)
    (sdist,) = wheel.parent.glob("*.tar.gz")
    return {"git URL": f"git+{repository.as_uri()}", "sdist": sdist, "wheel": wheel}.get(
        request.param, folder
    )


def test_git_holds_no_symbolic_link(repository):
    assert [
        line for line in git(repository, "ls-files", "--stage").splitlines() if line[:6] == "120000"
    ] == []


def test_the_wheel_holds_nothing_but_threshgrid(wheel):
    with ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"threshgrid"}


def test_every_source_installs_the_whole_package_and_runs_the_demo(source, repository, tmp_path):
    site = tmp_path / "site"
    alone = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
    call(sys.executable, "-m", "pip", "install", *alone, "--target", site, source)
    beside = ("cluster/", "tasks/", "threshold/", "slurm/launch.sh")
    whole = {name: content for name, content in contents(repository).items() if name.startswith(beside)}
    assert contents(site / "threshgrid") == whole | contents(repository / "threshgrid")

    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "timeout": PATIENCE_SECONDS}
    found = call(sys.executable, "-c", "import threshgrid.tasks as tasks; print(tasks.__file__)", **there)
    assert found.startswith(str(site))
    # Every classifier of the demo, on fewer folds and ratios.
    call(site / "bin/threshgrid", "run", "demo", "--folds=2", "--ratios=1:1", "--workers=1", **there)
    assert (tmp_path / "runs/demo/report.html").is_file()


@pytest.mark.parametrize(("present", "wanted"), [("xgboost", "xgboost"), ("xgboost_cpu", "xgboost-cpu")])
def test_the_install_script_takes_the_small_xgboost_unless_the_full_one_is_there(tmp_path, present, wanted):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / f"{present}-3.2.dist-info").mkdir()
    (site / "pip.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    printed = call(tmp_path / "venv/bin/python", ROOT / "tools/install", "dev")
    libraries, own = map(json.loads, printed.splitlines())
    names = {requirement.partition(">")[0] for requirement in libraries}
    assert {name for name in names if name.startswith(("xgboost", "threshgrid"))} == {wanted}
    assert {"numpy", "pytest", "mypy"} < names
    assert own[-2:] == ["--no-deps", str(ROOT)]


def test_the_small_xgboost_is_recorded_as_xgboost(tmp_path, monkeypatch):
    (tmp_path / "xgboost_cpu-9.9.dist-info").mkdir()
    (tmp_path / "xgboost_cpu-9.9.dist-info/METADATA").write_text("Name: xgboost-cpu\nVersion: 9.9\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        versions = library_versions()
    assert versions["xgboost"] == "9.9" and "catboost" not in versions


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
        # -c puts the user's folder first on the path.
        env = os.environ | {"PYTHONPATH": str(site)}
        return call(sys.executable, "-c", *arguments, cwd=home, env=env, timeout=PATIENCE_SECONDS)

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
    monkeypatch.setattr(work, "Path", lambda path: tmp_path / path.lstrip("/"))
    assert 10 * 2**20 < work.peak_memory() < 100 * 2**30
