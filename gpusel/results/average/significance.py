"""Tests and limits of averaged coefficients, as Burnham and Anderson (2002) and MuMIn have them.

Each model's standard errors are first widened by the ratio of its t quantile to the normal one.
Their average is the adjusted standard error, which is then used with the normal distribution.
"""

import math

import numpy as np
import pandas as pd

from gpusel.averaging.weighting import Weighting
from gpusel.results.base import intervals, student
from gpusel.subsets.scale import Scale


def adjusted(weighting: Weighting, scale: Scale, largest: int, level: float) -> Weighting:
    """The same weights, with widened variances for the models up to the size `largest`."""
    return weighting._replace(widening=widening_by_size(scale, largest, level))


def widening_by_size(scale: Scale, largest: int, level: float) -> np.ndarray:
    """The factor on a model's variances, for each size from 0 to `largest`.

    It is the squared ratio of the model's t quantile to the normal one, at this confidence level.
    It is 0 for a model without residual degrees of freedom.
    """
    degrees = scale.df(np.arange(largest + 1)).tolist()
    quantiles = np.array([student.critical_t(level, df) for df in degrees])
    widening = (quantiles / student.critical_t(level, math.inf)) ** 2
    return np.nan_to_num(widening)


def conditional_errors(estimates: np.ndarray, errors: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The standard errors among only the models that hold each coefficient.

    `estimates` and `errors` are over all the models, and `held` is the weight w of those that hold
    it. The others have 0 with no variance, so variance = w variance_held + w (1 - w) mean_held².
    """
    held = np.where(held > 0, held, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Taken as a share of the variance, so that no square overflows.
        between = np.where(errors > 0, (estimates / errors) ** 2 * (1 - held) / held, 0.0)
    # The formula above, solved for variance_held. Rounding may take it below 0.
    return errors * np.sqrt((1 - between).clip(0.0) / held)


def normal_tests(
    estimates: pd.Series, adjusted_errors: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """The columns of `Average.tests` that hold the limits, z and p, by the normal distribution."""
    half = intervals.half_width(adjusted_errors, math.inf, level)
    values = estimates.to_numpy()
    z = values / np.where(adjusted_errors > 0, adjusted_errors, np.nan)
    return {
        "adjusted_error": adjusted_errors,
        "lower": values - half,
        "upper": values + half,
        "z": z,
        "p": intervals.two_sided_p(z, math.inf),
    }
