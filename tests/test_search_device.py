"""The branch and bound on a GPU: compiled by the real CuPy, and run on emulated warps."""

import numpy as np
import pytest

from ci.benchmarks.problems import make
from gpusel.backend import NUMPY
from gpusel.search import scheduler, warps
from gpusel.search.arrays import columns_of
from gpusel.search.device import DeviceExecutor
from gpusel.search.goal import Effort, Goal
from gpusel.search.host import HostExecutor
from gpusel.search.scheduler import Scheduler
from gpusel.search.standings import Standings
from gpusel.search.subproblems import whole_search
from tests import cuda_tools, lanes, naive
from tests.searching import (
    assert_same,
    chosen,
    expected,
    hadamard_problem,
    problem_of,
    random_case,
    random_goal,
    ruled_case,
    search,
)
from tests.standin import StandIn

DEVICE = StandIn(cells=1 << 22)


@pytest.fixture(autouse=True)
def few_warps(monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 5)


@pytest.fixture
def device(backend):
    if backend == NUMPY:
        pytest.skip("for the device only")
    return DEVICE if isinstance(backend, StandIn) else backend


def on_warps(problem, goal, backend=DEVICE, **effort):
    """A search in which the device's executor is the only one."""
    standings, columns = Standings(problem, goal), columns_of(problem, problem.dependent)
    sizes = standings.cutoffs.limits.shape[1]
    running = Scheduler(standings, whole_search(problem, sizes, goal.nbest), Effort(**effort))
    running.run([DeviceExecutor(columns, sizes, goal, backend)], lambda: None)
    return running.outcome()


def launches_of(monkeypatch, nodes):
    """Each launch gets a budget of about this many nodes for a warp."""
    monkeypatch.setattr(scheduler, "_SHORTEST_SLICE", 1e-3)
    monkeypatch.setattr(scheduler, "_LONGEST_SLICE", 1e-3)
    monkeypatch.setattr(warps, "_NODES_PER_WARP_SECOND", nodes * 1e3)


def test_the_kernel_compiles_in_float64(cupy):
    problem = problem_of(*make("ar", 12))
    host = HostExecutor(columns_of(problem, False), 13, Goal())
    per_warp = [array[None] for array in (*host.stack, *host.best[:4])]
    arguments = (*per_warp[:7], host.columns.needs, *per_warp[7:], 1.0)
    source = cuda_tools.cuda_source(warps.device_descents(), *arguments)
    assert "__syncwarp" in source.code
    assert not cuda_tools.declares_float32(source)
    for architecture in cuda_tools.ARCHITECTURES:
        assert cuda_tools.compile_for(source, architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed, device, monkeypatch):
    launches_of(monkeypatch, [0, 3, 1000][seed % 3])
    monkeypatch.setattr(lanes, "LANES", 3)
    x, y, terms, keywords = random_case(seed)
    problem = problem_of(x, y, terms, **keywords)
    goal = random_goal(seed, problem)
    winners = expected(naive.all_models(x, y, terms, **keywords), problem, goal)
    assert_same(on_warps(problem, goal, device), winners)


@pytest.mark.parametrize("seed", range(8))
def test_terms_and_runners_up_on_several_lanes(seed, device, monkeypatch):
    launches_of(monkeypatch, [0, 2, 7, 1000][seed % 4])
    monkeypatch.setattr(lanes, "LANES", 3 + seed % 2)
    monkeypatch.setattr(lanes, "BACKWARDS", seed >= 4)
    x, y, terms = ruled_case(seed)
    problem, goal = problem_of(x, y, terms), Goal(nbest=1 + seed % 3)
    outcome = on_warps(problem, goal, device)
    assert_same(outcome, expected(naive.all_models(x, y, terms), problem, goal))
    assert outcome.device_nodes > outcome.nodes / 2


@pytest.mark.parametrize("kind", ["noise", "ar", "factor"])
def test_idle_warps_take_work_from_busy_ones(kind, device, monkeypatch):
    launches_of(monkeypatch, 10)
    most, run = [], warps.Warps.run
    monkeypatch.setattr(warps.Warps, "run", lambda w, s: (run(w, s), most.append(len(w.busy)))[0])
    problem = problem_of(*make(kind, 22, seed=1, n=60))
    assert chosen(on_warps(problem, Goal(), device)) == chosen(search(problem))
    assert max(most) >= 4


@pytest.mark.parametrize("limit", [1, 10, 100])
def test_a_stopped_search_brackets_the_optimum(limit, device):
    problem = problem_of(*make("ar", 26, seed=2, n=60))
    optimum = search(problem).models.rss
    outcome = on_warps(problem, Goal(), device, node_limit=limit)
    assert outcome.status == "time_limit"
    assert (outcome.lower_bound <= optimum[outcome.models.size] + 1e-13).all()
    assert (optimum[outcome.models.size] <= outcome.models.rss + 1e-13).all()


def test_a_flood_of_ties_goes_back_to_the_host(device):
    problem = hadamard_problem(32, 20)
    outcome = on_warps(problem, Goal(), device)
    assert chosen(outcome) == chosen(search(problem))
    assert 0 < outcome.device_nodes < outcome.nodes


def test_the_device_works_beside_the_threads(device, monkeypatch):
    monkeypatch.setattr(scheduler, "_SHORTEST_SLICE", 1e-6)
    monkeypatch.setattr(scheduler, "_LONGEST_SLICE", 1e-6)
    problem = problem_of(*make("ar", 30, seed=0, n=80))
    outcome = search(problem, backend=device)
    assert chosen(outcome) == chosen(search(problem))
    assert outcome.device_nodes > 0


@pytest.mark.parametrize("step", ["sort_down", "swap_rows"])
def test_without_a_barrier_the_search_goes_wrong(step, monkeypatch):
    monkeypatch.setattr(lanes, "LANES", 3)
    monkeypatch.setattr(lanes, "WITHOUT", step)
    x, y = make("factor", 12, seed=1, n=30)
    problem, goal = problem_of(x, y), Goal(nbest=2)
    winners = search(problem, goal, engine="enumeration")
    with pytest.raises((AssertionError, IndexError, ValueError)):
        np.testing.assert_equal(chosen(on_warps(problem, goal, node_limit=5000)), chosen(winners))
    monkeypatch.setattr(lanes, "WITHOUT", None)
    assert chosen(on_warps(problem, goal, node_limit=5000)) == chosen(winners)
