"""The depth-first branch and bound for logistic and Poisson models.

A node is the set of models that hold some terms and lack others, and `level` is its place on the
stack. A size is open while the node's bound on its deviance is below the limit. LOW and HIGH are
the least and the largest open size. The full fit is that of all the terms that are not out.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.backoff import in_units, settle_debt, tries_relaxation
from gpusel.kernels.glm.fits import fit_all_terms, try_own_model
from gpusel.kernels.glm.layout import INF, Data, Work
from gpusel.kernels.glm.nodes import (
    check_vetoes,
    close,
    close_lost_ties,
    close_up_to,
    count_columns,
    find_open_sizes,
    largest_limit,
    leave_out,
    take_in,
)
from gpusel.kernels.glm.order import apply_order_bound
from gpusel.kernels.glm.relaxation import apply_relaxation
from gpusel.kernels.glm.search_layout import NONE, Scratch, Search, Stack, TermRules
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import LANES, load, store
from gpusel.kernels.signature import Bytes1
from gpusel.states import FREE, IN, OUT

_WEIGHT_OF_RELAXED = 2.3  # in choosing a term, beside 1 for the full fit
_EFFORT_OF_A_NODE = 2e4
_EFFORT_OF_A_TERM = 200.0


def decide_terms(
    rules: TermRules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> bool:
    """Decide those free terms of the node at `level` that its bounds leave no choice about.

    A term is put in if no model without it can win at any open size. It is put out if no model with
    it can, or if it is too wide for the largest open size. That spares a branch for each. Returns
    whether any term was put in, in which case the node must be visited anew.
    """
    by_term = stack.by_term[level]
    # WITHOUT bounds the models that lack a term. Once it reaches this, none of them can win.
    enough = largest_limit(stack, search, level)
    high = search.control[names.HIGH]
    has_grown = False
    for term in range(stack.states.shape[1]):
        is_needed = (
            by_term[names.WITHOUT, term] >= enough or by_term[names.NEEDED_UP_TO, term] >= high
        )
        if is_needed and stack.states[level, term] == FREE:
            take_in(rules, stack, level, term)
            has_grown = True
    for term in range(stack.states.shape[1]):
        is_too_wide = stack.facts[level, names.SIZE] + by_term[names.WIDTH, term] > high
        is_useless = is_too_wide or by_term[names.USELESS_UP_TO, term] >= high
        if is_useless and stack.states[level, term] == FREE:
            leave_out(rules, stack, level, term)
    if has_grown:
        check_vetoes(rules, stack, scratch, work, level)
    return has_grown


def choose_term(stack: Stack, level: int, in_order: bool) -> int:
    """The free term on which the node at `level` should branch, or NONE if there is none.

    It is the one with the largest Wald statistics in the full fit and the relaxed fit, since the
    branch without it is then soon pruned. With `in_order` it is the first free term instead, which
    settles ties soonest.
    """
    chosen = NONE
    most = -INF
    for term in range(stack.states.shape[1]):
        if stack.states[level, term] != FREE:
            continue
        if in_order:
            return term
        relaxed = stack.by_term[level, names.RELAXED_WALD, term]
        matters = stack.by_term[level, names.WALD, term] + _WEIGHT_OF_RELAXED * relaxed
        if chosen == NONE or matters > most:
            chosen = term
            most = matters
    return chosen


def copy_node(data: Data, stack: Stack, work: Work, level: int) -> None:
    """Copy the node at `level` to the next level, where it is to become that node's child.

    The child gets its own copy of the rows' damping if there is a slot left for one. Otherwise it
    shares its parent's.
    """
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


def branch(
    data: Data, rules: TermRules, stack: Stack, scratch: Scratch, work: Work, level: int, term: int
) -> None:
    """Split the node at `level` on a free term.

    The next level gets the models that hold the term, and is searched first. This level keeps the
    models that lack it.
    """
    copy_node(data, stack, work, level)
    take_in(rules, stack, level + 1, term)
    check_vetoes(rules, stack, scratch, work, level + 1)
    # The child has finished no branch of its own yet.
    stack.numbers[level + 1, names.BRANCH_EFFORT] = 0.0
    leave_out(rules, stack, level, term)
    # Note the effort so far, from which `search_tree` later finds what the branch took.
    stack.numbers[level, names.BRANCH_EFFORT] = work.sums[layout.EFFORT]


def wants_full_fit(stack: Stack, search: Search, level: int) -> bool:
    """Whether the node at `level` should fit all its terms that are not out, for its bounds.

    It need not if its last such fit still holds. Nor is it worth it if that fit separated all the
    rows, so that a new one is likely to bound nothing, and the node has room for only one more
    column.
    """
    if stack.facts[level, names.HAS_FULL_FIT]:
        return False
    room = search.control[names.HIGH] - stack.facts[level, names.SIZE]
    return room > 1 or not stack.facts[level, names.FITS_ANYTHING]


def try_relaxation(
    data: Data,
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    level: int,
    m: int,
) -> None:
    """Apply the relaxation bound to the node at `level`, unless it is unlikely to repay its cost.

    The node has m columns that are not out. The bound cannot prune before there is a limit, or if
    those columns fit any response. Otherwise `backoff` decides, by the debt that is updated here.
    """
    has_limit = search.limits[names.LIMIT, search.control[names.LOW]] < INF
    last_branch = in_units(data, m, stack.numbers[level, names.BRANCH_EFFORT])
    can_bound = has_limit and not stack.facts[level, names.FITS_ANYTHING]
    if not (can_bound and tries_relaxation(search, last_branch)):
        # The relaxed fit of a node further up would mislead the choice of a branch.
        stack.by_term[level, names.RELAXED_WALD, :] = 0.0
        return
    before = work.sums[layout.EFFORT]
    apply_relaxation(data, rules, stack, scratch, work, search, level)
    cost = in_units(data, m, work.sums[layout.EFFORT] - before)
    settle_debt(search, cost, not find_open_sizes(stack, search, level))


def visit(
    data: Data,
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    level: int,
) -> bool:
    """Bound the deepest node, at `level`, until it is closed, gains terms or branches.

    Returns False if it is closed, which means that it can hold no more winners. Otherwise the
    search goes on with this node again, or with its new child.
    """
    # 1. Close the sizes that its models cannot have, and those that could only lose a tie.
    fixed = stack.facts[level, names.SIZE]
    free_columns = count_columns(rules, stack, level, FREE)
    close_up_to(stack, level, fixed - 1)
    for size in range(fixed + free_columns + 1, stack.bounds.shape[1]):
        stack.bounds[level, size] = INF
    can_only_tie = close_lost_ties(stack, search, level)
    if not find_open_sizes(stack, search, level):
        return False
    search.control[names.NODES] += 1
    work.sums[layout.EFFORT] += _EFFORT_OF_A_NODE + _EFFORT_OF_A_TERM * stack.states.shape[1]

    # 2. Try the model of the terms that are in.
    if search.control[names.LOW] == fixed:
        try_own_model(data, rules, stack, scratch, work, search, level)
        if not find_open_sizes(stack, search, level):
            return False

    # 3. The plain bound and the order bound.
    # The columns before the first term's are the intercept, if there is one.
    m = rules.starts[0] + count_columns(rules, stack, level, IN) + free_columns
    if m > rules.most_columns:
        stack.facts[level, names.FITS_ANYTHING] = True
    elif wants_full_fit(stack, search, level):
        fit_all_terms(data, rules, stack, scratch, work, search, level)
    apply_order_bound(stack, scratch, level)
    if not find_open_sizes(stack, search, level):
        return False
    if decide_terms(rules, stack, scratch, work, search, level):
        return True
    if not find_open_sizes(stack, search, level):
        return False

    # 4. The relaxation bound.
    try_relaxation(data, rules, stack, scratch, work, search, level, m)
    if not find_open_sizes(stack, search, level):
        return False
    if decide_terms(rules, stack, scratch, work, search, level):
        return True

    # 5. Branch. Ties go to the model whose terms come first, so they are sought in that order.
    term = choose_term(stack, level, can_only_tie)
    if term == NONE:
        return False
    branch(data, rules, stack, scratch, work, level, term)
    search.control[names.DEPTH] += 1
    return True


def start(rules: TermRules, stack: Stack, scratch: Scratch, work: Work, state: Bytes1) -> None:
    """Turn the node at level 0, whose terms are all free, into the subproblem `state`.

    `state` has OUT, IN or FREE for each term. Leaving a term out takes its descendants out too. If
    one of those must be in, no model is valid, and the node is closed.
    """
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
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    state: Bytes1,
    budget: float,
) -> None:
    """Run one slice of the search, until the stack is empty or `budget` multiplications are spent.

    It also returns once the host must score the models that were found: when their array is full,
    or when enough of them could not lower the limits here.

    `state` is empty to go on with the stack as it is. Otherwise it has OUT, IN or FREE for each
    term of a new subproblem, for which the host has prepared level 0.
    """
    control = search.control
    if len(state) > 0:
        start(rules, stack, scratch, work, state)
    end = work.sums[layout.EFFORT] + budget
    # `halt` holds a single flag, which another thread may set to stop the search.
    while control[names.DEPTH] > 0 and not work.halt[0]:
        level = control[names.DEPTH] - 1
        if not visit(data, rules, stack, scratch, work, search, level):
            control[names.DEPTH] = level
            # The parent's branch is finished. Replace the effort at its start by what it took.
            if level > 0:
                began = stack.numbers[level - 1, names.BRANCH_EFFORT]
                stack.numbers[level - 1, names.BRANCH_EFFORT] = work.sums[layout.EFFORT] - began
        # UNCOUNTED is how many of the models found have not lowered the limits.
        is_due = (
            control[names.FOUND] == len(search.found) or control[names.UNCOUNTED] >= search.nbest
        )
        if is_due or work.sums[layout.EFFORT] >= end:
            break


SEARCH_TREE = Kernel(search_tree, vectorise=False)
