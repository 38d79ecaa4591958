"""How far the relaxation bound can move each row's mean, and what that costs.

Row i moves by W_i (e_0 + Σ_K e_T)_i, for any set K of candidates that fits a size. The weight W_i
is the row's variance times its damping. A row that could leave the family's range gets more
damping, and the other rows then take over its part.

`relaxation` defines the vectors e and t, the coefficients g and the quadratic form M. The node has
m listed columns, and `count` candidates, which are the free terms that the bound can do without.
Its damping is work.damping[slot]. `means` defines a row's `rise`, `fall` and `curvature`.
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
    """Find the coefficients whose products with X are the relaxation bound's vectors e.

    Row T of `scratch.directions` gets Ht_T, for each candidate T. The row after those gets Hs − Ht,
    for e_0, where s is the score. Each candidate's AMOUNT starts as 2 g_T't_T. Returns their sum
    2g't, which is a part of the bound's ceiling.
    """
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
    """Bound how far up and how far down e_0 + Σ_K e_T can go, for any K of up to `most` columns.

    It is for the pack of data rows that starts at k in `work.block`, which holds each e_T and then
    e_0. Both results are at least 0. KEY must be 1 over each candidate's rank.

    The sum of the positive e_T in K has three bounds, of which the least is taken: the sum of all
    of them; `most` times the largest for one column; and, by Cauchy–Schwarz, √most times their
    length. The negative ones are bounded likewise.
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
    # The row after the candidates' is e_0, which is the move if K is empty.
    without_any = load(work.block, count, k)
    return greater(up + without_any, 0.0), greater(down - without_any, 0.0)


def worst_curvature(rise: Pack, fall: Pack, up: Pack, down: Pack) -> Pack:
    """The largest `curvature` of a row, over all changes in its η from −`down` to `up`.

    That is the κ which covers all its moves. The curvature is convex, so it is largest at an end.
    """
    return greater(curvature(rise, fall, up), curvature(rise, fall, 0.0 - down))


def next_damping(rise: Pack, fall: Pack, up: Pack, down: Pack, damping: Pack) -> Pack:
    """The damping that a row should have in the next relaxation, in place of its present `damping`.

    Without damping, its η could move by up to `up` and `down`. The best bound comes from the
    damping 1/κ, where κ is the worst curvature over those moves once they are damped. But it may
    not exceed what keeps the mean safely in range. A row that is left out keeps its 0.
    """
    # The divisor is the share of its range by which the mean could move without damping.
    safe = _AIMED_RANGE / greater(fall * up, rise * down)
    trial = lesser(damping, safe)
    best = lesser(1.0 / worst_curvature(rise, fall, trial * up, trial * down), safe)
    return if_less(0.0, damping, greater(_LEAST_DAMPING, best), 0.0)


def weigh_moves(
    data: Data, scratch: Scratch, work: Work, m: int, count: int, most: int, slot: int
) -> tuple[bool, float]:
    """Form the relaxation bound's M in `scratch.matrix`, valid for all K of up to `most` columns.

    M_TL = Σ κ W² e_T e_L over the rows, and e_0 has the last row and column. The damping is renewed
    in passing, for the next try.

    Returns whether all means stay in range, without which M is void; and the share of the rows'
    total weight that the new damping leaves.
    """
    table = scratch.by_candidate
    for candidate in range(count):
        table[names.KEY, candidate] = 1.0 / table[names.RANK, candidate]
    clear(scratch.matrix, count + 1)
    # The block's last row is spare, and gets each data row's √(κW²).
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
    # For each row, that is half of count² products, and a rough 16 for each candidate's reach and
    # 100 for the row's own curvature and damping.
    work.sums[layout.EFFORT] += data.length * (count * (0.5 * count + 16.0) + 100.0)
    return lane_max(farthest) <= MOST_OF_RANGE, lane_sum(damped_weight) / lane_sum(weight)


def ease_damping(data: Data, work: Work, slot: int) -> None:
    """Move each row's damping towards 1, by taking its square root, after a failed relaxation.

    The next one then does not inherit the heavy damping that the failed attempts have piled up.
    """
    for k in range(0, data.length, LANES):
        store(work.damping, slot, k, root(load(work.damping, slot, k)))


def leave_out_separated_rows(data: Data, work: Work, m: int, slot: int) -> None:
    """After a full fit, give the damping 0 to the rows that it separates, and to no others.

    With those rows, no relaxation would stay in range. The fit has left them out, so some column is
    dependent on the rows that remain. The separated rows are those on which that column's remainder
    is clearly not 0.
    """
    for k in range(0, data.length, LANES):
        damping = load(work.damping, slot, k)
        # First bring back the rows that an earlier fit left out, with the damping 1.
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
