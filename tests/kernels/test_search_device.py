"""The branch and bound on a GPU: compiled by the real CuPy, and run on emulated warps."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.kernels.search.warp import descend_each, steal_each
from gpusel.least_squares.exact import warps
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.device import DeviceExecutor
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.least_squares.stack import solve as solve_stack
from gpusel.subsets.branch_and_bound.search import branch_and_bound
from gpusel.subsets.goal import Effort, Goal
from tests import cuda_tools, lanes, naive
from tests.searching import (
    assert_same,
    chosen,
    engine_of,
    expected,
    hadamard_problem,
    problem_of,
    random_case,
    random_goal,
    ruled_case,
    search,
)
from tests.standin import StandIn
from tests.synthetic import make

DEVICE = StandIn(cells=1 << 22)


@pytest.fixture(autouse=True)
def few_warps(monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 5)


@pytest.fixture
def backend(device):
    return device


def on_warps(problem, goal, backend=DEVICE, **effort):
    """A search in which the device's executor is the only one."""
    return branch_and_bound(
        engine_of(problem), goal, Effort(route="device", slice_seconds=1e-3, **effort), backend
    )


def launches_of(monkeypatch, nodes):
    """Each launch gets a budget of about this many nodes for a warp."""
    monkeypatch.setattr(warps, "NODES_PER_WARP_SECOND", nodes * 1e3)  # a slice is 1 ms


@pytest.mark.parametrize("function", [descend_each, steal_each])
def test_the_kernels_compile_in_float64(function, cupy):
    problem = problem_of(*make("ar", 12))
    host = HostExecutor(columns_of(problem, False), 13, Goal())
    per_warp = [array[None] for array in (*host.descent, *host.best[:4])]
    rules = (host.columns.needs, host.columns.conflicts, host.columns.bases)
    arguments = (*per_warp[:7], *rules, host.agenda.ledger[None], *per_warp[7:], 1.0)
    if function is steal_each:
        arguments = (*per_warp[:4], per_warp[5], per_warp[8], np.zeros((1, 3), dtype=np.int64))
    source = cuda_tools.cuda_source(warps.device_kernel(function, 128), *arguments)
    assert ("__syncwarp" in source.code) == (function is descend_each)
    assert not cuda_tools.declares_float32(source)
    for architecture in cuda_tools.ARCHITECTURES:
        assert cuda_tools.compile_for(source, architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed, backend, monkeypatch):
    launches_of(monkeypatch, [0, 3, 1000][seed % 3])
    monkeypatch.setattr(lanes, "LANES", 3)
    x, y, terms, keywords = random_case(seed)
    problem = problem_of(x, y, terms, **keywords)
    goal = random_goal(seed, problem)
    winners = expected(naive.all_models(x, y, terms, **keywords), problem, goal)
    assert_same(on_warps(problem, goal, backend), winners)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.usefixtures("bounds")
def test_terms_and_runners_up_on_several_lanes(seed, backend, monkeypatch):
    launches_of(monkeypatch, [0, 2, 7, 1000][seed % 4])
    monkeypatch.setattr(lanes, "LANES", 3 + seed % 2)
    monkeypatch.setattr(lanes, "BACKWARDS", seed >= 4)
    x, y, terms = ruled_case(seed)
    problem, goal = problem_of(x, y, terms), Goal(nbest=1 + seed % 3)
    outcome = on_warps(problem, goal, backend)
    assert_same(outcome, expected(naive.all_models(x, y, terms), problem, goal))
    assert outcome.device_nodes > outcome.nodes / 2


@pytest.mark.parametrize("goal", [Goal(), Goal(criterion="aic")])
@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.usefixtures("only_relaxation")
def test_several_lanes_relax_as_well_as_the_cpu(goal, backwards, backend, monkeypatch):
    """A missing barrier in the relaxation would not change an answer, but it would cost nodes."""
    launches_of(monkeypatch, 1e6)
    monkeypatch.setattr(warps, "MOST_WARPS", 1)
    monkeypatch.setattr(lanes, "LANES", 3)
    monkeypatch.setattr(lanes, "BACKWARDS", backwards)
    for problem in (problem_of(*make("ar", 14, seed=1, n=40)), problem_of(*ruled_case(0))):
        there, here = on_warps(problem, goal, backend), search(problem, goal)
        assert chosen(there) == chosen(here)
        assert there.nodes == pytest.approx(here.nodes, rel=0.1)


@pytest.mark.parametrize("kind", ["noise", "ar", "factor"])
def test_idle_warps_take_work_from_busy_ones(kind, backend, monkeypatch):
    launches_of(monkeypatch, 10)
    most, run = [], warps.Warps.run
    monkeypatch.setattr(warps.Warps, "run", lambda w, s: (run(w, s), most.append(len(w.busy)))[0])
    problem = problem_of(*make(kind, 22, seed=1, n=60))
    assert chosen(on_warps(problem, Goal(), backend)) == chosen(search(problem))
    assert max(most) >= 4


@pytest.mark.parametrize("limit", [1, 10, 100])
def test_a_stopped_search_brackets_the_optimum(limit, backend):
    problem = problem_of(*make("ar", 26, seed=2, n=60))
    optimum = search(problem).models.loss
    outcome = on_warps(problem, Goal(), backend, node_limit=limit)
    assert outcome.status == "time_limit"
    assert (outcome.lower_bound <= optimum[outcome.models.size] + 1e-13).all()
    assert (optimum[outcome.models.size] <= outcome.models.loss + 1e-13).all()


def test_a_flood_of_ties_goes_back_to_the_host(backend):
    problem = hadamard_problem(32, 20)
    outcome = on_warps(problem, Goal(), backend)
    assert chosen(outcome) == chosen(search(problem))
    assert 0 < outcome.device_nodes < outcome.nodes


def test_the_device_works_beside_the_threads(backend, monkeypatch):
    monkeypatch.setattr(DeviceExecutor, "delay", 0.0)
    problem = problem_of(*make("ar", 30, seed=0, n=80))
    outcome = search(problem, backend=backend, slice_seconds=1e-6)
    assert chosen(outcome) == chosen(search(problem))
    assert outcome.device_nodes > 0


@pytest.mark.parametrize("step", ["count_ranks", "swap_rows"])
def test_without_a_barrier_the_search_goes_wrong(step, monkeypatch):
    monkeypatch.setattr(lanes, "LANES", 3)
    monkeypatch.setattr(lanes, "WITHOUT", step)
    x, y = make("factor", 12, seed=1, n=30)
    problem, goal = problem_of(x, y), Goal(nbest=2)
    winners = search(problem, goal, route="enumeration")
    with pytest.raises((AssertionError, IndexError, ValueError)):
        np.testing.assert_equal(chosen(on_warps(problem, goal, node_limit=5000)), chosen(winners))
    monkeypatch.setattr(lanes, "WITHOUT", None)
    assert chosen(on_warps(problem, goal, node_limit=5000)) == chosen(winners)


def test_the_public_functions_say_where_they_ran(backend, monkeypatch):
    monkeypatch.setattr(solve_stack, "TRIAL_PROBLEMS", 1)
    x, y = make("ar", 12, n=60)
    small = gpusel.best_subsets(x, y, backend=backend)
    assert (small.ran_on, "ran on: cpu." in str(small)) == ("cpu", True)
    jobs = {
        "batch": lambda **on: gpusel.batch.best_model(x, y[:, None] + x[:, :4], **on),
        "folds": lambda **on: gpusel.cross_validate(x, y, folds=3, seed=1, **on),
        "stability": lambda **on: gpusel.stability(x, y, resamples=4, seed=1, **on),
    }
    assert {job(backend=backend).ran_on for job in jobs.values()} == {"cpu"}  # too small to gain
    monkeypatch.setattr(solve_stack, "DEVICE_START_NODES", -np.inf)
    for job in jobs.values():
        there, here = job(backend=backend), job()
        assert (there.ran_on, here.ran_on) == ("cpu and gpu", "cpu")
        pd.testing.assert_frame_equal(there.table, here.table)
