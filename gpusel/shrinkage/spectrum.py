"""The Spectrum: the one decomposition that serves every k, rule and response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.reduction.decompositions import svd
from gpusel.reduction.factor import Factor
from gpusel.rounding import EXACT_RSS, LEVERAGE_ERROR, RANK_TOLERANCE
from gpusel.shrinkage.singular_form import MOST_GRAM_RATIO, padded, singular_form

MOST_LENGTH_RATIO = 1e30
"""How far the lengths of unscaled columns may differ before powers of eigenvalues overflow."""


class IncludedColumns(NamedTuple):
    """The u columns that `include` leaves unpenalised. The components are of what they leave."""

    columns: tuple[int, ...]
    vectors: Array
    """(p, u): the scaled columns times this are an orthonormal basis of them; 0 past their rank."""
    scores: Array
    """(m, u): each response's coordinates on that basis."""
    overlap: Array
    """(u, p): each penalised column's coordinates on that basis."""
    rank: Array


@dataclass(frozen=True)
class Spectrum:
    """The canonical form of p columns and m responses, in r components.

    It has the Factor's batch axes in front. Every response has length 1 and so has the longest
    column, so nothing overflows; `unit` and `y_scale` lead back to the data's units.
    """

    factor: Factor
    scale: bool
    """Whether the columns are penalised at length 1, or else in their own units."""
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
    unpenalised: IncludedColumns | None = None

    @property
    def xp(self) -> ModuleType:
        return self.factor.backend.xp

    @cached_property
    def rank(self) -> Array:
        """The rank of the penalised columns."""
        return self.live.sum(axis=-1)

    @cached_property
    def full_rank(self) -> Array:
        """The rank of all the columns, penalised or not."""
        return self.rank if self.unpenalised is None else self.rank + self.unpenalised.rank

    @cached_property
    def residual_df(self) -> Array:
        """The residual degrees of freedom of least squares."""
        return self.factor.n - int(self.factor.intercept) - self.full_rank - self.copies

    @cached_property
    def leverage_error(self) -> Array:
        """A bound on the rounding in a row's leverage, below which a slack counts as 0.

        It grows with the condition number. The Factor may have come from a Gram matrix, which adds
        the square of that, up to the limit at which such a matrix is used.
        """
        gram_loss = self.xp.minimum(self.condition**2, MOST_GRAM_RATIO)
        return LEVERAGE_ERROR * (self.condition + gram_loss)

    @cached_property
    def y_scale(self) -> Array:
        """(m,): what each response is divided by."""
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
        """(p, r): the eigenvectors of the scaled columns' cross-product; 0 past the rank.

        If they were not kept, they are the scaled root's transpose times the left vectors, over √l.
        """
        if self.right is not None:
            return self.right
        return self._through_root(self.left / self.xp.sqrt(self.values)[..., None, :])

    @cached_property
    def directions(self) -> Array:
        """(p, r): how all the coefficients change for a unit step along each eigenvector.

        Without included columns these are the eigenvectors. The included columns are fitted to what
        the others leave, so their coefficients move to make up for the overlap with them.
        """
        included = self.unpenalised
        if included is None:
            return self.vectors
        return self.vectors - included.vectors @ (included.overlap @ self.vectors)

    def standard(self, vectors: Array) -> Array:
        """Rescale `vectors` (p, j) of coefficients on the scaled columns to columns of length 1.

        A VIF is defined for such columns. With `scale`, the scaled columns have that length
        already.
        """
        return vectors if self.scale else vectors * (self.factor.x_length / self.x_scale)[..., None]

    def rotate(self, canonical: Array) -> Array:
        """Coefficients (j, r) on the eigenvectors, as coefficients (j, p) on the scaled columns."""
        count, r = canonical.shape[-2:]
        if self.right is not None or count >= r:
            return canonical @ self.vectors.swapaxes(-1, -2)
        # For a few sets of coefficients, it is cheaper not to form the eigenvectors.
        on_left = (canonical / self.xp.sqrt(self.values)[..., None, :]).swapaxes(-1, -2)
        return self._through_root(self.left @ on_left).swapaxes(-1, -2)

    def _through_root(self, weights: Array) -> Array:
        """(p, j): the combinations of the scaled root's rows with these weights (r, j).

        The eigenvectors lie in the span of those rows, so this gives them, or combinations of them,
        from the left singular vectors.
        """
        return (self.factor.root.swapaxes(-1, -2) @ weights) / self.x_scale[..., None]

    def response(self, index: int) -> "Spectrum":
        """The Spectrum of the response at this position among its own, with m = 1."""
        one = slice(index, index + 1)
        included = self.unpenalised
        if included is not None:
            included = included._replace(scores=included.scores[..., one, :])
        start = self.responses.start + index
        return replace(
            self,
            unpenalised=included,
            scores=self.scores[..., one, :],
            rss=self.rss[..., one],
            responses=slice(start, start + 1),
        )


def decompose(factor: Factor, scale: bool = True, include: Sequence[int] = ()) -> Spectrum:
    """The Spectrum of a Factor, or of each in a stack.

    With `scale` the columns are penalised at length 1, and otherwise in their own units. `include`
    has the positions of the columns that are not penalised.
    """
    backend = factor.backend
    xp = backend.xp

    # 1. Scale the responses, and the columns: each by its own length, or all by the longest.
    root = factor.standard_root()
    y_scale = _y_scale(factor)
    qty = factor.qty / y_scale[..., None, :]
    if root.shape[-2] == 0:  # a single row leaves nothing, but the arrays need one component
        root = xp.zeros((*root.shape[:-2], 1, factor.p))
        qty = xp.zeros((*qty.shape[:-2], 1, qty.shape[-1]))
    length = factor.x_length
    longest = xp.ones(length.shape[:-1]) if scale else length.max(axis=-1)
    longest = xp.where(longest > 0, longest, 1.0)
    x_scale = xp.where(length > 0, length if scale else longest[..., None], xp.inf)

    # 2. Take the included columns out, and decompose the rest.
    largest_rank = factor.n - int(factor.intercept)
    included = None
    if include:
        included, root, qty, weakest = _project_out(backend, root, qty, include, length / x_scale)
        largest_rank = largest_rank - included.rank
    scaled_length = None if scale else length / x_scale
    form = singular_form(backend, root, scaled_length, factor.x_rounding, largest_rank)
    live = form.live
    # `weakest` is the included columns' least singular value, so their collinearity counts too.
    condition = xp.maximum(form.condition, 1 / weakest) if include else form.condition

    # 3. Least squares leaves what is outside the root, and what the dead components hold.
    scores = qty.swapaxes(-1, -2) @ form.left
    outside = (xp.sqrt(factor.residual) / y_scale) ** 2
    rss = outside + ((scores * scores) @ (1.0 - live)[..., None])[..., 0]
    # At the largest possible rank the fit is exact, and any RSS is only rounding.
    has_residual = live.sum(axis=-1) < largest_rank
    return Spectrum(
        factor=factor,
        scale=scale,
        x_scale=x_scale,
        unit=longest * longest,
        left=form.left,
        right=None if form.right is None else form.right * live[..., None, :],
        live=live,
        values=padded(xp, form.singular * form.singular, live),
        scores=scores * live[..., None, :],
        rss=xp.where((rss > EXACT_RSS) & has_residual[..., None], rss, 0.0),
        condition=condition,
        responses=slice(0, qty.shape[-1]),
        unpenalised=included,
    )


def _project_out(
    backend: Backend, root: Array, qty: Array, include: Sequence[int], scaled_length: Array
) -> tuple[IncludedColumns, Array, Array, Array]:
    """Regress the other columns and the responses on the included columns (Frisch-Waugh).

    `root` (..., r, p) has standard columns, which have `scaled_length` (..., p) on the Spectrum's
    scale. Returns the included columns, what they leave of `root` and of `qty` (..., r, m), and
    their least singular value.
    """
    xp = backend.xp
    index = xp.asarray(include)
    basis, singular, rotation = svd(backend, root[..., index])
    live = (singular > RANK_TOLERANCE).astype(float)
    basis = basis * live[..., None, :]
    singular = padded(xp, singular, live)
    # From the SVD U S V', the included columns times V / S are the orthonormal basis U.
    vectors = xp.zeros((*root.shape[:-2], root.shape[-1], live.shape[-1]))
    vectors[..., index, :] = rotation.swapaxes(-1, -2) * (live / singular)[..., None, :]
    vectors /= xp.where(scaled_length > 0, scaled_length, xp.inf)[..., None]

    root = root.copy()
    root[..., index] = 0.0
    onto_basis = basis.swapaxes(-1, -2)
    overlap = (onto_basis @ root) * scaled_length[..., None, :]
    scores = qty.swapaxes(-1, -2) @ basis
    for _ in range(2):  # the second pass removes what rounding left behind
        root = root - basis @ (onto_basis @ root)
        qty = qty - basis @ (onto_basis @ qty)
    included = IncludedColumns(tuple(include), vectors, scores, overlap, live.sum(axis=-1))
    return included, root, qty, singular[..., -1]


def _y_scale(factor: Factor) -> Array:
    """(..., responses): what each response is divided by: its length, or 1 if it is constant."""
    return factor.backend.xp.where(factor.y_length > 0, factor.y_length, 1.0)
