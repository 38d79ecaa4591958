"""The best move from a model. Each function takes the value to beat, and returns a better one."""

from gpusel.kernels.local.layout import *
from gpusel.kernels.local.tableau import effect
from gpusel.kernels.vetoes import NOTES, STATE, WORK, any_vetoes, passes
from gpusel.rounding import GRAM_TOLERANCE

# The scan of swaps first asks of this many columns at once whether any is better.
_CHUNK = 64
# A move cannot pause. After this many multiplications for vetoes, it considers no more entries.
_MOST_VETO_WORK = 3e8


def is_allowed(regressors: Regressors, walk: TabuWalk, entering: int, leaving: int) -> bool:
    """Whether the rules allow a move. Either term may be NONE; ancestors enter with a term.

    Every move is put to this function.
    """
    if leaving != NONE and (regressors.forced[leaving] or walk.by_term[NEEDED, leaving] > 0.0):
        return False
    if entering == NONE:
        return True
    if walk.ledger[NOTES, STATE, WORK] > _MOST_VETO_WORK:
        return False
    for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
        if regressors.lineage[pair, 1] == leaving:
            return False
    return entering != regressors.constant and may_hold(regressors, walk, entering, leaving)


def may_hold(regressors: Regressors, walk: TabuWalk, entering: int, leaving: int) -> bool:
    """Whether the model passes the vetoes after a move. A start that fails can only shrink."""
    if not any_vetoes(regressors.conflicts, regressors.bases):
        return True
    for term in range(len(walk.members)):
        walk.trial[term] = (walk.members[term] and term != leaving) or term == entering
    if entering != NONE:
        for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
            walk.trial[regressors.lineage[pair, 1]] = True
    return passes(walk.trial, regressors.conflicts, regressors.bases, 0, walk.ledger)


def survey(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> None:
    """Fill `walk.by_term` and `walk.may_swap_in`."""
    by_term, starts, squares = walk.by_term, regressors.starts, tableau.band[0]
    for term in range(len(walk.members)):
        first, gain, rank = starts[term], 0.0, 0
        single, held = starts[term + 1] == first + 1, walk.members[term]
        if single:
            walk.may_swap_in[first] = not held and walk.tabu[term] <= walk.control[STEP]
            if not held and squares[first] > GRAM_TOLERANCE:
                gain, rank = tableau.cross[first] ** 2 / squares[first], 1
        elif not held:
            gain, rank = effect(tableau, walk.block, first, starts[term + 1], held)
        by_term[GAIN, term] = by_term[WHOLE_GAIN, term] = gain
        by_term[RANK, term] = by_term[WHOLE_RANK, term] = rank
        by_term[NEEDED, term] = 0.0
    for pair in range(len(regressors.lineage)):
        term, ancestor = regressors.lineage[pair, 0], regressors.lineage[pair, 1]
        by_term[NEEDED, ancestor] += walk.members[term]
        by_term[WHOLE_GAIN, term] += by_term[GAIN, ancestor]
        by_term[WHOLE_RANK, term] += by_term[RANK, ancestor]
        if not walk.members[ancestor] and starts[term + 1] > starts[term]:
            walk.may_swap_in[starts[term]] = 0.0


def value_of(walk: TabuWalk, size: int, rss: float) -> float:
    return walk.by_size[SLOPE, size] * max(rss, 0.0) + walk.by_size[SHIFT, size]


def best_addition(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[float, int]:
    size, rss, entering = tableau.counts[SIZE], tableau.cross[-1], NONE
    for term in range(len(walk.members)):
        grown = size + int(walk.by_term[WHOLE_RANK, term])
        if size < grown <= len(tableau.basis) and walk.tabu[term] <= walk.control[STEP]:
            value = value_of(walk, grown, rss - walk.by_term[WHOLE_GAIN, term])
            if value < least and is_allowed(regressors, walk, term, NONE):
                least, entering = value, term
    return least, entering


def best_removal(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[float, int]:
    size, rss, starts, leaving = tableau.counts[SIZE], tableau.cross[-1], regressors.starts, NONE
    for term in range(len(walk.members)):
        held = walk.members[term]
        if held and walk.tabu[term] <= walk.control[STEP]:
            cost, rank = effect(tableau, walk.block, starts[term], starts[term + 1], held)
            value = value_of(walk, size - rank, rss + cost)
            if value < least and is_allowed(regressors, walk, NONE, term):
                least, leaving = value, term
    return least, leaving


def best_swap(
    regressors: Regressors, tableau: Tableau, walk: TabuWalk, least: float
) -> tuple[int, int]:
    """The best exchange of two one-column terms: the one that enters, and the one that leaves.

    Without basis[i], whose row of coefficients is b and whose diagonal in the inverse is v, the
    residuals' products rise by b b' / v. That gives each column's gain in its place.
    """
    size, starts, count = tableau.counts[SIZE], regressors.starts, len(regressors.owner)
    to_beat = (least - walk.by_size[SHIFT, size]) / walk.by_size[SLOPE, size]
    entering = leaving = NONE
    for slot in range(size if to_beat > 0.0 else 0):
        term = regressors.owner[tableau.basis[slot]]
        if starts[term + 1] > starts[term] + 1 or walk.tabu[term] > walk.control[STEP]:
            continue
        if not is_allowed(regressors, walk, NONE, term):
            continue
        weight, beta = 1.0 / tableau.inverse[slot, slot], tableau.coef[slot, count]
        without = tableau.cross[count] + weight * beta * beta
        for first in range(0, count, _CHUNK):
            b, may_enter = tableau.coef[slot][first:], walk.may_swap_in[first:]
            crosses, squares = tableau.cross[first:], tableau.band[0][first:]
            need, better = without - to_beat, 0
            for j in range(min(_CHUNK, count - first)):
                cross, square = crosses[j] + weight * beta * b[j], squares[j] + weight * b[j] * b[j]
                better += (cross * cross > need * square) & (may_enter[j] > 0.0)
            for j in range(min(_CHUNK, count - first) if better else 0):
                cross, square = crosses[j] + weight * beta * b[j], squares[j] + weight * b[j] * b[j]
                gains = cross * cross > (without - to_beat) * square
                if gains and may_enter[j] > 0.0 and square > GRAM_TOLERANCE:
                    other = regressors.owner[first + j]
                    if is_allowed(regressors, walk, other, term):
                        to_beat, entering, leaving = without - cross * cross / square, other, term
    return entering, leaving
