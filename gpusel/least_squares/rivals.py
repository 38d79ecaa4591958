"""Where another model would have won, as the response moves along a line.

Along a direction u in the winner's span, the winner's RSS and the full model's stay as they are.
Another model's RSS is a convex quadratic q(d), so it wins on at most one interval. Most of the line
is lost to the winner less one term, and to millions of others that need not be known. What is left
is searched piece by piece. Within m ± h,

    q(d) ≥ min q(d) + λ (d - m)² - λ h²,

which is an RSS in data that is shrunk along u. So one listing finds all that win in the piece.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpusel.backend import Backend
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import LinearProblem, make_problem
from gpusel.least_squares.scoring import project_first, score_models
from gpusel.parallel import OutOfTime
from gpusel.reduction.factor import Factor
from gpusel.rounding import RANK_TOLERANCE
from gpusel.subsets.branch_and_bound.listing import TooManyModels
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.near import list_models

MOST_RIVALS = 2_000_000
_FEW_RIVALS = 1000  # a piece with more is cut in two
# In error variances, λ h² for a piece of the first cuts. These are in standard deviations.
_SLACK, _FIRST_CUTS = 4.0, 2.0 * 3.0 ** np.arange(19)
_BLOCK_CELLS = 1 << 19
_LEAST_CURVATURE = (100 * RANK_TOLERANCE) ** 2


@dataclass(frozen=True)
class Contest:
    """A search that one model has won."""

    problem: LinearProblem
    factor: Factor
    goal: Goal
    winner: np.ndarray
    ceiling: np.ndarray
    """By size, the RSS below which another model would have won; negative where none would."""
    noise: float
    """The errors' standard deviation, on the standard scale."""
    effort: Effort
    backend: Backend


class Line:
    """The standard response moves by d times `direction`, which is in the Factor's rows."""

    def __init__(self, contest: Contest, direction: np.ndarray) -> None:
        self.contest, self.direction = contest, direction
        self.length = float(np.linalg.norm(direction))
        self.lost = self.searched = np.zeros((0, 2))
        """Disjoint intervals of d, ascending: where a model is known to win, or none is unknown."""
        self.cuts = np.zeros(0)
        if self.length > RANK_TOLERANCE * contest.noise:
            self.cuts = np.r_[-_FIRST_CUTS, _FIRST_CUTS] * contest.noise / self.length
            terms = np.arange(len(contest.winner))
            fewer = contest.winner & (terms[contest.winner, None] != terms)
            fewer = contest.problem.completed(fewer)
            self._add(fewer[score_models(contest.problem, fewer)[1]])

    def open_pieces(self) -> np.ndarray:
        """The intervals in which an unknown model may win, the nearest first."""
        known = _union(np.vstack([self.lost, self.searched]))
        ends = np.unique(np.r_[self.cuts, known.ravel()].clip(*self._extent))
        is_open = known.ravel().searchsorted(ends[:-1], "right") % 2 == 0
        pieces = np.column_stack([ends[:-1], ends[1:]])[is_open]
        return pieces[np.argsort(abs(pieces.sum(axis=1)))]

    def search(self, low: float, high: float) -> None:
        """Settle every piece that reaches into this range. The time limit raises `OutOfTime`."""
        while True:
            pieces = self.open_pieces()
            if not len(pieces := pieces[(pieces[:, 1] > low) & (pieces[:, 0] < high)]):
                return
            middle, half = pieces[0].mean(), np.ptp(pieces[0]) / 2
            share = half / max(abs(middle) / 2, _FIRST_CUTS[0] * self.contest.noise / self.length)
            most = int(min(_FEW_RIVALS / share, MOST_RIVALS))
            try:
                self._add(self._rivals(middle, half, _SLACK * max(share, 1e-3), most))
                self.searched = _union(np.vstack([self.searched, pieces[:1]]))
            except TooManyModels as many:
                if most == MOST_RIVALS:
                    raise
                self._add(many.members[:_FEW_RIVALS])
                self.cuts = np.append(self.cuts, middle)

    @property
    def _extent(self) -> tuple[float, float]:
        """Beyond the last cuts, rounding would decide."""
        return self.cuts.min(initial=0.0), self.cuts.max(initial=0.0)

    def _rivals(self, middle: float, half: float, slack: float, most: int) -> np.ndarray:
        """The members of some models, among which is each that wins within `middle` ± `half`."""
        contest, unit = self.contest, self.direction / self.length
        problem, factor, slack = contest.problem, contest.factor, slack * contest.noise**2
        if contest.effort.is_late:
            raise OutOfTime
        kept = np.sqrt(slack / (slack + (half * self.length) ** 2))  # √(λ / (1 + λ))
        root, qty = (a - (1 - kept) * np.outer(unit, unit @ a) for a in (factor.root, factor.qty))
        qty[:, 0] += kept * middle * factor.y_length[0] * self.direction
        # The vetoes are those of the columns as they were.
        shrunk = make_problem(
            replace(factor, root=root, qty=qty), replace(problem.terms, max_vif=None)
        )
        shrunk = replace(shrunk, terms=problem.terms, vetoes=problem.vetoes)
        ceiling = (contest.ceiling + slack) * problem.scale.tss / shrunk.scale.tss * (1 + 1e-9)
        ceiling[contest.ceiling < 0] = -1.0
        # Any criterion will do, since the ceiling stands for it.
        goal = replace(contest.goal, criterion=None if contest.goal.criterion is None else 0.0)
        listed = list_models(
            LinearEngine(shrunk), goal, ceiling, most, contest.effort, contest.backend
        )
        if listed.status == "interrupted":
            raise KeyboardInterrupt
        if listed.status != "optimal":
            raise OutOfTime
        return listed.models.members

    def _add(self, members: np.ndarray) -> None:
        """Take in the intervals on which these valid models win."""
        contest = self.contest
        members = members[(contest.winner & ~members).any(axis=1)]  # the others never change
        size, products = _quadratics(contest.problem, members, np.append(self.direction, 0.0))
        (rss, slope, curvature), limit = products.T, contest.ceiling.take(size, mode="clip")
        excess = np.maximum(rss - limit, 0.0)  # no model beats the winner at d = 0
        square = slope * slope - curvature * excess
        wins = (limit >= 0) & (curvature > _LEAST_CURVATURE * self.length**2) & (square > 0)
        far = -(slope[wins] + np.copysign(np.sqrt(square[wins]), slope[wins]))
        lost = np.sort([excess[wins] / far, far / curvature[wins]], axis=0).T
        self.lost = _union(np.vstack([self.lost, lost]))


def _quadratics(
    problem: LinearProblem, members: np.ndarray, direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's size, and the a, b and c of its RSS a + 2bd + cd²."""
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
    return size, products


def _union(intervals: np.ndarray) -> np.ndarray:
    low, high = intervals[np.argsort(intervals[:, 0])].T
    high = np.maximum.accumulate(high)
    starts = low > np.concatenate([[-np.inf], high[:-1]])
    return np.column_stack([low[starts], high[np.roll(starts, -1)]])
