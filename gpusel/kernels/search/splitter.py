"""The splitter: a branch and bound of its own, which refits each subproblem by a fresh QR.

That makes it right on any data, however collinear. It is far slower for each node than a descent,
so it hands over every subproblem that a descent can take. It holds the subproblem in hand as the
descent's leaf and its node at depth 1, where a descent then finds it.
"""

from gpusel.kernels.lanes import root
from gpusel.kernels.search.above import trim_sizes
from gpusel.kernels.search.backoff import is_in_credit, next_debt
from gpusel.kernels.search.free_columns import (
    close_unreachable,
    describe_free,
    exclude_spanned,
    first_spanned,
    list_free,
)
from gpusel.kernels.search.householder import cross_products, project, squared_length
from gpusel.kernels.search.incumbents import record, term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest
from gpusel.kernels.search.refit import ROUNDING, bound_overlaps, most_important, refit
from gpusel.kernels.search.rules import (
    VALID,
    accepts_twins,
    apply_hierarchy,
    dependent_parent,
    is_regular,
    judge,
    list_free_parents,
    settle_empty,
)
from gpusel.kernels.vetoes import passes
from gpusel.rounding import EXACT_RSS, tie_width

# Scanning this many models from below takes about as long as one QR.
_MODELS_PER_QR = 200.0
# So many multiplications take as long as one small node: in a QR, and in a Gram matrix.
_QR_WORK_PER_NODE = 2048
_GRAM_WORK_PER_NODE = 8192
_NO_RIVALS = -1


def split(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, on_host: bool
) -> float:
    """Take the last open subproblem, and prune it, branch on it, or start a descent on it.

    1. Apply the rules and the bounds that need no arithmetic.
    2. Project the fixed terms out by a QR, and check that they can be part of a valid model.
    3. Describe what that leaves of the free columns.
    4. Settle the model of the fixed terms, those of one more column, and the ties that are lost.
    5. If few columns are to be added, or the free ones have no inverse, go on without one.
    6. Otherwise factorise the free columns, for the bounds and for a two-sided descent.

    `on_host` is False if a GPU is to run the descents. Returns the cost, counted in small nodes.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    state = descent.leaf
    limits = best.limits

    # 1. The checks that need no QR.
    pop_subproblem(descent, agenda)
    if not needs_qr(columns, descent, best, agenda):
        return 1.0

    # 2. The fixed terms. Their rank is `size`, and the other columns are left with so many `rows`.
    # `fixed` and m count the fixed and the free columns.
    size, fixed, m = project(columns, state, agenda)
    rows = len(agenda.work) - size
    # This estimates the time of that QR, in small nodes: a pass over all the columns and rows for
    # each fixed column. The 4 and the 16 allow for the overhead and the copying.
    cost = 4.0 + (m + fixed) * len(agenda.work) * (fixed + 16) / _QR_WORK_PER_NODE
    if not accept_fixed_terms(columns, descent, agenda, size, fixed):
        return cost

    # 3. The free columns. If that excludes a term, start again, so that the hierarchy follows.
    rss = squared_length(agenda.work, size, 0)
    node[SUMS, RSS_FIXED] = rss
    list_free(columns, descent)
    m = describe_free(columns, descent, agenda, size, m)
    if exclude_spanned(columns, state, agenda.widths):
        open_slot(descent, agenda, 1)
        return cost
    # What is left of a term can make a fixed one redundant. Such a model is invalid, and the driver
    # puts its twin in its place. A GPU must find the twin itself, which a tolerance would prevent.
    # SHRINK is 1 − tolerance, and is the same at every size.
    has_tolerance = limits[SHRINK, 0] < 1.0
    even_partly = not accepts_twins(columns, best) or (not on_host and has_tolerance)
    spanned = first_spanned(columns, state, agenda.widths, even_partly)

    # 4. The smallest models, and the ties.
    if size >= frame[LOW] and node[BOUND, size] < limits[LIMIT, size]:
        propose(columns, descent, best, agenda, size, rss, NONE)
    frame[LOW] = max(frame[LOW], size + 1)
    frame[HIGH] = min(frame[HIGH], size + m)
    wide = largest(node, WIDTH, m) > 1.0
    additive, overlap, spare = find_overlap(columns, descent, agenda, size, m, wide, spanned)
    has_rivals = drop_lost_ties(descent, best, size, spare) != _NO_RIVALS
    if additive:
        settle_one_more(columns, descent, best, agenda, size, m)
    if not trim_sizes(node, frame, limits, 0.0):
        return cost
    if rss <= EXACT_RSS:  # every larger model ties, and in the order of terms the first one wins
        # The free columns are in reverse, so the last one belongs to the first free term.
        branch(descent, agenda, term_at(node, m - 1))
        return cost

    # 5. Without an inverse, only a descent from below can take the subproblem.
    # `room` is the most columns that a model of a live size adds to the fixed ones.
    room = frame[HIGH] - size
    # A descent needs a level of G for each column that it adds, but for the last pair.
    fits_arrays = m < descent.gram.shape[1] and room <= len(descent.gram) + 1
    can_scan = additive and not wide and fits_arrays
    # One pair scan settles a room of 2. An inverse needs m < rows, and so m − rows + 1 exclusions.
    is_quick_to_scan = room <= 2 or has_few_models(m, room, m - rows + 1)
    # With rivals, an inverse is worth having, since its bounds can show that a tie is lost.
    if can_scan and is_quick_to_scan and not (has_rivals and m < rows):
        return cost + start_descent(descent, agenda, size, m, rows, False)
    has_no_inverse = m >= min(rows, descent.inverse.shape[1])
    if has_no_inverse:
        # A room of 3 takes only one pair scan for each column, which needs no bounds.
        if can_scan and room <= 3:
            return cost + start_descent(descent, agenda, size, m, rows, False)
        # Terms of several columns go first, as a descent from below cannot take them.
        # The last argument is the least width that counts.
        pick = most_important(descent, m, node[WIDTH], 2.0 if wide else 1.0)
        branch(descent, agenda, pick if overlap == NONE else overlap)
        return cost

    # 6. With an inverse.
    return cost + split_by_inverse(
        columns, descent, best, agenda, on_host, size, spanned, spare, wide, additive, can_scan
    )


def needs_qr(columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda) -> bool:
    """Whether the subproblem in hand survives all the checks that need no arithmetic.

    It is dropped if it breaks the hierarchy, if its inherited bounds reach the cutoffs, or if its
    fixed terms are vetoed. It is branched on here if a term without columns is still undecided.
    """
    if not apply_hierarchy(columns.lineage, descent.leaf):
        return False
    if not trim_sizes(descent.nodes[1], descent.frames[1], best.limits, 0.0):
        return False
    if not write_and_test(columns, descent, best, agenda, NONE):
        return False
    deciding_term = settle_empty(columns, descent.leaf)
    if deciding_term != NONE:
        branch(descent, agenda, deciding_term)
        return False
    return True


def accept_fixed_terms(
    columns: Columns, descent: Descent, agenda: Agenda, rank: int, fixed: int
) -> bool:
    """Whether the fixed terms of the subproblem in hand are a valid model, and not too large.

    `project` has just found that their `fixed` columns have this `rank`. If their validity depends
    on a term that is still free, this branches on that term, and returns False.
    """
    state = descent.leaf
    is_too_large = rank > descent.frames[1, HIGH]
    is_wrongly_dependent = rank < fixed and not columns.overlapping
    if is_too_large or is_wrongly_dependent or agenda.halt[0]:
        return False
    if is_regular(columns, state, rank):
        return True
    verdict = judge(columns, state, agenda, rank)
    # VALID and INVALID are negative. Any other verdict is the term to branch on.
    if verdict >= 0:
        branch(descent, agenda, verdict)
    if verdict != VALID:
        return False
    project(columns, state, agenda)  # again, since `judge` has overwritten the work array
    return True


def find_overlap(
    columns: Columns, descent: Descent, agenda: Agenda, size: int, m: int, wide: bool, spanned: int
) -> tuple[bool, int, int]:
    """Find whether each of a subproblem's m free columns adds 1 to the size of any valid model.

    The bounds assume that. It can fail where the hierarchy lets a model hold dependent terms.
    `size` is the rank of the fixed terms, `wide` says whether a free term has several columns, and
    `spanned` is a free term that the fixed ones span, or NONE.

    Returns whether the sizes are additive in that way; a term in a dependency to branch on, or
    NONE; and how many terms at most could enter without adding to the size.
    """
    parents = 0
    if columns.overlapping:
        parents = list_free_parents(columns, descent, agenda, m)
    overlap = spanned
    if parents > 0 and not wide and spanned == NONE:
        room = descent.frames[1, HIGH] - size
        overlap = dependent_parent(descent, agenda, size, parents, room)

    if overlap == NONE and not (wide and columns.overlapping):
        return True, NONE, 0
    # Only a parent can enter without adding to the size. Beside a spanned term, the parents' count
    # may be too low, so the number of all the terms stands in.
    spare = parents if spanned == NONE else len(descent.leaf)
    return False, overlap, spare


def split_by_inverse(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    on_host: bool,
    size: int,
    spanned: int,
    spare: int,
    wide: bool,
    additive: bool,
    can_scan: bool,
) -> float:
    """The last part of `split`: refit the free columns, and prune, start a descent or branch.

    on_host   whether the CPU runs the descents. Only it can take one that may run out of levels
    size      the rank of the fixed terms
    spanned   a free term that they span, or NONE
    spare     how many terms at most could enter without adding to the size
    wide      whether any free term has several columns
    additive  whether each free column adds 1 to the size of any valid model
    can_scan  whether a descent from below could take the subproblem

    Returns the cost, counted in small nodes.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    m = frame[COUNT]
    cost_of_qr = m * m * (len(agenda.work) - size) / _QR_WORK_PER_NODE
    cost = cost_of_qr

    # 1. Raise the bounds.
    is_well_conditioned, has_dependency, pick = refit(descent, best.limits, agenda, size, additive)
    # A descent cannot take a term that the fixed ones span, so it must be branched on first.
    if spanned != NONE:
        is_well_conditioned = False
        pick = spanned
    if is_well_conditioned and wide:
        close_unreachable(descent, agenda.widths, size)
    # The result counts the sizes at which a tie can still be won. It is negative without rivals.
    may_win_tie = drop_lost_ties(descent, best, size, spare) > 0
    if not trim_sizes(node, frame, best.limits, 0.0):
        return cost

    # 2. Ties go to the terms that come first, so settle them by branching on the first free term.
    rss = node[SUMS, RSS_FIXED]
    # If all the free columns together gain no more than a tie's width, so does any set of them.
    all_models_tie = rss - node[SUMS, RSS_ALL] <= tie_width(rss)
    if may_win_tie or all_models_tie:
        # The free columns are in reverse, so the last one belongs to that term.
        branch(descent, agenda, term_at(node, m - 1))
        return cost

    # 3. Start a descent if one can take the subproblem. The free columns are now a triangle.
    # `room` is the most columns that a model of a live size adds to the fixed ones.
    room = frame[HIGH] - size
    if is_well_conditioned and (on_host or room <= len(descent.inverse)):
        if not additive:  # if it is additive, `split` has done this already
            settle_one_more(columns, descent, best, agenda, size, m)
        return cost + start_descent(descent, agenda, size, m, m, True)
    # A room of 3 takes only one pair scan for each column, so a descent from below will do.
    if can_scan and room <= 3:
        return cost + start_descent(descent, agenda, size, m, m, False)

    # 4. Otherwise branch, unless a bound that allows for dependent columns prunes.
    alive = True
    if has_dependency or spanned != NONE:
        # The debt is high if that bound has seldom pruned of late.
        debt = descent.control[OVERLAP_DEBT]
        # Splitting overlapping factors is costly, so they always get the bound.
        if wide or is_in_credit(debt):
            cost += cost_of_qr
            pick = bound_overlaps(columns, descent, best, agenda, size, pick)
            alive = trim_sizes(node, frame, best.limits, 0.0)
        descent.control[OVERLAP_DEBT] = next_debt(debt, not alive)
    if alive:
        branch(descent, agenda, pick)
    return cost


def pop_subproblem(descent: Descent, agenda: Agenda) -> None:
    """Take the last open subproblem off the agenda, for the splitter to work on.

    Its state becomes the descent's leaf, and its bounds those of the node at depth 1, in which all
    sizes count as live at first.
    """
    descent.control[OPEN] -= 1
    descent.control[NODES] += 1
    slot = descent.control[OPEN]
    sizes = agenda.bounds.shape[1]
    for term in range(len(descent.leaf)):
        descent.leaf[term] = agenda.states[slot, term]
    for size in range(sizes):
        descent.nodes[1, BOUND, size] = agenda.bounds[slot, size]
    descent.frames[1, LOW] = 0
    descent.frames[1, HIGH] = sizes - 1


def open_slot(descent: Descent, agenda: Agenda, level: int) -> int:
    """Add an open subproblem to the agenda, and return its slot, so that the caller can narrow it.

    It gets the state of the descent's leaf, and the bounds of the node at `level`. A size that is
    not live there gets an infinite bound.
    """
    slot = descent.control[OPEN]
    descent.control[OPEN] += 1
    frame = descent.frames[level]
    for size in range(agenda.bounds.shape[1]):
        is_live = frame[LOW] <= size <= frame[HIGH]
        agenda.bounds[slot, size] = descent.nodes[level, BOUND, size] if is_live else INF
    for term in range(len(descent.leaf)):
        agenda.states[slot, term] = descent.leaf[term]
    return slot


def branch(descent: Descent, agenda: Agenda, term: int) -> None:
    """Replace the splitter's subproblem by two open ones: without a free term, and with it.

    The agenda is last in and first out, so the one with the term is searched first.
    """
    slot_without = open_slot(descent, agenda, 1)
    agenda.states[slot_without, term] = OUT
    slot_with = open_slot(descent, agenda, 1)
    agenda.states[slot_with, term] = IN


def write_and_test(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, extra_term: int
) -> bool:
    """Whether the splitter's fixed terms, with `extra_term` unless that is NONE, pass the vetoes.

    The model is written in the next free row of `best.members`, where `record` can then keep it.
    """
    model = best.members[descent.control[FOUND]]
    for term in range(len(model)):
        model[term] = descent.leaf[term] == IN or term == extra_term
    return passes(model, columns.conflicts, columns.bases, descent.control[DESIGN], agenda.ledger)


def propose(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    size: int,
    rss: float,
    extra_term: int,
) -> None:
    """Record the model of the splitter's fixed terms, with `extra_term` unless that is NONE.

    It has this size and, up to rounding, this RSS. It is kept, and lowers the cutoffs, only if it
    may beat the cutoff of its size and passes the vetoes.
    """
    # This is the most by which rounding in the QR can have changed the RSS.
    error = ROUNDING * (descent.nodes[1, SUMS, RSS_FIXED] + root(rss))
    may_win = rss - error < best.limits[LIMIT, size]
    if may_win and write_and_test(columns, descent, best, agenda, extra_term):
        record(best.found, descent.control, size, rss - error, rss + error)
        tighten(best.limits, best.tops, size, rss + error)


def settle_one_more(
    columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda, size: int, m: int
) -> None:
    """Settle the size + 1 of the splitter's subproblem, by trying each of its m free columns alone.

    The free columns have length 1, so adding column j lowers the RSS of the fixed terms by c_j².

    The fixed terms have this `size`. A descent starts at two more columns, and so would miss these
    models.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    target = size + 1
    if frame[LOW] <= target <= frame[HIGH] and node[BOUND, target] < best.limits[LIMIT, target]:
        for j in range(m):
            can_enter_alone = node[UNMET, j] == 0.0
            if can_enter_alone:
                rss = node[SUMS, RSS_FIXED] - node[CROSS, j] * node[CROSS, j]
                propose(columns, descent, best, agenda, target, max(rss, 0.0), term_at(node, j))
    frame[LOW] = max(frame[LOW], target + 1)


def drop_lost_ties(descent: Descent, best: Incumbents, size: int, spare: int) -> int:
    """Settle the sizes at which the splitter's subproblem can at best tie, and would lose the tie.

    A tie goes to the model whose terms come first. Once ties flood in, the host names a rival for
    each size, which a tying model must come before. The subproblem's fixed terms have this `size`,
    and up to `spare` terms may enter without adding to it.

    Returns at how many sizes it could still win a tie, or _NO_RIVALS if no live size has a rival.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    limits = best.limits
    has_rivals = False
    open_ties = 0
    for target in range(frame[LOW], frame[HIGH] + 1):
        # RIVAL is the RSS from which a model can only tie. It is infinite if the size has no rival.
        if limits[RIVAL, target] < INF:
            has_rivals = True
            can_only_tie = limits[RIVAL, target] <= node[BOUND, target] < limits[LIMIT, target]
            if can_only_tie:
                # A model of this size adds at most target − size + spare of the free terms.
                if may_precede(descent.leaf, target - size + spare, best.rivals[target]):
                    open_ties += 1
                else:
                    node[BOUND, target] = INF
    return open_ties if has_rivals else _NO_RIVALS


def may_precede(state: State, room: int, rival: Model) -> bool:
    """Whether any model of a subproblem could win a tie against `rival`. Both have shape (terms,).

    Of two models, the one that holds the first term in which they differ comes first. The earliest
    model of the subproblem holds its fixed terms, and its first `room` free ones.
    """
    for term in range(len(state)):
        is_held = state[term] == IN
        if state[term] == FREE:
            is_held = room > 0
            room -= 1
        if is_held != rival[term]:
            return is_held
    return False


def has_few_models(m: int, room: int, excess: int) -> bool:
    """Whether scanning every way to add `room` of m free columns is quicker than splitting.

    There are C(m, room) ways. The splitter has no bounds until it has excluded `excess` columns, as
    there are too few rows for an inverse, so it would need about 2^excess QRs.
    """
    models = 1.0
    # The count is largest at m // 2 columns, and smaller models must be scanned too.
    for chosen in range(min(room, m // 2)):
        models *= (m - chosen) / (chosen + 1)
    # The exponent is capped so that the power cannot overflow.
    qrs = 2.0 ** min(max(excess, 0), 100)
    return models <= _MODELS_PER_QR * qrs


def start_descent(
    descent: Descent, agenda: Agenda, size: int, m: int, rows: int, two_sided: bool
) -> float:
    """Make the splitter's subproblem the leaf of a new descent. Returns the cost, in small nodes.

    Its fixed terms have the rank `size`. Its m free columns lie in the next `rows` rows of the work
    array, from which their Gram matrix is made. A `two_sided` descent has its H from the refit.
    """
    node = descent.nodes[1]
    control = descent.control
    cross_products(agenda.work, size, size + rows, m, descent.gram[0], agenda.halt)
    if not two_sided:
        # Rounding in an elimination is a small change to the matrix that it started from.
        # Taking more than that off the diagonal makes every RSS a lower bound.
        eliminations = descent.frames[1, HIGH] - size + 1
        # The 4 is a safety factor. A column that was lengthened by SCALE has so much more error.
        shift = 4.0 * ROUNDING * eliminations
        for j in range(m):
            node[GRAM_DIAGONAL, j] = 1.0 - shift - ROUNDING * descent.scratch[SCALE, j]
        rss = node[SUMS, RSS_FIXED]
        descent.nodes[0, SUMS, MARGIN] = shift * rss + ROUNDING * root(rss)
        # Without H, the RSS with all the columns is not known, and 0 is its only bound.
        node[SUMS, RSS_ALL] = 0.0
    # Level 0 keeps the leaf's RSS, against which the descent measures its loss of digits.
    descent.nodes[0, SUMS, RSS_FIXED] = node[SUMS, RSS_FIXED]
    control[DEPTH] = 1
    control[PHASE] = SCAN
    control[CURSOR] = 0
    control[BASE] = size
    control[TWO_SIDED] = two_sided
    return m * m * rows / _GRAM_WORK_PER_NODE
