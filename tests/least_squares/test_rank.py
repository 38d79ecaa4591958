"""A dependency counts in any order, however small a column's share in it."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import batch
from gpusel.subsets.goal import Goal
from gpusel.subsets.solve import stepwise
from tests import naive
from tests.searching import engine_of, problem_of, search


def spells(seed=0, n=80, span=3e7):
    """end = start + duration, and duration = work + rest."""
    rng = np.random.default_rng(seed)
    start, (work, rest) = 1.7e9 + rng.integers(0, span, n), rng.integers(1, 100, (2, n)) * 1.0
    data = pd.DataFrame({"start": start, "work": work, "rest": rest, "z": rng.normal(size=n)})
    data = data.assign(duration=work + rest, end=start + work + rest)
    return data.assign(y=start / span + work / 50 + rng.normal(size=n))


def exact_models(data, names):
    """The oracle's models, checked against the ranks of the exact relations."""
    parts = {"start": [1, 0, 0, 0], "work": [0, 1, 0, 0], "rest": [0, 0, 1, 0], "z": [0, 0, 0, 1]}
    parts |= {"duration": [0, 1, 1, 0], "end": [1, 1, 1, 0]}
    mix = np.array([parts[name] for name in names]).T
    models = naive.all_models(data[names].to_numpy(), data.y.to_numpy())
    assert all(np.linalg.matrix_rank(mix[:, m.terms]) == len(m.terms) == m.size for m in models[1:])
    assert max(m.size for m in models) == np.linalg.matrix_rank(mix)
    return models


@pytest.mark.parametrize("names", list(permutations(["start", "end", "duration"])))
@pytest.mark.parametrize("span", [3e7, 3e10])
def test_three_columns_have_rank_two(names, span):
    data, formula = spells(span=span), "y ~ " + " + ".join(names)
    right = gpusel.best_subsets("y ~ start + duration", data).model(2).rss
    found = gpusel.best_subsets(formula, data)
    assert (found.table["size"].max(), found.aliased) == (2, names[2:])
    assert found.model(2).rss == pytest.approx(right, rel=1e-7)
    forced = gpusel.best_model(formula, data, include=list(names))
    assert (forced.size, list(forced.coef.isna())) == (2, [False, False, False, True])
    stack = batch.best_model(formula, [data, data[::-1]], include=list(names))
    np.testing.assert_allclose(stack.coef, [forced.coef] * 2, rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_every_route_agrees_with_the_oracle(seed):
    data = spells(seed)
    names = list(np.random.default_rng(seed).permutation(data.columns.drop("y")))
    data, models = data[[*names, "y"]], exact_models(data, names)
    every = gpusel.all_subsets(data, "y")
    assert every.n_models == len(models)
    right = [model.rss for model in naive.best_by_size(models, 20)]
    stack = batch.best_subsets("y ~ .", [data, spells(99)[data.columns]], nbest=20, min_size=0)
    np.testing.assert_allclose(stack[0].table.rss, right, rtol=1e-9)
    problem = problem_of(data[names].to_numpy(), data.y.to_numpy())
    for route in ("enumeration", "branch_and_bound"):
        found = search(problem, Goal(min_size=0, nbest=20), route=route).models
        np.testing.assert_allclose(found.loss * models[0].rss, right, rtol=1e-9)
    for method in ("forward", "backward"):
        found = stepwise(engine_of(problem), Goal(), method).models
        held = {model.terms: model.share for model in models}
        expected = [held[tuple(np.flatnonzero(members))] for members in found.members]
        np.testing.assert_allclose(found.loss, expected, rtol=1e-9)
    average = every.average()
    fits = [every.model(row.size, row.rank).fitted for row in average.models.itertuples()]
    np.testing.assert_allclose(average.fitted, average.models.weight @ np.array(fits), rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_wide_data(seed):
    rng = np.random.default_rng(seed)
    data = spells(seed, 20)[["start", "end", "duration", "y"]]
    data = data.join(pd.DataFrame(rng.normal(size=(20, 60))).add_prefix("x"))
    data = data[rng.permutation(data.columns)]
    found = gpusel.best_subsets(data, "y", include=["start", "end"], max_size=3, nbest=100)
    assert list(found.table["size"]) == [2] + [3] * 60


@pytest.mark.parametrize("names", list(permutations(["metres", "km", "offset"])))
@pytest.mark.parametrize("spread", [1e-3, 30.0])
def test_the_same_far_column_in_other_units(names, spread):
    rng = np.random.default_rng(0)
    u, z, noise = rng.normal(size=(3, 60))
    data = pd.DataFrame({"offset": spread * u, "z": z, "y": u + z + noise})
    data = data.assign(metres=4e6 + data.offset, km=4e3 + data.offset / 1000)
    formula, alone = f"y ~ {' + '.join(names)} + z", f"y ~ {names[0]} + z"
    found = gpusel.all_subsets(formula, data)
    assert (found.n_models, found.aliased) == (8, names[1:])
    right = gpusel.best_model(alone, data).coef
    forced = gpusel.best_model(formula, data, include=list(names))
    stack = batch.best_model(formula, [data], include=list(names))
    for coef in (forced.coef, stack.coef.iloc[0]):
        pd.testing.assert_series_equal(coef.dropna(), right, rtol=1e-7, check_names=False)
    np.testing.assert_allclose(found.average().fitted, forced.fitted, atol=0.01)
    errors = [gpusel.cross_validate(f, data).table.mse for f in (formula, alone)]
    np.testing.assert_allclose(*errors, rtol=1e-5)


@pytest.mark.parametrize("k", ["auto", "hkb", 0])
def test_ridge_gives_no_component_to_rounding(k, backend):
    u, z, noise = np.random.default_rng(0).normal(size=(3, 60))
    near = np.column_stack([30 * u, 0.03 * u, z])
    ours, right = (
        gpusel.ridge(x, u + z + noise, k=k, backend=backend)
        for x in (near + np.array([4e6, 4e3, 0]), near)
    )
    assert (ours.k, ours.rss) == pytest.approx((right.k, right.rss), rel=1e-6)
