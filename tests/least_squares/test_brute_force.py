"""Both routes against a separate fit of every model."""

import numpy as np
import pytest

import gpusel
from gpusel.inputs.design.terms import Term, Terms
from gpusel.subsets.goal import Goal
from tests import naive
from tests.searching import (
    ROUTES,
    TINY_SLICE,
    assert_same,
    chosen,
    expected,
    nested_case,
    problem_of,
    random_case,
    random_goal,
    search,
)
from tests.synthetic import make


@pytest.mark.parametrize(
    ("case", "seed"),
    [(random_case, seed) for seed in range(250)] + [(nested_case, seed) for seed in range(100)],
)
def test_random_problems(case, seed, request):
    if seed % 2:
        request.getfixturevalue("only_relaxation")
    x, y, terms, keywords = case(seed)
    problem = problem_of(x, y, terms, **keywords)
    models = naive.all_models(x, y, terms, **keywords)
    for goal in (random_goal(seed, problem), random_goal(seed + 10_000, problem)):
        winners = expected(models, problem, goal)
        for effort in ROUTES:
            if winners:
                assert_same(search(problem, goal, **effort), winners)
            else:
                with pytest.raises(gpusel.InputError):
                    search(problem, goal, **effort)


@pytest.mark.parametrize("kind", ["sparse", "noise", "ar", "factor", "dense"])
@pytest.mark.parametrize("goal", [Goal(), Goal(nbest=4), Goal(criterion="aic", nbest=3)])
def test_the_routes_agree_where_the_bounds_do_the_work(kind, goal):
    problem = problem_of(*make(kind, 18, seed=3, n=50))
    reference = search(problem, goal, route="enumeration")
    outcome = search(problem, goal, threads=2, slice_seconds=TINY_SLICE)
    assert chosen(outcome) == chosen(reference)
    assert outcome.nodes < 2**18 / 20


@pytest.mark.parametrize("seed", range(6))
def test_wide_data_up_to_a_size(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(12, 26)) + rng.normal(size=(12, 1))
    x[:, 5], x[:, 9] = 3 * x[:, 2], x[:, 0] - x[:, 1] + 1e-8 * (seed % 2) * x[:, 9]
    y = x[:, [0, 2, 20]].sum(axis=1) + rng.normal(size=12) * [1, 1e-8, 0][seed % 3]
    problem, goal = problem_of(x, y), Goal(nbest=1 + seed % 2, max_size=5)
    reference = search(problem, goal, route="enumeration")
    assert chosen(search(problem, goal, threads=2)) == chosen(reference)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("goal", [Goal(), Goal(nbest=3), Goal(criterion="aic")])
def test_a_search_stopped_anywhere_brackets_the_optimum(seed, goal):
    problem = problem_of(*make(["ar", "factor", "noise", "dense"][seed % 4], 30, seed, n=80))
    truth = search(problem, goal)
    optimum = search(problem, Goal()).models.loss
    stops = 0
    for share in (0.001, 0.02, 0.3, 0.7):
        limit = max(int(share * truth.nodes), 1)
        outcome = search(problem, goal, node_limit=limit, threads=1 + seed % 2)
        stops += outcome.status == "time_limit"
        assert (outcome.lower_bound <= outcome.models.loss).all()
        first = outcome.rank == 1
        assert (outcome.lower_bound[first] <= optimum[outcome.models.size[first]] + 1e-13).all()
        assert (optimum[outcome.models.size] <= outcome.models.loss + 1e-13).all()
        proved = np.array(chosen(outcome), dtype=object)[outcome.lower_bound == outcome.models.loss]
        assert {tuple(terms) for terms in proved} <= set(chosen(truth))
    assert stops >= 2


@pytest.mark.parametrize("seed", range(4))
def test_a_tolerance_holds_and_saves_work(seed):
    problem = problem_of(*make("ar", 56, seed, n=150))
    exact, loose = search(problem), search(problem, Goal(tolerance=0.05))
    assert loose.status == "tolerance"
    assert (loose.lower_bound <= exact.models.loss + 1e-13).all()
    assert (loose.lower_bound >= 0.95 * loose.models.loss - 1e-13).all()
    assert loose.nodes < exact.nodes / 2


def test_a_constant_column_is_no_copy_of_the_hidden_constant():
    y = np.arange(7.0)
    terms = Terms((Term((), (0,)), Term(("level",), (1,))), ("one", "level"), (), 0)
    problem = problem_of(np.ones((7, 1)) * [1.0, 0.1], y, terms, intercept=False)
    assert chosen(search(problem)) == [(), (1,)]


def test_ebic_where_no_column_varies():
    problem = problem_of(np.ones((7, 2)), np.arange(7.0))
    assert chosen(search(problem, Goal(criterion="ebic"))) == [()]
