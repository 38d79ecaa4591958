"""The perspective relaxation of best-subset selection, which gives `relaxation` its vector t.

Each free column may be in by a fraction z_j between 0 and 1. With coefficients g, it minimises

    RSS(g) + Σ [ρ² z_j + g_j² (1/z_j − 1) / Δ_j].

Δ_j is a multiple of H_jj. The threshold ρ is steered until the fractions add up to the number of
columns that is wanted. For a given g, the best fraction is z_j = min(|g_j| / (ρ √Δ_j), 1), which
makes the sum the minimax concave penalty (MCP). Coordinate descent finds g, from the parent's. It
keeps each column's product with the residual of all the others:

    r_j = c_j − Σ G_jl g_l over l ≠ j.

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
from gpusel.kernels.search.order import mask
from gpusel.kernels.search.pooling import column_at, group_start

_ACTIVE = TEMPORARY_2  # a list of the columns whose coefficient is not 0

# Terms of several columns do best when they are relaxed with this share of the Δ that makes t.
_DELTA_SHARE_OF_TERMS = 0.65
_MOST_STEPS = 200
_MOST_SWEEPS = 30
# Coordinate descent ends when no move gains this share of ρ², and ρ is to change by this little.
_LEAST_GAIN = 0.003
_LEAST_RISE = 0.05
_NEGLIGIBLE_GAIN = 1e-4  # a sweep does not make a move that gains less than this share of ρ²


def warm_start(gram: Matrix, node: Node, scratch: Scratch, m: int, wide: bool) -> None:
    """Set up coordinate descent on the perspective relaxation, for a node of m free columns.

    It starts from the coefficients g and the threshold ρ that the node has inherited. `gram` is the
    node's G, and `wide` says whether any term has several columns.
    """
    # 1. Find each column's constants. The lanes past the last column get 0, so that none moves.
    delta_share = _DELTA_SHARE_OF_TERMS if wide else 1.0
    roots_of_costs = spread(0.0)
    for k in range(lane(), m, LANES):
        diagonal = load(node, GRAM_DIAGONAL, k)
        g = load(node, RELAXED, k)
        # DELTA_RATIO is Δ_j / H_jj. The two slopes below say how fast the best g_j grows with r_j,
        # while the column is in by a fraction, and once it is wholly in.
        delta = delta_share * load(node, DELTA_RATIO, k) * load(node, INVERSE_DIAGONAL, k)
        penalty = 1.0 / delta
        store(scratch, ROOT_PENALTY, k, mask(root(penalty), k, m, 0.0))
        store(scratch, CURVATURE, k, mask(diagonal, k, m, 0.0))
        store(scratch, SLOPE_PARTLY_IN, k, 1.0 / (diagonal - penalty))
        store(scratch, SLOPE_WHOLLY_IN, k, 1.0 / diagonal)
        # A coefficient that an earlier relaxation left infinite or NaN starts again from 0.
        finite_g = if_less(magnitude(g), INF, g, 0.0)
        store(node, RELAXED, k, mask(finite_g, k, m, 0.0))
        roots_of_costs = roots_of_costs + mask(root(load(scratch, DROP_COST, k)), k, m, 0.0)

    # 2. If no usable threshold was inherited, guess one from the costs of dropping the columns.
    threshold = node[SUMS, THRESHOLD]
    mean_root = lane_sum(roots_of_costs) / m
    sync()
    # ρ² is a fall in the RSS, so a ρ far below the root of the RSS is as good as none.
    is_usable = threshold > 1e-6 * root(node[SUMS, RSS_ALL]) and threshold < INF
    if not is_usable:
        # The 1.4 is a rule of thumb. The tiny addition keeps ρ, which is a divisor, above 0.
        node[SUMS, THRESHOLD] = 1.4 * mean_root + 1e-100

    # 3. List the columns whose g is not 0. To avoid a jump, every column is written at the list's
    # end, and the list grows only if that column belongs in it.
    active = 0
    for j in range(m):
        if lane() == 0:
            scratch[_ACTIVE, active] = j
        active += int(at(node, RELAXED, j) != 0.0)
    sync()

    # 4. Find r_j = c_j − Σ G_jl g_l over l ≠ j. The NaN on the diagonal of G leaves out l = j.
    for k in range(lane(), m, LANES):
        r = load(node, CROSS, k)
        for place in range(active):
            j = int(at(scratch, _ACTIVE, place))
            entry = load(gram, j, k)
            r = if_less(entry, INF, r - entry * at(node, RELAXED, j), r)
        store(scratch, PARTIAL_CROSS, k, r)
    sync()


def threshold_rise(count: float, fewest: int, most: int, wanted: float, threshold: float) -> float:
    """By what share the perspective relaxation's threshold ρ should rise, or fall if negative.

    A higher ρ lets fewer columns in. It goes towards `wanted`, the root of a criterion's price for
    a column, but only as far as the `count` of columns that are in stays from `fewest` to `most`.

    `threshold` is the present ρ. The two limits are the relative excess of the count over `most`
    and over `fewest`. So ρ must rise if too many columns are in, and fall if too few are.
    """
    # The 3 only sets how hard ρ is pulled towards the wanted value.
    towards_wanted = 3.0 * (wanted / threshold - 1.0)
    least_rise = (count - most) / (count + most)
    most_rise = (count - fewest) / (count + fewest)
    return min(max(towards_wanted, least_rise), most_rise)


def relax_columns(
    gram: Matrix, node: Node, scratch: Scratch, m: int, fewest: int, most: int, price: float
) -> tuple[float, int]:
    """Solve the perspective relaxation for m terms of one column, by greedy coordinate descent.

    With the others held, the best g_j is the firm threshold of its partial cross-product r_j:

        g_j = sign(r_j) min(max(|r_j| − ρ/√Δ_j, 0) / (G_jj − 1/Δ_j), |r_j| / G_jj).

    That is 0 for a small r_j, and least squares for a large one. Each step finds every column's
    best move and makes only the largest. Meanwhile ρ² is steered towards `price`, as far as the
    number of columns that are in stays from `fewest` to `most`.

    Returns that number, counting fractions, and the number of steps. The node keeps g and ρ.

    `price` is the fall in the RSS for which a criterion accepts one more column, or 0 if one size
    is wanted.
    """
    threshold = node[SUMS, THRESHOLD]
    wanted = root(max(price, 0.0))
    # The column that moves next, and by how much. The first step has no move to make.
    pick = 0
    change = 0.0
    count = 0.0
    steps = 0
    # A step moves only one column, so allow one more for each column that must come in.
    while steps < _MOST_STEPS + fewest:
        steps += 1
        best_gain = spread(0.0)
        best_column = spread(0.0)
        scaled_fractions = spread(0.0)  # ρ Σ z_j
        for k in range(lane(), m, LANES):
            # 1. Make the move that the last step chose. The NaN on G's diagonal marks its column.
            entry = load(gram, pick, k)
            r = load(scratch, PARTIAL_CROSS, k)
            g = load(node, RELAXED, k)
            root_penalty = load(scratch, ROOT_PENALTY, k)
            r = if_less(entry, INF, r - change * entry, r)
            g = if_less(entry, INF, g, g + change)
            store(scratch, PARTIAL_CROSS, k, r)
            store(node, RELAXED, k, g)
            scaled_fractions = scaled_fractions + lesser(threshold, magnitude(g) * root_penalty)

            # 2. Find each column's best move, and about how much it would gain.
            excess = greater(0.0, magnitude(r) - root_penalty * threshold)
            partly_in = excess * load(scratch, SLOPE_PARTLY_IN, k)
            wholly_in = magnitude(r) * load(scratch, SLOPE_WHOLLY_IN, k)
            firm = lesser(partly_in, wholly_in)
            move = if_less(r, 0.0, 0.0 - firm, firm) - g
            store(scratch, MOVE, k, move)
            # CURVATURE is G_jj.
            gain = move * move * load(scratch, CURVATURE, k)
            best_column = if_less(best_gain, gain, position(k), best_column)
            best_gain = greater(best_gain, gain)
        sync()

        # 3. Stop if neither g nor ρ has far to go.
        largest_gain = lane_max(best_gain)
        count = lane_sum(scaled_fractions) / threshold
        rise = threshold_rise(count, fewest, most, wanted, threshold)
        column_price = threshold * threshold
        if largest_gain < _LEAST_GAIN * column_price and magnitude(rise) < _LEAST_RISE:
            break

        # 4. Choose the next move, and steer ρ: gently while g moves far, as the count says little.
        # The lanes that fall short of the largest gain offer column 0, which loses the maximum.
        pick = int(lane_max(if_less(best_gain, largest_gain, 0.0, best_column)))
        change = at(scratch, MOVE, pick)
        sync()
        # These numbers only tune the speed. A move is far if it gains 15% of a column's price.
        rate = 0.3 if largest_gain < 0.15 * column_price else 0.07
        threshold *= 1.0 + rise * rate

    # Leave each column's fraction z_j in the scratch, from which the bound takes its priority.
    for k in range(lane(), m, LANES):
        scaled_fraction = magnitude(load(node, RELAXED, k)) * load(scratch, ROOT_PENALTY, k)
        store(scratch, FRACTION, k, lesser(1.0, scaled_fraction * (1.0 / threshold)))
    node[SUMS, THRESHOLD] = threshold
    sync()
    return count, steps


def relax_terms(
    gram: Matrix,
    node: Node,
    scratch: Scratch,
    groups: int,
    m: int,
    fewest: int,
    most: int,
    price: float,
) -> tuple[float, int]:
    """Solve the perspective relaxation by cyclic coordinate descent over terms of several columns.

    The m free columns form so many `groups`, one for each term. A term's columns are in by one
    fraction z. Given that and its partial cross-product r_j, each column's best coefficient is

        g_j = z r_j / (1/Δ_j + z (G_jj − 1/Δ_j)).

    After each sweep, the threshold's square ρ² is steered towards `price`, as far as the number of
    columns that are in stays from `fewest` to `most`.

    Returns that number, counting fractions, and the number of sweeps. The node keeps g and ρ.

    `price` is the fall in the RSS for which a criterion accepts one more column, or 0 if one size
    is wanted.
    """
    threshold = node[SUMS, THRESHOLD]
    wanted = root(max(price, 0.0))
    count = 0.0
    sweeps = 0
    while sweeps < _MOST_SWEEPS:
        sweeps += 1
        count = 0.0
        largest_gain = 0.0
        column_price = threshold * threshold
        for group in range(groups):
            first = group_start(scratch, group)
            stop = group_start(scratch, group + 1)
            fraction = term_fraction(scratch, first, stop, column_price)
            count += fraction * (stop - first)
            for place in range(first, stop):
                j = column_at(scratch, place)
                # `penalty` is 1/Δ_j, and `diagonal` is G_jj.
                penalty = at(scratch, ROOT_PENALTY, j) * at(scratch, ROOT_PENALTY, j)
                diagonal = at(scratch, CURVATURE, j)
                r = at(scratch, PARTIAL_CROSS, j)
                best_g = fraction * r / (penalty + fraction * (diagonal - penalty))
                change = best_g - at(node, RELAXED, j)
                scratch[FRACTION, j] = fraction
                gain = change * change * diagonal
                if gain > _NEGLIGIBLE_GAIN * column_price:
                    largest_gain = max(largest_gain, gain)
                    set_coefficient(gram, node, scratch, m, j, best_g, change)

        rise = threshold_rise(count, fewest, most, wanted, threshold)
        # Stop if neither g nor ρ has far to go, with twice the tolerance of `relax_columns`.
        if largest_gain < 2.0 * _LEAST_GAIN * column_price and magnitude(rise) < _LEAST_RISE:
            break
        # ρ takes only a part of its step, so that it does not overshoot.
        threshold *= 1.0 + 0.3 * rise
    sync()
    node[SUMS, THRESHOLD] = threshold
    sync()
    return count, sweeps


def set_coefficient(
    gram: Matrix, node: Node, scratch: Scratch, m: int, j: int, value: float, change: float
) -> None:
    """One step of coordinate descent on the perspective relaxation: set g_j to `value`.

    As g_j rises by `change`, the partial cross-product r_l of each of the other m − 1 columns falls
    by change × G_jl. The NaN on the diagonal of G leaves r_j itself as it is.
    """
    sync()
    node[RELAXED, j] = value
    for k in range(lane(), m, LANES):
        entry = load(gram, j, k)
        r = load(scratch, PARTIAL_CROSS, k)
        store(scratch, PARTIAL_CROSS, k, if_less(entry, INF, r - change * entry, r))
    sync()


def term_fraction(scratch: Scratch, first: int, stop: int, column_price: float) -> float:
    """The fraction z, from 0 to 1, by which one term is best in the perspective relaxation.

    The term has the grouped columns from `first` up to `stop`. Raising z gains Δ_j t_j² for each of
    them, where t_j = r_j / (1 + z (G_jj Δ_j − 1)), and costs `column_price` for each. The best z
    makes the two sums equal. One over the root of the gains' sum is nearly linear in z, so a few
    steps of Newton's method on that are enough.
    """
    fraction = 0.0
    term_price = column_price * (stop - first)
    for _ in range(4):
        gain = 0.0
        slope = 0.0  # minus half of the gain's derivative
        for place in range(first, stop):
            j = column_at(scratch, place)
            # ROOT_PENALTY is 1/√Δ_j and CURVATURE is G_jj, so `curvature_left` is G_jj − 1/Δ_j.
            root_penalty = at(scratch, ROOT_PENALTY, j)
            curvature_left = at(scratch, CURVATURE, j) - root_penalty * root_penalty
            scale = 1.0 / (root_penalty * root_penalty + fraction * curvature_left)
            scaled_t = at(scratch, PARTIAL_CROSS, j) * root_penalty * scale  # √Δ_j t_j
            gain = gain + scaled_t * scaled_t
            slope = slope + scaled_t * scaled_t * curvature_left * scale
        # Stop once the gain is within 2% of the price. If it starts below, the term stays out.
        if gain <= 1.02 * term_price:
            break
        # This is Newton's step for 1/√gain = 1/√term_price.
        fraction += (root(gain / term_price) - 1.0) * gain / slope
        is_one_column = stop == first + 1  # for which one step is exact
        if fraction >= 1.0 or is_one_column:
            break
    return min(fraction, 1.0)


def set_dual(node: Node, scratch: Scratch, m: int, wide: bool) -> None:
    """Turn the perspective relaxation's coefficients g into the relaxation bound's vector t.

    For each of the m free columns, t = c − Gg + g/Δ goes in the scratch row DUAL. In terms of the
    partial cross-products r, that is t_j = r_j − (G_jj − 1/Δ_j) g_j. Where terms are `wide`, g was
    found with a smaller Δ, which is undone here.
    """
    delta_share = _DELTA_SHARE_OF_TERMS if wide else 1.0
    for k in range(lane(), m, LANES):
        root_penalty = load(scratch, ROOT_PENALTY, k)
        # `penalty` is 1/Δ_j, and CURVATURE is G_jj.
        penalty = root_penalty * root_penalty * delta_share
        own_part = (load(scratch, CURVATURE, k) - penalty) * load(node, RELAXED, k)
        store(scratch, DUAL, k, load(scratch, PARTIAL_CROSS, k) - own_part)
    sync()
