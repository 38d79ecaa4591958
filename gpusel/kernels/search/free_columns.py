"""The splitter's view of a subproblem's free columns, once the fixed terms are projected out."""

from gpusel.kernels.lanes import LANES, at, load, root, store
from gpusel.kernels.search.householder import column_products
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.rules import descendant
from gpusel.rounding import RANK_TOLERANCE

_INVERSE_LENGTH = SIGNED_UNIT  # the bounds fill that row only later
_IS_REACHABLE = TEMPORARY_2  # by the number of columns that are added


def list_free(columns: Columns, descent: Descent) -> None:
    """Write the term of each free column in the splitter's node, and set its SCALE to 1.

    SCALE is the factor by which a column has been lengthened, which none has been yet. The terms go
    in reverse, as `project` has laid their columns out in the work array.
    """
    j = 0
    for term in range(len(descent.leaf) - 1, -1, -1):
        if descent.leaf[term] == FREE:
            for _ in range(columns.starts[term + 1] - columns.starts[term]):
                descent.nodes[1, TERM, j] = term
                descent.scratch[SCALE, j] = 1.0
                j += 1


def describe_free(
    columns: Columns, descent: Descent, agenda: Agenda, first_row: int, count: int
) -> int:
    """Set up the splitter's node from the residuals of its `count` free columns.

    They lie in the work array from `first_row` on. The node gets the view from below and the rules,
    and starts with nothing learned. Returns m, the number of columns that the fixed ones do not
    span.
    """
    node = descent.nodes[1]
    frame = descent.frames[1]
    m = standardise_free(descent, agenda, first_row, count)

    # A column can enter only with the rest of its term, and with all of its free ancestors.
    widths = agenda.widths
    for term in range(len(widths)):
        agenda.unmet[term] = widths[term] - 1
    for pair in range(len(columns.lineage)):
        term = columns.lineage[pair, 0]
        ancestor = columns.lineage[pair, 1]
        agenda.unmet[term] += widths[ancestor]

    is_ruled = False
    for j in range(m):
        own_term = term_at(node, j)
        node[WIDTH, j] = widths[own_term]
        node[UNMET, j] = agenda.unmet[own_term]
        # The column has length 1, no update of G or H is waiting, and the relaxation's parameters
        # start from their defaults.
        node[GRAM_DIAGONAL, j] = 1.0
        node[GRAM_UPDATE, j] = 0.0
        node[INVERSE_UPDATE, j] = 0.0
        node[RELAXED, j] = 0.0
        node[PRIORITY_SHIFT, j] = 0.0
        node[DELTA_RATIO, j] = FIRST_DELTA_RATIO
        descent.scratch[DROP_COST, j] = 0.0
        if agenda.unmet[own_term] > 0:
            is_ruled = True
    # No relaxation has been solved here, so it has left no threshold and no size to aim at.
    node[SUMS, THRESHOLD] = 0.0
    node[SUMS, AIM] = 0.0
    frame[COUNT] = m
    frame[PENDING] = 0
    frame[RULED] = is_ruled
    return m


def standardise_free(descent: Descent, agenda: Agenda, first_row: int, count: int) -> int:
    """Drop the free columns of which the fixed ones leave nothing, and scale the rest to length 1.

    The residuals of `count` columns lie in the work array from `first_row` on. Those that stay move
    to the front, there and in the splitter's node, which also gets their products c with the
    response. `agenda.widths` gets how many stay of each term. Returns how many stay in all.
    """
    node = descent.nodes[1]
    scratch = descent.scratch
    work = agenda.work
    # CROSS gets each column's product with the response, and GRAM_DIAGONAL its squared length.
    column_products(work, first_row, len(work), count, node, CROSS, GRAM_DIAGONAL)
    for term in range(len(agenda.widths)):
        agenda.widths[term] = 0

    m = 0
    for j in range(count):
        length = root(node[GRAM_DIAGONAL, j])
        # The tolerance is for the column's original scale, so it grows by any earlier lengthening.
        if length > RANK_TOLERANCE * scratch[SCALE, j]:
            agenda.widths[term_at(node, j)] += 1
            node[TERM, m] = node[TERM, j]
            node[CROSS, m] = node[CROSS, j] / length
            scratch[SCALE, m] = scratch[SCALE, j] / length
            scratch[_INVERSE_LENGTH, m] = 1.0 / length
            # Close the gap. Free column j is column j + 1 of the work array, after the response.
            if m < j:
                for row in range(first_row, len(work)):
                    work[row, m + 1] = at(work, row, j + 1)
            m += 1

    # Scale the columns that stay. Column 0 of the work array is the response, hence k + 1.
    for row in range(first_row, len(work)):
        for k in range(0, m, LANES):
            store(work, row, k + 1, load(work, row, k + 1) * load(scratch, _INVERSE_LENGTH, k))
    return m


def exclude_spanned(columns: Columns, state: State, widths: Ints1) -> bool:
    """Leave out the free terms that the fixed ones span, unless a free descendant may need them.

    They would add nothing to the rank, so no valid model holds them. `widths`, of shape (terms,),
    has how many of each term's columns are not spanned. Returns whether any term was left out.
    """
    any_excluded = False
    for term in range(len(state)):
        is_spanned = state[term] == FREE and widths[term] == 0
        if is_spanned and descendant(columns, state, term, FREE) == NONE:
            state[term] = OUT
            any_excluded = True
    return any_excluded


def first_spanned(columns: Columns, state: State, widths: Ints1, even_partly: bool) -> int:
    """A free term of which the fixed terms span all columns, or with `even_partly` any; or NONE.

    The splitter must branch on such a term before a descent can take over. `widths`, of shape
    (terms,), has how many of each term's columns are not spanned.
    """
    for term in range(len(state)):
        full_width = columns.starts[term + 1] - columns.starts[term]
        least_width = full_width if even_partly else 1
        if state[term] == FREE and widths[term] < least_width:
            return term
    return NONE


def close_unreachable(descent: Descent, widths: Ints1, size: int) -> None:
    """Settle the sizes of the splitter's node that no set of its free terms adds up to.

    If all have two columns, say, an odd size never gets a model or a cutoff, so no bound could
    close it. The fixed terms have this `size`, and `widths`, of shape (terms,), has each free
    term's number of columns. The sums that can be reached are found as in the subset-sum problem.
    """
    is_reachable = descent.scratch[_IS_REACHABLE]
    # `room` is the most columns that a live size adds. is_reachable[n] says whether some of the
    # terms so far have n columns in all.
    room = descent.frames[1, HIGH] - size
    for added in range(room + 1):
        is_reachable[added] = 1.0 if added == 0 else 0.0
    for width in widths:
        for added in range(room - width, -1, -1):  # downwards, so that a term is used only once
            is_reachable[added + width] = max(is_reachable[added + width], is_reachable[added])
    for added in range(1, room + 1):
        if not is_reachable[added]:
            descent.nodes[1, BOUND, size + added] = INF
