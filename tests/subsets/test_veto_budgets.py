"""A search under vetoes comes back to the clock, and is still exact. Work is counted, not timed."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import gpusel
from gpusel.backend import NUMPY
from gpusel.inputs.design.terms import Terms
from gpusel.kernels.search.layout import CURSOR
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.parallel import OutOfTime
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.stepwise import forward
from gpusel.subsets.subproblems import whole_search
from tests.searching import chosen, engine_of, problem_of


def one_good_pair(p):
    """A problem in which only the last two columns pass `max_vif` together."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(200, 2))
    x = rng.normal(size=(200, p)) / 3 + shared.sum(axis=1, keepdims=True)
    x[:, -2:] = shared
    terms = replace(Terms.singles([f"x{j}" for j in range(p)]), max_vif=1.1)
    y = rng.normal(size=200)
    y -= shared @ np.linalg.lstsq(shared, y)[0]  # so nearly every other pair fits better
    return problem_of(x, y, terms)


@pytest.mark.parametrize("share", ["nothing", "all"])
def test_a_scan_of_vetoed_pairs_pauses_and_goes_on(share):
    problem, goal = one_good_pair(150), Goal(max_size=2)
    incumbents = IncumbentPool(problem, goal)
    executor = HostExecutor(columns_of(problem, problem.dependent), 3, goal)
    work, pauses = whole_search(problem, 3, []), 0
    while executor.busy or len(work.states):
        report = executor.run(work, incumbents.cutoffs, 1e-4, share)
        incumbents.add(report.found)
        work = report.returned
        pauses += executor.control[CURSOR] > 0
    assert pauses > 5
    assert incumbents.winners.members[-1].nonzero()[0].tolist() == [148, 149]


def test_the_largest_sizes_of_many_columns_are_exact():
    """With so many columns, those sizes are found by branching."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 104)), rng.normal(size=400)
    x[:, 7] = x[:, 3] + x[:, 50] + x[:, 7] / 4
    y += 4 * (x[:, 7] - x[:, 3] - x[:, 50])
    correlations = np.corrcoef(x, y, rowvar=False)
    passing = {102: [], 103: [], 104: []}
    for size, models in passing.items():
        for terms in combinations(range(104), size):
            if {3, 7, 50} <= {*terms}:
                continue
            inverse = np.linalg.inv(correlations[np.ix_(terms, terms)])
            cross = correlations[-1, terms]
            if inverse.diagonal().max() <= 5:
                models.append((1 - cross @ inverse @ cross, terms))
    expected = [terms for models in passing.values() for _, terms in sorted(models)[:2]]
    found = gpusel.best_subsets(x, y, min_size=102, nbest=2, max_vif=5)
    assert (found.status, chosen(found.outcome)) == ("optimal", expected)


def test_forward_selection_looks_at_the_clock_between_vetoed_terms():
    looks = []

    def watch():
        looks.append(None)
        if len(looks) > 5:
            raise OutOfTime

    with pytest.raises(OutOfTime):
        list(forward(engine_of(one_good_pair(150)), 2, watch=watch))


def test_few_models_with_dear_vifs_are_not_enumerated_without_a_clock():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 205)), rng.normal(size=400)
    terms = replace(Terms.singles([f"x{j}" for j in range(205)]), include=tuple(range(200)))
    plain = engine_of(problem_of(x, y, terms))
    vetoed = engine_of(problem_of(x, y, replace(terms, max_vif=9.0)))
    assert plain.enumerate_best(Goal(), Effort(), NUMPY) is not None
    assert vetoed.enumerate_best(Goal(), Effort(), NUMPY) is None
