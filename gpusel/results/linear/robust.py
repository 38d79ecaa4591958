"""Sandwich estimates of the coefficients' covariance.

Along the orthonormal columns of `LeastSquares.rows` the bread is the identity, and the meat is
the cross-product of scores: a row's, a cluster's sum, or for Newey-West a moving sum. Two-way
clusters add the meats of both ways, and take off that of their cells, which both have counted
(Cameron, Gelbach and Miller, 2011).

Where the leverage is 1, the residual is 0 whatever the error was. HC2 and HC3 would divide 0 by 0,
and take σ² as that error's variance. With 0, a level of one row would seem known without error.
"""

import operator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpusel.backend import lengths
from gpusel.errors import InputError, listed, whole_number
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.timeline import Timeline
from gpusel.inputs.labels import cluster_codes
from gpusel.inputs.series import read_timeline
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import Solution
from gpusel.results.linear import whitened
from gpusel.results.linear.row_statistics import slabs
from gpusel.rounding import FULL_LEVERAGE

POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
"""Each residual is divided by this power of 1 - leverage."""


class Request(NamedTuple):
    """The arguments of `Fit.robust`."""

    kind: Any
    cluster: Any
    lags: Any
    time: Any
    series: Any


class Sandwich(NamedTuple):
    """The meat, as σ² (root root' - negative negative').

    Its methods take combinations of the coefficients, as rows in the orthonormal coordinates.
    """

    name: str
    """Such as "HC3"."""
    root: np.ndarray
    df: int
    """Of the t statistics."""
    negative: np.ndarray | None = None
    """Only the meat of two-way clusters, being a difference, can have negative eigenvalues."""

    def covariance(self, combinations: np.ndarray) -> np.ndarray:
        matrix = _cross((combinations @ self.root).T)
        if self.negative is None:
            return matrix
        return matrix - _cross((combinations @ self.negative).T)

    def errors(self, combinations: np.ndarray) -> np.ndarray:
        """Their standard errors. Where the negative part would leave none, it is left out."""
        errors = lengths(np, (combinations @ self.root).T)
        if self.negative is None:
            return errors
        with np.errstate(divide="ignore", invalid="ignore"):
            left = 1 - (lengths(np, (combinations @ self.negative).T) / errors) ** 2
        return errors * np.sqrt(np.where(left > 0, left, 1.0))

    def prediction_variances(self, solution: Solution, z: np.ndarray) -> np.ndarray:
        """Those of the predictions for standard rows, over σ²."""
        return self.errors(whitened.basis(solution, z)) ** 2


class WeightedModel(Protocol):
    """A `whitened.LeastSquares`, or the working model of a logistic or Poisson fit."""

    @property
    def design(self) -> Design: ...

    @property
    def factor(self) -> Factor: ...

    @property
    def solution(self) -> Solution: ...

    def rows(self) -> tuple[np.ndarray, np.ndarray]: ...


def make_sandwich(
    model: WeightedModel, sigma: float, coefficients: np.ndarray, request: Request
) -> Sandwich:
    """`coefficients` has a row for each, in the orthonormal coordinates."""
    kind = _checked_kind(request)
    n = int(model.factor.n)
    df = n - model.design.intercept - len(model.solution.kept)
    power = POWERS[kind]
    if request.cluster is not None:
        meats, counts = _by_clusters(model, request.cluster, sigma, power)
        if kind == "HC1":
            meats = [meat * (n - 1) / df for meat in meats]
        name = f"{kind}, in {' by '.join(f'{count:,}' for count in counts)} clusters"
        if len(counts) == 2:
            return _of_two_ways(name, meats, min(counts) - 1, coefficients)
        return Sandwich(name, positive_root(meats[0]), counts[0] - 1)

    name = kind
    if request.lags is not None:
        meat, described = _by_lags(model, request, sigma, power)
        name = f"{kind}, {described}"
    elif model.factor.correlation is not None or not isinstance(model, whitened.LeastSquares):
        meat = _unclustered(model.rows()[0], sigma, power)
    else:  # in bounded memory
        of_block = partial(_meat, model.columns, model.solution, model.design.backend, sigma, power)
        meat = model.design.rows.map_reduce(of_block, operator.add)
    meat *= n / df if kind == "HC1" else 1.0
    return Sandwich(name, positive_root(meat), df)


def _checked_kind(request: Request) -> str:
    kind = request.kind
    if kind is None:
        kind = "HC3" if request.lags is None else "HC0"
    if not isinstance(kind, str) or kind.upper() not in POWERS:
        raise InputError(f"The kind of robust errors is one of {listed(POWERS)}, not {kind!r}.")
    if request.cluster is not None and request.lags is not None:
        raise InputError(
            "Give cluster or lags, not both. Clusters allow for every lag within them."
        )
    if request.lags is None and (request.time is not None or request.series is not None):
        raise InputError("time and series order the rows for lags, so give that too.")
    return kind.upper()


def positive_root(meat: np.ndarray) -> np.ndarray:
    """A root of the meat without its negative eigenvalues."""
    values, vectors = np.linalg.eigh(meat)
    return vectors * np.sqrt(values.clip(0))


def _of_two_ways(name: str, meats: list[np.ndarray], df: int, coefficients: np.ndarray) -> Sandwich:
    """From the meats of each way and of their cells."""
    both_ways = meats[0] + meats[1]
    meat = both_ways - meats[2]
    root = positive_root(meat)
    negative = positive_root(-meat)
    if (lengths(np, (coefficients @ negative).T) >= lengths(np, (coefficients @ root).T)).any():
        # Setting the negative eigenvalues to 0 may leave an error near 0. This can only overstate.
        name = f"{name}, as the sum of both ways, since the usual formula gave a negative variance"
        return Sandwich(name, positive_root(both_ways), df)
    return Sandwich(name, root, df, negative)


def _by_clusters(
    model: WeightedModel, cluster: Any, sigma: float, power: float
) -> tuple[list[np.ndarray], list[int]]:
    """The meat of each way and then of their cells; and the number of clusters in each way."""
    rows, counted = model.rows()
    groupings = cluster_codes(model.design, cluster, counted)
    counts = [int(codes.max()) + 1 for codes in groupings]
    if len(groupings) == 2:
        cells = groupings[0] * counts[1] + groupings[1]
        groupings.append(np.unique(cells, return_inverse=True)[1])
    return [_clustered(rows, codes, sigma, power) for codes in groupings], counts


def _by_lags(
    model: WeightedModel, request: Request, sigma: float, power: float
) -> tuple[np.ndarray, str]:
    """Newey and West's meat, and its description."""
    lags = whole_number("lags", request.lags, 0)
    if lags >= int(model.factor.n):
        raise InputError(f"lags must be less than the number of rows, {int(model.factor.n):,}.")
    design = model.design
    rows, counted = model.rows()
    described = f"Newey-West to lag {lags:,}"
    if request.time is None and request.series is None and (design.series_note or lags == 0):
        timeline = design.timeline()
    else:
        timeline, order = read_timeline(design, request.time, request.series, counted)
        described += f", with the rows {order}" if order else ""
    meat = _newey_west(_scores(rows, sigma, power), timeline.take(counted), lags)
    return meat + _unobserved(rows, power), described


def _cross(scores: np.ndarray) -> np.ndarray:
    return scores.T @ scores


def _meat(
    columns: np.ndarray, solution: Solution, backend: Any, sigma: float, power: float, block: Block
) -> Any:
    parts = (whitened.of_slab(solution, backend, slab) for slab in slabs(block, columns, backend))
    return sum(_unclustered(rows, sigma, power) for rows, _ in parts)


def _unclustered(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    return _cross(_scores(rows, sigma, power)) + _unobserved(rows, power)


def _unobserved(rows: np.ndarray, power: float) -> Any:
    """The meat of the rows of leverage 1."""
    basis = rows[:, :-1]
    return power and _cross(basis[np.einsum("ij,ij->i", basis, basis) > FULL_LEVERAGE])


def _inflation(leverage: np.ndarray, power: float) -> np.ndarray:
    """Where the leverage is 1 the residual is 0, and stays so."""
    return np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage) ** -power


def _scores(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    basis = rows[:, :-1]
    leverage = np.einsum("ij,ij->i", basis, basis)
    return basis * (rows[:, -1] / sigma * _inflation(leverage, power))[:, None]


def _clustered(rows: np.ndarray, codes: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """With a power, a cluster's residuals are multiplied by that of I less its hat matrix."""
    rows, sizes = rows[np.argsort(codes, kind="stable")], np.bincount(codes)
    starts = sizes.cumsum() - sizes
    if not power:
        sums = np.add.reduceat(_scores(rows, sigma, 0.0), starts)
        return _cross(sums) * len(sizes) / (len(sizes) - 1)
    meat: Any = 0.0
    for size in np.unique(sizes):
        alike = rows[starts[sizes == size, None] + np.arange(size)]
        left, singular, right = np.linalg.svd(alike[..., :-1], full_matrices=False)
        along = (alike[:, None, :, -1] / sigma) @ left
        meat += _cross(
            ((along * (singular * _inflation(singular**2, power))[:, None]) @ right)[:, 0]
        )
        meat += _cross(right[singular**2 > FULL_LEVERAGE])
    return meat


def _newey_west(scores: np.ndarray, timeline: Timeline, lags: int) -> np.ndarray:
    """The cross-product of the scores' sums over every window of lags + 1 steps, over that width.

    Two rows at the distance d share lags + 1 - d windows, which is Bartlett's weight.
    """
    width = lags + 1
    # Rows that are a window apart share none, so any longer gap can be closed to that.
    gaps = np.minimum(timeline.distances(), width).astype(np.int64)
    steps = np.r_[0, gaps.cumsum()]
    totals = np.zeros((len(scores) + 1, scores.shape[1]))
    np.cumsum(scores[timeline.order], axis=0, out=totals[1:])
    # A window's sum changes only where a row enters it or leaves it.
    changes = np.union1d(steps, steps + width)
    entered = np.searchsorted(steps, changes[:-1], side="right")
    left = np.searchsorted(steps + width, changes[:-1], side="right")
    sums = totals[entered] - totals[left]
    return _cross(sums * np.sqrt(np.diff(changes) / width)[:, None])
