"""The conventions of `MASS::lm.ridge`, for its drop-in and the cross-check."""

import numpy as np

from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import Spectrum


def mass_components(spectrum: Spectrum, lambdas: np.ndarray) -> dict[str, np.ndarray | float]:
    """The components of a `ridgelm` object, under its names, as host arrays and numbers.

    MASS scales the columns to a mean square of 1, so its lambda is n·k. Its GCV leaves out the
    intercept's degree of freedom, and its two rules have p - 2 in place of p.
    """
    factor = spectrum.factor
    to_host = factor.backend.to_host
    n = float(factor.sum_weights)
    path = Path(spectrum, factor.backend.asarray(lambdas / n)[:, None])
    coef = to_host(path.coef)[:, 0].T
    y_length = float(spectrum.y_scale[0])
    scales = to_host(factor.x_length) / np.sqrt(n)
    residual_df = int(factor.n) - to_host(path.df)[:, 0]
    rule_numerator = n * (float(spectrum.rank) - 2) * to_host(spectrum.sigma2)[0]
    with np.errstate(all="ignore"):  # without residual df these are NaN, as they are in R
        return {
            "coef": coef * scales[:, None],
            "scales": scales,
            "Inter": int(factor.intercept),
            "lambda": lambdas,
            "ym": float(factor.y_mean[0]),
            "xm": to_host(factor.x_mean),
            "GCV": to_host(path.rss)[:, 0] * (y_length / residual_df) ** 2,
            "kHKB": float(rule_numerator / float(spectrum.squares.sum())),
            "kLW": float(rule_numerator / float(spectrum.explained.sum())),
            "slopes": coef,
            "intercepts": to_host(path.intercept)[:, 0],
        }
