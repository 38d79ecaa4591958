"""The Selection that comes of fitting every model by least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.backend import NUMPY
from gpusel.criteria import DEFAULT_CRITERION, LIKELIHOODS, Criterion
from gpusel.docstrings import documented
from gpusel.least_squares.enumeration.all_models import Spread
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.subsets.every_model import EveryModel
from gpusel.results.subsets.kept import TableRows
from gpusel.results.tables import column_of
from gpusel.subsets.goal import make_effort
from gpusel.subsets.models import ran_on

if TYPE_CHECKING:
    from gpusel.results.average.average import Average


@documented
@dataclass(frozen=True, repr=False, eq=False)
class AllSubsets(EveryModel[Any, Fit], LinearSelection):
    """Every valid model or, if there are too many, the best few of each size.

    `spread` and `average` cover all the models either way.
    """

    tallied: Spread | None = None
    """The spread of the RSS, if the table does not hold every model."""
    press: np.ndarray | None = None
    threads: int | None = None
    weighted_by: Criterion = DEFAULT_CRITERION

    @property
    def ran_on(self) -> str:
        """Every model is fitted on the back end."""
        return ran_on(self.n_models if self.design.backend.name == "cupy" else 0)

    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> "Average":
        from gpusel.results.average.making import average_of_all
        from gpusel.results.average.priors import make_prior

        criterion = self._weighing(criterion, g)
        prior = make_prior(self.problem, criterion, g, model_prior)
        self._check_complete()
        if criterion != "g":
            self.best(criterion)  # which says why, if no model has a finite value
        threads = self.threads if threads is None else threads
        return average_of_all(self, criterion, prior, make_effort(threads, client, None, progress))

    def table_rows(self, rows: TableRows = slice(None)) -> dict[str, np.ndarray]:
        columns = super().table_rows(rows)
        return columns if self.press is None else {**columns, "press": self.press[rows]}

    @cached_property
    def _counts_by_size(self) -> np.ndarray:
        """How many models of each size, from 0, were fitted."""
        if self.tallied is None:
            return np.bincount(self.outcome.models.size)
        return self.tallied.models.astype(np.int64)

    @cached_property
    def _spread(self) -> Spread:
        """The summary of all the models' RSS by size, from the table if it holds every model."""
        if self.tallied is not None:
            return self.tallied
        models = self.outcome.models
        spread = Spread.empty(NUMPY, self.problem.full_size + 1)
        spread.add_models(NUMPY, models.size, models.loss)
        return spread

    def _spread_of_shares(self, name: Criterion, sizes: np.ndarray) -> np.ndarray:
        """(3, sizes): the least, a middle and the greatest share of the RSS at these sizes.

        The middle one is the share at which the statistic `name` has its mean over the models.
        `spread` turns all three into that statistic.
        """
        count, least, greatest, total, total_log = (part[sizes] for part in self._spread)
        # A criterion is linear in the RSS or in its logarithm, so a mean of the RSS gives its own.
        is_logarithmic = name in LIKELIHOODS or not isinstance(name, str)
        mean = np.exp(total_log / count) if is_logarithmic else total / count
        # Rounding must not take the mean outside the range.
        return np.array([least, np.clip(mean, least, greatest), greatest])

    def _printed_statistics(self) -> list[str]:
        """The statistics in the printout. Cp is left out if there is no error variance for it."""
        cp = [] if np.isnan(self.problem.scale.sigma2) else ["cp"]
        return ["rss", "adj_r2", *cp, column_of(self.criterion), "press"]
