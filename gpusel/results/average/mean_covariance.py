"""The covariance of averaged coefficients, which is kept as sparse factors."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpusel.averaging.moments import Moments
from gpusel.rounding import EPS, EXACT_RSS

# A variance is not given if rounding may have changed it by more than this share.
_MOST_ROUNDING = 0.01

SparseParts = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The data, indices and row starts of a CSR matrix, which can be stored as plain arrays."""


class MeanCovariance(NamedTuple):
    """The covariance of the averaged coefficients of the design's standard columns.

    Those of any `WeightedSums.passed_on` follow them.

    Over `noise`, it is mixes (second - first first') mixes'. The product is not formed, since for
    raw powers it would lose twice the digits that they do.
    """

    first: np.ndarray
    """The mean of d, which is a model's coefficients of the problem's columns less a centre."""
    second: SparseParts
    """The mean of d d', plus that of the models' own covariances."""
    noise: float
    """The mean of the models' σ², as a share of the total sum of squares."""
    df: float
    """The mean of their degrees of freedom."""
    mixes: SparseParts | None = None
    """From the problem's coefficients to the design's. None for the identity."""

    @staticmethod
    def of(moments: Moments, mixes: sparse.csr_array, shrink: float, df: float) -> "MeanCovariance":
        """The covariance from the models' weighted sums, the `moments`.

        `mixes` turns the problem's coefficients into the design's, and `df` is kept as it is.
        `shrink` is Zellner's g / (1 + g), or else 1. It scales the coefficients, and also the
        posterior's σ².
        """
        # What aliased powers pass on comes after the problem's coefficients, and is not mixed.
        n_passed_on = len(moments.centre) - mixes.shape[1]
        if n_passed_on:
            mixes = sparse.csr_array(sparse.block_diag([mixes, sparse.identity(n_passed_on)]))
        # The floor keeps the division below finite if every model fits exactly.
        noise = max(shrink * moments.noise / moments.weight, EXACT_RSS**2)
        first = moments.first / moments.weight
        second = moments.matrix / moments.weight
        scaled_mixes = mixes * (shrink / noise**0.5)
        return MeanCovariance(first, _parts(second), noise, df, _parts(scaled_mixes))

    @property
    def matrix(self) -> sparse.csr_array:
        """`second`, as a matrix."""
        return sparse.csr_array(self.second, shape=(len(self.first), len(self.first)))

    @property
    def mixing(self) -> sparse.csr_array:
        """`mixes`, as a matrix."""
        if self.mixes is None:
            return sparse.csr_array(sparse.identity(len(self.first)))
        _, _, row_starts = self.mixes
        return sparse.csr_array(self.mixes, shape=(len(row_starts) - 1, len(self.first)))

    def times(self, rows: np.ndarray) -> np.ndarray:
        """`rows` times the covariance of the problem's coefficients, second - first first'.

        Each row is a linear combination of those coefficients.
        """
        return (self.matrix @ rows.T).T - np.outer(rows @ self.first, self.first)

    def variances(self, rows: np.ndarray) -> np.ndarray:
        """The variance of the combination of the problem's coefficients in each of these rows."""
        return (self.times(rows) * rows).sum(axis=1).clip(0.0)

    def diagonal(self) -> np.ndarray:
        """The variance of each of the design's coefficients, without any dense matrix."""
        mixing = self.mixing
        # The diagonal of mixing second mixing', as the row sums of an elementwise product.
        squares = (mixing @ self.matrix).multiply(mixing) @ np.ones(len(self.first))
        # Rounding may leave a variance of 0 slightly negative.
        return (squares - (mixing @ self.first) ** 2).clip(0.0)

    def of_predictions(self, columns: np.ndarray, of_mean: float, z: np.ndarray) -> np.ndarray:
        """The variances, over σ², of the average's predictions for the standard rows z.

        `columns` says which of the design's columns z has, and `of_mean` is the variance of the
        response's mean. A variance that rounding may have spoilt is NaN, with a warning.
        """
        rows = z @ self.mixing[columns]
        variances = self.variances(rows) + of_mean
        # A bound on the rounding in each variance, from the magnitudes of the terms that cancel in
        # it.
        rounding = EPS * (abs(rows) @ np.sqrt(abs(self.matrix.diagonal()))) ** 2
        # It matters only if it is a real share of the variance, and above what counts as an exact
        # fit.
        is_lost = (rounding > _MOST_ROUNDING * variances) & (rounding * self.noise > EXACT_RSS)
        if is_lost.any():
            warnings.warn(
                f"{is_lost.sum()} standard error(s) of the average are NaN: some candidates are so "
                "nearly collinear that rounding wipes them out. Replace one of those by its "
                "difference from the others, or use poly() for powers.",
                stacklevel=4,
            )
        return np.where(is_lost, np.nan, variances)


def _parts(matrix: sparse.csr_array) -> SparseParts:
    """A sparse matrix as three plain arrays, in which form it can be stored."""
    return matrix.data, matrix.indices, matrix.indptr
