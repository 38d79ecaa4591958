"""The pass that sums every model's weight, terms and coefficients."""

import operator
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import Array
from gpusel.criteria import Criterion, as_line
from gpusel.rounding import EXACT_RSS
from gpusel.search.enumeration import fused
from gpusel.search.enumeration.plan import EnumerationPlan
from gpusel.search.enumeration.prefixes import Prefixes, Walk
from gpusel.search.enumeration.suffixes import complete
from gpusel.search.enumeration.tasks import run_tasks
from gpusel.search.goal import Effort
from gpusel.search.models import Models

# A weight below e to this power, beside the winner's 1, counts as 0: 2^40 of them change no sum.
_LEAST_LOG_WEIGHT = -80.0

Recode = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, Any]]
"""From the members and coefficients of models with aliased columns, two changes to their Sums."""


class Weighting(NamedTuple):
    """A model's weight is exp(-(criterion - its minimum) / 2) = (par[size] / RSS) ** (n / 2)."""

    par: Array
    """The RSS at which a model of each size would equal the winner; 0 for a size left out."""
    n: int

    @property
    def least(self) -> float:
        return float(np.exp(2 * _LEAST_LOG_WEIGHT / self.n))

    def of(self, size: Array, rss: Array, xp: Any = np) -> Array:
        ratio = self.par[size] / xp.maximum(rss, EXACT_RSS)
        return xp.where(ratio > self.least, ratio, 0.0) ** (self.n / 2)


class Sums(NamedTuple):
    """Over all models: the weight, and that times each term's presence and column's coefficient."""

    weight: float
    inclusion: np.ndarray
    coefficients: np.ndarray
    """For the columns of `Problem.matrix`."""
    passed_on: Any = 0.0
    """What aliased parents pass on when a shift is undone: to the intercept, then each column."""


def make_weighting(plan: EnumerationPlan, criterion: Criterion, leaders: Models) -> Weighting:
    """`leaders` holds the best model of each size, of which one has a finite criterion."""
    sample, sizes = plan.problem.sample, np.arange(plan.min_size, plan.max_size + 1)
    slope = np.full(plan.sizes, np.inf)
    slope[sizes] = np.nan_to_num(as_line(criterion, sizes, sample)[0], nan=np.inf)
    winner = (slope[leaders.size] * np.maximum(leaders.rss, EXACT_RSS)).min()
    return Weighting(winner / slope, int(sample.n))


def weighted_sums(
    plan: EnumerationPlan, weighting: Weighting, effort: Effort, recode: Recode | None = None
) -> Sums:
    walk = Walk.of(plan)
    total = _no_sums(plan)
    with closing(
        run_tasks(_sums, walk, walk.roots(track=True), lambda: (weighting, recode), effort)
    ) as parts:
        for part in parts:
            total = _added(total, part)
    return total


def _no_sums(plan: EnumerationPlan) -> Sums:
    return Sums(0.0, np.zeros(len(plan.problem.terms)), np.zeros(plan.problem.starts[-1]))


def _added(first: Sums, second: Sums) -> Sums:
    return Sums._make(map(operator.add, first, second))


def _sums(walk: Walk, prefixes: Prefixes, setting: tuple[Weighting, Recode | None]) -> Sums:
    plan, total, (weighting, recode) = walk.plan, _no_sums(walk.plan), setting
    weighting = weighting._replace(par=plan.backend.asarray(weighting.par))
    if plan.fused:
        for block in walk.descend(prefixes):
            sums = fused.weighted_sums(walk, block, *weighting, weighting.least)
            total = _added(total, _of_block(walk, block, recode, *sums))
    else:
        for suffixes in complete(walk, prefixes, weighted=True):
            weights = weighting.of(suffixes.contests(), suffixes.rss, plan.backend.xp)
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
        return sums._replace(coefficients=sums.coefficients + change, passed_on=passed_on)
    return sums
