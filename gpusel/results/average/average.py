"""Model averaging: every model at once, each by its weight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion, criterion_name
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.reduction.least_squares import Solution
from gpusel.results.average.coordinates import Aliasing, make_coordinates
from gpusel.results.fit.fit import Fit
from gpusel.results.text.printing import (
    Printable,
    TextTable,
    counted,
    frame_table,
    joined,
    rows_used,
)
from gpusel.search.enumeration.all_models import checked_plan
from gpusel.search.enumeration.averaging import Sums, Weighting, make_weighting, weighted_sums
from gpusel.search.goal import Effort

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.subsets.all_subsets import AllSubsets


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Average(Printable):
    """The average of all the valid models, with weights in proportion to exp(-criterion / 2)."""

    selection: AllSubsets
    criterion: Criterion
    weighting: Weighting
    sums: Sums

    @property
    def inclusion(self) -> pd.Series:
        """Each term's inclusion probability: the weight of the models that hold it."""
        items = self.selection.problem.terms.items
        values = np.repeat(self._inclusion, [len(term.names) for term in items])
        return pd.Series(values, pd.Index(self.selection.candidates, name="term"), name="inclusion")

    @property
    def coef(self) -> pd.Series:
        """The averaged coefficients, in which a model without a column counts as 0."""
        return self._fit.coef

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, and its term's `inclusion` probability."""
        terms = self.selection.problem.terms
        owner = {column: t for t, term in enumerate(terms.items) for column in term.columns}
        inclusion = self._inclusion[[owner[column] for column in self._fit.design_columns]]
        inclusion = np.r_[[1.0] * self.selection.design.intercept, inclusion]
        return self.coef.to_frame().assign(inclusion=inclusion)

    @property
    def models(self) -> pd.DataFrame:
        """The selection's table with each model's `weight`, heaviest first."""
        models = self.selection.outcome.models
        weight = self.weighting.of(models.size, models.rss) / self.sums.weight
        table = self.selection.table.assign(weight=weight)
        order = np.argsort(self.selection.statistic(self.criterion), kind="stable")
        return table.iloc[order[np.argsort(-weight[order], kind="stable")]].reset_index(drop=True)

    @property
    def fitted(self) -> pd.Series:
        return self._fit.fitted

    @property
    def residuals(self) -> pd.Series:
        return self._fit.residuals

    def predict(self, new: Any = None, *, offset: Any = None) -> pd.Series:
        """The weighted mean of the models' predictions for new rows, or else the fitted rows.

        >>> predicted = every.average().predict(cars.head())
        """
        return self._fit.predict(new, offset=offset)

    def plot(self, kind: str = "inclusion", ax: Axes | None = None) -> Axes:
        """Draw the inclusion probabilities.

        Parameters
        ----------
        kind
            Only "inclusion".

        >>> ax = every.average().plot()
        """
        from gpusel.results.plots.plotting import share_bars

        if kind != "inclusion":
            raise InputError(f"Unknown plot {kind!r}. An average has only 'inclusion'.")
        label = f"Inclusion probability, by {criterion_name(self.criterion)}"
        return share_bars(self.inclusion, label, ax)

    def _parts(self) -> Iterator[str | TextTable]:
        every = self.selection
        yield (
            f"Average of {counted(every.n_models, 'model')} for {every.design.responses[0]}, "
            f"weighted by {criterion_name(self.criterion)}; {rows_used(every.n, every.n_dropped)}"
        )
        yield frame_table(self.table, digits=5)
        best = every.best(self.criterion)
        yield (
            f"The best model has {1 / self.sums.weight:.1%} of the weight: {joined(best.terms)}."
        )

    @property
    def _inclusion(self) -> np.ndarray:
        shares = np.minimum(self.sums.inclusion / self.sums.weight, 1.0)
        return np.where(self.selection.problem.forced, 1.0, shares)

    @cached_property
    def _fit(self) -> _MeanFit:
        weight, _, coefficients, passed_on = self.sums
        return _MeanFit(self.selection, 0, None, coefficients / weight, passed_on / weight)


@dataclass(frozen=True, repr=False, eq=False)
class _MeanFit(Fit):
    """All the terms with the averaged coefficients, for what a Fit knows of rows and labels."""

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
        factor, index = self.selection.factor.to_host(), self.design_columns
        blank, mixes = make_coordinates(factor, self.selection.problem)
        return replace(
            blank,
            origin=blank.origin[index],
            centre=blank.centre[index],
            length=blank.length[index],
            kept=np.arange(len(index)),
            beta=(mixes @ self.coefficients)[index] * factor.y_length[0],
            inverse=np.zeros((len(index), 0)),
            dependencies=blank.dependencies[index],
        )


def make_average(every: AllSubsets, criterion: Criterion, effort: Effort) -> Average:
    plan = checked_plan(every.problem, every.goal, effort, every.design.backend)
    weighting = make_weighting(plan, criterion, every.outcome.models)
    problem, shift = every.problem, every.design.shift
    aliased = plan.dependent or (shift is not None and problem.full_size < every.factor.p)
    aliasing = Aliasing(every.factor.to_host(), problem, shift) if aliased else None
    return Average(every, criterion, weighting, weighted_sums(plan, weighting, effort, aliasing))
