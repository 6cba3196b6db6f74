"""Settings that cannot work stop a run on a real SLURM, with the cause and the setting to change."""

import shlex
import socket
from functools import partial

import pytest

from threshgrid.cluster.slurm import fleet
from threshgrid.cluster.slurm.pool import slurm_pool
from threshgrid.cluster.slurm.preflight import checked
from threshgrid.cluster.slurm.script import keys_path
from threshgrid.driver import drive
from threshgrid.request import RunRequest
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]


def refusal(project, folder=None, **settings):
    project.write(nodes=1, **settings)
    study, folder = load_study(project.study), folder or project.folder
    with pytest.raises(InputError) as caught:
        drive(RunRequest(study, folder), partial(slurm_pool, checked(study.slurm, folder)))
    project.assert_nothing_is_left()
    return str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"partition": "nowhere"}, "invalid partition specified: nowhere", "Change partition"),
        ({"cores": 17}, "node configuration is not available", "Change cores, memory"),
        ({"memory": "1T"}, "node configuration is not available", "Change cores, memory"),
        ({"directives": "--constraint=magic"}, "Invalid feature", "Change directives"),
        ({"interface": "ib9"}, "'ib9' is not a valid network interface", "Change interface"),
    ],
)
def test_an_impossible_request_is_refused_before_anything_is_written(project, settings, cause, remedy):
    message = refusal(project, **settings)
    assert cause in message and remedy in message
    assert not project.folder.path.exists()


def test_a_refusal_that_comes_only_with_the_real_submission(project):
    project.write(partition="nowhere")
    study = load_study(project.study)
    with pytest.raises(InputError, match="invalid partition specified"):
        drive(RunRequest(study, project.folder), partial(slurm_pool, study.slurm))
    project.assert_nothing_is_left()


def test_a_walltime_past_the_partitions_limit(project, small_partition, monkeypatch):
    monkeypatch.setattr(fleet, "HOPELESS_SECONDS", 0)
    message = refusal(project, partition=small_partition, walltime="1-00")
    assert "PartitionTimeLimit" in message and "Change walltime" in message


def test_a_partition_that_is_closed_to_the_account(project, small_partition, monkeypatch):
    monkeypatch.setattr(fleet, "HOPELESS_SECONDS", 0)
    project.slurm("scontrol", "update", f"PartitionName={small_partition}", "AllowAccounts=others")
    message = refusal(project, partition=small_partition, account="mine")
    assert "Job's account not" in message and "Change account or partition" in message


def test_a_failing_setup_line(project):
    message = refusal(project, setup=["true", "modul load python", "echo too far"])
    assert "modul: command not found" in message and "Change setup" in message
    assert "too far" not in message


def test_a_job_that_hangs_before_its_worker_starts(project):
    message = refusal(project, setup="sleep 600", startup_seconds=1)
    assert "had no worker for 1 s" in message and "startup_seconds" in message


def test_workers_that_cannot_reach_the_driver(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address_path = shlex.quote(str(keys_path(project.folder) / "address"))
        message = refusal(project, setup=f"printf tls://127.0.0.1:{deaf.getsockname()[1]} > {address_path}")
    assert "cannot reach the driver" in message and "Set interface" in message


def test_a_run_folder_that_workers_cannot_see(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    only_here = RunFolder("/proc/self/cwd/private")  # another folder for a process that stands elsewhere
    message = refusal(project, only_here, directives="--chdir=/")
    assert "cannot see" in message and "Give --out a folder that all nodes share" in message
