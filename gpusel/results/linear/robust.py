"""Sandwich estimates of the coefficients' covariance.

Along the orthonormal columns of `LeastSquares.rows` the bread is the identity, and the meat is
the cross-product of scores: a row's, a cluster's sum, or for Newey-West a moving sum. Two-way
clusters add the meats of both ways, and take off that of their cells, which both have counted
(Cameron, Gelbach and Miller, 2011).

Where the leverage is 1, the residual is 0 whatever the error was. HC2 and HC3 would divide 0 by 0,
and take σ² as that error's variance. With 0, a level of one row would seem known without error.

Below, `rows` is (rows, 1 + rank + 1), as `LeastSquares.rows` gives it: the orthonormal columns, and
then the residuals. `power` is the entry of `POWERS` for the kind of errors.
"""

import operator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpusel.backend import Backend, lengths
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


class RobustOptions(NamedTuple):
    """The arguments of `Fit.robust`."""

    kind: str | None
    cluster: Any
    lags: int | None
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
        """The covariance matrix, over σ², of the combinations in the rows of this array."""
        matrix = _cross((combinations @ self.root).T)
        if self.negative is None:
            return matrix
        return matrix - _cross((combinations @ self.negative).T)

    def errors(self, combinations: np.ndarray) -> np.ndarray:
        """The standard error, over σ, of the combination in each row of this array.

        If the meat's negative part would leave a combination no variance, that part is left out for
        it.
        """
        errors = lengths(np, (combinations @ self.root).T)
        if self.negative is None:
            return errors
        with np.errstate(divide="ignore", invalid="ignore"):
            negative_part = lengths(np, (combinations @ self.negative).T)
            share_left = 1 - (negative_part / errors) ** 2
        return errors * np.sqrt(np.where(share_left > 0, share_left, 1.0))

    def prediction_variances(self, solution: Solution, z: np.ndarray) -> np.ndarray:
        """The robust variances, over σ², of the predictions for the standard rows z."""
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
    model: WeightedModel, sigma: float, coefficients: np.ndarray, options: RobustOptions
) -> Sandwich:
    """The Sandwich that the `options` of `robust` ask for: by clusters, by lags or by rows.

    `sigma` is the model's residual standard error. `coefficients` has a row for each coefficient,
    in the orthonormal coordinates. Two-way clusters need it, to check that no variance is negative.
    """
    kind = _checked_kind(options)
    n = int(model.factor.n)
    df = n - model.design.intercept - len(model.solution.kept)
    power = POWERS[kind]
    if options.cluster is not None:
        meats, counts = _by_clusters(model, options.cluster, sigma, power)
        if kind == "HC1":
            # HC1 corrects for the degrees of freedom that the fit has used.
            meats = [meat * (n - 1) / df for meat in meats]
        name = f"{kind}, in {' by '.join(f'{count:,}' for count in counts)} clusters"
        # With clusters, t has one degree of freedom less than their number, or the smaller number
        # of two.
        if len(counts) == 2:
            return _of_two_ways(name, meats, min(counts) - 1, coefficients)
        return Sandwich(name, positive_root(meats[0]), counts[0] - 1)

    name = kind
    if options.lags is not None:
        meat, described = _by_lags(model, options, sigma, power)
        name = f"{kind}, {described}"
    elif model.factor.correlation is not None or not isinstance(model, whitened.LeastSquares):
        rows, _ = model.rows()
        meat = _unclustered(rows, sigma, power)
    else:  # in bounded memory
        of_block = partial(_meat, model.columns, model.solution, model.design.backend, sigma, power)
        meat = model.design.rows.map_reduce(of_block, operator.add)
    if kind == "HC1":
        # HC1 corrects for the degrees of freedom that the fit has used.
        meat *= n / df
    return Sandwich(name, positive_root(meat), df)


def _checked_kind(options: RobustOptions) -> str:
    """The kind of errors in upper case, or its default. It refuses options that conflict."""
    kind = options.kind
    if kind is None:
        kind = "HC3" if options.lags is None else "HC0"
    if not isinstance(kind, str) or kind.upper() not in POWERS:
        raise InputError(f"The kind of robust errors is one of {listed(POWERS)}, not {kind!r}.")
    if options.cluster is not None and options.lags is not None:
        raise InputError(
            "Give cluster or lags, not both. Clusters allow for every lag within them."
        )
    if options.lags is None and (options.time is not None or options.series is not None):
        raise InputError("time and series order the rows for lags, so give that too.")
    return kind.upper()


def positive_root(meat: np.ndarray) -> np.ndarray:
    """A root of the meat without its negative eigenvalues."""
    values, vectors = np.linalg.eigh(meat)
    return vectors * np.sqrt(values.clip(0))


def _of_two_ways(name: str, meats: list[np.ndarray], df: int, coefficients: np.ndarray) -> Sandwich:
    """The Sandwich of two-way clusters, from the `meats` of each way and then of their cells.

    `name` and `df` are the Sandwich's. `coefficients` is as in `make_sandwich`: if one of them
    would get a negative variance, the cells' meat is not taken off.
    """
    both_ways = meats[0] + meats[1]
    meat = both_ways - meats[2]
    root = positive_root(meat)
    negative = positive_root(-meat)
    positive_parts = lengths(np, (coefficients @ root).T)
    negative_parts = lengths(np, (coefficients @ negative).T)
    if (negative_parts >= positive_parts).any():
        # Setting the negative eigenvalues to 0 may leave an error near 0. This can only overstate.
        name = f"{name}, as the sum of both ways, since the usual formula gave a negative variance"
        return Sandwich(name, positive_root(both_ways), df)
    return Sandwich(name, root, df, negative)


def _by_clusters(
    model: WeightedModel, cluster: Any, sigma: float, power: float
) -> tuple[list[np.ndarray], list[int]]:
    """The meats of the clusters, and the number of clusters in each way.

    `cluster` is the argument of `robust`. One way has one meat. Two ways have one each, and a third
    for the cells in which they cross.
    """
    rows, counted = model.rows()
    groupings = cluster_codes(model.design, cluster, counted)
    counts = [int(codes.max()) + 1 for codes in groupings]
    if len(groupings) == 2:
        # One number for each pair of clusters. The pairs that occur are then numbered from 0.
        cells = groupings[0] * counts[1] + groupings[1]
        _, cell_codes = np.unique(cells, return_inverse=True)
        groupings.append(cell_codes)
    return [_clustered(rows, codes, sigma, power) for codes in groupings], counts


def _by_lags(
    model: WeightedModel, options: RobustOptions, sigma: float, power: float
) -> tuple[np.ndarray, str]:
    """Newey and West's meat, and the words that describe it in the printout.

    The rows are ordered by the `time` and `series` of the options, or else as the design has them.
    """
    lags = whole_number("lags", options.lags, 0)
    if lags >= int(model.factor.n):
        raise InputError(f"lags must be less than the number of rows, {int(model.factor.n):,}.")
    design = model.design
    rows, counted = model.rows()
    described = f"Newey-West to lag {lags:,}"
    # The design's own order serves if the search was given one, or if at lag 0 no order matters.
    if options.time is None and options.series is None and (design.series_note or lags == 0):
        timeline = design.timeline()
    else:
        timeline, order = read_timeline(design, options.time, options.series, counted)
        if order:
            described += f", with the rows {order}"
    meat = _newey_west(_scores(rows, sigma, power), timeline.take(counted), lags)
    return meat + _of_full_leverage(rows, power), described


def _cross(scores: np.ndarray) -> np.ndarray:
    """The cross-product of some (scores, coordinates), which is their part of a meat."""
    return scores.T @ scores


def _meat(
    columns: np.ndarray,
    solution: Solution,
    backend: Backend,
    sigma: float,
    power: float,
    block: Block,
) -> np.ndarray:
    """One block's part of the meat of independent rows."""
    # A square, with a coordinate for the intercept and one for each kept column.
    meat = np.zeros((1 + len(solution.kept),) * 2)
    for slab in slabs(block, columns, backend):
        rows, _ = whitened.of_slab(solution, backend, slab)
        meat += _unclustered(rows, sigma, power)
    return meat


def _unclustered(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """The meat of rows whose errors are independent, so that each row is one score."""
    return _cross(_scores(rows, sigma, power)) + _of_full_leverage(rows, power)


def _of_full_leverage(rows: np.ndarray, power: float) -> np.ndarray | float:
    """What the rows of leverage 1 add to the meat of HC2 and HC3, at the variance σ²."""
    if not power:
        return 0.0
    basis = rows[:, :-1]
    return _cross(basis[_leverages(basis) > FULL_LEVERAGE])


def _leverages(basis: np.ndarray) -> np.ndarray:
    """Each row's leverage, which is its squared length in the orthonormal columns."""
    return np.einsum("ij,ij->i", basis, basis)


def _inflation(leverage: np.ndarray, power: float) -> np.ndarray:
    """What each residual is multiplied by, which is 1 - leverage to the power -`power`.

    Where the leverage is 1, HC2 and HC3 get 0 in place of a division by 0. `_of_full_leverage` adds
    those rows' part.
    """
    return np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage) ** -power


def _scores(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """(rows, 1 + rank): each row of the orthonormal columns, times its inflated residual over σ."""
    basis = rows[:, :-1]
    residuals = rows[:, -1] / sigma * _inflation(_leverages(basis), power)
    return basis * residuals[:, None]


def _clustered(rows: np.ndarray, codes: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """The meat of one way of clusters.

    `codes` has each row's cluster, counting from 0. HC0 and HC1 sum the scores of each of the G
    clusters, and take the usual factor G / (G - 1). HC2 and HC3 need an SVD of each cluster, so
    clusters of one size are stacked.
    """
    by_cluster = rows[np.argsort(codes, kind="stable")]
    sizes = np.bincount(codes)
    starts = sizes.cumsum() - sizes
    if not power:
        # HC0 and HC1 have the power 0. `reduceat` sums each cluster's run of rows.
        sums = np.add.reduceat(_scores(by_cluster, sigma, 0.0), starts)
        return _cross(sums) * len(sizes) / (len(sizes) - 1)
    # A square, with a coordinate for each column of `rows` but the residuals'.
    meat = np.zeros((rows.shape[1] - 1,) * 2)
    for size in np.unique(sizes):
        members = starts[sizes == size, None] + np.arange(size)
        meat += _of_equal_clusters(by_cluster[members], sigma, power)
    return meat


def _of_equal_clusters(clusters: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """The meat of HC2 or HC3 for a stack of clusters of one size, each laid out as `rows` is.

    A cluster's residuals e are multiplied by (I - H) to the power -`power`, where H = QQ' is its
    block of the hat matrix. With the singular values S of Q = USV', its score is then
    V S (1 - S²)^-power U'e.
    """
    left, singular, right = np.linalg.svd(clusters[..., :-1], full_matrices=False)
    leverages = singular**2
    # (clusters, 1, size): each cluster's residuals as a row. That axis of 1 is dropped from the
    # scores.
    residuals = clusters[:, None, :, -1] / sigma
    inflated = (residuals @ left) * (singular * _inflation(leverages, power))[:, None]
    scores = (inflated @ right)[:, 0]
    # A direction of leverage 1 has no residual to tell its variance, and counts at σ².
    return _cross(scores) + _cross(right[leverages > FULL_LEVERAGE])


def _newey_west(scores: np.ndarray, timeline: Timeline, lags: int) -> np.ndarray:
    """Newey and West's meat, from each row's scores and the rows' order in time.

    It is the cross-product of the scores' sums over every window of lags + 1 steps, divided by that
    width.

    Two rows at the distance d share lags + 1 - d windows, which is Bartlett's weight.
    """
    width = lags + 1
    # Rows that are a window apart share none, so any longer gap can be closed to that.
    gaps = np.minimum(timeline.distances(), width).astype(np.int64)
    # Each row's time, and then the running totals of the scores in that order, from 0.
    steps = np.r_[0, gaps.cumsum()]
    totals = np.zeros((len(scores) + 1, scores.shape[1]))
    np.cumsum(scores[timeline.order], axis=0, out=totals[1:])
    # A window's sum changes only where a row enters it or leaves it.
    changes = np.union1d(steps, steps + width)
    entered = np.searchsorted(steps, changes[:-1], side="right")
    departed = np.searchsorted(steps + width, changes[:-1], side="right")
    sums = totals[entered] - totals[departed]
    # Each sum holds for all the windows until the next change, and counts that many times.
    return _cross(sums * np.sqrt(np.diff(changes) / width)[:, None])
