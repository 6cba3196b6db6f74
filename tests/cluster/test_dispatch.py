"""The dispatcher on a real Dask scheduler, with workers that are threads of this process."""

import threading
import time
import urllib.request

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from studies import plan_of, rare_events, run_here, small_study

import threshgrid
from threshgrid.cluster.dispatch import Dispatcher
from threshgrid.cluster.local import LocalPool, worker_count
from threshgrid.tasks.errors import InputError
from threshgrid.tasks.units.work import Outcome

FRAME = rare_events()
under_way, seen, lock = set(), [], threading.Lock()


@pytest.fixture(scope="module")
def client():
    loopback = {
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=4, threads_per_worker=1, processes=False, **loopback) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def dispatch(client, tmp_path, task, **changes):
    seen.clear()
    plan = plan_of(small_study(**changes), tmp_path, FRAME)
    plan.save()
    dispatcher = Dispatcher(LocalPool(client), plan.folder, plan.backlog, task)
    list(dispatcher.ticks())
    return dispatcher, plan.folder


def short_of_memory(batch):
    """Units of fold 0 fit in memory only with no neighbour, and those of fold 1 never do."""
    with lock:
        under_way.add(batch.requests[0].unit)
        crowded = len(under_way) > 1
    time.sleep(0.05)
    with lock:
        crowded |= len(under_way) > 1
        under_way.remove(batch.requests[0].unit)
    failed = [request.unit.fold == 1 or (request.unit.fold == 0 and crowded) for request in batch.requests]
    return [Outcome(0.05, "MemoryError" if fails else None, fails) for fails in failed]


def note_threads(batch):
    seen.append(batch.threads)
    return [Outcome(0.01)] * len(batch.requests)


def test_a_unit_short_of_memory_is_retried_with_fewer_neighbours(client, tmp_path):
    dispatcher, folder = dispatch(client, tmp_path, short_of_memory, iterations=2)
    assert (dispatcher.done, dispatcher.failed) == (8, 4)
    failures = folder.read_table("attempts").to_pandas()
    assert set(failures.fold) == {1}
    assert failures.error.str.contains("3 times, at last alone, and it ran out of memory").all()


def test_cores_that_would_idle_are_lent_as_threads(client, tmp_path):
    dispatch(client, tmp_path, note_threads, folds=2, ratios=["original"])
    assert seen == [2, 2]


def test_worker_count_heeds_cores_and_memory(tmp_path):
    backlog = plan_of(small_study(), tmp_path, FRAME).backlog
    assert worker_count(backlog, cores=8, memory=64 * 2**30) == 8
    assert worker_count(backlog, cores=8, memory=2**30) == 2
    assert worker_count(backlog, cores=8, memory=2**20) == 1


def test_a_dataframe_runs_on_any_client_with_named_tasks(client, tmp_path):
    run = threshgrid.run(small_study(), tmp_path / "dask", client, data=FRAME)
    assert run.complete
    pd.testing.assert_frame_equal(
        run.results, run_here(small_study(), tmp_path / "plain", FRAME), check_exact=True
    )
    names = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert {"1:1 logistic_regression", "orig logistic_regression", "gather", "reduce"} <= set(names)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"Bokeh" in direct.open(client.dashboard_link).read()


def test_a_dataframe_needs_a_name_when_there_are_several_data_sets(client, tmp_path):
    study = {"datasets": {"one": {"label": "y"}, "two": {"label": "y"}}}
    with pytest.raises(InputError, match="one, two"):
        threshgrid.run(study, tmp_path, client, data=FRAME)
