"""The averaged coefficients and their covariance, in a form that a Fit's methods can use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusel.backend import Array, lengths
from gpusel.reduction.least_squares import Solution
from gpusel.results.average.coordinates import Coordinates
from gpusel.results.fit.fit import Fit
from gpusel.rounding import EXACT_RSS
from gpusel.search.moments import Moments


class Covariance(NamedTuple):
    """That of the design's standard columns' coefficients, and then of any `Sums.passed_on`.

    Over `noise`, it is the sparse matrix `second` less first first'.
    """

    first: np.ndarray
    second: tuple[np.ndarray, np.ndarray, np.ndarray]
    noise: float
    """The mean of the models' σ², as a share of the total sum of squares."""
    df: float
    """The mean of their degrees of freedom."""

    @staticmethod
    def of(moments: Moments, mixes: Any, shrink: float, df: float) -> "Covariance":
        """`shrink` is g / (1 + g): it scales coefficients, and also the posterior's σ²."""
        if extra := len(moments.centre) - mixes.shape[1]:
            mixes = sparse.csr_array(sparse.block_diag([mixes, sparse.identity(extra)]))
        noise = max(shrink * moments.noise / moments.weight, EXACT_RSS**2)
        mixes = mixes * (shrink / np.sqrt(noise))
        second = (mixes @ moments.matrix @ mixes.T / moments.weight).tocsr()
        parts = second.data, second.indices, second.indptr
        return Covariance(mixes @ moments.first / moments.weight, parts, noise, df)

    @property
    def matrix(self) -> Any:
        return sparse.csr_array(self.second, shape=(len(self.first),) * 2)

    def times(self, rows: np.ndarray) -> np.ndarray:
        return (self.matrix @ rows.T).T - np.outer(rows @ self.first, self.first)

    def variances(self, rows: np.ndarray) -> np.ndarray:
        """Of each row's combination of the coefficients."""
        return (self.times(rows) * rows).sum(axis=1).clip(0.0)


@dataclass(frozen=True)
class _MeanSolution(Solution):
    covariance: Any = None
    columns: tuple[int, ...] = ()

    def variance(self, z: Array) -> Array:
        variances = self.covariance.variances(self.laid_out(self.backend.to_host(z)))
        return self.backend.asarray(variances) + self.mean_variance

    def laid_out(self, z: np.ndarray) -> np.ndarray:
        """Rows of the fit's columns, in the covariance's order."""
        rows = np.zeros((len(z), len(self.covariance.first)))
        rows[:, self.columns] = z
        return rows


@dataclass(frozen=True, repr=False, eq=False)
class MeanFit(Fit):
    """All the terms with the averaged coefficients, for what a Fit knows of rows and labels."""

    coordinates: Coordinates | None = None
    coefficients: Any = None
    """For the search's columns, on the standard scale."""
    passed_on: Any = 0.0

    @cached_property
    def _members(self) -> list[int]:
        terms = self.selection.design.terms
        return sorted(range(len(terms)), key=lambda term: term != terms.constant)

    @cached_property
    def _levels(self) -> None:
        """No factor is first in every model, so all stay differences from a baseline."""

    @cached_property
    def _estimates(self) -> np.ndarray:
        """These solve no least-squares problem, so they are not refined."""
        estimates = self._by_coefficient(*self._solution.coefficients())
        if self.selection.design.shift is not None and np.ndim(self.passed_on):
            estimates += self.passed_on[np.r_[0, 1 + self.design_columns]]
        return estimates

    @cached_property
    def _solution(self) -> Solution:
        return self._mean_solution()

    def _mean_solution(self) -> Solution:
        assert self.coordinates is not None
        (blank, mixes), index = self.coordinates, self.design_columns
        return replace(
            blank,
            origin=blank.origin[index],
            centre=blank.centre[index],
            length=blank.length[index],
            kept=np.arange(len(index)),
            beta=(mixes @ self.coefficients)[index] * self._y_length,
            inverse=np.zeros((len(index), 0)),
            dependencies=blank.dependencies[index],
        )

    @property
    def _y_length(self) -> float:
        return float(self.selection.factor.to_host().y_length[0])


@dataclass(frozen=True, repr=False, eq=False)
class UncertainFit(MeanFit):
    """A MeanFit with standard errors and intervals."""

    covariance: Any = None
    t_scale: float = 1.0
    """The scale of the intervals' t distribution, over the standard error."""

    @property
    def df_residual(self) -> Any:
        return self.covariance.df

    @property
    def sigma(self) -> float:
        """With the `t_scale`, since it is intervals that a Fit makes of this."""
        return self._y_length * self.t_scale * float(np.sqrt(self.covariance.noise))

    @cached_property
    def std_errors(self) -> np.ndarray:
        return self._errors() / self.t_scale

    def covariances(self) -> np.ndarray:
        mean, rows, sizes = self._combinations()
        mean_variance, sizes = self._solution.mean_variance, sizes * self.sigma / self.t_scale
        matrix = self.covariance.times(rows) @ rows.T + mean_variance * np.outer(mean, mean)
        return (matrix + matrix.T) / 2 * sizes * sizes[:, None]

    @cached_property
    def _solution(self) -> _MeanSolution:
        columns = tuple(self.design_columns.tolist())
        return _MeanSolution(
            **vars(self._mean_solution()), covariance=self.covariance, columns=columns
        )

    def _errors(self) -> np.ndarray:
        solution, covariance = self._solution, self.covariance
        if self.selection.design.shift is not None:
            mean, rows, sizes = self._combinations()
            variances = covariance.variances(rows) + solution.mean_variance * mean**2
            return self.sigma * sizes * np.sqrt(variances)
        # Wide data has no room for a matrix of the coefficients by the columns.
        own = (covariance.matrix.diagonal() - covariance.first**2)[self.design_columns].clip(0.0)
        intercept = np.sqrt(solution.variance(solution.zero)[0])
        return self.sigma * self._by_coefficient(intercept, np.sqrt(own) / solution.length)

    def _combinations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each coefficient's share of the response's mean and of the covariance's coefficients.

        They are divided by the third value, so that their squares cannot overflow.
        """
        solution, columns = self._solution, self.design_columns
        slopes = np.pad(np.diag(1 / solution.length), ((0, 0), (1, 0)))
        both = self._by_coefficient(np.r_[1.0, solution.zero[0]], slopes)
        rows = solution.laid_out(both[:, 1:])
        if rows.shape[1] > (p := self.selection.factor.p):
            rows[np.arange(len(rows)), p + np.r_[0, 1 + columns]] = 1 / self._y_length
        sizes = np.hypot(lengths(np, rows.T), both[:, 0])
        return both[:, 0] / sizes, rows / sizes[:, None], sizes
