"""The CrossValidation of a logistic or Poisson search, which goes by the deviance."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.resampling.cross_validation import CrossValidation
from gpusel.results.glm.selection import GlmSelection
from gpusel.results.text.printing import counted


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmCrossValidation(CrossValidation):
    """The held-out deviance of the search, by size. Its `squares` are sums of deviances."""

    _error_name: ClassVar[str] = "deviance"
    _error_label: ClassVar[str] = "mean deviance"

    selection: GlmSelection
    aucs: np.ndarray = field(kw_only=True)
    """(sizes,): the folds' mean AUC."""
    n_separated: np.ndarray = field(kw_only=True)
    """(sizes,): in how many folds the model is separated."""

    @property
    def family(self) -> str:
        return self.selection.family

    @property
    def table(self) -> pd.DataFrame:
        """Each `size`, its mean held-out `deviance`, and the standard error `se` of that.

        A binomial table has the folds' mean `auc`. `separated` counts the folds whose model is.
        """
        table = super().table
        if self._is_binomial:
            table["auc"] = self.aucs
        table["separated"] = self.n_separated
        return table

    @property
    def _is_binomial(self) -> bool:
        return self.selection.response.family.is_binomial

    @property
    def _criteria_columns(self) -> list[str]:
        return [*super()._criteria_columns, *(["auc"] if self._is_binomial else [])]

    def _printed_table(self) -> pd.DataFrame:
        return self.table if self.n_separated.any() else self.table.drop(columns="separated")

    def _own_notes(self) -> Iterator[str]:
        """The printout's remarks on a missing AUC, separated models and infinite deviances."""
        if self._is_binomial and np.isnan(self.aucs).all():
            yield "There is no AUC, since no fold holds out both outcomes."
        if self.n_separated.any():
            yield (
                "`separated` counts the folds whose model is separated. In its limit, such a model "
                "predicts some rows with certainty."
            )
        n_infinite = int(np.isinf(self._curve[0]).sum())
        if n_infinite:
            yield (
                f"At {counted(n_infinite, 'size')} a model was certain and wrong, so the deviance "
                "is infinite, and the advised size may have won only by that. Pool rare levels, "
                "or exclude the terms that separate."
            )

    @property
    def data_notes(self) -> list[str]:
        return list(self.selection.data_notes)
