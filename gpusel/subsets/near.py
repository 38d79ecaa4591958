"""Every model below a ceiling, and so every model near a winner."""

from dataclasses import replace

import numpy as np

from gpusel.advice import public_function
from gpusel.backend import NUMPY, Backend
from gpusel.criteria import Criterion
from gpusel.errors import InputError
from gpusel.subsets.branch_and_bound.listing import Listing, TooManyModels
from gpusel.subsets.branch_and_bound.search import branch_and_bound
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import MOST_NBEST, Effort, Goal
from gpusel.subsets.limits import UNWANTED
from gpusel.subsets.models import Models, Outcome
from gpusel.subsets.ranking import distinct, ranked
from gpusel.subsets.scale import Scale
from gpusel.subsets.solve import reachable

# An nbest above 1 keeps the models that tie, and a larger one gives an executor more room.
_ROOMY_NBEST = 32


def list_models(
    engine: Engine, goal: Goal, ceiling: np.ndarray, most: int, effort: Effort, backend: Backend
) -> Outcome:
    """The valid models of the goal's sizes with a loss of at most `ceiling[size]`, in no order.

    Only the status "optimal" says that none is missing. More than `most` raise `TooManyModels`.
    """
    # A negative ceiling leaves its size out, so this is the largest size that is wanted.
    largest = int(np.flatnonzero(ceiling >= 0).max(initial=0))
    if goal.max_size is not None:
        largest = min(largest, goal.max_size)
    goal = reachable(engine.problem, Goal(_ROOMY_NBEST, goal.min_size, largest, goal.criterion))
    # The limits may cover one size more than the ceiling does, and that one is not wanted.
    listing = Listing(engine.problem, goal, np.append(ceiling, UNWANTED), most)

    enumerated = engine.enumerate_below(goal, ceiling, effort)
    if enumerated is None:
        outcome = branch_and_bound(engine, goal, effort, backend, listing)
    else:
        for models in enumerated:
            listing.add(models)
        outcome = listing.outcome(listing.floors, "optimal")

    models = Models.join(listing.parts)
    models = models.take(distinct(models.members))
    return replace(outcome, models=models)


def loss_to_match(
    criterion: Criterion, scale: Scale, winner: Models, sizes: np.ndarray, distance: float = 0.0
) -> np.ndarray:
    """For each size, the loss at which a criterion is `distance` worse than the winner's.

    It is `UNWANTED` where no model of that size could be so good.

    `winner` is a list of one model. The result is a ceiling under which to list its neighbours.
    """
    slope, shift = scale.line(criterion, winner.size[0])
    winning_key = slope * max(winner.loss[0], scale.exact_share) + shift
    key = scale.farther(criterion, winning_key, distance)
    slopes, shifts = scale.line(criterion, sizes)
    loss = np.nan_to_num((key - shifts) / slopes, nan=UNWANTED)
    # No model has a loss below `exact_share`. The 1e-9 allows for rounding on the way from loss to
    # key and back.
    is_possible = loss >= scale.exact_share * (1 - 1e-9)  # an exact fit counts as that share
    return np.where(is_possible, loss, UNWANTED)


def widen(
    engine: Engine, goal: Goal, found: Outcome, effort: Effort, backend: Backend = NUMPY
) -> Outcome:
    """For a goal with `within`, add every model whose criterion is that near to the winner's.

    `found` is the outcome of the search for the winner. It comes back as it is if the goal has no
    `within`, or if the winner is not proved.
    """
    criterion = goal.criterion
    if goal.within is None or criterion is None or found.status != "optimal" or not len(found.rank):
        return found
    scale = engine.problem.scale
    winner = found.models
    sizes = np.arange(engine.problem.full_size + 1)
    ceiling = loss_to_match(criterion, scale, winner, sizes, goal.within)
    # At each wanted size, a model that ties with the ceiling is listed too.
    ceiling[ceiling >= 0] += scale.tie_width(ceiling[ceiling >= 0])
    try:
        listed = list_models(engine, goal, ceiling, MOST_NBEST, effort, backend)
    except TooManyModels:
        raise InputError(
            f"More than {MOST_NBEST:,} models lie within {goal.within:g} of the winner. Give a "
            "smaller within, or nbest for a fixed number. "
            + public_function("average")
            + " weighs any number."
        ) from None

    members = np.concatenate([winner.members, listed.models.members])
    models = engine.score(members[distinct(members)])[0]  # so that every route gives the same
    outcome = ranked(models, scale, nbest=None, criterion=criterion, status=listed.status)
    if listed.status != "optimal":  # a model that is missing may be as good as the winner
        bound = loss_to_match(criterion, scale, winner, outcome.models.size)
        # The winner is proved, so the clip turns its infinite bound into its own loss.
        bound = np.where(outcome.rank == 1, np.inf, bound).clip(0.0, outcome.models.loss)
        outcome = replace(outcome, lower_bound=bound)
    nodes = found.nodes + listed.nodes
    device_nodes = found.device_nodes + listed.device_nodes
    return replace(outcome, nodes=nodes, device_nodes=device_nodes)
