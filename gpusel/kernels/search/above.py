"""Steps on the inverse H: what dropping columns costs, and the bounds that follow from that.

Both bounds start from a node's `floor`, which is its RSS with all m free columns in, less the
margin for rounding. A model that keeps k of them drops m − k, and the bounds say how much that
must add to the floor.
"""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    greater,
    if_less,
    lane,
    lane_sum,
    load,
    root,
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest, mask, sort_down

_WEIGHT = TEMPORARY_1  # s_j in the dominance bound
_POOLED = TEMPORARY_2

_TINY = 1e-300  # keeps a divisor above 0


def exclude(inverse: Matrix, node: Node, last: int) -> None:
    """Update a node's vectors for dropping its last free column, by one elimination on H.

    With v = H[last] / √H[last, last] and d = β[last] / √H[last, last],

        RSS_all += d²,    β −= d v,    H −= vv'.

    Only the diagonal of H is updated here. The rest waits, with v in the row INVERSE_UPDATE,
    because the node may be pruned before it is needed.

    `inverse` is the node's H, and `last` is the index of that column.
    """
    scale = 1.0 / root(node[INVERSE_DIAGONAL, last])
    d = node[BETA, last] * scale
    rss_all = node[SUMS, RSS_ALL] + d * d
    sync()
    for k in range(lane(), last, LANES):
        v = load(inverse, last, k) * scale
        store(node, INVERSE_UPDATE, k, v)
        store(node, BETA, k, load(node, BETA, k) - v * d)
        store(node, INVERSE_DIAGONAL, k, load(node, INVERSE_DIAGONAL, k) - v * v)
    node[SUMS, RSS_ALL] = rss_all
    sync()


def trim_sizes(node: Node, frame: Frame, limits: Limits, floor: float) -> bool:
    """Narrow a node's live sizes to those whose lower bound is still below the cutoff.

    No model of the node has an RSS below `floor`, so each bound is first raised to that. Returns
    whether any size is left. If none is, the node is pruned.
    """
    # With LOW above HIGH, this range is empty until a live size widens it.
    low = NO_SIZE
    high = -1
    for size in range(frame[LOW], frame[HIGH] + 1):
        bound = max(node[BOUND, size], floor)
        node[BOUND, size] = bound
        if bound < limits[LIMIT, size]:
            low = min(low, size)
            high = size
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()
    return low <= high


def drop_costs(node: Node, scratch: Scratch, m: int) -> float:
    """Find what dropping each of the m free columns alone adds to the RSS, which is β_j² / H_jj.

    The costs go in the scratch row DROP_COST, for the bounds and the choice of a branch, and
    sign(β_j) / √H_jj goes in SIGNED_UNIT. Returns a typical cost: the mean of their roots, squared.
    """
    total = spread(0.0)
    for k in range(lane(), m, LANES):
        unit = 1.0 / root(load(node, INVERSE_DIAGONAL, k))
        signed_root = load(node, BETA, k) * unit
        store(scratch, DROP_COST, k, signed_root * signed_root)
        store(scratch, SIGNED_UNIT, k, if_less(signed_root, 0.0, 0.0 - unit, unit))
        root_of_cost = if_less(signed_root, 0.0, 0.0 - signed_root, signed_root)
        total = total + mask(root_of_cost, k, m, 0.0)
    sync()
    mean = lane_sum(total) / m
    return mean * mean


def order_bound(node: Node, frame: Frame, scratch: Scratch, size: int, floor: float) -> float:
    """Raise the bound of each live size of a node that has `size` fixed columns, by

        RSS of a model that keeps k free columns ≥ floor + the (k + 1)-th largest drop cost.

    The model must drop one of the k + 1 costliest columns, and dropping others too cannot lower
    the RSS. Returns a `cap` for `dominance_bound`: a cost that is a little below those of the
    columns that the smallest live size would keep.
    """
    m = frame[COUNT]
    # `costs` is the number of the scratch row that is to be sorted.
    costs = DROP_COST
    if has_wide_terms(node, frame):  # dropping a term costs at least what its costliest column does
        pool_terms(node, scratch, DROP_COST, m, True)
        costs = VALUES

    fewest_kept = frame[LOW] - size
    most_kept = frame[HIGH] - size
    # The bounds need most_kept + 1 costs, and the cap may need two more.
    sort_down(scratch, costs, m, min(most_kept + 3, m))
    # SORTED counts from 0, so its entry `kept` is the (kept + 1)-th largest cost. A model that
    # keeps all m columns drops none, and gets no bound here.
    for kept in range(fewest_kept, min(most_kept + 1, m)):
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + scratch[SORTED, kept])

    # The cap lies one place further down the sorted costs for every 8 columns that are dropped,
    # up to two places. That is a rule of thumb: any cap gives a true bound.
    places_further = min((m - fewest_kept) // 8, 2)
    cap = scratch[SORTED, min(fewest_kept + places_further, m - 1)]
    sync()
    return cap


def dominance_bound(
    source: Matrix,
    inverse: Matrix,
    node: Node,
    frame: Frame,
    scratch: Scratch,
    size: int,
    floor: float,
    cap: float,
) -> None:
    """Raise the bound of each live size of a node that has `size` fixed columns.

    Dropping a set D of free columns costs at least 2t'β − t'Ht, for any t that is 0 outside D.
    Replace H by a diagonal matrix that dominates it, and the columns separate. So for any
    weights s, dropping D costs at least the sum over D of

        share_j = (β_j s_j)² / Σ_l max(H_jl s_j s_l, 0).

    A model that keeps k free columns therefore has an RSS of at least `floor` plus all the shares
    but the k largest.

    H is `source` less vv', where v is the node's row INVERSE_UPDATE. A CPU stores it in `inverse`
    in passing. A GPU is short of bandwidth, and leaves that until the node has survived.
    """
    m = frame[COUNT]

    # 1. Weigh each column by its drop cost, up to `cap`, so that those that stay in count little.
    for k in range(lane(), m, LANES):
        cost = load(scratch, DROP_COST, k)
        capped_cost = if_less(cost, cap, cost, cap)
        # SIGNED_UNIT is sign(β_j) / √H_jj, which gives the weight s_j the sign of β_j.
        store(scratch, _WEIGHT, k, capped_cost * load(scratch, SIGNED_UNIT, k))
    sync()

    # 2. Find the shares, in one pass over H. Its diagonal is NaN, and comes from the node's row.
    shares = spread(0.0)
    for k in range(lane(), m, LANES):
        v = load(node, INVERSE_UPDATE, k)
        weight = load(scratch, _WEIGHT, k)
        denominator = load(node, INVERSE_DIAGONAL, k) * weight * weight + _TINY
        for i in rows(m):
            entry = load(source, i, k) - v * at(node, INVERSE_UPDATE, i)
            # One thread means a CPU, which keeps the updated H.
            if THREADS == 1:
                store(inverse, i, k, entry)
            weighted_entry = entry * at(scratch, _WEIGHT, i) * weight
            denominator = denominator + if_less(0.0, weighted_entry, weighted_entry, 0.0)
        weighted_beta = load(node, BETA, k) * weight
        share = weighted_beta * weighted_beta / denominator
        store(scratch, VALUES, k, share)
        shares = shares + mask(share, k, m, 0.0)
    sync()
    dropped_shares = lane_sum(shares)

    # 3. Take the largest shares off their sum, one for each column that is kept.
    if has_wide_terms(node, frame):
        # Each column gets the mean share of its term, so that the term sorts as a whole.
        pool_terms(node, scratch, VALUES, m, False)
    most_kept = frame[HIGH] - size
    sort_down(scratch, VALUES, m, most_kept)
    for kept in range(1, most_kept + 1):
        dropped_shares -= scratch[SORTED, kept - 1]
        node[BOUND, size + kept] = max(node[BOUND, size + kept], floor + dropped_shares)


def has_wide_terms(node: Node, frame: Frame) -> bool:
    """Whether any free term of a node has several columns, which must enter or leave together."""
    if not frame[RULED]:  # no column depends on another, so there is no need to look
        return False
    return largest(node, WIDTH, frame[COUNT]) > 1.0


def pool_terms(node: Node, scratch: Scratch, row: int, m: int, by_largest: bool) -> None:
    """Give each of the m free columns the largest, or else the mean, of a row over its own term.

    A term's columns enter and leave together, so they must sort together. `row` is a scratch row
    with no negative value, and the result goes in the row VALUES. It is the largest value if
    `by_largest` is set.
    """
    for k in range(lane(), m, LANES):
        term = load(node, TERM, k)
        most = spread(0.0)
        total = spread(0.0)
        count = spread(0.0)
        for i in range(m):
            difference = term - at(node, TERM, i)
            # Packs have no test of equality, but the terms' numbers are whole.
            in_same_term = if_less(difference * difference, 0.5, 1.0, 0.0)
            value = in_same_term * at(scratch, row, i)
            most = greater(most, value)
            total = total + value
            count = count + in_same_term
        store(scratch, _POOLED, k, most if by_largest else total / count)
    sync()

    # `row` may itself be VALUES, so the result could not go there at once.
    for k in range(lane(), m, LANES):
        store(scratch, VALUES, k, load(scratch, _POOLED, k))
    sync()
