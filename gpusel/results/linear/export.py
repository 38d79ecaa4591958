"""A Fit as statsmodels has it. Only `Fit.to_statsmodels` imports this."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError, optional
from gpusel.results.linear.row_statistics import gathered
from gpusel.results.linear.whitened import Model

linear_model: Any = optional("statsmodels.regression.linear_model", "statsmodels")


class GLS(linear_model.GLS):
    """statsmodels' GLS, without its n x n matrices.

    It takes only ln det V from `sigma`, which here has each row's variance given those before it.
    """

    def __init__(self, endog: Any, exog: Any, whitening: Any, weights: np.ndarray) -> None:
        self._whitening, self._roots = whitening, np.sqrt(weights)[:, None]
        super().__init__(endog, exog, whitening.innovations / weights)

    def whiten(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        return self._whitening.whiten(x.reshape(len(x), -1) * self._roots).reshape(x.shape)


def to_statsmodels(model: Model, recoding: pd.DataFrame, rss: float) -> Any:
    """`recoding` turns the coefficients of the intercept and the kept columns into the Fit's."""
    design = model.design
    rows = gathered(design, model.columns[model.solution.kept])
    counted = rows[:, -1] > 0
    rows, index = rows[counted], design.rows.labels()[counted]
    x = np.column_stack([np.ones((len(rows), int(design.intercept))), rows[:, :-2]])
    if not x.size:
        raise InputError("This model has no coefficient, and statsmodels needs one.")
    exog = pd.DataFrame(x @ np.linalg.inv(recoding.to_numpy()), index, recoding.index)
    endog, weights = pd.Series(rows[:, -2], index, name=design.responses[0]), rows[:, -1]
    if (whitening := model.whitening(counted)) is not None:
        theirs = GLS(endog, exog, whitening, weights)
    elif (weights == 1).all():
        theirs = linear_model.OLS(endog, exog)
    else:
        theirs = linear_model.WLS(endog, exog, weights)
    results = theirs.fit()
    tss = float(model.factor.y_length[0]) ** 2
    if theirs.rank < x.shape[1] or abs(results.ssr - rss) > 1e-6 * rss + 1e-12 * tss:
        raise InputError(
            "statsmodels loses some of this model's columns to rounding, so it would be another "
            "model. Centre and scale the variables that are far from 1 in size, and search again."
        )
    return results


def set_covariance(results: Any, name: str, vcov: np.ndarray, df: int) -> None:
    """Set what statsmodels' `get_robustcov_results` sets."""
    vars(results._results).update(
        cov_type=name,
        cov_kwds={"use_t": True, "description": f"Standard errors are robust ({name})"},
        cov_params_default=vcov,
        df_resid_inference=df,
    )
    results._results._cache.clear()
