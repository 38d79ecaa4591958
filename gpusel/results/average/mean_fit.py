"""The averaged coefficients and their covariance, from sums over the models."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusel.averaging.enumerated import WeightedSums, weighted_moments, weighted_sums
from gpusel.averaging.moments import Moments, coefficients_of, listed_moments
from gpusel.averaging.weighting import NO_PRIOR, Prior, Weighting
from gpusel.backend import lengths
from gpusel.blas import serial_blas
from gpusel.criteria import Criterion
from gpusel.least_squares.enumeration.fused import choose_plan
from gpusel.parallel import thread_count
from gpusel.reduction.solutions import Solution
from gpusel.results.average.coordinates import (
    Aliasing,
    Coordinates,
    make_aliasing,
    make_coordinates,
)
from gpusel.results.base.centring import Centring
from gpusel.results.base.intervals import check_covariance_fits
from gpusel.results.linear.linear_model import LinearModel, Variance
from gpusel.rounding import EPS, EXACT_RSS
from gpusel.subsets.goal import Effort

# A variance is not given if rounding may have changed it by more than this share.
_MOST_ROUNDING = 0.01


class Covariance(NamedTuple):
    """That of the design's standard columns' coefficients, then of any `WeightedSums.passed_on`.

    Over `noise`, it is mixes (second - first first') mixes', with sparse matrices. The product is
    not formed, since for raw powers it would lose twice the digits that they do.
    """

    first: np.ndarray
    second: tuple[np.ndarray, np.ndarray, np.ndarray]
    noise: float
    """The mean of the models' σ², as a share of the total sum of squares."""
    df: float
    """The mean of their degrees of freedom."""
    mixes: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """None for the identity."""

    @staticmethod
    def of(moments: Moments, mixes: Any, shrink: float, df: float) -> Covariance:
        """`shrink` is g / (1 + g): it scales coefficients, and also the posterior's σ²."""
        if extra := len(moments.centre) - mixes.shape[1]:
            mixes = sparse.csr_array(sparse.block_diag([mixes, sparse.identity(extra)]))
        noise = max(shrink * moments.noise / moments.weight, EXACT_RSS**2)
        first, second = moments.first / moments.weight, moments.matrix / moments.weight
        return Covariance(first, _parts(second), noise, df, _parts(mixes * (shrink / noise**0.5)))

    @property
    def matrix(self) -> Any:
        return sparse.csr_array(self.second, shape=(len(self.first),) * 2)

    @property
    def mixing(self) -> Any:
        if self.mixes is None:
            return sparse.csr_array(sparse.identity(len(self.first)))
        return sparse.csr_array(self.mixes, shape=(len(self.mixes[2]) - 1, len(self.first)))

    def times(self, rows: np.ndarray) -> np.ndarray:
        """For rows in the order of `first`."""
        return (self.matrix @ rows.T).T - np.outer(rows @ self.first, self.first)

    def variances(self, rows: np.ndarray) -> np.ndarray:
        """Of each such row's combination of the coefficients."""
        return (self.times(rows) * rows).sum(axis=1).clip(0.0)

    def diagonal(self) -> np.ndarray:
        mixing = self.mixing
        squares = (mixing @ self.matrix).multiply(mixing) @ np.ones(len(self.first))
        return (squares - (mixing @ self.first) ** 2).clip(0.0)

    def of_predictions(self, columns: np.ndarray, of_mean: float, z: np.ndarray) -> np.ndarray:
        """The variances for standard rows, given that of the response's mean."""
        rows = z @ self.mixing[columns]
        variances = self.variances(rows) + of_mean
        rounding = EPS * (abs(rows) @ np.sqrt(abs(self.matrix.diagonal()))) ** 2
        lost = (rounding > _MOST_ROUNDING * variances) & (rounding * self.noise > EXACT_RSS)
        if lost.any():
            warnings.warn(
                f"{lost.sum()} standard error(s) of the average are NaN: some candidates are so "
                "nearly collinear that rounding wipes them out. Replace one of those by its "
                "difference from the others, or use poly() for powers.",
                stacklevel=4,
            )
        return np.where(lost, np.nan, variances)


def _parts(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.data, matrix.indices, matrix.indptr


@dataclass(frozen=True, repr=False, eq=False)
class MeanFit(LinearModel):
    """All the terms, with the averaged coefficients."""

    criterion: Criterion
    weighting: Weighting
    sums: WeightedSums | None = None
    """Over every valid model, if they were enumerated."""
    shares: np.ndarray | None = None
    """Otherwise, the weight of each model of the selection's table. They add up to 1."""
    prior: Prior = NO_PRIOR
    effort: Effort | None = None

    @cached_property
    def _held(self) -> np.ndarray:
        if self.sums is not None:
            shares = self.sums.inclusion / self.sums.weight
        else:
            shares = np.einsum("m,mt->t", self._shares, self.selection.outcome.models.members)
        return np.where(self.selection.problem.forced, 1.0, np.minimum(shares, 1.0))

    @cached_property
    def _ratios(self) -> np.ndarray:
        return self.weighting.ratios(self.selection.problem, self.selection.outcome.models)

    @cached_property
    def _shares(self) -> np.ndarray:
        """The weight of each model of the selection's table."""
        if self.shares is not None:
            return self.shares
        return self.weighting.raised(self._ratios) / self._sums.weight

    @cached_property
    def _heaviest(self) -> int:
        return int(self._ratios.argmax())

    @cached_property
    def _aliasing(self) -> Aliasing | None:
        found = self.selection
        return make_aliasing(found.factor, found.problem, found.design.shift)

    def _pass(self, function: Any, *more: Any) -> Any:
        """One more pass over all the models."""
        found = self.selection
        effort = self.effort or Effort(thread_count(getattr(found, "threads", None)))
        client = effort.client if getattr(effort.client, "status", None) == "running" else None
        plan = choose_plan(found.problem, found.goal, found.design.backend)
        effort = Effort(effort.threads, client, progress=effort.progress)
        return function(plan, self.weighting, effort, *more, self._aliasing)

    @cached_property
    @serial_blas()
    def _moments(self) -> Moments:
        found, weighting, aliasing = self.selection, self.weighting, self._aliasing
        problem, models = found.problem, found.outcome.models
        centre = coefficients_of(problem, models.take([self._heaviest]), aliasing)
        if self.shares is not None:
            return listed_moments(problem, weighting, models, self.shares, centre, aliasing)
        return self._pass(weighted_moments, centre)

    @cached_property
    def _sums(self) -> WeightedSums:
        if self.sums is not None:
            return self.sums
        moments, columns = self._moments, self.selection.problem.starts[-1]
        mean, passed_on = np.split(moments.centre + moments.first / moments.weight, [columns])
        return WeightedSums(1.0, self._held, mean, passed_on if len(passed_on) else 0.0)

    @cached_property
    def _coordinates(self) -> Coordinates:
        found = self.selection
        return make_coordinates(found.factor.to_host(), found.problem, self._held > 0)

    def _dependencies(self) -> np.ndarray:
        """Those of all the models with any weight. A row that breaks one has no estimate."""
        within_terms, models = self._coordinates.blank.dependencies, self.selection.outcome.models
        if self._aliasing is None:
            return within_terms
        if self.sums is None:
            widths = self.selection.problem.widths
            short = np.einsum("mt,t->m", models.members, widths) > models.size
            between = self._aliasing.dependencies(models.members[short & (self._shares > 0)])
        elif (between := self.sums.dependencies) is None:  # stored by an earlier version
            between = self._pass(weighted_sums).dependencies
        return np.hstack([within_terms, between])

    @property
    def _shrink(self) -> float:
        return 1.0 if self.prior.g is None else self.prior.g / (1 + self.prior.g)

    @property
    def _y_length(self) -> float:
        return float(self.selection.factor.to_host().y_length[0])

    @cached_property
    def _members(self) -> list[int]:
        terms = self.selection.design.terms
        return sorted(range(len(terms)), key=lambda term: term != terms.constant)

    @cached_property
    def _solution(self) -> Solution:
        (blank, mixes), index, sums = self._coordinates, self.design_columns, self._sums
        scale = self._shrink / sums.weight * self._y_length
        return replace(
            blank,
            origin=blank.origin[index],
            centre=blank.centre[index],
            length=blank.length[index],
            noise=blank.noise[index],
            kept=np.arange(len(index)),
            beta=(mixes @ sums.coefficients)[index] * scale,
            inverse=np.zeros((len(index), 0)),
            dependencies=self._dependencies()[index],
        )

    @cached_property
    def _estimates(self) -> np.ndarray:
        """These solve no least-squares problem, so they are not refined."""
        estimates, sums = self._by_coefficient(*self._solution.coefficients()), self._sums
        if self.selection.design.shift is not None and np.ndim(sums.passed_on):
            passed_on = sums.passed_on * (self._shrink / sums.weight)
            estimates += passed_on[np.r_[0, 1 + self.design_columns]]
        return estimates

    @cached_property
    def _centring(self) -> Centring:
        found, powers = self.selection, self.selection.design.powers
        own = Centring(found.design, found.factor.to_host(), self.design_columns)
        # Another origin must not give a model a coefficient for a term that it lacks.
        free = powers is None or powers.movable
        if free and not np.ndim(self._sums.passed_on):
            return own
        refusal = (
            "An average of powers has a centred form only under the hierarchy, without max_vif "
            "and without aliased terms. Subtract an origin from the variables, and average again."
        )
        return replace(own, refusal=refusal)

    @cached_property
    def _covariance(self) -> Covariance:
        problem, moments = self.selection.problem, self._moments
        models, df = self.selection.outcome.models, self.weighting.n
        if self.prior.g is None:
            size = self._held @ problem.widths - moments.aliased / moments.weight
            df = problem.scale.n - problem.scale.intercept - size
        covariance = Covariance.of(moments, self._coordinates.mixes, self._shrink, float(df))
        sizes = models.size[self._shares > 0]  # a saturated model has no estimate of σ²
        known = self.weighting.variance_factor(sizes, problem.scale).all()
        return covariance if known else covariance._replace(noise=np.nan)

    @property
    def _t_scale(self) -> float:
        """A posterior's standard deviation is that of its t, and not that t's scale."""
        if self.prior.g is None:
            return 1.0
        return float(np.sqrt(max(1 - 2 / self._covariance.df, 0.0) or np.nan))

    def _sigma_and_df(self) -> tuple[float, float]:
        return self._y_length * float(np.sqrt(self._covariance.noise)), self._covariance.df

    def _variance(self) -> Variance:
        of_mean = self._solution.mean_variance
        return partial(self._covariance.of_predictions, self.design_columns, of_mean)

    def _covariances(self) -> np.ndarray:
        check_covariance_fits(len(self.design_columns))
        mean, rows, sizes = self._combinations()
        mean_variance, sizes = self._solution.mean_variance, sizes * self._sigma_and_df()[0]
        matrix = self._covariance.times(rows) @ rows.T + mean_variance * np.outer(mean, mean)
        return (matrix + matrix.T) / 2 * sizes * sizes[:, None]

    def _errors(self) -> np.ndarray:
        solution, covariance, sigma = self._solution, self._covariance, self._sigma_and_df()[0]
        if self._shift is not None:
            mean, rows, sizes = self._combinations()
            variances = covariance.variances(rows) + solution.mean_variance * mean**2
            return sigma * sizes * np.sqrt(variances)
        # Wide data has no room for a matrix of the coefficients by the columns.
        own = covariance.diagonal()[self.design_columns]
        intercept = np.sqrt(self._variance()(solution.zero)[0])
        return sigma * self._by_coefficient(intercept, np.sqrt(own) / solution.length)

    def _combinations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each coefficient's share of the response's mean and of the covariance's coefficients.

        They are divided by the third value, so that their squares cannot overflow.
        """
        solution, columns = self._solution, self.design_columns
        slopes = np.pad(np.diag(1 / solution.length), ((0, 0), (1, 0)))
        both = self._by_coefficient(np.r_[1.0, solution.zero[0]], slopes)
        mixing = self._covariance.mixing
        rows = np.zeros((len(both), mixing.shape[0]))
        rows[:, columns] = both[:, 1:]
        if rows.shape[1] > (p := self.selection.factor.p):
            rows[np.arange(len(rows)), p + np.r_[0, 1 + columns]] = 1 / self._y_length
        sizes = np.hypot(lengths(np, rows.T), both[:, 0])
        return both[:, 0] / sizes, (rows / sizes[:, None]) @ mixing, sizes
