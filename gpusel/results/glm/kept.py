"""What an average needs to know of a Selection of logistic or Poisson models."""

from abc import abstractmethod

import numpy as np

from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.response import Response
from gpusel.results.subsets.selection import Selection
from gpusel.subsets.problem import Problem


class GlmModels(Selection[Problem, GlmFit]):
    response: Response

    @property
    @abstractmethod
    def _separated(self) -> np.ndarray:
        """Which rows of the table are separated."""

    def _are_plain(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows of the table are neither separated nor have an aliased column."""
        models = self.outcome.models.take(rows)
        widths = np.array([len(term.columns) for term in self.design.terms.items], dtype=np.intp)
        # No column is aliased if a model has as many columns as its size.
        return (models.members @ widths == models.size) & ~self._separated[rows]
