"""The ways to an Average: over every valid model, over a selection's table, or over draws."""

from __future__ import annotations

import numpy as np

from gpusel.averaging.enumerated import weighted_sums
from gpusel.averaging.weighting import NO_PRIOR, Prior, make_weighting
from gpusel.criteria import Criterion
from gpusel.least_squares.enumeration.all_models import checked_plan
from gpusel.results.average.aliasing import make_aliasing
from gpusel.results.average.average import Average
from gpusel.results.subsets.selection import Selection
from gpusel.subsets.goal import Effort
from gpusel.subsets.models import Models, Outcome


def average_of_all(every: Selection, criterion: Criterion, prior: Prior, effort: Effort) -> Average:
    """The exact Average of every valid model, by one more enumeration.

    The selection `every` gives the problem, and its table must have the best model of each size,
    against which the weights are scaled.
    """
    plan = checked_plan(every.problem, every.goal, effort, every.design.backend)
    weighting = make_weighting(every.problem, every.goal, criterion, every.outcome.models, prior)
    aliasing = make_aliasing(every.factor, every.problem, every.design.shift)
    sums = weighted_sums(plan, weighting, effort, aliasing)
    return Average(every, criterion, weighting, sums, prior=prior, effort=effort)


def average_of_table(found: Selection, criterion: Criterion, prior: Prior = NO_PRIOR) -> Average:
    """The Average of only those models that are in a selection's table.

    At least one of them must have a finite criterion.
    """
    models = found.outcome.models
    weighting = make_weighting(found.problem, found.goal, criterion, models, prior)
    # The ratios are the weights to the power 2 / n, and `raised` undoes that power.
    weights = weighting.raised(weighting.ratios(found.problem, models))
    return Average(found, criterion, weighting, shares=weights / weights.sum(), prior=prior)


def table_of_sample(models: Models, shares: np.ndarray) -> tuple[Outcome, np.ndarray]:
    """Sampled models as the Outcome of a table, and their `shares` of the weight in its order.

    That order is by size and then by RSS. Nothing is proved of them, so their lower bounds are 0.
    """
    order = np.lexsort((models.loss, models.size))
    models = models.take(order)
    # The sizes are sorted, so this finds where each model's size begins. Ranks count from 1.
    first_of_size = np.searchsorted(models.size, models.size)
    rank = 1 + np.arange(len(order)) - first_of_size
    return Outcome(models, rank, np.zeros(len(order)), "heuristic"), shares[order]
