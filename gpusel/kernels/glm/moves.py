"""How far the relaxation bound can move each row's mean, and what that costs.

Row i moves by W_i (e_0 + Σ_K e_T)_i, for any set K of candidates that fits a size. The weight W_i
is the row's variance times its damping. A row that could leave the family's range gets more
damping, and the other rows then take over its part.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import to_columns
from gpusel.kernels.glm.layout import BLOCK, TILE, Data, Work
from gpusel.kernels.glm.means import MOST_OF_RANGE, curvature
from gpusel.kernels.glm.newton import set_newton_step
from gpusel.kernels.glm.order import set_direction
from gpusel.kernels.glm.products import add_products, clear, combine_tile, mirror, set_remainder
from gpusel.kernels.glm.search_layout import Scratch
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
    magnitude,
    root,
    spread,
    store,
)

_AIMED_RANGE = 0.77  # damping aims at this share of the range, as the next moves will differ
_LEAST_DAMPING = 1e-6
_CLEAR_BREAK = 1e-6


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


def reach_of_rows(
    scratch: Scratch, work: Work, count: int, most: float, k: int
) -> tuple[Pack, Pack]:
    """How far up and down e_0 + Σ_K e_T can go in a pack of the block, if K has `most` columns.

    A sum of positive parts is at most that of all of them, `most` times the largest for a column,
    and √most times their length. KEY must be 1 over each candidate's rank.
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


def next_damping(rise: Pack, fall: Pack, up: Pack, down: Pack, damping: Pack) -> Pack:
    """The weight 1/κ would give the best bound, as far as it keeps the mean in range."""
    safe = _AIMED_RANGE / greater(fall * up, rise * down)
    trial = lesser(damping, safe)
    best = lesser(1.0 / worst_curvature(rise, fall, trial * up, trial * down), safe)
    return if_less(0.0, damping, greater(_LEAST_DAMPING, best), 0.0)


def weigh_moves(
    data: Data, scratch: Scratch, work: Work, m: int, count: int, most: int, slot: int
) -> tuple[bool, float]:
    """Set `scratch.matrix` to M, with e_0 last, for all K of up to `most` columns.

    It also renews the row `slot` of the damping. Returns whether all means stay in range, and the
    share of all weight that the new damping leaves.
    """
    table = scratch.by_candidate
    for candidate in range(count):
        table[names.KEY, candidate] = 1.0 / table[names.RANK, candidate]
    clear(scratch.matrix, count + 1)
    roots = len(work.block) - 1
    farthest = weight = damped_weight = spread(0.0)
    for start in range(0, data.length, BLOCK):
        if work.halt[0]:
            return False, 1.0
        # 1. The vectors e, for a block of rows.
        rows = min(BLOCK, data.length - start)
        for first in range(0, count + 1, TILE):
            combine_tile(data, work, m, scratch.directions, first, start, rows, work.block, first)

        # 2. Each row's range of moves, and the root of its κW².
        for k in range(0, rows, LANES):
            variance = load(work.rows, layout.VARIANCE, start + k)
            rise = load(work.rows, layout.RISE, start + k)
            fall = load(work.rows, layout.FALL, start + k)
            damping = load(work.damping, slot, start + k)
            up, down = reach_of_rows(scratch, work, count, float(most), k)
            share_of_range = damping * greater(fall * up, rise * down)
            farthest = greater(farthest, if_less(0.0, variance, share_of_range, 0.0))
            bent = worst_curvature(rise, fall, damping * up, damping * down)
            store(work.block, roots, k, damping * root(variance * bent))
            damping = next_damping(rise, fall, up, down, damping)
            store(work.damping, slot, start + k, damping)
            weight = weight + variance
            damped_weight = damped_weight + variance * damping

        # 3. Their part of M.
        if lane_max(farthest) <= MOST_OF_RANGE:
            for row in range(count + 1):
                for k in range(0, rows, LANES):
                    store(work.block, row, k, load(work.block, row, k) * load(work.block, roots, k))
            add_products(work.block, count + 1, rows, scratch.matrix)
    mirror(scratch.matrix, count + 1)
    work.sums[layout.EFFORT] += data.length * (count * (0.5 * count + 16.0) + 100.0)
    return lane_max(farthest) <= MOST_OF_RANGE, lane_sum(damped_weight) / lane_sum(weight)


def ease_damping(data: Data, work: Work, slot: int) -> None:
    for k in range(0, data.length, LANES):
        store(work.damping, slot, k, root(load(work.damping, slot, k)))


def leave_out_separated_rows(data: Data, work: Work, m: int, slot: int) -> None:
    """After a full fit, give the damping 0 to just the rows that break a dependency of the others.

    Those are the separated rows. With them, no relaxation would stay in range.
    """
    for k in range(0, data.length, LANES):
        damping = load(work.damping, slot, k)
        store(work.damping, slot, k, if_less(0.0, damping, damping, 1.0))
    for j in range(m):
        if work.role[j] != layout.NOTHING:
            continue
        for start in range(0, data.length, BLOCK):
            rows = min(BLOCK, data.length - start)
            set_remainder(data, work, j, start, rows)
            for k in range(0, rows, LANES):
                remainder = magnitude(load(work.block, j, k))
                damping = load(work.damping, slot, start + k)
                store(work.damping, slot, start + k, if_less(_CLEAR_BREAK, remainder, 0.0, damping))
