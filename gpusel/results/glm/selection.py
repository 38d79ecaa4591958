"""The Selection of a logistic or Poisson search."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.glm.fitting import fit_columns
from gpusel.glm.scale import DevianceScale
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.maximum import rows_of
from gpusel.results.glm.response import Response
from gpusel.results.glm.separated import mark_separated
from gpusel.results.subsets.selection import Selection
from gpusel.subsets.problem import Problem


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmSelection(Selection[Problem, GlmFit]):
    """The best models of each size or, after a search by one criterion, the best overall.

    Its `factor` is that of the columns under the prior weights, and its `problem` holds no rows.
    """

    response: Response

    @property
    def family(self) -> str:
        return self.response.family.name

    @property
    def dispersion(self) -> float:
        """The one that all the models' criteria share. It is 1 unless the family is quasi."""
        scale = self.problem.scale
        assert isinstance(scale, DevianceScale)
        return scale.dispersion

    def at(self, row: int, criterion: Criterion | None = None) -> GlmFit:
        return GlmFit(self, row, criterion)

    def table_rows(self, rows: Any = slice(None)) -> dict[str, np.ndarray]:
        return super().table_rows(rows) | {"separated": self._separated[rows]}

    def _log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        scale = self.problem.scale
        assert isinstance(scale, DevianceScale)
        return scale.log_likelihood(self.statistic("deviance", rows))

    @cached_property
    def _separated(self) -> np.ndarray:
        return mark_separated(self.outcome.models.members, self._separates)

    def _separates(self, members: np.ndarray) -> bool:
        columns = self.design.terms.columns(np.flatnonzero(members))
        rows = rows_of(self.design, np.array(columns, dtype=np.intp))
        every = np.arange(len(columns))
        solution = fit_columns(rows, every, self.response.family, self.design.intercept)
        return bool(solution.separated.any())

    def _printed_columns(self, ranks: np.ndarray) -> list[str]:
        *first, terms = super()._printed_columns(ranks)
        return [*first, "separated", terms] if self._separated.any() else [*first, terms]

    def _own_notes(self) -> list[str]:
        notes = self.response.notes
        if self._separated.any():
            notes.append(
                "A separated model fits some rows exactly, as its coefficients go to infinity. It "
                "competes with the deviance of that limit."
            )
        return notes
