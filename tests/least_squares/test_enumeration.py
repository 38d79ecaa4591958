"""The enumeration's array code against brute force."""

from itertools import product

import numpy as np
import pytest

from gpusel.least_squares.enumeration import best, count_models, enumerate_best, suffixes
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.least_squares.enumeration.prefixes import Walk
from gpusel.least_squares.scoring import score_models
from gpusel.subsets.goal import Goal
from gpusel.subsets.ranking import ranked
from tests import naive
from tests.enumeration_cases import KINDS, assert_same, build, make_case, terms_of
from tests.standin import StandIn

GOALS = [Goal(), Goal(3, max_size=3), Goal(2, min_size=4), Goal(max_size=0), Goal(5, 1, 2)]


def winners(problem, models, goal):
    return ranked(models, problem.scale, goal.nbest, goal.criterion).models


def assert_same_set(models, expected):
    order = sorted(range(len(models.size)), key=terms_of(models).__getitem__)
    assert_same(models.take(order), sorted(expected))


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_of_each_size(kind, backend, monkeypatch):
    monkeypatch.setattr(best, "FEW_CONTENDERS", 0)
    case = make_case(kind)
    problem = case.problem()
    for goal in GOALS:
        every = case.models(goal)
        found = enumerate_best(problem, goal, backend)
        assert set(terms_of(found)) <= {model.terms for model in every}
        assert_same(winners(problem, found, goal), naive.best_by_size(every, goal.nbest))
        assert count_models(problem, goal) >= len(every)


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_is_met_once_wherever_the_suffix_starts(kind, monkeypatch):
    monkeypatch.setattr(suffixes, "FEW_CELLS", 0)
    case = make_case(kind, seed=1)
    problem = case.problem()
    for goal in GOALS[:3]:
        expected = case.models(goal)
        for suffix in (0, 1, 4):
            walk = Walk.of(make_plan(problem, goal, StandIn(cells=600), suffix))
            kept = best.Contenders(walk.plan, nbest=10_000)
            for block in suffixes.complete(walk, walk.roots()):
                kept.add(block)
            assert_same_set(kept.found()[1], expected)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_of_given_models(kind):
    case = make_case(kind, seed=2)
    members = np.array(list(product([False, True], repeat=len(case.terms))))
    models, valid = score_models(case.problem(), members)
    assert_same_set(models.take(valid), case.models(Goal()))


@pytest.mark.parametrize("criterion", ["rms", "cp", "aic", "bicc", "ebic", 3.0])
def test_the_best_by_a_criterion(criterion):
    case, goal = make_case("hierarchy"), Goal(4, criterion=criterion)
    problem = case.problem()
    expected = naive.best_by_criterion(
        case.models(goal), criterion, 4, n=32, p=problem.scale.p, sigma2=problem.scale.sigma2
    )
    assert_same(winners(problem, enumerate_best(problem, goal), goal), expected)


@pytest.mark.parametrize("kind", ["plain", "forced", "hierarchy"])
def test_the_count_is_exact_for_independent_terms(kind):
    case = make_case(kind)
    for goal in GOALS:
        assert count_models(case.problem(), goal) == len(case.models(goal))


def test_more_terms_than_bits_in_a_word(backend):
    rng = np.random.default_rng(0)
    case, goal = build(list(rng.standard_normal((70, 12))), rng), Goal(2, max_size=2)
    found = enumerate_best(case.problem(), goal, backend)
    assert_same(winners(case.problem(), found, goal), naive.best_by_size(case.models(goal), 2))


def test_ties_do_not_pile_up():
    rng = np.random.default_rng(0)
    problem = build(list(rng.standard_normal((18, 30))), rng, noise=0.0).problem()
    found = enumerate_best(problem, Goal())
    assert len(found.size) < 5000  # of 65,536 exact fits
    assert terms_of(winners(problem, found, Goal()))[2:5] == [(1, 16), (0, 1, 16), (0, 1, 2, 16)]
