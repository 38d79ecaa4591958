"""The splitter's bounds, from a fresh factorisation of a subproblem's free columns."""

from gpusel.kernels.lanes import root
from gpusel.kernels.search.above import dominance_bound, drop_costs, order_bound, trim_sizes
from gpusel.kernels.search.branching import importance
from gpusel.kernels.search.free_columns import describe_free
from gpusel.kernels.search.householder import (
    column_products,
    cross_products,
    reflect,
    squared_length,
    triangulate,
)
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.relaxation import relaxation_bound
from gpusel.rounding import EPS, EXACT_RSS, RANK_TOLERANCE

ROUNDING = 16 * EPS
"""The allowance for the relative error of one QR or elimination, on well-conditioned columns."""

_VIF = TEMPORARY_2  # each free column's variance inflation, by the fixed columns too

# A two-sided descent gets a leaf only if its margin is at most this share of any RSS there,
_MOST_MARGIN = 1e-4
# and the trace of H, which is about the squared condition number, at most this.
_MOST_TRACE = 1e11
# A column with a larger variance inflation is taken to lie in a dependency.
_DEPENDENT_VIF = 1e10
# In the choice of a branch, a term in a dependency gets the price of this many columns as a bonus.
_DEPENDENCY_BONUS = 100.0


def factorise(descent: Descent, agenda: Agenda, first_row: int) -> tuple[float, float]:
    """Find RSS_all, β, the diagonal of H and the drop costs of the splitter's node, by a QR.

    Its free columns lie in the work array from `first_row` on. Each one's variance inflation goes
    in a scratch row. Returns two measures of collinearity: H's trace, and the largest inflation.
    """
    node = descent.nodes[1]
    scratch = descent.scratch
    m = descent.frames[1, COUNT]
    node[SUMS, RSS_ALL] = triangulate(agenda, first_row, m)
    # The rows of `dual` from 1 on now hold the inverted triangle, which gives β and H.
    column_products(agenda.dual, 1, m + 1, m, node, BETA, INVERSE_DIAGONAL)
    drop_costs(node, scratch, m)

    trace = 0.0
    largest_vif = 0.0
    for j in range(m):
        trace += node[INVERSE_DIAGONAL, j]
        # H_jj is the inflation by the other free columns, and SCALE² that by the fixed ones.
        scratch[_VIF, j] = node[INVERSE_DIAGONAL, j] * scratch[SCALE, j] ** 2
        largest_vif = max(largest_vif, scratch[_VIF, j])
    return trace, largest_vif


def rounding_margin(node: Node, condition: float, trace: float) -> float:
    """The most that rounding can change the RSS of any model of a node, by which bounds are eased.

    A QR's error grows with the `condition` number of the free columns. An RSS that is updated
    through their inverse H has a further error, which grows with H's `trace`. Both also
    grow with what the free columns explain.
    """
    rss = node[SUMS, RSS_FIXED]
    explained = max(rss - node[SUMS, RSS_ALL], 0.0)
    # The three parts are for rounding in the sum of squares, in the response, whose length is at
    # most 1, and in the columns. ROUNDING is the relative error of each.
    qr_error = rss + root(rss) + root(explained * rss) * condition
    return ROUNDING * (qr_error + trace * explained)


def most_important(descent: Descent, m: int, values: Floats1, least: float) -> int:
    """The term on which the splitter should branch: that of its most important free column.

    Of the m free columns, only those count whose entry in `values` is at least `least`.

    That lets a caller choose only among the wide terms, or among the collinear columns.
    """
    node = descent.nodes[1]
    pick = 0
    best_score = -1.0
    for j in range(m):
        # The columns have length 1, so G_jj is 1. No relaxation has been solved, so g is 0.
        score = importance(descent.scratch[DROP_COST, j], node[CROSS, j], 1.0, 0.0)
        if score > best_score and values[j] >= least:
            pick = j
            best_score = score
    return term_at(node, pick)


def refit(
    descent: Descent, limits: Limits, agenda: Agenda, size: int, additive: bool
) -> tuple[bool, bool, int]:
    """Factorise the free columns of the splitter's subproblem, and raise its bounds.

    Its fixed terms have the rank `size`. `additive` says whether each free column is known to add 1
    to the size of any valid model, as the order and dominance bounds assume.

    Returns whether the columns are well enough conditioned for a two-sided descent, whether some of
    them lie in a dependency, and the term to branch on.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    scratch = descent.scratch
    m = frame[COUNT]

    # 1. Factorise, and find how accurate a descent would be.
    trace, largest_vif = factorise(descent, agenda, size)
    rss_all = node[SUMS, RSS_ALL]
    # Both are about the square of the condition number: with the fixed columns, and without.
    condition = root(largest_vif + trace)
    margin = rounding_margin(node, condition, trace)
    descent.nodes[0, SUMS, MARGIN] = margin
    allowed_margin = _MOST_MARGIN * rss_all + EXACT_RSS
    # The second test keeps each column's residual on all the others clear of an exact fit.
    # That squared residual is 1 / VIF, and the 16 is a safety factor.
    independent = trace <= _MOST_TRACE and 16.0 * largest_vif * EXACT_RSS < 1.0

    # 2. If collinearity is what makes the margin too wide, branch on one of the collinear columns.
    # Near an exact fit it is too wide even without that, so branch on what matters most.
    # The next line estimates the margin that columns without collinearity would have.
    margin_if_regular = ROUNDING * m * m * (node[SUMS, RSS_FIXED] - rss_all)
    is_collinear = not independent or margin_if_regular <= allowed_margin < margin
    # A column counts as collinear if its VIF is within a factor of 100 of the largest.
    least_vif = 0.01 * largest_vif if is_collinear else 0.0
    pick = most_important(descent, m, scratch[_VIF], least_vif)

    # 3. No model has an RSS below RSS_all. If that does not prune, form H and try the other bounds.
    # RSS_all comes straight from the QR, so the error from H's trace is left out. Columns that are
    # more collinear than the rank's tolerance count as dependent, which caps the condition.
    floor = rss_all - rounding_margin(node, min(condition, 1.0 / RANK_TOLERANCE), 0.0)
    alive = trim_sizes(node, frame, limits, floor)
    if alive and (additive or independent) and condition < INF:
        # H is the Gram matrix of the inverted triangle, in the rows 1 to m of `dual`.
        inverse = descent.inverse[0]
        cross_products(agenda.dual, 1, m + 1, m, inverse, agenda.halt)
        floor = rss_all - rounding_margin(node, condition, 0.0)
        if not agenda.halt[0]:
            cap = order_bound(node, frame, scratch, size, floor)
            dominance_bound(inverse, inverse, node, frame, scratch, size, floor, cap)

    is_well_conditioned = independent and margin <= allowed_margin
    has_dependency = not largest_vif <= _DEPENDENT_VIF  # also if it is NaN
    return is_well_conditioned, has_dependency, pick


def bound_overlaps(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, size: int, pick: int
) -> int:
    """Apply the relaxation bound to a subproblem whose free columns are dependent, and have no H.

    For the bound alone, the columns that lie in a dependency are put in, at no cost in size. That
    can only lower an RSS. The other columns then have an H, and a model adds at least as much to
    the rank `size` of the fixed terms as it keeps of them.

    Returns the term to branch on, which is `pick` unless the relaxation shows a better one.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    has_cutoff = best.limits[LIMIT, frame[LOW]] != INF
    if not has_cutoff:
        return pick

    # 1. Project out the dependent columns, and factorise the others.
    row, least_pivot = project_dependent(descent, agenda, size)
    m = describe_free(columns, descent, agenda, row, frame[COUNT])
    if m == 0:
        return pick
    trace, largest_vif = factorise(descent, agenda, row)
    # Projecting out a weak pivot has magnified the rounding, which adds to the condition number.
    condition = root(largest_vif + trace) + 1.0 / least_pivot
    floor = node[SUMS, RSS_ALL] - rounding_margin(node, condition, trace)
    if not (trace <= _MOST_TRACE and trim_sizes(node, frame, best.limits, floor)):
        return pick

    # 2. Form their G and H.
    gram = descent.gram[0]
    inverse = descent.inverse[0]
    # H comes from the inverted triangle, in the rows 1 to m of `dual`, and G from the triangle.
    cross_products(agenda.dual, 1, m + 1, m, inverse, agenda.halt)
    cross_products(agenda.work, row, row + m, m, gram, agenda.halt)
    if agenda.halt[0]:
        return pick

    # 3. Bound the sizes that they can reach. Each relaxation tunes the next, and nothing is
    # inherited here. So take three, which together cost far less than the QR.
    high = frame[HIGH]
    frame[HIGH] = min(high, size + m)
    # Under a criterion, all sizes share one row of best keys.
    by_criterion = len(best.tops) == 1
    for _ in range(3):
        relaxation_bound(
            gram, inverse, descent.inverse[1], node, frame, descent.scratch, best.limits,
            size, floor, by_criterion,
        )  # fmt: skip
    frame[HIGH] = high
    return choose_among_overlaps(descent, agenda, m, pick)


def choose_among_overlaps(descent: Descent, agenda: Agenda, m: int, pick: int) -> int:
    """The term to branch on after `bound_overlaps`: the most important one, or `pick` in a tie.

    The terms in a dependency have their scores in `agenda.importance` already. They get a bonus,
    since deciding them is what lets a descent take over. The m other columns are scored here.

    The bonus is counted in the relaxation's price for a column, which is its threshold squared.
    """
    node = descent.nodes[1]
    scores = agenda.importance
    column_price = node[SUMS, THRESHOLD] ** 2
    for term in range(len(scores)):
        if scores[term] > 0.0:
            scores[term] += _DEPENDENCY_BONUS * column_price
    for j in range(m):
        drop_cost = descent.scratch[DROP_COST, j]
        # The 1.0 is G_jj, as the columns have length 1.
        scores[term_at(node, j)] += importance(drop_cost, node[CROSS, j], 1.0, node[RELAXED, j])
    for term in range(len(scores)):
        if scores[term] > scores[pick]:
            pick = term
    return pick


def project_dependent(descent: Descent, agenda: Agenda, first_row: int) -> tuple[int, float]:
    """Project the splitter's free columns that lie in a dependency out of all the others.

    The free columns lie in the work array from `first_row` on. The terms of the dependent ones, and
    those that the fixed terms span, get a positive `agenda.importance`, and the others 0.

    Returns the first row of what is left, and the least length with which a column added to the
    rank, which says how much rounding the projection may have magnified.
    """
    node = descent.nodes[1]
    scale = descent.scratch[SCALE]
    m = descent.frames[1, COUNT]
    for term in range(len(agenda.importance)):
        is_spanned = descent.leaf[term] == FREE and agenda.widths[term] == 0
        agenda.importance[term] = EXACT_RSS if is_spanned else 0.0

    row = first_row
    least_pivot = 1.0
    for j in range(m):
        # H_jj is the inflation by the other free columns, and scale² that by the fixed ones.
        vif = node[INVERSE_DIAGONAL, j] * scale[j] ** 2
        if vif <= _DEPENDENT_VIF or agenda.halt[0]:
            continue
        # The score is the column's gain c². EXACT_RSS keeps it positive, which marks the term.
        agenda.importance[term_at(node, j)] += node[CROSS, j] ** 2 + EXACT_RSS
        # Column 0 of the work array is the response, so free column j is at j + 1.
        length = root(squared_length(agenda.work, row, j + 1))
        # A column that those before it already span needs no reflection.
        if length > RANK_TOLERANCE * scale[j]:
            reflect(agenda.work, agenda.dual, row, j + 1, length, m + 1)
            row += 1
            least_pivot = min(least_pivot, length / scale[j])
    return row, least_pivot
