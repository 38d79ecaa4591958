"""Every model below a ceiling, and so every model near a winner."""

from dataclasses import replace

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.criteria import Criterion, Sample, as_line
from gpusel.errors import InputError
from gpusel.rounding import EXACT_RSS, tie_width
from gpusel.subsets.branch_and_bound.listing import Listing, TooManyModels
from gpusel.subsets.branch_and_bound.search import branch_and_bound
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.least_squares.enumeration.prefixes import Walk
from gpusel.least_squares.enumeration.suffixes import complete
from gpusel.subsets.goal import MOST_NBEST, Effort, Goal
from gpusel.subsets.models import Models, Outcome
from gpusel.least_squares.problem import Problem
from gpusel.subsets.ranking import distinct, ranked
from gpusel.least_squares.scoring import score_models
from gpusel.subsets.solve import enumerates, reachable
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome

# An nbest above 1 keeps the models that tie, and a larger one gives the kernel more room.
_ROOMY_NBEST = 32


def list_models(
    problem: Problem, goal: Goal, ceiling: np.ndarray, most: int, effort: Effort, backend: Backend
) -> Outcome:
    """The valid models of the goal's sizes with an RSS of at most `ceiling[size]`, in no order.

    Only the status "optimal" says that none is missing. More than `most` raise `TooManyModels`.
    """
    largest = int(np.flatnonzero(ceiling >= 0).max(initial=0))
    largest = largest if goal.max_size is None else min(largest, goal.max_size)
    goal = reachable(problem, Goal(_ROOMY_NBEST, goal.min_size, largest, goal.criterion))
    listing = Listing(problem, goal, np.append(ceiling, -1.0), most)
    if enumerates(problem, goal, effort):
        walk = Walk.of(make_plan(problem, goal))
        limits = np.pad(ceiling, (0, walk.plan.sizes), constant_values=-1.0)
        for suffixes in complete(walk, walk.roots()):
            listing.add(suffixes.listed(limits)[1])
        outcome = listing.outcome(listing.floors, "optimal")
    else:
        outcome = branch_and_bound(problem, goal, effort, backend, listing)
    models = Models.join(listing.parts)
    if len(models.size):
        models = models.take(distinct(models.members))
    return replace(outcome, models=models)


def rss_to_match(
    criterion: Criterion, sample: Sample, winner: Models, sizes: np.ndarray, distance: float = 0.0
) -> np.ndarray:
    """By size, the RSS at which the criterion is this far from the winner's; -1 if none is."""
    slope, shift = as_line(criterion, winner.size[0], sample)
    key = slope * max(winner.rss[0], EXACT_RSS) + shift
    if criterion == "cp":
        key += distance * sample.sigma2 / sample.tss
    else:
        key *= np.exp(min(distance / sample.n, 300))
    slope, shift = as_line(criterion, sizes, sample)
    rss = np.nan_to_num((key - shift) / slope, nan=-1.0)
    return np.where(rss >= EXACT_RSS * (1 - 1e-9), rss, -1.0)  # an exact fit counts as EXACT_RSS


def widen(
    problem: Problem, goal: Goal, found: Outcome, effort: Effort, backend: Backend = NUMPY
) -> Outcome:
    """From the outcome of the search for the winner, that of every model `within` its reach."""
    criterion, sample, winner = goal.criterion, problem.sample, found.models
    if goal.within is None or criterion is None or found.status != "optimal" or not len(found.rank):
        return found
    sizes = np.arange(problem.full_size + 1)
    ceiling = rss_to_match(criterion, sample, winner, sizes, goal.within)
    ceiling[ceiling >= 0] += tie_width(ceiling[ceiling >= 0])
    try:
        listed = list_models(problem, goal, ceiling, MOST_NBEST, effort, backend)
    except TooManyModels:
        raise InputError(
            f"More than {MOST_NBEST:,} models lie within {goal.within:g} of the winner. Give a "
            "smaller within, or nbest for a fixed number. gpusel.average weighs any number."
        ) from None
    members = np.concatenate([winner.members, listed.models.members])
    models = score_models(problem, members[distinct(members)])[0]  # alike from every engine
    outcome = ranked(models, sample, None, criterion, listed.status)
    if listed.status != "optimal":  # a model that is missing may be as good as the winner
        bound = rss_to_match(criterion, sample, winner, outcome.models.size)
        bound = np.where(outcome.rank == 1, np.inf, bound).clip(0.0, outcome.models.rss)
        outcome = replace(outcome, lower_bound=bound)
    counts = found.nodes + listed.nodes, found.device_nodes + listed.device_nodes
    return replace(outcome, nodes=counts[0], device_nodes=counts[1])


def widen_stack(
    stack: ProblemStack, goal: Goal, found: StackOutcome, effort: Effort
) -> StackOutcome:
    """`widen` for one problem after another. A stop leaves the others with their winners."""
    if goal.within is None:
        return found
    parts, stop = [], None
    for i in range(len(stack)):
        one, stop = found.outcome(i), stop or ("time_limit" if effort.is_late else None)
        if stop is None:
            one = widen(stack.problem(i), goal, one, replace(effort, client=None))
            stop = "interrupted" if one.status == "interrupted" else None
        owner, status = np.zeros_like(one.rank), np.array([stop or one.status], dtype=object)
        parts.append(StackOutcome(owner, one.models, one.rank, one.lower_bound, status))
    return replace(StackOutcome.join(parts), device_nodes=found.device_nodes)
