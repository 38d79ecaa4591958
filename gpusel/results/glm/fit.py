"""The GlmFit: one logistic or Poisson model of a search, with all that `glm` would tell of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.glm.profile import Profile
from gpusel.results.base import intervals
from gpusel.results.glm import remarks
from gpusel.results.glm.model import GlmModel
from gpusel.results.glm.sandwich import WorkingModel
from gpusel.results.glm.scores import Roc, risk_groups, roc_curve
from gpusel.results.glm.separated import separating_levels
from gpusel.results.linear.robust import Request, make_sandwich
from gpusel.results.subsets.chosen import statistic_property
from gpusel.results.text import wording
from gpusel.results.text.printing import Report, TextTable, frame_table, table_of
from gpusel.rounding import FULL_LEVERAGE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINOMIAL_PLOTS = ("roc", "calibration")
_CALIBRATION_GROUPS = 10


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmFit(GlmModel):
    """A logistic or Poisson model, fitted to exactly the rows of the search that it came from.

    Series and frames are new at each call, and the caller's to change.
    """

    deviance = statistic_property("deviance", "The residual deviance; under separation, its limit.")
    explained = statistic_property("explained", "The share of the null deviance that is explained.")

    @property
    def null_deviance(self) -> float:
        """That of the model of no terms, with any intercept and offset."""
        return float(self.selection.problem.scale.null_loss)

    @property
    def log_likelihood(self) -> float:
        """NaN for a quasi family, which has none."""
        if self._family.is_quasi:
            return np.nan
        return float(self.selection.problem.scale.log_likelihood(self.deviance))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve of the fitted rows. NaN for counts."""
        return self._roc().area if self._family.is_binomial else np.nan

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `z` and `p`.

        With an estimated dispersion it has `t`. An infinite coefficient has no error and no test.
        """
        error = self._errors()
        ratio = self._estimates / np.where(error > 0, error, np.nan)
        columns = {
            "estimate": self._estimates,
            "std_error": error,
            "z" if self.df_t == np.inf else "t": ratio,
            "p": intervals.two_sided_p(ratio, self.df_t),
        }
        return pd.DataFrame(columns, index=self._labels(), copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        root = np.sqrt(self.dispersion) * self._covariance_root()
        matrix = root @ root.T if self.sandwich is None else self.sandwich.covariance(root)
        return pd.DataFrame(matrix, index=self._labels(), columns=self._labels())

    def confint(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Confidence limits of the coefficients, as if the model had been fixed in advance.

        Parameters
        ----------
        method
            "profile" for those of the profile likelihood, as in R, or "wald" for those of the
            standard errors. By default it is "profile", unless the errors are robust.

        Returns
        -------
        DataFrame
            `lower` and `upper`, by coefficient. The profile limits an infinite one on one side.

        >>> limits = logistic.confint(0.9)
        """
        if method is None:
            method = "profile" if self.sandwich is None else "wald"
        if method == "wald":
            return super().confint(level)
        if method != "profile":
            raise InputError(f"method must be 'profile' or 'wald', not {method!r}.")
        if self.sandwich is not None:
            raise InputError("Robust errors have no likelihood to profile. Give method='wald'.")
        quantile = float(intervals.half_width(np.ones(1), np.inf, level)[0])
        request = (float(level), *(self.origins or {}).items())
        if request not in self._profiles:
            self._profiles[request] = self._profile_limits(self.dispersion * quantile**2)
        return pd.DataFrame(self._profiles[request], self._labels(), ["lower", "upper"], copy=True)

    def ratios(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Odds ratios or rate ratios: the exponentials of the coefficients and of their limits.

        Parameters
        ----------
        method
            "profile" or "wald", as for `confint`.

        Returns
        -------
        DataFrame
            `odds_ratio` or `rate_ratio`, `lower`, `upper` and `p`, without the intercept.

        >>> table = logistic.ratios()
        """
        name = "odds_ratio" if self._family.is_binomial else "rate_ratio"
        table = self.confint(level, method)
        table.insert(0, name, self._estimates)
        with np.errstate(over="ignore"):
            table[:] = np.exp(table.to_numpy())
        table["p"] = self.table["p"].to_numpy()
        return table.iloc[int(self.selection.design.intercept) :]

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

    def robust(
        self,
        kind: str | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        time: Any = None,
        series: Any = None,
    ) -> GlmFit:
        """This model, with standard errors that do not rely on the family's variance.

        Parameters
        ----------
        kind
            "HC0", "HC1", "HC2" or "HC3". By default "HC3", or "HC0" with `lags`.
        cluster
            A column's name, or a label for each row of the data, dropped ones included. Rows may
            then be correlated within a cluster. A list of two gives two-way clusters.
        lags
            Newey and West's errors, for a series that may be correlated over so many steps.
        time
            For `lags`, the dates or numbers that order the rows, as a column's name or as values.
        series
            For `lags`, labels such as a panel's firms, whose errors are independent.

        Returns
        -------
        GlmFit
            Its `table`, `vcov`, `anova` and intervals use the new errors, by Wald's method.

        >>> table = logistic.robust("HC0").table
        """
        sigma = np.sqrt(self.dispersion)
        if self.df_residual < 1 or not (self._maximum.pearson > 0 and sigma > 0):
            raise InputError("Robust errors need residuals, and this model fits exactly.")
        model = WorkingModel(*self._data, self._working, self._fitted_rows)
        request = Request(kind, cluster, lags, time, series)
        sandwich = make_sandwich(model, sigma, self._covariance_root(), request)
        return replace(self, sandwich=sandwich)

    def selective(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError(
            f"selective is for least squares, not for the family {self.family!r}. For p-values "
            "that allow for the search, choose the model on some rows, and fit it to the others."
        )

    def to_statsmodels(self) -> Any:
        """The same fit on the same rows, for statsmodels' tests, diagnostics and marginal effects.

        Returns
        -------
        GLMResults
            With any robust errors. It lacks the aliased columns and the rows of weight 0.

        >>> round(float(logistic.to_statsmodels().deviance - logistic.deviance), 6) == 0
        True
        """
        from gpusel.results.glm.export import to_statsmodels
        from gpusel.results.linear.export import set_covariance
        from gpusel.results.linear.patsy_terms import Recoder, give_terms

        if self.separated:
            raise InputError(
                "This model is separated, and statsmodels would show its infinite coefficients as "
                "finite. Pool the levels that the printout names, or leave out their term."
            )
        known = ~self._is_aliased()
        recoding = pd.DataFrame(self._recoding(), self._labels())[known]
        use_t = self.df_t < np.inf
        design = self.selection.design
        results = to_statsmodels(design, self._fitted_rows, recoding, self.dispersion, use_t)
        kept = self.design_columns[self._solution.kept]
        recoder = Recoder(design, kept, np.linalg.inv(recoding.to_numpy()))
        give_terms(results.model, recoder, self._members, known)
        if self.sandwich is not None:
            vcov = self.vcov.to_numpy()[np.ix_(known, known)]
            set_covariance(results, self.sandwich.name, vcov, self.df_residual)
        return results

    def summary(self) -> Report:
        """The coefficient table and the statistics of the fit, as text.

        >>> text = logistic.summary()
        """
        shown = self.printed
        table = wording.coefficient_table(shown.table, wording.digits_about(shown.origins))
        statistics = self._summary_statistics()
        return Report.of(
            [self.formula, self.origin_note, table, *statistics, *self.notes, self.caveat]
        )

    @property
    def caveat(self) -> str:
        """What the summary says of its p-values and intervals."""
        if self.selection.is_given:
            return ""
        return remarks.after_selection(self._family)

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
            rows = rows.assign(residual=rows["pearson"].array, weight=np.sign(rows["weight"].array))
        ax = plot_fit(ax, kind, rows, self._response.name, self.q)
        if kind == "residuals":
            ax.set_ylabel("Pearson residual")
        return ax

    @cached_property
    def _profiles(self) -> dict[tuple[Any, ...], np.ndarray]:
        """The profile limits found so far, by their level and the coefficients' origins."""
        return {}

    def _profile_limits(self, rise: float) -> np.ndarray:
        """(coefficients, 2): where the deviance has risen by so much."""
        limits = np.full((len(self._estimates), 2), np.nan)
        if not rise > 0:
            return limits
        standard = self._fitted_rows.standard_fit()
        combinations = self._standard_recoding()
        divergences = np.where(np.isfinite(self._estimates), 0.0, self._estimates)
        for place in np.flatnonzero(~self._is_aliased()):
            limits[place] = Profile(standard, combinations[place]).limits(rise, divergences[place])
        return limits

    @cached_property
    def _rows(self) -> pd.DataFrame:
        fitted = self._fitted_rows
        rows = fitted.rows
        means = self._family.mean(self._fitted_links())
        pearson = fitted.pearson_residuals
        counted_means = np.where(rows.prior > 0, means, rows.y)
        deviances = rows.prior * self._family.unit_deviance(rows.y, counted_means)
        variances = self._variances_of(rows.x, self._working.variance)
        leverage = fitted.working_weights * variances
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
        rows = self._rows
        has_error = (rows["leverage"] < 1) & (rows["weight"] > 0)
        variances = self.dispersion * (1 - rows["leverage"]).where(has_error)
        return rows[residual] / variances**0.5

    def _roc(self) -> Roc:
        fitted = self._fitted_rows
        return roc_curve(fitted.solution.predictor, fitted.rows.y, fitted.rows.prior)

    def _calibration(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each group of similar risk: the predicted and the observed share, and the trials."""
        rows = self._fitted_rows.rows
        links = self._fitted_rows.solution.predictor
        groups = risk_groups(links, rows.prior, _CALIBRATION_GROUPS)
        trials = np.array([rows.prior[group].sum() for group in groups])
        expected = [rows.prior[group] @ self._family.mean(links[group]) for group in groups]
        observed = [rows.prior[group] @ rows.y[group] for group in groups]
        return expected / trials, np.clip(observed / trials, 0, 1), trials

    def _summary_statistics(self) -> list[str | TextTable]:
        names = ["deviance", "null_deviance", "aic", "aicc", "bic", "bicc", "ebic"]
        if self.criterion == "ebicc":
            names.append("ebicc")
        if self._family.is_binomial:
            names.append("auc")
        return [table_of({name: [getattr(self, name)] for name in names}, digits=5)]

    def _own_notes(self) -> list[str]:
        notes = self._response.notes
        if self.separated:
            notes += self._separation_notes()
        if self.sandwich is not None:
            notes.append(f"Standard errors are robust: {self.sandwich.name}.")
        elif self._family.is_quasi:
            notes.append(f"The standard errors take the dispersion as {self.dispersion:.4g}.")
        elif self._response.has_counts:
            notes += remarks.overdispersion(self._family, self._maximum.pearson, self.df_residual)
        if len(aliased := self._labels()[self._is_aliased()]):
            notes.append(f"Not estimable, being aliased with other columns: {listed(aliased)}.")
        if wording.BASELINE in self._labels():
            notes.append(wording.ABOUT_BASELINE)
        return notes

    def _separation_notes(self) -> list[str]:
        fitted = self._fitted_rows
        separated = fitted.solution.separated[fitted.rows.prior > 0]
        x = fitted.rows.counted().x
        levels = separating_levels(self.selection.design, self._members, x, separated)
        return remarks.separation(separated, levels, self.printed.coef[~self._is_aliased()])

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.formula
        shown = self.printed
        yield self.origin_note
        yield frame_table(shown.coef.to_frame(), digits=wording.digits_about(shown.origins))
        yield from self.notes
