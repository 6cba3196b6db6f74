"""One driver at a time, on file systems whose locks are local to a machine or missing."""

import errno
import fcntl
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from studies import batches_of, plan_of, rare_events, small_study, wait_until

from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.store import files, liveness
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.liveness import Holder
from threshgrid.tasks.units.work import run_batch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(liveness, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(liveness, "LOCK_PATIENCE_SECONDS", 0)
    return RunFolder(tmp_path)


def break_flock(monkeypatch, code):
    """With no code, every lock is granted, as it is when the holder is on another GPFS node."""

    def flock(*_):
        if code:
            raise OSError(code, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)


def left_by(folder, seconds_ago=0, **holder):
    folder.lock_path.touch()
    folder.holder_path.write_text(Holder(**{"host": "other", "pid": 1} | holder).model_dump_json())
    os.utime(folder.holder_path, (time.time() - seconds_ago,) * 2)


@contextmanager
def no_waiting(caplog):
    with caplog.at_level("INFO", "threshgrid"):
        yield
    assert "Waiting" not in caplog.text


@pytest.mark.parametrize(
    ("code", "host"),
    [(None, "other"), (524, "other"), (524, "same"), (errno.ENOSYS, "same"), (errno.ENOLCK, "other")],
)
def test_a_live_driver_keeps_its_folder_whatever_the_lock_says(folder, monkeypatch, code, host):
    break_flock(monkeypatch, code)
    with folder.lock():
        if host == "other":
            monkeypatch.setattr(socket, "gethostname", lambda: "login1")
        (unfinished := folder.path / ".0123456789ab.partial").touch()
        assert folder.is_in_use()
        with pytest.raises(InputError, match="in use by another run on"):
            folder.refuse_if_unusable()
        with pytest.raises(InputError, match="in use"), folder.lock():
            pass
        assert folder.is_in_use() and unfinished.exists()
    assert not folder.is_in_use() and not folder.holder_path.exists()


def test_the_heartbeat_goes_on_whatever_the_driver_does(folder):
    with folder.lock():
        os.utime(folder.holder_path, (0, 0))
        wait_until(lambda: folder.holder_path.stat().st_mtime > 1e9, "a beat", seconds=30)


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_driver_killed_on_this_machine_frees_the_folder_at_once(folder, monkeypatch, caplog, has_locks):
    pid = os.getpid()  # with locks, it does not matter that the number is in use again
    if not has_locks:
        break_flock(monkeypatch, 524)
        with subprocess.Popen(["true"]) as gone:
            pid = gone.pid
    left_by(folder, host=socket.gethostname(), pid=pid)
    assert not folder.is_in_use()
    with no_waiting(caplog), folder.lock():
        assert folder.is_in_use()


def test_a_driver_requeued_onto_another_machine_goes_on_at_once(folder, monkeypatch, caplog):
    left_by(folder, job="mini/7", restarts=1)
    monkeypatch.setenv("SLURM_CLUSTER_NAME", "mini")
    for job, restarts, is_in_use in (("8", "2", True), ("7", "1", True), ("7", "2", False)):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        assert folder.is_in_use() is is_in_use
    with no_waiting(caplog), folder.lock():
        assert Holder.model_validate_json(folder.holder_path.read_text()).restarts == 2


@pytest.mark.parametrize("seconds_ago", [0, -3600])
def test_a_driver_killed_on_another_machine_is_waited_out_even_if_its_clock_ran_ahead(
    folder, monkeypatch, seconds_ago
):
    left_by(folder, seconds_ago=121)
    assert not folder.is_in_use()
    left_by(folder, seconds_ago)
    assert folder.is_in_use()
    monkeypatch.setattr(liveness, "STALE_SECONDS", 0.2)
    with folder.lock():
        assert Holder.model_validate_json(folder.holder_path.read_text()).pid == os.getpid()


def test_a_driver_that_lost_the_folder_leaves_its_successors_record(folder):
    with folder.lock():
        left_by(folder)
    assert folder.is_in_use()


def test_a_full_disk_is_called_that_and_leaves_the_folder_free(folder, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Holder, "model_dump_json", fail)
    with pytest.raises(RunStopped, match="disk is full"), folder.lock():
        pass
    assert not folder.is_in_use()


def test_a_worker_waits_for_a_manifest_only_where_nfs_may_hide_it(tmp_path, monkeypatch):
    plan = plan_of(small_study(), tmp_path / "run", rare_events())
    plan.save()
    folder, batch = plan.folder, batches_of(plan)[0]
    hidden = folder.manifest_path.rename(tmp_path / "hidden")
    monkeypatch.setattr(files, "mount_of", lambda _: files.Mount(Path("/"), "ext4"))
    with pytest.raises(RunStopped, match="cannot see this run"):
        run_batch(batch)

    monkeypatch.setattr(files, "mount_of", lambda _: files.Mount(Path("/"), "nfs4"))
    threading.Timer(0.2, hidden.rename, [folder.manifest_path]).start()
    assert [outcome.error for outcome in run_batch(batch)] == [None]


@pytest.mark.skipif(not Path("/proc/mounts").exists(), reason="needs Linux")
def test_the_mount_of_a_path_is_the_nearest_one():
    assert files.mount_of(Path("/proc/no/such/file")) == (Path("/proc"), "proc")
