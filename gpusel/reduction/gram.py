"""The R of a QR from the Cholesky factor of X'X, which is fast but loses digits to collinearity."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array
from gpusel.reduction.slabs import Slabs
from gpusel.rounding import LARGEST_SQUARE_SUM, LEAST_SQUARE_SUM

# A Gram matrix loses eps times this variance inflation, which must stay near the width of a tie.
MOST_INFLATION = 1e4
# Up to here one Cholesky factor is good enough to precondition a second pass (CholeskyQR2).
_MOST_INFLATION_TWICE = 1e12


class Reduced(NamedTuple):
    """What a QR leaves of rows [X Y], with p columns and k responses."""

    root: Array
    """(..., r, p)"""
    qty: Array
    """(..., r, k)"""
    residual: Array
    """(..., k): the sums of squares outside the root's rows."""


def reduce_by_gram(slabs: Slabs) -> Reduced | None:
    """Reduce the slabs by Cholesky's method, or give None if that would lose digits.

    If one pass is not accurate enough, a single problem gets a second pass on columns that the
    first has made nearly orthonormal. The two roots are then multiplied.
    """
    xp = slabs.backend.xp
    with np.errstate(all="ignore"):
        first, inflation = cholesky_qr(xp, slabs, slabs.y_start)
        if first is None or inflation <= MOST_INFLATION:
            return first
        is_stack = slabs.x.ndim > 2
        if is_stack or not inflation <= _MOST_INFLATION_TWICE:
            return None
        second, inflation = cholesky_qr(xp, _preconditioned(slabs, first), slabs.y_start)
    if second is None or not inflation <= MOST_INFLATION:
        return None
    root = second.root @ first.root
    qty = second.root @ first.qty + second.qty
    return Reduced(root, qty, second.residual)


def cholesky_qr(xp: ModuleType, slabs: Iterable[Array], p: int) -> tuple[Reduced | None, float]:
    """Reduce slabs (..., rows, p + k), which hold p columns and then k responses.

    Also returns the largest variance inflation in any [X y], which says how many digits were lost.
    Singular columns give None, or on a GPU an inflation of NaN, since CuPy does not raise.
    """
    xtx, xty, yty = _cross_products(xp, slabs, p)
    squares = xp.diagonal(xtx, axis1=-2, axis2=-1)
    in_range = (squares > LEAST_SQUARE_SUM) & (squares < LARGEST_SQUARE_SUM)
    if p == 0 or not bool(in_range.all()):
        return None, np.inf
    length = xp.sqrt(squares)[..., None]
    try:
        lower = xp.linalg.cholesky(xtx / length / length.swapaxes(-1, -2))
    except np.linalg.LinAlgError:
        return None, np.inf
    inverse = xp.linalg.inv(lower)
    qty = inverse @ (xty / length)
    residual = yty - (qty * qty).sum(axis=-2)
    root = (lower * length).swapaxes(-1, -2)

    beta = inverse.swapaxes(-1, -2) @ qty
    # The diagonal of the inverse correlation matrix has the columns' variance inflations.
    column_inflation = (inverse * inverse).sum(axis=-2)
    # The residual is a difference, whose rounding grows with y'y and with the coefficients.
    response_inflation = (yty + (beta * beta).sum(axis=-2)) / xp.abs(residual)
    inflation = xp.maximum(column_inflation.max(), response_inflation.max())
    return Reduced(root, qty, residual), float(inflation)


def _cross_products(xp: ModuleType, slabs: Iterable[Array], p: int) -> tuple[Array, Array, Array]:
    """X'X (..., p, p), X'Y (..., p, k), and each response's sum of squares (..., k)."""
    xtx: Array = 0.0
    xty: Array = 0.0
    yty: Array = 0.0
    for slab in slabs:
        x = slab[..., :p]
        y = slab[..., p:]
        if y.shape[-1] == 1:  # one product serves all three
            product = slab.swapaxes(-1, -2) @ slab
            xtx = xtx + product[..., :p, :p]
            xty = xty + product[..., :p, p:]
            yty = yty + product[..., p, p:]
        else:
            xtx = xtx + x.swapaxes(-1, -2) @ x
            xty = xty + x.swapaxes(-1, -2) @ y
            yty = yty + xp.einsum("...ij,...ij->...j", y, y)
    return xtx, xty, yty


def _preconditioned(slabs: Slabs, first: Reduced) -> Iterator[Array]:
    """The slabs for a second pass, in which X becomes X R⁻¹ and Y becomes its residuals.

    R is the root of the `first` pass, so the new columns are nearly orthonormal.
    """
    for slab in slabs:
        x = slab[:, : slabs.y_start]
        y = slab[:, slabs.y_start :]
        x[...] = slabs.backend.solve_triangular(first.root, x.T, "T").T
        y -= x @ first.qty
        yield slab
