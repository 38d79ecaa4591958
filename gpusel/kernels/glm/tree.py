"""The depth-first search. A node is the set of models that hold some terms and lack others."""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import invert
from gpusel.kernels.glm.layout import BLOCK, INF, UNDAMPED, Data, Work
from gpusel.kernels.glm.newton import (
    advance_coefficients,
    descend,
    rounding_margin,
    set_newton_step,
    start_at_coefficients,
)
from gpusel.kernels.glm.nodes import (
    check_vetoes,
    close,
    close_lost_ties,
    count_columns,
    find_open_sizes,
    largest_limit,
    leave_out,
    leave_out_alone,
    list_candidates,
    list_columns,
    load_coefficients,
    raise_bounds,
    save_coefficients,
    take_in,
    width_of,
)
from gpusel.kernels.glm.order import apply_order_bound, bound_exits, weigh_exits
from gpusel.kernels.glm.products import set_remainder
from gpusel.kernels.glm.relaxation import apply_relaxation
from gpusel.kernels.glm.search_layout import NONE, Rules, Scratch, Search, Stack
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import LANES, if_less, load, magnitude, store
from gpusel.kernels.signature import Bytes1
from gpusel.states import FREE, IN, OUT

_MOST_STEPS = 60
_EFFORT_OF_A_NODE = 2e4


def fit_listed(
    data: Data, rules: Rules, work: Work, search: Search, m: int, enough: float, gap: float
) -> tuple[float, bool]:
    """`descend` from the listed coefficients or, if those are worse, from the null model's."""
    negligible = search.tune[22] * data.unit
    if not start_at_coefficients(data, work, m, negligible, UNDAMPED) <= search.null_deviance:
        load_coefficients(work, m, rules.null_coefficients)
        start_at_coefficients(data, work, m, negligible, UNDAMPED)
    return descend(data, work, m, negligible, enough, gap * data.unit, _MOST_STEPS)


def lower_limits(search: Search, size: int, deviance: float) -> None:
    """A valid model of this size has no more than this deviance, and only the best is wanted."""
    limits = search.limits
    key = limits[names.SLOPE, size] * deviance + limits[names.SHIFT, size]
    first = 0 if search.by_criterion else size
    stop = limits.shape[1] if search.by_criterion else size + 1
    for other in range(first, stop):
        cutoff = (key * (1.0 + 1e-14) - limits[names.SHIFT, other]) / limits[names.SLOPE, other]
        loss = abs(cutoff) + search.deviance_within
        cutoff += 1e-9 * loss + sqrt(loss * search.least_tie) + search.least_tie
        if cutoff < limits[names.LIMIT, other]:
            limits[names.LIMIT, other] = cutoff


def try_own_model(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> None:
    """Settle the size of the terms that are in. No other valid model of the node has that size."""
    size = stack.facts[level, names.SIZE]
    limit = search.limits[names.LIMIT, size]
    bound = stack.bounds[level, size]
    deviance = INF
    if rules.starts[0] + count_columns(rules, stack, level, IN) <= rules.most_columns:
        search.control[13] += 1
        m = list_columns(rules, stack, scratch, work, level, names.OWN)
        bound, has_met = fit_listed(data, rules, work, search, m, limit, 1e-3)
        deviance = work.sums[layout.DEVIANCE] + rounding_margin(data, work, m)
        if work.sums[layout.MISFITS] == 0.0 and data.largest_offset == 0.0:
            deviance = 0.0
        elif has_met:
            advance_coefficients(work, m, 1.0)
        save_coefficients(work, m, stack.by_column[level, names.OWN])
    stack.bounds[level, size] = INF
    if bound >= limit:
        return

    place = search.control[names.FOUND]
    search.control[names.FOUND] += 1
    for term in range(stack.states.shape[1]):
        search.found[place, term] = stack.states[level, term] == IN
    search.found_bounds[place, 0] = size
    search.found_bounds[place, 1] = bound
    if search.nbest == 1 and stack.facts[level, names.IS_REGULAR]:
        lower_limits(search, size, deviance)
    else:
        search.control[names.UNCOUNTED] += 1


def mark_separated_rows(data: Data, work: Work, m: int, slot: int) -> None:
    """Give the damping 0 to the rows on which a dependency of the other rows does not hold."""
    for k in range(0, data.length, LANES):
        damping = load(work.damping, slot, k)
        store(work.damping, slot, k, if_less(0.0, damping, damping, 1.0))
    if work.sums[layout.KEPT_DEVIANCE] == work.sums[layout.DEVIANCE] and False:
        return
    for j in range(m):
        if work.role[j] != layout.NOTHING:
            continue
        for start in range(0, data.length, BLOCK):
            count = min(BLOCK, data.length - start)
            set_remainder(data, work, j, start, count)
            for k in range(0, count, LANES):
                remainder = magnitude(load(work.block, j, k))
                damping = load(work.damping, slot, start + k)
                store(work.damping, slot, start + k, if_less(1e-6, remainder, 0.0, damping))


def note_basis(rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int, m: int) -> None:
    """Set WIDTH where columns are dependent, and a WALD for the terms that have no statistic."""
    by_term = stack.by_term[level]
    if len(rules.root) > 0:
        by_term[names.WIDTH, :] = 0.0
    price = search.tune[25] * stack.numbers[level, names.THRESHOLD] ** 2
    for j in range(m):
        term = scratch.owner[j]
        if term == NONE:
            continue
        if work.role[j] == layout.NOTHING:
            by_term[names.WALD, term] = price
            by_term[names.RELAXED_WALD, term] = 0.0
        else:
            by_term[names.WALD, term] = -(work.vectors[layout.COEFFICIENTS, j] ** 2) / work.inverse[j, j]
            if len(rules.root) > 0:
                by_term[names.WIDTH, term] += 1.0


def fit_all_terms(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> None:
    """Fit all the terms that are not out, for the plain bound and those on lacking one of them."""
    search.control[14] += 1
    stack.facts[level, names.HAS_FULL_FIT] = True
    m = list_columns(rules, stack, scratch, work, level, names.FULL)
    enough = largest_limit(stack, search, level)
    bound, has_met = fit_listed(data, rules, work, search, m, enough, search.tune[23])
    raise_bounds(stack, level, bound)
    if not has_met or not find_open_sizes(stack, search, level):
        return
    is_exact = work.sums[layout.MISFITS] == 0.0 and data.largest_offset == 0.0
    stack.facts[level, names.IS_SEPARATED] = is_exact
    if is_exact:
        if not invert(data, work, m, UNDAMPED):
            return
        set_newton_step(work, m)
    note_basis(rules, stack, scratch, work, search, level, m)
    count = list_candidates(scratch, work, m)
    weigh_exits(stack, scratch, work, level, m, count)
    if not is_exact:
        room = search.control[names.HIGH] - stack.facts[level, names.SIZE]
        bound_exits(data, stack, scratch, work, level, m, count, room)
        mark_separated_rows(data, work, m, stack.facts[level, names.DAMPING])
        advance_coefficients(work, m, 1.0)
    save_coefficients(work, m, stack.by_column[level, names.FULL])


def decide_terms(
    rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> bool:
    """Put in the terms that every open size needs, and put out the useless. Was any put in?"""
    by_term = stack.by_term[level]
    enough = largest_limit(stack, search, level)
    high = search.control[names.HIGH]
    has_grown = False
    for term in range(stack.states.shape[1]):
        if stack.states[level, term] != FREE:
            continue
        if by_term[names.WITHOUT, term] >= enough or by_term[names.NEEDED_UP_TO, term] >= high:
            take_in(rules, stack, level, term)
            has_grown = True
    for term in range(stack.states.shape[1]):
        too_wide = stack.facts[level, names.SIZE] + by_term[names.WIDTH, term] > high
        if stack.states[level, term] == FREE and (too_wide or by_term[names.USELESS_UP_TO, term] >= high):
            leave_out(rules, stack, level, term)
    if has_grown:
        check_vetoes(rules, stack, scratch, work, level)
    return has_grown


def choose_term(stack: Stack, search: Search, level: int, in_order: bool) -> int:
    """The free term that matters most to the fits or, `in_order`, the first. NONE if none is free."""
    chosen = NONE
    most = -INF
    for term in range(stack.states.shape[1]):
        if stack.states[level, term] != FREE:
            continue
        if in_order:
            return term
        relaxed = stack.by_term[level, names.RELAXED_WALD, term]
        matters = stack.by_term[level, names.WALD, term] + search.tune[24] * relaxed
        if chosen == NONE or matters > most:
            chosen = term
            most = matters
    return chosen


def copy_node(data: Data, stack: Stack, work: Work, level: int) -> None:
    """Copy a node to the next level."""
    for term in range(stack.states.shape[1]):
        stack.states[level + 1, term] = stack.states[level, term]
    for size in range(stack.bounds.shape[1]):
        stack.bounds[level + 1, size] = stack.bounds[level, size]
    for row in range(names.BY_COLUMN):
        for k in range(0, stack.by_column.shape[2], LANES):
            store(stack.by_column[level + 1], row, k, load(stack.by_column[level], row, k))
    for row in range(names.BY_TERM):
        for k in range(0, stack.by_term.shape[2], LANES):
            store(stack.by_term[level + 1], row, k, load(stack.by_term[level], row, k))
    for fact in range(names.FACTS):
        stack.facts[level + 1, fact] = stack.facts[level, fact]
    for number in range(names.NUMBERS):
        stack.numbers[level + 1, number] = stack.numbers[level, number]
    slot = stack.facts[level, names.DAMPING]
    if slot + 1 < len(work.damping):
        stack.facts[level + 1, names.DAMPING] = slot + 1
        for k in range(0, data.length, LANES):
            store(work.damping, slot + 1, k, load(work.damping, slot, k))


def visit(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> bool:
    """Work on the deepest node. Returns False once it is closed."""
    fixed = stack.facts[level, names.SIZE]
    free = count_columns(rules, stack, level, FREE)
    stack.bounds[level, min(fixed + free + 1, stack.bounds.shape[1]) :] = INF
    stack.bounds[level, : min(fixed, stack.bounds.shape[1])] = INF
    in_order = close_lost_ties(stack, search, level)
    if not find_open_sizes(stack, search, level):
        return False
    search.control[names.NODES] += 1
    work.sums[layout.EFFORT] += _EFFORT_OF_A_NODE
    if search.control[names.LOW] == fixed:
        try_own_model(data, rules, stack, scratch, work, search, level)
        if not find_open_sizes(stack, search, level):
            return False

    m = rules.starts[0] + count_columns(rules, stack, level, IN) + free
    can_fit = m <= rules.most_columns and not in_order
    is_scan = search.control[names.HIGH] - fixed <= search.tune[26] and not stack.facts[level, names.HAS_FULL_FIT]
    if can_fit and not is_scan and not stack.facts[level, names.HAS_FULL_FIT]:
        fit_all_terms(data, rules, stack, scratch, work, search, level)
        if not find_open_sizes(stack, search, level):
            return False
    apply_order_bound(stack, scratch, search, level)
    if not find_open_sizes(stack, search, level):
        return False
    if decide_terms(rules, stack, scratch, work, search, level):
        return True

    tries = can_fit and not stack.facts[level, names.IS_SEPARATED]
    branch = stack.numbers[level, names.BRANCH_EFFORT] / (data.length * m * m)
    if tries and search.control[20] > search.tune[27] and not (branch > search.tune[28] and not stack.facts[level, names.RELAXED_HERE]):
        search.control[20] -= int(search.tune[38])
        tries = False
    if tries:
        stack.facts[level, names.RELAXED_HERE] = True
        search.control[15] += 1
        before = work.sums[layout.EFFORT]
        apply_relaxation(data, rules, stack, scratch, work, search, level)
        cost = int(32 * (work.sums[layout.EFFORT] - before) / (data.length * (m + 10) ** 2))
        search.control[20] += cost
        if not find_open_sizes(stack, search, level):
            search.control[16] += 1
            search.control[20] = max(search.control[20] - int(search.tune[29]), 0)
            return False
        if decide_terms(rules, stack, scratch, work, search, level):
            return True

    term = choose_term(stack, search, level, in_order)
    if term == NONE:
        return False
    copy_node(data, stack, work, level)
    search.control[names.DEPTH] += 1
    take_in(rules, stack, level + 1, term)
    check_vetoes(rules, stack, scratch, work, level + 1)
    leave_out(rules, stack, level, term)
    stack.facts[level, names.RELAXED_HERE] = False
    stack.facts[level + 1, names.RELAXED_HERE] = True
    stack.numbers[level, names.BRANCH_EFFORT] = work.sums[layout.EFFORT]
    return True


def start(rules: Rules, stack: Stack, scratch: Scratch, work: Work, state: Bytes1) -> None:
    """Decide the terms of the first level, which are all free, as a subproblem has them."""
    for term in range(len(state)):
        if state[term] == OUT and stack.states[0, term] == FREE:
            leave_out(rules, stack, 0, term)
    for term in range(len(state)):
        if state[term] == IN and stack.states[0, term] == OUT:
            close(stack, 0)
        elif state[term] == IN and stack.states[0, term] == FREE:
            take_in(rules, stack, 0, term)
    check_vetoes(rules, stack, scratch, work, 0)


def search_tree(
    data: Data,
    rules: Rules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    state: Bytes1,
    budget: float,
) -> None:
    """Search until the stack is empty, the budget of multiplications is spent, or models are due.

    Unless it is empty, `state` is that of a new subproblem, for which the first level is ready.
    """
    control = search.control
    if len(state) > 0:
        start(rules, stack, scratch, work, state)
    end = work.sums[layout.EFFORT] + budget
    while control[names.DEPTH] > 0 and not work.halt[0]:
        level = control[names.DEPTH] - 1
        if not visit(data, rules, stack, scratch, work, search, level):
            control[names.DEPTH] = level
            if level > 0:
                began = stack.numbers[level - 1, names.BRANCH_EFFORT]
                stack.numbers[level - 1, names.BRANCH_EFFORT] = work.sums[layout.EFFORT] - began
        is_due = control[names.FOUND] == len(search.found) or control[names.UNCOUNTED] >= search.nbest
        if is_due or work.sums[layout.EFFORT] >= end:
            break


SEARCH_TREE = Kernel(search_tree, vectorise=False)
