"""A Fit's tests of terms, and its errors and limits under other assumptions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.results.base import intervals
from gpusel.results.base.term_columns import check_sequential, term_columns
from gpusel.results.linear import whitened
from gpusel.results.linear.estimates import FitEstimates
from gpusel.results.linear.hypotheses import Effects, FTest, anova_frame
from gpusel.results.text import wording
from gpusel.results.text.report_table import ReportTable


@documented
@dataclass(frozen=True, repr=False, eq=False)
class FitInference(FitEstimates):
    def anova(self, sequential: bool = False) -> ReportTable:
        """An F test of each whole term, such as all the levels of a factor.

        By default each term is tested after all the others, as in R's `drop1`. A term within an
        interaction, which `drop1` skips, is tested after those that do not contain it. Those are
        the tests of type II. After `robust`, they are Wald's tests with its errors.

        Parameters
        ----------
        sequential
            Test each term after only those before it, as R's `anova` does.

        Returns
        -------
        ReportTable
            A frame with each term's `df`, `sum_sq`, `F` and `p`.

        >>> table = gpusel.fit("mpg ~ wt + factor(cyl)", cars).anova()
        """
        terms = term_columns(self.selection.design, self._members)
        if check_sequential(sequential):
            tests = self._effects.in_sequence(terms)
            order = "Each term is tested after those above it"
        else:
            tests = self._effects.of_each_term(terms)
            order = "Each term is tested after all that do not contain it"
        notes = [f"{order}, on {self.df_t:,} denominator degrees of freedom."]
        notes += [*self._error_notes(), wording.EXACT_FIT if self.exact else self.caveat]
        title = f"F tests of the terms in {self.formula}"
        return ReportTable.of(anova_frame(terms, tests), title, [note for note in notes if note])

    @property
    def overall_test(self) -> FTest:
        """The F test that every coefficient but the intercept is 0."""
        return self._effects.overall()

    def robust(
        self,
        kind: str | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        time: Any = None,
        series: Any = None,
    ) -> Self:
        """This model, with standard errors that allow for unequal or correlated errors.

        Parameters
        ----------
        kind
            "HC0", "HC1", "HC2" or "HC3". By default "HC3", or "HC0" with `lags`.
        cluster
            A column's name, or a label for each row of the data, dropped ones included. Errors
            may then be correlated within a cluster. A list of two gives two-way clusters.
        lags
            Newey and West's errors, for a series that may be correlated over so many steps.
        time
            For `lags`, the dates or numbers that order the rows, as a column's name or as values.
            By default it is the search's `time`, or else the order of the rows.
        series
            For `lags`, labels such as a panel's firms, whose errors are independent.

        Returns
        -------
        Fit
            Its `table`, `vcov`, `confint` and intervals use the new errors.

        >>> table = fit.robust("HC3").table
        """
        from gpusel.results.linear.robust import RobustOptions, make_sandwich

        if self.exact or self.df_residual < 1:
            raise InputError("Robust errors need residuals, and this model fits exactly.")
        model = self._model("robust errors")
        options = RobustOptions(kind, cluster, lags, time, series)
        sandwich = make_sandwich(model, self.sigma, self._covariance_root(), options)
        return replace(self, sandwich=sandwich)

    def selective(
        self,
        level: float = 0.95,
        *,
        sigma2: float | None = None,
        time_limit: float | None = None,
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """P-values and confidence limits that allow for the search's having chosen this model.

        They are exact for normal errors of a known variance. Each coefficient takes one more
        search, under the same rules, for the models that would have won with another estimate.

        Parameters
        ----------
        sigma2
            The error variance, if it is known. By default it is the search's `sigma2`, or else
            that of the model of all terms, with Student's t for the normal distribution.
        time_limit
            Seconds after which it warns, and leaves the remaining coefficients NaN.

        Returns
        -------
        DataFrame
            `estimate`, `p`, `lower` and `upper`, by coefficient.

        >>> table = fit.selective()
        """
        from gpusel.results.linear.selective import selective_table
        from gpusel.subsets.goal import make_effort

        effort = make_effort(threads, client, time_limit, progress)
        intervals.check_level(level)
        return selective_table(self, level, sigma2, effort)

    @property
    def caveat(self) -> str:
        """What the summary says of its p-values and intervals."""
        if self.exact or self.selection.is_given:
            return ""
        has_remedy = self.sandwich is None and self._is_proved_winner
        return wording.after_selection(has_remedy)

    @cached_property
    def _effects(self) -> Effects:
        """The model's effects, from which all its F tests are made."""
        factor = self.selection.factor.to_host()
        model = whitened.LeastSquares(
            self.selection.design, factor, self.design_columns, self._solution
        )
        return Effects(model, np.nan if self.exact else self.sigma, self.df_t, self.sandwich)

    def _error_notes(self) -> list[str]:
        """The sentences that say if the errors are correlated, or the standard errors robust."""
        notes = wording.correlation_notes(self.selection.factor.correlation)
        if self.sandwich is not None:
            notes.append(f"Standard errors are robust: {self.sandwich.name}.")
        return notes
