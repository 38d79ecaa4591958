"""The coefficients of many least-squares models, solved as one stack."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpusel.inputs.design.design import Design
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import solve_models
from gpusel.results.tables import coefficient_labels
from gpusel.subsets.models import Models


def coefficients_of_many(
    design: Design,
    factor: Factor,
    models: Models,
    k: float,
    one_by_one: Callable[[np.ndarray], pd.DataFrame],
) -> pd.DataFrame:
    """A row for each model, with NaN where it lacks a coefficient. `factor` is on the host.

    `one_by_one` gives the same for the models at some positions. It takes those that have an
    aliased column, since only a Fit knows which column `lm` would call aliased.

    `k` is the search's ridge parameter, and is 0 for least squares.
    """
    owner = np.zeros(factor.p, dtype=np.intp)
    for term, item in enumerate(design.terms.items):
        owner[list(item.columns)] = term
    # The design's columns that any model holds, and which of those each model holds.
    used = np.flatnonzero(models.members.any(axis=0)[owner])
    held = models.members[:, owner[used]]

    # A model takes a cell for each of those columns, and one for the intercept, which comes first.
    pieces = cut(len(held), len(used) + 1)
    values = np.vstack([_solve(design, factor, used, held[some], k) for some in pieces])
    # A model has an aliased column if it has more columns than its size, or if the solve found one.
    is_aliased = (held.sum(axis=1) > models.size) | np.isnan(values).any(axis=1)
    values[:, 1:][~held] = np.nan

    names = [design.terms.column_names[column] for column in used]
    labels = coefficient_labels(names, design.intercept)
    values = values if design.intercept else values[:, 1:]
    if is_aliased.any():
        each = one_by_one(np.flatnonzero(is_aliased))
        values[is_aliased] = each.reindex(columns=labels).to_numpy()
    return pd.DataFrame(values, columns=labels, copy=False)


def _solve(
    design: Design, factor: Factor, used: np.ndarray, held: np.ndarray, k: float
) -> np.ndarray:
    """(models, 1 + used): the intercept, and a slope for each of the design's `used` columns.

    `held` is (models, used), and marks each model's own columns. The others get 0.

    `k` is the ridge parameter. The results are in the data's units, about the origin zero.
    """
    standard = factor.standard_root()[None, :, used]
    # The standard response in the rows of the Factor, once for each model.
    response = np.broadcast_to(factor.qty[:, 0] / factor.y_length[0], (len(held), len(factor.qty)))
    # The stack has only one design, so every model has the index 0.
    one_design = np.zeros(len(held), dtype=np.intp)
    standard_slopes = solve_models(standard, one_design, response, held, k)
    slopes = standard_slopes * (factor.y_length[0] / factor.x_scale[used])
    intercept = factor.y_mean[0] - slopes @ factor.x_mean[used]
    values = np.column_stack([intercept, slopes])
    if design.shift is None:
        return values
    return design.shift.restore(used.tolist(), values.T).T
