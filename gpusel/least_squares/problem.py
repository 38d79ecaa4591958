"""The search's view of a Factor: standard columns, laid out term by term."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from math import prod
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.criteria import Numbers
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.balance import balanced
from gpusel.least_squares.scale import RssScale
from gpusel.memory import check_memory
from gpusel.pieces import cut
from gpusel.reduction.decompositions import triangle
from gpusel.reduction.factor import Factor, compress
from gpusel.reduction.rank import orthogonalise, rank_lengths
from gpusel.reduction.solutions import with_penalty
from gpusel.rounding import CLEAR_PIVOT, EXACT_RSS
from gpusel.subsets.problem import Problem
from gpusel.subsets.vetoes import Vetoes, make_vetoes

_PENALISED_COPIES = 5
_SMALL_ROOT = 64


@dataclass(frozen=True)
class LinearProblem(Problem):
    """A least-squares problem, on the host."""

    scale: RssScale
    matrix: np.ndarray
    """(rows, columns + 1): the terms' columns and then the response, which has length 1.

    A term's columns are orthogonal to each other and to its ancestors'. That changes no valid
    model, makes its width its rank, and takes the collinearity out of raw polynomials. Columns
    may be shorter than 1, for that reason or as `rank_lengths` and `balance` have it.
    """

    @cached_property
    def spanning(self) -> bool:
        """Whether a valid model may hold a term that its other terms span."""
        if not self.dependent and self.widths.all():
            return False
        return spans_a_term(self, self.matrix[None])


def spans_a_term(layout: LinearProblem, matrices: np.ndarray) -> bool:
    """Whether, in any of these problems, a valid model may hold a term that its others span.

    `matrices` is a stack like `LinearProblem.matrix`. Those of full rank may be left out.
    A dependency makes each of its one-column terms redundant. So a valid model holds one only
    among terms that may be spanned or have several columns.
    """
    spared = layout.may_be_spanned
    widths = layout.widths
    if not spared.any():
        return False
    if not widths[spared].all():  # a term of no columns is always spanned
        return True
    if not len(matrices):
        return False
    columns = matrices[..., :-1][..., np.repeat(spared | (widths > 1), widths)]
    _, rows, count = columns.shape
    # Those columns are dependent if they outnumber the rows, or if any adds nothing to the earlier
    # ones.
    return count > rows or not orthogonalise(columns)[1].all()


class StandardForm(NamedTuple):
    """A Factor's problems, with its batch axes in front, and then one for its responses.

    The columns and responses are on the Factor's back end, and the rest is on the host.
    """

    columns: Array
    """No axis for the responses. A column is left out only if no problem has a use for it."""
    responses: Array
    """Each has one more row than the columns, for what lies outside them."""
    starts: np.ndarray
    scale: RssScale
    """Its arrays broadcast against the problems."""
    adds: np.ndarray
    """Which columns add to the rank of those before them. It has no axis for the responses."""
    full_rss: np.ndarray
    """What all the columns leave of each response."""


def make_problem(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> LinearProblem:
    """The LinearProblem of a Factor with one response and no batch axes.

    `k` is the ridge penalty. `sigma2` is the error variance for Cp, which by default is estimated
    from the model of all terms.
    """
    columns, responses, starts, scale, adds, _ = standard_form(factor.to_host(), terms, k, sigma2)
    matrix = as_matrix(columns, responses[0])
    vetoes = make_vetoes(factor, terms)
    return assemble(matrix, starts, terms, scale_at(scale, 0), adds, vetoes)


def as_matrix(columns: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Put columns and a response side by side as `LinearProblem.matrix`, with any batch axes.

    The response has one more row than the columns, for what lies outside them.
    """
    matrix = np.zeros((*response.shape, columns.shape[-1] + 1))
    matrix[..., :-1, :-1] = columns
    matrix[..., -1] = response
    return matrix


def scale_at(scale: RssScale, i: int) -> RssScale:
    """Problem i's scale, in plain numbers, from that of a stack."""
    one = RssScale(
        n=scale.n.item(i),
        intercept=scale.intercept,
        tss=scale.tss.item(i),
        sum_log_weights=scale.sum_log_weights.item(i),
        sigma2=scale.sigma2.item(i),
        p=scale.p.item(i),
        error_parameters=scale.error_parameters,
    )
    return one.with_penalty(scale.k)


def assemble(
    matrix: np.ndarray,
    starts: np.ndarray,
    terms: Terms,
    scale: RssScale,
    adds: np.ndarray,
    vetoes: Vetoes | None,
) -> LinearProblem:
    """A LinearProblem, with its rank and its aliased terms.

    `adds` says of each column whether it adds to the rank of those before it.
    """
    rank_before = np.array([0, *accumulate(adds.tolist())], dtype=np.int64)
    rank = int(rank_before[-1])
    # On wide data everything past the n-th column is aliased, which says nothing.
    is_saturated = rank == _most_rank(scale.n, scale.intercept, scale.p, scale.k)
    # A term is aliased if the rank is the same after it as before. On wide data, only one without
    # columns counts.
    ends = starts if is_saturated else rank_before[starts]
    (aliased,) = (ends[1:] == ends[:-1]).nonzero()
    return LinearProblem(terms, starts, scale, rank, tuple(aliased.tolist()), vetoes, matrix)


def standard_form(factor: Factor, terms: Terms, k: float, sigma2: float | None) -> StandardForm:
    """Standardise a Factor, add the ridge penalty k, lay it out by term, and find its rank.

    The work on the columns is done once, however many responses share them.

    The caller may give `sigma2`, the error variance for Cp.
    """
    backend = factor.backend
    xp = backend.xp
    to_host = backend.to_host

    columns = factor.standard_root()
    # Shorten the columns that have much rounding, so that one rank tolerance serves them all.
    columns *= rank_lengths(factor, k)
    # Each response, with its part outside the columns, is scaled to the length 1. A constant one
    # stays 0.
    whole = _with_outside(xp, factor.qty, xp.sqrt(factor.residual))
    whole /= xp.where(factor.y_length > 0, factor.y_length, np.inf)[..., None]
    responses = whole[..., :-1].swapaxes(-1, -2)
    outside = whole[..., -1]
    if k > 0:
        penalised = _penalised(to_host(columns), to_host(responses), to_host(outside), k)
        columns, responses, outside = map(backend.asarray, penalised)
        whole = _with_outside(xp, responses, outside)
    columns, starts = _term_by_term(backend, columns, terms)

    n = to_host(factor.n)
    # Each problem's candidates are its columns that are not all zero.
    p = to_host(columns.any(axis=-2).sum(axis=-1))
    most_rank = _most_rank(n, factor.intercept, p, k)
    adds, unexplained = _sequential_rank(backend, columns, responses, most_rank)
    full_rss = to_host(unexplained + outside**2)

    tss = to_host(factor.y_length**2)
    if sigma2 is None:  # Cp's variance then comes from the model of all columns
        df = (n - adds.sum(axis=-1) - int(factor.intercept))[..., None]
        # That needs a residual degree of freedom, a fit that is not exact, and no penalty.
        is_estimable = (df > 0) & (full_rss > EXACT_RSS) & (k == 0)
        variance = full_rss * tss / np.where(is_estimable, df, np.nan)
    else:
        variance = np.full(tss.shape, sigma2)
    scale = RssScale(
        n=n[..., None],
        intercept=factor.intercept,
        tss=tss,
        sum_log_weights=to_host(factor.sum_log_weights)[..., None],
        sigma2=variance,
        p=p[..., None],
        error_parameters=factor.error_parameters,
    )
    return StandardForm(columns, whole, starts, scale.with_penalty(k), adds, full_rss)


def _with_outside(xp: ModuleType, responses: Array, outside: Array) -> Array:
    """Turn responses (..., rows, k) into (..., k, rows + 1), by adding one last entry to each.

    That entry, from `outside` (..., k), is the length of the part that lies outside the columns.
    """
    return xp.concatenate([responses.swapaxes(-1, -2), outside[..., None]], axis=-1)


def _most_rank(n: Numbers, intercept: bool, p: Numbers, k: float) -> Numbers:
    """The largest rank that p columns on n rows can have. A penalty makes all independent."""
    return p if k > 0 else n - intercept


def _penalised(
    columns: np.ndarray, responses: np.ndarray, outside: np.ndarray, k: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, responses and `outside` of a ridge fit, as a plain least-squares problem.

    Ridge is least squares with the rows √k I added. `columns` is (..., rows, p), `responses` is
    (..., rows, count), and `outside` is each response's length outside the columns' span. The new
    columns are again a triangle, and of length 1.
    """
    p = columns.shape[-1]
    # The rows with the penalty's, and the copies that a QR and the search make of them.
    # Each number takes 8 bytes.
    need = 8 * _PENALISED_COPIES * (columns.size + prod(columns.shape[:-2]) * p * p)
    advice = "Offer fewer candidates, or use best_subsets with a max_size, which needs far less."
    check_memory(need, f"A penalised problem of {p:,} columns", advice)
    root, qty, left = compress(np, *with_penalty(columns, responses, k))
    # The penalty's row has given each column the squared length 1 + k.
    return root / np.sqrt(1 + k), qty, np.sqrt(outside**2 + left)


def _term_by_term(backend: Backend, columns: Array, terms: Terms) -> tuple[Array, np.ndarray]:
    """The columns as `LinearProblem.matrix` has them, and each term's start.

    They are put in the order of the terms, and each term's are made orthogonal to each other and
    to those of its ancestors. `columns` is (..., rows, p).
    """
    if terms.are_singles:
        return without_zeros(columns, np.arange(len(terms) + 1), backend)
    starts = np.array([0, *accumulate([len(term.columns) for term in terms.items])])
    order = np.array(terms.columns(range(len(terms))), dtype=np.intp)
    ordered = columns.take(backend.xp.asarray(order), axis=-1)

    # Terms with as many inherited and own columns are done together. A term's entry has its
    # start in `ordered`, and then the places of those columns in `columns`.
    alike: dict[tuple[int, int], list[list[int]]] = {}
    for t, term in enumerate(terms.items):
        if term.parents or len(term.columns) > 1:
            inherited = terms.columns(terms.ancestors(t))
            entry = [starts[t], *inherited, *term.columns]
            alike.setdefault((len(inherited), len(term.columns)), []).append(entry)
    if alike:
        columns = backend.to_host(columns)
        ordered = backend.to_host(ordered)
    for (before, width), entries in alike.items():
        for piece in cut(len(entries), columns[..., 0].size * (before + width)):
            some = np.array(entries[piece])
            by_term = columns[..., some[:, 1:]].swapaxes(-3, -2)  # (..., terms, rows, columns)
            orthogonal = orthogonalise(by_term)[0].swapaxes(-3, -2)
            ordered[..., some[:, :1] + np.arange(width)] = orthogonal[..., before:]
    return without_zeros(backend.asarray(ordered), starts, backend)


def without_zeros(
    columns: Array, starts: np.ndarray, backend: Backend = NUMPY
) -> tuple[Array, np.ndarray]:
    """Drop the columns that are 0 in every problem, and move the terms' starts to match."""
    useful = backend.to_host(columns.any(axis=tuple(range(columns.ndim - 1))))
    if useful.all():
        return columns, starts
    return columns[..., useful], np.concatenate([[0], np.cumsum(useful)])[starts]


def _is_triangle(xp: ModuleType, root: Array) -> bool:
    """Whether square matrices are all 0 below the diagonal, so that they need no QR.

    For one small matrix, a cached mask is faster than `tril`.
    """
    if xp is np and root.ndim == 2 and len(root) <= _SMALL_ROOT:
        return not root[_below_diagonal(len(root))].any()
    return not xp.tril(root, -1).any()


@cache
def _below_diagonal(side: int) -> np.ndarray:
    """A mask of the entries below the diagonal of a square matrix."""
    return np.tri(side, k=-1, dtype=bool)


def _sequential_rank(
    backend: Backend, columns: Array, responses: Array, most: Numbers
) -> tuple[np.ndarray, Array]:
    """Which columns add to the rank of those before them, and the RSS of all the columns.

    `columns` is (..., rows, p) and `responses` is (..., rows, responses). A QR settles the usual
    case. The others go to the host, and their columns are balanced in place.

    `most` is the largest rank that each problem can have.
    """
    xp = backend.xp
    to_host = backend.to_host
    *batch, rows, p = columns.shape
    adds = np.ones((*batch, p), dtype=bool)
    rss = xp.zeros((*batch, responses.shape[-1]))
    doubtful = np.ones(batch, dtype=bool)
    if p <= rows:
        root, _, rss = compress(xp, columns, responses)
        if p == rows and not _is_triangle(xp, root):
            root = triangle(xp, root)
        # A problem is doubtful if a pivot is too small to be sure of, or if it has more columns
        # than its rank can be.
        clear = abs(root.diagonal(axis1=-2, axis2=-1)) > CLEAR_PIVOT
        doubtful = ~to_host(clear.all(axis=-1)) | (most < p)
    if doubtful.any():
        some = to_host(columns[doubtful])
        most = np.asarray(most)[doubtful]
        left, adds[doubtful] = orthogonalise(some, most)
        columns[doubtful] = backend.asarray(balanced(some, left, most))
        # Only the columns that add rank in some problem are needed for the RSS.
        left = left[..., adds[doubtful].any(axis=0)]
        rss[doubtful] = backend.asarray(_rss_on(left, to_host(responses[doubtful])))
    return adds, rss


def _rss_on(orthogonal: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Each response's RSS on columns that are orthogonal or 0, with any batch axes."""
    lengths = np.sqrt((orthogonal * orthogonal).sum(axis=-2, keepdims=True))
    basis = orthogonal / np.where(lengths > 0, lengths, 1.0)
    residuals = responses
    for _ in range(2):  # the second pass removes what rounding left
        residuals = residuals - basis @ (basis.swapaxes(-1, -2) @ residuals)
    return (residuals * residuals).sum(axis=-2)
