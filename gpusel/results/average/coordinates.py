"""Between the design's columns and the search's, which are made orthogonal term by term."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusel.averaging.moments import spanning
from gpusel.inputs.design.shift import Shift
from gpusel.least_squares.problem import LinearProblem
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import column_noise, mixing, orthogonalise, rank_lengths
from gpusel.reduction.solutions import Solution, solve_model
from gpusel.rounding import DEPENDENCY_NOISE, RANK_TOLERANCE


class Coordinates(NamedTuple):
    blank: Solution
    """All the design's columns with no coefficient. It standardises rows."""
    mixes: Any
    """Sparse: the search's columns are the design's standard columns times this."""


def make_coordinates(factor: Factor, problem: LinearProblem, held: Any = None) -> Coordinates:
    """`blank` has the dependencies within the terms that are `held`, such as an empty cell's."""
    terms, starts, standard = problem.terms, problem.starts, factor.standard_root()
    lengths = np.linalg.norm(problem.matrix, axis=0).tolist()
    cells: list[float] = []
    rows: list[int] = []
    ends = [0]  # of each column's cells
    dependencies = [np.zeros((factor.p, 0))]
    held = np.zeros(len(terms), dtype=bool) if held is None else held
    for term in np.flatnonzero((problem.widths > 0) | held).tolist():
        sources = terms.columns([*terms.ancestors(term), term])
        if len(sources) == 1 and problem.widths[term]:
            cells.append(lengths[starts[term]])
            rows += sources
            ends.append(len(rows))
            continue
        index, own = np.array(sources), slice(starts[term], starts[term + 1])
        rank = orthogonalise(standard[:, index] * rank_lengths(factor)[:, index])[1].sum()
        solution = solve_model(factor, index, min(int(rank), problem.full_size), 0.0)
        if held[term]:
            dependencies.append(_among_all(factor, index, solution.dependencies))
        kept, wanted = index[solution.kept], problem.matrix[:-1, own]
        for mix in np.linalg.lstsq(standard[:, kept], wanted, rcond=-1)[0].T.tolist():
            cells += mix
            rows += kept.tolist()
            ends.append(len(rows))
    blank = replace(
        solve_model(factor, np.arange(0), 0, 0.0),
        origin=factor.origin[: factor.p],
        centre=factor.centre[: factor.p],
        length=factor.x_scale,
        noise=column_noise(factor),
        dependencies=np.hstack(dependencies),
    )
    mixes = sparse.csc_array((cells, rows, ends), (factor.p, starts[-1]), dtype=float)
    return Coordinates(blank, mixes.tocsr())


def _among_all(factor: Factor, index: np.ndarray, dependencies: np.ndarray) -> np.ndarray:
    """Those of some columns, with a row for each of the Factor's."""
    whole = np.zeros((factor.p, dependencies.shape[1]))
    whole[index] = dependencies
    return whole


@dataclass(frozen=True)
class Aliasing:
    """Gives a model's aliased columns the coefficient 0, where a Fit has NaN.

    The search aliases other columns than a Fit does, so their coefficients differ by a dependency.
    """

    factor: Factor
    problem: LinearProblem
    shift: Shift | None
    _known: dict[bytes, tuple[Any, ...]] = field(default_factory=dict)

    def __call__(self, members: np.ndarray, coefficients: np.ndarray) -> tuple[Any, Any]:
        """What these models add to `WeightedSums.coefficients`, and to `WeightedSums.passed_on`."""
        change, passed_on = np.zeros(coefficients.shape[1]), np.zeros(1 + self.factor.p)
        patterns, pattern = np.unique(members & self._dependent, axis=0, return_inverse=True)
        sums = np.zeros((len(patterns), len(change)))
        np.add.at(sums, pattern.ravel(), coefficients)
        for held, total in zip(self.problem.completed(patterns), sums, strict=True):
            moved, passed = self._changes(held, total[:, None])
            change, passed_on = change - moved[:, 0], passed_on + passed[:, 0]
        return change, passed_on

    @property
    def extra(self) -> int:
        return 0 if self.shift is None else 1 + self.factor.p

    def mapped(self, members: np.ndarray, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """One model's vectors for its own columns, changed likewise, above what they pass on."""
        whole = np.zeros((self.problem.starts[-1], vectors.shape[1]))
        whole[columns] = vectors
        moved, passed = self._changes(
            self.problem.completed(members[None] & self._dependent)[0], whole
        )
        return np.vstack([vectors - moved[columns], passed[: self.extra]])

    def dependencies(self, members: np.ndarray) -> np.ndarray:
        """Some of the dependencies in these models, which span all of theirs."""
        patterns = self.problem.completed(np.unique(members & self._dependent, axis=0))
        each = (_among_all(self.factor, *self._of(held)[-2:]) for held in patterns)
        return reduce(spanning, each, np.zeros((self.factor.p, 0)))

    def _of(self, held: np.ndarray) -> tuple[Any, ...]:
        if (key := held.tobytes()) not in self._known:
            self._known[key] = self._moves(held)
        return self._known[key]

    def _changes(self, held: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What to take from each vector of coefficients, and what it then passes on."""
        moves, aliased, parents, passing, index, _ = self._of(held)
        moved, passed = moves @ (aliased @ vectors), np.zeros((1 + self.factor.p, vectors.shape[1]))
        if self.shift is not None and len(parents):
            units = self.factor.y_length / self.factor.x_scale
            slopes = np.pad(self._mixes @ (vectors - moved) * units[:, None], ((1, 0), (0, 0)))
            raw = self.shift.restore(range(self.factor.p), slopes)
            passed[np.r_[0, 1 + index]] = passing @ raw[1 + parents]
        return moved, passed

    def _moves(self, held: np.ndarray) -> tuple[Any, ...]:
        """The dependency that adds 1 to each aliased coefficient, and their rows of the mixes.

        Then the aliased columns, and what they pass on if there is a shift; and then the model's
        columns, and their dependencies.
        """
        problem, terms = self.problem, self.problem.terms
        own = np.repeat(held, problem.widths)
        _, adds, triangle = mixing(problem.matrix[None, :, :-1][..., own])
        dependencies = np.zeros((len(own), int((~adds).sum())))
        dependencies[own] = triangle[0][:, ~adds[0]]
        order = sorted(np.flatnonzero(held).tolist(), key=lambda term: term != terms.constant)
        index = np.array(terms.columns(order), dtype=np.intp)
        fit = solve_model(self.factor, index, int(adds.sum()), 0.0)
        aliased = self._mixes[index[fit.aliased]]
        moves = dependencies @ np.linalg.pinv(aliased @ dependencies, DEPENDENCY_NOISE)
        passing = self.shift and fit.passing_on(self.shift, index.tolist())
        return moves, aliased, index[fit.aliased], passing, index, fit.dependencies

    @cached_property
    def _mixes(self) -> Any:
        return make_coordinates(self.factor, self.problem).mixes

    @cached_property
    def _dependent(self) -> np.ndarray:
        """The terms that take part in some dependency. The others do not affect the aliasing."""
        problem = self.problem
        row_space = np.linalg.svd(problem.matrix[:, :-1], full_matrices=False)[2][
            : problem.full_size
        ]
        owner = np.repeat(np.arange(len(problem.terms)), problem.widths)
        in_null_space = (row_space**2).sum(axis=0) < 1 - RANK_TOLERANCE
        short = problem.widths < [len(term.columns) for term in problem.terms.items]
        short &= self.shift is not None
        return short | np.isin(np.arange(len(problem.terms)), owner[in_null_space])


def make_aliasing(factor: Factor, problem: LinearProblem, shift: Shift | None) -> Aliasing | None:
    """None if no model needs one."""
    needed = problem.dependent or (shift is not None and problem.full_size < factor.p)
    return Aliasing(factor.to_host(), problem, shift) if needed else None
