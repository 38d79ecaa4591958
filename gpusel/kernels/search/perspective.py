"""The perspective relaxation, whose residual gives `relaxation` its vector t.

A column may be in by a fraction z, for which it pays ρ² z + g² (1/z − 1)/Δ. Here g is its
coefficient, Δ a multiple of its entry on H's diagonal, and ρ a threshold that is steered until the
fractions add up to the size that is wanted. Coordinate descent finds g, from the parent's.

None of this needs any accuracy: a poor t only gives a weak bound.
"""

from gpusel.kernels.lanes import (
    LANES,
    at,
    greater,
    if_less,
    lane,
    lane_max,
    lane_sum,
    lesser,
    load,
    magnitude,
    position,
    root,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.pooling import column_of, first_place

# Terms do best when they are relaxed with this share of the Δ that t is then made with.
_SOFTER_TERMS = 0.65
_MOST_STEPS, _MOST_SWEEPS = 200, 30
# A descent ends when no move gains this share of ρ², and the steering asks for this little.
_SETTLED, _ON_COURSE = 0.003, 0.05


def warm_start(gram: Data, node: Data, scratch: Data, m: int, wide: bool) -> None:
    """Fill the rows that the steps read. A column's pull is c_j − Σ G_jl g_l over the others."""
    softer, roots = _SOFTER_TERMS if wide else 1.0, spread(0.0)
    for k in range(lane(), m, LANES):
        diagonal, relaxed = load(node, GRAM_DIAGONAL, k), load(node, RELAXED, k)
        give = 1.0 / (softer * load(node, STIFFNESS, k) * load(node, INVERSE_DIAGONAL, k))
        store(scratch, REACH, k, if_less(position(k), m, root(give), 0.0))
        store(scratch, CURVATURE, k, if_less(position(k), m, diagonal, 0.0))
        store(scratch, PARTLY_IN, k, 1.0 / (diagonal - give))
        store(scratch, WHOLLY_IN, k, 1.0 / diagonal)
        relaxed = if_less(magnitude(relaxed), INF, relaxed, 0.0)
        store(node, RELAXED, k, if_less(position(k), m, relaxed, 0.0))
        roots = roots + if_less(position(k), m, root(load(scratch, COST, k)), 0.0)
    threshold, mean = node[SUMS, THRESHOLD], lane_sum(roots) / m
    sync()
    if not (threshold > 1e-6 * root(node[SUMS, RSS_ALL]) and threshold < INF):  # none inherited
        node[SUMS, THRESHOLD] = 1.4 * mean + 1e-100

    active = 0
    for j in range(m):
        if lane() == 0:
            scratch[RANK, active] = j
        active += int(at(node, RELAXED, j) != 0.0)
    sync()
    for k in range(lane(), m, LANES):
        pull = load(node, CROSS, k)
        for place in range(active):
            j = int(at(scratch, RANK, place))
            entry = load(gram, j, k)
            pull = if_less(entry, INF, pull - entry * at(node, RELAXED, j), pull)
        store(scratch, PULL, k, pull)
    sync()


def steer(count: float, least: int, most: int, wanted: float, threshold: float) -> float:
    """By what share ρ should rise: towards `wanted`, as far as the count stays in its range."""
    rise = max(3.0 * (wanted / threshold - 1.0), (count - most) / (count + most))
    return min(rise, (count - least) / (count + least))


def relax_columns(
    gram: Data, node: Data, scratch: Data, m: int, least: int, most: int, price: float
) -> Data:
    """Greedy descent: each step finds every column's best move, and makes only the largest.

    Returns how many columns are in, counting fractions, and the number of steps.
    """
    threshold, wanted = node[SUMS, THRESHOLD], root(max(price, 0.0))
    pick, change, count, steps = 0, 0.0, 0.0, 0
    while steps < _MOST_STEPS + least:
        steps += 1
        best, where, fractions = spread(0.0), spread(0.0), spread(0.0)
        for k in range(lane(), m, LANES):
            # Make the last move. The NaN on G's diagonal marks the column that moves.
            entry, pull = load(gram, pick, k), load(scratch, PULL, k)
            relaxed, reach = load(node, RELAXED, k), load(scratch, REACH, k)
            pull = if_less(entry, INF, pull - change * entry, pull)
            relaxed = if_less(entry, INF, relaxed, relaxed + change)
            store(scratch, PULL, k, pull)
            store(node, RELAXED, k, relaxed)
            fractions = fractions + lesser(threshold, magnitude(relaxed) * reach)

            # Firm thresholding: 0 for a weak pull, and least squares for a strong one.
            firm = greater(0.0, magnitude(pull) - reach * threshold) * load(scratch, PARTLY_IN, k)
            firm = lesser(firm, magnitude(pull) * load(scratch, WHOLLY_IN, k))
            move = if_less(pull, 0.0, 0.0 - firm, firm) - relaxed
            store(scratch, MOVE, k, move)
            gain = move * move * load(scratch, CURVATURE, k)
            where, best = if_less(best, gain, position(k), where), greater(best, gain)
        sync()
        largest, count = lane_max(best), lane_sum(fractions) / threshold
        rise, unit = steer(count, least, most, wanted, threshold), threshold * threshold
        if largest < _SETTLED * unit and magnitude(rise) < _ON_COURSE:
            break
        pick = int(lane_max(if_less(best, largest, 0.0, where)))
        change = at(scratch, MOVE, pick)
        sync()
        # While g still moves far, the count says little.
        threshold *= 1.0 + rise * (0.3 if largest < 0.15 * unit else 0.07)

    for k in range(lane(), m, LANES):
        fraction = magnitude(load(node, RELAXED, k)) * load(scratch, REACH, k) * (1.0 / threshold)
        store(scratch, FRACTION, k, lesser(1.0, fraction))
    node[SUMS, THRESHOLD] = threshold
    sync()
    return count, steps


def relax_terms(
    gram: Data, node: Data, scratch: Data, terms: int, m: int, least: int, most: int, price: float
) -> Data:
    """Cyclic descent, in which a term's columns are in by one fraction.

    Returns how many columns are in, counting fractions, and the number of sweeps.
    """
    threshold, wanted = node[SUMS, THRESHOLD], root(max(price, 0.0))
    count, sweeps = 0.0, 0
    while sweeps < _MOST_SWEEPS:
        sweeps += 1
        count, largest, unit = 0.0, 0.0, threshold * threshold
        for term in range(terms):
            first, stop = first_place(scratch, term), first_place(scratch, term + 1)
            fraction = term_fraction(scratch, first, stop, unit)
            count += fraction * (stop - first)
            for place in range(first, stop):
                j = column_of(scratch, place)
                give = at(scratch, REACH, j) * at(scratch, REACH, j)
                diagonal = at(scratch, CURVATURE, j)
                best = fraction * at(scratch, PULL, j) / (give + fraction * (diagonal - give))
                change = best - at(node, RELAXED, j)
                scratch[FRACTION, j] = fraction
                if change * change * diagonal > 1e-4 * unit:
                    largest = max(largest, change * change * diagonal)
                    move_column(gram, node, scratch, m, j, best, change)
        rise = steer(count, least, most, wanted, threshold)
        if largest < 2.0 * _SETTLED * unit and magnitude(rise) < _ON_COURSE:
            break
        threshold *= 1.0 + 0.3 * rise
    sync()
    node[SUMS, THRESHOLD] = threshold
    sync()
    return count, sweeps


def move_column(
    gram: Data, node: Data, scratch: Data, m: int, j: int, value: float, change: float
) -> None:
    sync()
    node[RELAXED, j] = value
    for k in range(lane(), m, LANES):
        entry, pull = load(gram, j, k), load(scratch, PULL, k)
        store(scratch, PULL, k, if_less(entry, INF, pull - change * entry, pull))
    sync()


def term_fraction(scratch: Data, first: int, stop: int, unit: float) -> float:
    """The z at which a term's Δ_j t_j² average ρ², where t_j = pull_j/(1 + z (G_jj Δ_j − 1)).

    The inverse root of their sum is nearly linear in z, so a few steps of Newton's method do.
    """
    fraction, wanted = 0.0, unit * (stop - first)
    for _ in range(4):
        total, slope = 0.0, 0.0
        for place in range(first, stop):
            j = column_of(scratch, place)
            reach = at(scratch, REACH, j)
            rest = at(scratch, CURVATURE, j) - reach * reach
            scale = 1.0 / (reach * reach + fraction * rest)
            dual = at(scratch, PULL, j) * reach * scale
            total, slope = total + dual * dual, slope + dual * dual * rest * scale
        if total <= 1.02 * wanted:
            break
        fraction += (root(total / wanted) - 1.0) * total / slope
        if fraction >= 1.0 or stop == first + 1:
            break
    return min(fraction, 1.0)


def set_dual(node: Data, scratch: Data, m: int, wide: bool) -> None:
    """t = c − Gg + g/Δ."""
    for k in range(lane(), m, LANES):
        give = load(scratch, REACH, k) * load(scratch, REACH, k) * (_SOFTER_TERMS if wide else 1.0)
        rest = (load(scratch, CURVATURE, k) - give) * load(node, RELAXED, k)
        store(scratch, DUAL, k, load(scratch, PULL, k) - rest)
    sync()
