"""The graph on real Dask schedulers, whose workers are threads of this process."""

import threading
import time
import urllib.request
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Reschedule, get_worker
from distributed.core import Status
from studies import PATIENCE_SECONDS, batches_of, plan_of, rare_events, run_here, small_study, wait_until
from threadpoolctl import threadpool_info

import threshgrid
from threshgrid.cluster import graph
from threshgrid.cluster.execution import Execution, PoolMap, Tracker
from threshgrid.cluster.graph import Machine
from threshgrid.cluster.local import worker_count
from threshgrid.cluster.pool import Death, Pool
from threshgrid.cluster.worker import DASK_SETTINGS
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.tasks.planning import backlog
from threshgrid.tasks.units.work import run_batch

FRAME = rare_events()
under_way, ended, seen, lock, gate = set(), set(), [], threading.Lock(), threading.Event()


@contextmanager
def cluster_of(workers, threads=1, settings=None):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        dask.config.set(settings or {}),
        LocalCluster(
            n_workers=workers, threads_per_worker=threads, processes=False, protocol="tcp", **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with cluster_of(4, settings=DASK_SETTINGS) as client:
        yield client


@pytest.fixture(autouse=True)
def fresh():
    seen.clear()
    gate.clear()
    yield
    gate.set()


def execute(pool, tmp_path, task=run_batch, **changes):
    """The last progress, the folder, and whether the workers wrote the tables."""
    plan, shown = plan_of(small_study(**changes), tmp_path, FRAME), []
    plan.save()
    is_reduced = Execution(pool, plan.folder, plan.backlog, shown.append, task).run()
    return shown[-1], plan.folder, is_reduced


def assert_same_as_without_dask(run, tmp_path, **changes):
    assert run.complete
    plain = run_here(small_study(**changes), tmp_path / "plain", FRAME)
    pd.testing.assert_frame_equal(run.results, plain, check_exact=True)


def held(batch):
    seen.append(batch)
    gate.wait()
    return run_batch(batch)


def test_the_whole_study_is_one_graph_that_waits_on_the_scheduler(client, tmp_path):
    def tasks(dask_scheduler):
        return [
            (
                task.prefix.name,
                task.state,
                sorted({one.prefix.name for one in task.dependencies}),
                task.worker_restrictions,
            )
            for task in dask_scheduler.tasks.values()
        ]

    arms = {"ratios": ["original"], "iterations": 6, "tune_on": ["out_of_fold"]}
    arms["classifiers"] = {"logistic_regression": {}, "extra_trees": {"params": {"n_estimators": 20}}}
    with ThreadPoolExecutor(1) as driver:
        running = driver.submit(execute, Pool(client), tmp_path, held, **arms)
        wait_until(lambda: len(seen) == 4, "every worker to start")
        found, first = client.run_on_scheduler(tasks), list(seen)
        gate.set()
        progress, folder, is_reduced = running.result()

    assert Counter((name, state) for name, state, _, _ in found) == {
        ("orig extra_trees", "processing"): 4,
        ("orig extra_trees", "queued"): 14,
        ("orig logistic_regression", "queued"): 18,
        ("pack", "waiting"): 3,
        ("packed", "waiting"): 1,
        ("judge", "waiting"): 6,
        ("gather", "waiting"): 1,
        ("reduce", "waiting"): 1,
    }
    inputs = {name: before for name, _, before, _ in found}
    assert [inputs[name] for name in ("reduce", "gather", "judge", "packed")] == [
        ["gather"],
        ["judge", "packed"],
        ["packed"],
        ["pack"],
    ]
    assert not any(pinned for *_, pinned in found)
    assert {len(batch.requests) for batch in first} == {1}
    assert (progress.done, is_reduced, list(folder.journal_path.iterdir())) == (36, True, [])
    assert (folder.tables_path / "thresholds.csv").exists()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"Bokeh" in direct.open(client.dashboard_link).read()


@pytest.mark.usefixtures("only_results")
def test_a_very_large_study_goes_in_as_several_graphs_of_batches(client, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_TASKS", 8)
    monkeypatch.setattr(backlog, "MAX_SINGLE_UNITS", 10)
    monkeypatch.setattr(backlog, "MIN_BATCHES", 20)
    plan = plan_of(small_study(iterations=8), tmp_path / "dask", FRAME)
    assert [len(tasks) for tasks in graph.plan_graphs(plan.backlog, plan.folder)] == [8, 8, 8]
    run = threshgrid.run(small_study(iterations=8), tmp_path / "dask", client, data=FRAME)
    assert_same_as_without_dask(run, tmp_path, iterations=8)


def short_of_memory(batch):
    """Units of fold 0 fit in memory only with no neighbour, and those of fold 1 never do."""
    unit = batch.requests[0].unit
    with lock:
        under_way.add(unit)
        crowded = len(under_way) > 1
    time.sleep(0.05)
    with lock:
        crowded |= len(under_way) > 1
        under_way.remove(unit)
    if unit.fold == 1 or (unit.fold == 0 and crowded):
        raise MemoryError("no room")
    return run_batch(batch)


def test_a_unit_short_of_memory_is_tried_again_with_fewer_neighbours(client, tmp_path):
    progress, folder, _ = execute(Pool(client), tmp_path, short_of_memory, iterations=2)
    assert (progress.done, progress.failed) == (8, 4)
    failures = folder.read_table("attempts").to_pandas().dropna(subset="error")
    assert list(failures.fold) == [1] * 4
    assert failures.error.str.contains("3 times. The last time it ran alone, and it ran out of memory").all()


@pytest.mark.usefixtures("only_results")
def test_cores_that_would_idle_are_lent_as_threads(client, tmp_path):
    gate.set()
    forest = {"extra_trees": {"params": {"n_estimators": 5}}}
    execute(Pool(client, Machine(4, 4)), tmp_path, held, folds=2, ratios=["original"], classifiers=forest)
    assert [batch.threads for batch in seen] == [2, 2]


def short_at_first(tries):
    seen.append(tries)
    if seen.count(tries) < tries:
        raise MemoryError("no room")
    return 6 // tries


def test_a_part_of_a_table_is_tried_three_times_and_other_errors_pass(client):
    pool_map = PoolMap(Pool(client), lambda done, total: None)
    assert pool_map(short_at_first, [3, 1, 2]) == [2, 6, 3]
    with pytest.raises(RunStopped, match="tried 3 times, and it ran out of memory"):
        pool_map(short_at_first, [4])
    with pytest.raises(ZeroDivisionError):
        pool_map(short_at_first, [1, 0])


def lose_worker(client, address):
    """As the scheduler sees a crash. A new worker takes its place."""
    cluster = client.cluster
    client.sync(cluster.scheduler.remove_worker, address, stimulus_id="crash")
    ended.add(address)
    cluster.scale(len(cluster.worker_spec) + 1)


def killing(batch):
    """The first unit hangs, for the test to end its worker."""
    unit = batch.requests[0].unit
    seen.append((unit, get_worker().address))
    time.sleep(0.3)
    if (unit.iteration, unit.fold) == (0, 0):
        gate.wait()
    if get_worker().address in ended:
        raise Reschedule  # its thread lives on, but a dead worker reports nothing
    return run_batch(batch)


class LosingNodes(Pool):
    def explain(self, worker):
        return Death("its node was lost", is_blamed=False)


@pytest.mark.parametrize(("pool", "deaths", "failed"), [(Pool, 3, 1), (LosingNodes, 4, 0)])
def test_neither_a_bystander_nor_a_lost_node_costs_a_unit(tmp_path, pool, deaths, failed):
    settings = {"distributed.scheduler.allowed-failures": 0}
    with cluster_of(1, threads=4, settings=settings) as client, ThreadPoolExecutor(1) as driver:
        running = driver.submit(execute, pool(client), tmp_path, killing, ratios=["original"], iterations=2)
        for death in range(deaths):
            tries = wait_until(
                lambda count=death: [worker for unit, worker in seen if unit[1:] == (0, 0)][count:],
                "the unit to start",
            )
            lose_worker(client, tries[0])
        if not failed:
            gate.set()
        progress, folder, _ = running.result()
        gate.set()
    assert (progress.done, progress.failed) == (6 - failed, failed)
    assert len(folder.read_ledger().finished_units) == 6 - failed


def test_a_unit_that_dies_only_beside_other_work_does_not_fail(tmp_path):
    settings = {"distributed.scheduler.allowed-failures": 0}
    with cluster_of(1, threads=4, settings=settings) as client, ThreadPoolExecutor(1) as driver:
        running = driver.submit(execute, Pool(client), tmp_path, killing, ratios=["original"])
        for death in range(4):
            tries = wait_until(
                lambda count=death: [w for unit, w in seen if unit[1:] == (0, 0)][count:], "the unit"
            )
            other = client.submit(other_work, pure=False)
            wait_until(
                lambda key=other.key, worker=tries[0]: key in client.processing()[worker], "the other work"
            )
            lose_worker(client, tries[0])
        gate.set()
        assert running.result()[0][:2] == (3, 0)


def test_a_task_that_dask_repeats_does_no_work_again(tmp_path):
    plan = plan_of(small_study(), tmp_path, FRAME)
    plan.save()
    batch = batches_of(plan)[0]
    (first,), (second,) = run_batch(batch), run_batch(batch)
    for _ in range(2):
        plan.folder.pack_into(batch.pack, [first.record])
    (third,) = run_batch(batch)
    assert (first.seconds > 0, second.seconds, third.seconds) == (True, None, None)
    assert len(plan.folder.read_table("attempts")) == 1


def test_a_unit_whose_worker_dies_as_it_ends_counts_once(tmp_path):
    plan = plan_of(small_study(), tmp_path, FRAME)
    tracker, task = Tracker(plan.backlog), graph.plan_graphs(plan.backlog, plan.folder)[0][0]
    tracker.count(task, [(1.0, False)])
    tracker.count(task.changed(threads=1), [(None, False)])  # as it is tried again
    assert tracker.done == 1


@pytest.mark.usefixtures("only_results")
def test_an_adaptive_cluster_that_starts_with_no_workers_finishes(tmp_path):
    with cluster_of(0) as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms")
        run = threshgrid.run(small_study(), tmp_path / "dask", client, data=FRAME)
    assert_same_as_without_dask(run, tmp_path)


def other_work():
    return gate.wait() and "mine"


@pytest.mark.usefixtures("only_results")
def test_threads_of_a_shared_cluster_give_the_same_numbers_and_leave_its_settings_alone(tmp_path):
    study = {
        "classifiers": {"logistic_regression": {"params": {"max_iter": 2}}, "best_column": {}},
        "iterations": 3,
    }
    with cluster_of(1, threads=4) as client:
        other = client.submit(other_work)
        pools, show = (
            {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
            warnings.showwarning,
        )
        run = threshgrid.run(small_study(**study), tmp_path / "dask", client, data=FRAME)
        assert pools.items() <= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}.items()
        assert warnings.showwarning is show
        gate.set()
        assert other.result() == "mine"
        wait_until(lambda: len(client.cluster.scheduler.tasks) == 1, "the study's tasks to be forgotten")
    assert_same_as_without_dask(run, tmp_path, **study)
    warned = pd.read_parquet(run.folder.units_path).dropna(subset="warnings")
    assert set(warned.classifier) == {"logistic_regression"}


def set_status(worker, status):
    """As Dask's watch on memory does."""
    worker.loop.add_callback(setattr, worker, "status", status)
    wait_until(lambda: worker.status == status, "the worker to take it up")


PAUSED_ON_CUE = {
    "distributed.worker.memory.pause": False,  # Dask's own watch would resume the worker
    "distributed.scheduler.worker-saturation": 1.1,  # Dask's default, whatever another fixture has set
}


@pytest.mark.usefixtures("only_results")
def test_a_task_that_waits_on_a_paused_worker_goes_to_another(tmp_path):
    with ThreadPoolExecutor(1) as driver, cluster_of(2, settings=PAUSED_ON_CUE) as client:
        running = driver.submit(execute, Pool(client), tmp_path, held)
        wait_until(lambda: len(seen) == 2, "both workers to start")
        worker = client.cluster.workers[0]
        assert len(client.processing()[worker.address]) == 2  # Dask sends one ahead
        scheduler = client.cluster.scheduler.workers[worker.address]
        wait_until(lambda: scheduler.executing, "a heartbeat")
        set_status(worker, Status.paused)
        gate.set()
        progress, _, is_reduced = running.result(timeout=PATIENCE_SECONDS)
    assert is_reduced and progress.done == progress.total == len(seen)


@pytest.mark.usefixtures("only_results")
def test_a_run_whose_workers_are_all_paused_says_so_once_and_goes_on_later(tmp_path, caplog):
    with ThreadPoolExecutor(1) as driver, cluster_of(1, settings=PAUSED_ON_CUE) as client:
        set_status(client.cluster.workers[0], Status.paused)
        running = driver.submit(threshgrid.run, small_study(), tmp_path, client, data=FRAME)
        wait_until(lambda: "higher memory_limit" in caplog.text, "the warning")
        set_status(client.cluster.workers[0], Status.running)
        assert running.result().complete
    assert caplog.text.count("Dask has paused every worker") == 1


def test_worker_count_heeds_cores_and_memory(tmp_path):
    owed = plan_of(small_study(), tmp_path, FRAME).backlog
    assert worker_count(owed.worker_memory(), cores=8, memory=64 * 2**30) == 8
    assert worker_count(owed.worker_memory(), cores=8, memory=2**30) == 2
    assert worker_count(owed.worker_memory(), cores=8, memory=2**20) == 1


def test_a_dataframe_needs_a_name_when_there_are_several_data_sets(client, tmp_path):
    study = {"datasets": {"one": {"label": "y"}, "two": {"label": "y"}}}
    with pytest.raises(InputError, match="one, two"):
        threshgrid.run(study, tmp_path, client, data=FRAME)
