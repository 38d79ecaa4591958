"""Many small least-squares problems at once, as array code.

LAPACK and cuSOLVER take a stack's matrices one by one. Here the problems lie along the last axis,
so that each step fills the SIMD registers or the GPU. Modified Gram-Schmidt on [X y] is as stable
as Householder's QR (Björck 1967).
"""

from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend

_MOST_CELLS = 1 << 25


def triangulate(xp: Any, columns: Array) -> Array:
    """R (columns, columns, problems) of `columns` (columns, rows, problems), which are used up."""
    triangle = xp.zeros((len(columns), len(columns), columns.shape[2]))
    for j in range(len(columns)):
        rest = columns[j:]
        products = np.einsum("irk,rk->ik", rest, rest[0]) if xp is np else (rest * rest[0]).sum(1)
        squares = xp.where(products[0] > 0, products[0], np.inf)
        triangle[j, j:] = products / xp.sqrt(squares)
        rest[1:] -= (products[1:] / squares)[:, None] * rest[0]
    return triangle


def back_substitute(xp: Any, triangle: Array, right: Array) -> Array:
    """R⁻¹ times `right` (columns, k, problems), which is overwritten. A pivot of 0 counts as 1."""
    for j in range(len(right) - 1, -1, -1):
        right[j] /= xp.where(triangle[j, j] > 0, triangle[j, j], 1.0)
        right[:j] -= triangle[:j, j, None] * right[j]
    return right


class Fits(NamedTuple):
    """They hold only for the models whose least pivot is far from 0."""

    beta: Array
    """(models, columns), with 0 for the columns that a model lacks."""
    rss: Array
    least_pivot: Array


def fit_models(
    backend: Backend, columns: Array, owner: Array, responses: Array, chosen: Array
) -> Fits:
    """Fit each of the `responses` (models, rows) on its `chosen` of `columns[owner]`."""
    xp, (count, p), rows = backend.xp, chosen.shape, columns.shape[1]
    fits = Fits(xp.zeros((count, p)), (responses * responses).sum(axis=1), xp.ones(count))
    if not count:
        return fits
    by_row = xp.ascontiguousarray(columns.swapaxes(0, 1)).reshape(rows, len(columns) * p)
    widths = chosen.sum(axis=1)
    cells = 2 * backend.block_cells() if backend == NUMPY else backend.block_cells()
    for width in np.flatnonzero(backend.to_host(xp.bincount(widths))[1:]).tolist():
        width += 1
        alike = xp.flatnonzero(widths == width)
        step = max(min(cells, _MOST_CELLS) // ((width + 1) * max(rows, width)), 1)
        for start in range(0, len(alike), step):
            some = alike[start : start + step]
            index = chosen[some].nonzero()[1].reshape(len(some), width).T
            own = xp.empty((width + 1, rows, len(some)))
            own[:width] = by_row.take(owner[some] * p + index, axis=1).swapaxes(0, 1)
            own[width] = responses[some].T
            triangle = triangulate(xp, own)
            beta = back_substitute(xp, triangle, triangle[:width, width:].copy())
            fits.beta[some[None], index] = beta[:, 0]
            fits.rss[some] = triangle[width, width] ** 2
            fits.least_pivot[some] = triangle.diagonal()[:, :width].min(axis=1)
    return fits
