"""Steps on the Gram matrix G: including a column, and finding the best two more outright."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    greater,
    if_less,
    lane,
    lane_max,
    load,
    root,
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest, mask

# The pair scan's rows, where M = G − cc' / need.
_SCALED_CROSS = TEMPORARY_1  # c_j / √need
_SCREEN_DIAGONAL = VALUES  # M_jj, or 0 if that is more
_EXCESS = TEMPORARY_2  # the largest M_ij² − M_ii M_jj over i

_LEAST_NEED = 1e-100  # a gain that is sought counts as nothing below this
_NEVER_PASSES = 1e100  # with this for M_jj, a column's pairs fail the screen
_ABOVE_ANY_RSS = 2.0  # on the standard scale, an RSS is at most 1


def include(gram: Matrix, parent: Node, child: Node, last: int, with_bounds: bool) -> None:
    """Fill a child node's vectors, by fixing its parent's last free column in the model.

    That is one elimination on the parent's G. With v = G[last] / √G[last, last] and
    d = c[last] / √G[last, last],

        RSS_fixed −= d²,    c −= d v,    G −= vv'.

    Only the diagonal of G is updated here. The rest waits, with v in the row GRAM_UPDATE, because
    the child may be pruned before it is needed. H and β merely lose the column. Their rows are
    copied only `with_bounds`, as a child that only scans pairs does not read them.
    """
    scale = 1.0 / root(parent[GRAM_DIAGONAL, last])
    d = parent[CROSS, last] * scale
    for k in range(lane(), last, LANES):
        v = load(gram, last, k) * scale
        store(child, GRAM_UPDATE, k, v)
        store(child, CROSS, k, load(parent, CROSS, k) - v * d)
        store(child, GRAM_DIAGONAL, k, load(parent, GRAM_DIAGONAL, k) - v * v)
        store(child, TERM, k, load(parent, TERM, k))
        store(child, UNMET, k, load(parent, UNMET, k))
        store(child, WIDTH, k, load(parent, WIDTH, k))
        if with_bounds:
            # The child has excluded nothing yet, so no update of its H is waiting.
            store(child, INVERSE_UPDATE, k, 0.0)
            # The rows from BETA on are the ones that only the bounds read.
            for row in range(BETA, COLUMN_ROWS):
                store(child, row, k, load(parent, row, k))
    child[SUMS, RSS_FIXED] = parent[SUMS, RSS_FIXED] - d * d
    # The other single numbers, such as RSS_ALL and the relaxation's threshold, carry over.
    for entry in range(RSS_ALL, AIM + 1):
        child[SUMS, entry] = parent[SUMS, entry]
    sync()


def inherit(nodes: Nodes, frames: Frames, needs: Needs, depth: int) -> None:
    """Fill the frame of the new child at `depth`, whose parent has included its last column.

    The child's models are among its parent's, so it starts with the same bounds and live sizes.
    Each free column that had to wait for the included one now waits for one column fewer.
    """
    parent = nodes[depth - 1]
    parent_frame = frames[depth - 1]
    child = nodes[depth]
    frame = frames[depth]
    last = parent_frame[COUNT] - 1

    for size in range(parent_frame[LOW] + lane(), parent_frame[HIGH] + 1, THREADS):
        child[BOUND, size] = parent[BOUND, size]
    frame[COUNT] = last
    frame[LOW] = parent_frame[LOW]
    frame[HIGH] = parent_frame[HIGH]
    frame[PENDING] = 0
    frame[RULED] = 0

    # RULED says that some free column can enter only together with another.
    if parent_frame[RULED]:
        included = term_at(parent, last)
        for j in range(lane(), last, THREADS):
            # UNMET counts the columns that j waits for. needs[t, u] is 1 if u is t or its ancestor.
            child[UNMET, j] -= needs[term_at(child, j), included]
        sync()
        # Ancestors enter first, so all that the included column lacked is the rest of its term.
        pending = int(parent[UNMET, last])
        frame[PENDING] = pending
        # The child has rules to obey only if some column still has to wait for another.
        frame[RULED] = largest(child, UNMET, last) + pending > 0
    sync()


def eliminate(source: Matrix, target: Matrix, node: Node, row: int, m: int) -> None:
    """The rank-one update target = source − vv' of an (m, m) matrix, where v is a node's `row`.

    It completes the Schur complement that `include` has left waiting on G, or `exclude` on H.
    """
    for k in range(lane(), m, LANES):
        v = load(node, row, k)
        # The target may be the source, so no compiler would load a row before it has stored the
        # one above. Taking four rows at a time keeps several loads under way.
        for i in range(0, m - 3, 4):
            first = load(source, i, k) - v * at(node, row, i)
            second = load(source, i + 1, k) - v * at(node, row, i + 1)
            third = load(source, i + 2, k) - v * at(node, row, i + 2)
            fourth = load(source, i + 3, k) - v * at(node, row, i + 3)
            store(target, i, k, first)
            store(target, i + 1, k, second)
            store(target, i + 2, k, third)
            store(target, i + 3, k, fourth)
        # Up to three rows are left over from the groups of four.
        for i in range(m // 4 * 4, m):
            store(target, i, k, load(source, i, k) - v * at(node, row, i))
    sync()


def scan_pairs(
    parent_gram: Matrix, node: Node, scratch: Scratch, m: int, need: float, cursor: int
) -> tuple[int, float]:
    """Find the next pair of a node's m free columns that may lower its RSS by more than `need`.

    This replaces the two lowest levels of the tree. A pair gains more than `need` exactly if its
    2 × 2 block of M = G − cc' / need is not positive definite, which takes no division to test.

    The pair of columns k < i has the number k × m + i, and the scan starts at the number `cursor`.
    Returns the pair's number and its gain, or NONE and 0.
    """
    # 1. Find the diagonal of M.
    scale = 1.0 / root(max(need, _LEAST_NEED))
    for k in range(lane(), m, LANES):
        cross = load(node, CROSS, k) * scale
        diagonal = load(node, GRAM_DIAGONAL, k) - cross * cross
        diagonal = if_less(diagonal, 0.0, 0.0, diagonal)
        # If nothing is needed, every pair must pass the screen, even one that gains exactly 0.
        diagonal = if_less(spread(need), _LEAST_NEED, 0.0, diagonal)
        # A column that can enter only with two others is in no valid pair.
        diagonal = if_less(1.0, load(node, UNMET, k), _NEVER_PASSES, diagonal)
        store(scratch, _SCALED_CROSS, k, cross)
        store(scratch, _SCREEN_DIAGONAL, k, diagonal)
    sync()

    # 2. Screen a pack of columns k at a time, and find the gains only for those that pass.
    # cursor // m is the column k at which the scan stopped. Round it down to the start of its pack.
    first_block = 0 if cursor == 0 else cursor // m // LANES * LANES
    for block in range(first_block, m - 1, LANES):
        if screen_pairs(parent_gram, node, scratch, m, block):
            for k in range(block, min(block + LANES, m)):
                # The screen has left a negative excess for a column whose pairs all gain too
                # little.
                if at(scratch, _EXCESS, k) >= 0.0:
                    # Skip the pairs whose numbers are below the cursor.
                    for i in range(max(k + 1, cursor - k * m), m):
                        gain = pair_gain(parent_gram, node, i, k)
                        if gain > need:
                            return k * m + i, gain
    return NONE, 0.0


def screen_pairs(parent_gram: Matrix, node: Node, scratch: Scratch, m: int, block: int) -> bool:
    """Whether any column of the pack that starts at `block` is in a pair that may gain enough.

    The pair (i, k) may if M_ik² − M_ii M_kk ≥ 0, where M = G − cc' / need, as `scan_pairs` has set
    it up. Each column's largest such excess goes in a scratch row. The node's G is its parent's
    less vv'. That has NaN on its diagonal, so a column that is paired with itself never counts.
    """
    k = block + lane()
    v = load(node, GRAM_UPDATE, k)
    cross = load(scratch, _SCALED_CROSS, k)
    diagonal = load(scratch, _SCREEN_DIAGONAL, k)
    # Any negative number will do for "no pair passes", here and in the lanes past the row's end.
    most_excess = spread(-1.0)
    for i in rows(block + 1, m):
        gram_entry = load(parent_gram, i, k) - v * at(node, GRAM_UPDATE, i)
        off_diagonal = gram_entry - cross * at(scratch, _SCALED_CROSS, i)
        excess = off_diagonal * off_diagonal - diagonal * at(scratch, _SCREEN_DIAGONAL, i)
        most_excess = greater(most_excess, excess)
    store(scratch, _EXCESS, k, most_excess)
    sync()
    return lane_max(mask(most_excess, k, m, -1.0)) >= 0.0


def pair_gain(parent_gram: Matrix, node: Node, i: int, k: int) -> float:
    """By how much a node's RSS falls if its free columns i and k both enter.

    That is c_i² / G_ii, plus the same for column k once column i is projected out of it. Cramer's
    rule would round past the margin on a nearly parallel pair. The node's G is its parent's less
    vv', where v is the row GRAM_UPDATE.
    """
    g_ik = at(parent_gram, i, k) - at(node, GRAM_UPDATE, i) * at(node, GRAM_UPDATE, k)
    g_ii = at(node, GRAM_DIAGONAL, i)
    c_i = at(node, CROSS, i)
    g_kk_given_i = at(node, GRAM_DIAGONAL, k) - g_ik * g_ik / g_ii
    c_k_given_i = at(node, CROSS, k) - g_ik * c_i / g_ii
    if g_kk_given_i <= 0.0 or g_ii <= 0.0:  # only a QR can tell, so let the pair through to one
        return _ABOVE_ANY_RSS
    return c_i * c_i / g_ii + c_k_given_i * c_k_given_i / g_kk_given_i


def pair_obeys_rules(
    nodes: Nodes, frames: Frames, needs: Needs, depth: int, i: int, k: int
) -> bool:
    """Whether the node at `depth`, with its free columns i and k added, is a valid model.

    A valid model holds whole terms, and all their ancestors.

    UNMET counts the free columns that must enter with a column, and PENDING those that are missing
    from a term that is partly in.
    """
    # If no free column depends on another, every pair is valid.
    if not frames[depth, RULED]:
        return True
    node = nodes[depth]
    term_i = term_at(node, i)
    term_k = term_at(node, k)

    # Each column may wait for nothing but the other.
    if node[UNMET, i] != needs[term_i, term_k] or node[UNMET, k] != needs[term_k, term_i]:
        return False

    # If the parent has included only a part of a term, the pair must hold the rest.
    if frames[depth, PENDING] == 0:
        return True
    # That is the term of the parent's last column, which it has included.
    partial_term = term_at(nodes[depth - 1], frames[depth - 1, COUNT] - 1)
    supplied = int(term_i == partial_term) + int(term_k == partial_term)
    return frames[depth, PENDING] == supplied
