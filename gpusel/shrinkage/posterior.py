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
    spectrum: Spectrum
    """Of one problem and one response."""
    k: float
    """On the Spectrum's scale."""
    sigma: float
    df: float

    @classmethod
    def of(cls, spectrum: Spectrum, k: float) -> "Posterior":
        """Under that prior, RSS/σ² is χ² on the residual df, plus Σ lost · χ²(1).

        Its mean gives σ, and Satterthwaite's approximation the degrees of freedom.
        """
        k, spare = k / float(spectrum.unit), float(spectrum.residual_df)
        if not spare:  # at k = 0, σ²/k is then 0/0, but has a limit
            k = max(k, RANK_TOLERANCE * float(spectrum.values[-1]))
        path = Path(spectrum, spectrum.factor.backend.asarray([[k]]))
        mean, square = (spare + float(path.total(path.lost() ** j)[0, 0]) for j in (1, 2))
        sigma = np.sqrt(float(path.rss[0, 0]) / mean) * float(spectrum.y_scale[0])
        return cls(spectrum, k, sigma, mean * mean / square)

    def variance(self, x: Array) -> Array:
        """That of the mean at each row of x, over σ²."""
        spectrum, xp, factor = self.spectrum, self.spectrum.xp, self.spectrum.factor
        z = ((x - factor.origin[: factor.p]) - factor.centre[: factor.p]) / spectrum.x_scale
        total, size = factor.intercept / factor.sum_weights, (z * z).sum(axis=1)
        if (free := spectrum.unpenalised) is not None:
            basis = z @ free.vectors
            total, z = total + (basis * basis).sum(axis=1), z - basis @ free.overlap
            z[:, xp.asarray(free.columns)] = 0.0
        along = z @ spectrum.vectors
        unseen = ((z - along @ spectrum.vectors.T) ** 2).sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            unseen = xp.where(unseen > OUTSIDE_SPAN**2 * size, unseen / self.k, 0.0)
        return total + (along * along) @ (1 / (spectrum.values + self.k)) + unseen
