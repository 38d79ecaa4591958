"""The relaxation bound.

Take any coefficients g with the score s, any row weights W with H = (X'WX)⁻¹, and any vector t. Let
e_T = XHt_T for each candidate T, and e_0 = XHs − Σ e_T. A model that keeps the candidates K has

    deviance ≥ deviance(g) + 2 Σ g_T't_T − Σ_i κ_i W_i² (e_0 + Σ_K e_T)_i²,

where the first sum is over the T outside K. It holds if no K moves a mean out of its range, and if
κ_i covers the curvature over all the moves of row i. The last sum is a quadratic form M in the
members of K, from which `worths` bounds all K of a size at once.

The node is at `level` of the stack. It has m listed columns, and `count` candidates, which are the
free terms that the bound can do without. W is each row's variance times its damping, a factor that
keeps its moves in range. The threshold is the root of a column's price in the relaxed fit, which
`perspective` finds.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.basis import invert, set_coefficients_in_basis
from gpusel.kernels.glm.layout import INF, Data, Work
from gpusel.kernels.glm.means import set_means
from gpusel.kernels.glm.moves import ease_damping, set_directions, weigh_moves
from gpusel.kernels.glm.newton import (
    MOST_RELATIVE_ERROR,
    advance_coefficients,
    rounding_margin,
    set_change,
)
from gpusel.kernels.glm.nodes import (
    find_open_sizes,
    list_candidates,
    list_columns,
    save_coefficients,
    start_fit,
)
from gpusel.kernels.glm.perspective import relax, set_dual, set_relaxed_step
from gpusel.kernels.glm.search_layout import Scratch, Search, Stack, TermRules
from gpusel.kernels.glm.worths import close_sizes, learn, share_pairs
from gpusel.kernels.lanes import LANES, lane_sum, load, spread

_MOST_STEPS = 3
_MOST_ATTEMPTS = 3
_SMALL_STEP = 0.5  # a step that gains less than this share of a column's price is not worth a pass
# A step may have this square in X'WX, or else this mean square in η.
_LONGEST_STEP = 25.0
_LONGEST_MEAN_CHANGE = 0.25
# A lower threshold takes g towards the full fit, from which the means move less.
_LEAST_WEIGHT = 0.5  # if the damping leaves less than this share, the threshold must fall
_AFTER_HEAVY_DAMPING = 0.85
_AFTER_FAILURE = 0.7
_AFTER_SUCCESS = 1.3
_LOWEST_CEILING = 0.5
_LOWEST_THRESHOLD = 0.01
_EFFORT_OF_A_WORTH = 5000.0


def safe_share(data: Data, work: Work, square: float) -> float:
    """The share of the step to the relaxed fit, at most 1, that can be taken without overshooting.

    The step's change in η is in the row CHANGE, and `square` is its square in the damped X'WX.
    Damping understates the curvature, so the step is shortened by the ratio of that square to the
    undamped one. It is also kept short enough for the quadratic model to hold.
    """
    undamped = weight = spread(0.0)
    for k in range(0, data.length, LANES):
        variance = load(work.rows, layout.VARIANCE, k)
        change = load(work.rows, layout.CHANGE, k)
        undamped = undamped + variance * change * change
        weight = weight + variance
    true_square = lane_sum(undamped)
    if not true_square > 0.0:
        return 0.0
    # The limit on the step's square: a fixed amount, or a mean square in η if that allows more.
    longest = max(_LONGEST_STEP * data.unit, _LONGEST_MEAN_CHANGE * lane_sum(weight))
    return min(1.0, square / true_square, sqrt(longest / true_square))


def limit_threshold(data: Data, stack: Stack, level: int, ceiling: float) -> None:
    """Set the `ceiling` above which the relaxation's threshold may not rise at `level`.

    A lower threshold keeps the relaxed fit nearer to the full fit, so that the means stay in range
    more easily. Both the ceiling and the threshold are kept above small floors, from which they can
    recover.
    """
    unit = sqrt(data.unit)
    numbers = stack.numbers[level]
    numbers[names.MOST_THRESHOLD] = max(ceiling, _LOWEST_CEILING * unit)
    numbers[names.THRESHOLD] = max(numbers[names.THRESHOLD], _LOWEST_THRESHOLD * unit)


def split_form(data: Data, scratch: Scratch, work: Work, m: int, count: int) -> float:
    """Split the quadratic form M, in `scratch.matrix`, into the three parts that `worths` needs.

    M has a row for each candidate, and a last one for e_0. What depends on one candidate alone, 2
    M_0T + M_TT, is added to its AMOUNT. The pairs stay in the matrix, whose diagonal becomes 0.

    The rest is returned: the deviance less M_00 and a margin for rounding. With 2g't added, that is
    the ceiling, or the bound of the model that keeps no candidate.
    """
    matrix = scratch.matrix
    # By the triangle inequality, no K takes the form above the square of these lengths' sum.
    lengths = sqrt(matrix[count, count])
    for candidate in range(count):
        own = matrix[candidate, candidate]
        scratch.by_candidate[names.AMOUNT, candidate] += 2.0 * matrix[count, candidate] + own
        scratch.by_candidate[names.OWN_SQUARE, candidate] = own
        matrix[candidate, candidate] = 0.0
        lengths += sqrt(own)
    # M comes from H, so it shares H's relative error. The 4 is a safety factor.
    margin = rounding_margin(data, work, m) + 4.0 * work.sums[layout.RELATIVE_ERROR] * lengths**2
    return work.sums[layout.KEPT_DEVIANCE] - matrix[count, count] - margin


def bound_sizes(
    stack: Stack,
    scratch: Scratch,
    search: Search,
    level: int,
    count: int,
    ceiling: float,
    inside: float,
) -> None:
    """Raise the bounds of the node's open sizes, from the form that `split_form` has left.

    `ceiling` is the bound of the model that keeps no candidate. If any size stays open, the next
    relaxation is tuned for the one that is nearest to the relaxed fit, which had `inside` free
    columns in, counting fractions.
    """
    fixed = stack.facts[level, names.SIZE]
    share_pairs(stack, scratch, level, count, search.control[names.HIGH] - fixed)
    close_sizes(stack, scratch, search, level, count, ceiling)
    if find_open_sizes(stack, search, level):
        # Round the relaxed fit's size to a whole number, and keep it among the open sizes.
        size = max(fixed + int(inside + 0.5), search.control[names.LOW])
        learn(stack, scratch, level, count, min(size, search.control[names.HIGH]) - fixed)


def apply_relaxation(
    data: Data,
    rules: TermRules,
    stack: Stack,
    scratch: Scratch,
    work: Work,
    search: Search,
    level: int,
) -> None:
    """Raise the bounds of all the open sizes of the node at `level`, by the relaxation bound.

    The size of the terms that are in must be closed already. If the means cannot be kept in range
    within a few attempts, there is no bound, and the next try gets a lower threshold.
    """
    numbers = stack.numbers[level]
    slot = stack.facts[level, names.DAMPING]
    # HIGH is the largest open size, so this is the most columns that a model can still add.
    most = search.control[names.HIGH] - stack.facts[level, names.SIZE]
    m = list_columns(rules, stack, scratch, work, level, names.RELAXED)
    # No row counts as negligible here. Only the node's damping, in this slot, leaves rows out.
    start_fit(data, rules, work, search, m, 0.0, slot)
    steps = 0
    attempts = 0
    has_bound = False
    while attempts < _MOST_ATTEMPTS and not has_bound:
        # 1. Make the quadratic model at g, under the damping.
        if not invert(data, work, m, slot):
            break
        count = list_candidates(scratch, work, m)
        if count == 0 or not work.sums[layout.RELATIVE_ERROR] < MOST_RELATIVE_ERROR:
            break
        set_coefficients_in_basis(work, m)

        # 2. Relax it. If the relaxed fit is far from g, go there and begin again.
        inside = relax(stack, scratch, work, search, level, m, count)
        square = set_relaxed_step(scratch, work, m)
        if not square < INF:
            break
        set_change(data, work, m)
        share = safe_share(data, work, square)
        if steps < _MOST_STEPS and share * square > _SMALL_STEP * numbers[names.THRESHOLD] ** 2:
            steps += 1
            advance_coefficients(work, m, share)
            set_means(data, work, share, 0.0, slot)
            continue

        # 3. Weigh the moves. If one leaves the range, begin again under the new damping.
        attempts += 1
        set_dual(stack, scratch, level, count)
        ceiling = set_directions(scratch, work, m, count)
        has_bound, weight_left = weigh_moves(data, scratch, work, m, count, most, slot)
        if weight_left < _LEAST_WEIGHT:
            limit_threshold(data, stack, level, _AFTER_HEAVY_DAMPING * numbers[names.THRESHOLD])
        elif has_bound:
            limit_threshold(data, stack, level, _AFTER_SUCCESS * numbers[names.MOST_THRESHOLD])

        # 4. Bound the sizes. The children start from the relaxed fit.
        if has_bound:
            ceiling += split_form(data, scratch, work, m, count)
            bound_sizes(stack, scratch, search, level, count, ceiling, inside)
            work.sums[layout.EFFORT] += _EFFORT_OF_A_WORTH * count
            advance_coefficients(work, m, share)
    if not has_bound:
        ease_damping(data, work, slot)
        limit_threshold(data, stack, level, _AFTER_FAILURE * numbers[names.THRESHOLD])
    save_coefficients(work, m, stack.by_column[level, names.RELAXED])
