"""The splitter's bounds, from a fresh factorisation of a subproblem's free columns."""

from gpusel.kernels.lanes import root
from gpusel.kernels.search.above import dominance_bound, drop_costs, order_bound, trim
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
# A two-sided descent gets a leaf only if its margin is at most this share of any RSS there,
_MOST_MARGIN = 1e-4
# and the trace of the inverse, which is about the squared condition number, at most this.
_MOST_TRACE = 1e11
# A column with a larger variance inflation is taken to lie in a dependency.
_SHARED = 1e10
# A term in a dependency is branched on before any other, unless that is worth this many columns.
_SHARED_FIRST = 100.0


def factorise(descent: Descent, agenda: Agenda, first_row: int) -> tuple[float, float]:
    """See the free columns from above. Returns H's trace, and the largest variance inflation.

    Each column's inflation, by the fixed columns too, is left in the row RANK.
    """
    node, scratch, m = descent.nodes[1], descent.scratch, descent.frames[1, COUNT]
    node[SUMS, RSS_ALL] = triangulate(agenda, first_row, m)
    column_products(agenda.dual, 1, m + 1, m, node, BETA, INVERSE_DIAGONAL)
    drop_costs(node, scratch, m)
    trace, worst = 0.0, 0.0
    for j in range(m):
        trace += node[INVERSE_DIAGONAL, j]
        scratch[RANK, j] = node[INVERSE_DIAGONAL, j] * scratch[SCALE, j] ** 2
        worst = max(worst, scratch[RANK, j])
    return trace, worst


def rounding_margin(node: Data, condition: float, trace: float) -> float:
    """A QR's error in an RSS grows with the condition number, and H's with the trace."""
    rss = node[SUMS, RSS_FIXED]
    explained = max(rss - node[SUMS, RSS_ALL], 0.0)
    return ROUNDING * (rss + root(rss) + root(explained * rss) * condition + trace * explained)


def strongest(descent: Descent, m: int, values: Data, least: float) -> int:
    """The most important term, of those with a column whose value is at least `least`."""
    node, pick, most = descent.nodes[1], 0, -1.0
    for j in range(m):
        value = importance(descent.scratch[COST, j], node[CROSS, j], 1.0, 0.0)
        if value > most and values[j] >= least:
            pick, most = j, value
    return term_at(node, pick)


def refit(
    descent: Descent, limits: Data, agenda: Agenda, size: int, additive: bool
) -> tuple[bool, bool, int]:
    """Factorise the free columns, and raise the bounds.

    Returns whether a two-sided descent is safe, whether some columns lie in a dependency, and the
    term to branch on.
    """
    node, frame, scratch = descent.nodes[1], descent.frames[1], descent.scratch
    m, (trace, worst) = frame[COUNT], factorise(descent, agenda, size)
    rss_all, condition = node[SUMS, RSS_ALL], root(worst + trace)
    margin = descent.nodes[0, SUMS, MARGIN] = rounding_margin(node, condition, trace)
    allowed = _MOST_MARGIN * rss_all + EXACT_RSS
    independent = trace <= _MOST_TRACE and 16.0 * worst * EXACT_RSS < 1.0

    # Near a dependency, branch on one of its columns; near an exact fit, on what matters most.
    least_margin = ROUNDING * m * m * (node[SUMS, RSS_FIXED] - rss_all)
    collinear = not independent or least_margin <= allowed < margin
    pick = strongest(descent, m, scratch[RANK], 0.01 * worst if collinear else 0.0)

    floor = rss_all - rounding_margin(node, min(condition, 1.0 / RANK_TOLERANCE), 0.0)
    if trim(node, frame, limits, floor) and (additive or independent) and condition < INF:
        inverse = descent.inverse[0]
        cross_products(agenda.dual, 1, m + 1, m, inverse, agenda.halt)
        floor = rss_all - rounding_margin(node, condition, 0.0)
        if not agenda.halt[0]:
            cap = order_bound(node, frame, scratch, size, floor)
            dominance_bound(inverse, inverse, node, frame, scratch, size, floor, cap)
    return independent and margin <= allowed, not worst <= _SHARED, pick


def bound_overlaps(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, size: int, pick: int
) -> int:
    """The relaxation bound, where a refit found dependent columns. Returns the term to branch on.

    For the bound alone, the columns that lie in a dependency are in, at no cost in size. The rest
    then have an inverse, and a model adds at least as much to the rank as it keeps of them.
    """
    node, frame, scratch, stakes = (
        descent.nodes[1],
        descent.frames[1],
        descent.scratch,
        agenda.stakes,
    )
    if best.limits[LIMIT, frame[LOW]] == INF:
        return pick
    row, shortest = project_shared(descent, agenda, size)
    m = describe_free(columns, descent, agenda, row, frame[COUNT])
    if m == 0:
        return pick
    trace, worst = factorise(descent, agenda, row)
    floor = node[SUMS, RSS_ALL] - rounding_margin(node, root(worst + trace) + 1.0 / shortest, trace)
    if not (trace <= _MOST_TRACE and trim(node, frame, best.limits, floor)):
        return pick

    gram, inverse, high = descent.gram[0], descent.inverse[0], frame[HIGH]
    cross_products(agenda.dual, 1, m + 1, m, inverse, agenda.halt)
    cross_products(agenda.work, row, row + m, m, gram, agenda.halt)
    if agenda.halt[0]:
        return pick
    frame[HIGH] = min(high, size + m)
    for _ in range(3):  # no leans are inherited here, and a QR costs far more than a pass
        relaxation_bound(
            gram, inverse, descent.inverse[1], node, frame, scratch, best.limits,
            size, floor, len(best.tops) == 1,
        )  # fmt: skip
    frame[HIGH] = high

    for term in range(len(stakes)):
        if stakes[term] > 0.0:
            stakes[term] += _SHARED_FIRST * node[SUMS, THRESHOLD] ** 2
    for j in range(m):
        stakes[term_at(node, j)] += importance(
            scratch[COST, j], node[CROSS, j], 1.0, node[RELAXED, j]
        )
    for term in range(len(stakes)):
        if stakes[term] > stakes[pick]:
            pick = term
    return pick


def project_shared(descent: Descent, agenda: Agenda, first_row: int) -> tuple[int, float]:
    """Project out the free columns that lie in a dependency, and give their terms a stake.

    Returns the first row that is left, and the least length with which one added to the rank.
    """
    node, scale, m = descent.nodes[1], descent.scratch[SCALE], descent.frames[1, COUNT]
    row, shortest = first_row, 1.0
    for term in range(len(agenda.stakes)):
        spanned = descent.leaf[term] == FREE and agenda.widths[term] == 0
        agenda.stakes[term] = EXACT_RSS if spanned else 0.0
    for j in range(m):
        if not (node[INVERSE_DIAGONAL, j] * scale[j] ** 2 <= _SHARED or agenda.halt[0]):
            agenda.stakes[term_at(node, j)] += node[CROSS, j] ** 2 + EXACT_RSS
            length = root(squared_length(agenda.work, row, j + 1))
            if length > RANK_TOLERANCE * scale[j]:
                reflect(agenda.work, agenda.dual, row, j + 1, length, m + 1)
                row, shortest = row + 1, min(shortest, length / scale[j])
    return row, shortest
