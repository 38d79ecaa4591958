"""The chains visit the valid models in proportion to their weights, and know their own error."""

import json
import threading

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.search import sampling
from gpusel.search.enumeration.plan import make_plan
from gpusel.search.goal import Effort, Goal
from gpusel.search.weighting import Prior, make_weighting
from tests import naive
from tests.enumeration_cases import KINDS, make_case, terms_of
from tests.searching import nested_case, problem_of


def check_chains(problem, goal, models, prior, seed=0):
    """`models` are the oracle's. A large g would hide the rules behind a few heavy models."""
    n, members = (
        problem.sample.n - problem.sample.intercept,
        np.zeros((len(models), len(problem.terms))),
    )
    for row, model in zip(members, models, strict=True):
        row[list(model.terms)] = 1
    logs = (
        np.array([-m.size * np.log1p(prior.g) - n * np.log(m.share + 1 / prior.g) for m in models])
        / 2
    )
    if not isinstance(prior.models, str):
        logs += members @ (
            np.log(prior.models / (1 - prior.models))
            * (problem.widths > 0)
            * (np.arange(len(problem.terms)) != problem.terms.constant)
        )
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()

    plan = make_plan(problem, goal)
    weighting = make_weighting(problem, goal, "g", None, prior)
    chains, draws = sampling.sample_models(plan, weighting, Effort(), seed, 0.01, np.inf)
    miss = abs(chains.inclusion.mean(axis=0) - weights @ members)
    assert (miss <= 5 * chains.error + 5e-4).all()
    place = {model.terms: i for i, model in enumerate(models)}
    drawn = np.array([place[terms] for terms in terms_of(draws)])
    assert draws.size.tolist() == [models[i].size for i in drawn]
    np.testing.assert_allclose(draws.rss, [models[i].share for i in drawn], 1e-8, 1e-20)
    assert abs(np.bincount(drawn, minlength=len(models)) / len(drawn) - weights).max() < 0.03


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(0, None), (2, 4), (3, 3)])
def test_terms_of_every_kind(kind, sizes):
    case, goal = make_case(kind), Goal(1, *sizes)
    prior = np.linspace(0.2, 0.8, len(case.terms)) if sizes[0] == 2 else "uniform"
    check_chains(case.problem(), goal, case.models(goal), Prior(2.0, prior))


@pytest.mark.parametrize("seed", range(40))
def test_spanned_parents(seed):
    x, y, terms, keywords = nested_case(seed)
    models = naive.all_models(x, y, terms, **keywords)
    check_chains(problem_of(x, y, terms, **keywords), Goal(), models, Prior(0.5), seed)


def twins(gap, n=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 8))
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    x[:, 3] += x[:, 2]
    return x, x[:, 0] + (x[:, 3] + x[:, 5]) / 8 + rng.normal(size=n)


@pytest.mark.parametrize("gap", [0.0, 1e-9, 1e-2])
def test_the_stated_error_is_the_real_one(gap):
    exact = gpusel.average(*twins(gap), criterion="bic").inclusion
    options = {"criterion": "bic", "method": "sample", "tolerance": 0.01, "threads": 1}
    runs = [gpusel.average(*twins(gap), seed=seed, **options) for seed in range(16)]
    scores = np.array([((run.inclusion - exact) / run.mc_error) for run in runs])
    assert 0.3 < exact["x1"] < 0.7
    assert 0.75 < np.sqrt((scores**2).mean()) < 1.3
    assert 0.5 < np.sqrt((scores[:, :2] ** 2).mean()) < 1.6


@pytest.mark.parametrize(
    "options", [{"model_prior": "beta-binomial"}, {"g": 30, "intercept": False}]
)
def test_a_sampled_average_is_near_the_exact_one(options):
    cars = gpusel.example("mtcars").assign(w=np.linspace(1, 3, 32))
    formula, options = (
        "mpg ~ wt * factor(cyl) + hp + I(hp^2) + qsec + am",
        {**options, "weights": "w", "include": "am"},
    )
    exact = gpusel.average(formula, cars, **options)
    mean = gpusel.average(formula, cars, method="sample", tolerance=0.003, **options)
    assert (mean.status, list(mean.table)) == ("sampled", [*exact.table, "mc_error"])
    assert mean.mc_error.max() <= 0.003
    assert "Monte Carlo error" in " ".join(mean.notes)
    np.testing.assert_allclose(mean.inclusion, exact.inclusion, atol=0.012)
    np.testing.assert_allclose((mean.coef - exact.coef) / exact.table.std_error, 0, atol=0.04)
    np.testing.assert_allclose(mean.table.std_error, exact.table.std_error, rtol=0.12)
    np.testing.assert_allclose(
        mean.predict(cars, "prediction"), exact.predict(cars, "prediction"), atol=0.1
    )
    assert mean.models.terms[0] == exact.models.terms[0]
    assert mean.selection.best("aic").terms == exact.selection.best("aic").terms


def test_the_seed_decides_the_result_and_the_threads_do_not():
    one, three, other = (
        gpusel.average(
            *twins(0.1), method="sample", tolerance=0.002, seed=seed, threads=threads
        ).table
        for seed, threads in ((4, 1), (4, 3), (5, 3))
    )
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    assert not one.equals(other)


def test_wide_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 300))
    mean = gpusel.average(x, 2 * x[:, 7] - 2 * x[:, 200] + rng.normal(size=50), tolerance=0.01)
    assert mean.status == "sampled"
    assert mean.inclusion[mean.inclusion > 0.5].index.tolist() == ["x8", "x201"]
    assert mean.confint().lower["x8"] < 2 < mean.confint().upper["x8"]


def test_a_time_limit_and_chains_that_disagree():
    """Only ten columns together explain the response, so a chain keeps them or never finds them."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 12))
    y = rng.normal(size=5000)
    x[:, 9] = 1e-3 * (y + x[:, 9]) - x[:, :9].sum(axis=1)
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        mean = gpusel.average(x, y, method="sample", time_limit=1e-3)
    assert [each.category for each in caught] == [gpusel.TimeLimitWarning, UserWarning]
    assert "The chains disagree on 'x1'" in str(mean)
    assert mean.mc_error["x1"] > 0.02


def test_ctrl_c_leaves_no_thread(monkeypatch):
    def interrupt(runner, sweeps, draws):
        runner.pool.submit(runner._run, 0, 0, 10**12, 1)
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling._Runner, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gpusel.average(*twins(0.1), method="sample", threads=2)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpusel")]


def test_fls(data_dir):
    expected = json.loads((data_dir / "reference/averaging.json").read_text())["fls"]
    mean = gpusel.average(pd.read_csv(data_dir / "real/fls.csv"), "y", criterion="g")
    assert (mean.status, mean.g) == ("sampled", 1681)
    assert mean.inclusion.to_dict() == pytest.approx(expected["inclusion"], abs=0.005)
    table = mean.table[1:]
    assert (
        abs(table.estimate - pd.Series(expected["posterior_mean"])) < 0.03 * table.std_error
    ).all()
