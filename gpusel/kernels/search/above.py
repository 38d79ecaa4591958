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
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest, sort_down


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


def drop_costs(node: Data, scratch: Data, m: int) -> float:
    """What dropping each column alone adds to the RSS. Returns the mean of the roots, squared."""
    total = spread(0.0)
    for k in range(lane(), m, LANES):
        unit = 1.0 / root(load(node, INVERSE_DIAGONAL, k))
        loss = load(node, BETA, k) * unit
        store(scratch, COST, k, loss * loss)
        store(scratch, UNIT, k, if_less(loss, 0.0, 0.0 - unit, unit))
        total = total + if_less(position(k), m, if_less(loss, 0.0, 0.0 - loss, loss), 0.0)
    sync()
    mean = lane_sum(total) / m
    return mean * mean


def order_bound(node: Data, frame: Data, scratch: Data, size: int, floor: float) -> float:
    """Dropping q columns costs at least the q-th smallest single cost.

    Returns a cost that is a little below those of the columns that the smallest live size keeps.
    """
    m, row = frame[COUNT], COST
    if has_wide_terms(node, frame):
        pool_terms(node, scratch, COST, m, True)
        row = SHARE
    sort_down(scratch, row, m, min(frame[HIGH] - size + 3, m))
    for kept in range(frame[LOW] - size, min(frame[HIGH] - size + 1, m)):
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + scratch[SORTED, kept])
    cap = scratch[SORTED, min(frame[LOW] - size + min((m + size - frame[LOW]) // 8, 2), m - 1)]
    sync()
    return cap


def dominance_bound(
    source: Data,
    inverse: Data,
    node: Data,
    frame: Data,
    scratch: Data,
    size: int,
    floor: float,
    cap: float,
) -> None:
    """Dropping a set costs at least the sum of its columns' shares.

    The node's inverse is `source`, less the outer product of its row LEFT. A CPU stores that in
    `inverse` in passing. A GPU, short of bandwidth, leaves it until the node has survived.
    """
    m = frame[COUNT]
    total = weigh(source, inverse, node, scratch, m, cap)
    if has_wide_terms(node, frame):
        pool_terms(node, scratch, SHARE, m, False)
    sort_down(scratch, SHARE, m, frame[HIGH] - size)
    for kept in range(1, frame[HIGH] - size + 1):
        total -= scratch[SORTED, kept - 1]
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + total)


def has_wide_terms(node: Data, frame: Data) -> bool:
    if not frame[RULED]:
        return False
    return largest(node, WIDTH, frame[COUNT]) > 1.0


def weigh(source: Data, inverse: Data, node: Data, scratch: Data, m: int, cap: float) -> float:
    """Each column's share in the dominance bound, and their sum.

    Dropping the set D costs at least 2t'β - t'Ht over D, for any t. With t along any weights s,
    that is at least the sum over D of (β_j s_j)² / Σ_k max(H_jk s_j s_k, 0). The best weights that
    we found go by each column's cost, up to a cap, so that those that stay in do not count.
    """
    for k in range(lane(), m, LANES):
        cost = load(scratch, COST, k)
        store(scratch, WEIGHT, k, if_less(cost, cap, cost, cap) * load(scratch, UNIT, k))
    sync()
    total = spread(0.0)
    for k in range(lane(), m, LANES):
        left, weight = load(node, LEFT, k), load(scratch, WEIGHT, k)
        # The diagonal, which is NaN in the matrix, comes from its own row.
        coupling = load(node, INVERSE_DIAGONAL, k) * weight * weight + 1e-300
        for i in rows(m):
            entry = load(source, i, k) - left * at(node, LEFT, i)
            if THREADS == 1:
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
