"""A column enters or leaves the basis by rank-one updates, in a time of order size times p."""

from math import sqrt

import numpy as np

from gpusel.kernels.local.layout import *
from gpusel.rounding import GRAM_TOLERANCE


def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, count: int) -> None:
    for j in range(count):
        target[j] += factor * source[j]


def set_multiple(target: np.ndarray, factor: float, source: np.ndarray, count: int) -> None:
    for j in range(count):
        target[j] = factor * source[j]


def gram_row(regressors: Regressors, tableau: Tableau, column: int) -> tuple[int, int]:
    """Where in the cache a column's products with all others are, and the work that took."""
    for place in range(len(tableau.cached)):
        if tableau.cached[place] == column:
            return place, 0
    # The first place is the response's for good.
    place, matrix, scale = tableau.counts[NEXT_CACHED], regressors.matrix, regressors.scale
    tableau.counts[NEXT_CACHED] = place % (len(tableau.cached) - 1) + 1
    tableau.cached[place], row = column, tableau.cache[place]
    set_multiple(row, 0.0, scale, len(row))
    for i in range(len(matrix)):
        if matrix[i, column] != 0.0:
            add_multiple(row, matrix[i, column] * scale[column], matrix[i], len(row))
    for j in range(len(row)):
        row[j] *= scale[j]
    row[column] = 1.0
    return place, matrix.size


def clear(regressors: Regressors, tableau: Tableau) -> None:
    """Empty the basis, which also ends the rounding errors of all updates so far."""
    count = len(tableau.cross)
    place, _ = gram_row(regressors, tableau, count - 1)
    set_multiple(tableau.cross, 1.0, tableau.cache[place], count)
    for j in range(count):
        tableau.slot[j] = NONE
        for d in range(len(tableau.band)):
            tableau.band[d, j] = d == 0  # the columns of one term are orthogonal
    tableau.counts[SIZE] = tableau.counts[UPDATES] = 0


def update_residuals(tableau: Tableau, factor: float) -> None:
    """Add `factor` times the outer product of `tableau.row` to the residuals' products."""
    row, count = tableau.row, len(tableau.row)
    add_multiple(tableau.cross, factor * row[count - 1], row, count)
    for d in range(len(tableau.band)):
        band, later = tableau.band[d], row[d:]
        for j in range(count - d):
            band[j] += factor * row[j] * later[j]
    tableau.counts[UPDATES] += 1


def enter(regressors: Regressors, tableau: Tableau, column: int) -> int:
    """Bring a column into the basis, unless that proves to span it. Returns the work."""
    coef, inverse, row, pivots = tableau.coef, tableau.inverse, tableau.row, tableau.pivots
    size, count = tableau.counts[SIZE], len(row)
    place, work = gram_row(regressors, tableau, column)
    set_multiple(row, 1.0, tableau.cache[place], count)
    for i in range(size):
        add_multiple(row, -tableau.cache[place, tableau.basis[i]], coef[i], count)
        pivots[i] = coef[i, column]
    square = row[column]
    if not square > GRAM_TOLERANCE:
        tableau.band[0, column] = 0.0
        return work + size * count
    for i in range(size):
        add_multiple(coef[i], -pivots[i] / square, row, count)
        add_multiple(inverse[i], pivots[i] / square, pivots, size)
        inverse[i, size] = inverse[size, i] = -pivots[i] / square
    set_multiple(coef[size], 1.0 / square, row, count)
    inverse[size, size] = 1.0 / square
    update_residuals(tableau, -1.0 / square)
    tableau.basis[size], tableau.slot[column], tableau.counts[SIZE] = column, size, size + 1
    return work + (2 * size + len(tableau.band)) * count


def leave(tableau: Tableau, slot: int) -> int:
    """Take a column out of the basis, and move the last to its place. Returns the work."""
    coef, inverse, row, pivots = tableau.coef, tableau.inverse, tableau.row, tableau.pivots
    last, count = tableau.counts[SIZE] - 1, len(row)
    set_multiple(row, 1.0, coef[slot], count)
    set_multiple(pivots, 1.0, inverse[slot], last + 1)
    for i in range(last + 1):
        add_multiple(coef[i], -pivots[i] / pivots[slot], row, count)
        add_multiple(inverse[i], -pivots[i] / pivots[slot], pivots, last + 1)
    update_residuals(tableau, 1.0 / pivots[slot])

    set_multiple(coef[slot], 1.0, coef[last], count)
    set_multiple(inverse[slot], 1.0, inverse[last], last + 1)
    for i in range(last):
        inverse[i, slot] = inverse[i, last]
    column, moved = tableau.basis[slot], tableau.basis[last]
    tableau.basis[slot], tableau.slot[moved] = moved, slot
    tableau.slot[column], tableau.counts[SIZE] = NONE, last
    return (last + len(tableau.band)) * count


def quadratic_form(block: np.ndarray, count: int) -> tuple[float, int]:
    """v'M⁻¹v and the rank of M, by a Cholesky factor that skips dependent columns.

    M is the upper triangle of the block's first rows, and v its last row. Both are overwritten.
    """
    vector, total, rank = block[len(block) - 1], 0.0, 0
    for a in range(count):
        if block[a, a] > GRAM_TOLERANCE:
            total, rank = total + (vector[a] / sqrt(block[a, a])) ** 2, rank + 1
            for b in range(a + 1, count):
                factor = block[a, b] / block[a, a]
                vector[b] -= factor * vector[a]
                for c in range(b, count):
                    block[b, c] -= factor * block[a, c]
    return total, rank


def effect(
    tableau: Tableau, block: np.ndarray, start: int, stop: int, held: bool
) -> tuple[float, int]:
    """By how much the RSS and the size change if these columns enter or, if held, leave.

    Columns beyond the block's width are taken piece by piece, which is only an estimate.
    """
    total, rank, width = 0.0, 0, len(block) - 1
    for first in range(start, stop, width):
        count = min(width, stop - first)
        for a in range(count):
            i = tableau.slot[first + a]
            block[width, a] = tableau.coef[i, -1] if held else tableau.cross[first + a]
            for b in range(a, count):
                k = tableau.slot[first + b]
                if held:
                    block[a, b] = tableau.inverse[i, k] if min(i, k) != NONE else 0.0
                else:
                    block[a, b] = tableau.band[b - a, first + a]
        part, added = quadratic_form(block, count)
        total, rank = total + part, rank + added
    return total, rank
