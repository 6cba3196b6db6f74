"""Worker jobs on a real SLURM."""

import os
import shutil
import stat
import urllib.error
import urllib.request

import psutil
import pytest
from distributed import Client, Security
from routes import MIXED, routes_on
from studies import (
    PATIENCE_SECONDS,
    command,
    environment,
    plan_of,
    rare_events,
    small_study,
    threshgrid,
    wait_until,
)

from threshgrid.cluster.access import Keys
from threshgrid.cluster.pool import Demand
from threshgrid.cluster.slurm.pool import slurm_pool
from threshgrid.cluster.slurm.preflight import checked, preflight
from threshgrid.cluster.slurm.script import keys_path
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.study.load import load_study

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

HOSTILE = {
    "SBATCH_JOB_NAME": "other",
    "SBATCH_MEM_PER_NODE": "1G",
    "SBATCH_TIMELIMIT": "30",
    "SQUEUE_STATES": "FAILED",
    "SQUEUE_PARTITION": "other",
    "SCANCEL_STATE": "SUSPENDED",
}


def test_jobs_that_are_cancelled_or_reach_their_walltime_are_replaced(project, slurm):
    project.write(nodes=1, processes=2, memory="30GB", walltime="45")
    project.hold_after(0)
    driver = project.sbatch(**HOSTILE)

    project.wait_for_fits(2)
    (first,) = project.workers()
    assert slurm.field(first, "%C %m %l") == "16 30G 45:00"
    slurm.end_time_of(first)

    for fits in (4, 6):
        project.wait_for_fits(fits)
        (job,) = project.workers("RUNNING")
        slurm("scancel", job)
    wait_until(lambda: job not in project.workers(), "the job to end")
    begun = project.units_begun()
    assert set(begun[2:4]) == set(begun[4:6])  # a unit that was blamed would wait behind all the others
    project.release()

    project.assert_equals_local_run()
    assert (project.log().count("ended (TIMEOUT)"), project.log().count("ended (CANCELLED)")) == (1, 2)
    assert slurm.field(driver, "%T") == "COMPLETED"


def test_plan_prints_the_very_script_that_is_submitted(project, slurm):
    project.write(nodes=1, directives="--begin=now+1hour", setup="module load python")
    planned = command("plan", project.study, "--slurm", "--out", project.folder.path)
    assert "SLURM accepts the worker job" in planned.stderr and "sbatch launch.sh" in planned.stderr
    assert not slurm.jobs() and not project.folder.path.exists()

    plan = plan_of(project.study, project.folder.path, None)
    plan.save()
    with slurm_pool(checked(plan.manifest.study.slurm, plan.folder), Demand.of(plan)) as pool:
        pool.rescale(1)
        (job,) = wait_until(project.workers, "a job")
        submitted = slurm("scontrol", "write", "batch_script", job, "-")
    assert submitted.startswith("#!") and planned.stdout.endswith(submitted + "\n")


def test_a_unit_that_never_fits_in_the_walltime_fails_and_says_so(project, slurm, tmp_path, monkeypatch):
    """SLURM checks time limits only every 30 s, so here squeue calls a cancelled job timed out."""
    (tmp_path / "squeue").write_text(f'#!/bin/sh\n{shutil.which("squeue")} "$@" | sed s/CANCELLED/TIMEOUT/')
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    project.write(nodes=1)
    project.run_all_but_one_here()
    project.hold_after(0)
    driver = project.start_on_login_node()

    for attempt in (1, 2, 3):
        project.wait_for_fits(attempt)
        (job,) = project.workers("RUNNING")
        slurm("scancel", job)

    assert driver.wait(timeout=180) == 1
    project.assert_nothing_is_left()
    status = project.status()
    assert status["units"] == {"total": 6, "done": 5, "failed": 1, "left": 0}
    assert "Raise walltime" in status["failures"][0]["error"]


def test_a_run_is_private_shows_in_status_and_gives_idle_nodes_back(project):
    project.write(nodes=2, setup="ulimit -S -n 256")
    project.hold_after(0)
    driver = project.sbatch()
    project.wait_for_fits(2)
    workers = project.workers("RUNNING")
    wait_until(lambda: [job.state for job in project.heartbeat().jobs] == ["RUNNING"] * 3, "a heartbeat")

    assert all(each.rlimit(psutil.RLIMIT_NOFILE)[0] > 256 for each in project.fitting_processes())
    keys = Keys(keys_path(project.folder))
    assert_only_the_user_gets_in(keys)
    assert_http_stays_on_loopback(keys, project)

    status = project.status()
    assert (status["state"], status["units"]["left"]) == ("running", 6)
    assert [(job["id"], job["role"]) for job in status["jobs"]] == [
        (driver, "driver"),
        *((job, "worker") for job in workers),
    ]
    port = status["dashboard"].split(":")[2].removesuffix("/status")
    assert status["tunnel"].startswith(f"ssh -N -L {port}:127.0.0.1:{port} ")
    assert status["tunnel"] in project.log()
    assert status["tunnel"] in threshgrid("status", project.folder.path).stdout

    project.hold_after(5)  # all but the last
    wait_until(lambda: len(project.workers()) == 1 and project.fits() == 6, "the idle node to be given back")
    project.release()
    project.assert_equals_local_run()
    assert project.log().count("Submitted worker job") == 2


def assert_only_the_user_gets_in(keys):
    assert stat.S_IMODE(keys.path.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in keys.path.iterdir()} == {0o600}
    address = keys.address_path.read_text()
    assert address.startswith("tls://127.")

    stranger = Security.temporary()
    stranger.tls_ca_file = str(keys.certificate_path)  # trusts the scheduler, which must not trust it
    for target, security in ((address.replace("tls", "tcp"), None), (address, stranger)):
        with pytest.raises(OSError):
            Client(target, security=security, timeout=1, set_as_default=False)


def assert_http_stays_on_loopback(keys, project):
    heartbeat = project.heartbeat()
    with Client(keys.address_path.read_text(), security=keys.security(), set_as_default=False) as client:
        workers = client.scheduler_info()["workers"]
    assert all(address.startswith("tls://") for address in workers)
    assert [worker["nthreads"] for worker in workers.values()] == [1, 1]

    fitting = project.fitting_processes()
    pids = {project.driver_pid(), *(each.pid for each in fitting), *(each.ppid() for each in fitting)}
    listening = [
        each.laddr for each in psutil.net_connections() if each.pid in pids and each.status == "LISTEN"
    ]
    assert len(listening) == 2 + 3 * len(workers)  # TLS and HTTP for each, and TLS for each worker's nanny
    assert all(address.ip.startswith("127.") for address in listening)

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"Bokeh" in direct.open(heartbeat.dashboard).read()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        direct.open(heartbeat.dashboard.replace("/status", "/proxy/1/127.0.0.1/status"))


def test_a_one_node_partition_holds_the_driver_and_a_worker_that_crashes(project, small_partition):
    project.write()
    project.run_all_but_one_here()
    project.hold_after(0)
    project.sbatch(f"--partition={small_partition}")

    project.wait_for_fits(1)
    (job,) = project.workers()  # one unit needs one of the four nodes allowed
    assert project.slurm.field(job, "%P %C") == "small 15"
    project.fitting_processes()[0].kill()
    project.wait_for_fits(2)
    assert project.workers() == [job]
    project.release()
    project.assert_equals_local_run()


def test_a_run_queues_while_the_nodes_are_drained_and_waits_for_a_suspended_job(project, small_partition):
    slurm = project.slurm
    project.write(nodes=1, partition=small_partition)
    slurm("scontrol", "update", "NodeName=node1", "State=DRAIN", "Reason=maintenance")
    try:
        assert preflight(load_study(project.study), project.folder).driver_options
        with pytest.raises(InputError, match="Change cores"):
            command("plan", project.study, "--slurm", "--out", project.folder.path, "--cores=17")
        assert not slurm.jobs()
        project.hold_after(0)
        driver = project.start_on_login_node()
        wait_until(lambda: "waits in the queue" in project.log() or driver.poll(), "the job to be queued")
        (job,) = project.workers("PENDING")
    finally:
        slurm("scontrol", "update", "NodeName=node1", "State=RESUME")

    project.wait_for_fits(1)
    slurm("scontrol", "suspend", job)
    wait_until(lambda: f"Job {job} is suspended" in project.log(), "the driver to see it")
    project.release()
    slurm("scontrol", "resume", job)
    assert driver.wait() == 0
    assert (project.fits(), project.log().count("Submitted worker job")) == (6, 1)
    project.assert_equals_local_run()


def test_a_race_keeps_its_job_from_the_heat_to_the_final(project):
    project.write(nodes=1, processes=2)
    study = project.study.read_text().replace("iterations = 1", "iterations = 2")
    project.study.write_text(f"{study}\nfinalists = 1")
    assert project.start_on_login_node().wait() == 0
    assert "The first round is over, and cued" in project.log()
    assert len(list(project.folder.slurm_path.glob("*.log"))) == 1
    project.assert_equals_local_run()


def test_jobs_get_their_gpus_and_give_each_to_one_worker(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    settings = {"nodes": 1, "processes": 3, "gpus": 2, "interface": "lo"}
    plan = plan_of(small_study(**MIXED, iterations=2, slurm=settings), tmp_path, rare_events())
    plan.save()
    with slurm_pool(checked(plan.manifest.study.slurm, plan.folder), Demand.of(plan)) as pool:
        wait_until(lambda: pool.rescale(1) or pool.cores() == 3, "the workers")
        assert slurm.field(*slurm.jobs(), "%b").endswith("gpu:2")
        on_gpus, on_cores = routes_on(pool, plan)
    assert set(zip(on_gpus.worker.str[-1], on_gpus.visible, strict=True)) == {("0", "0"), ("1", "1")}
    assert "2" in set(on_cores.worker.str[-1])

    with pytest.raises(InputError, match="gpus or partition"):
        checked(plan.manifest.study.slurm.model_copy(update={"gpus": 3}), plan.folder)


def test_a_time_limit_ends_the_jobs_and_the_next_run_goes_on(project, slurm):
    project.write(nodes=1)
    project.hold_after(3)
    assert project.start_on_login_node("--time-limit", "1s").wait(PATIENCE_SECONDS) == 0
    project.assert_nothing_is_left()
    status = project.status()
    assert (status["state"], status["units"]["done"]) == ("complete", 3)
    assert "It left out 1 of 2 models" in status["time_limit"]
    project.release()
    assert project.start_on_login_node().wait(PATIENCE_SECONDS) == 0
    project.assert_equals_local_run()
