"""A throw-away SLURM, and a project folder to submit from."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from studies import (
    ROOT,
    THRESHGRID,
    batches_of,
    environment,
    plan_of,
    run_here,
    small_study,
    threshgrid,
    wait_until,
    write_study,
)

from threshgrid.cluster.slurm import shell
from threshgrid.cluster.slurm.script import job_name, keys_path
from threshgrid.tasks.store.folder import RunFolder, read_heartbeat
from threshgrid.tasks.units.work import run_batch


class Slurm:
    def __call__(self, *command):
        return shell.call(*map(str, command)).strip()

    def field(self, job, code):
        return self("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--format={code}")

    def jobs(self, *filters):
        time.sleep(0.2)  # tests call this in a loop
        return self("squeue", "--noheader", "--format=%i", "--sort=i", *filters).split()

    def wait_for_empty_queue(self):
        wait_until(lambda: not self.jobs(), "an empty queue")

    def end_time_of(self, job):
        """SLURM looks for jobs past their limit every 30 s."""
        self("scontrol", "update", f"JobId={job}", "EndTime=now+1")


@pytest.fixture
def slurm():
    """Only ever a mini-slurm: these tests cancel every job in sight."""
    conf = os.environ.get("SLURM_CONF")
    if not (conf and Path(conf).with_name(".mini-slurm").exists()):
        leave = pytest.fail if os.environ.get("THRESHGRID_REQUIRE_SLURM") else pytest.skip
        leave('needs a test SLURM: eval "$(tools/mini-slurm up DIR)"')
    slurm = Slurm()
    yield slurm
    if jobs := slurm.jobs():
        slurm("scancel", *jobs)
    slurm.wait_for_empty_queue()


@pytest.fixture
def small_partition(slurm):
    slurm("scontrol", "create", "PartitionName=small", "Nodes=node1", "MaxTime=5:00:00")
    yield "small"
    slurm("scancel", "--partition=small")
    slurm.wait_for_empty_queue()
    slurm("scontrol", "delete", "PartitionName=small")


class StandIns:
    """Shell scripts in place of SLURM's commands, which note each call."""

    PRELUDE = r"""#!/bin/bash
    here=${0%/*}
    echo "${0##*/} [$SLURM_CLUSTERS] $*" >> "$here/calls"
    refuse() { printf 'sbatch: error: %s\n' "$@" >&2; exit 1; }
    asks() { grep -qE -- "^#SBATCH ($1)" <<< "$script"; }"""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        (path / "calls").touch()

    def write(self, **bodies):
        for name, body in bodies.items():
            reading = "script=$(cat)" if name == "sbatch" else ""
            (self.path / name).write_text("\n".join([self.PRELUDE, reading, body, ""]))
            (self.path / name).chmod(0o755)

    def calls(self, name=""):
        return [line for line in (self.path / "calls").read_text().splitlines() if line.startswith(name)]


@pytest.fixture
def outside_any_job(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SBATCH_", "SLURM_", "SLURMD_")) and name != "SLURM_CONF":
            monkeypatch.delenv(name)


@pytest.fixture
def stand_ins(tmp_path, monkeypatch, outside_any_job):
    """A site that accepts every job and lists nothing, until a test says otherwise."""
    stand_ins = StandIns(tmp_path / "stand-ins")
    stand_ins.write(sbatch="echo 1", squeue="", scancel="", sinfo="", scontrol="")
    monkeypatch.setenv("PATH", f"{stand_ins.path}:{os.environ['PATH']}")
    monkeypatch.setattr(shell, "RETRY_SECONDS", (0, 0, 0))
    return stand_ins


class Project:
    """A user's folder at its worst: an awkward name, and modules named like ours."""

    def __init__(self, root, slurm):
        self.slurm = slurm
        self.path = root / """it's a "study" $HOME"""
        self.cues = root / "cues"
        self.folder = RunFolder(self.path / "100%j run")
        self.drivers = []

    def write(self, **slurm):
        """Six units, of one fit each."""
        cued = {"estimator": "estimators.Cued", "params": {"cues": str(self.cues)}}
        slurm = {"processes": 1, "interface": "lo"} | slurm
        self.study = write_study(self.path, small_study(classifiers={"cued": cued}, slurm=slurm))
        self.cues.mkdir(exist_ok=True)
        for name in ("tasks", "cluster", "threshold"):
            (self.path / f"{name}.py").write_text("raise SystemExit('shadowed')")
        (self.path / ".venv").symlink_to(sys.prefix)

    def run_all_but_one_here(self):
        plan = plan_of(self.study, self.folder.path, None)
        plan.save()
        for batch in batches_of(plan)[1:]:
            run_batch(batch)
        shutil.rmtree(self.cues / "fits")

    def hold_after(self, fits):
        (self.cues / "hold.new").write_text(str(fits))
        (self.cues / "hold.new").replace(self.cues / "hold")

    def release(self):
        (self.cues / "hold").unlink()

    def fits(self):
        return len(list(self.cues.glob("fits/*")))

    def units_begun(self):
        """In order, each known by its seed and its number of rows."""
        fits = sorted(self.cues.glob("fits/*"), key=lambda fit: fit.stat().st_mtime)
        return [tuple(fit.name.split("-")[:2]) for fit in fits]

    def fitting_processes(self):
        return [psutil.Process(int(fit.name.split("-")[2])) for fit in self.cues.glob("fits/*")]

    def wait_for_fits(self, count):
        def ended():
            return all(driver.poll() is not None for driver in self.drivers) and not self.slurm.jobs()

        wait_until(lambda: self.fits() >= count or ended(), f"{count} fits to begin")
        assert self.fits() >= count

    def sbatch(self, *options, arguments=(), **variables):
        out = self.folder.path.name
        command = ["sbatch", "--parsable", *options, ROOT / "slurm/launch.sh", "--out", out, *arguments]
        env = environment(**variables)
        return subprocess.check_output([*command, "study.toml"], cwd=self.path, env=env, text=True).strip()

    def start_on_login_node(self, *arguments):
        command = [THRESHGRID, "run", "study.toml", "--slurm", "--out", self.folder.path.name, *arguments]
        with (self.path / "threshgrid-login.log").open("a") as log:
            self.drivers.append(subprocess.Popen(command, cwd=self.path, env=environment(), stderr=log))
        return self.drivers[-1]

    def log(self):
        return "".join(path.read_text() for path in sorted(self.path.glob("threshgrid-*.log")))

    def heartbeat(self):
        return read_heartbeat(self.folder)

    def driver_pid(self):
        return json.loads(self.folder.holder_path.read_text())["pid"]

    def status(self):
        return json.loads(threshgrid("status", self.folder.path, "--json").stdout)

    def workers(self, states="PENDING,RUNNING,COMPLETING"):
        return self.slurm.jobs(f"--name={job_name(self.folder)}", f"--states={states}")

    def assert_nothing_is_left(self):
        self.slurm.wait_for_empty_queue()
        assert not keys_path(self.folder).exists()
        assert "Traceback" not in self.log()

    def assert_equals_local_run(self):
        self.assert_nothing_is_left()
        results = pd.read_parquet(self.folder.results_path)
        pd.testing.assert_frame_equal(results, self.local_results(), check_exact=True)

    def local_results(self):
        """Leaves no trace among the cues, whose fits the tests count."""
        kept = self.cues.rename(self.cues.with_name("kept"))
        try:
            return run_here(self.study, self.cues.with_name("local"))
        finally:
            shutil.rmtree(self.cues)
            kept.rename(self.cues)


@pytest.fixture
def project(tmp_path, slurm):
    project = Project(tmp_path, slurm)
    yield project
    for driver in project.drivers:
        driver.kill()
        driver.wait()
    for log in (*project.path.glob("threshgrid-*.log"), *project.folder.slurm_path.glob("*.log")):
        print(f"--- {log.name}\n{log.read_text()}")  # shown if the test failed
