"""The size, RSS and validity of given sets of terms, each by a fresh QR."""

from types import ModuleType

import numpy as np

from gpusel.backend import Array
from gpusel.least_squares.problem import LinearProblem
from gpusel.pieces import cut
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.models import Models


def score_models(problem: LinearProblem, members: np.ndarray) -> tuple[Models, np.ndarray]:
    """Fit each row of a boolean (models, terms) array, and say which models are valid.

    A QR serves those whose columns are independent. A goal's sizes are not checked.
    """
    widths = problem.widths
    size = members @ widths
    rss = np.empty(len(members))
    valid = problem.obeys_rules(members) & problem.passes(members)
    # A model's QR takes about its rows times its columns in cells, with the response as one more
    # column.
    for part in cut(len(members), (len(problem.matrix) + 1) * (size.max(initial=0) + 1)):
        rss[part], regular = _by_householder(problem, members[part], size[part])
        # The QR cannot see a term without columns, which may be redundant too.
        regular &= ~members[part][:, widths == 0].any(axis=1)
        if not regular.all():
            # The other models are fitted again by Gram-Schmidt, and are valid only if no term is
            # redundant.
            dependent = part.start + np.flatnonzero(~regular)
            size[dependent], rss[dependent] = rank_and_rss(
                problem.matrix, widths, members[dependent]
            )
            valid[dependent] &= ~has_redundant_term(
                problem, problem.matrix, members[dependent], size[dependent]
            )
    rss[rss <= EXACT_RSS] = 0.0
    return Models(members, size, rss), valid & (size <= problem.full_size)


def has_redundant_term(
    problem: LinearProblem,
    matrix: np.ndarray,
    members: np.ndarray,
    size: np.ndarray,
    spared: np.ndarray | None = None,
) -> np.ndarray:
    """For each model, whether it holds a term that it could lose without losing rank.

    `members` is (models, terms), `size` has their ranks, and `matrix` is laid out as the problem's.
    The terms in the mask `spared` are not tried. By default they are those that the rules make the
    model hold. A model with such a term is not valid.
    """
    tried = members & ~(problem.required(members) if spared is None else spared)
    redundant = np.zeros(len(members), dtype=bool)
    # The terms are tried from the last, each on the models in which none has been found redundant
    # yet.
    for term in np.flatnonzero(tried.any(axis=0))[::-1]:
        holders = np.flatnonzero(tried[:, term] & ~redundant)
        others = members[holders]
        others[:, term] = False
        if spared is None:
            others = problem.completed(others)
        rank = rank_and_rss(matrix, problem.widths, others)[0]
        redundant[holders] = rank >= size[holders]
    return redundant


def project_first(xp: ModuleType, columns: Array, rows: int, floor: float) -> tuple[Array, Array]:
    """One step of modified Gram-Schmidt on a block of shape (models, columns, rows).

    Returns the later columns less their part along the first, and the first's products with all.
    A first column no longer than `floor` changes nothing. Rows past `rows` only follow along.
    """
    products = columns[:, :, :rows] @ columns[:, 0, :rows, None]
    square = products[:, :1]
    if floor:
        # Dividing by infinity subtracts nothing.
        square = xp.where(square > floor * floor, square, np.inf)
    return columns[:, 1:] - (products[:, 1:] / square) * columns[:, :1], products[:, :, 0]


def _gather(matrix: np.ndarray, held: np.ndarray, height: int) -> np.ndarray:
    """(models, columns, height): the matrix's columns that each model holds, and then zeros.

    `held` is a boolean (models, the matrix's columns) array.
    """
    count = held.sum(axis=1)
    columns = np.zeros((len(held), count.max(initial=0), height))
    filled = np.arange(columns.shape[1]) < count[:, None]
    columns[filled, : len(matrix)] = matrix.T[np.nonzero(held)[1]]
    return columns


def _by_householder(
    problem: LinearProblem, members: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's RSS by a QR, and whether all its columns add to the rank.

    The RSS is right only where they do. `members` is (models, terms), and `width` has each model's
    number of columns.
    """
    held = np.ones((len(members), problem.matrix.shape[1]), dtype=bool)  # the response is last
    held[:, :-1] = np.repeat(members, problem.widths, axis=1)
    # Rows of zeros are added if need be, so that the response has a pivot too.
    columns = _gather(problem.matrix, held, max(len(problem.matrix), width.max() + 1))
    triangles, _ = np.linalg.qr(columns.swapaxes(1, 2), mode="raw")
    pivots = triangles.diagonal(axis1=1, axis2=2)
    is_past_the_columns = np.arange(pivots.shape[1]) >= width[:, None]
    adds = (np.abs(pivots) > RANK_TOLERANCE) | is_past_the_columns
    # The response comes straight after a model's columns, and its pivot is the length of the
    # residual.
    response_pivot = pivots[np.arange(len(width)), width]
    return response_pivot**2, adds.all(axis=1)


def rank_and_rss(
    matrix: np.ndarray, widths: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each model's rank and RSS by Gram-Schmidt, which passes over dependent columns.

    `matrix` and `widths` are those of a LinearProblem, and `members` is (models, terms).
    """
    rows = len(matrix)
    response = np.broadcast_to(matrix[:, -1], (len(members), 1, rows))
    held = _gather(matrix, np.repeat(members, widths, axis=1), rows)
    columns = np.concatenate([held, response], axis=1)
    rank = np.zeros(len(members), dtype=np.int64)
    # Each step uses up the first column, until only the residual is left. The first product is that
    # column's squared length.
    while columns.shape[1] > 1:
        columns, products = project_first(np, columns, rows, RANK_TOLERANCE)
        rank += products[:, 0] > RANK_TOLERANCE**2
    return rank, (columns[:, 0] ** 2).sum(axis=1)
