"""A node's two fits: of the terms that are in, and of all the terms that are not out."""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import invert
from gpusel.kernels.glm.layout import INF, UNDAMPED, Data, Work
from gpusel.kernels.glm.moves import leave_out_separated_rows
from gpusel.kernels.glm.newton import (
    advance_coefficients,
    descend,
    rounding_margin,
    separates_all,
    set_newton_step,
)
from gpusel.kernels.glm.nodes import (
    count_columns,
    find_open_sizes,
    largest_limit,
    list_candidates,
    list_columns,
    raise_bounds,
    save_coefficients,
    start_fit,
)
from gpusel.kernels.glm.order import bound_exits, weigh_exits
from gpusel.kernels.glm.search_layout import NONE, Rules, Scratch, Search, Stack
from gpusel.states import IN

_MOST_STEPS = 60
# In `Data.unit`: the deviance below which a row is left out, and the gaps at which the fits end.
_NEGLIGIBLE = 0.01
_OWN_GAP = 1e-3
_FULL_GAP = 3.0
_WALD_OF_DEPENDENT = (
    4.0  # in prices of a column. The bounds cannot charge for it, so it goes early.
)


def lower_limits(search: Search, size: int, deviance: float) -> None:
    """A valid model of this size has no more than this deviance, and only the best is wanted.

    The limits keep more than the width of a tie. The scheduler sets them exactly later.
    """
    limits = search.limits
    key = limits[names.SLOPE, size] * deviance + limits[names.SHIFT, size]
    first = 0 if search.by_criterion else size
    stop = limits.shape[1] if search.by_criterion else size + 1
    for other in range(first, stop):
        cutoff = (key * (1.0 + 1e-14) - limits[names.SHIFT, other]) / limits[names.SLOPE, other]
        whole = abs(cutoff) + search.deviance_within
        cutoff += 1e-9 * whole + sqrt(whole * search.least_tie) + search.least_tie
        if cutoff < limits[names.LIMIT, other]:
            limits[names.LIMIT, other] = cutoff


def record_model(stack: Stack, search: Search, level: int, bound: float, deviance: float) -> None:
    """Write down the terms that are in, whose least deviance lies between these two."""
    size = stack.facts[level, names.SIZE]
    place = search.control[names.FOUND]
    search.control[names.FOUND] += 1
    for term in range(stack.states.shape[1]):
        search.found[place, term] = stack.states[level, term] == IN
    search.found_bounds[place, 0] = size
    search.found_bounds[place, 1] = bound
    if search.nbest == 1 and stack.facts[level, names.IS_REGULAR]:
        lower_limits(search, size, deviance)
    else:
        search.control[names.UNCOUNTED] += 1


def try_own_model(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> None:
    """Settle the size of the terms that are in. No other valid model of the node has that size."""
    size = stack.facts[level, names.SIZE]
    limit = search.limits[names.LIMIT, size]
    stack.bounds[level, size] = INF
    if rules.starts[0] + count_columns(rules, stack, level, IN) > rules.most_columns:
        record_model(stack, search, level, -INF, INF)
        return

    m = list_columns(rules, stack, scratch, work, level, names.OWN)
    negligible = _NEGLIGIBLE * data.unit
    start_fit(data, rules, work, search, m, negligible, UNDAMPED)
    bound, has_met = descend(data, work, m, negligible, limit, _OWN_GAP * data.unit, _MOST_STEPS)
    deviance = 0.0
    if not separates_all(work):
        deviance = work.sums[layout.DEVIANCE] + rounding_margin(data, work, m)
        if has_met:
            advance_coefficients(work, m, 1.0)
    save_coefficients(work, m, stack.by_column[level, names.OWN])
    if bound < limit:
        record_model(stack, search, level, bound, deviance)


def note_basis(
    rules: Rules, stack: Stack, scratch: Scratch, work: Work, level: int, m: int
) -> None:
    """Set WIDTH if columns are dependent, and a WALD that will do for the terms without a bound."""
    by_term = stack.by_term[level]
    is_dependent = len(rules.root) > 0
    if is_dependent:
        by_term[names.WIDTH, :] = 0.0
    for j in range(m):
        term = scratch.owner[j]
        if term == NONE:
            continue
        if work.role[j] == layout.NOTHING:
            price = stack.numbers[level, names.THRESHOLD] ** 2
            by_term[names.WALD, term] = _WALD_OF_DEPENDENT * price
        else:
            coefficient = work.vectors[layout.COEFFICIENTS, j]
            by_term[names.WALD, term] = -coefficient * coefficient / work.inverse[j, j]
            if is_dependent:
                by_term[names.WIDTH, term] += 1.0


def fit_all_terms(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> None:
    """The full fit: the plain bound, the bounds on lacking a term, and what each term is worth."""
    stack.facts[level, names.HAS_FULL_FIT] = True
    m = list_columns(rules, stack, scratch, work, level, names.FULL)
    negligible = _NEGLIGIBLE * data.unit
    start_fit(data, rules, work, search, m, negligible, UNDAMPED)
    enough = largest_limit(stack, search, level)
    bound, has_met = descend(data, work, m, negligible, enough, _FULL_GAP * data.unit, _MOST_STEPS)
    raise_bounds(stack, level, bound)
    if not has_met or not find_open_sizes(stack, search, level):
        return

    # Complete separation leaves no bounds, but the inverse still shows which terms matter.
    fits_anything = separates_all(work)
    stack.facts[level, names.FITS_ANYTHING] = fits_anything
    if fits_anything:
        if not invert(data, work, m, UNDAMPED):
            return
        set_newton_step(work, m)
    note_basis(rules, stack, scratch, work, level, m)
    count = list_candidates(scratch, work, m)
    weigh_exits(stack, scratch, work, level, m, count)
    if not fits_anything:
        room = search.control[names.HIGH] - stack.facts[level, names.SIZE]
        bound_exits(data, stack, scratch, work, level, m, count, room)
        leave_out_separated_rows(data, work, m, stack.facts[level, names.DAMPING])
        advance_coefficients(work, m, 1.0)
    save_coefficients(work, m, stack.by_column[level, names.FULL])
