"""The depth-first search of one leaf, on the CPU or by one warp.

A two-sided descent needs a well-conditioned leaf, and knows every RSS to within the leaf's
margin. A descent from below takes any leaf of one-column terms. It has no inverse and so no
bounds, and its Gram matrix is shifted so that it can only underrate an RSS.
"""

from gpusel.kernels.lanes import (
    THREADS,
    lane,
    sync,
)
from gpusel.kernels.search.above import dominance_bound, drop_costs, exclude, order_bound, trim
from gpusel.kernels.search.backoff import (
    is_in_credit,
    next_debt,
    relaxation_debt,
    tries_relaxation,
)
from gpusel.kernels.search.below import (
    eliminate,
    include,
    inherit,
    pair_obeys_rules,
    scan_pairs,
)
from gpusel.kernels.search.branching import choose_branch, first_in_conflict, move_last
from gpusel.kernels.search.incumbents import record, start_model, term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.relaxation import relaxation_bound
from gpusel.kernels.vetoes import any_vetoes, passes, take_work

# Below this share of its start, a pivot or an RSS from below has lost too many digits.
_LEAST_PIVOT = 1e-9
# Settling the top sizes tests up to m models, each from scratch, and cannot pause. Under `max_vif`
# it is left to branching if it could take more multiplications than this.
_MOST_SETTLING = 1e8
_SCAN_SHARE = 0.1  # of a node's cost, if it only scans pairs and so writes no matrix


def node_cost(m: int) -> float:
    """What a node takes from the budget: 1 if it is small, so that budgets measure time.

    A large node's matrices do not fit in the processor's cache, so each of its cells costs more.
    """
    return 1.0 + m * m / 1024.0 * (1.0 + m / 200.0)


def descend(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    conflicts: Data,
    bases: Data,
    ledger: Data,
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
    dominance, relaxation = control[DOMINANCE_DEBT], control[RELAXATION_DEBT]
    started, visited = control[CLOCK], 0
    vetoed, design = any_vetoes(conflicts, bases), control[DESIGN]
    while depth > 0 and phase <= EXCLUDE:
        node, frame = nodes[depth], frames[depth]
        size, m = control[BASE] + depth - 1, frame[COUNT]
        if vetoed:
            budget -= take_work(ledger) / WORK_PER_NODE
        is_spent = budget <= -SCAN_OVERDRAFT if cursor > 0 else budget <= 0.0 and visited > 0
        if control[FOUND] + m + 2 > len(found) or is_spent:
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
                    budget -= 1.0 + m / 64.0  # going on from a pair screens its block again
                    if pair_obeys_rules(nodes, frames, needs, depth, i, k):
                        model, rss = members[control[FOUND]], node[SUMS, RSS_FIXED] - gain
                        start_model(model, leaf, nodes, frames, depth)
                        model[term_at(node, i)] = True
                        model[term_at(node, k)] = True
                        most = rss + margin if two_sided else INF
                        if passes(model, conflicts, bases, design, ledger):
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
        budget -= node_cost(m) if two_sided else 1.0 + _SCAN_SHARE * node_cost(m)

        floor, source = node[SUMS, RSS_ALL] - margin, depth - 1 if phase == SCAN else depth
        if alive:
            narrow(frame, size)
            alive = trim(node, frame, limits, floor)
        m, relaxing, inverse_waits = frame[COUNT], False, two_sided
        last_branch = 0 if phase == SCAN else started + visited - frame[BRANCHED]
        if alive and two_sided and frame[OWED] == 0:  # a term that is partly in leaves no choice
            typical = drop_costs(node, scratch, m)
            if frame[HIGH] >= size + m - 1 and may_settle_top(bases, size, m):
                settle_top(
                    nodes, frames, scratch, leaf, control, needs, conflicts, bases, ledger, limits,
                    tops, found, members, depth,
                )  # fmt: skip
                alive = frame[LOW] <= frame[HIGH]
            bounded = alive and frame[HIGH] < size + m - 1  # as the bounds below assume
            if bounded and tries_relaxation(relaxation, dominance, m, last_branch):
                relaxing = limits[LIMIT, frame[LOW]] < INF
            if bounded and (not relaxing or is_in_credit(dominance)):
                # When few columns are to be added to many, the order bound never prunes.
                cap = 2.2 * typical
                if frame[LOW] > size + 3 or m < 12:
                    cap = order_bound(node, frame, scratch, size, floor)
                dominance_bound(
                    inverse[source], inverse[depth], node, frame, scratch, size, floor, cap
                )
                alive, inverse_waits = trim(node, frame, limits, floor), THREADS > 1
            if relaxing:
                dominance = next_debt(dominance, not alive)
        if alive and inverse_waits:
            eliminate(inverse[source], inverse[depth], node, LEFT, m)
        if alive and phase == SCAN:
            eliminate(gram[depth - 1], gram[depth], node, ENTERED, m)
            budget -= 0.0 if two_sided else node_cost(m)
        if alive and relaxing:
            cost = relaxation_bound(
                gram[depth], inverse[depth], inverse[depth + 1], node, frame, scratch, limits,
                size, floor, len(tops) == 1,
            )  # fmt: skip
            alive = frame[LOW] <= frame[HIGH]
            relaxation = relaxation_debt(relaxation, cost, not alive, m, last_branch)
            budget -= 0.3 * cost * node_cost(m)  # only part of it grows with m²
        if not alive:
            depth, phase = depth - 1, EXCLUDE
            continue

        # If only large sizes are left, and no model of them has passed, the RSS decides nothing.
        unmatched = frame[LOW] > size + 3 and limits[LIMIT, frame[LOW]] == INF
        collinear = len(bases) > 0 and two_sided and unmatched
        # With no bounds, and only scans below, the order would save nothing.
        pick = m - 1
        if two_sided or depth == 1 or frame[RULED] > 0 or frame[HIGH] > size + 3:
            pick = choose_branch(
                nodes, frames, scratch, needs, depth, two_sided, relaxing, collinear
            )
        frame[BRANCHED] = started + visited
        if vetoed and frame[OWED] == 0:  # a set that fails takes all its supersets along
            model = members[control[FOUND]]
            start_model(model, leaf, nodes, frames, depth)
            pick = first_in_conflict(model, conflicts, node, m, pick)
            sync()
            model[term_at(node, pick)] = True
            alive = passes(model, conflicts, bases, design, ledger)
        move_last(gram[depth], inverse, node, depth, two_sided, pick, m - 1)
        if not alive:
            phase = EXCLUDE
            continue
        include(gram[depth], node, nodes[depth + 1], m - 1, two_sided and frame[HIGH] > size + 3)
        depth, phase = depth + 1, SCAN
        inherit(nodes, frames, needs, depth)
        if not two_sided:
            rss_left = nodes[depth, SUMS, RSS_FIXED] / nodes[0, SUMS, RSS_FIXED]
            if not (node[GRAM_DIAGONAL, m - 1] > _LEAST_PIVOT and rss_left > _LEAST_PIVOT):
                phase = STUCK
        elif depth + 2 > len(inverse) and frames[depth, HIGH] > size + 3:
            phase = STUCK

    sync()
    if lane() == 0:
        control[DEPTH] = depth
        control[PHASE] = phase
        control[CURSOR] = cursor
        control[NODES] += visited
        control[CLOCK] = started + visited
        control[DOMINANCE_DEBT] = dominance
        control[RELAXATION_DEBT] = relaxation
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


def may_settle_top(bases: Data, size: int, m: int) -> bool:
    """Whether `settle_top` is quick, for a node of `size` fixed and m free columns."""
    if len(bases) == 0:
        return True
    top = 1.0 * (size + m)
    return m * top * top * len(bases[0, 0]) <= _MOST_SETTLING


def settle_top(
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    conflicts: Data,
    bases: Data,
    ledger: Data,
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
            sync()
            if passes(model, conflicts, bases, control[DESIGN], ledger):
                record(found, control, size, rss - margin, rss + margin)
                tighten(limits, tops, size, rss + margin)
            sync()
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
