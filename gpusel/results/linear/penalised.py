"""The Fit of a search with k > 0. It has coefficients, predictions and residuals, and no more."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.least_squares.scale import refuse_when_penalised
from gpusel.results.base.model import Predictions
from gpusel.results.linear.fit import Fit
from gpusel.results.linear.hypotheses import Effects
from gpusel.results.text.printing import TextTable


@dataclass(frozen=True, repr=False, eq=False)
class PenalisedFit(Fit):
    """A ridge regression on the chosen terms.

    Whatever only least squares defines is NaN, is left out of tables, or raises an InputError.
    """

    @property
    def exact(self) -> bool:
        return False

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`."""
        return self.coef.to_frame()

    @property
    def caveat(self) -> str:
        return ""

    def confint(self, level: float = 0.95) -> NoReturn:
        refuse_when_penalised("confint")

    def robust(self, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse_when_penalised("robust")

    def selective(self, *arguments: Any, **keywords: Any) -> NoReturn:
        refuse_when_penalised("selective")

    def to_statsmodels(self) -> NoReturn:
        refuse_when_penalised("to_statsmodels")

    @cached_property
    def _estimates(self) -> np.ndarray:
        """The values of `coef`. They solve no least-squares problem, so they are not refined."""
        return self._by_coefficient(*self._solution.coefficients())

    def _statistic(self, name: Criterion) -> float:
        """The penalised RSS, or NaN for any other statistic, since those assume least squares."""
        return super()._statistic(name) if name == "rss" else np.nan

    def _predictions(self, new: Any, offset: Any, unseen: str) -> Predictions:
        """The predictions of a Fit, except that asking for their intervals raises."""
        values = super()._predictions(new, offset, unseen).values
        return Predictions(values, lambda: refuse_when_penalised("interval"))

    @cached_property
    def _effects(self) -> Effects:
        refuse_when_penalised("anova")

    def _summary_table(self, level: float) -> pd.DataFrame:
        return self.table

    def _summary_statistics(self, level: float) -> list[str | TextTable]:
        return []

    def _standardised_rows(self, kind: str) -> NoReturn:
        refuse_when_penalised(kind)
