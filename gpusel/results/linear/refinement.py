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
    """A least-squares model's intercept and kept columns' coefficients, refined if that pays."""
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
    """Whether columns are collinear, or the intercept is the small difference of large means."""
    inflation = (solution.inverse**2).sum()
    cancels = abs(solution.y_origin) > _LEAST_LOSS * abs(solution.coefficients()[0])
    return bool((inflation > _LEAST_LOSS or cancels) and inflation < _MOST_INFLATION)


def _refine(
    solution: Solution, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    kept = solution.kept
    # Powers of 2 change no digit, and keep the products from overflowing.
    x_unit, y_unit = _power_of_two(np.abs(x).max(axis=0)), _power_of_two(np.abs(y).max())
    origin, centre = solution.origin[kept] / x_unit, solution.centre[kept] / x_unit
    length = solution.length[kept] / x_unit
    high, low = _exact_sum(x / x_unit, -origin)
    high, low = np.column_stack([np.ones(len(y)), high]), np.pad(low, ((0, 0), (1, 0)))

    # The steps stay apart: the intercept needs more digits of their sum than a float holds.
    slopes = solution.beta / y_unit / length
    level = (solution.y_origin + solution.y_centre) / y_unit
    steps, residual = [np.r_[level - centre @ slopes, slopes]], y / y_unit
    for _ in range(_STEPS):
        residual = _subtract_product(residual, high, steps[-1]) - low @ steps[-1]
        weighted = weights * residual
        products = np.vstack(_exact_product(high, weighted[:, None]))
        gradient = np.array([math.fsum(column) for column in products.T.tolist()]) + weighted @ low
        standard = (gradient[1:] - centre * gradient[0]) / length
        slopes = solution.inverse @ (standard @ solution.inverse) / length
        steps.append(np.r_[gradient[0] * solution.mean_variance - centre @ slopes, slopes])

    at_zero = _exact_product(np.array(steps), np.r_[1.0, -origin])
    intercept = math.fsum(np.ravel(at_zero))
    return intercept * y_unit, np.sum(steps, axis=0)[1:] * y_unit / x_unit


def _power_of_two(values: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(values)[1])


def _subtract_product(start: np.ndarray, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """start - matrix @ vector, as if in twice the precision."""
    products, errors = _exact_product(matrix, -vector)
    total, lost = start, errors.sum(axis=1)
    for column in products.T:
        total, error = _exact_sum(total, column)
        lost += error
    return total + lost


def _exact_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded product and its rounding error (Dekker)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
