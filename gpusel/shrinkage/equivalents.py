"""A value of k, as other programs would have it."""

import math

from gpusel.shrinkage.spectrum import Spectrum


def equivalents(spectrum: Spectrum, k: float) -> dict[str, float]:
    """The penalty that gives the fit at k in MASS, scikit-learn and glmnet; NaN where none does.

    With scaling, scikit-learn's alpha is for columns of mean square 1. Without, it is for the
    columns as given, and so is glmnet's lambda, with `standardize = FALSE`.

    `k` is in the caller's units, and `spectrum` is that of one problem and one response.
    """
    factor = spectrum.factor
    if factor.correlation is not None or spectrum.unpenalised is not None:
        return dict.fromkeys(("MASS", "sklearn", "glmnet"), math.nan)
    total = float(factor.sum_weights)
    # Weights whose mean is 1 and whose logarithms sum to 0 are all 1.
    unweighted = total == int(factor.n) and float(factor.sum_log_weights) == 0
    alpha = k * total if spectrum.scale else k
    # glmnet divides the response by its root mean square, and the RSS by the total weight.
    glmnet = alpha / total * float(spectrum.y_scale[0]) / math.sqrt(total)
    return {
        "MASS": alpha if spectrum.scale and unweighted else math.nan,
        "sklearn": alpha,
        # Even without an intercept, it scales the columns about their means.
        "glmnet": glmnet if factor.intercept or not spectrum.scale else math.nan,
    }
