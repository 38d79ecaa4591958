"""The splitter: a branch and bound of its own, on fresh QRs, and so right on any data.

It is far slower per node than a descent, so it hands over every subproblem that one can take.
"""

from gpusel.kernels.lanes import LANES, load, root, store
from gpusel.kernels.search.above import dominance_bound, drop_costs, order_bound, trim
from gpusel.kernels.search.descent import importance
from gpusel.kernels.search.householder import (
    column_products,
    cross_products,
    project,
    squared_length,
    triangulate,
)
from gpusel.kernels.search.incumbents import record, term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest
from gpusel.kernels.search.rules import (
    VALID,
    dependent_parent,
    descendant,
    free_parents,
    is_regular,
    judge,
    obey_rules,
    settle_empty,
)
from gpusel.rounding import EPS, EXACT_RSS, RANK_TOLERANCE, tie_width

_ROUNDING = 16 * EPS
# A two-sided descent gets a leaf only if its margin is at most this share of any RSS there,
_MOST_MARGIN = 1e-4
# and the trace of the inverse, which is about the squared condition number, at most this.
_MOST_TRACE = 1e11
# Scanning this many models from below takes about as long as one QR.
_FEW_MODELS = 200.0


def split(columns: Columns, stack: Stack, best: Incumbents, agenda: Agenda) -> float:
    """Take the last open subproblem, and settle it, branch on it, or start a descent.

    Returns the cost, in the units of the budget.
    """
    node, frame, state, limits = stack.nodes[1], stack.frames[1], stack.leaf, best.limits
    pop(stack, agenda)
    if not (obey_rules(columns.lineage, state) and trim(node, frame, limits, 0.0)):
        return 1.0
    pick = settle_empty(columns, state)
    if pick >= 0:
        branch(stack, agenda, pick)
        return 1.0
    size, fixed, m = project(columns, state, agenda)
    rows = len(agenda.work) - size
    cost = 4.0 + (m + fixed) * len(agenda.work) * (fixed + 16) / 2048
    if size > frame[HIGH] or (size < fixed and not columns.overlapping):
        return cost
    if not is_regular(columns, state, size):
        pick = judge(columns, state, agenda, size)
        if pick >= 0:
            branch(stack, agenda, pick)
        if pick != VALID:
            return cost
        project(columns, state, agenda)

    rss = node[SUMS, RSS_FIXED] = squared_length(agenda.work, size, 0)
    spent = describe_free(columns, stack, agenda, size, m)
    if spent >= 0 and rule_out(columns, stack, m):
        open_slot(stack, agenda, 1)
        return cost
    if size >= frame[LOW] and node[BOUND, size] < limits[LIMIT, size]:
        propose(stack, best, size, rss, -1)
    frame[LOW], frame[HIGH] = max(frame[LOW], size + 1), min(frame[HIGH], size + m)
    wide = largest(node, WIDTH, m) > 1.0
    # Unless terms overlap, a model's size is its number of columns, as the bounds assume.
    parents = free_parents(columns, stack, agenda, m) if columns.overlapping else 0
    spanned = -1
    if parents > 0 and not wide:
        spanned = dependent_parent(stack, agenda, size, parents, frame[HIGH] - size)
    additive = not (wide and columns.overlapping) and spanned < 0
    spare = 0 if additive else parents
    ties = drop_ties(stack, best, size, spare) >= 0
    if additive:
        sweep(stack, best, size, m)
    if not trim(node, frame, limits, 0.0):
        return cost

    if rss <= EXACT_RSS:  # every completion ties, and in term order the first found wins
        branch(stack, agenda, term_at(node, m - 1))
        return cost
    room = frame[HIGH] - size
    scannable = additive and not wide and m < stack.gram.shape[1] and room <= len(stack.gram) + 1
    scan_now = room <= 2 or few_models(m, room, m - rows + 1)
    if scannable and scan_now and not (ties and m < rows):
        return cost + start_descent(stack, agenda, size, m, rows, False)
    if spent >= 0 or m >= min(rows, stack.inverse.shape[1]):
        pick = spent if spent >= 0 else strongest(stack, m, node[WIDTH], 2.0 if wide else 1.0)
        if scannable and room <= 3:
            return cost + start_descent(stack, agenda, size, m, rows, False)
        branch(stack, agenda, spanned if spanned >= 0 else pick)
        return cost

    cost += m * m * rows / 2048
    regular, pick = refit(stack, best, agenda, size, m, additive)
    tied = drop_ties(stack, best, size, spare) > 0
    if not trim(node, frame, limits, 0.0):
        return cost
    if tied or rss - node[SUMS, RSS_ALL] <= tie_width(rss):
        branch(stack, agenda, term_at(node, m - 1))
    elif regular and frame[HIGH] - size <= len(stack.inverse) + 1:
        if not additive:
            sweep(stack, best, size, m)
        cost += start_descent(stack, agenda, size, m, m, True)
    elif scannable and frame[HIGH] - size <= 3:
        cost += start_descent(stack, agenda, size, m, m, False)
    else:
        branch(stack, agenda, pick)
    return cost


def pop(stack: Stack, agenda: Agenda) -> None:
    """The last open subproblem becomes the leaf, and the node at depth 1."""
    stack.control[OPEN] -= 1
    stack.control[NODES] += 1
    last, sizes = stack.control[OPEN], agenda.bounds.shape[1]
    for term in range(len(stack.leaf)):
        stack.leaf[term] = agenda.states[last, term]
    for size in range(sizes):
        stack.nodes[1, BOUND, size] = agenda.bounds[last, size]
    stack.frames[1, LOW], stack.frames[1, HIGH] = 0, sizes - 1


def open_slot(stack: Stack, agenda: Agenda, level: int) -> int:
    """A new open subproblem with the leaf's state and a level's bounds. Returns its slot."""
    slot, frame = stack.control[OPEN], stack.frames[level]
    stack.control[OPEN] += 1
    for size in range(agenda.bounds.shape[1]):
        live = frame[LOW] <= size <= frame[HIGH]
        agenda.bounds[slot, size] = stack.nodes[level, BOUND, size] if live else INF
    for term in range(len(stack.leaf)):
        agenda.states[slot, term] = stack.leaf[term]
    return slot


def branch(stack: Stack, agenda: Agenda, term: int) -> None:
    agenda.states[open_slot(stack, agenda, 1), term] = OUT
    agenda.states[open_slot(stack, agenda, 1), term] = IN


def describe_free(columns: Columns, stack: Stack, agenda: Agenda, size: int, m: int) -> int:
    """Fill the node's rows, with the free columns scaled to length 1 again.

    Returns a term with a column that the fixed set has used up, or -1.
    """
    node, frame, work, scale = stack.nodes[1], stack.frames[1], agenda.work, stack.scratch
    column_products(work, size, len(work), m, node, CROSS, GRAM_DIAGONAL)
    j, spent, ruled = 0, -1, False
    for term in range(len(stack.leaf) - 1, -1, -1):
        if stack.leaf[term] == FREE:
            width = columns.starts[term + 1] - columns.starts[term]
            agenda.unmet[term] = width - 1
    for pair in range(len(columns.lineage)):
        term, ancestor = columns.lineage[pair, 0], columns.lineage[pair, 1]
        if stack.leaf[ancestor] == FREE:
            agenda.unmet[term] += columns.starts[ancestor + 1] - columns.starts[ancestor]
    for term in range(len(stack.leaf) - 1, -1, -1):
        width = columns.starts[term + 1] - columns.starts[term]
        for _ in range(width if stack.leaf[term] == FREE else 0):
            length = root(node[GRAM_DIAGONAL, j])
            if length <= RANK_TOLERANCE:
                spent, length = term, INF
            scale[SCALE, j], scale[COST, j] = 1.0 / length, 0.0
            node[CROSS, j] /= length
            node[TERM, j], node[WIDTH, j], node[UNMET, j] = term, width, agenda.unmet[term]
            node[GRAM_DIAGONAL, j], node[ENTERED, j], node[LEFT, j] = 1.0, 0.0, 0.0
            ruled |= agenda.unmet[term] > 0
            j += 1
    for row in range(size, len(work)):
        for k in range(0, m, LANES):
            store(work, row, k + 1, load(work, row, k + 1) * load(scale, SCALE, k))
    frame[COUNT], frame[OWED], frame[RULED] = m, 0, ruled
    return spent


def rule_out(columns: Columns, stack: Stack, m: int) -> bool:
    """Leave out the terms that the fixed set spans and no free term needs. Were there any?"""
    node, any_out, j = stack.nodes[1], False, 0
    while j < m:
        width, left = int(node[WIDTH, j]), 0.0
        for k in range(j, j + width):
            left += stack.scratch[SCALE, k]
        if left == 0.0 and descendant(columns, stack.leaf, term_at(node, j), FREE) < 0:
            stack.leaf[term_at(node, j)], any_out = OUT, True
        j += width
    return any_out


def propose(stack: Stack, best: Incumbents, size: int, rss: float, term: int) -> None:
    """Record the fixed set, with one more term unless that is -1."""
    error = _ROUNDING * (stack.nodes[1, SUMS, RSS_FIXED] + root(rss))
    if rss - error < best.limits[LIMIT, size]:
        model = best.members[stack.control[FOUND]]
        for other in range(len(model)):
            model[other] = stack.leaf[other] == IN or other == term
        record(best.found, stack.control, size, rss - error, rss + error)
        tighten(best.limits, best.tops, size, rss + error)


def sweep(stack: Stack, best: Incumbents, size: int, m: int) -> None:
    """Settle the models of one more column."""
    node, frame = stack.nodes[1], stack.frames[1]
    if (
        frame[LOW] <= size + 1 <= frame[HIGH]
        and node[BOUND, size + 1] < best.limits[LIMIT, size + 1]
    ):
        for j in range(m):
            if node[UNMET, j] == 0.0:
                rss = node[SUMS, RSS_FIXED] - node[CROSS, j] * node[CROSS, j]
                propose(stack, best, size + 1, max(rss, 0.0), term_at(node, j))
    frame[LOW] = max(frame[LOW], size + 2)


def drop_ties(stack: Stack, best: Incumbents, size: int, spare: int) -> int:
    """Settle the sizes at which this subproblem can only tie, and would lose the tie.

    Up to `spare` terms may enter without adding to the size. Returns how many sizes could still
    win a tie, or -1 if none has a rival.
    """
    node, frame, open_ties = stack.nodes[1], stack.frames[1], -1
    for target in range(frame[LOW], frame[HIGH] + 1):
        if best.limits[RIVAL, target] < INF:
            open_ties = max(open_ties, 0)
            if best.limits[RIVAL, target] <= node[BOUND, target] < best.limits[LIMIT, target]:
                if may_precede(stack.leaf, target - size + spare, best.rivals[target]):
                    open_ties += 1
                else:
                    node[BOUND, target] = INF
    return open_ties


def may_precede(state: Data, room: int, rival: Data) -> bool:
    """Whether the first completion of a state, by at most `room` terms, comes before the rival."""
    for term in range(len(state)):
        taken = state[term] == IN or (state[term] == FREE and room > 0)
        room -= state[term] == FREE
        if taken != rival[term]:
            return taken
    return False


def few_models(m: int, room: int, excess: int) -> bool:
    """Whether scanning beats splitting, which must first exclude `excess` columns to get bounds."""
    models = 1.0
    for chosen in range(min(room, m // 2)):
        models *= (m - chosen) / (chosen + 1)
    return models <= _FEW_MODELS * 2.0 ** min(max(excess, 0), 100)


def strongest(stack: Stack, m: int, values: Data, least: float) -> int:
    """The most important term, of those with a column whose value is at least `least`."""
    node, pick, most = stack.nodes[1], 0, -1.0
    for j in range(m):
        value = importance(stack.scratch[COST, j], node[CROSS, j], 1.0)
        if value > most and values[j] >= least:
            pick, most = j, value
    return term_at(node, pick)


def refit(
    stack: Stack, best: Incumbents, agenda: Agenda, size: int, m: int, additive: bool
) -> tuple[bool, int]:
    """Factorise the free columns, and raise the bounds.

    Returns whether a two-sided descent is safe, and the term to branch on otherwise.
    """
    node, frame, scratch = stack.nodes[1], stack.frames[1], stack.scratch
    rss, rss_all = node[SUMS, RSS_FIXED], triangulate(agenda, size, m)
    column_products(agenda.dual, 1, m + 1, m, node, BETA, INVERSE_DIAGONAL)
    drop_costs(node, scratch, m)
    trace, worst = 0.0, 0.0
    for j in range(m):
        trace += node[INVERSE_DIAGONAL, j]
        scratch[RANK, j] = node[INVERSE_DIAGONAL, j] * scratch[SCALE, j] ** 2
        worst = max(worst, scratch[RANK, j])

    # A QR's error grows with the condition number, and a descent's with its square.
    explained, condition = max(rss - rss_all, 0.0), root(worst + trace)
    steady = _ROUNDING * (rss + root(rss))
    sensitive = _ROUNDING * root(explained * rss)
    margin = steady + sensitive * condition + _ROUNDING * trace * explained
    stack.nodes[0, SUMS, MARGIN], node[SUMS, RSS_ALL] = margin, rss_all
    allowed = _MOST_MARGIN * rss_all + EXACT_RSS
    independent = trace <= _MOST_TRACE and 16.0 * worst * EXACT_RSS < 1.0

    # Near a dependency, branch on one of its columns; near an exact fit, on what matters most.
    collinear = not independent or _ROUNDING * m * m * explained <= allowed < margin
    pick = strongest(stack, m, scratch[RANK], 0.01 * worst if collinear else 0.0)

    floor = rss_all - steady - sensitive * min(condition, 1.0 / RANK_TOLERANCE)
    if trim(node, frame, best.limits, floor) and (additive or independent) and condition < INF:
        inverse = stack.inverse[0]
        cross_products(agenda.dual, 1, m + 1, m, inverse)
        floor = rss_all - steady - sensitive * condition
        cap = order_bound(node, frame, scratch, size, floor)
        dominance_bound(inverse, inverse, node, frame, scratch, size, floor, cap)
    return independent and margin <= allowed, pick


def start_descent(
    stack: Stack, agenda: Agenda, size: int, m: int, rows: int, two_sided: bool
) -> float:
    """Make the leaf's Gram matrix from this many rows. Returns the cost."""
    node, control = stack.nodes[1], stack.control
    cross_products(agenda.work, size, size + rows, m, stack.gram[0])
    if not two_sided:
        # Rounding in an elimination is a small change to the matrix that it started from.
        # Taking more than that off the diagonal makes every RSS a lower bound.
        shift = 4.0 * _ROUNDING * (stack.frames[1, HIGH] - size + 1)
        for j in range(m):
            node[GRAM_DIAGONAL, j] = 1.0 - shift - _ROUNDING * stack.scratch[SCALE, j]
        rss = node[SUMS, RSS_FIXED]
        stack.nodes[0, SUMS, MARGIN] = shift * rss + _ROUNDING * root(rss)
        node[SUMS, RSS_ALL] = 0.0
    stack.nodes[0, SUMS, RSS_FIXED] = node[SUMS, RSS_FIXED]
    control[DEPTH], control[PHASE], control[CURSOR] = 1, SCAN, 0
    control[BASE], control[TWO_SIDED] = size, two_sided
    return m * m * rows / 8192
