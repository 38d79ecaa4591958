"""A parent or an included term need only be spanned by a model."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.averaging.enumerated import weighted_sums
from gpusel.averaging.weighting import make_weighting
from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Term, Terms
from gpusel.least_squares.enumeration import count_models, fused
from gpusel.least_squares.enumeration.all_models import checked_plan, enumerate_all
from gpusel.least_squares.exact import warps
from gpusel.least_squares.stack.problems import make_stack
from gpusel.least_squares.stack.solve import solve_stack
from gpusel.reduction.blocks import reduce_block
from gpusel.subsets.branch_and_bound import incumbents
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import stepwise
from tests import naive
from tests.in_r import r_frame
from tests.searching import (
    assert_same,
    chosen,
    engine_of,
    expected,
    nested_case,
    problem_of,
    search,
)

PANEL = "y ~ unit + treat * time"


@pytest.fixture
def panel():
    """The treatment is constant within units."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    time, treat = np.tile(np.arange(20.0), 8), np.where(unit < 4, "no", "yes")
    y = 10 * rng.normal(size=8)[unit] + (unit >= 4) * time + rng.normal(size=160)
    return pd.DataFrame(
        {"unit": np.array([*"abcdefgh"])[unit], "time": time, "treat": treat, "y": y}
    )


def panel_columns(panel):
    units = pd.get_dummies(panel.unit, dtype=float)
    return np.column_stack([units, panel.time, (panel.treat == "yes") * panel.time])


def with_products(mains, pairs):
    """(x, terms) for these columns and the products of these pairs of them."""
    x = np.column_stack([mains, *(mains[:, a] * mains[:, b] for a, b in pairs)])
    parents = [()] * mains.shape[1] + [tuple({*pair}) for pair in pairs]
    names = tuple(f"t{t}" for t in range(len(parents)))
    return x, Terms(tuple(Term((names[t],), (t,), p) for t, p in enumerate(parents)), names)


@pytest.mark.parametrize(
    "formula", [PANEL, "y ~ treat * time + unit", "y ~ 0 + unit + treat * time"]
)
@pytest.mark.parametrize("include", [None, "treat", "treat:time", ["unit", "treat"]])
def test_a_treatment_that_is_constant_within_units(panel, formula, include):
    fits = [gpusel.best_model(formula, panel, include=include)]
    fits += [gpusel.all_subsets(formula, panel, include=include).best()]
    for method in ("forward", "backward"):
        fits.append(gpusel.best_subsets(formula, panel, include=include, method=method).best())
    columns = panel_columns(panel)
    fitted = columns @ np.linalg.lstsq(columns, panel.y)[0]
    for fit in fits:
        assert fit.rss == pytest.approx(140.0935, abs=1e-4)
        assert (set(fit.terms), fit.q) == ({"unit", "treat", "time", "treat:time"}, 10)
        assert fit.coef.isna().sum() == 1
        np.testing.assert_allclose(fit.predict(panel), fitted, atol=1e-9)


@pytest.mark.parametrize("origin", [0, 1e5])
@pytest.mark.parametrize("formula", [PANEL, "y ~ treat * time + unit"])
def test_the_fit_is_that_of_lm(panel, formula, origin, r):
    panel["time"] += origin
    fit = gpusel.best_model(formula, panel)
    refit = r("function(formula, data) lm(as.formula(formula), data)")(fit.formula, r_frame(panel))
    np.testing.assert_allclose(fit.coef, r["coef"](refit), rtol=1e-7)
    np.testing.assert_allclose(fit.vcov, np.array(r["vcov"](refit)), rtol=1e-6, atol=1e-5)
    batch = gpusel.batch.best_subsets(formula, [panel, panel[::2]])
    np.testing.assert_allclose(batch.coef.iloc[0], fit.coef, rtol=1e-7)
    with pytest.warns(UserWarning, match="no data to estimate from"):
        assert fit.predict(panel[:1].assign(treat="yes")).isna().all()


def test_a_parent_that_is_spanned_in_one_problem_of_a_batch(panel):
    crossed = panel.assign(treat=np.resize(["no", "yes", "yes"], 160))
    crossed["y"] += 3 * (crossed.treat == "yes") * crossed.time
    found = gpusel.batch.best_model(PANEL, [panel, crossed])
    assert found.table["size"].tolist() == [9, 10]
    for i, rows in enumerate([panel, crossed]):
        alone = gpusel.best_model(PANEL, rows)
        np.testing.assert_allclose(found.coef.iloc[i], alone.coef, rtol=1e-8)


@pytest.mark.parametrize(
    "right", ["unit + treat * time", "treat * time + unit + z", "a * time + b * z + s * z"]
)
@pytest.mark.parametrize("max_size", [None, 9])
def test_an_average_counts_an_aliased_coefficient_as_zero(panel, right, max_size, backend):
    a, b, z, noise = np.random.default_rng(1).normal(size=(4, 160))
    panel = panel.assign(a=a, b=b, s=a + b, z=z, y=panel.y + 20 * noise)
    every = gpusel.all_subsets(f"y ~ {right}", panel, max_size=max_size, backend=backend)
    average = every.average(0.5)
    models = average.models
    coef = pd.DataFrame([every.model(row.size, row.rank).coef for row in models.itertuples()])
    mean = (models["weight"].to_numpy() @ coef.fillna(0.0)).reindex(average.coef.index)
    np.testing.assert_allclose(average.coef, mean.fillna(0.0), atol=1e-9)


@pytest.mark.parametrize(
    "right",
    [
        "unit + treat * year + z",
        "unit + treat * (year + I(year^2))",
        "unit + dose * year + z",
        "unit / dose * year",
        "dose * year + unit",
    ],
)
def test_an_average_puts_nothing_on_an_aliased_parent_of_a_far_column(right, backend):
    rng, unit = np.random.default_rng(2), np.arange(60) // 10
    data = pd.DataFrame({"unit": unit.astype(str), "treat": (unit % 2).astype(str)})
    data = data.assign(dose=np.cos(unit), year=2e4 + np.arange(60) % 10, z=rng.normal(size=60))
    data["y"] = rng.normal(size=60) + unit + (unit % 2) * (data.year - 2e4) / 3
    every = gpusel.all_subsets(f"y ~ {right}", data, backend=backend)
    average = every.average(0.5)
    coef = pd.DataFrame([every.model(m.size, m.rank).coef for m in average.models.itertuples()])
    mean = (average.models["weight"].to_numpy() @ coef.fillna(0.0)).reindex(average.coef.index)
    np.testing.assert_allclose(average.coef, mean.fillna(0.0), 1e-7, 1e-13 * mean.abs().max())


def test_cross_validation(panel):
    columns, folds, errors = panel_columns(panel), np.arange(160) % 4, []
    for held in folds == np.arange(4)[:, None]:
        beta = np.linalg.lstsq(columns[~held], panel.y[~held])[0]
        errors.append(np.mean((panel.y[held] - columns[held] @ beta) ** 2))
    table = gpusel.cross_validate(PANEL, panel, folds=folds).table
    assert table["mse"].iloc[-1] == pytest.approx(np.mean(errors), rel=1e-9)

    # Now only fold 0's training rows span the parent. Without the interaction it errs by about 8.
    panel.loc[0, "treat"] = "yes"
    assert gpusel.cross_validate(PANEL, panel, folds=folds).table["mse"].iloc[-1] < 2


def test_subsamples_find_the_interaction(panel):
    assert gpusel.stability(PANEL, panel, seed=0).inclusion["treat:time"] == 1


@pytest.mark.parametrize("seed", range(40))
def test_the_oracle_reaches_every_set_that_spans_its_parents(seed):
    """The rule in its own words, on raw columns: a set need not hold what it spans."""
    x, y, terms, keywords = nested_case(seed)
    both = naive.standardise(np.column_stack([x, y]), np.ones(len(y)), keywords["intercept"])[0]
    constant, spans = {terms.constant} - {None}, set()
    candidates = sorted({*range(len(terms))} - constant)
    for held in (h for count in range(len(terms) + 1) for h in combinations(candidates, count)):
        needed = naive.with_ancestors(held, terms)
        q = naive.span(both[:, terms.columns({*held} | constant & {*needed})])
        if naive.span(both[:, terms.columns(needed)]).shape == q.shape:
            spans.add((q.shape[1], round(1 - ((q.T @ both[:, -1]) ** 2).sum(), 8)))
    models = naive.all_models(x, y, terms, intercept=keywords["intercept"])
    assert {(model.size, round(model.share, 8)) for model in models} == spans


@pytest.mark.parametrize("seed", range(40))
def test_all_subsets_and_stepwise_paths(seed, backend):
    x, y, terms, keywords = nested_case(seed)
    problem, models = problem_of(x, y, terms, **keywords), naive.all_models(x, y, terms, **keywords)
    goal = Goal(max_size=max(problem.full_size - seed % 3, 0))
    allowed = {model.terms for model in models if model.size <= goal.max_size}
    every = chosen(enumerate_all(checked_plan(problem, goal, Effort(), backend), None, Effort())[0])
    assert sorted(every) == sorted(allowed)
    assert count_models(problem, goal) >= len(allowed)
    for method in ("forward", "backward")[: 1 + (len(y) > x.shape[1])]:
        path = stepwise(engine_of(problem), Goal(), method)
        assert path.models.size.max() == problem.full_size
        assert set(chosen(path)) <= {model.terms for model in models}


@pytest.mark.parametrize("seed", range(20))
def test_the_average_is_that_of_every_models_fitted_values(seed, monkeypatch):
    x, _, terms, _ = nested_case(seed)
    rng = np.random.default_rng(seed)
    x, y = np.column_stack([x, rng.normal(size=(len(x), 3))]), rng.normal(size=len(x))
    free = tuple(Term((f"z{j}",), (x.shape[1] - j,)) for j in (3, 2, 1))
    terms = replace(terms, items=terms.items + free, column_names=(*terms.column_names, *"uvw"))
    monkeypatch.setattr(fused, "FEWEST_MODELS", 1 if seed % 2 else np.inf)
    problem = problem_of(x, y, terms, intercept=terms.constant is None)
    plan = checked_plan(problem, Goal(max_size=min(problem.full_size, len(x) - 3)), Effort(), NUMPY)
    models = enumerate_all(plan, None, Effort())[0].models
    weighting = make_weighting(problem, Goal(max_size=plan.max_size), "aic", models)
    sums = weighted_sums(plan, weighting, Effort())
    weights = weighting.raised(weighting.ratios(problem, models))
    columns, response = problem.matrix[:, :-1], problem.matrix[:, -1]
    bases = [naive.span(columns[:, np.repeat(held, problem.widths)]) for held in models.members]
    fitted = weights @ np.array([q @ (q.T @ response) for q in bases])
    np.testing.assert_allclose(columns @ sums.coefficients, fitted, atol=1e-8 * sums.weight)
    np.testing.assert_allclose(sums.inclusion, weights @ models.members, rtol=1e-8)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("route", ["enumeration", "branch_and_bound"])
def test_a_stack_whose_problems_span_different_parents(seed, route):
    x, y, terms, keywords = nested_case(seed)
    rng, intercept = np.random.default_rng(seed), keywords["intercept"]
    x = np.stack([x + rng.normal(size=x.shape), x, x * (rng.random(x.shape[1]) < 0.7), x])
    y = y + rng.normal(size=(4, len(y)))
    stack = make_stack(reduce_block(Block(x, y[..., None]), intercept, NUMPY), terms)
    outcome = solve_stack(stack, Goal(nbest=2), Effort(route=route))
    for i in range(4):
        models = naive.all_models(x[i], y[i], terms, intercept=intercept)
        assert_same(outcome.outcome(i), naive.best_by_size(models, 2))


@pytest.mark.parametrize("seed", range(3))
def test_a_device_and_a_cluster(seed, device, client, monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 3)
    x, y, terms, keywords = nested_case(seed)
    problem = problem_of(x, y, terms, **keywords)
    goal = Goal(nbest=2, max_size=problem.full_size)
    winners = expected(naive.all_models(x, y, terms, **keywords), problem, goal)
    assert_same(search(problem, goal, device, route="device"), winners)
    assert_same(search(problem, goal, route="device", client=client), winners)


@pytest.mark.parametrize("seed", range(16))
def test_dependent_parents_among_many_columns(seed):
    """With few rows the search goes from below, and with fewer the parents alone are too many."""
    rng = np.random.default_rng(seed)
    mains = rng.normal(size=([8, 14, 14, 60][seed % 4], 11))
    mains[:, 4], mains[:, 7] = mains[:, 0] - mains[:, 2], 2 * mains[:, 1]
    mains[:, 10] = mains[:, [3, 5, 6]].sum(axis=1)
    pairs = [(0, 2), (4, 4), (1, 7), (3, 5), (6, 10), (8, 9), (2, 4), (7, 8)]
    x, terms = with_products(mains, pairs)
    y = x[:, 11 + rng.permutation(8)[:3]].sum(axis=1) + rng.normal(size=len(x)) / 9
    problem, goal = problem_of(x, y, terms), Goal(1 + seed % 3, max_size=3 + seed // 4)
    assert chosen(search(problem, goal)) == chosen(search(problem, goal, route="enumeration"))


@pytest.mark.parametrize("nbest", [1, 3])
def test_ties_in_a_fractional_design(nbest, monkeypatch):
    monkeypatch.setattr(incumbents, "MOST_TIES", 0)
    a, b, c, d, e = np.array(list(product([-1.0, 1.0], repeat=5))).T
    mains = np.column_stack([a, a, b, a * b, c, a * c, d, e, d * e])
    x, terms = with_products(mains, [(0, 2), (1, 6), (0, 7), (3, 4), (2, 5), (6, 8), (3, 7)])
    problem, goal = problem_of(x, a * d + 2 * a * e + b * c * d * e, terms), Goal(nbest)
    assert chosen(search(problem, goal)) == chosen(search(problem, goal, route="enumeration"))


@pytest.mark.parametrize("method", ["exact", "forward", "backward"])
def test_constant_parents(panel, method):
    panel = panel.assign(two=2.0, site="only")
    line = np.polyfit(panel.time, panel.y, 1, full=True)[1][0]
    for formula in ("y ~ two + two:time", "y ~ 0 + site + time"):
        options = {} if method == "exact" else {"method": method}
        found = gpusel.best_subsets(formula, panel, **options)
        assert found.table.rss.min() == pytest.approx(line)
        residuals = panel.y - found.model(found.table["size"].max()).predict(panel)
        assert residuals @ residuals == pytest.approx(line)
