"""The inner loops of the search on wide data."""

from math import sqrt

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.search.layout import Data
from gpusel.kernels.signature import Floats1, Floats2, Ints1

_MOST_SWEEPS = 300
_SETTLED = 1e-7  # times k: a bound loses about a sweep's squared steps over k


def descend(
    gram: Floats2, cross: Floats1, beta: Floats1, starts: Ints1, work: Floats2, k: float, room: int
) -> None:
    """Move β towards the least RSS + k Σ |β_t|² / z_t, over shares z_t ≤ 1 of `room` columns.

    The columns before starts[0] are fixed in, and term t has those from starts[t] on. `cross` is
    kept at X'(y - Xβ). Any β gives a true bound, so the result needs no accuracy.
    """
    steepness, pull = work[0], work[1]
    for t in range(len(starts) - 1):
        steepness[t] = 0.0  # Gershgorin's bound on the eigenvalues of the term's block
        for i in range(starts[t], starts[t + 1]):
            total = 0.0
            for j in range(starts[t], starts[t + 1]):
                total += abs(gram[i, j])
            steepness[t] = max(steepness[t], total)
    knee = 0.0
    for _ in range(_MOST_SWEEPS):
        moved = 0.0
        for j in range(starts[0]):
            moved += move(gram, cross, beta, j, (cross[j] + beta[j]) / (1.0 + k))
        for t in range(len(starts) - 1):
            pull[t] = pull_on(cross, beta, starts[t], starts[t + 1], steepness[t])
        knee = find_knee(pull, steepness, starts, k, room, knee)
        for t in range(len(starts) - 1):
            steep = steepness[t]
            force = pull_on(cross, beta, starts[t], starts[t + 1], steep)
            shrink = min((1.0 - k * knee / force) / steep, 1.0 / (steep + k))
            shrink = shrink if force > k * knee else 0.0
            for j in range(starts[t], starts[t + 1]):
                work[2, j] = shrink * (cross[j] + steep * beta[j])
            for j in range(starts[t], starts[t + 1]):
                moved += move(gram, cross, beta, j, work[2, j])
        if moved < _SETTLED * k:
            break


def move(gram: Data, cross: Data, beta: Data, j: int, value: float) -> float:
    """Set one coefficient. Returns the squared step."""
    step, beta[j] = value - beta[j], value
    if step != 0.0:
        for i in range(len(cross)):
            cross[i] -= step * gram[j, i]
    return step * step


def pull_on(cross: Data, beta: Data, start: int, stop: int, steepness: float) -> float:
    """The root mean square of what a term's coefficients would be unpenalised, times steepness."""
    total = 0.0
    for j in range(start, stop):
        total += (cross[j] + steepness * beta[j]) ** 2
    return sqrt(total / (stop - start))


def find_knee(pull: Data, steepness: Data, starts: Data, k: float, room: int, last: float) -> float:
    """The coefficient from which a term's share is 1, such that the shares fill the room."""
    low, high, steps = last / 1.1, last * 1.1, 12
    if not (
        last > 0.0
        and filled(pull, steepness, starts, k, low) >= room
        and filled(pull, steepness, starts, k, high) <= room
    ):
        low, high, steps = 1e-12 / (1.0 + k), 2.0 / k, 22
    for _ in range(steps):
        middle = sqrt(low * high)
        if filled(pull, steepness, starts, k, middle) >= room:
            low = middle
        else:
            high = middle
    return low


def filled(pull: Data, steepness: Data, starts: Data, k: float, knee: float) -> float:
    """How many columns the terms' shares would add up to."""
    total = 0.0
    for t in range(len(starts) - 1):
        share = min(max((pull[t] / knee - k) / steepness[t], 0.0), 1.0)
        total += share * (starts[t + 1] - starts[t])
    return total


def count_partners(
    gram: Floats2, cross: Floats1, left: Floats1, own: Ints1, need: float, out: Ints1
) -> None:
    """For each of the columns `own`, with how many others it would gain at least `need`.

    `gram` has their rows of the Gram matrix, whose diagonal is `left`.
    """
    for row in range(len(own)):
        i, count = own[row], 0
        c, d = cross[i], left[i]
        for j in range(len(cross)):
            g = gram[row, j]
            gain = c * c * left[j] + cross[j] * (cross[j] * d - 2.0 * c * g)
            count += (gain >= need * (d * left[j] - g * g)) & (j != i)
        out[row] = count


DESCEND = Kernel(descend)
COUNT_PARTNERS = Kernel(count_partners)
