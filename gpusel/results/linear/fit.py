"""The Fit: one model of a search, with all that `lm` would tell of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.backend import lengths
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, true_or_false
from gpusel.reduction.solutions import Solution, solve_model
from gpusel.results.base import intervals
from gpusel.results.base.term_columns import term_columns
from gpusel.results.linear import refinement, row_statistics, whitened
from gpusel.results.linear.hypotheses import Effects, FTest, anova_frame
from gpusel.results.linear.linear_model import LinearModel, Variance
from gpusel.results.linear.no_intercept import FirstFactor, first_factor, place_constant
from gpusel.results.subsets.chosen import ChosenModel, statistic_property
from gpusel.results.text import wording
from gpusel.results.text.printing import (
    Report,
    TextTable,
    frame_table,
    table_of,
)
from gpusel.results.text.report_table import ReportTable
from gpusel.rounding import EPS, NEARLY_EXACT_RSS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.linear.robust import Sandwich

# A summary reads so many cells again for the Durbin-Watson statistic, and no more.
_MOST_CELLS = 1 << 22


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Fit(ChosenModel, LinearModel):
    """A linear model, fitted to exactly the rows of the search that it came from.

    Series and frames are new at each call, and the caller's to change. After a search with
    k > 0, whatever only least squares defines is NaN, or left out of tables.
    """

    sandwich: Sandwich | None = field(default=None, kw_only=True)
    """What `robust` put in place of the usual standard errors."""

    rss = statistic_property("rss", "The weighted residual sum of squares, with any penalty.")
    rms = statistic_property("rms", "The residual mean square.")
    r2 = statistic_property("r2", "R².")
    adj_r2 = statistic_property("adj_r2", "The adjusted R².")
    cp = statistic_property("cp", "Mallows' Cp.")

    @property
    def df_t(self) -> int:
        """Those of t statistics and intervals: `df_residual`, or one less than the clusters."""
        return self.df_residual if self.sandwich is None else self.sandwich.df

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return float(np.sqrt(self.rms))

    @property
    def k(self) -> float:
        """The ridge parameter of the search."""
        return self.selection.problem.scale.k

    @cached_property
    def exact(self) -> bool:
        """Whether the residuals are nothing but rounding. Then there are no t or p-values."""
        share = self.selection.outcome.models.loss[self.row]
        if not 0 < share < NEARLY_EXACT_RSS:
            return bool(share == 0)
        # Far from zero, the data's own last digits are a larger share of its spread.
        factor, solution = self.selection.factor.to_host(), self._solution
        means = factor.x_mean[self.design_columns[solution.kept]]
        size = abs(factor.y_mean[0]) + abs(means) @ abs(solution.coefficients()[1])
        return bool(np.sqrt(self.rss / factor.sum_weights) <= EPS * size)

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `t`, `p` and `vif`."""
        error = self._errors()
        t = self._estimates / (np.nan if self.exact else error)
        columns = {
            "estimate": self._estimates,
            "std_error": error,
            "t": t,
            "p": intervals.two_sided_p(t, self.df_t),
            "vif": self._inflation(),
        }
        return pd.DataFrame(columns, index=self._labels(), copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        root = self.sigma * self._covariance_root()
        matrix = root @ root.T if self.sandwich is None else self.sandwich.covariance(root)
        return pd.DataFrame(matrix, index=self._labels(), columns=self._labels())

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix; under GLS, of V⁻¹X(X'V⁻¹X)⁻¹X'V⁻¹ over that of V⁻¹."""
        return self._deletions["leverage"].copy()

    @property
    def standardized_residuals(self) -> pd.Series:
        """Each residual over its standard error; NaN at weight 0, leverage 1 or an exact fit."""
        rows = self._deletions
        spread = self.sigma * np.sqrt((1 - rows.leverage).where(rows.leverage < 1))
        scaled = rows.scaled.where(rows.weight > 0)
        return (scaled * np.nan if self.exact else scaled / spread).rename("standardized")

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
        try:
            known = "durbin_watson" in vars(self)
            return self.durbin_watson if known or cells <= _MOST_CELLS else np.nan
        except InputError:
            return np.nan

    def robust(
        self,
        kind: str | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        time: Any = None,
        series: Any = None,
    ) -> Fit:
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
        from gpusel.results.linear.robust import Request, make_sandwich

        if self.exact or self.df_residual < 1:
            raise InputError("Robust errors need residuals, and this model fits exactly.")
        model = self._model("robust errors")
        request = Request(kind, cluster, lags, time, series)
        sandwich = make_sandwich(model, self.sigma, self._covariance_root(), request)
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
        return selective_table(self, self._solution, self._covariance_root(), level, sigma2, effort)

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

        unit = np.eye(1 + len(self._solution.kept))[:, 1 - self.selection.design.intercept :]
        recoding = pd.DataFrame(self._by_coefficient(unit[0], unit[1:]), self._labels())
        results = export.to_statsmodels(
            self._model("statsmodels"), self._members, recoding, self.rss
        )
        if self.sandwich is not None:
            known = recoding.notna().all(axis=1).to_numpy()
            vcov = self.vcov.to_numpy()[np.ix_(known, known)]
            export.set_covariance(results, self.sandwich.name, vcov, self.df_t)
        return results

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
        if true_or_false("sequential", sequential):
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

    def _summary_table(self, level: float) -> pd.DataFrame:
        return intervals.with_limits(self.table, self.confint(level))

    def _summary_statistics(self, level: float) -> list[str | TextTable]:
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
        test = self.overall_test
        if np.isnan(test.F):
            return ""
        return (
            f"Overall test: F = {test.F:.4g} on {test.df:,} and {test.df_denominator:,} degrees of "
            f"freedom; {wording.p_statement(test.p)}."
        )

    @property
    def caveat(self) -> str:
        """What the summary says of its p-values and intervals."""
        if self.exact or self.selection.is_given:
            return ""
        has_remedy = self.sandwich is None and self._is_proved_winner
        return wording.after_selection(has_remedy)

    @cached_property
    def _effects(self) -> Effects:
        factor = self.selection.factor.to_host()
        model = whitened.LeastSquares(
            self.selection.design, factor, self.design_columns, self._solution
        )
        return Effects(model, np.nan if self.exact else self.sigma, self.df_t, self.sandwich)

    @property
    def _likelihood_name(self) -> str:
        return "a normal likelihood"

    def _measures(self) -> dict[str, float]:
        return {"n": self.n, "sigma": self.sigma, "r2": self.r2, "adj_r2": self.adj_r2}

    def _error_notes(self) -> list[str]:
        """What is assumed of the errors, unless they are independent and equal."""
        notes = wording.correlation_notes(self.selection.factor.correlation)
        if self.sandwich is not None:
            notes.append(f"Standard errors are robust: {self.sandwich.name}.")
        return notes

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
        """`_deletions`, with the columns that the plot `kind` needs too."""
        return self._deletions.assign(
            standardized=self.standardized_residuals.array, cook=self.cooks_distance.array
        )

    def _own_notes(self) -> list[str]:
        notes = self._error_notes()
        if self.exact:
            notes.append(wording.EXACT_FIT)
        if len(self._aliased):
            notes.append(
                f"Not estimable, being aliased with other columns: {listed(self._aliased)}."
            )
        if wording.BASELINE in self._labels():
            notes.append(wording.ABOUT_BASELINE)
        return notes

    @property
    def _aliased(self) -> pd.Index:
        """The coefficients that the data cannot estimate."""
        return self._labels()[np.isnan(self._estimates)]

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.formula
        shown = self.printed
        yield self.origin_note
        yield frame_table(shown.coef.to_frame(), digits=wording.digits_about(shown.origins))
        yield from self.notes

    @cached_property
    def _members(self) -> list[int]:
        members = np.flatnonzero(self.selection.outcome.models.members[self.row]).tolist()
        return place_constant(
            self.selection.design.terms, members, self.selection.factor, self.size
        )

    @cached_property
    def _levels(self) -> FirstFactor | None:
        return first_factor(self.selection.design.terms, self.design_columns, self.selection.factor)

    @cached_property
    def _solution(self) -> Solution:
        return solve_model(self.selection.factor.to_host(), self.design_columns, self.size, self.k)

    @cached_property
    def _estimates(self) -> np.ndarray:
        if self.selection.factor.correlation is not None:  # the rows are not what was fitted
            return self._by_coefficient(*self._solution.coefficients())
        refined = refinement.coefficients(
            self.selection.design, self.design_columns, self._solution, self.n
        )
        return self._by_coefficient(*refined)

    def _covariance_root(self) -> np.ndarray:
        """C with vcov = σ² C C'. Its squares might overflow where the errors themselves do not."""
        solution = self._solution
        inverse = np.pad(solution.inverse, ((0, 0), (1, 0)))
        of_intercept = solution.zero[0, solution.kept] @ inverse
        of_intercept[0] = np.sqrt(solution.mean_variance)
        return self._by_coefficient(of_intercept, inverse / solution.length[solution.kept, None])

    def _inflation(self) -> np.ndarray:
        """Each variance, over what it would be if the column were orthogonal to the others."""
        length = self._solution.length if self._levels is None else self._levels.length
        design = self.selection.design
        if self._shift is not None:
            root = self.selection.factor.to_host().root[:, self.design_columns]
            length = lengths(np, self._shift.raw_root(self.design_columns.tolist(), root))
        if design.intercept:
            length = np.r_[np.nan, length]
        return (lengths(np, self._covariance_root().T) * length) ** 2

    def _errors(self) -> np.ndarray:
        root = self.sigma * self._covariance_root()
        return lengths(np, root.T) if self.sandwich is None else self.sandwich.errors(root)

    def _sigma_and_df(self) -> tuple[float, float]:
        return self.sigma, self.df_t

    def _variance(self) -> Variance | None:
        return self.sandwich and partial(self.sandwich.prediction_variances, self._solution)

    def _model(self, purpose: str) -> whitened.LeastSquares:
        selection = self.selection
        selection.design.rows.check_replay(purpose)
        factor = selection.factor.to_host()
        return whitened.LeastSquares(selection.design, factor, self.design_columns, self._solution)

    @cached_property
    def _deletions(self) -> pd.DataFrame:
        """`_rows`, with the `leverage` and the `scaled` residual that leaving a row out shows."""
        rows = self._rows
        if self.selection.factor.correlation is None:
            return rows.assign(scaled=np.sqrt(rows.weight.array) * rows.residual.array)
        leverage, scaled = whitened.deletions(self._model("leverages"))
        return rows.assign(leverage=leverage, scaled=scaled)
