"""The driver's own end, on a real SLURM."""

import signal
from contextlib import suppress

import psutil
import pytest
from studies import wait_until

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

ONE_RUNS_ONE_WAITS = {"nodes": 2, "directives": ["--nodelist=node4"]}


def test_a_driver_goes_on_after_its_walltime_signal_and_after_a_requeue(project, slurm):
    project.write(**ONE_RUNS_ONE_WAITS)
    project.hold_after(1)
    driver = project.sbatch()

    project.wait_for_fits(2)
    earlier = project.workers()
    slurm("scancel", "--batch", "--signal=USR1", driver)
    wait_until(lambda: slurm.field(driver, "%T") == "PENDING", "the driver to requeue itself")
    slurm("scontrol", "hold", driver)
    wait_until(lambda: slurm.jobs() == [driver], "the workers to go")
    status = project.status()
    assert (len(earlier), status["state"], status["units"]["done"]) == (2, "queued", 1)

    project.hold_after(3)
    slurm("scontrol", "release", driver)
    project.wait_for_fits(4)
    slurm("scontrol", "requeue", driver)
    wait_until(lambda: not project.workers(), "the workers to go")
    project.release()

    project.assert_equals_local_run()
    assert project.fits() == 6 + 2  # only the two that were cut short ran again
    assert project.log().count("Dashboard:") == 3


def test_a_driver_that_is_cancelled_or_killed_leaves_nothing_and_can_be_resubmitted(project, slurm):
    project.write(**ONE_RUNS_ONE_WAITS)
    project.hold_after(1)
    driver = project.sbatch()
    project.wait_for_fits(2)
    assert project.workers("PENDING")
    slurm("scancel", driver)
    project.assert_nothing_is_left()

    project.release()
    (project.cues / "hold-gil").write_text("3")  # such a worker cannot notice that its driver is gone
    driver = project.sbatch()
    project.wait_for_fits(4)
    assert project.workers("PENDING")
    wait_until(project.heartbeat, "a heartbeat")
    process = psutil.Process(project.driver_pid())
    for each in (*process.children(), process):  # as when its node fails
        with suppress(psutil.NoSuchProcess):
            each.kill()
    project.assert_nothing_is_left()
    status = project.status()
    assert (status["state"], status["units"]["done"]) == ("stopped", 2)
    assert [job["state"] for job in status["jobs"]] == ["FAILED", "CANCELLED", "CANCELLED"]

    (project.cues / "hold-gil").unlink()
    project.sbatch(arguments=["--nodes=1"])
    project.assert_equals_local_run()
    assert project.fits() == 6 + 2


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_driver_on_a_login_node_shows_the_wait_and_takes_its_jobs_along(project, sent, status):
    project.write(nodes=2)
    driver = project.start_on_login_node("--directive=--begin=now+1hour")
    wait_until(lambda: project.log().count("waits in the queue: BeginTime") == 2, "the reason to be shown")

    driver.send_signal(sent)
    assert driver.wait(timeout=180) == status
    project.assert_nothing_is_left()
