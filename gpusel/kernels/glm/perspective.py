"""The perspective relaxation of the quadratic model, which gives `relaxation` its vector t.

A term may be in by a fraction z, for which each of its columns pays ρ² z + g² (1/z − 1)/Δ. Here g
is the column's coefficient, and Δ is its entry on H's diagonal times the term's stiffness. The
threshold ρ is the root of the criterion's price for a column, as far as the fractions then add up
to an open size. Cyclic descent finds g, and t is the score there plus g/Δ.

The node is at `level` of the stack. It has m listed columns, and `count` candidates, which are the
free terms that may be left out. The descent keeps three rows by column: POINT is g, PULL is the
score at g, and GIVE is 1/Δ. G, in `scratch.matrix`, is X'WX with the other columns projected out.

None of this needs any accuracy: a poor t only gives a weak bound.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import clear_row, copy_matrix, effort_of_sweep, strike_out, sweep
from gpusel.kernels.glm.layout import IN_BASIS, NOTHING, SCORE, STEP, Work
from gpusel.kernels.glm.search_layout import DUAL, GIVE, POINT, PULL, Scratch, Search, Stack
from gpusel.kernels.lanes import LANES, at, load, store

# Wide terms do best when they are relaxed with this share of the Δ that t is then made with.
_SOFTER = 0.65
_MOST_SWEEPS = 30
# A descent ends when no move gains this share of ρ², and the steering asks for this little.
_SETTLED = 0.005
_ON_COURSE = 0.05
_EFFORT_OF_A_MOVE = 500.0


def move_along(scratch: Scratch, m: int, j: int, change: float) -> None:
    """Update the scores in PULL for a rise of `change` in column j's coefficient.

    In the quadratic model, the m scores fall by `change` times row j of `scratch.matrix`.
    """
    for k in range(0, m, LANES):
        pull = load(scratch.by_column, PULL, k) - change * load(scratch.matrix, j, k)
        store(scratch.by_column, PULL, k, pull)


def softening(scratch: Scratch, candidate: int) -> float:
    """The factor on a candidate's Δ while the relaxed fit is sought, which `set_dual` takes off.

    A term of several columns gives a better bound if it is relaxed with a smaller Δ than t is made
    with. For one column the factor is 1.
    """
    return _SOFTER if scratch.by_candidate[names.RANK, candidate] > 1.0 else 1.0


def eliminate_others(
    stack: Stack, scratch: Scratch, work: Work, level: int, m: int, count: int
) -> None:
    """Set up the descent over the candidates, by projecting all the other columns out of X'WX.

    `scratch.matrix` becomes X'WX, swept on those others, and POINT starts at the coefficients in
    hand. For a candidate's column, PULL is then its score with the others refitted, and GIVE is
    1/Δ. For another column, PULL is how far that refit moves its coefficient, and GIVE is 0, which
    marks it.
    """
    by_column = scratch.by_column
    clear_row(by_column, GIVE, m)
    for candidate in range(count):
        # A row of `candidates` is (term, first listed column, last listed column + 1).
        stiffness = stack.by_term[level, names.STIFFNESS, scratch.candidates[candidate, 0]]
        stiffness *= softening(scratch, candidate)
        for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
            if work.role[j] != NOTHING:
                # `work.inverse` holds −H, hence the sign.
                by_column[GIVE, j] = -1.0 / (stiffness * work.inverse[j, j])
    copy_matrix(work.gram, scratch.matrix, m)
    for j in range(m):
        by_column[POINT, j] = work.vectors[IN_BASIS, j]
        by_column[PULL, j] = work.vectors[SCORE, j] if by_column[GIVE, j] != 0.0 else 0.0
        if work.role[j] == NOTHING:
            strike_out(scratch.matrix, m, j)
        elif by_column[GIVE, j] == 0.0:
            sweep(scratch.matrix, work.vectors, m, j)
            work.sums[layout.EFFORT] += effort_of_sweep(m)
    for j in range(m):
        if by_column[GIVE, j] == 0.0:
            move_along(scratch, m, j, work.vectors[SCORE, j])


def own_pull(scratch: Scratch, j: int) -> float:
    """The score that column j would have if its own coefficient were 0: PULL_j + G_jj g_j.

    Coordinate descent finds the column's best coefficient from this.
    """
    return at(scratch.by_column, PULL, j) + at(scratch.matrix, j, j) * at(
        scratch.by_column, POINT, j
    )


def best_fraction(scratch: Scratch, first: int, stop: int, wanted: float) -> float:
    """The fraction z, from 0 to 1, by which the term with the columns first to stop − 1 is best in.

    Raising z gains Σ Δ t² over its columns, where t = own_pull / (1 + z (G_jj Δ − 1)). It costs
    `wanted`, which is the price of all those columns. The best z makes the two equal, or is 0 if
    the gain is already lower there.

    One over the root of the gain is nearly linear in z, so a few steps of Newton's method on that
    are enough. For one column, one step is exact.
    """
    fraction = 0.0
    for _ in range(4):
        total = 0.0
        slope = 0.0
        for j in range(first, stop):
            give = at(scratch.by_column, GIVE, j)
            if give > 0.0:
                rest = at(scratch.matrix, j, j) - give
                scale = 1.0 / (give + fraction * rest)
                square = give * (own_pull(scratch, j) * scale) ** 2
                total += square
                slope += square * rest * scale
        # `total` is the gain at this fraction. Within 0.1% of the price is near enough.
        if total <= 1.001 * wanted:
            break
        fraction += (sqrt(total / wanted) - 1.0) * total / slope
        if fraction >= 1.0 or stop == first + 1:
            break
    return min(fraction, 1.0)


def sweep_terms(scratch: Scratch, m: int, count: int, price: float) -> tuple[float, float]:
    """One sweep of coordinate descent: give each candidate its best fraction and coefficients.

    `price` is ρ², which is what a whole column pays to be in. Given the fraction z, a column's best
    coefficient is z · own_pull / (1/Δ + z (G_jj − 1/Δ)).

    Returns how many columns are in, counting fractions, by which ρ is steered; and the largest gain
    of a move, which tells when to stop.
    """
    inside = 0.0
    largest = 0.0
    for candidate in range(count):
        # Entries 1 and 2 of a candidate's row give its columns, and RANK counts those in the basis.
        first = scratch.candidates[candidate, 1]
        stop = scratch.candidates[candidate, 2]
        rank = at(scratch.by_candidate, names.RANK, candidate)
        fraction = best_fraction(scratch, first, stop, price * rank)
        scratch.by_candidate[names.FRACTION, candidate] = fraction
        inside += fraction * rank
        for j in range(first, stop):
            give = at(scratch.by_column, GIVE, j)
            point = at(scratch.by_column, POINT, j)
            if give > 0.0 and (fraction > 0.0 or point != 0.0):
                diagonal = at(scratch.matrix, j, j)
                best = fraction * own_pull(scratch, j) / (give + fraction * (diagonal - give))
                largest = max(largest, (best - point) ** 2 * diagonal)
                scratch.by_column[POINT, j] = best
                move_along(scratch, m, j, best - point)
    return inside, largest


def wanted_threshold(search: Search) -> float:
    """The threshold ρ at which the relaxation aims: the root of the criterion's price for a column.

    That price is by how much the limit falls from the least open size to the next. If there is no
    criterion, or only one open size, this gives 0, and `relax` then lowers ρ until as many columns
    are in as the largest open size allows.
    """
    low = search.control[names.LOW]
    if not search.by_criterion or low == search.control[names.HIGH]:
        return 0.0
    return sqrt(max(search.limits[names.LIMIT, low] - search.limits[names.LIMIT, low + 1], 0.0))


def relax(
    stack: Stack, scratch: Scratch, work: Work, search: Search, level: int, m: int, count: int
) -> float:
    """Find the relaxed fit, as POINT, by sweeps of coordinate descent between which ρ is steered.

    ρ moves towards `wanted_threshold`, as far as the number of columns that are in stays within the
    live sizes. It also stays below the node's MOST_THRESHOLD, above which the relaxed means have
    lately left the family's range. The node keeps ρ for the next relaxation. Returns that number
    of columns, counting fractions.
    """
    eliminate_others(stack, scratch, work, level, m, count)
    least = search.control[names.LOW] - stack.facts[level, names.SIZE]
    most = search.control[names.HIGH] - stack.facts[level, names.SIZE]
    wanted = wanted_threshold(search)
    ceiling = stack.numbers[level, names.MOST_THRESHOLD]
    threshold = min(stack.numbers[level, names.THRESHOLD], ceiling)
    inside = 0.0
    for _ in range(_MOST_SWEEPS):
        inside, largest_gain = sweep_terms(scratch, m, count, threshold * threshold)
        work.sums[layout.EFFORT] += _EFFORT_OF_A_MOVE * m
        # `rise` is the share by which ρ should grow. It must grow if too many columns are in, and
        # fall if too few are.
        # A step takes 0.3 of `rise`, so the factor 3 goes nine tenths of the way to an aim.
        rise = max(3.0 * (wanted / threshold - 1.0), (inside - most) / (inside + most))
        rise = min(rise, (inside - least) / (inside + least), 3.0 * (ceiling / threshold - 1.0))
        if largest_gain < _SETTLED * threshold * threshold and abs(rise) < _ON_COURSE:
            break
        threshold *= 1.0 + 0.3 * rise
    stack.numbers[level, names.THRESHOLD] = threshold
    return inside


def set_relaxed_step(scratch: Scratch, work: Work, m: int) -> float:
    """Set STEP to the way from the m coefficients in hand to the relaxed fit, in the basis.

    A candidate's column goes to its POINT. For any other, whose GIVE is 0, PULL already holds the
    step. Returns the step's square in X'WX, which tells whether it is worth taking. X'WX times the
    step is the fall in the score, so that needs no product with the matrix.
    """
    by_column = scratch.by_column
    clear_row(work.vectors, STEP, m)
    square = 0.0
    for j in range(m):
        step = by_column[PULL, j]
        fall_of_score = work.vectors[SCORE, j]
        if by_column[GIVE, j] != 0.0:
            step = by_column[POINT, j] - work.vectors[IN_BASIS, j]
            fall_of_score -= by_column[PULL, j]
        work.vectors[STEP, j] = step
        square += step * fall_of_score
    return square


def set_dual(stack: Stack, scratch: Scratch, level: int, count: int) -> None:
    """Turn the relaxed fit g into the relaxation bound's vector t, in the row DUAL.

    For each candidate's column, t is its score at g, plus g/Δ with the softening undone. Each
    candidate also gets its RELAXED_WALD, which is about the mean of g² / H_jj over its columns, for
    the choice of a branch.
    """
    by_column = scratch.by_column
    for candidate in range(count):
        # A row of `candidates` is (term, first listed column, last listed column + 1).
        term = scratch.candidates[candidate, 0]
        weighted_squares = 0.0
        for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
            over_delta = by_column[POINT, j] * by_column[GIVE, j] * softening(scratch, candidate)
            by_column[DUAL, j] = by_column[PULL, j] + over_delta
            weighted_squares += by_column[POINT, j] ** 2 * by_column[GIVE, j]
        wald = weighted_squares * stack.by_term[level, names.STIFFNESS, term]
        rank = scratch.by_candidate[names.RANK, candidate]
        stack.by_term[level, names.RELAXED_WALD, term] = wald / rank
