"""The suffix kernels against brute force: compiled by numba, and as a GPU would run them."""

from dataclasses import replace

import numpy as np
import pytest

from gpusel.averaging.enumerated import weighted_sums
from gpusel.averaging.weighting import make_weighting
from gpusel.kernels.suffixes import work_cells
from gpusel.least_squares.enumeration import enumerate_stack, fused, tasks
from gpusel.least_squares.enumeration.all_models import enumerate_all
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.ranking import winners
from tests import cuda_tools, naive
from tests.enumeration_cases import KINDS, assert_same, make_case


def plan_of(problem, goal, backend, suffix):
    """With a kernel wherever there is a suffix for one; `None` is array code."""
    plan = make_plan(problem, goal, backend, suffix)
    return replace(plan, fused=suffix is not None and plan.suffix >= 2)


@pytest.fixture(autouse=True)
def _small_tasks(monkeypatch):
    monkeypatch.setattr(tasks, "TASK_MODELS", dict.fromkeys(tasks.TASK_MODELS, 200))


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_few_and_the_spread(kind, backend):
    case = make_case(kind)
    for goal, suffix in [(Goal(), 6), (Goal(3, 2, 6), 3), (Goal(2, max_size=3), 0), (Goal(), None)]:
        every = case.models(goal)
        plan = plan_of(case.problem(), goal, backend, suffix)
        assert plan.fused == bool(suffix)
        outcome, spread = enumerate_all(plan, goal.nbest, Effort(threads=2))
        assert_same(outcome.models, naive.best_by_size(every, goal.nbest))
        assert spread.models.sum() == len(every)
        for size in {model.size for model in every}:
            rss = np.array([model.share for model in every if model.size == size])
            logs = np.log(rss).sum() if rss.all() else -np.inf
            expected = [len(rss), rss.min(), rss.max(), rss.sum(), logs]
            np.testing.assert_allclose([part[size] for part in spread], expected, 1e-8, 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_weighted_sums(kind, backend):
    case = make_case(kind)
    problem, n = case.problem(), len(case.y)
    x, y = problem.matrix[:, :-1], problem.matrix[:, -1]
    for goal, suffix in [(Goal(), 6), (Goal(1, 2, 6), 2), (Goal(max_size=3), 0), (Goal(), None)]:
        every = case.models(goal)
        value = np.array([n * np.log(max(m.share, 1e-24)) + 2 * m.size for m in every])
        weights = np.exp(-(value - value.min()) / 2)
        inclusion, fitted = np.zeros(len(case.terms)), np.zeros(len(y))
        for model, weight in zip(every, weights, strict=True):
            inclusion[list(model.terms)] += weight
            held = x[:, np.isin(np.repeat(range(len(case.terms)), problem.widths), model.terms)]
            fitted += weight * held @ np.linalg.lstsq(held, y, rcond=1e-12)[0]

        plan = plan_of(problem, goal, backend, suffix)
        leaders = enumerate_all(make_plan(problem, goal), 1, Effort())[0].models
        sums = weighted_sums(plan, make_weighting(problem, goal, "aic", leaders), Effort(threads=2))
        assert sums.weight == pytest.approx(weights.sum(), rel=1e-8)
        np.testing.assert_allclose(sums.inclusion, inclusion, 1e-8, 1e-12)
        np.testing.assert_allclose(x @ sums.coefficients, fitted, 1e-7, 1e-9)


def test_the_product_of_tiny_rss_does_not_underflow(backend):
    case = make_case("exact")
    case = case._replace(y=case.y + 1e-9 * np.cos(np.arange(32.0)))
    spread = enumerate_all(plan_of(case.problem(), Goal(), backend, 8), 1, Effort())[1]
    expected = sum(np.log(model.share) for model in case.models(Goal()) if model.size == 5)
    assert expected < -800
    assert spread.total_log[5] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("kind", ["plain", "hierarchy"])
def test_a_stack_of_problems(kind, kernel, backend, monkeypatch):
    monkeypatch.setattr(fused, "FEWEST_MODELS", 0 if kernel else np.inf)
    monkeypatch.setattr(fused, "USUAL_SUFFIX", 4)
    cases, goal = [make_case(kind, seed) for seed in range(4)], Goal(2, min_size=1)
    stack = np.array([case.problem().matrix for case in cases])
    stack[1, :, -2], cases[1].x[:, -1] = stack[1, :, -3], cases[1].x[:, -2]  # aliased in one only
    stack[2, 0, -1] = np.nan
    largest = np.array([99, 99, 99, 3])
    layout = cases[0].problem()
    owner, models = enumerate_stack(layout, backend.asarray(stack), goal, backend, largest)
    order, rank = winners(models, layout.scale, goal.nbest, None, owner)
    owner, models = owner[order], models.take(order)
    assert 2 not in owner
    assert set(rank) == {1, 2}
    for i in (0, 1, 3):
        every = cases[i].models(replace(goal, max_size=largest[i]))
        assert_same(models.take(owner == i), naive.best_by_size(every, 2))


@pytest.mark.parametrize("name", ["summarise", "weigh", "scatter"])
def test_the_kernels_compile_for_the_gpu(name, cupy):
    from gpusel.kernels.suffixes import cuda

    work, array = np.empty((work_cells(8), 32)), np.empty((81, 32))
    weights = (array, array[0], 100, 0.5)
    own = {"summarise": (True,), "weigh": weights, "scatter": (*weights, array, array[0])}[name]
    source = cuda_tools.cuda_source(cuda.kernel(name), work, array, array, 8, 0.0, *own)
    assert not cuda_tools.declares_float32(source)
    for architecture in cuda_tools.ARCHITECTURES:
        assert cuda_tools.compile_for(source, architecture).startswith(b"\x7fELF")
