"""The GlmFit: one logistic or Poisson model of a search, with all that `glm` would tell of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.blas import serial_blas
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.glm.profile import Profile
from gpusel.results.base import intervals
from gpusel.results.base.term_columns import check_sequential, term_columns
from gpusel.results.glm import remarks
from gpusel.results.glm.diagnostics import GlmDiagnostics
from gpusel.results.glm.hypotheses import ChiSquaredTest, Estimates, deviance_drops, steps_of
from gpusel.results.glm.ratios import meaning_notes, ratio_table
from gpusel.results.glm.sandwich import WorkingModel
from gpusel.results.glm.separated import separating_levels
from gpusel.results.linear.robust import RobustOptions, make_sandwich
from gpusel.results.subsets.chosen import statistic_property
from gpusel.results.text import wording
from gpusel.results.text.printing import Report, TextTable, counted, rows_used, table_of
from gpusel.results.text.report_table import ReportTable


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmFit(GlmDiagnostics):
    """A logistic or Poisson model, fitted to exactly the rows of the search that it came from.

    Series and frames are new at each call, and the caller's to change.
    """

    deviance = statistic_property("deviance", "The residual deviance; under separation, its limit.")
    explained = statistic_property("explained", "The share of the null deviance that is explained.")

    @property
    def null_deviance(self) -> float:
        """The deviance of the model of no terms, with any intercept and offset."""
        return self._scale.null_deviance

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the fit. It is NaN for a quasi family, which has none."""
        if self._family.is_quasi:
            return np.nan
        return float(self._scale.log_likelihood(self.deviance))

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
            raise InputError(
                "Robust errors have no likelihood to profile. Give "
                + keyword("method", "wald")
                + "."
            )
        # The half width for a standard error of 1 is the normal quantile.
        quantile = float(intervals.half_width(np.ones(1), np.inf, level)[0])
        # Profiles are costly, so they are kept. At a limit, the deviance has risen by the
        # dispersion times the squared normal quantile.
        request = (float(level), *(self.origins or {}).items())
        if request not in self._profiles:
            self._profiles[request] = self._profile_limits(self.dispersion * quantile**2)
        return pd.DataFrame(self._profiles[request], self._labels(), ["lower", "upper"], copy=True)

    def ratios(self, level: float = 0.95, method: str | None = None) -> ReportTable:
        """Odds ratios or rate ratios: the exponentials of the coefficients and of their limits.

        Parameters
        ----------
        method
            "profile" or "wald", as for `confint`.

        Returns
        -------
        ReportTable
            `odds_ratio` or `rate_ratio`, `lower`, `upper` and `p`, without the intercept.

        >>> table = logistic.ratios()
        """
        design = self.selection.design
        tests = self.table.join(self.confint(level, method))
        limits = wording.limits_note(level)
        if method == "profile" or (method is None and self.sandwich is None):
            limits += " They come from the profile likelihood, and p from the standard error."
        notes = [self.origin_note if self.origins else "", limits, *self._response.ratio_notes]
        notes += meaning_notes(design, self.design_columns, list(self._aliased))
        notes.append(f"The model is fitted to {rows_used(self.n, self.n_dropped)}.")
        if not self.selection.is_given:
            notes.append(self._how_chosen())
        notes += self._table_notes()
        return ratio_table(tests, self._family, design.intercept, f"in {self.formula}", notes)

    def anova(self, sequential: bool = False) -> ReportTable:
        """A likelihood-ratio test of each whole term, such as all the levels of a factor.

        By default each term is tested after all the others, as in R's `drop1`. A term within an
        interaction, which `drop1` skips, is tested after those that do not contain it. These tests
        also hold for a separated term. After `robust`, they are Wald's tests with its errors.

        Parameters
        ----------
        sequential
            Test each term after only those before it, as R's `anova` does.

        Returns
        -------
        ReportTable
            A frame with each term's `df`, the `deviance` that it explains, `chi2` and `p`.

        >>> table = logistic.anova()
        """
        sequential = check_sequential(sequential)
        design = self.selection.design
        terms = term_columns(design, self._members)
        steps = steps_of(terms, sequential)
        if self.sandwich is not None:
            estimates = self._for_wald()
            tests = [estimates.test_of_step(terms, step) for step in steps]
        else:
            if sequential not in self._drops:
                fitted = self._fitted_rows
                self._drops[sequential] = deviance_drops(
                    design, self._members, fitted, terms, steps
                )
            tests = [self._ratio_test(int(df), drop) for df, drop in self._drops[sequential]]

        names = pd.Index([term.name for term in terms], name="term")
        table = pd.DataFrame(tests, names, ChiSquaredTest._fields)
        if self.sandwich is not None:
            table = table.drop(columns="deviance")
        title = f"{self._test_name} tests of the terms in {self.formula}"
        order = "those above it" if sequential else "all that do not contain it"
        return ReportTable.of(
            table, title, [f"Each term is tested after {order}.", *self._table_notes()]
        )

    @property
    def overall_test(self) -> ChiSquaredTest:
        """The test that every coefficient but the intercept is 0."""
        if self.sandwich is not None:
            return self._for_wald().test(range(len(self.design_columns)))
        # Rounding must not make the drop in deviance negative.
        return self._ratio_test(self.size, max(self.null_deviance - self.deviance, 0.0))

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
        request = RobustOptions(kind, cluster, lags, time, series)
        with serial_blas():
            sandwich = make_sandwich(model, sigma, self._covariance_root(), request)
        return self._with(sandwich=sandwich)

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

        if self.separated:
            raise InputError(
                "This model is separated, and statsmodels would show its infinite coefficients as "
                "finite. Pool the levels that the printout names, or leave out their term."
            )
        known = ~self._is_aliased()
        recoding = pd.DataFrame(self._recoding(), self._labels())
        recoding[~known] = np.nan
        use_t = self.df_t < np.inf
        design = self.selection.design
        fitted = self._fitted_rows
        results = to_statsmodels(design, self._members, fitted, recoding, self.dispersion, use_t)
        if self.sandwich is not None:
            vcov = self.vcov.to_numpy()[np.ix_(known, known)]
            set_covariance(results, self.sandwich.name, vcov, self.df_residual)
            # With robust errors these families use the normal distribution.
            results.cov_kwds["use_t"] = False
        return results

    def summary(self, level: float = 0.95) -> Report:
        """The coefficients with their tests and confidence limits, and the fit's statistics.

        >>> text = logistic.summary()
        """
        shown = self.printed
        with_limits = intervals.with_limits(shown.table, shown.confint(level))
        table = wording.coefficient_table(with_limits, wording.digits_about(shown.origins))
        statistics = self._summary_statistics(level)
        return Report.of(
            [self.formula, self.origin_note, table, *statistics, *self.notes, self.caveat]
        )

    @property
    def caveat(self) -> str:
        """What the summary says of its p-values and intervals."""
        return "" if self.selection.is_given else remarks.after_selection(self._family.is_binomial)

    @property
    def cautions(self) -> list[str]:
        """Those of the `notes` that tell of separation or overdispersion."""
        cautions = self._separation_notes() if self.separated else []
        relies_on_variance = self.sandwich is None and not self._family.is_quasi
        if relies_on_variance and self._response.has_counts:
            pearson = self._maximum.pearson
            cautions += remarks.overdispersion(self._family, pearson, self.df_residual)
        return cautions

    @property
    def _test_name(self) -> str:
        return "Likelihood-ratio" if self.sandwich is None else "Wald"

    def _ratio_test(self, df: int, drop: float) -> ChiSquaredTest:
        """The likelihood-ratio test of `df` coefficients that take `drop` off the deviance."""
        chi2 = drop / self.dispersion if self.dispersion > 0 else np.nan
        return ChiSquaredTest.of(df, drop, chi2)

    def _for_wald(self) -> Estimates:
        """The slopes and their covariance, for Wald's tests.

        They are taken about the origin zero, so that a test does not depend on `centred`.
        """
        raw = self._with(origins=None) if self.origins else self
        slopes = slice(int(self.selection.design.intercept), None)
        covariance = raw.vcov.to_numpy()[slopes, slopes]
        return Estimates(raw._estimates[slopes], covariance, raw._is_aliased()[slopes])

    @cached_property
    def _drops(self) -> dict[bool, np.ndarray]:
        """The `deviance_drops` found so far, by whether they are sequential."""
        return {}

    @cached_property
    def _profiles(self) -> dict[tuple[Any, ...], np.ndarray]:
        """The profile limits found so far, by their level and the coefficients' origins."""
        return {}

    def _profile_limits(self, rise: float) -> np.ndarray:
        """(coefficients, 2): each one's lower and upper limit by the profile likelihood.

        At a limit, the deviance with the other coefficients refitted is `rise` above its least. An
        aliased coefficient has NaN.
        """
        limits = np.full((len(self._estimates), 2), np.nan)
        if not rise > 0:
            return limits
        standard = self._fitted_rows.standard_fit()
        # Each row makes one of the caller's coefficients from the standard ones.
        combinations = self._standard_recoding()
        # Under separation, the profile must know which way a coefficient runs off. A finite one has
        # 0.
        divergences = np.where(np.isfinite(self._estimates), 0.0, self._estimates)
        for place in np.flatnonzero(~self._is_aliased()):
            limits[place] = Profile(standard, combinations[place]).limits(rise, divergences[place])
        return limits

    def _summary_statistics(self, level: float) -> list[str | TextTable]:
        """What the summary has below its coefficients: statistics, and the test of all terms.

        `level` is that of the confidence limits, which one sentence names.
        """
        names = ["deviance", "null_deviance", "aic", "aicc", "bic", "bicc"]
        if not self.selection.is_given:  # the extended BIC refers to a search's candidates
            names.append("ebicc" if self.criterion == "ebicc" else "ebic")
        if self._family.is_binomial:
            names.append("auc")
        limits = wording.limits_note(level)
        if self.sandwich is None:
            limits += " They come from the profile likelihood."
        parts: list[str | TextTable] = [
            table_of({name: [getattr(self, name)] for name in names}, digits=5),
            limits,
        ]
        test = self.overall_test
        if not np.isnan(test.chi2):
            parts.append(
                f"{self._test_name} test of all terms: chi2 = {test.chi2:.4g} on "
                f"{counted(test.df, 'degree')} of freedom; {wording.p_statement(test.p)}."
            )
        return parts

    @property
    def _likelihood_name(self) -> str:
        """The name of this model's likelihood.

        A comparison ranks only models that agree in it. The criteria of a quasi family are on one
        scale only if they share their dispersion, so that is part of the name.
        """
        if not self._family.is_quasi:
            return f"the family {self.family!r}"
        return f"the family {self.family!r} with " + keyword("dispersion", self._scale.divisor)

    def _measures(self) -> dict[str, float]:
        measures = super()._measures()
        return measures | {"auc": self.auc} if self._family.is_binomial else measures

    def _remarks_beside_others(self) -> list[str]:
        return [*self._response.notes, *super()._remarks_beside_others()]

    def _table_notes(self) -> list[str]:
        """What a table of tests or limits says if it is printed on its own."""
        caveat = "" if self.selection.is_given else remarks.after_selection(with_auc=False)
        return [note for note in (*self._error_notes(), *self.cautions, caveat) if note]

    def _error_notes(self) -> list[str]:
        """The sentence that says if the standard errors are robust, or take a dispersion."""
        if self.sandwich is not None:
            return [f"Standard errors are robust: {self.sandwich.name}."]
        if self._family.is_quasi:
            return [f"Standard errors and tests take the dispersion as {self.dispersion:.4g}."]
        return []

    def _own_notes(self) -> list[str]:
        """The printout's remarks on the errors, any cautions, aliased columns and a baseline."""
        return [*self._error_notes(), *self.cautions, *self._coefficient_notes()]

    def _separation_notes(self) -> list[str]:
        """The sentences on which rows and levels are separated, and which coefficients suffer."""
        fitted = self._fitted_rows
        separated = fitted.solution.separated[fitted.rows.prior > 0]
        x = fitted.rows.counted().x
        levels = separating_levels(self.selection.design, self._members, x, separated)
        return remarks.separation(separated, levels, self.coef[~self._is_aliased()])
