"""Forward selection, backward elimination and the tabu search, against brute force."""

import itertools

import numpy as np
import pytest

import gpusel
from gpusel.least_squares.local import spans
from gpusel.least_squares.local.tabu import Standing, TabuSearch
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Effort, Goal, unwatched
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import ranked
from gpusel.subsets.solve import require_models, stepwise
from gpusel.subsets.stepwise import backward, forward
from tests import naive
from tests.searching import (
    chosen,
    engine_of,
    expected,
    nested_case,
    problem_of,
    random_case,
    random_goal,
    ruled_case,
)
from tests.synthetic import make


def assert_valid(found, models):
    known = {model.terms: model for model in models}
    for members, size, rss in zip(*found, strict=True):
        model = known[tuple(np.flatnonzero(members).tolist())]
        assert (size, rss) == (model.size, pytest.approx(model.share, rel=1e-6, abs=1e-22))


def walk(problem, goal, walks):
    """All that the local search proposes, from no start at all, and the winners among them."""
    pool, found = IncumbentPool(problem, goal), [Models.none(len(problem.terms))]
    sizes = np.flatnonzero(pool.cutoffs.limits.keep >= 0)
    if len(sizes):
        tabu = TabuSearch(problem, goal, sizes[-1], unwatched)
        while tabu.long_walks < walks:
            for model in tabu.step(Standing(pool.winners, pool.cutoffs.limits, sizes)):
                pool.add(model)
                found.append(model)
    return Models.join(found), pool.winners


@pytest.mark.parametrize("case", [random_case, nested_case])
@pytest.mark.parametrize("seed", range(30))
def test_every_model_is_valid_and_rightly_scored(case, seed, monkeypatch):
    monkeypatch.setattr(spans, "BLOCK", 3 if seed % 2 else 64)
    x, y, terms, keywords = case(seed)
    problem, models = problem_of(x, y, terms, **keywords), naive.all_models(x, y, terms, **keywords)
    assert_valid(Models.join(list(forward(engine_of(problem), problem.full_size, 3))), models)
    if len(y) > x.shape[1] + 1:
        assert_valid(Models.join(list(backward(engine_of(problem), 3))), models)
    assert_valid(walk(problem, random_goal(seed, problem), 20)[0], models)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("goal", [Goal(), Goal(criterion="bic"), Goal(nbest=2, min_size=4)])
def test_the_walks_find_the_optimum_under_rules(seed, goal):
    x, y, terms = ruled_case(seed)
    problem = problem_of(x, y, terms)
    right = expected(naive.all_models(x, y, terms), problem, goal)
    np.testing.assert_allclose(
        walk(problem, goal, 150)[1].loss, [m.share for m in right], rtol=1e-9
    )


@pytest.mark.parametrize("k", [0, 0.01])
def test_the_walks_find_the_optimum_of_wide_data(k):
    problem, goal = problem_of(*make("factor", 60, n=25), k=k), Goal(max_size=4)
    right = gpusel.best_subsets(*make("factor", 60, n=25), k=k, max_size=4).outcome.models
    assert walk(problem, goal, 40)[1].members.tolist() == right.members.tolist()
    assert (Models.join(list(forward(engine_of(problem), 4))).loss > right.loss * 1.001).any()


def test_each_step_is_the_best_for_its_columns():
    x, y, terms = ruled_case(0)
    models, problem = naive.all_models(x, y, terms), problem_of(x, y, terms)
    known = {model.terms: model for model in models}
    for steps, sign in ((forward(engine_of(problem), 99), 1), (backward(engine_of(problem)), -1)):
        path = [known[tuple(np.flatnonzero(step.members[0]).tolist())] for step in steps]
        assert len(path) == len(terms) + 1
        for last, following in itertools.pairwise(path):
            near = [m for m in models if len({*m.terms} ^ {*last.terms}) == 1]
            slopes = {
                m: (m.share - last.share) / abs(m.size - last.size)
                for m in near
                if (m.size - last.size) * sign > 0
            }
            assert following == min(slopes, key=slopes.get)


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_paths_keep_their_digits_on_nearly_dependent_columns(method):
    x, y = make("sparse", 12, n=60)
    x[:, -2:] = x[:, :2] + x[:, 2:4] + 1e-9 * x[:, -2:]
    found = gpusel.best_subsets(x, y, method=method).outcome
    assert found.models.size.tolist() == list(range(13))
    assert_valid(found.models, naive.all_models(x, y))


@pytest.mark.parametrize("method", ["forward", "backward", "seqrep"])
@pytest.mark.parametrize("looks", [0, 12])
def test_a_heuristic_obeys_the_time_limit(method, looks, monkeypatch):
    x, y = make("ar", 40)
    whole, clock = (
        gpusel.best_subsets(x, y, method="backward" if method == "backward" else "forward"),
        itertools.count(),
    )
    monkeypatch.setattr(Effort, "is_late", property(lambda _: next(clock) >= looks))
    with pytest.warns(gpusel.TimeLimitWarning):
        found = gpusel.best_subsets(x, y, method=method, time_limit=100)
    assert found.status == "time_limit"
    assert 0 < len(found.table) < 20
    assert not looks or set(chosen(found.outcome)) < set(chosen(whole.outcome))


@pytest.mark.parametrize(("kind", "p"), [("factor", 12), ("factor", 35), ("ar", 45)])
def test_seqrep_is_repeatable_and_no_worse_than_that_of_leaps(kind, p, r):
    x, y = make(kind, p)
    found, again = (gpusel.best_subsets(x, y, method="seqrep", max_size=12) for _ in range(2))
    assert (found.status, chosen(found.outcome)) == ("heuristic", chosen(again.outcome))
    code = """function(x, y) summary(leaps::regsubsets(
        matrix(unlist(x), length(y)), unlist(y), nvmax = 12, method = "seqrep"))$rss"""
    theirs = np.array(r(code)(x.T.ravel().tolist(), y.tolist()))
    assert (found.table.rss[1:] <= theirs * (1 + 1e-10)).all()
    np.testing.assert_allclose(found.table.rss, gpusel.best_subsets(x, y, max_size=12).table.rss)


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(40))
def test_no_runner_up_is_listed_twice(method, seed):
    x, y, terms, keywords = nested_case(seed)
    problem = problem_of(x, y, terms, **keywords)
    if method == "forward" or not problem.scale.counts.wide:
        found = chosen(stepwise(engine_of(problem), Goal(nbest=5), method))
        assert len(set(found)) == len(found)


def test_a_path_that_steps_over_a_size_does_not_deny_its_models():
    given = "mpg ~ factor(cyl) + qsec", gpusel.example("mtcars").eval("mpg = mpg - 9 * cyl")
    assert len(gpusel.best_subsets(*given, min_size=1, max_size=1).table) == 1
    with pytest.raises(gpusel.InputError, match=r"one may exist.*exact search"):
        gpusel.best_subsets(*given, min_size=1, max_size=1, method="forward")


@pytest.mark.parametrize(
    ("status", "error"), [("time_limit", gpusel.InputError), ("interrupted", KeyboardInterrupt)]
)
def test_a_stop_before_any_model_does_not_deny_them(status, error):
    problem = problem_of(*ruled_case(0))
    nothing = ranked(Models.none(len(problem.terms)), problem.scale, 1, status=status)
    with pytest.raises(error, match=r"one may exist.*more time|^$"):
        require_models(problem, Goal(min_size=2), nothing)


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("nbest", [1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_a_path_prefers_a_column_to_its_later_copy(method, nbest, seed):
    x, y = make("dense", 6, seed, n=30)
    problem = problem_of(np.hstack([x, 1 - 3 * x]), y, k=0.1)
    found = stepwise(engine_of(problem), Goal(nbest), method)
    held = found.models.members[found.rank == 1]
    assert len(held) == 13
    assert not (held[:, 6:] & ~held[:, :6]).any()
