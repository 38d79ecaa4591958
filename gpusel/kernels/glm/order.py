"""The bounds on the models that lack a term, and the order bound that follows from them.

Near the full fit, with coefficients b, score s and inverse H, take any u that is 0 outside a term.
If the changes d = XH(s − u) keep the means within their range, every model without the term has

    deviance ≥ deviance(b) + 2b'u − Σ curvature · W d².

The u used here takes the term's coefficients to 0 in the quadratic model, and is then shortened.
A model that has room for only some of the terms must lack one of those with the highest bounds.

The node is at `level` of the stack. It has m listed columns, and `count` candidates, which are the
free terms that the bounds can do without. A term's exit is the change in the coefficients, −Hu,
when it leaves. A row's range is that of its mean, which `means` explains with `rise` and `fall`.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import (
    add_inverse_row,
    clear_row,
    set_coefficients_in_basis,
    sweep,
    to_columns,
)
from gpusel.kernels.glm.layout import TILE, Data, Work
from gpusel.kernels.glm.means import MOST_OF_RANGE, curvature
from gpusel.kernels.glm.newton import rounding_margin
from gpusel.kernels.glm.nodes import sort_down
from gpusel.kernels.glm.products import combine_tile
from gpusel.kernels.glm.search_layout import Scratch, Stack
from gpusel.kernels.lanes import LANES, greater, if_less, lane_max, lane_sum, load, spread, store
from gpusel.states import FREE

# Rows of Scratch.changes after the tile: 1 over the room that a row's η has left to rise and fall.
_UP = TILE
_DOWN = TILE + 1
_EFFORT_OF_A_COST = 40.0


def set_exit_dual(scratch: Scratch, work: Work, first: int, stop: int) -> float:
    """Find the u that takes one term's coefficients to 0 in the quadratic model, as its DUAL.

    The term has the listed columns from `first` up to `stop`. With their coefficients b after the
    Newton step, u solves H_TT u = b, where H_TT is the term's block of H. Returns u'Hu = b'u, which
    is the term's Wald statistic.
    """
    width = stop - first
    block = scratch.matrix
    for a in range(width):
        clear_row(block, a, width)
        for b in range(width):
            # `work.inverse` holds −H, and likewise the sweeps leave minus the block's inverse.
            block[a, b] = -work.inverse[first + a, first + b]
    for a in range(width):
        if block[a, a] > 0.0:
            sweep(block, work.vectors, width, a)
    wald = 0.0
    for a in range(width):
        dual = 0.0
        for b in range(width):
            dual -= block[a, b] * newton_coefficient(work, first + b)
        scratch.by_column[names.DUAL, first + a] = dual
        wald += dual * newton_coefficient(work, first + a)
    return wald


def newton_coefficient(work: Work, j: int) -> float:
    """The coefficient, in the basis, that listed column j would have after the next Newton step.

    That is where the quadratic model of the deviance is least.
    """
    return work.vectors[layout.IN_BASIS, j] + work.vectors[layout.STEP, j]


def set_direction(scratch: Scratch, work: Work, m: int, candidate: int, row: int) -> float:
    """Set scratch.directions[row] to Hu, where u is one candidate's part of the vector DUAL.

    It is left as coefficients of the m columns themselves, so that X times it is a change in η.
    Returns b'u, for the coefficients b in hand, which is half of a bound's linear part.
    """
    clear_row(scratch.directions, row, m)
    product = 0.0
    # Entries 1 and 2 of a candidate's row give the range of its listed columns.
    for j in range(scratch.candidates[candidate, 1], scratch.candidates[candidate, 2]):
        dual = scratch.by_column[names.DUAL, j]
        add_inverse_row(work, m, j, dual, scratch.directions, row)
        product += dual * work.vectors[layout.IN_BASIS, j]
    to_columns(work, m, scratch.directions, row)
    return product


def weigh_exits(stack: Stack, scratch: Scratch, work: Work, level: int, m: int, count: int) -> None:
    """Find each candidate's Wald statistic and exit, from the full fit of the node at `level`.

    The statistic for each column goes in WALD, for the choice of a branch. `scratch.order` gets the
    candidates by falling statistic. In that order, `directions` gets each one's Hu and AMOUNT its
    b'u, for `bound_exits`. The exits are kept on the stack too, as starts for the fits that lack a
    term.
    """
    set_coefficients_in_basis(work, m)
    walds = scratch.by_candidate[names.KEY]
    for candidate in range(count):
        # A row of `candidates` is (term, first listed column, last listed column + 1).
        first = scratch.candidates[candidate, 1]
        walds[candidate] = set_exit_dual(scratch, work, first, scratch.candidates[candidate, 2])
        for_a_column = walds[candidate] / scratch.by_candidate[names.RANK, candidate]
        stack.by_term[level, names.WALD, scratch.candidates[candidate, 0]] = for_a_column
        scratch.order[candidate] = candidate
    sort_down(scratch, walds, count)

    # The deepest levels share the last set of exits. With no room for any, this is NONE (−1).
    exits = min(level, len(stack.exits) - 1)
    stack.facts[level, names.EXITS] = exits
    if exits != names.NONE:
        stack.exits[exits, :, :] = 0.0
    for place in range(count):
        candidate = scratch.order[place]
        scratch.by_candidate[names.AMOUNT, place] = set_direction(
            scratch, work, m, candidate, place
        )
        if exits != names.NONE:
            exit_step = stack.exits[exits, scratch.candidates[candidate, 0]]
            for j in range(m):
                exit_step[work.listed[j]] = -scratch.directions[place, j]


def measure_room(data: Data, scratch: Scratch, work: Work) -> None:
    """Find how far each row's η may still rise and fall after the Newton step, and stay in range.

    The rows _UP and _DOWN of `scratch.changes` get 1 over those distances, so that `cost_of_exit`
    need not divide. A row that is left out gets 0, and so limits nothing.
    """
    for k in range(0, data.length, LANES):
        variance = load(work.rows, layout.VARIANCE, k)
        change = load(work.rows, layout.CHANGE, k)
        rise = load(work.rows, layout.RISE, k)
        fall = load(work.rows, layout.FALL, k)
        # A mean stays in range while fall · change and −rise · change are at most MOST_OF_RANGE.
        # The Newton step has already used `change` of that room.
        up = fall / (MOST_OF_RANGE - fall * change)
        down = rise / (MOST_OF_RANGE + rise * change)
        store(scratch.changes, _UP, k, if_less(0.0, variance, up, 0.0))
        store(scratch.changes, _DOWN, k, if_less(0.0, variance, down, 0.0))


def cost_of_exit(data: Data, scratch: Scratch, work: Work, row: int) -> tuple[float, float]:
    """How much of a term's u a bound can use, and what that costs it.

    scratch.changes[row] has XHu, by which the whole u would lower each row's η. Returns the largest
    share of u, up to 1, that keeps all the means in range; and Σ curvature · W d², where d is the
    Newton step's change in η less that share of XHu.
    """
    # This is the largest ratio of a row's move to its room. From 1, it keeps the share at most 1.
    overshoot = spread(1.0)
    for k in range(0, data.length, LANES):
        drop = load(scratch.changes, row, k)
        overshoot = greater(overshoot, drop * load(scratch.changes, _DOWN, k))
        overshoot = greater(overshoot, 0.0 - drop * load(scratch.changes, _UP, k))
    share = 1.0 / lane_max(overshoot)
    cost = spread(0.0)
    for k in range(0, data.length, LANES):
        change = load(work.rows, layout.CHANGE, k) - share * load(scratch.changes, row, k)
        bent = curvature(load(work.rows, layout.RISE, k), load(work.rows, layout.FALL, k), change)
        cost = cost + load(work.rows, layout.VARIANCE, k) * change * change * bent
    work.sums[layout.EFFORT] += _EFFORT_OF_A_COST * data.length
    return share, lane_sum(cost)


def bound_exits(
    data: Data,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    level: int,
    m: int,
    count: int,
    room: int,
) -> None:
    """Bound the models that lack a candidate, as its WITHOUT, for the strongest candidates.

    `room` is the most columns that a model of an open size can add. Once the candidates so far have
    more, every such model lacks one of them, and the order bound has no use for the rest. They are
    taken a tile at a time, in the order that `weigh_exits` has left. The Newton step must keep the
    means in range.
    """
    measure_room(data, scratch, work)
    deviance = work.sums[layout.KEPT_DEVIANCE] - rounding_margin(data, work, m)
    # The cost comes from H, so it is raised by H's rounding, with a safety factor of 8.
    safety = 1.0 + 8.0 * work.sums[layout.RELATIVE_ERROR]
    for place in range(count):
        row = place % TILE
        # At the start of each tile, find XHu for its candidates on all the rows, in `changes`.
        if row == 0:
            if room < 0 or work.halt[0]:
                return
            combine_tile(
                data, work, m, scratch.directions, place, 0, data.length, scratch.changes, 0
            )
        share, cost = cost_of_exit(data, scratch, work, row)
        bound = deviance + 2.0 * share * scratch.by_candidate[names.AMOUNT, place] - cost * safety
        candidate = scratch.order[place]
        # A candidate's row starts with its term. WITHOUT only ever rises.
        term = scratch.candidates[candidate, 0]
        if bound > stack.by_term[level, names.WITHOUT, term]:
            stack.by_term[level, names.WITHOUT, term] = bound
        room -= int(scratch.by_candidate[names.RANK, candidate])


def apply_order_bound(stack: Stack, scratch: Scratch, level: int) -> None:
    """Raise the bounds of the node at `level` by those on the models that lack a term.

    The free terms are taken by falling WITHOUT. A size that is too small to hold all the terms so
    far must lack one of them, and so its bound is at least the WITHOUT of the last.
    """
    without = stack.by_term[level, names.WITHOUT]
    # A term whose WITHOUT is below the bounds of all sizes can raise none, and is not listed.
    lowest = layout.INF
    for bound in stack.bounds[level]:
        lowest = min(lowest, bound)
    count = 0
    for term in range(len(without)):
        if stack.states[level, term] == FREE and without[term] > lowest:
            scratch.order[count] = term
            count += 1
    sort_down(scratch, without, count)
    size = stack.facts[level, names.SIZE]
    for place in range(count):
        term = scratch.order[place]
        with_term = size + int(stack.by_term[level, names.WIDTH, term])
        for smaller in range(size, min(with_term, stack.bounds.shape[1])):
            stack.bounds[level, smaller] = max(stack.bounds[level, smaller], without[term])
        size = with_term
