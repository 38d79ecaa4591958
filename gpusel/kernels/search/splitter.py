"""The splitter: a branch and bound of its own, on fresh QRs, and so right on any data.

It is far slower per node than a descent, so it hands over every subproblem that one can take.
"""

from gpusel.kernels.lanes import root
from gpusel.kernels.search.above import trim
from gpusel.kernels.search.backoff import is_in_credit, next_debt
from gpusel.kernels.search.free_columns import (
    close_unreachable,
    describe_free,
    list_free,
    rule_out,
    used_up,
)
from gpusel.kernels.search.householder import cross_products, project, squared_length
from gpusel.kernels.search.incumbents import record, term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest
from gpusel.kernels.search.refit import ROUNDING, bound_overlaps, refit, strongest
from gpusel.kernels.search.rules import (
    VALID,
    accepts_twins,
    dependent_parent,
    free_parents,
    is_regular,
    judge,
    obey_rules,
    settle_empty,
)
from gpusel.kernels.vetoes import passes
from gpusel.rounding import EXACT_RSS, tie_width

# Scanning this many models from below takes about as long as one QR.
_FEW_MODELS = 200.0


def split(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, on_host: bool
) -> float:
    """Take the last open subproblem, and settle it, branch on it, or start a descent.

    Only the host can take a descent that may run out of levels. Returns the cost, in the units
    of the budget.
    """
    node, frame, state, limits = descent.nodes[1], descent.frames[1], descent.leaf, best.limits
    pop(descent, agenda)
    if not (obey_rules(columns.lineage, state) and trim(node, frame, limits, 0.0)):
        return 1.0
    if not write_model(columns, descent, best, agenda, -1):
        return 1.0
    pick = settle_empty(columns, state)
    if pick >= 0:
        branch(descent, agenda, pick)
        return 1.0
    size, fixed, m = project(columns, state, agenda)
    rows = len(agenda.work) - size
    cost = 4.0 + (m + fixed) * len(agenda.work) * (fixed + 16) / 2048
    if size > frame[HIGH] or (size < fixed and not columns.overlapping) or agenda.halt[0]:
        return cost
    if not is_regular(columns, state, size):
        pick = judge(columns, state, agenda, size)
        if pick >= 0:
            branch(descent, agenda, pick)
        if pick != VALID:
            return cost
        project(columns, state, agenda)

    rss = node[SUMS, RSS_FIXED] = squared_length(agenda.work, size, 0)
    list_free(columns, descent)
    m = describe_free(columns, descent, agenda, size, m)
    if rule_out(columns, state, agenda.widths):
        open_slot(descent, agenda, 1)
        return cost
    # What is left of a term can make a fixed one redundant. Such a model is invalid, and the driver
    # puts its twin in its place. A GPU must find the twin itself, which a tolerance would prevent.
    strict = not accepts_twins(columns, best) or (not on_host and limits[SHRINK, 0] < 1.0)
    spent = used_up(columns, state, agenda.widths, strict)
    if size >= frame[LOW] and node[BOUND, size] < limits[LIMIT, size]:
        propose(columns, descent, best, agenda, size, rss, -1)
    frame[LOW], frame[HIGH] = max(frame[LOW], size + 1), min(frame[HIGH], size + m)
    wide = largest(node, WIDTH, m) > 1.0
    # Unless terms overlap, a model's size is its number of columns, as the bounds assume.
    parents = free_parents(columns, descent, agenda, m) if columns.overlapping else 0
    spanned = spent
    if parents > 0 and not wide and spent < 0:
        spanned = dependent_parent(descent, agenda, size, parents, frame[HIGH] - size)
    additive = not (wide and columns.overlapping) and spanned < 0
    spare = 0 if additive else parents if spent < 0 else len(state)
    ties = drop_ties(descent, best, size, spare) >= 0
    if additive:
        sweep(columns, descent, best, agenda, size, m)
    if not trim(node, frame, limits, 0.0):
        return cost

    if rss <= EXACT_RSS:  # every completion ties, and in term order the first found wins
        branch(descent, agenda, term_at(node, m - 1))
        return cost
    room = frame[HIGH] - size
    scannable = (
        additive and not wide and m < descent.gram.shape[1] and room <= len(descent.gram) + 1
    )
    scan_now = room <= 2 or few_models(m, room, m - rows + 1)
    if scannable and scan_now and not (ties and m < rows):
        return cost + start_descent(descent, agenda, size, m, rows, False)
    if m >= min(rows, descent.inverse.shape[1]):
        pick = strongest(descent, m, node[WIDTH], 2.0 if wide else 1.0)
        if scannable and room <= 3:
            return cost + start_descent(descent, agenda, size, m, rows, False)
        branch(descent, agenda, spanned if spanned >= 0 else pick)
        return cost

    cost += m * m * rows / 2048
    regular, dependent, pick = refit(descent, limits, agenda, size, additive)
    if spent >= 0:
        regular, pick = False, spent
    if regular and wide:
        close_unreachable(descent, agenda.widths, size)
    tied = drop_ties(descent, best, size, spare) > 0
    if not trim(node, frame, limits, 0.0):
        return cost
    if tied or rss - node[SUMS, RSS_ALL] <= tie_width(rss):
        branch(descent, agenda, term_at(node, m - 1))
    elif regular and (on_host or frame[HIGH] - size <= len(descent.inverse)):
        if not additive:
            sweep(columns, descent, best, agenda, size, m)
        cost += start_descent(descent, agenda, size, m, m, True)
    elif scannable and frame[HIGH] - size <= 3:
        cost += start_descent(descent, agenda, size, m, m, False)
    else:
        alive, debt = True, descent.control[OVERLAP_DEBT]
        if dependent or spent >= 0:
            # Left whole, overlapping factors are dear to split. Single columns are not.
            if wide or is_in_credit(debt):
                cost += m * m * rows / 2048
                pick = bound_overlaps(columns, descent, best, agenda, size, pick)
                alive = trim(node, frame, limits, 0.0)
            descent.control[OVERLAP_DEBT] = next_debt(debt, not alive)
        if alive:
            branch(descent, agenda, pick)
    return cost


def pop(descent: Descent, agenda: Agenda) -> None:
    """The last open subproblem becomes the leaf, and the node at depth 1."""
    descent.control[OPEN] -= 1
    descent.control[NODES] += 1
    last, sizes = descent.control[OPEN], agenda.bounds.shape[1]
    for term in range(len(descent.leaf)):
        descent.leaf[term] = agenda.states[last, term]
    for size in range(sizes):
        descent.nodes[1, BOUND, size] = agenda.bounds[last, size]
    descent.frames[1, LOW], descent.frames[1, HIGH] = 0, sizes - 1


def open_slot(descent: Descent, agenda: Agenda, level: int) -> int:
    """A new open subproblem with the leaf's state and a level's bounds. Returns its slot."""
    slot, frame = descent.control[OPEN], descent.frames[level]
    descent.control[OPEN] += 1
    for size in range(agenda.bounds.shape[1]):
        live = frame[LOW] <= size <= frame[HIGH]
        agenda.bounds[slot, size] = descent.nodes[level, BOUND, size] if live else INF
    for term in range(len(descent.leaf)):
        agenda.states[slot, term] = descent.leaf[term]
    return slot


def branch(descent: Descent, agenda: Agenda, term: int) -> None:
    agenda.states[open_slot(descent, agenda, 1), term] = OUT
    agenda.states[open_slot(descent, agenda, 1), term] = IN


def write_model(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, term: int
) -> bool:
    """Write down the fixed set, with one more term unless that is -1. Does it pass the vetoes?"""
    model = best.members[descent.control[FOUND]]
    for other in range(len(model)):
        model[other] = descent.leaf[other] == IN or other == term
    return passes(model, columns.conflicts, columns.bases, descent.control[DESIGN], agenda.ledger)


def propose(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    size: int,
    rss: float,
    term: int,
) -> None:
    """Record the fixed set, with one more term unless that is -1."""
    error = ROUNDING * (descent.nodes[1, SUMS, RSS_FIXED] + root(rss))
    if rss - error < best.limits[LIMIT, size] and write_model(columns, descent, best, agenda, term):
        record(best.found, descent.control, size, rss - error, rss + error)
        tighten(best.limits, best.tops, size, rss + error)


def sweep(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, size: int, m: int
) -> None:
    """Settle the models of one more column."""
    node, frame = descent.nodes[1], descent.frames[1]
    if (
        frame[LOW] <= size + 1 <= frame[HIGH]
        and node[BOUND, size + 1] < best.limits[LIMIT, size + 1]
    ):
        for j in range(m):
            if node[UNMET, j] == 0.0:
                rss = node[SUMS, RSS_FIXED] - node[CROSS, j] * node[CROSS, j]
                propose(columns, descent, best, agenda, size + 1, max(rss, 0.0), term_at(node, j))
    frame[LOW] = max(frame[LOW], size + 2)


def drop_ties(descent: Descent, best: Incumbents, size: int, spare: int) -> int:
    """Settle the sizes at which this subproblem can only tie, and would lose the tie.

    Up to `spare` terms may enter without adding to the size. Returns how many sizes could still
    win a tie, or -1 if none has a rival.
    """
    node, frame, open_ties = descent.nodes[1], descent.frames[1], -1
    for target in range(frame[LOW], frame[HIGH] + 1):
        if best.limits[RIVAL, target] < INF:
            open_ties = max(open_ties, 0)
            if best.limits[RIVAL, target] <= node[BOUND, target] < best.limits[LIMIT, target]:
                if may_precede(descent.leaf, target - size + spare, best.rivals[target]):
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


def start_descent(
    descent: Descent, agenda: Agenda, size: int, m: int, rows: int, two_sided: bool
) -> float:
    """Make the leaf's Gram matrix from this many rows. Returns the cost."""
    node, control = descent.nodes[1], descent.control
    cross_products(agenda.work, size, size + rows, m, descent.gram[0], agenda.halt)
    if not two_sided:
        # Rounding in an elimination is a small change to the matrix that it started from.
        # Taking more than that off the diagonal makes every RSS a lower bound.
        shift = 4.0 * ROUNDING * (descent.frames[1, HIGH] - size + 1)
        for j in range(m):
            node[GRAM_DIAGONAL, j] = 1.0 - shift - ROUNDING * descent.scratch[SCALE, j]
        rss = node[SUMS, RSS_FIXED]
        descent.nodes[0, SUMS, MARGIN] = shift * rss + ROUNDING * root(rss)
        node[SUMS, RSS_ALL] = 0.0
    descent.nodes[0, SUMS, RSS_FIXED] = node[SUMS, RSS_FIXED]
    control[DEPTH], control[PHASE], control[CURSOR] = 1, SCAN, 0
    control[BASE], control[TWO_SIDED] = size, two_sided
    return m * m * rows / 8192
