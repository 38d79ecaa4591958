"""The search against stored results of R, high precision, and data that breaks other solvers."""

import json
from itertools import combinations

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard

import gpusel
from gpusel.subsets.goal import Goal
from tests.searching import chosen, hadamard_problem, problem_of, search
from tests.synthetic import make

ROUTES = ["enumeration", "branch_and_bound"]
NUMERIC = "hald longley mtcars swiss uscrime cpus prostate airpollution ibktemperature fls ozone44"


@pytest.mark.parametrize("name", NUMERIC.split())
def test_the_reference_subsets(data_dir, name):
    stored = json.loads((data_dir / "reference" / "best_subsets.json").read_text())["numeric"]
    assert list(stored) == NUMERIC.split()
    case = stored[name]
    data = pd.read_csv(data_dir / case["file"])
    found = gpusel.best_subsets(data[case["predictors"]], data[case["response"]], nbest=2)
    assert found.status == "optimal"
    table = found.table.set_index(["size", "rank"])
    for best in case["best"]:
        assert set(table.terms[best["size"], 1]) == set(best["columns"])
        assert table.rss[best["size"], 1] == pytest.approx(best["rss"], rel=1e-9)
        if best.get("runner_up_rss"):
            assert table.rss[best["size"], 2] == pytest.approx(best["runner_up_rss"], rel=1e-9)


def precise_rss(x, y):
    """Every subset's share of the total sum of squares, by elimination with 60 digits."""
    with mpmath.workdps(60):
        both = np.vectorize(mpmath.mpf)(np.column_stack([x, y]))
        both = both - both.sum(axis=0) / len(both)
        gram, shares = both.T @ both, {}

        def visit(subset, left, first):
            shares[subset] = float(left[-1, -1] / gram[-1, -1])
            for j in range(len(left) - 1):
                rest = (
                    left[j + 1 :, j + 1 :]
                    - np.outer(left[j + 1 :, j], left[j, j + 1 :]) / left[j, j]
                )
                visit((*subset, first + j), rest, first + j + 1)

        visit((), gram, 0)
    return shares


def assert_as_good_as_precise(x, y, resolution):
    """Each winner is the true one or, where float64 cannot tell them apart, as good."""
    truth, decided = precise_rss(x, y), 0
    for route in ROUTES:
        outcome = search(problem_of(x, y), route=route)
        assert outcome.models.size.tolist() == list(range(x.shape[1] + 1))
        for subset, rss in zip(chosen(outcome), outcome.models.loss, strict=True):
            rivals = sorted(truth[other] for other in combinations(range(x.shape[1]), len(subset)))
            assert truth[subset] <= rivals[0] * (1 + resolution)
            assert rss == pytest.approx(truth[subset], rel=resolution)
            decided += len(rivals) == 1 or rivals[1] > rivals[0] * (1 + resolution)
    assert decided >= 4


@pytest.mark.parametrize("gap", [1e-4, 1e-6, 1e-8, 1e-10])
@pytest.mark.parametrize("dependencies", [1, 3, 6])
@pytest.mark.usefixtures("bounds")
def test_near_dependencies(gap, dependencies):
    rng = np.random.default_rng([dependencies, int(-np.log10(gap))])
    x, hidden = rng.normal(size=(30, 11)), rng.normal(size=(30, dependencies))
    for j in range(dependencies):
        x[:, 10 - j] = (
            x[:, rng.choice(5, 2, replace=False)] @ rng.normal(size=2) + gap * hidden[:, j]
        )
    # The response lies partly along what only the near-dependencies can reach.
    y = x[:, 0] - x[:, 3] + hidden[:, 0] + rng.normal(size=30)
    assert_as_good_as_precise(x, y, 3e-14 / gap)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("bounds")
def test_a_fit_that_is_exact_but_for_noise_of_1e_8(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 11)) + seed % 2 * rng.normal(size=(30, 1))
    assert_as_good_as_precise(x, x[:, [1, 4, 9]].sum(axis=1) + 1e-8 * rng.normal(size=30), 1e-6)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-8, 1e-10])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.usefixtures("bounds")
def test_the_routes_agree_on_a_larger_collinear_problem(gap, seed):
    x, y = make("factor", 20, seed, n=60)
    x[:, 14:] = x[:, :6] - x[:, 6:12] + gap * x[:, 14:]
    problem = problem_of(x, y)
    one, other = (search(problem, route=route).models.loss for route in ROUTES)
    np.testing.assert_allclose(one, other, rtol=3e-14 / gap)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.usefixtures("bounds")
def test_the_routes_agree_on_a_nearly_exact_fit_by_nearly_four_dimensions(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(19, 4)) @ rng.normal(size=(4, 16)) + 1e-5 * rng.normal(size=(19, 16))
    problem = problem_of(x, x[:, :3].sum(axis=1) + 10.0 ** -(3 + seed % 6) * rng.normal(size=19))
    one, other = (search(problem, Goal(3), route=route).models.loss for route in ROUTES)
    np.testing.assert_allclose(one, other, rtol=1e-5)


@pytest.mark.parametrize(("of_x", "of_y"), [(1e150, 1), (1e-150, 1e150), (1, 1e-150)])
def test_units_change_no_subset(of_x, of_y):
    x, y = make("ar", 30, seed=1, n=100)
    units = np.where(np.arange(30) % 2, of_x, 1 / of_x)
    plain, scaled = gpusel.best_subsets(x, y).table, gpusel.best_subsets(x * units, y * of_y).table
    assert scaled.terms.tolist() == plain.terms.tolist()
    np.testing.assert_allclose(scaled.rss, plain.rss * of_y**2, rtol=1e-10)


def test_a_mean_of_1e9_changes_no_subset():
    x, y = (values + 1e9 for values in make("ar", 30, seed=1, n=1000))
    far, near = gpusel.best_subsets(x, y).table, gpusel.best_subsets(x - 1e9, y - 1e9).table
    assert far.terms.tolist() == near.terms.tolist()
    np.testing.assert_allclose(far.rss, near.rss, rtol=1e-11)


@pytest.mark.parametrize("goal", [Goal(), Goal(nbest=3), Goal(criterion="aic")])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_design_full_of_ties_follows_the_tie_rule(goal, threads):
    outcome = search(hadamard_problem(64, 60), goal, threads=threads)
    effects, others = [3, 8, 16], [j for j in range(60) if j not in (3, 8, 16)]
    for subset, rank in zip(chosen(outcome), outcome.rank, strict=True):
        if (extra := len(subset) - 3) > 0 and extra + rank <= len(others):
            assert set(subset) == {*effects, *others[: extra - 1], others[extra + rank - 2]}
    assert tuple(effects) in chosen(outcome)
    assert outcome.nodes < 2_000_000


@pytest.mark.parametrize("rows", [64, 1024])
@pytest.mark.parametrize("seed", range(12))
def test_orthogonal_columns_whose_effects_are_exactly_zero(rows, seed):
    """The best model of a size has the largest effects, and each lowers the RSS by itself."""
    rng = np.random.default_rng(seed)
    design = hadamard(rows).astype(float)
    p = rng.integers(12, 40)
    x = design[:, 1 : p + 1]
    effects = rng.integers(-3, 4, size=(p, 20)) * (rng.random((p, 20)) < 0.2)
    y = x @ effects + 0.5 * design[:, [-1]]
    gains = -np.sort(-rows * effects**2, axis=0)
    explained = np.vstack([np.zeros(20), gains.cumsum(axis=0)])
    least_rss = (y**2).sum(axis=0) - explained

    alone = gpusel.best_subsets(x, y[:, 0], nbest=1 + seed % 3).table
    np.testing.assert_allclose(alone.rss[alone["rank"] == 1], least_rss[:, 0])
    together = gpusel.batch.best_subsets(x, y, min_size=8, max_size=8).table
    np.testing.assert_allclose(together.rss, least_rss[8])


def test_more_columns_than_a_word_has_bits():
    x, y = make("sparse", 130, seed=0)
    order = np.random.default_rng(0).permutation(130)
    one, other = (gpusel.best_subsets(columns, y, max_size=11) for columns in (x, x[:, order]))
    np.testing.assert_allclose(one.table.rss, other.table.rss, rtol=1e-11)
    chosen_columns = [int(name[1:]) - 1 for name in one.model(10).terms]
    assert max(chosen_columns) > 64
    design = np.column_stack([np.ones(len(x)), x[:, chosen_columns]])
    assert one.model(10).rss == pytest.approx(np.linalg.lstsq(design, y)[1][0], rel=1e-11)


def test_penalised_subsets_of_wide_data():
    x, y = make("factor", 14, seed=2, n=9)
    found = gpusel.best_subsets(x, y, k=0.3, max_size=11).table
    z, centred = (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=0), y - y.mean()

    def penalised_rss(subset):
        cross = z[:, subset].T @ centred
        gram = z[:, subset].T @ z[:, subset] + 0.3 * np.eye(len(subset))
        return centred @ centred - cross @ np.linalg.solve(gram, cross)

    for size in (1, 3, 11):
        best = min(penalised_rss(list(subset)) for subset in combinations(range(14), size))
        assert found.rss[size] == pytest.approx(best, rel=1e-10)
    assert "bic" not in found
