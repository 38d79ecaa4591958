"""Forward selection on many problems at once, so that a time limit leaves none without models."""

from math import isqrt

import numpy as np

from gpusel.least_squares.scoring import score_models
from gpusel.least_squares.stack.problems import ProblemStack
from gpusel.pieces import cut
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem

_SPARE_STEPS = 16


def forward_paths(
    stack: ProblemStack, problems: np.ndarray, goal: Goal, effort: Effort
) -> tuple[np.ndarray, Models]:
    """Run forward selection on the stack's problems that have the numbers `problems`.

    Returns the problem of each valid model of a wanted size on their paths, and those models.
    """
    owners = [problems[:0]]
    parts = [Models.none(len(stack.layout.terms))]
    for piece in cut(len(problems), stack.layout.matrix.size):
        some = stack.take(problems[piece])
        largest = some.full_size.clip(0, goal.max_size)
        owner, models, valid = _paths(some, largest, _steps_when_late(some, goal), effort)
        valid &= (models.size >= goal.min_size) & (models.size <= largest[owner])
        owners.append(problems[piece][owner[valid]])
        parts.append(models.take(valid))
    return np.concatenate(owners), Models.join(parts)


def _steps_when_late(stack: ProblemStack, goal: Goal) -> float:
    """How many steps a path may take after the time limit, so that vetoes add little to its cost.

    A vetoed term takes a step too. A step costs rows * p, and its VIFs cost rows * size² more.
    """
    layout = stack.layout
    if layout.vetoes is None:
        return np.inf
    size = int(stack.full_size.clip(0, goal.max_size).max())
    if layout.terms.max_vif is not None:
        # Past the size √p, a step's VIFs would cost more than the step itself.
        size = min(size, isqrt(layout.matrix.shape[1]))
    # Two steps for each column allow one vetoed term for each that enters.
    return _SPARE_STEPS + 2 * max(size, goal.min_size)


class _GramSchmidt:
    """A growing orthonormal basis for each problem, and what it leaves of the response."""

    def __init__(self, matrices: np.ndarray, most: int) -> None:
        """`matrices` is a stack like `LinearProblem.matrix`. A basis has room for `most` + 1."""
        self.x = matrices[:, :, :-1]
        self.residual = matrices[:, None, :, -1].copy()
        self.basis = np.zeros((len(matrices), most + 1, matrices.shape[1]))
        self.size = np.zeros(len(matrices), dtype=np.int64)
        self.squares = np.einsum("ijk,ijk->ik", self.x, self.x)
        """Of what is left of each column. They are downdated, so they only guide the choice."""

    def gains(self) -> np.ndarray:
        """(problems, columns): by how much each column alone would lower the RSS.

        That is (x'r)² / x'x, where r is the residual and x is what is left of the column.
        """
        return (self.residual @ self.x)[:, 0] ** 2 / np.maximum(self.squares, RANK_TOLERANCE)

    def add(self, wanted: np.ndarray) -> None:
        """Take in the columns of a boolean (problems, columns) array, which is used up."""
        each = np.arange(len(wanted))
        while True:  # each round takes one column of every problem that still wants one
            active = wanted.any(axis=1) & (self.size < self.basis.shape[1])
            if not active.any():
                return
            first = wanted.argmax(axis=1)
            wanted[each, first] = False
            column = self.x[each, :, first][:, None]
            basis = self.basis[:, : self.size.max()]
            for _ in range(2):  # the second pass removes what rounding left behind
                column = column - (column @ basis.swapaxes(1, 2)) @ basis
            length = np.linalg.norm(column[:, 0], axis=1)
            adds = active & (length > RANK_TOLERANCE)
            unit = column / np.where(adds, length, np.inf)[:, None, None]  # 0 if it adds nothing

            self.basis[adds, self.size[adds]] = unit[adds, 0]
            self.size = self.size + adds
            self.residual -= (self.residual @ unit.swapaxes(1, 2)) * unit
            self.squares -= (unit @ self.x)[:, 0] ** 2

    def rss(self) -> np.ndarray:
        """Each problem's RSS so far; exactly 0 for an exact fit."""
        rss = (self.residual[:, 0] ** 2).sum(axis=1)
        return np.where(rss > EXACT_RSS, rss, 0.0)


def _paths(
    stack: ProblemStack, largest: np.ndarray, steps_when_late: float, effort: Effort
) -> tuple[np.ndarray, Models, np.ndarray]:
    """Run forward selection on all the problems of a stack together.

    Returns the problem of each model on the paths, those models, and which of them are valid. Each
    step adds the term whose columns gain most on average, of those that may enter. A problem's path
    ends at its size in `largest`. Once the time is up, all end after `steps_when_late` steps.
    """
    layout = stack.layout
    fit = _GramSchmidt(stack.matrices(), int(largest.max()))
    each = np.arange(len(stack))
    widths = _sums_by_term(fit.squares > 0, layout.starts)  # without the columns that are 0
    members = np.tile(layout.forced, (len(stack), 1))
    untried = ~members & (widths > 0)
    if layout.terms.constant is not None:  # it enters with its first child
        untried[:, layout.terms.constant] = False
    fit.add(members.repeat(layout.widths, axis=1))
    owners = [each]
    parts = [Models(members, fit.size, fit.rss())]
    while True:
        active = untried.any(axis=1) & (fit.size < largest)
        if not active.any() or (len(parts) > steps_when_late and effort.is_late):
            break
        gains = _sums_by_term(fit.gains(), layout.starts) / np.maximum(widths, 1)
        # No gain is negative, so -1 keeps a term from being chosen.
        term = np.where(_may_enter(layout, untried), gains, -1.0).argmax(axis=1)
        untried[each, term] = False
        grown = members.copy()
        grown[each, term] |= active
        grown = layout.completed(grown)
        # A problem whose new model is vetoed keeps its old one.
        grown = np.where(layout.passes(grown, stack.design)[:, None], grown, members)

        size_before = fit.size
        fit.add((grown & ~members).repeat(layout.widths, axis=1))
        has_grown = fit.size > size_before
        members = np.where(has_grown[:, None], grown, members)
        owners.append(each[has_grown])
        parts.append(Models(members, fit.size, fit.rss()).take(has_grown))

    owner = np.concatenate(owners)
    models = Models.join(parts)
    # A model is surely free of redundant terms if each of its columns has added to the rank.
    # A term without columns counts as one, so that a model which holds it is checked below.
    valid = (models.members * np.maximum(widths, 1)[owner]).sum(axis=1) == models.size
    # The first model of each problem, that of the forced terms, has not met the vetoes yet.
    valid[: len(stack)] &= layout.passes(models.members[: len(stack)], stack.design)
    # Where terms overlap, one may have become redundant. Those models are checked one by one.
    for i in np.unique(owner[~valid]).tolist():
        doubtful = np.flatnonzero((owner == i) & ~valid)
        scored, valid[doubtful] = score_models(stack.problem(i), models.members[doubtful])
        models.size[doubtful] = scored.size
        models.loss[doubtful] = scored.loss
    return owner, models, valid


def _sums_by_term(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """From (problems, columns) to (problems, terms): the sum over each term's columns."""
    sums_before = np.pad(values, ((0, 0), (1, 0))).cumsum(axis=1)
    return np.diff(sums_before[:, starts], axis=1)


def _may_enter(layout: Problem, untried: np.ndarray) -> np.ndarray:
    """(problems, terms): the untried terms none of whose ancestors is still untried."""
    child, ancestor = layout.lineage.T
    ready = untried.copy()
    problem, pair = untried[:, ancestor].nonzero()
    ready[problem, child[pair]] = False
    return ready
