"""The entry point of the tabu search."""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.local.layout import *
from gpusel.kernels.local.moves import (
    best_addition,
    best_removal,
    best_swap,
    objective,
    passes_vetoes,
    survey_terms,
)
from gpusel.kernels.local.tableau import clear_basis, enter, leave
from gpusel.kernels.vetoes import take_work
from gpusel.rounding import GRAM_TOLERANCE, LEAST_GAIN

# Rounding errors add up, so the tableau is built anew after this many updates, and 4 per column.
_MOST_UPDATES = 200

# Park and Miller's generator of random numbers.
_MULTIPLIER = 48271
_MODULUS = 2147483647


def advance(regressors: Regressors, tableau: Tableau, walk: TabuWalk, budget: float) -> bool:
    """Run a tabu search over models, until a `budget` of multiplications is spent.

    1. Bring the tableau in line with `walk.members`, one column at a time. So a call is short,
       however large the model, and the host may set the members too.
    2. Write the model down if it is the best of its size.
    3. Make the best move, even if that leads uphill, and forbid undoing it for some steps.

    Returns whether the walk goes on. It ends if it has long gained nothing, or has no move left.
    """
    counts = tableau.counts
    control = walk.control
    while budget > 0.0:
        # 1. Update the tableau.
        if counts[UPDATES] > _MOST_UPDATES + 4 * counts[SIZE]:
            clear_basis(regressors, tableau)
        column = next_change(regressors, tableau, walk)
        if column != NONE:
            # A column that has a slot is in the basis, and so is the one to leave.
            if tableau.slot[column] != NONE:
                budget -= leave(tableau, tableau.slot[column])
            elif counts[SIZE] < len(tableau.basis):
                budget -= enter(regressors, tableau, column)
            else:  # the model is too large for the tableau
                return False
            continue

        # 2. Note the model. The one that the walk started from may fail the vetoes.
        if passes_vetoes(regressors, walk, NONE, NONE):
            note_model(tableau, walk)
        budget -= take_work(walk.ledger)
        # End the walk once PATIENCE steps have passed since it last improved on its best.
        if control[STEP] - control[LAST_GAIN] >= control[PATIENCE]:
            return False

        # 3. Move.
        has_moved = make_best_move(regressors, tableau, walk)
        budget -= take_work(walk.ledger)
        if not has_moved:
            return False
        # This estimates the multiplications that choosing the move has taken: a swap with each
        # column of the basis, the blocks of the wide terms, and a rough allowance for the rest.
        work_per_column = 2 * counts[SIZE] + 8 * len(tableau.band) + 32
        budget -= work_per_column * len(tableau.row)
    return True


def next_change(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> int:
    """The next column that must leave or enter the tableau's basis, to match the walk's model.

    First come those whose term has left, and then the model's columns that the basis does not yet
    span. Returns NONE once the two match.

    `tableau.band[0]` has each column's squared residual, which is about 0 if the basis spans it.
    """
    for slot in range(tableau.counts[SIZE]):
        column = tableau.basis[slot]
        if not walk.members[regressors.owner[column]]:
            return column
    for term in range(len(walk.members)):
        if walk.members[term]:
            for column in range(regressors.starts[term], regressors.starts[term + 1]):
                if tableau.slot[column] == NONE and tableau.band[0, column] > GRAM_TOLERANCE:
                    return column
    return NONE


def note_model(tableau: Tableau, walk: TabuWalk) -> None:
    """Take note of the model at which the tabu search has arrived.

    If it is the best of this walk by more than rounding, the walk's patience starts anew. If it has
    the least RSS of its size so far, it is written down for the host, unless the host knows it.
    """
    size = tableau.counts[SIZE]
    # The last entry of `cross` is the RSS, which rounding can take below 0.
    rss = max(tableau.cross[-1], 0.0)
    # Two values of the RSS that differ by less than this count as the same. The second part is a
    # small absolute allowance, for a fit that is nearly exact.
    noise = LEAST_GAIN * rss + 1e-3 * GRAM_TOLERANCE
    # best[0] is the least objective that this walk has reached.
    if objective(walk, size, rss + noise) < walk.best[0]:
        walk.best[0] = objective(walk, size, rss)
        walk.control[LAST_GAIN] = walk.control[STEP]

    # RECORD is the RSS that a model of this size must beat to be written down.
    if rss < walk.by_size[RECORD, size]:
        for known_rss in walk.known:
            if abs(known_rss - rss) < noise:
                return
        walk.by_size[RECORD, size] = rss
        for term in range(len(walk.members)):
            walk.found[size, term] = walk.members[term]


def make_best_move(regressors: Regressors, tableau: Tableau, walk: TabuWalk) -> bool:
    """Change `walk.members` by the best addition, removal or swap that is allowed and not tabu.

    The terms that move become tabu for a while. Returns whether there was any such move.
    """
    survey_terms(regressors, tableau, walk)

    # Each kind of move is offered only if it beats those before it, so the last offer is the best.
    least, added = best_addition(regressors, tableau, walk, INF)
    least, removed = best_removal(regressors, tableau, walk, least)
    entering, leaving = best_swap(regressors, tableau, walk, least)
    if entering == NONE:
        if removed != NONE:
            leaving = removed
        else:
            entering = added

    walk.control[STEP] += 1
    if leaving != NONE:
        walk.members[leaving] = False
        walk.tabu[leaving] = end_of_tabu(walk, walk.control[STAY_OUT])
    if entering != NONE:
        walk.members[entering] = True
        walk.tabu[entering] = end_of_tabu(walk, walk.control[STAY_IN])
        for pair in range(regressors.pair_starts[entering], regressors.pair_starts[entering + 1]):
            ancestor = regressors.lineage[pair, 1]
            walk.members[ancestor] = True
    return entering != NONE or leaving != NONE


def end_of_tabu(walk: TabuWalk, tenure: int) -> int:
    """The step at which a term that moves now may move again: one to two times `tenure` from now.

    The wait is random, because with a fixed one the tabu search would go in circles.
    """
    # Draw the next number of Park and Miller's generator.
    walk.control[RANDOM] = walk.control[RANDOM] * _MULTIPLIER % _MODULUS
    extra_steps = walk.control[RANDOM] % (tenure + 1)
    return walk.control[STEP] + tenure + extra_steps


ADVANCE = Kernel(advance)
