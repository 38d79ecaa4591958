"""Least squares from the Factor alone, for one model or for a stack of them.

Columns here are standard: centred, and of length 1, or 0 if they are constant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Array, Backend, lengths
from gpusel.inputs.design.shift import Shift
from gpusel.reduction.factor import Factor
from gpusel.reduction.gram_schmidt import fit_models
from gpusel.rounding import CLEAR_PIVOT, ESTIMABLE_MARGIN, RANK_TOLERANCE

_FIT_CELLS = 1 << 18
# On the host, LAPACK is faster than array code on larger matrices, and on fewer.
_MOST_ROWS, _FEWEST_MODELS = 48, 1000
_PANEL = 48


@dataclass(frozen=True)
class Solution:
    """A fitted model on the standard scale, where no square can overflow.

    Its methods take rows that hold the model's columns, on its back end.
    """

    origin: Array
    centre: Array
    """The columns' means less the origin; apart, the two keep their digits."""
    length: Array
    kept: np.ndarray
    """The positions of the columns that add to the rank. The others are aliased."""
    beta: Array
    """The coefficients of the kept columns at length 1."""
    inverse: Array
    """The inverse of the kept columns' triangle."""
    dependencies: Array
    """(columns, aliased): combinations of standard columns that are 0 in all the fitted rows."""
    y_origin: float
    y_centre: float
    mean_variance: float
    """The variance of the response's mean over σ², or 0 without an intercept."""
    noise: Array
    """(columns,): the share of each column's length that may be rounding."""
    typical: float
    """The size of a standard column's cell in a fitted row."""
    backend: Backend = NUMPY

    def on(self, backend: Backend) -> "Solution":
        moved: dict[str, Any] = {
            field.name: backend.asarray(value)
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray) and field.name != "kept"
        }
        return replace(self, **moved, backend=backend)

    def standardise(self, x: Array) -> Array:
        return ((x - self.origin) - self.centre) / self.length

    def explained(self, z: Array) -> Array:
        """The prediction for standard rows, less the response's origin."""
        return z[:, self.kept] @ self.beta + self.y_centre

    def variance(self, z: Array) -> Array:
        """The variance of that prediction, over σ²."""
        whitened = z[:, self.kept] @ self.inverse
        return (whitened * whitened).sum(axis=1) + self.mean_variance

    def inestimable(self, z: Array) -> Array:
        """Which rows' predictions would depend on the choice of the aliased columns."""
        if not self.dependencies.size:
            return self.backend.xp.zeros(len(z), dtype=bool)
        whitened = z[:, self.kept] @ self.inverse
        reach = lengths(self.backend.xp, z.T) + lengths(self.backend.xp, whitened.T) + self.typical
        allowed = rounding_in(self.dependencies, self.noise) * reach[:, None]
        return (abs(z @ self.dependencies) > allowed).any(axis=1)

    def coefficients(self) -> tuple[float, np.ndarray]:
        """The intercept, and the kept columns' coefficients in the data's units."""
        return self.y_origin + self.explained(self.zero)[0], self.beta / self.length[self.kept]

    def passing_on(self, shift: Shift, columns: Sequence[int]) -> np.ndarray:
        """(1 + columns, aliased): what takes 1 off each aliased coefficient, without the shift."""
        # The shift would magnify the rounding in columns that have no part in a dependency.
        weights = np.where(abs(self.dependencies) > RANK_TOLERANCE, self.dependencies, 0.0)
        raw = shift.restore(
            columns, np.vstack([self.zero @ weights, weights / self.length[:, None]])
        )
        return -raw @ np.linalg.inv(raw[1 + self.aliased])

    @property
    def aliased(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.length)), self.kept)

    @property
    def zero(self) -> np.ndarray:
        """The point x = 0 on the standard scale: the prediction there is the intercept."""
        return self.standardise(np.zeros((1, len(self.length))))


def rounding_in(dependencies: Array, noise: Array) -> Array:
    """(..., dependencies): how far from 0 rounding alone may leave each one, in a row of length 1.

    `dependencies` is (..., columns, dependencies), and `noise` is (..., columns). An estimable row
    is a combination of fitted rows, so it inherits their rounding by that combination's length.
    No wider tolerance will do: a quadratic through two years misses a third by one part in 10⁷.
    """
    return ESTIMABLE_MARGIN * (noise[..., None] * abs(dependencies)).sum(axis=-2)


def column_noise(factor: Factor) -> Array:
    """(..., p): the share of each column's length that may be rounding."""
    return factor.backend.xp.fmax(factor.x_rounding, RANK_TOLERANCE)


def rank_lengths(factor: Factor, k: float = 0.0) -> Array:
    """(..., 1, p): the columns' lengths for the rank tolerance. Most are 1.

    Far from zero, a column's last digit can be more than that tolerance. It is then shortened,
    so that the same quantity in other units does not add to the rank by its rounding alone.
    """
    rounding = factor.backend.xp.fmax(factor.x_rounding * (k == 0), RANK_TOLERANCE)
    return RANK_TOLERANCE / rounding[..., None, :]


def solve_model(factor: Factor, index: np.ndarray, size: int, k: float) -> Solution:
    """Fit some columns of a Factor on the host, with the ridge penalty k, to the given rank."""
    length = factor.x_length[index]
    standard = factor.root[:, index] / np.where(length > 0, length, np.inf)
    standard, response = with_penalty(standard, factor.qty[:, :1], k)
    adds = np.ones(size, dtype=bool)
    if size < len(index):
        adds = orthogonalise(standard * rank_lengths(factor, k)[:, index], size)[1]
    kept, aliased = np.flatnonzero(adds), np.flatnonzero(~adds)
    stacked = np.column_stack([standard[:, kept], response, standard[:, aliased]])
    triangle, effects = _triangle(stacked, len(kept))
    solved = np.linalg.solve(triangle, np.hstack([effects, np.eye(len(kept))]))
    dependencies = np.zeros((len(index), len(aliased)))
    if k == 0:  # a penalty settles every coefficient
        dependencies[kept] = -solved[:, 1 : 1 + len(aliased)]
        dependencies[aliased] = np.eye(len(aliased))
    return Solution(
        origin=factor.origin[index],
        centre=factor.centre[index],
        length=factor.x_scale[index],
        kept=kept,
        beta=solved[:, 0],
        inverse=solved[:, 1 + len(aliased) :],
        dependencies=dependencies,
        y_origin=float(factor.origin[factor.p]),
        y_centre=float(factor.centre[factor.p]),
        mean_variance=factor.intercept / float(factor.sum_weights),
        noise=column_noise(factor)[index],
        typical=float(factor.sum_weights) ** -0.5,
    )


def solve_models(
    columns: Array,
    owner: np.ndarray,
    responses: Array,
    chosen: np.ndarray,
    k: float = 0.0,
    backend: Backend = NUMPY,
) -> Array:
    """The coefficients of each of the `responses` on its `chosen` of `columns[owner]`.

    A coefficient is 0 if its column is not chosen, and NaN if that is aliased within the model.
    """
    xp, to_host = backend.xp, backend.to_host
    beta, left = xp.zeros(chosen.shape), np.arange(len(chosen))
    many_small = columns.shape[1] <= _MOST_ROWS and len(chosen) >= _FEWEST_MODELS
    if k == 0 and (backend != NUMPY or many_small):
        beta, _, pivot = fit_models(
            backend, columns, xp.asarray(owner), responses, xp.asarray(chosen)
        )
        left = np.flatnonzero(~to_host(pivot > CLEAR_PIVOT))
    if len(left):
        used, owner = np.unique(owner[left], return_inverse=True)
        own = to_host(columns if len(used) == len(columns) else columns[used])
        solved = _by_householder(own, owner, to_host(responses[left]), chosen[left], k)
        beta[left] = backend.asarray(solved)
    return beta


def _by_householder(
    columns: np.ndarray, owner: np.ndarray, responses: np.ndarray, chosen: np.ndarray, k: float
) -> np.ndarray:
    beta, widths = np.zeros(chosen.shape), chosen.sum(axis=1)
    most = widths.max(initial=0)
    order, cells = np.argsort(widths), (columns.shape[1] + 1 + most * (k > 0)) * (most + 1)
    for some in np.array_split(order, len(order) * cells // _FIT_CELLS + 1):
        if not len(some) or not (width := widths[some].max()):
            continue
        # Each model's columns come first, and columns of zeros fill up the narrower models.
        index = np.argsort(~chosen[some], axis=1, kind="stable")[:, :width]
        held = np.arange(width) < widths[some, None]
        own = (columns[owner[some, None], :, index] * held[..., None]).swapaxes(1, 2)
        own, response = with_penalty(own, responses[some, :, None], k)
        triangle, effects = _triangle(np.concatenate([own, response], axis=2), width)
        pivots = abs(triangle.diagonal(axis1=1, axis2=2))
        small = pivots <= RANK_TOLERANCE
        triangle = triangle + np.eye(width) * small[:, None]
        solved = np.linalg.solve(triangle, effects * held[..., None])[..., 0]
        adds = held.copy()
        if (doubtful := ((pivots <= CLEAR_PIVOT) & held).any(axis=1)).any():
            adds[doubtful] = orthogonalise(own[doubtful])[1]
            # At the very tolerance the two may disagree. Then the QR decides.
            adds &= ~(small & (adds == held).all(axis=1, keepdims=True))
        if len(again := np.flatnonzero((adds != held).any(axis=1))):
            refit = _by_householder(own, again, response[again, :, 0], adds[again], 0.0)
            solved[again] = np.where((held & ~adds)[again], np.nan, refit)
        beta[some[:, None], index] = solved
    return beta


def _triangle(matrices: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """R of the QR of each matrix's first `width` columns, and Q' times its other columns."""
    top = np.zeros((*matrices.shape[:-2], width, matrices.shape[-1]))
    top[..., : matrices.shape[-2], :] = np.asarray(np.linalg.qr(matrices, mode="r"))[..., :width, :]
    return top[..., :width], top[..., width:]


def with_penalty(
    columns: np.ndarray, responses: np.ndarray, k: float
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge is least squares with the rows √k I added. A constant column stays 0."""
    if k == 0:
        return columns, responses
    prior = np.sqrt(k) * np.eye(columns.shape[-1]) * columns.any(axis=-2, keepdims=True)
    zeros = np.zeros((*prior.shape[:-1], responses.shape[-1]))
    return np.concatenate([columns, prior], axis=-2), np.concatenate([responses, zeros], axis=-2)


def orthogonalise(columns: np.ndarray, most: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each standard column after those before it, and whether that adds rank.

    The columns are not rescaled, so that the rank tolerance still applies to them. They may have
    batch axes, and `most`, the largest rank, likewise. Rounding leaves eps times the projection's
    coefficients of a dependent column, so the tolerance grows with those.
    """
    left = _gram_schmidt(columns, most, careful=False)
    squares = np.einsum("...ij,...ij->...j", left, left)
    if (doubtful := ((squares > 0) & (squares <= CLEAR_PIVOT**2)).any(axis=-1)).any():
        most = None if most is None else np.broadcast_to(most, doubtful.shape)[doubtful]
        left[doubtful] = _gram_schmidt(columns[doubtful], most, careful=True)
    return left, np.asarray(left.any(axis=-2))


def _gram_schmidt(columns: np.ndarray, most: Any, careful: bool) -> np.ndarray:
    *batch, rows, count = columns.shape
    height = rows + careful * (slots := min(rows, count))
    room = np.minimum(np.full(batch, rows), rows if most is None else most)[..., None, None]
    left, basis, used = np.zeros((*batch, count, rows)), np.empty((*batch, count, height)), 0
    panel, first, done, reach = columns.swapaxes(-1, -2), 0, 0, 0
    for j in range(count):
        if j and j % _PANEL == 0 and not careful:
            # The next columns lose their parts along the basis so far at once, by matrix products.
            # Cancellation within the last panel has tilted its vectors, so those are set right.
            reach = max(reach, _reach(columns[..., first:j]))  # a triangle has zeros below
            _remove(basis[..., done:used, :reach], basis[..., :done, :reach])
            first, done, panel = j, used, columns[..., j : j + _PANEL].swapaxes(-1, -2).copy()
            for _ in range(2):
                _remove(panel[..., :reach], basis[..., :done, :reach])
        column, known = panel[..., j - first, None, :], basis[..., done:used, :]
        if careful:  # below the rows, each vector has its coefficients for the columns
            column = np.concatenate([column, np.arange(slots) == room % slots], axis=-1)
        for _ in range(2 if used > done else 0):  # the second pass removes what rounding left
            column = column - (column[..., :rows] @ known[..., :rows].swapaxes(-1, -2)) @ known
        own = column[..., :rows]
        length = np.sqrt(own @ own.swapaxes(-1, -2))
        adds = (length > RANK_TOLERANCE) & (room > 0)
        if careful:
            largest = abs(column[..., rows:]).max(axis=-1, keepdims=True)
            adds &= length > np.minimum(RANK_TOLERANCE * largest, CLEAR_PIVOT)
        if np.count_nonzero(adds):
            left[..., j : j + 1, :] = own * adds
            basis[..., used : used + 1, :] = column / np.where(adds, length, np.inf)
            room, used = room - adds, used + 1
            if not np.count_nonzero(room):
                break
    return left.swapaxes(-1, -2)


def _remove(vectors: np.ndarray, basis: np.ndarray) -> None:
    vectors -= (vectors @ basis.swapaxes(-1, -2)) @ basis


def _reach(columns: np.ndarray) -> int:
    """The number of rows down to the last that is not all 0."""
    filled = columns.any(axis=-1).reshape(-1, columns.shape[-2]).any(axis=0)
    return int(np.flatnonzero(filled).max(initial=-1)) + 1


def mixing(
    columns: np.ndarray, left: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `orthogonalise` gives for a stack, and the unit triangles M with left = columns M.

    Where a column adds nothing, its column of M is a dependency among the columns.
    """
    left = orthogonalise(columns)[0] if left is None else left
    adds = np.asarray(left.any(axis=1))
    squares = np.where(adds, (left * left).sum(axis=1), np.inf)[..., None]
    shares = np.triu(left.swapaxes(1, 2) @ columns / squares, 1)
    return left, adds, np.linalg.inv(shares + np.eye(columns.shape[2]))
