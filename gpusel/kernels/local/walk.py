"""The entry point: take the best move, even if it leads uphill, and do not undo it for a while."""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.local.layout import *
from gpusel.kernels.local.moves import (
    best_addition,
    best_removal,
    best_swap,
    may_hold,
    survey,
    value_of,
)
from gpusel.kernels.local.tableau import clear, enter, leave
from gpusel.kernels.vetoes import take_work
from gpusel.rounding import GRAM_TOLERANCE, LEAST_GAIN

# Rounding errors add up, so the tableau is built anew after this many updates, and 4 per column.
_MOST_UPDATES = 200


def advance(regressors: Regressors, tableau: Tableau, walk: TabuWalk, budget: float) -> bool:
    """Walk on until a budget of multiplications is spent. Returns whether the walk goes on.

    A move only changes `walk.members`. The tableau then follows, one column at a time, so that
    a call is short however large the model, and the caller may set the members too.
    """
    counts, control = tableau.counts, walk.control
    while budget > 0.0:
        if counts[UPDATES] > _MOST_UPDATES + 4 * counts[SIZE]:
            clear(regressors, tableau)
        column = next_change(regressors, tableau, walk)
        if column == NONE:
            if may_hold(regressors, walk, NONE, NONE):
                note(tableau, walk)
            budget -= take_work(walk.ledger)
            if control[STEP] - control[LAST_GAIN] >= control[PATIENCE]:
                return False
            moved = move(regressors, tableau, walk)
            budget -= take_work(walk.ledger)
            if not moved:
                return False
            budget -= (2 * counts[SIZE] + 8 * len(tableau.band) + 32) * len(tableau.row)
        elif tableau.slot[column] != NONE:
            budget -= leave(tableau, tableau.slot[column])
        elif counts[SIZE] < len(tableau.basis):
            budget -= enter(regressors, tableau, column)
        else:
            return False
    return True


def next_change(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> int:
    """A column that must leave the basis; or else one of the model's that it does not span."""
    for slot in range(tableau.counts[SIZE]):
        if not walk.members[regressors.owner[tableau.basis[slot]]]:
            return tableau.basis[slot]
    for term in range(len(walk.members)):
        if walk.members[term]:
            for column in range(regressors.starts[term], regressors.starts[term + 1]):
                if tableau.slot[column] == NONE and tableau.band[0, column] > GRAM_TOLERANCE:
                    return column
    return NONE


def note(tableau: Tableau, walk: TabuWalk) -> None:
    """Note whether the model is the best of this walk, and write it down if it sets a record."""
    size, rss = tableau.counts[SIZE], max(tableau.cross[-1], 0.0)
    noise = LEAST_GAIN * rss + 1e-3 * GRAM_TOLERANCE
    if value_of(walk, size, rss + noise) < walk.best[0]:
        walk.best[0], walk.control[LAST_GAIN] = value_of(walk, size, rss), walk.control[STEP]
    if rss < walk.by_size[RECORD, size]:
        for known in walk.known:
            if abs(known - rss) < noise:
                return
        walk.by_size[RECORD, size] = rss
        for term in range(len(walk.members)):
            walk.found[size, term] = walk.members[term]


def move(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> bool:
    """Make the best move that is allowed and not tabu. Returns whether there was one."""
    survey(regressors, tableau, walk)
    least, added = best_addition(regressors, tableau, walk, INF)
    least, removed = best_removal(regressors, tableau, walk, least)
    entering, leaving = best_swap(regressors, tableau, walk, least)
    if entering == NONE:
        entering, leaving = added if removed == NONE else NONE, removed
    walk.control[STEP] += 1
    if leaving != NONE:
        walk.members[leaving] = False
        walk.tabu[leaving] = tenure(walk, walk.control[STAY_OUT])
    if entering != NONE:
        walk.members[entering] = True
        walk.tabu[entering] = tenure(walk, walk.control[STAY_IN])
        for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
            walk.members[regressors.lineage[pair, 1]] = True
    return max(entering, leaving) != NONE


def tenure(walk: TabuWalk, least: int) -> int:
    """The step at which a tabu ends. It is random, or the walk would go in circles."""
    walk.control[RANDOM] = walk.control[RANDOM] * 48271 % 2147483647  # Park and Miller's generator
    return walk.control[STEP] + least + walk.control[RANDOM] % (least + 1)


ADVANCE = Kernel(advance)
