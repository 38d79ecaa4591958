"""Rows as the kernels read them, and the call of the kernel that fits given columns."""

from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError
from gpusel.glm.families import Family
from gpusel.glm.rows import GlmRows
from gpusel.kernels import aligned
from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import Data, make_work, padded
from gpusel.kernels.glm.newton import FIT_MODELS
from gpusel.kernels.lanes import LANES
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.rounding import RANK_TOLERANCE

_BLOCK_CELLS = 1 << 16
_LOG_OF_ZERO = -1e3  # it is only ever multiplied by 0


def standard_columns(x: np.ndarray, chosen: np.ndarray, factor: Factor) -> np.ndarray:
    """The `chosen` columns of x, centred and of length 1 as in its Factor, after any intercept.

    The result is (columns, padded rows), as `Data.columns`.
    """
    lead = int(factor.intercept)
    columns = aligned(lead + len(chosen), _padded_length(len(x)))
    columns[:lead, : len(x)] = 1.0
    origin = factor.origin[chosen, None]
    centre = factor.centre[chosen, None]
    length = factor.x_length[chosen, None]
    scale = 1 / np.where(length > 0, length, np.inf)
    # Take as many rows as fit the cache, but at least 64, so that the loop's overhead stays small.
    for rows in cut(len(x), len(chosen), _BLOCK_CELLS, least=64):
        block = columns[lead:, rows]
        # The mean is in two parts, origin and centre, which are taken off in turn to keep digits.
        np.subtract(x[rows].T[chosen], origin, out=block)
        block -= centre
        block *= scale
    return columns


def _padded_length(rows: int) -> int:
    """The length at which a column of so many `rows` is stored for the kernels.

    It is rounded up to whole groups of rows. One spare pack then keeps the columns from falling on
    the same lines of the cache.
    """
    return padded(rows, layout.ROW_GROUP) + LANES


def make_data(
    columns: np.ndarray, lengths: np.ndarray, rows: GlmRows, family: Family
) -> tuple[Data, np.ndarray]:
    """Make the kernels' Data, from `columns` as `standard_columns` lays them out.

    The columns are rescaled in place, to a mean square of 1. Returns the Data, and what each column
    was divided by. `lengths` has, for each but the intercept, the length at which the rank
    tolerance applies to it, so a shorter one has more noise. No row may have the weight 0.
    """
    n = len(rows.y)
    scales = np.sqrt(np.einsum("ij,ij->i", columns, columns) / n)
    columns /= scales[:, None]
    noise = np.full(len(columns), RANK_TOLERANCE)
    # The slice skips the intercept, if there is one.
    noise[len(columns) - len(lengths) :] /= lengths

    y = rows.y
    table = aligned(layout.DATA_ROWS, columns.shape[1])
    table[layout.RESPONSE, :n] = y
    table[layout.PRIOR, :n] = rows.prior
    table[layout.OFFSET, :n] = 0.0 if rows.offset is None else rows.offset
    table[layout.AT_EDGE, :n] = (y == 0) | (y == family.largest_mean)
    table[layout.LOG_RESPONSE : layout.LOG_FAILURES + 1] = _LOG_OF_ZERO
    np.log(y, out=table[layout.LOG_RESPONSE, :n], where=y > 0)
    if family.is_binomial:
        np.log1p(-y, out=table[layout.LOG_FAILURES, :n], where=y < 1)
    # With tiny weights or rare events all deviances are small, and so must the kernels' unit be.
    # The unit is the mean weight of events in a row, where a count above 1 counts as 1. It is at
    # most 1, and is also 1 if there are no events.
    events = float(rows.prior @ np.minimum(y, 1.0))
    data = Data(
        columns=columns,
        noise=noise,
        rows=table,
        length=padded(n, layout.ROW_GROUP),
        is_binomial=family.is_binomial,
        largest_offset=0.0 if rows.offset is None else float(np.abs(rows.offset).max()),
        unit=min(events / n, 1.0) or 1.0,
    )
    return data, scales


def first_coefficients(data: Data, rows: GlmRows, family: Family, intercept: bool) -> np.ndarray:
    """Where fits start: zeros, but for an intercept that about matches the mean response.

    With an offset, the intercept makes up for it: by its weighted mean in a logistic model, and
    exactly in a Poisson one, by the logarithm of the mean of its exponential.
    """
    start = np.zeros(len(data.columns))
    total = rows.prior.sum()
    mean = rows.prior @ rows.y / total
    if not intercept or not 0 < mean < family.largest_mean:
        return start
    start[0] = family.link(mean)
    if rows.offset is not None and family.is_binomial:
        start[0] -= rows.prior @ rows.offset / total
    elif rows.offset is not None:
        # The largest offset is taken out first, so that no exponential overflows.
        highest = rows.offset.max()
        start[0] -= highest + np.log(rows.prior @ np.exp(rows.offset - highest) / total)
    return start


class Fits(NamedTuple):
    """The results of `fit_models`, with an entry or a row for each model."""

    deviance: np.ndarray
    """(models,). Under separation it is the limit."""
    coefficients: np.ndarray
    """(models, columns of the Data). Under separation they are far on the way to the limit."""


def fit_models(data: Data, held: np.ndarray, start: np.ndarray) -> Fits:
    """Fit each model of `held`, a boolean (models, columns of the Data) array, accurately.

    Each fit begins at the coefficients `start`, which has one for every column. A model whose
    deviance cannot be certified raises an InputError, since it could not be compared with others.
    """
    work = make_work(data, int(held.sum(axis=1).max(initial=0)))
    coefficients = np.zeros(held.shape)
    deviance = np.zeros(len(held))
    if not FIT_MODELS(data, work, np.ascontiguousarray(held), start, coefficients, deviance):
        raise InputError(
            "A model could not be fitted to the accuracy that comparing models needs. Look for "
            "extreme values among the predictors, the weights and the offset."
        )
    return Fits(np.maximum(deviance, 0.0), coefficients)
