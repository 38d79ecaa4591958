"""Stacks of Factors, which have one batch axis: cutting, joining and merging them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpusel.backend import Array
from gpusel.pieces import cut, slices
from gpusel.reduction.factor import ARRAYS, Factor
from gpusel.reduction.reduce import NO_ROWS, OUT_OF_RANGE, out_of_range

_CONSTANT_RESPONSE = "The response is constant over the rows used, so there is nothing to explain."


def take(
    factor: Factor, which: int | slice | np.ndarray | None, responses: slice | None = None
) -> Factor:
    """The Factors of a stack that `which` picks, with only the slice `responses` if it is given.

    An integer gives a single Factor. None does the reverse, and makes a stack of one from a Factor.
    """
    arrays = {name: getattr(factor, name)[which] for name in ARRAYS}
    if responses is not None:
        for name in ("qty", "residual"):
            arrays[name] = arrays[name][..., responses]
        for name in ("origin", "centre"):
            of_x = arrays[name][..., : factor.p]
            of_y = arrays[name][..., factor.p :]
            arrays[name] = factor.backend.xp.concatenate([of_x, of_y[..., responses]], axis=-1)
    return replace(factor, **arrays)


def join(factors: Sequence[Factor]) -> Factor:
    """Several stacks of Factors as one. Shorter roots are padded with rows of zeros."""
    if len(factors) == 1:
        return factors[0]
    xp = factors[0].backend.xp
    height = max(factor.root.shape[1] for factor in factors)

    def padded(array: Array) -> Array:
        """A stack of roots or of Q'y, filled up to `height` rows. Other arrays are unchanged."""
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
    """Divide `count` Factors with so many responses each into pieces of at most `most` problems.

    A piece is a slice of the Factors and a slice of the responses. The pieces come in order.
    """
    for some_factors in cut(count, responses, room=most):
        for some_responses in slices(responses, most):
            yield some_factors, some_responses


def faults(factor: Factor) -> np.ndarray:
    """For each response of each Factor in a stack, a message on why nothing can be fitted to it.

    It is "" where nothing is wrong. The result is flat, with one Factor's responses together.
    """
    length = factor.backend.to_host(factor.y_length)
    reasons = np.empty(length.shape, dtype=object)
    reasons.fill("")
    reasons[out_of_range(length)] = OUT_OF_RANGE
    reasons[length == 0] = _CONSTANT_RESPONSE
    reasons[factor.backend.to_host(factor.n) == 0] = NO_ROWS
    return reasons.ravel()


def complements(folds: Factor) -> Factor:
    """For each Factor of a stack, the merger of all the others. The rows are not read again.

    The Factors are merged in pairs. One's complement is that of its pair, merged with its partner.
    """
    numbers = np.arange(len(folds.n))
    if len(numbers) % 2:  # the last one's partner is a Factor of no rows
        zeros = {name: folds.backend.xp.zeros_like(getattr(folds, name)[:1]) for name in ARRAYS}
        folds = join([folds, replace(folds, **zeros)])
    # The pairs are (0, 1), (2, 3) and so on.
    partners = take(folds, np.where(numbers % 2, numbers - 1, numbers + 1))
    if len(numbers) <= 2:
        return partners
    evens = take(folds, slice(0, None, 2))
    odds = take(folds, slice(1, None, 2))
    outside_pairs = complements(evens.merge(odds))
    return take(outside_pairs, numbers // 2).merge(partners)
