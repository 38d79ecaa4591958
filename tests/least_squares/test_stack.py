"""Stacks of problems against a search of each."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import hadamard

from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.exact import warps
from gpusel.least_squares.scoring import score_models
from gpusel.least_squares.stack import solve as module
from gpusel.least_squares.stack.problems import make_stack
from gpusel.least_squares.stack.solve import solve_stack
from gpusel.reduction.blocks import reduce_block
from gpusel.subsets.goal import Effort, Goal
from tests.searching import chosen, random_case, ruled_case, search
from tests.standin import StandIn


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 4)
    monkeypatch.setattr(module, "TRIAL_PROBLEMS", 1)
    monkeypatch.setattr(module, "DEVICE_START_NODES", -np.inf)
    monkeypatch.setattr(module, "CHUNK_SECONDS", 1e-9)


def stack_of(x, y, terms=None):
    terms = terms or Terms.singles([f"x{j}" for j in range(x.shape[-1])])
    return make_stack(reduce_block(Block(x, y), True, NUMPY), terms)


def assert_each_agrees(stack, goal, backend, **effort):
    backend = replace(backend, cells=1 << 22) if isinstance(backend, StandIn) else backend
    outcome = solve_stack(stack, goal, Effort(**effort), backend)
    assert set(outcome.status) == {"optimal"}
    for i in range(len(stack)):
        alone = search(stack.problem(i), goal)
        assert chosen(outcome.outcome(i)) == chosen(alone)
        np.testing.assert_allclose(outcome.outcome(i).models.loss, alone.models.loss, 1e-9, 1e-20)


@pytest.mark.parametrize("goal", [Goal(), Goal(3, 2, 6), Goal(2, criterion="bicc")])
@pytest.mark.parametrize("route", ["enumeration", "branch_and_bound"])
def test_designs_of_their_own_with_rules_and_dependencies(goal, route, backend):
    cases = [ruled_case(seed) for seed in range(7)]
    x, y = np.stack([case[0] for case in cases]), np.stack([case[1] for case in cases])
    x[1, :, 3], x[2, :, 4], x[3, :, 9] = 1.0, x[2, :, 5], 0.0
    y[4] = x[4, :, 0] - x[4, :, 5]
    assert_each_agrees(
        stack_of(x, y[..., None], cases[0][2]), goal, backend, route=route, threads=2
    )


def test_a_problem_that_floods_with_ties_spoils_no_other(backend):
    design, rng = hadamard(32).astype(float), np.random.default_rng(0)
    y = rng.normal(size=(32, 6))
    y[:, 3] = design[:, [4, 9, -1]].sum(axis=1)
    assert_each_agrees(stack_of(design[:, 1:17], y), Goal(), backend, route="branch_and_bound")


def test_more_models_than_one_slice_can_file():
    rng = np.random.default_rng(1)
    stack = stack_of(rng.normal(size=(40, 9)), rng.normal(size=(40, 3000)))
    one, other = (
        solve_stack(stack, Goal(nbest=2), Effort(route=route))
        for route in ("enumeration", "branch_and_bound")
    )
    np.testing.assert_array_equal(one.owner, other.owner)
    np.testing.assert_array_equal(one.models.members, other.models.members)


def test_under_a_tolerance_cp_has_a_bound_that_no_other_size_beats():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 24)) + rng.normal(size=(60, 1))
    y = 0.4 * x @ rng.normal(size=(24, 300)) + rng.normal(size=(60, 300))
    stack, goal = stack_of(x, y), Goal(criterion="cp")
    best = solve_stack(stack, goal, Effort()).models
    found = solve_stack(stack, replace(goal, tolerance=0.1), Effort())
    price = 2 * stack.scale.sigma2 / stack.scale.tss
    least = best.loss + price * best.size
    assert (found.lower_bound + price * found.models.size <= least).all()
    assert (found.lower_bound > 0.7 * found.models.loss).all()


def test_a_time_limit_proves_nothing_that_it_cut_short():
    rng = np.random.default_rng(2)
    stack = stack_of(rng.normal(size=(200, 120)), rng.normal(size=(200, 6)))
    outcome = solve_stack(stack, Goal(), Effort(threads=2, time_limit=0.2))
    assert set(outcome.status) == {"time_limit"}
    assert outcome.models.size.tolist() == list(range(121)) * 6
    assert not outcome.lower_bound.any()


@pytest.mark.parametrize("seed", range(60))
def test_without_time_every_problem_has_a_valid_path(seed):
    x, y, terms, keywords = random_case(seed)
    ys = np.column_stack([y, y[::-1]])
    factor = reduce_block(Block(x, ys, keywords["weights"]), keywords["intercept"], NUMPY)
    stack = make_stack(factor, terms, k=keywords["k"])
    outcome = solve_stack(stack, Goal(), Effort(time_limit=0.0, route="branch_and_bound"))
    assert set(outcome.status) == {"time_limit"}
    for i in range(2):
        problem, models = stack.problem(i), outcome.outcome(i).models
        scored, valid = score_models(problem, models.members)
        assert valid.all()
        assert models.size.tolist() == scored.size.tolist()
        np.testing.assert_allclose(models.loss, scored.loss, 1e-6, 1e-20)
        if not problem.dependent and problem.widths.all() and terms.constant is None:
            assert models.size.max() == problem.full_size


def test_a_hard_problem_does_not_keep_easy_ones_from_their_proofs():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(200, 120)), rng.normal(size=(200, 4))
    y[:, 1:] = 0.01 * y[:, 1:] + x[:, :3]
    y[:, 0] = x.sum(axis=1) + 2 * y[:, 0]
    stack, goal = stack_of(x, y), Goal(criterion=12.0)
    search = module.StackSearch(stack, goal, Effort(), NUMPY)
    runner = module.QueueRunner(stack, search.limits, goal, lambda: False)
    found = runner.search(np.arange(4), patience=0.2)
    assert found.solved.tolist() == [1, 2, 3]
    assert set(found.owner) == {0, 1, 2, 3}
