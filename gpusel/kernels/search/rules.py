"""Which sets of terms are valid models, as a `Problem` defines them.

A model holds the ancestors of its terms. Each term must add to its rank, unless it is included or
a descendant needs it: then it is enough that the model spans its columns.
"""

from gpusel.kernels.lanes import LANES, at, load, store
from gpusel.kernels.search.householder import project, squared_length
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.vetoes import any_vetoes
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE

# What `judge` returns in place of a term to branch on.
VALID = -1
INVALID = -2

_PARENTS = SORTED  # a list of free columns
_PARENT_ENTRIES = SIGNED_UNIT  # their entries in one row of the work array

# A Gram matrix of unit columns proves them independent if its least eigenvalue exceeds this.
_LEAST_EIGENVALUE = 1e-7


def apply_hierarchy(lineage: Ints2, state: State) -> bool:
    """Bring in the ancestors of the terms that are IN, and leave out the descendants of those OUT.

    `lineage` has a row for each pair of a term and an ancestor, and `state` has shape (terms,).
    Returns False if a term is in while an ancestor is out, so that no model is valid.
    """
    for pair in range(len(lineage)):
        term = lineage[pair, 0]
        ancestor = lineage[pair, 1]
        if state[term] == IN:
            if state[ancestor] == OUT:
                return False
            state[ancestor] = IN
        elif state[ancestor] == OUT:
            state[term] = OUT
    return True


def is_empty(columns: Columns, term: int) -> bool:
    """Whether a term has no columns in the search, as a constant or a factor of one level has none.

    It adds nothing to any fit, so a valid model holds it only if it is included or is a parent.
    """
    return columns.starts[term] == columns.starts[term + 1]


def descendant(columns: Columns, state: State, ancestor: int, wanted: int) -> int:
    """A term that needs `ancestor` under the hierarchy and is in the `wanted` state, or NONE.

    A FREE term without columns does not count, since it would never enter for its own sake.

    `state` has the state of each term, and `wanted` is IN or FREE. An ancestor that adds nothing to
    the rank is still valid while such a term needs it.
    """
    for pair in range(len(columns.lineage)):
        term = columns.lineage[pair, 0]
        matches = columns.lineage[pair, 1] == ancestor and state[term] == wanted
        if matches and not (wanted == FREE and is_empty(columns, term)):
            return term
    return NONE


def settle_empty(columns: Columns, state: State) -> int:
    """Leave out a subproblem's free terms that have no columns, since they add nothing to a fit.

    Such a term must stay free while a free descendant may yet need it. This then returns that
    descendant, to be branched on, and otherwise NONE.
    """
    for term in range(len(state)):
        if state[term] == FREE and is_empty(columns, term):
            child = descendant(columns, state, term, FREE)
            if child != NONE:
                return child
            state[term] = OUT
    return NONE


def is_regular(columns: Columns, state: State, rank: int) -> bool:
    """Whether each term that is IN has columns, and all those columns together have this `rank`.

    Then each term plainly adds to the rank, and the set is valid with no need to `judge` it.
    """
    count = 0
    for term in range(len(state)):
        if state[term] == IN:
            if is_empty(columns, term):
                return False
            count += columns.starts[term + 1] - columns.starts[term]
    return count == rank


def judge(columns: Columns, state: State, agenda: Agenda, rank: int) -> int:
    """Whether the terms that are IN are a valid model, although their columns are dependent.

    They have this `rank`. A term is redundant if the others have the same rank without it, and it
    is neither forced nor needed by a descendant. Each is tested by a QR, in the work array.

    Returns VALID if no term is redundant, which stays so when independent columns are added.
    Returns a free term if that would need the redundant one, so that the verdict depends on it.
    Otherwise returns INVALID, and `agenda.trial` is the set without the redundant term.
    """
    trial = agenda.trial
    constant = columns.constant
    for term in range(len(state)):
        trial[term] = state[term] == IN

    for term in range(len(state)):
        if state[term] != IN or columns.forced[term]:
            continue
        if descendant(columns, state, term, IN) != NONE:
            continue
        # Only a term that is optional, and that no term of the model needs, can be redundant.
        trial[term] = OUT
        rank_without, _, _ = project(columns, trial, agenda)
        if rank_without >= rank:
            child = descendant(columns, state, term, FREE)
            if child != NONE:
                return child

            # Without an intercept, a factor brings a hidden constant. If this term is that
            # constant's only child, it counts the constant as its own column, so test it again.
            if constant == NONE or state[constant] != IN or columns.forced[constant]:
                return INVALID
            # The constant stays in the trial only if one of the other terms needs it.
            trial[constant] = descendant(columns, trial, constant, IN) != NONE
            rank_without, _, _ = project(columns, trial, agenda)
            if rank_without >= rank:
                return INVALID
            trial[constant] = IN
            child = descendant(columns, state, constant, FREE)
            if child != NONE:
                return child
        trial[term] = IN
    return VALID


def score(columns: Columns, model: Model, agenda: Agenda, or_twin: bool) -> tuple[int, float]:
    """The size and the RSS of a set of terms that obeys the hierarchy, by a QR.

    `model` flags the terms. The size is −1 if the set is invalid because a term is redundant. With
    `or_twin`, such terms are instead removed from `model`, which leaves a valid one of the same
    fit.
    """
    while True:
        rank, count, _ = project(columns, model, agenda)
        rss = squared_length(agenda.work, rank, 0)
        # The model's `count` columns are dependent, which is valid only if terms may overlap.
        if rank < count and not columns.overlapping:
            return -1, rss
        if is_regular(columns, model, rank) or judge(columns, model, agenda, rank) == VALID:
            # What is left of an exact fit is only rounding, so all such fits tie at 0.
            return rank, rss if rss > EXACT_RSS else 0.0
        if not or_twin:
            return -1, rss
        # `judge` has left the set without its redundant term in `trial`. Score that next.
        for term in range(len(model)):
            model[term] = agenda.trial[term]


def accepts_twins(columns: Columns, best: Incumbents) -> bool:
    """Whether a set with a redundant term may stand for its twin, the valid model of the same fit.

    That spares the search from telling the two apart. It is wrong if runners-up are wanted, since
    the twin would count twice, and under vetoes, since one may fall on the twin alone.
    """
    nbest = best.tops.shape[1]
    return nbest == 1 and not any_vetoes(columns.conflicts, columns.bases)


def list_free_parents(columns: Columns, descent: Descent, agenda: Agenda, m: int) -> int:
    """List those of the splitter's m free columns whose terms are ancestors of other free terms.

    Only they can be in a valid model without adding to its rank. The list goes in a scratch row,
    for `dependent_parent`. Returns its length.
    """
    is_needed = agenda.trial
    for term in range(len(is_needed)):
        is_needed[term] = False
    for pair in range(len(columns.lineage)):
        term = columns.lineage[pair, 0]
        ancestor = columns.lineage[pair, 1]
        if descent.leaf[term] == FREE:
            is_needed[ancestor] = True

    count = 0
    for j in range(m):
        if is_needed[term_at(descent.nodes[1], j)]:
            descent.scratch[_PARENTS, count] = j
            count += 1
    return count


def dependent_parent(descent: Descent, agenda: Agenda, size: int, count: int, room: int) -> int:
    """A free parent that may lie in a linear dependency of at most `room` parents, or NONE.

    `list_free_parents` has listed `count` of them, each of one column. The fixed terms have the
    rank `size`, and a model may add `room` to it. A dependency of d parents has the rank d − 1, and
    comes with a child that adds to that, so one of more than `room` parents fits in no model.

    The bounds assume that each column adds 1 to the size, so the splitter must branch on it.
    """
    node = descent.nodes[1]
    gram = descent.gram[0]
    scratch = descent.scratch
    work = agenda.work
    # Up to a room of 3, each small set of parents is tested by its determinant. Beyond that, all
    # the parents must be independent, which they cannot be if they outnumber the rows.
    exceeds_rows = room > 3 and count > len(work) - size
    if count > len(gram) or exceeds_rows:  # their independence cannot be proved
        return term_at(node, int(scratch[_PARENTS, count - 1]))

    # 1. Find the lower triangle of the parents' Gram matrix, one row of the data at a time.
    for a in range(count):
        for k in range(0, a + 1, LANES):
            store(gram, a, k, 0.0)
    for row in range(size, len(work)):
        for a in range(count):
            # Column 0 of the work array is the response, so free column j is at j + 1.
            scratch[_PARENT_ENTRIES, a] = work[row, int(scratch[_PARENTS, a]) + 1]
        for a in range(count):
            for k in range(0, a + 1, LANES):
                products = load(scratch, _PARENT_ENTRIES, k) * at(scratch, _PARENT_ENTRIES, a)
                store(gram, a, k, load(gram, a, k) + products)

    # 2. Lower its diagonal by what rounding could hide, and test each parent against those before.
    for a in range(count):
        j = int(scratch[_PARENTS, a])
        # The rank's tolerance grows by the SCALE by which the column was lengthened, and the 4 is a
        # safety factor.
        gram[a, a] -= _LEAST_EIGENVALUE + (4.0 * RANK_TOLERANCE * scratch[SCALE, j]) ** 2
        is_clear = extends_cholesky(gram, a) if room > 3 else has_positive_minors(gram, a, room)
        if not is_clear:
            return term_at(node, j)
    return NONE


def extends_cholesky(gram: Floats2, a: int) -> bool:
    """Whether column a is independent of all earlier ones, by one more row of a factorisation LDL'.

    `gram` is the lower triangle of their Gram matrix. Its rows before a already hold L, with D on
    the diagonal, and row a is now turned likewise. The column is independent if its D is positive.
    """
    # Forward substitution turns row a into its entries of LD.
    for b in range(a):
        for c in range(b):
            gram[a, b] -= at(gram, a, c) * at(gram, b, c)
    # Take their part off the diagonal, which leaves D, and divide them by D to get L.
    for b in range(a):
        gram[a, a] -= gram[a, b] * gram[a, b] / gram[b, b]
        gram[a, b] /= gram[b, b]
    return gram[a, a] > 0.0


def has_positive_minors(gram: Floats2, a: int, order: int) -> bool:
    """Whether column a is independent of every `order` − 1 earlier columns, for an order up to 3.

    `gram` is the lower triangle of their Gram matrix. A set of columns is independent if the
    determinant of its block is positive. Unlike a factorisation, this allows larger dependencies.
    """
    g_aa = gram[a, a]
    if order > 1:
        for b in range(a):
            g_ab = gram[a, b]
            minor_ab = g_aa * gram[b, b] - g_ab * g_ab
            singular_triples = 0
            if order > 2:
                for c in range(b):
                    # By Sylvester's identity, g_aa det(a, b, c) = minor_ab minor_ac − mixed².
                    g_ac = at(gram, a, c)
                    minor_ac = g_aa * at(gram, c, c) - g_ac * g_ac
                    mixed = g_aa * at(gram, b, c) - g_ab * g_ac
                    singular_triples += int(minor_ab * minor_ac <= mixed * mixed)
            if minor_ab <= 0.0 or singular_triples > 0:
                return False
    return g_aa > 0.0
