"""The RidgeFit: one response at one k, with the whole trace and every rule behind it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.backend import Array, lengths
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design, Encoded
from gpusel.results.base import intervals
from gpusel.results.base.centring import Centrable, Centring
from gpusel.results.base.model import FittedData, Predictions, Uncertainty
from gpusel.results.ridge import ridge_rows, ridge_tables
from gpusel.results.text import ridge_wording, wording
from gpusel.results.text.printing import (
    Report,
    TextTable,
    counted,
    frame_table,
    rows_used,
)
from gpusel.shrinkage.choice import GIVEN, Settings, checked_grid
from gpusel.shrinkage.equivalents import equivalents
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.posterior import Posterior
from gpusel.shrinkage.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _statistic(name: str, doc: str) -> Any:
    """An attribute of a RidgeFit that is its value of one of a Path's statistics."""
    # A Path's arrays are (values of k, responses), and `_point` has one of each.
    return property(lambda fit: float(ridge_tables.statistic(fit._point, name)[0, 0]), doc=doc)


@documented
@dataclass(frozen=True, repr=False, eq=False)
class RidgeFit(Centrable):
    """A ridge regression. Whatever is not asked for is not computed.

    Series and frames are new at each call, and the caller's to change. What needs the residual
    variance of least squares is NaN where that has no degrees of freedom.
    """

    design: Design
    spectrum: Spectrum
    """Of one problem and one response."""
    k: float
    """The ridge parameter. Infinite if the mean alone does best."""
    rule: str
    """The rule that chose k, or "given"."""
    settings: Settings
    grid: np.ndarray | None = None
    """The values of k in `path`, if the caller gave them."""

    df = _statistic("df", "The effective degrees of freedom, without the intercept.")
    rss = _statistic("rss", "The weighted residual sum of squares, without the penalty.")
    r2 = _statistic("r2", "1 - RSS/TSS.")
    gcv = _statistic("gcv", "Generalised cross-validation's estimate of the prediction error.")
    variance = _statistic("variance", "The total variance of the penalised coefficients.")
    bias2 = _statistic("bias2", "Their estimated squared bias.")
    mse = _statistic("mse", "Their estimated mean squared error: variance + bias2.")

    @property
    def response(self) -> str:
        # The spectrum's `responses` is a slice of the design's, here of just one.
        return self.design.responses[self.spectrum.responses.start]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.terms.names(range(len(self.design.terms)))

    @property
    def rank(self) -> int:
        return int(self.spectrum.full_rank)

    @property
    def scale(self) -> bool:
        """Whether k refers to columns of unit length, or to the columns as given."""
        return self.spectrum.scale

    @property
    def at_boundary(self) -> bool:
        """Whether a rule chose an end of the range: k = 0 or k = infinity."""
        return self.rule != GIVEN and self.k in (0.0, np.inf)

    @property
    def sigma2(self) -> float:
        """s², the residual variance of least squares."""
        # The spectrum has the one response at length 1, and `y_scale` restores its units.
        return float(self.spectrum.sigma2[0] * self.spectrum.y_scale[0] ** 2)

    @property
    def coef(self) -> pd.Series:
        """The coefficients in the data's units, the intercept first."""
        # `_point` is the Path at this k, and [0, 0] takes its only k and its only response.
        values = self._about_origins(ridge_tables.coefficients(self._point)[0, 0])
        return pd.Series(values, index=ridge_tables.labels(self.design), name="estimate")

    @property
    def standardized_coef(self) -> pd.Series:
        """The coefficients of the columns scaled to unit length, in the response's units."""
        # `_point` is the Path at this k, and [0, 0] takes its only k and its only response.
        return self._by_column(self._point.standard_coef[0, 0], "standardized")

    @property
    def vif(self) -> pd.Series:
        """The variance inflation factors at this k."""
        # `_point` is the Path at this k, and [0, 0] takes its only k and its only response.
        return self._by_column(self._point.vif[0, 0], "vif")

    @property
    def std_error(self) -> pd.Series:
        """The standard errors at a fixed k. They leave out the bias."""
        errors = lengths(np, self._covariance_root().T)
        return pd.Series(errors, index=ridge_tables.labels(self.design), name="std_error")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients at a fixed k."""
        names = ridge_tables.labels(self.design)
        intervals.check_covariance_fits(len(names))
        root = self._covariance_root()
        return pd.DataFrame(root @ root.T, index=names, columns=names)

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `standardized` value and `vif`."""
        columns = (self.coef, self.std_error, self.standardized_coef, self.vif)
        return pd.DataFrame({column.name: column for column in columns}, index=columns[0].index)

    @property
    def canonical(self) -> pd.DataFrame:
        """For each component: its `eigenvalue`, its coefficient by `least_squares` and by
        `ridge`, and the share of it that is `kept`."""
        return ridge_tables.canonical(self._point, int(self.spectrum.rank))

    @property
    def eigenvalues(self) -> np.ndarray:
        """The eigenvalues of Z'Z that are not zero, falling."""
        # The spectrum keeps its eigenvalues as multiples of `unit`.
        return self._host(self.spectrum.values * self.spectrum.unit)[: int(self.spectrum.rank)]

    @property
    def eigenvectors(self) -> pd.DataFrame:
        """The loadings of each component of `canonical`."""
        vectors = self._host(self.spectrum.vectors)[:, : int(self.spectrum.rank)]
        names = self.design.terms.column_names
        components = self.canonical.index
        return pd.DataFrame(vectors, index=names, columns=components, copy=True)

    @property
    def condition_number(self) -> float:
        """The root of the largest eigenvalue of Z'Z over the smallest that is not zero."""
        return float(self.spectrum.values[0] / self.spectrum.values[-1]) ** 0.5

    @property
    def equivalents(self) -> pd.Series:
        """The same penalty as `MASS`'s and `glmnet`'s lambda and `sklearn`'s alpha."""
        penalties = equivalents(self.spectrum, self.k)
        if getattr(self.design.coding, "levels", None):  # MASS leaves out a reference level
            penalties["MASS"] = np.nan
        return pd.Series(penalties, name="penalty")

    @property
    def path(self) -> pd.DataFrame:
        """The statistics and coefficients over k, from least squares to nearly nothing."""
        return self.path_over(self._path_grid())

    def path_over(self, grid: Any) -> pd.DataFrame:
        """`path` at the values of k in `grid`.

        >>> path = shrunk.path_over([0, 0.1, 1])
        """
        return ridge_tables.path_table(self.design, self.spectrum, checked_grid(grid))

    @property
    def rules(self) -> pd.DataFrame:
        """Every rule's `k` and the fit there. Where a rule does not exist, `note` says why."""
        return self._rules.copy()

    @property
    def iterates(self) -> pd.DataFrame:
        """Each `k` of the improved Hoerl-Kennard rule, with the estimated `mse` there."""
        return ridge_tables.iterates(self.spectrum)

    @cached_property
    def press(self) -> float:
        """The weighted sum of squared leave-one-out errors."""
        # `_point` is the Path at this k, and [0, 0] takes its only k and its only response.
        return float(ridge_tables.press(self._point, self.design.rows)[0, 0])

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values, not weighted."""
        table = ridge_rows.residuals(self.design, self._point)
        return table.iloc[:, 0].rename("residual")

    @property
    def title(self) -> str:
        """The first two lines of the printout."""
        return "\n".join(self._heading())

    @property
    def notes(self) -> list[str]:
        """What the printout remarks on."""
        varies = self._host(self.spectrum.factor.x_length) > 0
        constant = [self.design.terms.column_names[column] for column in np.flatnonzero(~varies)]
        dependent = self.rank < int(varies.sum())
        included = [self.design.terms.column_names[column] for column in self.design.terms.included]
        notes = ridge_wording.notes(self.k, self.at_boundary, constant, dependent, included)
        return [
            *wording.correlation_notes(self.spectrum.factor.correlation),
            *notes,
            *self.data_notes,
        ]

    def summary(self) -> Report:
        """The coefficient table, the statistics of the fit and every rule's k, as text.

        >>> text = shrunk.summary()
        """
        names = ("df", "rss", "r2", "gcv", "sigma2", "variance", "bias2", "mse", "condition_number")
        shown = self.printed
        statistics = {name: getattr(self, name) for name in names}
        digits = wording.digits_about(shown.origins, usual=5)
        tables = ridge_wording.summary(shown.table, statistics, self.rules, digits)
        more = ridge_wording.summary_notes(self.k, self.sigma2, self.equivalents)
        return Report.of([*self._heading(), self.origin_note, *tables, *self.notes, *more])

    def curves(self, kind: str = "trace") -> pd.DataFrame:
        """What `plot` draws: a column for each curve, over the positive, finite k of `path`.

        Parameters
        ----------
        kind
            One of the curves of `plot`.

        >>> error = shrunk.curves("loocv")
        """
        return ridge_tables.curves(self.design, self.spectrum, self._path_grid(), kind)

    def plot(self, kind: str = "trace", ax: Axes | None = None) -> Axes:
        """Draw curves over k with the chosen k marked, or else the fit at that k.

        Parameters
        ----------
        kind
            The curves are "trace" (the coefficients), "vif", "gcv", "loocv", "l_curve" and "mse".
            The others are "residuals", "observed", and "coefficients" in the columns' order.

        >>> ax = shrunk.plot("vif")
        """
        from gpusel.results.plots.fit import plot_fit
        from gpusel.results.plots.plotting import profile
        from gpusel.results.plots.ridge import plot_ridge

        kinds = (*ridge_tables.CURVES, "residuals", "observed", "coefficients")
        if kind not in kinds:
            raise InputError(f"Unknown plot {kind!r}. Use one of {listed(kinds, len(kinds))}.")
        if kind == "coefficients":
            return profile(self.standardized_coef, "Coefficient of the column at unit length", ax)
        if kind in ("residuals", "observed"):
            rows = ridge_rows.row_table(self.design, self._point)
            return plot_fit(ax, kind, rows, self.response, len(self.coef))
        curves = self.curves(kind)
        steps = self.iterates if kind == "mse" else None
        rule = "" if self.rule == GIVEN else self.rule
        return plot_ridge(kind, curves, self.k, rule, self.settings.vif_limit, steps, ax)

    def _parts(self) -> list[str | TextTable]:
        statistics = f"Effective df {self.df:.4g}; RSS {self.rss:.6g}; R² {self.r2:.4f}."
        shown = self.printed
        table = frame_table(shown.coef.to_frame(), digits=wording.digits_about(shown.origins))
        return [*self._heading(), self.origin_note, table, statistics, *self.notes]

    @property
    def _data(self) -> FittedData:
        return FittedData(self.design, self.spectrum.factor)

    def _measures(self) -> dict[str, float]:
        return {"n": self.n, "r2": self.r2}

    def _remarks_beside_others(self) -> list[str]:
        penalty = f"Ridge regression with k = {self.k:.6g}. The standard errors leave out the bias."
        remarks = [*super()._remarks_beside_others(), penalty]
        if any(len(term.columns) > 1 for term in self.design.terms.items):
            remarks.append(
                "Any factor has a coefficient for every level. To compare those with another "
                "model's, subtract that of the reference level."
            )
        return remarks

    def _predictions(self, new: Any, offset: Any, unseen: str) -> Predictions:
        """The predictions for `new` rows or else the fitted ones, as `predict` asks for them."""
        rows = ridge_rows.coded(self.design, self._point, new, offset, unseen)
        values = ridge_rows.predictions(self.design, self._point, rows).iloc[:, 0]
        return Predictions(values.rename("fit"), partial(self._uncertainty, rows))

    def _uncertainty(self, rows: Encoded | None) -> Uncertainty:
        """What the intervals need, for these new rows or, if None, for the fitted ones.

        They come from the posterior, in which the penalty is a Gaussian prior on the coefficients.
        """
        posterior = Posterior.of(self.spectrum, self.k)
        variance, weights = ridge_rows.variances(self.design, posterior, rows)
        return Uncertainty(variance, posterior.sigma, posterior.df, weights)

    @cached_property
    def _centring(self) -> Centring:
        factor = self.spectrum.factor.to_host()
        return Centring(self.design, factor, np.arange(factor.p), self.spectrum.responses.start)

    def _about_origins(self, values: np.ndarray) -> np.ndarray:
        """From the raw coefficients, along the first axis, to those that `centred` asked for."""
        if self.origins is None:
            return values
        columns = self._centring.columns.tolist()
        return self._centring.shift_from(self.origins).restore(columns, values)

    def _covariance_root(self) -> np.ndarray:
        """C with vcov = C C', on the host. It has a row for each coefficient."""
        return self._about_origins(self._host(self._point.covariance_root()))

    def _heading(self) -> list[str]:
        """The printout's first two lines: what was fitted to what, and how k was chosen."""
        p = self.spectrum.factor.p
        rows = rows_used(self.n, self.n_dropped)
        rank = f" of rank {self.rank:,}" if self.rank < p else ""
        how = "as given" if self.rule == GIVEN else f"chosen by {self.rule}"
        columns = "columns of unit length" if self.scale else "unscaled columns"
        return [
            f"Ridge regression of {self.response} on {counted(p, 'column')}{rank}, {rows}",
            f"k = {self.k:.6g}, {how}, on {columns}",
        ]

    def _host(self, array: Array) -> np.ndarray:
        return self.design.backend.to_host(array)

    def _by_column(self, values: Array, name: str) -> pd.Series:
        """A named Series, from an array with a value for each of the design's columns."""
        names = self.design.terms.column_names
        return pd.Series(self._host(values), index=names, name=name, copy=True)

    def _path_grid(self) -> np.ndarray:
        """The values of k in `path`: the caller's, or else an automatic grid."""
        given = self.grid
        return ridge_tables.automatic_grid(self.eigenvalues, self.k) if given is None else given

    @cached_property
    def _point(self) -> Path:
        """The path that has only the chosen k."""
        return Path.at(self.spectrum, np.array([[self.k]]))

    @cached_property
    def _rules(self) -> pd.DataFrame:
        """The table of `rules`, made only once. The rule that chose this k is not run again."""
        known = {self.rule: self.k}
        return ridge_tables.rules_table(self.spectrum, self.settings, self.design.rows, known)
