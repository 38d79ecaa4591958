"""`conflicts`, `max_vif` and `within` against a separate fit of every model, on every route."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.prepare import make_design
from gpusel.least_squares import engine
from gpusel.least_squares.exact import warps
from gpusel.least_squares.stack import solve as solve_stack
from gpusel.least_squares.wide.problem import make_wide_problem
from gpusel.reduction.reduce import reduce_design
from gpusel.subsets import near, solve
from gpusel.subsets.goal import Effort, Goal
from tests import lanes, naive
from tests.searching import (
    ROUTES,
    assert_same,
    chosen,
    engine_of,
    expected,
    problem_of,
    random_goal,
    search,
)
from tests.synthetic import make
from tests.vetoes import largest_vif, passing_models, vetoed_case

CARS = gpusel.example("mtcars")


def check(problem, goal, models, *backend, **effort):
    if winners := expected(models, problem, goal):
        assert_same(search(problem, goal, *backend, **effort), winners)
    else:
        with pytest.raises(gpusel.InputError):
            search(problem, goal, *backend, **effort)


def near_models(models, problem, goal):
    """The oracle's, as a set."""
    sample = problem.scale
    facts = {"n": sample.n, "p": sample.p, "intercept": sample.intercept, "sigma2": sample.sigma2}
    models = [m for m in models if goal.min_size <= m.size <= (goal.max_size or np.inf)]
    values = [
        naive.criterion_value(goal.criterion, max(m.share, 1e-24) * sample.tss, m.size, **facts)
        for m in models
    ]
    least = min(values, default=np.inf)
    return {m.terms for m, v in zip(models, values, strict=True) if v - least <= goal.within + 1e-7}


def check_within(problem, seed, models, *backend, **effort):
    criterion = ["aic", "bic", "aicc", "ebic", 3.0, "cp"][seed % 6]
    criterion = "aic" if criterion == "cp" and np.isnan(problem.scale.sigma2) else criterion
    goal = replace(random_goal(seed, problem), nbest=1, criterion=criterion, within=seed % 5 * 2.1)
    if problem.scale.k == 0 and (wanted := near_models(models, problem, goal)):
        effort.setdefault("route", "branch_and_bound")
        winner = search(problem, goal, *backend, **effort)
        outcome = near.widen(engine_of(problem), goal, winner, Effort(**effort), *backend)
        assert sorted(chosen(outcome)) == sorted(wanted)
        assert (outcome.status, chosen(outcome)[0]) == ("optimal", chosen(winner)[0])


@pytest.mark.parametrize("seed", range(100))
def test_random_problems(seed):
    x, y, terms, keywords = vetoed_case(seed)
    problem, models = problem_of(x, y, terms, **keywords), passing_models(x, y, terms, **keywords)
    for effort in ROUTES:
        check(problem, random_goal(seed, problem), models, **effort)
        check(problem, Goal(max_size=12), models, **effort)
        check_within(problem, seed, models, **effort)


@pytest.mark.parametrize("seed", range(40))
def test_within_without_vetoes(seed):
    x, y, terms, keywords = vetoed_case(seed + 1000)
    terms = replace(terms, conflicts=None, max_vif=None)
    problem, models = problem_of(x, y, terms, **keywords), naive.all_models(x, y, terms, **keywords)
    for effort in ROUTES:
        check_within(problem, seed, models, **effort)


@pytest.mark.parametrize("seed", [0, 2, 3, 7, 11, 15, 19, 23])
def test_on_warps(seed, device, monkeypatch):
    monkeypatch.setattr(warps, "MOST_WARPS", 3)
    monkeypatch.setattr(warps, "NODES_PER_WARP_SECOND", 1e4)
    monkeypatch.setattr(lanes, "LANES", 3)
    monkeypatch.setattr(lanes, "BACKWARDS", seed > 10)
    x, y, terms, keywords = vetoed_case(seed)
    problem, models = problem_of(x, y, terms, **keywords), passing_models(x, y, terms, **keywords)
    check(problem, Goal(max_size=8), models, device, route="device")
    check_within(problem, seed, models, device, route="device")


def singles(p, **vetoes):
    return replace(Terms.singles([f"x{j + 1}" for j in range(p)]), **vetoes)


@pytest.mark.parametrize("vetoes", [{"max_vif": 1.9}, {"conflicts": ((0, 3, 5), (1, 2), (2, 9))}])
def test_the_routes_agree_where_the_bounds_and_the_vetoes_prune(vetoes, client):
    problem = problem_of(*make("ar", 15, seed=3, n=50), singles(15, **vetoes))
    for goal in (Goal(nbest=2), Goal(criterion="aic", within=5.0)):
        found = []
        for effort in (Effort(route="enumeration"), Effort(2, client, route="branch_and_bound")):
            found.append(
                near.widen(
                    engine_of(problem), goal, solve.solve(engine_of(problem), goal, effort), effort
                )
            )
        assert chosen(found[0]) == chosen(found[1])
        assert 0 < found[1].nodes < 2**15 / 4


def test_a_copy_can_win_where_its_original_conflicts():
    x, y = make("dense", 6, seed=1, n=40)
    x[:, 4], y = 2 * x[:, 0], y + 9 * x[:, 0] + 9 * x[:, 1]
    terms = singles(6, conflicts=((0, 1),))
    assert (1, 4) in chosen(search(problem_of(x, y, terms)))


@pytest.mark.parametrize("vetoes", [{"max_vif": 1.3}, {"conflicts": ((0, 1), (2, 3, 4))}])
def test_the_wide_search(vetoes):
    x, y = make("ar", 16, seed=2, n=9)
    x[:, 8], y, terms = -x[:, 0], y + 9 * x[:, :4].sum(axis=1), singles(16, **vetoes)
    problem = make_wide_problem(reduce_design(make_design(x, y)), terms, 0.1, None)
    check(problem, Goal(max_size=3), passing_models(x, y, terms, k=0.1, max_size=3))


@pytest.mark.parametrize("route", ["enumeration", "kernel"])
def test_each_problem_of_a_batch_has_its_own_vifs(route, backend, monkeypatch):
    monkeypatch.setattr(solve_stack, "MOST_ENUMERATED", np.inf if route == "enumeration" else 0)
    monkeypatch.setattr(solve_stack, "TRIAL_PROBLEMS", 1)
    monkeypatch.setattr(solve_stack, "DEVICE_START_NODES", -np.inf)
    monkeypatch.setattr(warps, "MOST_WARPS", 3)
    monkeypatch.setattr(lanes, "LANES", 3)
    x, y = map(np.array, zip(*(make("ar", 10, seed, n=25) for seed in range(4)), strict=True))
    x = x[..., :8]
    batch = gpusel.batch.best_subsets(x, y, max_vif=2.2, conflicts=[["x1", "x5"]], backend=backend)
    terms = singles(8, max_vif=2.2, conflicts=((0, 4),))
    for i, key in enumerate(batch):
        assert_same(batch[key].outcome, naive.best_by_size(passing_models(x[i], y[i], terms)))


def test_a_batch_lists_the_near_models_of_each_problem():
    given = {"criterion": "aic", "within": 3, "max_vif": 4}
    batch = gpusel.batch.best_model("mpg ~ wt + hp + qsec + disp + drat", CARS, by="am", **given)
    for key, rows in CARS.groupby("am"):
        alone = gpusel.best_model("mpg ~ wt + hp + qsec + disp + drat", rows, **given).selection
        pd.testing.assert_frame_equal(batch[key].selection.table, alone.table)
        assert len(alone.table) > 1


def test_the_estimators_take_the_rules():
    from gpusel.estimators import BestSubsetRegressor

    x, y = CARS.iloc[:, :10], CARS.mpg
    estimator = BestSubsetRegressor("aic", conflicts=[[4, "qsec"]], max_vif=2.2).fit(x, y)
    wanted = gpusel.best_model(x, y, criterion="aic", conflicts=["wt", "qsec"], max_vif=2.2)
    assert estimator.result_.terms == wanted.terms != gpusel.best_model(x, y, criterion="aic").terms


@pytest.mark.parametrize("method", ["forward", "backward", "seqrep"])
@pytest.mark.parametrize("seed", [1, 3, 4, 7, 11, 14])
def test_the_heuristics_give_only_models_that_pass(method, seed, monkeypatch):
    monkeypatch.setattr(engine, "MOST_INSTEAD_OF_WALKS", 0)
    x, y, terms, keywords = vetoed_case(seed)
    problem, models = problem_of(x, y, terms, **keywords), passing_models(x, y, terms, **keywords)
    if method == "backward" and problem.scale.counts.wide:
        method = "forward"
    found = chosen(solve.stepwise(engine_of(problem), Goal(nbest=2), method))
    assert {*found} <= {model.terms for model in models}
    assert len(found) > 2 or len(models) < 8


def test_the_local_search_reaches_the_optimum_under_the_vetoes():
    x, y = make("ar", 28, seed=1, n=80)
    rules = {"max_vif": 1.8, "conflicts": [["x1", "x9", "x17"]], "max_size": 6}
    exact, local = (gpusel.best_subsets(x, y, method=m, **rules) for m in ("exact", "seqrep"))
    assert chosen(local.outcome) == chosen(exact.outcome)
    assert chosen(exact.outcome) != chosen(gpusel.best_subsets(x, y, max_size=6).outcome)


def shares_of(models, n, count):
    values = np.array([naive.criterion_value("aic", m.rss, m.size, n=n, p=count) for m in models])
    weights = np.exp((values.min() - values) / 2)
    held = np.array([np.isin(range(count), model.terms) for model in models])
    return weights @ held / weights.sum()


@pytest.mark.parametrize("vetoes", [{"max_vif": 4.0}, {"conflicts": ((1, 4), (0, 2, 5))}])
def test_averages_weigh_only_the_models_that_pass(vetoes):
    x, y = CARS.iloc[:, :8].to_numpy(float), CARS.mpg.to_numpy()
    models = passing_models(x, y, singles(8, **vetoes))
    named = [[f"x{t + 1}" for t in each] for each in vetoes.get("conflicts", ())]
    given = {"criterion": "aic", "max_vif": vetoes.get("max_vif"), "conflicts": named}
    exact = gpusel.average(x, y, **given)
    assert exact.n_models == len(models)
    np.testing.assert_allclose(exact.inclusion, shares_of(models, 32, 8), atol=1e-10)
    sampled = gpusel.average(x, y, method="sample", tolerance=0.001, seed=0, **given)
    np.testing.assert_allclose(sampled.inclusion, exact.inclusion, atol=0.015)
    common = exact.table.inclusion > 0.05
    errors = [mean.table.std_error[common] for mean in (sampled, exact)]
    np.testing.assert_allclose(*errors, rtol=0.1)


def test_within_gives_a_table_an_average_and_a_file(tmp_path):
    found = gpusel.best_model("mpg ~ .", CARS, criterion="aic", within=2).selection
    every = gpusel.all_subsets("mpg ~ .", CARS).table.sort_values("aic")
    every = every[every.aic <= every.aic.min() + 2]
    assert found.table.terms.tolist() == every.terms.tolist()
    np.testing.assert_allclose(found.table.delta, every.aic - every.aic.min(), atol=1e-9)
    weights = np.exp(-found.table.delta / 2)
    np.testing.assert_allclose(found.table.weight, weights / weights.sum())
    fits = [found.model(size, rank) for size, rank in found.table[["size", "rank"]].to_numpy()]
    coef = found.table.weight @ pd.DataFrame([fit.coef for fit in fits]).fillna(0.0).to_numpy()
    names = pd.DataFrame([fit.coef for fit in fits]).columns
    np.testing.assert_allclose(found.average().coef[names], coef)
    assert "every model that is within 2" in " ".join(str(found).split())
    found.save(tmp_path / "near.gpusel")
    pd.testing.assert_frame_equal(gpusel.load(tmp_path / "near.gpusel").table, found.table)


def test_a_list_that_is_too_long_or_stopped_says_so(monkeypatch):
    x, y = make("noise", 24, n=60)
    problem, goal = problem_of(x, y), Goal(criterion="aic", within=8.0)
    effort = Effort(route="branch_and_bound", node_limit=50)
    stopped = near.widen(engine_of(problem), goal, search(problem, goal), effort)
    assert stopped.status == "time_limit"
    assert (stopped.lower_bound < stopped.models.loss).tolist()[:2] == [False, True]
    monkeypatch.setattr(near, "MOST_NBEST", 2000)
    with pytest.raises(gpusel.InputError, match="More than 2,000 models lie within 30"):
        gpusel.best_model(x, y, within=30)


def test_the_vif_is_that_of_the_fit_also_for_powers_far_from_zero():
    data = CARS.assign(year=1970 + CARS.qsec)
    found = gpusel.all_subsets("mpg ~ wt * hp + year + I(year^2)", data, max_vif=50)
    every = gpusel.all_subsets("mpg ~ wt * hp + year + I(year^2)", data)
    places = every.table[["size", "rank"]].to_numpy()
    passing = {f.terms for f in (every.model(*at) for at in places) if not f.table.vif.max() > 50}
    assert {*found.table.terms} == passing
    assert ("wt", "hp", "wt:hp") in passing


def test_the_rules_hold_in_resampling_and_in_a_saved_result(tmp_path):
    rules = {"conflicts": ["wt", "hp"], "max_vif": 2.0}
    models = gpusel.stability("mpg ~ .", CARS, resamples=20, **rules).models
    assert not any({"wt", "hp"} <= {*terms} for terms in models.terms)
    checked = gpusel.cross_validate("mpg ~ .", CARS, folds=4, **rules)
    x, terms = CARS.iloc[:, :10].to_numpy(float), singles(10)
    assert all(largest_vif(x, terms, each) <= 2 for each in chosen(checked.selection.outcome))
    assert 2 < checked.sizes.max() < 7
    fit = gpusel.best_model("mpg ~ .", CARS, **rules)
    fit.save(tmp_path / "fit.gpusel")
    pd.testing.assert_frame_equal(gpusel.load(tmp_path / "fit.gpusel").selective(), fit.selective())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"conflicts": [["wt", "hq"]]}, "conflicts names 'hq'"),
        ({"conflicts": "wt"}, "two or more names"),
        ({"conflicts": [["wt", "wt:hp"]]}, "could never enter"),
        ({"conflicts": [["wt", "hp"]], "include": ["wt", "hp"]}, "include puts them"),
        ({"max_vif": 0.5}, "max_vif must lie from 1"),
        ({"max_vif": 2, "include": ["wt", "disp"]}, "on their own"),
        ({"max_vif": 1.1, "min_size": 3}, "passes conflicts and max_vif"),
        ({"within": -1}, "within must be"),
        ({"within": 2, "nbest": 3}, "takes no nbest"),
        ({"within": 2, "criterion": "adj_r2"}, "no weights"),
    ],
)
def test_what_cannot_work_is_refused(keywords, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.best_model("mpg ~ wt * hp + disp", CARS, **keywords)
