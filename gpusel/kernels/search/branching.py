"""Steps that choose the column to branch on, and move it to the end of a node's arrays."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    Pack,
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
from gpusel.kernels.search.order import mask
from gpusel.kernels.vetoes import Conflicts, count_held


def importance(drop_cost: Pack, cross: Pack, diagonal: Pack, relaxed: Pack) -> Pack:
    """How good a free column is to branch on, for one column or a pack of them.

    The branch that excludes an important column is soon pruned. The score adds up, with weights
    that were found by trial, what dropping the column costs, what adding it alone gains (c² / G_jj)
    and how much it explains in the perspective relaxation (g² G_jj). `cross` is c, `diagonal` is
    G_jj, and `relaxed` is g.
    """
    return drop_cost + 0.1 * cross * cross / diagonal + 3.0 * relaxed * relaxed * diagonal


def choose_branch(
    nodes: Nodes,
    frames: Frames,
    scratch: Scratch,
    needs: Needs,
    depth: int,
    two_sided: bool,
    is_relaxed: bool,
    by_collinearity: bool,
) -> int:
    """The free column that the node at `depth` is to include next, and afterwards exclude.

    It belongs to the term of greatest `importance`, or to an ancestor of that. With
    `by_collinearity` the most collinear term is taken instead, so that `max_vif` fails soonest.
    `is_relaxed` says whether the perspective relaxation was solved at this very node.
    """
    node = nodes[depth]
    frame = frames[depth]
    m = frame[COUNT]

    # 1. A term that is partly in must be completed first.
    if frame[PENDING] > 0:
        # That is the term of the parent's last column, which it has included.
        partial_term = term_at(nodes[depth - 1], frames[depth - 1, COUNT] - 1)
        for j in range(m):
            if term_at(node, j) == partial_term:
                return j

    # 2. Score each column, and give it the mean over its term.
    for k in range(lane(), m, LANES):
        drop_cost = load(scratch, DROP_COST, k) if two_sided else spread(0.0)
        # The relaxation of a node further up would mislead.
        coefficient = load(node, RELAXED, k) if is_relaxed else spread(0.0)
        cross = load(node, CROSS, k)
        diagonal = load(node, GRAM_DIAGONAL, k)
        value = importance(drop_cost, cross, diagonal, coefficient)
        if by_collinearity:
            # This is large for a column that the others, fixed or free, nearly span.
            value = load(node, INVERSE_DIAGONAL, k) / diagonal
        store(scratch, VALUES, k, value)
    if has_wide_terms(node, frame):
        sync()
        pool_terms(node, scratch, VALUES, m, False)

    # 3. Find a column of the term with the largest total: first in each lane, then across them.
    # No score is negative, so any column beats −1. The mean times the WIDTH is the term's total.
    best_total = spread(-1.0)
    best_column = spread(0.0)
    for k in range(lane(), m, LANES):
        total = mask(load(scratch, VALUES, k) * load(node, WIDTH, k), k, m, -1.0)
        best_column = if_less(best_total, total, position(k), best_column)
        best_total = greater(best_total, total)
    best_of_all = lane_max(best_total)
    # The lanes that fall short offer column 0, so the maximum is the column of a lane with the
    # best.
    pick = int(lane_max(if_less(best_total, best_of_all, 0.0, best_column)))

    # 4. If that term has free ancestors, start with one that has none itself.
    if node[UNMET, pick] > 0.0:
        term = term_at(node, pick)
        # UNMET counts the columns that must enter with a column, so the topmost ancestor has least.
        for j in range(m):
            if needs[term, term_at(node, j)] and node[UNMET, j] < node[UNMET, pick]:
                pick = j
    return pick


def first_in_conflict(
    fixed: Model, conflicts: Conflicts, node: Node, m: int, otherwise: int
) -> int:
    """One of a node's m free columns that conflicts with its `fixed` terms, or else `otherwise`.

    No valid model of the node holds such a column. Branching on it excludes it at once, which
    raises the bounds.
    """
    for row in range(len(conflicts)):
        # A row has a list's length, and then its terms, of which a model may hold only one.
        if count_held(fixed, conflicts[row]) > 0:
            length = conflicts[row, 0]
            for place in range(1, length + 1):
                for j in range(m):
                    if term_at(node, j) == conflicts[row, place]:
                        return j
    return otherwise


def move_last(
    gram: Matrix, inverse: Matrices, node: Node, depth: int, two_sided: bool, pick: int, last: int
) -> None:
    """Swap a node's free column `pick` with its column `last`, in its vectors, its G and its H.

    A node always includes or excludes its last column, so that the others stay contiguous. Its H is
    inverse[depth], which exists only in a `two_sided` descent.
    """
    sync()
    if pick != last:
        # The first COLUMN_ROWS rows of a node are those with an entry for each free column.
        for row in range(lane(), COLUMN_ROWS, THREADS):
            picked = node[row, pick]
            node[row, pick] = node[row, last]
            node[row, last] = picked
        swap_rows(gram, pick, last)
        if two_sided:
            swap_rows(inverse[depth], pick, last)


def swap_rows(matrix: Matrix, pick: int, last: int) -> None:
    """Exchange the variables `pick` and `last` in a symmetric matrix of last + 1 rows.

    The two rows are swapped, and the last column is copied to the column `pick`. The last column
    is left out of date, since its variable is about to be eliminated, which reads only its row.

    This is the matrix's part in moving a node's chosen column to its end.
    """
    for k in range(lane(), last + 1, LANES):
        picked = load(matrix, pick, k)
        store(matrix, pick, k, load(matrix, last, k))
        store(matrix, last, k, picked)
    sync()
    for i in range(lane(), last + 1, THREADS):
        matrix[i, pick] = matrix[i, last]
    sync()
