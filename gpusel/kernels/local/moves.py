"""The best move from a model: adding a term, removing one, or swapping one for another.

Each kind of move is given the least value that the others have reached, and looks for a lower one.
"""

from gpusel.kernels.local.layout import *
from gpusel.kernels.local.tableau import term_effect
from gpusel.kernels.vetoes import NOTES, STATE, WORK, any_vetoes, passes
from gpusel.rounding import GRAM_TOLERANCE

# The scan of swaps first asks of this many columns at once whether any is better.
_CHUNK = 64
# A move cannot pause. After this many multiplications for vetoes, it considers no more entries.
_MOST_VETO_WORK = 3e8


def is_allowed(regressors: Regressors, walk: TabuWalk, entering: int, leaving: int) -> bool:
    """Whether the rules let the local search bring in one term and take out another.

    Either may be NONE. A term brings its ancestors with it. Every move is put to this function.
    """
    # A term cannot leave if it is forced, or if other terms of the model need it.
    if leaving != NONE and (regressors.forced[leaving] or walk.by_term[NEEDED, leaving] > 0.0):
        return False
    if entering == NONE:  # a removal breaks no veto
        return True
    # A move cannot pause, so once its vetoes have cost this much, no more terms may enter.
    if walk.ledger[NOTES, STATE, WORK] > _MOST_VETO_WORK:
        return False
    for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
        ancestor = regressors.lineage[pair, 1]
        # A term cannot take the place of its own ancestor.
        if ancestor == leaving:
            return False
    if entering == regressors.constant:  # it enters only with a term that needs it
        return False
    return passes_vetoes(regressors, walk, entering, leaving)


def passes_vetoes(regressors: Regressors, walk: TabuWalk, entering: int, leaving: int) -> bool:
    """Whether the walk's model would pass `conflicts` and `max_vif` after a move.

    The move brings in `entering` with its ancestors, and takes out `leaving`. Either may be NONE.
    """
    if not any_vetoes(regressors.conflicts, regressors.bases):
        return True
    for term in range(len(walk.members)):
        walk.trial[term] = (walk.members[term] and term != leaving) or term == entering
    if entering != NONE:
        for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
            ancestor = regressors.lineage[pair, 1]
            walk.trial[ancestor] = True
    # The 0 is the design's place in a stack. The local search has only one.
    return passes(walk.trial, regressors.conflicts, regressors.bases, 0, walk.ledger)


def survey_terms(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> None:
    """Find what the choice of a move needs to know of each term, given the walk's current model.

    `walk.by_term` gets what adding the term would take off the RSS and add to the size, and how
    many of the model's terms need it. `walk.may_swap_in` marks the terms that a swap may bring in:
    those of one column that are out, are not tabu, and have all their ancestors in.
    """
    by_term = walk.by_term
    starts = regressors.starts
    # The band's first row is the diagonal: each column's squared residual on the basis.
    residual_squares = tableau.band[0]

    # 1. Each term alone. One column gains (its product with the residual)² / its squared residual.
    for term in range(len(walk.members)):
        first = starts[term]
        is_held = walk.members[term]
        gain = 0.0
        rank = 0
        if starts[term + 1] == first + 1:
            # `tabu` has the step from which the term may move again.
            walk.may_swap_in[first] = not is_held and walk.tabu[term] <= walk.control[STEP]
            if not is_held and residual_squares[first] > GRAM_TOLERANCE:
                gain = tableau.cross[first] ** 2 / residual_squares[first]
                rank = 1
        elif not is_held:
            gain, rank = term_effect(tableau, walk.block, first, starts[term + 1], is_held)
        by_term[GAIN, term] = gain
        by_term[WHOLE_GAIN, term] = gain
        by_term[RANK, term] = rank
        by_term[WHOLE_RANK, term] = rank
        by_term[NEEDED, term] = 0.0

    # 2. The hierarchy. Adding up the gains of a term and its ancestors is only an estimate.
    for pair in range(len(regressors.lineage)):
        term = regressors.lineage[pair, 0]
        ancestor = regressors.lineage[pair, 1]
        if walk.members[term]:
            by_term[NEEDED, ancestor] += 1.0
        by_term[WHOLE_GAIN, term] += by_term[GAIN, ancestor]
        by_term[WHOLE_RANK, term] += by_term[RANK, ancestor]
        has_columns = starts[term + 1] > starts[term]
        if has_columns and not walk.members[ancestor]:
            walk.may_swap_in[starts[term]] = 0.0


def objective(walk: TabuWalk, size: int, rss: float) -> float:
    """The value that the local search minimises, for a model of this size and RSS.

    At each size it is a straight line in the RSS. The host sets the lines to a criterion's, or so
    that the walk keeps to the sizes that it is to improve.
    """
    return walk.by_size[SLOPE, size] * max(rss, 0.0) + walk.by_size[SHIFT, size]


def best_addition(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[float, int]:
    """The term whose entry, with its ancestors, would take the walk's objective furthest down.

    It must add to the rank, fit in the basis, be allowed and not be tabu. Returns the objective
    after the move and the term, or else `least` and NONE if no such move gets below `least`.
    """
    size = tableau.counts[SIZE]
    # The response is the last column, so its product with its own residual is the RSS.
    rss = tableau.cross[-1]
    entering = NONE
    for term in range(len(walk.members)):
        # WHOLE_RANK and WHOLE_GAIN are for the term together with the ancestors that it brings.
        new_size = size + int(walk.by_term[WHOLE_RANK, term])
        if size < new_size <= len(tableau.basis) and walk.tabu[term] <= walk.control[STEP]:
            value = objective(walk, new_size, rss - walk.by_term[WHOLE_GAIN, term])
            if value < least and is_allowed(regressors, walk, term, NONE):
                least = value
                entering = term
    return least, entering


def best_removal(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[float, int]:
    """The term of the walk's model whose removal would leave the least objective.

    The removal must be allowed, and not tabu. Returns the objective after the move and the term, or
    else `least` and NONE if no such move gets below `least`.
    """
    size = tableau.counts[SIZE]
    # The response is the last column, so its product with its own residual is the RSS.
    rss = tableau.cross[-1]
    starts = regressors.starts
    leaving = NONE
    for term in range(len(walk.members)):
        is_held = walk.members[term]
        if is_held and walk.tabu[term] <= walk.control[STEP]:
            cost, rank = term_effect(tableau, walk.block, starts[term], starts[term + 1], is_held)
            value = objective(walk, size - rank, rss + cost)
            if value < least and is_allowed(regressors, walk, NONE, term):
                least = value
                leaving = term
    return least, leaving


def best_swap(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[int, int]:
    """The best exchange of two one-column terms, if one takes the objective below `least`.

    Let basis[i] have the coefficients b in the regressions of all columns, β in the response's, and
    1/w on the inverse's diagonal. Removing it raises the RSS by wβ². It also raises column j's
    product with the residual by wβ b_j, and its squared residual by w b_j². Column j in its place
    then gains that product squared, over that square.

    Returns the term that enters and the one that leaves, or NONE twice.
    """
    size = tableau.counts[SIZE]
    starts = regressors.starts
    count = len(regressors.owner)  # of the columns, and so the index of the response
    # A swap keeps the size, so the objective `least` can be turned back into an RSS.
    rss_to_beat = (least - walk.by_size[SHIFT, size]) / walk.by_size[SLOPE, size]
    # No swap can give a negative RSS. NaN ends here too.
    if not rss_to_beat > 0.0:
        return NONE, NONE

    entering = NONE
    leaving = NONE
    for slot in range(size):
        term = regressors.owner[tableau.basis[slot]]
        has_several_columns = starts[term + 1] > starts[term] + 1
        if has_several_columns or walk.tabu[term] > walk.control[STEP]:
            continue
        if not is_allowed(regressors, walk, NONE, term):
            continue
        w = 1.0 / tableau.inverse[slot, slot]
        beta = tableau.coef[slot, count]
        rss_without = tableau.cross[count] + w * beta * beta

        for first in range(0, count, _CHUNK):
            width = min(_CHUNK, count - first)
            b = tableau.coef[slot][first:]
            may_enter = walk.may_swap_in[first:]
            # These are the columns' products with the residual, and their own squared residuals.
            crosses = tableau.cross[first:]
            squares = tableau.band[0][first:]

            # 1. Count the chunk's better columns. With no jump in it, this loop is vectorised.
            # A column is better if its gain cross² / square is above `need`.
            need = rss_without - rss_to_beat
            better = 0
            for j in range(width):
                cross = crosses[j] + w * beta * b[j]
                square = squares[j] + w * b[j] * b[j]
                better += (cross * cross > need * square) & (may_enter[j] > 0.0)
            if better == 0:
                continue

            # 2. There seldom are any. Only then go through them one by one, and ask the rules.
            for j in range(width):
                cross = crosses[j] + w * beta * b[j]
                square = squares[j] + w * b[j] * b[j]
                is_better = cross * cross > (rss_without - rss_to_beat) * square
                if is_better and may_enter[j] > 0.0 and square > GRAM_TOLERANCE:
                    other = regressors.owner[first + j]
                    if is_allowed(regressors, walk, other, term):
                        rss_to_beat = rss_without - cross * cross / square
                        entering = other
                        leaving = term
    return entering, leaving
