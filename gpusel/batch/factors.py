"""Stacks of Factors, which have one batch axis: cutting them, joining them, and fitting models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.backend import Array
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import OUT_OF_RANGE, out_of_range
from gpusel.rounding import RANK_TOLERANCE
from gpusel.search.problem import orthogonalise

ARRAYS = ("root", "qty", "residual", "n", "sum_weights", "sum_log_weights", "origin", "centre")

_FIT_CELLS = 1 << 18
_FAULTS = np.array(
    [
        "",
        "There are no rows to fit: none is complete with a positive weight.",
        "The response is constant over the rows used, so there is nothing to explain.",
        OUT_OF_RANGE,
    ],
    dtype=object,
)


def take(factor: Factor, which: Any, responses: slice | None = None) -> Factor:
    """Index the batch axis, and perhaps keep only some responses."""
    arrays = {name: getattr(factor, name)[which] for name in ARRAYS}
    if responses is not None:
        for name in ("qty", "residual"):
            arrays[name] = arrays[name][..., responses]
        for name in ("origin", "centre"):
            of_x, of_y = arrays[name][..., : factor.p], arrays[name][..., factor.p :]
            arrays[name] = factor.backend.xp.concatenate([of_x, of_y[..., responses]], axis=-1)
    return replace(factor, **arrays)


def join(factors: Sequence[Factor]) -> Factor:
    """One stack of several. Shorter roots get rows of zeros."""
    if len(factors) == 1:
        return factors[0]
    xp, height = factors[0].backend.xp, max(factor.root.shape[1] for factor in factors)

    def padded(array: Array) -> Array:
        if array.ndim < 3 or array.shape[1] == height:
            return array
        zeros = xp.zeros((len(array), height - array.shape[1], array.shape[2]))
        return xp.concatenate([array, zeros], axis=1)

    arrays = {
        name: xp.concatenate([padded(getattr(factor, name)) for factor in factors])
        for name in ARRAYS
    }
    return replace(factors[0], **arrays)


def cuts(count: int, responses: int, most: int) -> Iterator[tuple[slice, slice]]:
    """Divide (count, responses) problems, in order, into pieces of at most `most`."""
    step = max(most // responses, 1)
    for first in range(0, count, step):
        for response in range(0, responses, most):
            yield slice(first, first + step), slice(response, response + most)


def faults(factor: Factor) -> np.ndarray:
    """For each response of each Factor in turn, why nothing can be fitted to it, or ""."""
    to_host = factor.backend.to_host
    length = to_host(factor.y_length)
    tests = [to_host(factor.n)[:, None] == 0, length == 0, out_of_range(length)]
    return _FAULTS[np.select(tests, [1, 2, 3]).ravel()]


def mixing(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `orthogonalise` gives for a stack, and the unit triangles M with left = columns M.

    Where a column adds nothing, its column of M is a dependency among the columns.
    """
    left, adds = orthogonalise(columns)
    squares = np.where(adds, (left * left).sum(axis=1), np.inf)[..., None]
    shares = np.triu(left.swapaxes(1, 2) @ columns / squares, 1)
    return left, adds, np.linalg.inv(shares + np.eye(columns.shape[2]))


def fit_columns(
    columns: np.ndarray, owner: np.ndarray, responses: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Least squares of each of the `responses` on its `chosen` of `columns[owner]`.

    The columns are standard. A coefficient is 0 if its column is not chosen, and NaN if that is
    aliased within the model.
    """
    beta, widths = np.zeros(chosen.shape), chosen.sum(axis=1)
    order, cells = np.argsort(widths), (columns.shape[1] + 1) * (widths.max(initial=0) + 1)
    for some in np.array_split(order, len(order) * cells // _FIT_CELLS + 1):
        if len(some) and (width := widths[some].max()):
            index = np.argsort(~chosen[some], axis=1, kind="stable")[:, :width]
            held = np.arange(width) < widths[some, None]
            own = columns[owner[some, None], :, index] * held[..., None]
            matrices = np.concatenate([own, responses[some, None]], axis=1).swapaxes(1, 2)
            beta[some[:, None], index] = _least_squares(matrices, held)
    return beta


def _least_squares(matrices: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Of each matrix's last column on those `held`. They come first, and the others are 0."""
    width = held.shape[1]
    triangle = np.zeros((len(matrices), width, width + 1))
    triangle[:, : matrices.shape[1]] = np.asarray(np.linalg.qr(matrices, mode="r"))[:, :width]
    small = abs(triangle.diagonal(axis1=1, axis2=2)) <= RANK_TOLERANCE
    square = triangle[..., :-1] + np.eye(width) * small[:, None]
    beta = np.linalg.solve(square, triangle[..., -1:] * held[..., None])[..., 0]
    if (aliased := (small & held).any(axis=1)).any():
        _, adds, mixes = mixing(matrices[aliased])
        beta[aliased] = np.where(held[aliased] & ~adds[:, :-1], np.nan, -mixes[:, :-1, -1])
    return beta
