"""The Selection of a least-squares search, whose models are Fits and can be averaged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.least_squares.scale import PenalisedScale
from gpusel.results.linear.fit import Fit
from gpusel.results.linear.penalised import PenalisedFit
from gpusel.results.subsets.selection import Selection
from gpusel.results.text import wording

if TYPE_CHECKING:
    from gpusel.results.average.average import Average

# Up to so many models, each is fitted on its own, which also refines its coefficients.
_MOST_FITS = 64


@documented
@dataclass(frozen=True, repr=False, eq=False)
class LinearSelection(Selection[Any, Fit]):
    """The best models of each size or, after a search by one criterion, the best overall."""

    @property
    def k(self) -> float:
        """The ridge parameter of the search."""
        return self.problem.scale.k

    @property
    def ar1(self) -> float | None:
        """The errors' autocorrelation, as given or estimated; None without `ar1=`."""
        return self.factor.ar1

    def at(self, row: int, criterion: Criterion | None = None) -> Fit:
        kind = PenalisedFit if isinstance(self.problem.scale, PenalisedScale) else Fit
        return kind(self, row, criterion)

    def _log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        """The log-likelihood of some rows of the table, from AIC = 2 parameters - 2 ln L."""
        scale = self.problem.scale
        parameters = self.outcome.models.size[rows].astype(np.int64) + scale.intercept
        # `other_parameters` counts those that are no coefficients, such as σ².
        return parameters + scale.other_parameters - self.statistic("aic", rows) / 2

    def _coefficients(self, rows: np.ndarray) -> pd.DataFrame:
        """The coefficients of some rows of the table, with NaN where a model lacks one.

        A few models are fitted one by one, and many are solved as one stack, which is faster.
        """
        one_by_one = super()._coefficients
        # Without an intercept, which factor has a coefficient for every level depends on the model.
        if len(rows) <= _MOST_FITS or self.design.terms.constant is not None:
            return one_by_one(rows)
        from gpusel.results.linear_subsets.many_fits import coefficients_of_many

        models = self.outcome.models.take(rows)
        factor = self.factor.to_host()
        return coefficients_of_many(
            self.design, factor, models, self.k, lambda some: one_by_one(rows[some])
        )

    def _own_notes(self) -> list[str]:
        return wording.correlation_notes(self.factor.correlation)

    def _about_winner(self, winner: Fit) -> list[str]:
        """What the printout says of the model that the criterion chooses."""
        return ["This model fits exactly."] if winner.exact else []

    def _average(self, criterion: Criterion | None, g: float | None, model_prior: Any) -> "Average":
        """The average of the table's models, for `average`, whose arguments these are."""
        from gpusel.results.average.making import average_of_table
        from gpusel.results.average.priors import make_prior

        criterion = self._weighing(criterion, g)
        if criterion != "g" and not (self.statistic(criterion) < np.inf).any():
            raise self._no_winner(criterion)
        prior = make_prior(self.problem, criterion, g, model_prior)
        return average_of_table(self, criterion, prior)

    def _weighing(self, criterion: Criterion | None, g: float | None) -> Criterion:
        """The checked criterion by which an average weighs the models, or "g" for Zellner's prior.

        If the caller gave neither `criterion` nor `g`, it is this selection's criterion.
        """
        from gpusel.results.average.priors import check_weighing

        if criterion is None and g is None:
            criterion = self.criterion
        return self.problem.scale.resolve(check_weighing(criterion, g))
