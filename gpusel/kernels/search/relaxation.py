"""The relaxation bound. For any vector t, a model that keeps the set K of the free columns has

    RSS(K) ≥ RSS_all + 2u'β − u'Hu,    where u is t with the entries of K set to 0.

With x_jl = H_jl t_j t_l, the right side is a quadratic function of K:

    ceiling − Σ a_j − Σ x_jl,    summed over j in K, and over j ≠ l in K,

    ceiling = RSS_all + 2t'β − t'Ht,    a_j = 2 t_j β_j − x_jj − 2 Σ x_jl over all l ≠ j.

Its least value over all K of k columns is a quadratic knapsack problem, which is bounded in the
manner of Gilmore and Lawler. The 2 x_jl of each pair is split into a share for each of its two
columns. A column's gain is a_j plus its k − 1 largest shares, which is the most that keeping it can
take off the ceiling. So

    RSS of any model that keeps k columns ≥ ceiling − the sum of the k largest gains.

`perspective` finds a good t. No choice of t or of the split can make the bound wrong.
"""

from gpusel.kernels.lanes import (
    LANES,
    Pack,
    at,
    greater,
    if_less,
    lane,
    lane_sum,
    lesser,
    load,
    magnitude,
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.above import has_wide_terms
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import mask, sort_down
from gpusel.kernels.search.perspective import relax_columns, relax_terms, set_dual, warm_start
from gpusel.kernels.search.pooling import divide_among_columns, group_terms, pool_pairs
from gpusel.rounding import EPS

# What the parts of a relaxation cost, counted in plain nodes.
_COST_OF_PASS = 3.0  # over H
_COST_OF_STEP = 0.15  # on one column
_COST_OF_SWEEP = 1.0  # over all the terms

_MOST_PRIORITY = 16.0  # a larger one would add rounding error to the shares
_TINY = 1e-300  # keeps a divisor above 0


def relaxation_bound(
    gram: Matrix,
    inverse: Matrix,
    spare: Matrix,
    node: Node,
    frame: Frame,
    scratch: Scratch,
    limits: Limits,
    size: int,
    floor: float,
    by_criterion: bool,
) -> float:
    """Close live sizes of a node that has `size` fixed columns, by the relaxation bound.

    The bound is strongest at the size for which its vector t is made. So this repeats:

    1. Solve the perspective relaxation for the smallest live size. Under a criterion, let it choose
       among the live sizes, at the criterion's price for a column.
    2. From its residual t, find the ceiling and each column's gain.
    3. Close the sizes at which the ceiling, less the largest gains, reaches the cutoff.

    It ends when a size survives its own relaxation, and the others then wait for the children.
    `gram` and `inverse` are the node's G and H, `spare` is room for one more matrix, and `floor` is
    its RSS_all less the margin. Returns the cost, counted in plain nodes.

    `by_criterion` says whether all sizes compete under one criterion.
    """
    m = frame[COUNT]
    wide = has_wide_terms(node, frame)
    warm_start(gram, node, scratch, m, wide)
    # `groups` counts the terms, and stays 0 if each has one column.
    groups = 0
    if wide:
        groups = group_terms(node, scratch, m)

    cost = 0.0
    while frame[LOW] <= frame[HIGH]:
        # 1. Relax, so that between `fewest` and `most` free columns are in.
        fewest = frame[LOW] - size
        most = fewest
        price = 0.0
        if by_criterion and frame[LOW] < frame[HIGH]:
            most = frame[HIGH] - size
            # AIM is the size of the last relaxation. The criterion's price for one more column is
            # how far the cutoff falls from there to the next size.
            likely_size = min(max(int(node[SUMS, AIM]), frame[LOW]), frame[HIGH] - 1)
            price = limits[LIMIT, likely_size] - limits[LIMIT, likely_size + 1]
        if wide:
            count, steps = relax_terms(gram, node, scratch, groups, m, fewest, most, price)
        else:
            count, steps = relax_columns(gram, node, scratch, m, fewest, most, price)
        cost += _COST_OF_PASS + steps * (_COST_OF_SWEEP if wide else _COST_OF_STEP)

        # Round the relaxation's count of columns to a live size, at which the bound then aims.
        keep = fewest  # also if the count is NaN
        if count >= most:
            keep = most
        elif count > fewest:
            keep = int(count + 0.5)
        node[SUMS, AIM] = size + keep

        # 2. Find the ceiling and the gains.
        set_dual(node, scratch, m, wide)
        ceiling = floor + find_gains(inverse, spare, node, scratch, m, groups)
        marginal = marginal_gain(scratch, m, keep)
        tune_next_relaxation(node, scratch, m, keep, marginal, wide)

        # 3. Close sizes.
        close_sizes(node, frame, scratch, limits, size, keep, ceiling, marginal, by_criterion)
        has_survived = frame[LOW] <= size + keep and size + keep <= frame[HIGH]
        if has_survived:
            break
    return cost


def find_gains(
    inverse: Matrix, spare: Matrix, node: Node, scratch: Scratch, m: int, groups: int
) -> float:
    """Find the parts of the relaxation bound, for the vector t in the scratch row DUAL.

    The parts of each of the m free columns' gains go in the rows from LINEAR_GAIN to ALL_SHARES.
    Returns how far the ceiling lies above RSS_all: 2t'β − t'Ht, less an allowance for rounding.

    `inverse` is H. `groups` is the number of terms, or 0 if each has one column. The pairs are then
    those of terms, which are summed in the matrix `spare`.
    """
    # 1. Find what needs no pairs: each column's own part 2 t_j β_j − x_jj, and its priority.
    magnitudes = spread(0.0)
    for k in range(lane(), m, LANES):
        t = load(scratch, DUAL, k)
        linear = t * load(node, BETA, k)
        square = t * t * load(node, INVERSE_DIAGONAL, k)
        store(scratch, OWN_PART, k, 2.0 * linear - square)
        # This sums the magnitudes of all the bound's parts, for the rounding allowance below.
        magnitudes = magnitudes + mask(magnitude(linear) + square * float(m), k, m, 0.0)
        # The priority is the column's fraction z_j, corrected by what earlier nodes have learned.
        priority = load(scratch, FRACTION, k) + load(node, PRIORITY_SHIFT, k)
        store(scratch, PRIORITY, k, lesser(_MOST_PRIORITY, greater(-_MOST_PRIORITY, priority)))
    sync()

    # Every sum below has at most m terms, and Σ|x_jl| ≤ m Σ x_jj as H is positive definite.
    # The 8 is a safety factor, and the priorities add an error of their own to the shares.
    rounding = 8.0 * EPS * (m + _MOST_PRIORITY) * lane_sum(magnitudes)

    # 2. Add the pairs.
    if groups == 0:
        return share_pairs(inverse, scratch, m) - rounding
    pool_pairs(inverse, spare, scratch, m, groups)
    height = share_pairs(spare, scratch, groups)
    divide_among_columns(node, scratch, m)
    return height - rounding


def share_pairs(inverse: Matrix, scratch: Scratch, m: int) -> float:
    """The relaxation bound's one pass over H, of shape (m, m). Returns 2t'β − t'Ht.

    With x_jl = H_jl t_j t_l, keeping both columns of a pair takes 2 x_jl off the bound. Any split
    of that between the two is valid. Column j takes the share

        max(x_jl, 0) × clip(1 + priority_l − priority_j, 0, 2).

    So the column of lower priority takes more. It is unlikely to be among the largest gains, and
    then its share does not weaken the bound. Each column's linear gain a_j, its largest shares and
    the sum of all its shares go in the scratch rows.
    """
    height = spread(0.0)
    for k in range(lane(), m, LANES):
        t = load(scratch, DUAL, k)
        # With this offset, priority_l − offset below is 1 + priority_l − priority_j.
        offset = load(scratch, PRIORITY, k) - 1.0
        all_pairs = spread(0.0)
        all_shares = spread(0.0)
        first = spread(0.0)  # the three largest shares so far
        second = spread(0.0)
        third = spread(0.0)
        for i in rows(m):
            pair = load(inverse, i, k) * at(scratch, DUAL, i) * t
            all_pairs = if_less(pair, INF, all_pairs + pair, all_pairs)  # the diagonal is NaN
            split = lesser(2.0, greater(0.0, at(scratch, PRIORITY, i) - offset))
            share = greater(0.0, pair) * split
            all_shares = all_shares + share
            # Insert the share among the three largest, with no jump.
            third = greater(third, lesser(second, share))
            second = greater(second, lesser(first, share))
            first = greater(first, share)
        # The own part is 2 t_j β_j − x_jj, and `all_pairs` is Σ x_jl over l ≠ j.
        own_part = load(scratch, OWN_PART, k)
        store(scratch, LINEAR_GAIN, k, own_part - 2.0 * all_pairs)
        store(scratch, TOP_TWO_SHARES, k, first + second)
        store(scratch, THIRD_SHARE, k, third)
        store(scratch, ALL_SHARES, k, all_shares)
        height = height + mask(own_part - all_pairs, k, m, 0.0)
    sync()
    return lane_sum(height)


def pair_gains(scratch: Scratch, k: int, keep: int) -> Pack:
    """The part of a column's gain in the relaxation bound that comes from its pairs.

    It is for the pack of columns that starts at k. In a model of `keep` free columns, each is in
    keep − 1 pairs, so this bounds the sum of its keep − 1 largest shares of pairs. Only the three
    largest are known, and the third stands in for those after it.
    """
    # Of the keep − 1 pairs, keep − 3 come after the top two, or none in a smaller model.
    after_top_two = max(keep, 3) - 3.0
    estimate = load(scratch, TOP_TWO_SHARES, k) + load(scratch, THIRD_SHARE, k) * after_top_two
    return lesser(estimate, load(scratch, ALL_SHARES, k))


def marginal_gain(scratch: Scratch, m: int, keep: int) -> float:
    """The `keep`-th largest of the m columns' gains in the relaxation bound, or 0 if that is more.

    It is the threshold θ with which `most_total_gain` is exact for models of `keep` free columns.
    """
    sync()
    for k in range(lane(), m, LANES):
        gain = load(scratch, LINEAR_GAIN, k) + pair_gains(scratch, k, keep)
        store(scratch, VALUES, k, greater(0.0, gain))
    sync()
    sort_down(scratch, VALUES, m, keep)
    return at(scratch, SORTED, keep - 1)


def most_total_gain(scratch: Scratch, m: int, keep: int, theta: float) -> float:
    """The most that keeping `keep` of the m free columns can take off the relaxation's ceiling.

    For any θ ≥ 0, the `keep` largest gains add up to at most keep × θ + Σ max(gain − θ, 0). That is
    exact if θ is the `keep`-th largest. The θ of a neighbouring size is nearly as good, and saves
    a sort.
    """
    total_excess = spread(0.0)
    for k in range(lane(), m, LANES):
        excess = load(scratch, LINEAR_GAIN, k) + pair_gains(scratch, k, keep) - theta
        total_excess = total_excess + mask(greater(excess, 0.0), k, m, 0.0)
    return keep * theta + lane_sum(total_excess)


def tune_next_relaxation(
    node: Node, scratch: Scratch, m: int, keep: int, marginal: float, wide: bool
) -> None:
    """Adjust two parameters of each of the m free columns, to tighten the next relaxation bound.

    That may be at this node or below it. The bound that was just made kept `keep` columns, and
    `marginal` is the least of their gains. The constants were found by trial, and no values can
    make a bound wrong.

    1. A column whose gain is above the marginal one weakens the bound. Its priority rises, so that
       more of its pairs go to the other columns.
    2. The perspective relaxation takes Δ_j t_j² for x_jj plus the column's shares of pairs. So a
       column with large shares gets a larger Δ_j, unless some terms are `wide`.
    """
    # The damping keeps the step small for a column that has almost no shares of pairs.
    damping = 0.15 * node[SUMS, THRESHOLD] * node[SUMS, THRESHOLD]
    for k in range(lane(), m, LANES):
        from_pairs = pair_gains(scratch, k, keep)
        excess = load(scratch, LINEAR_GAIN, k) + from_pairs - marginal
        step = lesser(1.0, greater(-1.0, excess / (from_pairs + damping)))
        # The factor 0.9 lets what was learned at earlier nodes fade.
        store(node, PRIORITY_SHIFT, k, 0.9 * (load(node, PRIORITY_SHIFT, k) + step))

        if not wide:
            t = load(scratch, DUAL, k)
            square = t * t * load(node, INVERSE_DIAGONAL, k)
            # `square` is x_jj. The ratio Δ_j / H_jj goes halfway to a target that grows with the
            # shares over x_jj, from 1.8 up to 5.
            best_ratio = lesser(5.0, 1.8 + 0.9 * from_pairs / (square + _TINY))
            store(node, DELTA_RATIO, k, 0.5 * (load(node, DELTA_RATIO, k) + best_ratio))
    sync()


def close_sizes(
    node: Node,
    frame: Frame,
    scratch: Scratch,
    limits: Limits,
    size: int,
    keep: int,
    ceiling: float,
    marginal: float,
    both_ends: bool,
) -> None:
    """Apply the relaxation bound to the live sizes of a node that has `size` fixed columns.

    The bound at size + k is `ceiling` less the k largest gains. Sizes are closed from the smallest
    up, until one has a bound below its cutoff. With `both_ends`, the same is then done from the
    largest down. The relaxation was made for k = `keep`, and `marginal` is that many-th gain.
    """
    low = frame[LOW]
    high = frame[HIGH]
    m = frame[COUNT]
    upwards = True
    # θ is the threshold on the gains with which `most_total_gain` bounds their sum.
    theta = marginal
    while low <= high:
        target = low if upwards else high
        bound = node[BOUND, target]
        cutoff = limits[LIMIT, target]
        if bound < cutoff:
            new_bound = ceiling - most_total_gain(scratch, m, target - size, theta)
            # A near miss earns a sort for its own θ, which is far cheaper than another relaxation.
            is_near_miss = new_bound < cutoff and new_bound + theta > cutoff
            if upwards and low != size + keep and is_near_miss:
                theta = marginal_gain(scratch, m, low - size)
                new_bound = ceiling - most_total_gain(scratch, m, low - size, theta)
            if new_bound > bound:  # which NaN never is
                bound = new_bound
                node[BOUND, target] = bound

        if bound >= cutoff:
            if upwards:
                low += 1
            else:
                high -= 1
        elif upwards and both_ends:
            # The smallest size has survived, so turn to the largest.
            upwards = False
            theta = marginal
        else:
            break
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()
