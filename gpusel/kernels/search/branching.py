"""Steps that choose the column to branch on, and move it to the end."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    greater,
    if_less,
    lane,
    lane_max,
    load,
    position,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.above import has_wide_terms, pool_terms
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.vetoes import count_held


def importance(cost: Data, cross: Data, diagonal: Data, relaxed: Data) -> Data:
    """How much hangs on a column: what dropping it costs, adding it gains, and it does relaxed."""
    return cost + 0.1 * cross * cross / diagonal + 3.0 * relaxed * relaxed * diagonal


def choose_branch(
    nodes: Data,
    frames: Data,
    scratch: Data,
    needs: Data,
    depth: int,
    two_sided: bool,
    relaxed: bool,
    collinear: bool,
) -> int:
    """The column to include next, and afterwards exclude: one of the most important term.

    With `collinear` it is of the most collinear term instead, so that `max_vif` fails soonest.
    """
    node, frame = nodes[depth], frames[depth]
    m = frame[COUNT]
    if frame[OWED] > 0:
        partial = term_at(nodes[depth - 1], frames[depth - 1, COUNT] - 1)
        for j in range(m):
            if term_at(node, j) == partial:
                return j
    for k in range(lane(), m, LANES):
        cost = load(scratch, COST, k) if two_sided else spread(0.0)
        # An ancestor's relaxation would mislead.
        coefficient = load(node, RELAXED, k) if relaxed else spread(0.0)
        cross, diagonal = load(node, CROSS, k), load(node, GRAM_DIAGONAL, k)
        value = importance(cost, cross, diagonal, coefficient)
        if collinear:
            value = load(node, INVERSE_DIAGONAL, k) / diagonal
        store(scratch, SHARE, k, value)
    if has_wide_terms(node, frame):
        sync()
        pool_terms(node, scratch, SHARE, m, False)
    best, where = spread(-1.0), spread(0.0)
    for k in range(lane(), m, LANES):
        score = if_less(position(k), m, load(scratch, SHARE, k) * load(node, WIDTH, k), -1.0)
        where, best = if_less(best, score, position(k), where), greater(best, score)
    pick = int(lane_max(if_less(best, lane_max(best), 0.0, where)))
    if node[UNMET, pick] > 0.0:  # start with the ancestor that has none left itself
        term = term_at(node, pick)
        for j in range(m):
            if needs[term, term_at(node, j)] and node[UNMET, j] < node[UNMET, pick]:
                pick = j
    return pick


def first_in_conflict(model: Data, conflicts: Data, node: Data, m: int, otherwise: int) -> int:
    """A free column that conflicts with the fixed set. Once it is out, the bounds are higher."""
    for row in range(len(conflicts)):
        if count_held(model, conflicts[row]) > 0:
            for place in range(1, conflicts[row, 0] + 1):
                for j in range(m):
                    if term_at(node, j) == conflicts[row, place]:
                        return j
    return otherwise


def move_last(
    gram: Data, inverse: Data, node: Data, depth: int, two_sided: bool, pick: int, last: int
) -> None:
    """Swap a column with the last, so that every loop over the others is contiguous."""
    sync()
    if pick != last:
        for row in range(lane(), COLUMN_ROWS, THREADS):
            node[row, pick], node[row, last] = node[row, last], node[row, pick]
        swap_rows(gram, pick, last)
        if two_sided:
            swap_rows(inverse[depth], pick, last)


def swap_rows(matrix: Data, pick: int, last: int) -> None:
    """A symmetric swap, but for the last column, which is never read again."""
    for k in range(lane(), last + 1, LANES):
        moved = load(matrix, pick, k)
        store(matrix, pick, k, load(matrix, last, k))
        store(matrix, last, k, moved)
    sync()
    for i in range(lane(), last + 1, THREADS):
        matrix[i, pick] = matrix[i, last]
    sync()
