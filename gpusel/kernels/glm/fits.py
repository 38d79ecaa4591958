"""A node's two fits: its own, of the terms that are in, and the full fit of all that are not out.

`level` is the node's place on the stack. The own model may be a winner. No model of the node has a
smaller deviance than the full fit, which therefore gives bounds.
"""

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
from gpusel.kernels.glm.search_layout import NONE, Scratch, Search, Stack, TermRules
from gpusel.states import IN

_MOST_STEPS = 60
# In `Data.unit`: the deviance below which a row is left out, and the gaps at which the fits end.
_NEGLIGIBLE = 0.01
_OWN_GAP = 1e-3
_FULL_GAP = 3.0
# In prices of a column. The bounds cannot charge for a dependent one, so it is branched on early.
_WALD_OF_DEPENDENT = 4.0


def lower_limits(search: Search, size: int, deviance: float) -> None:
    """Lower the search's limits, given a valid model of this size with at most this deviance.

    That is right only if one best model is wanted. The model's key is turned back into a deviance
    at each size that it competes with, which under a criterion is all of them. More than the width
    of a tie is added, so that no tying model is lost. The scheduler sets exact limits later.
    """
    limits = search.limits
    key = limits[names.SLOPE, size] * deviance + limits[names.SHIFT, size]
    first = 0 if search.by_criterion else size
    stop = limits.shape[1] if search.by_criterion else size + 1
    for other in range(first, stop):
        # The factor 1 + 1e-14 covers the rounding of the key.
        cutoff = (key * (1.0 + 1e-14) - limits[names.SHIFT, other]) / limits[names.SLOPE, other]
        # The width of a tie depends on the whole deviance, as it was before rows were merged.
        whole = abs(cutoff) + search.deviance_within
        # These are the three terms of `DevianceScale.tie_width`, each made larger for safety.
        cutoff += 1e-9 * whole + sqrt(whole * search.least_tie) + search.least_tie
        if cutoff < limits[names.LIMIT, other]:
            limits[names.LIMIT, other] = cutoff


def record_model(stack: Stack, search: Search, level: int, bound: float, deviance: float) -> None:
    """Write down the terms that are in at `level`, as a model for the host to score.

    Its least deviance lies between `bound` and `deviance`. It lowers the limits at once if only the
    best model is wanted and it is plainly valid. Otherwise it is counted as one that has not, so
    that the kernel soon returns for the host to do that.
    """
    size = stack.facts[level, names.SIZE]
    place = search.control[names.FOUND]
    search.control[names.FOUND] += 1
    for term in range(stack.states.shape[1]):
        search.found[place, term] = stack.states[level, term] == IN
    # The host compares the bound with this size's limit, to skip a model that can no longer win.
    search.found_bounds[place, 0] = size
    search.found_bounds[place, 1] = bound
    if search.nbest == 1 and stack.facts[level, names.IS_REGULAR]:
        lower_limits(search, size, deviance)
    else:
        search.control[names.UNCOUNTED] += 1


def try_own_model(
    data: Data,
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    level: int,
) -> None:
    """Fit the terms that are in at `level`, and record that model if it may beat its limit.

    No other valid model of the node has that size, so the size is closed. The fit stops early if
    its bound reaches the limit. A model with too many columns to fit here is recorded with no
    bounds, and left to the host.
    """
    size = stack.facts[level, names.SIZE]
    limit = search.limits[names.LIMIT, size]
    stack.bounds[level, size] = INF
    # `starts[0]` counts the columns before the first term's: 1 with an intercept, and else 0.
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
        # Take the last Newton step too, so that the next fit has a better start.
        if has_met:
            advance_coefficients(work, m, 1.0)
    save_coefficients(work, m, stack.by_column[level, names.OWN])
    if bound < limit:
        record_model(stack, search, level, bound, deviance)


def note_basis(
    rules: TermRules, stack: Stack, scratch: Scratch, work: Work, level: int, m: int
) -> None:
    """Note what the basis of the full fit, of m columns, shows about each free term at `level`.

    In a problem with dependent columns, a term's WIDTH becomes the number of its columns in the
    basis, which is the least that it adds to a size.

    Each term also gets a rough WALD, for the choice of a branch: β² / H_jj of its last column, or a
    high fixed value if that column is dependent. `weigh_exits` then replaces it for the candidates.
    """
    by_term = stack.by_term[level]
    # `rules.root` is empty unless some columns of the problem are dependent.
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
            # `work.inverse` holds −H, hence the sign.
            by_term[names.WALD, term] = -coefficient * coefficient / work.inverse[j, j]
            if is_dependent:
                by_term[names.WIDTH, term] += 1.0


def fit_all_terms(
    data: Data,
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    level: int,
) -> None:
    """Fit all the terms that are not out at `level`, and take from that fit what it can bound.

    Its certified deviance bounds every model of the node, which is the plain bound. If that does
    not close the node, each free term gets a Wald statistic, for the choice of a branch, and the
    strongest get a bound on the models that lack them, for the order bound. The coefficients are
    kept as the start of the next full fit.
    """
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
        # HIGH is the largest open size, so this is the most columns that a model can still add.
        room = search.control[names.HIGH] - stack.facts[level, names.SIZE]
        bound_exits(data, stack, scratch, work, level, m, count, room)
        leave_out_separated_rows(data, work, m, stack.facts[level, names.DAMPING])
        advance_coefficients(work, m, 1.0)
    save_coefficients(work, m, stack.by_column[level, names.FULL])
