"""The size, RSS and validity of given sets of terms, each by a fresh QR."""

from typing import Any

import numpy as np

from gpusel.backend import Array
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.search.models import Models
from gpusel.search.problem import Problem

_BLOCK_CELLS = 1 << 20


def score_models(problem: Problem, members: np.ndarray) -> tuple[Models, np.ndarray]:
    """The models with these terms, and which are valid. A goal's sizes are not checked."""
    widths = problem.widths
    size, rss = members @ widths, np.empty(len(members))
    valid = problem.obeys_rules(members) & ~members[:, widths == 0].any(axis=1)
    step = max(_BLOCK_CELLS // ((len(problem.matrix) + 1) * (size.max(initial=0) + 1)), 1)
    for start in range(0, len(members), step):
        part = slice(start, start + step)
        rss[part], regular = _by_householder(problem, members[part], size[part])
        if not regular.all():
            odd = start + np.flatnonzero(~regular)
            size[odd], rss[odd] = _rank_and_rss(problem.matrix, widths, members[odd])
            valid[odd] &= each_term_adds(problem.matrix, widths, members[odd], size[odd])
    rss[rss <= EXACT_RSS] = 0.0
    return Models(members, size, rss), valid & (size <= problem.rank)


def each_term_adds(
    matrix: np.ndarray, widths: np.ndarray, members: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Whether each model, of rank `size`, loses rank without any one of its terms."""
    valid = np.ones(len(members), dtype=bool)
    for term in np.flatnonzero(members.any(axis=0)):
        holders = np.flatnonzero(members[:, term] & valid)
        others = members[holders]
        others[:, term] = False
        valid[holders] = _rank_and_rss(matrix, widths, others)[0] < size[holders]
    return valid


def project_first(xp: Any, columns: Array, rows: int, floor: float) -> tuple[Array, Array]:
    """One step of modified Gram-Schmidt on a block of shape (models, columns, rows).

    Returns the later columns less their part along the first, and the first's products with all.
    A first column no longer than `floor` changes nothing. Rows past `rows` only follow along.
    """
    products = columns[:, :, :rows] @ columns[:, 0, :rows, None]
    square = products[:, :1]
    if floor:
        square = xp.where(square > floor * floor, square, np.inf)
    return columns[:, 1:] - (products[:, 1:] / square) * columns[:, :1], products[:, :, 0]


def _gather(matrix: np.ndarray, held: np.ndarray, height: int) -> np.ndarray:
    """(models, columns, height): the columns that each model holds, and then zeros."""
    count = held.sum(axis=1)
    columns = np.zeros((len(held), count.max(initial=0), height))
    filled = np.arange(columns.shape[1]) < count[:, None]
    columns[filled, : len(matrix)] = matrix.T[np.nonzero(held)[1]]
    return columns


def _by_householder(
    problem: Problem, members: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The RSS, which is right for the models whose columns all add rank; and which those are."""
    held = np.ones((len(members), problem.matrix.shape[1]), dtype=bool)
    held[:, :-1] = np.repeat(members, problem.widths, axis=1)
    columns = _gather(problem.matrix, held, max(len(problem.matrix), width.max() + 1))
    pivots = np.linalg.qr(columns.swapaxes(1, 2), mode="raw")[0].diagonal(axis1=1, axis2=2)
    adds = (np.abs(pivots) > RANK_TOLERANCE) | (np.arange(pivots.shape[1]) >= width[:, None])
    return pivots[np.arange(len(width)), width] ** 2, adds.all(axis=1)


def _rank_and_rss(
    matrix: np.ndarray, widths: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(matrix)
    response = np.broadcast_to(matrix[:, -1], (len(members), 1, rows))
    held = _gather(matrix, np.repeat(members, widths, axis=1), rows)
    columns = np.concatenate([held, response], axis=1)
    rank = np.zeros(len(members), dtype=np.int64)
    while columns.shape[1] > 1:
        columns, products = project_first(np, columns, rows, RANK_TOLERANCE)
        rank += products[:, 0] > RANK_TOLERANCE**2
    return rank, (columns[:, 0] ** 2).sum(axis=1)
