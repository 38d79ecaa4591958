"""The SVD behind a Spectrum, by the cheapest method that is accurate, and its rank."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.reduction.decompositions import eigh, qr, svd
from gpusel.rounding import RANK_TOLERANCE

MOST_GRAM_RATIO = 1e5
"""A Gram matrix loses eps times the ratio of its extreme eigenvalues, so it serves up to this."""

# Up to this many cells an SVD takes no time worth saving.
_SMALL_ROOT = 1024
# NumPy's SVD divides and conquers above this order, which loses the digits of an unscaled column
# that is shorter than _SHORT times the longest.
_MOST_BY_QR_ITERATION = 25
_SHORT = 1e-3


class SingularForm(NamedTuple):
    """A matrix (..., r, p) as left · diag(singular) · right'."""

    left: Array
    """(..., r, r)"""
    singular: Array
    """(..., r), falling."""
    right: Array | None
    """(..., p, r), or None if it follows safely from `left`."""
    live: Array
    """(..., r): 1.0 for the components that count in the rank, which come first, and else 0.0."""
    condition: Array
    """(...): the ratio of the extreme live singular values."""


def singular_form(
    backend: Backend, root: Array, lengths: Array | None, rounding: Array, most: Array
) -> SingularForm:
    """The SVD and the rank of a root (..., r, p), with its standard columns scaled to `lengths`.

    `lengths` is (..., p), or None to leave them at length 1. `rounding` (..., p) is the share of
    each column that may be rounding, and `most` (...) is the largest possible rank.

    A large, well-conditioned root goes through the eigenvalues of its Gram matrix, which is faster.
    Any other takes a true SVD.
    """
    xp = backend.xp
    if root.size <= _SMALL_ROOT:
        return _by_svd(backend, root, lengths, rounding, most)
    matrix = root if lengths is None else root * lengths[..., None, :]
    values, vectors = eigh(backend, matrix @ matrix.swapaxes(-1, -2))
    # The eigenvalues rise, so this compares the least with the largest. Below, they are reversed.
    is_accurate = values[..., 0] * MOST_GRAM_RATIO > values[..., -1]
    accurate_count = int(is_accurate.sum())
    if accurate_count == 0:
        return _by_svd(backend, root, lengths, rounding, most)

    singular = xp.sqrt(xp.where(is_accurate[..., None], values[..., ::-1], 1.0))
    left = xp.ascontiguousarray(vectors[..., ::-1])
    condition = singular[..., 0] / singular[..., -1]
    live = xp.ones_like(singular)
    if accurate_count == is_accurate.size:
        return SingularForm(left, singular, None, live, condition)

    # Only the ill-conditioned problems of a stack are done again.
    right = matrix.swapaxes(-1, -2) @ left / singular[..., None, :]
    again = ~is_accurate
    own_lengths = None if lengths is None else lengths[again]
    redone = _by_svd(backend, root[again], own_lengths, rounding[again], most[again])
    for whole, part in zip((left, singular, right, live, condition), redone, strict=True):
        whole[again] = part
    return SingularForm(left, singular, right, live, condition)


def padded(xp: ModuleType, values: Array, live: Array) -> Array:
    """Values (..., r) in which the least live one is repeated past the rank, so that none is 0.

    `live` (..., r) is 1.0 for the components that count in the rank. Callers can then divide by
    every value, and mask the other components afterwards.
    """
    live_values = xp.where((live > 0) & (values > 0), values, xp.inf)
    least = live_values.min(axis=-1, keepdims=True)
    filler = xp.where(least < xp.inf, least, 1.0)
    return xp.where(live_values < xp.inf, live_values, filler)


def _by_svd(
    backend: Backend, root: Array, lengths: Array | None, rounding: Array, most: Array
) -> SingularForm:
    """`singular_form`, with the same arguments, by a true SVD, which is slower but always accurate.

    The rank is decided on the standard columns, so that it does not depend on their units. If they
    have other `lengths`, the live part is then scaled to those and decomposed again.
    """
    xp = backend.xp
    right, singular, left_transposed = svd(backend, root.swapaxes(-1, -2))
    left = left_transposed.swapaxes(-1, -2)

    # Far from zero, the columns' last digits alone can make a component. The rank runs up to the
    # last one that stands clear of that noise.
    noise = xp.sqrt(rounding[..., None, :] ** 2 @ right**2)[..., 0, :]
    place = xp.arange(singular.shape[-1])
    is_clear = (singular > xp.maximum(noise, RANK_TOLERANCE)) & (place < most[..., None])
    rank = xp.where(is_clear, place + 1, 0).max(axis=-1, keepdims=True)
    live = (place < rank).astype(float)
    condition = singular[..., 0] / padded(xp, singular, live)[..., -1]

    if lengths is not None:
        # This is V S for the live components, with each column's row scaled to its length.
        graded = right * (singular * live)[..., None, :] * lengths[..., None]
        right, singular, rotation = _graded_svd(backend, graded, lengths)
        left = left @ rotation.swapaxes(-1, -2)
    return SingularForm(left, singular, right, live, condition)


def _graded_svd(backend: Backend, matrix: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """U, s and V' of a matrix (..., p, r) whose rows have very different `sizes` (..., p).

    With the largest rows first, Householder steps and QR iteration keep the small rows' digits.

    NumPy's SVD gives up QR iteration for a large matrix. So each such problem that has a very short
    row is done again, by LAPACK's routine that keeps to it.
    """
    xp = backend.xp
    order = xp.argsort(-sizes, axis=-1)[..., None]
    q, triangle = qr(xp, xp.take_along_axis(matrix, order, axis=-2))
    vectors, singular, rotation = svd(backend, triangle)
    if triangle.shape[-1] > _MOST_BY_QR_ITERATION:
        from scipy import linalg

        has_short_row = backend.to_host(((sizes > 0) & (sizes < _SHORT)).any(axis=-1))
        for problem in map(tuple, np.argwhere(has_short_row).tolist()):
            parts = linalg.svd(backend.to_host(triangle[problem]), lapack_driver="gesvd")
            vectors[problem], singular[problem], rotation[problem] = map(backend.asarray, parts)
    # Sorting a permutation gives its inverse, which puts the rows back where they were.
    original_order = xp.argsort(order, axis=-2)
    return xp.take_along_axis(q @ vectors, original_order, axis=-2), singular, rotation
