"""What a logistic or Poisson model says of its own rows: residuals, influence and plots."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.results.glm.model import GlmModel
from gpusel.results.glm.scores import Roc, risk_groups, roc_curve
from gpusel.rounding import FULL_LEVERAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINOMIAL_PLOTS = ("roc", "calibration")
_CALIBRATION_GROUPS = 10


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmDiagnostics(GlmModel):
    """Its `residuals` are the responses less their fitted means."""

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve of the fitted rows. NaN for counts."""
        return self._roc().area if self._family.is_binomial else np.nan

    @property
    def deviance_residuals(self) -> pd.Series:
        """Their squares add up to the deviance."""
        return self._rows["deviance"].rename("deviance_residual").copy()

    @property
    def pearson_residuals(self) -> pd.Series:
        """Each residual over its standard deviation, for a dispersion of 1."""
        return self._rows["pearson"].rename("pearson_residual").copy()

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix under the working weights; NaN for a separated row."""
        return self._rows["leverage"].copy()

    @property
    def standardized_residuals(self) -> pd.Series:
        """Each deviance residual over its standard error; NaN at weight 0 or leverage 1."""
        return self._standardised("deviance").rename("standardized")

    @property
    def cooks_distance(self) -> pd.Series:
        leverage = self._rows["leverage"]
        distance = self._standardised("pearson") ** 2 * leverage / ((1 - leverage) * self.q)
        return distance.rename("cooks_distance")

    def plot(self, kind: str = "residuals", ax: Axes | None = None) -> Axes:
        """Draw a diagnostic of the fitted rows.

        Parameters
        ----------
        kind
            "residuals", "qq", "scale_location", "leverage" or "observed". A binomial model also has
            "roc" and "calibration".

        >>> ax = logistic.plot("roc")
        """
        from gpusel.results.plots.binomial import plot_calibration, plot_roc
        from gpusel.results.plots.fit import PLOTS, plot_fit

        kinds = (*PLOTS, *_BINOMIAL_PLOTS) if self._family.is_binomial else tuple(PLOTS)
        if kind not in kinds:
            raise InputError(
                f"The family {self.family!r} has no plot {kind!r}. Use one of {listed(kinds)}."
            )
        if kind == "roc":
            return plot_roc(ax, *self._roc(), self.auc)
        if kind == "calibration":
            return plot_calibration(ax, *self._calibration())
        rows = self._rows.assign(
            standardized=self.standardized_residuals.array, cook=self.cooks_distance.array
        )
        if kind == "residuals":
            # Pearson's residuals are weighted already, so each weight becomes 1, or stays 0.
            rows = rows.assign(residual=rows["pearson"].array, weight=np.sign(rows["weight"].array))
        ax = plot_fit(ax, kind, rows, self._response.name, self.q)
        if kind == "residuals":
            ax.set_ylabel("Pearson residual")
        return ax

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """Each row's fitted mean, residuals, leverage and prior weight, for the diagnostics."""
        fitted = self._fitted_rows
        rows = fitted.rows
        means = self._family.mean(self._fitted_links())
        pearson = fitted.pearson_residuals
        # A row of weight 0 may have an infinite deviance, and 0 times that would be NaN.
        counted_means = np.where(rows.prior > 0, means, rows.y)
        deviances = rows.prior * self._family.unit_deviance(rows.y, counted_means)
        variances = self._variances_of(rows.x, self._working.variance)
        leverage = fitted.working_weights * variances
        # A leverage that is 1 but for rounding becomes exactly 1, which the other diagnostics test
        # for.
        leverage[leverage > FULL_LEVERAGE] = 1.0
        leverage[fitted.solution.separated] = np.nan
        columns = {
            "fitted": means,
            "residual": rows.y - means,
            "pearson": pearson,
            "deviance": np.sign(pearson) * np.sqrt(deviances),
            "leverage": leverage,
            "weight": rows.prior,
        }
        return pd.DataFrame(columns, index=self.selection.design.rows.labels())

    def _standardised(self, residual: str) -> pd.Series:
        """The "deviance" or the "pearson" residuals, each over its standard error.

        It is NaN where the weight is 0 or the leverage is 1.
        """
        rows = self._rows
        has_error = (rows["leverage"] < 1) & (rows["weight"] > 0)
        variances = self.dispersion * (1 - rows["leverage"]).where(has_error)
        return rows[residual] / variances**0.5

    def _roc(self) -> Roc:
        """The ROC curve of the fitted rows."""
        fitted = self._fitted_rows
        return roc_curve(fitted.solution.predictor, fitted.rows.y, fitted.rows.prior)

    def _calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points of the calibration plot, which has one for each group of similar risk.

        The arrays hold each group's predicted share of events, its observed share, and its number
        of trials.
        """
        rows = self._fitted_rows.rows
        links = self._fitted_rows.solution.predictor
        groups = risk_groups(links, rows.prior, _CALIBRATION_GROUPS)
        trials = np.array([rows.prior[group].sum() for group in groups])
        expected = [rows.prior[group] @ self._family.mean(links[group]) for group in groups]
        observed = [rows.prior[group] @ rows.y[group] for group in groups]
        return expected / trials, np.clip(observed / trials, 0, 1), trials
