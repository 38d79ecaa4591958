"""The Fit: one least-squares model, with all that `lm` would tell of it.

Its numbers come from `estimates`, `inference` and `diagnostics`. This file presents them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.results.base import intervals
from gpusel.results.linear.diagnostics import FitDiagnostics
from gpusel.results.linear.inference import FitInference
from gpusel.results.text import wording
from gpusel.results.text.printing import (
    Report,
    TextTable,
    table_of,
)


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Fit(FitInference, FitDiagnostics):
    """A linear model, fitted to exactly the rows of the call that it came from.

    Series and frames are new at each call, and the caller's to change. After a search with
    k > 0, whatever only least squares defines is NaN, or left out of tables.
    """

    def summary(self, level: float = 0.95) -> Report:
        """The coefficients with their tests and confidence limits, and the fit's statistics.

        >>> text = fit.summary()
        """
        shown = self.printed
        digits = wording.digits_about(shown.origins)
        table = wording.coefficient_table(shown._summary_table(level), digits)
        statistics = self._summary_statistics(level)
        return Report.of(
            [self.formula, self.origin_note, table, *statistics, *self.notes, self.caveat]
        )

    def to_statsmodels(self) -> Any:
        """The same fit on the same rows, for statsmodels' tests, diagnostics and tables.

        Returns
        -------
        RegressionResults
            Of an OLS, WLS or GLS, with any robust errors. Its response is less the offset, and it
            lacks the aliased columns and the rows of weight 0. It knows its terms, so `anova_lm`
            takes it, and its `predict` takes a frame.

        >>> round(float(fit.to_statsmodels().rsquared), 4)
        0.8302
        """
        from gpusel.results.linear import export

        recoding = pd.DataFrame(self._recoding(), self._labels())
        results = export.to_statsmodels(
            self._model("statsmodels"), self._members, recoding, self.rss
        )
        if self.sandwich is not None:
            known = recoding.notna().all(axis=1).to_numpy()
            vcov = self.vcov.to_numpy()[np.ix_(known, known)]
            export.set_covariance(results, self.sandwich.name, vcov, self.df_t)
        return results

    def _summary_table(self, level: float) -> pd.DataFrame:
        """The summary's table of coefficients, with confidence limits at this level."""
        return intervals.with_limits(self.table, self.confint(level))

    def _summary_statistics(self, level: float) -> list[str | TextTable]:
        """What the summary has below its coefficients: statistics, and tests of the whole fit.

        `level` is that of the confidence limits, which one sentence names.
        """
        names = ["sigma", "r2", "adj_r2", "cp", "aic", "aicc", "bic", "bicc", "ebic"]
        if self.selection.is_given:  # Cp and the extended BIC refer to a search's candidates
            names = [name for name in names if name not in ("cp", "ebic")]
        if self.criterion == "ebicc":
            names.append("ebicc")
        parts: list[str | TextTable] = [
            table_of({name: [getattr(self, name)] for name in names}, digits=5),
            wording.limits_note(level),
            self._overall_note(),
        ]
        durbin_watson = self.cheap_durbin_watson
        if not np.isnan(durbin_watson):
            parts.append(f"Durbin-Watson statistic: {durbin_watson:.3f}.")
        return parts

    def _overall_note(self) -> str:
        """The summary's sentence on the F test of all the terms, or "" if there is no such test."""
        test = self.overall_test
        if np.isnan(test.F):
            return ""
        return (
            f"Overall test: F = {test.F:.4g} on {test.df:,} and {test.df_denominator:,} degrees of "
            f"freedom; {wording.p_statement(test.p)}."
        )

    def _own_notes(self) -> list[str]:
        """The printout's remarks on the errors, an exact fit, aliased columns and a baseline."""
        notes = self._error_notes()
        if self.exact:
            notes.append(wording.EXACT_FIT)
        return [*notes, *self._coefficient_notes()]
