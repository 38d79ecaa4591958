"""The task runner, BLAS's limits, and clusters that grow, never start or go away."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gpusel
from gpusel import blas, parallel
from gpusel.blas import serial_blas
from gpusel.least_squares.enumeration import tasks
from gpusel.parallel import Pool
from gpusel.subsets.branch_and_bound import scheduler
from tests.synthetic import make

ENDLESS = make("ar", 150)
MANY = (ENDLESS[0], ENDLESS[1][:, None] + ENDLESS[0][:, :3])


def test_results_come_in_order_and_calls_are_drawn_as_needed():
    drawn, second_is_done = [], threading.Event()

    def calls():
        for i in range(1000):
            drawn.append(i)
            yield (i,)

    def task(i):
        assert second_is_done.wait(60) if i == 0 else second_is_done.set() is None
        return i

    with Pool(2) as pool:
        results = pool.map(task, calls())
        assert next(results) == 0
        assert len(drawn) < 20
        assert list(results) == list(range(1, 1000))


def test_a_failure_reaches_the_caller_and_leaves_no_thread(client):
    for where in (None, client):
        with pytest.raises(FileNotFoundError), Pool(2, where) as pool:
            list(pool.map(open, [("",)] * 9))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpusel")]


def blas_threads():
    """Of NumPy's and SciPy's libraries. An embedded R may have loaded one of its own since."""
    ours = {library.filepath for library in blas.loaded_libraries()}
    return {info["num_threads"] for info in threadpool_info() if info["filepath"] in ours}


def overlap(read):
    """Two threads hold the limit, and the first to take it leaves first. What does each see?"""
    seen, entered, leave = [], threading.Event(), threading.Event()

    def second():
        with serial_blas():
            entered.set()
            leave.wait(60)
            seen.append(read())
        seen.append(read())

    thread = threading.Thread(target=second)
    with serial_blas():
        thread.start()
        entered.wait(60)
        seen.append(read())
    leave.set()
    thread.join()
    return [*seen, read()]


def test_a_limit_of_the_process_is_restored_by_the_last_to_leave():
    before = blas_threads()
    threadpool_limits(2, "blas")
    try:
        assert overlap(blas_threads)[:2] == [{1}, {1}]
        assert blas_threads() == {2}
    finally:
        threadpool_limits(max(before), "blas")


class PerThreadBlas(threading.local):
    internal_api, num_threads = "mkl", 8

    def set_num_threads(self, count):
        self.num_threads = count


def test_a_limit_of_each_thread_holds_in_workers_and_is_restored(monkeypatch):
    library = PerThreadBlas()
    monkeypatch.setattr(blas, "loaded_libraries", lambda: [library])
    assert overlap(lambda: library.num_threads) == [1, 1, 8, 8]
    assert set(parallel.thread_map(lambda _: library.num_threads, range(9), 3)) == {1}
    assert library.num_threads == 8


@contextmanager
def cluster_of(workers):
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"n_workers": workers, "processes": False, "protocol": "tcp://"}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        # A cluster that has lost its scheduler takes this long to close.
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster.scheduler_address, set_as_default=False, timeout=30) as client,
    ):
        yield cluster, client


def at_submission(monkeypatch, client, number, action):
    """Do something once this many tasks have been submitted."""
    submit, futures = client.submit, []

    def counting(*arguments, **options):
        futures.append(future := submit(*arguments, **options))
        if len(futures) == number:
            action()
        return future

    monkeypatch.setattr(client, "submit", counting)


CALLS = {
    "search": lambda **options: gpusel.best_subsets(*ENDLESS, **options),
    "all subsets": lambda **options: gpusel.all_subsets(*make("ar", 21), **options),
    "batch": lambda **options: gpusel.batch.best_subsets(*MANY, **options),
}


def assert_has_models(name, found):
    if name == "all subsets":
        assert 0 < found.n_models < 2**21
    else:
        table = found.models if name == "batch" else found.table
        assert table["size"].tolist() == list(range(151)) * (3 if name == "batch" else 1)
        assert (table.rss_lower_bound < table.rss).any()
    assert str(found)


@pytest.mark.parametrize("name", CALLS)
def test_a_limit_holds_without_any_worker(name):
    with cluster_of(0) as (_, client), pytest.warns(gpusel.TimeLimitWarning):
        found = CALLS[name](client=client, time_limit=0.2)
    assert found.status == "time_limit"
    assert_has_models(name, found)


@pytest.mark.parametrize("name", CALLS)
def test_a_lost_scheduler_gives_back_the_best_found(name, monkeypatch):
    with cluster_of(0) as (cluster, client):
        at_submission(monkeypatch, client, 1, lambda: cluster.sync(cluster.scheduler.close))
        with pytest.warns(RuntimeWarning, match="scheduler was lost"):
            found = CALLS[name](client=client)
    assert found.status == "disconnected"
    assert_has_models(name, found)


@pytest.mark.parametrize("name", ["search", "all subsets", "batch"])
def test_workers_that_join_late_are_used(name, monkeypatch):
    monkeypatch.setattr(parallel, "RECOUNT_EVERY", 0.0)
    monkeypatch.setattr(tasks, "TASK_MODELS", dict.fromkeys(tasks.TASK_MODELS, 1 << 12))
    monkeypatch.setattr(scheduler, "_LONGEST_SLICE", 1e-3)  # or one task would do the whole search
    x, y = make("ar", {"search": 90, "all subsets": 17, "batch": 12}[name], 2)
    function = {"search": gpusel.best_subsets, "all subsets": gpusel.all_subsets}.get(name)
    if name == "batch":
        function, y = gpusel.batch.best_subsets, y[:, None] + x[:, :12]
    most, submit = [0], Pool.submit
    futures = []

    def counting(pool, *arguments):
        future = submit(pool, *arguments)
        if pool.client is not None:
            futures.append(future)
            most.append(sum(not future.done() for future in futures))
        return future

    monkeypatch.setattr(Pool, "submit", counting)
    with cluster_of(0) as (cluster, client):

        def grow():
            cluster.scale(3)
            client.wait_for_workers(3)

        at_submission(monkeypatch, client, 1, grow)
        found = function(x, y, client=client)
    assert found.status == "optimal"
    assert max(most) > (3 if name == "all subsets" else 1)
    np.testing.assert_allclose(found.table.rss, function(x, y).table.rss, rtol=1e-9)
