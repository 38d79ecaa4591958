"""Confidence limits from the profile likelihood.

The profile of a coefficient is the least deviance with that coefficient held at a given value. It
is convex, and a limit is where it has risen above the fit's deviance by a quantile of chi-squared.
"""

from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError
from gpusel.glm.arrays import fit_models, make_data
from gpusel.glm.families import Family
from gpusel.glm.rows import GlmRows
from gpusel.kernels import aligned
from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import Data

_MOST_STEPS = 100
# Newton's method doubles the digits, so after a step of this many widths the limit has about six.
_LAST_STEP = 1e-3
# Below this share of the wanted rise, a profile's height and slope may be rounding.
_FLAT = 1e-6
_SMALL_SCORE = 1e-6  # as a share of all the events


class StandardFit(NamedTuple):
    """A fit on independent columns of about one size."""

    columns: np.ndarray
    """(q, padded rows), as `arrays.standard_columns` lays them out."""
    rows: GlmRows
    """None has the weight 0. Their `x` is not used."""
    family: Family
    coefficients: np.ndarray
    """(q,). Under separation, those that fit the other rows."""
    covariance: np.ndarray
    """(q, q), for a dispersion of 1. It only says where each refit starts."""
    deviance: float


class _Point(NamedTuple):
    """The height and the slope of a profile, at one value of the coefficient."""

    excess: float
    """The profile, less the fit's deviance."""
    slope: float


class Profile:
    """The profile of the deviance along one linear combination of a fit's coefficients."""

    def __init__(self, fit: StandardFit, combination: np.ndarray) -> None:
        """Set up the refits in which `combination` @ coefficients is held at a given value.

        `combination`, of shape (q,), is solved for the coefficient with its largest entry, the
        pivot. The linear predictor is then value × carrier, which acts as an offset, plus the other
        q − 1 coefficients on sheared columns. So each refit is an ordinary fit of those. The
        combination is scaled to a largest entry of 1, and `_unit` undoes that.
        """
        self._fit = fit
        self._unit = abs(combination).max()
        combination = combination / self._unit
        pivot = int(abs(combination).argmax())
        others = np.delete(np.arange(len(combination)), pivot)
        carrier = fit.columns[pivot] / combination[pivot]
        sheared = aligned(len(others), fit.columns.shape[1])
        for place, other in enumerate(others):
            sheared[place] = fit.columns[other] - combination[other] * carrier

        n = len(fit.rows.y)
        self._carrier = carrier[:n]
        self._offset = 0.0 if fit.rows.offset is None else fit.rows.offset
        self._data, scales = make_data(sheared, np.ones(len(others)), fit.rows, fit.family)
        self._centre = combination @ fit.coefficients
        self._fitted = fit.coefficients[others] * scales
        self._latest = self._fitted
        # Each coefficient's covariance with the combination, from which `_starts` predicts a refit.
        covariances = fit.covariance @ combination
        self._variance = combination @ covariances
        self._covariances = covariances[others] * scales

    def limits(self, rise: float, divergence: float) -> tuple[float, float]:
        """The lower and the upper confidence limit: where the profile has risen by `rise`.

        A limit that cannot be found is NaN. `divergence` is 0 if the combination's estimate is
        finite. Under separation it is ±inf, and the limit on that side is then infinite too; or it
        is NaN if any value fits as well, and both are infinite.
        """
        if np.isnan(divergence):
            return -np.inf, np.inf
        if divergence:
            limit = self._limit(rise, -np.sign(divergence), is_finite=False)
            return (limit, np.inf) if divergence > 0 else (-np.inf, limit)
        return self._limit(rise, -1.0, is_finite=True), self._limit(rise, 1.0, is_finite=True)

    def _limit(self, rise: float, side: float, is_finite: bool) -> float:
        """The value at which the profile has risen by `rise`, on one side of the estimate, or NaN.

        `side` is −1 for the lower limit and 1 for the upper. `is_finite` says whether the estimate
        is. It uses Newton's method on the square root of the profile, which is nearly straight.

        A `place` is the combination's value times `side`, so the profile rises with it. `inside`
        and `outside` bracket the limit. Where Newton's step leaves the bracket, or is longer than a
        `reach` that doubles each time, it bisects or goes by that reach.
        """
        # This is the distance from the estimate to Wald's limit, which sets the scale of the steps.
        width = np.sqrt(rise * self._variance) if is_finite else 1.0
        inside = side * self._centre if is_finite else -np.inf
        outside = np.inf
        reach = min(width, 1.0 + abs(self._centre))  # near separation, Wald's limit is far off
        place = inside + reach if is_finite else 0.0
        for _ in range(_MOST_STEPS):
            point = self._at(side * place, is_finite)
            if point.excess == np.inf and inside > -np.inf:
                reach = (place - inside) / 2  # a shorter step has a better start
                place = inside + reach
                continue
            if point.excess < rise:
                inside = place
            else:
                outside = place
            step = _newton_step(point, rise, side)
            # A huge width, as near separation, counts as only 0.1, so that it cannot loosen this
            # test.
            if abs(step) <= _LAST_STEP * min(width, 0.1):
                return float(side * (place + step) * self._unit)

            reach *= 2
            if abs(step) <= reach and inside < place + step < outside:
                place += step
            elif outside - inside <= 2 * reach:
                place = (inside + outside) / 2
            else:
                place += reach if place == inside else -reach
        return np.nan

    def _at(self, value: float, is_finite: bool) -> _Point:
        """The profile's height and slope with the combination held at `value`, by a refit.

        `is_finite` says whether the estimate is, which decides where the refit starts. Where a fit
        is too extreme to be certified, the profile counts as infinite.
        """
        rows = self._fit.rows
        n = len(rows.y)
        offset = self._offset + value * self._carrier
        self._data.rows[layout.OFFSET, :n] = offset
        data = self._data._replace(largest_offset=float(abs(offset).max()))
        refit = self._refit(data, offset, self._starts(value, is_finite))
        if refit is None:
            return _Point(np.inf, np.nan)
        deviance, means = refit
        # The other coefficients are at their best, so only the carrier's score moves the deviance.
        slope = -2 * (rows.prior * (rows.y - means)) @ self._carrier
        return _Point(max(deviance - self._fit.deviance, 0.0), slope)

    def _starts(self, value: float, is_finite: bool) -> list[np.ndarray]:
        """The coefficients from which to try the refit at `value`, in order.

        If the estimate `is_finite`, the first are those that the covariance predicts, which nearly
        always do. Far out, the last refit's, the fit's own or zeros may work instead.
        """
        others = [self._latest, self._fitted, np.zeros(len(self._fitted))]
        if not is_finite:
            return others
        change = (value - self._centre) / self._variance * self._covariances
        return [self._fitted + change, *others]

    def _refit(
        self, data: Data, offset: np.ndarray, starts: list[np.ndarray]
    ) -> tuple[float, np.ndarray] | None:
        """Fit the other coefficients under this `offset`. Returns the deviance and the means.

        `data` already has that offset. Each of the `starts` is tried in turn, until a fit
        converges. Returns None if none does.
        """
        rows = self._fit.rows
        family = self._fit.family
        # With no other coefficient to fit, the offset is the whole predictor.
        if not len(self._fitted):
            means = family.mean(offset)
            return rows.prior @ family.unit_deviance(rows.y, means), means
        columns = data.columns[:, : len(offset)]
        for start in starts:
            try:
                fits = fit_models(data, np.ones((1, len(start)), dtype=bool), start)
            except InputError:
                continue
            means = family.mean(offset + fits.coefficients[0] @ columns)
            # The profile's slope is right only where the scores of the other columns are 0.
            with np.errstate(invalid="ignore", over="ignore"):
                scores = columns @ (rows.prior * (rows.y - means))
            if abs(scores).max() <= _SMALL_SCORE * (rows.prior @ rows.y):
                self._latest = fits.coefficients[0]
                return fits.deviance[0], means
        return None


def _newton_step(point: _Point, rise: float, side: float) -> float:
    """Newton's step from `point` towards the place at which the profile has risen by `rise`.

    It is taken on the square root of the profile, whose slope is slope / (2 √excess). `side` is −1
    or 1, and a positive step leads away from the estimate on that side. It is NaN where the profile
    is too flat, or infinite, to give a step.
    """
    slope = side * point.slope
    if not (slope > 0 and _FLAT * rise < point.excess < np.inf):
        return np.nan
    root = np.sqrt(point.excess)
    return float((np.sqrt(rise) - root) * 2 * root / slope)
