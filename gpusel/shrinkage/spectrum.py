"""The Spectrum: the one decomposition that serves every k, rule and response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.reduction.factor import Factor
from gpusel.rounding import EXACT_RSS, LEVERAGE_ERROR, RANK_TOLERANCE

# A Gram matrix loses eps times the ratio of its extreme eigenvalues.
_MOST_GRAM_RATIO = 1e5
# Below this many cells an SVD takes no time worth saving.
_FEWEST_CELLS = 1024
# NumPy's SVD divides and conquers above this order, which loses the digits of an unscaled column
# that is shorter than _STEEP times the longest.
_MOST_BY_QR_ITERATION = 25
_STEEP = 1e-3

MOST_LENGTH_RATIO = 1e30
"""How far the lengths of unscaled columns may differ before powers of eigenvalues overflow."""


class Unpenalised(NamedTuple):
    """The u columns that are left to least squares. The components are of what they leave."""

    columns: tuple[int, ...]
    vectors: Array
    """(p, u): the scaled columns times this are an orthonormal basis of them; 0 past their rank."""
    scores: Array
    """(m, u): each response's coordinates on that basis."""
    overlap: Array
    """(u, p): those of the penalised columns."""
    rank: Array


@dataclass(frozen=True)
class Spectrum:
    """The canonical form of p columns and m responses, in r components.

    It has the Factor's batch axes in front. Every response has length 1 and so has the longest
    column, so nothing overflows; `unit` and `y_scale` lead back to the data's units.
    """

    factor: Factor
    scale: bool
    x_scale: Array
    """(p,): what each column is divided by; infinite for a constant one."""
    unit: Array
    """The caller's k, for a k of 1 here."""
    left: Array
    """(r, r): the left singular vectors of the scaled root."""
    right: Array | None
    """(p, r): the right ones, or None where they follow safely from the left."""
    live: Array
    """(r,): 1.0 for the components that count in the rank, which come first, and else 0.0."""
    values: Array
    """(r,): the eigenvalues, falling. Past the rank the last live one is repeated."""
    scores: Array
    """(m, r): each response's coordinates on the left vectors; 0 past the rank."""
    rss: Array
    """(m,): of least squares; exactly 0 for an exact fit."""
    condition: Array
    """The condition number of the live part of the standardised columns."""
    responses: slice
    """Which of the Factor's responses these are."""
    copies: Array = 0
    """How many rows are left out of `residual_df`, as copies of others."""
    unpenalised: Unpenalised | None = None

    @property
    def xp(self) -> Any:
        return self.factor.backend.xp

    @cached_property
    def rank(self) -> Array:
        return self.live.sum(axis=-1)

    @cached_property
    def full_rank(self) -> Array:
        """That of all the columns, penalised or not."""
        return self.rank if self.unpenalised is None else self.rank + self.unpenalised.rank

    @cached_property
    def residual_df(self) -> Array:
        """Of least squares."""
        return self.factor.n - int(self.factor.intercept) - self.full_rank - self.copies

    @cached_property
    def leverage_error(self) -> Array:
        """A bound on rounding. The Factor too may have come from a Gram matrix."""
        return LEVERAGE_ERROR * (
            self.condition + self.xp.minimum(self.condition**2, _MOST_GRAM_RATIO)
        )

    @cached_property
    def y_scale(self) -> Array:
        """(m,)"""
        return _y_scale(self.factor)[..., self.responses]

    @cached_property
    def explained(self) -> Array:
        """(m, r): the sum of squares that each component explains."""
        return self.scores * self.scores

    @cached_property
    def squares(self) -> Array:
        """(m, r): the squared least-squares coefficients on the eigenvectors."""
        return self.explained / self.values[..., None, :]

    @cached_property
    def sigma2(self) -> Array:
        """(m,): the residual variance of least squares; NaN without residual df."""
        return self.rss / self.xp.where(self.residual_df > 0, self.residual_df, np.nan)[..., None]

    @cached_property
    def vectors(self) -> Array:
        """(p, r): the eigenvectors; 0 past the rank."""
        if self.right is not None:
            return self.right
        return self._through_root(self.left / self.xp.sqrt(self.values)[..., None, :])

    @cached_property
    def directions(self) -> Array:
        """(p, r): the same, with what the unpenalised coefficients do in answer."""
        if (free := self.unpenalised) is None:
            return self.vectors
        return self.vectors - free.vectors @ (free.overlap @ self.vectors)

    def standard(self, vectors: Array) -> Array:
        """Loadings on columns of length 1, which is what a VIF refers to."""
        return vectors if self.scale else vectors * (self.factor.x_length / self.x_scale)[..., None]

    def rotate(self, canonical: Array) -> Array:
        """From rows of r coefficients on the eigenvectors to rows of p on the scaled columns."""
        if self.right is not None or canonical.shape[-2] >= canonical.shape[-1]:
            return canonical @ self.vectors.swapaxes(-1, -2)
        dual = (canonical / self.xp.sqrt(self.values)[..., None, :]).swapaxes(-1, -2)
        return self._through_root(self.left @ dual).swapaxes(-1, -2)

    def _through_root(self, dual: Array) -> Array:
        return (self.factor.root.swapaxes(-1, -2) @ dual) / self.x_scale[..., None]

    def response(self, index: int) -> "Spectrum":
        """That of one response, with m = 1."""
        one, start = slice(index, index + 1), self.responses.start + index
        free = self.unpenalised
        return replace(
            self,
            unpenalised=free and free._replace(scores=free.scores[..., one, :]),
            scores=self.scores[..., one, :],
            rss=self.rss[..., one],
            responses=slice(start, start + 1),
        )


def decompose(factor: Factor, scale: bool = True, include: Sequence[int] = ()) -> Spectrum:
    """The Spectrum of a Factor, or of each in a stack. The columns `include` are not penalised."""
    xp, length = factor.backend.xp, factor.x_length
    root, qty = factor.standard_root(), factor.qty / _y_scale(factor)[..., None, :]
    if root.shape[-2] == 0:  # a single row leaves nothing, but the arrays need one component
        root = xp.zeros((*root.shape[:-2], 1, factor.p))
        qty = xp.zeros((*qty.shape[:-2], 1, qty.shape[-1]))

    longest = xp.ones(length.shape[:-1]) if scale else length.max(axis=-1)
    longest = xp.where(longest > 0, longest, 1.0)
    x_scale = xp.where(length > 0, length if scale else longest[..., None], xp.inf)
    relative = None if scale else length / x_scale
    most, free = factor.n - int(factor.intercept), None
    if include:
        free, root, qty, weakest = _projected(xp, root, qty, include, length / x_scale)
        most = most - free.rank
    left, singular, right, live, condition = _singular_form(xp, root, relative, factor, most)
    if include:
        condition = xp.maximum(condition, 1 / weakest)

    scores = qty.swapaxes(-1, -2) @ left
    outside = (xp.sqrt(factor.residual) / _y_scale(factor)) ** 2
    rss = outside + ((scores * scores) @ (1.0 - live)[..., None])[..., 0]
    has_residual = live.sum(axis=-1) < most
    return Spectrum(
        factor=factor,
        scale=scale,
        x_scale=x_scale,
        unit=longest * longest,
        left=left,
        right=None if right is None else right * live[..., None, :],
        live=live,
        values=_padded(xp, singular * singular, live),
        scores=scores * live[..., None, :],
        rss=xp.where((rss > EXACT_RSS) & has_residual[..., None], rss, 0.0),
        condition=condition,
        responses=slice(0, qty.shape[-1]),
        unpenalised=free,
    )


def _projected(
    xp: Any, root: Array, qty: Array, include: Sequence[int], relative: Array
) -> tuple[Unpenalised, Array, Array, Array]:
    """What the included columns leave of the others and of the responses (Frisch-Waugh); and
    their least singular value."""
    index = xp.asarray(include)
    basis, singular, turn = xp.linalg.svd(root[..., index], full_matrices=False)
    live = 1.0 * (singular > RANK_TOLERANCE)
    basis, singular = basis * live[..., None, :], _padded(xp, singular, live)
    vectors = xp.zeros((*root.shape[:-2], root.shape[-1], live.shape[-1]))
    vectors[..., index, :] = turn.swapaxes(-1, -2) * (live / singular)[..., None, :]
    vectors /= xp.where(relative > 0, relative, xp.inf)[..., None]
    root = root.copy()
    root[..., index] = 0.0
    overlap, scores = basis.swapaxes(-1, -2) @ root, qty.swapaxes(-1, -2) @ basis
    for _ in range(2):  # the second pass removes what rounding left behind
        root, qty = (z - basis @ (basis.swapaxes(-1, -2) @ z) for z in (root, qty))
    overlap *= relative[..., None, :]
    free = Unpenalised(tuple(include), vectors, scores, overlap, live.sum(axis=-1))
    return free, root, qty, singular[..., -1]


def _y_scale(factor: Factor) -> Array:
    return factor.backend.xp.where(factor.y_length > 0, factor.y_length, 1.0)


def _padded(xp: Any, values: Array, live: Array) -> Array:
    """Positive stand-ins past the rank, so that no formula divides by zero."""
    values = xp.where((live > 0) & (values > 0), values, xp.inf)
    least = values.min(axis=-1, keepdims=True)
    return xp.where(values < xp.inf, values, xp.where(least < xp.inf, least, 1.0))


def _singular_form(
    xp: Any, root: Array, relative: Array | None, factor: Factor, most: Array
) -> tuple[Array, Array, Array | None, Array, Array]:
    """The SVD of `root * relative`, the live components and the condition number of `root`."""
    if root.size > _FEWEST_CELLS:
        matrix = root if relative is None else root * relative[..., None, :]
        values, left = xp.linalg.eigh(matrix @ matrix.swapaxes(-1, -2))
        if bool((values[..., 0] * _MOST_GRAM_RATIO > values[..., -1]).all()):
            singular, left = xp.sqrt(values[..., ::-1]), xp.ascontiguousarray(left[..., ::-1])
            condition = singular[..., 0] / singular[..., -1]
            return left, singular, None, xp.ones_like(singular), condition

    right, singular, left = xp.linalg.svd(root.swapaxes(-1, -2), full_matrices=False)
    left = left.swapaxes(-1, -2)
    # Far from zero, the columns' last digits alone can make a component. The last clear one counts.
    noise = xp.sqrt(factor.x_rounding[..., None, :] ** 2 @ right**2)[..., 0, :]
    place = xp.arange(singular.shape[-1])
    clear = (singular > xp.maximum(noise, RANK_TOLERANCE)) & (place < most[..., None])
    live = 1.0 * (place < (clear * (place + 1)).max(axis=-1, keepdims=True))
    condition = singular[..., 0] / _padded(xp, singular, live)[..., -1]
    if relative is not None:  # the rank is decided first, so that it does not depend on units
        graded = right * (singular * live)[..., None, :] * relative[..., None]
        right, singular, turn = _graded_svd(factor.backend, graded, relative)
        left = left @ turn.swapaxes(-1, -2)
    return left, singular, right, live, condition


def _graded_svd(backend: Backend, matrix: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The SVD of a matrix whose rows have these sizes, with the digits of the small ones.

    With the largest rows first, Householder steps and QR iteration keep those digits.
    """
    xp, order = backend.xp, backend.xp.argsort(-sizes, axis=-1)[..., None]
    q, triangle = xp.linalg.qr(xp.take_along_axis(matrix, order, axis=-2))
    vectors, singular, turn = xp.linalg.svd(triangle)
    if triangle.shape[-1] > _MOST_BY_QR_ITERATION:
        from scipy.linalg import svd

        steep = backend.to_host(((sizes > 0) & (sizes < _STEEP)).any(axis=-1))
        for index in map(tuple, np.argwhere(steep).tolist()):
            parts = svd(backend.to_host(triangle[index]), lapack_driver="gesvd")
            vectors[index], singular[index], turn[index] = map(backend.asarray, parts)
    return xp.take_along_axis(q @ vectors, xp.argsort(order, axis=-2), axis=-2), singular, turn
