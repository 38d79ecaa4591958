"""Stacks of Factors, along their first batch axis: cutting, joining and merging them."""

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
    xp, height = factors[0].backend.xp, max(factor.root.shape[-2] for factor in factors)

    def padded(factor: Factor, name: str) -> Array:
        array = getattr(factor, name)
        if name not in ("root", "qty") or array.shape[-2] == height:
            return array
        zeros = xp.zeros((*array.shape[:-2], height - array.shape[-2], array.shape[-1]))
        return xp.concatenate([array, zeros], axis=-2)

    arrays = {name: xp.concatenate([padded(each, name) for each in factors]) for name in ARRAYS}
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


def complements(folds: Factor, step: int) -> Iterator[Factor]:
    """For each Factor of a stack, the merger of all the others, in stacks of `step`.

    That is its partner's merger with all the other pairs. The rows are not read again.
    """
    each = np.arange(len(folds.n))
    pieces = np.split(each, each[step::step])
    if len(each) <= 2:
        yield from (_trimmed(take(folds, some ^ 1)) for some in pieces)
        return
    if len(each) % 2:
        zeros = {name: folds.backend.xp.zeros_like(getattr(folds, name)[:1]) for name in ARRAYS}
        folds = join([folds, replace(folds, **zeros)])
    halves = take(folds, slice(0, None, 2)), take(folds, slice(1, None, 2))
    for number, others in enumerate(complements(Factor.merge(*halves), step)):
        for some in pieces[2 * number : 2 * number + 2]:
            outside = others if step == 1 else take(others, some // 2 % step)
            yield _trimmed(outside.merge(take(folds, some ^ 1)))


def _trimmed(stack: Factor) -> Factor:
    """Without rows that are all padding. On wide data they cost memory, and a slower SVD."""
    if stack.root.shape[-2] == stack.p:
        return stack
    used = stack.root.any(axis=-1) | stack.qty.any(axis=-1)
    if (used := used.any(axis=tuple(range(used.ndim - 1)))).all():
        return stack
    return replace(stack, root=stack.root[..., used, :], qty=stack.qty[..., used, :])
