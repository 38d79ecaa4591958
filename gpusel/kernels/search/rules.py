"""Which sets of terms are valid models, as `search.problem.Problem` defines them.

A model holds the ancestors of its terms. Each term must add to its rank, unless it is included or
a descendant needs it: then it is enough that the model spans its columns.
"""

from gpusel.kernels.lanes import LANES, at, load, store
from gpusel.kernels.search.householder import project, squared_length
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.vetoes import any_vetoes
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE

# What the steps below return in place of a term to branch on.
VALID, INVALID = -1, -2
# A Gram matrix of unit columns proves them independent if its least eigenvalue exceeds this.
_LEAST_EIGENVALUE = 1e-7


def obey_rules(lineage: Data, state: Data) -> bool:
    """Bring in the ancestors of what is in, and leave out the descendants of what is out."""
    for pair in range(len(lineage)):
        term, ancestor = lineage[pair, 0], lineage[pair, 1]
        if state[term] == IN:
            if state[ancestor] == OUT:
                return False
            state[ancestor] = IN
        elif state[ancestor] == OUT:
            state[term] = OUT
    return True


def is_empty(columns: Columns, term: int) -> bool:
    return columns.starts[term] == columns.starts[term + 1]


def descendant(columns: Columns, state: Data, ancestor: int, wanted: int) -> int:
    """A descendant in the wanted state, or -1. A free one without columns does not count."""
    for pair in range(len(columns.lineage)):
        term = columns.lineage[pair, 0]
        matches = columns.lineage[pair, 1] == ancestor and state[term] == wanted
        if matches and not (wanted == FREE and is_empty(columns, term)):
            return term
    return -1


def settle_empty(columns: Columns, state: Data) -> int:
    """Leave out the free terms without columns, or return a descendant that may yet need one."""
    for term in range(len(state)):
        if state[term] == FREE and is_empty(columns, term):
            child = descendant(columns, state, term, FREE)
            if child >= 0:
                return child
            state[term] = OUT
    return -1


def is_regular(columns: Columns, state: Data, rank: int) -> bool:
    """Whether each term of the fixed set has columns, and each column adds to the rank."""
    for term in range(len(state)):
        if state[term] == IN:
            if is_empty(columns, term):
                return False
            rank -= columns.starts[term + 1] - columns.starts[term]
    return rank == 0


def judge(columns: Columns, state: Data, agenda: Agenda, rank: int) -> int:
    """Judge a fixed set that is not regular. This overwrites the work array.

    Returns INVALID if no completion is valid; VALID if the set is, and stays so when independent
    columns are added; and otherwise a free term on which that depends. After INVALID,
    `agenda.trial` is the set without a redundant term.
    """
    trial, constant = agenda.trial, columns.constant
    for term in range(len(state)):
        trial[term] = state[term] == IN
    for term in range(len(state)):
        if state[term] != IN or columns.forced[term] or descendant(columns, state, term, IN) >= 0:
            continue
        trial[term] = OUT
        if project(columns, trial, agenda)[0] >= rank:
            child = descendant(columns, state, term, FREE)
            if child >= 0:
                return child
            # The only child of the hidden constant counts that as its own column.
            if constant < 0 or state[constant] != IN or columns.forced[constant]:
                return INVALID
            trial[constant] = descendant(columns, trial, constant, IN) >= 0
            if project(columns, trial, agenda)[0] >= rank:
                return INVALID
            trial[constant], child = IN, descendant(columns, state, constant, FREE)
            if child >= 0:
                return child
        trial[term] = IN
    return VALID


def score(columns: Columns, members: Data, agenda: Agenda, or_twin: bool) -> tuple[int, float]:
    """The size and RSS of a set that obeys the hierarchy. The size is -1 if it is invalid.

    With `or_twin`, an invalid set instead loses its redundant terms, which leaves the same fit.
    """
    while True:
        rank, count, _ = project(columns, members, agenda)
        rss = squared_length(agenda.work, rank, 0)
        if rank < count and not columns.overlapping:
            return -1, rss
        if is_regular(columns, members, rank) or judge(columns, members, agenda, rank) == VALID:
            return rank, rss if rss > EXACT_RSS else 0.0
        if not or_twin:
            return -1, rss
        for term in range(len(members)):
            members[term] = agenda.trial[term]


def accepts_twins(columns: Columns, best: Incumbents) -> bool:
    """Whether a set with a redundant term may stand for its twin, the valid model of the same fit.

    Among runners-up the twin would count twice, and a veto may fall on it.
    """
    return best.tops.shape[1] == 1 and not any_vetoes(columns.conflicts, columns.bases)


def free_parents(columns: Columns, descent: Descent, agenda: Agenda, m: int) -> int:
    """List the free columns that other free terms need, in the scratch row SORTED. How many?"""
    needed, count = agenda.trial, 0
    for term in range(len(needed)):
        needed[term] = False
    for pair in range(len(columns.lineage)):
        if descent.leaf[columns.lineage[pair, 0]] == FREE:
            needed[columns.lineage[pair, 1]] = True
    for j in range(m):
        if needed[term_at(descent.nodes[1], j)]:
            descent.scratch[SORTED, count] = j
            count += 1
    return count


def dependent_parent(descent: Descent, agenda: Agenda, size: int, count: int, room: int) -> int:
    """A listed parent that may be in a dependency of at most `room` of them, or -1.

    Among terms of one column, a valid model can hold no other dependency. One of d parents has
    the rank d - 1, and comes with a child that adds to it, so a larger one does not fit.
    """
    gram, scratch, work = descent.gram[0], descent.scratch, agenda.work
    if count > len(gram) or (room > 3 and count > len(work) - size):
        return term_at(descent.nodes[1], int(scratch[SORTED, count - 1]))
    for a in range(count):
        for k in range(0, a + 1, LANES):
            store(gram, a, k, 0.0)
    for row in range(size, len(work)):
        for a in range(count):
            scratch[UNIT, a] = work[row, int(scratch[SORTED, a]) + 1]
        for a in range(count):
            for k in range(0, a + 1, LANES):
                store(gram, a, k, load(gram, a, k) + load(scratch, UNIT, k) * at(scratch, UNIT, a))
    for a in range(count):
        j = int(scratch[SORTED, a])
        gram[a, a] -= _LEAST_EIGENVALUE + (4.0 * RANK_TOLERANCE * scratch[SCALE, j]) ** 2
        if not (extends_cholesky(gram, a) if room > 3 else has_positive_minors(gram, a, room)):
            return term_at(descent.nodes[1], j)
    return -1


def extends_cholesky(gram: Data, a: int) -> bool:
    """Turn row a into that of L in LDL', with D on the diagonal. Is its pivot positive?"""
    for b in range(a):
        for c in range(b):
            gram[a, b] -= at(gram, a, c) * at(gram, b, c)
    for b in range(a):
        gram[a, a] -= gram[a, b] * gram[a, b] / gram[b, b]
        gram[a, b] /= gram[b, b]
    return gram[a, a] > 0.0


def has_positive_minors(gram: Data, a: int, order: int) -> bool:
    """Whether column a is independent of every order - 1 earlier ones, for an order up to 3."""
    aa = gram[a, a]
    for b in range(a if order > 1 else 0):
        ab = gram[a, b]
        bb, failures = aa * gram[b, b] - ab * ab, 0
        for c in range(b if order > 2 else 0):
            ac = at(gram, a, c)
            bc = aa * at(gram, b, c) - ab * ac
            failures += bb * (aa * at(gram, c, c) - ac * ac) <= bc * bc
        if bb <= 0.0 or failures > 0:
            return False
    return aa > 0.0
