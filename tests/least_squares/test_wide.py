"""The penalised search without a matrix, against brute force and the ordinary search."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Term, Terms
from gpusel.least_squares.wide import engine as wide_engine
from gpusel.least_squares.wide import problem as wide
from gpusel.least_squares.wide import tree as wide_tree
from gpusel.reduction.blocks import reduce_block
from gpusel.subsets.goal import Goal
from gpusel.subsets.solve import stepwise
from tests import naive
from tests.searching import (
    TINY_SLICE,
    assert_same,
    chosen,
    engine_of,
    expected,
    nested_case,
    problem_of,
    random_case,
    ruled_case,
    search,
)
from tests.synthetic import make, spaced


def wide_problem(x, y, terms=None, *, k, weights=None, intercept=True):
    terms = terms or Terms.singles([f"x{j + 1}" for j in range(x.shape[1])])
    factor = reduce_block(Block(x, y[:, None], weights), intercept, NUMPY)
    return wide.make_wide_problem(factor, terms, k, None)


@pytest.fixture(params=["tree", "kernel"])
def either_way(request, monkeypatch):
    """The tree does it all, or hands over after its first branch."""

    def has_paid(self, node, width):
        return request.param == "kernel" and node.since < self.seconds

    if request.param == "tree":  # nodes that are not narrow are also taken out of turn
        monkeypatch.setattr(wide_tree, "KERNEL_COLUMNS", 8)
    monkeypatch.setattr(wide_tree.Tree, "has_paid_for_the_kernel", has_paid)
    monkeypatch.setattr(wide_tree, "FEWEST_PAIRED", 2)


@pytest.mark.parametrize("case", [random_case, nested_case])
@pytest.mark.parametrize("seed", range(25))
@pytest.mark.usefixtures("either_way")
def test_random_problems(case, seed):
    x, y, terms, keywords = case(seed)
    keywords["k"] = [1e-6, 0.01, 0.3, 20.0][seed % 4]
    problem, goal = wide_problem(x, y, terms, **keywords), Goal([1, 1, 3][seed % 3], seed % 2, 7)
    if winners := expected(naive.all_models(x, y, terms, **keywords), problem, goal):
        assert_same(search(problem, goal, threads=1 + seed % 2, slice_seconds=TINY_SLICE), winners)
    else:
        with pytest.raises(gpusel.InputError):
            search(problem, goal)


@pytest.mark.parametrize("kind", ["sparse", "noise", "ar", "factor"])
@pytest.mark.parametrize(("k", "nbest"), [(0.02, 1), (0.5, 4)])
@pytest.mark.usefixtures("either_way")
def test_it_agrees_with_enumeration_on_wide_data(kind, k, nbest):
    x, y = make(kind, 36, seed=1, n=20)
    goal = Goal(nbest, max_size=4)
    reference = search(problem_of(x, y, k=k), goal, route="enumeration")
    outcome = search(wide_problem(x, y, k=k), goal, threads=2, slice_seconds=TINY_SLICE)
    assert chosen(outcome) == chosen(reference)
    np.testing.assert_allclose(outcome.models.loss, reference.models.loss, rtol=1e-12)


@pytest.mark.parametrize("nbest", [1, 3])
def test_copies_tie_in_the_order_of_terms_and_are_not_all_tried(nbest):
    x, y = spaced(60, 10)
    copies = np.hstack([x[:, :4], x * 2, 1 - x])
    goal = Goal(nbest, max_size=4)
    reference = search(problem_of(copies, y, k=0.5), goal, route="enumeration")
    assert chosen(search(wide_problem(copies, y, k=0.5), goal)) == chosen(reference)
    many = search(wide_problem(np.tile(x, 200), y, k=0.5), Goal(nbest, 5, 5), node_limit=20_000)
    assert many.status == "optimal"


def test_a_response_that_nothing_explains_gives_the_first_terms():
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(8, 1500)), (2, 1)), np.repeat([1.0, -1.0], 8)
    outcome = search(wide_problem(x, y, k=0.1), Goal(min_size=4, max_size=4), node_limit=20_000)
    assert (outcome.status, chosen(outcome)) == ("optimal", [(0, 1, 2, 3)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("either_way")
def test_a_search_stopped_anywhere_brackets_the_optimum(seed):
    x, y = make(["ar", "factor", "noise", "sparse"][seed], 50, seed, n=25)
    goal, shares = Goal(max_size=5), []
    optimum = search(problem_of(x, y, k=0.3), goal).models.loss
    for limit in (1, 10, 40, 150):
        outcome = search(
            wide_problem(x, y, k=0.3),
            goal,
            node_limit=limit,
            threads=1 + seed % 2,
            slice_seconds=TINY_SLICE,
        )
        assert (outcome.lower_bound <= optimum + 1e-13).all()
        assert (optimum <= outcome.models.loss + 1e-13).all()
        shares += (outcome.lower_bound / optimum)[
            outcome.lower_bound < outcome.models.loss
        ].tolist()
    assert max(shares) > 0.5


def test_a_tolerance_holds():
    x, y = make("ar", 60, n=30)
    exact = search(problem_of(x, y, k=0.3), Goal(max_size=5))
    loose = search(wide_problem(x, y, k=0.3), Goal(max_size=5, tolerance=0.05))
    assert loose.status == "tolerance"
    assert (loose.lower_bound <= exact.models.loss + 1e-13).all()
    assert (loose.lower_bound >= 0.95 * loose.models.loss - 1e-13).all()


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(3))
def test_the_stepwise_paths_are_the_ordinary_ones(method, seed):
    x, y, terms = ruled_case(seed)
    noise = [Term((f"n{j}",), (x.shape[1] + j,)) for j in range(50)]
    names = (*terms.column_names, *(term.names[0] for term in noise))
    x, goal = np.hstack([x, make("noise", 50, seed, n=50)[0]]), Goal(nbest=2, max_size=10)
    case = x, y, Terms((*terms.items, *noise), names)
    ours, theirs = (
        stepwise(engine_of(f(*case, k=0.1)), goal, method) for f in (wide_problem, problem_of)
    )
    assert chosen(ours) == chosen(theirs)
    np.testing.assert_allclose(ours.models.loss, theirs.models.loss, rtol=1e-12)


def test_swaps_on_shortlists_mend_forward_selection():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 1500))
    y = x[:, 700] + x[:, 1400]
    x[:, 3] = y + 0.7 * rng.normal(size=80)
    forward, swapped = (
        gpusel.best_subsets(x, y, k=0.01, max_size=2, method=method).model(2).terms
        for method in ("forward", "seqrep")
    )
    assert "x4" in forward
    assert swapped == ("x701", "x1401")


def test_a_formula_with_a_factor_and_an_included_term(monkeypatch):
    x, y = spaced(100, 60)
    data = pd.DataFrame(x * 1e5 + 3, columns=[f"v{j}" for j in range(60)])
    data = data.assign(f=list("abcd") * 25, y=y + 3 * (np.arange(100) % 4), same=1.0)[:50]
    options = {"k": 0.2, "min_size": 5, "max_size": 7, "nbest": 2, "include": ["v7"]}
    ordinary = gpusel.best_subsets("y ~ . + v0:v6", data, **options)
    monkeypatch.setattr(wide_engine, "KERNEL_COLUMNS", 10)
    monkeypatch.setattr(wide_engine, "FEW_COLUMNS", 10)
    found = pickle.loads(pickle.dumps(gpusel.best_subsets("y ~ . + v0:v6", data, **options)))
    assert isinstance(found.problem, wide.WideProblem)
    assert found.aliased == ordinary.aliased == ("same",)
    pd.testing.assert_frame_equal(found.table, ordinary.table, rtol=1e-10)
    pd.testing.assert_series_equal(found.model(7).coef, ordinary.model(7).coef)


def test_memory_grows_with_the_data():
    def peak(p):
        x, y = spaced(150, p)
        y = x[:, [0, p // 2]].sum(axis=1) + 0.05 * y
        tracemalloc.start()
        try:
            found = gpusel.best_subsets(x, y, k=0.1, max_size=2, threads=1)
            assert (found.status, found.model(2).terms) == ("optimal", ("x1", f"x{p // 2 + 1}"))
            assert len(str(found)) + len(str(found.model(2))) < 3000
            return tracemalloc.get_traced_memory()[1] / x.nbytes
        finally:
            tracemalloc.stop()

    peak(2000)  # imports and compiles
    assert peak(100_000) < min(1.2 * peak(10_000), 4)


@pytest.mark.parametrize("size", [0, 4, 10])
@pytest.mark.parametrize("method", ["exact", "forward"])
def test_one_size_under_a_strong_penalty_needs_no_matrix_on_tall_data(size, method, monkeypatch):
    monkeypatch.setattr(wide_engine, "SLOW_MATRICES", 40)
    x, y = spaced(100, 50)
    options = {"k": 0.1, "max_size": size, "method": method}
    found = pickle.loads(pickle.dumps(gpusel.best_subsets(x, y, min_size=size, **options)))
    ordinary = gpusel.best_subsets(x, y, **options)
    assert isinstance(found.problem, wide.WideProblem)
    assert isinstance(ordinary.problem, wide.WideProblem) == (size == 0)
    assert found.status == ordinary.status
    pd.testing.assert_series_equal(found.model(size).coef, ordinary.model(size).coef)
    assert found.table["rss"].item() == pytest.approx(ordinary.table["rss"].iloc[-1], rel=1e-10)
