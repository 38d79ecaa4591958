"""The Average of logistic or Poisson models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusel.averaging.weighting import make_weighting
from gpusel.blas import serial_blas
from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.glm.families import Family
from gpusel.inputs.design.new_data import read_if_path
from gpusel.results.average.average import Average
from gpusel.results.average.priors import check_weighing, make_prior
from gpusel.results.average.significance import widening_by_size
from gpusel.results.base import intervals
from gpusel.results.base.centring import Centring
from gpusel.results.base.new_rows import new_rows
from gpusel.results.glm.components import ComponentEstimates, Components
from gpusel.results.glm.kept import GlmModels
from gpusel.results.glm.maximum import rows_of
from gpusel.results.glm.model import check_prediction, on_scale, warn_of_limits
from gpusel.results.glm.ratios import meaning_notes, ratio_table
from gpusel.results.text.printing import counted
from gpusel.results.text.report_table import ReportTable
from gpusel.results.text.wording import limits_note

# As for least squares, a model whose criterion is so far from the winner's has the weight 0.
_MOST_DELTA = 160.0


@documented
@dataclass(frozen=True, repr=False, eq=False)
class GlmAverage(Average):
    """The weighted average of logistic or Poisson models: of all that are valid, or of a list.

    A separated model has the weight of its limit. A coefficient that it makes infinite is infinite
    in the average too, and has no standard error.
    """

    selection: GlmModels

    @property
    def family(self) -> str:
        return self._family.name

    @property
    def event(self) -> str | int | None:
        """The response's level or value whose probability is modelled. None for counts."""
        return self.selection.response.event

    @property
    def separated_weight(self) -> float:
        """The share of the weight that separated models have."""
        return float(self._shares[self.selection._separated].sum())

    @property
    def data_notes(self) -> Sequence[str]:
        return self.selection.data_notes

    @property
    def df(self) -> float:
        """Infinite, since the intervals use the normal distribution."""
        return np.inf

    @property
    def residuals(self) -> pd.Series:
        """The responses less their averaged means."""
        # Only the response is wanted, so no column is copied.
        observed = rows_of(self.selection.design, self.design_columns[:0]).y
        return (observed - self.fitted).rename("residual")

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self.selection.problem.scale.notes, *self.cautions]

    @property
    def cautions(self) -> list[str]:
        """Those of the `notes` that tell of separation or overdispersion."""
        if not self.separated_weight:
            return self.selection.at(self._heaviest).cautions
        count = int(self.selection._separated[self._shares > 0].sum())
        # A coefficient that no model can estimate is NaN because it is aliased, and is not named
        # here.
        is_lost = ~np.isfinite(self._estimates) & (self._coefficient_weights > 0)
        return [
            f"Separated, and weighted by their limits: {counted(count, 'model')}, with "
            f"{100 * self.separated_weight:.3g}% of the weight.",
            f"So these have no finite average, and no test: {listed(self._labels()[is_lost])}. "
            "To avoid that, pool rare levels, exclude the term, or give within or max_size. "
            "Predictions average the models' means, which stay finite.",
        ]

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence limits of the averaged coefficients, which are those of `tests`.

        >>> limits = gpusel.average("low ~ smoke + ht", births, family="binomial").confint()
        """
        return pd.DataFrame(self.tests(level=level)[["lower", "upper"]])

    def ratios(self, level: float = 0.95, *, conditional: bool = False) -> ReportTable:
        """Odds ratios or rate ratios: the exponentials of the estimates and limits of `tests`.

        Parameters
        ----------
        conditional
            Average each coefficient over only the models that hold it, as in `tests`.

        Returns
        -------
        ReportTable
            `odds_ratio` or `rate_ratio`, `lower`, `upper` and `p`, without the intercept.

        >>> table = gpusel.average("low ~ smoke + ht", births, family="binomial").ratios()
        """
        tests = self.tests(conditional, level)
        design = self.selection.design
        subject = f"of the {'conditional' if conditional else 'full'} average"
        notes = [self.origin_note if self.origins else "", limits_note(level)]
        notes += self.selection.response.ratio_notes
        # A column of a term that no model holds has the estimate 0, and not NaN.
        is_aliased = np.isnan(self._estimates) & (self._coefficient_weights == 0)
        notes += meaning_notes(design, self.design_columns, list(self._labels()[is_aliased]))
        notes += [self.title, *self.cautions]
        return ratio_table(tests, self._family, design.intercept, subject, notes)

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
        """The weighted mean of the models' probabilities or mean counts, as in MuMIn.

        Parameters
        ----------
        new
            A frame, a file's path, a dict or an array, with every candidate and any offset. By
            default, the fitted rows.
        interval
            "confidence" adds an interval that counts the differences between the models. It is
            made on the scale of the link.
        weights
            Not used: they belong to the prediction intervals of least squares.
        scale
            "response", or "link" for the mean of the models' log-odds or logarithms.

        >>> risks = gpusel.average("low ~ smoke + ht", births, family="binomial").predict()
        """
        check_prediction(self.family, interval, weights, scale)
        intervals.check_request(interval, new, offset)
        design, factor = self._data
        if new is None:
            rows = rows_of(design, self.design_columns)
            x, offsets, labels = rows.x, rows.offset, design.rows.labels()
        else:
            encoded = new_rows(design, factor, read_if_path(new), self._members, offset, unseen)
            x, offsets, labels = encoded.x, encoded.offset, encoded.labels

        are_means = scale == "response"
        with np.errstate(invalid="ignore", divide="ignore"), serial_blas():
            mean, error = self._mean_prediction(x, offsets, are_means, interval is not None)
            links = self._family.link(mean) if are_means else mean
            if are_means:
                error /= self._family.variance(mean)  # which is the slope of the mean in the link
        if new is not None:
            warn_of_limits(links, x, offsets, stacklevel=3)
        if interval is None:
            return pd.Series(mean, labels, name="fit")
        # An infinite link has no error to add, and `on_scale` gives it its limits.
        error = np.where(np.isinf(links), 0, error)
        table = intervals.around(pd.Series(links, labels), error, np.inf, level)
        return on_scale(table, self._family, scale)

    def _table_notes(self) -> list[str]:
        return [*self.selection.response.notes, *self.cautions]

    def _remarks_beside_others(self) -> list[str]:
        return [*self.selection.response.notes, *super()._remarks_beside_others()]

    def _mean_prediction(
        self, x: np.ndarray, offsets: np.ndarray | None, are_means: bool, with_errors: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The models' weighted mean prediction for each row, and its standard error.

        `x` is (rows, the average's columns). With `are_means` the probabilities or counts are
        averaged, and otherwise the links. The error counts the variance within the models and
        between them, and means nothing unless `with_errors` is set.
        """
        mean = np.zeros(len(x))
        mean_square = np.zeros(len(x))
        for weights, values, variances in self._components.links(x, with_errors):
            if offsets is not None:
                values = values + offsets
            slopes: np.ndarray | float = 1.0
            if are_means:
                values = self._family.mean(values)
                # The delta method: the family's variance is also the slope of the mean in the link.
                slopes = self._family.variance(values)
            mean += weights @ values
            if variances is not None:
                mean_square += weights @ (values**2 + slopes**2 * variances)
        if are_means:
            # Rounding in the weights must not take a probability above 1.
            mean = np.minimum(mean, self._family.largest_mean)
        return mean, np.sqrt((mean_square - mean**2).clip(0.0))

    @property
    def _family(self) -> Family:
        return self.selection.response.family

    @cached_property
    def _deltas(self) -> np.ndarray:
        """For each model of the table, -2 ln of its weight over the heaviest's, prior included."""
        found = self.selection
        models = found.outcome.models
        values = found.problem.scale.for_weights(self.criterion, models.loss, models.size)
        # A criterion is on the scale of -2 ln weight, so the prior is put on that too.
        values = values - 2 * self.weighting.log_prior(found.problem, models.members)
        return values - values.min()

    @cached_property
    def _shares(self) -> np.ndarray:
        """The weight of each model of the table. They add up to 1."""
        weights = np.where(self._deltas < _MOST_DELTA, np.exp(-self._deltas / 2), 0.0)
        return weights / weights.sum()

    @cached_property
    def _heaviest(self) -> int:
        """The row of the table whose model has the most weight."""
        return int(self._deltas.argmin())

    @cached_property
    def _components(self) -> Components:
        """The models that have any weight, ready to give their coefficients and predictions."""
        (rows,) = self._shares.nonzero()
        return Components(self.selection, rows, self._shares[rows], self._members)

    @cached_property
    def _by_origins(self) -> dict[tuple[tuple[str, float], ...], ComponentEstimates]:
        """The values of `_each` found so far, by the origins that `centred` gave the variables."""
        return {}

    @property
    def _each(self) -> ComponentEstimates:
        """The coefficients and covariances of the models with any weight, about `origins`."""
        origins = tuple((self.origins or {}).items())
        if origins not in self._by_origins:
            with serial_blas():
                self._by_origins[origins] = self._components.estimates(self._shift)
        return self._by_origins[origins]

    @cached_property
    def _estimates(self) -> np.ndarray:
        """The values of `coef`, which are the weighted means of the models' coefficients.

        It is NaN for a column that is aliased in every model that holds its term.
        """
        with np.errstate(invalid="ignore"):
            mean = np.einsum("m,mj->j", self._components.weights, self._each.coefficients)
        # `_held` is the weight of the models that hold each term, aliased or not.
        is_offered = self._of_each_coefficient(self._held, of_intercept=1.0) > 0
        return np.where(is_offered & (self._coefficient_weights == 0), np.nan, mean)

    @property
    def _coefficient_weights(self) -> np.ndarray:
        """For each coefficient, the weight of the models that hold it and can estimate it."""
        return np.einsum("m,mj->j", self._components.weights, self._each.held).clip(max=1.0)

    def _covariances(self, level: float | None = None) -> np.ndarray:
        """The coefficients' covariance matrix: that within the models, plus that between them.

        With a confidence `level`, each model's own part is widened as the adjusted errors of
        `tests` need. A coefficient that is not finite has NaN.
        """
        each = self._each
        # One factor for each size from 0, since `covariances` has a sum for each size.
        widening = np.ones(len(each.covariances))
        if level is not None:
            widening = widening_by_size(self.selection.problem.scale, len(widening) - 1, level)
        is_finite = np.isfinite(self._estimates)
        deviations = each.coefficients[:, is_finite] - self._estimates[is_finite]
        between = (deviations.T * self._components.weights) @ deviations
        matrix = np.full(each.covariances.shape[1:], np.nan)
        finite = np.ix_(is_finite, is_finite)
        matrix[finite] = np.tensordot(widening, each.covariances, axes=1)[finite] + between
        return matrix

    def _errors(self) -> np.ndarray:
        return np.sqrt(self._covariances().diagonal())

    def _adjusted_errors(self, level: float) -> np.ndarray:
        """The standard errors for `tests`, widened for each model's degrees of freedom."""
        return np.sqrt(self._covariances(level).diagonal())

    @cached_property
    def _centring(self) -> Centring:
        """What `centred` needs, with a refusal if the models cannot all share another origin."""
        design, factor = self._data
        own = Centring(design, factor, self.design_columns)
        if (design.powers is None or design.powers.movable) and self._components.is_regular.all():
            return own
        refusal = (
            "An average has a centred form only under the hierarchy, and without separated models "
            "or aliased terms. Subtract an origin from the variables, and average again."
        )
        return replace(own, refusal=refusal)


def check_family_weighing(family: str, criterion: Criterion | None, g: float | None) -> None:
    """Refuse Zellner's g, which weighs only least-squares models."""
    if g is not None or (isinstance(criterion, str) and criterion.lower() == "g"):
        raise InputError(
            f"Zellner's g is for least squares, not for the family {family!r}. Average by an "
            "information criterion, such as 'bic'."
        )


def average_of_models(
    found: GlmModels, criterion: Criterion | None, g: float | None, model_prior: Any
) -> GlmAverage:
    """The average of the models in a selection's table.

    The other arguments are those of `Selection.average`, and by default the criterion is the
    selection's own.
    """
    family = found.response.family_name
    check_family_weighing(family, criterion, g)
    if found.design.terms.constant is not None:
        raise InputError(
            f"In the family {family!r}, models with factors are averaged only with an "
            "intercept, since their coefficients would not mean the same in each. Keep it."
        )
    criterion = found.criterion if criterion is None else check_weighing(criterion, None)
    criterion = found.problem.scale.resolve(criterion)
    if not (found.statistic(criterion) < np.inf).any():
        raise found._no_winner(criterion)
    prior = make_prior(found.problem, criterion, None, model_prior)
    weighting = make_weighting(found.problem, found.goal, criterion, None, prior)
    mean = GlmAverage(found, criterion, weighting, prior=prior)
    mean.coef  # noqa: B018  # at once, since large inputs are not copied, and may change
    return mean
