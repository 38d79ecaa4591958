"""The chains visit the valid models in proportion to their weights, and know their own error."""

import json
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.averaging import sampling
from gpusel.averaging.sampler.leaders import Leaders
from gpusel.averaging.sampler.rare import Boosted
from gpusel.averaging.sampler.runner import Runner
from gpusel.averaging.sampler.seeking import Seeker
from gpusel.averaging.sampler.shares import weigh_draws
from gpusel.averaging.weighting import Prior, make_weighting
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.least_squares.scoring import score_models
from gpusel.parallel import OutOfTime, Pool
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from tests import naive
from tests.enumeration_cases import KINDS, make_case, terms_of
from tests.planted import misses, planted
from tests.searching import nested_case, problem_of
from tests.vetoes import passing_models, vetoed_case


def check_chains(problem, goal, models, prior, seed=0):
    """`models` are the oracle's. A large g would hide the rules behind a few heavy models."""
    n, members = (
        problem.scale.n - problem.scale.intercept,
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

    # Every move takes part, if only some of the models are known.
    leaders = Leaders(problem, make_weighting(problem, goal, "g", None, prior))
    known = np.random.default_rng(seed).permutation(len(models))[: 1 + len(models) // 6]
    leaders.add(score_models(problem, members[known].astype(bool))[0])
    with Pool(1) as pool:
        runner = Runner(make_plan(problem, goal), leaders, pool, seed)
        runner.start_at_peaks()
        runner.advance(128, 1)
        done = runner.advance(512, 512)
    chains, draws = sampling.Chains(done.inclusion / 512, 512, True), Models.join(done.draws)
    miss = abs(chains.inclusion.mean(axis=0) - weights @ members)
    assert (miss <= 5 * chains.error + 5e-4).all()
    place = {model.terms: i for i, model in enumerate(models)}
    drawn = np.array([place[terms] for terms in terms_of(draws)])
    assert draws.size.tolist() == [models[i].size for i in drawn]
    np.testing.assert_allclose(draws.loss, [models[i].share for i in drawn], 1e-8, 1e-20)
    shares = np.array([np.bincount(own, minlength=len(models)) for own in drawn.reshape(-1, 512)])
    errors = shares.std(axis=0) / 512 / np.sqrt(len(shares))
    assert (abs(shares.mean(axis=0) / 512 - weights) <= 5 * errors + 1e-3).all()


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


def test_a_search_that_is_cut_short_finds_the_same_models_every_time():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 300)), rng.normal(size=60)
    one, two = (gpusel.average(x, y, tolerance=0.01, threads=t).models for t in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_wide_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 300))
    mean = gpusel.average(x, 2 * x[:, 7] - 2 * x[:, 200] + rng.normal(size=50), tolerance=0.01)
    assert mean.status == "sampled"
    assert mean.inclusion[mean.inclusion > 0.5].index.tolist() == ["x8", "x201"]
    assert mean.confint().lower["x8"] < 2 < mean.confint().upper["x8"]


def hidden_triple(rng, p):
    """Three columns that explain nothing unless all are in, and the part that they explain."""
    x, hidden = rng.normal(size=(100, p)), rng.normal(size=100)
    x[:, 2] = x[:, 0] + x[:, 1] + 0.05 * hidden
    return x, hidden


@pytest.mark.parametrize(("plain_terms", "max_size"), [(0, 5), (4, None)])
def test_a_winner_that_no_chain_would_find(plain_terms, max_size):
    rng = np.random.default_rng(0)
    x, hidden = hidden_triple(rng, 150)
    y = hidden + 0.5 * rng.normal(size=100) + x[:, 3 : 3 + plain_terms].sum(axis=1)
    mean = gpusel.average(x, y, max_size=max_size)
    assert mean.status == "sampled"
    assert mean.inclusion[:3].min() > 0.999


def test_two_peaks_among_more_models_than_can_be_listed():
    """Swapping two halves of the rows swaps two triples, so only the prior tells them apart."""
    rng = np.random.default_rng(1)
    (first, hidden), (second, _) = hidden_triple(rng, 3), hidden_triple(rng, 3)
    second[:, 2] = second[:, 0] + second[:, 1] + 0.05 * hidden
    noise = rng.normal(size=(100, 50))
    x = np.block([[first, second, noise], [second, first, noise]])
    y = np.tile(hidden + rng.normal(size=100), 2)
    prior = {"x1": 0.8}
    mean = gpusel.average(
        x, y, criterion=3.0, conflicts=[["x1", "x4"]], model_prior=prior, tolerance=0.005
    )
    np.testing.assert_allclose(mean.inclusion[["x1", "x4"]], [0.8, 0.2], atol=0.02)
    assert mean.models.weight.max() < 0.001


def with_strong_factors(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2000, 38)) + rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 38)) * 1.5
    data = pd.DataFrame(x).add_prefix("x")
    y = x[:, :4] @ rng.normal(size=4) + rng.normal(size=2000)
    for i in range(4):
        level = rng.integers(3 + i % 2, size=2000)
        data[f"f{i}"] = np.array(list("abcd"))[level]
        y += 2 * (i < 2) * rng.normal(size=4)[level]
    return data, y, {"max_size": 5}


@pytest.mark.parametrize(
    ("make", "seed"),
    [(with_strong_factors, seed) for seed in range(6)]
    + [(partial(planted, columns=(14, 20)), seed) for seed in range(6)],
)
def test_factors_near_copies_and_a_max_size(make, seed):
    """Chains that start anywhere get stuck in these, at models of no weight."""
    data, y, keywords = make(seed)
    sampled = gpusel.average(data, y, method="sample", seed=1, tolerance=0.0025, **keywords)
    inclusion, errors = misses(sampled, gpusel.average(data, y, method="exact", **keywords))
    assert inclusion < 0.01
    assert errors.max() < 0.05
    assert sampled.models.delta.max() < 80


def test_a_rare_factor_has_its_standard_error_where_few_models_can_be_listed():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 19))).add_prefix("x")
    y = data.sum(axis=1) / 8 + rng.normal(size=400)
    data["f"] = rng.choice(list("abcdef"), 400)
    sampled, exact = (gpusel.average(data, y, method=method) for method in ("sample", "exact"))
    assert exact.inclusion["f"] < 1e-5
    assert misses(sampled, exact)[1].max() < 0.05


def test_the_chains_start_again_when_they_find_what_the_search_did_not(monkeypatch):
    """Here the search finds nothing, and one chain in many comes upon the triple."""
    for search in ("seek_best", "list_near", "seek_rivals"):
        monkeypatch.setattr(Seeker, search, lambda *_: None)
    monkeypatch.setattr(Runner, "scout", lambda runner: runner.leaders.add(empty))
    empty = Models(np.zeros((1, 12), dtype=bool), np.zeros(1, dtype=np.int64), np.ones(1))
    rng = np.random.default_rng(0)
    x, hidden = hidden_triple(rng, 12)
    mean = gpusel.average(x, hidden + 0.5 * rng.normal(size=100), criterion=7.0, method="sample")
    assert mean.inclusion[:3].min() > 0.9999
    assert all({"x1", "x2", "x3"} <= {*terms} for terms in mean.models.terms)


def test_a_time_limit_warns_and_gives_what_there_is():
    with pytest.warns(gpusel.TimeLimitWarning, match="time limit of 0.001 s"):
        mean = gpusel.average(*twins(0.1), method="sample", time_limit=1e-3)
    assert mean.inclusion[["x1", "x2"]].sum() > 0.99


def test_a_time_limit_before_the_first_round(monkeypatch):
    def time_out(runner):
        raise OutOfTime

    monkeypatch.setattr(Runner, "scout", time_out)
    with pytest.warns(gpusel.TimeLimitWarning, match="before the chains had run"):
        mean = gpusel.average(*twins(0.1), method="sample")
    assert mean.mc_error.isna().all()
    assert mean.inclusion[["x1", "x2"]].sum() > 0.99
    assert "no time to run" in str(mean)


def test_chains_that_disagree_say_so():
    mean = gpusel.average(*twins(0.1), method="sample", tolerance=0.01)
    assert "disagree" not in str(mean)
    inclusion = mean.chains.inclusion.copy()
    inclusion[:, 0] = np.arange(len(inclusion)) % 2
    split = replace(mean, chains=mean.chains._replace(inclusion=inclusion))
    assert "The chains disagree on 'x1'" in str(split)


def test_ctrl_c_leaves_no_thread(monkeypatch):
    advance = Runner.advance

    def interrupt():
        raise KeyboardInterrupt

    def advance_for_ever(runner, sweeps, draws):
        runner.pool.watch = interrupt
        advance(runner, 10**12, 1)

    monkeypatch.setattr(Runner, "advance", advance_for_ever)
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


@pytest.mark.parametrize("seed", range(12))
def test_the_whole_sampler_keeps_to_the_rules(seed):
    x, y, terms, keywords = vetoed_case(seed) if seed % 2 else nested_case(seed)
    problem = problem_of(x, y, terms, **{**keywords, "k": 0.0})
    models = passing_models(x, y, terms, **{**keywords, "k": 0.0})
    goal = Goal(min_size=min(seed % 3, models[-1].size))
    n = problem.scale.n - problem.scale.intercept
    weights = {
        m.terms: 51 ** (-m.size / 2) * (m.share + 0.02) ** (-n / 2)
        for m in models
        if m.size >= goal.min_size
    }
    weighting = make_weighting(problem, goal, "g", None, Prior(50.0))
    sampled = sampling.sample_models(
        make_plan(problem, goal), weighting, "g", Effort(), seed, 0.01, np.inf
    )
    expected = np.array([weights[each] for each in terms_of(sampled.models)]) / sum(
        weights.values()
    )
    np.testing.assert_allclose(sampled.shares, expected, atol=0.002)
    assert expected.sum() > 0.998


def test_a_lucky_draw_of_a_light_model_does_not_decide_a_rare_term():
    problem = problem_of(*twins(0.1))
    leaders = Leaders(problem, make_weighting(problem, Goal(), 30.0, None))
    members = np.zeros((3, 8), dtype=bool)
    members[:, 0] = members[1:, 7] = members[2, 6] = True
    models = score_models(problem, members)[0]
    leaders.add(models.take([0, 1]))
    boosts = np.where(np.arange(8) == 7, 15.0, 0.0)
    boosted = Boosted(models.take([0] * 12 + [1] * 7 + [2]), boosts)
    weighed, shares = weigh_draws(leaders, models.take([0] * 100), [boosted])
    share = dict(zip(terms_of(weighed), shares, strict=True))
    assert share[0, 6, 7] < 0.03 * share[0, 7]
