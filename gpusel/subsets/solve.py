"""From an Engine and a Goal to an Outcome: check that it can be done, and run the search."""

from dataclasses import replace
from math import comb

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Backend
from gpusel.errors import InputError, listed
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.problem import Problem
from gpusel.subsets.ranking import ranked
from gpusel.subsets.vetoes import largest_size

_SCANNED_IN_SECONDS = 5e9  # models, where no bound helps
_LARGEST_ADVISED_SIZE = 64


def solve(engine: Engine, goal: Goal, effort: Effort, backend: Backend = NUMPY) -> Outcome:
    """Search exactly for a goal's winners. A search that is stopped gives the best found so far.

    A goal that cannot be met raises an error that says why.
    """
    check_goal(engine, goal)
    outcome = _winners(engine, goal, effort, backend)
    return require_models(engine.problem, goal, outcome)


def stepwise(engine: Engine, goal: Goal, method: str, effort: Effort | None = None) -> Outcome:
    """The models of "forward", "backward" or "seqrep", which prove nothing."""
    problem = engine.problem
    _check_forced(engine, goal)
    # On a small problem the exact search is faster than the walks, and at least as good.
    if method == "seqrep" and engine.is_proved_quickly(goal):
        models = _winners(engine, goal, Effort(), NUMPY).models
        outcome = ranked(models, problem.scale, goal.nbest, goal.criterion, "heuristic")
    else:
        from gpusel.subsets.heuristics import heuristic_search

        outcome = heuristic_search(engine, goal, effort or Effort(), method)
    return require_models(problem, goal, outcome)


def reachable(problem: Problem, goal: Goal) -> Goal:
    """The goal, with its `max_size` lowered to the largest that the conflicts allow.

    A size without any valid model would never get a cutoff, so no bound could ever prune it.
    """
    if not problem.terms.conflicts:
        return goal
    largest = largest_size(problem.terms.conflicts, problem.widths)
    return replace(goal, max_size=largest if goal.max_size is None else min(goal.max_size, largest))


def _winners(engine: Engine, goal: Goal, effort: Effort, backend: Backend) -> Outcome:
    """The exact search: by enumeration if the engine prefers that, or else by branch and bound."""
    goal = reachable(engine.problem, goal)
    models = engine.enumerate_best(goal, effort, backend)
    if models is not None:
        return ranked(models, engine.problem.scale, goal.nbest, goal.criterion)

    from gpusel.subsets.branch_and_bound.search import branch_and_bound  # small calls start sooner

    return branch_and_bound(engine, goal, effort, backend)


def check_goal(engine: Engine, goal: Goal) -> None:
    """Refuse at once what has no answer, or none in any time that a user would wait."""
    _check_forced(engine, goal)
    problem = engine.problem
    scale = problem.scale
    objection = "" if goal.criterion is None else scale.objection(goal.criterion)
    if objection:
        raise InputError(objection)
    if goal.max_size is None and scale.needs_max_size(problem.full_size):
        # The advice is the largest size whose models could all be tried in a few seconds.
        # It leaves one residual degree of freedom, and is at most p / 2, where the count of models
        # peaks.
        largest = min(scale.n - scale.intercept - 1, scale.p // 2, _LARGEST_ADVISED_SIZE)
        sizes = range(1, max(largest, 1) + 1)
        feasible = max(size for size in sizes if comb(scale.p, size) <= _SCANNED_IN_SECONDS)
        raise InputError(
            f"There are {scale.p:,} candidate columns and only {scale.n:,} rows, so large models "
            "fit any response. Give a max_size: "
            + keyword("max_size", feasible)
            + " takes a few seconds at most."
        )


def _check_forced(engine: Engine, goal: Goal) -> None:
    """Refuse a goal that the included terms alone rule out, by their VIFs or their size."""
    problem = engine.problem
    if not problem.terms.include:
        return
    models, valid = engine.score(problem.forced[None])
    names = listed(problem.terms.names(np.flatnonzero(problem.forced)))
    if problem.terms.max_vif is not None and not valid[0]:
        raise InputError(
            f"The included terms ({names}) have a VIF above "
            + keyword("max_vif", problem.terms.max_vif)
            + " on their own. Include fewer, or raise max_vif."
        )
    if goal.max_size is not None and models.size[0] > goal.max_size:
        raise InputError(
            f"The included terms ({names}) have size {models.size[0]}, which is more than "
            + keyword("max_size", goal.max_size)
            + ". Sizes count included columns too, so raise max_size."
        )


def require_models(problem: Problem, goal: Goal, outcome: Outcome) -> Outcome:
    """The outcome if it has a model. Otherwise, raise the error that says why it has none."""
    if len(outcome.rank):
        return outcome
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    largest = problem.full_size if goal.max_size is None else goal.max_size
    none = f"No valid model of size {goal.min_size} to {largest}"
    # The possible reasons follow in turn: an unfinished search, the vetoes, the criterion, and the
    # sizes.
    if outcome.status != "optimal" and goal.min_size <= problem.full_size:
        advice = "use the exact search" if outcome.status == "heuristic" else "allow more time"
        raise InputError(f"{none} was found, but one may exist. Allow other sizes, or {advice}.")
    if problem.vetoes is not None and 0 < goal.min_size <= problem.full_size:
        raise InputError(
            f"{none} passes conflicts and max_vif. Allow smaller sizes, or loosen those rules."
        )
    if goal.criterion is not None and goal.min_size <= problem.full_size:
        raise InputError(
            f"{none} has a finite {goal.criterion!r} with {problem.scale.n} rows. Allow other "
            "sizes, or use another criterion."
        )
    raise InputError(
        "No valid model has a size from "
        + keyword("min_size", goal.min_size)
        + f" to {largest}. All candidates together have size {problem.full_size}, and a term "
        "enters with all its columns."
    )
