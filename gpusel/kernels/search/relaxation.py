"""The relaxation bound. For any vector t, a model that keeps the set K of free columns has

    RSS(K) ≥ RSS_all + 2u'β − u'Hu,    where u is t with the entries of K set to 0.

With x_jl = H_jl t_j t_l, the right side is a ceiling, less an amount for each column in K, less
the x_jl of the pairs in K. A column's worth is its amount plus its load, which is its share of the
worst pairs that it could be in. Then the ceiling less the k largest worths bounds every model that
keeps k columns.

`perspective` finds a good t. No value of t or of the leans can make the bound wrong.
"""

from gpusel.kernels.lanes import (
    LANES,
    at,
    greater,
    if_less,
    lane,
    lane_sum,
    lesser,
    load,
    magnitude,
    position,
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.above import has_wide_terms
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import sort_down
from gpusel.kernels.search.perspective import relax_columns, relax_terms, set_dual, warm_start
from gpusel.kernels.search.pooling import group_terms, pool_pairs, share_out
from gpusel.rounding import EPS

# What a pass over H, a step on one column and a sweep over the terms cost, counted in plain nodes.
_PASS, _STEP, _SWEEP = 3.0, 0.15, 1.0
_MOST_LEAN = 16.0


def relaxation_bound(
    gram: Data,
    inverse: Data,
    spare: Data,
    node: Data,
    frame: Data,
    scratch: Data,
    limits: Data,
    size: int,
    floor: float,
    by_criterion: bool,
) -> float:
    """Close live sizes, until one survives a relaxation made for it. Returns the cost in nodes.

    That is the smallest live size, and the others wait for the children. Under a criterion it is
    the size that the relaxation itself prefers, at the criterion's price for a column.
    `spare` is room for a matrix.
    """
    m, wide, cost = frame[COUNT], has_wide_terms(node, frame), 0.0
    warm_start(gram, node, scratch, m, wide)
    terms = 0
    if wide:
        terms = group_terms(node, scratch, m)
    while frame[LOW] <= frame[HIGH]:
        least = frame[LOW] - size
        most, price = least, 0.0
        if by_criterion and frame[LOW] < frame[HIGH]:
            near = min(max(int(node[SUMS, AIM]), frame[LOW]), frame[HIGH] - 1)
            most, price = frame[HIGH] - size, limits[LIMIT, near] - limits[LIMIT, near + 1]
        if wide:
            count, steps = relax_terms(gram, node, scratch, terms, m, least, most, price)
        else:
            count, steps = relax_columns(gram, node, scratch, m, least, most, price)
        cost += _PASS + steps * (_SWEEP if wide else _STEP)
        keep = most if count >= most else int(count + 0.5) if count > least else least
        node[SUMS, AIM] = size + keep

        set_dual(node, scratch, m, wide)
        ceiling = floor + weigh_columns(inverse, spare, node, scratch, m, terms)
        marginal = marginal_worth(scratch, m, keep)
        learn(node, scratch, m, keep, marginal, wide)
        close_sizes(node, frame, scratch, limits, size, keep, ceiling, marginal, by_criterion)
        if frame[LOW] <= size + keep and size + keep <= frame[HIGH]:
            break
    return cost


def weigh_columns(
    inverse: Data, spare: Data, node: Data, scratch: Data, m: int, terms: int
) -> float:
    """From t in the row DUAL, find what the worths are made of. Returns ceiling − RSS_all.

    Unless `terms` is 0, the pairs are those of terms, and a term's columns share its worth.
    """
    sizes = spread(0.0)
    for k in range(lane(), m, LANES):
        dual = load(scratch, DUAL, k)
        linear, own = dual * load(node, BETA, k), dual * dual * load(node, INVERSE_DIAGONAL, k)
        store(scratch, ALONE, k, 2.0 * linear - own)
        sizes = sizes + if_less(position(k), m, magnitude(linear) + own * float(m), 0.0)
        lean = load(scratch, FRACTION, k) + load(node, LEAN, k)
        store(scratch, TILT, k, lesser(_MOST_LEAN, greater(-_MOST_LEAN, lean)))
    sync()
    # Every sum below has at most m terms, and Σ|x_jl| ≤ m Σ x_jj as H is positive definite.
    rounding = 8.0 * EPS * (m + _MOST_LEAN) * lane_sum(sizes)
    if terms == 0:
        return weigh_pairs(inverse, scratch, m) - rounding
    pool_pairs(inverse, spare, scratch, m, terms)
    height = weigh_pairs(spare, scratch, terms)
    share_out(node, scratch, m)
    return height - rounding


def weigh_pairs(matrix: Data, scratch: Data, m: int) -> float:
    """The one pass over H, whose diagonal is NaN. Returns ceiling − RSS_all.

    A pair counts 2 x_jl, and any split of that between its columns is valid. The one with the
    smaller tilt is further from being kept, so it can bear more for nothing.
    """
    height = spread(0.0)
    for k in range(lane(), m, LANES):
        dual, tilt = load(scratch, DUAL, k), load(scratch, TILT, k) - 1.0
        total, loads = spread(0.0), spread(0.0)
        first, second, third = spread(0.0), spread(0.0), spread(0.0)
        for i in rows(m):
            pair = load(matrix, i, k) * at(scratch, DUAL, i) * dual
            total = if_less(pair, INF, total + pair, total)
            borne = greater(0.0, pair) * lesser(2.0, greater(0.0, at(scratch, TILT, i) - tilt))
            loads = loads + borne
            third = greater(third, lesser(second, borne))
            second = greater(second, lesser(first, borne))
            first = greater(first, borne)
        alone = load(scratch, ALONE, k)
        store(scratch, AMOUNT, k, alone - 2.0 * total)
        store(scratch, WORST_TWO, k, first + second)
        store(scratch, THIRD_WORST, k, third)
        store(scratch, ALL_PAIRS, k, loads)
        height = height + if_less(position(k), m, alone - total, 0.0)
    sync()
    return lane_sum(height)


def worst_load(scratch: Data, k: int, keep: int) -> Data:
    """The most that each column can bear of its pairs with keep − 1 others."""
    worst = load(scratch, WORST_TWO, k) + load(scratch, THIRD_WORST, k) * (max(keep, 3) - 3.0)
    return lesser(worst, load(scratch, ALL_PAIRS, k))


def marginal_worth(scratch: Data, m: int, keep: int) -> float:
    """The least of the `keep` largest worths, or 0 if that is more."""
    sync()
    for k in range(lane(), m, LANES):
        worth = load(scratch, AMOUNT, k) + worst_load(scratch, k, keep)
        store(scratch, SHARE, k, greater(0.0, worth))
    sync()
    sort_down(scratch, SHARE, m, keep)
    return at(scratch, SORTED, keep - 1)


def most_worth(scratch: Data, m: int, keep: int, marginal: float) -> float:
    """No `keep` or fewer columns are worth more than keep·θ + Σ max(worth − θ, 0), for any θ ≥ 0.

    With the marginal worth for θ, that is exact. With a neighbouring size's, it needs no sorting.
    """
    total = spread(0.0)
    for k in range(lane(), m, LANES):
        excess = load(scratch, AMOUNT, k) + worst_load(scratch, k, keep) - marginal
        total = total + if_less(position(k), m, greater(excess, 0.0), 0.0)
    return keep * marginal + lane_sum(total)


def learn(node: Data, scratch: Data, m: int, keep: int, marginal: float, wide: bool) -> None:
    """Prepare the next pass, at this node or below it.

    Columns that are worth more than the margin lean more, and so shed load onto the others.
    The relaxation takes Δ t² for x_jj plus the load, so a heavily loaded column gets a larger Δ.
    """
    ease = 0.15 * node[SUMS, THRESHOLD] * node[SUMS, THRESHOLD]
    for k in range(lane(), m, LANES):
        borne = worst_load(scratch, k, keep)
        excess = (load(scratch, AMOUNT, k) + borne - marginal) / (borne + ease)
        store(node, LEAN, k, 0.9 * (load(node, LEAN, k) + lesser(1.0, greater(-1.0, excess))))
        if not wide:
            own = load(scratch, DUAL, k) * load(scratch, DUAL, k) * load(node, INVERSE_DIAGONAL, k)
            stiffness = lesser(5.0, 1.8 + 0.9 * borne / (own + 1e-300))
            store(node, STIFFNESS, k, 0.5 * (load(node, STIFFNESS, k) + stiffness))
    sync()


def close_sizes(
    node: Data,
    frame: Data,
    scratch: Data,
    limits: Data,
    size: int,
    keep: int,
    ceiling: float,
    marginal: float,
    both_ends: bool,
) -> None:
    """Raise the bounds from the smallest live size up, as far as the first that survives.

    With `both_ends`, do the same from the largest down.
    """
    low, high, m = frame[LOW], frame[HIGH], frame[COUNT]
    upwards, theta = True, marginal
    while low <= high:
        target = low if upwards else high
        bound, limit = node[BOUND, target], limits[LIMIT, target]
        if bound < limit:
            found = ceiling - most_worth(scratch, m, target - size, theta)
            # A near miss is worth a sort, which is far cheaper than another relaxation.
            if upwards and low != size + keep and found < limit and found + theta > limit:
                theta = marginal_worth(scratch, m, low - size)
                found = ceiling - most_worth(scratch, m, low - size, theta)
            if found > bound:  # which NaN never is
                bound = found
                node[BOUND, target] = bound
        if bound >= limit:
            low, high = low + int(upwards), high - int(not upwards)
        elif upwards and both_ends:
            upwards, theta = False, marginal
        else:
            break
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()
