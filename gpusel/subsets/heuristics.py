"""The methods that prove nothing, under a time limit and Ctrl-C."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from gpusel.parallel import OutOfTime
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.engine import Engine, Standing
from gpusel.subsets.goal import VETO_GRACE, Effort, Goal, Watch
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.progress import ProgressBar, standing, ways_to_stop
from gpusel.subsets.ranking import distinct, ranked
from gpusel.subsets.stepwise import backward, forward

# Sequential replacement ends once each size has had this many long walks since the last gain.
_IDLE_ROUNDS = 3


def heuristic_search(engine: Engine, goal: Goal, effort: Effort, method: str) -> Outcome:
    """Run "forward", "backward" or "seqrep", and rank the models that it has met.

    A time limit or Ctrl-C ends it early, with the models so far and a status that says so.
    """
    problem = engine.problem
    largest = problem.full_size if goal.max_size is None else goal.max_size
    found = [Models.none(len(problem.terms))]
    bar = ProgressBar(effort, ways_to_stop(effort, exact=False))

    def outcome(status: Status) -> Outcome:
        """Rank the models found so far that have a wanted size, and give them this status."""
        models = Models.join(found)
        models = models.take((models.size >= goal.min_size) & (models.size <= largest))
        # Walks come back to a model, and a runner-up of one step may be that of another too.
        if method == "seqrep" or goal.nbest > 1:
            models = models.take(distinct(models.members))
        return ranked(models, problem.scale, goal.nbest, goal.criterion, status)

    def watch() -> None:
        """End the search at the time limit, and show its progress when that is due."""
        if effort.is_late:
            raise OutOfTime
        if bar.is_due():
            bar.show(standing(problem.scale, goal, outcome("heuristic")))

    if method == "forward":
        steps = forward(engine, largest, goal.nbest, watch)
    elif method == "backward":
        steps = backward(engine, goal.nbest, watch)
    else:
        steps = _replacements(engine, goal, largest, watch)
    try:
        with closing(bar):
            found.extend(steps)  # which keeps what came before an exception
        return outcome("heuristic")
    except KeyboardInterrupt:
        stopped = outcome("interrupted")
        if not len(stopped.rank):
            raise
        return stopped
    except OutOfTime:
        if not len(outcome("time_limit").rank):  # a result needs a model
            with suppress(OutOfTime):
                # The path goes one size past the least wanted, so that it can give more than the
                # empty model.
                found.extend(_first_models(engine, min(goal.min_size + 1, largest)))
        return outcome("time_limit")


def _first_models(engine: Engine, largest: int) -> Iterator[Models]:
    """Forward selection after the time limit, so that the result has some model."""
    end = time.thread_time() + VETO_GRACE

    def watch() -> None:
        """Under vetoes, which can make a step very slow, give up after `VETO_GRACE` seconds."""
        if engine.problem.vetoes is not None and time.thread_time() > end:
            raise OutOfTime

    return forward(engine, largest, watch=watch)


def _replacements(engine: Engine, goal: Goal, largest: int, watch: Watch) -> Iterator[Models]:
    """Sequential replacement: forward selection, and then the local search until it stalls.

    It yields the forward path up to the size `largest`, and then each new winner of the walks.
    """
    pool = IncumbentPool(engine.problem, goal)
    for models in forward(engine, largest, goal.nbest, watch):
        yield models
        pool.add(models)
    # These are the wanted sizes, since any other has a negative limit.
    sizes = np.flatnonzero(pool.cutoffs.limits.keep >= 0)
    if not len(sizes):
        return
    walks = engine.local_search(goal, int(sizes[-1]), watch)
    # The count of long walks at which a new winner was last found.
    last_gain = 0
    while walks is not None and walks.long_walks <= last_gain + _IDLE_ROUNDS * len(sizes):
        watch()
        for model in walks.step(Standing(pool.winners, pool.cutoffs.limits, sizes)):
            known = _holds(pool.models, model)
            pool.add(model)
            if not known and _holds(pool.winners, model):
                last_gain = walks.long_walks
                yield model


def _holds(models: Models, model: Models) -> bool:
    """Whether a list of models contains the one model in `model`."""
    return bool((models.members == model.members).all(axis=1).any())
