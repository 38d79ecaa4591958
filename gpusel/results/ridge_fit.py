"""The RidgeFit: one response at one k, with the whole trace and every rule behind it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.backend import Array, lengths
from gpusel.errors import InputError, listed
from gpusel.inputs.design import Design
from gpusel.results import ridge_rows, ridge_tables, ridge_wording
from gpusel.results.printing import Printable, Report, Table
from gpusel.shrinkage.choice import GIVEN, Settings, checked_grid
from gpusel.shrinkage.equivalents import equivalents
from gpusel.shrinkage.leave_one_out import LeaveOneOut
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES = ("trace", "vif", "gcv", "loocv")


def _statistic(name: str, doc: str) -> Any:
    return property(lambda fit: float(ridge_tables.statistic(fit._point, name)[0, 0]), doc=doc)


@dataclass(frozen=True, repr=False, eq=False)
class RidgeFit(Printable):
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
        return self.design.responses[self.spectrum.responses.start]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.terms.names(range(len(self.design.terms)))

    @property
    def n(self) -> int:
        return int(self.spectrum.factor.n)

    @property
    def n_dropped(self) -> int:
        return self.design.n_dropped

    @property
    def rank(self) -> int:
        return int(self.spectrum.rank)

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
        return float(self.spectrum.sigma2[0] * self.spectrum.y_scale[0] ** 2)

    @property
    def coef(self) -> pd.Series:
        """The coefficients in the data's units, the intercept first."""
        values = ridge_tables.coefficients(self._point)[0, 0]
        return pd.Series(values, index=ridge_tables.labels(self.design), name="estimate")

    @property
    def standardized_coef(self) -> pd.Series:
        """The coefficients of the columns scaled to unit length, in the response's units."""
        return self._by_column(self._point.standard_coef[0, 0], "standardized")

    @property
    def vif(self) -> pd.Series:
        """The variance inflation factors at this k."""
        return self._by_column(self._point.vif[0, 0], "vif")

    @property
    def std_error(self) -> pd.Series:
        """The standard errors at a fixed k. They leave out the bias."""
        errors = self._host(lengths(self.spectrum.xp, self._covariance_root().T))
        return pd.Series(errors, index=ridge_tables.labels(self.design), name="std_error")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients at a fixed k."""
        root, names = self._covariance_root(), ridge_tables.labels(self.design)
        return pd.DataFrame(self._host(root @ root.T), index=names, columns=names)

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `standardized` value and `vif`."""
        columns = (self.coef, self.std_error, self.standardized_coef, self.vif)
        return pd.DataFrame({column.name: column for column in columns}, index=columns[0].index)

    @property
    def canonical(self) -> pd.DataFrame:
        """For each component: its `eigenvalue`, its coefficient by `least_squares` and by
        `ridge`, and the share of it that is `kept`."""
        return ridge_tables.canonical(self._point, self.rank)

    @property
    def eigenvalues(self) -> np.ndarray:
        """The eigenvalues of Z'Z that are not zero, falling."""
        return self._host(self.spectrum.values * self.spectrum.unit)[: self.rank]

    @property
    def eigenvectors(self) -> pd.DataFrame:
        """The loadings of each component of `canonical`."""
        vectors = self._host(self.spectrum.vectors)[:, : self.rank]
        names, components = self.design.terms.column_names, self.canonical.index
        return pd.DataFrame(vectors, index=names, columns=components, copy=True)

    @property
    def condition_number(self) -> float:
        """That of Z: the root of the largest eigenvalue over the smallest that is not zero."""
        return float(self.spectrum.values[0] / self.spectrum.values[-1]) ** 0.5

    @property
    def equivalents(self) -> pd.Series:
        """The same penalty as `MASS`'s and `glmnet`'s lambda and `sklearn`'s alpha."""
        return pd.Series(equivalents(self.spectrum, self.k), name="penalty")

    @property
    def path(self) -> pd.DataFrame:
        """The statistics and coefficients over k, from least squares to nearly nothing."""
        return self.path_over(ridge_tables.automatic_grid(self) if self.grid is None else self.grid)

    def path_over(self, grid: Any) -> pd.DataFrame:
        """`path` at these values of k."""
        return ridge_tables.path_table(self, checked_grid(grid))

    @property
    def rules(self) -> pd.DataFrame:
        """Every rule's `k` and the fit there. Where a rule does not exist, `note` says why."""
        return self._rules.copy()

    @property
    def iterates(self) -> pd.DataFrame:
        """Each `k` of the improved Hoerl-Kennard rule, with the estimated `mse` there."""
        return ridge_tables.iterates(self)

    @cached_property
    def press(self) -> float:
        """The weighted sum of squared leave-one-out errors."""
        return float(self._press(np.array([self.k]))[0])

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, offset included, under the caller's row labels."""
        return self.predict().rename("fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values, not weighted."""
        table = ridge_rows.residuals(self.design, ridge_rows.Plane.of(self._point))
        return table.iloc[:, 0].rename("residual")

    def predict(self, new: Any = None, *, offset: Any = None) -> pd.Series:
        """Predict new rows, or else the fitted rows.

        `offset` gives its values where they did not come from a named column.
        """
        table = ridge_rows.predictions(self.design, ridge_rows.Plane.of(self._point), new, offset)
        return table.iloc[:, 0].rename("fit")

    @property
    def title(self) -> list[str]:
        """The first lines of the printout."""
        return list(ridge_wording._heading(self))

    @property
    def notes(self) -> list[str]:
        """What the printout remarks on."""
        return list(ridge_wording._notes(self))

    def curves(self, kind: str = "trace") -> pd.DataFrame:
        """What `plot` draws: a column for each curve, over the positive, finite k of `path`."""
        k = np.unique(ridge_tables.automatic_grid(self) if self.grid is None else self.grid)
        k = k[(k > 0) & (k < np.inf)]
        if len(k) < 2:
            raise InputError("A plot needs a grid with at least two positive values of k.")
        path, names = self._along(k), [kind]
        if kind in ("trace", "vif"):
            values = self._host(path.standard_coef if kind == "trace" else path.vif)[:, 0]
            names = list(self.design.terms.column_names)
        elif kind == "loocv":
            values = self._press(k) / self.n
        elif kind == "gcv":
            values = ridge_tables.statistic(path, kind)
        elif kind != "mse":
            raise InputError(f"Unknown plot {kind!r}. Use one of {listed([*_CURVES, 'mse'])}.")
        elif np.isnan(self.sigma2):
            raise InputError(
                "The plot 'mse' needs the residual variance of least squares, which has no "
                f"residual degrees of freedom here. Use one of {listed(_CURVES)}."
            )
        else:
            names = ["mse", "variance", "bias2"]
            values = np.hstack([ridge_tables.statistic(path, name) for name in names])
        return pd.DataFrame(values, index=pd.Index(k, name="k"), columns=names)

    def summary(self) -> Report:
        """The coefficient table, the statistics of the fit and every rule's k, as text."""
        return Report.of(ridge_wording.summary(self))

    def plot(self, kind: str = "trace", ax: Axes | None = None) -> Axes:
        """Draw a curve over k: "trace", "vif", "gcv", "loocv" or "mse"."""
        from gpusel.results.ridge_plots import plot_ridge

        curves, steps = self.curves(kind), self.iterates if kind == "mse" else None
        rule = "" if self.rule == GIVEN else self.rule
        return plot_ridge(kind, curves, self.k, rule, self.settings.vif_limit, steps, ax)

    def _parts(self) -> Iterator[str | Table]:
        return ridge_wording.outline(self)

    def _host(self, array: Array) -> np.ndarray:
        return self.design.backend.to_host(array)

    def _by_column(self, values: Array, name: str) -> pd.Series:
        names = self.design.terms.column_names
        return pd.Series(self._host(values), index=names, name=name, copy=True)

    def _along(self, k: np.ndarray) -> Path:
        return Path.at(self.spectrum, k[:, None])

    @cached_property
    def _point(self) -> Path:
        return self._along(np.array([self.k]))

    @cached_property
    def _rules(self) -> pd.DataFrame:
        return ridge_tables.rules_table(self)

    def _press(self, k: np.ndarray) -> np.ndarray:
        self.design.rows.check_replay("the leave-one-out error")
        press = LeaveOneOut(self.spectrum, self.design.rows).press(self._along(k).k[..., 0])
        return self._host(press * self.spectrum.y_scale**2)[:, 0]

    def _covariance_root(self) -> Array:
        """C with vcov = C C'. Its squares might overflow where the errors themselves do not."""
        spectrum, xp, factor = self.spectrum, self.spectrum.xp, self.spectrum.factor
        sigma = xp.sqrt(spectrum.sigma2) * spectrum.y_scale
        spread = sigma * xp.sqrt(self._point.spread[0, 0])
        root = spectrum.vectors * spread / spectrum.x_scale[:, None]
        if not factor.intercept:
            return root
        whole = xp.zeros((factor.p + 1, root.shape[1] + 1))
        whole[0, :1], whole[0, 1:] = sigma / xp.sqrt(factor.sum_weights), -factor.x_mean @ root
        whole[1:, 1:] = root
        return whole
