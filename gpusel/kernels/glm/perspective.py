"""The perspective relaxation of the quadratic model, which gives `relaxation` its vector t.

A term may be in by a fraction z, for which each of its columns pays ρ² z + g² (1/z − 1)/Δ. Here g is
the column's coefficient, and Δ is its entry on H's diagonal times the term's stiffness. The threshold
ρ is steered until the fractions add up to a size that is wanted. Then t is the score plus g/Δ.

None of this needs any accuracy: a poor t only gives a weak bound.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import clear_row, copy_matrix, strike_out, sweep
from gpusel.kernels.glm.layout import IN_BASIS, NOTHING, SCORE, STEP, Work
from gpusel.kernels.glm.search_layout import DUAL, GIVE, POINT, PULL, Scratch, Stack
from gpusel.kernels.lanes import LANES, at, load, store

_MOST_SWEEPS = 30
# A descent ends when no move gains this share of ρ², and the steering asks for this little.
_SETTLED = 0.005
_ON_COURSE = 0.05
_EFFORT_OF_A_MOVE = 500.0


def move_along(scratch: Scratch, m: int, j: int, change: float) -> None:
    """Take `change` times row j of the matrix off PULL."""
    for k in range(0, m, LANES):
        pull = load(scratch.by_column, PULL, k) - change * load(scratch.matrix, j, k)
        store(scratch.by_column, PULL, k, pull)


def eliminate_others(
    stack: Stack, scratch: Scratch, work: Work, level: int, m: int, count: int, softer: float
) -> None:
    """Sweep X'WX on the columns that are no candidate's, and set the rows that the descent reads.

    PULL is then the score of the candidates' columns at POINT, with the others fitted to it. For
    those others, it is how far their coefficients have to move for that. GIVE is 1/Δ, or else 0.
    """
    by_column = scratch.by_column
    clear_row(by_column, GIVE, m)
    for candidate in range(count):
        stiffness = stack.by_term[level, names.STIFFNESS, scratch.candidates[candidate, 0]]
        if scratch.by_candidate[names.RANK, candidate] > 1.0:
            stiffness *= softer
        for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
            if work.role[j] != NOTHING:
                by_column[GIVE, j] = -1.0 / (stiffness * work.inverse[j, j])
    copy_matrix(work.gram, scratch.matrix, m)
    for j in range(m):
        by_column[POINT, j] = work.vectors[IN_BASIS, j]
        by_column[PULL, j] = work.vectors[SCORE, j] if by_column[GIVE, j] != 0.0 else 0.0
        if work.role[j] == NOTHING:
            strike_out(scratch.matrix, m, j)
        elif by_column[GIVE, j] == 0.0:
            sweep(scratch.matrix, work.vectors, m, j)
            work.sums[layout.EFFORT] += 3.0 * m * (m + 30.0)
    for j in range(m):
        if by_column[GIVE, j] == 0.0:
            move_along(scratch, m, j, work.vectors[SCORE, j])


def own_pull(scratch: Scratch, j: int) -> float:
    """Column j's score if its own coefficient were 0."""
    return at(scratch.by_column, PULL, j) + at(scratch.matrix, j, j) * at(scratch.by_column, POINT, j)


def best_fraction(scratch: Scratch, first: int, stop: int, wanted: float) -> float:
    """The z at which a term's Σ Δ t² is `wanted`, where t = pull/(1 + z (G_jj Δ − 1)).

    The inverse root of that sum is nearly linear in z, and for one column it is linear.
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
        if total <= 1.001 * wanted:
            break
        fraction += (sqrt(total / wanted) - 1.0) * total / slope
        if fraction >= 1.0 or stop == first + 1:
            break
    return min(fraction, 1.0)


def sweep_terms(scratch: Scratch, m: int, count: int, price: float) -> tuple[float, float]:
    """Give each candidate in turn its best fraction and coefficients.

    Returns how many columns are in, counting fractions, and the largest gain of a move.
    """
    inside = 0.0
    largest = 0.0
    for candidate in range(count):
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


def relax(
    stack: Stack,
    scratch: Scratch,
    work: Work,
    level: int,
    m: int,
    count: int,
    least: int,
    most: int,
    wanted: float,
    softer: float,
) -> tuple[float, float]:
    """Cyclic descent, with ρ steered towards `wanted` while from `least` to `most` columns are in.

    It sets DUAL to t, and STEP to the way from the coefficients to the relaxed ones. Returns how
    many columns are in, and the step's squared length in X'WX.
    """
    eliminate_others(stack, scratch, work, level, m, count, softer)
    ceiling = stack.numbers[level, names.MOST_THRESHOLD]
    threshold = min(stack.numbers[level, names.THRESHOLD], ceiling)
    inside = 0.0
    for _ in range(_MOST_SWEEPS):
        inside, largest = sweep_terms(scratch, m, count, threshold * threshold)
        work.sums[layout.EFFORT] += _EFFORT_OF_A_MOVE * m
        rise = max(3.0 * (wanted / threshold - 1.0), (inside - most) / (inside + most))
        rise = min(rise, (inside - least) / (inside + least), 3.0 * (ceiling / threshold - 1.0))
        if largest < _SETTLED * threshold * threshold and abs(rise) < _ON_COURSE:
            break
        threshold *= 1.0 + 0.3 * rise
    stack.numbers[level, names.THRESHOLD] = threshold

    by_column = scratch.by_column
    clear_row(work.vectors, STEP, m)
    for j in range(m):
        if by_column[GIVE, j] == 0.0:
            work.vectors[STEP, j] = by_column[PULL, j]
            by_column[DUAL, j] = 0.0
        else:
            work.vectors[STEP, j] = by_column[POINT, j] - work.vectors[IN_BASIS, j]
    length = 0.0
    for j in range(m):
        left = by_column[PULL, j] if by_column[GIVE, j] != 0.0 else 0.0
        length += work.vectors[STEP, j] * (work.vectors[SCORE, j] - left)
    for candidate in range(count):
        factor = softer if scratch.by_candidate[names.RANK, candidate] > 1.0 else 1.0
        for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
            if by_column[GIVE, j] != 0.0:
                by_column[DUAL, j] = by_column[PULL, j] + by_column[POINT, j] * by_column[GIVE, j] * factor
    return inside, length
