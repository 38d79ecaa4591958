"""Which coefficients count as 0 in an average, in the models whose columns are dependent.

Such a model fits alike with any multiple of a dependency added to its coefficients. An enumeration
settles that by the order of the problem's columns, and a Fit as `lm` does. So that an average is
the mean of its Fits, with 0 for their NaN, the enumeration's coefficients are corrected here.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpusel.averaging.moments import spanning
from gpusel.inputs.design.shift import Shift
from gpusel.least_squares.problem import LinearProblem
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import mixing
from gpusel.reduction.solutions import solve_model
from gpusel.results.average.coordinates import among_all_columns, make_coordinates
from gpusel.rounding import DEPENDENCY_NOISE, RANK_TOLERANCE


class _Correction(NamedTuple):
    """How to make the aliased coefficients 0, in all models with the same dependent terms."""

    columns: np.ndarray
    """The design's columns of those terms."""
    aliased: np.ndarray
    """Those of them that a Fit would call aliased."""
    of_aliased: sparse.csr_array
    """(aliased, the problem's columns): from the problem's coefficients to the aliased ones."""
    moves: np.ndarray
    """(the problem's columns, aliased): the dependency that adds 1 to each aliased coefficient."""
    passing_on: np.ndarray | None
    """`Solution.passing_on`, if the design has a shift."""
    dependencies: np.ndarray
    """(columns, aliased): the Fit's own."""


@dataclass(frozen=True)
class Aliasing:
    """The `averaging.moments.Recode` of one problem.

    Below, `members` is (models, terms) or one model's row of that, and `vectors` has a column of
    coefficients for each of some linear combinations.
    """

    factor: Factor
    problem: LinearProblem
    shift: Shift | None
    _known: dict[bytes, _Correction] = field(default_factory=dict)

    def __call__(
        self, members: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What these models add to the `coefficients` and `passed_on` of the WeightedSums.

        `coefficients` is (models, the problem's columns), and is weighted already.
        """
        # The correction is linear, so the models that share one are added up first.
        patterns, pattern = np.unique(members & self._dependent, axis=0, return_inverse=True)
        sums = np.zeros((len(patterns), coefficients.shape[1]))
        np.add.at(sums, pattern.ravel(), coefficients)
        change = np.zeros(coefficients.shape[1])
        # A place for the intercept, and one for each of the design's columns.
        passed_on = np.zeros(1 + self.factor.p)
        # `completed` adds the ancestors that each set of terms needs.
        for held, total in zip(self.problem.completed(patterns), sums, strict=True):
            # `_changes` takes vectors as columns, and there is only one here.
            excess, passed = self._changes(held, total[:, None])
            change -= excess[:, 0]
            passed_on += passed[:, 0]
        return change, passed_on

    @property
    def extra(self) -> int:
        """The length of `WeightedSums.passed_on`, where a shift makes it needed."""
        return 0 if self.shift is None else 1 + self.factor.p

    def mapped(self, members: np.ndarray, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Correct one model's vectors of coefficients, so that the aliased ones are 0.

        `columns` are the model's among the problem's, and `vectors` has a row for each. Below those
        rows, the result has `extra` more, for what the aliased powers pass on when the shift is
        undone.
        """
        # The last of `starts` is the number of the problem's columns.
        whole = np.zeros((self.problem.starts[-1], vectors.shape[1]))
        whole[columns] = vectors
        # The model's dependent terms with their ancestors, by way of a list of one model.
        held = self.problem.completed(members[None] & self._dependent)[0]
        excess, passed = self._changes(held, whole)
        return np.vstack([vectors - excess[columns], passed[: self.extra]])

    def dependencies(self, members: np.ndarray) -> np.ndarray:
        """(the design's columns, dependencies): a set that spans those of all these models.

        A dependency is a combination of columns that is 0 in every fitted row. The average cannot
        predict a new row that breaks one.
        """
        found = np.zeros((self.factor.p, 0))
        for held in self.problem.completed(np.unique(members & self._dependent, axis=0)):
            correction = self._correction(held)
            own = among_all_columns(self.factor, correction.columns, correction.dependencies)
            found = spanning(found, own)
        return found

    def _changes(self, held: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to subtract from `vectors` to make their aliased coefficients 0, and what passes on.

        `held` is a mask of a model's dependent terms. Undoing a shift of origin can give an aliased
        power a coefficient again. The second array, (1 + the design's columns, vectors), hands that
        to the intercept and the other columns.
        """
        correction = self._correction(held)
        # Each aliased coefficient's value, times the dependency that changes it by 1.
        excess = correction.moves @ (correction.of_aliased @ vectors)
        passed = np.zeros((1 + self.factor.p, vectors.shape[1]))
        if self.shift is not None and len(correction.aliased):
            # From standard coefficients to those in the data's units.
            units = self.factor.y_length / self.factor.x_scale
            slopes = self._mixes @ (vectors - excess) * units[:, None]
            # A row of zeros in front stands for the intercept, so a column's row is 1 further on.
            with_intercept = np.pad(slopes, ((1, 0), (0, 0)))
            raw = self.shift.restore(range(self.factor.p), with_intercept)
            receivers = np.r_[0, 1 + correction.columns]
            passed[receivers] = correction.passing_on @ raw[1 + correction.aliased]
        return excess, passed

    def _correction(self, held: np.ndarray) -> _Correction:
        """The correction for the models that hold this mask of dependent terms, made only once."""
        key = held.tobytes()
        if key not in self._known:
            self._known[key] = self._make_correction(held)
        return self._known[key]

    def _make_correction(self, held: np.ndarray) -> _Correction:
        """Work out the correction for the models that hold this mask of dependent terms.

        It finds the dependencies among their columns in the problem, asks a fit which of the
        design's columns `lm` would call aliased, and combines the dependencies so that each moves
        just one of those.
        """
        problem = self.problem
        is_own = np.repeat(held, problem.widths)
        # The matrix's last column is the response, and `mixing` takes a stack, here of one. For a
        # column that adds no rank, its mix of the columns is 0, and so is a dependency.
        _, adds_rank, mixes = mixing(problem.matrix[None, :, :-1][..., is_own])
        is_dependent = ~adds_rank[0]
        dependencies = np.zeros((len(is_own), int(is_dependent.sum())))
        dependencies[is_own] = mixes[0][:, is_dependent]

        terms = problem.terms
        # False sorts first, so any hidden constant leads, as it does in a Fit.
        constant_first = sorted(np.flatnonzero(held).tolist(), key=lambda t: t != terms.constant)
        columns = np.array(terms.columns(constant_first), dtype=np.intp)
        fit = solve_model(self.factor, columns, int(adds_rank.sum()), k=0.0)
        aliased = columns[fit.aliased]
        of_aliased = self._mixes[aliased]
        # The inverse combines the dependencies so that each changes one aliased coefficient by 1.
        moves = dependencies @ np.linalg.pinv(of_aliased @ dependencies, DEPENDENCY_NOISE)
        passing_on = None if self.shift is None else fit.passing_on(self.shift, columns.tolist())
        return _Correction(columns, aliased, of_aliased, moves, passing_on, fit.dependencies)

    @cached_property
    def _mixes(self) -> sparse.csr_array:
        """The matrix that turns the problem's coefficients into those of the design's columns."""
        return make_coordinates(self.factor, self.problem).mixes

    @cached_property
    def _dependent(self) -> np.ndarray:
        """A mark on each term that takes part in some dependency. The others do not matter here."""
        problem = self.problem
        # The last column is the response. The first `full_size` directions span the rows.
        directions = np.linalg.svd(problem.matrix[:, :-1], full_matrices=False).Vh
        row_space = directions[: problem.full_size]
        # A column takes part in a dependency if its unit vector is not wholly within the row space.
        in_null_space = (row_space**2).sum(axis=0) < 1 - RANK_TOLERANCE
        owner = np.repeat(np.arange(len(problem.terms)), problem.widths)
        marked = np.zeros(len(problem.terms), dtype=bool)
        marked[owner[in_null_space]] = True
        if self.shift is not None:  # a column that is aliased within its term may pass on too
            marked |= problem.widths < [len(term.columns) for term in problem.terms.items]
        return marked


def make_aliasing(factor: Factor, problem: LinearProblem, shift: Shift | None) -> Aliasing | None:
    """The Aliasing of a problem, or None if none of its models can have an aliased column."""
    # Columns that are aliased within a term never reach the problem, and matter only under a shift.
    needed = problem.dependent or (shift is not None and problem.full_size < factor.p)
    return Aliasing(factor.to_host(), problem, shift) if needed else None
