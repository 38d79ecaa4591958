"""From a Problem and a Goal to an Outcome: check that it can be done, and choose the engine."""

from dataclasses import replace
from math import comb

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.errors import InputError, listed
from gpusel.least_squares.enumeration import enumerate_best
from gpusel.least_squares.enumeration.few_terms import best_of_few_terms, has_few_terms
from gpusel.least_squares.enumeration.plan import COUNTLESS, work_of
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.least_squares.problem import Problem
from gpusel.subsets.ranking import ranked
from gpusel.least_squares.scoring import score_models
from gpusel.subsets.vetoes import largest_size, vif_cost
from gpusel.least_squares.wide.problem import WideProblem

MOST_ENUMERATED = 1 << 11
"""On more models than this, the branch and bound is faster than an enumeration."""
_MOST_INSTEAD_OF_WALKS = 1 << 20  # models, on which the exact search is faster than the local one
_SCANNED_IN_SECONDS = 5e9


def solve(problem: Problem, goal: Goal, effort: Effort, backend: Backend = NUMPY) -> Outcome:
    """The proved winners or, if the search is stopped, the best found."""
    check_goal(problem, goal)
    return _not_empty(problem, goal, _winners(problem, reachable(problem, goal), effort, backend))


def reachable(problem: Problem, goal: Goal) -> Goal:
    """The goal without the sizes that conflicts rule out. No model would give those a cutoff."""
    if not problem.terms.conflicts:
        return goal
    largest = largest_size(problem.terms.conflicts, problem.widths)
    return replace(goal, max_size=largest if goal.max_size is None else min(goal.max_size, largest))


def _winners(problem: Problem, goal: Goal, effort: Effort, backend: Backend) -> Outcome:
    if isinstance(problem, WideProblem) or not enumerates(problem, goal, effort):
        return _by_branch_and_bound(problem, goal, effort, backend)
    # So few models would be done before a GPU had started.
    return _by_enumeration(problem, goal, backend if effort.engine else NUMPY)


def enumerates(problem: Problem, goal: Goal, effort: Effort) -> bool:
    """Whether a search, or a listing of models, tries every model."""
    if effort.engine is not None:
        return effort.engine == "enumeration"
    most_work = 2 ** len(problem.terms) * vif_cost(problem.vetoes, problem.full_size)
    return most_work <= MOST_ENUMERATED or _work(problem, goal) <= MOST_ENUMERATED


def _work(problem: Problem, goal: Goal) -> int:
    """What an enumeration would cost, in models."""
    large = _is_plainly_large(problem, goal)
    return COUNTLESS if large else work_of(problem, goal)


def _is_plainly_large(problem: Problem, goal: Goal) -> bool:
    """Counting under a hierarchy takes time. Terms that are no one's parent combine freely."""
    if not len(problem.lineage) or goal.min_size or goal.max_size is not None:
        return False
    free = (problem.widths > 0) & ~problem.forced
    free[problem.lineage[:, 1]] = False
    return 2 ** int(free.sum()) > _MOST_INSTEAD_OF_WALKS


def stepwise(problem: Problem, goal: Goal, method: str, effort: Effort | None = None) -> Outcome:
    """The models of "forward", "backward" or "seqrep", which prove nothing."""
    _check_forced(problem, goal)
    few = method == "seqrep" and not isinstance(problem, WideProblem)
    if few and _work(problem, goal) <= _MOST_INSTEAD_OF_WALKS:
        models = _winners(problem, reachable(problem, goal), Effort(), NUMPY).models
        outcome = ranked(models, problem.sample, goal.nbest, goal.criterion, "heuristic")
    else:
        from gpusel.subsets.heuristics import heuristic_search

        outcome = heuristic_search(problem, goal, effort or Effort(), method)
    return _not_empty(problem, goal, outcome)


def check_goal(problem: Problem, goal: Goal) -> None:
    """Refuse at once what has no answer, or none in any time that a user would wait."""
    _check_forced(problem, goal)
    sample = problem.sample
    if goal.criterion == "cp" and np.isnan(sample.sigma2):
        raise InputError(
            "Cp needs the error variance, and the model of all candidates leaves nothing to "
            "estimate it from. Give sigma2, or use another criterion."
        )
    p, most = sample.p, sample.n - sample.intercept
    wide = p > max(most, 64) if problem.k > 0 else p > problem.full_size == most
    if wide and goal.max_size is None:
        sizes = range(1, max(min(most - 1, p // 2, 64), 1) + 1)
        feasible = max(size for size in sizes if comb(p, size) <= _SCANNED_IN_SECONDS)
        raise InputError(
            f"There are {p:,} candidate columns and only {sample.n:,} rows, so large models fit "
            f"any response. Give a max_size: max_size={feasible} takes a few seconds at most."
        )


def _check_forced(problem: Problem, goal: Goal) -> None:
    if not problem.terms.include:
        return
    models, valid = score_models(problem, problem.forced[None])
    names = listed(problem.terms.names(np.flatnonzero(problem.forced)))
    if problem.terms.max_vif is not None and not valid[0]:
        raise InputError(
            f"The included terms ({names}) have a VIF above max_vif={problem.terms.max_vif:g} "
            "on their own. Include fewer, or raise max_vif."
        )
    if goal.max_size is not None and models.size[0] > goal.max_size:
        raise InputError(
            f"The included terms ({names}) have size {models.size[0]}, which is more than "
            f"max_size={goal.max_size}. Sizes count included columns too, so raise max_size."
        )


def _by_enumeration(problem: Problem, goal: Goal, backend: Backend) -> Outcome:
    if backend == NUMPY and has_few_terms(problem):
        models = best_of_few_terms(problem, goal)
    else:
        models = enumerate_best(problem, goal, backend)
    return ranked(models, problem.sample, goal.nbest, goal.criterion)


def _by_branch_and_bound(problem: Problem, goal: Goal, effort: Effort, backend: Backend) -> Outcome:
    from gpusel.subsets.branch_and_bound.search import branch_and_bound  # small calls start sooner

    return branch_and_bound(problem, goal, effort, backend)


def _not_empty(problem: Problem, goal: Goal, outcome: Outcome) -> Outcome:
    if len(outcome.rank):
        return outcome
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    largest = problem.full_size if goal.max_size is None else goal.max_size
    none = f"No valid model of size {goal.min_size} to {largest}"
    if outcome.status != "optimal" and goal.min_size <= problem.full_size:
        advice = "use the exact search" if outcome.status == "heuristic" else "allow more time"
        raise InputError(f"{none} was found, but one may exist. Allow other sizes, or {advice}.")
    if problem.vetoes is not None and 0 < goal.min_size <= problem.full_size:
        raise InputError(
            f"{none} passes conflicts and max_vif. Allow smaller sizes, or loosen those rules."
        )
    if goal.criterion is not None and goal.min_size <= problem.full_size:
        raise InputError(
            f"{none} has a finite {goal.criterion!r} with {problem.sample.n} rows. Allow other "
            "sizes, or use another criterion."
        )
    raise InputError(
        f"No valid model has a size from min_size={goal.min_size} to {largest}. All candidates "
        f"together have size {problem.full_size}, and a term enters with all its columns."
    )
