"""The triangle of a small block of rows, for calls that array code would spend on overhead.

The weighted rows [1, x - origin, y - origin] are Q R. Modified Gram-Schmidt gives an R that is as
accurate as Householder's (Björck and Paige, 1992), and Q is not needed.
"""

from math import sqrt

from gpusel.kernels.few_terms import product
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.signature import Floats1, Floats2
from gpusel.rounding import CLEAR_PIVOT, LARGEST_SQUARE_SUM, LEAST_SQUARE_SUM


def triangulate(
    x: Floats2, y: Floats2, weights: Floats1, origin: Floats1, work: Floats2, triangle: Floats2
) -> bool:
    """Find the triangle R of a small block's weighted [1, x, y] = QR, by modified Gram-Schmidt.

    x, y      (rows, p) and (rows, 1)
    weights   (rows,), or empty if all are 1
    origin    (p + 1,): zeros. With an intercept, it gets the means, which are taken off x and y
    work      (width, rows): scratch. The width is p + 1, or p + 2 with an intercept
    triangle  (width, width): zeros, which become R

    Returns False, and leaves the block to LAPACK, if a column is nearly dependent or extreme.
    """
    width, rows = work.shape
    first_of_x = width - len(origin)  # 1 with an intercept, and otherwise 0

    # 1. Lay the columns out, centre them and weight them.
    for row in range(rows):
        # This is the constant column. Without an intercept, the first of x overwrites it.
        work[0, row] = 1.0
        for column in range(x.shape[1]):
            work[first_of_x + column, row] = x[row, column]
        work[width - 1, row] = y[row, 0]
    if first_of_x > 0:
        centre(work, weights, origin)
    # Without weights, this loop is empty.
    for row in range(len(weights)):
        for column in range(width):
            work[column, row] *= sqrt(weights[row])

    for pivot in range(width):
        # 2. Split the column's sum of squares into what the earlier columns explain, and the rest.
        residual = product(work, pivot, pivot)
        explained = 0.0
        for earlier in range(pivot):
            explained += triangle[earlier, pivot] * triangle[earlier, pivot]
        # The residual must be a clear share of the column, and the squares safe from under- and
        # overflow.
        is_independent = residual > CLEAR_PIVOT * CLEAR_PIVOT * explained
        is_in_range = residual > LEAST_SQUARE_SUM and residual + explained < LARGEST_SQUARE_SUM
        if not (is_independent and is_in_range):
            return False

        # 3. Project it out of the later columns, which gives one row of R.
        triangle[pivot, pivot] = sqrt(residual)
        for column in range(pivot + 1, width):
            slope = product(work, pivot, column) / residual
            triangle[pivot, column] = slope * triangle[pivot, pivot]
            for row in range(rows):
                work[column, row] -= slope * work[pivot, row]
    return True


def centre(work: Floats2, weights: Floats1, origin: Floats1) -> None:
    """Take the weighted mean off each column of the data but the first, which is the constant.

    `work`, of shape (columns, rows), has the data's columns as its rows. `weights` has one for each
    row of the data, or is empty if all are 1. `origin`, of shape (columns − 1,), gets the means.

    Centred columns lose no digits to a large mean when the triangle is computed.
    """
    for column in range(1, work.shape[0]):
        total = 0.0
        total_weight = 0.0
        for row in range(work.shape[1]):
            weight = weights[row] if len(weights) else 1.0
            total += weight * work[column, row]
            total_weight += weight
        origin[column - 1] = total / total_weight
        for row in range(work.shape[1]):
            work[column, row] -= origin[column - 1]


TRIANGULATE = Kernel(triangulate)
