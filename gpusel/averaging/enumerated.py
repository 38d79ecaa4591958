"""The passes that sum over every model: its weight, terms and coefficients, or their moments."""

import operator
from collections.abc import Callable
from contextlib import closing
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpusel.averaging.moments import (
    Moments,
    Recode,
    family_moments,
    listed_moments,
    no_moments,
    spanning,
)
from gpusel.averaging.weighting import Weighting, counted_terms
from gpusel.backend import Array
from gpusel.least_squares.enumeration import fused
from gpusel.least_squares.enumeration.plan import EnumerationPlan
from gpusel.least_squares.enumeration.prefixes import Prefixes, Walk
from gpusel.least_squares.enumeration.suffixes import (
    AllSuffixes,
    Suffixes,
    complete,
    contests,
    subsets,
)
from gpusel.least_squares.enumeration.tasks import run_tasks
from gpusel.rounding import EXACT_RSS
from gpusel.subsets.goal import Effort
from gpusel.subsets.models import Models


class Sums(NamedTuple):
    """Over all models: the weight, and that times each term's presence and column's coefficient."""

    weight: float
    inclusion: np.ndarray
    coefficients: np.ndarray
    """For the columns of `Problem.matrix`."""
    passed_on: Any = 0.0
    """What aliased parents pass on when a shift is undone: to the intercept, then each column."""
    dependencies: Any = None
    """(design's columns, few): they span those of all the models with any weight."""


def weighted_sums(
    plan: EnumerationPlan, weighting: Weighting, effort: Effort, recode: Recode | None = None
) -> Sums:
    return _total(_sums, _added, plan, effort, (weighting, recode))


def weighted_moments(
    plan: EnumerationPlan,
    weighting: Weighting,
    effort: Effort,
    centre: np.ndarray,
    recode: Recode | None = None,
) -> Moments:
    return _total(_moments, Moments.plus, plan, effort, (weighting, recode, centre))


def _total(
    task: Callable[..., Any], add: Any, plan: EnumerationPlan, effort: Effort, setting: Any
) -> Any:
    # Only the response reaches the last row. Making it longer there shifts every RSS alike.
    matrix = plan.problem.matrix.copy()
    matrix[-1, -1] = np.hypot(matrix[-1, -1], np.sqrt(setting[0].shift))
    walk = Walk(plan, plan.backend.asarray(matrix[None]))
    roots = walk.roots(track=task is _sums)
    with closing(run_tasks(task, walk, roots, lambda: setting, effort)) as parts:
        return reduce(add, parts)


def _no_sums(plan: EnumerationPlan) -> Sums:
    terms = plan.problem.terms
    none = np.zeros((len(terms.column_names), 0))
    return Sums(0.0, np.zeros(len(terms)), np.zeros(plan.problem.starts[-1]), 0.0, none)


def _added(first: Sums, second: Sums) -> Sums:
    sums = map(operator.add, first[:-1], second[:-1])
    return Sums._make([*sums, spanning(first.dependencies, second.dependencies)])


def _weights(weighting: Weighting, suffixes: Suffixes) -> Array:
    """(suffixes, prefixes). A model that the walk has found invalid has NaN for its RSS, so 0."""
    backend, problem = suffixes.backend, suffixes.walk.plan.problem
    par = backend.asarray(weighting.par)[suffixes.contests()]
    if weighting.by_term is not None or weighting.by_count is not None:
        counts = suffixes.totals(counted_terms(problem))[:, None]
        prior = weighting.log_prior(problem, suffixes.prefixes.members, counts)
        if weighting.by_term is not None:
            prior = prior + suffixes.totals(weighting.by_term)[:, None]
        par = par * backend.asarray(weighting.tilt(prior))
    return weighting.raised(par / backend.xp.maximum(suffixes.rss, EXACT_RSS), backend.xp)


def _for_kernel(walk: Walk, weighting: Weighting, prefixes: Prefixes) -> tuple[Any, ...]:
    """The same weights, as a kernel's `par`, `tilts`, `n` and `least`."""
    plan, backend = walk.plan, walk.plan.backend
    lengths, tilts = np.arange(plan.suffix + 1), backend.xp.ones(1 << plan.suffix)
    par = backend.asarray(weighting.par)[contests(walk, prefixes, lengths)]
    if weighting.by_term is not None or weighting.by_count is not None:
        prior = weighting.log_prior(plan.problem, prefixes.members, lengths[:, None])
        par = par * backend.asarray(weighting.tilt(prior))
    if weighting.by_term is not None:
        odds = weighting.by_term[plan.order[plan.prefix :]][::-1]
        tilts = backend.asarray(weighting.tilt(~subsets(plan.suffix) @ odds))
    return par, tilts, weighting.n, weighting.least


def _sums(walk: Walk, prefixes: Prefixes, setting: tuple[Weighting, Recode | None]) -> Sums:
    plan, total, (weighting, recode) = walk.plan, _no_sums(walk.plan), setting
    if plan.fused:
        for block in walk.descend(prefixes):
            sums = fused.weighted_sums(walk, block, *_for_kernel(walk, weighting, block))
            total = _added(total, _of_block(walk, block, recode, *sums))
    else:
        for suffixes in complete(walk, prefixes, weighted=True):
            weights = _weights(weighting, suffixes)
            sums = (weights.sum(axis=0), *suffixes.weighted_sums(weights))
            total = _added(total, _of_block(walk, suffixes.prefixes, recode, *sums))
    return total


def _of_block(
    walk: Walk, prefixes: Prefixes, recode: Recode | None, weight: Array, held: Array, slopes: Array
) -> Sums:
    """From the sums for each prefix's open columns to those for all columns.

    A model's residual is the response's column less the open columns times their coefficients, and
    the tracking rows say how much of each of the prefix's own columns that takes.
    """
    plan, backend = walk.plan, walk.plan.backend
    xp, columns, opened = backend.xp, plan.columns[:-1], len(held)
    mixes = prefixes.columns[:, :, walk.rows :]
    own = (slopes.T[:, None, :] @ mixes[:, :-1])[:, 0] - weight[:, None] * mixes[:, -1]
    members = xp.asarray(prefixes.members)
    holds = members[:, np.repeat(plan.order, plan.problem.widths[plan.order]).astype(np.intp)]
    later = holds.sum(axis=1, keepdims=True) - holds.cumsum(axis=1)
    spread_out = xp.take_along_axis(own, xp.minimum(later, own.shape[1] - 1), axis=1) * holds

    sums = _no_sums(plan)._replace(weight=float(weight.sum()))
    sums.inclusion[:] = backend.to_host((members * weight[:, None]).sum(axis=0))
    sums.coefficients[columns] = backend.to_host(spread_out.sum(axis=0))
    if opened:
        sums.inclusion[plan.order[-opened:]] += backend.to_host(held.sum(axis=1))
        sums.coefficients[columns[-opened:]] += backend.to_host(slopes.sum(axis=1))
    if recode is None:
        return sums
    widths = [len(term.columns) for term in plan.problem.terms.items]
    if (deficient := prefixes.size < prefixes.members @ widths).any():
        (which,) = (deficient & (backend.to_host(weight) > 0)).nonzero()
        each = np.zeros((len(which), len(sums.coefficients)))
        each[:, columns] = backend.to_host(spread_out)[which]
        each[:, columns[len(columns) - opened :]] += backend.to_host(slopes).T[which]
        change, passed_on = recode(prefixes.members[which], each)
        dependencies = recode.dependencies(prefixes.members[which])
        return Sums(*sums[:2], sums.coefficients + change, passed_on, dependencies)
    return sums


def _moments(
    walk: Walk, prefixes: Prefixes, setting: tuple[Weighting, Recode | None, np.ndarray]
) -> Moments:
    """Each prefix's suffixes are summed first, and then extended to its own columns."""
    plan, (weighting, recode, centre) = walk.plan, setting
    problem, backend, xp = plan.problem, plan.backend, plan.backend.xp
    total, opened = no_moments(centre), plan.columns[-2::-1][: plan.suffix]
    factors = backend.asarray(weighting.variance_factor(np.arange(plan.sizes), problem.scale))
    own_centre = backend.asarray(np.r_[0.0, centre[opened]])

    def of_families(block: Prefixes, products: Array, noise: Array) -> Moments:
        parents = Models(block.members, block.size, np.zeros(len(block.size)))
        products = products.transpose(2, 0, 1)
        return family_moments(problem, parents, opened, products, noise, centre, recode, backend)

    if plan.fused:
        for block in walk.descend(prefixes):
            own = factors[contests(walk, block, np.arange(plan.suffix + 1))]
            sums = fused.scatter(walk, block, own, own_centre, *_for_kernel(walk, weighting, block))
            total = total.plus(of_families(block, *sums))
        return total
    for suffixes in complete(walk, prefixes, weighted=True):
        weights = _weights(weighting, suffixes)
        if isinstance(suffixes, AllSuffixes):
            noise = xp.where(weights > 0, weights * suffixes.rss * factors[suffixes.contests()], 0)
            part = of_families(suffixes.prefixes, *suffixes.scatter(weights, noise, own_centre))
        else:
            (live,) = weights.ravel().nonzero()
            models = suffixes.models(live, suffixes.rss.ravel()[live] - weighting.shift)[1]
            weights = backend.to_host(weights.ravel()[live])
            part = listed_moments(problem, weighting, models, weights, centre, recode)
        total = total.plus(part)
    return total
