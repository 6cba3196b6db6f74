import gc
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

gc.set_threshold(50_000)  # with every library loaded, frequent collections take 5% of the time

# These need a tool or an install, or make many whole runs. `make test-slow` runs them.
SLOW_FILES = (
    "test_install.py",
    "test_paper.py",
    "test_promises.py",
    "api/test_examples.py",
    "api/test_going_on.py",
    "cluster/test_faults.py",
    "cluster/test_gpus.py",
    "cluster/test_time_limit.py",
    "deploy/test_blend.py",
    "deploy/test_destinations.py",
    "deploy/test_every_column.py",
    "report/test_manuscript.py",
    "tasks/intake/test_running.py",
    "tasks/tables/test_race.py",
)


@pytest.hookimpl(tryfirst=True)  # before xdist and -m read the marks
def pytest_collection_modifyitems(items):
    """Marks the slow tests, and keeps a file's tests on one worker, so that shared runs are made once."""
    for item in items:
        in_browser = "browser" in item.fixturenames
        if in_browser or item.get_closest_marker("slurm") or any(map(item.path.match, SLOW_FILES)):
            item.add_marker(pytest.mark.slow)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("browser" if in_browser else item.path.stem))


@pytest.fixture
def no_dask(monkeypatch):
    """Runs a request's units in this process, and notes the score sets that each had to compute."""
    from studies import batches_of  # slow to import

    from threshgrid import driver
    from threshgrid.tasks.units.work import run_batch

    computed = []

    def run_units(plan, *_):
        computed.extend(queue.sets for queue in plan.backlog.queues)
        for batch in batches_of(plan):
            run_batch(batch)

    monkeypatch.setattr(driver, "_run_graphs", run_units)
    monkeypatch.setattr(driver, "forking", nullcontext)
    monkeypatch.setattr(driver, "local_pool", lambda *_, **__: nullcontext(Mock(dashboard=None, tunnel=None)))
    return computed


@pytest.fixture
def only_results(monkeypatch):
    """A run gathers its results, and writes no CSV file or page, which take most of a small one's time."""
    monkeypatch.setattr("threshgrid.tasks.tables.reduction.Tables.write", lambda _: None)
    monkeypatch.setattr("threshgrid.outputs.write_report", lambda _: None)
