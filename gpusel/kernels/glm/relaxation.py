"""The relaxation bound.

Take any coefficients g with the score s, any row weights W with H = (X'WX)⁻¹, and any vector t. Let
e_T = XHt_T for each candidate T, and e_0 = XHs − Σ e_T. A model that keeps the candidates K has

    deviance ≥ deviance(g) + 2 Σ g_T't_T − Σ_i κ_i W_i² (e_0 + Σ_K e_T)_i²,

where the first sum is over the T outside K. It holds if no K moves a mean out of its range, and if
κ_i covers the curvature over all the moves of row i. The last sum is a quadratic form M in the
members of K, from which `worths` bounds all K of a size at once.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import invert, set_coefficients_in_basis, to_columns
from gpusel.kernels.glm.layout import BLOCK, INF, TILE, Data, Work
from gpusel.kernels.glm.means import MOST_OF_RANGE, curvature, set_means
from gpusel.kernels.glm.newton import (
    MOST_RELATIVE_ERROR,
    advance_coefficients,
    rounding_margin,
    set_change,
    set_newton_step,
    start_at_coefficients,
)
from gpusel.kernels.glm.nodes import (
    find_open_sizes,
    is_open,
    list_candidates,
    list_columns,
    load_coefficients,
    save_coefficients,
)
from gpusel.kernels.glm.order import set_direction
from gpusel.kernels.glm.perspective import relax
from gpusel.kernels.glm.products import add_products, clear, combine_tile, mirror
from gpusel.kernels.glm.search_layout import Rules, Scratch, Search, Stack
from gpusel.kernels.glm.worths import adjust_leans, fill_knapsack, set_worths, share_pairs
from gpusel.kernels.lanes import (
    LANES,
    Pack,
    at,
    greater,
    if_less,
    lane_max,
    lane_sum,
    lesser,
    load,
    root,
    spread,
    store,
)


def set_directions(scratch: Scratch, work: Work, m: int, count: int) -> float:
    """Fill `directions` with each Ht_T and then Hs − Ht, and AMOUNT with 2g_T't_T. Returns 2g't."""
    directions = scratch.directions
    set_newton_step(work, m)
    for k in range(0, m, LANES):
        store(directions, count, k, load(work.vectors, layout.STEP, k))
    to_columns(work, m, directions, count)
    total = 0.0
    for candidate in range(count):
        amount = 2.0 * set_direction(scratch, work, m, candidate, candidate)
        scratch.by_candidate[names.AMOUNT, candidate] = amount
        total += amount
        for k in range(0, m, LANES):
            store(directions, count, k, load(directions, count, k) - load(directions, candidate, k))
    return total


def reach_of_rows(scratch: Scratch, work: Work, count: int, most: float, k: int) -> tuple[Pack, Pack]:
    """How far up and down e_0 + Σ_K e_T can go in a pack of the block, if K has `most` columns.

    The sum of some positive parts is at most that of all, `most` times the largest for a column,
    and √most times their length.
    """
    up_sum = down_sum = up_square = down_square = highest = lowest = spread(0.0)
    for candidate in range(count):
        change = load(work.block, candidate, k)
        for_a_column = change * at(scratch.by_candidate, names.KEY, candidate)
        up = greater(change, 0.0)
        down = up - change
        up_sum = up_sum + up
        down_sum = down_sum + down
        up_square = up_square + up * for_a_column
        down_square = down_square - down * for_a_column
        highest = greater(highest, for_a_column)
        lowest = lesser(lowest, for_a_column)
    up = lesser(lesser(up_sum, most * highest), root(most * up_square))
    down = lesser(lesser(down_sum, -most * lowest), root(most * down_square))
    without_any = load(work.block, count, k)
    return greater(up + without_any, 0.0), greater(down - without_any, 0.0)


def worst_curvature(rise: Pack, fall: Pack, up: Pack, down: Pack) -> Pack:
    """The curvature is convex, so it is largest at an end."""
    return greater(curvature(rise, fall, up), curvature(rise, fall, 0.0 - down))


def weigh_moves(
    data: Data, scratch: Scratch, work: Work, m: int, count: int, most: int, slot: int, aim: float
) -> tuple[bool, float]:
    """Set `scratch.matrix` to M, with e_0 last, and damp the rows for the next relaxation.

    Returns whether all means stay in range, and the share of all weight that the damping leaves.
    """
    for candidate in range(count):
        scratch.by_candidate[names.KEY, candidate] = 1.0 / scratch.by_candidate[names.RANK, candidate]
    clear(scratch.matrix, count + 1)
    farthest = weight = damped_weight = spread(0.0)
    for start in range(0, data.length, BLOCK):
        if work.halt[0]:
            return False, 1.0
        rows = min(BLOCK, data.length - start)
        for first in range(0, count + 1, TILE):
            combine_tile(data, work, m, scratch.directions, first, start, rows, work.block, first)
        roots = len(work.block) - 1
        for k in range(0, rows, LANES):
            variance = load(work.rows, layout.VARIANCE, start + k)
            rise = load(work.rows, layout.RISE, start + k)
            fall = load(work.rows, layout.FALL, start + k)
            damping = load(work.damping, slot, start + k)
            up, down = reach_of_rows(scratch, work, count, float(most), k)
            reach = greater(fall * up, rise * down)
            farthest = greater(farthest, if_less(0.0, variance, damping * reach, 0.0))
            bent = worst_curvature(rise, fall, damping * up, damping * down)
            store(work.block, roots, k, damping * root(variance * bent))

            # The best weight is 1/κ. It must also leave some room, as the next moves will differ.
            safe = aim / reach
            trial = lesser(damping, safe)
            best = lesser(1.0 / worst_curvature(rise, fall, trial * up, trial * down), safe)
            best = if_less(0.0, damping, greater(1e-6, best), 0.0)
            store(work.damping, slot, start + k, best)
            weight = weight + variance
            damped_weight = damped_weight + variance * best
        if lane_max(farthest) <= MOST_OF_RANGE:
            for row in range(count + 1):
                for k in range(0, rows, LANES):
                    store(work.block, row, k, load(work.block, row, k) * load(work.block, roots, k))
            add_products(work.block, count + 1, rows, scratch.matrix)
    mirror(scratch.matrix, count + 1)
    scratch.matrix[-1, -1] = lane_max(farthest)
    work.sums[layout.EFFORT] += data.length * (count * (0.5 * count + 16.0) + 100.0)
    return lane_max(farthest) <= MOST_OF_RANGE, lane_sum(damped_weight) / lane_sum(weight)


def split_form(data: Data, scratch: Scratch, work: Work, m: int, count: int) -> float:
    """Move all of M but the pairs into AMOUNT. Returns the ceiling, but for its term 2g't."""
    matrix = scratch.matrix
    lengths = sqrt(matrix[count, count])
    for candidate in range(count):
        own = matrix[candidate, candidate]
        scratch.by_candidate[names.AMOUNT, candidate] += 2.0 * matrix[count, candidate] + own
        scratch.by_candidate[names.OWN_SQUARE, candidate] = own
        matrix[candidate, candidate] = 0.0
        lengths += sqrt(own)
    margin = rounding_margin(data, work, m) + 4.0 * work.sums[layout.RELATIVE_ERROR] * lengths**2
    return work.sums[layout.KEPT_DEVIANCE] - matrix[count, count] - margin


def close_sizes(
    stack: Stack, scratch: Scratch, search: Search, level: int, count: int, most: int, ceiling: float
) -> None:
    """Raise the bounds of the open sizes that keep up to `most` columns.

    Also note the terms that all those sizes need, and those for which they have no use.
    """
    fixed = stack.facts[level, names.SIZE]
    by_term = stack.by_term[level]
    previous = search.control[names.LOW] - 1
    for size in range(search.control[names.LOW], fixed + most + 1):
        if not is_open(stack, search, level, size):
            continue
        set_worths(scratch, count, size - fixed)
        total, last, following = fill_knapsack(scratch, count, float(size - fixed))
        if ceiling - total > stack.bounds[level, size]:
            stack.bounds[level, size] = ceiling - total
        if not is_open(stack, search, level, size):
            continue
        shortfall = search.limits[names.LIMIT, size] - (ceiling - total)
        for candidate in range(count):
            term = scratch.candidates[candidate, 0]
            worth = scratch.by_candidate[names.WORTH, candidate]
            rank = scratch.by_candidate[names.RANK, candidate]
            if worth - rank * following >= shortfall and by_term[names.NEEDED_UP_TO, term] >= previous - (previous < search.control[names.LOW]) * 1e9:
                by_term[names.NEEDED_UP_TO, term] = max(by_term[names.NEEDED_UP_TO, term], size)
            if rank * last - worth >= shortfall and by_term[names.USELESS_UP_TO, term] >= previous - (previous < search.control[names.LOW]) * 1e9:
                by_term[names.USELESS_UP_TO, term] = max(by_term[names.USELESS_UP_TO, term], size)
        previous = size


def bound_by_worths(
    stack: Stack,
    scratch: Scratch,
    search: Search,
    level: int,
    count: int,
    keep: int,
    most: int,
    ceiling: float,
) -> None:
    """Bound the sizes, with leans that are adjusted in a few rounds for the size `keep`."""
    by_term = stack.by_term[level]
    table = scratch.by_candidate
    for candidate in range(count):
        table[names.LEANS, candidate] = search.tune[8] * by_term[names.LEAN, scratch.candidates[candidate, 0]]
        scratch.order[candidate] = candidate
    ease = search.tune[9] * stack.numbers[level, names.THRESHOLD] ** 2
    rate = search.tune[10]
    fixed = stack.facts[level, names.SIZE]
    for _ in range(int(search.tune[7])):
        share_pairs(scratch, count, most)
        close_sizes(stack, scratch, search, level, count, most, ceiling)
        if not find_open_sizes(stack, search, level) or search.control[names.LOW] > fixed + most:
            break
        keep = min(max(keep, search.control[names.LOW] - fixed), search.control[names.HIGH] - fixed)
        set_worths(scratch, count, keep)
        total, last, following = fill_knapsack(scratch, count, float(keep))
        adjust_leans(scratch, count, 0.5 * (last + following), ease, rate)
        rate *= search.tune[11]
        if search.limits[names.LIMIT, fixed + keep] - (ceiling - total) > search.tune[12] * ease:
            break
    for candidate in range(count):
        term = scratch.candidates[candidate, 0]
        by_term[names.LEAN, term] = table[names.LEANS, candidate]
        if table[names.RANK, candidate] == 1.0:
            relative_load = table[names.LOAD, candidate] / (table[names.OWN_SQUARE, candidate] + 1e-300)
            stiffness = min(5.0, search.tune[13] + search.tune[14] * relative_load)
            by_term[names.STIFFNESS, term] = 0.5 * (by_term[names.STIFFNESS, term] + stiffness)


def note_relaxed_walds(stack: Stack, scratch: Scratch, work: Work, level: int, count: int) -> None:
    for candidate in range(count):
        wald = 0.0
        for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
            wald += scratch.by_column[names.POINT, j] ** 2 * scratch.by_column[names.GIVE, j]
        term = scratch.candidates[candidate, 0]
        wald *= stack.by_term[level, names.STIFFNESS, term]
        stack.by_term[level, names.RELAXED_WALD, term] = wald / scratch.by_candidate[names.RANK, candidate]


def safe_share(data: Data, work: Work, length: float) -> float:
    """How much of the relaxed step to take. Damped weights understate its `length`."""
    cost = spread(0.0)
    for k in range(0, data.length, LANES):
        change = load(work.rows, layout.CHANGE, k)
        # The variance grows along the step by at most this factor, and on average by far less.
        cost = cost + load(work.rows, layout.VARIANCE, k) * change * change
    true_length = lane_sum(cost)
    return min(1.0, length / (true_length + 1e-300), 5.0 * sqrt(data.unit / (true_length + 1e-300)))


def ease_damping(data: Data, work: Work, slot: int) -> None:
    for k in range(0, data.length, LANES):
        store(work.damping, slot, k, root(load(work.damping, slot, k)))


def relax_once(
    data: Data, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int, m: int, most: int, has_inverse: bool
) -> bool:
    """One relaxation for the open sizes that keep up to `most` free columns, from the set means."""
    tune = search.tune
    numbers = stack.numbers[level]
    slot = stack.facts[level, names.DAMPING]
    fixed = stack.facts[level, names.SIZE]
    low = search.control[names.LOW]
    least = low - fixed
    wanted = 0.0
    if search.by_criterion and most > least:
        price = search.limits[names.LIMIT, low] - search.limits[names.LIMIT, low + 1]
        wanted = sqrt(max(price, 0.0)) * tune[15]
    steps = 0
    failures = 0
    growth = (most + tune[32]) / (numbers[names.DAMPED_FOR] + tune[32])
    numbers[names.DAMPED_FOR] = most
    factor = growth ** (tune[31] if growth > 1.0 else tune[33])
    for k in range(0, data.length, LANES):
        damping = load(work.damping, slot, k)
        store(work.damping, slot, k, damping / (damping + (1.0 - damping) * factor))
    numbers[names.MOST_THRESHOLD] /= growth ** tune[34]
    while failures < tune[3]:
        if not has_inverse:
            search.control[10] += 1
            if not invert(data, work, m, slot) or work.sums[layout.RELATIVE_ERROR] > MOST_RELATIVE_ERROR:
                break
        count = list_candidates(scratch, work, m)
        if count == 0:
            return False
        set_coefficients_in_basis(work, m)
        numbers[names.MOST_THRESHOLD] = max(numbers[names.MOST_THRESHOLD], tune[30] * sqrt(data.unit))
        inside, length = relax(stack, scratch, work, level, m, count, least, most, wanted, tune[16])
        if not length < INF:
            break
        set_change(data, work, m)
        share = safe_share(data, work, length * tune[17])
        if has_inverse or (share * length > tune[1] * numbers[names.THRESHOLD] ** 2 + tune[35] and steps < tune[2]):
            has_inverse = False
            steps += 1
            advance_coefficients(work, m, share)
            set_means(data, work, share, 0.0, slot)
            continue
        note_relaxed_walds(stack, scratch, work, level, count)
        ceiling = set_directions(scratch, work, m, count)
        search.control[11] += 1
        is_in_range, weight_left = weigh_moves(data, scratch, work, m, count, most, slot, tune[4])
        if weight_left < tune[5]:
            numbers[names.MOST_THRESHOLD] = tune[6] * numbers[names.THRESHOLD]
        elif is_in_range:
            numbers[names.MOST_THRESHOLD] *= tune[18]
        if tune[39] > 0:
            search.log[search.control[17] % 1000, 0] = level
            search.log[search.control[17] % 1000, 1] = least
            search.log[search.control[17] % 1000, 2] = most
            search.log[search.control[17] % 1000, 3] = inside
            search.log[search.control[17] % 1000, 4] = numbers[names.THRESHOLD]
            search.log[search.control[17] % 1000, 5] = length
            search.log[search.control[17] % 1000, 6] = steps
            search.log[search.control[17] % 1000, 7] = weight_left
            search.log[search.control[17] % 1000, 8] = scratch.matrix[-1, -1]
            search.log[search.control[17] % 1000, 9] = search.control[names.HIGH] - fixed
            search.log[search.control[17] % 1000, 10] = count
            search.log[search.control[17] % 1000, 11] = search.control[names.NODES]
            search.control[17] += 1
        if is_in_range:
            search.control[12] += 1
            ceiling += split_form(data, scratch, work, m, count)
            keep = min(max(int(inside + 0.5), least), most)
            bound_by_worths(stack, scratch, search, level, count, keep, most, ceiling)
            work.sums[layout.EFFORT] += 20.0 * count * (count + 200.0)
            save_coefficients(work, m, stack.by_column[level, names.RELAXED])
            for j in range(m):
                stack.by_column[level, names.RELAXED, work.listed[j]] += share * work.vectors[layout.COLUMN_STEP, j]
            return True
        failures += 1
    ease_damping(data, work, slot)
    numbers[names.MOST_THRESHOLD] = tune[19] * numbers[names.THRESHOLD]
    save_coefficients(work, m, stack.by_column[level, names.RELAXED])
    return False


def apply_relaxation(
    data: Data, rules: Rules, stack: Stack, scratch: Scratch, work: Work, search: Search, level: int
) -> None:
    """Close the open sizes from the smallest up, until one survives a relaxation made for it."""
    m = list_columns(rules, stack, scratch, work, level, names.RELAXED)
    slot = stack.facts[level, names.DAMPING]
    fixed = stack.facts[level, names.SIZE]
    deviance = start_at_coefficients(data, work, m, 0.0, slot)
    if not deviance < search.null_deviance:
        load_coefficients(work, m, rules.null_coefficients)
        start_at_coefficients(data, work, m, 0.0, slot)
    has_inverse = False
    while find_open_sizes(stack, search, level):
        largest = search.control[names.HIGH]
        if search.by_criterion:
            reach = search.control[names.LOW] + int(search.tune[0] + search.tune[36] * (search.control[names.LOW] - fixed))
            largest = largest if largest <= reach + search.tune[37] else reach
        else:
            largest = min(search.control[names.LOW] + int(search.tune[20]), largest)
        if not search.limits[names.LIMIT, search.control[names.LOW]] < INF:
            break
        low = search.control[names.LOW]
        has_inverse = relax_once(data, stack, scratch, work, search, level, m, largest - fixed, has_inverse)
        find_open_sizes(stack, search, level)
        if not has_inverse or search.control[names.LOW] <= min(largest, low + search.tune[21]):
            break
