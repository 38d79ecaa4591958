"""Where another model would have won, as the response moves along a line.

Along a direction u in the winner's span, the winner's RSS and the full model's stay as they are.
Another model's RSS is a convex quadratic, so it wins on at most one interval. Its least value is
its RSS with u in at no cost in size, so one search with u projected out lists all such models.
"""

from dataclasses import replace

import numpy as np

from gpusel.backend import Backend
from gpusel.parallel import OutOfTime
from gpusel.reduction.factor import Factor
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.search.goal import Effort, Goal
from gpusel.search.near import list_models
from gpusel.search.problem import Problem, make_problem
from gpusel.search.scoring import project_first, score_models

MOST_RIVALS = 2_000_000
_BLOCK_CELLS = 1 << 19
_MARGIN = 1e-9  # lists a few models too many, so that rounding loses none
_LEAST_CURVATURE = (100 * RANK_TOLERANCE) ** 2


def lost_intervals(
    problem: Problem,
    factor: Factor,
    goal: Goal,
    ceiling: np.ndarray,
    direction: np.ndarray,
    effort: Effort,
    backend: Backend,
) -> np.ndarray:
    """(count, 2): the disjoint intervals of d, ascending, where a model beats the winner.

    The standard response moves by d times `direction`, which is in the Factor's rows. A model
    wins if its RSS is below `ceiling[size]`. The time limit raises `OutOfTime`.
    """
    if (length := np.linalg.norm(direction)) <= RANK_TOLERANCE:
        return np.zeros((0, 2))
    members = _rivals(problem, factor, goal, ceiling, direction / length, effort, backend)
    size, products, regular = _quadratics(problem, members, np.append(direction, 0.0))
    if not regular.all():  # with u projected out, a model's validity may have been another
        regular[~regular] = score_models(problem, members[~regular])[1]
    wanted = regular & (size >= goal.min_size) & (size < len(ceiling))
    (rss, slope, curvature), limit = products[wanted].T, ceiling[size[wanted]]
    # A model that spans u never changes. No model beats the winner at d = 0.
    excess = np.maximum(rss - limit, 0.0)
    square = slope * slope - curvature * excess
    wins = (limit >= 0) & (curvature > _LEAST_CURVATURE * length**2) & (square > 0)
    far = -(slope[wins] + np.copysign(np.sqrt(square[wins]), slope[wins]))
    return _union(np.sort([excess[wins] / far, far / curvature[wins]], axis=0).T)


def _rivals(
    problem: Problem,
    factor: Factor,
    goal: Goal,
    ceiling: np.ndarray,
    unit: np.ndarray,
    effort: Effort,
    backend: Backend,
) -> np.ndarray:
    """The members of some models, among which is each that beats the winner somewhere."""
    if effort.is_late:
        raise OutOfTime
    root, qty = (part - np.outer(unit, unit @ part) for part in (factor.root, factor.qty))
    # What rounding leaves of a column along u must not pass for a column.
    root[:, abs(root).max(axis=0) <= RANK_TOLERANCE * factor.x_length] = 0.0
    rest = make_problem(replace(factor, root=root, qty=qty), problem.terms)
    rest = replace(rest, vetoes=problem.vetoes)  # those of the columns as they were
    scale = problem.sample.tss / rest.sample.tss * (1 + _MARGIN)
    limits = np.where(ceiling >= 0, ceiling * scale + EXACT_RSS, -1.0)
    goal = replace(
        goal, criterion=None if goal.criterion is None else 0.0
    )  # the limits stand for it
    listed = list_models(rest, goal, limits, MOST_RIVALS, effort, backend)
    if listed.status == "interrupted":
        raise KeyboardInterrupt
    if listed.status != "optimal":
        raise OutOfTime
    return listed.models.members


def _quadratics(
    problem: Problem, members: np.ndarray, direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each model's size; the a, b and c of its RSS a + 2bd + cd²; and whether it is regular."""
    vectors = np.vstack([problem.matrix.T, direction])
    held = np.pad(np.repeat(members, problem.widths, axis=1), ((0, 0), (0, 2)), constant_values=1)
    widths, rows = members @ problem.widths, len(direction)
    size, products = widths.copy(), np.empty((len(members), 3))
    for width in np.unique(widths).tolist():
        alike, step = np.flatnonzero(widths == width), max(_BLOCK_CELLS // (rows * (width + 2)), 1)
        for some in np.split(alike, range(step, len(alike), step)):
            columns = vectors[held[some].nonzero()[1].reshape(-1, width + 2)]
            left, odd = np.zeros((len(some), 2, rows)), np.ones(len(some), dtype=bool)
            if width + 2 <= rows:
                triangle = np.linalg.qr(columns.swapaxes(1, 2), mode="r")
                left[:, :, :2] = triangle[:, width:, width:].swapaxes(1, 2)
                odd = (abs(triangle.diagonal(0, 1, 2)[:, :width]) <= RANK_TOLERANCE).any(axis=1)
            columns = columns[odd]
            for _ in range(width if odd.any() else 0):
                columns, squares = project_first(np, columns, rows, RANK_TOLERANCE)
                size[some[odd]] -= squares[:, 0] <= RANK_TOLERANCE**2
            left[odd] = columns[:, -2:]
            products[some] = (left[:, [0, 0, 1]] * left[:, [0, 1, 1]]).sum(axis=2)
    return size, products, (size == widths) & ~members[:, problem.widths == 0].any(axis=1)


def _union(intervals: np.ndarray) -> np.ndarray:
    low, high = intervals[np.argsort(intervals[:, 0])].T
    high = np.maximum.accumulate(high)
    starts = low > np.concatenate([[-np.inf], high[:-1]])
    return np.column_stack([low[starts], high[np.roll(starts, -1)]])
