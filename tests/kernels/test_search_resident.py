"""Stacks whose searches start from their designs' matrices, on the host and on emulated warps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import gpusel
from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.kernels.search.layout import NODES
from gpusel.kernels.search.warp import search_each
from gpusel.least_squares.exact import warps
from gpusel.least_squares.exact.arrays import NO_ROOTS
from gpusel.least_squares.stack import resident
from gpusel.least_squares.stack import solve as module
from gpusel.least_squares.stack.problems import make_stack
from gpusel.least_squares.stack.queued import QueueRunner
from gpusel.least_squares.stack.roots import make_roots
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.gram_schmidt import fit_models
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.ranking import keys_of
from tests import cuda_tools, lanes
from tests.searching import chosen, ruled_case
from tests.standin import StandIn

GOALS = [Goal(), Goal(3, 2, 6), Goal(2, criterion="bicc"), Goal(criterion="cp")]


@pytest.fixture(autouse=True)
def roots_for_all(monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 3)
    monkeypatch.setattr(module, "TRIAL_PROBLEMS", 1)
    monkeypatch.setattr(module, "FEWEST_SHARING", 0)
    monkeypatch.setattr(module, "worth_staying", lambda *_: True)
    monkeypatch.setattr(module, "MOST_ENUMERATED", 0)


@pytest.fixture
def backend(backend):
    """The stand-in has room for several warps."""
    return StandIn(cells=1 << 20) if isinstance(backend, StandIn) else backend


def stack_of(x, y, backend, terms=None):
    terms = terms or Terms.singles([f"x{j}" for j in range(x.shape[-1])])
    block = Block(backend.asarray(x), backend.asarray(y))
    return make_stack(reduce_block(block, True, backend), terms)


def with_roots(stack, backend):
    roots = make_roots(stack, stack.designs.shape[2] + 1, backend)
    return np.isfinite(backend.to_host(roots.margins)).tolist()


def assert_as_enumerated(stack, goal, backend):
    found = module.solve_stack(stack, goal, Effort(), backend)
    expected = module.solve_stack(stack, goal, Effort(route="enumeration"))
    assert set(found.status) == {"optimal"}
    assert (found.device_nodes > 0) == (backend != NUMPY)
    for i in range(len(stack)):
        assert chosen(found.outcome(i)) == chosen(expected.outcome(i))
    np.testing.assert_allclose(found.models.loss, expected.models.loss, 1e-9, 1e-20)


def correlated(seed, *shape):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) + 2 * rng.normal(size=(*shape[:-1], 1))
    return x, x[..., :3] @ rng.normal(size=(3, 5)) + rng.normal(size=(*shape[:-1], 5))


def test_the_winners_are_those_of_brute_force(backend):
    x, y = correlated(0, 30, 7)
    models = gpusel.batch.best_subsets(x, y, backend=backend).models
    subsets = (np.arange(128)[:, None] >> np.arange(7) & 1).astype(bool)
    rss = np.array([np.linalg.lstsq(np.c_[np.ones(30), x[:, s]], y)[1] for s in subsets])
    least = [rss[subsets.sum(axis=1) == size].min(axis=0) for size in range(8)]
    np.testing.assert_allclose(models["rss"], np.transpose(least).ravel(), rtol=1e-11)


@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
def test_a_root_prunes_as_well_as_the_splitters_leaf(backend):
    stack, goal = stack_of(*correlated(0, 90, 44), backend), Goal(2)
    limits, nodes = module.StackSearch(stack, goal, Effort(), backend).limits, []
    for roots in (make_roots(stack, 45, backend), NO_ROOTS):
        runner = QueueRunner(stack, limits, goal, lambda: False, roots)
        runner.search(np.arange(5))
        nodes.append(runner.host.control[NODES])
    assert nodes[0] == pytest.approx(nodes[1], rel=0.02)


def test_the_kernel_compiles_in_float64_for_the_arrays_that_it_gets(cupy, monkeypatch):
    launches, run, backend = {}, lanes.run_warps, StandIn(cells=1 << 20)

    def noted(function, count, *arguments):
        launches[function] = arguments
        run(function, count, *arguments)

    monkeypatch.setattr(lanes, "run_warps", noted)
    module.solve_stack(stack_of(*correlated(0, 30, 4), backend), Goal(), Effort(), backend)
    source = cuda_tools.cuda_source(warps.device_kernel(search_each, 128), *launches[search_each])
    assert not cuda_tools.declares_float32(source)
    for architecture in cuda_tools.ARCHITECTURES:
        assert cuda_tools.compile_for(source, architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize("seed", range(30))
def test_one_winner_among_strong_and_weak_columns(seed, backend, monkeypatch):
    monkeypatch.setattr(lanes, "LANES", 3 if seed < 6 else 1)
    monkeypatch.setattr(lanes, "BACKWARDS", seed % 2)
    rng = np.random.default_rng(seed)
    p = int(rng.integers(2, 10))
    x = rng.normal(size=(30, p)) + rng.normal(size=(30, 1)) * (seed % 3)
    effects = rng.choice([0.0, 0.4, 5.0], (p, 4))
    effects[:, 1] = 5.0
    terms = replace(Terms.singles([f"x{j}" for j in range(p)]), include=(1,) * (seed % 5 == 4))
    stack = stack_of(x, x @ effects + rng.normal(size=(30, 4)), backend, terms)
    largest, criterion = [None, 2, 3][seed // 10], ["bic", "cp", "adj_r2", 0.0][seed % 4]
    assert_as_enumerated(stack, Goal(1, int(seed % 7 == 6), largest, criterion), backend)


def test_a_tolerance_leaves_each_problem_a_model_within_it(backend):
    stack, goal = stack_of(*correlated(6, 40, 9), backend), Goal(criterion="bic")
    best = module.solve_stack(stack, goal, Effort(route="enumeration"))
    found = module.solve_stack(stack, replace(goal, tolerance=0.1), Effort(), backend)
    assert found.owner.tolist() == list(range(5))
    keys = [keys_of(each.models, "bic", stack.scale).value for each in (found, best)]
    assert (0.9 * keys[0] <= keys[1]).all()


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("p", [1, 3, 9])
def test_shared_designs(goal, p, backend):
    x, y = correlated(p, 2, 40, 9)
    stack = stack_of(x[..., :p], y, backend)
    assert all(with_roots(stack, backend))
    if goal.min_size <= p:
        assert_as_enumerated(stack, goal, backend)


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("include", [(), (1,), (4,)])
def test_factors_hierarchy_and_included_terms(goal, include, backend):
    cases = [ruled_case(seed) for seed in range(4)]
    x, y = (np.stack([case[part] for case in cases]) for part in (0, 1))
    stack = stack_of(x, y[..., None], backend, replace(cases[0][2], include=include))
    assert all(with_roots(stack, backend))
    assert_as_enumerated(stack, goal, backend)


def test_ill_conditioned_problems_go_to_the_splitter(backend):
    x, y = correlated(1, 6, 40, 7)
    x[1, :, 3], x[2, :, 4], x[3, :, 0] = 1.0, x[2, :, 5], x[3, :, 1] + 1e-7 * x[0, :, 0]
    y[4, :, 0] = x[4, :, 0] - x[4, :, 5]
    stack = stack_of(x, y[..., :1], backend)
    assert with_roots(stack, backend) == [True, False, False, False, False, True]
    assert_as_enumerated(stack, Goal(), backend)


@pytest.mark.parametrize("backend", ["device"], indirect=True)
@pytest.mark.parametrize("seed", range(4))
def test_a_half_split_problem_keeps_its_data_while_others_are_scored(seed, backend, monkeypatch):
    monkeypatch.setattr(module, "worth_a_device", lambda *_: True)
    monkeypatch.setattr(warps, "NODES_PER_WARP_SECOND", 5 / resident.SLICE)
    x, y = correlated(seed, 6, 40, 17)
    x[..., 0] = x[..., 3:8].sum(axis=-1)
    assert_as_enumerated(stack_of(x, y[..., :1], backend), Goal(), backend)


@pytest.mark.parametrize("most", [0.02, 16])
def test_ties_are_broken_by_the_rule_even_in_a_flood(most, backend, monkeypatch):
    monkeypatch.setattr(resident, "MOST_PROPOSED", most)
    design = hadamard(16).astype(float)
    y = np.random.default_rng(0).normal(size=(16, 4))
    y[:, 2] = design[:, [4, 6, -1]].sum(axis=1)
    assert_as_enumerated(stack_of(design[:, 1:9], y, backend), Goal(), backend)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("nodes", [1, 1000])
def test_several_lanes_and_launches_of_any_length(backwards, nodes, backend, monkeypatch):
    monkeypatch.setattr(lanes, "LANES", 3)
    monkeypatch.setattr(lanes, "BACKWARDS", backwards)
    monkeypatch.setattr(warps, "NODES_PER_WARP_SECOND", nodes / resident.SLICE)
    assert_as_enumerated(stack_of(*correlated(2, 40, 8), backend), Goal(2), backend)


@pytest.mark.parametrize("backend", ["device"], indirect=True)
def test_a_stopped_search_calls_only_finished_problems_solved(backend, monkeypatch):
    monkeypatch.setattr(warps, "NODES_PER_WARP_SECOND", 3 / resident.SLICE)
    stack, goal = stack_of(*correlated(3, 40, 9), backend), Goal()
    expected = module.solve_stack(stack, goal, Effort(route="enumeration"))
    limits, counts = module.StackSearch(stack, goal, Effort(), backend).limits, set()
    for wanted in (0, 1, 4):
        search = resident.ResidentSearch(stack, limits, goal, backend)
        found = search.search(np.arange(5), wanted.__le__)
        counts.add(len(found.solved))
        for i in found.solved:
            members = found.models.members[found.owner == i]
            np.testing.assert_array_equal(members, expected.outcome(i).models.members)
    assert min(counts) == 0
    assert len(counts) == 3


@pytest.mark.parametrize("backend", ["device"], indirect=True)
@pytest.mark.parametrize("shared", [True, False])
def test_only_winners_leave_the_device(shared, backend, monkeypatch):
    rng, count, p = np.random.default_rng(4), 150, 10
    x = rng.normal(size=(40, p) if shared else (count, 40, p))
    y = rng.normal(size=(40, count) if shared else (count, 40))
    y += (x[..., :2].sum(axis=-1)[:, None] if shared else x[..., :2].sum(axis=-1)) * 2
    expected = gpusel.batch.best_model(x, y)
    x, y = backend.asarray(x), backend.asarray(y)
    fetched, to_host = [], type(backend).to_host
    monkeypatch.setattr(
        type(backend), "to_host", lambda own, array: fetched.append(array) or to_host(own, array)
    )
    batch = gpusel.batch.best_model(x, y, backend=backend)
    pd.testing.assert_frame_equal(batch.table, expected.table)
    assert batch.ran_on == "cpu and gpu"
    # Of reals, a problem sends a few sums: neither its Q'y nor its design. Of models, it sends one.
    reals = [array for array in fetched if array.dtype == np.float64]
    assert max(array.size for array in reals) <= count
    assert sum(array.size for array in reals) < p * count
    assert (
        sum(len(array) for array in fetched if array.shape[1:] == (p,) and array.dtype == bool)
        <= count
    )
    pd.testing.assert_frame_equal(batch.coef, expected.coef)
    assert max(array.size for array in fetched) <= (p + 1) * count


def test_array_code_fits_as_lapack_does(backend):
    rng = np.random.default_rng(5)
    columns, y, owner = rng.normal(size=(3, 9, 6)), rng.normal(size=(50, 9)), np.arange(50) % 3
    columns[2, :, 5], held = columns[2, :, 0], rng.random((50, 6)) < 0.5
    held[0] = False
    fits = fit_models(backend, *map(backend.xp.asarray, (columns, owner, y, held)))
    beta, rss, pivot = map(backend.to_host, fits)
    assert (pivot < 1e-12).tolist() == ((owner == 2) & held[:, 0] & held[:, 5]).tolist()
    for i in np.flatnonzero(pivot > 1e-12):
        expected = np.linalg.lstsq(columns[owner[i]] * held[i], y[i])[0]
        np.testing.assert_allclose(beta[i], expected, atol=1e-12)
        np.testing.assert_allclose(rss[i], ((y[i] - columns[owner[i]] @ expected) ** 2).sum())
