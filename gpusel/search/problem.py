"""The search's view of a Factor: standard columns, laid out term by term."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel.criteria import Sample
from gpusel.errors import InputError
from gpusel.inputs.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE

MOST_PENALISED_COLUMNS = 5000


@dataclass(frozen=True)
class Problem:
    """One response and its candidates, on the host."""

    matrix: np.ndarray
    """(rows, columns + 1): the terms' columns and then the response, which has length 1.

    A term's columns are orthogonal to each other and to its ancestors'. That changes no valid
    model, makes its width its rank, and takes the collinearity out of raw polynomials.
    """
    starts: np.ndarray
    """Term t has the columns from starts[t] to starts[t + 1]; none if it can add nothing."""
    terms: Terms
    sample: Sample
    rank: int
    """The size of the model of all terms."""
    aliased: tuple[int, ...]
    """The terms that add nothing to those before them. On wide data: to their ancestors."""
    k: float = 0.0

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def lineage(self) -> np.ndarray:
        """Every pair (term, ancestor)."""
        items = self.terms.items
        pairs = [
            (t, a) for t in range(len(items)) if items[t].parents for a in self.terms.ancestors(t)
        ]
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)

    @cached_property
    def forced(self) -> np.ndarray:
        """Which terms every model holds."""
        forced = np.zeros(len(self.terms), dtype=bool)
        for term in self.terms.include:
            forced[[term, *self.terms.ancestors(term)]] = True
        return forced

    @property
    def dependent(self) -> bool:
        """Whether some model's rank is less than its number of columns."""
        return self.rank < self.starts[-1]

    def obeys_rules(self, members: np.ndarray) -> np.ndarray:
        """Which of these sets of terms hold the forced terms and obey the hierarchy."""
        child, ancestor = self.lineage.T
        obeys = members[:, self.forced].all(axis=1)
        obeys &= (members[:, ancestor] | ~members[:, child]).all(axis=1)
        if (constant := self.terms.constant) is not None:
            obeys &= members[:, constant] == members[:, child[ancestor == constant]].any(axis=1)
        return obeys


def make_problem(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> Problem:
    """The Problem of a Factor with one response and no batch axes."""
    factor = factor.to_host()
    length = factor.y_length[0]
    columns, response = factor.standard_root(), factor.qty[:, 0] / length
    outside = np.sqrt(factor.residual[0]) / length
    if k > 0:
        columns, response, outside = _penalised(columns, response, outside, k)
    columns, widths = _term_by_term(columns, terms)
    matrix = np.zeros((len(columns) + 1, columns.shape[1] + 1))
    matrix[:-1, :-1], matrix[:-1, -1], matrix[-1, -1] = columns, response, outside

    n, starts = int(factor.n), np.concatenate([[0], np.cumsum(widths)])
    most = columns.shape[1] if k > 0 else n - factor.intercept
    adds, full_rss = _sequential_rank(matrix, most)
    rank, added = int(adds.sum()), np.diff(np.concatenate([[0], np.cumsum(adds)])[starts])
    # On wide data everything past the n-th column is aliased, which says nothing.
    aliased = np.flatnonzero((widths if rank == most else added) == 0)

    df, tss = n - factor.intercept - rank, length * length
    if sigma2 is None:
        sigma2 = full_rss * tss / df if df > 0 and full_rss > EXACT_RSS and k == 0 else np.nan
    sample = Sample(
        n, factor.intercept, tss, float(factor.sum_log_weights), sigma2, int(starts[-1])
    )
    return Problem(matrix, starts, terms, sample, rank, tuple(aliased.tolist()), k)


def _penalised(
    columns: np.ndarray, response: np.ndarray, outside: float, k: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Ridge is least squares with the rows √k I added."""
    p = columns.shape[1]
    if p > MOST_PENALISED_COLUMNS:
        raise InputError(
            f"A search with k > 0 takes at most {MOST_PENALISED_COLUMNS:,} columns, and this one "
            f"has {p:,}. Offer fewer candidates, or use k=0."
        )
    prior = np.diag(np.sqrt(k) * columns.any(axis=0))  # a constant column stays useless
    stacked = np.block(
        [[columns, response[:, None]], [prior, np.zeros((p, 1))], [np.zeros(p), outside]]
    )
    triangle = np.linalg.qr(stacked, mode="r")
    return triangle[:p, :p] / np.sqrt(1 + k), triangle[:p, p], abs(triangle[p, p])


def _term_by_term(columns: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    items = terms.items
    if all(len(term.columns) == 1 and not term.parents for term in items):
        ordered = columns[:, terms.columns(range(len(items)))]
        useful = ordered.any(axis=0)
        return ordered[:, useful], useful.astype(np.int64)
    blocks = []
    for t, term in enumerate(items):
        inherited = terms.columns(terms.ancestors(t))
        left, adds = orthogonalise(columns[:, [*inherited, *term.columns]])
        blocks.append(left[:, len(inherited) :][:, adds[len(inherited) :]])
    return np.hstack(blocks), np.array([block.shape[1] for block in blocks], dtype=np.int64)


def orthogonalise(columns: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each standard column after those before it, and whether that adds rank.

    The columns are not rescaled, so that the rank tolerance still applies to them.
    """
    rows, count = columns.shape
    most = min(rows, count, rows if most is None else most)
    left, adds = np.zeros((rows, count)), np.zeros(count, dtype=bool)
    basis, rank = np.empty((most, rows)), 0
    for j in range(count):
        if rank == most:
            break
        column = columns[:, j]
        for _ in range(2):  # the second pass removes what rounding left behind
            column = column - (basis[:rank] @ column) @ basis[:rank]
        length = np.sqrt(column @ column)
        if length > RANK_TOLERANCE:
            left[:, j], adds[j], basis[rank] = column, True, column / length
            rank += 1
    return left, adds


def _sequential_rank(matrix: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Which columns add to the rank of those before them, and the RSS of them all."""
    p = matrix.shape[1] - 1
    if p <= min(most, len(matrix) - 1):
        pivots = np.abs(np.linalg.qr(matrix, mode="r").diagonal())
        if (pivots[:p] > RANK_TOLERANCE).all():
            return np.ones(p, dtype=bool), float(pivots[p] ** 2)
    adds = orthogonalise(matrix[:, :p], most)[1]
    corner = np.linalg.qr(matrix[:, [*np.flatnonzero(adds), p]], mode="r")[-1, -1]
    return adds, float(corner**2)
