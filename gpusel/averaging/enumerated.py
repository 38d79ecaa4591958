"""The passes that sum over every model: its weight, terms and coefficients, or their moments."""

from collections.abc import Callable
from contextlib import closing
from functools import reduce
from typing import Any, NamedTuple, TypeVar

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

Total = TypeVar("Total")


class WeightedSums(NamedTuple):
    """Over all models: the weight, and that times each term's presence and column's coefficient."""

    weight: float
    inclusion: np.ndarray
    coefficients: np.ndarray
    """For the columns of `Problem.matrix`."""
    passed_on: Any = 0.0
    """What aliased parents pass on when a shift is undone: to the intercept, then each column."""
    dependencies: Any = None
    """(design's columns, few): they span those of all the models with any weight."""


class _Setting(NamedTuple):
    """What every task of one pass is told."""

    weighting: Weighting
    recode: Recode | None
    centre: np.ndarray = np.zeros(0)
    """That of `Moments`, in the pass that sums those."""


def weighted_sums(
    plan: EnumerationPlan, weighting: Weighting, effort: Effort, recode: Recode | None = None
) -> WeightedSums:
    """The first pass over every model: the total weight, and the weighted terms and slopes.

    `recode` is needed only where models may have dependent columns.
    """
    return _total(_sums, _added, plan, effort, _Setting(weighting, recode), track=True)


def weighted_moments(
    plan: EnumerationPlan,
    weighting: Weighting,
    effort: Effort,
    centre: np.ndarray,
    recode: Recode | None = None,
) -> Moments:
    """The second pass over every model: the coefficients' moments about `centre`."""
    return _total(_moments, Moments.plus, plan, effort, _Setting(weighting, recode, centre))


def _total(
    task: Callable[[Walk, Prefixes, _Setting], Total],
    add: Callable[[Total, Total], Total],
    plan: EnumerationPlan,
    effort: Effort,
    setting: _Setting,
    track: bool = False,
) -> Total:
    """Run `task` on every part of an enumeration, and combine the results with `add`.

    Each task is given the `setting`. `track` has the prefixes keep the rows from which their own
    columns' coefficients can be recovered.
    """
    # Only the response reaches the last row. Making it longer there shifts every RSS alike.
    matrix = plan.problem.matrix.copy()
    matrix[-1, -1] = np.hypot(matrix[-1, -1], np.sqrt(setting.weighting.shift))
    walk = Walk(plan, plan.backend.asarray(matrix[None]))
    with closing(run_tasks(task, walk, walk.roots(track), lambda: setting, effort)) as parts:
        return reduce(add, parts)


def _no_sums(plan: EnumerationPlan) -> WeightedSums:
    """Sums that are all 0, from which those over the models are added up."""
    terms = plan.problem.terms
    n_columns = plan.problem.starts[-1]
    return WeightedSums(
        weight=0.0,
        inclusion=np.zeros(len(terms)),
        coefficients=np.zeros(n_columns),
        passed_on=0.0,
        dependencies=np.zeros((len(terms.column_names), 0)),
    )


def _added(first: WeightedSums, second: WeightedSums) -> WeightedSums:
    """The WeightedSums of two sets of models together."""
    return WeightedSums(
        first.weight + second.weight,
        first.inclusion + second.inclusion,
        first.coefficients + second.coefficients,
        first.passed_on + second.passed_on,
        spanning(first.dependencies, second.dependencies),
    )


def _weights(weighting: Weighting, suffixes: Suffixes) -> Array:
    """(suffixes, prefixes): each model's weight. An invalid one has NaN for its RSS, and so 0."""
    backend = suffixes.backend
    problem = suffixes.walk.plan.problem
    par = backend.asarray(weighting.par)[suffixes.contests()]
    if weighting.by_term is not None or weighting.by_count is not None:
        # How many counted terms each suffix adds, which a prior by count needs. A prior by term
        # adds the suffix's own log odds below.
        counts = suffixes.totals(counted_terms(problem))[:, None]
        log_prior = weighting.log_prior(problem, suffixes.prefixes.members, counts)
        if weighting.by_term is not None:
            log_prior = log_prior + suffixes.totals(weighting.by_term)[:, None]
        par = par * backend.asarray(weighting.tilt(log_prior))
    return weighting.raised(par / backend.xp.maximum(suffixes.rss, EXACT_RSS), backend.xp)


def _for_kernel(walk: Walk, weighting: Weighting, prefixes: Prefixes) -> tuple[Any, ...]:
    """The four arguments from which a kernel computes the weights of these prefixes' models.

    They are `par`, `tilts`, `n` and `least`, as in a Weighting. `par` is by the suffix's length and
    by prefix, and has the prefix's prior in it. `tilts` has each suffix's prior, as a factor on
    `par`.
    """
    plan = walk.plan
    backend = walk.plan.backend
    lengths = np.arange(plan.suffix + 1)
    tilts = backend.xp.ones(1 << plan.suffix)
    par = backend.asarray(weighting.par)[contests(walk, prefixes, lengths)]
    if weighting.by_term is not None or weighting.by_count is not None:
        log_prior = weighting.log_prior(plan.problem, prefixes.members, lengths[:, None])
        par = par * backend.asarray(weighting.tilt(log_prior))
    if weighting.by_term is not None:
        # The kernel numbers a suffix by the columns that it lacks, with the last as bit 0.
        log_odds = weighting.by_term[plan.order[plan.prefix :]][::-1]
        tilts = backend.asarray(weighting.tilt(~subsets(plan.suffix) @ log_odds))
    return par, tilts, weighting.n, weighting.least


def _sums(walk: Walk, prefixes: Prefixes, setting: _Setting) -> WeightedSums:
    """The task of the first pass: the WeightedSums of all models below these prefixes."""
    weighting, recode, _ = setting
    plan = walk.plan
    total = _no_sums(plan)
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
) -> WeightedSums:
    """The WeightedSums of a block of prefixes, from the sums over each one's suffixes.

    `weight` is each prefix's total over its suffixes. `held` and `slopes` are (open columns,
    prefixes): the weight of the models with that column, and their weighted coefficients.
    """
    plan = walk.plan
    to_host = plan.backend.to_host
    # The problem's columns in the plan's order, without the response. The open ones come last.
    columns = plan.columns[:-1]
    opened = len(held)
    members = plan.backend.xp.asarray(prefixes.members)
    own = _own_coefficients(walk, prefixes, members, weight, slopes)

    sums = _no_sums(plan)._replace(weight=float(weight.sum()))
    sums.inclusion[:] = to_host((members * weight[:, None]).sum(axis=0))
    sums.coefficients[columns] = to_host(own.sum(axis=0))
    if opened:
        sums.inclusion[plan.order[-opened:]] += to_host(held.sum(axis=1))
        sums.coefficients[columns[-opened:]] += to_host(slopes.sum(axis=1))
    if recode is None:
        return sums
    # A prefix is deficient if its rank is below the number of columns that the design gave its
    # terms.
    design_widths = [len(term.columns) for term in plan.problem.terms.items]
    is_deficient = prefixes.size < prefixes.members @ design_widths
    if not is_deficient.any():
        return sums

    # Where a prefix has aliased columns, `recode` chooses among the coefficients that fit alike.
    (which,) = (is_deficient & (to_host(weight) > 0)).nonzero()
    by_prefix = np.zeros((len(which), len(sums.coefficients)))
    by_prefix[:, columns] = to_host(own)[which]
    by_prefix[:, columns[len(columns) - opened :]] += to_host(slopes).T[which]
    change, passed_on = recode(prefixes.members[which], by_prefix)
    return sums._replace(
        coefficients=sums.coefficients + change,
        passed_on=passed_on,
        dependencies=recode.dependencies(prefixes.members[which]),
    )


def _own_coefficients(
    walk: Walk, prefixes: Prefixes, members: Array, weight: Array, slopes: Array
) -> Array:
    """(prefixes, the plan's columns): the weighted coefficients of each prefix's own columns.

    A model's residual is the response's column less the open columns times their coefficients, and
    the tracking rows say how much of each of the prefix's own columns that takes.

    `members` is the prefixes' own, on the back end. `weight` and `slopes` are as in `_of_block`.
    """
    plan = walk.plan
    xp = plan.backend.xp
    tracked = prefixes.columns[:, :, walk.rows :]
    # The weighted sum of that over the suffixes. Its entries run from the last included column to
    # the first.
    last_first = (slopes.T[:, None, :] @ tracked[:, :-1])[:, 0] - weight[:, None] * tracked[:, -1]
    # A held column's place in that array is the number of held columns after it.
    term_of_column = np.repeat(plan.order, plan.problem.widths[plan.order]).astype(np.intp)
    holds = members[:, term_of_column]
    held_after = holds.sum(axis=1, keepdims=True) - holds.cumsum(axis=1)
    # The cap only keeps the index in range for columns that are not held, which get 0.
    places = xp.minimum(held_after, last_first.shape[1] - 1)
    return xp.where(holds, xp.take_along_axis(last_first, places, axis=1), 0.0)


def _moments(walk: Walk, prefixes: Prefixes, setting: _Setting) -> Moments:
    """The task of the second pass: the Moments of all models below these prefixes.

    Each prefix's suffixes are summed first, and then extended to its own columns.
    """
    weighting, recode, centre = setting
    plan = walk.plan
    problem = plan.problem
    backend = plan.backend
    xp = backend.xp
    total = no_moments(centre)
    opened = plan.columns[:-1][::-1][: plan.suffix]  # the suffix's columns, the last first
    factors = backend.asarray(weighting.variance_factor(np.arange(plan.sizes), problem.scale))
    # The centre in the order of u in `scatter`, whose first entry is the constant 1.
    own_centre = backend.asarray(np.r_[0.0, centre[opened]])

    def of_families(block: Prefixes, products: Array, noise: Array) -> Moments:
        """The Moments of a block, from the two sums that `scatter` gives for each prefix."""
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
            # Each model's weight times its σ². An invalid one has an RSS of NaN, and must add 0.
            noise = xp.where(weights > 0, weights * suffixes.rss * factors[suffixes.contests()], 0)
            part = of_families(suffixes.prefixes, *suffixes.scatter(weights, noise, own_centre))
        else:
            # Without a suffix, the models that have weight are listed one by one. `_total` added
            # the shift to every RSS, so it is taken off again.
            (live,) = weights.ravel().nonzero()
            models = suffixes.models(live, suffixes.rss.ravel()[live] - weighting.shift)[1]
            weights = backend.to_host(weights.ravel()[live])
            part = listed_moments(problem, weighting, models, weights, centre, recode)
        total = total.plus(part)
    return total
