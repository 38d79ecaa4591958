"""Steps that start the search of a well-conditioned problem of a stack from its design's matrices.

They take the splitter's place, so a design that many responses share is factored only once, and a
GPU needs no leaves from the host. Before the descent, a caller runs these in order: `start_root`,
`first_cutoffs`, `fix_essential` and `settle_bottom`.
"""

import numpy as np

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    greater,
    if_less,
    lane,
    lane_max,
    lane_sum,
    load,
    magnitude,
    position,
    root,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.below import eliminate, include
from gpusel.kernels.search.branching import move_last
from gpusel.kernels.search.incumbents import record, term_at, tighten, write_fixed_terms
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import mask

# Forward selection's rows: c and the diagonal of G, with its model so far projected out.
_CROSS_LEFT = VALUES
_SQUARES_LEFT = TEMPORARY_1


def start_root(
    gram: Matrices,
    inverse: Matrices,
    nodes: Nodes,
    frames: Frames,
    leaf: State,
    control: Control,
    matrices: Floats3,
    first_node: Floats2,
    first_frame: Frame,
    first_leaf: State,
    response: Floats1,
    full_rss: float,
    margin: float,
) -> None:
    """Start a two-sided descent whose leaf is the whole search of one problem of a stack.

    G and H depend only on the design, and are copied. c and β are linear in the response.

    gram … control           the descent's arrays, which this fills
    matrices                 (ROOT_MATRICES, 1, cells): the design's matrices, each as one long row
    first_node … first_leaf  the node (as one long row), frame and leaf that all problems share
    response                 (rows,): the problem's response, as a column of the Factor
    full_rss, margin         its RSS with all columns in, and its allowance for rounding
    """
    node = nodes[1]
    m = first_frame[COUNT]
    matrix_row = len(matrices[ROOT_GRAM, 0]) // len(response)  # the distance between two rows
    node_row = len(first_node[0]) // NODE_ROWS
    sync()

    # 1. Copy the shared node.
    for k in range(lane(), node_row, LANES):
        for row in range(NODE_ROWS):
            store(node, row, k, load(first_node, 0, row * node_row + k))

    # 2. Copy G and H, and find c and β. The free columns explain c'β of the RSS.
    explained = spread(0.0)
    for k in range(lane(), m, LANES):
        for i in range(m):
            store(gram[0], i, k, load(matrices[ROOT_GRAM], 0, i * matrix_row + k))
            store(inverse[0], i, k, load(matrices[ROOT_INVERSE], 0, i * matrix_row + k))
        cross = spread(0.0)
        beta = spread(0.0)
        # The last row is left out, since only the response reaches it.
        for i in range(len(response) - 1):
            cross = cross + load(matrices[ROOT_CROSS], 0, i * matrix_row + k) * response[i]
            beta = beta + load(matrices[ROOT_BETA], 0, i * matrix_row + k) * response[i]
        store(node, CROSS, k, cross)
        store(node, BETA, k, beta)
        # H's diagonal is stored as one more row, after its m own.
        store(node, INVERSE_DIAGONAL, k, load(matrices[ROOT_INVERSE], 0, m * matrix_row + k))
        explained = explained + cross * beta

    # 3. Copy the leaf and the frame, and set the descent going.
    for term in range(lane(), len(leaf), THREADS):
        leaf[term] = first_leaf[term]
    for entry in range(lane(), FRAME, THREADS):
        frames[1, entry] = first_frame[entry]
    sync()
    rss_fixed = full_rss + lane_sum(explained)
    if lane() == 0:
        node[SUMS, RSS_FIXED] = rss_fixed
        node[SUMS, RSS_ALL] = full_rss
        nodes[0, SUMS, RSS_FIXED] = rss_fixed
        nodes[0, SUMS, MARGIN] = margin
        control[DEPTH] = 1
        control[PHASE] = SCAN
        control[CURSOR] = 0
        control[BASE] = first_frame[LOW] - 2  # a descent's first size is two above its fixed set's
        control[TWO_SIDED] = 1
    sync()


def first_cutoffs(
    gram: Matrices, nodes: Nodes, frames: Frames, scratch: Scratch, limits: Limits, tops: Tops
) -> None:
    """Give a new root its first cutoffs, from the model at which forward selection stops.

    That adds the column of largest gain c_j² / G_jj for as long as the criterion falls. It is done
    only where one model is wanted, by a criterion, with no tolerance and no rules among the
    columns. The model is not recorded: the descent finds it again, or a better one.
    """
    node = nodes[1]
    m = frames[1, COUNT]
    # A descent's smallest live size is two above that of its fixed columns.
    size = frames[1, LOW] - 2
    # One row of best keys means a criterion, one key in it nbest = 1, and SHRINK is 1 − tolerance.
    wants_one_model = len(tops) == 1 and len(tops[0]) == 1 and limits[SHRINK, 0] == 1.0
    # A negative cutoff marks a size that is not wanted, here and below.
    is_size_unwanted = limits[KEEP, size] < 0.0
    if frames[1, RULED] > 0 or is_size_unwanted or not wants_one_model:
        return

    for k in range(lane(), m, LANES):
        store(scratch, _CROSS_LEFT, k, load(node, CROSS, k))
        # A root's free columns have length 1.
        store(scratch, _SQUARES_LEFT, k, spread(1.0))
    rss = node[SUMS, RSS_FIXED]
    for step in range(frames[1, HIGH] - size):
        # 1. Find the largest gain: first in each lane, then across them.
        best_gain = spread(0.0)
        best_column = spread(0.0)
        for k in range(lane(), m, LANES):
            cross = load(scratch, _CROSS_LEFT, k)
            own_gain = mask(cross * cross / load(scratch, _SQUARES_LEFT, k), k, m, 0.0)
            best_column = if_less(best_gain, own_gain, position(k), best_column)
            best_gain = greater(best_gain, own_gain)
        gain = lane_max(best_gain)

        # 2. Take that column if it lowers the criterion. Level 1 of `gram` is not yet in use.
        key_with = limits[SLOPE, size + 1] * (rss - gain) + limits[SHIFT, size + 1]
        key_without = limits[SLOPE, size] * rss + limits[SHIFT, size]
        if not (key_with < key_without and gain > 0.0 and limits[KEEP, size + 1] >= 0.0):
            break
        size += 1
        rss -= gain
        # The lanes that fall short of that gain offer column 0, which loses the maximum.
        column = lane_max(if_less(best_gain, gain, 0.0, best_column))
        forward_step(gram[0], gram[1], scratch, m, step, column)
    sync()

    # One margin covers the rounding here, and another that of the descent's own RSS.
    tighten(limits, tops, size, rss + 2.0 * nodes[0, SUMS, MARGIN])
    tops[0, 0] = INF  # or the model would count twice when the descent finds it
    sync()


def forward_step(
    gram: Matrix, cholesky: Floats2, scratch: Scratch, m: int, step: int, column: float
) -> None:
    """Add one of m columns to forward selection's model, as row `step` of a Cholesky factor R of G.

    With p for that column, and c and G's diagonal as the earlier steps have left them in `scratch`,

        R[step] = (G[p] − Σ R[i, p] R[i] over i < step) / √G_pp,
        c −= R[step] c_p / √G_pp,    G_jj −= R[step, j]².

    G_pp itself becomes infinite, so that the column gains nothing again.

    `column` is p, as the float that the lanes gave. `cholesky` holds the rows of R.
    """
    pick = np.int64(column)
    sync()
    scale = 1.0 / root(scratch[_SQUARES_LEFT, pick])
    response_entry = scratch[_CROSS_LEFT, pick] * scale
    sync()
    for k in range(lane(), m, LANES):
        residual = load(gram, pick, k)
        for i in range(step):
            residual = residual - load(cholesky, i, k) * at(cholesky, i, pick)
        new_row = residual * scale
        store(cholesky, step, k, new_row)
        store(scratch, _CROSS_LEFT, k, load(scratch, _CROSS_LEFT, k) - new_row * response_entry)
        squares = load(scratch, _SQUARES_LEFT, k) - new_row * new_row
        # Packs have no test of equality, but only the column p itself is nearer to p than 0.5.
        distance_from_pick = magnitude(position(k) - column)
        store(scratch, _SQUARES_LEFT, k, if_less(distance_from_pick, 0.5, INF, squares))


def fix_essential(
    gram: Matrices,
    inverse: Matrices,
    nodes: Nodes,
    frames: Frames,
    leaf: State,
    control: Control,
    limits: Limits,
) -> None:
    """Fix in a new root's columns that every winner must hold, which spares a node for each.

    A model without column j has an RSS of at least RSS_all + β_j² / H_jj. If that is above the
    cutoffs of all sizes, the column is essential.
    """
    node = nodes[1]
    child = nodes[2]
    m = frames[1, COUNT]
    size = control[BASE]
    loosest_cutoff = 0.0
    for other in range(size, frames[1, HIGH] + 1):
        loosest_cutoff = max(loosest_cutoff, limits[LIMIT, other])
    if frames[1, RULED] > 0 or loosest_cutoff == INF:
        return

    # This is the largest drop cost that a winner of any size could bear.
    affordable_cost = loosest_cutoff - node[SUMS, RSS_ALL] + nodes[0, SUMS, MARGIN]
    last = m - 1
    for j in range(last, -1, -1):
        # This is β_j² / H_jj > affordable_cost, without the division.
        if node[BETA, j] * node[BETA, j] > affordable_cost * node[INVERSE_DIAGONAL, j]:
            leaf[term_at(node, j)] = np.uint8(IN)
            m -= 1
            size += 1
            # Include the column as a child would, and then take the child's values as the root's.
            move_last(gram[0], inverse, node, 0, True, j, m)
            include(gram[0], node, child, m, False)
            eliminate(gram[0], gram[0], child, GRAM_UPDATE, m)
            for k in range(lane(), m, LANES):
                store(node, CROSS, k, load(child, CROSS, k))
                store(node, GRAM_DIAGONAL, k, load(child, GRAM_DIAGONAL, k))
            node[SUMS, RSS_FIXED] = child[SUMS, RSS_FIXED]
            sync()
    sync()
    frames[1, COUNT] = m
    # A descent starts at two more columns, and `settle_bottom` sees to the smaller models.
    frames[1, LOW] = size + 2
    control[BASE] = size
    sync()


def settle_bottom(
    nodes: Nodes,
    frames: Frames,
    leaf: State,
    control: Control,
    limits: Limits,
    tops: Tops,
    found: Found,
    members: Members,
) -> None:
    """Settle the two smallest sizes of a new root, since its descent starts at two more columns.

    The model of the fixed columns has the RSS_fixed, and one that adds column j alone has
    RSS_fixed − c_j² / G_jj. Those that are valid and beat the cutoff are recorded.
    """
    node = nodes[1]
    margin = nodes[0, SUMS, MARGIN]
    # NONE is −1, so the model that adds nothing comes first, and then each column in turn.
    for added in range(NONE, frames[1, COUNT]):
        size = control[BASE]
        rss = node[SUMS, RSS_FIXED]
        is_valid = True
        if added != NONE:
            size += 1
            rss -= node[CROSS, added] * node[CROSS, added] / node[GRAM_DIAGONAL, added]
            # The column can enter alone only if it waits for no other, of its term or an ancestor.
            is_valid = node[UNMET, added] == 0.0
        if size > frames[1, HIGH]:
            return
        if is_valid and rss - margin < limits[LIMIT, size]:
            model = members[control[FOUND]]
            write_fixed_terms(model, leaf, nodes, frames, 1)
            if added != NONE:
                model[term_at(node, added)] = True
            record(found, control, size, rss - margin, rss + margin)
            tighten(limits, tops, size, rss + margin)
