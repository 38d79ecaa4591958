"""Wald's F test between two models that lie within a fit, under that fit's robust errors."""

import numpy as np

from gpusel.r.views import r_columns
from gpusel.results.linear.fit import Fit


def wald_tests(fit: Fit, pairs: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The numerator's `df` and the statistic `F` for each pair of models.

    A pair has the columns of the `smaller` and of the `larger` model in R's matrix, counting from
    1. F is NaN where there is nothing to test, or where the clusters are too few to test so much.
    """
    # The response along the fit's orthonormal directions, which can test any set of them.
    effects = fit._effects
    own = r_columns(fit)
    tests = []
    for pair in pairs:
        # The positions of each model's columns among the fit's.
        steps = [np.flatnonzero(np.isin(own, pair[model])) for model in ("smaller", "larger")]
        # The test is of the directions that the larger model adds to the smaller one.
        _, added = effects.added_directions(steps)
        tests.append(effects.test(added))
    return {"df": np.array([test.df for test in tests]), "F": np.array([test.F for test in tests])}
