"""The fit of given columns, in the units of the data, allowing for aliasing and separation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.blas import serial_blas
from gpusel.glm.arrays import first_coefficients, fit_models, make_data, standard_columns
from gpusel.glm.families import Family
from gpusel.glm.rows import GlmRows
from gpusel.glm.separation import find_separation, limits_of
from gpusel.kernels.glm.layout import Data
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import orthogonalise, rank_lengths
from gpusel.rounding import DEPENDENCY_NOISE

# A fit takes a separated row's weighted residual far below this. Its bound shows that the rows
# with more are not separated.
_SUSPECT_RESIDUAL = 1e-7


@dataclass(frozen=True)
class GlmSolution:
    """The vectors have an entry for the intercept, if there is one, and then for each column.

    Under separation, the likelihood is greatest in the limit of `finite + t * direction`.
    """

    coefficients: np.ndarray
    """±inf for one that diverges. NaN for one that is aliased, or that separation leaves free."""
    aliased: np.ndarray
    """A mask of the columns that add nothing to those before them."""
    finite: np.ndarray
    """Coefficients that fit the rows which are not separated; 0 for an aliased column."""
    direction: np.ndarray
    """It moves just the separated rows, each towards its response. It is 0 if there are none."""
    deviance: float
    """Under separation, the limit."""
    pearson: float
    """The sum of the squared Pearson residuals, which are 0 for the separated rows."""
    separated: np.ndarray
    """(rows,): a mask. A row of weight 0 is never separated."""
    predictor: np.ndarray
    """(rows,): the linear predictor with the offset; ±inf for a row that `direction` moves."""

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, with the intercept."""
        return int(np.count_nonzero(~self.aliased))


# The products are narrow, and so take longer on several threads than on one.
@serial_blas()
def fit_columns(
    rows: GlmRows,
    columns: Sequence[int] | np.ndarray,
    family: Family,
    intercept: bool = True,
    size: int | None = None,
) -> GlmSolution:
    """The maximum-likelihood fit of some `columns` of `rows.x`.

    It allows for aliased columns and for separation, as `GlmSolution` describes. `size` is the
    columns' rank without the intercept, if a search has already decided that.
    """
    has_all = np.array_equal(columns, np.arange(rows.x.shape[1]))
    x = rows.x if has_all else rows.x[:, np.asarray(columns, dtype=np.intp)]
    counts = rows.prior > 0
    used = replace(rows, x=x).counted()

    # 1. Leave out the aliased columns, as least squares does, and standardise the others.
    data, z, restore, adds = _standardise(used, family, intercept, size)

    # 2. Fit them.
    start = first_coefficients(data, used, family, intercept)
    fits = fit_models(data, np.ones((1, len(start)), dtype=bool), start)
    deviance = float(fits.deviance[0])
    offset = np.zeros(len(x)) if rows.offset is None else rows.offset
    predictor = z @ fits.coefficients[0] + offset[counts]

    # 3. Find the separated rows among those that the fit has taken close to an end of the range.
    sides = _suspect_sides(used, family, predictor, deviance, data.unit)
    separation = find_separation(z, sides, data.noise.max(initial=0.0))
    determined = separation.determined
    # Drop the part of the coefficients that only the separated rows have pushed out.
    finite = determined @ (determined.T @ fits.coefficients[0])
    limits = limits_of(restore, separation)

    # 4. Pearson's statistic comes from the other rows.
    residuals, variances = _residuals_and_variances(used.y, predictor, family)
    informative = ~separation.rows & (variances > 0)
    pearson = used.prior[informative] @ (residuals[informative] ** 2 / variances[informative])

    # 5. Go back to the data's units, and to all its rows, with those of weight 0.
    aliased = np.concatenate([np.zeros(int(intercept), dtype=bool), ~adds])
    finite = restore @ finite
    direction = np.where(limits == 0, 0.0, restore @ separation.direction)
    separated = np.zeros(len(x), dtype=bool)
    separated[counts] = separation.rows
    predictors = np.empty(len(x))
    predictors[counts] = np.where(separation.rows, np.copysign(np.inf, sides), predictor)
    predictors[~counts] = limiting_predictor(x[~counts], finite, direction) + offset[~counts]
    return GlmSolution(
        coefficients=np.where(aliased, np.nan, finite + limits),
        aliased=aliased,
        finite=finite,
        direction=direction,
        deviance=deviance,
        pearson=float(pearson),
        separated=separated,
        predictor=predictors,
    )


def fit_regular(
    rows: GlmRows, held: np.ndarray, family: Family, intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Fit several models together, which saves preparing the rows for each.

    `held` is a boolean (models, columns of `rows.x`) array. Returns the coefficients, with a row
    for each model and any intercept first, and a mask of the models that are regular. Any other may
    be aliased or separated. Its row means nothing, and it needs `fit_columns`.
    """
    used = rows.counted()
    held = np.column_stack([np.ones((len(held), int(intercept)), dtype=bool), held])
    is_regular = np.zeros(len(held), dtype=bool)
    data, z, restore, adds = _standardise(used, family, intercept)
    if not adds.all():
        return np.zeros(held.shape), is_regular

    fits = fit_models(data, held, first_coefficients(data, used, family, intercept))
    offset = 0.0 if used.offset is None else used.offset
    for model, (deviance, coefficients) in enumerate(zip(*fits, strict=True)):
        sides = _suspect_sides(used, family, z @ coefficients + offset, deviance, data.unit)
        is_regular[model] = not sides.any()
    return fits.coefficients @ restore.T, is_regular


def limiting_predictor(x: np.ndarray, finite: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The linear predictor of rows of a model's columns, in the limit and without an offset.

    `finite` and `direction` are those of its `GlmSolution`.

    A row that the direction moves by more than rounding gets ±inf, and any other its value under
    the finite coefficients. x has no column for an intercept.
    """
    # One coefficient more than there are columns is the intercept.
    if len(finite) > x.shape[1]:
        x = np.column_stack([np.ones(len(x)), x])
    moves = x @ direction
    is_moved = np.abs(moves) > DEPENDENCY_NOISE * (np.abs(x) @ np.abs(direction))
    return np.where(is_moved, np.copysign(np.inf, moves), x @ finite)


class _Standardised(NamedTuple):
    """A model's columns that are not aliased, as the kernel fits them."""

    data: Data
    z: np.ndarray
    """(rows, coefficients): a view of the Data's columns."""
    restore: np.ndarray
    """The matrix of `_to_data_units`."""
    adds: np.ndarray
    """A mask of the model's columns that add to those before them, and so are in the Data."""


def _standardise(
    rows: GlmRows, family: Family, intercept: bool, size: int | None = None
) -> _Standardised:
    """Prepare rows of positive weight for the kernel. `size` is as in `fit_columns`."""
    factor = reduce_block(rows.as_block(), intercept, NUMPY)
    # A column far from zero is shortened, so that its rounding alone cannot add to the rank.
    lengths = rank_lengths(factor)[0]
    adds = orthogonalise(factor.standard_root() * lengths, size)[1]
    (kept,) = adds.nonzero()
    data, scales = make_data(standard_columns(rows.x, kept, factor), lengths[kept], rows, family)
    z = data.columns[:, : rows.n].T
    return _Standardised(data, z, _to_data_units(factor, kept, scales), adds)


def _suspect_sides(
    rows: GlmRows, family: Family, predictor: np.ndarray, deviance: float, unit: float
) -> np.ndarray:
    """For each row, −1 or 1 if a fit may have separated it downwards or upwards, and else 0.

    `predictor` and `deviance` are the fit's, and `unit` is that of its Data.
    """
    # Only a row whose response is at an end of the range can be separated.
    sides = (rows.y == family.largest_mean).astype(float) - (rows.y == 0)
    if deviance > 0:
        # For such a row, this is the weighted distance of its mean from that end.
        residuals = rows.prior * family.mean(-sides * predictor)
        sides[residuals > _SUSPECT_RESIDUAL * unit] = 0.0
    return sides


def _to_data_units(factor: Factor, kept: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The matrix that takes the kernel's standardised coefficients to the data's own units.

    The kernel has fitted any intercept, and then the Factor's columns `kept`. Each was centred,
    divided by its length, and divided again by its entry of `scales`. The result has a row for any
    intercept and for each of the Factor's columns, which is 0 for one that was not kept.
    """
    lead = int(factor.intercept)
    restore = np.zeros((lead + factor.p, len(scales)))
    slopes = 1 / (factor.x_length[kept] * scales[lead:])
    restore[lead + kept, lead + np.arange(len(kept))] = slopes
    if factor.intercept:
        # The intercept is the constant's own coefficient, less each slope times its column's mean.
        restore[0] = [1 / scales[0], *(-factor.x_mean[kept] * slopes)]
    return restore


def _residuals_and_variances(
    y: np.ndarray, predictor: np.ndarray, family: Family
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's residual y − μ and its variance for a weight of 1, from its linear predictor.

    For the binomial family, 1 − μ is taken as the mean of minus the predictor. So both keep their
    digits where a probability is nearly 1.
    """
    mean = family.mean(predictor)
    if not family.is_binomial:
        return y - mean, mean
    rest = family.mean(-predictor)
    return y * rest - (1 - y) * mean, mean * rest
