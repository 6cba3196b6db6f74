"""The driver's decisions in cases that a small test SLURM cannot stage, against a scripted queue."""

import re
from types import SimpleNamespace

import pytest

from threshgrid.cluster.slurm import fleet as fleet_module
from threshgrid.cluster.slurm.fleet import Fleet
from threshgrid.cluster.slurm.pool import death_with_job
from threshgrid.cluster.slurm.queue import Queue
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store.folder import RunFolder, SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings


class Site:
    def __init__(self, folder):
        self.jobs, self.now, self.cap, self.answers, self.listings = {}, 0.0, 100, True, 0
        self.folder, self.refusal, self.others = folder, "QOSMaxSubmitJobPerUserLimit", []

    def sweep(self, *_):
        self.live_at_sweeps = [*getattr(self, "live_at_sweeps", []), self.live()]

    def start_job(self):
        if len(self.live()) >= self.cap:
            raise SlurmError(f"sbatch: error: {self.refusal}")
        job_id = str(len(self.jobs) + 1)
        self.put(job_id, "PENDING")
        return job_id

    def stop_job(self, job_id):
        if self.jobs[job_id].is_live:
            self.put(job_id, "CANCELLED")

    def listing(self, _):
        self.listings += 1
        if not self.answers:
            raise SlurmError("Socket timed out on send/recv operation")
        return list(self.jobs.values())

    def put(self, job_id, state, reason=""):
        self.jobs[job_id] = SlurmJob(id=job_id, name="run", state=state, reason=reason)

    def live(self):
        return [job.id for job in self.jobs.values() if job.is_live]

    def tick(self, wanted, staffed="", busy="", seconds=60):
        """Job ids have one digit, so a string stands for a set of them."""
        self.now += seconds
        for _ in range(2):  # to ask, and to act on the answer
            self.fleet.tend(wanted, set(staffed), set(busy))

    def wait(self, seconds, wanted=1, staffed=""):
        for _ in range(seconds):
            self.tick(wanted, staffed, seconds=1)


@pytest.fixture
def site(tmp_path, monkeypatch, outside_any_job):
    site = Site(RunFolder(tmp_path))
    monkeypatch.setattr(fleet_module, "time", SimpleNamespace(monotonic=lambda: site.now))
    monkeypatch.setattr(fleet_module, "sweep_after_driver", site.sweep)
    monkeypatch.setattr(Queue, "jobs_named", site.listing)
    monkeypatch.setattr(Queue, "other_jobs", lambda *_: site.others)
    monkeypatch.setattr(Queue, "cancel", site.stop_job)
    site.fleet = Fleet(site, SlurmSettings(nodes=2), site.folder)
    return site


def test_a_cap_on_submitted_jobs_means_fewer_until_it_lifts(site):
    site.cap = 1
    site.tick(2)
    assert site.live() == ["1"]
    site.cap = 2
    site.tick(2)
    assert site.live() == ["1", "2"]


def test_waiting_jobs_are_given_back_before_idle_ones_and_busy_ones_never(site):
    site.tick(3)
    site.put("2", "RUNNING")
    site.put("3", "RUNNING")
    site.tick(2, staffed="23", busy="3")
    assert site.live() == ["2", "3"]
    site.tick(0, staffed="23", busy="3")
    assert site.live() == ["3"]


def test_a_long_wait_is_no_error_and_spares_the_controller(site):
    site.tick(1, seconds=0)
    site.put("1", "PENDING", "QOSGrpCpuLimit")
    site.wait(60)
    assert site.listings <= 5
    site.wait(3540)
    assert site.live() == ["1"]
    assert site.listings <= 5 + 3540 / 30


def test_a_job_that_loses_its_workers_is_looked_up_at_once(site):
    site.tick(1)
    for job in "123":
        site.put(job, "RUNNING")
        site.wait(40, staffed=job)
        site.put(job, "COMPLETING")
        site.wait(1)
        site.put(job, "CANCELLED")
        site.wait(3)
        assert site.fleet.endings[job] == "CANCELLED"


def test_asking_to_look_soon_again_and_again_backs_off(site):
    site.tick(1)
    site.put("1", "RUNNING")
    site.wait(100, staffed="1")
    seen = [site.listings]
    for _ in range(300):
        site.fleet.look_soon()
        site.wait(1, staffed="1")
        seen.append(site.listings)
    assert seen[1] == seen[0] + 1 and seen[-1] <= seen[0] + 6 + 300 / 30


def test_a_listing_from_before_a_job_started_is_no_requeue(site):
    site.tick(1)
    site.tick(1, staffed="1")
    assert site.listings and site.fleet.members["1"].job.state == "RUNNING"


def test_the_sweep_comes_once_and_after_the_workers_have_their_slots(site):
    site.tick(2)
    site.put("1", "CANCELLED")
    site.put("2", "CANCELLED")
    site.tick(2)
    assert (site.live(), site.live_at_sweeps) == (["3", "4"], [["1", "2"]])


OTHER_JOB = SlurmJob(id="99", name="other", state="RUNNING")


@pytest.mark.parametrize("others", [[], [OTHER_JOB]])
def test_an_account_that_takes_no_job_stops_the_run_soon(site, others):
    site.cap, site.refusal, site.others = 0, "AssocMaxSubmitJobLimit", others
    with pytest.raises(InputError, match=r"no account, or that its time is spent\. Change account"):
        site.wait(150)


def test_a_cap_that_the_users_other_jobs_fill_is_waited_out_but_not_one_that_the_driver_fills(
    site, monkeypatch
):
    monkeypatch.setenv("SLURM_JOB_ID", "50")
    site.cap, site.others = 0, [OTHER_JOB]
    site.wait(1000)
    site.others = []
    with pytest.raises(InputError, match=r"driver's job uses all.*login node"):
        site.wait(1000)


def test_a_driver_that_holds_the_only_running_slot_says_so(site, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "50")
    site.tick(1)
    site.put("1", "PENDING", "QOSMaxJobsPerUserLimit")
    site.others = [OTHER_JOB]
    site.wait(600)
    site.others = []
    with pytest.raises(InputError, match=r"driver's job uses all that you may have running.*login node"):
        site.wait(150)


@pytest.mark.parametrize(
    "words",
    [
        "Batch job submission failed: Zero Bytes were transmitted or received",
        "Batch job submission failed: Rate limit exceeded",
        "Slurm backup controller in standby mode",
        "Unable to create job record, try again",
    ],
)
def test_an_outage_at_the_first_submission_is_waited_out(site, words):
    site.cap, site.refusal = 0, words
    site.wait(600)
    site.cap = 1
    site.wait(301)
    assert site.live() == ["1"]


def test_a_hopeless_reason_that_passes_is_no_error(site):
    site.tick(1)
    for reason in ("InvalidAccount", "Priority") * 3:
        site.put("1", "PENDING", reason)
        site.wait(90)
    assert site.live() == ["1"]


@pytest.mark.parametrize(
    ("reason", "setting"),
    [
        ("QOSMaxWallDurationPerJobLimit", "walltime"),
        ("QOSMaxMemoryPerJob", "memory"),
        ("AssocMaxCpuPerJobLimit", "cores"),
        ("InvalidAccount", "account"),
        ("QOSNotAllowed", "qos"),
        ("Job's account not permitted to use this partition (himem allows a not b)", "account or partition"),
        ("Job's QOS not permitted to use this partition (cpu denies low including low)", "qos or partition"),
    ],
)
def test_a_hopeless_wait_names_the_setting(site, reason, setting):
    site.tick(1)
    site.put("1", "PENDING", reason)
    with pytest.raises(InputError, match=re.escape(f"{reason}. Change {setting}")):
        site.wait(150)


def test_a_job_that_is_suspended_before_it_has_a_worker_is_waited_for(site):
    site.tick(2)
    site.put("1", "SUSPENDED")
    site.put("2", "PENDING", "QOSMaxJobsPerUserLimit")  # the suspended job holds the only slot
    site.wait(1000, wanted=2)
    site.put("1", "RUNNING")
    site.tick(2, seconds=400)  # it may have been resumed only just now
    assert site.live() == ["1", "2"]


def test_a_silent_controller_costs_no_job(site):
    site.tick(1)
    site.answers = False
    site.tick(1, seconds=3600)
    assert list(site.jobs) == site.live() == ["1"]


def test_a_job_that_sbatch_took_without_saying_so_is_cancelled(site):
    site.tick(1)
    site.put("9", "PENDING")
    site.tick(1)
    assert site.live() == ["1"]


def test_a_bad_node_does_not_stop_a_run_that_has_a_good_one(site):
    site.tick(2)
    site.put("1", "RUNNING")
    for _ in range(5):
        site.put(site.live()[-1], "FAILED")
        site.tick(2, staffed="1", busy="1")
        site.tick(2, staffed="1", busy="1")
    assert site.live() == ["1", "7"]


def test_jobs_are_replaced_only_while_units_finish(site):
    def time_out():
        (job,) = site.live()
        site.put(job, "TIMEOUT")
        site.tick(1, staffed=[job])

    site.tick(1)
    for _ in range(10):
        time_out()
        site.fleet.note_progress()
    for _ in range(6):
        time_out()
    with pytest.raises(RunStopped, match=r"7 worker jobs ended.*Raise walltime"):
        time_out()


@pytest.mark.parametrize(
    ("ending", "seconds", "blamed"),
    [
        ("CANCELLED", 100, False),
        ("PREEMPTED", 100, False),
        ("NODE_FAIL", 100, False),
        ("TIMEOUT", 70, False),
        ("TIMEOUT", 99, True),
        ("OUT_OF_MEMORY", 1, True),
    ],
)
def test_a_unit_is_blamed_only_for_what_a_new_job_would_not_mend(ending, seconds, blamed):
    assert death_with_job(ending, seconds, life=100).is_blamed is blamed
