"""Many small least-squares problems at once, as array code.

LAPACK and cuSOLVER take a stack's matrices one by one. Here the problems lie along the last axis,
so that each step fills the SIMD registers or the GPU. Modified Gram-Schmidt on [X y] is as stable
as Householder's QR (Björck 1967).
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.pieces import cut, large_room


def triangulate(xp: ModuleType, columns: Array) -> Array:
    """The R of each problem's QR, by modified Gram-Schmidt, as (columns, columns, problems).

    `columns` is (columns, rows, problems), and is overwritten. A column of which nothing is left
    gets a row of zeros.
    """
    width, _, problems = columns.shape
    triangle = xp.zeros((width, width, problems))
    for j in range(width):
        column = columns[j]
        if xp is np:
            products = np.einsum("irk,rk->ik", columns[j:], column)
        else:  # CuPy's einsum would transpose both, for a batched matrix product
            products = (columns[j:] * column).sum(axis=1)
        # The first product is the column's with itself. Dividing by infinity zeroes an empty one.
        squared_length = xp.where(products[0] > 0, products[0], np.inf)
        triangle[j, j:] = products / xp.sqrt(squared_length)
        slopes = products[1:] / squared_length
        columns[j + 1 :] -= slopes[:, None] * column
    return triangle


def back_substitute(xp: ModuleType, triangle: Array, right: Array) -> Array:
    """R⁻¹ times `right` (columns, k, problems), which is overwritten. A pivot of 0 counts as 1."""
    for j in reversed(range(len(right))):
        pivot = triangle[j, j]
        right[j] /= xp.where(pivot > 0, pivot, 1.0)
        right[:j] -= triangle[:j, j, None] * right[j]
    return right


class SmallFits(NamedTuple):
    """Least-squares fits. They hold only for the models whose least pivot is far from 0."""

    beta: Array
    """(models, columns), with 0 for the columns that a model lacks."""
    rss: Array
    """(models,)"""
    least_pivot: Array
    """(models,): the least length that a column has left, after the model's earlier columns."""


def fit_models(
    backend: Backend, columns: Array, owner: Array, responses: Array, chosen: Array
) -> SmallFits:
    """Fit each model's response on some columns of its design.

    `columns` (designs, rows, p) holds the designs, and `owner` (models,) says which is each
    model's. `responses` is (models, rows), and `chosen` (models, p) marks each model's columns.
    """
    xp = backend.xp
    designs, rows, p = columns.shape
    count = len(chosen)
    fits = SmallFits(xp.zeros((count, p)), (responses * responses).sum(axis=1), xp.ones(count))
    if not count:
        return fits
    # Column j of design d is column d * p + j here, so one `take` gathers many models' columns.
    side_by_side = xp.ascontiguousarray(columns.swapaxes(0, 1)).reshape(rows, designs * p)
    widths = chosen.sum(axis=1)
    models_of_width = backend.to_host(xp.bincount(widths))
    room = 2 * backend.block_cells() if backend == NUMPY else large_room(backend.block_cells())
    for width in np.flatnonzero(models_of_width).tolist():
        if width == 0:
            continue
        alike = xp.flatnonzero(widths == width)
        for piece in cut(len(alike), (width + 1) * max(rows, width), room):
            models = alike[piece]
            held = chosen[models].nonzero()[1].reshape(len(models), width).T  # (width, models)
            matrices = xp.empty((width + 1, rows, len(models)))  # each model's [X y]
            matrices[:width] = side_by_side.take(owner[models] * p + held, axis=1).swapaxes(0, 1)
            matrices[width] = responses[models].T
            triangle = triangulate(xp, matrices)
            beta = back_substitute(xp, triangle, triangle[:width, width:].copy())
            fits.beta[models[None], held] = beta[:, 0]
            fits.rss[models] = triangle[width, width] ** 2
            fits.least_pivot[models] = triangle.diagonal()[:, :width].min(axis=1)
    return fits
