"""Steps on the inverse: what dropping columns costs, and the bounds that follow."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    if_less,
    lane,
    lane_sum,
    load,
    position,
    root,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.below import largest
from gpusel.kernels.search.layout import *


def exclude(inverse: Data, node: Data, last: int) -> None:
    """Update the vectors for the last column's going. The inverse waits until it is needed."""
    scale = 1.0 / root(node[INVERSE_DIAGONAL, last])
    loss = node[BETA, last] * scale
    rss_all = node[SUMS, RSS_ALL] + loss * loss
    sync()
    for k in range(lane(), last, LANES):
        left = load(inverse, last, k) * scale
        store(node, LEFT, k, left)
        store(node, BETA, k, load(node, BETA, k) - left * loss)
        store(node, INVERSE_DIAGONAL, k, load(node, INVERSE_DIAGONAL, k) - left * left)
    node[SUMS, RSS_ALL] = rss_all
    sync()


def trim(node: Data, frame: Data, limits: Data, floor: float) -> bool:
    """Raise every bound to the floor, and narrow the range of live sizes. Is any left?"""
    low, high = NO_SIZE, -1
    for size in range(frame[LOW], frame[HIGH] + 1):
        bound = max(node[BOUND, size], floor)
        node[BOUND, size] = bound
        if bound < limits[LIMIT, size]:
            low, high = min(low, size), size
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()
    return low <= high


def drop_costs(node: Data, scratch: Data, m: int) -> None:
    """What dropping each column alone adds to the RSS."""
    for k in range(lane(), m, LANES):
        beta = load(node, BETA, k)
        store(scratch, COST, k, beta * beta / load(node, INVERSE_DIAGONAL, k))
    sync()


def prune(
    source: Data,
    inverse: Data,
    node: Data,
    frame: Data,
    scratch: Data,
    limits: Data,
    size: int,
    floor: float,
) -> bool:
    """Raise the bounds of a node with `size` fixed columns. Is any size still live?

    If so, `inverse` is now the node's own, made from `source`.
    """
    m = frame[COUNT]
    wide = False
    if frame[RULED]:
        wide = largest(node, WIDTH, m) > 1.0

    # Order bound: dropping q columns costs at least the q-th smallest single cost.
    if wide:
        pool_terms(node, scratch, COST, m, True)
    sort_down(scratch, SHARE if wide else COST, m, min(frame[HIGH] - size + 1, m))
    for kept in range(frame[LOW] - size, min(frame[HIGH] - size + 1, m)):
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + scratch[SORTED, kept])
    if not trim(node, frame, limits, floor):
        return False

    # Dominance bound: dropping a set costs at least the sum of its columns' shares.
    cap = scratch[SORTED, min(frame[LOW] - size, m - 1)]
    total = weigh(source, inverse, node, scratch, m, cap)
    if wide:
        pool_terms(node, scratch, SHARE, m, False)
    sort_down(scratch, SHARE, m, frame[HIGH] - size)
    for kept in range(1, frame[HIGH] - size + 1):
        total -= scratch[SORTED, kept - 1]
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + total)
    return trim(node, frame, limits, floor)


def weigh(source: Data, inverse: Data, node: Data, scratch: Data, m: int, cap: float) -> float:
    """Each column's share in the dominance bound, and their sum. The same pass makes the inverse.

    Dropping the set D costs at least 2t'β - t'Ht over D, for any t. With t along the weights s,
    that is at least the sum over D of (β_j s_j)² / Σ_k max(H_jk s_j s_k, 0).
    """
    for k in range(lane(), m, LANES):
        cost = load(scratch, COST, k)
        weight = root(if_less(cost, cap, cost, cap) / load(node, INVERSE_DIAGONAL, k))
        store(scratch, WEIGHT, k, if_less(load(node, BETA, k), 0.0, 0.0 - weight, weight))
    sync()
    total = spread(0.0)
    for k in range(lane(), m, LANES):
        left, weight = load(node, LEFT, k), load(scratch, WEIGHT, k)
        # The diagonal, which is NaN in the matrix, comes from its own row.
        coupling = load(node, INVERSE_DIAGONAL, k) * weight * weight + 1e-300
        for i in range(m):
            entry = load(source, i, k) - left * at(node, LEFT, i)
            store(inverse, i, k, entry)
            term = entry * at(scratch, WEIGHT, i) * weight
            coupling = coupling + if_less(0.0, term, term, 0.0)
        linear = load(node, BETA, k) * weight
        share = linear * linear / coupling
        store(scratch, SHARE, k, share)
        total = total + if_less(position(k), m, share, 0.0)
    sync()
    return lane_sum(total)


def pool_terms(node: Data, scratch: Data, row: int, m: int, by_largest: bool) -> None:
    """A term's columns leave together: give each the term's largest or mean value, in SHARE."""
    for k in range(lane(), m, LANES):
        term, most, total = load(node, TERM, k), spread(0.0), spread(0.0)
        count = spread(0.0)
        for i in range(m):
            gap = term - at(node, TERM, i)
            same = if_less(gap * gap, 0.5, 1.0, 0.0)
            value = same * at(scratch, row, i)
            most = if_less(most, value, value, most)
            total, count = total + value, count + same
        store(scratch, RANK, k, most if by_largest else total / count)
    sync()
    for k in range(lane(), m, LANES):
        store(scratch, SHARE, k, load(scratch, RANK, k))
    sync()


def sort_down(scratch: Data, row: int, m: int, wanted: int) -> None:
    """The `wanted` largest of a row, in SORTED. Counting ranks takes no branches."""
    for k in range(lane(), m, LANES):
        value, rank = load(scratch, row, k), spread(0.0)
        for i in range(m):
            rank = rank + if_less(value, at(scratch, row, i), 1.0, 0.0)
        store(scratch, RANK, k, rank)
        store(scratch, SORTED, k, -1.0)
    sync()
    for j in range(lane(), m, THREADS):
        scratch[SORTED, int(at(scratch, RANK, j))] = at(scratch, row, j)
    sync()
    for j in range(1, wanted):  # tied values share a rank, and leave gaps after it
        if at(scratch, SORTED, j) < 0.0:
            scratch[SORTED, j] = at(scratch, SORTED, j - 1)
    sync()
