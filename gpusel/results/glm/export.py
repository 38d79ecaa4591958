"""A GlmFit as statsmodels has it. Only `GlmFit.to_statsmodels` imports this."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError, optional
from gpusel.inputs.design.design import Design
from gpusel.results.glm.maximum import FittedRows
from gpusel.results.text import wording

glm: Any = optional("statsmodels.genmod.generalized_linear_model", "statsmodels")


def to_statsmodels(
    design: Design,
    members: Sequence[int],
    fitted: FittedRows,
    recoding: pd.DataFrame,
    dispersion: float,
    use_t: bool,
) -> Any:
    """Fit the same model again as a GLM of statsmodels, and return its results.

    `members` are the model's terms. `recoding` has a row for each of the fit's coefficients, which
    makes it from those of the intercept and the kept columns. An aliased one's row is NaN. `use_t`
    asks for Student's t in the tests, as an estimated `dispersion` needs.
    """
    from gpusel.results.linear.patsy_terms import Recoder, give_terms

    is_estimated = recoding.notna().all(axis=1).to_numpy()
    if not len(fitted.solution.finite):
        raise InputError(wording.NOTHING_FOR_STATSMODELS)
    recoding = recoding[is_estimated]
    # The columns times this matrix have the fit's coefficients, in the caller's coding.
    mixing = np.linalg.inv(recoding.to_numpy())
    rows = fitted.rows.counted()
    index = design.rows.labels()[fitted.rows.prior > 0]
    x = np.column_stack([np.ones((rows.n, int(design.intercept))), rows.x[:, fitted.span.kept]])
    exog = pd.DataFrame(x @ mixing, index, recoding.index)

    endog: pd.Series | pd.DataFrame = pd.Series(rows.y, index, name=design.responses[0])
    # y is a share of the trials, and statsmodels wants the successes and the failures.
    if rows.trials is not None:
        counts = rows.trials[:, None] * np.column_stack([rows.y, 1 - rows.y])
        endog = pd.DataFrame(counts, index, list(design.responses))
    family = glm.families.Binomial() if fitted.family.is_binomial else glm.families.Poisson()
    model = glm.GLM(endog, exog, family, offset=rows.offset, var_weights=rows.weights)
    # Starting at gpusel's solution leaves statsmodels nothing to search for.
    start = recoding.to_numpy() @ fitted.solution.finite
    results = model.fit(start, scale=float(dispersion), use_t=use_t)

    deviance = fitted.solution.deviance
    # statsmodels' `df_model` is the rank less 1, whether or not there is an intercept.
    is_lower_rank = model.df_model + 1 < x.shape[1]
    # The deviances must agree to six digits. The 1 allows for a deviance near 0.
    if is_lower_rank or abs(results.deviance - deviance) > 1e-6 * (deviance + 1):
        raise InputError(wording.LOST_BY_STATSMODELS)
    recoder = Recoder(design, fitted.columns[fitted.span.kept], mixing)
    give_terms(model, recoder, members, is_estimated)
    return results
