"""The depth-first search of one leaf, on the CPU or by one warp.

A two-sided descent needs a well-conditioned leaf, and knows every RSS to within the leaf's
margin. A descent from below takes any leaf of one-column terms. It has no inverse and so no
bounds, and its Gram matrix is shifted so that it can only underrate an RSS.
"""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    if_less,
    lane,
    lane_max,
    load,
    position,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.above import dominance_bound, drop_costs, exclude, order_bound, trim
from gpusel.kernels.search.below import (
    eliminate,
    include,
    inherit,
    pair_obeys_rules,
    scan_pairs,
)
from gpusel.kernels.search.incumbents import record, start_model, term_at, tighten
from gpusel.kernels.search.layout import *

# Below this share of its start, a pivot or an RSS from below has lost too many digits.
_LEAST_PIVOT = 1e-9


def node_cost(m: int) -> float:
    """What a node takes from the budget: 1 if it is small, so that budgets measure time."""
    return 1.0 + m * m / 1024.0


def descend(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
    budget: float,
) -> float:
    """Search on until the leaf is done, the budget is spent or the caller is needed.

    Returns what is left of the budget. All state is in the arrays, so a call resumes the last.
    """
    depth, phase, cursor = control[DEPTH], control[PHASE], control[CURSOR]
    two_sided, margin = control[TWO_SIDED] > 0, nodes[0, SUMS, MARGIN]
    visited = 0
    while depth > 0 and phase <= EXCLUDE:
        node, frame = nodes[depth], frames[depth]
        size, m = control[BASE] + depth - 1, frame[COUNT]
        if control[FOUND] + m + 2 > len(found) or (budget <= 0.0 and cursor == 0 and visited > 0):
            break

        if phase == SCAN:  # two more columns are chosen outright
            if frame[LOW] == size + 2 and frame[HIGH] >= size + 2 and frame[OWED] <= 2:
                limit = limits[LIMIT, size + 2]
                pair, gain = -1, 0.0
                if node[BOUND, size + 2] < limit:
                    need = node[SUMS, RSS_FIXED] - margin - limit
                    pair, gain = scan_pairs(gram[depth - 1], node, scratch, m, need, cursor)
                if pair >= 0:
                    cursor, i, k = pair + 1, pair % m, pair // m
                    if pair_obeys_rules(nodes, frames, needs, depth, i, k):
                        model, rss = members[control[FOUND]], node[SUMS, RSS_FIXED] - gain
                        start_model(model, leaf, nodes, frames, depth)
                        model[term_at(node, i)] = True
                        model[term_at(node, k)] = True
                        most = rss + margin if two_sided else INF
                        record(found, control, size + 2, rss - margin, most)
                        if two_sided:
                            tighten(limits, tops, size + 2, most)
                        else:
                            phase = PROPOSED
                    sync()
                    continue
            cursor = 0
            alive = True
        else:
            alive = exclude_last(gram[depth], inverse, node, frame, needs, depth, two_sided)
        visited += 1
        budget -= node_cost(m)

        floor, source = node[SUMS, RSS_ALL] - margin, depth - 1 if phase == SCAN else depth
        if alive:
            narrow(frame, size)
            alive = trim(node, frame, limits, floor)
        if alive and two_sided:
            typical = drop_costs(node, scratch, frame[COUNT])
            if frame[HIGH] >= size + frame[COUNT] - 1:
                settle_top(
                    nodes,
                    frames,
                    scratch,
                    leaf,
                    control,
                    needs,
                    limits,
                    tops,
                    found,
                    members,
                    depth,
                )
                alive = frame[LOW] <= frame[HIGH]
            if alive:
                # When few columns are to be added to many, the order bound never prunes.
                cap = 2.2 * typical
                if frame[LOW] > size + 3 or frame[COUNT] < 12:
                    cap = order_bound(node, frame, scratch, size, floor)
                dominance_bound(
                    inverse[source], inverse[depth], node, frame, scratch, size, floor, cap
                )
                alive = trim(node, frame, limits, floor)
        if not alive:
            depth, phase = depth - 1, EXCLUDE
            continue

        m = frame[COUNT]
        if two_sided and THREADS > 1:
            eliminate(inverse[source], inverse[depth], node, LEFT, m)
        if phase == SCAN:
            eliminate(gram[depth - 1], gram[depth], node, ENTERED, m)
        pick = choose_branch(nodes, frames, scratch, needs, depth, two_sided)
        move_last(gram[depth], inverse, node, depth, two_sided, pick, m - 1)
        include(gram[depth], node, nodes[depth + 1], m - 1)
        depth, phase = depth + 1, SCAN
        inherit(nodes, frames, needs, depth)
        if not two_sided:
            rss_left = nodes[depth, SUMS, RSS_FIXED] / nodes[0, SUMS, RSS_FIXED]
            if not (node[GRAM_DIAGONAL, m - 1] > _LEAST_PIVOT and rss_left > _LEAST_PIVOT):
                phase = STUCK

    sync()
    if lane() == 0:
        control[DEPTH] = depth
        control[PHASE] = phase
        control[CURSOR] = cursor
        control[NODES] += visited
    sync()
    return budget


def narrow(frame: Data, size: int) -> None:
    """Keep the sizes that branching must still decide: three or more columns on, and in reach."""
    low, high = max(frame[LOW], size + 3), min(frame[HIGH], size + frame[COUNT])
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()


def has_other_branch(frame: Data) -> bool:
    """Whether a node may yet exclude its last column: no term owes it, and no one took that."""
    return frame[OWED] == 0 and frame[LOW] <= frame[HIGH]


def exclude_last(
    gram: Data, inverse: Data, node: Data, frame: Data, needs: Data, depth: int, two_sided: bool
) -> bool:
    """Exclude the last column and all that need it. False if that leaves no valid model."""
    if not has_other_branch(frame):
        return False
    m = frame[COUNT] - 1
    term = term_at(node, m)
    if two_sided:
        exclude(inverse[depth], node, m)
    if frame[RULED]:
        for j in range(m - 1, -1, -1):
            if needs[term_at(node, j), term]:
                if two_sided:
                    eliminate(inverse[depth], inverse[depth], node, LEFT, m)
                m -= 1
                move_last(gram, inverse, node, depth, two_sided, j, m)
                if two_sided:
                    exclude(inverse[depth], node, m)
    sync()
    frame[COUNT] = m
    sync()
    return True


def settle_top(
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
    depth: int,
) -> None:
    """The models that drop no free column, or one, have a known RSS."""
    node, frame, margin = nodes[depth], frames[depth], nodes[0, SUMS, MARGIN]
    m = frame[COUNT]
    top = control[BASE] + depth - 1 + m
    for dropped in range(-1, m):
        size = top if dropped < 0 else top - 1
        if size < frame[LOW] or size > frame[HIGH] or node[BOUND, size] == INF:
            continue
        rss = node[SUMS, RSS_ALL] + (0.0 if dropped < 0 else scratch[COST, dropped])
        if rss - margin < limits[LIMIT, size] and may_drop(node, frame, needs, dropped):
            model = members[control[FOUND]]
            start_model(model, leaf, nodes, frames, depth)
            for j in range(lane(), m, THREADS):
                model[term_at(node, j)] = j != dropped
            record(found, control, size, rss - margin, rss + margin)
            tighten(limits, tops, size, rss + margin)
    sync()
    frame[HIGH] = top - 2
    sync()


def may_drop(node: Data, frame: Data, needs: Data, column: int) -> bool:
    if column < 0 or not frame[RULED]:
        return True
    needed_by = 0  # it needs itself
    for j in range(frame[COUNT]):
        needed_by += needs[term_at(node, j), term_at(node, column)]
    return needed_by == 1 and node[WIDTH, column] == 1.0


def importance(cost: Data, cross: Data, diagonal: Data) -> Data:
    """How much hangs on a column: mostly the cost of dropping it, a little the gain of adding."""
    return cost + 0.1 * cross * cross / diagonal


def choose_branch(
    nodes: Data, frames: Data, scratch: Data, needs: Data, depth: int, two_sided: bool
) -> int:
    """The column to include next, and afterwards exclude."""
    node, frame = nodes[depth], frames[depth]
    m = frame[COUNT]
    if frame[OWED] > 0:
        partial = term_at(nodes[depth - 1], frames[depth - 1, COUNT] - 1)
        for j in range(m):
            if term_at(node, j) == partial:
                return j
    best, where = spread(-1.0), spread(0.0)
    for k in range(lane(), m, LANES):
        cost = load(scratch, COST, k) if two_sided else spread(0.0)
        score = importance(cost, load(node, CROSS, k), load(node, GRAM_DIAGONAL, k))
        score = if_less(position(k), m, score, -1.0)
        where = if_less(best, score, position(k), where)
        best = if_less(best, score, score, best)
    pick = int(lane_max(if_less(best, lane_max(best), 0.0, where)))
    if node[UNMET, pick] > 0.0:  # start with the ancestor that has none left itself
        term = term_at(node, pick)
        for j in range(m):
            if needs[term, term_at(node, j)] and node[UNMET, j] < node[UNMET, pick]:
                pick = j
    return pick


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
