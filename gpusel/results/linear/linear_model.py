"""What a Fit and an Average share: coefficients in the caller's coding, and their predictions."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import Array, Backend
from gpusel.docstrings import documented
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.shift import Shift
from gpusel.reduction.solutions import Solution
from gpusel.results.base import centring, intervals
from gpusel.results.base.model import FittedData, Predictions, Uncertainty
from gpusel.results.base.new_rows import new_rows
from gpusel.results.linear import row_statistics
from gpusel.results.linear.no_intercept import FirstFactor
from gpusel.results.subsets.selection import Selection
from gpusel.results.tables import coefficient_labels
from gpusel.results.text import wording

Variance = Callable[[np.ndarray], np.ndarray]
"""From standard rows on the host to the variances of their predictions, over σ²."""


@documented
@dataclass(frozen=True, repr=False, eq=False)
class LinearModel(centring.Centrable):
    """Coefficients for some of a search's terms."""

    selection: Selection[Any, Any]

    @property
    @abstractmethod
    def _members(self) -> list[int]:
        """The terms, in the coefficients' order."""

    @property
    @abstractmethod
    def _solution(self) -> Solution:
        """The fit of the model's columns on the standard scale, which predicts rows."""

    @property
    @abstractmethod
    def _estimates(self) -> np.ndarray:
        """The values of `coef`."""

    @property
    def _levels(self) -> FirstFactor | None:
        """Without an intercept, the factor that has a coefficient for every level, if any."""
        return None

    @property
    def _t_scale(self) -> float:
        """The scale of the intervals' t distribution, over the standard error."""
        return 1.0

    @abstractmethod
    def _errors(self) -> np.ndarray:
        """The coefficients' standard errors."""

    @abstractmethod
    def _sigma_and_df(self) -> tuple[float, float]:
        """σ, and the degrees of freedom of the intervals' t."""

    @abstractmethod
    def _variance(self) -> Variance | None:
        """What gives the predictions' variances, or None if they are those of least squares."""

    @cached_property
    def design_columns(self) -> np.ndarray:
        """Where the coefficients after the intercept are among the search's columns."""
        return np.array(self.selection.design.terms.columns(self._members), dtype=np.intp)

    @property
    def coef(self) -> pd.Series:
        """The coefficients in the data's units.

        A column that is aliased within a Fit has NaN. In an average, a model without a column
        counts as 0.
        """
        return pd.Series(self._estimates, index=self._labels(), name="estimate", copy=True)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence limits of the coefficients, from their standard errors and Student's t.

        A Fit's are as if the model had been fixed in advance.

        Returns
        -------
        DataFrame
            `lower` and `upper`, by coefficient.

        >>> limits = fit.confint(0.9)
        """
        _, df = self._sigma_and_df()
        half = intervals.half_width(self._t_scale * self._errors(), df, level)
        limits = {"lower": self._estimates - half, "upper": self._estimates + half}
        return pd.DataFrame(limits, self._labels())

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values, not weighted."""
        return self._rows["residual"].copy()

    @property
    def _data(self) -> FittedData:
        return FittedData(self.selection.design, self.selection.factor)

    def _predictions(self, new: Any, offset: Any, unseen: str) -> Predictions:
        """The predictions for `new` rows or else the fitted ones, as `predict` asks for them."""
        if new is None:
            values = self._rows["fitted"].rename("fit").copy()
            return Predictions(values, partial(self._uncertainty, None))
        values, standard_rows = self._predict_new(new, offset, unseen)
        return Predictions(values, partial(self._uncertainty, standard_rows))

    def _uncertainty(self, standard_rows: Array | None) -> Uncertainty:
        """What the intervals need, for these standard rows or, if None, for the fitted ones."""
        weights = self._rows["weight"] if standard_rows is None else None
        sigma, df = self._sigma_and_df()
        return Uncertainty(self._variances(standard_rows), self._t_scale * sigma, df, weights)

    @cached_property
    def _centring(self) -> centring.Centring:
        design, factor = self._data
        return centring.Centring(design, factor.to_host(), self.design_columns)

    @cached_property
    def _shift(self) -> Shift | None:
        """From the variables as the coefficients have them to the search's columns."""
        if self.origins is None:
            return self.selection.design.shift
        return self._centring.shift_from(self.origins)

    def _labels(self) -> pd.Index:
        """The coefficients' names, with any intercept first.

        Without an intercept, the hidden constant is named after the first level that it stands for,
        or else is called the baseline.
        """
        design = self.selection.design
        names = [design.terms.column_names[column] for column in self.design_columns]
        if self._levels is not None:
            names[self._levels.first] = self._levels.name
        elif design.terms.constant in self._members:
            # Without a first factor, the constant is the model's first column.
            names[0] = wording.BASELINE
        return coefficient_labels(names, design.intercept)

    def _by_coefficient(self, of_intercept: float | np.ndarray, of_kept: np.ndarray) -> np.ndarray:
        """From coefficients of the search's columns to the caller's, in the order of `coef`.

        `of_kept` has a row for each column that is not aliased, and the others get NaN. The map
        is linear, so each coefficient may be a vector, such as its row of a covariance's root.
        """
        values = np.full((1 + len(self.design_columns), *of_kept.shape[1:]), np.nan)
        values[0] = of_intercept
        values[1 + self._solution.kept] = of_kept
        if self._shift is not None:
            values = self._unshifted(self._shift, values)
        if self.selection.design.intercept:
            return values
        # Without an intercept its row goes, and any first factor gets a coefficient for each level.
        return values[1:] if self._levels is None else self._levels.recode(values[1:])

    def _unshifted(self, shift: Shift, values: np.ndarray) -> np.ndarray:
        """The coefficients, intercept first, of the powers without the search's origins.

        Expanding a shifted power adds to the coefficients of the lower powers. If one of those is
        aliased, its share goes to the columns that it depends on.
        """
        columns = self.design_columns.tolist()
        # Their rows in `values`, which come after the intercept's.
        aliased = 1 + self._solution.aliased
        values = shift.restore(columns, values)
        # An aliased coefficient is still NaN unless the expansion gave it something.
        if not np.isnan(values[aliased]).all():
            passed_on = self._solution.passing_on(shift, columns) @ np.nan_to_num(values[aliased])
            values = values + passed_on
            values[aliased] = np.nan
        return values

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """Each fitted row's value, residual, leverage, weight and variance, from the data."""
        design = self.selection.design
        design.rows.check_replay("residuals and fitted values")
        values = row_statistics.row_statistics(design, self.design_columns, self._solution)
        return pd.DataFrame(values.T, index=design.rows.labels(), columns=row_statistics.COLUMNS)

    def _predict_new(self, new: Any, offset: Any, unseen: str) -> tuple[pd.Series, Array]:
        """The predictions for new rows, and those rows on the standard scale, for intervals.

        The arguments are those of `predict`. A row that the model cannot estimate gets NaN, with a
        warning.
        """
        design, factor = self._data
        backend = design.backend
        encoded = new_rows(design, factor, new, self._members, offset, unseen)
        solution = self._solution.on(backend)
        z = solution.standardise(backend.asarray(encoded.x))
        # `explained` is measured from `y_origin`, so that a large mean costs no digits.
        fit = solution.explained(z) + solution.y_origin
        if encoded.offset is not None:
            fit = fit + backend.asarray(encoded.offset)
        unknown = backend.to_host(solution.inestimable(z))
        if unknown.any():
            warnings.warn(wording.inestimable_rows(unknown.sum()), stacklevel=4)
        values = np.where(unknown, np.nan, backend.to_host(fit))
        return pd.Series(values, index=encoded.labels, name="fit"), z

    def _variances(self, z: Array | None) -> np.ndarray:
        """The variances, over σ², of the predictions for standard rows z, or else the fitted rows.

        Least squares has them from its Solution. Robust errors and averages bring a function of
        their own, which for the fitted rows takes another pass over the data.
        """
        design = self.selection.design
        variance = self._variance()
        backend = design.backend
        if variance is None and z is None:
            return self._rows["variance"].to_numpy()
        if variance is None:
            return backend.to_host(self._solution.on(backend).variance(z))
        if z is not None:
            return variance(backend.to_host(z))
        design.rows.check_replay("intervals")
        of_slab = partial(_variances_of_slab, variance, self._solution, backend)
        return np.concatenate(row_statistics.map_slabs(design, self.design_columns, of_slab))


def _variances_of_slab(
    variance: Variance, fit: Solution, backend: Backend, slab: Block
) -> np.ndarray:
    """The variances, over σ², of the predictions for one slab of the fitted rows."""
    return variance(fit.standardise(backend.to_host(slab.x)))
