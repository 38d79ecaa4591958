"""The bound that needs no matrix.

For any residual r, the penalised RSS of a model K is at least 2r'y - r'r - Σ_K (x_j'r)² / k. Call
(x_j'r)² / k the worth of column j. The best r is that of the perspective relaxation.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusel.kernels.wide import COUNT_PARTNERS, DESCEND
from gpusel.least_squares.wide.gram import GramRows, Projection
from gpusel.rounding import EPS


class Point(NamedTuple):
    """Relaxed coefficients, which are 0 outside a working set of columns."""

    columns: np.ndarray = np.zeros(0, dtype=np.int64)
    beta: np.ndarray = np.zeros(0)
    gram: Any = None
    """Of those columns; None if it is to be computed again."""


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
    """For models of the `fixed` columns and `room` more. It takes no pass over the data."""
    problem, k, widths = gram.problem, gram.problem.scale.k, gram.problem.widths[terms]
    columns, beta, own = point = _moved(gram, start, np.append(fixed, problem.columns_of(terms)))
    starts, cross = len(fixed) + np.append(0, np.cumsum(widths)), gram.cross[columns] - own @ beta
    DESCEND(own, cross, beta, starts, np.empty((3, len(columns))), float(k), room)
    worth = np.repeat(_sums(cross[len(fixed) :] ** 2, widths) / widths, widths)
    kept = (cross[: len(fixed)] ** 2).sum() + np.sort(worth)[-room:].sum()
    promise = 1 - beta @ (gram.cross[columns] - cross) - kept / k
    return Relaxed(point, terms, _sums(beta[len(fixed) :] ** 2, widths), promise)


def bounds_at(
    gram: GramRows, fixed: np.ndarray, free: np.ndarray, room: int, point: Point
) -> Bounds:
    """By a point's residual. The `free` terms have more than `room` columns."""
    problem, k, widths = gram.problem, gram.problem.scale.k, gram.problem.widths[free]
    columns, beta, own = point
    wanted = np.append(fixed, problem.columns_of(free))
    squares = gram.residual_products(columns, beta, wanted) ** 2
    by_column = worth = squares[len(fixed) :] / k
    if len(by_column) > len(free):  # a term may then be kept in part, which can only lower the RSS
        worth = _sums(by_column, widths) / widths
        by_column = np.repeat(worth, widths)
    reach, size = 1 + np.abs(beta).sum(), len(fixed) + room
    error = (gram.rounding + len(columns) * EPS) * reach  # of each x_j'r
    margin = error * (reach + size * (2 * np.sqrt(squares.max()) + error) / k)
    first_out, *kept = np.partition(by_column, -room - 1)[-room - 1 :].tolist()
    bound = 1 - beta @ own @ beta - squares[: len(fixed)].sum() / k - sum(kept) - margin
    if_in = bound + widths * np.maximum(min(kept) - worth, 0.0)
    return Bounds(bound, if_in, bound + widths * np.maximum(worth - first_out, 0.0), worth)


def _sums(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Over each term's columns."""
    if len(values) == len(widths):
        return values
    return np.add.reduceat(values, np.cumsum(widths) - widths)


def _moved(gram: GramRows, point: Point, columns: np.ndarray) -> Point:
    """A copy of a point on another working set."""
    places = np.full(len(gram.cross), -1)
    places[point.columns] = np.arange(len(point.columns))
    places = places[columns]
    beta, new = np.append(point.beta, 0.0)[places], np.flatnonzero(places < 0)
    if point.gram is None or len(new) == len(columns):
        x = gram.problem.columns(columns)
        return Point(columns, beta, x @ x.T)
    own = point.gram.take(places, axis=0).take(places, axis=1)
    if len(new):
        x = gram.problem.columns(columns)
        own[new] = x[new] @ x.T
        own[:, new] = own[new].T
    return Point(columns, beta, own)


def has_partner(
    gram: GramRows, fit: Projection, columns: np.ndarray, some: np.ndarray, limit: float
) -> np.ndarray:
    """Whether each of columns[some], with a second of the columns, takes a fit down to a limit."""
    problem, along = gram.problem, fit.along[:, columns]
    rows = problem.products(problem.columns(columns[some]), columns)
    if len(along):
        rows -= along[:, some].T @ along
    need = max(fit.rss - gram.margin(len(along) + 2) - limit, -1.0)
    counts = np.empty(len(some), dtype=np.int64)
    COUNT_PARTNERS(rows, fit.cross[columns], fit.left[columns], some, need, counts)
    return counts > 0
