"""The methods that prove nothing, under a time limit and Ctrl-C."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from gpusel.kernels.search.layout import KEEP
from gpusel.parallel import OutOfTime
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import VETO_GRACE, Effort, Goal
from gpusel.least_squares.local.spans import Watch
from gpusel.subsets.stepwise import backward, forward
from gpusel.least_squares.local.tabu import Standing
from gpusel.least_squares.wide.local import local_search
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.least_squares.problem import Problem
from gpusel.subsets.progress import ProgressBar, standing, ways_to_stop
from gpusel.subsets.ranking import distinct, ranked

# Sequential replacement ends once each size has had this many long walks since the last gain.
_IDLE_ROUNDS = 3


def heuristic_search(problem: Problem, goal: Goal, effort: Effort, method: str) -> Outcome:
    largest = problem.full_size if goal.max_size is None else goal.max_size
    found, bar = [Models.none(len(problem.terms))], ProgressBar(effort, ways_to_stop(effort, False))

    def outcome(status: Status) -> Outcome:
        models = Models.join(found)
        models = models.take((models.size >= goal.min_size) & (models.size <= largest))
        # Walks come back to a model, and a runner-up of one step may be that of another too.
        if (method == "seqrep" or goal.nbest > 1) and len(models.size):
            models = models.take(distinct(models.members))
        return ranked(models, problem.sample, goal.nbest, goal.criterion, status)

    def watch() -> None:
        if effort.is_late:
            raise OutOfTime
        if bar.is_due():
            bar.show(standing(problem, goal, outcome("heuristic")))

    if method == "forward":
        steps = forward(problem, largest, goal.nbest, watch)
    elif method == "backward":
        steps = backward(problem, goal.nbest, watch)
    else:
        steps = _replacements(problem, goal, largest, watch)
    try:
        with closing(bar):
            found.extend(steps)  # which keeps what came before an exception
        return outcome("heuristic")
    except KeyboardInterrupt:
        if not len((stopped := outcome("interrupted")).rank):
            raise
        return stopped
    except OutOfTime:
        if not len(outcome("time_limit").rank):  # a result needs a model
            with suppress(OutOfTime):
                found.extend(_first_models(problem, min(goal.min_size + 1, largest)))
        return outcome("time_limit")


def _first_models(problem: Problem, largest: int) -> Iterator[Models]:
    """Forward selection after the time limit."""
    end = time.thread_time() + VETO_GRACE

    def watch() -> None:
        if problem.vetoes is not None and time.thread_time() > end:
            raise OutOfTime

    return forward(problem, largest, watch=watch)


def _replacements(problem: Problem, goal: Goal, largest: int, watch: Watch) -> Iterator[Models]:
    """Forward selection, and then the local search until it gains no more."""
    pool = IncumbentPool(problem, goal)
    for models in forward(problem, largest, goal.nbest, watch):
        yield models
        pool.add(models)
    sizes = np.flatnonzero(pool.cutoffs.limits[KEEP] >= 0)
    if not len(sizes):
        return
    tabu, last_gain = local_search(problem, goal, int(sizes[-1]), watch), 0
    while tabu.long_walks <= last_gain + _IDLE_ROUNDS * len(sizes):
        watch()
        for model in tabu.step(Standing(pool.winners, pool.cutoffs.limits, sizes)):
            known = _holds(pool.models, model)
            pool.add(model)
            if not known and _holds(pool.winners, model):
                last_gain = tabu.long_walks
                yield model


def _holds(models: Models, model: Models) -> bool:
    return bool((models.members == model.members).all(axis=1).any())
