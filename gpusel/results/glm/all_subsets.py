"""The Selection that comes of fitting every logistic or Poisson model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION, Criterion
from gpusel.docstrings import documented
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.selection import GlmSelection
from gpusel.results.subsets.every_model import EveryModel
from gpusel.results.tables import column_of
from gpusel.subsets.models import Outcome
from gpusel.subsets.problem import Problem


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmAllSubsets(EveryModel[Problem, GlmFit], GlmSelection):
    """Every valid model or, with `nbest`, the best few of each size.

    `spread` and `average` cover all the models either way.
    """

    weighted_by: Criterion = DEFAULT_CRITERION
    every: Outcome | None = None
    """All the models, if the table does not hold them all."""

    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Any:
        self._check_complete()
        # The average needs every model, so it is made from a selection whose table has them all.
        whole = self if self.every is None else replace(self, outcome=self.every, every=None)
        return whole._average(criterion, g, model_prior)

    @cached_property
    def _counts_by_size(self) -> np.ndarray:
        """How many models of each size, from 0, were fitted."""
        return np.bincount((self.every or self.outcome).models.size)

    def _spread_of_shares(self, name: Criterion, sizes: np.ndarray) -> np.ndarray:
        """(3, sizes): the least, the mean and the greatest share of the deviance at these sizes.

        `spread` turns them into the statistic `name`. Every statistic is linear in the deviance, so
        the same mean serves them all.
        """
        models = (self.every or self.outcome).models
        by_size = [models.loss[models.size == size] for size in sizes]
        return np.array([(each.min(), each.mean(), each.max()) for each in by_size]).T

    def _printed_statistics(self) -> list[str]:
        separated = ["separated"] if self._separated.any() else []
        return ["deviance", "explained", column_of(self.criterion), *separated]
