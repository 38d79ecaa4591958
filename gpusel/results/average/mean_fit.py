"""The averaged coefficients and their covariance, from sums over the models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpusel.averaging.enumerated import WeightedSums, weighted_moments, weighted_sums
from gpusel.averaging.moments import Moments, coefficients_of, listed_moments
from gpusel.averaging.weighting import NO_PRIOR, Prior, Weighting
from gpusel.backend import lengths
from gpusel.blas import serial_blas
from gpusel.criteria import Criterion
from gpusel.least_squares.enumeration.fused import choose_plan
from gpusel.least_squares.enumeration.plan import EnumerationPlan
from gpusel.parallel import thread_count
from gpusel.reduction.solutions import Solution
from gpusel.results.average.aliasing import Aliasing, make_aliasing
from gpusel.results.average.coordinates import Coordinates, make_coordinates
from gpusel.results.average.mean_covariance import MeanCovariance
from gpusel.results.base.centring import Centring
from gpusel.results.base.intervals import check_covariance_fits
from gpusel.results.linear.linear_model import LinearModel, Variance
from gpusel.subsets.goal import Effort


class _Combinations(NamedTuple):
    """Each of the caller's coefficients, as a linear combination of what has a known covariance."""

    of_mean: np.ndarray
    """(coefficients,): the weight of the response's mean."""
    of_columns: np.ndarray
    """(coefficients, the problem's columns): the weights of those columns' coefficients."""
    units: np.ndarray
    """(coefficients,): what both are divided by, so that their squares cannot overflow."""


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
        """For each term, the weight of the models that hold it."""
        if self.sums is not None:
            shares = self.sums.inclusion / self.sums.weight
        else:
            shares = np.einsum("m,mt->t", self._shares, self.selection.outcome.models.members)
        # Rounding must not take a share above 1, nor that of a forced term below it.
        return np.where(self.selection.problem.forced, 1.0, np.minimum(shares, 1.0))

    @cached_property
    def _ratios(self) -> np.ndarray:
        """For each model of the table, its weight to the power 2 / n, before any normalising.

        In that form the weights stay in a moderate range. `weighting.raised` undoes the
        power.
        """
        return self.weighting.ratios(self.selection.problem, self.selection.outcome.models)

    @cached_property
    def _shares(self) -> np.ndarray:
        """The weight of each model of the selection's table."""
        if self.shares is not None:
            return self.shares
        return self.weighting.raised(self._ratios) / self._sums.weight

    @cached_property
    def _heaviest(self) -> int:
        """The row of the table whose model has the most weight."""
        return int(self._ratios.argmax())

    @cached_property
    def _aliasing(self) -> Aliasing | None:
        """What makes aliased coefficients count as 0, or None if no model has any."""
        found = self.selection
        return make_aliasing(found.factor, found.problem, found.design.shift)

    def _another_pass(self) -> tuple[EnumerationPlan, Effort]:
        """The plan and the Effort for one more enumeration of all the models.

        It keeps the first pass's threads, and its Dask client if that still runs. It has no time
        limit.
        """
        found = self.selection
        effort = self.effort or Effort(thread_count(getattr(found, "threads", None)))
        is_connected = getattr(effort.client, "status", None) == "running"
        client = effort.client if is_connected else None
        plan = choose_plan(found.problem, found.goal, found.design.backend)
        return plan, Effort(effort.threads, client, progress=effort.progress)

    @cached_property
    @serial_blas()
    def _moments(self) -> Moments:
        """The weighted sums of the models' coefficients and of their products, for the covariance.

        They are taken about the heaviest model's coefficients, so that few digits cancel. An
        enumerated average needs another pass over the models for them.
        """
        problem = self.selection.problem
        models = self.selection.outcome.models
        aliasing = self._aliasing
        centre = coefficients_of(problem, models.take([self._heaviest]), aliasing)
        if self.shares is not None:
            return listed_moments(problem, self.weighting, models, self.shares, centre, aliasing)
        plan, effort = self._another_pass()
        return weighted_moments(plan, self.weighting, effort, centre, aliasing)

    @cached_property
    def _sums(self) -> WeightedSums:
        """The weighted sums of the models' coefficients, from which `coef` comes.

        An enumeration has made them already. For a list of models they come from `_moments`.
        """
        if self.sums is not None:
            return self.sums
        moments = self._moments
        means = moments.centre + moments.first / moments.weight
        # The problem's columns come first, and then whatever aliased powers pass on.
        coefficients, passed_on = np.split(means, [self.selection.problem.starts[-1]])
        # These are means already, so their total weight is 1.
        return WeightedSums(1.0, self._held, coefficients, passed_on if len(passed_on) else 0.0)

    @property
    def _passes_on(self) -> bool:
        """Whether undoing the shift moves something from aliased powers to other coefficients."""
        # It is the plain number 0 if nothing is passed on, and otherwise a vector.
        return np.ndim(self._sums.passed_on) > 0

    @cached_property
    def _coordinates(self) -> Coordinates:
        """The map from the problem's columns, in which the sums are, to the design's."""
        found = self.selection
        return make_coordinates(found.factor.to_host(), found.problem, self._held > 0)

    def _dependencies(self) -> np.ndarray:
        """(the design's columns, dependencies): those of all the models with any weight.

        A dependency is a combination of columns that is 0 in every fitted row. A new row that
        breaks one has no estimate.
        """
        within_terms = self._coordinates.blank.dependencies
        if self._aliasing is None:
            return within_terms
        if self.sums is None:
            models = self.selection.outcome.models
            n_columns = np.einsum("mt,t->m", models.members, self.selection.problem.widths)
            # A model has a dependency only if it has more columns than its size.
            matters = (n_columns > models.size) & (self._shares > 0)
            between = self._aliasing.dependencies(models.members[matters])
        elif self.sums.dependencies is not None:
            between = self.sums.dependencies
        else:  # it was stored by an earlier version
            plan, effort = self._another_pass()
            between = weighted_sums(plan, self.weighting, effort, self._aliasing).dependencies
        return np.hstack([within_terms, between])

    @property
    def _shrink(self) -> float:
        """What Zellner's prior multiplies each model's slopes by."""
        return 1.0 if self.prior.g is None else self.prior.g / (1 + self.prior.g)

    @property
    def _y_length(self) -> float:
        """The centred response's length, which turns standard results into its own units."""
        return float(self.selection.factor.to_host().y_length[0])

    @cached_property
    def _members(self) -> list[int]:
        """All the terms, with any hidden constant first."""
        terms = self.selection.design.terms
        return sorted(range(len(terms)), key=lambda term: term != terms.constant)

    @cached_property
    def _solution(self) -> Solution:
        """The averaged coefficients as one fit, which predicts but has no covariance."""
        blank, mixes = self._coordinates
        index = self.design_columns
        sums = self._sums
        # This turns weighted sums for the standard response into shrunken means in the response's
        # units.
        scale = self._shrink / sums.weight * self._y_length
        return replace(
            blank,
            origin=blank.origin[index],
            centre=blank.centre[index],
            length=blank.length[index],
            noise=blank.noise[index],
            kept=np.arange(len(index)),
            beta=(mixes @ sums.coefficients)[index] * scale,
            # It is empty, since the covariance comes from `_covariance` instead.
            inverse=np.zeros((len(index), 0)),
            dependencies=self._dependencies()[index],
        )

    @cached_property
    def _estimates(self) -> np.ndarray:
        """The values of `coef`, with whatever aliased powers pass on when the shift is undone.

        They solve no least-squares problem, so they are not refined.
        """
        estimates = self._by_coefficient(*self._solution.coefficients())
        if self.selection.design.shift is not None and self._passes_on:
            passed_on = self._sums.passed_on * (self._shrink / self._sums.weight)
            # `passed_on` has the intercept first, and then the design's columns.
            estimates += passed_on[np.r_[0, 1 + self.design_columns]]
        return estimates

    @cached_property
    def _centring(self) -> Centring:
        """What `centred` needs, with a refusal if the models cannot all share another origin."""
        found = self.selection
        powers = found.design.powers
        own = Centring(found.design, found.factor.to_host(), self.design_columns)
        # Another origin must not give a model a coefficient for a term that it lacks.
        # `movable` has the variables whose origin changes the span of no allowed model.
        free = powers is None or powers.movable
        if free and not self._passes_on:
            return own
        refusal = (
            "An average of powers has a centred form only under the hierarchy, without max_vif "
            "and without aliased terms. Subtract an origin from the variables, and average again."
        )
        return replace(own, refusal=refusal)

    @cached_property
    def _covariance(self) -> MeanCovariance:
        """The covariance of the averaged coefficients, with the degrees of freedom of their t.

        Those are the models' mean residual degrees of freedom or, under Zellner's g, the
        posterior's.
        """
        problem = self.selection.problem
        moments = self._moments
        if self.prior.g is None:
            # The models' mean number of columns, less their mean number of aliased ones.
            mean_size = self._held @ problem.widths - moments.aliased / moments.weight
            df = problem.scale.n - problem.scale.intercept - mean_size
        else:
            df = self.weighting.n
        covariance = MeanCovariance.of(moments, self._coordinates.mixes, self._shrink, float(df))
        sizes = self.selection.outcome.models.size[self._shares > 0]
        # A saturated model has no estimate of σ².
        all_have_errors = self.weighting.variance_factor(sizes, problem.scale).all()
        return covariance if all_have_errors else covariance._replace(noise=np.nan)

    @property
    def _t_scale(self) -> float:
        """The scale of the intervals' t distribution, over the standard error.

        It is 1 except under Zellner's g. There the standard error is the posterior's standard
        deviation, which for a t is its scale times √(df / (df - 2)).
        """
        if self.prior.g is None:
            return 1.0
        df = self._covariance.df
        return float(np.sqrt(1 - 2 / df)) if df > 2 else np.nan

    def _sigma_and_df(self) -> tuple[float, float]:
        """The root of the models' mean σ², in the response's units, and the degrees of freedom."""
        return self._y_length * float(np.sqrt(self._covariance.noise)), self._covariance.df

    def _variance(self) -> Variance:
        """What gives the variances, over σ², of the predictions for standard rows."""
        of_mean = self._solution.mean_variance
        return partial(self._covariance.of_predictions, self.design_columns, of_mean)

    def _covariances(self) -> np.ndarray:
        """The values of `vcov`: the slopes' part, plus that of the response's mean."""
        check_covariance_fits(len(self.design_columns))
        sigma, _ = self._sigma_and_df()
        of_mean, of_columns, units = self._combinations()
        matrix = self._covariance.times(of_columns) @ of_columns.T
        matrix += self._solution.mean_variance * np.outer(of_mean, of_mean)
        symmetric = (matrix + matrix.T) / 2
        # The matrix is over σ², and each coefficient is divided by its unit. Both are put back.
        units = units * sigma
        return symmetric * units * units[:, None]

    def _errors(self) -> np.ndarray:
        """The coefficients' standard errors, without forming their whole covariance matrix.

        Undoing a shift of origin mixes the coefficients, so only then are their combinations
        needed.
        """
        solution = self._solution
        sigma, _ = self._sigma_and_df()
        if self._shift is not None:
            of_mean, of_columns, units = self._combinations()
            variances = self._covariance.variances(of_columns) + solution.mean_variance * of_mean**2
            return sigma * units * np.sqrt(variances)
        # Wide data has no room for a matrix of the coefficients by the columns.
        of_slopes = np.sqrt(self._covariance.diagonal()[self.design_columns]) / solution.length
        # The intercept is the prediction at x = 0, and `zero` is that row in standard columns.
        of_intercept = np.sqrt(self._variance()(solution.zero)[0])
        return sigma * self._by_coefficient(of_intercept, of_slopes)

    def _combinations(self) -> _Combinations:
        """Each of the caller's coefficients, in terms of the response's mean and the problem's.

        The covariance is known for those, so this carries it over to the caller's coding.
        """
        solution = self._solution
        columns = self.design_columns
        # How each coefficient depends on the response's mean, and on each standard slope.
        slopes = np.pad(np.diag(1 / solution.length), ((0, 0), (1, 0)))
        # The intercept is the response's mean plus the slopes' prediction at x = 0, which is
        # `zero`.
        dependence = self._by_coefficient(np.r_[1.0, solution.zero[0]], slopes)
        of_mean = dependence[:, 0]

        mixing = self._covariance.mixing
        of_design = np.zeros((len(dependence), mixing.shape[0]))
        of_design[:, columns] = dependence[:, 1:]
        p = self.selection.factor.p
        if of_design.shape[1] > p:  # each coefficient also gets what is passed on to it
            # Those places follow the p columns, with the intercept's first.
            passed_on = p + np.r_[0, 1 + columns]
            of_design[np.arange(len(of_design)), passed_on] = 1 / self._y_length
        # The length of each coefficient's whole combination.
        units = np.hypot(lengths(np, of_design.T), of_mean)
        return _Combinations(of_mean / units, (of_design / units[:, None]) @ mixing, units)
