"""Nothing is lost or mixed, whatever happens to real processes."""

import json
import os
import shutil
import signal
import subprocess
import urllib.request
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from studies import THRESHGRID, environment, run_here, small_study, threshgrid, wait_until, write_study

from threshgrid.tasks.digest import derive_seed
from threshgrid.tasks.store.folder import RunFolder

UNITS = 12


class Project:
    def __init__(self, path):
        self.path, self.cues, self.out = path, path / "cues", path / "runs/study"
        classifiers = {"cued": {"estimator": "estimators.Cued", "params": {"cues": str(self.cues)}}}
        self.study = write_study(path, small_study(classifiers=classifiers, iterations=2))
        self.unbroken = run_here(self.study, path / "unbroken")
        self.forget_fits()
        self.started = []

    def cue(self, name, number):
        (self.cues / name).write_text(str(number))

    def uncue(self):
        for path in self.cues.iterdir():
            if path.is_file():
                path.unlink()

    def fits(self):
        return len(list(self.cues.glob("fits/*")))

    def forget_fits(self):
        shutil.rmtree(self.cues / "fits")

    def start(self, *options):
        """In a process group of its own, as a shell would."""
        command = [THRESHGRID, "run", "study.toml", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(
            subprocess.Popen(command, cwd=self.path, env=environment(), process_group=0, **pipes)
        )
        return self.started[-1]

    def run(self, *options):
        return threshgrid("run", "study.toml", *options, cwd=self.path)

    def status(self):
        return json.loads(threshgrid("status", self.out, "--json").stdout)

    def resume_and_compare(self, fits):
        self.uncue()
        self.forget_fits()
        resumed = self.run("--workers", "1")
        assert resumed.returncode == 0, resumed.stderr
        assert self.fits() == fits
        pd.testing.assert_frame_equal(
            pd.read_parquet(self.out / "results.parquet"), self.unbroken, check_exact=True
        )


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def all_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def test_ctrl_c_keeps_finished_units_and_a_live_folder_is_guarded(project):
    project.cue("hold", 5)
    driver = project.start("--workers", "2")
    wait_until(lambda: project.fits() == 7, "both workers to be held")
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]

    listening = [c.laddr for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    status = project.status()
    assert (status["state"], status["units"]["done"]) == ("running", 5)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert all(b"Bokeh" in direct.open(status["dashboard"]).read() for _ in range(2))
    second = project.run()
    assert (second.returncode, "in use" in second.stderr) == (2, True)

    os.killpg(driver.pid, signal.SIGINT)
    _, errors = driver.communicate(timeout=120)
    assert driver.returncode == 130
    assert f"Dashboard: {status['dashboard']}" in errors
    assert "Traceback" not in errors
    assert "\x1b" not in errors
    wait_until(lambda: all_gone(family), "the workers to end", seconds=30)
    project.resume_and_compare(fits=UNITS - 5)


def test_after_kill_9_no_worker_stays_and_a_truncated_unit_is_recomputed(project):
    project.cue("hold-gil", 4)
    driver = project.start("--workers", "1")
    wait_until(lambda: project.fits() == 5, "the worker to hold the GIL")
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    wait_until(lambda: all_gone(children), "the workers to end", seconds=30)

    assert project.status()["state"] == "stopped"
    unit_file = next((project.out / "journal").glob("*.zip"))
    unit_file.write_bytes(unit_file.read_bytes()[:-100])
    project.resume_and_compare(fits=UNITS - 3)


def test_units_that_raise_or_kill_their_worker_fail_alone(project, monkeypatch):
    project.cue("raise", derive_seed(0, "model", 0, 1, "outer"))
    project.cue("kill", derive_seed(0, "model", 1, 1, "outer"))

    # Dask would close the slot of a worker that is not back within this time.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "10ms")
    failed = project.run("--workers", "2", "--ratios", "original")
    assert failed.returncode == 1
    assert "Traceback" not in failed.stderr
    status = project.status()
    assert status["units"] == {"total": 6, "done": 4, "failed": 2, "left": 0}
    raised, killed = status["failures"]
    assert (raised["iteration"], raised["fold"], killed["iteration"], killed["fold"]) == (0, 1, 1, 1)
    assert "worker died" in killed["error"]
    shown = threshgrid("status", project.out)
    assert shown.returncode == 1
    assert 'raise ArithmeticError("cued to fail")' in shown.stdout
    assert set(pd.read_csv(project.out / "tables/thresholds.csv").folds) == {4}
    project.resume_and_compare(fits=2 + 6)


@pytest.fixture
def small_disk(project):
    project.out.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", project.out]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield project.out
    subprocess.run(["umount", "--lazy", project.out], check=True)


def test_a_full_disk_stops_the_run_and_it_goes_on_later(project, small_disk):
    project.cue("hold", 4)
    driver = project.start("--workers", "1")
    wait_until(lambda: project.fits() == 5, "the worker to be held")
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    project.uncue()
    _, errors = driver.communicate(timeout=120)
    assert driver.returncode == 1
    assert "The disk is full" in errors
    assert "Traceback" not in errors

    (small_disk / "filler").unlink()
    done = len(RunFolder(small_disk).read_ledger().finished_units)
    assert 4 <= done < UNITS
    project.resume_and_compare(fits=UNITS - done)
