"""The splitter's view of a subproblem's free columns, once the fixed set is projected out."""

from gpusel.kernels.lanes import LANES, at, load, root, store
from gpusel.kernels.search.householder import column_products
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.rules import descendant
from gpusel.rounding import RANK_TOLERANCE


def list_free(columns: Columns, descent: Descent) -> None:
    """Say which term each free column of the work array belongs to."""
    j = 0
    for term in range(len(descent.leaf) - 1, -1, -1):
        if descent.leaf[term] == FREE:
            for _ in range(columns.starts[term + 1] - columns.starts[term]):
                descent.nodes[1, TERM, j], descent.scratch[SCALE, j] = term, 1.0
                j += 1


def describe_free(
    columns: Columns, descent: Descent, agenda: Agenda, first_row: int, count: int
) -> int:
    """Drop the columns that are used up, scale the others to length 1, and fill the node's rows.

    Returns how many are left.
    """
    node, frame, work, scratch = descent.nodes[1], descent.frames[1], agenda.work, descent.scratch
    column_products(work, first_row, len(work), count, node, CROSS, GRAM_DIAGONAL)
    widths, m = agenda.widths, 0
    for term in range(len(widths)):
        widths[term] = 0
    for j in range(count):
        length = root(node[GRAM_DIAGONAL, j])
        if length > RANK_TOLERANCE * scratch[SCALE, j]:
            widths[term_at(node, j)] += 1
            node[TERM, m], node[CROSS, m] = node[TERM, j], node[CROSS, j] / length
            scratch[SCALE, m], scratch[UNIT, m] = scratch[SCALE, j] / length, 1.0 / length
            for row in range(first_row if m < j else len(work), len(work)):
                work[row, m + 1] = at(work, row, j + 1)
            m += 1
    for row in range(first_row, len(work)):
        for k in range(0, m, LANES):
            store(work, row, k + 1, load(work, row, k + 1) * load(scratch, UNIT, k))

    for term in range(len(widths)):
        agenda.unmet[term] = widths[term] - 1
    for pair in range(len(columns.lineage)):
        agenda.unmet[columns.lineage[pair, 0]] += widths[columns.lineage[pair, 1]]
    ruled = False
    for j in range(m):
        term = term_at(node, j)
        node[WIDTH, j], node[UNMET, j], scratch[COST, j] = widths[term], agenda.unmet[term], 0.0
        node[GRAM_DIAGONAL, j], node[ENTERED, j], node[LEFT, j] = 1.0, 0.0, 0.0
        node[RELAXED, j], node[LEAN, j], node[STIFFNESS, j] = 0.0, 0.0, FIRST_STIFFNESS
        ruled |= agenda.unmet[term] > 0
    frame[COUNT], frame[OWED], frame[RULED] = m, 0, ruled
    node[SUMS, THRESHOLD], node[SUMS, AIM] = 0.0, 0.0
    return m


def rule_out(columns: Columns, state: Data, widths: Data) -> bool:
    """Leave out the terms that the fixed set spans and no free term needs. Were there any?"""
    any_out = False
    for term in range(len(state)):
        if state[term] == FREE and widths[term] == 0 and descendant(columns, state, term, FREE) < 0:
            state[term], any_out = OUT, True
    return any_out


def used_up(columns: Columns, state: Data, widths: Data, even_partly: bool) -> int:
    """A free term that the fixed set has used up, or -1."""
    for term in range(len(state)):
        whole = columns.starts[term + 1] - columns.starts[term]
        if state[term] == FREE and widths[term] < (whole if even_partly else 1):
            return term
    return -1


def close_unreachable(descent: Descent, widths: Data, size: int) -> None:
    """Settle the sizes to which no independent free terms add up.

    If all have two columns, say, an odd size never gets a cutoff, so no bound could close it.
    """
    reached, room = descent.scratch[RANK], descent.frames[1, HIGH] - size
    for added in range(room + 1):
        reached[added] = added == 0
    for term in range(len(widths)):
        for added in range(room - widths[term], -1, -1):
            reached[added + widths[term]] = max(reached[added + widths[term]], reached[added])
    for added in range(1, room + 1):
        if not reached[added]:
            descent.nodes[1, BOUND, size + added] = INF
