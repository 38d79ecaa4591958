"""Where another model would have won, as the response moves along a line.

Selective inference needs the responses for which the search would have chosen the same winner.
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
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.rounding import RANK_TOLERANCE
from gpusel.subsets.branch_and_bound.listing import TooManyModels
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.limits import UNWANTED
from gpusel.subsets.near import list_models

MOST_RIVALS = 2_000_000
_FEW_RIVALS = 1000  # a piece with more is cut in two
# Where the line is cut into pieces at first, on each side of 0, in standard deviations.
_FIRST_CUTS = 2.0 * 3.0 ** np.arange(19)
_SLACK = 4.0  # λ h² for such a piece, in error variances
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
        """Cut the line into its first pieces, and note where the winner less one term wins.

        A direction of next to no length gets no pieces, since moving along it changes no model.
        """
        self.contest = contest
        self.direction = direction
        self.length = float(np.linalg.norm(direction))
        self.lost = np.zeros((0, 2))
        """Disjoint intervals of d, ascending, on which another model is known to win."""
        self.searched = np.zeros((0, 2))
        """Likewise, those on which every model that wins is known."""
        self.cuts = np.zeros(0)
        """The values of d that divide the line into pieces."""
        if self.length > RANK_TOLERANCE * contest.noise:
            self.cuts = np.r_[-_FIRST_CUTS, _FIRST_CUTS] * contest.noise / self.length
            self._add(_less_one_term(contest.problem, contest.winner))

    def open_pieces(self) -> np.ndarray:
        """(pieces, 2): the intervals in which an unknown model may win, the nearest to 0 first."""
        known_ends = _union(np.vstack([self.lost, self.searched])).ravel()
        ends = np.unique(np.r_[self.cuts, known_ends].clip(*self._extent))
        # A piece is outside all known intervals if an even number of their ends come before it.
        is_open = known_ends.searchsorted(ends[:-1], "right") % 2 == 0
        pieces = np.column_stack([ends[:-1], ends[1:]])[is_open]
        # The sum of a piece's ends is twice its middle.
        return pieces[np.argsort(abs(pieces.sum(axis=1)))]

    def search(self, low: float, high: float) -> None:
        """Find every model that wins in any piece that overlaps the d from `low` to `high`.

        Their intervals are added to `lost`. The time limit raises `OutOfTime`.
        """
        while True:
            pieces = self.open_pieces()
            pieces = pieces[(pieces[:, 1] > low) & (pieces[:, 0] < high)]
            if not len(pieces):
                return
            self._search_piece(pieces[0])

    def _search_piece(self, piece: np.ndarray) -> None:
        """Find all models that win between these two ends; or if too many may, cut it in two."""
        middle = piece.mean()
        half = np.ptp(piece) / 2
        # A piece that has been cut down gets less slack, and may list more models.
        # `first_half` is the half-width of an uncut piece here. Each first cut is 3 times the last,
        # so that is half of the piece's middle, except around 0.
        first_half = max(abs(middle) / 2, _FIRST_CUTS[0] * self.contest.noise / self.length)
        fraction = half / first_half
        most = int(min(_FEW_RIVALS / fraction, MOST_RIVALS))
        try:
            # The slack stops shrinking at a thousandth of its first value.
            self._add(self._rivals(middle, half, _SLACK * max(fraction, 1e-3), most))
            self.searched = _union(np.vstack([self.searched, piece]))
        except TooManyModels as many:
            if most == MOST_RIVALS:
                raise
            # The models listed so far may already settle much of the piece.
            self._add(many.members[:_FEW_RIVALS])
            self.cuts = np.append(self.cuts, middle)

    @property
    def _extent(self) -> tuple[float, float]:
        """The outermost cuts. Beyond them, rounding would decide which model wins."""
        return self.cuts.min(initial=0.0), self.cuts.max(initial=0.0)

    def _rivals(self, middle: float, half: float, slack: float, most: int) -> np.ndarray:
        """The members of some models that include all that win for d within `middle` ± `half`.

        They come from one listing on shrunk data, by the module's formula. `slack` is its λ h², in
        error variances. More than `most` models raise `TooManyModels`.
        """
        contest = self.contest
        if contest.effort.is_late:
            raise OutOfTime
        slack *= contest.noise**2
        kept = np.sqrt(slack / (slack + (half * self.length) ** 2))  # √(λ / (1 + λ))
        shrunk = self._shrunk_problem(middle, kept)
        # Raise the ceiling by the slack, and express it as a share of the shrunk data's sum of
        # squares. The 1e-9 is a margin for rounding.
        ceiling = (contest.ceiling + slack) * contest.problem.scale.tss / shrunk.scale.tss
        ceiling *= 1 + 1e-9
        ceiling[contest.ceiling < 0] = UNWANTED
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

    def _shrunk_problem(self, middle: float, kept: float) -> LinearProblem:
        """The problem whose response is moved to d = `middle`, and whose data is then shrunk.

        The part of the columns and the response that lies along the direction is multiplied by
        `kept`. A model's RSS there bounds its RSS on the whole piece, as the module's formula says.
        """
        problem = self.contest.problem
        factor = self.contest.factor
        unit = self.direction / self.length
        root = factor.root - (1 - kept) * np.outer(unit, unit @ factor.root)
        qty = factor.qty - (1 - kept) * np.outer(unit, unit @ factor.qty)
        qty[:, 0] += kept * middle * factor.y_length[0] * self.direction
        shrunk = make_problem(
            replace(factor, root=root, qty=qty), replace(problem.terms, max_vif=None)
        )
        # The vetoes are those of the columns as they were.
        return replace(shrunk, terms=problem.terms, vetoes=problem.vetoes)

    def _add(self, members: np.ndarray) -> None:
        """Add to `lost` the interval on which each of these valid models wins, if it has one."""
        contest = self.contest
        # The RSS of a model that holds all the winner's terms never changes.
        members = members[(contest.winner & ~members).any(axis=1)]
        # The matrix has one more row, for what lies outside the columns, and the direction is 0
        # there.
        size, coefficients = _quadratics(contest.problem, members, np.append(self.direction, 0.0))
        # As the response moves by d, a model's RSS is rss + 2 slope d + curvature d².
        rss, slope, curvature = coefficients.T
        limit = contest.ceiling.take(size, mode="clip")

        # A model wins between the roots of excess + 2 slope d + curvature d².
        excess = np.maximum(rss - limit, 0.0)  # no model beats the winner at d = 0
        discriminant = slope * slope - curvature * excess
        is_curved = curvature > _LEAST_CURVATURE * self.length**2
        wins = (limit >= 0) & is_curved & (discriminant > 0)
        # This form of the roots has no cancellation.
        q = -(slope[wins] + np.copysign(np.sqrt(discriminant[wins]), slope[wins]))
        roots = np.sort([excess[wins] / q, q / curvature[wins]], axis=0).T
        self.lost = _union(np.vstack([self.lost, roots]))


def _less_one_term(problem: LinearProblem, winner: np.ndarray) -> np.ndarray:
    """(models, terms): the valid models that lack one of the winner's terms."""
    terms = np.arange(len(winner))
    # One row for each of the winner's terms, with that term taken out.
    fewer = problem.completed(winner & (terms[winner, None] != terms))
    _, valid = score_models(problem, fewer)
    return fewer[valid]


def _quadratics(
    problem: LinearProblem, members: np.ndarray, direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's size, and (models, 3): the a, b and c of its RSS a + 2bd + cd².

    With r and s for what a model leaves of the response and the direction, those are r'r, r's, s's.

    `members` is (models, terms), and d is how far the response has moved along `direction`.
    """
    vectors = np.vstack([problem.matrix.T, direction])  # the columns, the response, the direction
    # Every model also takes the last two vectors, which are the response and the direction.
    held = np.pad(np.repeat(members, problem.widths, axis=1), ((0, 0), (0, 2)), constant_values=1)
    widths = members @ problem.widths
    size = np.empty_like(widths)
    coefficients = np.empty((len(members), 3))
    for width in np.unique(widths).tolist():
        alike = np.flatnonzero(widths == width)
        for piece in cut(len(alike), len(direction) * (width + 2)):
            some = alike[piece]
            places = held[some].nonzero()[1].reshape(-1, width + 2)
            size[some], left = _last_two_residuals(vectors[places])
            # With r at index 0 and s at index 1, these pairs give r'r, r's and s's.
            coefficients[some] = (left[:, [0, 0, 1]] * left[:, [0, 1, 1]]).sum(axis=2)
    return size, coefficients


def _last_two_residuals(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank of all but the last two columns, and what they leave of those two.

    `columns` is (models, width + 2, rows). The residuals, (models, 2, rows), may be rotated.
    """
    count, width_and_two, rows = columns.shape
    width = width_and_two - 2
    rank = np.full(count, width)
    left = np.zeros((count, 2, rows))
    is_dependent = np.ones(count, dtype=bool)
    if width + 2 <= rows:  # a QR serves the models whose columns are independent
        triangle = np.linalg.qr(columns.swapaxes(1, 2), mode="r")
        # The triangle's last 2 × 2 corner holds the two residuals, in an orthonormal basis of their
        # own.
        left[:, :, :2] = triangle[:, width:, width:].swapaxes(1, 2)
        pivots = triangle.diagonal(axis1=1, axis2=2)[:, :width]
        is_dependent = (abs(pivots) <= RANK_TOLERANCE).any(axis=1)
    if is_dependent.any():
        columns = columns[is_dependent]
        # Gram-Schmidt passes over the dependent columns. A first product is the squared length left
        # of a column.
        for _ in range(width):
            columns, products = project_first(np, columns, rows, RANK_TOLERANCE)
            rank[is_dependent] -= products[:, 0] <= RANK_TOLERANCE**2
        left[is_dependent] = columns
    return rank, left


def _union(intervals: np.ndarray) -> np.ndarray:
    """The union of a (count, 2) array of intervals, as disjoint ones in ascending order."""
    low, high = intervals[np.argsort(intervals[:, 0])].T
    highest_so_far = np.maximum.accumulate(high)
    # A run of overlapping intervals starts where one begins past the end of all before it, and ends
    # just before the next run.
    starts_a_run = low > np.concatenate([[-np.inf], highest_so_far[:-1]])
    ends_a_run = np.roll(starts_a_run, -1)
    return np.column_stack([low[starts_a_run], highest_so_far[ends_a_run]])
