"""The Selection of a logistic or Poisson search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.glm.fitting import fit_columns
from gpusel.glm.scale import DevianceScale
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.kept import GlmModels
from gpusel.results.glm.many_fits import ManyFits
from gpusel.results.glm.maximum import rows_of
from gpusel.results.glm.response import Response
from gpusel.results.glm.separated import mark_separated
from gpusel.results.tables import coefficient_labels

# Up to so many models, the table of coefficients fits each on its own.
_MOST_FITS = 4


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmSelection(GlmModels):
    """The best models of each size or, after a search by one criterion, the best overall.

    Its `factor` is that of the columns under the prior weights, and its `problem` holds no rows.
    """

    response: Response

    @property
    def family(self) -> str:
        return self.response.family.name

    @property
    def dispersion(self) -> float:
        """The dispersion that all the models' criteria share.

        It is 1 unless the family is quasi.
        """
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
        """A mask of the table's rows whose models are separated."""
        return mark_separated(self.outcome.models.members, self._separates)

    def _separates(self, members: np.ndarray) -> bool:
        """Whether the model with this mask of terms is separated, which takes a fit to find out."""
        columns = self.design.terms.columns(np.flatnonzero(members))
        rows = rows_of(self.design, np.array(columns, dtype=np.intp))
        every = np.arange(len(columns))
        solution = fit_columns(rows, every, self.response.family, self.design.intercept)
        return bool(solution.separated.any())

    def _coefficients(self, rows: np.ndarray) -> pd.DataFrame:
        """The coefficients of some rows of the table, with NaN where a model lacks one.

        If they are many, the plain models are fitted together, and only the separated or aliased
        ones on their own.
        """
        design = self.design
        # Without an intercept, which factor has a coefficient for every level depends on the model.
        if len(rows) <= _MOST_FITS or design.terms.constant is not None:
            return super()._coefficients(rows)
        members = self.outcome.models.members[rows]
        terms = np.flatnonzero(members.any(axis=0)).tolist()
        names = [design.terms.column_names[column] for column in design.terms.columns(terms)]
        labels = coefficient_labels(names, design.intercept)
        is_plain = self._are_plain(rows)
        many = ManyFits(design, self.factor, self.response.family, terms, members[is_plain])
        values = np.full((len(rows), len(labels)), np.nan)
        coefficients = many.coefficients @ many.recoding(design.shift).T
        values[is_plain] = np.where(many.held, coefficients, np.nan)
        values[~is_plain] = super()._coefficients(rows[~is_plain]).reindex(columns=labels)
        return pd.DataFrame(values, columns=labels)

    def _average(self, criterion: Criterion | None, g: float | None, model_prior: Any) -> Any:
        from gpusel.results.glm.average import average_of_models

        return average_of_models(self, criterion, g, model_prior)

    def _printed_columns(self, ranks: np.ndarray) -> list[str]:
        """The usual columns, with `separated` before the terms if any model is separated."""
        *first, terms = super()._printed_columns(ranks)
        return [*first, "separated", terms] if self._separated.any() else [*first, terms]

    def _log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        """The log-likelihood of some rows of the table.

        For a quasi family it is that of the family without a dispersion, as in MuMIn.
        """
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
