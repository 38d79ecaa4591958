"""A search as a running job: stopped, interrupted, shared, and started for the first time."""

import gc
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpusel
from gpusel.subsets import progress
from gpusel.subsets.branch_and_bound import remote
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import solve
from tests.searching import chosen, engine_of, problem_of, ruled_case, search
from tests.synthetic import make

ENDLESS = make("ar", 150)


def forward_rss(x, y):
    """Forward selection by a least-squares fit of each candidate's residual."""
    x, y, path = x - x.mean(axis=0), y - y.mean(), []
    while x.shape[1]:
        best = np.argmax((y @ x) ** 2 / (x * x).sum(axis=0))
        unit = x[:, best] / np.linalg.norm(x[:, best])
        x, y = np.delete(x - np.outer(unit, unit @ x), best, axis=1), y - unit * (unit @ y)
        path.append(y @ y)
    return np.array(path)


def test_a_time_limit_gives_every_size_and_beats_forward_selection():
    for method in ("exact", "seqrep"):  # so that compiling does not take the time
        gpusel.best_subsets(*make("ar", 25), method=method)
    with pytest.warns(gpusel.TimeLimitWarning):
        found = gpusel.best_subsets(*ENDLESS, time_limit=1)
    table, forward = found.table[1:], forward_rss(*ENDLESS)
    assert found.status == "time_limit"
    assert (table.rss <= forward * (1 + 1e-10)).all()
    assert (table.rss < forward * (1 - 1e-6)).any()
    assert (table.rss_lower_bound <= table.rss).all()
    assert 0 < (table.rss_lower_bound == table.rss).sum() < len(table)


def test_a_stopped_search_drops_terms_that_later_ones_made_needless():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 120))
    y = x[:, :60].sum(axis=1) + rng.normal(size=600)
    # Forward selection takes these rough sums first.
    x[:, 60:66] = x[:, :60].reshape(600, 6, 10).sum(axis=2) + 2 * rng.normal(size=(600, 6))
    outcome = search(problem_of(x, y), Goal(criterion="bic"), node_limit=1)
    assert outcome.status != "optimal"
    members = outcome.models.members[0]
    assert members[:60].all()
    assert not members[60:66].any()


def test_forward_selection_as_a_method():
    x, y = make("factor", 25)
    found = gpusel.best_subsets(x, y, method="forward")
    assert found.status == "heuristic"
    np.testing.assert_allclose(found.table.rss[1:], forward_rss(x, y), rtol=1e-10)


def after_booking(monkeypatch, count, action):
    """Do something once the scheduler has booked this many slices."""
    booked, book = [], Scheduler.record

    def counting(*arguments):
        book(*arguments)
        booked.append(None)
        if len(booked) == count:
            action()

    monkeypatch.setattr(Scheduler, "record", counting)


def test_ctrl_c_keeps_the_best_found_and_leaves_no_thread(monkeypatch):
    main = threading.main_thread().ident
    after_booking(monkeypatch, 10, lambda: signal.pthread_kill(main, signal.SIGINT))
    with pytest.raises(gpusel.Interrupted) as caught:
        gpusel.best_subsets(*ENDLESS, threads=2)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpusel")]
    found = caught.value.selection
    assert found.status == "interrupted"
    assert found.table["size"].tolist() == list(range(151))
    assert gpusel.best_subsets(*make("ar", 30)).status == "optimal"


def best_rss(seed):
    return gpusel.best_subsets(*make("ar", 42, seed), threads=2).table.rss.tolist()


def test_concurrent_calls_do_not_meet():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(best_rss, range(8)))
    # A running search holds BLAS to one thread, which can move another call's last digit.
    np.testing.assert_allclose(together, list(map(best_rss, range(8))), rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_calls_after_a_fork():
    before = list(map(best_rss, range(2)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(best_rss, range(2)).get(120) == before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.filterwarnings("ignore::gpusel.TimeLimitWarning")
@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_progress_shows_on_a_terminal_only(stream, shown, monkeypatch):
    gpusel.best_subsets(*make("ar", 25))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "SILENT_SECONDS", 60)
    gpusel.best_subsets(*make("ar", 40))
    assert sys.stderr.getvalue() == ""
    monkeypatch.setattr(progress, "SILENT_SECONDS", 0)
    gpusel.best_model(*ENDLESS, criterion="aic", time_limit=1)
    text = sys.stderr.getvalue()
    assert ("best aic" in text and "gap" in text) if shown else text == ""


@pytest.mark.parametrize("goal", [Goal(), Goal(nbest=3), Goal(criterion="aic")])
def test_a_cluster_finds_the_same(client, goal):
    problem = problem_of(*make("factor", 52, seed=1))
    assert chosen(search(problem, goal, client=client)) == chosen(search(problem, goal))


def test_a_task_hands_back_all_that_it_leaves_open(client):
    problem, goal = problem_of(*ruled_case(3)), Goal(nbest=3)
    assert chosen(search(problem, goal, client=client, slice_seconds=1e-7)) == chosen(
        search(problem, goal)
    )


def die_once(flag, run, *arguments):
    """The first task to get here does its work, and then takes its process down with it."""
    report = run(*arguments)
    try:
        Path(flag).touch(exist_ok=False)
    except FileExistsError:
        return report
    os._exit(1)


def test_a_worker_that_dies_loses_no_work(client, monkeypatch, tmp_path):
    submit, tasks = client.submit, []

    def submit_to_a_doomed_worker(function, *arguments, **options):
        tasks.append(arguments[0])
        doomed = (die_once, tmp_path / "died") if len(tasks) == 3 else ()
        return submit(*doomed, function, *arguments, **options)

    monkeypatch.setattr(client, "submit", submit_to_a_doomed_worker)
    problem = problem_of(*make("factor", 56, seed=1))
    outcome = search(problem, client=client)
    assert (tmp_path / "died").exists()
    assert set(tasks) == {remote.run_slices}
    assert (outcome.status, chosen(outcome)) == ("optimal", chosen(search(problem)))
    client.wait_for_workers(2)


def run_python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_a_small_search_loads_no_compiler():
    code = "import gpusel, sys; gpusel.best_model('y ~ .', gpusel.example('hald'))"
    loaded = set(run_python(f"{code}; print(*sys.modules)").stdout.split())
    assert not loaded & {"numba", "matplotlib", "cupy", "dask", "rpy2", "sklearn"}


def test_a_finished_search_frees_its_engine_without_the_collector():
    engine = engine_of(problem_of(*make("ar", 30)))
    alive = weakref.ref(engine)
    gc.disable()
    try:
        solve(engine, Goal(), Effort(threads=2, route="branch_and_bound"))
        del engine
        assert alive() is None
    finally:
        gc.enable()
