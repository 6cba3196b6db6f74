"""`threshgrid plan --slurm`, as a check from the login node."""

from pathlib import Path

import pytest
from studies import command, small_study, write_study

from threshgrid.cluster.slurm import network
from threshgrid.cluster.slurm.preflight import preflight
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store import files
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.study.load import load_study

OTHER_MACHINES = "echo 'main*|cn1|cn1|16|64000|1-00:00:00'"


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "study", small_study(slurm={"interface": "lo"}))


def failure(study, *options):
    with pytest.raises(InputError) as caught:
        command("plan", study, "--slurm", "--out", study.with_name("run"), *options)
    assert not study.with_name("run").exists()
    return str(caught.value)


def check(study, out=None):
    return preflight(load_study(study), RunFolder(out or study.with_name("run")))


@pytest.mark.slurm
@pytest.mark.xdist_group("slurm")
def test_a_real_slurm_is_asked_about_the_partition_and_its_time_limit(study, small_partition):
    assert "Change partition" in failure(study, "--partition=nowhere")
    message = failure(study, f"--partition={small_partition}", "--walltime=5:01:00")
    assert "limit of 5:00:00" in message and "Change walltime" in message


def test_all_failures_come_at_once_and_each_names_its_setting(stand_ins, study):
    stand_ins.write(
        sbatch="refuse 'Invalid account or account/partition combination specified'", sinfo=OTHER_MACHINES
    )
    study.with_name("data.csv").unlink()
    message = failure(study, "--interface=ib9", "--walltime=2-00", "--setup=if true")
    for remedy in ("account", "walltime", "interface", "setup", "path"):
        assert message.count(f"Change {remedy} under") == 1


def test_a_folder_that_cannot_be_a_run_folder(stand_ins, study):
    with pytest.raises(InputError, match="Give --out"):
        check(study, study.with_name("data.csv") / "run")


def test_a_cap_is_a_failure_unless_other_jobs_fill_it(stand_ins, study, caplog):
    stand_ins.write(sbatch="refuse QOSMaxSubmitJobPerUserLimit", squeue="echo '9|RUNNING|None|cn1|other'")
    assert not check(study).is_accepted and "was not checked" in caplog.text
    stand_ins.write(sbatch="refuse AssocMaxSubmitJobLimit")
    assert "Change account" in failure(study)


@pytest.fixture
def on_a_cluster(stand_ins, monkeypatch):
    """A login node with shared folders under /work and /home, a disk of its own, and /dev/shm."""
    kinds = {"/work": "lustre", "/home": "nfs4", "/dev/shm": "tmpfs", "/": "xfs"}

    def mount_of(path):
        return next(files.Mount(Path(top), kind) for top, kind in kinds.items() if path.is_relative_to(top))

    stand_ins.write(sinfo=OTHER_MACHINES)
    monkeypatch.setattr("threshgrid.cluster.slurm.preflight.mount_of", mount_of)
    monkeypatch.setattr(network, "addresses", lambda: {"lo": "10.1.0.5"})


def test_a_run_folder_or_data_that_the_nodes_cannot_see(on_a_cluster, study, caplog):
    with pytest.raises(InputError, match=r"own scratch space.*Give --out"):
        check(study, "/dev/shm/no-such-run")
    assert "data.csv is on this machine's own disk" in caplog.text and "--data FILE" in caplog.text


def test_a_download_in_a_home_that_the_nodes_may_lack(on_a_cluster, monkeypatch, caplog):
    monkeypatch.setattr("threshgrid.cluster.slurm.preflight.check_run_folder", lambda *_: None)
    monkeypatch.setattr("socket.gethostbyname", lambda _: "10.1.0.5")
    for place, is_named in (("/work/data", False), ("/home/me/.cache", True)):
        monkeypatch.setenv("THRESHGRID_DATA", place)
        check("paper", "/work/me/run")
        assert ("set THRESHGRID_DATA" in caplog.text) is is_named


def test_the_drivers_job_is_tried_too(stand_ins, study, caplog):
    stand_ins.write(sinfo="echo 'debug*|a|127.0.0.1|16|64000|2:00:00'")
    assert check(study).driver_options == ["--time=2:00:00"]

    stand_ins.write(
        sbatch="asks --mem && [[ $* != *--mem=0* ]] && refuse '--mem is not allowed'; echo 1", sinfo=""
    )
    assert check(study).driver_options == ["--mem=0"]

    stand_ins.write(sbatch="asks --mem && refuse '--mem is not allowed'; echo 1")
    assert check(study).driver_options is None and "from a login node instead" in caplog.text


def test_a_machine_without_slurm_still_gets_the_script(study, monkeypatch, caplog, outside_any_job):
    monkeypatch.setenv("PATH", "")
    planned = command("plan", study, "--slurm", "--out", study.with_name("run"), "--interface=ib0")
    assert "#SBATCH --nodes=1" in planned.stdout and "no sbatch here" in caplog.text
