"""The `[slurm]` table and the scripts that come of it. None of this needs SLURM."""

import subprocess
import tomllib

import pytest
from studies import ROOT, small_study
from typer.testing import CliRunner

from threshgrid.cli.main import app
from threshgrid.cli.options import StudyOptions
from threshgrid.cluster.slurm import shell
from threshgrid.cluster.slurm.preflight import jobs_for
from threshgrid.cluster.slurm.script import job_name, worker_script
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study
from threshgrid.tasks.study.slurm import SlurmSettings, minutes

LAUNCHER = ROOT / "slurm/launch.sh"


pytestmark = pytest.mark.usefixtures("outside_any_job")


def settings(**table):
    return load_study(small_study(slurm=table)).slurm


def header(**table):
    lines = worker_script(settings(**table), RunFolder("/runs/a"), 16).splitlines()
    return [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")]


def test_the_default_job_is_one_of_the_papers_nodes():
    assert header()[1:] == [
        '--output="/runs/a/slurm/worker-%j.log"',
        *("--nodes=1", "--ntasks=1", "--cpus-per-task=16", "--mem=28000M", "--time=2:00:00", "--no-requeue"),
    ]


@pytest.mark.parametrize(
    ("line", "directive"),
    [
        ('memory = "32GB"', "--mem=32G"),
        ('memory = "1.5 gib"', "--mem=1536M"),
        ("cores = 4", "--mem=7000M"),
        ("walltime = 04:30:00", "--time=04:30:00"),
        ("walltime = 90", "--time=90"),
        ("account = 12345", "--account=12345"),
        ('directives = "#SBATCH --exclusive"', "--exclusive"),
    ],
)
def test_settings_as_people_write_them(line, directive):
    assert directive in header(**tomllib.loads(line))


@pytest.mark.parametrize("table", [{"skip_directives": ["mem"]}, {"directives": ["--mem-per-cpu=2G"]}])
def test_the_memory_directive_can_give_way(table):
    assert not [line for line in header(**table) if line.startswith("--mem=")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"memory": 32}, "with a unit"),
        ({"walltime": "two hours"}, "not a SLURM time"),
        ({"cores": 4, "processes": 5}, "do not fit"),
        ({"partition": "a\nrm x"}, "not a name"),
        ({"directives": ["--exclusive\nrm x"]}, "on one line"),
        ({"directives": ["-J mine"]}, "finds its jobs by their name"),
        ({"directives": ["--cpus-per-task=2"]}, "set `cores`"),
        ({"skip_directives": ["job-name"]}, "not a directive that can be skipped"),
        ({"partiton": "a"}, "Did you mean 'partition'"),
    ],
)
def test_bad_settings_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        settings(**table)


@pytest.mark.parametrize(
    ("walltime", "length"),
    [("5", 5), ("5:30", 5.5), ("2:05:30", 125.5), ("1-2", 1560), ("1-2:05", 1565), ("1-02:05:30", 1565.5)],
)
def test_each_of_slurms_time_formats(walltime, length):
    assert minutes(walltime) == length


def test_slurms_commands_see_no_variable_that_would_steer_them(monkeypatch):
    hostile = {"SBATCH_ARRAY_INX", "SBATCH_WAIT", "SLURM_MEM_PER_CPU", "SQUEUE_STATES", "SCANCEL_PARTITION"}
    for name in (*hostile, "SLURM_CONF"):
        monkeypatch.setenv(name, "1")
    seen = {line.partition("=")[0] for line in shell.call("env").splitlines()}
    assert "SLURM_CONF" in seen and not hostile & seen


def test_a_run_has_one_job_name_by_whatever_path(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    a, link, b = (job_name(RunFolder(tmp_path / name)) for name in ("a", "link", "b"))
    assert a == link != b


def test_a_path_that_would_break_out_of_a_directive_is_refused():
    with pytest.raises(InputError, match="line break"):
        worker_script(settings(), RunFolder("/runs/a\nrm x"), 1)


def test_options_change_only_their_own_settings(tmp_path):
    (tmp_path / "a.toml").write_text('data = {label = "y"}\nslurm = {cores = 8, partition = "a"}')
    changes = {SlurmSettings: {"partition": "b"}}
    slurm = StudyOptions(str(tmp_path / "a.toml"), slurm=True, changes=changes).request().study.slurm
    assert (slurm.cores, slurm.partition) == (8, "b")
    with pytest.raises(InputError, match="Add --slurm"):
        StudyOptions("paper", changes=changes).request()


@pytest.mark.parametrize("example", sorted((ROOT / "slurm/sites").iterdir()), ids=lambda path: path.name)
def test_site_examples_are_valid(example):
    script = worker_script(settings(**tomllib.loads(example.read_text())["slurm"]), RunFolder("/runs/a"), 1)
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_init_writes_the_launch_script_and_keeps_a_study(tmp_path):
    study = tmp_path / "mine.toml"
    study.write_text("mine")
    assert CliRunner().invoke(app, ["init", "--slurm", "--out", str(study)]).exit_code == 0
    assert ((tmp_path / "launch.sh").read_text(), study.read_text()) == (LAUNCHER.read_text(), "mine")


def launch(folder, *arguments):
    (folder / "launch.sh").write_text(LAUNCHER.read_text())
    env = {"PATH": f"{folder}/active:/usr/bin:/bin"}
    return subprocess.run(
        ["bash", "launch.sh", *arguments], cwd=folder, env=env, capture_output=True, text=True
    )


def test_launch_prefers_the_projects_environment_and_says_what_to_do_without_one(tmp_path):
    refused = launch(tmp_path)
    assert refused.returncode == 2 and "python3 -m venv .venv" in refused.stderr

    for place in ("active", ".venv/bin"):
        command = tmp_path / place / "threshgrid"
        command.parent.mkdir(parents=True)
        command.write_text(f'#!/bin/sh\nprintf "%s|" {place} "$THRESHGRID_STUDY" "$@"')
        command.chmod(0o755)
        assert launch(tmp_path, "--out", "a b").stdout == f"{place}|paper|run|--slurm|--out|a b|"


@pytest.mark.parametrize(
    ("directives", "asked"),
    [([], "--gres=gpu:2"), (["--gres=gpu:v100:2"], "--gres=gpu:v100:2"), (["--gpus=2"], "--gpus=2")],
)
def test_a_job_asks_for_its_gpus_once(directives, asked):
    assert [line for line in header(gpus=2, directives=directives) if "gpu" in line] == [asked]


def test_units_for_gpus_fill_jobs_by_their_gpus():
    assert [jobs_for(10, settings(gpus=2), 16, on_gpus) for on_gpus in (0, 2, 5, 10)] == [1, 1, 3, 4]
