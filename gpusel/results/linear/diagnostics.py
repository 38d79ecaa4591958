"""What a Fit's residuals and leverages say. These read the rows again."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.results.linear import row_statistics, whitened
from gpusel.results.linear.estimates import FitEstimates
from gpusel.results.text import wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes


# A summary reads so many cells again for the Durbin-Watson statistic, and no more.
_MOST_CELLS = 1 << 22


@documented
@dataclass(frozen=True, repr=False, eq=False)
class FitDiagnostics(FitEstimates):
    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix; under GLS, of V⁻¹X(X'V⁻¹X)⁻¹X'V⁻¹ over that of V⁻¹."""
        return self._deletions["leverage"].copy()

    @property
    def standardized_residuals(self) -> pd.Series:
        """Each residual over its standard error; NaN at weight 0, leverage 1 or an exact fit."""
        rows = self._deletions
        # `scaled` is the weighted residual, or its counterpart under GLS, and this is its standard
        # error.
        spread = self.sigma * np.sqrt((1 - rows.leverage).where(rows.leverage < 1))
        scaled = rows.scaled.where(rows.weight > 0)
        if self.exact:
            spread = np.nan
        return (scaled / spread).rename("standardized")

    @property
    def cooks_distance(self) -> pd.Series:
        leverage = self._deletions.leverage
        distance = self.standardized_residuals**2 * leverage / ((1 - leverage) * self.q)
        return distance.rename("cooks_distance")

    @cached_property
    def press(self) -> float:
        """The weighted sum of squared leave-one-out errors; infinite if a leverage is 1."""
        wording.check_independent("PRESS", self.selection.factor.correlation)
        self.selection.design.rows.check_replay("PRESS")
        return row_statistics.press(self.selection.design, self.design_columns, self._solution)

    @cached_property
    def durbin_watson(self) -> float:
        """Of the weighted and whitened residuals, in the rows' order. It is near 2 if they are
        independent, and near 0 if neighbours are alike."""
        if self.exact:
            return np.nan
        return whitened.durbin_watson(self._model("the Durbin-Watson statistic"))

    @property
    def cheap_durbin_watson(self) -> float:
        """`durbin_watson` if it is known or its rows are few and at hand, and else NaN."""
        cells = self.n * len(self.selection.design.terms.column_names)
        # A cached property is among the instance's variables once it has been computed.
        is_known = "durbin_watson" in vars(self)
        if cells > _MOST_CELLS and not is_known:
            return np.nan
        try:
            return self.durbin_watson
        # The rows are no longer at hand.
        except InputError:
            return np.nan

    def plot(self, kind: str = "residuals", ax: Axes | None = None) -> Axes:
        """Draw a diagnostic of the residuals.

        Parameters
        ----------
        kind
            "residuals", "qq", "scale_location", "leverage" or "observed".

        >>> ax = fit.plot("qq")
        """
        from gpusel.results.plots.fit import PLOTS, STANDARDISED, plot_fit

        if kind not in PLOTS:
            raise InputError(f"Unknown plot {kind!r}. Use one of {listed(PLOTS)}.")
        rows = self._standardised_rows(kind) if kind in STANDARDISED else self._rows
        return plot_fit(ax, kind, rows, self.selection.design.responses[0], self.q)

    def _standardised_rows(self, kind: str) -> pd.DataFrame:
        """`_deletions`, with the standardised residuals and Cook's distances that plots need.

        `kind` names the plot, only so that a PenalisedFit can say which one it refuses.
        """
        return self._deletions.assign(
            standardized=self.standardized_residuals.array, cook=self.cooks_distance.array
        )

    @cached_property
    def _deletions(self) -> pd.DataFrame:
        """`_rows`, with the `leverage` and the `scaled` residual that diagnostics are made from.

        A scaled residual has the variance σ² (1 - leverage). For independent errors it is just the
        weighted residual.
        """
        rows = self._rows
        if self.selection.factor.correlation is None:
            return rows.assign(scaled=np.sqrt(rows.weight.array) * rows.residual.array)
        leverage, scaled = whitened.deletions(self._model("leverages"))
        return rows.assign(leverage=leverage, scaled=scaled)
