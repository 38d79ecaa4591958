"""A Fit as statsmodels has it. Only `Fit.to_statsmodels` imports this."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError, optional
from gpusel.results.linear.row_statistics import gathered
from gpusel.results.linear.whitened import LeastSquares, Whitening
from gpusel.results.text import wording

linear_model: Any = optional("statsmodels.regression.linear_model", "statsmodels")

if TYPE_CHECKING:
    from statsmodels.regression.linear_model import RegressionResultsWrapper


class GLS(linear_model.GLS):
    """statsmodels' GLS, without its n x n matrices.

    It takes only ln det V from `sigma`, which here has each row's variance given those before it.
    """

    def __init__(
        self, endog: pd.Series, exog: pd.DataFrame, whitening: Whitening, weights: np.ndarray
    ) -> None:
        self._whitening = whitening
        self._roots = np.sqrt(weights)[:, None]
        super().__init__(endog, exog, whitening.innovations / weights)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """Weight and whiten the rows of x, which statsmodels asks for before it fits."""
        x = np.asarray(x)
        weighted = x.reshape(len(x), -1) * self._roots
        return self._whitening.whiten(weighted).reshape(x.shape)


def to_statsmodels(
    model: LeastSquares, members: Sequence[int], recoding: pd.DataFrame, rss: float
) -> "RegressionResultsWrapper":
    """Fit the same model again in statsmodels, and return its results.

    `members` are the model's terms. `recoding` has a row for each of the Fit's coefficients, which
    makes it from those of the intercept and the kept columns. An aliased one's row is NaN. `rss` is
    the Fit's own, which statsmodels must reproduce.
    """
    from gpusel.results.linear.patsy_terms import Recoder, give_terms

    design = model.design
    is_estimated = recoding.notna().all(axis=1).to_numpy()
    # A frame without columns has no NaN in any row.
    if recoding.empty or not is_estimated.any():
        raise InputError(wording.NOTHING_FOR_STATSMODELS)
    # The columns times this matrix have the Fit's coefficients, in the caller's coding.
    mixing = np.linalg.inv(recoding.to_numpy()[is_estimated])
    kept_columns = model.columns[model.solution.kept]

    rows = gathered(design, kept_columns)
    counted = rows.weights > 0
    labels = design.rows.labels()[counted]
    weights = rows.weights[counted]
    x = rows.x[counted]
    if design.intercept:
        x = np.column_stack([np.ones(len(x)), x])
    exog = pd.DataFrame(x @ mixing, labels, recoding.index[is_estimated])
    endog = pd.Series(rows.target[counted], labels, name=design.responses[0])

    whitening = model.whitening(counted)
    if whitening is not None:
        theirs = GLS(endog, exog, whitening, weights)
    elif (weights == 1).all():
        theirs = linear_model.OLS(endog, exog)
    else:
        theirs = linear_model.WLS(endog, exog, weights)
    results = theirs.fit()
    tss = float(model.factor.y_length[0]) ** 2
    # The RSS must agree to six digits. The share of the TSS allows for an exact fit.
    if theirs.rank < x.shape[1] or abs(results.ssr - rss) > 1e-6 * rss + 1e-12 * tss:
        raise InputError(wording.LOST_BY_STATSMODELS)
    give_terms(theirs, Recoder(design, kept_columns, mixing), members, is_estimated)
    return results


def set_covariance(
    results: "RegressionResultsWrapper", name: str, vcov: np.ndarray, df: int
) -> None:
    """Give statsmodels' results our robust covariance, as its `get_robustcov_results` would.

    `name` is the kind of errors, such as "HC3", and `df` the degrees of freedom of their t
    statistics.
    """
    unwrapped = results._results
    unwrapped.cov_type = name
    unwrapped.cov_kwds = {"use_t": True, "description": f"Standard errors are robust ({name})"}
    unwrapped.cov_params_default = vcov
    unwrapped.df_resid_inference = df
    # Whatever statsmodels has computed so far used the old covariance.
    unwrapped._cache.clear()
