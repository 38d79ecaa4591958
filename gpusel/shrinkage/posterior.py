"""How uncertain a ridge prediction is, if the penalised coefficients are N(0, σ²/k).

Their posterior covariance is then σ² (Z'Z + kI)⁻¹, which is the estimate's variance plus its mean
squared bias. Where the fitted rows say nothing, the prior's 1/k is all that is left.
"""

from typing import NamedTuple

import numpy as np

from gpusel.backend import Array
from gpusel.rounding import OUTSIDE_SPAN, RANK_TOLERANCE
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import Spectrum


class Posterior(NamedTuple):
    """What an interval needs of a ridge fit."""

    spectrum: Spectrum
    """Of one problem and one response."""
    k: float
    """On the Spectrum's scale."""
    sigma: float
    """In the response's units."""
    df: float
    """The degrees of freedom of sigma."""

    @classmethod
    def of(cls, spectrum: Spectrum, k: float) -> "Posterior":
        """The Posterior of a fit at `k`, in the caller's units, with σ estimated from its RSS.

        Under the prior, RSS/σ² is χ² on the residual df, plus Σ lost · χ²(1) over the components.
        The mean of that gives σ, and Satterthwaite's approximation gives its degrees of freedom.
        """
        k = k / float(spectrum.unit)
        residual_df = float(spectrum.residual_df)
        if not residual_df:  # at k = 0, σ²/k is then 0/0, but has a limit
            k = max(k, RANK_TOLERANCE * float(spectrum.values[-1]))
        path = Path(spectrum, spectrum.factor.backend.asarray([[k]]))
        lost = path.lost()
        mean = residual_df + float(path.total(lost)[0, 0])
        # A χ² has twice its mean as its variance, so Satterthwaite's df is mean² over this.
        half_variance = residual_df + float(path.total(lost**2)[0, 0])
        sigma = np.sqrt(float(path.rss[0, 0]) / mean) * float(spectrum.y_scale[0])
        return cls(spectrum, k, sigma, mean * mean / half_variance)

    def variance(self, x: Array) -> Array:
        """(rows,): the variance of the mean response at each row of x (rows, p), over σ²."""
        spectrum = self.spectrum
        xp = spectrum.xp
        factor = spectrum.factor
        z = ((x - factor.origin[: factor.p]) - factor.centre[: factor.p]) / spectrum.x_scale
        squared_length = (z * z).sum(axis=1)

        # The intercept and the included columns have their variance from least squares.
        unpenalised = 1 / factor.sum_weights if factor.intercept else 0.0
        included = spectrum.unpenalised
        if included is not None:
            coordinates = z @ included.vectors
            unpenalised = unpenalised + (coordinates * coordinates).sum(axis=1)
            z = z - coordinates @ included.overlap
            z[:, xp.asarray(included.columns)] = 0.0

        # Along a component the variance is 1 / (l + k), and outside them all it is 1 / k.
        along = z @ spectrum.vectors
        inside = (along * along) @ (1 / (spectrum.values + self.k))
        squared_distance = ((z - along @ spectrum.vectors.T) ** 2).sum(axis=1)
        # A row counts as outside the components' span only if it is further off than rounding
        # explains.
        is_outside = squared_distance > OUTSIDE_SPAN**2 * squared_length
        with np.errstate(divide="ignore", invalid="ignore"):
            outside = xp.where(is_outside, squared_distance / self.k, 0.0)
        return unpenalised + inside + outside
