"""Which columns add to the rank of those before them.

Columns here are standard: centred, and of length 1, or 0 if they are constant.
"""

import numpy as np

from gpusel.backend import Array
from gpusel.reduction.factor import Factor
from gpusel.rounding import CLEAR_PIVOT, ESTIMABLE_MARGIN, RANK_TOLERANCE

_PANEL = 48  # so many columns are freed of the earlier ones together, by matrix products


def column_noise(factor: Factor) -> Array:
    """(..., p): the share of each column's length that may be rounding."""
    return factor.backend.xp.fmax(factor.x_rounding, RANK_TOLERANCE)


def rank_lengths(factor: Factor, k: float = 0.0) -> Array:
    """(..., 1, p): the columns' lengths for the rank tolerance. Most are 1.

    Far from zero, a column's last digit can be more than that tolerance. It is then shortened,
    so that the same quantity in other units does not add to the rank by its rounding alone.
    Under a ridge penalty k, every column that varies adds to the rank, so none is shortened.

    Callers multiply the standard columns by these lengths before they look for a rank.
    """
    noise = column_noise(factor)[..., None, :]
    if k > 0:
        return factor.backend.xp.ones_like(noise)
    return RANK_TOLERANCE / noise


def rounding_in(dependencies: Array, noise: Array) -> Array:
    """(..., dependencies): how far from 0 rounding may leave a dependency, in a row of length 1.

    `dependencies` is (..., columns, dependencies), and `noise` (..., columns) is `column_noise`. A
    new row that misses a dependency by more is not estimable. An estimable row is a combination of
    fitted rows, so it inherits their rounding by that combination's length. No wider tolerance will
    do: a quadratic through two years misses a third by one part in 10⁷.
    """
    return ESTIMABLE_MARGIN * (noise[..., None] * abs(dependencies)).sum(axis=-2)


def orthogonalise(
    columns: np.ndarray, most: int | np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each standard column after those before it, and whether that adds rank.

    `columns` is (..., rows, p), and `most`, the largest possible rank, is a number or (...).
    What is left has the shape of `columns`, and is not rescaled, so that the rank tolerance still
    applies to it. The marks are (..., p).
    """
    rows = columns.shape[-2]
    largest_rank = np.minimum(np.full(columns.shape[:-2], rows), rows if most is None else most)
    left = _by_panels(columns, largest_rank)
    squares = np.einsum("...ij,...ij->...j", left, left)
    # A remainder that is small but not 0 may be magnified rounding, so look at that problem again.
    is_doubtful = ((squares > 0) & (squares <= CLEAR_PIVOT**2)).any(axis=-1)
    if is_doubtful.any():
        left[is_doubtful] = _with_coefficients(columns[is_doubtful], largest_rank[is_doubtful])
    return left, np.asarray(left.any(axis=-2))


def mixing(
    columns: np.ndarray, left: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two results of `orthogonalise`, and the matrix M such that left = columns @ M.

    `columns` is (problems, rows, p). M (problems, p, p) is a triangle with a unit diagonal. Where a
    column adds nothing, its column of M is a dependency among the columns. Give `left` if it is
    known already.
    """
    if left is None:
        left, _ = orthogonalise(columns)
    adds = np.asarray(left.any(axis=1))
    squares = np.where(adds, (left * left).sum(axis=1), np.inf)
    # Each column is its remainder plus these multiples of the earlier remainders. M undoes that.
    slopes = np.triu(left.swapaxes(1, 2) @ columns / squares[..., None], 1)
    return left, adds, np.linalg.inv(slopes + np.eye(columns.shape[2]))


class _Basis:
    """The orthonormal vectors that Gram-Schmidt has found so far, for each problem of a stack.

    Vectors lie along the last axis. Their first `rows` cells are the vector itself, and any
    `extra` cells only follow along. Where a column adds to the rank of only some problems, the
    others get a vector of zeros.
    """

    def __init__(self, columns: np.ndarray, largest_rank: np.ndarray, extra: int = 0) -> None:
        *batch, self.rows, p = columns.shape
        self.vectors = np.empty((*batch, p, self.rows + extra))
        self.count = 0
        self.room = largest_rank[..., None, None]
        """(..., 1, 1): how much more rank each problem may gain."""
        self.left = np.zeros((*batch, p, self.rows))
        """What was left of each column that added to the rank, and 0 for the others."""

    def remainder(self, column: np.ndarray, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """What is left of a column (..., 1, cells) after the basis, and the length of that.

        Only the vectors from number `first` on are projected out. The caller has done the others.
        """
        if self.count > first:
            vectors = self.vectors[..., first : self.count, :]
            for _ in range(2):  # the second pass removes what rounding left
                along = column[..., : self.rows] @ vectors[..., : self.rows].swapaxes(-1, -2)
                column = column - along @ vectors
        own = column[..., : self.rows]
        return column, np.sqrt(own @ own.swapaxes(-1, -2))

    def add(self, j: int, remainder: np.ndarray, length: np.ndarray, adds: np.ndarray) -> bool:
        """Add the `remainder` of column j, which has this `length`, as a new unit vector.

        That is done in the problems where `adds` is true and the rank may still grow. Returns False
        once this has used up the room of all problems, so that the caller can stop.
        """
        adds = adds & (self.room > 0)
        if not np.count_nonzero(adds):
            return True
        self.left[..., j : j + 1, :] = remainder[..., : self.rows] * adds
        unit = remainder / np.where(adds, length, np.inf)
        self.vectors[..., self.count : self.count + 1, :] = unit
        self.count += 1
        self.room = self.room - adds
        return bool(np.count_nonzero(self.room))


def _by_panels(columns: np.ndarray, largest_rank: np.ndarray) -> np.ndarray:
    """What is left of each column, by block Gram-Schmidt and the plain rank tolerance.

    `columns` is (..., rows, p), and `largest_rank` limits each problem's rank. A column that adds
    nothing to those before it becomes 0.
    """
    basis = _Basis(columns, largest_rank)
    panel = columns.swapaxes(-1, -2)
    settled = 0  # the vectors before this one are out of the panel already
    height = 0  # the vectors are 0 below this row, which saves work if the columns are a triangle
    for j in range(columns.shape[-1]):
        if j and j % _PANEL == 0:
            height = max(height, _filled_height(columns[..., j - _PANEL : j]))
            vectors = basis.vectors[..., : basis.count, :height]
            # Cancellation within the last panel has tilted its vectors towards the earlier ones.
            _project_out(vectors[..., settled:, :], vectors[..., :settled, :])
            settled = basis.count
            panel = columns[..., j : j + _PANEL].swapaxes(-1, -2).copy()
            for _ in range(2):
                _project_out(panel[..., :height], vectors)
        remainder, length = basis.remainder(panel[..., j % _PANEL, None, :], settled)
        has_room = basis.add(j, remainder, length, length > RANK_TOLERANCE)
        if not has_room:
            break
    return basis.left.swapaxes(-1, -2)


def _with_coefficients(columns: np.ndarray, largest_rank: np.ndarray) -> np.ndarray:
    """What is left of each column, with a tolerance that grows with the projection's coefficients.

    Rounding leaves about eps times those coefficients of a dependent column. So each vector carries
    extra cells, which say how much of each accepted column it holds.

    The arguments are those of `_by_panels`. This slower way serves the problems that it left in
    doubt.
    """
    rows, p = columns.shape[-2:]
    slots = min(rows, p)
    basis = _Basis(columns, largest_rank, extra=slots)
    for j in range(p):
        # The room falls by 1 with each accepted column, so each of those has a slot of its own.
        own_slot = np.arange(slots) == basis.room % slots
        column = np.concatenate([columns[..., None, :, j], own_slot], axis=-1)
        remainder, length = basis.remainder(column)
        # The extra cells now hold the projection's coefficients, with a 1 for the column itself.
        largest = abs(remainder[..., rows:]).max(axis=-1, keepdims=True)
        tolerance = np.clip(RANK_TOLERANCE * largest, RANK_TOLERANCE, CLEAR_PIVOT)
        has_room = basis.add(j, remainder, length, length > tolerance)
        if not has_room:
            break
    return basis.left.swapaxes(-1, -2)


def _project_out(vectors: np.ndarray, basis: np.ndarray) -> None:
    """Take from vectors (..., m, rows), in place, their parts along a basis (..., n, rows)."""
    vectors -= (vectors @ basis.swapaxes(-1, -2)) @ basis


def _filled_height(columns: np.ndarray) -> int:
    """The number of rows down to the last that is not all 0 in every problem."""
    is_filled = columns.any(axis=-1).reshape(-1, columns.shape[-2]).any(axis=0)
    return int(np.flatnonzero(is_filled).max(initial=-1)) + 1
