"""The Selection of a logistic or Poisson search."""

from collections.abc import Sequence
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
        return self._scale.dispersion

    def at(self, row: int, criterion: Criterion | None = None) -> GlmFit:
        fit = GlmFit(self, row, criterion)
        fit.coef  # noqa: B018  # at once, since large inputs are not copied, and may change
        return fit

    @property
    def data_notes(self) -> Sequence[str]:
        return [*self.response.notes, *self.design.notes]

    def table_rows(self, rows: Any = slice(None)) -> dict[str, np.ndarray]:
        return super().table_rows(rows) | {"separated": self._separated[rows]}

    @property
    def _scale(self) -> DevianceScale:
        assert isinstance(self.problem.scale, DevianceScale)
        return self.problem.scale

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

    def _log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        """For a quasi family it is that of the family without a dispersion, as in MuMIn."""
        return self._scale.log_likelihood(self.statistic("deviance", rows))

    def _own_notes(self) -> list[str]:
        if not self._separated.any():
            return []
        return [
            "A separated model fits some rows exactly, as its coefficients go to infinity. It "
            "competes with the deviance of that limit."
        ]

    def _about_winner(self, winner: GlmFit) -> list[str]:
        return winner.cautions
