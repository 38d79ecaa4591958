"""The bound that needs no matrix.

For any residual r, the penalised RSS of a model K is at least 2r'y - r'r - Σ_K (x_j'r)² / k. Call
(x_j'r)² / k the worth of column j. The best r is that of the perspective relaxation.
"""

from typing import NamedTuple

import numpy as np

from gpusel.kernels.wide import COUNT_PARTNERS, DESCEND
from gpusel.least_squares.wide.gram import GramRows, Projection
from gpusel.rounding import EPS


class Point(NamedTuple):
    """Relaxed coefficients, which are 0 outside a working set of columns."""

    columns: np.ndarray = np.zeros(0, dtype=np.int64)
    beta: np.ndarray = np.zeros(0)
    gram: np.ndarray | None = None
    """The Gram matrix of those columns; None if it is to be computed again."""


class Relaxed(NamedTuple):
    """The relaxation of a node on a working set of its free terms."""

    point: Point
    terms: np.ndarray
    weight: np.ndarray
    """The sum of each term's squared coefficients."""
    promise: float
    """What the bound would be if there were no other free terms."""


class Bounds(NamedTuple):
    """A node's bound, and those with each free term in or out."""

    bound: float
    if_in: np.ndarray
    if_out: np.ndarray
    worth: np.ndarray
    """The mean over each term's columns."""


def relax(gram: GramRows, fixed: np.ndarray, terms: np.ndarray, room: int, start: Point) -> Relaxed:
    """Solve the perspective relaxation for models of the `fixed` columns and `room` more.

    Only the working set `terms` may supply those, so it takes no pass over the data. Coordinate
    descent begins at the point `start`, which is usually the solution of the node's parent.
    """
    problem = gram.problem
    k = problem.scale.k
    widths = problem.widths[terms]
    columns = np.append(fixed, problem.columns_of(terms))
    beta, own_gram = _carried_over(gram, start, columns)
    starts = len(fixed) + np.append(0, np.cumsum(widths))
    cross = gram.cross[columns] - own_gram @ beta  # each column's product with the residual
    # The kernel updates `beta` and `cross` in place, and needs three rows of scratch.
    DESCEND(own_gram, cross, beta, starts, np.empty((3, len(columns))), float(k), room)

    # The bound, if a model keeps the fixed columns and the `room` others of most worth.
    mean_squares = _sums_by_term(cross[len(fixed) :] ** 2, widths) / widths
    free_squares = np.repeat(mean_squares, widths)
    kept_squares = (cross[: len(fixed)] ** 2).sum() + np.sort(free_squares)[-room:].sum()
    # With r = y - Xβ and y'y = 1, the module's 2r'y - r'r is 1 - β'Gβ, and Gβ is X'y less `cross`.
    promise = 1 - beta @ (gram.cross[columns] - cross) - kept_squares / k
    weight = _sums_by_term(beta[len(fixed) :] ** 2, widths)
    return Relaxed(Point(columns, beta, own_gram), terms, weight, promise)


def bounds_at(
    gram: GramRows, fixed: np.ndarray, free: np.ndarray, room: int, point: Point
) -> Bounds:
    """Lower bounds on the RSS of models of the `fixed` columns and `room` more.

    Those come from the `free` terms, which together have more than `room` columns. The bounds are
    the module's formula at the residual of `point`, less a margin for rounding. Those with each
    free term in or out let the caller screen the terms.
    """
    problem = gram.problem
    k = problem.scale.k
    widths = problem.widths[free]
    beta = point.beta
    wanted = np.append(fixed, problem.columns_of(free))
    squares = gram.residual_products(point.columns, beta, wanted) ** 2
    column_worth = squares[len(fixed) :] / k
    term_worth = column_worth
    if len(column_worth) > len(free):  # a term may then be kept in part, which only lowers the RSS
        term_worth = _sums_by_term(column_worth, widths) / widths
        column_worth = np.repeat(term_worth, widths)

    # What rounding may have done to each x_j'r, and so to the bound.
    magnitude = 1 + np.abs(beta).sum()
    error = (gram.rounding + len(point.columns) * EPS) * magnitude
    size = len(fixed) + room
    # The first part covers β'Gβ. The second covers the worth of each kept column, as an error e
    # changes a square s² by at most e(2s + e).
    margin = error * (magnitude + size * (2 * np.sqrt(squares.max()) + error) / k)

    # The `room` greatest worths are kept. The next one is the best that is left out.
    best_left_out, *kept = np.partition(column_worth, -room - 1)[-room - 1 :].tolist()
    bound = 1 - beta @ point.gram @ beta - squares[: len(fixed)].sum() / k - sum(kept) - margin
    # A term that must be in pushes out the least worth, and one that must be out lets in the next.
    if_in = bound + widths * np.maximum(min(kept) - term_worth, 0.0)
    if_out = bound + widths * np.maximum(term_worth - best_left_out, 0.0)
    return Bounds(bound, if_in, if_out, term_worth)


def _sums_by_term(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The sum over each term's columns, where the terms have these widths."""
    if len(values) == len(widths):
        return values
    return np.add.reduceat(values, np.cumsum(widths) - widths)


def _carried_over(
    gram: GramRows, point: Point, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A point's coefficients and Gram matrix, carried over to the working set `columns`.

    A column that is new starts with the coefficient 0, and only its products are computed.
    """
    place_in_point = np.full(len(gram.cross), -1)
    place_in_point[point.columns] = np.arange(len(point.columns))
    places = place_in_point[columns]
    beta = np.append(point.beta, 0.0)[places]  # a new column's place, -1, picks the added 0
    new = np.flatnonzero(places < 0)
    if point.gram is None or len(new) == len(columns):
        x = gram.problem.columns(columns)
        return beta, x @ x.T
    own_gram = point.gram.take(places, axis=0).take(places, axis=1)
    if len(new):
        x = gram.problem.columns(columns)
        own_gram[new] = x[new] @ x.T
        own_gram[:, new] = own_gram[new].T
    return beta, own_gram


def has_partner(
    gram: GramRows, fit: Projection, columns: np.ndarray, some: np.ndarray, limit: float
) -> np.ndarray:
    """For each of columns[some], whether it and a second column could bring the RSS to `limit`.

    The two would be added to the model `fit`, and the second may be any of `columns`. A column
    without such a partner can be left out of a node that has room for two.
    """
    problem = gram.problem
    along = fit.along[:, columns]
    # Those rows of the Gram matrix, with the fit projected out.
    rows = problem.products(problem.columns(columns[some]), columns)
    if len(along):
        rows -= along[:, some].T @ along
    # The pair must lower the RSS by this much, allowing for rounding. Any negative value lets all
    # pass, so -1 stands in for the infinite one of a size without a cutoff.
    needed_gain = max(fit.rss - gram.margin(len(along) + 2) - limit, -1.0)
    counts = np.empty(len(some), dtype=np.int64)
    COUNT_PARTNERS(rows, fit.cross[columns], fit.left[columns], some, needed_gain, counts)
    return counts > 0
