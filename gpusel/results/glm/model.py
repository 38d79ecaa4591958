"""The coefficients and predictions of one logistic or Poisson model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import NUMPY
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.glm.families import Family
from gpusel.glm.scale import DevianceScale
from gpusel.glm.separation import limits_of
from gpusel.inputs.design.rows import Block
from gpusel.reduction.solutions import Solution, solve_model
from gpusel.results.base.model import FittedData, Predictions, Uncertainty
from gpusel.results.base.new_rows import new_rows
from gpusel.results.glm.maximum import FittedRows, Maximum, from_standard, rows_of, standard_rows
from gpusel.results.glm.response import Response
from gpusel.results.linear.linear_model import Variance
from gpusel.results.linear.row_statistics import slabs
from gpusel.results.linear.single_fit import SingleFit
from gpusel.results.text import wording
from gpusel.rounding import DEPENDENCY_NOISE


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmModel(SingleFit):
    """The coefficients, standard errors and predictions of a logistic or Poisson model.

    Its `_solution` is that of least squares, and serves to tell which columns are aliased.
    """

    @property
    def family(self) -> str:
        return self._family.name

    @property
    def event(self) -> str | int | None:
        """The response's level or value whose probability is modelled. None for counts."""
        return self._response.event

    @property
    def data_notes(self) -> Sequence[str]:
        return self.selection.data_notes

    @property
    def dispersion(self) -> float:
        """What the standard errors multiply the variance by. It is 1 unless the family is quasi.

        Unless it was given, it is this model's Pearson statistic over its degrees of freedom.
        """
        known = self._response.known_dispersion
        return self._pearson_ratio if known is None else known

    @property
    def df_t(self) -> float:
        """The degrees of freedom of tests and Wald's intervals.

        They are infinite, for the normal distribution, unless the errors rest on an estimated
        dispersion.
        """
        is_estimated = self._response.known_dispersion is None and self.sandwich is None
        return self.df_residual if is_estimated else np.inf

    @property
    def separated(self) -> bool:
        """Whether the model fits some rows exactly, as coefficients go to infinity."""
        return self._maximum.n_separated > 0

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: str = "raise",
        scale: str = "response",
    ) -> pd.Series | pd.DataFrame:
        """The probabilities or mean counts of new rows, or else of the fitted rows.

        Parameters
        ----------
        new
            A frame, a file's path, a dict or an array. It needs only the model's own columns, and
            those of any offset.
        interval
            "confidence" adds Wald's interval, which is made on the scale of the link.
        weights
            Not used: they belong to the prediction intervals of least squares.
        scale
            "response", or "link" for log-odds or logarithms.

        Returns
        -------
        Series or DataFrame
            The predictions or, with `interval`, a frame of `fit`, `lower` and `upper`.

        >>> risks = logistic.predict(births.head(), "confidence")
        """
        check_prediction(self.family, interval, weights, scale)
        with np.errstate(invalid="ignore"):
            links = super().predict(new, interval, level, offset=offset, unseen=unseen)
        return on_scale(links, self._family, scale)

    @property
    def _response(self) -> Response:
        return self.selection.response  # type: ignore[attr-defined]

    @property
    def _scale(self) -> DevianceScale:
        return self.selection.problem.scale

    @property
    def _family(self) -> Family:
        return self._response.family

    @property
    def _pearson_ratio(self) -> float:
        """The estimate of the dispersion: Pearson's statistic over its degrees of freedom."""
        return self._maximum.pearson / self.df_residual if self.df_residual > 0 else np.nan

    @property
    def _data(self) -> FittedData:
        """The design, and the Factor under the working weights, from which errors come."""
        return FittedData(self.selection.design, self._maximum.information)

    @cached_property
    def _solution(self) -> Solution:
        """Least squares on the model's columns, which tells their scales and which are aliased."""
        return solve_model(self.selection.factor, self.design_columns, self.size, k=0.0)

    @cached_property
    def _fitted_rows(self) -> FittedRows:
        """A copy of the model's columns of all the rows, with their fit."""
        search = self.selection
        rows = rows_of(search.design, self.design_columns)
        return FittedRows(rows, self._family, search.factor, self.design_columns, self._solution)

    @cached_property
    def _maximum(self) -> Maximum:
        """The coefficients and the information at the fit, which then need no rows."""
        return self._fitted_rows.maximum()

    @cached_property
    def _working(self) -> Solution:
        """Least squares under the working weights, which gives standard errors and leverages."""
        maximum = self._maximum
        return solve_model(maximum.information, self.design_columns, maximum.informed_size, k=0.0)

    @property
    def _aliased(self) -> pd.Index:
        return self._labels()[self._is_aliased()]

    def _is_aliased(self) -> np.ndarray:
        """A mask of the coefficients that are aliased, which are those that recoding makes NaN."""
        return np.isnan(self._by_coefficient(0.0, np.zeros(len(self._solution.kept))))

    def _standard_recoding(self) -> np.ndarray:
        """Like `_recoding`, from the coefficients of `standard_rows`."""
        return self._recoding() @ from_standard(self._solution, self.selection.design.intercept)

    @cached_property
    def _estimates(self) -> np.ndarray:
        """The values of `coef`: NaN if aliased, and ±inf or NaN where separation decides them."""
        estimates = self._recoding() @ self._maximum.finite
        if self.separated:
            # Each coefficient's limit is added: 0 if it stays finite, and otherwise ±inf or NaN.
            combinations = np.nan_to_num(self._standard_recoding())
            estimates += limits_of(combinations, self._fitted_rows.separation)
        return np.where(self._is_aliased(), np.nan, estimates)

    def _covariance_root(self) -> np.ndarray:
        """C with vcov = dispersion C C'. The rows of coefficients that are not finite are NaN."""
        working = self._working
        # C has a column for each independent source of error. The first, added here, is the mean's,
        # and `inverse` has those of the standard slopes.
        inverse = np.pad(working.inverse, ((0, 0), (1, 0)))
        # The intercept is the prediction at x = 0, and `zero` is that row in standard columns.
        of_intercept = working.zero[0, working.kept] @ inverse
        of_intercept[0] = np.sqrt(working.mean_variance)
        of_columns = np.zeros((len(self.design_columns), inverse.shape[1]))
        of_columns[working.kept] = inverse / working.length[working.kept, None]
        # The two solutions may leave out different columns of a dependency.
        span = self._solution
        # So a column that `span` calls aliased hands its row over to those that it depends on.
        for column, dependency in zip(span.aliased, span.dependencies.T, strict=True):
            standard = of_columns[column] * span.length[column]
            of_columns = of_columns - np.outer(dependency / span.length, standard)
            of_intercept = of_intercept - (span.zero[0] @ dependency) * standard
        root = self._by_coefficient(of_intercept, of_columns[span.kept])
        root[~np.isfinite(self._estimates)] = np.nan
        return root

    def _sigma_and_df(self) -> tuple[float, float]:
        """The root of the dispersion, which stands for σ, and the degrees of freedom of t."""
        return float(np.sqrt(self.dispersion)), self.df_t

    def _variance(self) -> Variance:
        """What gives the variances of the links of standard rows: the usual or the robust ones."""
        if self.sandwich is None:
            return self._working.variance
        return partial(self.sandwich.prediction_variances, self._working)

    def _predictions(self, new: Any, offset: Any, unseen: str) -> Predictions:
        """The predictions on the scale of the link, for `new` rows or else the fitted ones.

        The arguments are those of `predict`, which turns the links into means.
        """
        design, information = self._data
        if new is None:
            x = self._fitted_rows.rows.x
            values = pd.Series(self._fitted_links(), design.rows.labels(), name="fit")
        else:
            encoded = new_rows(design, information, new, self._members, offset, unseen)
            x = encoded.x
            values = pd.Series(self._links(x, encoded.offset), encoded.labels, name="fit")
            warn_of_limits(values.to_numpy(), x, encoded.offset, stacklevel=5)
        return Predictions(values, partial(self._link_uncertainty, x))

    def _link_uncertainty(self, x: np.ndarray) -> Uncertainty:
        """What the intervals of the links need, for rows x of the model's columns."""
        return Uncertainty(
            self._variances_of(x, self._variance()), *self._sigma_and_df(), weights=None
        )

    def _variances_of(self, x: np.ndarray, variance: Variance) -> np.ndarray:
        """The variance of each row's link, over the dispersion.

        `x` has the model's columns, and `variance` gives the result for standard rows. It takes a
        slab at a time, to bound the memory.
        """
        parts = slabs(Block(x, None), np.arange(x.shape[1]), NUMPY)
        found = [variance(self._working.standardise(part.x)) for part in parts]
        # The empty array lets this work for no rows at all.
        return np.concatenate([np.zeros(0), *found])

    def _fitted_links(self) -> np.ndarray:
        """Each row's linear predictor. Rows of weight 0 were not fitted, so they are predicted."""
        rows = self._fitted_rows.rows
        links = self._fitted_rows.solution.predictor.copy()
        weightless = rows.take(rows.prior == 0)
        links[rows.prior == 0] = self._links(weightless.x, weightless.offset)
        return links

    def _links(self, x: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """The linear predictor, with any offset, for rows x of the model's columns.

        Under separation, a row that the finite coefficients do not determine gets its limit, ±inf,
        or NaN if it has none. A row that depends on an aliased column gets NaN too.
        """
        span = self._solution
        intercept = self.selection.design.intercept
        finite = self._maximum.finite
        # `intercept` counts as 1 or 0 here, so the last sum is the intercept, or else 0.
        links = x[:, span.kept] @ finite[intercept:] + finite[:intercept].sum()
        if self.separated:
            separation = self._fitted_rows.separation
            rows = standard_rows(span, x, intercept)
            rounding = DEPENDENCY_NOISE * np.linalg.norm(rows, axis=1)
            # How each row's link changes along the direction in which the coefficients run off.
            moves = rows @ separation.direction / np.linalg.norm(separation.direction)
            limits = np.where(abs(moves) > rounding, np.copysign(np.inf, moves), np.nan)
            # A row is open if it has a part in some direction that the finite coefficients do not
            # fix.
            is_open = np.linalg.norm(rows @ separation.undetermined, axis=1) > rounding
            links = np.where(is_open, limits, links)
        if span.dependencies.size:
            links[span.inestimable(span.standardise(x))] = np.nan
        return links if offset is None else links + offset


def check_prediction(family: str, interval: str | None, weights: object, scale: str) -> None:
    """Refuse what a caller asks of `predict` that these families lack."""
    if scale not in ("response", "link"):
        raise InputError(f"scale must be 'response' or 'link', not {scale!r}.")
    if weights is not None or (isinstance(interval, str) and interval == "prediction"):
        raise InputError(
            f"The family {family!r} has no prediction intervals, nor weights for them. For the "
            "limits of the mean, give " + keyword("interval", "confidence") + "."
        )


def on_scale(
    links: pd.Series | pd.DataFrame, family: Family, scale: str
) -> pd.Series | pd.DataFrame:
    """Predicted `links`, alone or with their limits, on the `scale` that `predict` was asked for.

    They are changed in place, and returned.
    """
    if isinstance(links, pd.DataFrame):
        # Where separation makes a link infinite, Wald's interval says nothing, and covers the whole
        # range.
        is_limit = np.isinf(links["fit"].to_numpy())
        links.loc[is_limit, ["lower", "upper"]] = -np.inf, np.inf
    if scale == "response":
        links[:] = family.mean(links.to_numpy())
    return links


def warn_of_limits(
    links: np.ndarray, x: np.ndarray, offset: np.ndarray | None, stacklevel: int
) -> None:
    """Warn if the `links` predicted for new rows are NaN or infinite, and say why.

    `x` and `offset` are those of the new rows. An incomplete row holds NaN there, and needs no
    warning.
    """
    if np.isfinite(links).all():
        return
    is_complete = ~np.isnan(x).any(axis=1) & ~np.isnan(0.0 if offset is None else offset)
    if unknown := np.count_nonzero(np.isnan(links) & is_complete):
        warnings.warn(wording.inestimable_rows(int(unknown)), stacklevel=stacklevel)
    if extreme := np.count_nonzero(np.isinf(links)):
        warnings.warn(
            f"{extreme} new row(s) are predicted at an end of the range, because the model is "
            "separated. That is a limit of its coefficients, and no certainty.",
            stacklevel=stacklevel,
        )
