"""The driver's decisions in cases that a small test SLURM cannot stage, against a scripted queue."""

from types import SimpleNamespace

import pytest

from threshgrid.cluster.slurm import fleet as fleet_module
from threshgrid.cluster.slurm import queue
from threshgrid.cluster.slurm.fleet import Fleet
from threshgrid.cluster.slurm.pool import death_with_job
from threshgrid.cluster.slurm.shell import SlurmError
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.heartbeat import SlurmJob
from threshgrid.tasks.study.slurm import SlurmSettings


class Site:
    def __init__(self, folder):
        self.jobs, self.now, self.cap, self.answers, self.listings = {}, 0.0, 100, True, 0
        self.folder = folder

    def start_job(self):
        if len(self.live()) >= self.cap:
            raise SlurmError("sbatch: error: QOSMaxSubmitJobPerUserLimit")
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
        self.fleet.watch(set(staffed) & self.fleet.members.keys())
        self.fleet.resize(wanted, set(busy))


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(RunFolder(tmp_path))
    monkeypatch.setattr(fleet_module, "time", SimpleNamespace(monotonic=lambda: site.now))
    monkeypatch.setattr(queue, "jobs_named", site.listing)
    monkeypatch.setattr(queue, "cancel", site.stop_job)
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
    site.tick(1)
    site.put("1", "PENDING", "QOSGrpCpuLimit")
    for _ in range(3600):
        site.tick(1, seconds=1)
    assert site.live() == ["1"]
    assert site.listings < 200


@pytest.mark.parametrize(
    ("reason", "setting"),
    [
        ("QOSMaxWallDurationPerJobLimit", "walltime"),
        ("QOSMaxMemoryPerJob", "memory"),
        ("AssocMaxCpuPerJobLimit", "cores"),
        ("InvalidAccount", "account"),
        ("QOSNotAllowed", "qos"),
    ],
)
def test_a_hopeless_wait_names_the_setting(site, reason, setting):
    site.tick(1)
    site.put("1", "PENDING", reason)
    with pytest.raises(InputError, match=f"{reason}. Change {setting}"):
        site.tick(1)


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
