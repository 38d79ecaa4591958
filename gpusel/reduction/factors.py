"""Stacks of Factors, which have one batch axis: cutting, joining and merging them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.backend import Array
from gpusel.reduction.factor import ARRAYS, Factor
from gpusel.reduction.reduce import NO_ROWS, OUT_OF_RANGE, out_of_range

_FAULTS = np.array(
    [
        "",
        NO_ROWS,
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
    fault = np.where(length == 0, 2, 3 * out_of_range(length))
    return _FAULTS[np.where(to_host(factor.n)[:, None] == 0, 1, fault).ravel()]


def complements(folds: Factor) -> Factor:
    """For each Factor of a stack, the merger of all the others. The rows are not read again."""
    each = np.arange(len(folds.n))
    if len(each) % 2:
        zeros = {name: folds.backend.xp.zeros_like(getattr(folds, name)[:1]) for name in ARRAYS}
        folds = join([folds, replace(folds, **zeros)])
    partners = take(folds, each ^ 1)
    if len(each) <= 2:
        return partners
    pairs = take(folds, slice(0, None, 2)).merge(take(folds, slice(1, None, 2)))
    return take(complements(pairs), each // 2).merge(partners)
