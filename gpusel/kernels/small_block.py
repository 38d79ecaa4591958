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
    """Returns False, and leaves the block to LAPACK, if a column is nearly dependent or extreme.

    x, y      (rows, p) and (rows, 1)
    weights   (rows,), or empty if all are 1
    origin    (p + 1,): zeros. With an intercept, it gets the means
    work      (width, rows): scratch. The width is p + 1, or p + 2 with an intercept
    triangle  (width, width): zeros, which become R
    """
    width, rows = work.shape
    lead = width - len(origin)
    for row in range(rows):
        work[0, row] = 1.0
        for column in range(x.shape[1]):
            work[lead + column, row] = x[row, column]
        work[width - 1, row] = y[row, 0]
    if lead:
        centre(work, weights, origin)
    for row in range(len(weights)):
        for column in range(width):
            work[column, row] *= sqrt(weights[row])

    for pivot in range(width):
        left = product(work, pivot, pivot)
        taken = 0.0
        for earlier in range(pivot):
            taken += triangle[earlier, pivot] * triangle[earlier, pivot]
        is_clear = left > CLEAR_PIVOT * CLEAR_PIVOT * taken
        if not (is_clear and left > LEAST_SQUARE_SUM and left + taken < LARGEST_SQUARE_SUM):
            return False
        triangle[pivot, pivot] = sqrt(left)
        for column in range(pivot + 1, width):
            slope = product(work, pivot, column) / left
            triangle[pivot, column] = slope * triangle[pivot, pivot]
            for row in range(rows):
                work[column, row] -= slope * work[pivot, row]
    return True


def centre(work: Floats2, weights: Floats1, origin: Floats1) -> None:
    """Take its weighted mean off each column after the constant."""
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
