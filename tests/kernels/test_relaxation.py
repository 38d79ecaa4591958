"""The relaxation bound: right for any t and priorities, and right where it does all the pruning."""

from itertools import combinations

import numpy as np
import pytest

from gpusel.kernels.search import layout, pooling, relaxation
from gpusel.least_squares.exact import term_axes
from gpusel.subsets.goal import Goal
from tests import lanes, naive
from tests.searching import (
    assert_same,
    chosen,
    expected,
    hadamard_problem,
    problem_of,
    ruled_case,
    search,
    terms_of,
)
from tests.synthetic import make, nearly_dependent, overlapping_factors

GOALS = [Goal(), Goal(nbest=3), Goal(criterion="bic"), Goal(criterion="aic", nbest=4)]


def bounds_by_size(x, y, owners, dual, shift, theta):
    """The kernel's last pass on one lane, with the marginal gain or with `theta` in its place."""
    m, inverse = x.shape[1], np.linalg.inv(x.T @ x)
    inverse, beta = (inverse + inverse.T) / 2, np.linalg.lstsq(x, y)[0]
    node, scratch = np.zeros((layout.NODE_ROWS, m + 1)), np.zeros((layout.SCRATCH_ROWS, m + 1))
    node[layout.BETA, :m], node[layout.INVERSE_DIAGONAL, :m] = beta, inverse.diagonal()
    node[layout.TERM, :m], node[layout.WIDTH, :m] = owners, np.bincount(owners)[owners]
    node[layout.PRIORITY_SHIFT, :m], scratch[layout.DUAL, :m] = shift, dual
    np.fill_diagonal(inverse, np.nan)

    def step(function, *arguments):
        return lanes.on_one_lane(function, *arguments)

    terms = step(pooling.group_terms, node, scratch, m) if len(set(owners)) < m else 0
    height = step(relaxation.find_gains, inverse, np.zeros((m, m)), node, scratch, m, terms)
    bounds = {}
    for keep in range(1, m + 1):
        marginal = step(relaxation.marginal_gain, scratch, m, keep) if theta is None else theta
        most = step(relaxation.most_total_gain, scratch, m, keep, marginal)
        bounds[keep] = np.sum((y - x @ beta) ** 2) + height - most
    return bounds


def least_rss_by_size(x, y, owners):
    least, terms = {}, sorted(set(owners))
    for count in range(1, len(terms) + 1):
        for subset in combinations(terms, count):
            kept = x[:, np.isin(owners, subset)]
            rss = np.sum((y - kept @ np.linalg.lstsq(kept, y)[0]) ** 2)
            least[kept.shape[1]] = min(rss, least.get(kept.shape[1], np.inf))
    return least


@pytest.mark.parametrize("seed", range(60))
def test_no_dual_and_no_priorities_put_the_bound_above_a_subset(seed):
    rng, m = np.random.default_rng(seed), 8
    x = rng.normal(size=(30, m)) + rng.choice([0, 1, 5]) * rng.normal(size=(30, 1))
    y = x @ rng.normal(size=m) + rng.normal(size=30)
    owners = rng.permutation(m) if seed % 2 else rng.integers(0, 5, m)
    least, tightest = least_rss_by_size(x, y, owners), -np.inf
    for trial in range(12):
        # The residual of some model makes the bound tight there, so that an error would show.
        kept = x[:, rng.random(m) < 0.5]
        dual = x.T @ (y - kept @ np.linalg.lstsq(kept, y)[0])
        if trial % 2:
            dual = np.linalg.lstsq(x, y)[0] / np.linalg.inv(x.T @ x).diagonal() / 2
        dual *= 1 + rng.choice([0, 0.3, 3]) * rng.normal(size=m)
        shift = rng.choice([0, 0.5, 1e20]) * rng.normal(size=m)
        if trial > 9:
            (dual, shift)[trial % 2][rng.integers(m)] = rng.choice([np.nan, np.inf, 1e200])
        theta = None if trial % 3 else rng.exponential(5)
        bounds = bounds_by_size(x, y, owners, dual, shift, theta)
        for size, rss in least.items():
            assert not bounds[size] > rss * (1 + 1e-12)
            tightest = np.fmax(tightest, bounds[size] / rss)
    assert tightest > 0.3


def test_on_orthogonal_columns_the_bound_is_exact():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 7)))[0]
    y, owners = np.cos(np.arange(20.0)), np.arange(7)
    bounds = bounds_by_size(x, y, owners, x.T @ y, np.zeros(7), None)
    assert bounds == pytest.approx(least_rss_by_size(x, y, owners), rel=1e-10)


def assert_routes_agree(problem, goal):
    outcome, reference = search(problem, goal), search(problem, goal, route="enumeration")
    assert chosen(outcome) == chosen(reference)
    np.testing.assert_allclose(outcome.models.loss, reference.models.loss, rtol=1e-6)
    return outcome


@pytest.mark.parametrize("kind", ["sparse", "noise", "ar", "factor", "dense"])
@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.usefixtures("only_relaxation")
def test_it_prunes_alone(kind, goal):
    outcome = assert_routes_agree(problem_of(*make(kind, 18, seed=4, n=45)), goal)
    assert outcome.nodes < 2**18 / 100


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 0])
@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.usefixtures("only_relaxation")
def test_collinear_columns(gap, goal):
    assert_routes_agree(problem_of(*nearly_dependent(16, 3, gap, seed=1)), goal)


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.usefixtures("only_relaxation")
def test_tied_models(goal):
    assert_routes_agree(hadamard_problem(32, 18), goal)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.usefixtures("only_relaxation")
def test_factors_and_interactions(seed):
    x, y, terms = ruled_case(seed)
    k, goal = 0.1 * (seed in (4, 5)), GOALS[seed % 4]
    problem = problem_of(x, y, terms, k=k)
    assert_same(search(problem, goal), expected(naive.all_models(x, y, terms, k=k), problem, goal))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.usefixtures("only_relaxation")
def test_overlapping_factors(seed, turned, monkeypatch):
    monkeypatch.setattr(term_axes, "FEWEST_COLUMNS", 0 if turned else 1000)
    blocks, y = overlapping_factors(9, seed, n=120)
    if seed % 2:  # a factor that is nested in another, and so can be made redundant
        blocks.insert(seed % 7, blocks[0][:, :2].sum(axis=1, keepdims=True))
    x, terms = np.hstack(blocks), terms_of(blocks)
    problem, models = problem_of(x, y, terms), naive.all_models(x, y, terms)
    assert problem.dependent
    for goal in GOALS:
        assert_same(search(problem, goal), expected(models, problem, goal))


def test_overlapping_factors_are_pruned_and_not_split():
    blocks, y = overlapping_factors(42, seed=3)
    problem = problem_of(np.hstack(blocks), y, terms_of(blocks))
    # Seven sets of three factors share a level. Splitting them all would leave 4^7 subproblems.
    assert problem.starts[-1] - problem.full_size == 14
    assert search(problem, Goal(criterion="bic")).nodes < 4**7 / 4


def test_sizes_that_no_model_has_do_not_stop_the_pruning():
    rng = np.random.default_rng(0)
    blocks = list(rng.normal(size=(20, 100, 2)))
    problem = problem_of(np.hstack(blocks), rng.normal(size=100), terms_of(blocks))
    assert assert_routes_agree(problem, Goal()).nodes < 5000


@pytest.mark.parametrize(
    ("kind", "p", "criterion", "most"),
    [("noise", 70, None, 10_000), ("ar", 60, None, 10_000), ("sparse", 200, "bic", 500)],
)
def test_hard_problems_take_few_nodes(kind, p, criterion, most):
    outcome = search(problem_of(*make(kind, p)), Goal(criterion=criterion), node_limit=most)
    assert outcome.status == "optimal"
