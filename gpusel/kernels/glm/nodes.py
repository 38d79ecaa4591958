"""A node's terms and sizes: the rules that they obey, and how a term is decided.

A node is the set of models that hold some terms and lack others, and `level` is its place on the
stack. It has a lower bound on the deviance for each size. A size is open while that is below the
size's limit, and an infinite bound closes it. A fit is of the m columns in `Work.listed`.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import INF, Data, Work
from gpusel.kernels.glm.newton import start_at_coefficients
from gpusel.kernels.glm.search_layout import NONE, Scratch, Search, Stack, TermRules
from gpusel.kernels.signature import Floats1
from gpusel.kernels.vetoes import any_vetoes, dot, passes, take_work
from gpusel.rounding import CLEAR_PIVOT, RANK_TOLERANCE
from gpusel.states import FREE, IN, OUT

_EFFORT_OF_A_VETO = 8.0  # its multiplications are not in packs


def close(stack: Stack, level: int) -> None:
    """Close every size of the node at `level`, as it holds no valid model. It is then pruned."""
    stack.bounds[level, :] = INF


def raise_bounds(stack: Stack, level: int, bound: float) -> None:
    """Raise each size's bound to `bound`, which holds for all models of the node at `level`."""
    for size in range(stack.bounds.shape[1]):
        if bound > stack.bounds[level, size]:
            stack.bounds[level, size] = bound


def close_up_to(stack: Stack, level: int, largest: int) -> None:
    """Close the sizes from 0 to `largest` of the node at `level`, as none of them can win there."""
    for size in range(min(largest + 1, stack.bounds.shape[1])):
        stack.bounds[level, size] = INF


def is_open(stack: Stack, search: Search, level: int, size: int) -> bool:
    """Whether the node at `level` may still hold a winner of this size, by its bound."""
    return stack.bounds[level, size] < search.limits[names.LIMIT, size]


def find_open_sizes(stack: Stack, search: Search, level: int) -> bool:
    """Find the least and the largest open size of the node at `level`, as LOW and HIGH.

    They go in `search.control`, for the bounds that follow. Returns whether any size is open. If
    none is, the node is pruned.
    """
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
    """The largest limit among the open sizes of the node at `level`.

    A bound that reaches it closes every size, so a fit need go no further.
    """
    largest = -INF
    for size in range(search.control[names.LOW], search.control[names.HIGH] + 1):
        if is_open(stack, search, level, size):
            largest = max(largest, search.limits[names.LIMIT, size])
    return largest


def width_of(rules: TermRules, term: int) -> int:
    """The number of a term's columns in the Data."""
    return rules.starts[term + 1] - rules.starts[term]


def count_columns(rules: TermRules, stack: Stack, level: int, state: int) -> int:
    """How many columns the node at `level` has in all its terms of one `state`, such as IN."""
    count = 0
    for term in range(stack.states.shape[1]):
        if stack.states[level, term] == state:
            count += width_of(rules, term)
    return count


def list_columns(
    rules: TermRules, stack: Stack, scratch: Scratch, work: Work, level: int, fit: int
) -> int:
    """List in `work` the columns for one fit of the node at `level`. Returns their number.

    `fit` says which fit that is. OWN is that of the terms that are in. FULL and RELAXED take the
    free terms too, which are listed last. Any intercept comes first. The columns start with the
    coefficients that the node has kept from the last fit of that kind. `scratch.owner` gets each
    free column's term, and NONE for the others.
    """
    m = 0
    # The columns before the first term's are the intercept, if there is one.
    for column in range(rules.starts[0]):
        work.listed[m] = column
        scratch.owner[m] = NONE
        m += 1
    # FREE is the number after IN, so this takes IN alone, or IN and then FREE.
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
    """Start the m listed columns' COEFFICIENTS at `by_column`, which is by column of the Data."""
    for j in range(m):
        work.vectors[layout.COEFFICIENTS, j] = by_column[work.listed[j]]


def save_coefficients(work: Work, m: int, by_column: Floats1) -> None:
    """Keep the m listed columns' COEFFICIENTS in `by_column`, as the start of a later fit.

    That vector has an entry for each column of the Data, and so serves any list of them.
    """
    for j in range(m):
        by_column[work.listed[j]] = work.vectors[layout.COEFFICIENTS, j]


def start_fit(
    data: Data,
    rules: TermRules,
    work: Work,
    search: Search,
    m: int,
    negligible: float,
    damping: int,
) -> None:
    """Start a fit of the m listed columns, by setting the means from their coefficients.

    Those were inherited from another model, and may be far off. If they fit worse than the null
    model, or give NaN, the null model's take their place. Rows are left out as in `set_means`: by a
    deviance below `negligible`, or by a 0 in the row `damping` of `work.damping`.
    """
    if not start_at_coefficients(data, work, m, negligible, damping) <= search.null_deviance:
        load_coefficients(work, m, rules.null_coefficients)
        start_at_coefficients(data, work, m, negligible, damping)


def list_candidates(scratch: Scratch, work: Work, m: int) -> int:
    """List the free terms that the bounds can do without, as candidates. Returns their number.

    Each gets a row (term, first place, last place + 1) of `scratch.candidates`, where the places
    are among the m listed columns. Its RANK is the number of its columns in the basis, which
    `invert` has chosen, and must be above 0.

    A term is no candidate if its columns went into another term's remainder, or span a column of
    that term. Without it, the basis would no longer span the other term.
    """
    scratch.is_tied[:] = False
    for j in range(m):
        # Column j is dependent or nearly so, and `mixing[j]` says on which earlier columns.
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
    """Sort the first `count` indices in `scratch.order`, so that their `keys` fall.

    This is an insertion sort, which is quick if they are nearly in order from the last sort.
    """
    order = scratch.order
    for i in range(1, count):
        moved = order[i]
        place = i
        while place > 0 and keys[order[place - 1]] < keys[moved]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = moved


def added_rank(rules: TermRules, stack: Stack, level: int, term: int) -> int:
    """By how much a term raises the rank of the terms that are in at `level`, and so the size.

    If no columns of the problem are dependent, that is its width. Otherwise each of its columns in
    `rules.root` is made orthogonal to `stack.span` by Gram–Schmidt, and joins the span if anything
    is left of it. A column of which little is left makes the node irregular, so that only the host
    can tell whether its models are valid.
    """
    if len(rules.root) == 0:
        return width_of(rules, term)
    before = stack.facts[level, names.SIZE]
    rank = before
    rows = rules.root.shape[1]
    for column in range(rules.starts[term], rules.starts[term + 1]):
        left = stack.span[rank]
        for i in range(rows):
            # `root` has no intercept, so the `starts[0]` columns before the terms' come off.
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


def take_in_alone(rules: TermRules, stack: Stack, level: int, term: int) -> None:
    """Put one free term in at the node at `level`, without its ancestors, and update the size.

    The sizes at which the term is known to be useless are closed. If it adds no rank, the node is
    closed too, unless the rules let a model hold this term when others span it.
    """
    stack.states[level, term] = IN
    added = added_rank(rules, stack, level, term)
    stack.facts[level, names.SIZE] += added
    close_up_to(stack, level, int(stack.by_term[level, names.USELESS_UP_TO, term]))
    if added == 0:
        stack.facts[level, names.IS_REGULAR] = False
        if not rules.may_be_spanned[term]:  # it stays redundant, whatever else comes in
            close(stack, level)
    # WIDTH is the least that the full fit expected a term to add to the size.
    if added > stack.by_term[level, names.WIDTH, term]:  # other terms may now add less
        stack.facts[level, names.HAS_FULL_FIT] = False
        stack.by_term[level, names.WIDTH, :] = 0.0


def take_in(rules: TermRules, stack: Stack, level: int, term: int) -> None:
    """Put a free term in at the node at `level`, after the free ancestors that it needs."""
    for pair in range(len(rules.lineage)):
        # Each row of `lineage` is a pair (term, one of its ancestors).
        ancestor = rules.lineage[pair, 1]
        if rules.lineage[pair, 0] == term and stack.states[level, ancestor] == FREE:
            take_in_alone(rules, stack, level, ancestor)
    take_in_alone(rules, stack, level, term)


def check_vetoes(rules: TermRules, stack: Stack, scratch: Scratch, work: Work, level: int) -> None:
    """Close the node at `level` if the terms that are in break `conflicts` or `max_vif`.

    Every larger set would break it too. The work of the test is charged to the budget.
    """
    if not any_vetoes(rules.conflicts, rules.bases):
        return
    for term in range(len(scratch.members)):
        scratch.members[term] = stack.states[level, term] == IN
    # The 0 picks the problem within `bases`, which here holds only one.
    if not passes(scratch.members, rules.conflicts, rules.bases, 0, scratch.ledger):
        close(stack, level)
    work.sums[layout.EFFORT] += _EFFORT_OF_A_VETO * take_work(scratch.ledger)


def leave_out_alone(stack: Stack, level: int, term: int) -> None:
    """Put one free term out at the node at `level`, without its descendants.

    What was known of the models that lack the term now holds for the whole node: their bound, and
    the sizes that cannot win without it. The full fit is then out of date. If it has left exits,
    which say how its coefficients change when a term leaves, this term's exit gives the next fit a
    good start. The other exits no longer apply after that.
    """
    stack.states[level, term] = OUT
    raise_bounds(stack, level, stack.by_term[level, names.WITHOUT, term])
    close_up_to(stack, level, int(stack.by_term[level, names.NEEDED_UP_TO, term]))
    exits = stack.facts[level, names.EXITS]
    if exits != NONE:
        for column in range(stack.exits.shape[2]):
            stack.by_column[level, names.FULL, column] += stack.exits[exits, term, column]
    stack.facts[level, names.EXITS] = NONE
    stack.facts[level, names.HAS_FULL_FIT] = False


def leave_out(rules: TermRules, stack: Stack, level: int, term: int) -> None:
    """Put a free term out at the node at `level`, with its free descendants, which need it."""
    leave_out_alone(stack, level, term)
    for pair in range(len(rules.lineage)):
        # Each row of `lineage` is a pair (term, one of its ancestors).
        child = rules.lineage[pair, 0]
        if rules.lineage[pair, 1] == term and stack.states[level, child] == FREE:
            leave_out_alone(stack, level, child)


def may_precede(stack: Stack, search: Search, level: int, size: int) -> bool:
    """Whether a model of the node at `level` could win a tie against the rival of this size.

    Of two models, the one that holds the first term in which they differ wins. No model of the node
    comes before the set of all its terms that are not out, so that set is compared.
    """
    for term in range(stack.states.shape[1]):
        is_offered = stack.states[level, term] != OUT
        if is_offered != (search.rivals[size, term] != 0):
            return is_offered
    return False


def close_lost_ties(stack: Stack, search: Search, level: int) -> bool:
    """Close the sizes at which the node at `level` can at best tie, and would lose the tie.

    A size can only tie once its bound has reached the limit TIE. Returns whether such a size stays
    open, in which case the caller branches in the order of the terms, to settle it soonest.
    """
    can_only_tie = False
    for size in range(stack.bounds.shape[1]):
        ties = stack.bounds[level, size] >= search.limits[names.TIE, size]
        if ties and is_open(stack, search, level, size):
            if may_precede(stack, search, level, size):
                can_only_tie = True
            else:
                stack.bounds[level, size] = INF
    return can_only_tie
