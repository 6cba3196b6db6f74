"""The driver's answer to SLURM's signals, where it does not lead to a requeue."""

import signal

import pytest

from threshgrid.cluster.slurm.signals import MAX_REQUEUES, heeding_slurm
from threshgrid.tasks.errors import RunStopped


@pytest.fixture(autouse=True)
def in_a_job_with_no_slurm_at_hand(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("PATH", "")
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR1)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(("restarts", "message"), [(MAX_REQUEUES, "20 times"), (0, "would not requeue")])
def test_a_driver_that_cannot_requeue_says_how_to_go_on(monkeypatch, restarts, message):
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
    with pytest.raises(RunStopped, match=f"{message}.*submit the run again"), heeding_slurm():
        signal.raise_signal(signal.SIGUSR1)


def test_a_second_signal_does_not_cut_the_clean_up_short():
    cleaned = []
    with pytest.raises(KeyboardInterrupt), heeding_slurm():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGUSR1)
            cleaned.append(True)
    assert cleaned
