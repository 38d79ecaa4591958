"""Iterative refinement of an ill-conditioned model's coefficients.

A QR loses digits in proportion to the condition number, or to its square if the residuals are
large. Corrections from residuals and gradients in twice the precision win those digits back.
"""

import math

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.reduction.solutions import Solution
from gpusel.results.linear.row_statistics import gathered

# Below this magnification of rounding errors, the QR is already right to 13 digits.
_LEAST_LOSS = 1e3
# Each step shrinks the error by eps times the root of this, so beyond it they would diverge.
_MOST_INFLATION = 1e28
# Larger data keeps the QR's coefficients, which are as good as `lm`'s, and is not read again.
_MOST_CELLS = 1 << 20
_STEPS = 2


def coefficients(
    design: Design, columns: np.ndarray, solution: Solution, n: int
) -> tuple[float, np.ndarray]:
    """A least-squares model's intercept and kept columns' coefficients, refined if that pays.

    `columns` are the model's among the design's, and `n` is the number of rows. The QR's own
    coefficients are returned if the data is large or gone, or if they are accurate already.
    """
    if n * len(design.terms.column_names) > _MOST_CELLS or not _gains_digits(solution):
        return solution.coefficients()
    try:
        design.rows.check_replay("refined coefficients")
    except InputError:
        return solution.coefficients()
    rows = gathered(design, columns[solution.kept])
    counted = rows.weights > 0
    return _refine(solution, rows.x[counted], rows.target[counted], rows.weights[counted])


def _gains_digits(solution: Solution) -> bool:
    """Whether refinement would improve these coefficients.

    It would if the columns are collinear, or if the intercept is the small difference of large
    means, but not if they are so collinear that the steps would diverge.
    """
    inflation = (solution.inverse**2).sum()  # the sum of the VIFs
    intercept, _ = solution.coefficients()
    cancels = abs(solution.y_origin) > _LEAST_LOSS * abs(intercept)
    return bool((inflation > _LEAST_LOSS or cancels) and inflation < _MOST_INFLATION)


def _refine(
    solution: Solution, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The intercept and the slopes of `solution`, corrected by a few steps on the rows.

    Each step computes the residuals in twice the precision, and fits them with the QR's triangle.
    `x` is (rows, kept columns), and `y` and `weights` have a value for each row.
    """
    # Dividing by a power of 2 changes no digit, and keeps the products from overflowing.
    x_unit = _power_of_two(np.abs(x).max(axis=0))
    y_unit = _power_of_two(np.abs(y).max())
    origin = solution.origin[solution.kept] / x_unit
    centre = solution.centre[solution.kept] / x_unit
    length = solution.length[solution.kept] / x_unit

    # The constant and the columns less their origins are exactly high + low.
    high, low = _exact_sum(x / x_unit, -origin)
    high = np.column_stack([np.ones(len(y)), high])
    low = np.column_stack([np.zeros(len(y)), low])

    # Each step has the fit at the origin, and then the slopes. The first is the QR's solution.
    # They are not added up yet, since the intercept needs more digits than a float holds.
    slopes = solution.beta / y_unit / length
    mean = (solution.y_origin + solution.y_centre) / y_unit
    steps = [np.r_[mean - centre @ slopes, slopes]]
    residual = y / y_unit
    for _ in range(_STEPS):
        residual = _subtract_product(residual, high, steps[-1]) - low @ steps[-1]
        weighted = weights * residual
        gradient = _column_products(high, weighted) + weighted @ low
        # Entry 0 is the constant's. The others are centred and scaled, as the QR's columns were.
        standard_gradient = (gradient[1:] - centre * gradient[0]) / length
        # The normal equations, solved by the inverse R⁻¹ of the triangle: R⁻¹R⁻ᵀ times the
        # gradient.
        slopes = solution.inverse @ (standard_gradient @ solution.inverse) / length
        # The weighted mean of the residuals, since `mean_variance` is 1 over the sum of the
        # weights, or 0 without an intercept.
        mean = gradient[0] * solution.mean_variance
        steps.append(np.r_[mean - centre @ slopes, slopes])

    # The intercept is each step's fit at the origin less its slopes times the origin, summed with
    # only one rounding.
    parts_at_zero = _exact_product(np.array(steps), np.r_[1.0, -origin])
    intercept = math.fsum(np.ravel(parts_at_zero))
    slopes = np.sum(steps, axis=0)[1:]
    return intercept * y_unit, slopes * y_unit / x_unit


def _column_products(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """vector @ matrix, with only one rounding of each result."""
    parts = np.vstack(_exact_product(matrix, vector[:, None]))
    return np.array([math.fsum(column) for column in parts.T.tolist()])


def _power_of_two(values: np.ndarray) -> np.ndarray:
    """The next power of 2 above each value, as a unit that divides without rounding."""
    # frexp gives a mantissa below 1, and then the exponent.
    return np.ldexp(1.0, np.frexp(values)[1])


def _subtract_product(start: np.ndarray, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """start - matrix @ vector, as if in twice the precision."""
    products, errors = _exact_product(matrix, -vector)
    total = start
    lost = errors.sum(axis=1)
    for column in products.T:
        total, error = _exact_sum(total, column)
        lost += error
    return total + lost


def _exact_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a + b as it is rounded, and the error that makes it exact (Knuth's two-sum)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a * b as it is rounded, and the error that makes it exact (Dekker's two-product)."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each value into a high and a low part, by Veltkamp's method.

    The parts have at most 26 bits each, so `_exact_product` can multiply them without rounding.
    """
    # A float has 53 bits, and this factor splits them after the first 26.
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
