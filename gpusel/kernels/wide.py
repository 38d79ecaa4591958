"""The inner loops of the search with a ridge penalty k on wide data.

Its bound comes from the perspective relaxation, in which term t is in by a fraction z_t:

    minimise RSS(β) + k Σ |β_t|² / z_t,    with 0 ≤ z_t ≤ 1 and Σ z_t × width_t ≤ room.

For a given β, the best z_t is the root mean square of the term's coefficients over a threshold, up
to 1. The threshold is the one at which the fractions fill the room. All columns have length 1.
"""

from math import sqrt

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.signature import Floats1, Floats2, Ints1

_MOST_SWEEPS = 300
_LEAST_MOVEMENT = 1e-7  # times k: a bound loses about a sweep's squared steps over k


def descend(
    gram: Floats2, cross: Floats1, beta: Floats1, starts: Ints1, work: Floats2, k: float, room: int
) -> None:
    """Solve the perspective relaxation of a ridge-penalised search, by block coordinate descent.

    It minimises RSS(β) + k Σ |β_t|² / z_t, over β and over fractions z_t ≤ 1 by which the free
    terms are in, and which add up to `room` columns. Any β gives a true bound, so it needs no
    accuracy.

    gram    (columns, columns): X'X
    cross   (columns,): X'(y − Xβ), which is kept up to date
    beta    (columns,): the start, which becomes the result
    starts  (terms + 1,): where each free term's columns start. Those before starts[0] are fixed in
    work    (3, columns): scratch

    The threshold is the size of coefficients from which a term is wholly in. A term's curvature
    bounds the eigenvalues of its block of X'X, and one over it is the length of its gradient step.
    `term_signal` explains the signal.
    """
    terms = len(starts) - 1
    curvature = work[0]
    signal = work[1]
    new_beta = work[2]
    for t in range(terms):
        curvature[t] = largest_row_sum(gram, starts[t], starts[t + 1])

    threshold = 0.0
    for _ in range(_MOST_SWEEPS):
        # 1. A fixed column takes a plain step of ridge regression.
        movement = 0.0
        # As it has length 1, cross + β is its product with the residual of all the others.
        for j in range(starts[0]):
            movement += set_coefficient(gram, cross, beta, j, (cross[j] + beta[j]) / (1.0 + k))

        # 2. Find the threshold at which the free terms would fill the room.
        for t in range(terms):
            signal[t] = term_signal(cross, beta, starts[t], starts[t + 1], curvature[t])
        threshold = find_threshold(signal, curvature, starts, k, room, threshold)

        # 3. Each free term takes a gradient step, and is shrunk: to 0 if its signal is weak, as by
        # ridge if it is strong, and as by the group lasso in between.
        for t in range(terms):
            own_curvature = curvature[t]
            own_signal = term_signal(cross, beta, starts[t], starts[t + 1], own_curvature)
            partly_in = (1.0 - k * threshold / own_signal) / own_curvature
            wholly_in = 1.0 / (own_curvature + k)
            shrinkage = min(partly_in, wholly_in) if own_signal > k * threshold else 0.0
            # Find all the term's new coefficients first, since setting one changes `cross`.
            for j in range(starts[t], starts[t + 1]):
                new_beta[j] = shrinkage * (cross[j] + own_curvature * beta[j])
            for j in range(starts[t], starts[t + 1]):
                movement += set_coefficient(gram, cross, beta, j, new_beta[j])

        if movement < _LEAST_MOVEMENT * k:
            break


def largest_row_sum(gram: Floats2, start: int, stop: int) -> float:
    """Gershgorin's bound on the eigenvalues of gram[start:stop, start:stop], one term's block.

    With this for the curvature, a gradient step on the term's coefficients cannot overshoot.
    """
    largest = 0.0
    for i in range(start, stop):
        total = 0.0
        for j in range(start, stop):
            total += abs(gram[i, j])
        largest = max(largest, total)
    return largest


def set_coefficient(gram: Floats2, cross: Floats1, beta: Floats1, j: int, value: float) -> float:
    """One step of coordinate descent: set beta[j], and keep `cross` equal to X'(y − Xβ).

    `gram` is X'X, of shape (columns, columns). Returns the squared step, for the test of
    convergence.
    """
    step = value - beta[j]
    beta[j] = value
    if step != 0.0:
        for i in range(len(cross)):
            cross[i] -= step * gram[j, i]
    return step * step


def term_signal(cross: Floats1, beta: Floats1, start: int, stop: int, curvature: float) -> float:
    """How strongly the data ask for the term with the columns from `start` up to `stop`.

    The descent compares this signal with k times the threshold, to decide whether the term is in.
    `cross` is X'(y − Xβ). `curvature` bounds the eigenvalues of the term's block of X'X, so an
    unpenalised gradient step would take coefficient j to β_j + cross_j / curvature.

    The signal is the root mean square of cross_j + curvature × β_j, which is that new coefficient
    on the scale of `cross`. For one column, it is the size of the column's product with the
    residual of all the others.
    """
    total = 0.0
    for j in range(start, stop):
        total += (cross[j] + curvature * beta[j]) ** 2
    return sqrt(total / (stop - start))


def find_threshold(
    signal: Floats1, curvature: Floats1, starts: Ints1, k: float, room: int, previous: float
) -> float:
    """The threshold at which the terms' fractions in the relaxation add up to `room` columns.

    A term is wholly in if its coefficients are above the threshold, so a higher one lets fewer in.
    It is found by bisection of its logarithm, near the `previous` sweep's if that brackets it.
    `signal` and `curvature` have an entry for each term, and `starts` says where its columns start.

    The first two are from `term_signal` and `largest_row_sum`, and k is the ridge penalty.
    `previous` is 0 in the first sweep.
    """
    # The threshold moves little between sweeps, so first try within 10% of the last. Either number
    # of steps finds it to within about 1 part in 10,000, or better.
    low = previous / 1.1
    high = previous * 1.1
    steps = 12
    is_bracketed = (
        previous > 0.0
        and columns_in(signal, curvature, starts, k, low) >= room
        and columns_in(signal, curvature, starts, k, high) <= room
    )
    # Otherwise search from a threshold that lets every term in to one that lets none in, which
    # takes more steps.
    if not is_bracketed:
        low = 1e-12 / (1.0 + k)
        high = 2.0 / k
        steps = 22

    for _ in range(steps):
        middle = sqrt(low * high)
        if columns_in(signal, curvature, starts, k, middle) >= room:
            low = middle
        else:
            high = middle
    return low


def columns_in(
    signal: Floats1, curvature: Floats1, starts: Ints1, k: float, threshold: float
) -> float:
    """How many columns the perspective relaxation lets in at this threshold, counting fractions.

    Term t, whose columns start at starts[t], is in by z = (signal / threshold − k) / curvature,
    kept between 0 and 1. Here k is the ridge penalty.

    `signal` has each term's `term_signal`, and `curvature` the bound on the eigenvalues of its
    block of X'X. `find_threshold` looks for the threshold at which this count fills the room.
    """
    total = 0.0
    for t in range(len(starts) - 1):
        fraction = (signal[t] / threshold - k) / curvature[t]
        width = starts[t + 1] - starts[t]
        total += min(max(fraction, 0.0), 1.0) * width
    return total


def count_partners(
    gram: Floats2, cross: Floats1, diagonal: Floats1, own: Ints1, need: float, out: Ints1
) -> None:
    """For some columns, count the others with which each would lower the RSS by at least `need`.

    A column with no such partner is in no good model of two more columns. With the Gram matrix G
    and the products c with the residual, the pair (i, j) gains

        (c_i² G_jj + c_j² G_ii − 2 c_i c_j G_ij) / (G_ii G_jj − G_ij²).

    gram             (some, columns): the rows of G for the columns `own`
    cross, diagonal  (columns,): c, and the diagonal of G
    own, out         (some,): the columns that are asked about, and their counts
    """
    for row in range(len(own)):
        i = own[row]
        c_i = cross[i]
        g_ii = diagonal[i]
        count = 0
        for j in range(len(cross)):  # with no division and no jump, this loop is vectorised
            g_ij = gram[row, j]
            numerator = c_i * c_i * diagonal[j] + cross[j] * (cross[j] * g_ii - 2.0 * c_i * g_ij)
            determinant = g_ii * diagonal[j] - g_ij * g_ij
            gains_enough = numerator >= need * determinant
            count += int(gains_enough & (j != i))
        out[row] = count


DESCEND = Kernel(descend)
COUNT_PARTNERS = Kernel(count_partners)
