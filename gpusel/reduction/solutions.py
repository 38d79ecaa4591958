"""Least squares from the Factor alone, for one model or for a stack of them.

Columns here are standard: centred, and of length 1, or 0 if they are constant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from gpusel.backend import NUMPY, Array, Backend, lengths
from gpusel.inputs.design.shift import Shift
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.reduction.gram_schmidt import fit_models
from gpusel.reduction.rank import column_noise, orthogonalise, rank_lengths, rounding_in
from gpusel.rounding import CLEAR_PIVOT, RANK_TOLERANCE

# On the host, LAPACK is faster than array code on taller matrices, and on fewer.
_MOST_ROWS = 48
_FEWEST_MODELS = 1000


@dataclass(frozen=True)
class Solution:
    """A fitted model on the standard scale, where no square can overflow.

    Its methods take rows that hold the model's columns, on its back end.
    """

    origin: Array
    """(columns,): a point near the columns' means."""
    centre: Array
    """The columns' means less the origin; apart, the two keep their digits."""
    length: Array
    """(columns,): what each centred column is divided by."""
    kept: np.ndarray
    """The positions of the columns that add to the rank. The others are aliased."""
    beta: Array
    """The coefficients of the kept columns at length 1."""
    inverse: Array
    """The inverse of the kept columns' triangle."""
    dependencies: Array
    """(columns, aliased): combinations of standard columns that are 0 in all the fitted rows."""
    y_origin: float
    y_centre: float
    mean_variance: float
    """The variance of the response's mean over σ², or 0 without an intercept."""
    noise: Array
    """(columns,): the share of each column's length that may be rounding."""
    typical: float
    """The size of a standard column's cell in a fitted row."""
    backend: Backend = NUMPY

    def on(self, backend: Backend) -> "Solution":
        """The same, with its arrays on a back end. `kept` is an index, and stays on the host."""
        moved: dict[str, Array] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray) and field.name != "kept":
                moved[field.name] = backend.asarray(value)
        return replace(self, **moved, backend=backend)

    def standardise(self, x: Array) -> Array:
        """Rows (rows, columns) in the data's units, put on the standard scale."""
        return ((x - self.origin) - self.centre) / self.length

    def explained(self, z: Array) -> Array:
        """(rows,): the prediction for standard rows z, less the response's origin."""
        return z[:, self.kept] @ self.beta + self.y_centre

    def variance(self, z: Array) -> Array:
        """(rows,): the variance of the prediction for standard rows z, over σ²."""
        whitened = z[:, self.kept] @ self.inverse
        return (whitened * whitened).sum(axis=1) + self.mean_variance

    def inestimable(self, z: Array) -> Array:
        """(rows,): whether each prediction would depend on the choice of the aliased columns."""
        xp = self.backend.xp
        if not self.dependencies.size:
            return xp.zeros(len(z), dtype=bool)
        whitened = z[:, self.kept] @ self.inverse
        # A row has its own rounding, and that of the fitted rows of which it is a combination.
        row_size = lengths(xp, z.T) + lengths(xp, whitened.T) + self.typical
        allowed = rounding_in(self.dependencies, self.noise) * row_size[:, None]
        return (abs(z @ self.dependencies) > allowed).any(axis=1)

    def coefficients(self) -> tuple[float, np.ndarray]:
        """The intercept, and the kept columns' coefficients in the data's units."""
        intercept = self.y_origin + self.explained(self.zero)[0]
        return intercept, self.beta / self.length[self.kept]

    def passing_on(self, shift: Shift, columns: Sequence[int]) -> np.ndarray:
        """(1 + columns, aliased): changes of the intercept and coefficients that keep the fit.

        Each takes 1 off the coefficient of one aliased column, and passes it on to the kept ones.
        They are for the powers as the formula has them, before the shift of origin.
        """
        # The shift would magnify the rounding in columns that have no part in a dependency.
        weights = np.where(abs(self.dependencies) > RANK_TOLERANCE, self.dependencies, 0.0)
        in_data_units = np.vstack([self.zero @ weights, weights / self.length[:, None]])
        unshifted = shift.restore(columns, in_data_units)
        # Recombine them so that the aliased columns' rows are -I. Row 0 is the intercept's.
        return -unshifted @ np.linalg.inv(unshifted[1 + self.aliased])

    @property
    def aliased(self) -> np.ndarray:
        """The positions of the columns that add nothing to the rank."""
        return np.setdiff1d(np.arange(len(self.length)), self.kept)

    @property
    def zero(self) -> np.ndarray:
        """The point x = 0 on the standard scale: the prediction there is the intercept."""
        return self.standardise(np.zeros((1, len(self.length))))


def solve_model(factor: Factor, index: np.ndarray, size: int, k: float) -> Solution:
    """Fit one model, of the columns at the places `index`, from a Factor on the host.

    `size` is the model's rank. If that is less than its number of columns, those that add nothing
    to the ones before them are aliased. `k` is the ridge penalty, which may be 0.
    """
    length = factor.x_length[index]
    standard = factor.root[:, index] / np.where(length > 0, length, np.inf)
    standard, response = with_penalty(standard, factor.qty[:, :1], k)
    adds = np.ones(size, dtype=bool)
    if size < len(index):
        # The columns are shortened as in the search, so that the same ones count as aliased.
        _, adds = orthogonalise(standard * rank_lengths(factor, k)[:, index], size)
    kept = np.flatnonzero(adds)
    aliased = np.flatnonzero(~adds)

    # One solve regresses the response and the aliased columns on the kept ones, and inverts R.
    stacked = np.column_stack([standard[:, kept], response, standard[:, aliased]])
    triangle, effects = _triangle(stacked, len(kept))
    solved = np.linalg.solve(triangle, np.hstack([effects, np.eye(len(kept))]))
    dependencies = np.zeros((len(index), len(aliased)))
    if k == 0:  # a penalty settles every coefficient
        # `solved` has the response's coefficients, then each aliased column's, and then R⁻¹. A
        # dependency is an aliased column less its regression on the kept ones.
        dependencies[kept] = -solved[:, 1 : 1 + len(aliased)]
        dependencies[aliased] = np.eye(len(aliased))
    return Solution(
        origin=factor.origin[index],
        centre=factor.centre[index],
        length=factor.x_scale[index],
        kept=kept,
        beta=solved[:, 0],
        inverse=solved[:, 1 + len(aliased) :],
        dependencies=dependencies,
        y_origin=float(factor.origin[factor.p]),
        y_centre=float(factor.centre[factor.p]),
        mean_variance=1 / float(factor.sum_weights) if factor.intercept else 0.0,
        noise=column_noise(factor)[index],
        typical=float(factor.sum_weights) ** -0.5,
    )


def solve_models(
    columns: Array,
    owner: np.ndarray,
    responses: Array,
    chosen: np.ndarray,
    k: float = 0.0,
    backend: Backend = NUMPY,
) -> Array:
    """(models, p): the coefficients of many models, each with its own response.

    `columns` (designs, rows, p) holds the designs, and `owner` (models,) says which is each
    model's. `responses` is (models, rows), and `chosen` (models, p) marks each model's columns.
    A coefficient is 0 if its column is not chosen, and NaN if that is aliased within the model.

    `k` is the ridge penalty. Without one, many small models, and those on a GPU, are fitted by
    array code, and only the ill-conditioned ones go to LAPACK.
    """
    xp = backend.xp
    are_many_and_small = columns.shape[1] <= _MOST_ROWS and len(chosen) >= _FEWEST_MODELS
    if k == 0 and (backend != NUMPY or are_many_and_small):
        fits = fit_models(backend, columns, xp.asarray(owner), responses, xp.asarray(chosen))
        beta = fits.beta
        unsolved = np.flatnonzero(~backend.to_host(fits.least_pivot > CLEAR_PIVOT))
    else:
        beta = xp.zeros(chosen.shape)
        unsolved = np.arange(len(chosen))
    if len(unsolved):  # these go to the host, with only the designs that they need
        needed, owner = np.unique(owner[unsolved], return_inverse=True)
        designs = backend.to_host(columns if len(needed) == len(columns) else columns[needed])
        y = backend.to_host(responses[unsolved])
        beta[unsolved] = backend.asarray(_by_householder(designs, owner, y, chosen[unsolved], k))
    return beta


def with_penalty(
    columns: np.ndarray, responses: np.ndarray, k: float
) -> tuple[np.ndarray, np.ndarray]:
    """Columns (..., rows, p) and responses (..., rows, m) with the p rows that make a fit ridge.

    Those are √k I for the columns, and 0 for the responses. A constant column stays 0.
    """
    if k == 0:
        return columns, responses
    varies = columns.any(axis=-2, keepdims=True)
    prior = np.where(varies, np.sqrt(k) * np.eye(columns.shape[-1]), 0.0)
    zeros = np.zeros((*prior.shape[:-1], responses.shape[-1]))
    return np.concatenate([columns, prior], axis=-2), np.concatenate([responses, zeros], axis=-2)


def _by_householder(
    columns: np.ndarray, owner: np.ndarray, responses: np.ndarray, chosen: np.ndarray, k: float
) -> np.ndarray:
    """The coefficients (models, p) by LAPACK's QR, for the arguments of `solve_models`.

    Models of about the same width are solved together, as one stack.
    """
    beta = np.zeros(chosen.shape)
    widths = chosen.sum(axis=1)
    widest = widths.max(initial=0)
    penalty_rows = widest if k > 0 else 0
    # About the cells of the widest model's [X y], by which the models are cut into pieces.
    cells = (columns.shape[1] + penalty_rows + 1) * (widest + 1)
    by_width = np.argsort(widths)
    for piece in cut(len(by_width), cells):
        models = by_width[piece]
        width = widths[models].max()
        if width == 0:
            continue
        # Each model's columns come first, and columns of zeros fill up the narrower models.
        index = np.argsort(~chosen[models], axis=1, kind="stable")[:, :width]
        held = np.arange(width) < widths[models, None]
        x = columns[owner[models, None], :, index] * held[..., None]
        x, y = with_penalty(x.swapaxes(1, 2), responses[models, :, None], k)
        beta[models[:, None], index] = _solve_padded(x, y, held)
    return beta


def _solve_padded(x: np.ndarray, y: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The coefficients (models, width) of y (models, rows, 1) on x (models, rows, width).

    The columns that are not `held` (models, width) are zeros. An aliased column gets NaN.
    """
    width = x.shape[-1]
    triangle, effects = _triangle(np.concatenate([x, y], axis=2), width)
    pivots = abs(triangle.diagonal(axis1=1, axis2=2))
    is_zero = pivots <= RANK_TOLERANCE
    invertible = triangle + np.eye(width) * is_zero[:, None]  # 1 stands in for a pivot of 0
    beta = np.linalg.solve(invertible, effects * held[..., None])[..., 0]

    # A small pivot may be an aliased column. Such a model is fitted again without those columns.
    is_doubtful = ((pivots <= CLEAR_PIVOT) & held).any(axis=1)
    if not is_doubtful.any():
        return beta
    adds = held.copy()
    _, adds[is_doubtful] = orthogonalise(x[is_doubtful])
    # At the very tolerance, Gram-Schmidt may keep a column whose pivot is 0. Then the QR decides.
    seems_regular = (adds == held).all(axis=1, keepdims=True)
    adds &= ~(is_zero & seems_regular)
    is_aliased = held & ~adds
    again = np.flatnonzero((adds != held).any(axis=1))
    if len(again):
        refitted = _by_householder(x, again, y[again, :, 0], adds[again], 0.0)
        beta[again] = np.where(is_aliased[again], np.nan, refitted)
    return beta


def _triangle(matrices: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """R (..., width, width) of each matrix's first columns, and Q' times its other columns."""
    *batch, rows, columns = matrices.shape
    top = np.zeros((*batch, width, columns))  # a matrix of fewer rows leaves zeros
    top[..., :rows, :] = np.asarray(np.linalg.qr(matrices, mode="r"))[..., :width, :]
    return top[..., :width], top[..., width:]
