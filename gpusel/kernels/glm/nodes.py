"""A node's terms and sizes: the rules that they obey, and how a term is decided."""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import INF, Data, Work
from gpusel.kernels.glm.newton import start_at_coefficients
from gpusel.kernels.glm.search_layout import NONE, Rules, Scratch, Search, Stack
from gpusel.kernels.signature import Floats1
from gpusel.kernels.vetoes import any_vetoes, dot, passes, take_work
from gpusel.rounding import CLEAR_PIVOT, RANK_TOLERANCE
from gpusel.states import FREE, IN, OUT

_EFFORT_OF_A_VETO = 8.0  # its multiplications are not in packs


def close(stack: Stack, level: int) -> None:
    stack.bounds[level, :] = INF


def raise_bounds(stack: Stack, level: int, bound: float) -> None:
    for size in range(stack.bounds.shape[1]):
        if bound > stack.bounds[level, size]:
            stack.bounds[level, size] = bound


def close_up_to(stack: Stack, level: int, largest: int) -> None:
    for size in range(min(largest + 1, stack.bounds.shape[1])):
        stack.bounds[level, size] = INF


def is_open(stack: Stack, search: Search, level: int, size: int) -> bool:
    return stack.bounds[level, size] < search.limits[names.LIMIT, size]


def find_open_sizes(stack: Stack, search: Search, level: int) -> bool:
    """Set LOW and HIGH. Returns whether any size is open."""
    low = stack.facts[level, names.SIZE]
    high = stack.bounds.shape[1] - 1
    while low <= high and not is_open(stack, search, level, low):
        low += 1
    while low <= high and not is_open(stack, search, level, high):
        high -= 1
    search.control[names.LOW] = low
    search.control[names.HIGH] = high
    return low <= high


def largest_limit(stack: Stack, search: Search, level: int) -> float:
    """A bound of at least this closes every size."""
    largest = -INF
    for size in range(search.control[names.LOW], search.control[names.HIGH] + 1):
        if is_open(stack, search, level, size):
            largest = max(largest, search.limits[names.LIMIT, size])
    return largest


def width_of(rules: Rules, term: int) -> int:
    return rules.starts[term + 1] - rules.starts[term]


def count_columns(rules: Rules, stack: Stack, level: int, state: int) -> int:
    count = 0
    for term in range(stack.states.shape[1]):
        if stack.states[level, term] == state:
            count += width_of(rules, term)
    return count


def list_columns(
    rules: Rules, stack: Stack, scratch: Scratch, work: Work, level: int, fit: int
) -> int:
    """List the intercept, the columns that are in and, unless `fit` is OWN, the free ones.

    They get the coefficients of that fit. Returns how many there are.
    """
    m = 0
    for column in range(rules.starts[0]):
        work.listed[m] = column
        scratch.owner[m] = NONE
        m += 1
    for state in range(IN, (IN if fit == names.OWN else FREE) + 1):
        for term in range(stack.states.shape[1]):
            if stack.states[level, term] == state:
                for column in range(rules.starts[term], rules.starts[term + 1]):
                    work.listed[m] = column
                    scratch.owner[m] = NONE if state == IN else term
                    m += 1
    load_coefficients(work, m, stack.by_column[level, fit])
    return m


def load_coefficients(work: Work, m: int, by_column: Floats1) -> None:
    for j in range(m):
        work.vectors[layout.COEFFICIENTS, j] = by_column[work.listed[j]]


def save_coefficients(work: Work, m: int, by_column: Floats1) -> None:
    for j in range(m):
        by_column[work.listed[j]] = work.vectors[layout.COEFFICIENTS, j]


def start_fit(
    data: Data, rules: Rules, work: Work, search: Search, m: int, negligible: float, damping: int
) -> None:
    """Set the means from the listed coefficients or, if those are worse, from the null model's."""
    if not start_at_coefficients(data, work, m, negligible, damping) <= search.null_deviance:
        load_coefficients(work, m, rules.null_coefficients)
        start_at_coefficients(data, work, m, negligible, damping)


def list_candidates(scratch: Scratch, work: Work, m: int) -> int:
    """Fill `candidates` and their RANK, for the basis that is set. Returns their number.

    A term of whose columns another's remainder was made is no candidate: without it, the basis
    would not span that other term.
    """
    scratch.is_tied[:] = False
    for j in range(m):
        if work.role[j] != layout.ITSELF:
            for other in range(j):
                term = scratch.owner[other]
                if term != NONE and term != scratch.owner[j] and work.mixing[j, other] != 0.0:
                    scratch.is_tied[term] = True
    count = 0
    first = 0
    while first < m:
        term = scratch.owner[first]
        stop = first
        rank = 0
        while stop < m and scratch.owner[stop] == term:
            if work.role[stop] != layout.NOTHING:
                rank += 1
            stop += 1
        if term != NONE and rank > 0 and not scratch.is_tied[term]:
            scratch.candidates[count, 0] = term
            scratch.candidates[count, 1] = first
            scratch.candidates[count, 2] = stop
            scratch.by_candidate[names.RANK, count] = rank
            count += 1
        first = stop
    return count


def sort_down(scratch: Scratch, keys: Floats1, count: int) -> None:
    """Sort the first `count` entries of `order` by their keys. It is quick if they nearly are."""
    order = scratch.order
    for i in range(1, count):
        moved = order[i]
        place = i
        while place > 0 and keys[order[place - 1]] < keys[moved]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = moved


def added_rank(rules: Rules, stack: Stack, level: int, term: int) -> int:
    """What a term adds to the rank of those that are in, by Gram–Schmidt. It extends the span."""
    if len(rules.root) == 0:
        return width_of(rules, term)
    before = stack.facts[level, names.SIZE]
    rank = before
    rows = rules.root.shape[1]
    for column in range(rules.starts[term], rules.starts[term + 1]):
        left = stack.span[rank]
        for i in range(rows):
            left[i] = rules.root[column - rules.starts[0], i]
        for _ in range(2):  # the second pass removes what rounding left
            for earlier in range(rank):
                part = dot(stack.span[earlier], left, rows)
                for i in range(rows):
                    left[i] -= part * stack.span[earlier, i]
        length = sqrt(dot(left, left, rows))
        if length <= CLEAR_PIVOT:
            stack.facts[level, names.IS_REGULAR] = False
        if length > RANK_TOLERANCE and rank + 1 < len(stack.span):
            for i in range(rows):
                left[i] /= length
            rank += 1
    return rank - before


def take_in_alone(rules: Rules, stack: Stack, level: int, term: int) -> None:
    stack.states[level, term] = IN
    added = added_rank(rules, stack, level, term)
    stack.facts[level, names.SIZE] += added
    close_up_to(stack, level, int(stack.by_term[level, names.USELESS_UP_TO, term]))
    if added == 0:
        stack.facts[level, names.IS_REGULAR] = False
        if not rules.may_be_spanned[term]:  # it stays redundant, whatever else comes in
            close(stack, level)
    if added > stack.by_term[level, names.WIDTH, term]:  # so the other terms may now add less
        stack.facts[level, names.HAS_FULL_FIT] = False
        stack.by_term[level, names.WIDTH, :] = 0.0


def take_in(rules: Rules, stack: Stack, level: int, term: int) -> None:
    """Put a free term in, with its ancestors."""
    for pair in range(len(rules.lineage)):
        ancestor = rules.lineage[pair, 1]
        if rules.lineage[pair, 0] == term and stack.states[level, ancestor] == FREE:
            take_in_alone(rules, stack, level, ancestor)
    take_in_alone(rules, stack, level, term)


def check_vetoes(rules: Rules, stack: Stack, scratch: Scratch, work: Work, level: int) -> None:
    """Close the node if the terms that are in break a veto."""
    if not any_vetoes(rules.conflicts, rules.bases):
        return
    for term in range(len(scratch.members)):
        scratch.members[term] = stack.states[level, term] == IN
    if not passes(scratch.members, rules.conflicts, rules.bases, 0, scratch.ledger):
        close(stack, level)
    work.sums[layout.EFFORT] += _EFFORT_OF_A_VETO * take_work(scratch.ledger)


def leave_out_alone(stack: Stack, level: int, term: int) -> None:
    stack.states[level, term] = OUT
    raise_bounds(stack, level, stack.by_term[level, names.WITHOUT, term])
    close_up_to(stack, level, int(stack.by_term[level, names.NEEDED_UP_TO, term]))
    exits = stack.facts[level, names.EXITS]
    if exits != NONE:
        for column in range(stack.exits.shape[2]):
            stack.by_column[level, names.FULL, column] += stack.exits[exits, term, column]
    stack.facts[level, names.EXITS] = NONE
    stack.facts[level, names.HAS_FULL_FIT] = False


def leave_out(rules: Rules, stack: Stack, level: int, term: int) -> None:
    """Put a free term out, with its descendants."""
    leave_out_alone(stack, level, term)
    for pair in range(len(rules.lineage)):
        child = rules.lineage[pair, 0]
        if rules.lineage[pair, 1] == term and stack.states[level, child] == FREE:
            leave_out_alone(stack, level, child)


def may_precede(stack: Stack, search: Search, level: int, size: int) -> bool:
    """Whether a model of the node may come before this size's rival, in the order of the terms."""
    for term in range(stack.states.shape[1]):
        is_offered = stack.states[level, term] != OUT
        if is_offered != (search.rivals[size, term] != 0):
            return is_offered
    return False


def close_lost_ties(stack: Stack, search: Search, level: int) -> bool:
    """Close the sizes that could only tie, and would lose. Returns whether others can only tie."""
    can_only_tie = False
    for size in range(stack.bounds.shape[1]):
        ties = stack.bounds[level, size] >= search.limits[names.TIE, size]
        if ties and is_open(stack, search, level, size):
            if may_precede(stack, search, level, size):
                can_only_tie = True
            else:
                stack.bounds[level, size] = INF
    return can_only_tie
